#!/usr/bin/env python3
"""An agent's memory-seconds beside those of a sandbox kept awake, and what its loop adds to a step.

Both make the calls of recording.py, with its delays: one as an agent, the other through /mcp. Their
memory is read from the kernel's cgroup files every 2 ms, and owes nothing to the server's meter.

A step is timed at the model, from the end of one reply to the whole of the next request. What the
loop adds is that, less the same work asked for over the API. Run as root.
"""

import contextlib
import http.client
import json
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from recording import PROJECT, STEPS, Step

from rig import (
    KEY,
    Client,
    Figure,
    Server,
    Target,
    options,
    remark,
    report,
    rounded,
    serving,
    timed,
)

SAMPLE_S = 0.002
THINK_S = 0.3  # long enough for the sandbox to sleep
MEMORY_TARGET = Target(0.1)
OVERHEAD_TARGET = Target(5, "ms")


class Model(ThreadingHTTPServer):
    """Plays `steps` in OpenAI's protocol, and notes how long each answer took to come back."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Replier)
        self.load([], 0)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def load(self, steps: Sequence[Step], pace: float) -> None:
        self.steps, self.pace = iter(steps), pace
        self.gaps_ms: list[float] = []
        self.replied = 0.0

    def next_delta(self) -> dict[str, object]:
        if self.replied:
            self.gaps_ms.append((time.perf_counter() - self.replied) * 1000)
        step = next(self.steps, None)
        if not step:
            return {"content": "Done."}
        time.sleep(step.delay_s * self.pace)
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        return {"tool_calls": [{"index": 0, "id": f"c{len(self.gaps_ms)}", "function": function}]}


class Replier(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        delta = self.server.next_delta()
        reason = "stop" if "content" in delta else "tool_calls"
        event = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        body = f"data: {event}\n\ndata: [DONE]\n\n"
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}"
        self.server.replied = time.perf_counter()
        self.wfile.write(f"{head}\r\n\r\n{body}".encode())


class Gauge:
    """Integrates one sandbox's memory over time, in MiB s."""

    def __init__(self, server: Server, sandbox: str) -> None:
        self.record = server.data_dir / "jail/awake" / sandbox.rpartition("/")[2]
        self.homes = (server.data_dir / "jail/boot").read_text().splitlines()[1:]
        self.held = self.with_cache = self.awake_s = 0.0

    def read(self) -> tuple[int, int]:
        """Bytes in all, and of the page cache."""
        pid = int.from_bytes(self.record.read_bytes()[4:8], sys.byteorder)  # see jail/instance.c
        groups = Path(f"/proc/{pid}/cgroup").read_text()
        name = groups.rpartition("/bothy-")[2].splitlines()[0].partition("/")[2]
        knobs = ["memory.current", "memory.usage_in_bytes"]
        for knob in (Path(home, name, each) for home in self.homes for each in knobs):
            if name and knob.exists():
                stat = dict(map(str.split, knob.with_name("memory.stat").read_text().splitlines()))
                return int(knob.read_text()), int(stat["active_file"]) + int(stat["inactive_file"])
        return 0, 0

    def follow(self, done: threading.Event) -> None:
        last = time.perf_counter()
        while not done.wait(SAMPLE_S):
            used = cache = 0
            with contextlib.suppress(OSError, IndexError):  # it sleeps
                used, cache = self.read()
            span, last = time.perf_counter() - last, time.perf_counter()
            self.held += (used - cache) / 2**20 * span
            self.with_cache += used / 2**20 * span
            self.awake_s += span * (used > 0)

    @contextlib.contextmanager
    def running(self) -> Iterator["Gauge"]:
        done = threading.Event()
        thread = threading.Thread(target=self.follow, args=[done])
        thread.start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
        if not self.held:
            raise RuntimeError("the sandbox's cgroup was never seen")


def prepare(client: Client) -> str:
    """A sandbox with the project, asleep."""
    sandbox = client.create()
    for path, content in PROJECT.items():
        client.call("POST", f"{sandbox}/tools/write", {"path": path, "content": content})
    commit = "git -c user.name=bench -c user.email=bench@localhost commit -qm Begin"
    client.run(sandbox, "sh", "-c", f"git init -q && git add -A && {commit}")
    client.call("POST", f"{sandbox}/sleep")
    return sandbox


def check(steps: Sequence[Step], failures: list[bool]) -> None:
    if failures != [step.fails for step in steps]:
        raise RuntimeError(f"the run did not go as recorded: {failures}")


def as_agent(client: Client, model: Model, sandbox: str, steps: Sequence[Step], pace: float) -> Any:
    """Returns the turn's totals."""
    model.load(steps, pace)
    spec = {"model": "openai/recording", "sandbox": sandbox.rpartition("/")[2]}
    made = json.loads(client.call("POST", "/v1/agents", spec))
    agent = f"/v1/agents/{made['id']}"
    message = {"text": "Add sums by month.", "wait": True}
    outcome = json.loads(ask(client, "POST", f"{agent}/messages", message)[1])
    if outcome["status"] != "completed":
        raise RuntimeError(f"the turn ended as {outcome}")
    events = ask(client, "GET", f"{agent}/events")[1].split("\n\n")
    results = [each.partition("data: ")[2] for each in events if "event: tool_result\n" in each]
    check(steps, [json.loads(result.splitlines()[0])["failed"] for result in results])
    return outcome["totals"]


