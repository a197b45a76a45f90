#!/usr/bin/env python3
"""One tenant's commands, on a quiet machine and while another's sandboxes spin. Run as root.

The spinning takes every core, and ends by itself.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import Client, compare, options, serving, timed

PAUSE_S = 0.01
COMMANDS = {
    "`true`": ("true",),
    "A shell counting to 20,000": ("sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"),
}


def tenant(port: int, name: str) -> Client:
    made = json.loads(Client(port).call("POST", "/v1/keys", {"tenant": name}))
    return Client(port, made["key"])


def sample(client: Client, sandbox: str, seconds: float) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in COMMANDS}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for name, argv in COMMANDS.items():
            time.sleep(PAUSE_S)
            times[name].append(timed(partial(client.run, sandbox, *argv)))
    return times


def spin(client: Client, sandboxes: list[str], seconds: float) -> None:
    """Each says that it has begun, and may go on for a little longer than it is needed."""
    loop = f"timeout {seconds + 5} sh -c 'echo; while :; do :; done >/dev/null'"
    for sandbox in sandboxes:
        client.run(sandbox, "bash", "-c", f"read < <({loop} 2>/dev/null)")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--spinners", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()
    with serving(args.bothy, max_instances=args.spinners + 1) as server:
        modest, greedy = tenant(server.port, "modest"), tenant(server.port, "greedy")
        sandbox = modest.create()
        spinners = [greedy.create() for _ in range(args.spinners)]
        try:
            quiet = sample(modest, sandbox, args.seconds)
            spin(greedy, spinners, args.seconds)
            loaded = sample(modest, sandbox, args.seconds)
            for spinner in spinners:
                greedy.run(spinner, "sh", "-c", "grep -qx timeout /proc/[0-9]*/comm")  # still at it
        finally:
            for spinner in spinners:
                greedy.delete(spinner)
    for name in COMMANDS:
        what = f"{name}, while another tenant's {args.spinners} sandboxes spin"
        compare(what, loaded[name], "on a quiet machine", quiet[name], 3)


if __name__ == "__main__":
    main()
