"""What a server holds of the machine. /proc must show only the soak's own processes."""

import contextlib
import os
import re
import sqlite3
from pathlib import Path
from stat import S_ISDIR

import host

# How far a level may end above its start. Any other must come back exactly, or go lower.
SLACK = {
    "heap, KiB": 128,  # the daemon's, less SQLite's: this is where a leak shows
    "SQLite's heap, KiB": 2560,  # a cache of 2,000 KiB of pages, and prepared statements
    "daemon's memory, KiB": 8 << 10,  # those, idle threads' stacks, and pages partly in use
    "others' memory, KiB": 256,  # the largest of the jail and its spares
    "directories, KiB": 512,  # most file systems never shrink one
    "catalog, KiB": 128,  # of the pages in use, less the history's
    "store, KiB": 128,
    "databases' logs, KiB": 256,  # the index of a log that has been long
}
# Only shown. The first is bounded by retention, and the second is used again.
KEPT = ("history, KiB", "free pages, KiB")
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
    """The status of each name, but for the databases."""
    found = {}
    for top, directories, names in os.walk(server.data_dir):
        for path in (Path(top, name) for name in directories + names):
            if not re.search(r"\.db(-wal|-shm)?$", path.name):
                found[path] = path.lstat()
    return found


def kib(statuses):
    return sum(each.st_blocks for each in statuses) // 2


def heap(server):
    text = server.request("GET", "/metrics").body.decode()
    whole, sqlite = (
        int(re.search(rf"^bothy_{name} (\d+)$", text, re.M)[1]) >> 10
        for name in ("heap_bytes", "catalog_heap_bytes")
    )
    return {"heap, KiB": whole - sqlite, "SQLite's heap, KiB": sqlite}


def databases(server):
    def opened(path):
        return contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True))

    with opened(server.data_dir / "daemon/catalog.db") as db:
        names = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        tables = [name for (name,) in names if not name.startswith(HISTORY)]
        queries = {f"rows of {table}": f"SELECT count(*) FROM {table}" for table in tables}
        levels = {name: db.execute(sql).fetchone()[0] for name, sql in (queries | ROWS).items()}
        sizes = "SELECT tbl_name, pgsize FROM dbstat('main', 1) JOIN sqlite_schema USING (name)"
        used = db.execute(sizes).fetchall()
        levels["catalog, KiB"] = sum(size for table, size in used if table in tables) >> 10
        levels["history, KiB"] = sum(size for table, size in used if table not in tables) >> 10
        free = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
        levels["free pages, KiB"] = db.execute(free).fetchone()[0] >> 10
    store = server.data_dir / "jail/store"
    levels["store, KiB"] = (store / "objects.db").stat().st_size >> 10
    logs = [*store.glob("*.db-*"), *server.data_dir.glob("daemon/*.db-*")]
    levels["databases' logs, KiB"] = kib(path.stat() for path in logs)
    return levels


def measure(server):
    while True:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # something has just gone
            pids, named, daemon = processes(), files(server).values(), server.process.pid
            return {
                "daemon's memory, KiB": status(daemon, "RssAnon"),
                "others' memory, KiB": max(status(pid, "RssAnon") for pid in pids if pid != daemon),
                "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
                "threads": sum(status(pid, "Threads") for pid in pids),
                "processes": len(pids),
                "mounts": mounts(),
                "cgroups": sum(1 for home in host.cgroup_homes(server) for _ in os.walk(home)),
                "files": len(named),
                "files, KiB": kib(each for each in named if not S_ISDIR(each.st_mode)),
                "directories, KiB": kib(each for each in named if S_ISDIR(each.st_mode)),
                **databases(server),
                **heap(server),  # last, since its connection is a descriptor
            }


def risen(start, end, sanitized):
    """A sanitizer has an allocator of its own, and keeps much."""
    names = (n for n in end if n not in KEPT and not (sanitized and re.search("heap|memory", n)))
    return [name for name in names if end[name] > start[name] + SLACK.get(name, 0)]


def is_steady(last, now):
    """Looking moves the memory a little, and adds to the history."""
    return bool(last) and all(last[n] == now[n] for n in now if n not in (*SLACK, *KEPT))


def on_disk(server):
    """Everything, in KiB: with the history, the databases' logs and their free pages."""
    return kib(path.lstat() for path in server.data_dir.rglob("*"))
