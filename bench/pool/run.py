#!/usr/bin/env python3
"""Create and first result from the warm pool, beside a local spawn. Run as root."""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import Client, compare, options, serving, side_by_side, spawn, timed

POOL = 8
QUIET_S = 0.02  # before each start, of either kind: the last one's teardown is not its cost


def await_full_pool(client: Client) -> None:
    while json.loads(client.call("GET", "/v1/pool/stats"))["warm"] < POOL:
        time.sleep(QUIET_S)
    time.sleep(QUIET_S)


def measure(client: Client, rounds: int, label: str, **fields: object) -> None:
    def ours() -> float:
        await_full_pool(client)
        start = time.perf_counter()
        sandbox = client.create(**fields)
        client.run(sandbox, "true")
        elapsed = (time.perf_counter() - start) * 1000
        client.delete(sandbox)
        return elapsed

    def theirs() -> float:
        await_full_pool(client)
        return timed(lambda: spawn("/usr/bin/true"))

    mine, peer = side_by_side(rounds, ours, theirs)
    compare(label, mine, "local spawn", peer, 3)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    with serving(args.bothy, warm_pool=POOL) as server:
        client = Client(server.port)
        measure(client, args.rounds, "create and first result, from the pool")
        fields = {"name": "job", "env": {"A": "1"}, "metadata": {"run": "7"}}
        measure(client, args.rounds, "the same, with a name, env and metadata", **fields)


if __name__ == "__main__":
    main()
