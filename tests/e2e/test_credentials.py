"""Every row of every route table, against each credential that it must refuse.

A kind of credential, or of thing that a path names, fails here until it is added below.
"""

import base64
import contextlib
import hashlib
import itertools
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest

import imaging
from agenting import create, start
from apping import furnish, start_app
from harness import ROOT, Server, declared_routes, fill_route
from mcp_support import Session, message
from repairing import make_task
from scripted import Refusal, Scripted
from workshop import Event, files_of

E2B_TABLES = "src/api/e2b/routes.c"
ROUTES = declared_routes() + declared_routes(E2B_TABLES)
KEYED = ("KEY", "KEY_OR_TOKEN", "KEY_OR_PASSWORD", "KEY_OR_LINK", "E2B_KEY")
OPEN = ("PUBLIC", "LAB_DOOR")
HASH = "a" * 64
# Enough for a route, by its last word, to get as far as looking for its thing.
BODIES = {
    **{word: {"tokens": 1} for word in ("top-up", ":run")},
    **{word: {"name": "mine"} for word in (":checkpoint", "image")},
    **dict.fromkeys((":image", "build"), imaging.tar_of({"Dockerfile": b"FROM host\n"})),
}
MAKING = (("PUT", ":run"), ("PUT", ":image"), ("POST", "build"))  # a namesake of one's own
QUERIES = {"refs": "service=git-upload-pack", **dict.fromkeys(("file", "dir", "path"), "path=/a")}


@dataclass
class Shown:
    """A credential as a request carries it."""

    headers: dict = field(default_factory=dict)
    query: str = ""


def post(server, path, body=None):
    response = server.request("POST", path, body)
    assert response.status in (200, 201, 202), response
    return response.json()


class Holder:
    """A tenant, with one credential of each kind."""

    def __init__(self, server, name):
        self.name, self.operator, self.api = name, server, server.tenant(name)
        self.session = post(self.api, "/v1/signin")["token"]
        self.link = post(self.api, "/v1/signin/links")["token"]
        self.box = post(self.api, "/sandboxes", {"templateID": "base", "timeout": 3600})
        self.volume = post(self.api, "/volumes", {"name": "data"})
        self.build = post(self.api, "/v3/templates", {"name": "plan"})["buildID"]
        upload = self.api.request("GET", f"/templates/plan/files/{HASH}").json()["url"]
        self.upload = urlsplit(upload).query
        self.browser = Event(server).enter()
        self.cookie = self.browser.cookie

    def revoke(self):
        assert self.browser.request("POST", "leave").status == 200
        for path in (f"/sandboxes/{self.box['sandboxID']}", f"/volumes/{self.volume['volumeID']}"):
            assert self.api.request("DELETE", path).status == 204
        assert self.operator.request("DELETE", f"/v1/keys/{self.api.key_id}").status == 204


def bearing(secret, access):
    """Every way in which that kind of route takes a key."""
    basic = base64.b64encode(f"x:{secret}".encode()).decode()
    besides = {
        "KEY": Shown({"Sec-WebSocket-Protocol": f"bothy, bearer.{secret}"}),
        "KEY_OR_TOKEN": Shown(query=f"token={secret}"),
        "KEY_OR_PASSWORD": Shown({"Authorization": f"Basic {basic}"}),
        "E2B_KEY": Shown({"X-API-Key": secret}),
    }
    return [Shown({"Authorization": f"Bearer {secret}"}), *filter(None, [besides.get(access)])]


def signed(method, token):
    text = f"/workspace/a:{'write' if method == 'POST' else 'read'}::{token}"
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return Shown(query=f"path=/workspace/a&signature=v1_{digest}")


def credentials(holder, method, access):
    """The holder's own, of the kind that a route declares."""
    if access in (*KEYED, "OPERATOR"):
        secrets = [holder.api.key, holder.session, *[holder.link][: access == "KEY_OR_LINK"]]
        return [each for secret in secrets for each in bearing(secret, access)]
    token = Shown({"X-Access-Token": holder.box["envdAccessToken"]})
    traffic = Shown({"E2B-Traffic-Access-Token": holder.box["trafficAccessToken"]})
    return {
        "LAB_COOKIE": [Shown({"Cookie": holder.cookie})],
        "E2B_ID": [Shown()],
        "E2B_TOKEN": [token],
        "E2B_SIGNED": [token, signed(method, holder.box["envdAccessToken"])],
        "E2B_EITHER_TOKEN": [token, traffic],
        "VOLUME_TOKEN": [Shown({"Authorization": f"Bearer {holder.volume['token']}"})],
        "UPLOAD_LINK": [Shown(query=holder.upload)],
    }[access]


