"""Headers that are added to HTTPS requests, and the authorities that sandboxes trust for it."""

import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
import imaging
import registries
from harness import Server, eventually, needs_root
from world import OTHER_PUBLIC, PRIVATE

pytestmark = needs_root

API, PLAIN = "api.rules.test", "plain.rules.test"
TOKEN, OPERATORS = "owner-token-6f1c2a9e", "operator-token-b83d11"
RULES = {API: {"headers": {"Authorization": f"Bearer {TOKEN}", "X-Stage": "test"}}}
SHOWN = {API: {"headers": ["Authorization", "X-Stage"], "redact": True}}
released = threading.Event()


def answer(self):
    if self.path == "/stream":
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nfirst\n")
        self.wfile.write(b"second\n" if released.wait(30) else b"waited\n")
    elif self.path == "/endless":
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nfirst\n")
        self.rfile.read(1)
        self.close_connection = True
    elif self.path == "/release":
        released.set()
        self.reply(200)
    elif self.path == "/mirror":
        self.reply(200, self.body)
    elif self.path == "/key":
        self.reply(200, f"{self.headers['X-Key']} {self.headers['Authorization']}".encode())
    elif self.path == "/away":
        self.reply(302, b"", {"Location": f"https://{PLAIN}/"})
    else:
        self.server.last = (self.path, self.headers)
        self.reply(200, str(self.headers["Authorization"]).encode())


@pytest.fixture(scope="module")
def hosts(seclusion):
    echo = registries.handler(answer)
    with (
        seclusion.http(echo, API, port=443, tls=True) as api,
        seclusion.http(echo, PLAIN, OTHER_PUBLIC, 443, tls=True) as plain,
    ):
        yield SimpleNamespace(api=api, plain=plain)


def settings(world):
    service = {"upstream": f"https://{API}/v2", "secret": OPERATORS, "methods": ["GET"]}
    return {
        "network": {"authorities": [str(world.authority)]},
        "services": {
            "named": {**service, "paths": ["/open/**"], "intercept": True},
            "unnamed": service,
        },
    }


@pytest.fixture(scope="module")
def server(seclusion, hosts):
    with contextlib.closing(Server(settings(seclusion))) as own:
        yield own.start()


@pytest.fixture(scope="module")
def ruled(server):
    return server.create(header_rules=RULES)


def curl(sandbox, *args):
    """The body and the status."""
    body, _, status = sandbox.exec("curl", "-sS", "-w", "\n%{http_code}", *args).text.rpartition(
        "\n"
    )
    return body, int(status)


def issuer(sandbox, host):
    shown = sandbox.exec("curl", "-sSv", f"https://{host}/")
    assert shown.code == 0, shown
    return re.search(r"issuer: .*CN=([a-z ]*[a-z])\b", shown.stderr.decode())[1]


def set_rules(sandbox, rules):
    return sandbox.request("PUT", "/header-rules", {"header_rules": rules})


def test_the_host_gets_the_headers_and_the_sandbox_does_not(ruled, hosts):
    seen = curl(ruled, "-H", "authorization: mine", "-H", "X-Own: 1", f"https://{API}/a%20b?c=d")
    assert seen == ("Bearer " + "*" * len(TOKEN), 200)
    path, headers = hosts.api.last
    assert (path, headers["Host"], headers["X-Own"]) == ("/a%20b?c=d", API, "1")
    assert (headers.get_all("Authorization"), headers["X-Stage"]) == ([f"Bearer {TOKEN}"], "test")


def test_no_part_of_a_value_comes_back(server):
    key, credentials = f"client-1234.{TOKEN}", f'token="{TOKEN}", realm="example"'
    headers = {"X-Client": "client-1234", "X-Key": key, "Authorization": f"Token {credentials}"}
    box = server.create(header_rules={API: {"headers": headers}})
    assert curl(box, f"https://{API}/key")[0] == f"{'*' * len(key)} Token {'*' * len(credentials)}"


