"""Edges of agents, their tools and models, builds and improvements. See limiting.py."""

import base64
import functools
import json

import agenting
from limiting import KIB, Section, got_as_far_as, named, padded, swollen
from scripted import Gate, Reply, call

edge = Section("Agents")
SPEC = "A spec; each text in it; the tools that it names"
MESSAGE = "A message's text; its `id`; the reason for a denial"
TURN = "A turn's steps; its time"
REQUEST = "A request with a message; a page of events or messages"
ROOMY = {"context_tokens": 2_000_000}


def create(at, **spec):
    return at.post("/v1/agents", **{"model": at.models.always("Done.").model, **spec})


@functools.cache
def agent_of(at):
    return agenting.create(at.user, model=at.models.always("Done.").model, **ROOMY)


def send(at, text="Hello.", **fields):
    return agent_of(at).request("POST", "/messages", {"text": text, **fields})


def say(agent):
    """Streamed, so that a long turn is not a silent one."""
    return agent.outcome(agent.send("Go."))


def turn(at, *steps, **spec):
    """The outcome of a turn in the place's sandbox, and what the model last saw."""
    script = at.models.script(*steps, "Done.")
    agent = agenting.create(at.user, model=script.model, sandbox=at.box.id, **ROOMY, **spec)
    with agent:
        return say(agent), script.seen[-1] if script.seen else None


@edge(SPEC, "1 MiB", 400, slack=256)
def _(at, n):
    tools = {f"s__t{i}": {"description": "x" * 200 * KIB} for i in range(4)}
    return create(at, **swollen(lambda x: {"tools": tools, "system": x}, n))


edge(SPEC, "256 KiB", 400)(lambda at, n: create(at, system="x" * n))
edge(SPEC, "1000", 400)(lambda at, n: create(at, tools={f"server__{k}": {} for k in named(n)}))
edge(MESSAGE, "1 MiB", 400, costly=True)(lambda at, n: send(at, "x" * n))
edge(MESSAGE, "256 bytes", 400)(lambda at, n: send(at, id="i" * n))


@edge(MESSAGE, "16 KiB", 400)
def _(at, n):
    model = at.models.script(call("ls"), "Done.").model
    agent = agenting.create(at.user, model=model, policy="ask", message="Go.", sandbox=at.box.id)
    with agent:
        agent.until("approval_asked")
        [pending] = agent.describe()["pending"]
        denial = {"allow": False, "reason": "x" * n}
        return agent.request("POST", f"/approvals/{pending['call']}", denial)


@edge("Messages that wait", "100", 503, costly=True)
def _(at, n):
    gate = Gate()
    with agenting.create(at.user, model=at.models.always(Reply("a", gate=gate)).model) as agent:
        agent.send("Under way.")
        gate.wait()
        at.made = 0
        result = at.fill(n, lambda _: agent.request("POST", "/messages", {"text": "Waits."}))
    gate.open()
    return result


edge(TURN, "10,000")(lambda at, n: create(at, limits={"steps": n}).status == 200)
edge(TURN, "7 days")(lambda at, n: create(at, limits={"time_s": n}).status == 200)
edge(TURN, "200", costly=True)(
    lambda at, n: (
        turn(at, *[call("stat", path="." + "/" * i) for i in range(n - 1)])[0]["status"]
        == "completed"
    )
)
for figure, step in (("4000", -1), ("2,000,000", 1)):
    edge("`context_tokens`; a reply", figure, 400, step=step)(
        lambda at, n: create(at, context_tokens=n)
    )
edge(REQUEST, "32 MiB", 413, costly=True)(
    lambda at, n: agent_of(at).request("POST", "/messages", padded({"text": "Hello."}, n))
)
edge(REQUEST, "1000")(lambda at, n: agent_of(at).request("GET", f"/events?limit={n}").status == 200)

edge = Section("Agents' tools")
SERVERS = "An agent's tools; MCP servers"
LISTED = "One server's tools; pages of them; a tool's schema"
SERVER = "A server's name; headers; URL or header's value"
SKILL = "A skill's front matter; name; description"
SKILLS = "Skills; depth at which they and `AGENTS.md` are found"
# Lists the pages of tools that are in the file which it is given.
LISTER = """
import json, sys
pages = json.load(open(sys.argv[1]))
for request in map(json.loads, sys.stdin):
    page = int(request.get("params", {}).get("cursor", 0))
    result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "tools": pages[page]}
    result |= {"nextCursor": str(page + 1)} if page + 1 < len(pages) else {}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def tools(n, **more):
    return [{"name": name, "inputSchema": {"type": "object"}, **more} for name in named(n)]


def offered(at, *servers):
    """The tools that the model is offered, given each server's pages; None if the turn fails."""
    for i, pages in enumerate(servers):
        at.box.write(f"s{i}", json.dumps(pages))
    run = {
        f"s{i}": {"command": "python3", "args": ["-Sc", LISTER, f"s{i}"]}
        for i in range(len(servers))
    }
    result, seen = turn(at, mcp_servers=run)
    return seen.tools if result["status"] == "completed" else None


