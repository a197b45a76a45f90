"""Edges of the tools, the code interpreter, MCP and E2B's routes. See limiting.py."""

import base64
import functools
import json
import struct
import tempfile
from pathlib import Path

import pytest

import mcp_support
from harness import Response, Sandbox, eventually
from limiting import KIB, PATIENCE, Section, got_as_far_as, long_path, named, padded, swollen
from test_e2b_connect import Envd, stdout_of

edge = Section("Tools")
LISTS = "A list in it; its globs"
LINES = "A line to search; as shown; lines of context"
TREE = "A tree's depth; one directory's names; its ignore files"
REPOSITORY = "git init -q . && git config user.name a && git config user.email a@a.test"


def git(at, name, /, **fields):
    return at.box.request("POST", f"/git/{name}", fields)


edge("A request", "11 MiB", 413, slack=256, costly=True)(
    lambda at, n: at.tool("write", **swollen(lambda x: {"path": "a", "content": x}, n))
)


edge("A request", "1 MiB", 413)(lambda at, n: at.box.request("POST", "/tools/ls", padded({}, n)))


@edge("A request", "1 MiB", 413)
def _(at, n):
    at.run(REPOSITORY)
    return at.box.request("POST", "/git/status", padded({}, n))


edge(LISTS, "1,024 items", 400)(lambda at, n: at.tool("find", glob=list(named(n))))
edge(LISTS, "16 pairs", 400)(lambda at, n: at.tool("find", glob="{a," * n + "b" + "}" * n))
edge("`timeout_ms`", "10 min", scale=1000)(lambda at, n: at.tool("ls", timeout_ms=n).status == 200)


@edge("`timeout_ms` for git", "60", scale=60000)
def _(at, n):
    at.run(REPOSITORY)
    return git(at, "status", timeout_ms=n).status == 200


@edge("`max_bytes` of a read", "256 KiB")
def _(at, n):
    at.box.write("a", "x" * n)
    return not at.tool("read", path="a").json()["truncated"]


edge("`max_bytes` of a read", "2 MiB")(
    lambda at, n: at.tool("read", path="/etc/passwd", max_bytes=n).status == 200
)


@edge("A file whose lines `read` counts", "64 MiB", costly=True)
def _(at, n):
    at.run(f"yes {'x' * 99} | head -c {n} > a")
    return "total_lines" in at.tool("read", path="a", end_line=1).json()


@edge("A file to edit, before and after", "64 MiB", 413, costly=True)
def _(at, n):
    at.run(f"(echo old; yes {'x' * 99}) | head -c {n} > a")
    return at.tool("edit", path="a", old_text="old", new_text="new")


@edge("Results", "1,000")
def _(at, n):
    at.run(f"seq {n} | xargs touch")
    return not at.tool("find").json()["truncated"]


edge("Results", "100,000")(lambda at, n: at.tool("find", limit=n).status == 200)


@edge(TREE, "256")
def _(at, n):
    at.run(f"mkdir -p {'d/' * (n - 1)} && touch {'d/' * (n - 1)}leaf")
    return "d/" * (n - 1) + "leaf" in [e["path"] for e in at.tool("find").json()["entries"]]


@edge(LINES, "32 MiB", step=512 * KIB, costly=True)
def _(at, n):
    at.run(f"head -c {n} /dev/zero | tr '\\0' x > a")
    return len(at.tool("grep", pattern="^x").json()["matches"]) == 1


@edge(LINES, "2,000 bytes")
def _(at, n):
    at.box.write("a", "x" * n + "\n")
    return at.tool("grep", pattern="x").json()["matches"][0]["text"] == "x" * n


edge(LINES, "100", 400)(lambda at, n: at.tool("grep", pattern="x", context=n))


@edge("Git's output; files in a status or diff", "20,000", costly=True)
def _(at, n):
    at.run(f"{REPOSITORY} && seq {n} | xargs touch")
    return not git(at, "status").json()["truncated"]


@edge("Git's words in an error", "800 bytes", slack=1)
def _(at, n):
    words = "<".ljust(n, "x")
    at.run(REPOSITORY)
    at.tool(
        "write",
        path=".git/hooks/pre-commit",
        content=f"#!/bin/sh\nprintf '{words}'; false",
        mode="0755",
    )
    return words in git(at, "commit", message="m", allow_empty=True).json()["error"]