@pytest.mark.concurrent
def test_removing_a_rule_cuts_what_is_under_way_and_renewing_it_does_not(server):
    box = server.create(header_rules=RULES)
    script = {"argv": ["curl", "-sNm30", f"https://{API}/endless"]}
    with server.stream("POST", f"{box.path}/exec", script) as response:
        assert next(harness.events(response)) == ("stdout", b"first\n")
        set_rules(box, {API: {"headers": {"Authorization": "Bearer another-token"}}})
        assert box.sh("sleep 0.1; pgrep curl").code == 0
        set_rules(box, {})
        assert harness.collect(response).code == 18  # a partial file


def test_no_other_traffic_is_opened(server, ruled, hosts, sandbox):
    assert (issuer(ruled, API), issuer(ruled, PLAIN)) == ("bothy sandboxes", "authority")
    assert curl(ruled, "-L", f"https://{API}/away") == ("None", 200)
    assert issuer(sandbox, API) == "authority"
    assert sandbox.sh("grep -c BEGIN $NODE_EXTRA_CA_CERTS").text == "1\n"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["-H", f"Host: {PLAIN}"], 421),
        (["-H", f"Host: {API}:444"], 421),
        (["-H", "Host:"], 421),
        (["--request-target", f"https://{PLAIN}/"], 421),
        (["-X", "TRACE"], 405),
        (["-H", "Connection: Upgrade", "-H", "Upgrade: websocket"], 501),
        (["-H", f"Host: {API.upper()}.:443"], 200),
        (["--http2"], 200),
        (["--tls-max", "1.2"], 200),
        (["-x", "http://127.0.0.1:61001"], 200),
    ],
)
def test_which_requests_pass(ruled, hosts, options, status):
    hosts.api.last = None
    assert curl(ruled, *options, f"https://{API}/")[1] in (status, 400 if "Host:" in options else 0)
    assert (hosts.api.last and hosts.api.last[1]["X-Stage"]) == ("test" if status == 200 else None)


def test_bodies_stream_both_ways(ruled):
    script = f"""curl -sSN https://{API}/stream | (read a; curl -sS https://{API}/release; cat)
        head -c 5000000 /dev/urandom > big; curl -sS -T - https://{API}/mirror < big | cmp - big"""
    assert ruled.sh(script).text == "second\n"


def test_strict_verifiers_accept_the_certificate(ruled):
    python = f"""import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://{API}/", context=context).status)"""
    assert ruled.exec("python3", "-c", python).text == "200\n"
    node = f"fetch('https://{API}/').then(r => console.log(String(r.status)))"
    assert ruled.exec("node", "-e", node).text == "200\n"


def test_a_client_that_will_not_shake_hands_is_in_the_audit_log(server, ruled, world):
    ruled.write("other.pem", world.authority.read_text())
    assert ruled.exec("curl", "--cacert", "other.pem", f"https://{API}/").code == 60
    eventually(lambda: "no TLS handshake" in json.dumps(server.get("/v1/audit", sandbox=ruled.id)))


def sockets_inside(server):
    """How many of the daemon's are not of its own network namespace, and so of sandboxes'."""
    process, held = Path(f"/proc/{server.process.pid}"), set()
    for fd in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held.add(str(fd.readlink()))
    for table, column in (("unix", 6), ("tcp", 9)):
        rows = (process / "net" / table).read_text().splitlines()
        held -= {f"socket:[{row.split()[column]}]" for row in rows}
    return sum(name.startswith("socket:") for name in held)


def test_clients_that_break_off_are_let_go(server, ruled):
    script = f"""import random, socket, ssl
chance, context = random.Random(5), ssl.create_default_context()
request = b"PUT /mirror HTTP/1.1\\r\\nHost: {API}\\r\\nContent-Length: 60\\r\\n\\r\\n" + bytes(60)
for _ in range(40):
    link = socket.create_connection(("{API}", 443))
    if chance.random() < 0.8:
        link = context.wrap_socket(link, server_hostname="{API}")
    link.sendall((request * 2)[: chance.randrange(2 * len(request))])
    link.close()"""
    before = sockets_inside(server)
    assert ruled.exec("python3", "-c", script).text == ""
    assert curl(ruled, f"https://{API}/")[1] == 200
    eventually(lambda: sockets_inside(server) <= before, timeout=20)


