"""A project's own test command as the oracle: the baseline, and what a candidate is held to."""

import json
import shlex

import pytest

from harness import slow
from judging import (
    PYTEST,
    RIGHT,
    RIGHT_JS,
    WRONG,
    WRONG_JS,
    failing,
    node_file,
    project,
    pytest_file,
    submit,
    unittest_file,
)
from repairing import ScriptedModel, patch, repair

PY = {"m.py": WRONG, "test_m.py": pytest_file(2, 3)}
JS = {"m.js": WRONG_JS, "m.test.js": node_file(2, 3)}
NPM = {"package.json": json.dumps({"scripts": {"test": "node --test --test-reporter=dot"}})}
SH = {"m.sh": "f() { echo $(($1 + 2)); }\n"}
RIGHT_SH = {"m.sh": "f() { echo $(($1 * 2)); }\n"}
TAP = """. ./m.sh; echo 1..2
for n in 2 3; do [ $(f $n) = $((2 * n)) ] || printf 'not '; echo "ok - gives $(f $n)"; done"""
JUNIT = """. ./m.sh; mkdir -p out; { echo '<testsuite>'; for n in 2 3; do
echo "<testcase classname='f' name='$n'>"; [ $(f $n) = $((2 * n)) ] || echo '<failure/>'
echo '</testcase>'; done; echo '</testsuite>'; } >out/report.xml"""


def check(bothy, server, directory, code=1):
    return repair(bothy, directory, "--check", code=code, env=server.client_env)