@functools.cache
def e2b_box(at):
    return at.post("/v2/sandboxes").json()


def envd(at, path, body, **headers):
    made = e2b_box(at)
    headers |= {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49983"}
    headers |= {"X-Access-Token": made["envdAccessToken"]}
    return at.request("POST", path, body, headers=headers, key=None, timeout=PATIENCE)


def upload(at, names, head="", **headers):
    part = (
        '--b\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n' + head + "\r\n\r\n"
    )
    body = "".join(map(part.format, names)) + "--b--\r\n"
    headers["Content-Type"] = "multipart/form-data; boundary=b"
    return envd(at, "/files", body.encode(), **headers)


UPLOAD = "E2B: an upload, as sent and inflated; its files; a part's headers"
METADATA = "E2B: a file's metadata; a key"
edge(UPLOAD, "10,000", 413, costly=True)(lambda at, n: upload(at, named(n)))
edge(UPLOAD, "16 KiB", 400, slack=128)(lambda at, n: upload(at, "a", f"A: {'a' * n}\r\n"))
edge(METADATA, "246", 400)(lambda at, n: upload(at, "a", **{"X-Metadata-" + "k" * n: "v"}))


@edge(METADATA, "4,096 bytes", 400)
def _(at, n):
    """In /dev/shm or not, few file systems hold quite as much: so it is enough to be let in."""
    response = upload(at, "a", **{"X-Metadata-k": "v" * (n - 10)})
    return response if b"4096" in response.body else True


@edge("E2B: a listing", "100,000 entries", costly=True)
def _(at, n):
    files = {"argv": ["sh", "-c", f"mkdir -p /tmp/many && cd /tmp/many && seq {n} | xargs touch"]}
    at.request("POST", f"/v1/sandbox/{e2b_box(at)['sandboxID']}/exec", files)
    return envd(at, "/filesystem.Filesystem/ListDir", {"path": "/tmp/many"}).status == 200


@edge("E2B: changes waiting to be read", "16,384", slack=16, step=8192, costly=True)
def _(at, n):
    """Where the kernel's queue is another length, that takes the figure's place. Some more changes
    fit, which the guest has already taken from it."""
    n += int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) - 16384
    box, path = Sandbox(at.user, e2b_box(at)["sandboxID"]), f"/tmp/{n}"
    box.exec("mkdir", path)
    watcher = envd(at, "/filesystem.Filesystem/CreateWatcher", {"path": path}).json()
    box.sh(f"cd {path} && seq {n} | xargs mkdir")
    polls = [envd(at, "/filesystem.Filesystem/GetWatcherEvents", watcher) for _ in range(3)]
    return all(poll.status == 200 for poll in polls)


edge = Section("E2B's sandboxes")
HUNDRED = "A page of sandboxes or snapshots; the forks of one call; `sandbox_ids`"
TEXTS = "A snapshot's name; `maskRequestHost`; `Idempotency-Key`"


def control(at, route, method="POST", **fields):
    return at.request(method, f"/sandboxes/{e2b_box(at)['sandboxID']}/{route}", fields)


edge(HUNDRED, "100", 400)(lambda at, n: at.request("GET", f"/v2/sandboxes?limit={n}"))
edge(HUNDRED, "100", 400)(lambda at, n: at.request("GET", f"/snapshots?limit={n}"))
edge(HUNDRED, "100", 400, costly=True)(lambda at, n: control(at, "fork", count=n))
edge(HUNDRED, "100", 400)(
    lambda at, n: at.request("GET", "/sandboxes/metrics?sandbox_ids=" + ",".join(named(n)))
)
edge(TEXTS, "128", 400)(lambda at, n: control(at, "snapshots", name="s" * n))
edge(TEXTS, "261", 400)(
    lambda at, n: at.post("/v2/sandboxes", network={"maskRequestHost": "h" * n})
)
edge(TEXTS, "255 characters", 400)(
    lambda at, n: at.request("POST", "/v2/sandboxes", {}, headers={"Idempotency-Key": "k" * n})
)
edge("The `duration` of a refresh", "an hour", 400)(
    lambda at, n: control(at, "refreshes", duration=n)
)
for figure, step in (("an hour", -1), ("100 years", 1)):
    edge("`pausedRetentionSeconds`", figure, 400, step=step)(
        lambda at, n: at.post("/v2/sandboxes", pausedRetentionSeconds=n)
    )

