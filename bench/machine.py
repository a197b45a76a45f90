"""The whole machine: what it is, and what it uses, with the kernel's work for sandboxes."""

import os
import platform
import re
import subprocess
import time
from pathlib import Path

WINDOW_S = 0.25
QUIET_CORES = 0.2


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    disk = subprocess.check_output(["findmnt", "-fno", "FSTYPE", "-T", "/var/tmp"], text=True)
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory / 2**30:.0f} GiB, {platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Linux {platform.release().partition('-')[0]}, "
        f"cgroup v{2 if Path('/sys/fs/cgroup/cgroup.controllers').exists() else 1}, {disk.strip()}"
    )


def memory_in_use() -> int:
    """In bytes, less file contents that it could drop."""
    time.sleep(3)  # the kernel frees namespaces and cgroups late
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    info = {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows}
    # Free pages that wait on each CPU's own list are missing from MemFree.
    zones = (line.split() for line in Path("/proc/zoneinfo").read_text().splitlines())
    waiting = sum(int(row[1]) for row in zones if row[:1] == ["count:"]) * os.sysconf("SC_PAGESIZE")
    droppable = info["Active(file)"] + info["Inactive(file)"]
    return info["MemTotal"] - info["MemFree"] - waiting - droppable


def core_seconds() -> tuple[float, float]:
    """Since boot: those spent working, and those spent waiting for a disk."""
    ticks = map(int, Path("/proc/stat").read_text().split()[1:8])
    user, nice, system, _, iowait, irq, softirq = (n / os.sysconf("SC_CLK_TCK") for n in ticks)
    return user + nice + system + irq + softirq, iowait


def settle(limit_s: float) -> float | None:
    """Waits for deferred work to end. Returns how long it went on, or None if it still does."""
    start = time.perf_counter()
    while (waited := time.perf_counter() - start) < limit_s:
        before = sum(core_seconds())
        time.sleep(WINDOW_S)
        if sum(core_seconds()) - before < QUIET_CORES * WINDOW_S:
            return waited
    return None
