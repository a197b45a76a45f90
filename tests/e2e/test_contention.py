"""Clients that get in each other's way, making random calls on the same few things.

Most refusals are fair here, so this asks only for no 500, no crash and a clean end. It is there
to give ThreadSanitizer something to see.
"""

import contextlib
import json
import random
import struct
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from http.client import IncompleteRead
from string import Template

import pytest

import host
import registries
import scripted
from harness import Server, eventually, needs_root, slow
from mcp_support import ACCEPT, HELLO, message, tool

pytestmark = [needs_root, slow, pytest.mark.concurrent]

CLIENTS, ROUNDS = 8, 2
ECHO = "echo.contention.test"
S, A = "/v1/sandbox/shared", "/v1/agents/shared"

# `keeps` names members or headers of the answer, for other calls to use as $NAME.
Call = namedtuple("Call", "line body keeps headers", defaults=(None, {}, {}))


def sh(script):
    return Call(f"POST {S}/exec", {"command": script}, headers={"Bothy-Lazy-Start": "false"})


def gets(*paths):
    return [Call(f"GET {path}") for path in paths]


def made(**fields):
    """These come several times, so that the sandbox is mostly there."""
    return 4 * [Call("POST /v1/sandbox", {"name": "shared", "idle_s": 1, **fields}, {"box": "id"})]


def curl(*args):
    return sh(f"curl -fsSm 20 {' '.join(args)}")


PAUSE, RESUME = (Call(f"POST {S}/{what}", {}) for what in ("pause", "resume"))
UPHEAVALS = [
    *gets(S, "/v1/sandbox", "/metrics", "/v1/metrics", "/v1/usage", "/v1/audit"),
    PAUSE,
    RESUME,
    Call(f"POST {S}/sleep", {"force": True}),
    Call(f"POST {S}/checkpoints", {}, {"checkpoint": "id"}),
    Call(f"POST {S}/restore", {"checkpoint": "$checkpoint"}),
    Call(f"DELETE {S}"),
]

ENGINE = [
    Call("POST /v1/volumes", {"name": "v"}),
    *made(volumes={"/mnt/v": "v"}),
    *3 * [sh("echo $RANDOM | tee a /mnt/v/a")],
    Call(f"PUT {S}/file/workspace/b", "b"),
    Call(f"POST {S}/tools/grep", {"pattern": "b"}),
    Call(f"POST {S}/persist"),
    Call(f"POST {S}/processes", {"argv": ["sleep", "60"]}, {"process": "id"}),
    Call(f"POST {S}/extend", {"timeout_s": 600}),
    Call(f"POST {S}/checkpoints", {}, {"own": "id"}),
    *gets(f"{S}/processes", f"{S}/metrics", f"{S}/diff?from=$own", "/v1/checkpoints/$own/export"),
    Call(f"DELETE {S}/processes/$process"),
    Call("PUT /v1/volumes/v/file?path=b&force=true", "b"),
    *gets("/v1/volumes/v", "/v1/pool/stats"),
    Call("POST /v1/checkpoints/$own/image", {"name": "saved"}),
    Call("POST /v1/sandbox", {"image": "saved", "timeout_s": 1}),
    Call("POST /v1/sandbox", {"timeout_s": 1}),
    Call(f"POST {S}/fork", {"timeout_s": 1}),
    Call("DELETE /v1/checkpoints/$own"),
    Call("POST /v1/pool/shutdown-prewarmed"),
    Call("POST /v1/pool/prime"),
    Call("POST /v1/keys", {"tenant": "other"}, {"key": "key", "key_id": "id"}),
    Call("GET /v1/sandbox", headers={"Authorization": "Bearer $key"}),
    Call("DELETE /v1/keys/$key_id"),
    *(Call(f"POST /v1/{what}") for what in ("gc", "fsck", "backup")),
    *UPHEAVALS,
]

