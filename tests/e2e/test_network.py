"""The way out of a sandbox. Every host here is one of world.py's, with no route beyond it."""

import base64
import contextlib
import ctypes
import errno
import json
import resource
import select
import socket
import socketserver
import struct
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from harness import Server, eventually, needs_root
from repairing import make_task, repair
from world import HOST, HOST6, METADATA, OTHER_PUBLIC, PRIVATE, PRIVATE6, PUBLIC, PUBLIC6, ip

pytestmark = needs_root

PROXY = "http://127.0.0.1:61001"
WAYS = {"transparent": ["--noproxy", "*"], "proxied": ["--noproxy", "", "-x", PROXY]}
both_ways = pytest.mark.parametrize("way", WAYS)


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body)

    def do_GET(self):
        size = self.path[1:]
        self.answer(b"x" * int(size) if size.isdigit() else f"{self.headers['Host']}".encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.answer(f"{self.path} {len(body)} {self.headers['Proxy-Connection']}".encode())

    def log_message(self, *args):
        pass


class Greeter(socketserver.BaseRequestHandler):
    """Speaks first, echoes, and has a last word after the client's."""

    def handle(self):
        with contextlib.suppress(ConnectionError):
            self.request.sendall(b"hello\n")
            while data := self.request.recv(65536):
                self.request.sendall(data)
            self.request.sendall(b"bye\n")


class Upstream(Site):
    """The operator's proxy, for which every name is PUBLIC."""

    def do_CONNECT(self):
        self.server.seen.append((self.requestline, self.headers["Proxy-Authorization"]))
        with socket.socket() as far:
            far.connect((PUBLIC, int(self.path.rpartition(":")[2])))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            with contextlib.suppress(ConnectionError):
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)
        self.close_connection = True

    def do_GET(self):
        self.server.seen.append((self.requestline, self.headers["Proxy-Authorization"]))
        self.answer(b"from the proxy")
        self.close_connection = False  # it would take another request, if one came
        self.connection.settimeout(0.2)


@pytest.fixture(scope="module")
def hosts(seclusion):
    with contextlib.ExitStack() as stack:

        def serve(handler, *args, **options):
            return stack.enter_context(seclusion.http(handler, *args, **options))

        everywhere = serve(Site, address="::")  # on every address outside, private ones too
        for name, *addresses in [
            ("site.test", PUBLIC),
            ("a.site.test", PUBLIC),
            ("other.test", OTHER_PUBLIC),
            ("six.test", PUBLIC6),
            ("inner.test", PRIVATE),
            ("listed.test", PRIVATE),
            ("mixed.test", PRIVATE, PUBLIC),
            ("self.test", HOST),
        ]:
            seclusion.name(name, *addresses)
        yield SimpleNamespace(
            port=everywhere.port,
            tls=serve(Site, "tls.test", tls=True),
            greeter=serve(Greeter, "greeter.test").port,
            authority=seclusion.authority.read_bytes(),
        )


@pytest.fixture(scope="module")
def strict(hosts):
    settings = {
        "network": {"default": "none", "private": ["listed.test", f"[{PRIVATE6}]:{hosts.port}"]},
        "tenants": {
            "capped": {"network": {"allow": ["*.site.test"], "max_connections": 2}},
            "closed": {"network": "none"},
        },
        "warm_pool": 1,
    }
    with contextlib.closing(Server(settings, ordinary=True)) as made:
        yield made.start()


@pytest.fixture(scope="module")
def public(server, hosts):
    made = server.create()
    yield made
    made.delete()


@pytest.fixture
def make(server):
    made = []
    yield lambda network: made.append(server.create(network=network)) or made[-1]
    for each in made:
        each.delete()


def refuse_netfilter():
    """Makes this process's kernel one with no nftables."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, fail, equals, no_new_privileges = 0x7FFF0000, 0x50000, 4, 3
    rules = ctypes.c_void_p(seccomp.seccomp_init(allow))
    netfilter = struct.pack("IIQQIIQQ", 0, equals, socket.AF_NETLINK, 0, 2, equals, 12, 0)
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    refusal = fail | errno.EPROTONOSUPPORT
    assert seccomp.seccomp_rule_add_array(rules, refusal, call, 2, netfilter) == 0
    assert seccomp.seccomp_attr_set(rules, no_new_privileges, 0) == 0
    assert seccomp.seccomp_load(rules) == 0


def curl(box, url, *args, way="transparent"):
    """The body, or else curl's complaint."""
    result = box.exec("curl", "-gsSm20", *WAYS[way], *args, url)
    return (result.stdout + result.stderr).decode()