def call(route, at, shown):
    """Shows a credential at the sandbox, volume or upload of the holder `at`."""
    method, pattern, access = route
    names = {"volume": at.volume["volumeID"], "owner": at.name, "hash": HASH}
    path = fill_route(re.sub(r":(volume|owner|hash)", lambda name: names[name[1]], pattern))
    headers = dict(shown.headers)
    if access.startswith("E2B_") and access != "E2B_KEY":
        port = 49999 if access == "E2B_EITHER_TOKEN" else 49983
        headers |= {"E2b-Sandbox-Id": at.box["sandboxID"], "E2b-Sandbox-Port": str(port)}
    return at.operator.request(method, f"{path}?{shown.query}", key=None, headers=headers).status


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(env=models.env)) as own:
        yield own.start()


@pytest.fixture(scope="module")
def owner(server):
    return Holder(server, "owner")


@pytest.fixture(scope="module")
def stranger(server):
    return Holder(server, "stranger")


def rows(wanted):
    return [route for route in ROUTES if wanted(route[2])]


def test_these_are_all_the_tables_and_all_the_kinds():
    tables = [
        path
        for path in (ROOT / "src").rglob("*.c")
        if re.search(r"struct route \w+\[\] =", path.read_text())
    ]
    assert sorted(tables) == [ROOT / E2B_TABLES, ROOT / "src/api/routes.c"]
    kinds = re.findall(r"^    ACCESS_(\w+)", (ROOT / "src/api/route.h").read_text(), re.MULTILINE)
    assert set(kinds) == {access for _, _, access in ROUTES}
    assert [path for _, path, _ in rows(lambda access: access in ("LAB_DOOR", "E2B_ID"))] == [
        "/lab/api/enter",
        "/lab/api/recover",
        "/health",
    ]


def test_each_route_refuses_a_missing_credential(owner):
    for route in rows(lambda access: access not in (*OPEN, "E2B_ID")):
        assert call(route, owner, Shown()) == 401, route


def test_each_route_refuses_a_credential_that_worked_until_it_was_revoked(server):
    gone = Holder(server, "gone")
    # An upload link is not revoked, but expires.
    revocable = rows(lambda access: access not in (*OPEN, "UPLOAD_LINK"))
    for access in {access for _, _, access in revocable}:
        of_kind = [route for route in revocable if route[2] == access]
        reading = min(of_kind, key=lambda route: route[0] != "GET")
        for shown in credentials(gone, reading[0], access)[
            : 1 if access == "KEY_OR_LINK" else None
        ]:
            assert call(reading, gone, shown) not in (401, 502), (reading, shown)
    gone.revoke()
    for route in revocable:
        is_inside = route[2].startswith("E2B_") and route[2] != "E2B_KEY"
        for shown in credentials(gone, route[0], route[2]):
            assert call(route, gone, shown) == (502 if is_inside else 401), (route, shown)


def test_an_upload_link_cannot_be_stretched(owner):
    (route,) = rows(lambda access: access == "UPLOAD_LINK")
    assert call(route, owner, Shown(query=owner.upload)) != 401
    for expires in ("expires=1", "expires=99999999999"):
        assert call(route, owner, Shown(query=re.sub(r"expires=\d+", expires, owner.upload))) == 401


def test_each_route_refuses_anothers_token_and_other_kinds(owner, stranger):
    kinds = {access for _, _, access in ROUTES} - {*OPEN, "E2B_ID"}
    tokens = (owner.box["envdAccessToken"], owner.volume["token"], owner.cookie.partition("=")[2])
    no_keys = itertools.cycle((*tokens, owner.link))
    for route in rows(lambda access: access in kinds):
        method, _, access = route
        if access == "OPERATOR":
            assert {call(route, owner, each) for each in credentials(owner, method, access)} == {
                403
            }
        if access in (*KEYED, "OPERATOR"):
            refused = bearing(tokens[0] if access == "KEY_OR_LINK" else next(no_keys), access)[:1]
        else:
            refused = bearing(owner.operator.key, "E2B_KEY") + bearing(owner.api.key, "E2B_KEY")
            # A cookie names no thing: it is its own workspace.
            refused += [] if access == "LAB_COOKIE" else credentials(stranger, method, access)
        for shown in refused:
            assert call(route, owner, shown) == 401, (route, shown)


