"""The peer of a whole cycle: `runc run` makes a container, runs `true` in it and deletes it.

Like a sandbox, it has every kind of namespace, the host's /usr, limits in cgroups and a seccomp
filter. It is spared an overlay, a record on disk and a network beyond loopback.
"""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from rig import TRUE, home_directory, program

IDS = [{"containerID": 0, "hostID": 1_000_000, "size": 65536}]
NAMESPACES = ("user", "pid", "network", "ipc", "uts", "mount", "cgroup")
REFUSED = ["bpf", "keyctl", "mount", "perf_event_open", "setns", "unshare", "userfaultfd"]
MOUNTS = [
    ("/proc", "proc", "proc", []),
    ("/dev", "tmpfs", "tmpfs", ["nosuid", "mode=755"]),
    ("/dev/pts", "devpts", "devpts", ["newinstance", "ptmxmode=0666"]),
    ("/dev/shm", "tmpfs", "shm", ["nosuid", "nodev"]),
    ("/usr", "bind", "/usr", ["rbind", "ro"]),
]
CONFIG = {
    "ociVersion": "1.0.2",
    "root": {"path": "root"},
    "hostname": "peer",
    "process": {"args": [TRUE], "cwd": "/", "user": {"uid": 0, "gid": 0}},
    "mounts": [
        dict(zip(("destination", "type", "source", "options"), each, strict=True))
        for each in MOUNTS
    ],
    "linux": {
        "namespaces": [{"type": each} for each in NAMESPACES],
        "uidMappings": IDS,
        "gidMappings": IDS,
        "resources": {"memory": {"limit": 1 << 30}, "pids": {"limit": 512}},
        "seccomp": {
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"names": REFUSED, "action": "SCMP_ACT_ERRNO"}],
        },
    },
}


def write_bundle(home: Path) -> None:
    for name in ("proc", "dev", "usr"):
        (home / "root" / name).mkdir(parents=True)
    for name in ("lib", "lib64"):
        (home / "root" / name).symlink_to(f"usr/{name}")
    for directory in (home, home / "root"):
        directory.chmod(0o755)
    (home / "config.json").write_text(json.dumps(CONFIG))


@contextlib.contextmanager
def containers() -> Iterator[Callable[[], None]]:
    """Yields one cycle, which any number of threads may call at once."""
    with home_directory() as home, tempfile.TemporaryDirectory(dir="/dev/shm") as state:
        write_bundle(home)
        command = [program("runc"), "--root", state, "run", "--no-new-keyring", "-b", str(home)]

        def cycle() -> None:
            # Not our own descriptors: runc would give them to the container's root.
            done = subprocess.run(
                [*command, f"bench-{os.urandom(8).hex()}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                check=False,
            )
            if done.returncode:
                raise RuntimeError(f"runc ended with {done.returncode}: {done.stderr.decode()}")

        yield cycle