def raw(box, request):
    """The proxy's whole answer to these bytes."""
    box.write("request", request)
    return box.sh("exec 3<>/dev/tcp/127.0.0.1/61001; cat request >&3; cat <&3").text


def change(box, network):
    response = box.request("PUT", "/network", {"network": network})
    assert response.status == 200, response
    return response.json()


def report(box):
    return box.server.get(f"{box.path}/network")


def decisions(box):
    return [(each["result"], each["detail"]) for each in report(box)["decisions"]]


@both_ways
@pytest.mark.parametrize("host", ["site.test", "six.test", "mixed.test", PUBLIC, f"[{PUBLIC6}]"])
def test_public_is_the_default(public, hosts, host, way):
    assert curl(public, f"http://{host}:{hosts.port}", way=way) == f"{host}:{hosts.port}"


def test_programs_that_know_no_proxy_get_out(public, hosts):
    assert public.server.get(public.path)["network"] == "public"
    assert "proxy" not in public.exec("env").text.lower()
    script = f"fetch('http://site.test:{hosts.port}/3').then(r => r.text()).then(console.log)"
    assert public.exec("node", "-e", script).text == "xxx\n"
    assert public.exec("getent", "hosts", "nowhere.test").code == 2


@pytest.mark.parametrize("network", ["public", {"allow": ["greeter.test"]}])
def test_the_server_may_speak_first_and_each_side_end_alone(make, hosts, network):
    script = f"""
import os, socket, threading
s, data = socket.create_connection(("greeter.test", {hosts.greeter})), os.urandom(5_000_000)
assert s.recv(6) == b"hello\\n"
threading.Thread(target=lambda: (s.sendall(data), s.shutdown(socket.SHUT_WR))).start()
print(s.makefile("rb").read() == data + b"bye\\n")"""
    box = make(network)
    assert box.exec("python3", "-c", script).text == "True\n"
    counted = {"bytes_sent": 5_000_000, "bytes_received": 5_000_010, "connections": 1, "refused": 0}
    assert report(box)["counters"] == counted
    assert decisions(box) == [("allowed", f"greeter.test:{hosts.greeter}")]


@both_ways
@pytest.mark.parametrize(
    ("host", "reason"),
    [
        (PRIVATE, "is a private address"),
        (f"[{PRIVATE6}]", "is a private address"),
        (METADATA, "metadata address"),
        (HOST, "the server's own address"),
        (f"[{HOST6}]", "the server's own address"),
        ("inner.test", f"resolves to {PRIVATE}, which is a private address"),
        ("self.test", "the server's own address"),
    ],
)
def test_the_guard_says_why(public, hosts, host, reason, way):
    status, *_, body = curl(public, f"http://{host}:{hosts.port}", "-i", way=way).splitlines()
    assert status == f"HTTP/1.1 403 {body}"
    assert reason in body
    assert ("refused", body.removeprefix("bothy: ")) in decisions(public)


def test_the_servers_own_port_is_refused_in_every_spelling(public):
    spellings = ["127.0.0.1", "LocalHost.", "2130706433", "0x7f.1", "0177.0.0.1.", "0", "[::1%lo]"]
    for host in [*spellings, "[::ffff:7f00:1]", "[64:ff9b::7f00:1]", "[2002:7f00:1::]", "[::]"]:
        answer = raw(public, f"CONNECT {host}:{public.server.port} HTTP/1.0\r\n\r\n")
        assert answer.startswith("HTTP/1.1 403 ") or ("%" in host and " 400 " in answer), answer


def test_an_address_that_the_host_gains_is_refused(public, hosts):
    ip("address add 203.0.113.99/32 dev lo")
    try:
        assert "own address" in curl(public, f"http://203.0.113.99:{public.server.port}")
    finally:
        ip("address del 203.0.113.99/32 dev lo")


