"""MCP on both transports: the official client and conformance tool, and the protocol by hand."""

import asyncio
import base64
import contextlib
import http.client
import json
import random
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import jsonschema
import pytest

from harness import BUILD, ROOT, WAIT, Sandbox, eventually
from mcp_support import HELLO, Session, message, outcome, stdio, tool

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
TOOLS = "read grep find ls stat edit write mkdir move delete diff checkpoint restore git exec code"
TOOLS = [*TOOLS.split(), "preview", "repair"]


@pytest.fixture
def tenant(server, request):
    """A tenant of the test's own, which it must leave with no sandbox."""
    view = server.tenant(f"mcp-{random.getrandbits(48):x}")
    yield view
    assert sandboxes(view) == []


@pytest.fixture
def session(tenant):
    begun = Session(tenant)
    yield begun
    begun.close()


def sandboxes(server):
    return [Sandbox(server, each["id"]) for each in server.get("/v1/sandbox")["sandboxes"]]


async def use_sdk(tenant, transport):
    # Imported late: every worker would spend the time on collecting.
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.exceptions import MCPError

    key = {"Authorization": f"Bearer {tenant.key}"}
    async with httpx2.AsyncClient(headers=key, timeout=WAIT, trust_env=False) as web:
        way = StdioServerParameters(
            command=str(BUILD / "bothy"), args=["mcp"], env=tenant.client_env
        )
        if transport == "http":
            way = streamable_http_client(f"{tenant.url}/mcp", http_client=web)
        async with Client(way) as client:
            tools = (await client.list_tools()).tools
            assert [each.name for each in tools] == TOOLS
            for each in tools:
                jsonschema.Draft202012Validator.check_schema(each.input_schema)
            reading = [each.name for each in tools if each.annotations.read_only_hint]
            assert reading == ["read", "grep", "find", "ls", "stat", "diff"]
            assert sandboxes(tenant) == []

            # It ends only if progress arrives, and another call runs beside it.
            async def release(*_):
                going.set()

            going = asyncio.Event()
            command = {"command": "until [ -e a.png ]; do sleep 0.02; done; echo é; exit 3"}
            slow = asyncio.create_task(client.call_tool("exec", command, progress_callback=release))
            await asyncio.wait_for(going.wait(), WAIT)
            await client.call_tool("write", {"path": "a.png", "content": PNG, "encoding": "base64"})
            result = await slow
            assert (result.is_error, result.content[0].text) == (True, "é\n[exit code 3]")
            [image] = (await client.call_tool("read", {"path": "a.png"})).content
            assert (image.type, image.mime_type, image.data) == ("image", "image/png", PNG)
            with pytest.raises(MCPError, match="no tool"):
                await client.call_tool("nothing")
            assert len(sandboxes(tenant)) == 1


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_official_client(tenant, transport):
    asyncio.run(use_sdk(tenant, transport))


