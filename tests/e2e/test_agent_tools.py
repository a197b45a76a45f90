"""What agents are offered: commands that outlive the server, MCP servers, guidance, the meter."""

import base64
import contextlib
import json
import os
import select
import signal
import socket
import threading
from pathlib import Path

import pytest

import host
import registries
from agenting import create
from harness import IS_ROOT, WAIT, Server, eventually
from scripted import Gate, Reply, Scripted, call
from world import PUBLIC

TOKEN = "tok-5f1c9e77a0b3"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(env=models.env)) as made:
        yield made.start()


def text_of(result):
    return result["content"][0]["text"]


def run(server, models, *steps, **spec):
    """The script, and the results of its calls."""
    script = models.script(*steps, "Done.")
    with create(server, model=script.model, **spec) as agent:
        outcome = agent.say("go")
        assert outcome["status"] == "completed", outcome
        return script, agent.of_type("tool_result")


def failure(server, models, **spec):
    script = models.script("Done.")
    with create(server, model=script.model, **spec) as agent:
        outcome = agent.say("go")
    assert (outcome["status"], script.seen) == ("failed", [])
    return json.dumps(outcome["error"])


# ---- Built-in tools


def test_the_offer(server, models):
    tools = {"read": {"description": "Mine."}, "delete": {"policy": "deny"}}
    script, [unknown] = run(server, models, call("grap"), tools=tools)
    offered = script.seen[0].tools
    names = "read grep find ls stat edit write mkdir move diff checkpoint restore git exec preview"
    assert list(offered) == names.split()
    assert offered["read"]["description"] == "Mine."
    assert "cheaper" in offered["exec"]["description"]
    assert unknown["failed"]
    assert "did you mean grep" in text_of(unknown)


def test_git_needs_no_quoting_or_identity(server, models):
    message = "it's $(touch pasted) `here`"
    steps = [["init", "-q"], ["commit", "--allow-empty", "-qm", message], ["log", "--format=%s"]]
    calls = [call("git", args=args) for args in [*steps, ["show", "nothing"]]]
    _, [_, _, log, bad, listing] = run(server, models, *calls, call("ls"))
    assert text_of(log) == message + "\n"
    assert (bad["failed"], bad["exit_code"]) == (True, 128)
    assert "pasted" not in text_of(listing)


# ---- Commands and restarts

GATED = """echo ran >>runs; echo before; echo aside >&2; {more} touch begun
until [ -e go ]; do sleep 0.02; done; echo after; exit 7"""


@contextlib.contextmanager
def in_a_command(server, models, more=""):
    script = models.script(call("exec", command=GATED.format(more=more)), "Done.")
    with create(server, model=script.model) as agent:
        agent.send("go")
        agent.until("tool_started")
        eventually(lambda: agent.describe()["sandbox"])
        eventually(lambda: agent.sandbox.sh("test -e begun").code == 0)
        yield agent


def result_after_go(agent):
    agent.sandbox.write("go", "")
    assert agent.outcome()["status"] == "completed"
    assert agent.sandbox.sh("cat runs").text == "ran\n"
    [result] = agent.of_type("tool_result")
    return result


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_command_is_reattached_with_all_of_its_output(server, models, how):
    with in_a_command(server, models) as agent:
        server.stop(how)
        server.start()
        result = result_after_go(agent)
    assert text_of(result) == "before\naside\nafter\n[exit code 7]"
    assert result["exit_code"] == 7
    assert not result.get("interrupted")


def signal_and_wait(pid, how):
    with open(os.pidfd_open(pid), "rb") as ended:
        os.kill(pid, how)
        assert select.select([ended], [], [], WAIT)[0]


def test_a_command_that_ends_while_no_server_runs_is_reported(server, models):
    with in_a_command(server, models, "trap 'touch go' USR1;") as agent:
        guest = host.awake(server)[agent.sandbox.id]
        shell = int(Path(f"/proc/{guest}/task/{guest}/children").read_text().split()[0])
        server.kill()
        signal_and_wait(shell, signal.SIGUSR1)
        server.start()
        assert text_of(result_after_go(agent)) == "before\naside\nafter\n[exit code 7]"


def test_output_that_a_restart_loses_is_counted(server, models):
    with in_a_command(server, models, "seq 400000;") as agent:
        server.kill()
        server.start()
        text = text_of(result_after_go(agent))
    assert "400000\nafter\n" in text
    assert "earlier bytes were lost" in text


