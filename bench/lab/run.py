#!/usr/bin/env python3
"""A hundred participants start a baseline at once, beside the same runs one by one. Run as root."""

import http.client
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import Client, Figure, Target, options, percentile, report, serving


class Participant:
    """Each has one of the apps, and a module that prints whose it is."""

    def __init__(self, port: int, code: str) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.connection.request("POST", "/lab/api/enter", json.dumps({"code": code}))
        response = self.connection.getresponse()
        self.cookie = response.headers["Set-Cookie"].partition(";")[0]
        workspace = json.load(response)
        number = workspace["participant"]["number"]
        self.app = workspace["apps"][number % len(workspace["apps"])]
        self.mark = f"participant {number}"
        call = "print" if self.app["path"].endswith(".py") else "console.log"
        self.module = f'{self.app["starter"]}\n{call}("{self.mark}")\n'

    def baseline(self) -> tuple[float, Any]:
        """The milliseconds from asking to the last event, and the evaluation."""
        start = time.perf_counter()
        path, body = f"/lab/api/apps/{self.app['id']}/run", json.dumps({"module": self.module})
        self.connection.request("POST", path, body, {"Cookie": self.cookie})
        stream = self.connection.getresponse().read()
        elapsed = (time.perf_counter() - start) * 1000
        done = json.loads(stream.rpartition(b"\ndata: ")[2])
        evaluation = done["status"] == "failing" and done["result"]["baseline"]
        if not evaluation or set(evaluation["output"].splitlines()) != {self.mark}:
            raise RuntimeError(f"{self.mark} got {done}")
        del evaluation["output"]  # a case that is slow at first runs again, and prints again
        return elapsed, evaluation


def spread(runs: list[tuple[float, Any]], of: str = "") -> Figure:
    seconds = [elapsed / 1000 for elapsed, _ in runs]
    return Figure(percentile(seconds, 50), "s", of, f"p95 {percentile(seconds, 95):.2f}")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--participants", type=int, default=100)
    args = parser.parse_args()
    with serving(args.bothy) as server, ThreadPoolExecutor(args.participants) as pool:
        event = json.loads(
            Client(server.port).call("POST", "/v1/labs", {"seats": args.participants})
        )
        people = [Participant(server.port, event["code"]) for _ in range(args.participants)]
        alone = [each.baseline() for each in people]
        ready = threading.Barrier(len(people))

        def start_together(each: Participant) -> tuple[float, Any]:
            ready.wait()
            return each.baseline()

        together = list(pool.map(start_together, people))
    pairs = zip(alone, together, strict=True)
    wrong = [(first, second) for (_, first), (_, second) in pairs if first != second]
    right, everyone = Figure(len(people) - len(wrong)), Target(len(people), "", at_least=True)
    report(f"Of {len(people)} baselines at once, those judged as when alone", right, None, everyone)
    report("The wait for one", spread(together), spread(alone, "alone"))
    last, serial = max(t for t, _ in together) / 1000, sum(t for t, _ in alone) / 1000
    report("The wait for all", Figure(last, "s"), Figure(serial, "s", "one by one"))
    if wrong:
        sys.exit("alone: {}\ntogether: {}".format(*wrong[0]))


if __name__ == "__main__":
    main()
