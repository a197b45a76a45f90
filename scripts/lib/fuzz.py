"""Runs the fuzz targets in turns, the least run first, until each has had its CPU time.

Inputs and totals are kept in the working directory, so a later run goes on from this one. A target
with a finding is passed over until that input no longer fails.
"""

import argparse
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from types import FrameType

ROOT = Path(__file__).resolve().parents[2]
SEEDS = ROOT / "tests/fuzz/corpus"
LIMITS = ["-max_len=4096", "-timeout=60", "-rss_limit_mb=2048"]
WORDS = ["\n~~\n", "\r\n", "\\u0000", "\\ud83d", "null", "true", "[]", "{}", "-1", "1e999"]
WORDS += ["9223372036854775807", "18446744073709551615", "4294967296", "\ufeff", "\u00e9"]


@dataclass
class Total:
    seconds: float = 0
    executions: int = 0
    edges: int = 0
    findings: int = 0


class Campaign:
    def __init__(self, work: Path) -> None:
        self.work = work
        self.stopping = False
        work.mkdir(parents=True, exist_ok=True)
        # A copy, so that a build meanwhile does not disturb it.
        self.program = work / f"bothy-fuzz.{os.getpid()}"
        shutil.copy(ROOT / "build-fuzz/tests/fuzz/bothy-fuzz", self.program)
        listing = subprocess.check_output([self.program], text=True).splitlines()
        self.sources = {name: files for name, *files in map(str.split, sorted(listing))}

    def total(self, name: str) -> Total:
        path = self.work / name / "total.json"
        return Total(**json.loads(path.read_text())) if path.exists() else Total()

    def findings(self, name: str) -> list[Path]:
        return sorted((self.work / name).glob("found/*"))

    def write_dictionary(self, name: str) -> Path:
        """The short strings in the parser's own source, bare and as JSON's."""
        words = [word.encode() for word in WORDS]
        for file in self.sources[name]:
            code = re.sub(rb"#include.*|'\\?\"'", b"", (ROOT / "src" / file).read_bytes())
            for literal in re.findall(rb'"((?:[^"\\\n]|\\.)*)"', code):
                text = literal.replace(b'\\"', b'"').replace(b"\\r", b"\r").replace(b"\\n", b"\n")
                for word in text.split(b", "):
                    if 0 < len(word) <= 32 and b"%" not in word and word.count(b" ") < 3:
                        words += [word, b'"%s"' % word]
        path = self.work / name / "dictionary"
        lines = ("".join(f"\\x{byte:02x}" for byte in word) for word in sorted(set(words)))
        path.write_text("".join(f'"{line}"\n' for line in lines))
        return path

    def launch(self, name: str, *arguments: str | Path) -> tuple[bool, float, str]:
        """Whether all went well, its CPU seconds, and its log. It can write only its own files."""
        home = self.work / name
        for directory in ("corpus", "found"):
            (home / directory).mkdir(parents=True, exist_ok=True)
        command: list[str | Path] = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev"]
        command += ["--tmpfs", "/tmp", "--ro-bind", ROOT, ROOT, "--bind", home, home]
        command += ["--ro-bind", self.program, self.program, "--unshare-net", "--die-with-parent"]
        environment = {"PATH": os.environ["PATH"], "FUZZ_TARGET": name}
        environment["UBSAN_OPTIONS"] = "print_stacktrace=1"
        environment["ASAN_OPTIONS"] = "quarantine_size_mb=16:malloc_context_size=8"
        with (home / "log").open("wb") as log:
            command += [self.program, *LIMITS, *arguments]
            # In a group of its own, so that Ctrl-C lets the turn end and be counted.
            child = subprocess.Popen(
                command,
                env=environment,
                stdout=log,
                stderr=log,
                preexec_fn=os.setpgrp,  # noqa: PLW1509 (there are no threads)
            )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        said = (home / "log").read_text(errors="replace")
        return child.returncode == 0, usage.ru_utime + usage.ru_stime, said

    def retry_findings(self, name: str) -> None:
        for path in self.findings(name):
            if self.launch(name, path)[0]:
                path.rename(self.work / name / "corpus" / path.name)

    def take_turn(self, name: str, seconds: int) -> None:
        home = self.work / name
        home.mkdir(exist_ok=True)
        flags = [f"-max_total_time={seconds}", f"-dict={self.write_dictionary(name)}"]
        flags += [f"-artifact_prefix={home}/found/", "-print_final_stats=1"]
        flags += ["-report_slow_units=60", "-print_funcs=0"]  # naming them starts a symboliser
        passed, spent, log = self.launch(name, *flags, home / "corpus", SEEDS / name)
        if not passed and not self.findings(name):
            sys.exit(f"{name} could not run: see {home}/log")
        if "libFuzzer: timeout" in log:  # by the clock, so a busy machine can cause one
            self.retry_findings(name)
            passed = not self.findings(name)
        total = self.total(name)
        total.seconds += spent
        total.executions += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        total.edges = max(map(int, re.findall(r" cov: (\d+)", log)), default=total.edges)
        total.findings += not passed
        (home / "total.json").write_text(json.dumps(asdict(total)))
        if not passed:
            print(f"{name} failed: see {home}/log", flush=True)

    def stop(self, _number: int, _frame: FrameType | None) -> None:
        self.stopping = True
        print("stopping after this turn", flush=True)

    def run(self, names: list[str], goal: int, turn: int) -> None:
        signal.signal(signal.SIGINT, self.stop)
        signal.signal(signal.SIGTERM, self.stop)
        for name in names:
            self.retry_findings(name)
        while not self.stopping:
            due = [n for n in names if self.total(n).seconds < goal and not self.findings(n)]
            if not due:
                return
            name = min(due, key=lambda name: self.total(name).seconds)
            self.take_turn(name, min(turn, math.ceil(goal - self.total(name).seconds)))

    def print_coverage(self, name: str) -> None:
        """Of the parser's own files."""
        corpora = self.work / name / "corpus", SEEDS / name
        log = self.launch(name, "-runs=0", "-print_coverage=1", *corpora)[2]
        pattern = r"COVERED_FUNC: hits: \d+ edges: (\d+)/(\d+) (\S+) \S*src/(\S+):\d+"
        rows = [row for row in re.findall(pattern, log) if row[3] in self.sources[name]]
        reached, edges = (sum(int(row[column]) for row in rows) for column in (0, 1))
        missed = " ".join(row[2] for row in rows if row[0] == "0")
        print(f"{name}: {reached} of {edges} edges; never called: {missed or 'none'}", flush=True)

    def print_table(self, names: list[str]) -> None:
        print(f"{'target':16}{'CPU s':>8}{'executions':>12}{'edges':>8}{'found':>7}{'open':>6}")
        for name in names:
            total = self.total(name)
            print(
                f"{name:16}{total.seconds:8.0f}{total.executions:12}{total.edges:8}"
                f"{total.findings:7}{len(self.findings(name)):6}"
            )


def main() -> int:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="all, if none is named")
    parser.add_argument("--work", type=Path, default=cache / "bothy-fuzz", help="%(default)s")
    parser.add_argument("--seconds", type=int, default=600, help="of CPU for each, in all runs")
    parser.add_argument("--turn", type=int, default=30, help="seconds, by the clock")
    parser.add_argument("--coverage", action="store_true", help="only say what inputs reach")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    campaign = Campaign(options.work.resolve())
    try:
        names = options.targets or list(campaign.sources)
        if unknown := set(names) - set(campaign.sources):
            parser.error(f"no target {min(unknown)}; there are {', '.join(campaign.sources)}")
        if options.coverage:
            for name in names:
                campaign.print_coverage(name)
            return 0
        campaign.run(names, options.seconds, max(1, options.turn))
        campaign.print_table(names)
        short = any(campaign.total(name).seconds < options.seconds for name in names)
        return int(short or any(map(campaign.findings, names)))
    finally:
        campaign.program.unlink()


if __name__ == "__main__":
    sys.exit(main())
