"""Agents as a user meets them: the routes, and `bothy agent`."""

import base64
import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import jsonschema
import pytest

from agenting import Agent, create, numbered
from harness import ROOT, WAIT, Server, declared_routes, fill_route
from scripted import Gate, Refusal, Reply, Scripted, call

ASKS = {"exec": {"policy": "ask"}}


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(env=models.env)) as own:
        yield own.start()


@pytest.fixture
def user(server, request):
    """A tenant of the test's own, whose agents must take their sandboxes with them."""
    tenant = server.tenant(f"t{abs(hash(request.node.name))}")
    yield tenant
    for agent in tenant.get("/v1/agents")["agents"]:
        Agent(tenant, agent["id"]).delete()
    assert tenant.get("/v1/sandbox")["sandboxes"] == []


@pytest.fixture
def echo(models):
    """A model that repeats all that it has been told."""
    return models.always(lambda seen: "+".join(m.text for m in seen.of("user"))).model


@pytest.fixture
def cli(bothy, user):
    def run(*args, status=0, **options):
        done = bothy("agent", *args, env=user.client_env, **options)
        assert done.returncode == status, done
        return done

    return run


def write(text):
    return call("exec", command=f"echo {text} > note")


def refusal(response):
    return response.status, response.json()["code"]


def pages(user, path, key, **query):
    while True:
        page = user.get(path, **query)
        yield page[key]
        if not page["next_cursor"]:
            return
        query["cursor"] = page["next_cursor"]


# ---- Making and finding.


def test_a_turn_from_end_to_end_fits_the_openapi_document(user, models):
    script = models.script(Reply(calls=[write("a")], usage=(100, 10)), Reply("Done.", usage=(7, 3)))
    agent = create(user, name="dev", model=script.model, message="Write.", wait=True)
    outcome = agent.made["outcome"]
    assert (outcome["status"], outcome["text"], agent.made["turn"]) == ("completed", "Done.", 1)
    totals = agent.describe()["totals"]
    assert (totals["steps"], totals["input_tokens"], totals["output_tokens"]) == (2, 107, 13)
    assert user.get("/v1/agents/dev")["last"] == outcome
    assert agent.sandbox.read("note") == b"a\n"
    assert "+++ b/note\n" in agent.diff()
    patch = agent.request("GET", "/diff?turn=1", headers={"Accept": "text/x-diff"})
    assert patch.body.decode() == agent.diff()
    agent.sandbox.write("note", "b\n")
    assert "+b\n" in agent.diff()
    assert user.get(f"{agent.path}/diff", turn=1)["diff"] == patch.body.decode()

    document = user.get("/v1/openapi.json")
    for route in ("", "/{agent}", "/{agent}/messages", "/{agent}/diff", "/{agent}/events?limit=99"):
        found = document["paths"]["/v1/agents" + route.partition("?")[0]]["get"]["responses"]["200"]
        found = document["components"]["responses"]["Agent"] if "$ref" in found else found
        schema = {**found["content"]["application/json"]["schema"], **document}
        jsonschema.validate(user.get("/v1/agents" + route.format(agent=agent.id)), schema)


def test_a_name_gives_the_same_agent_unchanged(user, echo):
    first = create(user, name="dev", model=echo, system="One.")
    again = create(user, name="dev", model=echo, system="Two.")
    assert (again.id, first.made["created"], again.made["created"]) == (first.id, True, False)
    assert again.made["spec"]["system"] == "One."


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"modle": "x"}, "modle"),
        ({"model": "nobody/x"}, "nobody/x"),
        ({"name": "a/b"}, "name"),
        ({"name": 7}, "name"),
        ({"policy": "maybe"}, "policy"),
        ({"tools": {"exce": {"policy": "deny"}}}, "exec"),
        ({"limits": {"steps": 0}}, "steps"),
        ({"sandbox": "missing"}, "missing"),
        ({"wait": "yes"}, "wait"),
        ({"wait": True, "background": True}, "background"),
        ({"message": 7}, "message"),
        ({"message": " "}, "message"),
        ({"message": {"text": "a", "attachments": [{"name": "a", "data": "!"}]}}, "base64"),
    ],
)
def test_a_bad_creation_names_its_cause_and_leaves_nothing(user, echo, fields, cause):
    response = user.request("POST", "/v1/agents", {"model": echo, **fields})
    assert refusal(response) == (400, "invalid_request")
    assert cause in response.json()["error"]
    assert user.get("/v1/agents")["agents"] == []


