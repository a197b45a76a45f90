"""E2B's interpreter SDKs. test_code.py covers the kernels."""

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from e2b_support import run_node_tests
from harness import ROOT


@pytest.fixture(scope="module")
def lab(sdk):
    made = sdk.Interpreter.create(envs={"BOTHY_IPYTHON": "0", "KEPT": "yes"})
    yield made
    made.kill()


def test_run_code(lab):
    seen = {name: [] for name in ("stdout", "stderr", "result", "error")}
    handlers = {f"on_{name}": items.append for name, items in seen.items()}
    code = "import os, sys\nprint(os.environ['KEPT'], os.environ['A'])\nprint('é', file=sys.stderr)"
    done = lab.run_code(f"{code}\ndisplay([1])\nos.getcwd()", envs={"A": "1"}, **handlers)
    assert (done.logs.stdout, done.logs.stderr) == (["yes 1\n"], ["é\n"])
    assert (done.text, done.error, done.execution_count) == ("/home/user", None, 1)
    assert done.results[0].json == [1]
    assert [each.line for each in seen["stdout"] + seen["stderr"]] == ["yes 1\n", "é\n"]
    assert seen["result"] == done.results
    failed = lab.run_code("raise ValueError('no')", **handlers)
    assert (failed.error.name, failed.error.value) == ("ValueError", "no")
    assert seen["error"] == [failed.error]
    assert lab.run_code("echo $KEPT", language="bash").logs.stdout == ["yes\n"]
    with pytest.raises(SandboxException, match="language must be"):
        lab.run_code("1", language="java")


def test_a_timeout_interrupts(lab):
    lab.run_code("import time; k = 5")
    with pytest.raises(TimeoutException):
        lab.run_code("time.sleep(600)", timeout=0.3)
    assert lab.run_code("k").text == "5"


def test_contexts(lab):
    context = lab.create_code_context(cwd="/tmp")
    assert (context.language, context.cwd) == ("python", "/tmp")
    assert lab.run_code("import os; mine = 1; os.getcwd()", context=context).text == "/tmp"
    assert lab.run_code("mine").error.name == "NameError"
    listed = {each.id: each.language for each in lab.list_code_contexts()}
    assert (listed[context.id], listed["default-javascript"]) == ("python", "javascript")
    lab.restart_code_context(context)
    assert lab.run_code("mine", context=context).error.name == "NameError"
    lab.remove_code_context(context.id)
    assert context.id not in [each.id for each in lab.list_code_contexts()]
    for call in (lab.remove_code_context, lab.restart_code_context):
        with pytest.raises(NotFoundException):
            call(context)
    with pytest.raises(NotFoundException):
        lab.run_code("1", context=context)


def test_a_context_outlasts_a_pause_and_is_no_command(lab):
    lab.run_code("k = 6")
    lab.pause()
    lab.connect()
    assert lab.run_code("k").text == "6"
    assert lab.commands.list() == []


def test_javascript(e2b_server):
    run_node_tests(e2b_server, "e2b_code.mjs")


@pytest.mark.heavy
def test_the_recipe_builds_the_default_image(e2b_server, bothy):
    """With a package that is there already, as tests reach no index."""
    recipe, name = ROOT / "examples/code-interpreter", "code-interpreter-v1"
    env = e2b_server.client_env
    built = bothy("image", "build", name, recipe, "--build-arg", "PACKAGES=pip", env=env)
    assert built.returncode == 0, built
    with Sandbox.create() as box:
        assert e2b_server.get(f"/v1/sandbox/{box.sandbox_id}")["image"] == name
        assert box.run_code("pwd", language="bash").logs.stdout == ["/home/user\n"]
        assert box.run_code("1 + 1").text == "2"
