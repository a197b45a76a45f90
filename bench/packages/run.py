#!/usr/bin/env python3
"""Plants faults in real packages, and repairs them with `bothy repair DIR --test CMD`."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import faults
from pinned import PACKAGES, Fault, Package, fetch, unpack

import rig
from rig import ROOT, Figure, Target, remark

TEST_SECONDS = 600
FAULTY_SECONDS = 60  # It may never end, which is a failure too.
REPAIR_SECONDS = 1800  # The product's own limit should end it first.
DRAWS_MAX = 60
MEMORY_KIB = 4 << 20  # A planted fault may allocate without end.
REPAIRED = ("restored", "passes")


def offline(*argv: str) -> list[str]:
    """Runs in namespaces with nothing but loopback."""
    enter = ["unshare", "-n"] if os.geteuid() == 0 else ["unshare", "-cn", "--keep-caps"]
    return [*enter, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *argv]


def suite_passes(package: Package, directory: Path, seconds: int = TEST_SECONDS) -> bool:
    """On the host, with none of bothy."""
    script = f"ulimit -d {MEMORY_KIB}; {package.test}"
    argv = offline("timeout", "-sKILL", str(seconds), "sh", "-c", script)
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    quiet = subprocess.DEVNULL
    done = subprocess.run(argv, cwd=directory, env=env, stdout=quiet, stderr=quiet, check=False)
    return done.returncode == 0


class Bench:
    def __init__(self, package: Package, archive: bytes, scratch: Path) -> None:
        self.package, self.archive, self.scratch = package, archive, scratch
        self.pristine = self.fresh("pristine")
        self.built = self.fresh("built")
        if not suite_passes(package, self.built):
            raise SystemExit(f"{package.name}: `{package.test}` fails here before any fault")

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return unpack(self.archive, self.scratch / name)

    def is_caught(self, fault: Fault) -> bool:
        faults.plant(fault, self.built)
        caught = not suite_passes(self.package, self.built, FAULTY_SECONDS)
        shutil.copyfile(self.pristine / fault.path, self.built / fault.path)
        return caught

    def draw(self, seed: int | None) -> Fault:
        """The chosen fault, or the first of a seed's that the tests notice."""
        drawn = (
            [faults.chosen(self.package, self.pristine)]
            if seed is None
            else faults.shuffled(self.package, self.pristine, seed)[:DRAWS_MAX]
        )
        for fault in drawn:
            if self.is_caught(fault):
                return fault
        raise SystemExit(f"{self.package.name}: the tests notice no fault")

    def check(self, fault: Fault, patch: str) -> str:
        directory = self.fresh("checked")
        faults.plant(fault, directory)
        applied = subprocess.run(
            ["patch", "-sp1"], input=patch.encode(), cwd=directory, check=False
        )
        changed = {
            str(path.relative_to(self.pristine))
            for path in self.pristine.rglob("*")
            if path.is_file()
            and path.read_bytes() != (directory / path.relative_to(self.pristine)).read_bytes()
        }
        if applied.returncode or any("test" in path for path in changed):
            return "wrong"
        if not suite_passes(self.package, directory):
            return "wrong"
        return "passes" if changed else "restored"

    def repair(self, command: list[str], seed: int | None) -> str:
        fault = self.draw(seed)
        directory = self.fresh("faulty")
        planted = faults.plant(fault, directory)
        argv = offline(*command, str(directory), "--test", self.package.test, "--json")
        env = {key: value for key, value in os.environ.items() if not key.startswith("BOTHY_")}
        start = time.monotonic()
        done = subprocess.run(
            argv, env=env, capture_output=True, text=True, timeout=REPAIR_SECONDS, check=False
        )
        seconds = time.monotonic() - start
        report = json.loads(done.stdout or '{"status": "error", "message": "no report"}')
        verdict, detail = str(report["status"]), report["message"]
        if verdict == "repaired":
            verdict, detail = self.check(fault, report["patch"]), report["attempts"][-1]["summary"]
        tried = [line for line in done.stderr.splitlines() if "chose one" in line]
        remark(f"{self.package.name}: {planted}\n  {verdict} in {seconds:.0f} s: {detail}")
        if tried:
            remark(f"  {tried[-1]}")
        rig.report(f"A fault planted in {self.package.name}", Figure(seconds, "s", note=verdict))
        return verdict


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("names", nargs="*", help="only these packages")
    parser.add_argument("--seeds", type=int, help="plant this many random faults in each instead")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "packages")
    parser.add_argument("--run-timeout", metavar="S", help="more time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.names) - {package.name for package in PACKAGES}:
        parser.error(f"no such package: {', '.join(sorted(unknown))}")
    first = options.first_seed
    seeds: list[int | None] = [*range(first, first + options.seeds)] if options.seeds else [None]

    # The inferred set-up would need a network, and these tests need none of what it installs.
    command = [str(options.bothy), "repair", "--setup", "true"]
    if options.run_timeout:
        command += ["--run-timeout", options.run_timeout]

    verdicts: Counter[str] = Counter()
    for package in PACKAGES:
        if options.names and package.name not in options.names:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(package, fetch(package, options.cache), Path(scratch))
            verdicts.update(bench.repair(command, seed) for seed in seeds)
    repaired = Figure(sum(verdicts[each] for each in REPAIRED))
    target = None if options.seeds else Target(verdicts.total(), "", at_least=True)
    rig.report(f"Of those {verdicts.total()}, repaired", repaired, None, target)
    allowed = (*REPAIRED, "unrepaired") if options.seeds else REPAIRED
    return 0 if set(verdicts) <= set(allowed) else 1


if __name__ == "__main__":
    sys.exit(main())
