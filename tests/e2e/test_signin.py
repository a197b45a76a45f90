"""Links and sessions, which a browser holds in place of a key."""

import concurrent.futures
import copy
import re
import time
from datetime import datetime

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import WAIT, eventually


def make_link(server, **fields):
    response = server.request("POST", "/v1/signin/links", fields)
    assert response.status == 200, response
    return response.json()


def redeem(server, token):
    return server.request("POST", "/v1/signin", key=token)


def session(server, secret=None):
    """The server as a new session sees it."""
    view = copy.copy(server)
    view.key = redeem(server, secret or server.key).json()["token"]
    return view


def works(server, token):
    return server.request("GET", "/v1/identity", key=token).status == 200


def terminal(server, sandbox, token, **options):
    url = f"ws://127.0.0.1:{server.port}{sandbox.path}/pty"
    return connect(url, subprotocols=["bothy", f"bearer.{token}"], proxy=None, **options)


def drain(socket):
    while True:
        socket.recv(WAIT)


def test_a_link_buys_one_session_and_nothing_else(server):
    token = make_link(server)["token"]
    assert not works(server, token)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: redeem(server, token), range(8)))
    assert sorted(answer.status for answer in answers) == [200] + [401] * 7
    (won,) = (answer.json()["token"] for answer in answers if answer.status == 200)
    assert server.request("GET", "/v1/identity", key=won).json() == server.get("/v1/identity")
    assert server.request("GET", "/v1/keys", key=won).status == 200


def test_a_link_expires(server):
    link = make_link(server, expires_s=1)
    end = datetime.fromisoformat(link["expires_at"]).timestamp()
    eventually(lambda: time.time() > end)
    assert redeem(server, link["token"]).status == 401


@pytest.mark.parametrize(
    "fields", [{"expires_s": 0}, {"expires_s": 86401}, {"expires_s": "1"}, {"expires": 5}]
)
def test_bad_links_are_refused(server, fields):
    response = server.request("POST", "/v1/signin/links", fields)
    assert response.status == 400
    assert "expires_s" in response.json()["error"]


def test_a_session_has_its_keys_rights_and_cannot_renew_itself(server, sandbox):
    acme = server.tenant("acme")
    mine = session(acme, make_link(acme)["token"])
    assert mine.get("/v1/identity") == {"tenant": "acme", "operator": False, "key_id": acme.key_id}
    assert mine.request("GET", sandbox.path).status == 404
    for route in ("/v1/keys", "/v1/signin", "/v1/signin/links"):
        assert mine.request("POST", route).status == 403
    assert acme.request("DELETE", "/v1/signin").status == 400


def test_revoking_a_key_ends_what_came_of_it(server):
    acme = server.tenant("acme")
    mine, link = session(acme), make_link(acme)
    assert server.request("DELETE", f"/v1/keys/{acme.key_id}").status == 204
    assert not works(server, mine.key)
    assert redeem(server, link["token"]).status == 401


def test_signing_out_cuts_that_sessions_terminals_alone(server, sandbox):
    mine, other = session(server), session(server)
    with terminal(server, sandbox, mine.key) as cut, terminal(server, sandbox, other.key) as kept:
        assert cut.subprotocol == "bothy"
        assert mine.request("DELETE", "/v1/signin").status == 204
        with pytest.raises(ConnectionClosed):
            drain(cut)
        assert kept.ping().wait(WAIT)
    with pytest.raises(InvalidStatus, match="401"):
        terminal(server, sandbox, mine.key)


def test_a_previews_page_cannot_use_a_token(server, sandbox):
    preview = sandbox.post("/ports", port=8000)["url"]
    link = make_link(server)["token"]
    asked = server.request("POST", "/v1/signin", key=link, headers={"Origin": preview})
    assert asked.status == 403
    with pytest.raises(InvalidStatus, match="403"):
        terminal(server, sandbox, session(server, link).key, origin=preview)


def test_a_key_keeps_its_newest_hundred_links(server):
    acme = server.tenant("acme")
    mine = session(acme)
    links = [make_link(acme)["token"] for _ in range(101)]
    assert [redeem(server, token).status for token in links[:2]] == [401, 200]
    assert works(server, mine.key)


def test_sessions_outlast_a_restart_but_not_their_time_or_the_servers_key(start_server):
    server = start_server()
    link = make_link(server)["token"]
    aged, mine = session(server), session(server, link)
    audit = server.request("GET", "/v1/audit").body
    assert b"by link" in audit
    assert server.stop() == 0
    kept = server.catalog_bytes()
    for token in (link, mine.key):
        assert token[-40:].encode() not in kept + audit + server.log.encode()
    with server.catalog() as catalog:
        catalog.execute(
            "UPDATE signins SET expires_ms = expires_ms - 12 * 3600 * 1000"
            " WHERE number = (SELECT min(number) FROM signins)"
        )
    server.start()
    assert (works(server, aged.key), works(server, mine.key)) == (False, True)
    assert redeem(server, link).status == 401
    server.env["BOTHY_API_KEY"] = "another-key-for-this-server"
    assert not works(server.restart(), mine.key)


def test_the_command_prints_a_link(server, bothy):
    done = bothy("console", "--expires", "60", env=server.client_env)
    origin, token = done.stdout.strip().split("/#link=")
    assert (origin, redeem(server, token).status) == (server.url, 200)


def test_serve_prints_a_link_only_if_asked_and_never_in_its_log(start_server):
    server = start_server()
    server.process.terminate()
    assert b"link" not in server.process.stdout.read()
    server.stop()
    server.prefix = ("sh", "-c", 'exec "$@" --console-link', "sh")
    server.start()
    said = b"".join(server.process.stdout.readline() for _ in range(2)).decode()
    origin, token = re.search(r"the console is at (\S+)/#link=(\S+)", said).groups()
    assert origin == server.url
    assert session(server, token).get("/v1/identity")["operator"]
    assert token not in server.log


def test_the_list_of_sandboxes_gives_details_without_waking_any(server):
    tenant = server.tenant("details")
    asleep, awake = tenant.create(), tenant.create()
    exposed = asleep.post("/ports", port=8000)
    asleep.post("/sleep")

    def listed():
        return {box["id"]: box for box in tenant.get("/v1/sandbox", details="true")["sandboxes"]}

    if awake.request("GET", "/metrics").status == 200:  # which takes cgroups
        assert listed()[awake.id]["use"]["memory_bytes"] > 0
    for _ in range(2):
        box = listed()[asleep.id]
        assert (box["state"], box["use"], box["ports"]) == ("sleeping", None, [exposed])
    assert "ports" not in tenant.get("/v1/sandbox")["sandboxes"][0]
    assert tenant.request("GET", "/v1/sandbox?details=maybe").status == 400
    asleep.delete()
    awake.delete()