def remote(at, name="s", **fields):
    return create(at, mcp_servers={name: {"url": "https://mcp.test/", **fields}})


@edge(SERVERS, "256", costly=True)
def _(at, n):
    left = n - len(offered(at))
    return offered(at, [tools(128)], [tools(left - 128)]) is not None


edge(SERVERS, "16", 400)(lambda at, n: create(at, mcp_servers=named(n, {"command": "true"})))
edge(LISTED, "128", costly=True)(lambda at, n: offered(at, [tools(n)]) is not None)
edge(LISTED, "32", costly=True)(lambda at, n: offered(at, [[]] * (n - 1) + [tools(1)]) is not None)


@edge(LISTED, "64 KiB", costly=True)
def _(at, n):
    schema = swollen(lambda x: {"type": "object", "title": x}, n)
    return offered(at, [tools(1, inputSchema=schema)]) is not None


edge("A server's description of a tool", "8 KiB", costly=True)(
    lambda at, n: "x" * n in offered(at, [tools(1, description="x" * n)])["s0__n0"]["description"]
)
edge(SERVER, "32 characters", 400)(lambda at, n: remote(at, "s" * n))
edge(SERVER, "16", 400)(lambda at, n: remote(at, headers=named(n, "value")))
edge(SERVER, "8 KiB", 400)(lambda at, n: remote(at, headers={"A": "x" * n}))
edge(SERVER, "8 KiB", 400)(lambda at, n: remote(at, url="https://mcp.test/".ljust(n, "x")))
edge("A message to or from it; the wait for an answer", "3,600")(
    lambda at, n: remote(at, timeout_s=n).status == 200
)


def prompt_with(at, files):
    at.run("find . -mindepth 1 -delete")
    for path, text in files.items():
        at.box.write(path, text)
    return turn(at)[1].system


def skill(name="s", about="About.", more=""):
    return f"---\nname: {name}\ndescription: {about}\n{more}---\nBody.\n"


NOTES = "`AGENTS.md` in the prompt; deeper ones that are named"
edge(NOTES, "32 KiB", costly=True)(lambda at, n: "q" * n in prompt_with(at, {"AGENTS.md": "q" * n}))
edge(NOTES, "64", costly=True)(
    lambda at, n: (
        prompt_with(at, {f"{k}q/AGENTS.md": "a" for k in named(n)}).count("q/AGENTS.md") == n
    )
)
edge("Items of `skills`; the time to clone one", "16", 400)(
    lambda at, n: create(at, skills=[f"/opt/{name}" for name in named(n)])
)
edge(SKILLS, "128", costly=True)(
    lambda at, n: (
        prompt_with(
            at, {f".agents/skills/{k}/SKILL.md": skill(k, "Counted.") for k in named(n)}
        ).count("Counted.")
        == n
    )
)
for figure, field in (("64 bytes", "name"), ("1 KiB", "about")):
    edge(SKILL, figure, costly=True)(
        lambda at, n, field=field: (
            "q" * n in prompt_with(at, {".agents/skills/s/SKILL.md": skill(**{field: "q" * n})})
        )
    )

edge = Section("Agents' models")
PNG = base64.b64decode("iVBORw0KGgo=")


def attached(name, data=b"", **more):
    return {"name": name, "data": base64.b64encode(data).decode(), **more}


def images_shown(at, *messages):
    """Each message is the sizes of its images."""
    script = at.models.always("Done.")
    with agenting.create(at.user, model=script.model, sandbox=at.box.id, **ROOMY) as agent:
        for sizes in messages:
            files = [
                attached(f"{i}.png", PNG.ljust(size, b"\0"), media_type="image/png")
                for i, size in enumerate(sizes)
            ]
            agent.say("Look.", attachments=files)
    return sum(len(message.images) for message in script.seen[-1].messages)


edge("A message's attachments", "16 files", 413)(
    lambda at, n: send(at, attachments=[attached(name) for name in named(n)])
)
edge("A message's attachments", "16 MiB", 413, costly=True)(
    lambda at, n: send(at, attachments=[attached("a", bytes(n))])
)
edge("An attachment's name", "255 bytes", 400)(
    lambda at, n: send(at, attachments=[attached("n" * n)])
)
edge("Its `media_type`", "127 bytes", 400)(
    lambda at, n: send(at, attachments=[attached("a", media_type="a/".ljust(n, "b"))])
)
edge("A model's name", "200 bytes", 400)(lambda at, n: create(at, model="openai/".ljust(n, "m")))
edge("An attached image that is shown", "3.75 MB", costly=True)(
    lambda at, n: images_shown(at, [n]) == 1
)


