"""A data directory that an earlier release has left."""

import contextlib
import os
import sqlite3
from pathlib import Path


def make_catalog_old(catalog):
    """Keeps of each row what the released schema has a place for."""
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
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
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