RULES = {"header_rules": {ECHO: {"headers": {"X-Token": "a-token-of-some-length"}}}}
ASK = """-H 'Content-Type: application/json' -d '{"model":"m","messages":[]}'"""
WAY_OUT = [
    *made(services=["echo", "gpt"], budget={"tokens": 10**9}, **RULES),
    *3 * [curl("-Z", f"'https://{ECHO}/[1-4]'")],
    *2 * [curl("-Z", '"$BOTHY_SERVICE_ECHO_URL/[1-4]"')],
    *2 * [curl("-Z", ASK, *3 * ["$OPENAI_BASE_URL/chat/completions"])],
    Call(f"POST {S}/budget/top-up", {"tokens": 1000}),
    *gets(f"{S}/network", f"{S}/budget", "/v1/budget"),
    *(Call(f"PUT {S}/header-rules", body) for body in ({"header_rules": {}}, RULES)),
    *(Call(f"PUT {S}/services", {"services": names}) for names in ([], ["echo", "gpt"])),
    *(Call(f"PUT {S}/network", {"network": to}) for to in ("none", {"allow": [ECHO]}, "public")),
    *UPHEAVALS,
]

APP = {"command": "exec busybox httpd -f -p 8000", "port": 8000}
WAY_IN = [
    *made(),
    sh("echo hello >index.html"),
    *2 * [Call(f"POST {S}/ports", {"port": 8000}, {"host": "hostname"})],
    Call(f"POST {S}/apps", {"name": "web", "wait": True, **APP}),
    *6 * [Call("GET /", headers={"Host": "$host"})],
    *2 * [Call("POST /v1/deploys", {"sandbox": "$box", "name": "shop", **APP})],
    *6 * [Call("GET /", headers={"Host": "shop.localhost"})],
    Call("POST /v1/deploys/shop/rollback"),
    *gets("/v1/deploys/shop", "/v1/deploys/shop/logs", f"{S}/ports", f"{S}/apps"),
    *gets(f"{S}/apps/web/logs", f"{S}/apps/web/errors"),
    *(Call(f"POST {S}/apps/web/{what}") for what in ("stop", "restart")),
    Call(f"POST {S}/tunnel/8000", {}),
    Call(f"DELETE {S}/apps/web"),
    Call(f"DELETE {S}/ports/8000"),
    Call("DELETE /v1/deploys/shop"),
    *UPHEAVALS,
]

AGENTS = [
    *made(),
    *3 * [Call("POST /v1/agents", {"name": "shared", "model": "openai/m", "sandbox": "$box"})],
    *3 * [Call(f"POST {A}/messages", {"text": "Go.", "wait": True})],
    Call(f"POST {A}/messages", {"text": "Go."}),
    *gets(f"{A}/events?turn=3", A, "/v1/agents", f"{A}/messages", f"{A}/diff"),
    Call(f"PATCH {A}", {"model": "openai/m"}),
    Call(f"POST {A}/stop"),
    Call(f"POST {A}/clear"),
    Call(f"DELETE {A}"),
    *UPHEAVALS,
]

MCP = {**ACCEPT, "Mcp-Session-Id": "$session"}
PROTOCOLS = [
    *made(),
    *2 * [Call("POST /mcp", message("initialize", 1, **HELLO), {"session": "Mcp-Session-Id"})],
    *(Call("POST /mcp", tool("exec", n, command="echo hi"), headers=MCP) for n in (1, 2, 3)),
    Call("POST /mcp", message("notifications/cancelled", requestId=1), headers=MCP),
    Call("DELETE /mcp", headers=MCP),
    Call(f"POST {S}/code/contexts", {"language": "bash"}, {"context": "id"}),
    *3 * [Call(f"POST {S}/code", {"code": "echo hi", "context": "$context"})],
    Call(f"POST {S}/code/contexts/$context/restart"),
    Call(f"DELETE {S}/code/contexts/$context"),
    *UPHEAVALS,
]

