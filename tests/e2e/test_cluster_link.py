"""Any node gives the answer that one machine would: forwarding, placement, and a lost owner."""

import contextlib
import copy
import http.client
import random
import re
import secrets
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clustering import CALM_LEASE_S, Cluster
from e2b_support import pointed_at
from harness import WAIT, Sandbox, collect, declared_routes, events, eventually, fill_route, slow
from mcp_support import Session, message, tool
from previewing import Visitor, read_until, start_app
from terminals import Terminal
from testbed.site import NODE_PORT

GIT = "git -c user.name=a -c user.email=a@example.com"


@pytest.fixture
def nodes(cluster):
    """The three, as a tenant of the test's own sees them."""
    tenant = cluster.nodes[0].tenant(f"link{secrets.token_hex(4)}")
    views = [with_key(node, tenant.key) for node in cluster.nodes]
    views[0].key_id = tenant.key_id
    yield views
    for each in tenant.request("GET", "/v1/sandbox").json().get("sandboxes", []):
        tenant.delete(each["id"])


def with_key(node, key):
    view = copy.copy(node)
    view.key, view.sandboxes = key, set()
    return view


def node_of(server, sandbox_id):
    return server.request("GET", f"/v1/sandbox/{sandbox_id}").headers["Bothy-Node"]


@contextlib.contextmanager
def sleeper(sandbox):
    """Yields the rest of the events of a command that has begun, and will not end."""
    body = {"argv": ["sh", "-c", "echo begun; exec sleep 600"]}
    with sandbox.server.stream("POST", f"{sandbox.path}/exec", body) as response:
        assert next(events(response)) == ("stdout", b"begun\n")
        yield response


def is_cut(response):
    try:
        response.read()
    except (http.client.IncompleteRead, ConnectionResetError):
        return True
    return False


def test_every_route_of_a_sandbox_is_answered_as_its_owner_would(nodes):
    a, b, _ = nodes
    box = a.create_here()
    routes = declared_routes() + declared_routes("src/api/e2b/routes.c")
    routes = [(method, pattern) for method, pattern, _ in routes if ":sandbox" in pattern]
    others = ("/pause", "/fork", "/tools/watch", ":sandbox/snapshots")
    assert len(routes) > 90
    for method, pattern in routes:
        if pattern.endswith(others) or (method, pattern[-8:]) == ("DELETE", ":sandbox"):
            continue
        path = fill_route(pattern, box.id)
        body = None if method in ("GET", "DELETE") else {}
        far, near = (node.request(method, path, body) for node in (b, a))
        if (method, pattern[-5:]) != ("DELETE", ":port"):
            assert far.status == near.status, (method, pattern, far, near)
        assert far.status != 503, (method, pattern, far)
        assert far.status >= 400 or far.headers.get_all("Bothy-Node") == [a.name], (method, pattern)
    b.delete(box.id)
    assert [node.request("GET", box.path).status for node in nodes] == [404] * 3


def test_bodies_streams_and_terminals_go_through(nodes):
    a, b, c = nodes
    box = b.view(a.create_here())
    data = random.Random(1).randbytes(3 << 20)
    box.write("whole", data)
    assert c.view(box).request("PUT", "/file/workspace/chunks", iter([data, b"end"])).status == 200
    assert (box.read("whole"), box.read("chunks")) == (data, data + b"end")
    # Unlike those, this body has been read by the time that the sandbox is looked for.
    fresh = c.view(a.create_here())
    assert fresh.exec("wc", "-c", stdin="x" * 700_000).text == "700000\n"
    with Terminal(box) as terminal:
        terminal.type("echo $((6 * 7))\n")
        terminal.expect("42")
    too_big = box.request("POST", "/extend", iter([b" " * 70_000]))
    assert (too_big.status, too_big.json()["code"]) == (413, "payload_too_large")
    with socket.create_connection((b.address, b.port), WAIT) as old:
        old.sendall(f"GET {box.path} HTTP/1.0\r\nAuthorization: Bearer {b.key}\r\n\r\n".encode())
        assert read_until(old, b"\r\n") == b"HTTP/1.1 200 OK\r\n"

    body = {"argv": ["sh", "-c", "echo; exec sleep 600"], "kill_on_close": True}
    with b.stream("POST", f"{box.path}/exec", body) as response:
        next(events(response))

    def running():
        return [
            p
            for p in a.get(f"{box.path}/processes")["processes"]
            if p["kind"] == "exec" and p["status"] == "running"
        ]

    eventually(lambda: not running())


