"""Network namespaces that stand for machines, and the wires between them."""

import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from . import keeper

ROOT = Path(__file__).resolve().parents[3]
NETWORK = "198.51.100"  # reserved for documentation
HUB = f"{NETWORK}.1"
CLONE_NEWNET = 0x40000000
WAIT_S = 60

free_numbers = list(range(2, 255))


class MissingError(Exception):
    """A program that is needed is not installed."""


def ip(*commands: str, prefix: Sequence[str] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def enable(setting: str) -> None:
    Path("/proc/sys/net/ipv4", setting).write_text("1")


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + WAIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {WAIT_S} s for {what}")
        time.sleep(0.05)


def become_hub() -> None:
    """Moves this thread to a new network namespace. Sockets that are open stay where they were."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace; this needs root")
    ip("link set lo up")


class Machine:
    """An address and a directory, `home`. What is run behind `prefix` runs on it."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or Path(tempfile.mkdtemp(prefix="bothy-machine-", dir="/var/tmp"))
        self.home.chmod(0o755)
        self.number = free_numbers.pop(0)
        self.address, self.wire = f"{NETWORK}.{self.number}", f"wire{self.number}"
        program = [sys.executable, "-I", "-S", keeper.__file__, str(self.home)]
        self.keeper = subprocess.Popen(
            ["unshare", "--net", "--ipc", *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self.keeper.stdout
        with self.keeper.stdout as ready:
            ready.read()
        self.prefix = ("nsenter", f"--target={self.keeper.pid}", "--net", "--ipc")
        ip(
            f"link add {self.wire} type veth peer name eth0 netns {self.keeper.pid}",
            f"address add {HUB} peer {self.address} dev {self.wire}",
            f"link set {self.wire} up",
        )
        ip(
            f"address add {self.address} peer {HUB} dev eth0",
            "link set lo up",
            "link set eth0 up",
            f"route add default via {HUB}",
            prefix=self.prefix,
        )
        enable("ip_forward")

    def share_loopback(self) -> None:
        """Makes 127.0.0.1 here lead to the hub's, where tests have their model servers."""
        enable(f"conf/{self.wire}/route_localnet")
        allow = "echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet"
        subprocess.run([*self.prefix, "sh", "-c", allow], check=True)
        ip("address del 127.0.0.1/8 dev lo", prefix=self.prefix)

    def start(
        self,
        name: str,
        command: Sequence[object],
        fds: Sequence[int] = (),
        env: dict[str, str] | None = None,
    ) -> subprocess.Popen[bytes]:
        """With none of the caller's variables but PATH. Its output goes to NAME.log."""
        with (self.home / f"{name}.log").open("ab") as log:
            return subprocess.Popen(
                [*self.prefix, *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.home,
                pass_fds=fds,
                env={"PATH": os.environ["PATH"], **(env or {})},
                start_new_session=True,
            )

    def check_alive(self, name: str, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is not None:
            raise RuntimeError(f"{name} has ended:\n{(self.home / f'{name}.log').read_text()}")

    @contextlib.contextmanager
    def cut_off(self, *others: "Machine", refused: bool = False) -> Iterator[None]:
        """Meanwhile packets to and from the others, or everyone, vanish or are refused."""
        ends = [other.address for other in others] or ["all"]
        pairs = [pair for end in ends for pair in ((self.address, end), (end, self.address))]
        fate = "prohibit" if refused else "blackhole"
        rules = [f"from {source} to {target} priority 100 {fate}" for source, target in pairs]
        ip(*(f"rule add {rule}" for rule in rules))
        try:
            yield
        finally:
            ip(*(f"rule del {rule}" for rule in rules))

    def power_off(self) -> None:
        keeper.power_off(self.keeper.pid, self.home)

    def close(self) -> None:
        assert self.keeper.stdin
        self.keeper.stdin.close()
        if self.keeper.wait() != 0:
            raise RuntimeError(f"{self.home} could not be cleared away")
        free_numbers.append(self.number)
