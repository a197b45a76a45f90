"""Edges of repairs and the lab. See limiting.py."""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from operator import add, lt, sub
from pathlib import Path

import workshop
from judging import project
from limiting import Section, got_as_far_as, named, padded, swollen
from repairing import make_task, patch
from scripted import Refusal, tries

edge = Section("Repair")
SAME = "def f(x):\n    return x\n"
ONE = {"args": [1], "expect": 1}


def task(at, files=None, checks=(ONE,), **more):
    directory = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    return make_task(directory, {"m.py": SAME, **(files or {})}, checks, **more)


def check(at, directory, *flags):
    return at.bothy("repair", directory, "--check", "--json", *flags)


def baseline(at, source, checks=(ONE,)):
    return json.loads(check(at, task(at, {"m.py": source}, checks)).stdout)["baseline"]


def lengthened(directory, name, n, filler="\n"):
    (directory / name).write_text((directory / name).read_text().ljust(n, filler))
    return directory


def empty_files(directory, n):
    for i in range(n - len(list(directory.iterdir()))):
        (directory / f"f{i}").touch()
    return directory


def sparse(directory, n):
    used = sum(path.stat().st_size for path in directory.iterdir())
    with (directory / "bulk").open("wb") as bulk:
        bulk.truncate(n - used)
    return directory


costly = functools.partial(edge, costly=True)
costly("A task's directory", "100,000 files", "exit 2")(
    lambda at, n: check(at, empty_files(task(at), n))
)
costly("A task's directory", "512 MiB", "exit 2")(lambda at, n: check(at, sparse(task(at), n)))
costly("A task's flags together", "60 KiB", "exit 2", slack=256)(
    lambda at, n: check(at, task(at), "--instructions", "x" * n)
)
costly("`patchable`, `hidden_tests`", "1,000 items", "exit 2")(
    lambda at, n: check(at, task(at, patchable=["m.py"] * n))
)
costly("`repair.yaml`", "1 MiB", "exit 2")(
    lambda at, n: check(at, lengthened(task(at), "repair.yaml", n))
)
costly("A patchable file", "1 MiB", "exit 2")(
    lambda at, n: check(at, lengthened(task(at), "m.py", n, "#"))
)
costly("A check file", "10,000 checks", "exit 2")(
    lambda at, n: got_as_far_as(
        check(at, task(at, {}, [ONE] * (n - 1) + [{**ONE, "expect": 2}])), "exit 1"
    )
)
costly("A check file", "4 MiB", "exit 2")(
    lambda at, n: check(at, lengthened(task(at), "public.jsonl", n))
)
costly("`candidates` at once", "8", "exit 2")(lambda at, n: check(at, task(at), "--candidates", n))
costly("Attempts", "20", "exit 2")(lambda at, n: check(at, task(at), "--attempts", n))
costly("Source in a prompt", "4 MiB", scale=1 / 1024)(
    lambda at, n: (
        at.post("/v1/repairs", files=workshop.files_of(task(at)), check=True, context_kb=n).status
        == 200
    )
)


@costly("A task's own time limits", "0.01 s", "exit 2", scale=1000, step=-1)
def _(at, n):
    done = check(at, task(at, evaluation_timeout_s=n / 1000))
    return done.returncode != 2 or done


@costly("One result", "1 MiB", slack=64)
def _(at, n):
    checks = [{"args": [n - 2], "expect": "x" * (n - 2)}]
    return check(at, task(at, {"m.py": "def f(n):\n    return 'x' * n\n"}, checks)).returncode == 0


costly("Printed output, for one evaluation", "16 KiB")(
    lambda at, n: (
        "q" * n in baseline(at, f"def f(x):\n    print(end='q' * {n})\n    return x\n")["output"]
    )
)
costly("Failures shown, for one evaluation", "100")(
    lambda at, n: (
        len(baseline(at, SAME, [{"args": [i], "expect": -1} for i in range(n)])["failures"]) == n
    )
)


@costly("Toolchains", "16 directories", "exit 2")
def _(at, n):
    home = at.operator.account.home
    for i in range(n):
        (home / f"tools/{i}/bin").mkdir(parents=True, exist_ok=True)
        (home / f"tools/{i}/bin/tool{i}").touch(0o755)
    flags = [word for i in range(n) for word in ("--toolchain", home / f"tools/{i}")]
    return at.operator.account("repair", task(at), "--check", *flags)


edge = Section("Search")
WRONG = "def f(x):\n    return x + 1\n"


def repairs(at, directory):
    return at.bothy("repair", directory, "--model", "builtin/search", "--json").returncode == 0


edge("A patchable file", "128 KiB", costly=True)(
    lambda at, n: repairs(
        at, lengthened(task(at, {"m.py": WRONG}, run_timeout_s=20), "m.py", n, "#")
    )
)