edge = Section("E2B's commands")


def start(at, message):
    """The stream's bytes."""
    text = message if isinstance(message, bytes) else json.dumps(message).encode()
    return envd(at, "/process.Process/Start", struct.pack(">BI", 0, len(text)) + text).body


@edge("A Connect message, such as one `sendStdin` in base64", "16 MiB", costly=True)
def _(at, n):
    return b"resource_exhausted" not in envd(at, "/process.Process/SendInput", padded({}, n)).body


edge("A command's arguments and variables; its config as JSON", "2 MiB", slack=512)(
    lambda at, n: b"bytes" not in start(at, {"process": {"cmd": "true", "args": ["x" * n]}})
)


@edge("Ended commands that `connect` finds", "64", costly=True)
def _(at, n):
    at.fill(n, lambda i: b"exited" in start(at, {"process": {"cmd": "true"}, "tag": f"t{i}"}))
    text = json.dumps({"process": {"tag": "t0"}}).encode()
    found = envd(at, "/process.Process/Connect", struct.pack(">BI", 0, len(text)) + text)
    return b"not_found" not in found.body


@edge("The config of an ended command", "16 KiB", slack=128)
def _(at, n):
    start(at, {"process": {"cmd": "true", "args": ["x" * n]}, "tag": f"t{n}"})
    text = json.dumps({"process": {"tag": f"t{n}"}}).encode()
    found = envd(at, "/process.Process/Connect", struct.pack(">BI", 0, len(text)) + text)
    return b"not_found" not in found.body


edge = Section("Code interpreter")
VALUES = "Values in a result's `data`, `json` or `chart`; JavaScript's `json`"


def run(at, code, **fields):
    return at.box.request("POST", "/code", {"code": code, **fields})


edge("Code in one execution", "8 MiB", 400, costly=True)(lambda at, n: run(at, "#" * n))
edge("Its output", "16 MiB", costly=True)(
    lambda at, n: not run(at, f"print(end='x' * {n})").json()["stderr"]
)
edge("Its results", "10,000", costly=True)(
    lambda at, n: len(run(at, f"for i in range({n}): display(i)").json()["results"]) == n
)
edge("Its results", "2,000,000", slack=1000, costly=True)(
    lambda at, n: not run(at, f"for _ in range(40): display([0] * {n // 40})").json()["stderr"]
)
edge(VALUES, "100,000", slack=1, costly=True)(
    lambda at, n: "json" in run(at, f"[0] * {n}").json()["results"][0]
)
edge(VALUES, "1 MiB", costly=True)(
    lambda at, n: (
        "json" in run(at, f"['x'.repeat({n - 4})]", language="javascript").json()["results"][0]
    )
)


@edge("A context's directory", "1,024 bytes", 400)
def _(at, n):
    at.tool("mkdir", path=long_path("/workspace", n))
    body = {"language": "bash", "cwd": long_path("/workspace", n)}
    return at.box.request("POST", "/code/contexts", body)


edge = Section("MCP")
MESSAGE = "A message; a batch"
PING = mcp_support.message("ping", 1)
PNG = base64.b64decode("iVBORw0KGgo=")


def session(at):
    return mcp_support.Session(at.user, f"?sandbox={at.box.id}")


edge(MESSAGE, "16 MiB", 413, costly=True)(lambda at, n: session(at).post(padded(PING, n)))
edge(MESSAGE, "32 messages", 400)(lambda at, n: session(at).post([PING] * n))
edge("`timeout_ms` of `exec` and `code`", "an hour", scale=1000)(
    lambda at, n: not session(at).call("exec", command="true", timeout_ms=n)[0]
)
edge("An answer's output", "32 KiB")(
    lambda at, n: "left out" not in session(at).call("exec", command=f"yes | head -c {n}")[1]
)


@edge("Its images", "2 MiB")
def _(at, n):
    at.box.write("a.png", PNG.ljust(n, b"\0"))
    [*_, reply] = session(at).replies(mcp_support.tool("read", path="a.png"))
    return "image" in [block["type"] for block in reply["result"]["content"]]


@edge("A tenant's sessions", "1,024", costly=True)
def _(at, n):
    at.sessions = getattr(at, "sessions", [])
    at.fill(n, lambda _: at.sessions.append(mcp_support.Session(at.user)) or True)
    stalest = at.sessions[n - 1024]  # the first attempt freshens the first
    return stalest.post(PING).status == 200


