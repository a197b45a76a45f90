"""Loads the tasks, draws their checks, and compares a module with its reference."""

import contextlib
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from inputs import INPUTS, Args

HERE = Path(__file__).resolve().parent
HALVES = ("dev", "holdout")
PUBLIC, HIDDEN, SPARE, UNSEEN = 8, 25, 100, 300
MAX_DRAWS = 20_000
CASE_SECONDS = 2.0
# Some faulty modules hang, and a correct case takes microseconds.
FAULTY_CASE_SECONDS = 0.25
MODULE_SECONDS = 30

# A line of a check file ("args" with "expect" or "throws"), or the outcome of a call.
Check = dict[str, Any]


class CorpusError(Exception):
    """A task cannot serve as a benchmark."""


@dataclass(frozen=True)
class Task:
    name: str
    language: str
    half: str
    module: Path
    function: str
    tolerance: float

    @property
    def reference(self) -> Path:
        return self.module.with_name(f"reference.{self.language}")


@dataclass(frozen=True)
class Checks:
    public: list[Check]
    hidden: list[Check]
    unseen: list[Check]


def load_tasks() -> list[Task]:
    """In each language, the halves take turns in the order of the names' SHA-256."""
    tasks: list[Task] = []
    specs = (HERE / "tasks").glob("*/repair.yaml")
    for spec in sorted(specs, key=lambda p: hashlib.sha256(p.parent.name.encode()).digest()):
        text = spec.read_text(encoding="utf-8")
        function = re.search(r"^function: \{module: (\S+), name: (\w+)\}$", text, re.MULTILINE)
        tolerance = re.search(r"^tolerance: (\S+)$", text, re.MULTILINE)
        if not function or spec.parent.name not in INPUTS:
            raise CorpusError(f"{spec}: needs a function line, and an entry in inputs.py")
        language = "py" if function[1].endswith(".py") else "js"
        half = HALVES[sum(task.language == language for task in tasks) % 2]
        module = spec.with_name(function[1])
        margin = float(tolerance[1]) if tolerance else 0.0
        tasks.append(Task(spec.parent.name, language, half, module, function[2], margin))
    return sorted(tasks, key=lambda task: task.name)


def call(task: Task, module: Path, groups: list[list[Args]], seconds: float) -> list[list[Check]]:
    """Returns the outcomes of each group of inputs. A group ends early at a hang or a crash."""
    source = module.read_bytes()
    if task.language == "py":
        suffix, command = ".py", [sys.executable, "-I", "-S", str(HERE / "call.py")]
    else:
        # Older versions of Node go by the suffix alone.
        suffix = ".mjs" if re.search(rb"^export\b", source, re.MULTILINE) else ".cjs"
        command = ["node", "--max-old-space-size=512", str(HERE / "call.mjs")]
    outcomes: list[list[Check]] = [[] for _ in groups]
    with tempfile.TemporaryDirectory(prefix="bothy-call-") as scratch:
        copy, results = Path(scratch, "subject" + suffix), Path(scratch, "results")
        copy.write_bytes(source)
        results.touch()
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*command, str(copy), task.function, str(seconds), str(results)],
                input=json.dumps(groups).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=scratch,
                timeout=MODULE_SECONDS,
                check=False,
            )
        # What follows the last newline was cut short.
        for line in results.read_bytes().split(b"\n")[:-1]:
            number, outcome = json.loads(line)
            outcomes[number].append(outcome)
    return outcomes


def same(a: Any, b: Any, tolerance: float) -> bool:
    if type(a) in (int, float) and type(b) in (int, float):
        return bool(a == b or b - tolerance <= a <= b + tolerance)
    if type(a) is not type(b):
        return False
    if isinstance(a, list):
        return len(a) == len(b) and all(same(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key], tolerance) for key in a)
    return bool(a == b)