@edge("Patchable files of a function task", "64", costly=True)
def _(at, n):
    files = {"m.py": WRONG, **{f"{name}.py": "" for name in named(n - 1)}}
    return repairs(at, task(at, files, patchable=list(files)))


edge = Section("The lab")
APPS = "Apps of an event; the files of one; the request"
CODE = "A code; a name"
SAVED = "A module; instructions"
ATTEMPTS = "Attempts in a run; the guide's notes"
BADGE = "stock-badge"


def event(at, **fields):
    return at.operator.request("POST", "/v1/labs", {"apps": [{"id": BADGE}], **fields})


@functools.cache
def participant(at):
    return workshop.Event(at.operator, apps=[{"id": BADGE}]).enter()


def save(at, **fields):
    return participant(at).request("PATCH", f"apps/{BADGE}", fields)


@edge("Events", "1,000", 409, costly=True)
def _(at, n):
    others = len(at.operator.get("/v1/labs")["labs"]) - at.made
    result = at.fill(n - others, lambda _: event(at, name="One of many"))
    if result.status >= 300:
        for each in at.operator.get("/v1/labs")["labs"]:
            at.operator.request("DELETE", f"/v1/labs/{each['id']}")
    return result


edge(APPS, "20", 400)(
    lambda at, n: event(
        at, apps=[{"id": k, "files": workshop.files_of(task(at))} for k in named(n)]
    )
)
edge(APPS, "16 MiB", 413, costly=True)(
    lambda at, n: event(at, apps=[{"id": "a", "files": workshop.files_of(bulky(task(at), n))}])
)


def bulky(directory, n):
    used = sum(path.stat().st_size for path in directory.iterdir())
    (directory / "bulk").write_text("x" * (n - used))
    return directory


edge(APPS, "64 MiB", 413, costly=True)(
    lambda at, n: at.operator.request("POST", "/v1/labs", padded({}, n))
)
edge("Seats", "10,000")(lambda at, n: event(at, seats=n).status == 200)


@edge("Seats", "500", 403, costly=True)
def _(at, n):
    at.code = getattr(at, "code", None) or event(at).json()["code"]
    enter = lambda _: workshop.Browser(at.operator).request("POST", "enter", {"code": at.code})  # noqa: E731
    return at.fill(n, enter)


edge("A budget of runs, or a top-up", "1,000,000", 400)(lambda at, n: event(at, runs=n))
edge(CODE, "6", 400, step=-1)(lambda at, n: event(at, code="c" * n))
edge(CODE, "40", 400)(lambda at, n: event(at, code="c" * n))
edge(CODE, "80 characters", 400)(lambda at, n: event(at, name="é" * n))


@edge("Browsers signed in to one workspace", "20")
def _(at, n):
    first = workshop.Event(at.operator, apps=[{"id": BADGE}]).enter()
    secret = first.request("POST", "pass").json()["pass"]
    for _ in range(n - 1):
        assert (
            workshop.Browser(at.operator).request("POST", "recover", {"pass": secret}).status == 200
        )
    return first.request("GET", "workspace").status == 200


edge(SAVED, "128 KiB", 413)(lambda at, n: save(at, module="#" * n))
edge(SAVED, "8 KiB", 413)(lambda at, n: save(at, instructions="x" * n))
edge(ATTEMPTS, "5", 400)(lambda at, n: save(at, attempts=n))
edge(ATTEMPTS, "32 KiB", 400)(
    lambda at, n: participant(at).request(
        "PATCH", "workspace", {"guide": swollen(lambda x: {"a": x}, n)}
    )
)


@edge("Checks shown, for one evaluation", "100", costly=True)
def _(at, n):
    files = workshop.files_of(task(at, {}, [{"args": [i], "expect": i} for i in range(n)]))
    done = workshop.Event(at.operator, apps=[{"id": "a", "files": files}]).enter().run("a")
    return len(done["result"]["baseline"]["checks"]) == n


edge("A preview", "20 rows", 400)(
    lambda at, n: event(
        at,
        apps=[
            {
                "id": "a",
                "files": workshop.files_of(task(at, preview={"title": "T", "rows": named(n, "a")})),
            }
        ],
    )
)

edge = Section("Repair")


def proposed(at, script, directory):
    """The report."""
    flags = ["--model", script.model, "--attempts", 1, "--json"]
    return json.loads(at.bothy("repair", directory, *flags).stdout)