def test_rules_change_while_it_runs_and_pass_to_forks(sandbox, hosts):
    changed = set_rules(sandbox, {API.upper() + ":443": RULES[API]})
    assert (changed.status, changed.json()) == (200, {"header_rules": SHOWN})
    fork = sandbox.fork()
    assert set_rules(sandbox, {API: {**RULES[API], "redact": False}}).status == 200
    assert curl(sandbox, f"https://{API}/")[0] == f"Bearer {TOKEN}"
    assert set_rules(sandbox, {}).status == 200
    assert curl(sandbox, f"https://{API}/")[0] == "None"
    assert curl(fork, f"https://{API}/")[0].startswith("Bearer *")


def test_a_rule_allows_nothing(server, world):
    closed = server.create(header_rules=RULES, network={"allow": [PLAIN]})
    assert closed.exec("curl", "-f", f"https://{API}/").code != 0
    echo = registries.handler(answer)
    with world.http(echo, "inner.rules.test", PRIVATE, 443, tls=True) as inner:
        box = server.create(header_rules={"inner.rules.test": RULES[API]})
        assert box.exec("curl", "-f", inner.url).code != 0
        assert not hasattr(inner, "last")


def test_the_upstreams_certificate_is_checked(start_server, hosts):
    hosts.api.last = None
    box = start_server().create(header_rules=RULES)
    assert (curl(box, f"https://{API}/")[1], hosts.api.last) == (502, None)


def test_values_and_certificates_stay_out_of_everything(server):
    box = server.create(header_rules=RULES)
    assert curl(box, f"https://{API}/")[1] == 200
    assert server.get(box.path)["header_rules"] == SHOWN
    checkpoint = box.checkpoint()
    export = server.request("GET", f"/v1/checkpoints/{checkpoint}/export")
    assert export.status == 200
    upper = server.data_dir / "jail/sandboxes" / box.id
    assert [path for part in ("root", "usr") for path in (upper / part).iterdir()] == []
    inside = box.sh("env; cat /dev/trust/*").text
    public = [server.get(path) for path in (box.path, "/v1/sandbox", "/v1/audit")]
    for text in (inside, json.dumps(public), server.log, export.body.decode("latin-1")):
        assert not re.search(f"{TOKEN}|PRIVATE KEY", text)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([], "must be an object"),
        *(
            ({host: RULES[API]}, "host's name")
            for host in ("*.a.test", "https://a.test", "1.2.3.4")
        ),
        *(({host: RULES[API]}, "host's name") for host in ("", "a..b", "a:0", "a,b", "a" * 300)),
        ({"a.test": RULES[API], "A.test:443": RULES[API]}, "twice"),
        ({f"h{i}.test": RULES[API] for i in range(65)}, "up to 64"),
        ({API: {}}, "1 to 16 headers"),
        ({API: {**RULES[API], "redcat": False}}, "only"),
        ({API: {"headers": {"Host": TOKEN}}}, "cannot be set"),
        ({API: {"headers": {"A b": TOKEN}}}, "name"),
        ({API: {"headers": {"A": TOKEN, "a": TOKEN}}}, "twice"),
        ({API: {"headers": {"A": TOKEN + "\r\nB: c"}}}, "control character"),
        ({API: {"headers": {"A": TOKEN + "\0"}}}, "control character"),
        ({API: {"headers": {"A": 1}}}, "must be a string"),
    ],
)
def test_bad_rules_are_refused(server, ruled, rules, cause):
    made = server.request("POST", "/v1/sandbox", {"header_rules": rules})
    for response in (made, set_rules(ruled, rules)):
        assert (response.status, cause in response.json()["error"]) == (400, True), response
        assert TOKEN.encode() not in response.body
    assert server.get(ruled.path)["header_rules"] == SHOWN


