"""What a model is shown, candidates at once, and cutting the winner down."""

import json
import threading

import pytest

from harness import WAIT
from repairing import ScriptedModel, make_task, patch, repair

WRONG = "def f(x):\n    return x + 2\n"
PUBLIC = [{"args": [2], "expect": 4}, {"args": [3], "expect": 6}]
HIDDEN = [{"args": [771001], "expect": 1542002}]


def returning(expression):
    return patch({"m.py": f"def f(x):\n    return {expression}\n"})


def filler(name, count, form):
    return "".join(form.replace("NAME", f"{name}_{n}") for n in range(count))


PYTHON = "def NAME(x):\n    return x + 1\n\n\n"
SCRIPT = "function NAME(x) {\n  return x + 1;\n}\n\n"
C = "int NAME(int x)\n{\n    return x + 1;\n}\n\n"
PROJECTS = {
    "python3 -m unittest tests.test_cart": {
        "tests/test_cart.py": "import unittest\nfrom shop.cart import total\n\n"
        "class T(unittest.TestCase):\n    def test_it(self):\n        assert total(4) == 8\n",
        "shop/cart.py": "from .rates import scale\n\ndef total(x):\n    return scale(x)\n",
        "shop/rates.py": filler("a", 2000, PYTHON)
        + "def scale(x):\n    return x * 3\n\n\n"
        + filler("b", 2000, PYTHON),
        **{f"shop/other{n}.py": filler(f"o{n}", 40, PYTHON) for n in range(100)},
    },
    "node --test test/cart.test.js": {
        "test/cart.test.js": "const { total } = require('../lib/cart');\n"
        "require('node:test')('it', () => {\n  require('assert').equal(total(4), 8);\n});\n",
        "lib/cart.js": "const { scale } = require('./tax-rates');\n"
        "exports.total = (x) => scale(x);\n",
        "lib/tax-rates.js": filler("a", 2000, SCRIPT)
        + "function scale(x) {\n  return x * 3;\n}\n"
        + filler("b", 2000, SCRIPT)
        + "module.exports = { scale };\n",
        **{f"lib/other{n}.js": filler(f"o{n}", 40, SCRIPT) for n in range(100)},
    },
    "cc -o /tmp/t tests/test_cart.c src/cart.c && /tmp/t": {
        "tests/test_cart.c": "int total(int);\nint main(void) { return total(4) != 8; }\n",
        "src/cart.c": filler("a", 400, C)
        + "static int scale(int x)\n{\n    return x * 3;\n}\n"
        + filler("b", 400, C)
        + "int total(int x)\n{\n    return scale(x);\n}\n",
        **{f"src/other{n}.c": filler(f"o{n}", 40, C) for n in range(100)},
    },
}


@pytest.mark.parametrize("command", PROJECTS, ids=["python", "node", "c"])
def test_the_fault_is_shown_within_the_budget(start_server, command):
    files = {**PROJECTS[command], ".env": "TOKEN=hunter2\n"}
    (faulty,) = [path for path, text in files.items() if "x * 3" in text]
    edit = json.dumps({"edits": [{"path": faulty, "search": "x * 3", "replace": "x * 2"}]})
    body = {"test": command, "setup": "", "context_kb": 12}
    body["files"] = [{"path": path, "content": text} for path, text in files.items()]
    with ScriptedModel(edit) as model:
        report = start_server(None, model.env).request("POST", "/v1/repairs", body).json()
    assert (report["status"], report["oracle"]) == ("repaired", "tests"), report
    (prompt,) = model.prompts
    assert f"# Patchable file, in excerpts: {faulty}" in prompt
    assert f"# Read-only file: {next(iter(files))}" in prompt
    assert "x * 3" in prompt
    assert "hunter2" not in prompt
    assert len(prompt[prompt.index(" file") : prompt.index("# Checks")]) <= 12 * 1024


def test_an_edit_that_misses_is_told_why(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    block = "m.py\n<<<<<<< SEARCH\n{}\n=======\n    return x * 2\n>>>>>>> REPLACE\n"
    with ScriptedModel(block.format("    return x+2"), block.format("    return x + 2")) as model:
        report = repair(bothy, task, code=0, env=model.env)
    assert "`return x+2` is not in m.py" in model.prompts[1]
    assert not any("771001" in prompt for prompt in model.prompts)
    assert (report["tokens"]["calls"], report["tokens"]["estimated"]) == (2, True)
    assert sum(report["phases_ms"].values()) <= report["elapsed_ms"]


def together(*replies):
    """None is answered until all have been asked for."""
    barrier = threading.Barrier(len(replies), timeout=WAIT)
    return [lambda reply=reply: (barrier.wait(), reply)[1] for reply in replies]


@pytest.mark.concurrent
def test_candidates_race_and_the_losers_are_cancelled(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN, candidates=1)
    first = together(returning("0"), returning("0"), "No.")
    with ScriptedModel(*first, *together(None, returning("x * 2"), None)) as model:
        report = repair(bothy, task, "--candidates", 3, code=0, env=model.env)
        assert model.abandoned.wait(WAIT)
    seen = sorted(
        (a["number"], a["verdict"], "repeats" in str(a["reason"])) for a in report["attempts"]
    )
    assert seen == [
        (1, "failed_public", False),
        (1, "invalid", False),
        (1, "invalid", True),
        (2, "accepted", False),
    ]
    assert report["tokens"]["calls"] == 6


def test_more_candidates_get_no_more_probes_of_the_hidden_checks(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN, candidates=4)
    tables = [returning(f"{{2: 4, 3: 6}}.get(x, {n})") for n in range(4)]
    with ScriptedModel(*together(*tables)) as model:
        report = repair(bothy, task, "--attempts", 2, code=1, env=model.env)
    assert [a["verdict"] for a in report["attempts"]] == ["failed_hidden"] * 2
    assert len(model.requests) == 4


def test_the_winner_keeps_only_what_either_set_of_checks_needs(bothy, tmp_path):
    def module(*lines):
        return "\n\n".join(lines) + "\n"

    old = ["# one", "TOP = 99", "# two", "def f(x):\n    return min(x + 2, TOP)", "# three"]
    new = ["# 1", "TOP = 10**9", "# two", "def f(x):\n    return min(x * 2, TOP)", "# 3"]
    files = {"m.py": module(*old), "n.py": "a = 1\n"}
    task = make_task(tmp_path, files, PUBLIC, HIDDEN, patchable=list(files))
    with ScriptedModel(patch({"m.py": module(*new), "n.py": "a = 2\n"})) as model:
        report = repair(bothy, task, code=0, env=model.env)
    assert report["files"] == [{"path": "m.py", "content": module(old[0], *new[1:4], old[4])}]
    (attempt,) = report["attempts"]
    assert (attempt["cut"]["hunks"], attempt["cut"]["kept"]) == (5, 2)
    assert "+a = 2" in attempt["cut"]["proposed"]
    assert (attempt["patch"], report["verified"]) == (report["patch"], True)