def test_bad_requests_change_nothing(user, echo):
    agent = create(user, model=echo)
    before = agent.describe()
    for method, route, body, status, cause in [
        ("POST", "/messages", {}, 400, "text"),
        ("POST", "/messages", b"[1", 400, "body"),
        ("POST", "/messages", {"text": "a", "modle": "b"}, 400, "modle"),
        ("POST", "/messages", {"text": "a\0"}, 400, "NUL"),
        ("PATCH", "", {"policy": 1}, 400, "policy"),
        ("POST", "/approvals/x", {}, 400, "allow"),
        ("POST", "/approvals/x", {"allow": True}, 404, "waiting"),
        ("POST", "/stop", {"force": True}, 400, "force"),
        ("POST", "/rewind", {"event": "1"}, 400, "event"),
        ("POST", "/rewind", {"event": 99}, 400, "event"),
        ("POST", "/branch", {"event": 99}, 400, "event"),
        ("GET", "/events?after=1", None, 400, "after"),
        ("GET", "/events?turn=1", None, 400, "turn"),
        ("GET", "/events?afetr=0", None, 400, "afetr"),
        ("GET", "/events?limit=1&follow=true", None, 400, "follow"),
        ("GET", "/messages?cursor=x", None, 400, "cursor"),
        ("GET", "/diff", None, 409, "no diff"),
    ]:
        response = agent.request(method, route, body)
        assert (response.status, cause in response.json()["error"]) == (status, True), response
    for query in ("state=busy", "kind=poem", "limit=0", "cursor=x", "knid=chat"):
        assert user.request("GET", f"/v1/agents?{query}").status == 400
    assert agent.describe() == before
    assert len(user.get("/v1/agents")["agents"]) == 1


def test_tenants_see_only_their_own(server, user, echo):
    agent, other = create(user, name="dev", model=echo), server.tenant("other")
    routes = [(m, p) for m, p, _ in declared_routes() if p.startswith("/v1/agents/:agent")]
    assert len(routes) >= 12
    for method, pattern in routes:
        for name in (agent.id, "dev"):
            response = other.request(method, fill_route(pattern.replace(":agent", name)))
            assert refusal(response) == (404, "not_found"), pattern
    assert other.request("GET", f"/v1/agents?parent={agent.id}").status == 404
    assert other.get("/v1/agents")["agents"] == []
    with create(other, name="dev", model=echo) as namesake:
        assert namesake.id != agent.id


def test_lists_come_in_pages(user, echo):
    made = [create(user, model=echo).made for _ in range(5)]
    found = list(pages(user, "/v1/agents", "agents", limit=2, kind="chat", state="idle"))
    assert [len(page) for page in found] == [2, 2, 1]
    listed = [agent for page in found for agent in page]
    assert {agent["id"] for agent in listed} == {agent["id"] for agent in made}
    assert [a["created_at"] for a in listed] == [a["created_at"] for a in reversed(made)]
    assert user.get("/v1/agents", state="working")["agents"] == []


def test_a_spec_changes_between_turns_and_hides_its_secrets(user, models, echo):
    agent = create(user, model=echo, system="Be brief.", sandbox={"env": {"TOKEN": "hunter2"}})
    agent.say("a")
    second = models.always("Another.", protocol="anthropic")
    changed = agent.request("PATCH", "", {"model": second.model, "system": None})
    assert b"hunter2" not in changed.body
    assert "system" not in changed.json()["spec"]
    assert agent.say("b")["text"] == "Another."
    assert "Be brief." not in second.seen[0].system


# ---- Messages and the trace.


def test_messages_wait_their_turn(user, models):
    gate = Gate()
    script = models.script(Reply("one", gate=gate), "two", "three")
    agent = create(user, model=script.model, message="a")
    gate.wait()
    assert [agent.send("b", id="k"), agent.send("c"), agent.send("b", id="k")] == [2, 3, 2]
    about = agent.describe()
    assert (about["state"], about["turns"], about["queued"]) == ("working", 1, 2)
    waiting = user.get(f"{agent.path}/messages")["messages"]
    assert [message["answer"] for message in waiting] == [None] * 3
    assert refusal(agent.request("POST", "/rewind", {"event": 1})) == (409, "agent_busy")
    gate.open()
    assert {event.data["turn"] for event in agent.follow(turn=2)} == {2}
    assert agent.outcome()["text"] == "three"
    assert agent.say("b", id="k")["text"] == "two"
    assert [seen.prompt for seen in script.seen] == ["a", "b", "c"]
    found = pages(user, f"{agent.path}/messages", "messages", limit=2)
    assert [[(m["text"], m["answer"]["text"]) for m in page] for page in found] == [
        [("a", "one"), ("b", "two")],
        [("c", "three")],
    ]
    agent.rewind(agent.until("turn_ended").number)
    after = user.get(f"{agent.path}/messages")["messages"]
    assert [message["rewound"] for message in after] == [False, True, True]


