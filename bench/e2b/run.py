#!/usr/bin/env python3
"""Sandbox.create() to a first command's result, through E2B's JavaScript SDK, against bwrap."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from rig import KEY, compare, options, serving, side_by_side, spawn, timed

PAUSE_S = 0.02  # as in bench/sandbox: the jail prepares its spares meanwhile
WARM_UP = 200  # until Node has compiled the SDK


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    program = shutil.which("bwrap") or sys.exit("install bubblewrap")

    def bwrap() -> float:
        time.sleep(PAUSE_S)
        return timed(lambda: spawn(program, "--unshare-all", "--ro-bind", "/", "/", "/bin/true"))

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

            def first_result(pause_s: float = PAUSE_S) -> float:
                assert client.stdin
                assert client.stdout
                time.sleep(pause_s)
                client.stdin.write(b"\n")
                return float(client.stdout.readline())

            for _ in range(min(WARM_UP, args.rounds)):
                first_result(0)
            ours, theirs = side_by_side(args.rounds, first_result, bwrap)
    compare("create and a first command", ours, "bwrap", theirs, 3)


if __name__ == "__main__":
    main()