@both_ways
def test_lists(make, hosts, way):
    port = hosts.port
    allow = [f"*.site.test:{port}", "other.test", "six.test", f"{PUBLIC}/32:{port}"]
    box = make({"allow": allow, "deny": [OTHER_PUBLIC]})
    for host in ("a.site.test", "six.test", PUBLIC):
        assert curl(box, f"http://{host}:{port}/2", way=way) == "xx"
    for place, reason in [
        (f"a.site.test:{hosts.greeter}", "not on the allow list"),
        (f"[{PUBLIC6}]:{port}", "not on the allow list"),
        (f"other.test:{port}", f"resolves to {OTHER_PUBLIC}, which is on the deny list"),
    ]:
        assert reason in curl(box, f"http://{place}", way=way)
    reason = "Could not resolve" if way == "transparent" else "not on the allow list"
    assert reason in curl(box, f"http://site.test:{port}", way=way)
    assert "not on the allow list" in box.sh(f"curl -s site.test:{port}").text  # unconfigured


def test_the_resolver_never_hears_of_a_refused_name(make, hosts):
    box = make({"allow": ["*.site.test", f"{PUBLIC}/24"]})
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))  # the world's
        assert box.exec("getent", "hosts", "secret.leak.test").code == 2
        assert "403" in raw(box, "CONNECT secret.leak.test:443 HTTP/1.0\r\n\r\n")
        assert not select.select([resolver], [], [], 0)[0]

        def deny_all():
            while select.select([resolver], [], [], 0.2 if asked else 20)[0]:
                query, asker = resolver.recvfrom(512)
                asked.append(query)
                resolver.sendto(query[:2] + b"\x81\x83" + query[4:], asker)

        asked, thread = [], threading.Thread(target=deny_all)
        thread.start()
        assert box.exec("getent", "ahostsv4", "missing.site.test").code == 2
        thread.join()
        assert b"\x07missing" in asked[0]


@both_ways
def test_tls_passes_unless_it_names_what_is_refused(make, hosts, way):
    box = make({"allow": ["site.test", "tls.test"]})
    box.write("ca.pem", hosts.authority)
    options = ["--cacert", "ca.pem", "--connect-to", f"::site.test:{hosts.tls.port}"]
    assert curl(box, f"{hosts.tls.url}/2", *options, way=way) == "xx"
    change(box, {"allow": ["site.test"]})
    assert "alert access denied" in curl(box, hosts.tls.url, *options, way=way)
    assert "TLS server name tls.test" in decisions(box)[0][1]


def test_under_lists_port_80_answers_only_for_allowed_names(make, hosts, world):
    class Front(Site):
        def answer(self, body):
            seen.append(self.headers["Host"])
            if self.path != "/socket":
                super().answer(body)
                return
            self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n")
            self.wfile.write(self.rfile.readline().upper())
            self.close_connection = True

        def do_GET(self):
            self.answer(b"served")
            self.close_connection = self.path == "/socket"
            self.connection.settimeout(0.2)

    def direct(request):
        box.write("request", request)
        return box.sh("exec 3<>/dev/tcp/site.test/80; cat request >&3; cat <&3").stdout.decode()

    seen, box = [], make({"allow": ["site.test", "a.site.test"]})
    first = "GET / HTTP/1.1\r\nHost: site.test\r\n"
    second = "GET / HTTP/1.1\r\nHost: hidden.test\r\n\r\n"
    with world.http(Front, port=80):
        for flags in (["--noproxy", "*"], ["-p", *WAYS["proxied"]]):
            fetch = ["curl", "-sS", *flags, "site.test", "-H"]
            assert box.exec(*fetch, "Host: a.site.test").text == "served"
            assert "Host hidden.test is not allowed" in box.exec(*fetch, "Host: hidden.test").text
        assert curl(box, "site.test", "-H", "Host: hidden.test", way="proxied") == "served"
        for upgrade in ("", "Upgrade: websocket\r\n"):
            assert direct(f"{first}{upgrade}\r\n{second}").count("served") == 1
        assert direct("CONNECT site.test:80 HTTP/1.0\r\n\r\n").startswith("HTTP/1.1 400 ")
        assert " 400 " in raw(box, f"CONNECT site.test:80 HTTP/1.0\r\n\r\n{second}")
        talk = first.replace("/", "/socket", 1) + "Upgrade: websocket\r\n\r\nhi\n"
        assert direct(talk).endswith("\r\n\r\nHI\n")
    assert set(seen) == {"site.test", "a.site.test"}