def ask(
    client: Client, method: str, path: str, body: object = None, session: str = ""
) -> tuple[str, str]:
    """For what is not timed, and may be chunked: the MCP session that it names, and its body."""
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    headers |= {"Accept": "application/json"} if method == "POST" else {}
    headers |= {"Mcp-Session-Id": session} if session else {}
    with contextlib.closing(http.client.HTTPConnection(*client.socket.getpeername())) as link:
        link.request(method, path, json.dumps(body) if body else None, headers)
        response = link.getresponse()
        return response.getheader("Mcp-Session-Id", ""), response.read().decode()


def kept_awake(client: Client, sandbox: str, pace: float) -> None:
    path = f"/mcp?sandbox={sandbox.rpartition('/')[2]}"

    def request(method: str, **params: object) -> dict[str, object]:
        return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}

    session, _ = ask(client, "POST", path, request("initialize", protocolVersion="2025-11-25"))
    client.run(sandbox, "true")
    failures = []
    for step in STEPS:
        time.sleep(step.delay_s * pace)
        call = request("tools/call", name=step.tool, arguments=step.arguments)
        answer = json.loads(ask(client, "POST", path, call, session)[1])
        failures.append(answer["result"]["isError"])
    check(STEPS, failures)


def measure_memory(server: Server, model: Model, pace: float) -> None:
    client = Client(server.port)
    ours, theirs = prepare(client), prepare(client)
    delays = [step.delay_s * pace for step in STEPS]

    def play_awake() -> Gauge:
        time.sleep(min(delays) / 2)  # so that its commands fall between the agent's
        with Gauge(server, theirs).running() as gauge:
            kept_awake(Client(server.port), theirs, pace)
        return gauge

    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(play_awake)
        with Gauge(server, ours).running() as agent:
            totals = as_agent(client, model, ours, STEPS, pace)
        awake = playing.result()
    remark(f"The model takes {min(delays):.1f} to {max(delays):.1f} s for each step.")
    remark(f"The server's own meter says {totals['memory_mb_s']:.2f} MiB s.")
    for what, mine, peer, unit, target in (
        (f"Memory-seconds of {len(STEPS)} steps", agent.held, awake.held, "MiB s", MEMORY_TARGET),
        ("The same, with cached files", agent.with_cache, awake.with_cache, "MiB s", MEMORY_TARGET),
        ("Time awake", agent.awake_s, awake.awake_s, "s", None),
    ):
        report(what, Figure(mine, unit), Figure(peer, unit, "kept awake"), target)
    client = Client(server.port)  # the first has been idle for long
    client.delete(ours)
    client.delete(theirs)


def measure_overhead(server: Server, model: Model, rounds: int) -> None:
    client = Client(server.port)

    def versus(name: str, step_for: Callable[[int], Step], think_s: float, saves: bool) -> None:
        steps = [step_for(n) for n in range(len(STEPS))]
        ours: list[float] = []
        bare: list[float] = []

        def directly(sandbox: str, step: Step) -> float:
            if think_s:
                client.call("POST", f"{sandbox}/sleep")
                time.sleep(think_s)
            path = f"{sandbox}/tools/{step.tool}"
            spent = timed(lambda: client.call("POST", path, step.arguments))
            if saves:
                spent += timed(lambda: client.call("POST", f"{sandbox}/checkpoints", {}))
            return spent

        for _ in range(rounds):
            first, second = prepare(client), prepare(client)
            as_agent(client, model, first, steps, think_s / steps[0].delay_s)
            ours += model.gaps_ms
            bare += [directly(second, step) for step in steps]
            client.delete(first)
            client.delete(second)
        whole, work = statistics.median(ours), statistics.median(bare)
        added = Figure(whole - work, "ms", note=f"{rounded(whole)} less {rounded(work)} by the API")
        report(f"What the loop adds to {name}", added, None, OVERHEAD_TARGET)

    def reading(n: int) -> Step:
        return Step("read", {"path": list(PROJECT)[n % len(PROJECT)]})

    def writing(n: int) -> Step:
        return Step("write", {"path": "notes", "content": str(n)})

    versus("a read", reading, 0, saves=False)
    versus("a write and its checkpoint", writing, 0, saves=True)
    versus("a wake and a read", reading, THINK_S, saves=False)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--pace", type=float, default=1, help="multiplies the model's delays")
    parser.add_argument("--rounds", type=int, default=2, help="runs of each kind of timed step")
    given = parser.parse_args()
    model = Model()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model.server_port}/v1"
    os.environ |= {"OPENAI_API_KEY": "unused", "no_proxy": "127.0.0.1"}
    with serving(given.bothy) as server:
        measure_memory(server, model, given.pace)
        measure_overhead(server, model, given.rounds)


if __name__ == "__main__":
    main()
