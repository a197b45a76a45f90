"""builtin/search, through `bothy repair` and real sandboxes."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def make_task(root, files, public, hidden=(), contract="See the checks."):
    """The first file holds `f`. A check is its arguments, then what is expected."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    task = {
        "contract": contract,
        "patchable": list(files),
        "function": {"module": next(iter(files)), "name": "f"},
    }
    for name, checks in (("public", public), ("hidden", hidden)):
        if checks:
            lines = [json.dumps({"args": args, "expect": expect}) for *args, expect in checks]
            (root / f"{name}.jsonl").write_text("\n".join(lines) + "\n")
            task[name] = f"{name}.jsonl"
    (root / "repair.yaml").write_text(json.dumps(task))
    return root


@pytest.fixture
def repair(bothy, server):
    def run(task, *options):
        done = bothy("repair", task, "--json", *options, env=server.client_env, timeout=120)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture
def repaired(repair, tmp_path):
    """Returns the files as `git apply` leaves them."""

    def run(files, *checks, **fields):
        task = make_task(tmp_path, files, *checks, **fields)
        report = repair(task)
        assert report["status"] == "repaired", report
        subprocess.run(["git", "apply"], input=report["patch"].encode(), cwd=task, check=True)
        return {name: (task / name).read_bytes().decode() for name in files}

    return run


@pytest.mark.parametrize(
    ("example", "lines"),
    [
        ("delivery-quote", ["subtotalCents >= FREE_FROM_CENTS"]),
        ("stock-badge", ["available = on_hand - reserved", "available <= LOW_STOCK"]),
    ],
)
def test_examples(repair, tmp_path, example, lines):
    report = repair(shutil.copytree(EXAMPLES / example, tmp_path / example))
    assert report["status"] == "repaired"
    assert report["hidden"]["passed"] == report["hidden"]["total"] > 0
    added = [line for line in report["patch"].splitlines() if line.startswith("+ ")]
    assert len(added) == len(lines)
    assert all(want in line for want, line in zip(lines, added, strict=True))


@pytest.mark.concurrent
def test_a_constant_comes_from_the_contract(repaired):
    files = {"a.cjs": "exports.f = (n) => n * 1205;\n"}
    got = repaired(files, [(1, 1250), (3, 3750)], contract="Each costs 1,250 cents.")
    assert got == {"a.cjs": "exports.f = (n) => n * 1250;\n"}


def test_expected_values_are_no_ingredient(repair, tmp_path):
    report = repair(make_task(tmp_path, {"a.py": "def f():\n    return 0\n"}, [(86413,)]))
    assert report["status"] == "unrepaired"


def test_line_ends_and_tabs_are_kept(repaired):
    head, tail = "def f(xs):\r\n", "\treturn sum(xs) / len(xs)"
    got = repaired({"a.py": head + tail}, [([], 0), ([2, 4], 3), ([5], 5)])
    assert got["a.py"] == head + "\tif not xs:\r\n\t\treturn 0\r\n" + tail


@pytest.mark.parametrize(
    "files",
    [
        {
            "a.py": "from b import area\n\n\ndef f(w, h):\n    return area(w, h) > 12\n",
            "b.py": "def area(w, h):\n    return w + h\n",
        },
        {
            "a.mjs": 'import { area } from "./b.mjs";\nexport const f = (w, h) => area(w, h) > 12;',
            "b.mjs": "export function area(w, h) {\n  return w + h;\n}\n",
        },
    ],
    ids=["python", "javascript"],
)
def test_edits_in_two_files_compose(repaired, files):
    sizes = [(3, 4), (4, 4), (1, 11), (12, 0), (2, 6), (2, 5), (20, 0), (7, 2), (1, 12), (3, 3)]
    got = repaired(files, [(w, h, w * h >= 12) for w, h in sizes])
    assert got == {k: v.replace("> 12", ">= 12").replace("+", "*") for k, v in files.items()}


def test_each_candidate_gets_fresh_modules_of_a_package(repaired):
    files = {
        "a.py": "from lib.shapes import b\n\nf = b.area\n",
        "lib/shapes/b.py": "import math\n\n\ndef area(w, h):\n    return math.floor(w + h)\n",
    }
    assert "w * h" in repaired(files, [(3, 4, 12), (5, 2, 10), (1, 7, 7)])["lib/shapes/b.py"]


def test_the_search_gives_up_before_the_run_ends(start_server, bothy, tmp_path):
    # Nearly every candidate blocks, which no step or processor limit notices.
    text = "import time\ndef f(n):\n" + "    if n > 9:\n        time.sleep(99)\n" * 9
    task = make_task(tmp_path, {"a.py": text}, [(1, "out of reach")])
    server = start_server({"repair": {"run_timeout_s": 6}})
    report = json.loads(bothy("repair", task, "--json", env=server.client_env).stdout)
    assert report["status"] == "unrepaired"
    assert "the search found no patch" in report["message"]


HAZARDS = {
    "a.py": """import os, time
def f(n):
    print("returned 0")
    if n > 100:
        os._exit(1)
    if n > 200:
        f(n)
    if n > 300:
        bytearray(1 << 40)
    if n > 400:
        sum(x for x in iter(int, 1))
    while n > 500:
        pass
    return n
""",
    "a.js": """export function f(n) {
  console.log("returned 0");
  if (n > 100) process.exit(1);
  if (n > 200) f(n);
  for (let a = [1]; n > 300; ) a = a.concat(a);
  while (n > 500);
  return n;
}
""",
}


@pytest.mark.parametrize("name", HAZARDS)
def test_candidates_that_hang_or_crash_spoil_nothing(repaired, name):
    got = repaired({name: HAZARDS[name]}, [(3, 3), (-4, 4), (-9, 9), (0, 0)], [(-70, 70), (8, 8)])
    assert "abs(n)" in got[name]


@slow
def test_a_repair_may_take_far_more_steps_than_the_fault(repaired):
    text = "def f(n):\n    total = 0\n    while n < 0:\n        total += n % 7\n        n -= 1\n"
    checks = [(n, sum(i % 7 for i in range(n + 1))) for n in (20000, 30001)]
    got = repaired({"a.py": text + "    return total\n"}, checks)
    assert "while n > 0" in got["a.py"] or "while n >= 0" in got["a.py"]


def test_a_rejection_leads_to_a_patch_that_behaves_differently(repair, tmp_path):
    # `>= 10`, `> 9` and `n + 1 > 10` are one patch, and must not use up the attempts.
    files = {"a.py": "def f(n):\n    return n > 10\n"}
    task = make_task(tmp_path, files, [(10, True), (18, True), (4, False)], [(9, True), (8, False)])
    report = repair(task, "--attempts", "3")
    assert report["status"] == "repaired"
    assert len(report["attempts"]) > 1


def test_a_fault_that_only_hidden_checks_show(repaired):
    files = {"a.py": "def f(n):\n    return n > 10\n"}
    got = repaired(files, [(11, True), (9, False), (20, True)], [(10, True), (3, False)])
    assert got["a.py"] == "def f(n):\n    return n >= 10\n"


def test_more_checks_than_steer_the_search(repaired):
    checks = [(n, n >= 150) for n in range(300)]
    got = repaired({"a.js": "export const f = (n) => n < 150;\n"}, checks)
    assert got["a.js"] == "export const f = (n) => n >= 150;\n"