@pytest.fixture
def things(owner, models, tmp_path):
    """The owner's, by the path that describes one."""
    api, box = owner.api, furnish(owner.api.create())
    start_app(box)
    post(api, "/v1/deploys", {"sandbox": box.id, "name": "shop"})
    imaging.imported(api, "private", imaging.tar_of({"a": b"private"}))
    assert api.request("PUT", "/v1/budget/runs/private", {"tokens": 1}).status == 200
    task = make_task(
        tmp_path / "t", {"m.py": "def f():\n    return 1\n"}, [{"args": [], "expect": 1}]
    )
    api.request("POST", "/v1/repairs", {"files": files_of(task)})
    model = models.always(lambda _: Refusal(400)).model
    plan = {"description": "Notes", "starter": "python", "browser": False}
    with start(api, "/v1/builds", model=model, **plan) as build, create(api, model=model) as agent:
        build.outcome()
        yield {
            "/sandboxes/:sandbox": owner.box["sandboxID"],
            "/v1/volumes/:volume": owner.volume["volumeID"],
            "/volumes/:volume": owner.volume["volumeID"],
            "/v1/budget/runs/:run": "private",
            "/v1/images/:image": "private",
            "/v1/checkpoints/:checkpoint": box.checkpoint(),
            "/v1/remotes/:remote": post(api, "/v1/remotes", {"name": "code"})["id"],
            "/v1/deploys/:deploy": "shop",
            "/v1/agents/:agent": agent.id,
            "/v1/builds/:agent": build.id,
            "/v1/repairs/:run": api.get("/v1/repairs")["repairs"][0]["id"],
            "/v2/templates/:template": "plan",
        }


def test_no_key_tells_anothers_thing_from_none_or_changes_it(server, owner, things):
    """test_tenants.py does so for the routes below /v1/sandbox."""
    names = things | {
        "/v2/sandboxes/:sandbox": owner.box["sandboxID"],
        "/templates/aliases/:template": "plan",
        "/templates/:template": "plan",
    }
    before = {path: owner.api.get(re.sub(r":\w+", name, path)) for path, name in things.items()}
    key = server.tenant("nosy")

    def seen(method, pattern, name):
        path = re.sub(r":\w+", name, pattern, count=1)
        path = fill_route(path.replace(":build", owner.build).replace(":hash", HASH))
        word = pattern.rpartition("/")[2]
        body = None if method == "GET" else BODIES.get(word, {})
        response = key.request(method, f"{path}?{QUERIES.get(word, '')}", body)
        if (method, word) in MAKING:
            assert key.request("DELETE", path.removesuffix("/build")).status == 204
        return response.status, re.sub(rf"{name}|[a-z2-7]{{26}}|\d+", "", response.body.decode())

    for method, pattern, _ in rows(lambda access: access in KEYED):
        start_of = re.match(r".*?:\w+", pattern)
        if not start_of or start_of[0] in ("/v1/sandbox/:sandbox", "/secrets/:secret"):
            continue
        name = names[start_of[0]]
        outcome = seen(method, pattern, name)
        assert outcome == seen(method, pattern, "z" * (len(name) - 1) + "a"), (method, pattern)
        makes = (method, pattern.rpartition("/")[2]) in MAKING
        assert outcome[0] in ((200,) if makes else (404, 501)), (method, pattern, outcome)
    assert before == {
        path: owner.api.get(re.sub(r":\w+", name, path)) for path, name in things.items()
    }


def test_a_session_of_mcp_is_its_tenants_own(owner, stranger):
    session = Session(owner.api)
    for method, pattern, _ in ROUTES:
        if pattern == "/mcp":
            ping = message("ping", 1) if method == "POST" else None
            response = stranger.api.request(method, pattern, ping, headers=session.headers)
            assert response.status in (404, 405), method
    assert session.close() == 204