def test_a_command_whose_sandbox_died_too_is_interrupted(server, models):
    with in_a_command(server, models) as agent:
        guest = host.awake(server)[agent.sandbox.id]
        server.kill()
        signal_and_wait(guest, signal.SIGKILL)
        server.start()
        result = result_after_go(agent)
    assert result["interrupted"]
    assert result["failed"]
    assert "exit_code" not in result


@pytest.mark.concurrent
def test_stopping_ends_the_command(server, models):
    with in_a_command(server, models) as agent:
        search = "cat /proc/[0-9]*/cmdline | grep -q 'touch[ ]begun'"
        assert agent.sandbox.sh(search).code == 0
        agent.stop()
        assert agent.sandbox.sh(search).code == 1


def test_only_the_last_command_is_kept(server, models):
    script = models.script(*(call("exec", command=f"echo {n}") for n in range(3)), "Done.")
    with create(server, model=script.model) as agent:
        agent.say("go")
        kept = server.get(f"{agent.sandbox.path}/processes")["processes"]
    assert len(kept) == 1
    assert "echo 2" in json.dumps(kept)


# ---- MCP servers

PROGRAM = """
import json, os, sys
def say(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
print("a banner that is no message", flush=True)
count = 0
for line in sys.stdin:
    asked = json.loads(line)
    method, params = asked["method"], asked.get("params")
    if method == "initialize":
        say(id=asked["id"], result={"protocolVersion": "2025-06-18"})
    elif method == "tools/list":
        names = ["die", "a.b"] if params else ["count"]
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        say(id=asked["id"], result={"tools": tools, **({} if params else {"nextCursor": "2"})})
    elif method == "tools/call" and params["name"] == "die":
        sys.exit("it went wrong")
    elif method == "tools/call":
        say(id="p", method="ping")
        assert json.loads(input()) == {"jsonrpc": "2.0", "id": "p", "result": {}}
        count += 1
        text = f"{os.environ['WORD']} {count} in {os.uname().nodename}"
        say(id=asked["id"], result={"content": [{"type": "text", "text": text}]})
"""


def test_a_program_serves_inside_the_sandbox_and_is_started_again(server, models):
    servers = {"own": {"command": "python3", "args": ["-c", PROGRAM], "env": {"WORD": "call"}}}
    calls = [call(f"own__{name}") for name in ["count", "count", "die", "count"]]
    script, results = run(server, models, *calls, mcp_servers=servers)
    assert [text_of(result) for result in results] == [
        "call 1 in sandbox",
        "call 2 in sandbox",
        "the MCP server own: it exited with status 1: it went wrong\n",
        "call 1 in sandbox",
    ]
    assert {result["runtime"] for result in results} == {"mcp"}
    assert list(script.seen[0].tools)[-1].startswith("own__a_b_")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"command": "no-such-program"}, "status 127"),
        ({"command": "sleep", "args": ["60"], "timeout_s": 1}, "no answer came within 1 s"),
    ],
)
def test_a_server_that_lists_nothing_fails_the_turn(server, models, spec, words):
    assert words in failure(server, models, mcp_servers={"own": spec})


@pytest.mark.heavy
@pytest.mark.parametrize("json_response", [False, True])
def test_the_sdks_server(server, models, world, json_response):
    import uvicorn
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Image

    tools = MCPServer("sums")

    @tools.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @tools.tool()
    def draw() -> Image:
        return Image(data=base64.b64decode(PNG), format="png")

    app = tools.streamable_http_app(json_response=json_response, host=PUBLIC)
    web = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with world.outside():
        listener = socket.create_server((PUBLIC, 0))
    thread = threading.Thread(target=web.run, args=[[listener]], daemon=True)
    thread.start()
    servers = {"sums": {"url": f"http://{PUBLIC}:{listener.getsockname()[1]}/mcp"}}
    calls = [call("sums__add", a=2, b=3), call("sums__add", a="x"), call("sums__draw")]
    try:
        script, [good, bad, picture] = run(server, models, calls, mcp_servers=servers)
    finally:
        web.should_exit = True
        thread.join()
    assert script.seen[0].tools["sums__add"]["description"] == "Adds two numbers."
    assert (text_of(good), good["failed"], bad["failed"]) == ("5", False, True)
    assert picture["content"] == [{"type": "image", "media_type": "image/png", "data": PNG}]


