#!/usr/bin/env python3
"""Start-up, command latency and idle memory, beside bubblewrap and a local spawn. Run as root."""

import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import Client, compare, options, serving, side_by_side, spawn, timed

TRUE = "/usr/bin/true"
QUIET_S = 0.02  # before each start, of either kind: the last one's teardown is not its cost


def bwrap() -> float:
    program = shutil.which("bwrap") or sys.exit("install bubblewrap")
    command = [program, "--unshare-all", "--ro-bind", "/", "/"]  # its leanest form
    return timed(lambda: spawn(*command, TRUE))


def first_result(client: Client, made: list[str], **fields: object) -> float:
    def work() -> None:
        made.append(client.create(**fields))
        client.run(made[-1], "true")

    return timed(work)


def cold_start(client: Client, rounds: int, name: str, target: float | None) -> None:
    def ours() -> float:
        time.sleep(QUIET_S)
        made: list[str] = []
        elapsed = first_result(client, made)
        client.delete(made[0])
        return elapsed

    def theirs() -> float:
        time.sleep(QUIET_S)
        return bwrap()

    mine, peer = side_by_side(rounds, ours, theirs)
    compare(name, mine, "bwrap", peer, target)


def back_to_back(client: Client, rounds: int) -> None:
    """With no pause, the jail's preparing for the next sandbox competes with this one."""
    made: list[str] = []
    mine = [first_result(client, made) for _ in range(rounds)]
    for sandbox in made:
        client.delete(sandbox)
    time.sleep(1)
    compare("the same, back to back", mine, "bwrap", [bwrap() for _ in range(rounds)], None)

    for label, fields in (("kept", {}), ("ephemeral", {"ephemeral": True})):
        time.sleep(1)
        start = time.perf_counter()
        for _ in range(rounds):
            first_result(client, made, **fields)
            client.delete(made[-1])
        rate = rounds / (time.perf_counter() - start)
        print(f"sustained create, run, delete ({label}), one client: {rate:.0f} a second")


def warm_command(client: Client, rounds: int) -> None:
    sandbox = client.create()
    mine, peer = side_by_side(
        rounds,
        lambda: timed(lambda: client.run(sandbox, "true")),
        lambda: timed(lambda: spawn(TRUE)),
    )
    client.delete(sandbox)
    compare("a command in a running sandbox", mine, "local spawn", peer, 2)


def memory_in_use() -> int:
    """The whole machine's, in kB, less file contents that it could drop. Kernel memory counts."""
    time.sleep(3)  # the kernel frees namespaces and cgroups late
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    info = {row[0].rstrip(":"): int(row[1]) for row in rows}
    # Free pages that wait on each CPU's own list are missing from MemFree.
    zones = (line.split() for line in Path("/proc/zoneinfo").read_text().splitlines())
    waiting = sum(int(row[1]) * 4 for row in zones if row[:1] == ["count:"])
    droppable = info["Active(file)"] + info["Inactive(file)"]
    return info["MemTotal"] - info["MemFree"] - waiting - droppable


def crowd(client: Client, count: int, rounds: int) -> None:
    before = memory_in_use()
    made: list[str] = []
    try:
        for _ in range(count):
            first_result(client, made)
        each = (memory_in_use() - before) * 1024 / count / 1e6
        verdict = "met" if each <= 1 else "MISSED"
        print(f"memory of an idle sandbox, {count} alive: {each:.2f} MB, target 1.00: {verdict}")
        cold_start(client, rounds, f"create and first result, {count} alive", None)
    finally:
        for sandbox in made:
            client.delete(sandbox)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--crowd", type=int, default=1000, help="idle sandboxes; 0 skips that")
    args = parser.parse_args()
    with serving(args.bothy, max_instances=args.crowd + args.rounds + 10) as server:
        client = Client(server.port)
        if args.crowd:
            crowd(client, args.crowd, args.rounds)
            time.sleep(3)
        cold_start(client, args.rounds, "create and first result, no pool", 1)
        warm_command(client, args.rounds * 5)
        back_to_back(client, args.rounds)


if __name__ == "__main__":
    main()
