"""What the benchmarks share: a server, a client that adds little of its own, timing, and rows."""

import argparse
import contextlib
import ctypes
import json
import math
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
KEY = "e2b_" + os.urandom(20).hex()
EXIT_ZERO = b'data: {"exit_code":0}'
CLONE_NEWNET = 0x40000000
TRUE = "/usr/bin/true"
PAUSE_S = 0.02  # before each start, of either kind: the last one's teardown is not its cost


class Client:
    """HTTP on one kept connection. http.client would cost more than the calls that are measured."""

    def __init__(self, port: int, key: str = KEY, address: str = "127.0.0.1") -> None:
        self.key = key
        self.socket = socket.create_connection((address, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def head(self, method: str, path: str, length: int) -> bytes:
        return (
            f"{method} {path} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {self.key}\r\n"
            f"Content-Length: {length}\r\n\r\n"
        ).encode()

    def receive(self) -> bytes:
        data = self.socket.recv(1 << 16)
        if not data:
            raise ConnectionError("the server closed the connection")
        return data

    def reply(self) -> bytes:
        """The body of a successful response, with any chunk framing left in."""
        data = self.receive()
        while b"\r\n\r\n" not in data:
            data += self.receive()
        head, _, body = data.partition(b"\r\n\r\n")
        _, sized, rest = head.partition(b"Content-Length: ")
        length = int(rest.split(b"\r")[0]) if sized else 0
        chunked = b"chunked" in head
        while len(body) < length or (chunked and not body.endswith(b"\r\n0\r\n\r\n")):
            body += self.receive()
        if not head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{head.decode()}\n{body.decode()}")
        return body

    def call(self, method: str, path: str, body: object = b"") -> bytes:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.socket.sendall(self.head(method, path, len(data)) + data)
        return self.reply()

    def create(self, **fields: object) -> str:
        """Returns the new sandbox's path."""
        made = json.loads(self.call("POST", "/v1/sandbox", fields or b""))
        return f"/v1/sandbox/{made['id']}"

    def run(self, sandbox: str, *argv: str) -> None:
        stream = self.call("POST", f"{sandbox}/exec", {"argv": argv})
        if EXIT_ZERO not in stream:
            raise RuntimeError(f"{argv} failed: {stream!r}")

    def delete(self, sandbox: str) -> None:
        self.call("DELETE", sandbox)


@dataclass
class Server:
    pid: int
    port: int
    data_dir: Path

    def peak_memory(self) -> "Figure":
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        assert found
        return Figure(int(found[1]) * 1024 / 1e6, "MB")


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bothy", type=Path, default=ROOT / "build/bothy", metavar="PATH")
    return parser


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is not installed; scripts/bench installs it")


def seclude(*addresses: str) -> None:
    """Moves into a network namespace with nothing but loopback, which also gets `addresses`."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "a network namespace needs root")
    commands = ["link set lo up", *(f"address add {each} dev lo" for each in addresses)]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def home_directory() -> Iterator[Path]:
    home = Path(tempfile.mkdtemp(prefix="bothy-bench-", dir="/var/tmp"))
    try:
        yield home
    finally:
        shutil.rmtree(home)


@contextlib.contextmanager
def running(bothy: Path, home: Path, **settings: Any) -> Iterator[Server]:
    """A server on the data directory in `home`. Sandboxes with nothing running end with it."""
    (home / "settings.yaml").write_text(json.dumps(settings))
    command: list[str | Path] = [bothy, "serve", "--listen", "127.0.0.1:0"]
    command += ["--data-dir", home / "data", "--config", home / "settings.yaml"]
    environment = {**os.environ, "BOTHY_API_KEY": KEY}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            port = int(process.stdout.readline().rpartition(b":")[2])
            yield Server(process.pid, port, home / "data")
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(bothy: Path, **settings: Any) -> Iterator[Server]:
    """The same, on a fresh data directory."""
    with home_directory() as home, running(bothy, home, **settings) as server:
        yield server


def spawn(*argv: str) -> None:
    """Runs a local program by its full path, as cheaply as it can be done."""
    _, status = os.waitpid(os.posix_spawn(argv[0], argv, {}), 0)
    if status != 0:
        raise RuntimeError(f"{argv} failed with status {status}")


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def bwrap() -> float:
    """Its leanest form."""
    command = [program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", TRUE]
    return timed(lambda: spawn(*command))


def first_result(client: Client, **fields: object) -> tuple[str, float]:
    """A new sandbox, and the time from asking for it to the result of `true`."""
    start = time.perf_counter()
    sandbox = client.create(**fields)
    client.run(sandbox, "true")
    return sandbox, (time.perf_counter() - start) * 1000


def cold_start(client: Client, **fields: object) -> float:
    """The same time, with the sandbox deleted afterwards."""
    sandbox, elapsed = first_result(client, **fields)
    client.delete(sandbox)
    return elapsed


def after_pause(contender: Callable[[], float]) -> Callable[[], float]:
    def paused() -> float:
        time.sleep(PAUSE_S)
        return contender()

    return paused


def side_by_side(rounds: int, *contenders: Callable[[], float]) -> list[list[float]]:
    """Each contender's own measurements, taken in turn so that all meet the same machine."""
    for contender in contenders:
        contender()
    samples = [[contender() for contender in contenders] for _ in range(rounds)]
    return [list(column) for column in zip(*samples, strict=True)]


def percentile(samples: Sequence[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def rounded(value: float) -> str:
    """Three digits, or all of those before the point."""
    if isinstance(value, int) or abs(value) >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 9.995 else 2}f}"


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str = ""
    of: str = ""  # the peer's name
    note: str = ""

    def __str__(self) -> str:
        parts = (self.of, rounded(self.value), self.unit, self.note and f"({self.note})")
        return " ".join(filter(None, parts)).replace(" %", "%")


def latency(samples: Sequence[float], of: str = "") -> Figure:
    """The median, with the p99 if there are samples enough for one."""
    tail = f"p99 {rounded(percentile(samples, 99))}" if len(samples) >= 200 else ""
    return Figure(statistics.median(samples), "ms", of, tail)


@dataclass(frozen=True)
class Target:
    """A bound on bothy's own figure if it has a unit, and on the ratio if not."""

    bound: float
    unit: str | None = None
    at_least: bool = False

    def __str__(self) -> str:
        text = f"{'≥' if self.at_least else '≤'} {self.bound:,g} {self.unit or ''}"
        return text.strip().replace(" %", "%")


@dataclass(frozen=True)
class Row:
    what: str
    ours: Figure
    peer: Figure | None = None
    target: Target | None = None

    @property
    def ratio(self) -> float | None:
        return self.ours.value / self.peer.value if self.peer and self.peer.value else None

    @property
    def verdict(self) -> str:
        if not self.target:
            return ""
        assert self.target.unit in (None, self.ours.unit)
        value = self.ratio if self.target.unit is None else self.ours.value
        assert value is not None
        met = value >= self.target.bound if self.target.at_least else value <= self.target.bound
        return "met" if met else "**MISSED**"

    def cells(self) -> list[str]:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}"
        parts = (self.what, self.ours, self.peer or "", ratio, self.target or "", self.verdict)
        return list(map(str, parts))


def table_line(*cells: str) -> str:
    return "|" + "".join(f" {cell.replace('|', '&#124;')} |" if cell else " |" for cell in cells)


def remark(text: str) -> None:
    """For what is not a row."""
    print(text, file=sys.stderr, flush=True)


def report(
    what: str, ours: Figure, peer: Figure | None = None, target: Target | None = None
) -> None:
    """Prints a row. Its area is the name of the running script's directory."""
    area = Path(sys.argv[0]).resolve().parent.name
    print(table_line(area, *Row(what, ours, peer, target).cells()), flush=True)


def compare(
    name: str, ours: Sequence[float], peer: str, theirs: Sequence[float], target: float | None
) -> None:
    """Reports two sets of times, with a bound on the ratio of their medians."""
    report(name, latency(ours), latency(theirs, peer), Target(target) if target else None)