@pytest.mark.concurrent
def test_a_call_is_audited_once_and_listed_at_once_anywhere(nodes):
    a, b, c = nodes
    box = a.create_here()
    reply = b.view(box).request(
        "POST", "/exec", {"argv": ["false"]}, headers={"X-Request-Id": "r1"}
    )
    assert reply.headers.get_all("X-Request-Id") == ["r1"]
    [entry] = c.get("/v1/audit", operation="exec")["entries"]
    assert (entry["sandbox"], entry["exit_code"], entry["key_id"]) == (box.id, 1, a.key_id)


@pytest.mark.concurrent
def test_a_name_is_one_sandbox_everywhere(nodes):
    with ThreadPoolExecutor() as pool:
        made = list(pool.map(lambda node: node.create(name="same").id, nodes))
        lazy = list(pool.map(lambda node: Sandbox(node, "lazy").sh("echo >>log").code, nodes))
    assert (len(set(made)), lazy) == (1, [0] * 3)
    assert Sandbox(nodes[0], "lazy").read("log") == b"\n" * 3
    other = next(node for node in nodes if node.name != node_of(node, made[0]))
    taken = other.create_here().request("POST", "/fork", {"name": "same"})
    assert (taken.status, taken.json()["code"]) == (409, "already_exists")


def test_new_sandboxes_go_where_they_are_wanted_or_their_files_are(nodes):
    a, b, c = nodes
    made = b.request("POST", "/v1/sandbox", headers={"Bothy-Node": c.name})
    assert node_of(a, made.json()["id"]) == made.headers["Bothy-Node"] == c.name
    unknown = b.request("POST", "/v1/sandbox", headers={"Bothy-Node": "none"})
    assert (unknown.status, "none" in unknown.json()["error"]) == (400, True)
    box = Sandbox(a, made.json()["id"])
    box.write("f", "kept")
    copy = a.create(**{"from": box.checkpoint()})
    assert (node_of(a, copy.id), copy.read("f")) == (c.name, b"kept")

    assert a.request("POST", "/v1/volumes", {"name": "v"}).status == 200
    mounted = b.create(volumes={"/data": "v"})
    mounted.sh("echo shared >/data/f")
    assert c.request("GET", "/v1/volumes/v/file?path=/f").body == b"shared\n"
    elsewhere = next(node for node in nodes if node.name != node_of(a, mounted.id))
    assert elsewhere.create_here().fork(volumes={"/data": "v"}).sh("cat /data/f").text == "shared\n"


def test_previews_tunnels_and_ports(nodes):
    a, b, c = nodes
    box = b.view(a.create_here())
    start_app(box)
    preview = box.post("/ports", port=8000)
    far, near = (Visitor(node, preview).seen(X_Mine="1") for node in (c, a))
    assert far.keys() == near.keys()
    assert not re.search("bothy-link", str(far), re.IGNORECASE)
    with socket.create_connection((c.address, c.port), WAIT) as raw:
        forwarded_for = next(v for k, v in far.items() if k.lower() == "x-forwarded-for")
        assert forwarded_for == raw.getsockname()[0]
        raw.sendall(
            Visitor(c, preview).head(
                "GET /upgrade HTTP/1.1", "Connection: Upgrade", "Upgrade: echo"
            )
        )
        read_until(raw, b"hello")
        raw.sendall(b"ping")
        read_until(raw, b"ping")
        assert box.request("DELETE", "/ports/8000").status == 204
        with contextlib.suppress(ConnectionResetError):
            assert raw.recv(1) == b""
    assert [Visitor(node, preview).request().status for node in nodes] == [404] * 3

    name = f"site-{secrets.token_hex(4)}"
    tunnel = box.post("/tunnel/8000", name=name)
    assert [Visitor(node, tunnel).request().status for node in nodes] == [200] * 3
    box.delete()
    c.create_here().post("/tunnel/8000", name=name)
    assert {Visitor(node, tunnel).request().headers["Bothy-Preview"] for node in nodes} == {
        "not_listening"
    }