def failures(
    task: Task, module: Path, groups: list[list[Check]], seconds: float = CASE_SECONDS
) -> list[list[Check]]:
    """Returns the checks of each group that fail, up to the first that hangs or crashes."""
    outcomes = call(task, module, [[c["args"] for c in group] for group in groups], seconds)
    failed = []
    for group, done in zip(groups, outcomes, strict=True):
        if {"broken": "timeout"} not in done:
            done.append({"broken": "crashed"})  # Pairs with a check only if the group ended early.
        failed.append(
            [
                check
                for check, got in zip(group, done, strict=False)
                if not same({**got, "args": check["args"]}, check, task.tolerance)
            ]
        )
    return failed


def draw_inputs(task: Task) -> list[Args]:
    """Returns distinct inputs, with two edge cases in the public set and the rest in the hidden."""
    generate, edges = INPUTS[task.name]
    random = Random(task.name)
    wanted = PUBLIC + HIDDEN + SPARE + UNSEEN
    distinct = {json.dumps(args, sort_keys=True): args for args in edges}
    for _ in range(MAX_DRAWS):
        args = generate(random)
        distinct.setdefault(json.dumps(args, sort_keys=True), args)
        if len(distinct) == wanted:
            drawn = list(distinct.values())[len(edges) :]
            edges = random.sample(edges, len(edges))
            return drawn[: PUBLIC - 2] + edges + drawn[PUBLIC - 2 :]
    raise CorpusError(f"{task.name}: fewer than {wanted} distinct inputs")


def draw_checks(task: Task) -> Checks:
    """Returns three disjoint sets, each of which the faulty module fails."""
    inputs = draw_inputs(task)
    (outcomes,) = call(task, task.reference, [inputs], CASE_SECONDS)
    if len(outcomes) < len(inputs) or any("broken" in outcome for outcome in outcomes):
        raise CorpusError(f"{task.name}: the reference hangs, crashes or returns no JSON")
    if sum("throws" in outcome for outcome in outcomes) > len(outcomes) / 3:
        raise CorpusError(f"{task.name}: the reference throws on over a third of the inputs")
    checks = [{"args": args, **got} for args, got in zip(inputs, outcomes, strict=True)]
    public, hidden = checks[:PUBLIC], checks[PUBLIC : PUBLIC + HIDDEN]
    spare, unseen = checks[PUBLIC + HIDDEN : -UNSEEN], checks[-UNSEEN:]
    failed = failures(task, task.module, [public, hidden, spare, unseen], FAULTY_CASE_SECONDS)
    # Like a bug report, a set that missed the fault gains one input that shows it.
    for group, failing in ((public, failed[0]), (hidden, failed[1])):
        if not failing:
            if not failed[2]:
                raise CorpusError(f"{task.name}: too few inputs show the fault")
            group.append(failed[2].pop(0))
    if not failed[3]:
        raise CorpusError(f"{task.name}: no unseen input shows the fault")
    return Checks(public, hidden, unseen)


def materialise(task: Task, checks: Checks, directory: Path) -> None:
    """Writes what the product may see: neither the reference nor the unseen checks."""
    (directory / "checks").mkdir(parents=True)
    for path in (task.module, task.module.with_name("repair.yaml")):
        (directory / path.name).write_bytes(path.read_bytes())
    for name, group in (("public", checks.public), ("hidden", checks.hidden)):
        lines = "".join(json.dumps(check) + "\n" for check in group)
        (directory / "checks" / f"{name}.jsonl").write_text(lines, encoding="utf-8")


def validate(task: Task) -> None:
    checks = draw_checks(task)
    if any(failures(task, task.reference, [checks.unseen, checks.hidden, checks.public])):
        raise CorpusError(f"{task.name}: the reference does not repeat its own answers")
    if not all(failures(task, task.module, [checks.public, checks.hidden], FAULTY_CASE_SECONDS)):
        raise CorpusError(f"{task.name}: the faulty module passes the public or the hidden checks")