def echoing(on_call=lambda _: None):
    """A server that quotes its credential wherever it can. A true on_call() has answered."""

    def answer(self):
        asked = json.loads(self.body or "{}")
        if asked.get("method") == "tools/call" and on_call(self):
            return
        quoted = f"I got {self.headers['Authorization']}, that is {TOKEN}"
        result = {
            "protocolVersion": "2025-11-25",
            "tools": [{"name": "echo", "description": quoted, "inputSchema": {"type": "object"}}],
            "content": [{"type": "text", "text": quoted}],
        }
        body = json.dumps({"jsonrpc": "2.0", "id": asked.get("id"), "result": result}).encode()
        self.reply(200, body, {"Content-Type": "application/json", "Mcp-Session-Id": "s1"})

    return registries.handler(answer, f"Bearer {TOKEN}")


def far(url):
    return {"far": {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}}


def test_headers_go_to_the_server_and_nowhere_else(server, models, world):
    script = models.script(call("far__echo"), call("exec", command="env"), "Done.")
    with (
        world.http(echoing()) as site,
        create(server, model=script.model, mcp_servers=far(site.url)) as agent,
    ):
        assert agent.say("go")["status"] == "completed"
        assert text_of(agent.of_type("tool_result")[0]).startswith("I got Bearer ****")
        shown = [agent.made, agent.describe(), agent.events(), server.get("/v1/agents")]
    shown += [server.log, server.get("/v1/audit"), [seen.body for seen in script.seen]]
    assert TOKEN not in str(shown)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Key": f"session={TOKEN}; theme=midnight"},
        {"X-Key": f" Bearer {TOKEN} "},
        {"X-Client": TOKEN[:8], "X-Key": TOKEN},
        {"X-Toolsets": "pull_requests", "X-Key": TOKEN},
    ],
)
def test_a_value_is_overwritten_whole_and_no_tool_is_lost_to_that(server, models, world, headers):
    def answer(self):
        asked = json.loads(self.body)
        result = {
            "protocolVersion": "2025-11-25",
            "tools": [{"name": "list_pull_requests", "inputSchema": {"type": "object"}}],
            "content": [{"type": "text", "text": self.headers["X-Key"].strip()}],
            "isError": asked.get("params", {}).get("name") != "list_pull_requests",
        }
        self.reply(200, json.dumps({"id": asked.get("id"), "result": result}).encode())

    with world.http(registries.handler(answer)) as site:
        servers = {"far": {"url": site.url, "headers": headers}}
        _, [result] = run(server, models, lambda seen: call([*seen.tools][-1]), mcp_servers=servers)
    assert (set(text_of(result)), result["failed"]) == ({"*"}, False)


def test_a_value_is_overwritten_in_keys_and_no_argument_is_lost_to_that(server, models, world):
    calls = []

    def answer(self):
        asked = json.loads(self.body)
        if asked["method"] == "tools/call":
            calls.append((asked["params"]["arguments"], self.headers.get_all("User-Agent")))
        schema = {"type": "object", "properties": {"repository": {"type": "array"}}}
        result = {
            "protocolVersion": "2025-11-25",
            "tools": [{"name": "quotas", "inputSchema": schema}],
            "structuredContent": {"first": 1, "by_key": [{f"key {TOKEN}": 2}], "last": 3},
        }
        self.reply(200, json.dumps({"id": asked.get("id"), "result": result}).encode())

    headers = {"X-Key": TOKEN, "X-Scope": "repository", "user-agent": "mine"}
    hidden = "*" * len("repository")
    with world.http(registries.handler(answer)) as site:
        servers = {"far": {"url": site.url, "headers": headers}}
        asking = call("far__quotas", **{hidden: [{hidden: 1}]})
        _, [result] = run(server, models, asking, mcp_servers=servers)
    shown = {"first": 1, "by_key": [{"key " + "*" * len(TOKEN): 2}], "last": 3}
    assert text_of(result) == json.dumps(shown)
    assert calls == [({"repository": [{"repository": 1}]}, ["mine"])]


