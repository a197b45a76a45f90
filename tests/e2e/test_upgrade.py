"""A data directory that an earlier release has left."""

import contextlib
import os
import shutil
import socketserver
import sqlite3
import struct
import threading
from pathlib import Path

import host
from harness import BUILD, PROGRAMS
from postgres import sqlite_only


def make_catalog_old(catalog):
    """Keeps of each row what the released schema has a place for."""
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
    new = catalog.rename(catalog.with_name("new.db"))
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.executescript(Path(__file__).with_name("released_catalog.sql").read_text())
        db.execute("ATTACH ? AS new", [str(new)])
        for table in ("sandboxes", "checkpoints", "keys", "audit"):
            columns = ",".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        db.commit()
    os.chown(catalog, new.stat().st_uid, new.stat().st_gid)
    new.unlink()


@sqlite_only
def test_all_is_kept_and_nothing_gains_a_network(start_server):
    server = start_server()
    key = server.tenant("acme").key
    old = server.create(env={"A": "1"}, metadata={"team": "web"})
    old.write("f", "first")
    checkpoint = old.checkpoint()
    old.write("f", "second")
    old.post("/sleep")
    assert server.stop() == 0
    catalog = server.data_dir / "daemon/catalog.db"
    make_catalog_old(catalog)
    server.start()

    heirs = [old, old.fork(), server.create(**{"from": checkpoint})]
    assert [each.sh("cat f; echo $A").text for each in heirs] == ["second1\n"] * 2 + ["first1\n"]
    assert {server.get(each.path)["network"] for each in heirs} == {"none"}
    assert server.get(server.create().path)["network"] == "public"
    assert len(server.get("/v1/sandbox", **{"metadata.team": "web"})["sandboxes"]) == 2
    assert server.request("GET", "/v1/sandbox", key=key).json()["sandboxes"] == []

    assert old.request("PUT", "/network", {"network": "public"}).status == 200
    old.restore(checkpoint)
    assert (old.read("f"), server.get(old.path)["network"]) == (b"first", "public")


@sqlite_only
def test_a_migration_that_fails_changes_nothing(start_server):
    server = start_server()
    sandbox = server.create()
    sandbox.write("f", "kept")
    assert server.stop() == 0
    catalog = server.data_dir / "daemon/catalog.db"
    make_catalog_old(catalog)

    def run(sql):
        with contextlib.closing(sqlite3.connect(catalog)) as db:
            db.executescript(sql)
            return db.execute("PRAGMA user_version").fetchone(), list(db.iterdump())

    before = run("CREATE TABLE agents (in_the_way)")  # of a late step
    done = server.account("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
    assert (done.returncode, "upgrade to version" in done.stderr) == (1, True)
    assert run("") == before
    run("DROP TABLE agents")
    server.start()
    assert sandbox.read("f") == b"kept"


def test_processes_run_on_while_the_programs_are_replaced(start_server):
    server = start_server(ordinary=True)
    sandbox = server.create()
    sandbox.sh("mkfifo go")
    process = sandbox.post("/processes", argv=["sh", "-c", "cat go >got"])
    guest = host.awake(server)[sandbox.id]
    assert server.stop() == 0
    if server.account.programs != BUILD:
        shutil.rmtree(server.account.programs)
    server.account.programs = server.account.home / "newer"
    server.account.programs.mkdir()
    for name in PROGRAMS:
        shutil.copy(BUILD / name, server.account.programs)
    server.start()
    assert sandbox.sh("echo hello >go").code == 0
    assert sandbox.post(f"/processes/{process['id']}/wait")["exit_code"] == 0
    assert (sandbox.read("got"), host.awake(server)[sandbox.id]) == (b"hello\n", guest)


class LaterGuest(socketserver.BaseRequestHandler):
    """Answers any request with OK, and that it is busy and of version 2."""

    def handle(self):
        self.request.recv(8)
        fields = b"".join(struct.pack("<IIQx", 8, tag, value) for tag, value in ((3, 2), (4, 1)))
        self.request.sendall(struct.pack("<II", len(fields), 1) + fields)


def test_a_guest_of_another_protocol_is_left_running_and_not_talked_to(start_server):
    server = start_server()
    sandbox = server.create()
    sandbox.write("f", "kept")
    sandbox.post("/processes", argv=["sleep", "600"])
    guest = host.awake(server)[sandbox.id]
    assert server.stop() == 0
    address = server.data_dir / "daemon/sockets" / sandbox.id
    address.unlink()
    with socketserver.UnixStreamServer(str(address), LaterGuest) as later:
        address.chmod(0o777)
        threading.Thread(target=later.serve_forever, args=(0.02,), daemon=True).start()
        try:
            server.start()
            refusal = sandbox.request("GET", "/file/workspace/f")
            assert (refusal.status, "another guest protocol" in refusal.json()["error"]) == (
                501,
                True,
            )
            assert host.is_alive(guest)
            sandbox.post("/sleep", force=True)
        finally:
            later.shutdown()
    assert sandbox.read("f") == b"kept"