def test_a_trace_resumes_after_any_event(user, models):
    script = models.script([call("exec", command=f"echo {n}") for n in range(3)], "Naïve ☃")
    agent = create(user, model=script.model)
    sse = {"Accept": "text/event-stream"}
    with user.stream("POST", f"{agent.path}/messages", {"text": "a"}, headers=sse) as response:
        live = list(numbered(response))
    assert [event.number for event in live] == list(range(1, len(live) + 1))
    assert (live[0].type, live[-1].data["text"]) == ("message", "Naïve ☃")
    for at in range(len(live)):
        with user.stream("GET", f"{agent.path}/events?after=0", headers={"Last-Event-ID": at}) as r:
            assert list(numbered(r)) == live[at:]
    assert agent.request("GET", f"/events?after={len(live)}").status == 204
    paged = pages(user, f"{agent.path}/events", "events", limit=4)
    assert [event for page in paged for event in page] == [vars(event) for event in live]


@pytest.mark.heavy
def test_large_events_are_all_delivered(user, echo):
    data = base64.b64encode(bytes(1600 << 10)).decode()
    agent = create(user, model=echo)
    for _ in range(2):
        agent.send("a", attachments=[{"name": "zeros.bin", "data": data}])
    events = agent.events()
    assert [e.data["attachments"][0]["data"] for e in events if e.type == "message"] == [data] * 2
    found = list(pages(user, f"{agent.path}/events", "events", limit=1000))
    assert (len(found) > 1, sum(map(len, found))) == (True, len(events))
    assert len(agent.request("GET", "/messages").body) < 10000


def test_following_outlasts_turns_and_ends_with_the_agent(user, echo):
    agent = create(user, model=echo)
    with user.stream("GET", f"{agent.path}/events?follow=true") as response:
        ends = (event.data["text"] for event in numbered(response) if event.type == "turn_ended")
        for text, answer in (("a", "a"), ("b", "a+b")):
            agent.send(text)
            assert next(ends) == answer
        agent.delete()
        assert list(ends) == []


def test_approvals_are_found_answered_and_audited(user, models):
    script = models.script(write("a"), write("b"), "Done.")
    agent = create(user, model=script.model, tools=ASKS, message="Write.")
    asked = agent.until("approval_asked")
    assert [found["id"] for found in user.get("/v1/agents", state="waiting")["agents"]] == [
        agent.id
    ]
    (pending,) = agent.describe()["pending"]
    assert (pending["tool"], pending["arguments"]) == ("exec", write("a").arguments)
    agent.decide(pending["call"])
    second = agent.until("approval_asked", after=asked.number).data["call"]
    assert agent.request("POST", f"/approvals/{pending['call']}", {"allow": True}).status == 404
    agent.decide(second, allow=False, reason="Once is enough.")
    assert agent.outcome()["status"] == "completed"
    assert "Once is enough." in script.seen[-1].results[0].text
    assert agent.sandbox.read("note") == b"a\n"
    audit = user.get("/v1/audit", operation="agent.decide")["entries"]
    assert f"{agent.id} deny {second}" in [entry["detail"] for entry in audit]


def test_a_stop_ends_the_turn_and_the_queue(user, models):
    script = models.script(call("exec", command="sleep 600"), "Awake.")
    agent = create(user, model=script.model, message="Sleep.")
    agent.until("tool_started")
    agent.send("Never seen.")
    assert agent.stop()["state"] == "idle"
    assert [end["status"] for end in agent.of_type("turn_ended")] == ["stopped"] * 2
    assert agent.say("Again.")["text"] == "Awake."
    assert "Never seen." not in [message.text for message in script.seen[-1].messages]


