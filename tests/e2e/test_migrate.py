"""`bothy migrate`: a single server's data, into an empty cluster."""

import contextlib
import hashlib
import json
import os
import re
import sqlite3

import pytest

import chatgpt
import imaging
from agenting import Agent, create
from apping import furnish, start_app, visit
from clustering import CALM_LEASE_S
from harness import ROOT, eventually, slow
from postgres import sqlite_only
from provider import Provider
from scripted import Reply, Scripted
from scripted import call as tool_call
from test_backup import FURNISH, post, survey
from test_models import RESPONSES, ask, call, put_run
from test_subscription import service
from test_upgrade import make_catalog_old

pytestmark = sqlite_only

RULES = {"api.rules.test": {"headers": {"X-Stage": "test"}}}
AUTHORITY = 'cat "$NODE_EXTRA_CA_CERTS"'


def migrate(server, cluster, **env):
    done = server.account("migrate", "--data-dir", server.data_dir, env={**cluster.env, **env})
    return done.returncode, done.stdout + done.stderr


def move_in(server, cluster, nodes=1):
    status, said = migrate(server, cluster)
    assert status == 0, said
    cluster.env["BOTHY_API_KEY"] = server.key
    cluster.start(nodes)
    return said


def catalog_of(server):
    return server.data_dir / "daemon/catalog.db"