def test_what_is_not_http_is_refused_in_its_own_way(public, hosts):
    assert "alert access denied" in curl(public, f"https://inner.test:{hosts.port}")
    talk = public.sh(f"exec 3<>/dev/tcp/{PRIVATE}/{hosts.port}; echo hi >&3; cat <&3")
    assert b"reset" in talk.stderr
    for way in WAYS:
        assert "cannot be reached: Connection refused" in curl(public, "site.test:9", way=way)
    assert "502 bothy: site.test:9 cannot" in raw(public, "CONNECT site.test:9 HTTP/1.0\r\n\r\n")


def test_the_proxy_passes_bodies_and_refuses_nonsense(public, hosts):
    public.write("body", b"y" * 300_000)
    url = f"http://site.test:{hosts.port}/p?q=1"
    for framing in ("X-Nothing: 1", "Transfer-Encoding: chunked"):
        answer = curl(public, url, "-iH", framing, "--data-binary", "@body", way="proxied")
        assert answer.endswith("/p?q=1 300000 None")
        assert "Connection: close" in answer
    early = f"CONNECT site.test:{hosts.port} HTTP/1.0\r\n\r\nGET /3 HTTP/1.0\r\n\r\n"
    assert raw(public, early).endswith("\r\n\r\nxxx")
    for line in ("CONNECT site.test", "CONNECT site.test:0", "GET ftp://a/", "GET http://u@a/"):
        assert raw(public, f"{line} HTTP/1.0\r\n\r\n").startswith("HTTP/1.1 400 "), line


def test_none_fails_at_connect_and_can_be_lifted(make, hosts):
    box, url = make("none"), f"http://{PUBLIC}:{hosts.port}/2"
    for _ in range(2):
        assert "(7)" in curl(box, url)
        assert box.exec("getent", "hosts", "site.test").code == 2
        assert "the network is none" in box.exec("curl", "-s", url).text
        change(box, "public")
        assert curl(box, url) == "xx"
        change(box, "none")


@pytest.mark.concurrent
def test_a_change_cuts_only_what_it_forbids(make, hosts):
    box = make("public")
    script = f"""
exec 3<>/dev/tcp/greeter.test/{hosts.greeter} 4<>/dev/tcp/{PUBLIC}/{hosts.greeter}
read <&3; read <&4; touch open; cat <&3; echo still >&4; head -1 <&4"""
    results = []
    thread = threading.Thread(target=lambda: results.append(box.sh(script, timeout_ms=20000)))
    thread.start()
    eventually(lambda: box.exec("test", "-e", "open").code == 0)
    change(box, {"deny": ["greeter.test"]})
    thread.join()
    assert results[0].text == "still\n"
    assert b"reset" in results[0].stderr
    assert decisions(box)[0][0] == "cut"


@both_ways
def test_caps(make, hosts, way):
    box, url = make({"max_bytes": 100_000}), f"http://site.test:{hosts.port}"
    assert "reset" in curl(box, f"{url}/9000000", "-o", "got", way=way)
    assert int(box.sh("cat got | wc -c").text) < 100_000
    assert "all of its 100000 bytes" in curl(box, url, way=way)
    change(box, {"max_connections": 2})
    assert curl(box, f"{url}/2", way=way) == "xx"
    assert "all of its 2 connections" in curl(box, url, way=way)


def test_a_flood_of_refusals_is_counted_and_only_partly_recorded(make):
    box = make("none")
    box.exec("curl", "-s", "http://host[1-100].test", "http://host1.test")
    assert report(box)["counters"]["refused"] == 101
    box.post("/sleep")
    entries = box.server.get("/v1/audit", sandbox=box.id, limit=200)["entries"]
    assert sum(each["operation"] == "network.egress" for each in entries) == 60
    assert "40 more in a minute" in [each["detail"] for each in entries]


@pytest.mark.parametrize(
    "network",
    ["open", 1, ["a.test"], {"alow": []}, {"allow": "a"}, {"deny": ["a b"]}, {"max_bytes": 0}],
)
def test_a_bad_policy_changes_nothing(public, network):
    for method, path in [("POST", "/v1/sandbox"), ("PUT", f"{public.path}/network")]:
        response = public.server.request(method, path, {"network": network})
        assert response.status == 400
        assert "network" in response.json()["error"]
    assert report(public)["network"] == "public"


def test_put_takes_a_bare_policy_but_not_an_empty_body(make):
    box = make("none")
    for body in (b"", {}, {"network": "public", "allow": []}):
        assert box.request("PUT", "/network", body).status == 400
    assert box.request("PUT", "/network", {"allow": []}).json()["network"] == {"allow": []}


