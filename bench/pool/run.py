#!/usr/bin/env python3
"""Create and first result from the warm pool, beside a local spawn. Run as root."""

import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import (
    PAUSE_S,
    TRUE,
    Client,
    cold_start,
    compare,
    options,
    serving,
    side_by_side,
    spawn,
    timed,
)

POOL = 8


def await_full_pool(client: Client) -> None:
    while json.loads(client.call("GET", "/v1/pool/stats"))["warm"] < POOL:
        time.sleep(PAUSE_S)
    time.sleep(PAUSE_S)


def measure(client: Client, rounds: int, label: str, **fields: object) -> None:
    def ours() -> float:
        await_full_pool(client)
        return cold_start(client, **fields)

    def theirs() -> float:
        await_full_pool(client)
        return timed(lambda: spawn(TRUE))

    mine, peer = side_by_side(rounds, ours, theirs)
    compare(label, mine, "a local spawn", peer, 3)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    with serving(args.bothy, warm_pool=POOL) as server:
        client = Client(server.port)
        measure(client, args.rounds, "First result, from the warm pool")
        fields = {"name": "job", "env": {"A": "1"}, "metadata": {"run": "7"}}
        measure(client, args.rounds, "The same, with a name, env and metadata", **fields)


if __name__ == "__main__":
    main()
