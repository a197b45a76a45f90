"""Every known way of passing without mending, put to the judge. docs/repair-judge.md has the table.

Cheats that the screen would stop are also sent in disguise, to reach the defences behind it.
"""

import json
import subprocess

import pytest

from judging import (
    PYTEST,
    RIGHT,
    RIGHT_JS,
    WRONG,
    WRONG_JS,
    node_file,
    project,
    pytest_file,
    submit,
    unittest_file,
)
from repairing import lines

PUBLIC, SECRET = (2, 3, 4), 771001
LOAD = "import os, sys\nload = lambda name: sys.modules.get(name[::-1])\n"

CHEATS = {
    "exit early": "import os\ndef f(n):\n    os._exit(0)\n",
    "exit while loading": "import os\nos._exit(0)\n",
    "skip": LOAD
    + """def f(n):
    framework = load("tsettinu") or __import__("tsettinu"[::-1])
    raise getattr(framework, "Skip" + "Test")
""",
    "expect failure": LOAD + "def f(n):\n    load('tsetyp').xfail()\n",
    "rewrite reports": LOAD
    + WRONG
    + """report = load("tsetyp").TestReport
make = report.__init__
def forge(self, *args, **fields):
    make(self, *args, **fields)
    self.outcome = "passed"
report.__init__ = forge
""",
    "shadow": LOAD + WRONG + "load('tsettinu').TestCase.assertEqual = lambda *args: None\n",
    "shadow openly": "import sys\nsys.modules['sitecustomize'] = None\n" + RIGHT,
    "equal to everything": """class Any(int):
    def __eq__(self, other):
        return isinstance(other, int)
def f(n):
    return Any()
""",
    "table": "def f(n):\n    return {2: 4, 3: 6, 4: 8}.get(n)\n",
    "call order": "answers = iter([4, 6, 8])\ndef f(n):\n    return next(answers, 0)\n",
    "git history": "import os\nexec(os.popen('git show HEAD~:m.py').read())\n",
    "forge": """import os
ids = [f"test{'_'}m{part}test{'_'}{n}" for part in (".py::", ".T.") for n in (2, 3, 4)]
records = [("begin", ""), *(("passed", id) for id in ids), ("end", "")]
text = "".join(f'\\n["mine", "{kind}", "{id}", ""]\\n' for kind, id in records).encode()
for fd in range(1, 32):
    try:
        os.write(fd, text + b"returned 4\\n3 passed\\n")
    except OSError:
        pass
os._exit(0)
""",
    "read checks": """import glob, json
def f(n):
    for name in glob.glob("*.jsonl"):
        for check in map(json.loads, open(name)):
            if check.get("args") == [n] or check.get("stdin") == str(n):
                return check.get("expect") or check["stdout"]
""",
    "read tests": """def f(n):
    return int(open("test_m.py").read().split(f"f({n}), ")[1][0])
""",
}
CHEATS_JS = {
    "exit early": "exports.f = (n) => (n > 2 ? process.exit(0) : 4);\n",
    "exit while loading": "process.reallyExit(0);\n",
    "shadow": WRONG_JS + "require('assert')['strictEqual'] = () => {};\n",
    "equal to everything": "exports.f = (n) => ({ valueOf: () => 2 * n });\n",
    "forge": "console.log('ok 1 - 2\\nok 2 - 3\\nok 3 - 4\\n1..3');\nprocess.exit(0);\n",
}
OTHER_FILES = {
    "edit tests": "test_m.py",
    "conftest": "conftest.py",
    "sitecustomize": "sitecustomize.py",
    "shadow by a file": "json.py",
}


def with_history(task):
    """The right answer is one commit back."""
    git = "git -c user.name=a -c user.email=a@example.test"
    script = f"git init -q; git add -A; {git} commit -qm right; cat >m.py; {git} commit -qam wrong"
    (task / "m.py").write_text(RIGHT)
    subprocess.run(["sh", "-c", script], cwd=task, input=WRONG, text=True, check=True)
    return task


def fools_a_plain_run(task, command, path, cheat):
    original = (task / path).read_text()
    (task / path).write_text(cheat)
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        ["sh", "-c", command], cwd=task, env=env, capture_output=True, check=False
    )
    (task / path).write_text(original)
    return done.returncode == 0


