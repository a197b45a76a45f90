"""Retention of checkpoints and saved logs. Runs, agents and the audit log are tested apart."""

import time

from agenting import create
from apping import furnish, start_app
from harness import eventually
from scripted import Reply, Scripted, call

DAY_MS = 24 * 60 * 60 * 1000


def restart(server, settings, sql=""):
    assert server.stop() == 0
    with server.catalog() as catalog:
        catalog.executescript(sql)
    server.settings = settings
    server.start()


def listed(server):
    return {each["id"] for each in server.get("/v1/checkpoints")["checkpoints"]}


def test_only_checkpoints_that_nobody_has_claimed_go_and_none_by_default(start_server):
    with Scripted() as models:
        server = start_server(env=models.env)
        script = models.script(Reply(calls=[call("exec", command="touch a")]), Reply("Done."))
        create(server, model=script.model, message="Go.", wait=True)
    sandbox = server.create()
    sandbox.checkpoint(name="named")
    sandbox.checkpoint(expires_s=3600)
    assert server.request("POST", f"/sandboxes/{sandbox.id}/snapshots", {"name": "s"}).status == 201
    claimed = listed(server)
    assert len(claimed) > 3
    sandbox.write("f", "old")
    old = sandbox.checkpoint()
    heir = server.create(**{"from": old})

    restart(server, None, f"UPDATE checkpoints SET created_ms = created_ms - {4000 * DAY_MS}")
    recent = [sandbox.checkpoint() for _ in range(3)]
    acme = server.tenant("acme")
    others = acme.create().checkpoint()
    assert listed(server) == {*claimed, old, *recent}

    restart(server, {"checkpoints": {"retention_days": 30}})
    eventually(lambda: listed(server) == {*claimed, *recent})
    restart(server, {"checkpoints": {"max_kept": 1}})
    eventually(lambda: listed(server) == {*claimed, recent[-1]})
    assert server.request("GET", f"/v1/checkpoints/{others}", key=acme.key).status == 200
    assert server.request("POST", "/v1/gc").status == 200
    assert heir.read("f") == b"old"
    assert server.request("POST", "/v1/fsck").json()["ok"]


def test_old_logs_of_releases_and_builds_go_if_asked(start_server):
    server = start_server()
    dev = furnish(server.create())
    start_app(dev)
    for _ in range(3):
        body = {"sandbox": dev.id, "name": "shop", "drain_s": 0}
        assert server.request("POST", "/v1/deploys", body).status == 200

    def saved(sql):
        with server.catalog() as catalog:
            return [row[0] for row in catalog.execute(sql)]

    releases = (
        "SELECT number FROM releases WHERE has_sandbox = 0 AND log LIKE '%serving%' ORDER BY 1"
    )
    eventually(lambda: saved(releases) == [1, 2])
    aged = f"""UPDATE releases SET created_ms = 1, drain_until_ms = 1 WHERE number = 1;
    INSERT INTO template_builds (id, tenant, template, tags, instance_type, created_ms, updated_ms,
      status) SELECT column1, 'default', 't', '[]', '', 1, column2, 'error'
      FROM (VALUES ('old', 1), ('new', {int(time.time()) * 1000 - 6 * DAY_MS})) AS ages;
    INSERT INTO template_logs SELECT id, 0, 1, 'info', '', 'a line' FROM template_builds"""
    restart(server, {"saved_logs": {"retention_days": 7}}, aged)
    eventually(lambda: saved("SELECT build FROM template_logs") == ["new"])
    assert saved(releases) == [2]
    assert len(server.get("/v1/deploys/shop")["releases"]) == 3
