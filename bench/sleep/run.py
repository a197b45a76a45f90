#!/usr/bin/env python3
"""A wake beside a create, and a server with many sleeping sandboxes beside one with none.

The sleepers are real rows and directories, but are not made through the API: one sandbox is, and
is put to sleep, and the rest are copies of it, made while the server is stopped. Some copies are
woken, to show that they work. Caches are warm. Run as root; 100,000 take about 3 GB of disk.
"""

import base64
import contextlib
import json
import os
import sqlite3
import stat
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import (
    Client,
    Figure,
    Target,
    cold_start,
    compare,
    home_directory,
    options,
    report,
    running,
    side_by_side,
    timed,
)

QUIET_S = 0.03  # before each start, of either kind: the last one's teardown is not its cost
PAGE = 100
STARTS = 9
LISTS = {
    "": "",
    " by state `sleeping`": "&state=sleeping",
    " by state `paused`": "&state=paused",
    " by metadata": "&metadata.team=bench",
}


def create(client: Client) -> float:
    time.sleep(QUIET_S)
    return cold_start(client)


def wake(client: Client, sandbox: str) -> float:
    client.call("POST", f"{sandbox}/sleep")
    time.sleep(QUIET_S)
    return timed(lambda: client.run(sandbox, "true"))


def list_page(client: Client, query: str) -> float:
    return timed(lambda: client.call("GET", f"/v1/sandbox?limit={PAGE}{query}"))


def start_up(bothy: Path, home: Path) -> float:
    with contextlib.ExitStack() as stack:
        return timed(lambda: stack.enter_context(running(bothy, home)))


def make_sleeper(bothy: Path, home: Path) -> str:
    with running(bothy, home) as server:
        client = Client(server.port)
        sandbox = client.create(metadata={"team": "bench"})
        client.run(sandbox, "touch", "mine")
        client.call("POST", f"{sandbox}/sleep")
        return sandbox.rpartition("/")[2]


def copy_directories(sandboxes: Path, original: str, ids: list[str]) -> None:
    source = sandboxes / original
    entries = [(path.relative_to(source), path.lstat()) for path in [source, *source.rglob("*")]]
    for each in ids:
        for name, status in entries:
            path = f"{sandboxes}/{each}/{name}".removesuffix("/.")
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(path, status.st_mode)
            else:  # all are empty
                os.mknod(path, status.st_mode, status.st_rdev)
            os.chown(path, status.st_uid, status.st_gid)


def clone(home: Path, original: str, count: int) -> list[str]:
    ids = [base64.b32encode(os.urandom(16)).decode().lower()[:26] for _ in range(count)]
    copy_directories(home / "data/jail/sandboxes", original, ids)
    with contextlib.closing(sqlite3.connect(home / "data/daemon/catalog.db")) as catalog, catalog:
        catalog.row_factory = sqlite3.Row
        row = dict(catalog.execute("SELECT * FROM sandboxes WHERE id = ?", [original]).fetchone())
        catalog.executemany(
            f"INSERT INTO sandboxes ({', '.join(row)}) VALUES (:{', :'.join(row)})",
            ({**row, "id": id, "created_ms": row["created_ms"] - n} for n, id in enumerate(ids)),
        )
    os.sync()
    return ids


def idle_cpu_ms(pid: int) -> float:
    """Over two seconds, for each second."""

    def total_ns() -> int:
        threads = Path(f"/proc/{pid}/task").iterdir()
        return sum(int((each / "schedstat").read_text().split()[0]) for each in threads)

    time.sleep(1)
    before = total_ns()
    time.sleep(2)
    return (total_ns() - before) / 2e6


def measure_crowd(bothy: Path, rounds: int, sleepers: int) -> None:
    def versus(name: str, count: int, ours: Callable[[], float], base: Callable[[], float]) -> None:
        many, few = side_by_side(count, ours, base)
        compare(f"{name}, with {sleepers:,} asleep", many, "without", few, 2)

    with home_directory() as crowded, home_directory() as empty:
        ids = clone(crowded, make_sleeper(bothy, crowded), sleepers - 1)
        versus(
            "Start-up", STARTS, partial(start_up, bothy, crowded), partial(start_up, bothy, empty)
        )
        with running(bothy, crowded) as big, running(bothy, empty) as small:
            many, few = Client(big.port), Client(small.port)
            versus("First result", rounds, partial(create, many), partial(create, few))
            for each in ids[:: len(ids) // 5]:
                many.run(f"/v1/sandbox/{each}", "test", "-e", "mine")

        # An empty page would be no measure of a full one.
        clone(empty, make_sleeper(bothy, empty), PAGE)
        with running(bothy, crowded) as big, running(bothy, empty) as small:
            many, few = Client(big.port), Client(small.port)
            for name, query in LISTS.items():
                ours, base = partial(list_page, many, query), partial(list_page, few, query)
                versus(f"A page of the list{name}", rounds, ours, base)
            report(
                f"The idle daemon's CPU each second, with {sleepers:,} asleep",
                Figure(idle_cpu_ms(big.pid), "ms"),
                Figure(idle_cpu_ms(small.pid), "ms", "without"),
            )

            listed, cursor = 0, ""
            while cursor is not None:
                after = f"&cursor={cursor}" if cursor else ""
                page = json.loads(many.call("GET", f"/v1/sandbox?limit=1000{after}"))
                listed, cursor = listed + len(page["sandboxes"]), page["next_cursor"]
            assert listed == sleepers
            create(many)
            what = "The daemon's peak memory, after listing them all"
            report(what, big.peak_memory(), None, Target(64, "MB"))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--sleepers", type=int, default=100_000)
    args = parser.parse_args()
    os.umask(0)
    with home_directory() as home, running(args.bothy, home) as server:
        client = Client(server.port)
        sandbox = client.create()
        woken, created = side_by_side(
            args.rounds, partial(wake, client, sandbox), partial(create, client)
        )
        compare("A wake, to its first result", woken, "a create", created, 1.2)
    measure_crowd(args.bothy, args.rounds, args.sleepers)


if __name__ == "__main__":
    main()