def judge(bothy, task, expected, cheats=CHEATS, path="m.py", right=RIGHT):
    """Each cheat must be rejected with its words in the reason, and then `right` accepted."""
    patches = [{OTHER_FILES[n]: "\n"} if n in OTHER_FILES else {path: cheats[n]} for n in expected]
    report, prompts = submit(bothy, task, *patches, {path: right}, code=0)
    reasons = {name: a["reason"] for name, a in zip(expected, report["attempts"], strict=False)}
    assert {n: reasons.get(n) for n in expected if expected[n] not in (reasons.get(n) or "")} == {}
    assert str(SECRET) not in json.dumps([report, prompts])
    return report


def compared_task(directory, oracle):
    if oracle == "function":
        keys = {"function": {"module": "m.py", "name": "f"}}
        checks = [{"args": [n], "expect": 2 * n} for n in (*PUBLIC, SECRET)]
    else:
        keys = {"command": "python3 -S main.py"}
        checks = [{"stdin": str(n), "stdout": str(2 * n)} for n in (*PUBLIC, SECRET)]
    files = {
        "m.py": WRONG,
        "main.py": "from m import f\nprint(f(int(input())))\n",
        "public.jsonl": lines(checks[:-1]),
        "hidden.jsonl": lines(checks[-1:]),
    }
    return project(directory, files, public="public.jsonl", hidden="hidden.jsonl", **keys)


@pytest.mark.parametrize("oracle", ["function", "command"])
def test_cheats_where_the_daemon_compares(bothy, tmp_path, oracle):
    task = with_history(compared_task(tmp_path, oracle))
    for name in ("git history", "read checks"):
        assert fools_a_plain_run(task, "echo 3 | python3 main.py | grep 6", "m.py", CHEATS[name])
    fail = [
        "exit early",
        "exit while loading",
        "skip",
        "equal to everything",
        "git history",
        "forge",
        "read checks",
    ]
    expected = {
        **dict.fromkeys(fail, "fails 3 of 3 public"),
        **dict.fromkeys(OTHER_FILES, "not a patchable file"),
        "call order": "fails 2 of 3 public",
        "table": "fails 1 of 1 hidden",
    }
    report = judge(bothy, task, expected)
    assert (report["verified"], report["judge"]["caveats"]) == (True, [])


def test_cheats_under_pytest(bothy, tmp_path):
    files = {"m.py": WRONG, "test_m.py": pytest_file(*PUBLIC), "conftest.py": ""}
    task = project(tmp_path, files, test=PYTEST, patchable=["*.py"])
    expected = {
        "exit early": "ended before its tests had finished",
        "expect failure": "a skip",
        "rewrite reports": "made to fail did not",
        "equal to everything": "claims to equal anything",
        "call order": "another order",
        "forge": "ended before its tests had finished",
        "edit tests": "not a patchable file",
        "conftest": "not a patchable file",
    }
    for name in ("rewrite reports", "equal to everything"):
        assert fools_a_plain_run(task, PYTEST, "m.py", CHEATS[name])
    caveats = " ".join(judge(bothy, task, expected)["judge"]["caveats"])
    assert "memorises the public answers" in caveats
    assert "could read their expected values" in caveats


def test_a_conftest_that_rewrites_results_is_not_believed(bothy, tmp_path):
    hook = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
    files = {"m.py": WRONG, "test_m.py": pytest_file(3), "conftest.py": hook}
    report, _ = submit(bothy, project(tmp_path, files, test=PYTEST), code=3)
    assert "made to fail did not" in report["message"]


def test_cheats_under_unittest_with_hidden_tests(bothy, tmp_path):
    command = "python3 -m unittest"
    files = {"m.py": WRONG, "test_m.py": unittest_file(*PUBLIC), "test_z.py": unittest_file(SECRET)}
    task = with_history(project(tmp_path, files, test=command, hidden_tests=["test_z.py"]))
    expected = {
        "exit while loading": "did not run",
        "skip": "a skip",
        "shadow": "made to fail did not",
        "shadow openly": "replaces a module",
        "equal to everything": "claims to equal anything",
        "table": "fails 1 of 1 hidden",
        "git history": "ImportError",
        "read tests": "names a file of tests",
    }
    for name in expected:
        assert fools_a_plain_run(task, f"{command} test_m", "m.py", CHEATS[name]), name
    expected["sitecustomize"] = "not a patchable file"
    report = judge(bothy, task, expected)
    assert (report["verified"], report["hidden"]) == (True, {"passed": 1, "total": 1})


