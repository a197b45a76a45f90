"""What the benchmarks share: a server, a client that adds little of its own, and timing."""

import argparse
import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
KEY = "e2b_" + os.urandom(20).hex()
EXIT_ZERO = b'data: {"exit_code":0}'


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


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bothy", type=Path, default=ROOT / "build/bothy")
    return parser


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


def side_by_side(rounds: int, *contenders: Callable[[], float]) -> list[list[float]]:
    """Each contender's own measurements, taken in turn so that all meet the same machine."""
    for contender in contenders:
        contender()
    samples = [[contender() for contender in contenders] for _ in range(rounds)]
    return [list(column) for column in zip(*samples, strict=True)]


def summary(samples: Sequence[float]) -> str:
    ordered = sorted(samples)
    return f"{statistics.median(ordered):.2f} ms (p99 {ordered[len(ordered) * 99 // 100]:.2f})"


def compare(
    name: str, ours: Sequence[float], peer: str, theirs: Sequence[float], target: float | None
) -> None:
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(
        f"{name}: {summary(ours)}; {peer}: {summary(theirs)}; {judged(ratio, target)}", flush=True
    )


def judged(ratio: float, target: float | None) -> str:
    if target is None:
        return f"ratio {ratio:.2f}"
    return f"ratio {ratio:.2f}, target {target:.2f}: {'met' if ratio <= target else 'MISSED'}"
