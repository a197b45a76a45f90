"""Edges of HTTP, sandboxes, tenants, and what is set on them. See limiting.py."""

import contextlib
import http.client
import resource
import sqlite3
from urllib.parse import quote

import certifi

import imaging
from harness import WAIT, Response, Sandbox, Server, eventually
from limiting import KIB, MIB, Section, got_as_far_as, hollow, long_path, named, padded, swollen
from seaweed import WRITER
from terminals import Terminal

edge = Section("HTTP")
HEAD = "GET /health HTTP/1.1\r\nHost: h\r\n"


def raw(at, text):
    with at.connect() as connection:
        connection.sendall(text.encode())
        response = http.client.HTTPResponse(connection)
        response.begin()
        return Response(response.status, response.headers, response.read())


def create(at, **fields):
    return at.post("/v1/sandbox", **fields)


def execute(at, **fields):
    return at.box.request("POST", "/exec", {"argv": ["true"], **fields})


edge("A request's head", "64 KiB", 431)(
    lambda at, n: raw(at, f"{HEAD}A: ".ljust(n - 4, "a") + "\r\n\r\n")
)
edge("A request's head", "100 headers", 431)(
    lambda at, n: raw(at, HEAD + "A: a\r\n" * (n - 1) + "\r\n")
)


@edge("Chunk extensions, trailers", "64 KiB", 400, slack=16, step=64 * KIB)
def _(at, n):
    head = f"PUT {at.box.path}/file/workspace/a HTTP/1.1\r\nHost: h\r\n"
    head += f"Authorization: Bearer {at.user.key}\r\nTransfer-Encoding: chunked\r\n\r\n"
    return raw(at, f"{head}1;{'e' * n}\r\na\r\n0\r\n\r\n")


edge("An exec request", "32 MiB", 413, costly=True)(
    lambda at, n: at.box.request("POST", "/exec", padded({"argv": ["true"]}, n))
)


@edge("JSON values in a body, or in one message from a sandbox or an MCP server", "1,000,000")
def _(at, n):
    """No field takes so many, so within the limit it is the field that is refused."""
    answer = at.box.request("POST", "/exec", {"argv": [0] * (n - 1)})
    assert answer.status == 400
    return "JSON values" not in answer.json()["error"]


COMMAND = "Its `argv` and `env`; its `stdin`"
edge(COMMAND, "2 MiB", 400, slack=256)(lambda at, n: execute(at, argv=["true", "x" * n]))
edge(COMMAND, "8 MiB", 400, costly=True)(lambda at, n: execute(at, stdin="x" * n))
edge("Its `timeout_ms`", "365 days", 400, scale=1000)(lambda at, n: execute(at, timeout_ms=n))
edge("A create request", "2 MiB", 413)(
    lambda at, n: at.request("POST", "/v1/sandbox", padded({}, n))
)
edge("A body of a few fields, or one that a route ignores", "64 KiB", 413)(
    lambda at, n: at.request("POST", "/v1/signin/links", padded({}, n))
)
for path in ("sandbox", "agents", "audit", "checkpoints", "images", "remotes", "repairs", "usage"):
    edge("A page of a list", "1,000 items", 400)(
        lambda at, n, path=path: at.request("GET", f"/v1/{path}?limit={n}")
    )
edge("A path", "4,095 bytes", 400)(
    lambda at, n: at.box.request("PUT", "/file" + long_path("/workspace", n), b"")
)
edge("The settings file", "1 MiB", "exit 2")(lambda at, n: at.serves("{}".ljust(n)))

NAMED = "Instance types in it; tenants; buckets' bindings"
BINDING = {"endpoint": "https://s3.test", "bucket": "bucket"}
edge(NAMED, "64", "exit 2")(
    lambda at, n: at.serves({"instance_types": {"default": {}, **named(n - 1, {})}})
)
edge(NAMED, "1,024", "exit 2")(lambda at, n: at.serves({"tenants": named(n, {})}))
edge(NAMED, "1,024", "exit 2")(lambda at, n: at.serves({"buckets": named(n, BINDING)}))

edge = Section("Sandboxes and tenants")
edge("A sandbox's name", "128 characters", 400)(lambda at, n: create(at, name="N" * n))
edge("Its `env`", "256 KiB", 400)(
    lambda at, n: create(at, env=swollen(lambda x: {**named(3, "x" * 70000), "A": x}, n))
)
edge("Its `metadata`", "64 keys", 400)(lambda at, n: create(at, metadata=named(n)))
edge("Its `metadata`", "16 KiB", 400)(
    lambda at, n: create(at, metadata=swollen(lambda x: {"a": x}, n))
)
for field in ("timeout_s", "idle_s"):
    edge("Its `timeout_s`; its `idle_s`", "3,650 days", 400)(
        lambda at, n, field=field: create(at, **{field: n})
    )