@edge("Calls at once through `bothy mcp`", "64", costly=True)
def _(at, n):
    """A call that is let in waits for the last to be sent."""
    at.run("rm -f sent")
    wait = "until [ -e sent ]; do sleep 1; done"
    with mcp_support.stdio(
        at.operator.account, "--sandbox", at.box.id, env=at.user.client_env
    ) as client:
        for i in range(n):
            client.send(mcp_support.tool("exec", i + 1, command=wait))
        eventually(lambda: len(at.user.get(f"{at.box.path}/processes")["processes"]) == 64)
        at.run("touch sent")
        return all(["result" in client.read() for _ in range(n)])  # noqa: C419


edge = Section("E2B's commands")


@edge("Output while no client follows", "1 MiB", costly=True)
def _(at, n):
    script = f"until [ -e /tmp/go{n} ]; do sleep 0.1; done; yes | head -c {n}; touch /tmp/said{n}"
    envd = Envd(at.user)
    process = envd.launch(script)
    eventually(
        lambda: at.user.get("/v1/audit", sandbox=envd.id, operation="e2b.process.start")["entries"]
    )
    Sandbox(at.user, envd.id).sh(f"touch /tmp/go{n}; until [ -e /tmp/said{n} ]; do sleep 0.1; done")
    return len(stdout_of(envd.run("Connect", process))) == n


@edge("The configs in one list", "64 MiB", slack=64 * KIB, costly=True)
def _(at, n):
    """In 64 commands, whose arguments the shell takes no notice of."""
    envd = Envd(at.user)
    padding = ["x" * (n // 1024 + 1)] * 16
    for _ in range(64):
        config = {"cmd": "sh", "args": ["-c", "exec sleep 600", *padding]}
        with envd.stream("Start", {"process": config}) as events:
            assert "start" in next(events)
    return b"resource_exhausted" not in envd.call("List", {}).body[:99]


edge = Section("Tools")
edge("E2B: the boundary between an upload's parts", "200 bytes", 400)(
    lambda at, n: envd(
        at,
        "/files?path=a",
        '--{0}\r\nContent-Disposition: form-data; name="file"\r\n\r\n\r\n--{0}--\r\n'.format(
            "b" * n
        ).encode(),
        **{"Content-Type": "multipart/form-data; boundary=" + "b" * n},
    )
)


@edge("A URL for git", "8 KiB", 400)
def _(at, n):
    """The sandbox may reach nothing, so git itself fails."""
    at.box.request("PUT", "/network", {"network": "none"})
    return got_as_far_as(git(at, "clone", url="https://git.test/".ljust(n, "u"), path="clone"), 409)


@edge("Directories in a watch", "65,536", 400, costly=True)
def _(at, n):
    if int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) < 2 * n:
        pytest.skip("the kernel's limit comes first")
    at.run(f"mkdir -p /dev/shm/all && cd /dev/shm/all && seq {n - 1} | xargs mkdir -p")
    body = {"path": "/dev/shm/all", "recursive": True}
    with at.user.stream("POST", f"{at.box.path}/tools/watch", body) as response:
        return Response(response.status, response.headers, response.readline())


@edge("The `xattrs` of an entry", "16 KiB", slack=16, costly=True)
def _(at, n):
    script = f"import os; os.setxattr(os.open('/dev/shm/a', os.O_CREAT), 'user.a', b'x' * {n})"
    if at.box.exec("python3", "-Sc", script).code != 0:
        pytest.skip("no file system here holds so much")
    return "x" * n in str(at.tool("stat", path="/dev/shm/a", details=True).json())


@Section("MCP")("Its changes", "10,000 paths", costly=True)
def _(at, n):
    """Links, since each file would cost a request."""
    path = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    options = {"env": at.user.client_env, "cwd": path}
    with mcp_support.stdio(at.operator.account, "--dir", ".", **options) as client:
        client.sh(f"seq -f /absent/%g {n} | xargs ln -s -t .")
    return at.bothy("diff", "--json", cwd=path).returncode == 0


@Section("MCP")("A project's copy", "512 MiB", costly=True)
def _(at, n):
    path = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    with (path / "bulk").open("wb") as bulk:
        bulk.truncate(n)
    return at.bothy("mcp", "--dir", ".", cwd=path).returncode == 0