def test_e2b_through_a_node_that_does_not_have_the_sandbox(nodes):
    e2b = pytest.importorskip("e2b")
    a, b, c = nodes
    ids = [
        node.request(
            "POST", "/sandboxes", {"timeout": 300}, headers={"Bothy-Node": node.name}
        ).json()["sandboxID"]
        for node in (a, c)
    ]
    with pointed_at(b):
        box = e2b.Sandbox.connect(ids[0])
        box.files.write("/tmp/f", "there")
        assert box.commands.run("cat /tmp/f").stdout == "there"
    start_app(Sandbox(b, ids[0]))
    port = {"E2b-Sandbox-Id": ids[0], "E2b-Sandbox-Port": "8000"}
    assert c.request("GET", "/", headers=port, key=None).json()["headers"]
    assert c.request("GET", "/envs", headers={**port, "E2b-Sandbox-Port": "49983"}).status == 401

    if a.request("GET", f"/v1/sandbox/{ids[0]}/metrics").status == 200:  # there are cgroups

        def many():
            return b.get("/sandboxes/metrics", sandbox_ids=",".join(ids))["sandboxes"]

        eventually(lambda: set(many()) == set(ids))
        assert all(each["use"] for each in b.get("/v1/sandbox", details="true")["sandboxes"])
    assert [node.get("/v1/pool/stats")["assigned"] for node in nodes] == [2] * 3


@pytest.mark.parametrize("query", ["", "?sandbox=named"])
@pytest.mark.concurrent
def test_an_mcp_session_is_served_by_any_node(nodes, cluster, query):
    session = Session(nodes[0], query)

    def on(node):
        other = copy.copy(session)
        other.server = node
        return other

    with ThreadPoolExecutor() as pool:
        firsts = pool.map(lambda node: on(node).call("exec", command="echo line >>log"), nodes)
        assert [failed for failed, _ in firsts] == [False] * 3
        [only] = nodes[1].get("/v1/sandbox")["sandboxes"]
        box = Sandbox(nodes[0], only["id"])
        assert box.read("log") == b"line\n" * 3

        b, c = (node for node in nodes if node.name != node_of(node, box.id))
        slow = pool.submit(on(b).replies, tool("exec", 7, command="touch begun; sleep 600"))
        eventually(lambda: box.sh("test -e begun").code == 0)
        assert on(c).post(message("notifications/cancelled", requestId=7)).status == 202
        assert slow.result(WAIT) == []
    assert on(cluster.nodes[0]).post(message("ping", 1)).status == 404  # another tenant
    assert on(b).close() == 204
    assert [on(node).post(message("ping", 1)).status for node in nodes] == [404] * 3
    assert len(c.get("/v1/sandbox")["sandboxes"]) == bool(query)


def test_a_git_remote_is_reached_from_another_nodes_sandbox(nodes):
    a, b, c = nodes
    assert a.request("POST", "/v1/remotes", {"name": "r"}).headers["Bothy-Node"] == a.name
    writer = b.create_here(git_remote="r")
    reader = c.create_here(git_remote={"name": "r", "read_only": True})
    commit = f'{GIT} commit -q --allow-empty -m one && git push -q "$BOTHY_GIT_REMOTE" HEAD:main'
    pushed = writer.sh(f"git init -q && {commit} && git rev-parse HEAD").text.strip()
    assert pushed in reader.sh('git ls-remote "$BOTHY_GIT_REMOTE"').text
    assert b"may only fetch" in reader.sh(f"git init -q && {commit}").stderr
    assert (
        pushed.encode()
        in b.request("GET", "/v1/remotes/r.git/info/refs?service=git-upload-pack").body
    )
    results = {
        each["result"]
        for each in a.get("/v1/audit", sandbox=reader.id, operation="remote.refs")["entries"]
    }
    assert results == {"ok", "forbidden"}
    assert c.request("DELETE", "/v1/remotes/r").status == 204


