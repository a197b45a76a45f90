"""What a server has on the host: its processes, mounts, cgroups and files."""

import contextlib
import os
import signal
import struct
import subprocess
import time
from pathlib import Path


def awake(server):
    """The host pid of each awake sandbox's first process, from the jail's records."""
    found = {}
    for path in (server.data_dir / "jail/awake").iterdir():
        try:
            record = path.read_bytes()
        except FileNotFoundError:
            continue
        if record and record[16:42].decode() != path.name:  # not a spare
            found[path.name] = struct.unpack_from("=i", record, 4)[0]
    return found


def each_process(name):
    """Yields (pid, what /proc/PID/NAME holds or points to)."""
    for entry in Path("/proc").iterdir():
        path = entry / name
        try:
            if entry.name.isdigit():
                yield int(entry.name), os.readlink(path) if path.is_symlink() else path.read_bytes()
        except OSError:
            continue


def processes_with(word):
    """The pids whose command line has `word`."""
    return [pid for pid, line in each_process("cmdline") if word.encode() in line]


def programs_in(server, sandbox_id, name):
    """The host pids of a sandbox's processes of that name."""
    space = os.readlink(f"/proc/{awake(server)[sandbox_id]}/ns/pid")
    inside = {pid for pid, each in each_process("ns/pid") if each == space}
    named = {pid for pid, each in each_process("comm") if each == f"{name}\n".encode()}
    return sorted(inside & named)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def cgroup_homes(server):
    return [Path(line) for line in (server.data_dir / "jail/boot").read_text().splitlines()[1:]]


def cgroups_of(server, pid):
    name = next(
        line.rpartition("/bothy-")[2].partition("/")[2]
        for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()
        if "/bothy-" in line
    )
    return [home / name for home in cgroup_homes(server)]


def mentions(server, word):
    """Paths in the data directory, and mounts in any namespace, that have `word` in them."""
    find = ["find", server.data_dir, "-maxdepth", "4", "-name", f"*{word}*"]
    paths = subprocess.run(find, capture_output=True, check=False).stdout.splitlines()
    return paths + [pid for pid, table in each_process("mountinfo") if word.encode() in table]


def freezer_of(server, pid):
    """The knob, and its words for thawed and frozen; None without cgroups."""
    dialects = {"freezer.state": ("THAWED", "FROZEN"), "cgroup.freeze": ("0", "1")}
    cgroups = cgroups_of(server, pid) if cgroup_homes(server) else []
    found = [(path / name, words) for path in cgroups for name, words in dialects.items()]
    return next((each for each in found if each[0].exists()), None)


def is_frozen(server, pid):
    knob, words = freezer_of(server, pid)
    return knob.read_text().strip() == words[True]


def set_frozen(server, pid, frozen):
    if freezer := freezer_of(server, pid):
        freezer[0].write_text(freezer[1][frozen])


def sweep(server):
    """Ends what a stopped server has left for the next one: sandboxes that run, and cgroups."""
    try:
        homes, guests = cgroup_homes(server), awake(server)
    except OSError:
        return  # it never started, or its disk is gone
    for sandbox_id, pid in guests.items():
        with contextlib.suppress(OSError):
            if sandbox_id in Path(f"/proc/{pid}/mountinfo").read_text():
                os.kill(pid, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while (left := [home for home in homes if home.exists()]) and time.monotonic() < deadline:
        for cgroup in (Path(top) for home in left for top, _, _ in os.walk(home, topdown=False)):
            with contextlib.suppress(OSError):
                if (cgroup / "freezer.state").exists():
                    (cgroup / "freezer.state").write_text("THAWED")
                cgroup.rmdir()
        time.sleep(0.01)