@contextlib.contextmanager
def with_key(server):
    """The conformance tool cannot send a key, so this adds one and changes nothing else."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            answer = server.request(self.command, self.path, body, headers=dict(self.headers))
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(answer.body)

        do_GET = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        finally:
            proxy.shutdown()


# docs/mcp.md says why the others do not apply.
SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams"]
SCENARIOS += ["dns-rebinding-protection"]


@pytest.mark.heavy
def test_conformance(tenant, tmp_path):
    node = ROOT / ".tools/node22/bin/node"
    if not node.exists():
        pytest.skip("the conformance tool needs Node 22, which comes by micromamba")
    program = ROOT / "node_modules/.bin/conformance"
    with with_key(tenant) as url:
        done = subprocess.run(
            [node, program, "server", "--url", url],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=2 * WAIT,
            check=False,
        )
    passed = re.findall(r"([\w-]+): [1-9]\d* passed, 0 failed", done.stdout)
    assert set(passed) >= set(SCENARIOS), done.stdout[-4000:] + done.stderr[-2000:]


def test_file_tools_answer_in_lines(session):
    steps = [
        ("write", {"path": "d/a.txt", "content": "one\ntwo\nthree\n"}, '"created":true'),
        ("edit", {"path": "d/a.txt", "old_text": "two", "new_text": "2"}, '"replacements":1'),
        ("mkdir", {"path": "e"}, '"created":true'),
        ("move", {"source": "e", "destination": "f"}, '"path":"f"'),
        ("delete", {"path": "f"}, '"deleted":true'),
        ("stat", {"path": "d/a.txt"}, '"size":12'),
    ]
    for name, arguments, part in steps:
        failed, text = session.call(name, **arguments)
        assert (failed, part in text) == (False, True), text
    assert session.call("read", path="d/a.txt", start_line=2) == (False, "2\nthree\n")
    found = "d/a.txt-1-one\nd/a.txt:2:2\nd/a.txt-3-three\n"
    assert session.call("grep", pattern="2", context=1) == (False, found)
    assert session.call("grep", pattern="2", files_only=True) == (False, "d/a.txt\n")
    assert session.call("grep", pattern="4") == (False, "[nothing found]")
    assert session.call("find") == (False, "d/\nd/a.txt\n")
    assert session.call("ls", path="d") == (False, "d/a.txt (12 bytes)\n")

    whole, offset = session.call("exec", command="seq 20000 >long; seq 3; seq 2 >&2")[1], 0
    assert sorted(whole.split()) == ["1", "1", "2", "2", "3"]
    pages = []
    while offset is not None:
        page, _, rest = session.call("read", path="long", offset=offset)[1].partition("[")
        pages.append(page)
        offset = int(rest.split()[-1][:-1]) if rest else None
    assert (len(pages), "".join(pages).split()) == (4, [str(n + 1) for n in range(20000)])


def test_failures_are_results(session):
    assert session.call("exec") == (True, "command is required")
    assert sandboxes(session.server) == []
    for name, arguments, part in [
        ("read", {"path": "missing"}, "missing"),
        ("read", {"path": "a", "lines": 1}, 'unknown field "lines"'),
        ("exec", {"command": "echo so far; sleep 600", "timeout_ms": 1}, "[exit code 124: timed"),
        ("exec", {"command": "true", "cwd": "nowhere"}, "nowhere"),
        ("exec", {"command": "printf '\\xff\\0'; cat; false", "stdin": "in"}, "\ufffd\0in\n[exit"),
        ("restore", {"checkpoint": "none"}, "no checkpoint none"),
        ("checkpoint", {"name": "original"}, "kept for"),
        ("repair", {}, "repair.yaml"),
    ]:
        failed, text = session.call(name, **arguments)
        assert (failed, part in text) == (True, True), text
    sandboxes(session.server)[0].delete()
    assert session.call("ls") == (
        True,
        "the sandbox was deleted; the next call starts an empty one",
    )
    assert session.call("ls") == (False, "[nothing found]")


def test_long_output_keeps_its_head_and_tail(session):
    rng = random.Random(7)
    for size in (32768, 32769, 40000, 50001, 300000):
        alphabet = rng.choice(["é€😀x", "abcdefg\n"])
        data = "".join(rng.choices(alphabet, k=size)).encode()[:size].decode(errors="ignore")
        data += "." * (size - len(data.encode()))
        failed, text = session.call("exec", command="cat", stdin=data)
        head, *cut = re.split(r"\[(\d+) bytes left out]\n", text)
        assert (failed, bool(cut)) == (False, size > 32768)
        head = head if data.startswith(head) else head.removesuffix("\n")
        missing, tail = cut or (0, "")
        assert (data.startswith(head), data.endswith(tail)) == (True, True)
        assert len((head + tail).encode()) == size - int(missing) > 31000


def test_code(session):
    assert session.call("code", code="x = 6; print('set')") == (False, "set\n")
    assert session.call("code", code="x * 7") == (False, "42")
    failed, text = session.call("code", code="x / 0")
    assert (failed, text.splitlines()[-1]) == (True, "[ZeroDivisionError: division by zero]")
    assert session.call("code", code="echo $((6 * 7))", language="bash") == (False, "42\n")
    figure = f"class F:\n def _repr_png_(self): return {base64.b64decode(PNG)!r}\nF()"
    [block] = session.replies(tool("code", code=figure))[-1]["result"]["content"]
    assert block == {"type": "image", "mimeType": "image/png", "data": PNG}


def test_checkpoint_diff_and_restore(session):
    session.call("write", path="a", content="one\n")
    assert session.call("checkpoint", name="good") == (False, "Saved checkpoint good")
    assert session.call("diff") == (False, "[no changes]")
    session.call("exec", command="echo two >a; mkdir -p d/node_modules; echo x >d/node_modules/x")
    assert session.call("diff")[1].endswith("--- a/a\n+++ b/a\n@@ -1,1 +1,1 @@\n-one\n+two\n")
    assert (
        session.call("diff", names_only=True)[1] == "modified /workspace/a\nadded /workspace/d/\n"
    )
    undo = session.call("restore", checkpoint="good")[1].split()[-1]
    assert session.call("read", path="a") == (False, "one\n")
    session.call("restore", checkpoint=undo)
    assert session.call("read", path="a") == (False, "two\n")

    neighbour = session.server.create()
    assert session.call("restore", checkpoint=neighbour.checkpoint())[0]
    assert session.call("diff", **{"from": neighbour.checkpoint()})[0]
    neighbour.delete()


def test_preview_of_a_background_server(session):
    assert session.call("preview", port=8000)[1].endswith("[nothing listens on port 8000 yet]")
    serve = "echo page >index.html; python3 -m http.server 8000 --bind 127.0.0.1"
    stop = session.call("exec", command=serve, background=True)[1].partition("exec: ")[2]
    eventually(lambda: "nothing" not in session.call("preview", port=8000)[1])
    host = urlsplit(session.call("preview", port=8000)[1]).netloc
    assert session.server.request("GET", "/", key=None, headers={"Host": host}).body == b"page\n"
    assert session.call("exec", command=stop) == (False, "[no output]")
    eventually(lambda: "nothing" in session.call("preview", port=8000)[1])


@pytest.mark.heavy
def test_repair(session):
    session.call("write", path="p/calc.py", content="def add(a, b):\n    return a - b\n")
    test = "import unittest\nfrom calc import add\nclass T(unittest.TestCase):\n"
    test += "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
    session.call("write", path="p/test_calc.py", content=test)
    [listed] = session.replies(message("tools/list", 1))
    [offer] = [each for each in listed["result"]["tools"] if each["name"] == "repair"]
    about = offer["inputSchema"]["properties"]["model"]["description"]
    model = re.search(r"(\S+), which needs no model", about)[1]
    failed, text = session.call("repair", path="p", test="python3 -m unittest", model=model)
    assert (failed, "+    return a + b\n" in text, text[-8:]) == (False, True, "applied."), text
    assert session.call("read", path="p/calc.py")[1].endswith("a + b\n")


@pytest.mark.parametrize("how", ["cancel", "hang up", "end"])
@pytest.mark.concurrent
def test_a_call_can_be_stopped(session, how):
    session.call("mkdir", path="made")
    [box] = sandboxes(session.server)
    call = tool("exec", "long", command="sleep 600")

    def running():
        return any(
            each["ended_at"] is None
            for each in box.server.get(f"{box.path}/processes")["processes"]
        )

    if how == "hang up":
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", box.server.port)) as link:
            key = {"Authorization": f"Bearer {box.server.key}"}
            link.request("POST", "/mcp", json.dumps(call), {**session.headers, **key})
            eventually(running)
    else:
        with ThreadPoolExecutor() as pool:
            replies = pool.submit(session.replies, call)
            eventually(running)
            if how == "end":
                assert session.close() == 204
                assert outcome(replies.result()[-1])[0]
                return
            assert session.post(message("notifications/cancelled", requestId="long")).status == 202
            assert replies.result() == []
    eventually(lambda: not running())


def test_the_transport(session, server):
    ping = message("ping", "p")
    assert session.post(ping).json() == {"jsonrpc": "2.0", "id": "p", "result": {}}
    for body, headers, status, code in [
        (b"{", {}, 400, -32700),
        ([], {}, 400, -32600),
        ({"id": 1, "method": "ping"}, {}, 400, -32600),
        ({**ping, "id": None}, {}, 400, -32600),
        ([ping] * 33, {}, 400, -32600),
        (message("initialize", 1), {}, 400, -32602),
        (ping, {"MCP-Protocol-Version": "1999-01-01"}, 400, -32600),
        (ping, {"Mcp-Session-Id": "a" * 26}, 404, -32600),
        (message("prompts/list", 1), {}, 200, -32601),
        (message("tools/call", 1, name="ls", arguments=[]), {}, 200, -32602),
    ]:
        response = session.post(body, **headers)
        assert (response.status, response.json()["error"]["code"]) == (status, code), body
    origins = {"http://localhost:6274": 200, "https://[::1]": 200, "http://evil.example": 403}
    origins |= {"http://localhost.evil.example": 403, "null": 403}
    assert {each: session.post(ping, Origin=each).status for each in origins} == origins
    batch = session.post([ping, message("notifications/initialized"), message("ping", 2)])
    assert [each["id"] for each in batch.json()] == ["p", 2]
    for wanted, given in [("2024-11-05", "2024-11-05"), ("2099-01-01", "2025-11-25")]:
        hello = message("initialize", 1, **{**HELLO, "protocolVersion": wanted})
        assert session.post(hello).json()["result"]["protocolVersion"] == given

    assert session.server.request("POST", "/mcp", ping).status == 400
    assert session.server.request("GET", "/mcp", headers=session.headers).status == 405
    assert server.request("POST", "/mcp", ping, headers=session.headers, key=None).status == 401
    for method in ("POST", "DELETE"):  # another tenant
        assert server.request(method, "/mcp", ping, headers=session.headers).status == 404
    assert (session.close(), session.post(ping).status, session.close()) == (204, 404, 404)


def test_a_named_sandbox_stays_and_calls_are_audited(tenant):
    first = Session(tenant, "?sandbox=dev")
    first.call("write", path="a", content="secret")
    first.close()
    [box] = sandboxes(tenant)
    second = Session(tenant, f"?sandbox={box.id}")
    second.post([tool("exec", 1, command="grep -q secret a; exit $(($? + 4))"), tool("ls", 2)])
    second.call("read", path="b")
    second.close()
    box.delete()
    entries = tenant.get("/v1/audit")["entries"]
    assert "secret" not in str(entries)
    assert [
        (each["operation"], each["sandbox"], each["runtime"], each["result"], each["exit_code"])
        for each in reversed(entries)
        if each["operation"].startswith("toolkit.")
    ] == [
        ("toolkit.write", box.id, "builtin", "ok", None),
        ("toolkit.exec", box.id, "linux", "ok", 4),
        ("toolkit.ls", box.id, "builtin", "ok", None),
        ("toolkit.read", box.id, "builtin", "file_not_found", None),
    ]


def test_stdio_with_a_private_server(bothy):
    with stdio(bothy) as client:
        client.send("not json")
        assert client.read()["error"]["code"] == -32700
        client.send(tool("exec", 2, command="sleep 600"))
        client.send(message("notifications/cancelled", requestId=2))
        assert client.sh("echo hi") == "hi\n"
    assert list(bothy.tmp.iterdir()) == []


def test_stdio_ends_its_session_at_a_signal(bothy, tenant):
    with stdio(bothy, env=tenant.client_env) as client:
        client.sh("true")
        client.process.terminate()
        assert client.process.wait(WAIT) == -signal.SIGTERM


@pytest.mark.concurrent
def test_stdio_outlasts_its_session(bothy, tenant):
    with stdio(bothy, "--sandbox", "dev", env=tenant.client_env) as client:
        client.sh("echo kept >a")
        # So many others that its session, the stalest, has to give way.
        hello = json.dumps(message("initialize", 1, **HELLO))
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", tenant.port)) as link:
            first = Session(tenant)
            for _ in range(1024):
                link.request("POST", "/mcp", hello, {"Authorization": f"Bearer {tenant.key}"})
                assert b"result" in link.getresponse().read()
        assert first.close() == 404
        assert client.sh("cat a") == "kept\n"
        big = base64.b64decode(PNG) + bytes(2_000_000)
        [box] = sandboxes(tenant)
        box.write("big.png", big)
        client.send(tool("read", path="big.png"))
        assert base64.b64decode(client.read()["result"]["content"][0]["data"]) == big
    box.delete()