def test_a_fork_inherits_the_policy_and_not_the_counters(make, hosts):
    parent = make({"allow": ["site.test"]})
    assert curl(parent, f"site.test:{hosts.port}/2") == "xx"
    child, freed = parent.fork(), parent.fork(network="public")
    assert report(child)["network"] == {"allow": ["site.test"]}
    assert report(child)["counters"]["connections"] == 0
    assert "allow list" in curl(child, f"{PUBLIC}:{hosts.port}")
    assert curl(freed, f"{PUBLIC}:{hosts.port}/2") == "xx"
    child.delete()
    freed.delete()


def test_the_default_the_pool_and_the_private_list(strict, hosts):
    assert report(strict.create())["network"] == "none"
    eventually(lambda: strict.get("/v1/pool/stats")["warm"] == 1)
    box = strict.create(network="public")
    for host in ("site.test", "listed.test", f"[{PRIVATE6}]"):
        assert curl(box, f"http://{host}:{hosts.port}/2") == "xx"
    for place in (f"{PRIVATE}:{hosts.port}", f"inner.test:{hosts.port}", f"[{PRIVATE6}]:1"):
        assert "private address" in curl(box, f"http://{place}")


def test_the_ceiling(strict, hosts):
    capped, closed = strict.tenant("capped"), strict.tenant("closed")
    for tenant, network in [(capped, {"allow": ["other.test"]}), (closed, "public")]:
        response = tenant.request("POST", "/v1/sandbox", {"network": network})
        assert (response.status, "ceiling" in response.json()["error"]) == (403, True)
    box = capped.create(network="public")
    assert report(box)["ceiling"]["allow"] == ["*.site.test"]
    assert "the tenant's ceiling" in curl(box, f"{PUBLIC}:{hosts.port}")
    answers = [curl(box, f"a.site.test:{hosts.port}/2") for _ in range(3)]
    assert answers[:2] == ["xx", "xx"]
    assert "max_connections" in answers[2]
    box.delete()


def test_one_tenant_cannot_take_all_connections_or_descriptors(hosts):
    hog = """
import socket, time
kept = []
for _ in range(150):
    try:
        s = socket.create_connection(("127.0.0.1", 61001))
        s.sendall(b"GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n")
        kept += [s] if s.recv(999) else []
    except ConnectionError:
        pass
open("kept", "w").write(str(len(kept)))
time.sleep(600)"""
    with contextlib.closing(Server({"max_instances": 8})) as server:
        files = 3 * 8 + 24 * 16  # the wires, and room for 16 connections
        server.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (files, files)))
        for wanted in (b"12", b"0"):
            box = server.create()
            box.post("/processes", argv=["python3", "-c", hog])
            eventually(lambda box=box: box.exec("test", "-s", "kept").code == 0)
            assert box.read("kept") == wanted
        other = server.tenant("other").create()
        assert curl(other, f"{PUBLIC}:{hosts.port}/2") == "xx"
        other.delete()


def test_without_nftables_the_proxy_is_the_way_out(hosts):
    with contextlib.closing(Server()) as server:
        box = server.start(preexec_fn=refuse_netfilter).create()
        url = f"site.test:{hosts.port}/2"
        assert box.exec("curl", "-s", url).text == "xx"
        assert "private address" in box.exec("curl", "-s", f"inner.test:{hosts.port}").text
        assert "(7)" in curl(box, url)
        change(box, "none")
        assert "the network is none" in box.exec("curl", "-s", url).text
        doctor = server.account("doctor", preexec_fn=refuse_netfilter)
        assert "nftables" in doctor.stdout
        assert doctor.stdout != server.account("doctor").stdout