E = "/sandboxes/$e2b"
OWNER = {"X-API-Key": "$operator"}
ENVD = {"E2b-Sandbox-Id": "$e2b", "E2b-Sandbox-Port": "49983", "X-Access-Token": "$token"}
START = json.dumps({"process": {"cmd": "true"}}).encode()
FILES = "POST /filesystem.Filesystem"
E2B = [
    Call("POST /v2/sandboxes", {"timeout": 600}, {"e2b": "sandboxID", "token": "envdAccessToken"}),
    *3 * [Call("POST /process.Process/Start", struct.pack(">BI", 0, len(START)) + START, {}, ENVD)],
    Call("POST /process.Process/List", {}, {}, ENVD),
    Call(f"{FILES}/CreateWatcher", {"path": "/tmp"}, {"watcher": "watcherId"}, ENVD),
    Call("POST /files?path=/tmp/a", "a", {}, {**ENVD, "Content-Type": "application/octet-stream"}),
    *2 * [Call(f"{FILES}/GetWatcherEvents", {"watcherId": "$watcher"}, {}, ENVD)],
    Call(f"{FILES}/RemoveWatcher", {"watcherId": "$watcher"}, {}, ENVD),
    *(Call(f"GET {path}", headers=OWNER) for path in (E, f"{E}/metrics", "/v2/sandboxes")),
    Call(f"POST {E}/timeout", {"timeout": 600}, {}, OWNER),
    Call(f"POST {E}/snapshots", {}, {}, OWNER),
    Call(f"POST {E}/pause", None, {}, OWNER),
    *3 * [Call(f"POST {E}/connect", {"timeout": 600}, {}, OWNER)],
    Call(f"DELETE {E}", None, {}, OWNER),
]

TABLES = {
    "engine": ENGINE,
    "way_out": WAY_OUT,
    "way_in": WAY_IN,
    "agents": AGENTS,
    "protocols": PROTOCOLS,
    "e2b": E2B,
}


def model(seen):
    if seen.results:
        return "Done."
    return scripted.Reply(calls=[scripted.call("exec", command=f"date >>{n}") for n in "ab"])


def answer(self):
    body = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    self.reply(200, json.dumps(body).encode(), {"Content-Type": "application/json"})


@pytest.fixture
def server(world):
    with (
        world.http(registries.handler(answer), ECHO, port=443, tls=True),
        scripted.Scripted() as models,
    ):
        models.always(model, name="m")
        service = {"upstream": f"https://{ECHO}", "secret": "the-operators-secret"}
        settings = {
            "warm_pool": 2,
            "network": {"authorities": [str(world.authority)]},
            "services": {"echo": service, "gpt": {**service, "kind": "openai", "models": ["m"]}},
        }
        with contextlib.closing(Server(settings, models.env)) as made:
            yield made.start()


def filled(value, known):
    if isinstance(value, dict):
        return {name: filled(each, known) for name, each in value.items()}
    return Template(value).safe_substitute(known) if isinstance(value, str) else value


def make(server, call, known):
    method, path = filled(call.line, known).split()
    body, headers = filled(call.body, known), filled(call.headers, known)
    try:
        response = server.request(method, path, body, headers=headers)
    except (ConnectionResetError, IncompleteRead):  # as a revoked preview and a paused envd do
        assert {"Host", "E2b-Sandbox-Id"} & set(headers), call
        return None
    assert response.status != 500, (call, response)
    for name, member in call.keeps.items() if response.status < 300 else ():
        known[name] = response.headers[member] or response.json()[member]
    return response


@pytest.mark.parametrize("calls", TABLES.values(), ids=TABLES)
def test_calls_on_the_same_things(server, calls):
    known = {"operator": server.key}
    for call in calls:  # in order, each must work
        response = make(server, call, known)
        assert response.status < 300, (call, response)
        assert "/exec" not in call.line or b'"exit_code":0' in response.body, (call, response)

    def client(seed):
        for call in random.Random(seed).choices(calls, k=ROUNDS * len(calls)):
            make(server, call, known)
            if call is PAUSE:  # or commands under way could wait for ever
                make(server, RESUME, known)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))

    assert server.request("POST", "/v1/fsck").json()["ok"]
    for path in (A, "/v1/deploys/shop"):
        assert server.request("DELETE", path).status in (200, 204, 404)
    server.request("POST", "/v1/pool/shutdown-prewarmed")
    for each in server.get("/v1/sandbox", limit=1000)["sandboxes"]:
        server.delete(each["id"])
    eventually(lambda: host.awake(server) == {})