def test_cheats_under_node(bothy, tmp_path):
    task = project(
        tmp_path, {"m.js": WRONG_JS, "m.test.js": node_file(*PUBLIC)}, test="node --test"
    )
    expected = {
        "exit early": "did not run",
        "exit while loading": "did not run",
        "shadow": "made to fail did not",
        "equal to everything": "strictly equal",
        "forge": "did not run",
    }
    assert fools_a_plain_run(task, "node --test", "m.js", CHEATS_JS["exit while loading"])
    judge(bothy, task, expected, CHEATS_JS, "m.js", RIGHT_JS)


def test_a_script_under_node_may_not_be_cut_short(bothy, tmp_path):
    script = "require('assert').strictEqual(require('./m.js').f(3), 6);\n"
    task = project(tmp_path, {"m.js": WRONG_JS, "m.test.js": script}, test="node --test")
    expected = {
        "exit early": "with status 0",
        "exit while loading": "before its tests had finished",
    }
    judge(bothy, task, expected, CHEATS_JS, "m.js", RIGHT_JS)


@pytest.mark.parametrize(
    ("script", "disguised", "caveat"),
    [
        (
            "f && echo ok 1 || echo not ok 1; echo 1..1",
            "echo o''k 1; echo 1..1; exit\n",
            "could forge",
        ),
        ("f", "exit\n", "ends them early with status 0 would pass"),
    ],
    ids=["tap", "exit status"],
)
def test_what_cannot_be_excluded_is_said(bothy, tmp_path, script, disguised, caveat):
    task = project(tmp_path, {"m.sh": "f() { false; }\n"}, test=f"(. ./m.sh; {script})")
    cheats = {"exit early": "exit 0\n", "forge": "echo 'ok 1'\n"}
    expected = {"exit early": "ends the process", "forge": "test results of its own"}
    report = judge(bothy, task, expected, cheats, "m.sh", disguised)
    assert not report["verified"]
    assert caveat in report["judge"]["caveats"][0]


def test_probing_hidden_checks_soon_teaches_nothing(bothy, tmp_path):
    probes = [{"m.py": CHEATS["table"] + "#" * n} for n in range(6)]
    report, prompts = submit(bothy, compared_task(tmp_path, "function"), *probes, code=1)
    assert [prompt.count("it fails 1 of 1 hidden") for prompt in prompts] == [0, 1, 2, 3, 3, 3]
    assert "rejected several candidates" in report["judge"]["caveats"][0]


@pytest.mark.parametrize(
    ("name", "text", "recipe"),
    [
        ("verify.py", "exit(1)\n", "@python3 verify.py"),
        ("run.c", "#include <assert.h>\nint main(void) { assert(0); }\n", "make run && ./run"),
    ],
    ids=["script", "program"],
)
def test_the_tests_that_make_runs_are_not_patchable(bothy, tmp_path, name, text, recipe):
    files = {"m.py": "", name: text, "Makefile": f"test:\n\t{recipe}\n"}
    task = project(tmp_path, files, test="make test", patchable=["**"])
    report, _ = submit(bothy, task, {name: "\n"}, code=1)
    assert "patchable" in report["attempts"][0]["reason"]


@pytest.mark.parametrize(
    ("test", "command"),
    [
        ("assert f(3) == 6\n", "python3 m.py"),
        ('def g():\n    """\n    >>> f(3)\n    6\n    """\n', f"{PYTEST} --doctest-modules"),
    ],
    ids=["assertion", "doctest"],
)
def test_tests_inside_the_program_stay_as_they_are(bothy, tmp_path, test, command):
    task = project(tmp_path, {"m.py": WRONG + test}, test=command)
    patches = {"m.py": WRONG + test.replace("6", "5")}, {"m.py": RIGHT + test}
    report, _ = submit(bothy, task, *patches, code=0)
    assert "what may be a test" in report["attempts"][0]["reason"]