@pytest.mark.parametrize(
    ("files", "command", "source", "fails"),
    [
        (
            {**PY, "Makefile": "test:\n\tpytest -x\n"},
            "make test | cat",
            "runner",
            "test_m.py::test_3",
        ),
        ({**JS, **NPM}, "npm test", "runner", "m.test.js::3"),
        (PY, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest", "junit", "test_m::test_3"),
        (
            {"src/m.py": WRONG, "test_m.py": unittest_file(2, 3)},
            "PYTHONPATH=src python3 -m unittest",
            "runner",
            "test_m.T.test_3",
        ),
    ],
    ids=["make", "npm", "no plugins", "unittest"],
)
def test_runners_are_read_unaided(bothy, server, tmp_path, files, command, source, fails):
    report = check(bothy, server, project(tmp_path, files, test=command))
    assert report["public"] == {"passed": 1, "total": 2}
    assert (report["judge"]["results"], failing(report["baseline"])) == (source, [fails])
    assert "5" in report["baseline"]["failures"][0]["actual"]


@pytest.mark.parametrize(
    ("script", "source", "fails", "caveat"),
    [
        (TAP, "tap", "#2 gives 5", "own report"),
        (JUNIT, "junit", "f::3", "own report"),
        (
            "sleep 20 & . ./m.sh; [ $(f 2)$(f 3) = 46 ]",
            "exit_status",
            "the test command",
            "Only the",
        ),
    ],
    ids=["tap", "junit", "exit status"],
)
def test_any_command_can_judge(bothy, tmp_path, script, source, fails, caveat):
    stale = {"old.xml": "<testsuite><testcase name='old'><failure/></testcase></testsuite>"}
    task = project(tmp_path, {**SH, "t.sh": script, **stale}, test="sh t.sh")
    report, _ = submit(bothy, task, {"m.sh": "f() { echo 6; }\n"}, RIGHT_SH, code=0)
    assert (report["judge"]["results"], failing(report["baseline"])) == (source, [fails])
    assert [a["verdict"] for a in report["attempts"]] == ["failed_public", "accepted"]
    assert caveat in report["judge"]["caveats"][0]


@pytest.mark.parametrize(
    ("files", "command", "message"),
    [
        (SH, "nosuchtool --all | cat", "needs nosuchtool,"),
        ({**SH, "Makefile": "test:\n\tnosuchtool\n"}, "make test", "needs nosuchtool,"),
        ({**SH, "Makefile": "all:\n"}, "make test", "asks for test,"),
        (PY, "python3 -m nosuchrunner", "need nosuchrunner,"),
        ({**PY, "m.py": "import leftpadder\n"}, PYTEST, "need leftpadder,"),
        ({**JS, "m.js": 'require("left-padder");\n'}, "node --test", "need left-padder,"),
        ({"m.c": "#include <leftpadder.h>\n"}, "cc m.c", "need leftpadder.h,"),
        ({"m.py": WRONG}, PYTEST, "collected no test"),
        ({"m.py": WRONG}, "python3 -m unittest", "collected no test"),
        ({"m.js": WRONG_JS}, "node --test", "collected no test"),
        (SH, "echo 'No tests found, exiting with code 0'", "collected no test"),
        (SH, r"printf '?   \tm\t[no test files]\n'", "collected no test"),
        (SH, "echo 'test result: ok. 0 passed; 0 failed'", "collected no test"),
    ],
)
def test_what_no_patch_can_mend_stops_the_run(bothy, tmp_path, files, command, message):
    report, prompts = submit(bothy, project(tmp_path, files, test=command), code=3)
    assert message in report["message"]
    assert not prompts


@pytest.mark.parametrize(
    ("files", "command", "right"),
    [
        (
            {"m.py": "import maths\n", "test_m.py": unittest_file(2, 3)},
            "python3 -m unittest",
            RIGHT,
        ),
        ({**JS, "m.js": 'require("./gone.js");\n'}, "node --test", RIGHT_JS),
        ({**PY, "m.py": "def f(n:\n"}, PYTEST, RIGHT),
    ],
    ids=["unittest", "node", "pytest"],
)
def test_a_program_that_does_not_load_is_repaired(bothy, tmp_path, files, command, right):
    path = next(iter(files))
    task = project(tmp_path, files, test=command)
    report, _ = submit(bothy, task, {path: right.replace("*", "+")}, {path: right}, code=0)
    assert report["baseline"]["failures"][0]["outcome"] == "not_loaded"
    assert [a["verdict"] for a in report["attempts"]] == ["failed_public", "accepted"]


def test_make_rebuilds_what_a_patch_changes(bothy, tmp_path):
    files = {
        "m.c": "int main(void) { return 1; }\n",
        "Makefile": "m: m.c\n\t$(CC) -o m m.c\ntest: m\n\t./m\n",
    }
    task = project(tmp_path, files, test="make test", setup="make m")
    broken, right = {"m.c": "int main(\n"}, {"m.c": "int main(void) { return 0; }\n"}
    report, _ = submit(bothy, task, broken, right, code=0)
    assert "error" in report["attempts"][0]["output"]


def test_a_program_that_came_built_is_built_again(bothy, server, tmp_path):
    files = {"m.sh": "exit 1\n", "m": "\0", "Makefile": "m: m.sh\n\tcp m.sh m\n"}
    check(bothy, server, project(tmp_path, files, test="make && ! grep exit m"))


@pytest.mark.parametrize(
    ("command", "write", "ids"),
    [
        (PYTEST, pytest_file, ["test_b.py::test_3", "test_a.py::test_2"]),
        ("python3 -m unittest", unittest_file, ["test_b.T.test_3", "test_a.T.test_2"]),
    ],
    ids=["pytest", "unittest"],
)
def test_failing_tests_go_first_and_the_rest_must_still_pass(bothy, tmp_path, command, write, ids):
    files = {"m.py": WRONG, "test_a.py": write(2), "test_b.py": write(3)}
    patches = [{"m.py": f"def f(n):\n    return {n}\n"} for n in (0, 6)]
    report, _ = submit(bothy, project(tmp_path, files, test=command), *patches, code=1)
    assert [failing(a) for a in report["attempts"]] == [[name] for name in ids]


def test_the_command_must_succeed_as_well_as_its_tests(bothy, tmp_path):
    task = project(tmp_path, {**SH, "t.sh": TAP}, test="sh t.sh && ! grep TODO m.sh")
    report, _ = submit(bothy, task, {"m.sh": RIGHT_SH["m.sh"] + "# TODO\n"}, code=1)
    assert "exited with status 1" in report["attempts"][0]["reason"]


def seeded(condition):
    return f"import os\nSEED = int(os.environ['PYTHONHASHSEED'])\n{condition}\n"


def test_a_flaky_baseline_is_reported_and_earns_no_credit(bothy, tmp_path):
    flaky = seeded(unittest_file(2) + "    def test_luck(self):\n        assert SEED == 3")
    task = project(tmp_path, {"m.py": WRONG, "test_m.py": flaky}, test="python3 -m unittest")
    report, prompts = submit(bothy, task, code=1)
    assert "flaky" in report["message"]
    assert not prompts
    assert report["judge"]["flaky"] == ["test_m.T.test_luck"]

    (task / "test_n.py").write_text(unittest_file(3))
    lucky = {"m.py": seeded("def f(n):\n    return n + 2 if SEED == 1 else n * 2")}
    report, _ = submit(bothy, task, lucky, {"m.py": RIGHT}, code=0)
    assert "not when run again" in report["attempts"][0]["reason"]
    assert any("flaky" in caveat for caveat in report["judge"]["caveats"])


def test_tests_that_need_their_order_keep_it(bothy, tmp_path):
    tests = unittest_file(3) + (
        "    def test_a(self):\n        T.made = 1\n    def test_b(self):\n        assert T.made\n"
    )
    task = project(tmp_path, {"m.py": WRONG, "test_m.py": tests}, test="python3 -m unittest")
    report, _ = submit(bothy, task, {"m.py": RIGHT}, code=0)
    assert (report["public"]["total"], report["judge"]["flaky"]) == (3, [])
    assert any("their order, so" in caveat for caveat in report["judge"]["caveats"])


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"m.py": WRONG, "test_m.py": unittest_file(3)}, "python3 -m unittest test_m"),
        (SH, ". ./m.sh; [ $(f 3) = 6 ]"),
    ],
    ids=["runner", "exit status"],
)
@pytest.mark.concurrent
def test_hidden_tests_that_never_run_verify_nothing(bothy, tmp_path, files, command):
    files = {**files, "test_h.py": unittest_file(7)}
    task = project(tmp_path, files, test=command, hidden_tests=["test_h.py"])
    report, _ = submit(bothy, task, RIGHT_SH, code=3)
    assert "runs none of hidden_tests" in report["message"]


