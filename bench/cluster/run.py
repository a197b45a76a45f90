#!/usr/bin/env python3
"""Three nodes: what forwarding costs, what each operation asks of the database, and what a catalog
of a million sandboxes changes.

The nodes, PostgreSQL (with fsync, and its default memory) and SeaweedFS share this machine, in
network namespaces, so no figure has a real network's delay in it. The million are copies of the
rows of one that sleeps, and of its save. They are all one tenant's, and share one pack. Half are
the nodes' own, and half a lost node's. Run as root; a million take about 3 GB of disk.

What each operation costs goes to standard error; docs/cluster-workings.md reckons with it.
"""

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "scripts/lib"))

from rig import (
    Client,
    Figure,
    compare,
    latency,
    options,
    remark,
    report,
    serving,
    side_by_side,
    timed,
)
from testbed.keeper import residents
from testbed.machine import become_hub, wait_for
from testbed.nodes import Cluster, Node
from testbed.site import NODE_PORT, open_site

SETTINGS = {"max_instances": 1000, "idle_s": 0}
LARGE = 64 << 20
AWAKE = 100
SETTLE_S = 1  # for what follows an answer: audit entries, deletions, tallies
BATCH = 100_000

Operation = Callable[[int], object]


@dataclass
class Cost:
    statements: float
    cpu_ms: float  # of PostgreSQL's processes
    log_bytes: float
    requests: float  # to the bucket

    def plus(self, other: "Cost", times: float) -> "Cost":
        return Cost(*(a + times * b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def over(self, count: float) -> "Cost":
        return Cost(*(each / count for each in astuple(self)))

    def __str__(self) -> str:
        return (
            f"{self.statements:.1f} statements, {self.cpu_ms:.2f} ms of the database's CPU, "
            f"{self.log_bytes / 1000:.1f} kB of its log, {self.requests:.1f} S3 requests"
        )


class Bench:
    def __init__(self, cluster: Cluster, rounds: int, idle_s: float) -> None:
        self.cluster, self.rounds, self.idle_s = cluster, rounds, idle_s
        self.database = cluster.site.database
        self.sql("CREATE EXTENSION pg_stat_statements")

    def sql(self, text: str) -> list[list[str]]:
        return self.database.sql(text, self.cluster.catalog, "postgres")

    def client(self, node: Node) -> Client:
        return Client(NODE_PORT, self.cluster.key, node.machine.address)

    def owner_and_other(self, sandbox: str) -> tuple[Client, Client]:
        name = json.loads(self.client(self.cluster.nodes[0]).call("GET", sandbox))["node"]
        ranked = sorted(self.cluster.nodes, key=lambda node: node.name != name)
        return self.client(ranked[0]), self.client(ranked[1])

    def database_cpu_ms(self) -> float:
        """Of the processes that live, to the nanosecond, and of those that have ended."""
        assert self.database.process
        total = 0.0
        for pid in residents(self.database.machine.keeper.pid):
            with contextlib.suppress(OSError):
                total += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6
        fields = Path(f"/proc/{self.database.process.pid}/stat").read_text().split()
        return total + (int(fields[15]) + int(fields[16])) * 1000 / os.sysconf("SC_CLK_TCK")

    def counters(self) -> Cost:
        pages = [self.client(node).call("GET", "/metrics") for node in self.cluster.nodes]
        counts = re.findall(rb"^bothy_catalog_statements_total (\d+)", b"".join(pages), re.M)
        assert len(counts) == len(pages)
        [[position]] = self.sql("SELECT pg_current_wal_insert_lsn() - '0/0'")
        requests = self.cluster.site.objects.requests(self.cluster.bucket).total()
        return Cost(sum(map(int, counts)), 0, int(position), requests)

    def cost_of(self, work: Callable[[], object]) -> tuple[Cost, float]:
        """And the seconds that it was counted over."""
        before, began = self.counters(), time.monotonic()
        before.cpu_ms = self.database_cpu_ms()  # within, since asking costs some
        work()
        time.sleep(SETTLE_S)
        cpu_ms, seconds = self.database_cpu_ms(), time.monotonic() - began
        after = self.counters()
        after.cpu_ms = cpu_ms
        return after.plus(before, -1), seconds

    def idle(self, title: str) -> Cost:
        """Of the whole cluster, each second."""
        time.sleep(SETTLE_S)
        cost, seconds = self.cost_of(partial(time.sleep, self.idle_s))
        remark(f"{title}, a node a second: {cost.over(seconds * len(self.cluster.nodes))}")
        return cost.over(seconds)

    def operations(self) -> Iterator[tuple[str, Operation]]:
        """Each is done `rounds` times before the next is asked for."""
        entry, made = self.client(self.cluster.nodes[0]), []
        yield "create", lambda i: made.append(entry.create(name=f"{time.time_ns()}-{i}"))
        owners, others = zip(*map(self.owner_and_other, made), strict=True)
        yield "describe", lambda i: owners[i].call("GET", made[i])
        yield "list 50", lambda i: entry.call("GET", "/v1/sandbox?limit=50")
        yield "list the running", lambda i: entry.call("GET", "/v1/sandbox?limit=50&state=running")
        for owner, sandbox in zip(owners, made, strict=True):
            owner.run(sandbox, "true")
        yield "command", lambda i: owners[i].run(made[i], "true")
        yield "command, forwarded", lambda i: others[i].run(made[i], "true")

        def write(i: int) -> None:
            owners[i].call("PUT", f"{made[i]}/file/workspace/a", os.urandom(4096))

        yield "write a file", write
        yield "checkpoint", lambda i: owners[i].call("POST", f"{made[i]}/checkpoints", {})
        for i in range(self.rounds):
            write(i)
        yield "sleep, with a save", lambda i: owners[i].call("POST", f"{made[i]}/sleep")
        yield "wake", lambda i: owners[i].run(made[i], "true")
        yield "delete", lambda i: owners[i].delete(made[i])

    def costs(self, title: str) -> None:
        remark(f"\n{title}. Operations are net of idling, and of counting.")
        idle = self.idle("idle")
        cost, seconds = self.cost_of(lambda: None)
        counting = cost.plus(idle, -seconds)
        for name, operation in self.operations():
            time.sleep(SETTLE_S)
            times: list[float] = []
            each = (timed(partial(operation, i)) for i in range(self.rounds))
            cost, seconds = self.cost_of(partial(times.extend, each))
            net = cost.plus(idle, -seconds).plus(counting, -1).over(self.rounds)
            remark(f"{name}: {latency(times)}; {net}")

    def idle_with_sandboxes(self) -> None:
        entry = self.client(self.cluster.nodes[0])
        made = [entry.create() for _ in range(AWAKE * len(self.cluster.nodes))]
        for sandbox in made:
            entry.run(sandbox, "true")
        self.idle(f"idle with {AWAKE} awake on each")
        for sandbox in made:
            entry.delete(sandbox)

    def forwarding(self, alone: Client) -> None:
        def calls(client: Client, sandbox: str) -> dict[str, Callable[[], object]]:
            path = f"{sandbox}/file/workspace"
            client.call("PUT", f"{path}/small", bytes(1024))
            client.run(sandbox, "truncate", f"--size={LARGE}", "large")
            return {
                "A command": partial(client.run, sandbox, "true"),
                "A read of 1 kB": partial(client.call, "GET", f"{path}/small"),
                "A read of 64 MiB": partial(download, client, f"{path}/large"),
            }

        sandbox, single = self.client(self.cluster.nodes[0]).create(), alone.create()
        owner, other = self.owner_and_other(sandbox)
        ways = calls(other, sandbox), calls(owner, sandbox), calls(alone, single)
        for name in ways[0]:
            rounds = 10 if "MiB" in name else 10 * self.rounds
            far, near, sqlite = side_by_side(rounds, *(partial(timed, way[name]) for way in ways))
            compare(f"{name}, forwarded", far, "at the owner", near, None)
            compare(f"{name}, at the owner", near, "one server on SQLite", sqlite, None)
        owner.delete(sandbox)
        alone.delete(single)

    def copy_rows(self, table: str, where: str, changes: str, numbers: range) -> None:
        self.sql(f"""
            SET session_replication_role = replica; -- past the fence, and the tallies
            INSERT INTO {table} SELECT copy.*
            FROM {table} model, generate_series({numbers.start}, {numbers.stop - 1}) i,
              jsonb_populate_record(model, jsonb_build_object({changes})) copy
            WHERE model.{where}""")

    def populate(self, count: int) -> None:
        entry = self.client(self.cluster.nodes[0])
        sandbox = entry.create()
        entry.call("PUT", f"{sandbox}/file/workspace/proof", b"kept")
        entry.call("POST", f"{sandbox}/sleep")
        model = sandbox.rpartition("/")[2]
        find_save = partial(self.sql, f"SELECT saved FROM sandboxes WHERE id = '{model}'")
        wait_for(lambda: find_save() not in ([], [[""]]), "the save")
        [[saved]] = find_save()
        # In order, or filling the indexes takes far longer than the rest of the benchmark.
        digits = (f"lpad(to_hex(i), 7, '0') || left(md5('{s}' || i), 19)" for s in "bs")
        box, save = (
            f"translate({each}, '0123456789abcdef', 'abcdefghijklmnop')" for each in digits
        )
        nodes = "(SELECT array_agg(node) FROM leases)"
        node = f"CASE i % 2 WHEN 0 THEN 'lost' ELSE {nodes}[1 + i % 3] END"
        own = f"'id', {box}, 'name', 'copy-' || i, 'node', {node}, 'saved', {save}"
        own += ", 'created_ms', model.created_ms - i"
        for first in range(0, count, BATCH):
            numbers = range(first, min(count, first + BATCH))
            copy = partial(self.copy_rows, numbers=numbers)
            copy("depot_roots", f"id = '{saved}'", f"'id', {save}")
            copy("depot_needs", f"root = '{saved}'", f"'root', {save}")
            copy("checkpoints", f"id = '{saved}'", f"'id', {save}, 'sandbox', {box}")
            copy("sandboxes", f"id = '{model}'", own)
            remark(f"copied {numbers.stop:,}")
        self.sql("VACUUM ANALYZE; CHECKPOINT; SELECT pg_stat_statements_reset()")

    def at_scale(self, count: int) -> None:
        def size() -> int:
            return int(self.sql("SELECT pg_database_size(current_database())")[0][0])

        before = size()
        self.populate(count)
        each = Figure((size() - before) // count, "bytes")
        report(f"The database's share of a sandbox, with {count:,} asleep", each)
        restart_ms = timed(partial(self.cluster.restart, self.cluster.nodes[2]))
        report("A node's restart, likewise", Figure(restart_ms, "ms"))
        entry = self.client(self.cluster.nodes[0])

        def take_over(i: int) -> None:
            assert entry.call("GET", f"/v1/sandbox/copy-{2 * i}/file/workspace/proof") == b"kept"

        times = [timed(partial(take_over, i)) for i in range(self.rounds)]
        report("Taking over and waking a lost node's sandbox, likewise", latency(times))
        for i in range(self.rounds):
            entry.delete(f"/v1/sandbox/copy-{2 * i}")
        self.costs(f"With {count:,} asleep")
        remark("\nThe slowest statements meanwhile: ms each, calls")
        for mean, calls, text in self.sql("""
                SELECT round(mean_exec_time::numeric, 1), calls, left(query, 200)
                FROM pg_stat_statements WHERE userid = 'bothy'::regrole
                ORDER BY mean_exec_time DESC LIMIT 5"""):
            remark(f"{mean:>8} {calls:>6}  {' '.join(text.split())}")


def download(client: Client, path: str) -> None:
    """Without keeping it, which would cost more than the transfer."""
    client.socket.sendall(client.head("GET", path, 0))
    head, _, body = client.receive().partition(b"\r\n\r\n")
    assert f"Content-Length: {LARGE}".encode() in head, head
    left, room = LARGE - len(body), bytearray(1 << 20)
    while left > 0:
        got = client.socket.recv_into(room)
        assert got
        left -= got


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--sandboxes", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--idle-s", type=float, default=60, help="how long to watch it idle")
    chosen = parser.parse_args()
    if chosen.sandboxes < 2 * chosen.rounds:
        parser.error("--sandboxes must be at least twice --rounds")
    become_hub()
    with (
        open_site(durable=True) as site,
        contextlib.closing(Cluster(site, chosen.bothy, json.dumps(SETTINGS))) as cluster,
    ):
        for _ in range(3):
            cluster.start_node()
        bench = Bench(cluster, chosen.rounds, chosen.idle_s)
        with serving(chosen.bothy) as server:
            bench.forwarding(Client(server.port))
        bench.costs("With an empty catalog")
        bench.idle_with_sandboxes()
        bench.at_scale(chosen.sandboxes)


if __name__ == "__main__":
    main()