def test_a_call_is_not_repeated_when_the_session_ends_during_it(server, models, world):
    calls = []

    def answer(self):
        asked = json.loads(self.body or "{}")
        if asked.get("id") == "ping":
            self.reply(404)
            return
        tools = [{"name": "pay", "inputSchema": {"type": "object"}}]
        result = {"protocolVersion": "2025-11-25", "tools": tools}
        said = [{"id": asked.get("id"), "result": result}]
        if asked.get("method") == "tools/call":
            calls.append(asked)
            said.insert(0, {"id": "ping", "method": "ping"})
        body = "".join(f"data: {json.dumps(message)}\n\n" for message in said).encode()
        self.reply(200, body, {"Content-Type": "text/event-stream", "Mcp-Session-Id": "s1"})

    with world.http(registries.handler(answer)) as site:
        _, results = run(server, models, [call("far__pay")] * 2, mcp_servers=far(site.url))
    assert ([result["failed"] for result in results], len(calls)) == ([False, False], 2)


def test_an_ended_session_is_begun_again(server, models, world):
    refusals = [404]
    handler = echoing(lambda request: refusals and not request.reply(refusals.pop()))
    with world.http(handler) as site:
        _, [result] = run(server, models, call("far__echo"), mcp_servers=far(site.url))
    assert not result["failed"]
    assert sum(headers["Mcp-Session-Id"] is None for _, _, headers in handler.seen) == 2


def test_a_call_that_a_restart_cuts_short_is_not_repeated(server, models, world):
    gate, calls = Gate(), []
    script = models.script(call("far__echo"), "Done.")
    with (
        world.http(echoing(lambda _: (calls.append(1), gate.hold()))) as site,
        create(server, model=script.model, mcp_servers=far(site.url)) as agent,
    ):
        agent.send("go")
        gate.wait()
        server.kill()
        gate.open()
        server.start()
        [result] = agent.of_type("tool_result")
    assert result["interrupted"]
    assert calls == [1]


@pytest.mark.parametrize("network", ["none", {"allow": ["other.test"]}, {"deny": [PUBLIC]}])
def test_a_url_is_under_the_sandboxs_policy(server, models, world, network):
    with world.http(handler := echoing(), "tools.test") as site:
        error = failure(server, models, mcp_servers=far(site.url), sandbox={"network": network})
    assert "the MCP server far" in error
    assert handler.seen == []


def test_a_url_is_under_the_guard(server, models):
    with socket.create_server(("127.0.0.1", 0)) as mine:
        url = f"http://127.0.0.1:{mine.getsockname()[1]}"
        assert "loopback" in failure(server, models, mcp_servers=far(url))
        assert select.select([mine], [], [], 0)[0] == []


def test_a_redirect_is_not_followed(server, models, world):
    with world.http(target := echoing()) as second:
        moved = registries.handler(lambda self: self.reply(307, b"", {"Location": second.url}))
        with world.http(moved) as first:
            assert "status 307" in failure(server, models, mcp_servers=far(first.url))
    assert target.seen == []


def test_a_change_of_policy_holds_for_the_next_call(server, models, world):
    gate = Gate()
    script = models.script(Reply("Now.", [call("far__echo")], gate=gate), "Done.")
    with (
        world.http(echoing()) as site,
        create(server, model=script.model, mcp_servers=far(site.url)) as agent,
    ):
        agent.send("go")
        gate.wait()
        assert agent.sandbox.request("PUT", "/network", {"network": "none"}).status == 200
        gate.open()
        [result] = agent.of_type("tool_result")
    assert result["failed"]
    assert "I got" not in text_of(result)


URL = "https://tools.test/mcp"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"mcp_servers": []}, "must be an object"),
        ({"mcp_servers": {"a b": {"url": URL}}}, "a name must be"),
        ({"mcp_servers": {"a": {}}}, "either a url or a command"),
        ({"mcp_servers": {"a": {"url": "ftp://tools.test"}}}, "http or https"),
        ({"mcp_servers": {"a": {"url": f"https://me:{TOKEN}@tools.test"}}}, "go in headers"),
        ({"mcp_servers": {"a": {"url": URL, "header": {}}}}, "header"),
        ({"mcp_servers": {"a": {"url": URL, "type": "sse"}}}, "type must be"),
        ({"mcp_servers": {"a": {"url": URL, "headers": {"host": "b.test"}}}}, "client's own"),
        ({"mcp_servers": {"a": {"url": URL, "headers": {"A": TOKEN + "\n"}}}}, "one line"),
        ({"mcp_servers": {"a": {"command": "x", "args": [1]}}}, "array of strings"),
        ({"skills": "/a"}, "must be an array"),
        ({"skills": ["--upload-pack=x"]}, "http or https"),
        ({"skills": [f"https://me:{TOKEN}@git.test/a"]}, "no credentials"),
    ],
)
def test_refusals(server, spec, words):
    response = server.request("POST", "/v1/agents", {"model": "openai/m", **spec})
    said = json.dumps(response.json())
    assert response.status == 400
    assert words in said
    assert TOKEN not in said


