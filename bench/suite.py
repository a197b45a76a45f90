"""Runs the benchmarks, each beside its peer, and prints one table. Run as root, on an idle machine.

The exit status is 1 if one of them fails. A missed target is not a failure.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import machine
from rig import ROOT, options, remark, seclude, table_line

PAGE = ROOT / "docs/performance.md"
BEGIN, END = "<!-- written by scripts/bench --write -->\n", "<!-- end of what it writes -->\n"
COLUMNS = ("Area", "What", "bothy", "Peer", "Ratio", "Target", "Result")
LIMIT_S = 3600  # for one benchmark
SETTLE_S = 10  # for what the last one left the kernel to do


@dataclass(frozen=True)
class Benchmark:
    quick: str  # its smallest useful options
    always: str = ""
    only_named: str = ""  # the reason
    downloads: bool = False
    python: str = sys.executable


BENCHMARKS = {
    "sandbox": Benchmark("--rounds 5 --crowds 5 10 --clients 2 --seconds 0.3"),
    "pool": Benchmark("--rounds 5"),
    "fairness": Benchmark("--spinners 2 --seconds 0.3"),
    "files": Benchmark("--rounds 1 --mib 4"),
    "checkpoint": Benchmark("--files 50 --rounds 2 --copies 1"),
    "egress": Benchmark("--megabytes 4 --rounds 1"),
    "preview": Benchmark("--rounds 1"),
    "e2b": Benchmark("--rounds 3"),
    "code": Benchmark("--rounds 3"),
    "agent": Benchmark("--pace 0.05 --rounds 1"),
    "lab": Benchmark("--participants 3"),
    "repair": Benchmark("--only add-months", always="--quiet"),
    # Late, since ext4 is slow for a while after it frees so many files.
    "sleep": Benchmark("--rounds 3 --sleepers 200"),
    "cluster": Benchmark(
        "--sandboxes 10 --rounds 2 --idle-s 1", "--rounds 50 --idle-s 12", "it is long"
    ),
    "packages": Benchmark("toolz", only_named="it downloads packages", downloads=True),
    "model": Benchmark(
        "",
        only_named="it downloads a model",
        downloads=True,
        python=f"{ROOT}/.tools/model/bin/python",
    ),
}


@dataclass
class Table:
    """For each benchmark that was run: its lines, and the machine that they were measured on."""

    lines: dict[str, list[str]] = field(default_factory=dict)
    machines: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Table":
        table = cls()
        for names, host in re.findall(r"^Machine for ([\w, ]+): (.*)\.$", text, re.M):
            for name in names.split(", "):
                table.put(name, re.findall(rf"^\| {name} \|.*", text, re.M), host)
        return table

    def put(self, name: str, lines: list[str], host: str) -> None:
        self.lines[name], self.machines[name] = lines, host

    def __str__(self) -> str:
        out = [table_line(*COLUMNS), "|---" * len(COLUMNS) + "|"]
        hosts: dict[str, list[str]] = {}
        for name, benchmark in BENCHMARKS.items():
            if name in self.lines:
                out += self.lines[name]
                hosts.setdefault(self.machines[name], []).append(name)
            else:
                why = benchmark.only_named and f"Only when named: {benchmark.only_named}"
                out.append(bare_line(name, why, "not run"))
        out += [f"\nMachine for {', '.join(names)}: {host}." for host, names in hosts.items()]
        return "\n".join(out) + "\n"


def bare_line(name: str, what: str, result: str) -> str:
    return table_line(name, what, "", "", "", "", result)


def split(page: Path) -> tuple[str, str, str]:
    """What is before the table, the table, and what is after it."""
    before, _, rest = page.read_text().partition(BEGIN)
    table, found, after = rest.partition(END)
    if not found:
        sys.exit(f"{page} needs these lines, for the table to go between:\n{BEGIN}{END}")
    return before, table, after


def write(page: Path, name: str, lines: list[str], host: str) -> None:
    before, old, after = split(page)
    table = Table.parse(old)
    table.put(name, lines, host)
    page.write_text(f"{before}{BEGIN}\n{table}\n{END}{after}")


def run(name: str, args: argparse.Namespace) -> tuple[list[str], bool]:
    """Its lines of the table, and whether it ran to its end."""
    benchmark = BENCHMARKS[name]
    # An interrupt lets it stop its servers and delete its sandboxes.
    command = ["timeout", "--foreground", "--signal=INT", "--kill-after=120", str(LIMIT_S)]
    command += [benchmark.python, "-B", f"{ROOT}/bench/{name}/run.py"]
    command += ["--bothy", str(args.bothy.resolve()), *benchmark.always.split()]
    command += benchmark.quick.split() if args.quick else []
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=None if benchmark.downloads else seclude,
        check=False,
    )
    lines = re.findall(rf"^\| {name} \|.*", done.stdout, re.M)
    if lines and done.returncode == 0:
        return lines, True
    why = f"It ended with status {done.returncode}, after {len(lines)} rows"
    return [*lines, bare_line(name, why, "**FAILED**")], False


def arguments() -> argparse.Namespace:
    parser = options(__doc__)
    parser.prog = "scripts/bench"
    usual = [name for name, each in BENCHMARKS.items() if not each.only_named]
    rest = [name for name in BENCHMARKS if name not in usual]
    names = f"by default {', '.join(usual)}; only when named {', '.join(rest)}"
    parser.add_argument("names", nargs="*", metavar="NAME", default=usual, help=names)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="put their rows in docs/performance.md")
    mode.add_argument("--quick", action="store_true", help="tiny counts, to see that they work")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if not args.bothy.is_file():
        parser.error(f"{args.bothy} does not exist")
    if os.geteuid() != 0:
        parser.error("run it as root")
    if args.write:
        split(PAGE)
    return args


def main() -> int:
    args, table, host, status = arguments(), Table(), machine.describe(), 0
    for name in dict.fromkeys(args.names):
        if not args.quick:
            os.sync()
            if machine.settle(SETTLE_S) is None:
                remark("The machine is busy, which spoils the figures.")
        remark(f"Running {name}")
        start = time.monotonic()
        lines, ended = run(name, args)
        remark(f"  {'done' if ended else 'FAILED'} in {time.monotonic() - start:.0f} s")
        status |= not ended
        table.put(name, lines, host)
        if args.write:
            write(PAGE, name, lines, host)
    print(table, end="")
    return status


if __name__ == "__main__":
    sys.exit(main())
