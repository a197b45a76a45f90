"""What a server holds of the machine. /proc must show only the soak's own processes."""

import contextlib
import os
import re
import sqlite3
from pathlib import Path

import host

# How far a level may end above its start. Any other must come back exactly, or go lower.
SLACK = {
    "memory, KiB": 8 << 10,  # SQLite's page cache, idle threads' stacks and malloc's arenas
    "daemon's, KiB": 8 << 10,
    "catalog, KiB": 512,  # of the pages in use, less the history's
    "store, KiB": 1024,
}
HISTORY = ("audit", "figures")  # tables that are meant to grow, up to their retention

# A tenant keeps its totals, but they must say that it has nothing.
ROWS = {
    "rows of tenant_usage": "SELECT count(*) FROM tenant_usage WHERE bytes != 0 OR files != 0",
    "rows of token_accounts": "SELECT count(*) - count(DISTINCT tenant) FROM token_accounts",
}


def status(pid, name):
    found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)
    return int(found[1]) if found else 0


def processes():
    """All but the soak and the shell above it."""
    return [pid for pid, _ in host.each_process("stat") if pid not in (1, os.getpid())]


def children(parent):
    stats = host.each_process("stat")
    return [pid for pid, stat in stats if int(stat.rpartition(b")")[2].split()[1]) == parent]


def cpu_seconds():
    """Of every process so far, the soak's own and the dead too."""
    fields = (stat.rpartition(b")")[2].split() for _, stat in host.each_process("stat"))
    return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")


def mounts():
    tables = dict(host.each_process("mountinfo"))
    return len({line.split()[0] for table in tables.values() for line in table.splitlines()})


def files(server):
    """The size on disk of each name, but for the databases."""
    found = {}
    for top, directories, names in os.walk(server.data_dir):
        for path in (Path(top, name) for name in directories + names):
            if not re.search(r"\.db(-wal|-shm)?$", path.name):
                found[path] = 0 if path.is_dir() else path.lstat().st_blocks // 2
    return found


def databases(server):
    def opened(path):
        return contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True))

    with opened(server.data_dir / "daemon/catalog.db") as db:
        names = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        tables = [name for (name,) in names if not name.startswith(HISTORY)]
        queries = {f"rows of {table}": f"SELECT count(*) FROM {table}" for table in tables}
        levels = {name: db.execute(sql).fetchone()[0] for name, sql in (queries | ROWS).items()}
        sizes = "SELECT tbl_name, pgsize FROM dbstat('main', 1) JOIN sqlite_schema USING (name)"
        levels["catalog, KiB"] = sum(size for t, size in db.execute(sizes) if t in tables) >> 10
    store = server.data_dir / "jail/store"
    levels["store, KiB"] = (store / "objects.db").stat().st_size >> 10
    return levels


def measure(server):
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # something has just gone
            pids, on_disk = processes(), files(server)
            return {
                "memory, KiB": sum(status(pid, "RssAnon") for pid in pids),
                "daemon's, KiB": status(server.process.pid, "RssAnon"),
                "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
                "threads": sum(status(pid, "Threads") for pid in pids),
                "processes": len(pids),
                "mounts": mounts(),
                "cgroups": sum(1 for home in host.cgroup_homes(server) for _ in os.walk(home)),
                "files": len(on_disk),
                "files, KiB": sum(on_disk.values()),
                **databases(server),
            }


def risen(start, end):
    return [name for name in end if end[name] > start[name] + SLACK.get(name, 0)]


def on_disk(server):
    """Everything, in KiB: with the history, the databases' logs and their free pages."""
    return sum(path.lstat().st_blocks for path in server.data_dir.rglob("*")) // 2
