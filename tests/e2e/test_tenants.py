"""Keys, and what keeps tenants apart."""

import http.client
import json
import re

import pytest

from harness import WAIT, Sandbox, collect, declared_routes, eventually, fill_route

# Enough for any route to get as far as looking for its sandbox.
TEXTS = ("path", "pattern", "content", "old", "old_text", "from", "message", "url")
BODY = {
    "checkpoint": "x",
    "expires_s": 1,
    "header_rules": {},
    **dict.fromkeys(TEXTS, "/workspace/a"),
    **dict.fromkeys(("new", "new_text", "to"), "b"),
    "argv": ["test", "-e", "a"],
    "tokens": 1,
    "mountPath": "/mnt",
    "binding": "x",
    "options": {},
    "port": 80,
    "signal": "SIGTERM",
    "timeout_s": 1,
}


def routes(wanted):
    return [(method, path) for method, path, access in declared_routes() if wanted(path, access)]


@pytest.mark.parametrize(("method", "pattern"), routes(lambda path, _: ":sandbox" in path))
def test_another_tenants_sandbox_is_as_none(server, method, pattern):
    theirs = server.tenant("theirs").create(name="Theirs")
    theirs.write("a", "private")
    before = theirs.server.get(theirs.path)
    stranger = server.tenant("stranger")

    def seen(name):
        response = stranger.request(method, fill_route(pattern, name), BODY)
        stranger.request("DELETE", f"/v1/sandbox/{name}")  # which the call may have started
        body = re.sub(r"[a-z2-7]{26}|\d+", "", response.body.decode())
        return response.status, sorted(response.headers), body

    outcome = seen(theirs.id)
    assert outcome == seen("a" * 26)
    assert outcome[0] != 400 or pattern.endswith(("/pty", "/hydrate")), "BODY lacks a field"
    assert seen("Theirs") == seen("Nobodys")
    assert (theirs.server.get(theirs.path), theirs.read("a")) == (before, b"private")
    theirs.delete()


@pytest.mark.parametrize(("method", "pattern"), routes(lambda _, access: access == "OPERATOR"))
def test_only_the_servers_own_key_is_the_operators(server, method, pattern):
    response = server.tenant("default").request(method, fill_route(pattern))
    assert (response.status, response.json()["code"]) == (403, "forbidden")


def test_names_and_lists_are_each_tenants_own(server):
    one, two = server.tenant("one"), server.tenant("two")
    made = [each.create(name="same", metadata={"k": "v"}) for each in (one, two)]
    for query in ({}, {"name": "same"}, {"state": "running"}, {"metadata.k": "v"}):
        assert [each["id"] for each in two.get("/v1/sandbox", **query)["sandboxes"]] == [made[1].id]
    assert server.tenant("one").create(name="same").id == made[0].id


def test_limits_hold_for_each_tenant_and_for_waking_too(start_server):
    server = start_server(
        {"tenant_defaults": {"max_instances": 1}, "tenants": {"big": {"max_instances": 2}}}
    )
    big, small = server.tenant("big"), server.tenant("small")
    sleeper = small.create(idle_s=1)
    eventually(lambda: small.get(sleeper.path)["state"] == "sleeping")
    awake = [small.create(), big.create(), big.create()]
    for refused in (
        big.request("POST", "/v1/sandbox"),
        small.request("POST", "/v1/sandbox"),
        sleeper.request("GET", "/running"),
    ):
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert "tenant" in refused.json()["error"]
    awake[0].delete()
    assert sleeper.exec("true").code == 0


