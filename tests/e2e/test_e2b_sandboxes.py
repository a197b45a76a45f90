"""E2B's control plane and ports, and what the engine has for them."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler

import e2b
import pytest

from e2b_support import pointed_at, run_node_tests
from harness import Sandbox, declared_routes, eventually, fill_route, needs_root
from world import OTHER_PUBLIC

ROUTES = declared_routes("src/api/e2b/routes.c")
BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
ECHO_HEADERS = """python -c '
from http.server import *
class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(bytes(self.headers))
HTTPServer(("", 8000), Echo).serve_forever()'"""


def sh(box, script):
    return box.commands.run(script).stdout.strip()


def seconds_left(box):
    return (box.get_info().end_at - datetime.now(timezone.utc)).total_seconds()


def visit(server, host, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.request("GET", "/", key=None, headers={"Host": host, **headers})


def pages(paginator, field="sandbox_id"):
    found = []
    while paginator.has_next:
        found.append([getattr(each, field) for each in paginator.next_items()])
    return found


def test_javascript(e2b_server):
    run_node_tests(e2b_server, "e2b_sandboxes.mjs")


def test_a_life(sdk):
    box = sdk.Sandbox.create(timeout=100, metadata={"k": "v"}, envs={"A": "1"})
    info = sdk.Sandbox.get_info(box.sandbox_id)
    assert (info.template_id, info.state, info.metadata) == ("base", "running", {"k": "v"})
    assert info.end_at - info.started_at == timedelta(seconds=100)
    assert info.lifecycle == {"on_timeout": "kill", "auto_resume": False, "paused_retention": None}
    seen = sh(
        box, "echo $PWD $A $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID; python -c 'print(7)'"
    )
    assert seen == f"/home/user 1 true {box.sandbox_id} base\n7"

    assert sdk.Sandbox.connect(box.sandbox_id, timeout=10).get_info().end_at == info.end_at
    box.connect(timeout=1000)
    assert 900 < seconds_left(box) <= 1000
    box.set_timeout(200)
    assert 100 < seconds_left(box) <= 200

    (sample, *_) = box.get_metrics()
    assert 0 < sample.mem_used < sample.mem_total == info.memory_mb << 20
    assert box.get_metrics(end=info.started_at - timedelta(hours=1)) == []

    assert [box.is_running(), box.kill(), box.is_running(), box.kill()] == [
        True,
        True,
        False,
        False,
    ]
    for gone in (box.sandbox_id, "no-such-sandbox"):
        for name in ("get_info", "connect", "pause", "get_metrics", "create_snapshot", "fork"):
            with pytest.raises(e2b.SandboxNotFoundException):
                getattr(sdk.Sandbox, name)(gone)


def test_pause_keeps_processes_unless_told_not_to(sdk):
    box = sdk.Sandbox.create()
    boot = sh(box, f"echo kept > f; {BOOT_ID}")
    sleeper = box.commands.run("sleep 100", background=True)
    assert [box.pause(), box.pause(), box.is_running()] == [True, False, False]
    with pytest.raises(e2b.TimeoutException):
        sleeper.wait()
    assert sdk.server.request("GET", f"/v1/sandbox/{box.sandbox_id}/running").status == 409
    assert (box.get_info().state, box.get_info().paused_expires_at) == ("paused", None)
    box.set_paused_retention(3600)
    assert box.get_info().paused_expires_at - box.get_info().end_at == timedelta(hours=1)
    box.connect(timeout=100)
    assert 0 < seconds_left(box) <= 100
    assert sh(box, f"kill -0 {sleeper.pid} && {BOOT_ID}") == boot

    boots = {boot}
    for pausing, resuming in (({}, {"on_resume": "reboot"}), ({"mode": "filesystem"}, {})):
        box.beta_pause() if not pausing else box.pause(**pausing)
        boots.add(sh(box.connect(**resuming), BOOT_ID))
        assert (box.commands.list(), sh(box, "cat f")) == ([], "kept")
    assert len(boots) == 3
    box.kill()


def test_timeouts(e2b_server):
    def create(**lifecycle):
        return e2b.Sandbox.create(timeout=1, lifecycle=lifecycle)

    killed, paused, resuming = (
        create(),
        create(on_timeout="pause"),
        create(on_timeout="pause", auto_resume=True),
    )
    native = e2b_server.create(timeout_s=1, on_timeout="pause_files", auto_resume=False)
    for _ in range(2):  # paused again, and not killed
        eventually(lambda: paused.get_info().state == "paused")
        assert not paused.is_running()
        paused.connect(timeout=1)
    eventually(lambda: not killed.is_running() and resuming.get_info().state == "paused")
    assert not killed.kill()
    assert (sh(resuming, "echo up"), seconds_left(resuming) > 200) == ("up", True)

    eventually(lambda: e2b_server.get(native.path)["processes_lost"])
    shown = e2b_server.get(native.path)
    assert [shown[name] for name in ("state", "processes_lost", "expires_at")] == [
        "paused",
        True,
        None,
    ]
    assert native.request("POST", "/exec", {"argv": ["true"]}).json()["code"] == "sandbox_paused"
    native.post("/extend", timeout_s=100)
    assert native.post("/resume")["expires_at"] > shown["created_at"]
    assert native.exec("true").code == 0


def test_metrics_see_work(e2b_server):
    box = e2b_server.create()
    hog = "a = bytearray(b'x') * (40 << 20); open('up', 'w')\nwhile True: pass"
    box.request("POST", "/processes", {"argv": ["timeout", "60", "python3", "-c", hog]})
    eventually(lambda: box.exec("test", "-e", "up").code == 0)
    eventually(lambda: e2b_server.get(f"{box.path}/metrics")["samples"][-1]["cpus"] > 0)
    assert e2b_server.get(f"{box.path}/metrics")["samples"][-1]["memory_bytes"] > 40 << 20
    box.delete()


def test_list(sdk):
    label = {"a b&%": f"é=+ %20{sdk.is_async}"}
    a, b, c = (
        sdk.Sandbox.create(name, metadata=label) for name in ("base", "base", "code-interpreter-v1")
    )
    b.pause()

    def listed(limit=None, order=None, **query):
        return pages(sdk.Sandbox.list(e2b.SandboxQuery(label, **query), limit=limit, order=order))

    assert listed(2) == [[c.sandbox_id, b.sandbox_id], [a.sandbox_id]]
    assert listed(1, "asc") == [[a.sandbox_id], [b.sandbox_id], [c.sandbox_id]]
    assert listed(state=[e2b.SandboxState.PAUSED]) == [[b.sandbox_id]]
    assert listed(state=[e2b.SandboxState.RUNNING]) == [[c.sandbox_id, a.sandbox_id]]
    assert listed(state=list(e2b.SandboxState), template="base") == [[b.sandbox_id, a.sandbox_id]]
    since = c.get_info().started_at.astimezone(timezone(timedelta(hours=-3)))
    assert listed(started_after=since) == [[c.sandbox_id]]
    assert [each.kill() for each in (a, b, c)] == [True] * 3
    assert listed() == [[]]


def test_routes_of_older_clients(e2b_server):
    box, paused = (e2b.Sandbox.create(timeout=100, metadata={"age": "old"}) for _ in range(2))
    paused.pause()

    def post(which, route, **body):
        return e2b_server.request("POST", f"/sandboxes/{which.sandbox_id}/{route}", body).status

    listed = e2b_server.get("/sandboxes", metadata="age=old")
    assert [each["sandboxID"] for each in listed] == [box.sandbox_id]
    end = box.get_info().end_at
    assert (post(box, "refreshes"), box.get_info().end_at) == (204, end)
    assert (post(box, "refreshes", duration=900), seconds_left(box) > 800) == (204, True)
    assert [post(paused, "refreshes"), post(box, "resume")] == [404, 409]
    assert (post(paused, "resume", timeout=60), sh(paused, "echo up")) == (201, "up")

    total, ids = box.get_info().memory_mb << 20, f"{box.sandbox_id},unknown"
    latest = e2b_server.get("/sandboxes/metrics", sandbox_ids=ids)["sandboxes"]
    assert {name: each["memTotal"] for name, each in latest.items()} == {box.sandbox_id: total}
    assert e2b_server.tenant("nosy").get("/sandboxes/metrics", sandbox_ids=ids) == {"sandboxes": {}}
    headers = box.connection_config.sandbox_headers
    own = e2b_server.request("GET", "/metrics", key=None, headers=headers).json()
    assert 0 < own["mem_used"] < own["mem_total"] == total
    assert (box.kill(), paused.kill()) == (True, True)


@pytest.mark.concurrent
def test_overlapping_retries_make_one_sandbox(e2b_server):
    def create(_):
        body, headers = {"metadata": {"try": "again"}}, {"Idempotency-Key": "overlap"}
        return e2b_server.request("POST", "/v2/sandboxes", body, headers=headers).json()

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(create, range(4))
    assert others == [first] * 3
    listed = e2b_server.get("/sandboxes", metadata="try=again")
    assert [each["sandboxID"] for each in listed] == [first["sandboxID"]]
    assert e2b.Sandbox.kill(first["sandboxID"])


@needs_root
def test_clearing_the_rules_gives_the_servers_default(start_server):
    server = start_server({"network": {"default": "none"}})
    with pointed_at(server), e2b.Sandbox.create(network={"deny_out": [OTHER_PUBLIC]}) as box:
        assert box.get_info().allow_internet_access
        box.update_network({})
        assert not box.get_info().allow_internet_access


def test_snapshots_and_forks(sdk):
    box = sdk.Sandbox.create(envs={"A": "1"}, metadata={"k": "v"})
    sh(box, "echo one > f")
    plain, named = box.create_snapshot(), box.create_snapshot("mine")
    assert (plain.names, named.names) == ([], ["default/mine:default"])
    sh(box, "echo two > f")
    assert box.create_snapshot("mine") == named
    assert pages(box.list_snapshots(limit=1), "snapshot_id") == [
        [named.snapshot_id],
        [plain.snapshot_id],
    ]
    assert sdk.Sandbox.list_snapshots(name="mine").next_items() == [named]
    copies = box.fork(count=2)
    assert copies[0].get_info().metadata == {"k": "v"}
    box.kill()
    copies += [sdk.Sandbox.create(each, envs={"B": "2"}) for each in ("mine", plain.snapshot_id)]
    assert [sh(each, "echo $A$B $(cat f)") for each in copies] == [
        "1 two",
        "1 two",
        "12 two",
        "12 one",
    ]
    assert [sdk.Sandbox.delete_snapshot(each.snapshot_id) for each in (plain, named, named)] == [
        True,
        True,
        False,
    ]
    with pytest.raises(e2b.SandboxException, match="404"):
        sdk.Sandbox.create("mine")
    for each in copies:
        each.kill()


def test_a_tenants_image_comes_before_the_host(e2b_server):
    owner = e2b_server.tenant("own-base")
    source = owner.create()
    source.write("mark", "mine")
    made = owner.request("POST", f"/v1/checkpoints/{source.checkpoint()}/image", {"name": "base"})
    assert made.status == 200, made
    source.delete()
    with pointed_at(owner), e2b.Sandbox.create() as box:
        assert sh(box, "cat /workspace/mark") == "mine"


@needs_root
def test_network_rules(sdk, world):
    class Fine(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with (
        world.http(Fine, "in.e2b.test", port=80),
        world.http(Fine, "out.e2b.test", address=OTHER_PUBLIC, port=80),
    ):
        fetch = "for h in in out; do curl -sf $h.e2b.test >/dev/null && echo $h; done; true"
        rules = {"allow_out": ["in.e2b.test"], "deny_out": [e2b.ALL_TRAFFIC]}
        box = sdk.Sandbox.create(network=rules)
        assert (sh(box, fetch), box.get_info().network) == (
            "in",
            {**rules, "allow_public_traffic": True},
        )
        box.update_network({"deny_out": [OTHER_PUBLIC]})
        assert sh(box, fetch) == "in"
        box.update_network({"allow_internet_access": False})
        assert (sh(box, fetch), box.get_info().allow_internet_access) == ("", False)
        box.update_network(
            {"rules": {"in.e2b.test": [{"transform": {"headers": {"X-Stage": "a"}}}]}}
        )
        assert sh(box, fetch) == "in\nout"
        shown = sdk.server.get(f"/v1/sandbox/{box.sandbox_id}")["header_rules"]
        assert shown["in.e2b.test"]["headers"] == ["X-Stage"]
        assert box.get_info().network["rules"] == {
            "in.e2b.test": [{"transform": {"headers": {"X-Stage": "[redacted]"}}}]
        }
    box.kill()


def test_ports(e2b_server):
    public = e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    private = e2b.Sandbox.create(
        network={"allow_public_traffic": False, "mask_request_host": "in:${PORT}"}
    )
    host, hidden = public.get_host(8000), private.get_host(8000)
    assert host == f"8000-{public.sandbox_id}.localhost:{e2b_server.port}"
    assert (
        visit(e2b_server, host).json()["message"] == "The sandbox is running but port is not open"
    )
    for box in (public, private):
        box.commands.run(ECHO_HEADERS, background=True)
    token = {"E2B_Traffic_Access_Token": private.traffic_access_token}
    eventually(
        lambda: visit(e2b_server, host).status == visit(e2b_server, hidden, **token).status == 200
    )
    public.pause()
    assert f"host: {host}\n" in visit(e2b_server, host).body.decode().lower()
    by_headers = {"E2b_Sandbox_Id": private.sandbox_id, "E2b_Sandbox_Port": "8000"}
    seen = visit(e2b_server, "api", **by_headers, **token).body.decode().lower()
    assert ("host: in:8000\n" in seen, private.traffic_access_token in seen) == (True, False)
    assert visit(e2b_server, hidden).status == visit(e2b_server, "api", **by_headers).status == 403

    native = Sandbox(e2b_server, public.sandbox_id).fork()
    assert (
        visit(e2b_server, f"8000-{native.id}.localhost").json()["message"]
        == "The sandbox was not found"
    )
    adopted = e2b.Sandbox.connect(native.id)
    assert (sh(adopted, "echo hi"), visit(e2b_server, adopted.get_host(8000)).status) == ("hi", 403)

    private.pause()
    absent = {"code": 502, "message": "The sandbox was not found", "sandboxId": private.sandbox_id}
    assert visit(e2b_server, hidden, **token).json() == absent


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"templateID": "missing"}, 404),
        ({"timeout": -1}, 400),
        ({"autoPauseMemory": False}, 400),
        ({"memoryMB": 1 << 30}, 400),
        ({"network": {"egressProxy": {"address": "proxy.test:1080"}}}, 400),
        ({"network": {"httpsPorts": [443]}}, 400),
        ({"network": {"exposeLocalhostPorts": False}}, 400),
        ({"network": {"denyOut": ["not a place"]}}, 400),
        ({"network": {"maskRequestHost": "a\r\nb"}}, 400),
        ({"network": {"rules": {"*.a.test": [{"transform": {"headers": {"A": "b"}}}]}}}, 400),
        ({"mcp": {}}, 501),
        ({"iam": {"tokens": {"a": {}}}}, 501),
    ],
)
def test_what_cannot_be_done_is_refused(e2b_server, body, status):
    response = e2b_server.request("POST", "/v2/sandboxes", body)
    assert (response.status, response.json()["code"]) == (status, status)


