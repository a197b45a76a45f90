#!/usr/bin/env python3
"""Measures how many faulty programs `bothy repair` repairs correctly, and how fast."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict, dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import corpus
from corpus import Checks, CorpusError, Task

import rig
from rig import Figure, Target, percentile, remark

# Longer than the product's own limit on a run, which should end it first.
REPAIR_SECONDS = 180
STOP_SECONDS = 10
VERDICTS = ("correct", "wrong", "unrepaired", "error")


@dataclass(frozen=True)
class Result:
    name: str
    language: str
    half: str
    verdict: str
    seconds: float
    detail: str


def repair(command: list[str], directory: Path) -> tuple[str, str]:
    """Returns the status and the patch, or "error" and the reason."""
    # Only --model chooses a model, so a stray variable cannot change what is measured.
    env = {key: value for key, value in os.environ.items() if key != "BOTHY_MODEL"}
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        argv = [*command[:2], str(directory), "--json", *command[2:]]
        process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env)
        # Popen.wait(timeout) polls, which would add up to 50 ms to the time.
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(process.wait)
            if not wait([ended], REPAIR_SECONDS).done:
                process.terminate()  # Lets it remove its private server.
                if not wait([ended], STOP_SECONDS).done:
                    process.kill()
                return "error", f"no answer in {REPAIR_SECONDS} s"
        out.seek(0)
        err.seek(0)
        last_line = err.read().decode(errors="replace").strip().rpartition("\n")[2]
        try:
            report = json.load(out)
            if report["status"] in ("repaired", "unrepaired"):
                return report["status"], report.get("patch") or ""
            return "error", f"status {report['status']}: {last_line}"
        except (ValueError, KeyError, TypeError):
            return "error", f"exit {process.returncode} with no report: {last_line}"


def judge(task: Task, checks: Checks, directory: Path, patch: str) -> tuple[str, str]:
    applied = subprocess.run(
        ["git", "apply", "-"],
        input=patch,
        cwd=directory,
        # Inside another repository, git would take the paths as relative to that one.
        env={"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(directory.parent)},
        capture_output=True,
        encoding="utf-8",
        timeout=STOP_SECONDS,
        check=False,
    )
    if applied.returncode:
        return "error", "git apply: " + applied.stderr.strip().partition("\n")[0]
    everything = checks.unseen + checks.hidden + checks.public
    (failed,) = corpus.failures(task, directory / task.module.name, [everything])
    return ("wrong", f"differs on {len(failed)} inputs") if failed else ("correct", "")


def measure(task: Task, command: list[str]) -> Result:
    checks = corpus.draw_checks(task)
    with tempfile.TemporaryDirectory(prefix="bothy-bench-") as scratch:
        directory = Path(scratch, "task")
        corpus.materialise(task, checks, directory)
        start = time.monotonic()
        verdict, detail = repair(command, directory)
        seconds = time.monotonic() - start
        if verdict == "repaired":
            verdict, detail = judge(task, checks, directory, detail)
        elif verdict == "unrepaired":
            detail = ""
    return Result(task.name, task.language, task.half, verdict, round(seconds, 3), detail)


def total(results: list[Result]) -> dict[str, float]:
    times = [result.seconds for result in results]
    row: dict[str, float] = {"tasks": len(results)}
    for verdict in VERDICTS:
        row[verdict] = sum(result.verdict == verdict for result in results)
        row[f"{verdict}_share"] = round(row[verdict] / len(results), 4)
    row["median_seconds"] = round(statistics.median(times), 3)
    row["p95_seconds"] = percentile(times, 95)
    return row


def report_half(half: str, row: dict[str, float]) -> None:
    share = Figure(100 * row["correct_share"], "%", note=f"{row['correct']} of {row['tasks']}")
    seconds = Figure(row["median_seconds"], "s", note=f"p95 {row['p95_seconds']:.1f}")
    rig.report(f"`{half}`: repaired correctly", share, None, Target(65, "%", at_least=True))
    rig.report(f"`{half}`: wrongly accepted", Figure(row["wrong"]))
    rig.report(f"`{half}`: the whole command", seconds, None, Target(2, "s"))


def benchmark(tasks: list[Task], options: argparse.Namespace) -> int:
    command = [str(options.bothy.resolve()), "repair"]
    if options.model:
        command += ["--model", options.model]
    results = []
    for task in tasks:
        r = measure(task, command)
        results.append(r)
        if r.verdict == "error" or not (options.quiet or options.json):
            line = f"{r.name:20}{r.language:4}{r.half:9}{r.verdict:11}{r.seconds:7.2f} s"
            remark(f"{line}  {r.detail}".rstrip())
    groups = {half: [r for r in results if r.half == half] for half in corpus.HALVES}
    totals = {name: total(group) for name, group in {**groups, "all": results}.items() if group}
    if options.json:
        rows = {} if options.quiet else {"tasks": [asdict(r) for r in results]}
        print(json.dumps({**rows, "totals": totals}, indent=2))
    else:
        for half in filter(groups.get, corpus.HALVES):
            report_half(half, totals[half])
    return 1 if totals["all"]["error"] else 0


def validate(tasks: list[Task], options: argparse.Namespace) -> int:
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(corpus.validate, task) for task in tasks]
    problems = [str(error) for future in futures if (error := future.exception())]
    if options.json:
        rows = [{"name": t.name, "language": t.language, "half": t.half} for t in tasks]
        print(json.dumps({"tasks": rows, "problems": problems}, indent=2))
    else:
        print(*problems, f"{len(tasks) - len(problems)} of {len(tasks)} tasks are valid", sep="\n")
    return 1 if problems else 0


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("--model", metavar="ID", help="the proposer (default: builtin/search)")
    parser.add_argument("--split", choices=[*corpus.HALVES, "all"], default="all")
    parser.add_argument("--only", action="append", metavar="NAME", help="may be repeated")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--quiet", action="store_true", help="print the totals only")
    parser.add_argument("--validate", action="store_true", help="check the corpus; needs no bothy")
    options = parser.parse_args()
    try:
        tasks = [task for task in corpus.load_tasks() if options.split in ("all", task.half)]
        if options.only:
            if unknown := set(options.only) - {task.name for task in tasks}:
                parser.error(f"not in split {options.split}: {', '.join(sorted(unknown))}")
            tasks = [task for task in tasks if task.name in options.only]
        if options.validate:
            return validate(tasks, options)
        if not options.bothy.is_file():
            parser.error(f"{options.bothy} does not exist: run make, or give --bothy")
        return benchmark(tasks, options)
    except (CorpusError, OSError) as error:
        print(f"run.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
