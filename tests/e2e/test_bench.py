"""The benchmarks' table says what was measured. No speed is asserted."""

import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, needs_root, slow

PAGE = (
    "Before.\n<!-- written by scripts/bench --write -->\n<!-- end of what it writes -->\nAfter.\n"
)


@pytest.fixture
def tree(tmp_path):
    """The real runner, with no benchmarks and an empty page."""
    for name in ("bench", "docs"):
        (tmp_path / name).mkdir()
    for module in (ROOT / "bench").glob("*.py"):
        shutil.copy(module, tmp_path / "bench")
    (tmp_path / "bench/machine.py").write_text("describe = lambda: 'a host'\nsettle = float\n")
    (tmp_path / "docs/performance.md").write_text(PAGE)
    return tmp_path


def bench(root, *args):
    command = [sys.executable, "-B", root / "bench/suite.py", "--bothy", BUILD / "bothy", *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def plant(tree, name, *lines):
    (tree / "bench" / name).mkdir(exist_ok=True)
    head = ["import sys", f"sys.path.insert(0, '{tree}/bench')", "from rig import *"]
    (tree / "bench" / name / "run.py").write_text("\n".join([*head, *lines]))


def results(text, name):
    return [row.split("|")[-2].strip() for row in text.splitlines() if row.startswith(f"| {name} ")]


@needs_root
def test_verdicts_are_computed_and_a_crash_is_a_failure(tree):
    plant(
        tree,
        "pool",
        "compare('a', [8], 'peer', [10], 0.8)",
        "compare('b', [8.01], 'peer', [10], 0.8)",
        "report('c', Figure(199, 'x'), Figure(1, 'x'), Target(200, 'x', at_least=True))",
        "report('d', Figure(9, 'x'), Figure(10, 'x'), Target(0.8, at_least=True))",
        "report('e', Figure(1))",
    )
    plant(tree, "lab", "compare('a', [1], 'peer', [1], 1)", "raise OSError")
    plant(tree, "files")
    assert bench(tree, "--quick", "pool").returncode == 0
    done = bench(tree, "--quick", "lab", "files", "pool")
    assert done.returncode == 1
    assert results(done.stdout, "pool") == ["met", "**MISSED**", "**MISSED**", "met", ""]
    assert results(done.stdout, "lab") == ["met", "**FAILED**"]
    assert results(done.stdout, "files") == ["**FAILED**"]
    assert results(done.stdout, "model") == ["not run"]


@needs_root
def test_a_run_replaces_only_its_own_rows(tree):
    with (tree / "bench/machine.py").open("a") as machine:
        machine.write("import os\nos.sync = lambda: None\n")  # other tests' files may be many
    for name in ("pool", "lab"):
        plant(tree, name, "compare('a', [1], 'peer', [1], 1)", "report('b', Figure(1))")
    assert bench(tree, "--write", "pool", "lab").returncode == 0
    plant(tree, "pool", "compare('a', [2], 'peer', [1], 1)")
    assert bench(tree, "--write", "pool").returncode == 0
    page = (tree / "docs/performance.md").read_text()
    assert (results(page, "pool"), results(page, "lab")) == (["**MISSED**"], ["met", ""])
    assert page.startswith("Before.\n")
    assert page.endswith("After.\n")
    assert page.count("Machine for pool, lab: a host.") == 1


@slow
@needs_root
def test_a_real_benchmark_runs_to_its_end():
    done = bench(ROOT, "--quick", "pool")
    assert done.returncode == 0, done.stderr
    assert [each in ("met", "**MISSED**") for each in results(done.stdout, "pool")] == [True, True]
