"""The commands for checkpoints."""

import contextlib
import json
import sqlite3

import pytest


@pytest.fixture
def cli(bothy, start_server):
    """Runs a command that must exit with `status`, on a server that has a sandbox named dev."""
    server = start_server()

    def run(*args, status=0, **options):
        result = bothy(*args, env=server.client_env, **options)
        assert result.returncode == status, result
        return (result.stderr if status > 1 else result.stdout).strip()

    run.server, run.dev, run.home = server, server.create(name="dev"), bothy.home
    yield run
    if server.process:
        run("rm", "--all")


def test_checkpoint_diff_restore_and_fork(cli):
    cli.dev.write("f", "one\n")
    first = cli("checkpoint", "dev", "--name", "first")
    second = json.loads(cli("checkpoint", "--json", "--expires", "99", "dev"))
    assert second["parent"] == first
    assert second["expires_at"]
    third = cli("checkpoint", "create", "dev")
    for lines in (cli("history", "dev").splitlines(), cli("history").splitlines()):
        assert [line.split()[0] for line in lines] == ["ID", third, second["id"], first]

    cli.dev.write("f", "two\n")
    assert cli("diff", "dev", ".").endswith("--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-one\n+two")
    assert cli("diff", "dev", "--names").split()[3:] == ["modified", "file", "/workspace/f"]
    assert cli("diff", "dev", "--from", "dev:first", "--to", third) == ""
    cli("fork", "dev", "--name", "other")
    undo = cli("restore", "dev", "first")
    assert cli.dev.read("f") == b"one\n"
    assert cli("exec", "other", "--", "cat", "f") == "two"
    assert cli("exec", cli("create", "--from", undo), "--", "cat", "f") == "two"

    cli("checkpoint", "rm", third, "dev:none", status=1)
    assert cli("checkpoint", "rm", third, "dev:first").split() == [third, first]
    assert len(json.loads(cli("history", "--json"))["checkpoints"]) == 2
    assert "after the action" in cli("checkpoint", "--json", "rm", undo, status=2)


def test_export_import_and_image(cli):
    cli.dev.write("f", "kept")
    point = cli("checkpoint", "dev")
    cli("checkpoint", "export", point, "file")
    cli("checkpoint", "export", "none", "file", status=1)
    exported = (cli.home / "file").read_bytes()
    assert cli("checkpoint", "export", point, "-", text=False) == exported.strip()
    assert cli("checkpoint", "import", "-", input=exported, text=False) != point.encode()
    assert cli("checkpoint", "image", cli("checkpoint", "import", "file"), "mine") == "mine"
    assert cli("exec", cli("create", "--image", "mine"), "--", "cat", "f") == "kept"
    assert "not an exported" in cli("checkpoint", "import", "-", input="junk\n", status=2)


def test_gc_and_fsck(cli):
    point = cli("checkpoint", "dev")
    assert cli("gc").startswith("freed 0 objects")
    assert cli("fsck").endswith(": 0 damaged")
    with contextlib.closing(sqlite3.connect(cli.server.data_dir / "jail/store/objects.db")) as db:
        db.execute("DELETE FROM roots")
        db.commit()
    assert point in cli("fsck", status=1)
    assert not json.loads(cli("fsck", "--json", status=1))["ok"]