def test_a_clear_forgets_all_but_the_spec(user, models):
    script = models.script(write("a"), "Done.")
    agent = create(user, model=script.model, message="Write.", wait=True)
    cleared = agent.clear()
    assert (cleared["sandbox"], cleared["last"]) == (None, None)
    assert user.get("/v1/sandbox")["sandboxes"] == []
    assert [(e.number, e.type) for e in agent.events()] == [(agent.made["events"] + 1, "cleared")]
    assert agent.say("Anew.")["status"] == "completed"
    assert [message.text for message in script.seen[-1].of("user")] == ["Anew."]


def test_rewinding_and_branching(user, models):
    script = models.always(lambda seen: "Done." if seen.results else write(seen.prompt))
    agent = create(user, model=script.model, message="a", wait=True)
    place = agent.made["events"]
    agent.say("b")

    branch = agent.branch(place, name="other")
    assert (branch.sandbox.read("note"), agent.sandbox.read("note")) == (b"a\n", b"b\n")
    taken = agent.request("POST", "/branch", {"event": place, "name": "other"})
    assert refusal(taken) == (409, "already_exists")
    branch.say("c")
    assert [message.text for message in script.seen[-1].of("user")] == ["a", "c"]
    assert "+c\n" in branch.diff()

    agent.rewind(place)
    assert agent.sandbox.read("note") == b"a\n"
    assert "+a\n" in agent.diff()
    agent.say("d")
    assert [message.text for message in script.seen[-1].of("user")] == ["a", "d"]
    messages = user.get(f"{agent.path}/messages")["messages"]
    assert [(m["text"], m["rewound"], m["answer"]["rewound"]) for m in messages] == [
        ("a", False, False),
        ("b", True, True),
        ("d", False, False),
    ]


# ---- The command line.


def test_the_command_line_from_end_to_end(cli, models, tmp_path):
    script = models.script(write("$WORD"), "Done.\n\x1b[2JReally.")
    made = cli("create", "dev", "--model", script.model, "--env", "WORD=hi").stdout.strip()
    (tmp_path / "plan.txt").write_text("The plan.")
    sent = cli("send", "dev", "-", "--attach", tmp_path / "plan.txt", input="Write.")
    assert sent.stdout == "Done.\n?[2JReally.\n"
    assert "bothy: exec echo $WORD > note\nbothy: completed (steps: 2;" in sent.stderr
    assert all(text in script.seen[0].prompt for text in ("Write.", "The plan."))
    subprocess.run(
        ["git", "apply"], input=cli("diff", "dev").stdout.encode(), cwd=tmp_path, check=True
    )
    assert (tmp_path / "note").read_text() == "hi\n"
    assert cli("ls").stdout.splitlines()[1].split()[:5] == [made, "dev", "chat", "idle", "1"]
    assert "last     completed\n" in cli("show", "dev").stdout
    told = cli("events", "dev").stderr
    assert "> Write." in told
    assert "?[2JReally." in told

    last = json.loads(cli("events", "dev", "--json").stdout.splitlines()[-1])
    assert last["type"] == "turn_ended"
    assert "the script ended" in cli("send", "dev", "More.", status=1).stderr
    cli("rewind", "dev", last["number"])
    branch = cli("branch", "dev", last["number"], "--name", "dev2").stdout
    cli("clear", "dev2")
    assert cli("rm", "dev2").stdout == branch
    assert json.loads(cli("show", "dev2", "--json", status=1).stdout)["code"] == "failed"


def test_a_call_that_was_not_run_is_told_by_its_name(cli, models):
    cli("create", "dev", "--model", models.script(write("a"), "Done.").model, "--policy", "deny")
    assert "bothy: exec: Not run: " in cli("send", "dev", "Write.").stderr


def test_flags_override_a_spec_file(cli, echo, tmp_path):
    path = tmp_path / "agent.yaml"
    path.write_text(f"model: {echo}\nlimits: {{steps: 5, time_s: 60}}\n")
    cli("create", "dev", "--spec", path, "--max-steps", 9, "--tool", "exec=ask", "--network=none")
    spec = json.loads(cli("set", "dev", "--tool", "restore=deny", "--json").stdout)["spec"]
    assert spec["limits"] == {"steps": 9, "time_s": 60}
    assert spec["tools"] == {**ASKS, "restore": {"policy": "deny"}}
    path.write_text("- a list\n")
    for args, cause in [
        (["create", "--spec", path], "agent.yaml:1"),
        (["create", "--max-steps", "many"], "--max-steps"),
        (["create", "--sandbox", "a", "--image", "b"], "--sandbox"),
        (["send", "dev", "a", "--attach", tmp_path / "missing"], "missing"),
        (["set", "dev", "--env", "A=b"], "network"),
        (["rewind", "dev", "x"], "EVENT"),
    ]:
        assert cause in cli(*args, status=2).stderr