def daemons_files(server):
    files = (path for path in (server.data_dir / "daemon").rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def packs(cluster):
    return {key for key in cluster.objects.sizes(cluster.bucket) if "/packs/" in key}


def test_everything_moves_and_the_old_server_stays_whole(start_server, start_cluster):
    def work(seen):
        wrote = seen.messages[-1].role == "tool"
        return Reply("Done.") if wrote else Reply(calls=[tool_call("exec", command="echo x >>log")])

    with (
        Scripted() as models,
        chatgpt.serve(chatgpt.ChatGPT) as gpt,
        chatgpt.serve(Provider) as gpt.api,
    ):
        login = chatgpt.Login("aged", -1)
        gpt.logins = {"aged": login}
        settings = {"services": {"aged": service(gpt, login.auth_json())}}
        old = start_server(settings, models.env)
        acme = old.tenant("acme")
        odd = {"k": 'é "\\ \n \U0010ff80'}
        private = acme.create(name="private", env={"A": "1"}, metadata=odd)
        post(old, "/v1/volumes", name="shared")
        dev = old.create(volumes={"/v": "shared"})
        assert dev.sh(f"{FURNISH} cd /v; {FURNISH}").code == 0
        first, at_first = dev.checkpoint(name="first"), survey(dev)
        dev.write("later", "than any checkpoint")
        fork = dev.fork()
        assert fork.sh("rm gone; mv e moved; sudo rm /usr/bin/yes").code == 0
        expected = survey(dev), survey(fork), survey(dev, "/v")
        fork.post("/pause")
        lower = imaging.tar(*imaging.busybox(), imaging.member("a", b"1"))
        upper = imaging.tar_of({".wh.a": b"", "d/c": b"2"})
        imaging.imported(old, "layered", imaging.oci([lower, upper]))
        imaged = old.create(image="layered")
        imaging.sh(imaged, "echo own >/d/own")
        web = furnish(old.create())
        start_app(web)
        post(old, "/v1/deploys", sandbox=web.id, name="shop")
        put_run(old, "nightly", 100000)
        ruled = old.create(header_rules=RULES, services=["aged"], run="nightly")
        assert call(ruled, RESPONSES, ask(stream=True)).status == 200
        authority = ruled.sh(AUTHORITY).text
        model = models.always(work).model
        agents = [create(old, model=model), create(old, model=model, sandbox=dev.id)]
        agents[0].say("Work.")
        trace = agents[0].events()
        assert old.stop() == 0
        before = daemons_files(old)

        cluster = start_cluster(0, settings, models.env, CALM_LEASE_S)
        said = move_in(old, cluster, 2)
        assert re.search(r"volumes +1\n.*\n +layers +[1-9]\n +secrets +2\n", said)
        assert daemons_files(old) == before
        a, b = cluster.nodes
        assert a.get(fork.path)["state"] == "paused"
        assert (survey(a.view(dev)), survey(b.view(fork)), survey(b.view(dev), "/v")) == expected
        assert b.view(fork).sh("test -e /usr/bin/yes").code == 1
        assert not a.get(dev.path).get("recovered")
        assert survey(b.create(**{"from": first})) == at_first
        assert imaging.sh(b.view(imaged), "ls /d; test ! -e /a") == "c\nown\n"
        assert a.request("GET", private.path).status == 404
        assert b.request("GET", private.path, key=acme.key).json()["metadata"] == odd
        eventually(lambda: visit(b, "http://shop.localhost").body == b"v1")
        assert b.view(ruled).sh(AUTHORITY).text == authority
        assert call(b.view(ruled), RESPONSES, ask(stream=True)).status == 200
        assert (login.renewals, a.get("/v1/budget/runs/nightly")["spent"]) == (1, 34)
        assert Agent(b, agents[0].id).events() == trace
        for each, lines in zip(agents, (b"x\nx\n", b"x\n"), strict=True):
            agent = Agent(b, each.id)
            assert agent.say("More.")["status"] == "completed"
            assert agent.sandbox.read("log") == lines
        assert a.get("/v1/audit", operation="key.create")["entries"]
        assert post(a, "/v1/fsck")["ok"]

        status, said = migrate(old, cluster)
        assert (status, "the cluster is not empty" in said) == (1, True)
        old.start()
        assert (survey(dev), survey(fork), survey(dev, "/v")) == expected
        assert post(old, "/v1/fsck")["ok"]
        assert old.request("DELETE", private.path, key=acme.key).status == 204
        for agent in agents:
            agent.delete()
        assert old.request("DELETE", "/v1/deploys/shop").status == 204


@slow
def test_a_failure_moves_nothing_and_the_next_try_goes_on(start_server, start_cluster):
    old, cluster = start_server(), start_cluster(0)
    box = old.create()
    box.write("big", os.urandom(1 << 20))
    kept = box.checkpoint()
    box.write("f", "first")
    dropped = box.checkpoint()
    assert "already using" in migrate(old, cluster)[1]
    old.kill()  # which leaves its sandbox running, and its last rows in the log

    assert migrate(old, cluster, AWS_SECRET_ACCESS_KEY="wrong")[0] == 1
    fence = cluster.sql("SELECT fence FROM leases")
    command = ("migrate", "--data-dir", old.data_dir)
    with cluster.objects.stalled(), old.account.popen(*command, env=cluster.env) as doomed:
        eventually(lambda: cluster.sql("SELECT fence FROM leases") != fence)
        doomed.kill()

    # The database alters what it is given.
    cluster.sql("ALTER TABLE checkpoints ALTER created_ms TYPE real")
    status, said = migrate(old, cluster)
    assert (status, "checkpoints" in said, "read back differ" in said) == (1, True, True)
    assert cluster.sql("SELECT count(*) FROM sandboxes") == [["0"]]
    early = old.account("serve", "--listen", "127.0.0.1:0", "--data-dir", "new", env=cluster.env)
    assert (early.returncode, "bothy migrate" in early.stderr) == (1, True)
    cluster.sql("ALTER TABLE checkpoints ALTER created_ms TYPE bigint")

    # So does the bucket.
    sizes = cluster.objects.sizes(cluster.bucket)
    largest = max(sizes, key=sizes.get)
    whole = cluster.objects.read(cluster.bucket, largest)
    cluster.objects.write(cluster.bucket, largest, whole[:-9] + bytes(9))
    assert "gave back other files" in migrate(old, cluster)[1]

    old.start()
    box.write("f", "second")
    assert old.request("DELETE", f"/v1/checkpoints/{dropped}").status == 204
    assert old.stop() == 0
    move_in(old, cluster)
    [node] = cluster.nodes
    assert node.view(box).read("f") == b"second"
    assert node.create(**{"from": kept}).sh("wc -c <big").text == f"{1 << 20}\n"
    assert cluster.sql(f"SELECT id FROM depot_roots WHERE id = '{dropped}'") == []
    assert largest not in packs(cluster)


@slow
def test_what_cannot_be_migrated_is_refused(start_server, start_cluster):
    old, cluster = start_server(), start_cluster(1)
    [node] = cluster.nodes
    assert old.stop() == 0
    assert migrate(old, cluster, BOTHY_OBJECTS=None)[0] == 2
    assert "a node of the cluster is running" in migrate(old, cluster)[1]
    assert "in PostgreSQL already" in migrate(node, cluster)[1]
    for name, words in [("nowhere", "No such file"), ("tmp", "not a server's data directory")]:
        done = old.account("migrate", "--data-dir", name, env=cluster.env)
        assert (done.returncode, words in done.stderr) == (1, True)
    assert not (old.account.home / "nowhere").exists()
    others = start_server(ordinary=True)
    assert others.stop() == 0
    done = old.account("migrate", "--data-dir", others.data_dir, env=cluster.env)
    assert "as the user who runs the server" in done.stderr
    assert node.create().sh("echo on").text == "on\n"


def schema_steps():
    """Released steps are never edited, so the first N are the catalog of version N."""
    steps = [""]
    for name in ("schema_early.c", "schema.c"):
        table = (
            (ROOT / "src/catalog/sqlite" / name)
            .read_text()
            .partition("[] = {")[2]
            .partition("\n};")[0]
        )
        for token in re.findall(r'/\*.*?\*/|"(?:[^"\\]|\\.)*"|,', table, re.DOTALL):
            if token == ",":
                steps.append("")
            elif token.startswith('"'):
                steps[-1] += json.loads(token)
    return steps[:-1]


def make_catalog_of_version(catalog, version):
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
    new = catalog.rename(catalog.with_name("new.db"))
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.executescript(f"{''.join(schema_steps()[:version])} PRAGMA user_version = {version}")
        db.execute("ATTACH ? AS new", [str(new)])
        for table in ("sandboxes", "checkpoints", "keys", "audit"):
            if columns := ",".join(r[1] for r in db.execute(f"PRAGMA main.table_info({table})")):
                db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        db.commit()
    os.chown(catalog, new.stat().st_uid, new.stat().st_gid)
    new.unlink()


EVERY_VERSION = [pytest.param(n + 1, marks=slow) for n in range(len(schema_steps()))]


@pytest.mark.parametrize("version", ["as released", *EVERY_VERSION])
def test_an_older_catalog_moves_and_is_left_as_it_was(start_server, start_cluster, version):
    old = start_server()
    box = old.create()
    box.write("f", "kept")
    assert old.stop() == 0
    if version == "as released":
        make_catalog_old(catalog_of(old))
    else:
        make_catalog_of_version(catalog_of(old), version)
    before = daemons_files(old)
    cluster = start_cluster(0)
    move_in(old, cluster)
    assert daemons_files(old) == before
    assert cluster.nodes[0].view(box).fork().read("f") == b"kept"