@edge("An attached text that is quoted", "16 KiB", costly=True)
def _(at, n):
    script = at.models.always("Done.")
    agent = agenting.create(at.user, model=script.model, sandbox=at.box.id)
    agent.say("Look.", attachments=[attached("a.txt", b"q" * n)])
    return "q" * n in script.seen[-1].prompt


edge("Images in a request", "20", costly=True)(
    lambda at, n: images_shown(at, [99] * 10, [99] * (n - 10)) == n
)
edge("A reply", "256 calls", costly=True)(
    lambda at, n: (
        turn(at, [call("stat", path="." + "/" * i) for i in range(n)])[0]["status"] == "completed"
    )
)


@edge("A call's arguments", "64 deep", costly=True)
def _(at, n):
    deep = json.loads("[" * n + "]" * n)
    return "JSON" not in turn(at, call("stat", path=deep))[1].results[0].text


edge = Section("Delegates")
edge("An orchestrator's calls at once", "32")(
    lambda at, n: create(at, delegates={"at_once": n}).status == 200
)

edge = Section("Builds")
FIELDS = "`description`; `fixes`; `watch_s`"


def build(at, **fields):
    model = at.models.always("Done.").model
    body = {"description": "A page.", "starter": "python", "browser": False, "model": model}
    return at.request("POST", "/v1/builds", {**body, **fields})


edge(FIELDS, "256 KiB", 400, costly=True)(lambda at, n: build(at, description="x" * n))
edge(FIELDS, "100", 400, costly=True)(lambda at, n: build(at, fixes=n))
edge(FIELDS, "an hour", 400, costly=True)(lambda at, n: build(at, watch_s=n))


def result_with(at, checks, api="ROUTES = {}"):
    text = checks if isinstance(checks, str) else json.dumps(checks)
    files = {
        "PLAN.md": "A plan.",
        "checks.json": text,
        "api.py": api,
        "static/main.js": "1",
    }
    writes = [call("write", path=path, content=content) for path, content in files.items()]
    model = at.models.always(lambda seen: "Done." if seen.results else writes).model
    made = build(at, model=model, fixes=0, wait=True).json()
    return made["outcome"]["result"]


def is_healthy_with(at, checks):
    return result_with(at, checks)["health"] == "healthy"


CHECKS = "`checks.json`; its requests; its pages; a path"
ASKED = {"path": "/"}
edge(CHECKS, "256 KiB", costly=True)(
    lambda at, n: is_healthy_with(at, json.dumps({"requests": [ASKED]}).ljust(n))
)
edge(CHECKS, "100", costly=True)(lambda at, n: is_healthy_with(at, {"requests": [ASKED] * n}))


@edge("Errors of one check; the `detail` of one", "20", costly=True)
def _(at, n):
    lacking = [{"path": f"/api/{name}"} for name in named(n)]
    return len(result_with(at, {"requests": lacking})["errors"]) == n


@edge(
    "Installing, or building; starting; an answer; a page's load, or its script",
    "10 s",
    slack=1,
    costly=True,
)
def _(at, n):
    api = f"import time\nROUTES = {{'GET /api/a': lambda _: (200, time.sleep({n}))}}"
    return result_with(at, {"requests": [{"path": "/api/a"}]}, api)["health"] == "healthy"


edge = Section("Improving, and agents' diffs")


def improve(at, **fields):
    body = {"repo": "https://git.test/a.git", "goal": "Better.", "background": True}
    body |= {"model": at.models.always("Done.").model, "sandbox": {"network": "none"}}
    return at.request("POST", "/api/improve", {**body, **fields})


edge("A check", "a day")(lambda at, n: improve(at, verify_timeout_s=n).status == 202)
edge("A request, as JSON", "2 MiB", 413)(
    lambda at, n: got_as_far_as(at.request("POST", "/api/improve", padded({}, n)), 400)
)
edge("Attempts", "20", 400)(lambda at, n: improve(at, attempts=n))
edge("A branch's name", "200 bytes", 400)(lambda at, n: improve(at, push="b" * n))


@edge("An agent's diff", "10,000 files", costly=True)
def _(at, n):
    at.run("find . -mindepth 1 -delete")
    result, _ = turn(at, call("exec", command=f"seq {n} | xargs touch"))
    return not result["result"]["diff_truncated"]
