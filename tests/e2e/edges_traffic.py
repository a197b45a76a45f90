"""Edges of what passes through the server, and of the command line. See limiting.py."""

import http.client
import http.server
import json
import socketserver
import threading

import imaging
import previewing
from chatgpt import Login
from harness import Response
from limiting import Section, hollow, named, padded
from world import OTHER_PUBLIC, PUBLIC

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"


class Upstream(socketserver.ThreadingTCPServer):
    """Answers with `reply`: bytes, or a function of the path. Below /silent, it never does."""

    daemon_threads, reply, accepted, silenced = True, b"", 0, b""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.server.accepted += 1
            while self.answer() and b"keep-alive" in self.sent[:99]:
                pass

        def answer(self):
            line, reply = self.rfile.readline(), self.server.reply
            if b"/silent" in line or b" HTTP/" not in line:
                self.server.silenced += line
                self.rfile.read()
                return False
            self.rfile.read(int(http.client.parse_headers(self.rfile).get("Content-Length", 0)))
            self.sent = reply(line.split()[1]) if callable(reply) else reply
            self.wfile.write(self.sent)
            return True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        """Its callers hang up on what is too large."""

    def close(self):
        self.shutdown()
        self.server_close()


def settings_for(upstream):
    common = {"upstream": upstream.url, "secret": "a-secret", "tenants": ["*"]}
    gpt = {**common, "kind": "openai", "models": ["m"]}
    mute = {**common, "upstream": upstream.url.replace("http:", "https:")}
    silent = {**gpt, "upstream": f"{upstream.url}/silent"}
    return {
        "services": {"plain": common, "gpt": gpt, "mute": mute, "silent": silent},
        "buckets": {"silent": {"endpoint": upstream.url, "bucket": "silent", "tenants": ["*"]}},
    }


def answer(body=b"{}", head=b""):
    return (
        OK
        + head
        + b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        + body
    )


def head_of(n):
    """A reply whose head is `n` bytes."""
    return answer(head=b"A: " + b"a" * (n - len(answer(head=b"A: \r\n")) + 2) + b"\r\n")


def with_headers(n):
    return answer(head=b"A: a\r\n" * (n - 3))


def from_inside(at, reply, url, *flags):
    at.upstream.reply = reply
    at.box.request("PUT", "/services", {"services": ["plain", "gpt"]})
    script = f'curl -s -o got -w "%{{http_code}}" -H Expect: "{url}" "$@"'
    status = at.box.exec("sh", "-c", script, "sh", *flags).stdout
    return Response(int(status), None, at.box.request("GET", "/file/workspace/got").body[:999])


edge = Section("Services")
SETTINGS = "Services; entries in one's list; a pattern; another text"
SERVICE = {"upstream": "https://service.test", "secret": "a-secret"}
PLAIN = "$BOTHY_SERVICE_PLAIN_URL"


def serves(at, **fields):
    return at.serves({"services": {"s": {**SERVICE, **fields}}})


edge(SETTINGS, "256", "exit 2")(lambda at, n: at.serves({"services": named(n, SERVICE)}))
edge(SETTINGS, "256", "exit 2")(lambda at, n: serves(at, paths=[f"/{k}" for k in named(n)]))
edge(SETTINGS, "255 bytes", "exit 2")(lambda at, n: serves(at, paths=["/".ljust(n, "p")]))
edge(SETTINGS, "2 KiB", "exit 2")(lambda at, n: serves(at, format="{secret}".ljust(n, "x")))
edge("A secret", "4 bytes", "exit 2", step=-1)(lambda at, n: serves(at, secret="s" * n))
edge("A secret", "16 KiB", "exit 2")(lambda at, n: serves(at, secret="s" * n))
edge("A request's path", "8 KiB", 400, slack=len("/services/plain"))(
    lambda at, n: from_inside(at, answer(), PLAIN + "/".ljust(n, "p"))
)
edge("A reply's head", "64 KiB", 502, step=16)(
    lambda at, n: from_inside(at, head_of(n), PLAIN + "/")
)
edge("A reply's head", "256 headers", 502)(
    lambda at, n: from_inside(at, with_headers(n), PLAIN + "/")
)