@edge("Edits in one reply", "1,000", costly=True)
def _(at, n):
    source = WRONG + "".join(f"# line {i}.\n" for i in range(n))
    pairs = [
        ("    return x + 1", "    return x"),
        *((f"# line {i}.", f"# Line {i}.") for i in range(n - 1)),
    ]
    reply = "".join(
        f"m.py\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n" for old, new in pairs
    )
    return proposed(at, at.models.always(reply), task(at, {"m.py": source}))["status"] == "repaired"


@edge("Failures in a prompt, for one evaluation", "16 KiB", slack=2, costly=True)
def _(at, n):
    script = at.models.always("No idea.")
    proposed(at, script, task(at, {"m.py": f"def f(x):\n    return 'q' * {n}\n"}))
    return "q" * n in script.seen[0].prompt


@edge("A request to a model", "5 tries", costly=True)
def _(at, n):
    script = at.models.always(tries(*[Refusal(503)] * (n - 1), patch({"m.py": SAME})))
    return proposed(at, script, task(at, {"m.py": WRONG}))["status"] == "repaired"


@edge("Its output", "12 KiB", slack=64, costly=True)
def _(at, n):
    directory = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    (directory / "a.py").write_text(f"print(end='x' * 99999 + 'q' * {n})\nexit(1)")
    done = check(at, directory, "--test", "python3 a.py", "--patchable", "a.py")
    return "q" * n in json.loads(done.stdout)["baseline"]["output"]


@edge("Cutting a patch down", "4,096 hunks", costly=True)
def _(at, n):
    """Files of up to 400 needless changes each, beside the one that is needed."""
    counts = {f"o{i}.py": min(400, n - 1 - i) for i in range(0, n - 1, 400)}
    before, after = (
        {name: "".join(f"a{i} = {to}\n# {i}\n" for i in range(k)) for name, k in counts.items()}
        for to in (0, 1)
    )
    directory = task(at, {"m.py": WRONG, **before}, patchable=["m.py", *counts])
    report = proposed(at, at.models.always(patch({"m.py": SAME, **after})), directory)
    assert report["status"] == "repaired"
    return report["attempts"][0]["cut"] is not None


@edge("`max_tokens`", "10^12", 400, costly=True)
def _(at, n):
    return at.post("/v1/repairs", files=workshop.files_of(task(at)), check=True, max_tokens=n)


@Section("Search, 2")("A patchable file", "240 KiB", costly=True)
def _(at, n):
    directory = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    (directory / "m.py").write_text("def f(x):\n    return x < 1\n".ljust(n, "#"))
    flags = [
        "--test",
        "python3 -Sc 'import m; assert m.f(1) and not m.f(2)'",
        "--patchable",
        "m.py",
    ]
    return at.bothy("repair", directory, "--model", "builtin/search", *flags).returncode == 0


@edge("A model's response", "4 MiB", slack=4096, costly=True)
def _(at, n):
    script = at.models.always(patch({"m.py": SAME}).ljust(n))
    return proposed(at, script, task(at, {"m.py": WRONG}))["status"] == "repaired"


@edge("A git command", "600 s", "exit 2", slack=5, costly=True)
def _(at, n):
    """Each git finds that so much of its alarm's time has gone."""
    directory = project(
        Path(tempfile.mkdtemp(dir=at.operator.account.tmp)), {"m.sh": ""}, test="true"
    )
    wrapper = at.operator.account.home / "late/git"
    subprocess.run(["git", "init", "-q", directory], check=True)
    wrapper.parent.mkdir(exist_ok=True)
    wrapper.write_text(
        f"#!{sys.executable} -S\nimport os, signal, sys, time\n"
        f"signal.alarm(max(signal.alarm(0) - {n}, 1)), time.sleep(1.5)\n"
        f"os.execv('{shutil.which('git')}', sys.argv)"
    )
    wrapper.chmod(0o755)
    done = at.bothy("repair", directory, "--check", env={"PATH": f"{wrapper.parent}:{os.defpath}"})
    assert done.returncode == 0 or "git took more than 600 s" in done.stderr, done
    return done


@Section("Search")("Edits in one patch", "4", costly=True)
def _(at, n):
    """No two faults are alike, since one edit may repeat a change."""
    faults = [("a - b", add), ("a + b", sub), ("min(a, b)", max), ("max(a, b)", min), ("a > b", lt)]
    lines = (f"    if k == {i}:\n        return {faults[i][0]}\n" for i in range(n))
    pairs = [(17, 5), (40, 23), (9, 61)]
    checks = [{"args": [i, a, b], "expect": faults[i][1](a, b)} for i in range(n) for a, b in pairs]
    checks += [{"args": [k, a, b], "expect": 0} for k in (-1, 9) for a, b in pairs]
    source = "def f(k, a, b):\n" + "".join(lines) + "    return 0\n"
    return repairs(at, task(at, {"m.py": source}, checks, run_timeout_s=20))