def test_credentials_and_tenants(e2b_server):
    box, stranger = e2b.Sandbox.create(), e2b_server.tenant("stranger")
    snapshot = box.create_snapshot("private")
    for method, pattern, access in ROUTES:
        path = fill_route(pattern, box.sandbox_id)
        if access == "E2B_KEY":
            assert e2b_server.request(method, path, key=None).json()["code"] == 401, path
            if ":sandbox" in pattern:
                assert stranger.request(method, path).status in (404, 501), path
        elif access in ("E2B_TOKEN", "E2B_SIGNED", "E2B_EITHER_TOKEN"):
            port = "49999" if re.match("/(execute|contexts)", path) else "49983"
            headers = {
                "E2b-Sandbox-Id": box.sandbox_id,
                "E2b-Sandbox-Port": port,
                "X-Access-Token": "0" * 48,
            }
            assert e2b_server.request(method, path, headers=headers).status == 401, path
    assert stranger.get("/v2/sandboxes") == stranger.get("/snapshots") == []
    assert (
        stranger.request("POST", "/sandboxes", {"templateID": snapshot.snapshot_id}).status == 404
    )
    assert e2b_server.request("GET", "/secrets").status == 501
    assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_browsers_may_call_it_and_not_the_native_api(e2b_server):
    def preflight(path):
        asked = {"Origin": "https://app.test", "Access-Control-Request-Method": "POST"}
        response = e2b_server.request("OPTIONS", path, key=None, headers=asked)
        return response.headers["Access-Control-Allow-Origin"]

    assert [*map(preflight, ("/v2/sandboxes", "/process.Process/Start", "/v1/sandbox"))] == [
        "*",
        "*",
        None,
    ]
    listed = e2b_server.request("GET", "/v2/sandboxes", headers={"Origin": "https://app.test"})
    assert listed.headers["Access-Control-Expose-Headers"] == "*"