def test_a_granted_service_answers_to_its_real_name(server, hosts):
    box = server.create(services=["named"])
    assert curl(box, f"https://{API}/v2/open/a?b") == ("Bearer " + "*" * len(OPERATORS), 200)
    path, headers = hosts.api.last
    assert (path, headers["Authorization"]) == ("/v2/open/a?b", f"Bearer {OPERATORS}")
    for refused in (["/v2/shut"], ["/v2/open/a", "-d", "x"], ["/v2/open/../shut", "--path-as-is"]):
        assert curl(box, f"https://{API}{refused[0]}", *refused[1:])[1] in (400, 403)
    assert curl(box, f"https://{API}/v22/open/a") == ("None", 200)
    assert "named/open/a" in json.dumps(server.get("/v1/audit", sandbox=box.id))
    assert issuer(server.create(services=["unnamed"]), API) == "authority"


@pytest.mark.parametrize("upstream", [f"http://{API}", "https://203.0.113.10"])
def test_intercept_needs_https_and_a_name(bothy, upstream):
    config = bothy.home / "settings.yaml"
    config.write_text(json.dumps({"services": {"a": {"upstream": upstream, "intercept": True}}}))
    refused = bothy("serve", "--config", config)
    assert (refused.returncode, "intercept needs" in refused.stderr) == (2, True)


def test_the_authority_is_made_on_first_need_and_kept(start_server, world, hosts):
    server = start_server({"network": {"proxy": "none"}})
    stored = server.data_dir / "daemon/authority.pem"
    plain = server.create()
    assert plain.sh("env | grep -c /dev/trust; test ! -e /dev/trust").text == "0\n"
    assert not stored.exists()
    server.settings = settings(world)
    assert set_rules(plain, RULES).status == 200
    assert stored.stat().st_mode & 0o777 == 0o600
    before = hashlib.sha256(stored.read_bytes()).digest()
    server.restart()
    assert curl(plain, f"https://{API}/")[1] == 200
    assert hashlib.sha256(stored.read_bytes()).digest() == before

    stored.write_text(stored.read_text().replace("authority 1", "authority 2"))
    server.restart()
    assert "newer bothy" in set_rules(plain, RULES).json()["error"]
    assert plain.exec("curl", f"https://{API}/").code != 0


def with_libraries(program):
    paths = re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True))
    return [imaging.member(p[1:], Path(p).read_bytes(), mode=0o755) for p in [program, *paths]]


@pytest.mark.parametrize("ordinary", [False, True])
def test_imported_images_trust_and_resolve(server, start_server, world, hosts, ordinary):
    server = start_server(settings(world), ordinary=True) if ordinary else server
    own = (
        "-----BEGIN CERTIFICATE-----" + world.certificate(PLAIN)[0].read_text().split("-----", 2)[2]
    )
    layer = imaging.tar(
        *imaging.busybox(),
        *with_libraries(shutil.which("curl", path="/usr/bin")),
        imaging.member("etc/resolv.conf", b"nameserver fd00:9::7\nsearch elsewhere.test\n"),
        imaging.member("own.pem", own.encode()),
        imaging.directory("etc/sudoers.d"),
    )
    archive = imaging.tar_of(
        {
            "layer.tar": layer,
            "config.json": json.dumps(
                imaging.configuration([layer], {"Env": ["SSL_CERT_FILE=/own.pem"]})
            ).encode(),
            "manifest.json": b'[{"Config": "config.json", "Layers": ["layer.tar"]}]',
        }
    )
    imaging.imported(server, "curl", archive)
    box = server.create(image="curl", header_rules=RULES, env={"PIP_CERT": "mine"})
    assert curl(box, f"https://{API}/")[0].startswith("Bearer *")
    assert curl(box, f"https://{PLAIN}/") == ("None", 200)
    assert imaging.sh(box, "cat $SSL_CERT_FILE").startswith(own)
    assert imaging.sh(box, "echo $PIP_CERT") == "mine\n"
    assert imaging.sh(box, "cat /etc/sudoers.d/*") == "Defaults env_file=/dev/trust/env\n"