def test_it_all_outlasts_sleep_pause_and_restart(start_server, hosts):
    server = start_server(
        {"services": {"usual": {"upstream": "http://site.test", "default": True}}}
    )
    box, old, offline = (server.create(network={"allow": ["site.test"]}) for _ in range(3))
    url = f"site.test:{hosts.port}/2"

    def busy():
        box.post("/processes", argv=["sleep", "600"])

    def paused_restart():
        box.post("/pause")
        server.restart()

    def edited_restart():
        server.stop()
        with server.catalog() as db:
            for each, access in [(old, {}), (offline, {"offline": True})]:
                update = "UPDATE sandboxes SET access = ? WHERE id = ?"
                db.execute(update, (json.dumps(access), each.id))
        server.start()

    steps = [lambda: box.post("/sleep"), busy, lambda: box.post("/pause"), edited_restart]
    for count, step in enumerate([*steps, paused_restart], 1):
        step()
        assert curl(box, url) == "xx"
        assert "allow list" in curl(box, f"{PUBLIC}:{hosts.port}")
        if count > 3:
            counters = report(box)["counters"]
            assert (counters["connections"], counters["refused"]) == (count, count)
    for each in (old, offline):
        assert report(each)["network"] == "none"
        assert "(7)" in curl(each, f"{PUBLIC}:{hosts.port}")
    assert [server.get(each.path)["services"] for each in (box, offline)] == [["usual"], []]
    assert "(7)" in curl(offline, url, way="proxied")
    assert offline.request("PUT", "/network", {"network": "public"}).status == 403


@pytest.mark.parametrize("source", ["settings", "environment"])
def test_the_operators_proxy(start_server, world, hosts, source):
    with world.http(Upstream, address=PRIVATE) as upstream:
        upstream.seen, url = [], upstream.url.replace("//", "//me:p%40ss@")
        if source == "settings":
            server = start_server({"network": {"proxy": url, "no_proxy": ["*.site.test"]}})
        else:
            env = {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "x y, .site.test"}
            server = start_server(env=env)
        box, key = server.create(), "Basic " + base64.b64encode(b"me:p@ss").decode()
        for way in WAYS:
            assert curl(box, "http://far.test/a?b", way=way) == "from the proxy"
            assert upstream.seen.pop() == ("GET http://far.test/a?b HTTP/1.1", key)
            assert curl(box, f"far.test:{hosts.port}/2", "-p", way=way) == "xx"
            assert upstream.seen.pop() == (f"CONNECT far.test:{hosts.port} HTTP/1.1", key)
            assert curl(box, f"a.site.test:{hosts.port}/2", way=way) == "xx"
            for host in (PRIVATE, "inner.test", "mixed.test", "db.internal"):
                assert "is a private" in curl(box, f"http://{host}", way=way)
        raw(box, "".join(f"GET http://{host}/ HTTP/1.0\r\n\r\n" for host in ("far.test", PRIVATE)))
        assert [line for line, _ in upstream.seen] == ["GET http://far.test/ HTTP/1.1"]
        assert "400 " in raw(box, "TRACE http://far.test/ HTTP/1.0\r\n\r\n")
        assert "p%40ss" not in box.exec("env").text + server.log


def test_the_command_line(bothy, server, hosts):
    fetch = ["--", "curl", "-s", f"site.test:{hosts.port}/2"]
    assert bothy("run", "--allow", "site.test", *fetch).stdout == "xx"
    env = server.client_env
    assert "deny list" in bothy("run", "--deny", "*.test", *fetch, env=env).stdout
    for flags in (["--network", "x"], ["--network", "none", "--allow", "a"], ["--allow", "a b"]):
        assert bothy("run", *flags, "--", "true", env=env).returncode == 2
    made = bothy("create", "--network", "none", env=env).stdout.strip()
    server.sandboxes.add(made)
    bothy("exec", made, *fetch, env=env)
    shown = bothy("network", made, env=env).stdout
    assert shown.startswith("network: none\n")
    assert "0 made, 1 refused" in shown
    changed = bothy("network", made, "--allow", "a.test", "--max-bytes", "5", "--json", env=env)
    assert json.loads(changed.stdout)["network"] == {"allow": ["a.test"], "max_bytes": 5}
    server.delete(made)


def test_builds_have_the_default_network_and_evaluations_none(bothy, server, hosts, tmp_path):
    step = f'FROM host\nRUN test "$(curl -s site.test:{hosts.port}/2)" = xx'
    (tmp_path / "Dockerfile").write_text(step)
    built = bothy("image", "build", "online", tmp_path, env=server.client_env)
    assert built.returncode == 0, built.stderr
    assert server.request("DELETE", "/v1/images/online").status == 204

    module = "import socket\ndef f(*place): return socket.socket().connect_ex(place) != 0"
    places = [[PUBLIC, hosts.port], ["127.0.0.1", 61001]]
    task = make_task(tmp_path, {"m.py": module}, [{"args": p, "expect": True} for p in places])
    repair(bothy, task, "--check", code=0, env=server.client_env)