edge = Section("Models")
ASK = {"model": "m", "messages": []}
USAGE = {"usage": {"prompt_tokens": 1, "completion_tokens": 1}}


def chat(at, body, reply=None):
    at.box.write("request", body if isinstance(body, bytes) else json.dumps(body))
    flags = ["-H", "Content-Type: application/json", "--data-binary", "@request"]
    reply = answer(reply or json.dumps(USAGE).encode())
    return from_inside(at, reply, "$OPENAI_BASE_URL/chat/completions", *flags)


edge("A request", "32 MiB", 413, costly=True)(lambda at, n: chat(at, padded(ASK, n)))
edge("A request", "500,000 JSON values", 400, slack=16, costly=True)(
    lambda at, n: chat(at, {**ASK, "stop": [0] * n})
)
edge("Output of a call", "128 choices", 400)(lambda at, n: chat(at, {**ASK, "n": n}))


@edge("An event, or an answer that is not streamed", "16 MiB", costly=True)
def _(at, n):
    chat(at, ASK, padded(USAGE, n))
    return at.run("wc -c < got") == f"{n}\n"


edge("A budget; a tenant's runs", "10^15 tokens", 400)(
    lambda at, n: at.request("PUT", "/v1/budget/runs/r", {"tokens": n})
)


@edge("A subscription's `auth.json`; the answer to a renewal; its silence; renewals", "16 KiB")
def _(at, n):
    auth = Login("a", 3600).auth_json()[:-1].ljust(n - 1) + "}"
    login = {"auth": auth, "upstream": at.upstream.url, "token_url": at.upstream.url}
    service = {
        "kind": "openai",
        "models": ["m"],
        "upstream": at.upstream.url,
        "subscription": login,
    }
    return at.serves({"services": {"s": service}}) is True


edge = Section("Previews")
REPLY = "A reply's head; replies of 1xx before it"
SAYER = """
import socket
listener = socket.create_server(("127.0.0.1", 8000))
while True:
    with listener.accept()[0] as connection:
        try:
            connection.recv(9999) and connection.sendall(open("reply", "rb").read())
        except OSError:
            pass
"""


def previewed(at, reply):
    at.box.write("reply", reply)
    at.fill(1, lambda _: previewing.start(at.box, 8000, "python3", "-Sc", SAYER) or True)
    visitor = previewing.Visitor(at.user, at.box.post("/ports", port=8000))
    with visitor.raw(visitor.head("GET / HTTP/1.1", "Connection: close")) as connection:
        lines = previewing.read_all(connection).split(b"\r\n")
    last = [line for line in lines if line.startswith(b"HTTP/1.1 ")][-1]
    return Response(int(last.split()[1]), None, b"")


edge("A preview's `token`", "30 characters", 400)(
    lambda at, n: at.box.request("POST", "/ports", {"port": 80, "token": "t" * n})
)
edge(REPLY, "64 KiB", 502)(lambda at, n: previewed(at, head_of(n)))
edge(REPLY, "100 headers", 502)(lambda at, n: previewed(at, with_headers(n)))
edge(REPLY, "16", 502)(lambda at, n: previewed(at, b"HTTP/1.1 103 Soon\r\n\r\n" * n + answer()))


@edge("Previews and tunnels of a sandbox; names of a tenant", "1,000", 502, costly=True)
def _(at, n):
    def tunnel(i):
        box = at.post("/v1/sandbox", name=f"Box{i // 100}").json()["id"]
        return at.post(f"/v1/sandbox/{box}/tunnel/{4000 + i}", name=f"edge-{i}")

    return at.fill(n, tunnel)


@edge("Ports of one `port-forward`; its connections", "32", "exit 2")
def _(at, n):
    """Past its arguments, it finds that there is no such sandbox."""
    done = at.bothy("port-forward", "Absent", *(f"0:{8000 + i}" for i in range(n)))
    return done.returncode == 1 or done


