#!/usr/bin/env python3
"""Sandbox.create() to a first command's result, through E2B's JavaScript SDK, against bwrap."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import KEY, after_pause, bwrap, compare, options, serving, side_by_side

WARM_UP = 200  # until Node has compiled the SDK


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    with serving(args.bothy) as server:
        url = f"http://127.0.0.1:{server.port}"
        with subprocess.Popen(
            ["node", Path(__file__).with_name("client.mjs")],
            env={
                "PATH": os.environ["PATH"],
                "E2B_API_URL": url,
                "E2B_SANDBOX_URL": url,
                "E2B_API_KEY": KEY,
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ) as client:

            def first_result() -> float:
                assert client.stdin
                assert client.stdout
                client.stdin.write(b"\n")
                return float(client.stdout.readline())

            for _ in range(min(WARM_UP, args.rounds)):
                first_result()
            ours, theirs = side_by_side(args.rounds, after_pause(first_result), after_pause(bwrap))
    compare("`Sandbox.create()` and a first command", ours, "`bwrap`", theirs, 3)


if __name__ == "__main__":
    main()
