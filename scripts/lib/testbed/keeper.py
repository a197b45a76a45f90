"""Holds a machine's namespaces until its standard input closes, and then leaves nothing of it.

So a machine goes with the program that made it, even if that was killed.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_S = 20


def residents(keeper: int) -> list[int]:
    """The other processes in the keeper's network namespace, which only its maker can start."""
    network, found = os.readlink(f"/proc/{keeper}/ns/net"), []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if pid != keeper and os.readlink(f"/proc/{pid}/ns/net") == network:
                found.append(pid)
    return found


def cgroups(home: Path) -> list[Path]:
    """Those that the jail of the node in `home` made, the deepest first."""
    try:
        tops = (home / "data/jail/boot").read_text().splitlines()[1:]
    except OSError:
        return []
    return [Path(each) for top in tops for each, _, _ in os.walk(top, topdown=False)]


def kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def empty(cgroup: Path) -> None:
    with contextlib.suppress(OSError):
        kill([int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()])
        if (cgroup / "freezer.state").exists():  # on cgroup v1, what is frozen cannot die
            (cgroup / "freezer.state").write_text("THAWED")
        cgroup.rmdir()


def power_off(keeper: int, home: Path) -> None:
    """Kills every process of the machine, sandboxes too. Its files stay."""
    deadline = time.monotonic() + PATIENCE_S
    while (pids := residents(keeper)) or cgroups(home):
        if time.monotonic() > deadline:
            raise TimeoutError(f"processes or cgroups of {home} will not go")
        kill(pids)
        for cgroup in cgroups(home):
            empty(cgroup)
        time.sleep(0.01)


def main() -> None:
    home = Path(sys.argv[1])
    os.close(1)  # which says that the namespaces are there
    sys.stdin.read()
    power_off(os.getpid(), home)
    subprocess.run(["rm", "-rf", "--one-file-system", home], check=True)


if __name__ == "__main__":
    main()
