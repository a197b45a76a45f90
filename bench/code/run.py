#!/usr/bin/env python3
"""A warm runCode through E2B's JavaScript SDK, beside a local Jupyter kernel's round trip.

Run as root, with a Python that has ipykernel and jupyter_client.
"""

import importlib
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import KEY, compare, options, serving, side_by_side

CODE, VALUE = "6 * 7", "42"
WARM_UP = 200


def through_sdk(node: "subprocess.Popen[str]") -> float:
    assert node.stdin
    assert node.stdout
    print(CODE, file=node.stdin, flush=True)
    elapsed, value = node.stdout.readline().split()
    assert value == VALUE
    return float(elapsed)


def through_jupyter(client: Any) -> float:
    messages: list[Any] = []
    start = time.perf_counter()
    client.execute_interactive(CODE, output_hook=messages.append, timeout=60)
    elapsed = (time.perf_counter() - start) * 1000
    assert {"text/plain": VALUE} in [each["content"].get("data") for each in messages]
    return elapsed


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    args = parser.parse_args()
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or the kernel warns as it starts
    jupyter = importlib.import_module("jupyter_client.manager")
    with serving(args.bothy) as server, jupyter.run_kernel() as client:
        urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL"), f"http://127.0.0.1:{server.port}")
        with subprocess.Popen(
            ["node", Path(__file__).with_name("client.mjs")],
            env={"PATH": os.environ["PATH"], "E2B_API_KEY": KEY, **urls},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as node:
            contenders = (lambda: through_sdk(node), lambda: through_jupyter(client))
            side_by_side(min(WARM_UP, args.rounds), *contenders)
            mine, peer = side_by_side(args.rounds, *contenders)
    compare("A warm `runCode`", mine, "a local Jupyter kernel", peer, 1)


if __name__ == "__main__":
    main()