def test_a_limit_in_the_task_ends_a_hang(bothy, tmp_path):
    files = {"m.sh": "f() { sleep 20; }\n"}
    task = project(tmp_path, files, test=". ./m.sh; f", evaluation_timeout_s=0.3)
    report, _ = submit(bothy, task, {"m.sh": "f() { sleep 19; }\n"}, code=1)
    for evaluation in (report["baseline"], *report["attempts"]):
        assert evaluation["failures"][0]["outcome"] == "timed_out"


@slow
@pytest.mark.parametrize(
    "detail", ["", f"m.sh: No module named '{'z' * 64}'"], ids=["group", "import"]
)
def test_a_crowd_of_results_does_not_outlast_the_run(bothy, start_server, tmp_path, detail):
    """Each result is looked for among all the others, or held against every file's name."""
    broken = json.dumps(["m", "broken", "t" * 200 + "%g", detail])
    script = f"""{{ echo '["m","begin","",""]'; seq -f {shlex.quote(broken)} 50000
        echo '["m","end","",""]'; }} >"$BOTHY_RESULTS"; exit 1"""
    names = dict.fromkeys([*(f"{n:064}" for n in range(500)), "z" * 64], "")
    task = project(tmp_path, {"m.sh": "z" * 64, "t.sh": script, **names}, test="sh t.sh")
    with ScriptedModel(patch(RIGHT_SH)) as model:
        server = start_server({"repair": {"max_time_s": 3 if detail else 8}}, model.env)
        report = json.loads(bothy("repair", task, "--json", env=server.client_env).stdout)
    assert "repair.max_time_s" in report["message"]


def test_limits_grow_with_the_baseline(bothy, start_server, tmp_path):
    task = project(tmp_path, SH, test="sleep 0.4; . ./m.sh; [ $(f 3) = 6 ]")
    settings = {"repair": {"evaluation_timeout_s": 0.2, "run_timeout_s": 1}}
    with ScriptedModel(patch(RIGHT_SH)) as model:
        server = start_server(settings, env=model.env)
        assert repair(bothy, task, code=0, env=server.client_env)["status"] == "repaired"
