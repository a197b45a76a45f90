"""What was acknowledged survives a kill at any moment, and is synced against a power cut."""

import contextlib
import http.client
import os
import random
import re
import signal
import sqlite3
import struct
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import pytest

import host
from checkpointing import (
    assert_sound,
    checkpoint,
    comparable,
    differences,
    evaluate,
    forget,
    post,
    restore,
    seeds,
    start_from,
    without,
)
from harness import SLOW, WAIT, needs_root
from postgres import sqlite_only

LOOK = "listing(b'', [b'workspace'])"
KEPT = 10  # checkpoints


def children(pid):
    found = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found


def send(pid, how):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, how)


def recorded(server):
    """The guests and spares that the jail has on record, and that are still those processes."""
    for path in (server.data_dir / "jail/awake").iterdir():
        with contextlib.suppress(OSError, struct.error):
            pid, started = struct.unpack_from("=iQ", path.read_bytes(), 4)
            if int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]) == started:
                yield pid


def kill_everything(server, spared=()):
    """All are stopped before any dies, so that none sees another go and tidies up."""
    doomed = []

    def stop(pid):
        if pid not in doomed and pid not in spared:
            send(pid, signal.SIGSTOP)
            doomed.append(pid)
            for child in children(pid):
                stop(child)

    stop(server.process.pid)
    for pid in recorded(server):
        stop(pid)
    for child in [child for pid in doomed for child in children(pid)]:  # forked as it was stopped
        stop(child)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)  # or a thread could still answer 502
    for pid in reversed(doomed):
        send(pid, signal.SIGKILL)
    server.kill()


class Ordeal:
    def __init__(self, server, seed):
        self.server, self.rng = server, random.Random(seed)
        self.sandbox = server.create()
        self.saved = {}  # a checkpoint: its listing
        self.usual = {}  # a route: how long it takes
        self.cut_short = Counter()
        self.change_files(60)
        self.saved[checkpoint(self.sandbox)] = self.now

    def look(self, sandbox, batch=()):
        """Less the counts of hard links, which an overlay lets go stale."""
        listing = evaluate(sandbox, f"[apply(b'', each) for each in {batch}], {LOOK}")[1]
        return without(comparable(listing), "links")

    def change_files(self, count=12):
        batch = []
        for _ in range(count):
            folder = b"workspace/%d" % self.rng.randrange(6)
            path, other = (b"%s/%d" % (folder, self.rng.randrange(12)) for _ in range(2))
            data = self.rng.randbytes(16), self.rng.choice([10, 3000, 3000, 50_000, 300_000])
            choices = [("remove", [path], []), ("link", [path, other], [])]
            choices += [("write", [path], data)] * 4
            batch += [("mkdir", [folder], [], 0), (*self.rng.choice(choices), len(batch))]
        self.now = self.look(self.sandbox, batch)

    def interrupt(self, route, body, spare_guests):
        """Returns the answer, if one came before the end. The first of each kind is only timed."""
        spared = host.awake(self.server).values() if spare_guests else ()
        start = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(post, self.server, route, body)
            wait([call], self.usual[route] * self.rng.random() if route in self.usual else WAIT)
            # The span follows the machine's speed, so that a few come just after the answer.
            took = time.monotonic() - start
            usual = self.usual.get(route, took)
            self.usual[route] = usual * (0.85 if call.done() else 1.04)
            kill_everything(self.server, spared)
            try:
                return call.result()
            except (OSError, http.client.HTTPException):
                self.cut_short[route.rpartition("/")[2]] += 1
                return None
            finally:
                self.server.start()

    def during_checkpoint(self, spare_guests):
        answer = self.interrupt(f"{self.sandbox.path}/checkpoints", None, spare_guests)
        if answer:
            self.saved[answer["id"]] = self.now
        return [self.now]

    def during_restore(self, spare_guests):
        target = self.rng.choice(list(self.saved))
        answer = self.interrupt(
            f"{self.sandbox.path}/restore", {"checkpoint": target}, spare_guests
        )
        if answer:
            self.saved[answer["undo"]] = self.now
        return [self.saved[target]] if answer else [self.now, self.saved[target]]

    def during_collection(self, spare_guests):
        forget(self.server, checkpoint(self.sandbox))
        self.change_files()
        self.saved[checkpoint(self.sandbox)] = self.now
        self.interrupt("/v1/gc", None, spare_guests)
        return [self.now]

    def check_saved(self, checkpoint_id):
        visitor = start_from(self.server, checkpoint_id, ephemeral=True)
        assert not differences(self.look(visitor), self.saved[checkpoint_id])
        visitor.delete()

    def round(self, during, spare_guests=False):
        known = set(self.saved)
        self.change_files()
        allowed = during(spare_guests)
        actual = self.look(self.sandbox)  # which a frozen sandbox would not answer
        assert actual in allowed, [differences(actual, each) for each in allowed]

        # One that was never acknowledged may be there too, and then has to be whole.
        listed = [
            c["id"] for c in self.server.get(f"{self.sandbox.path}/checkpoints")["checkpoints"]
        ]
        assert set(listed) >= set(self.saved)
        self.saved.update({each: self.now for each in listed if each not in self.saved})
        new = [each for each in self.saved if each not in known]
        assert actual == self.now or any(self.saved[each] == self.now for each in new), "no undo"
        for checkpoint_id in new or [self.rng.choice(list(self.saved))]:
            self.check_saved(checkpoint_id)
        while len(self.saved) > KEPT:
            chosen = self.rng.choice(list(self.saved))
            self.check_saved(chosen)
            forget(self.server, chosen)
            del self.saved[chosen]
        assert_sound(self.server)

    def finish(self):
        for checkpoint_id, listing in self.saved.items():
            restore(self.sandbox, checkpoint_id)
            assert not differences(self.look(self.sandbox), listing)