def test_a_key_is_kept_as_a_hash_and_so_is_its_revocation(start_server):
    server = start_server()
    kept, revoked = server.tenant("acme"), server.tenant("acme")
    assert re.fullmatch("e2b_[0-9a-f]{40}", kept.key)
    assert server.request("DELETE", f"/v1/keys/{kept.key}").status == 404
    assert kept.request("DELETE", f"/v1/keys/{kept.key}").status == 403
    assert revoked.request("GET", "/v1/sandbox").status == 200
    assert server.request("DELETE", f"/v1/keys/{revoked.key_id}").status == 204
    assert revoked.request("GET", "/v1/sandbox").status == 401
    assert server.request("DELETE", f"/v1/keys/{revoked.key_id}").status == 404
    server.get("/v1/audit")
    server.kill()
    server.start()
    statuses = [server.request("GET", "/v1/sandbox", key=k.key).status for k in (kept, revoked)]
    assert statuses == [200, 401]
    stored = server.catalog_bytes()
    assert kept.key_id.encode() in stored
    assert kept.key[4:] not in str([stored, server.log, server.get("/v1/keys")])


def test_revoking_cuts_that_keys_calls_alone(server):
    revoked, kept = server.tenant("cut"), server.tenant("cut")
    sandbox = Sandbox(kept, revoked.create().id)
    command = {"argv": ["sh", "-c", "until [ -e go ]; do sleep 0.05; done"]}
    with (
        revoked.stream("POST", f"{sandbox.path}/exec", command, timeout=WAIT) as cut,
        kept.stream("POST", f"{sandbox.path}/exec", command) as spared,
    ):
        server.request("DELETE", f"/v1/keys/{revoked.key_id}")
        with pytest.raises(http.client.IncompleteRead):
            cut.read()
        sandbox.write("go", "")
        assert collect(spared).code == 0
    sandbox.delete()


@pytest.mark.parametrize(
    "fields",
    [*[{"tenant": name} for name in ("", "A", "a/b", "a.b", "a" * 49)], {"name": "a\x1b[2J"}],
)
def test_a_bad_key_request_is_refused(server, fields):
    assert server.request("POST", "/v1/keys", fields).status == 400


def test_any_valid_name_makes_a_working_tenant(server):
    for name in ("tasks", "notify_on_release", "-", "a" * 48):
        sandbox = server.tenant(name).create()
        assert sandbox.exec("true").code == 0
        sandbox.delete()


def test_the_command_line_creates_lists_and_revokes(server, bothy):
    def key(*args):
        return bothy("key", *args, env=server.client_env)

    secret = key("create", "--tenant", "cli", "--name", "for ci").stdout.strip()
    assert server.request("GET", "/v1/sandbox", key=secret).status == 200
    (row,) = json.loads(key("ls", "--tenant", "cli", "--json").stdout)["keys"]
    assert re.search(f"^{row['id']} +cli .* for ci$", key("list").stdout, re.MULTILINE)
    assert [key("revoke", row["id"]).returncode for _ in range(2)] == [0, 1]
    assert server.request("GET", "/v1/sandbox", key=secret).status == 401
    for args in (["creat"], ["revoke"], ["create", "--tenant", "A"], ["list", "--name", "n"]):
        assert key(*args).returncode == 2


def test_a_tenant_has_only_so_many_sandboxes_awake_or_not(start_server):
    server = start_server({"tenants": {"default": {"max_sandboxes": 10}}})
    boxes = [server.create(name=f"Box{n}") for n in range(10)]
    for box in boxes[1:]:
        box.post("/sleep")
    for path in ("/v1/sandbox", f"{boxes[0].path}/fork"):
        refused = server.request("POST", path)
        assert (refused.status, refused.json()["code"]) == (409, "too_many_sandboxes")
    assert server.request("POST", "/v2/sandboxes", {}).status == 409
    assert server.create(name="Box9") == boxes[9]
    assert server.request("POST", "/v1/volumes", {"name": "apart"}).status == 200
    server.tenant("other").create().delete()
    boxes[9].delete()
    server.create()
    assert server.request("POST", "/v1/sandbox").status == 409


def test_a_server_starts_though_its_tenant_has_all_that_it_may(start_server):
    server = start_server({"tenants": {"default": {"max_sandboxes": 1}}})
    box = server.create()
    box.write("kept", "yes")
    server.restart()
    assert box.read("kept") == b"yes"
    assert server.request("POST", "/v1/sandbox").status == 409