edge = Section("Command line")
GIVEN = "`BOTHY_API_KEY`; the path in `BOTHY_URL`"
LISTED = {"images": []}


def asking(at, reply=None, path="", key="key"):
    """Of a server that says what it is told to."""
    at.upstream.reply = reply or answer(json.dumps(LISTED).encode())
    env = {"BOTHY_URL": at.upstream.url + path, "BOTHY_API_KEY": key}
    return at.bothy("image", "list", "--json", env=env)


edge("`run --timeout`", "365 days", "exit 2")(
    lambda at, n: at.bothy("run", "--timeout", n, "--", "true")
)
edge("What `exec --json` gathers", "64 MiB", "exit 125", costly=True)(
    lambda at, n: at.bothy("exec", at.box.id, "--json", "--", "sh", "-c", f"yes | head -c {n}")
)
edge(GIVEN, "1,023 bytes", "exit 2")(lambda at, n: asking(at, key="k" * n))
edge(GIVEN, "1,023 bytes", "exit 2")(lambda at, n: asking(at, path="/".ljust(n, "p")))
edge("An answer's headers", "64 KiB", slack=128)(
    lambda at, n: asking(at, answer(b'{"images": []}', b"A: " + b"a" * n + b"\r\n")).returncode == 0
)
edge("A JSON answer, or one event", "64 MiB", costly=True)(
    lambda at, n: asking(at, answer(padded(LISTED, n))).returncode == 0
)


@edge("A cell of a table", "511 bytes")
def _(at, n):
    at.box.post("/processes", command=": ".ljust(n, "x"))
    return ": ".ljust(n, "x") in at.bothy("ps", at.box.id).stdout


@edge("What `cp` takes from a sandbox", "64 GiB", "exit 1", costly=True)
def _(at, n):
    def reply(path):
        if b"/persist" in path:
            return answer(imaging.tar(hollow("a", n)))
        return answer(b'{"id": "box", "entry": {"type": "directory", "mode": "0755"}}')

    at.upstream.reply = reply
    copy = at.operator.account.home / "copy"
    return at.bothy("cp", "box:/workspace", copy, env={"BOTHY_URL": at.upstream.url})


edge = Section("Network")
HELLO = """
import socket, struct, sys
size, to = int(sys.argv[1]), ("listed.test", int(sys.argv[2]))
vector = lambda data, width=2: len(data).to_bytes(width, "big") + data
name = b"\\0\\0" + vector(vector(b"\\0" + vector(b"listed.test")))

def hello(padding):
    body = b"\\3\\3" + bytes(33) + vector(b"\\x13\\1") + b"\\1\\0"
    message = b"\\1" + vector(body + vector(name + b"\\0\\x15" + vector(bytes(padding))), 3)
    return b"".join(b"\\x16\\3\\1" + vector(part) for part in (message[:16384], message[16384:]))

with socket.create_connection(to) as connection:
    connection.sendall(hello(size - len(hello(0))))
    assert connection.recv(4) == b"HTTP"
"""


class Greeter(http.server.BaseHTTPRequestHandler):
    def handle(self):
        if self.request.recv(1):
            self.request.sendall(answer())
            self.rfile.read()


@edge("A TLS hello, under lists", "32 KiB", costly=True)
def _(at, n):
    at.box.request("PUT", "/network", {"network": {"allow": ["listed.test"]}})
    with at.world.http(Greeter, "listed.test") as host:
        return at.box.exec("python3", "-Sc", HELLO, str(n), str(host.port)).code == 0


@edge("Addresses tried for a name", "32", costly=True)
def _(at, n):
    """Only the last of them listens."""
    with at.world.http(Greeter) as host:
        at.world.name(f"many{n}.test", *[OTHER_PUBLIC] * (n - 1), PUBLIC)
        return at.box.exec("curl", "-sf", f"http://many{n}.test:{host.port}").code == 0
