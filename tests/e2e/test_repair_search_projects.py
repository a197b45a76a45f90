"""builtin/search where the oracle is a test command or a command."""

import json
import re

import pytest

from harness import slow

# Code that only passing tests execute, with more cheap edits than any repair here may try.
DECOYS = 30


def decoys(form):
    return "".join(form.replace("#", str(i)) for i in range(DECOYS))


PYTHON = {
    "shop/__init__.py": "",
    "shop/price.py": '"""Prices."""\nfrom __future__ import annotations\n\nFREE = 50\n\n\n'
    + decoys("def decoy#(a):\n    return a < 3 or a > 7\n\n\n")
    + "def delivery(cart, add):\n    total = add(cart)\n"
    "    if total > FREE:\n        return 0\n    return 5\n",
    "tests/test_price.py": "import unittest\nfrom shop import price\n\n\n"
    "def add(cart):\n    return cart\n\n\n"  # A callback is no test of its own.
    "class Price(unittest.TestCase):\n    def test_others(self):\n"
    + decoys("        self.assertTrue(price.decoy#(1))\n")
    + "\n    def test_free(self):\n        self.assertEqual(price.delivery(49, add), 5)\n"
    "        self.assertEqual(price.delivery(50, add), 0)\n",
}

JAVASCRIPT = {
    "lib/price.mjs": "#!/usr/bin/env node\n"
    + decoys("export function decoy#(a) {\n  return a < 3 || a > 7\n}\n")
    + "export function delivery(total) {\n  return total > 50 ? 0 : 5\n}\n",
    "test/price.test.mjs": "import { test } from 'node:test'\nimport assert from 'node:assert'\n"
    "import * as price from '../lib/price.mjs'\ntest('others', () => {\n"
    + decoys("  assert(price.decoy#(1))\n")
    + "})\ntest('is free', () => {\n  assert.equal(price.delivery(49), 5)\n"
    "  assert.equal(price.delivery(50), 0)\n})\n",
}

C = {
    "Makefile": "CFLAGS = -std=c89 -pedantic -Wall -Wextra -Werror\n"
    "check: tests/run\n\ttests/run\ntests/run: tests/run.o price.o\n",
    "price.c": "#define FREE \\\n 50\n"
    + decoys("int decoy#(int a)\n{\n    return a < 3 || a > 7;\n}\n")
    + "int\ndelivery(int total)\n{\n    int cost = 5;\n    if (total < 0)\n        goto out;\n"
    "    if (total > FREE)\n        cost = 0;\nout:\n    return cost;\n}\n",
    "tests/run.c": "#include <assert.h>\nint delivery(int);\n"
    + decoys("int decoy#(int);\n")
    + "static void others(void)\n{\n"
    + decoys("    assert(decoy#(1));\n")
    + "}\nstatic void is_free(void)\n{\n    assert(delivery(49) == 5 && delivery(0) == 5);\n"
    "    assert(delivery(50) == 0 && delivery(51) == 0);\n}\n"
    "int main(void)\n{\n    others();\n    is_free();\n    return 0;\n}\n",
}


@pytest.fixture
def repair(bothy, server, tmp_path):
    def run(files, *options, code=0):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        done = bothy("repair", tmp_path, "--json", *options, env=server.client_env, timeout=170)
        assert done.returncode == code, done.stderr
        return json.loads(done.stdout), done.stderr

    return run


def added(report):
    return [line[1:].strip() for line in report["patch"].splitlines() if re.match(r"\+[^+]", line)]


@pytest.mark.parametrize(
    ("files", "command", "line"),
    [
        (PYTHON, "python3 -m unittest discover -s tests", "if total >= FREE:"),
        (JAVASCRIPT, "node --test", "return total >= 50 ? 0 : 5"),
        (C, "make", "if (total >= FREE)"),
    ],
    ids=["python", "javascript", "c"],
)
def test_the_failing_test_leads_to_the_fault(repair, files, command, line):
    report, said = repair(files, "--test", command)
    assert added(report) == [line]
    assert "ranked by what the failing tests execute" in said
    assert int(re.search(r"chose one of (\d+)", said)[1]) < DECOYS


@pytest.mark.heavy
@pytest.mark.parametrize("faults", [1, pytest.param(2, marks=slow)])
def test_faults_in_a_command_that_is_built(repair, faults):
    source = (
        "#include <stdio.h>\nint main(void)\n{\n    int a, b;\n"
        '    if (scanf("%d %d", &a, &b) != 2)\n        return 1;\n'
        '    if (a < 0)\n        printf("%d\\n", b - 1);\n'
        '    else\n        printf("%d\\n", a - b);\n    return 0;\n}\n'
    )
    if faults == 1:
        source = source.replace("b - 1", "b")
    cases = [("2 3", "5"), ("7 1", "8"), ("0 4", "4"), ("-1 6", "6"), ("-5 2", "2")]
    task = {
        "contract": "Adds, but ignores a negative first number.",
        "patchable": ["add.c"],
        "build": "cc -o add add.c",
        "command": "./add",
        "public": "cases.jsonl",
    }
    files = {
        "add.c": source,
        "repair.yaml": json.dumps(task),
        "cases.jsonl": "".join(json.dumps({"stdin": i, "stdout": o}) + "\n" for i, o in cases),
    }
    report, said = repair(files)
    assert "one build holds" in said
    assert added(report) == ['printf("%d\\n", b);', 'printf("%d\\n", a + b);'][-faults:]


def test_a_language_that_cannot_be_traced_is_edited_where_the_failure_points(repair):
    rust = (
        decoys("fn decoy#(a: i32) -> bool {\n    a < 3\n}\n") + "fn f() -> bool {\n    a > b\n}\n"
    )
    command = f"grep -q 'a >= b' *.rs || {{ echo at $(ls *.rs):{3 * DECOYS + 2}:5; exit 1; }}"
    report, said = repair({"lib.rs": rust}, "--test", command)
    assert added(report) == ["a >= b"]
    assert "ranked by the lines and names" in said
    assert int(re.search(r"chose one of (\d+)", said)[1]) < DECOYS


def test_an_unknown_language_gets_advice(repair):
    report, _ = repair({"main.rb": "puts 1\n"}, "--test", "grep -q 2 *.rb", code=1)
    assert "--model" in report["message"]