def test_revoking_and_signing_out_hold_on_every_node(nodes, cluster):
    a, b, c = nodes
    box = a.create_here(timeout_s=60)
    signed = with_key(b, b.request("POST", "/v1/signin").json()["token"])
    with sleeper(signed.view(box)) as response:
        assert c.request("DELETE", "/v1/signin", key=signed.key).status == 204
        assert is_cut(response)
    with sleeper(b.view(box)) as response:
        assert [node.request("GET", "/v1/identity").status for node in nodes] == [200] * 3
        assert cluster.nodes[2].request("DELETE", f"/v1/keys/{a.key_id}").status == 204
        assert [node.request("GET", "/v1/identity").status for node in nodes] == [401] * 3
        assert is_cut(response)


class Tap:
    """Stands at a node's address, and keeps what other nodes send there."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.node, self.sent, self.sockets = None, [], []
        self.loses = None  # a reply with this in it ends the connection instead, and all new ones
        self.down = False
        self.delays = None  # a reply with this in it waits for a few of the other's looks
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                if self.down:
                    near.close()
                    continue
                far = socket.create_connection((self.node.address, NODE_PORT))
                self.sockets += [near, far]
                self.sent.append(bytearray())
                for ends in ((near, far, self.sent[-1]), (far, near, None)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink, record):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if record is not None:
                    record += data
                elif self.loses and self.loses in data:
                    self.down = True
                    break
                elif self.delays and self.delays in data:
                    time.sleep(1.5)
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in [self.listener, *self.sockets]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.fixture(scope="module")
def small(site):
    """Two nodes with room for two sandboxes each. The second is reached through a tap."""
    with (
        contextlib.closing(Tap()) as tap,
        contextlib.closing(Cluster(site, {"max_instances": 2}, lease_s=CALM_LEASE_S)) as cluster,
    ):
        a, tap.node = cluster.add(), cluster.add(env={"BOTHY_NODE_ADDRESS": tap.address})
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.start(), cluster.nodes))
        yield a, tap.node, tap


def test_a_full_node_spills_sandboxes_and_forks(small):
    a, b, _ = small
    parent, second = a.create_here(metadata={"of": "parent"}), a.create_here()
    parent.write("f", "inherited")
    child = parent.fork()
    assert (node_of(a, child.id), child.read("f")) == (b.name, b"inherited")
    assert a.get(child.path)["metadata"] == {"of": "parent"}
    forks = b.request("POST", f"/sandboxes/{parent.id}/fork", {"count": 2}).json()
    assert (node_of(a, forks[0]["sandbox"]["sandboxID"]), forks[1]["error"]["code"]) == (
        b.name,
        503,
    )
    for node in (a, b):
        refused = node.request("POST", "/v1/sandbox")
        assert (refused.status, refused.json()["code"]) == (503, "capacity_exceeded")
    child.delete()
    eventually(
        lambda: Sandbox(a, "lazy").request("POST", "/exec", {"argv": ["true"]}).status == 200
    )
    assert node_of(a, "lazy") == b.name
    for each in (parent.id, second.id, "lazy", forks[0]["sandbox"]["sandboxID"]):
        a.delete(each)


def test_a_seal_is_good_once_and_a_request_is_sent_once(small):
    a, b, tap = small
    box = a.view(b.create_here())
    assert box.sh("echo first >>log").code == 0
    [recorded] = [bytes(each) for each in tap.sent if b"echo first" in each]
    with socket.create_connection((b.address, b.port), WAIT) as again:
        again.sendall(recorded)
        again.shutdown(socket.SHUT_WR)
        statuses = re.findall(rb"HTTP/1.1 (\d+)", again.makefile("rb").read())
    assert statuses[0] == b"200"  # a greeting, which gets a new challenge
    assert set(statuses[1:]) == {b"403"}
    for seal in ("", "ask", "pass 127.0.0.1 1 " + "0" * 64, "hello x " + "0" * 64, "x " * 4000):
        assert box.request("GET", "", headers={"Bothy-Link": seal}).status == 403
    assert b.request("POST", "/.link/pool", {"tenant": "default"}).status == 404
    assert a.key.encode() not in recorded.partition(b"\r\n\r\n")[0]

    tap.loses = b"event: exit"
    lost = box.request("POST", "/exec", {"argv": ["sh", "-c", "echo second >>log"]})
    if lost.status == 200:
        assert collect(lost.body.splitlines()).error["code"] == "exec_transport_error"
    else:
        assert (lost.status, lost.json()["code"]) == (503, "node_lost")
    tap.loses, tap.down = b"first", False
    lost = box.request("GET", "/file/workspace/log")
    assert (lost.status, lost.json()["code"]) == (503, "node_lost")
    # While the node cannot be greeted nothing is sent, and so the call can wait for it.
    tap.loses = None
    threading.Timer(0.3, setattr, (tap, "down", False)).start()
    assert box.sh("echo third >>log").code == 0
    assert box.read("log") == b"first\nsecond\nthird\n"
    reads = b.get("/v1/audit", sandbox=box.id, operation="file.read", result="ok")["entries"]
    assert len(reads) == 2
    box.delete()


@slow
def test_a_drain_is_reported_though_its_answer_comes_after_the_lease_has_gone(start_cluster):
    cluster = start_cluster(1)
    with contextlib.closing(Tap()) as tap:
        tap.node, tap.delays = cluster.add(env={"BOTHY_NODE_ADDRESS": tap.address}), b"unfinished"
        tap.node.start()
        reply = cluster.nodes[0].request("POST", f"/v1/nodes/{tap.node.name}/drain", {"wait": True})
        assert reply.status == 200, reply
        assert tap.node.process.wait(WAIT) == 0


@slow
def test_a_call_just_after_a_drain_is_not_sent_to_the_node_that_is_leaving(start_cluster):
    a, b = start_cluster(2, lease_s=CALM_LEASE_S).nodes
    box = b.view(a.create_here())
    box.write("kept", "this")
    box.checkpoint()
    with socket.create_connection((a.address, a.port), WAIT) as lingering:
        head = f"POST /v1/drain HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {a.key}\r\n"
        lingering.sendall(f"{head}Content-Length: 2\r\n\r\n".encode())  # which puts off its exit
        assert b.request("GET", "/v1/nodes").status == 200
        assert box.read("kept") == b"this"
        assert a.request("POST", "/v1/drain", {"wait": True}).status == 200
        assert box.read("kept") == b"this"
    assert a.process.wait(WAIT) == 0


def test_a_lost_owner_fails_calls_clearly_and_its_sandbox_says_so(start_cluster):
    cluster = start_cluster(2)
    a, b = cluster.nodes
    box = a.view(b.create_here())
    box.write("kept", "yes")
    box.checkpoint()
    box.write("lost", "no")
    assert "Bothy-Recovered" not in box.request("GET", "").headers
    # Nothing tells the first node's connection: only the lease does.
    with sleeper(box) as response, b.cut_off(cluster.database):
        result = collect(response)
        assert (result.exit, result.error["code"]) == (None, "exec_transport_error")
        reply = box.request("GET", "/file/workspace/kept")
        assert (reply.body, reply.headers["Bothy-Node"]) == (b"yes", a.name)
        assert re.fullmatch(r"\d{4}-.*Z", reply.headers["Bothy-Recovered"])
    wanted = {"operation": "exec", "result": "node_lost"}
    eventually(lambda: a.get("/v1/audit", **wanted)["entries"])  # made once the stream has ended
    [entry] = a.get("/v1/audit", **wanted)["entries"]
    assert entry["sandbox"] == box.id


@slow
def test_an_owner_out_of_reach_is_a_503_on_every_plane(start_cluster):
    cluster = start_cluster(2)
    a, b = cluster.nodes
    made = b.request("POST", "/sandboxes", {"timeout": 300}).json()
    box = Sandbox(a, made["sandboxID"])
    preview = box.post("/ports", port=8000)
    inside = {"E2b-Sandbox-Id": box.id, "X-Access-Token": made["envdAccessToken"]}
    calls = [
        lambda: box.request("GET", "/running"),
        lambda: box.request("DELETE", ""),
        lambda: a.request("GET", f"/sandboxes/{box.id}"),
        lambda: a.request("GET", "/health", headers={**inside, "E2b-Sandbox-Port": "49983"}),
        lambda: a.request("GET", "/", headers={**inside, "E2b-Sandbox-Port": "8000"}),
        Visitor(a, preview).request,
    ]
    with sleeper(box) as response, b.cut_off(a), ThreadPoolExecutor() as pool:
        assert collect(response).error["code"] == "exec_transport_error"
        for reply in pool.map(lambda call: call(), calls):
            assert (reply.status, "Retry-After" in reply.headers) == (503, True), reply
        assert node_of(a, a.create().id) == a.name
    assert box.sh("true").code == 0


@slow
def test_a_draining_node_refuses_only_its_own_sandboxes_work(start_cluster):
    a, b = start_cluster(2).nodes
    own, other = a.create_here(), a.view(b.create_here())
    with sleeper(own), ThreadPoolExecutor() as pool:
        pool.submit(a.request, "POST", "/v1/drain", {"timeout_s": 10})
        eventually(lambda: a.request("GET", "/ready").status == 503)
        assert other.sh("echo far").text == "far\n"
        assert node_of(b, a.create().id) == b.name
        for node in (a, b):
            refused = node.request("POST", "/v1/sandbox", headers={"Bothy-Node": a.name})
            assert (refused.status, refused.json().get("code")) == (503, "draining")
        for node in (a, b):
            refused = node.view(own).request("POST", "/exec", {"argv": ["true"]})
            assert (refused.status, refused.json()["code"]) == (503, "draining")


def test_a_node_with_a_wrong_address_is_named_as_the_cause(start_cluster):
    cluster = start_cluster(1, lease_s=CALM_LEASE_S)
    a = cluster.nodes[0]
    b = cluster.add(env={"BOTHY_NODE_ADDRESS": f"{a.address}:{a.port}"}).start()
    refused = a.view(b.create_here()).request("GET", "")
    assert (refused.status, "node.address" in refused.json()["error"]) == (503, True), refused


def test_a_node_without_the_database_refuses_every_call_on_a_sandbox_and_harms_none(start_cluster):
    cluster = start_cluster(1)
    [node] = cluster.nodes
    box = node.create()
    box.sh("sleep 600 >/dev/null 2>&1 & echo $! >pid")
    routes = declared_routes() + declared_routes("src/api/e2b/routes.c")
    calls = [(method, fill_route(path, box.id)) for method, path, _ in routes if ":sandbox" in path]
    with node.cut_off(cluster.database):
        eventually(lambda: node.request("GET", "/ready").status == 503)
        for method, path in [("GET", "/ready"), *calls]:
            body = {"force": True} if path.endswith("/sleep") else None
            reply = node.request(method, path, body)
            assert (reply.status, "Retry-After" in reply.headers) == (503, True), (path, reply)
        assert b"bothy_build_info" in node.request("GET", "/metrics").body
    eventually(lambda: box.request("GET", "/running").status == 200)
    assert box.sh("kill -0 $(cat pid)").code == 0