def test_tokens_and_pauses_outlast_the_server(start_server):
    server = start_server()
    with pointed_at(server):
        box = e2b.Sandbox.create(idempotency_key="once")
        server.sandboxes.add(box.sandbox_id)
        box.pause()
    with pointed_at(server.restart()):
        assert e2b.Sandbox.create(idempotency_key="once").sandbox_id == box.sandbox_id
        assert e2b.Sandbox.get_info(box.sandbox_id).state == "paused"
        again = e2b.Sandbox.connect(box.sandbox_id)
        assert (again.traffic_access_token, again._envd_access_token) == (
            box.traffic_access_token,
            box._envd_access_token,
        )


def test_env_prints_what_each_client_needs(bothy):
    env = {"BOTHY_URL": "http://127.0.0.1:1", "BOTHY_API_KEY": "it's$x"}
    script = (
        bothy("env", "e2b", env=env).stdout + 'echo "$E2B_SANDBOX_URL $E2B_API_KEY $BOTHY_MCP_URL"'
    )
    assert (
        subprocess.check_output(["sh", "-c", script], text=True) == "http://127.0.0.1:1 it's$x \n"
    )
    assert (
        json.loads(bothy("env", "--json", env=env).stdout)["BOTHY_MCP_URL"]
        == "http://127.0.0.1:1/mcp"
    )
    assert bothy("env", "other", env=env).returncode == 2