def test_a_terminal_is_asked_for_approvals(bothy, user, models):
    script = models.script(write("a"), write("b"), "Done.")
    agent = create(user, model=script.model, tools=ASKS)
    ours, theirs = pty.openpty()
    os.write(ours, b"y\nn\n")
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with bothy.popen(
        "agent", "send", agent.id, "Write.", env=user.client_env, **streams
    ) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    assert (process.returncode, shown.count(b"Allow it?"), shown.count(b"Done.")) == (0, 2, 1)
    later = bothy("agent", "events", agent.id, env=user.client_env).stderr
    assert ("allowed" in later, "denied" in later, "to answer" in later) == (True, True, False)
    assert agent.sandbox.read("note") == b"a\n"


def test_an_interrupt_stops_the_turn(bothy, user, models):
    agent = create(user, model=models.script(call("exec", command="sleep 600")).model)
    options = {"env": user.client_env, "stderr": subprocess.PIPE, "text": True}
    with bothy.popen("agent", "send", agent.id, "Sleep.", **options) as process:
        assert any("sleep 600" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "bothy: stopped" in process.stderr.read()
    assert (process.returncode, agent.describe()["last"]["status"]) == (1, "stopped")


def test_the_command_line_follows_a_turn_across_a_crash(bothy, start_server, models):
    server = start_server(env=models.env)
    script = models.script(write("a"), "Done.")
    with create(server, model=script.model, tools=ASKS) as agent:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = server.client_env
        with bothy.popen("agent", "send", agent.id, "Write.", env=env, **pipes) as process:
            hint = next(line for line in process.stderr if "to answer" in line)
            server.kill()
            server.start(port=server.port)
            assert bothy("agent", "approve", *hint.split()[-2:], env=env).returncode == 0
            rest = process.stderr.read()
            assert (process.stdout.read(), process.wait(WAIT)) == ("Done.\n", 0)
    assert "lost the server" in rest
    assert "to answer" not in rest


def test_the_example_client(user, models):
    script = models.script(call("exec", command="echo $((6 * 7))"), lambda s: s.results[0].text)
    refusing = models.always(Refusal(400, "no such thing"))
    for model, status, said in ((script.model, 0, "42"), (refusing.model, 1, "no such thing")):
        done = subprocess.run(
            [sys.executable, ROOT / "examples/clients/with_agent.py", "Multiply."],
            env={**user.client_env, "BOTHY_MODEL": model},
            input="y\n",
            capture_output=True,
            text=True,
            timeout=WAIT,
            check=False,
        )
        assert (done.returncode, said in done.stdout + done.stderr) == (status, True), done
    assert user.get("/v1/agents")["agents"] == []


def test_a_list_tells_what_each_was_asked_and_how_it_ended(user, echo):
    def listed():
        return [(it["title"], it["last_status"]) for it in user.get("/v1/agents")["agents"]]

    agent = create(user, model=echo)
    assert listed() == [(None, None)]
    agent.say("\n a" + "é" * 200 + "\nmore")
    agent.say("later")
    assert listed() == [("a" + "é" * 99, "completed")]
    agent.clear()
    assert listed() == [(None, None)]
    agent.say("anew\nand more")
    agent.branch(agent.describe()["events"])
    assert listed() == [("anew", None), ("anew", "completed")]


def test_the_models_that_a_server_can_reach(start_server):
    env = {"ANTHROPIC_API_KEY": "sk-0123456789", "CLOUDFLARE_API_TOKEN": "t", "BOTHY_MODEL": "a/b"}
    cloudflare = {"ready": False, "needs": ["CLOUDFLARE_API_TOKEN", "CLOUDFLARE_ACCOUNT_ID"]}
    assert start_server(env=env).get("/v1/models") == {
        "default": "a/b",
        "providers": [
            {"prefix": "openai/", "ready": False, "needs": ["OPENAI_API_KEY"]},
            {"prefix": "anthropic/", "ready": True, "needs": ["ANTHROPIC_API_KEY"]},
            {"prefix": "@cf/", **cloudflare},
            {"prefix": "@hf/", **cloudflare},
        ],
    }