NAMES = "A tenant's name; a key's"
edge(NAMES, "48 characters", 400)(
    lambda at, n: at.operator.request("POST", "/v1/keys", {"tenant": "t" * n})
)
edge(NAMES, "128 bytes", 400)(
    lambda at, n: at.operator.request("POST", "/v1/keys", {"name": "k" * n})
)
edge("A session's life; a link's", "24 h")(
    lambda at, n: at.post("/v1/signin/links", expires_s=n).status == 200
)


@edge("Keys", "10,000", 409, costly=True)
def _(at, n):
    with contextlib.closing(Server().start()) as own:
        with own.catalog() as db:
            insert = (
                "INSERT INTO keys (id, digest, tenant, name, created_ms) VALUES (?, ?, 't', '', 0)"
            )
            db.execute("BEGIN")
            db.executemany(insert, [(str(i), str(i)) for i in range(n - 1)])
            db.execute("COMMIT")
        return own.request("POST", "/v1/keys", {})


edge = Section("Volumes")
MOUNTED = "A sandbox's volumes; a mount's path"


def volume(at, i):
    return at.post("/v1/volumes", name=f"v{i}")


edge("A tenant's volumes", "1,000", 507, costly=True)(
    lambda at, n: at.fill(n, lambda i: volume(at, i))
)


@edge(MOUNTED, "16", 400, costly=True)
def _(at, n):
    at.fill(n, lambda i: volume(at, i))
    return create(at, volumes={f"/v{i}": f"v{i}" for i in range(n)})


@edge(MOUNTED, "255 bytes", 400)
def _(at, n):
    at.fill(1, lambda i: volume(at, i))
    return create(at, volumes={long_path("/v", n): "v0"})


@edge("A list", "100,000 entries", 400, costly=True)
def _(at, n):
    volume(at, 0)
    create_files = f"cd /v && seq {n} | xargs touch"
    assert at.user.create(volumes={"/v": "v0"}).sh(create_files).code == 0
    return at.request("GET", "/v1/volumes/v0/dir?path=/")


edge = Section("Inside a sandbox")
RUNNING = "Commands and terminals at once"


def wide(at):
    return Sandbox(at.user, create(at, name="wide", instance_type="wide").json()["id"])


@edge(RUNNING, "1,024", 503, costly=True)
def _(at, n):
    box = wide(at)
    return at.fill(n, lambda _: box.request("POST", "/processes", {"argv": ["sleep", "600"]}))


@edge("Variables of a command", "4,096", 400)
def _(at, n):
    own = len(at.box.exec("env").text.splitlines())
    return execute(at, env=named(n - own))


@edge("Open files of a process", "65,536")
def _(at, n):
    """Where the server's own limit is the lower, that is moved to the figure's place."""
    with open(f"/proc/{at.operator.process.pid}/limits") as limits:
        servers = int(next(line for line in limits if "open files" in line).split()[4])
    return at.box.sh(f"ulimit -n {n - max(0, 65536 - servers)}").code == 0


@edge("Kept output of a process", "1 MiB")
def _(at, n):
    process = "/processes/" + at.box.post("/processes", command=f"yes | head -c {n}")["id"]
    at.box.post(f"{process}/wait")
    return at.user.get(f"{at.box.path}{process}/logs")["stdout_dropped"] == 0


@edge("Finished background processes", "256", costly=True)
def _(at, n):
    def finish(i):
        at.box.post("/processes", id=f"p{i}", argv=["true"])
        return at.box.request("POST", f"/processes/p{i}/wait")

    at.fill(n, finish)
    return at.box.request("GET", "/processes/p0").status == 200


IDS = "The id of a process or a session"
edge(IDS, "128 characters", 400)(lambda at, n: at.box.request("POST", "/session", {"id": "s" * n}))
edge(IDS, "128 characters", 400)(
    lambda at, n: at.box.request("POST", "/processes", {"id": "p" * n, "argv": ["true"]})
)


@edge("A command line, as listed", "2 KiB", slack=1)
def _(at, n):
    command = ": ".ljust(n, "x")
    return at.box.post("/processes", command=command)["command"] == command


