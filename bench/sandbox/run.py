#!/usr/bin/env python3
"""Starts, commands, crowds and whole cycles, beside bwrap, a local spawn and runc. Run as root."""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import runc

import machine
from rig import (
    TRUE,
    Client,
    Figure,
    Target,
    after_pause,
    bwrap,
    cold_start,
    compare,
    first_result,
    latency,
    options,
    percentile,
    report,
    serving,
    side_by_side,
    spawn,
    timed,
)

RATE = "a second"
FILLERS = 4

T = TypeVar("T")


def cold_starts(client: Client, rounds: int, when: str, target: float | None) -> None:
    mine, peer = side_by_side(rounds, after_pause(partial(cold_start, client)), after_pause(bwrap))
    compare(f"First result, {when}", mine, "`bwrap`", peer, target)
    tail, middle = percentile(mine, 99), statistics.median(mine)
    report("Its p99", Figure(tail, "ms"), Figure(middle, "ms", "its p50"), Target(3))


def starts(port: int, args: argparse.Namespace) -> None:
    client = Client(port)
    cold_starts(client, args.rounds, "with no pool", 0.8)

    # With no pause, the jail's preparing for the next sandbox competes with this one.
    made = dict(first_result(client) for _ in range(min(args.rounds, 200)))
    for sandbox in made:
        client.delete(sandbox)
    machine.settle(args.seconds)
    compare(
        "First results, back to back", [*made.values()], "`bwrap`", [bwrap() for _ in made], None
    )


def command(port: int, args: argparse.Namespace) -> None:
    client = Client(port)
    sandbox = client.create()
    mine, peer = side_by_side(
        2 * args.rounds,
        partial(timed, partial(client.run, sandbox, "true")),
        partial(timed, partial(spawn, TRUE)),
    )
    client.delete(sandbox)
    compare("A command in a running sandbox", mine, "a local spawn", peer, 2)


def share_out(port: int, work: Callable[[Client, T], object], items: Sequence[T]) -> None:
    """For what is not timed: several clients do it sooner."""

    def do_share(first: int) -> None:
        client = Client(port)
        for item in items[first::FILLERS]:
            work(client, item)

    with ThreadPoolExecutor(FILLERS) as pool:
        list(pool.map(do_share, range(FILLERS)))


def crowd(port: int, args: argparse.Namespace) -> None:
    made: list[str] = []

    def add(client: Client, _: int) -> None:
        made.append(sandbox := client.create())
        client.run(sandbox, "true")

    before = machine.memory_in_use()
    try:
        for count in sorted(args.crowds):
            share_out(port, add, range(len(made), count))
            each = Figure((machine.memory_in_use() - before) / count / 1e6, "MB")
            report(f"An idle sandbox's memory, with {count:,} awake", each, None, Target(1, "MB"))
            cold_starts(Client(port), args.rounds, f"with {count:,} awake", None)

        # Counted first, since a command would wake one that slept.
        client = Client(port)
        awake = json.loads(client.call("GET", "/v1/pool/stats"))["assigned"]
        times = [timed(partial(client.run, sandbox, "true")) for sandbox in made]
        report("Sandboxes awake at once", Figure(awake), None, Target(len(made), "", at_least=True))
        report("A command in each of them", latency(times))
    finally:
        share_out(port, Client.delete, made)


def sustained(cycles: Sequence[Callable[[], object]], seconds: float, of: str = "") -> Figure:
    """Repeats each in a thread of its own. The clock runs on until the machine is quiet again."""

    def repeat(cycle: Callable[[], object]) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            cycle()
            count += 1
        return count

    machine.settle(seconds)
    (worked, _), start = machine.core_seconds(), time.perf_counter()
    with ThreadPoolExecutor(len(cycles)) as pool:
        count = sum(pool.map(repeat, cycles))
    elapsed, cleanup = time.perf_counter() - start, machine.settle(seconds)
    if cleanup is None:
        return Figure(count / (elapsed + seconds), RATE, of, "the machine never fell quiet")
    cpu_ms = (machine.core_seconds()[0] - worked) * 1000 / count
    return Figure(count / (elapsed + cleanup), RATE, of, f"{cpu_ms:.1f} ms of CPU each")


def cycles(port: int, args: argparse.Namespace) -> None:
    def ours(clients: int, **fields: object) -> Figure:
        each = [partial(cold_start, Client(port), **fields) for _ in range(clients)]
        return sustained(each, args.seconds)

    with runc.containers() as cycle:
        cycle()
        for clients in args.clients:
            mine, peer = ours(clients), sustained([cycle] * clients, args.seconds, "`runc run`")
            what = f"Create, run and delete, sustained by {clients} client{'s' * (clients > 1)}"
            report(what, mine, peer, Target(200, RATE, at_least=True))
        report("The same, of ephemeral sandboxes", ours(clients, ephemeral=True), peer)


# The crowd's memory is read before the cycles leave the kernel much to free.
PARTS = {each.__name__: each for each in (starts, command, crowd, cycles)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--crowds", type=int, nargs="+", default=[1000, 5000], metavar="N")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8], metavar="N")
    parser.add_argument("--seconds", type=float, default=10, help="of each run of cycles")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in args.parts or PARTS:
        room = {"max_instances": max(args.crowds) + 10, "idle_s": 0} if name == "crowd" else {}
        with serving(args.bothy, **room) as server:
            PARTS[name](server.port, args)


if __name__ == "__main__":
    main()