@pytest.mark.parametrize("seed", seeds())
@pytest.mark.heavy
def test_kills_of_every_process(start_server, seed):
    ordeal, kills = Ordeal(start_server(), seed), 34 if SLOW else 4
    kinds = {
        "checkpoints": ordeal.during_checkpoint,
        "restore": ordeal.during_restore,
        "gc": ordeal.during_collection,
    }
    for kind in [*kinds] * 150:
        if ordeal.cut_short[kind] < kills:
            ordeal.round(kinds[kind])
    ordeal.finish()
    assert ordeal.cut_short == dict.fromkeys(kinds, kills)


@pytest.mark.parametrize("seed", seeds())
def test_a_sandbox_that_outlives_the_kill_is_not_left_frozen(start_server, seed):
    ordeal = Ordeal(start_server(), seed)
    kinds = [ordeal.during_checkpoint, ordeal.during_checkpoint, ordeal.during_restore]
    for during in kinds * (5 if SLOW else 3):
        ordeal.round(during, spare_guests=True)
    ordeal.finish()


def test_a_checkpoint_after_fsck_does_not_lean_on_what_was_damaged(start_server):
    server = start_server()
    sandbox, data = server.create(), random.Random(0).randbytes(1000)
    sandbox.write("f", data)
    time.sleep(0.05)  # a file that has just changed is read again in any case
    first = checkpoint(sandbox)
    assert server.stop() == 0
    with contextlib.closing(sqlite3.connect(server.data_dir / "jail/store/objects.db")) as db, db:
        db.execute("UPDATE objects SET data = zeroblob(1000) WHERE data = ?", (data,))
    assert not post(server.start(), "/v1/fsck")["ok"]
    for made in (checkpoint(sandbox), first):
        assert start_from(server, made).read("f") == data
    assert_sound(server)


WRITES = ("write", "writev", "pwrite64", "pwritev", "sendto", "sendmsg")
SYNCS = ("fsync", "fdatasync")
REMOVALS = ("unlink", "unlinkat", "rmdir", "rename", "renameat", "renameat2")
WHOLESALE = ("sync", "syncfs")
STORE, CATALOG = "/objects.db-wal>", "/catalog.db-wal>"


@dataclass
class Call:
    thread: str
    name: str
    text: str
    began: int  # both are lines of the trace
    ended: float = float("inf")