edge("Sessions; the environment of one", "256", 400, costly=True)(
    lambda at, n: at.fill(n, lambda _: at.box.request("POST", "/session"))
)


@edge("A WebSocket message; unread input of a terminal", "8 MiB", costly=True)
def _(at, n):
    with Terminal(at.box) as terminal, contextlib.suppress(Exception):
        terminal.socket.send(padded({"type": "resize", "cols": 99, "rows": 9}, n).decode())
        terminal.type("stty size\n")
        terminal.expect("9 99")
    return b"9 99" in terminal.output


@edge("A line that `wait` searches; steps of its regex", "64 KiB", step=512 * KIB)
def _(at, n):
    at.box.write("line", "<".ljust(n - 1, "x") + ">\n")
    process = at.box.post("/processes", argv=["cat", "line"])["id"]
    return at.box.request("POST", f"/processes/{process}/wait", {"regex": "<x+>"}).status == 200


@edge("What `wait` looks for", "8,000 characters", 400, step=200)
def _(at, n):
    process = at.box.post("/processes", argv=["echo", "x" * n])["id"]
    return at.box.request("POST", f"/processes/{process}/wait", {"log": "x" * n})


edge = Section("Checkpoints")


def diff(at, **query):
    return at.user.get(f"{at.box.path}/diff", path="/workspace", **query)


@edge("A diff's changes", "10,000", costly=True)
def _(at, n):
    at.run(f"seq {n} | xargs touch")
    return not diff(at, names_only="true")["truncated"]


@edge("Its patch; a file in it", "1 MiB")
def _(at, n):
    at.box.write("a", "x" * n)
    return "omitted" not in diff(at)["changes"][-1]


@edge("Nested directories", "2,048", costly=True)
def _(at, n):
    script = f"import os\nfor _ in range({n - 1}): os.makedirs('d', exist_ok=True); os.chdir('d')"
    assert at.box.exec("python3", "-c", script).code == 0  # below /workspace, which is one
    return at.box.request("POST", "/checkpoints").status == 200


edge = Section("Backups")


@edge("Ids in `without`", "100", 400, costly=True)
def _(at, n):
    ids = ",".join([at.box.id] * n)
    with at.operator.stream("POST", f"/v1/backup?without={ids}") as response:
        while response.read(MIB):
            pass
        return Response(response.status, response.headers, b"")


edge = Section("Tar archives")
MEMBER = "A member's name; one part of it"


def hydrates(at, archive):
    return at.box.request("POST", "/hydrate", archive).status == 200


edge(MEMBER, "4,095 bytes")(lambda at, n: hydrates(at, imaging.tar_of({long_path("d", n): b""})))
edge(MEMBER, "255")(lambda at, n: hydrates(at, imaging.tar_of({"n" * n: b""})))
edge("Data after the end marker", "4 MiB", step=512 * KIB)(
    lambda at, n: hydrates(at, imaging.member("a")[0].tobuf() + bytes(1024 + n))
)
edge("Excludes of a persist", "1,024", 400)(
    lambda at, n: at.box.request("POST", "/persist?excludes=" + ",".join(named(n)))
)


@edge("Depth of a tree to pack", "256 directories")
def _(at, n):
    at.run("mkdir -p " + "d/" * n)
    try:
        return at.box.request("POST", "/persist").status == 200
    except http.client.IncompleteRead:
        return False


edge = Section("Git remotes")
edge("A name", "100 characters", 400)(lambda at, n: at.post("/v1/remotes", name="r" * n))


@edge("A fetch's request, likewise", "8 MiB", 413, costly=True)
def _(at, n):
    at.post("/v1/remotes", name="r")
    headers = {"Content-Type": "application/x-git-upload-pack-request"}
    return at.request("POST", "/v1/remotes/r/git-upload-pack", b"0" * n, headers=headers)


edge = Section("Monitoring")
PRICED = "Models with a price; a name"
PRICE = {"input": 1, "output": 1}


@edge("A client's `X-Request-Id`", "64 characters")
def _(at, n):
    answer = at.request("GET", "/health", headers={"X-Request-Id": "r" * n})
    return answer.headers["X-Request-Id"] == "r" * n


edge(PRICED, "1,000")(lambda at, n: at.serves({"prices": {"models": named(n, PRICE)}}) is True)
edge(PRICED, "256 bytes")(lambda at, n: at.serves({"prices": {"models": {"m" * n: PRICE}}}) is True)
edge("A drain", "a day")(lambda at, n: at.serves({"drain": {"timeout_s": n}}) is True)