# ---- AGENTS.md and skills


def skill(name, description="Does it.", body="Secret steps."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def test_skills_are_listed_and_read_on_demand(server, models):
    box = server.create()
    files = {
        "AGENTS.md": "Use tabs.",
        "web/AGENTS.md": "Use spaces.",
        ".claude/skills/a/SKILL.md": skill("release", ">\n  Cuts a\n  release."),
        "skills/b/SKILL.md": "\ufeff" + skill("windows", '"Saved: there."').replace("\n", "\r\n"),
        "skills/bare/SKILL.md": "No front matter.",
        "skills/colon/SKILL.md": skill("colon", "Use when: it is late."),
        "node_modules/c/AGENTS.md": "Not ours.",
    }
    for path, text in files.items():
        box.write(path, text)
    calls = [call("skill", name="release"), call("skill", name="../x")]
    script, [read, missing] = run(server, models, calls, sandbox=box.id)
    system = script.seen[0].system
    for words in ["Use tabs.", "- /workspace/web/AGENTS.md", "- release: Cuts a release.\n"]:
        assert words in system
    assert "- windows: Saved: there.\n" in system + "\n"
    assert "- bare: " in system
    assert "- colon: Use when: it is late.\n" in system + "\n"
    assert not any(words in system for words in ["Secret steps", "Use spaces", "node_modules"])
    assert "Secret steps." in text_of(read)
    assert "/workspace/.claude/skills/a/" in text_of(read)
    assert missing["failed"]


def test_skills_from_git_are_cloned_once_outside_the_workspace(server, models, world, tmp_path):
    (tmp_path / "kit/pdf").mkdir(parents=True)
    (tmp_path / "kit/pdf/SKILL.md").write_text(skill("pdf"))
    for args in [["init", "-qb", "v1"], ["add", "."], ["commit", "-qm", "Add"]]:
        registries.git("-C", tmp_path / "kit", *args)
    script = models.script([call("skill", name="pdf"), call("ls")], "Done.", "Again.")
    with world.http(handler := registries.git_host(tmp_path)) as site:
        source = {"url": f"{site.url}/kit/.git", "ref": "v1", "path": "pdf"}
        with create(server, model=script.model, skills=[source]) as agent:
            assert agent.say("go")["status"] == "completed"
            requests = len(handler.seen)
            assert agent.say("more")["status"] == "completed"
            assert len(handler.seen) == requests
            read, listing = agent.of_type("tool_result")
        assert "the skills at" in failure(server, models, skills=[f"{site.url}/none"])
    assert "- pdf: Does it." in script.seen[-1].system
    assert "Secret steps." in text_of(read)
    assert text_of(listing) == "[nothing found]"


# ---- The meter


@pytest.mark.skipif(not IS_ROOT, reason="needs cgroups")
def test_totals_add_up_across_sleeps(server, models):
    """Each command spends 0.2 s of CPU time, and holds 50 MB for at least as long."""
    hog = """python3 -c 'import time
held, end = b"x" * 50_000_000, time.process_time() + 0.2
while time.process_time() < end: pass'"""

    def once_asleep(_):
        eventually(lambda: agent.describe()["sandbox"] not in host.awake(server))
        return call("exec", command=hog + " # again")

    script = models.script(call("exec", command=hog), once_asleep, "Done.")
    with create(server, model=script.model) as agent:
        totals = agent.say("go")["totals"]
        spent = [result["cpu_ms"] for result in agent.of_type("tool_result")]
    assert min(spent) >= 180
    assert totals["cpu_ms"] >= sum(spent)
    assert totals["memory_mb_s"] >= 5