class Trace:
    def __init__(self, text):
        self.calls, unfinished = [], {}
        for number, line in enumerate(text.splitlines()):
            pid, rest = line.split(maxsplit=1)
            if rest.startswith("<...") and pid in unfinished:
                unfinished.pop(pid).ended = number
            elif name := re.match(r"(\w+)\(", rest):
                unfinished[pid] = Call(pid, name[1], rest, number)
                self.calls.append(unfinished[pid])
                if not rest.endswith("<unfinished ...>"):
                    unfinished.pop(pid).ended = number
        replies = self.find(WRITES, "HTTP/1.1 2")
        self.reply, serving = replies[0], {reply.thread for reply in replies}
        # The audit log and the disk's measurer write to the catalog too, in their own time.
        self.calls = [
            call
            for call in self.calls
            if call.thread in serving or call.name not in WRITES or CATALOG not in call.text
        ]

    def find(self, names, word="", before=None):
        found = [call for call in self.calls if call.name in names and word in call.text]
        return [call for call in found if not before or call.began < before.began]

    def assert_synced(self, file, after, before):
        syncs = self.find(SYNCS, file)
        assert any(after.ended < s.began and s.ended < before.began for s in syncs), (
            f"no sync of {file} between {after} and {before}"
        )

    def assert_durable(self, file, before):
        """Returns the last write to `file` that came before that call."""
        writes = self.find(WRITES, file, before)
        assert writes, f"nothing was written to {file} before {before}"
        self.assert_synced(file, writes[-1], before)
        return writes[-1]


def traced(server, scratch, action):
    """The system calls of the daemon, the jail and its new children, during `action`."""
    pids = [server.process.pid, *children(server.process.pid)]
    names = ",".join(f"?{name}" for name in WRITES + SYNCS + REMOVALS + WHOLESALE)
    command = ["strace", "-fy", "-s64", f"-etrace={names}", "-o", scratch / "trace"]
    with subprocess.Popen(
        [*command, *(f"-p{pid}" for pid in pids)], stderr=subprocess.PIPE
    ) as tracer:
        try:
            for _ in pids:
                assert b"attached" in tracer.stderr.readline()
            action()
        finally:
            tracer.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                tracer.communicate(timeout=2)
            tracer.kill()  # it can deadlock when it lets go of a process that is in vfork
    return Trace((scratch / "trace").read_text())


@pytest.fixture
def edited(start_server):
    """A sandbox, and a checkpoint that it has moved on from."""
    sandbox = start_server().create()
    sandbox.write("a", "one")
    first = checkpoint(sandbox)
    sandbox.write("a", "two")
    return sandbox, first


@needs_root
@sqlite_only
def test_a_checkpoint_syncs_the_store_then_the_catalog_then_replies(edited, tmp_path):
    sandbox, _ = edited
    trace = traced(sandbox.server, tmp_path, lambda: checkpoint(sandbox))
    commit = trace.assert_durable(CATALOG, trace.reply)
    assert trace.assert_durable(STORE, commit) is trace.find(WRITES, STORE)[-1]
    assert not trace.find(WHOLESALE)


@needs_root
@sqlite_only
def test_a_restore_syncs_its_undo_then_its_decision_then_the_removal(edited, tmp_path):
    sandbox, first = edited
    trace = traced(sandbox.server, tmp_path, lambda: restore(sandbox, first))
    removals = trace.find(REMOVALS, f"/sandboxes/{sandbox.id}/root")
    decision = trace.assert_durable(CATALOG, removals[0])
    trace.assert_durable(STORE, decision)
    # Until the catalog says that the old files have gone, a new start would remove them again.
    gone = trace.find(REMOVALS, f'sandboxes/{sandbox.id}"', trace.reply)
    gone = [call for call in gone if "AT_REMOVEDIR" in call.text or call.name == "rmdir"][-1]
    ending = next(call for call in trace.find(WRITES, CATALOG) if call.began > gone.ended)
    trace.assert_synced("/sandboxes>", gone, ending)
    trace.assert_synced(CATALOG, ending, trace.reply)


@needs_root
@sqlite_only
def test_a_checkpoint_is_given_up_in_the_catalog_then_the_store_then_loses_its_row(
    edited, tmp_path
):
    sandbox, first = edited
    checkpoint(sandbox)

    def forget_and_collect():
        forget(sandbox.server, first)
        assert post(sandbox.server, "/v1/gc")["objects"] > 0

    trace = traced(sandbox.server, tmp_path, forget_and_collect)
    removal = trace.find(WRITES, STORE)[0]
    trace.assert_durable(CATALOG, removal)  # or a row could come back without its files
    deletion = next(call for call in trace.find(WRITES, CATALOG) if call.began > removal.ended)
    trace.assert_durable(STORE, deletion)  # or files could come back without a row, for good
