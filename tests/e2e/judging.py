"""Small projects with a test command, and a way to put patches before the judge."""

import json

from repairing import ScriptedModel, patch, repair

WRONG = "def f(n):\n    return n + 2\n"
RIGHT = "def f(n):\n    return n * 2\n"
WRONG_JS = "exports.f = (n) => n + 2;\n"
RIGHT_JS = "exports.f = (n) => n * 2;\n"
PYTEST = "python3 -m pytest -q"


def pytest_file(*cases):
    return "from m import f\n" + "".join(
        f"def test_{n}():\n    assert f({n}) == {2 * n}\n" for n in cases
    )


def unittest_file(*cases):
    return "import unittest\nfrom m import f\nclass T(unittest.TestCase):\n" + "".join(
        f"    def test_{n}(self):\n        self.assertEqual(f({n}), {2 * n})\n" for n in cases
    )


def node_file(*cases):
    return (
        'const test = require("node:test"), assert = require("node:assert");\n'
        'const { f } = require("./m.js");\n'
    ) + "".join(f'test("{n}", () => assert.strictEqual(f({n}), {2 * n}));\n' for n in cases)


def project(directory, files, **task):
    """The first of `files` is patchable."""
    task = {"contract": "f doubles.", "patchable": [next(iter(files))], "setup": "true", **task}
    files = {**files, "repair.yaml": "".join(f"{k}: {json.dumps(v)}\n" for k, v in task.items())}
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text)
    return directory


def submit(bothy, directory, *patches, code):
    """Returns the report, and the prompts that the model got."""
    with ScriptedModel(*map(patch, patches)) as model:
        attempts = max(len(patches), 1)
        report = repair(bothy, directory, "--attempts", attempts, code=code, env=model.env)
    return report, model.prompts


def failing(evaluation):
    return [failure["call"] for failure in evaluation["failures"]]
