"""The audit log."""

from harness import eventually


def entries(server, **query):
    return server.get("/v1/audit", **query)["entries"]


def test_it_says_who_did_what_with_what_result(server):
    acme = server.tenant("audited")
    sandbox = acme.create(name="box", env={"A": "s3cret"})
    for step in (
        lambda: sandbox.write("a", "s3cret"),
        lambda: sandbox.sh("sleep 0.1; exit 3 # s3cret", env={"B": "s3cret"}, stdin="s3cret"),
        lambda: sandbox.request("GET", "/file/workspace/missing"),
        lambda: acme.request("POST", "/v1/keys"),
        sandbox.delete,
    ):
        entries(server)  # which waits for the last call's entry, and so fixes the order
        step()

    log = entries(acme)[::-1]
    fields = ("operation", "sandbox", "runtime", "status", "result", "exit_code", "detail")
    missing = (404, "workspace_read_not_found", None, "workspace/missing")
    assert [tuple(entry[field] for field in fields) for entry in log] == [
        ("sandbox.create", sandbox.id, "none", 200, "ok", None, "box"),
        ("file.write", sandbox.id, "builtin", 200, "ok", None, "workspace/a"),
        ("exec", sandbox.id, "linux", 200, "ok", 3, "bash"),
        ("file.read", sandbox.id, "builtin", *missing),
        ("key.create", None, "none", 403, "forbidden", None, None),
        ("sandbox.delete", sandbox.id, "none", 204, "ok", None, None),
    ]
    assert {(entry["tenant"], entry["key_id"]) for entry in log} == {("audited", acme.key_id)}
    assert log[2]["duration_us"] >= 100_000
    assert "s3cret" not in str(log)
    assert entries(server, sandbox=sandbox.id, operation="exec") == [log[2]]
    assert entries(server, key_id=acme.key_id, result="forbidden") == [log[4]]
    assert log[2] in entries(acme, since=log[2]["time"])
    assert entries(acme, until=log[2]["time"]) == [log[1], log[0]]
    assert acme.request("GET", "/v1/audit?tenant=default").status == 403
    assert acme.request("GET", "/v1/audit?since=yesterday").status == 400


def test_a_command_that_lost_its_sandbox_is_not_ok(server):
    sandbox = server.create()
    with server.stream("POST", f"{sandbox.path}/exec", {"argv": ["sleep", "60"]}) as response:
        sandbox.delete()
        response.read()
    (entry,) = entries(server, sandbox=sandbox.id, operation="exec")
    assert (entry["result"], entry["exit_code"]) == ("exec_transport_error", None)


def test_an_entry_can_be_read_at_once_and_pages_miss_none(server):
    acme = server.tenant("paged")
    names = [f"Absent{n}" for n in range(100)]
    for name in names:
        acme.request("GET", f"/v1/sandbox/{name}")
        assert entries(acme, limit=1, operation="sandbox.get")[0]["sandbox"] == name
    seen, cursor = [], ""
    while cursor is not None:
        page = acme.get("/v1/audit", operation="sandbox.get", limit=7, cursor=cursor)
        seen += [entry["sandbox"] for entry in page["entries"]]
        cursor = page["next_cursor"]
    assert seen == names[::-1]


def test_a_busy_tenant_neither_shows_in_anothers_log_nor_shortens_it(start_server):
    server = start_server({"audit": {"max_entries": 20}})
    quiet, busy = server.tenant("quiet"), server.tenant("busy")
    for _ in range(2):
        for _ in range(30):
            busy.get("/v1/pool/stats")
        quiet.get("/v1/sandbox")
    eventually(lambda: len(entries(server, tenant="busy")) == 20)
    assert quiet.get("/v1/audit", limit=1)["next_cursor"] == "2"
    assert len(entries(quiet, operation="sandbox.list")) == 2


def test_the_end_of_a_lifetime_is_recorded(server):
    acme = server.tenant("expiring")
    sandbox = acme.create(name="brief", timeout_s=1)
    eventually(lambda: sandbox.request("GET", "").status == 404)
    eventually(lambda: entries(acme, operation="sandbox.expire"))
    (entry,) = entries(acme, operation="sandbox.expire")
    assert (entry["sandbox"], entry["key_id"], entry["detail"]) == (sandbox.id, "server", "brief")


def test_strangers_are_recorded_but_cannot_flood_it(start_server):
    server = start_server()
    for _ in range(50):
        server.request("POST", "/v1/sandbox", key="wrong-s3cret")
        server.request("GET", "/health", key=None)
    server.restart()
    summary, *refusals = entries(server)
    assert summary["detail"] == "40 more calls without a valid key"
    assert [(each["tenant"], each["status"]) for each in refusals] == [(None, 401)] * 10
    assert "s3cret" not in str(refusals)
    assert entries(server.tenant("acme")) == []


def test_it_is_bounded_by_age_and_by_count(start_server):
    server = start_server({"audit": {"retention_days": 1}})
    server.get("/v1/keys")
    for _ in range(20):
        server.get("/v1/pool/stats")
    assert server.stop() == 0
    with server.catalog() as db:
        db.execute("UPDATE audit SET time_ms = time_ms - 86400001 WHERE operation = 'key.list'")
    server.start()
    eventually(lambda: entries(server, operation="key.list") == [])
    assert len(entries(server, operation="pool.stats")) == 20
    server.settings = {"audit": {"max_entries": 5}}
    server.restart()
    eventually(lambda: entries(server, operation="pool.stats") == [])