edge = Section("Network")


def reach(at, **policy):
    return at.box.request("PUT", "/network", {"network": policy})


edge("A policy", "1,000 entries", 400)(
    lambda at, n: reach(at, allow=[f"{name}.test" for name in named(n)])
)


@edge("A policy", "48 KiB", 400)
def _(at, n):
    names = [f"{'h' * 50}{i:04}.test" for i in range((n - 40) // 62)]
    return reach(at, **swollen(lambda x: {"allow": [*names, f"{x[:40]}.{x[40:]}test"]}, n))


@edge("`network.authorities`", "1 MiB", slack=1)
def _(at, n):
    path = at.operator.account.home / "authorities.pem"
    first = certifi.contents().partition("-----END CERTIFICATE-----\n")
    path.write_text((first[0] + first[1]).ljust(n, "\n"))
    return at.serves({"network": {"authorities": [str(path)]}}) is True


edge = Section("Header rules")
RULES, HEADER = (
    "Rules of a sandbox; headers in one",
    "A header's name; its value; the request that sets them",
)


def rule(at, headers, hosts=("a",)):
    rules = {f"{host}.test": {"headers": headers} for host in hosts}
    return at.box.request("PUT", "/header-rules", {"header_rules": rules})


edge(RULES, "64", 400)(lambda at, n: rule(at, {"A": "secret"}, named(n)))
edge(RULES, "16", 400)(lambda at, n: rule(at, named(n, "secret")))
edge(HEADER, "128 bytes", 400)(lambda at, n: rule(at, {"A" * n: "secret"}))
edge(HEADER, "8 KiB", 400)(lambda at, n: rule(at, {"A": "s" * n}))
edge(HEADER, "64 KiB", 413)(
    lambda at, n: at.box.request("PUT", "/header-rules", padded({"header_rules": {}}, n))
)


@edge("An image's bundle of authorities", "8 MiB", slack=8 * KIB, costly=True)
def _(at, n):
    bundle = "/etc/ssl/certs/ca-certificates.crt"
    root = imaging.tar(*imaging.busybox(), imaging.member(bundle[1:], b"\n" * n))
    imaging.imported(at.user, "i", root)
    box = at.user.create(image="i", header_rules={"a.test": {"headers": {"A": "secret"}}})
    return box.exec("sh", "-c", f"grep -q BEGIN ${{SSL_CERT_FILE:-{bundle}}}").code == 0


edge = Section("Buckets")
MOUNT = "`mountPath`; `prefix`; a key or token"


def mount(at, path="/mnt/b", key="secret", **options):
    """No bucket is there, so what is sound ends in 502."""
    credentials = {"accessKeyId": "id", "secretAccessKey": key}
    options = {"endpoint": at.upstream.url, "credentials": credentials, **options}
    body = {"bucket": "bucket", "mountPath": path, "options": options}
    return got_as_far_as(at.box.request("POST", "/mount", body), 502)


edge(MOUNT, "1,023 bytes", 400)(lambda at, n: mount(at, long_path("/mnt", n)))
edge(MOUNT, "511", 400)(lambda at, n: mount(at, prefix="/" + "p" * (n - 1) + "/"))
edge(MOUNT, "16 KiB", 400)(lambda at, n: mount(at, key="k" * n))


@edge("`s3fsOptions`", "800 bytes", 400, slack=100, step=100)
def _(at, n):
    return mount(at, s3fsOptions=["retries=1"] * (n // len(",retries=1")))


edge = Section("Apps and deploys")
TEXTS = "A name; `command`; `env`; `health`"
TIMES = "`start_timeout_s`, `drain_s`; `health_interval_ms`; `stable_s`"


def app(at, **fields):
    return at.box.request("POST", "/apps", {"command": "sleep 600", "port": 80, **fields})


edge("Apps of a sandbox; deploys of a tenant", "32", 409, costly=True)(
    lambda at, n: at.fill(n, lambda i: app(at, name=f"a{i}", port=8000 + i))
)
edge(TEXTS, "63 characters", 400)(lambda at, n: app(at, name="a" * n))
edge(TEXTS, "64 KiB", 400)(lambda at, n: app(at, command="sleep 600".ljust(n)))
edge(TEXTS, "64 KiB", 400)(lambda at, n: app(at, env=swollen(lambda x: {"A": x}, n)))
edge(TEXTS, "1 KiB", 400)(lambda at, n: app(at, health="/" * n))
edge(TIMES, "an hour", 400)(lambda at, n: app(at, start_timeout_s=n))
edge(TIMES, "an hour", 400, scale=1000)(lambda at, n: app(at, health_interval_ms=n))
edge(TIMES, "100 ms", 400, scale=1000, step=-1)(lambda at, n: app(at, health_interval_ms=n))
edge(TIMES, "a day", 400)(lambda at, n: app(at, stable_s=n))

edge = Section("MCP")
edge("`exclude` of a checkpoint's diff", "1,024 globs", 400)(
    lambda at, n: at.box.request(
        "GET", "/diff?path=/workspace&exclude=" + quote("\n".join(named(n)))
    )
)

edge = Section("Sandboxes and tenants")


@edge("An audit entry's `detail`", "255 bytes")
def _(at, n):
    at.tool("stat", path="p" * n)
    return at.user.get("/v1/audit", operation="tool.stat")["entries"][0]["detail"] == "p" * n


edge = Section("Inside a sandbox")
edge("What a hydrate unpacks", "64 GiB", costly=True)(
    lambda at, n: hydrates(at, imaging.tar(hollow("hollow", n)))
)


@edge("What a terminal replays to one who joins", "256 KiB", slack=KIB)
def _(at, n):
    at.box.write("a", "<" + "x" * (n - 2) + ">")
    with Terminal(at.box, session=f"s{n}") as first:
        first.type("cat a\r")
        first.expect("x>")
        with Terminal(at.box, session=f"s{n}") as second:
            return b"<x" in second.replay


@edge("A user's groups; `/etc/passwd` or `/etc/group`", "64")
def _(at, n):
    """Its own is one."""
    groups = "".join(f"g{i}:x:{2000 + i}:user\n" for i in range(n - 1))
    assert at.box.exec("tee", "/etc/group", stdin=groups, user="root").code == 0
    return len(at.run("id -G").split()) == n


@Section("Apps and deploys")("An app's log", "64 KiB")
def _(at, n):
    app(at, name=f"a{n}", port=n % 9999, command=f"yes | head -c {n - 4}; echo end; sleep 600")
    logs = f"{at.box.path}/apps/a{n}/logs"
    eventually(lambda: at.user.get(logs)["text"].endswith("end\n"))
    return at.user.get(logs)["dropped"] == 0


@Section("Tar archives")("Directories in an archive; their names together", "64 MiB", costly=True)
def _(at, n):
    """One directory, many times over. A name counts with the byte that ends it."""
    whole, rest = divmod(n, 1024)
    header = imaging.directory(long_path("d", 1023))[0].tobuf()
    return hydrates(at, header * whole + imaging.tar(*[imaging.directory("e")] * rest))


@Section("Buckets")("Mounts in a sandbox", "8", 502, costly=True)
def _(at, n):
    s3 = at.fixture("s3")
    body = {"bucket": s3.bucket, "options": {"endpoint": s3.endpoint, "credentials": WRITER}}
    return at.fill(n, lambda i: at.box.request("POST", "/mount", {**body, "mountPath": f"/m/{i}"}))


@Section("HTTP")("The operator's key", "256 characters", "exit 2")
def _(at, n):
    return at.serves({}, env={"BOTHY_API_KEY": "k" * n})


@Section("Checkpoints")("Damage that `fsck` names", "10,000", costly=True, settings={"idle_s": 0})
def _(at, n):
    """Each file has the same bytes, which are then damaged."""
    box = at.user.create()
    assert box.sh(f"for i in $(seq {n}); do echo one and the same > $i; done").code == 0
    box.checkpoint()
    store = at.operator.data_dir / "jail/store/objects.db"
    with contextlib.closing(sqlite3.connect(store, WAIT)) as db, db:
        db.execute("UPDATE objects SET data = x'00' WHERE instr(data, 'one and the same')")
    report = at.operator.request("POST", "/v1/fsck").json()
    box.delete()
    assert len(report["damage"]) >= 10000, len(report["damage"])
    return not report["truncated"]


@edge("Calls at once", "2,048", 502, slack=8, costly=True)
def _(at, n):
    """The server makes a few calls of its own."""
    box = at.user.create()
    box.post("/processes", id="p", argv=["sleep", "600"])
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with contextlib.ExitStack() as calls:
        for _ in range(n):
            following = at.user.stream("GET", f"{box.path}/processes/p/logs?follow=true")
            if (response := calls.enter_context(following)).status != 200:
                return Response(response.status, response.headers, response.read())
    return True
