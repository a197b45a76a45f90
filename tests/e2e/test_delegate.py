"""Delegation, with stand-ins for the programs. The real ones are in test_delegate_real.py."""

import contextlib
import json
import os
import random
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import agenting
import host
import registries
from harness import Account, Server, eventually
from imaging import write_tree
from provider import Provider, equip
from scripted import Reply, Scripted, call

PROGRAMS = ("claude", "codex", "opencode")
SECRET = "sk-real-0123456789abcdef"
OTHER_UUID = "11111111-2222-3333-4444-555555555555"
FILES = {"keep.txt": "one\n", "gone.txt": "bye\n"}
EDIT = """sh(r'''echo two >> keep.txt; rm gone.txt; printf '\\0\\1\\377' > new.bin
echo made > committed.txt; git add committed.txt
git -c user.name=t -c user.email=t@t.test commit -qm x''')
say("Edited.")"""


@contextlib.contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server with room for five sandboxes, the stand-ins' image, a provider and a git host."""
    root = tmp_path_factory.mktemp("git")
    work = write_tree(root / "work", FILES)
    registries.git("-C", work, "init", "-qb", "main")
    registries.git("-C", work, "add", ".")
    registries.git("-C", work, "commit", "-qm.")
    registries.git("clone", "-q", "--bare", work, root / "acme/app.git")

    with contextlib.ExitStack() as stack:
        git = stack.enter_context(serving(registries.git_host(root)))
        password = registries.basic("x-access-token", SECRET)
        closed = stack.enter_context(serving(registries.git_host(root, password)))
        provider = equip(stack.enter_context(serving(Provider)))
        models = stack.enter_context(Scripted())
        model = {"upstream": provider.url, "secret": SECRET, "models": ["family-*", "m"]}
        code = {"kind": "git", "upstream": git.url, "repositories": {"acme/*": "fetch"}}
        services = {
            "code": {**code, "default": True},
            "private": {**code, "upstream": closed.url, "secret": SECRET},
            "claude": {"kind": "anthropic", **model},
            "gpt": {"kind": "openai", **model},
        }
        settings = {"max_instances": 5, "services": services}
        server = stack.enter_context(contextlib.closing(Server(settings, models.env))).start()
        bothy = stack.enter_context(contextlib.closing(Account()))
        copies = "".join(f"COPY --chmod=755 program /opt/stand-ins/{name}\n" for name in PROGRAMS)
        context = {
            "Dockerfile": f"FROM host\n{copies}ENV PATH=/opt/stand-ins:/usr/bin:/bin\n",
            "program": Path(__file__).with_name("coding_stand_in.py").read_text(),
        }
        context = write_tree(bothy.home / "context", context)
        built = bothy("image", "build", "coding-clis", context, env=server.client_env)
        assert built.returncode == 0, built.stderr
        yield SimpleNamespace(
            server=server,
            models=models,
            provider=provider,
            work=work,
            git=git.url,
            repo=f"{git.url}/acme/app.git",
            private=f"{closed.url}/acme/app.git",
        )


@pytest.fixture(autouse=True)
def nothing_is_left(site):
    yield
    server = site.server
    for agent in server.get("/v1/agents")["agents"]:
        server.request("DELETE", f"/v1/agents/{agent['id']}")
    assert sandboxes(server) == []
    assert server.get("/v1/checkpoints")["checkpoints"] == []


def sandboxes(server):
    return server.get("/v1/sandbox")["sandboxes"]


def delegate(site, task, program="codex", **fields):
    return agenting.start(site.server, "/v1/delegations", program=program, task=task, **fields)


def holding(agent, **query):
    """Its sandbox, once the program has come to a hold()."""
    eventually(lambda: agent.describe()["turns"] >= query.get("turn", 1))
    agent.until("text", lambda data: data["text"] == "holding\n", **query)
    return agent.sandbox


def release(sandbox):
    sandbox.post("/processes", command="touch /tmp/go")


def changed(outcome):
    return {change["path"]: change["status"] for change in outcome["result"]["changes"]}


def said(agent):
    return [data["text"].strip() for data in agent.of_type("text")]


def kill_sandbox(server, sandbox):
    pid = host.awake(server)[sandbox.id]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not host.is_alive(pid))


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_task_and_its_follow_up(site, program, tmp_path):
    agent = delegate(site, EDIT, program, repo=site.repo)
    first = agent.outcome()
    assert (first["status"], first["text"], first["result"]["model"]) == (
        "completed",
        "Edited.",
        "m",
    )
    assert changed(first) == {
        "committed.txt": "added",
        "gone.txt": "deleted",
        "keep.txt": "modified",
        "new.bin": "added",
    }
    (started,), (result,) = agent.of_type("tool_started"), agent.of_type("tool_result")
    assert "rm gone.txt" in started["arguments"]["command"]
    assert (result["call"], result["tool"]) == (started["call"], started["tool"])
    eventually(lambda: sandboxes(site.server) == [])
    assert agent.diff() == first["result"]["diff"]

    for turn in (1, 2):
        later = agent.say("sh('echo more >> keep.txt; false'); say(f'{len(earlier)} before')")
        assert (later["status"], later["text"]) == ("completed", f"{turn} before")
        assert later["result"]["conversation"] == first["result"]["conversation"]
    assert agent.of_type("tool_result")[-1]["failed"]
    assert len(site.server.get("/v1/checkpoints")["checkpoints"]) == 2

    registries.git("clone", "-q", site.work, tmp_path)
    registries.git("-C", tmp_path, "apply", input=agent.diff().encode())
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == {
        "committed.txt": b"made\n",
        "keep.txt": b"one\ntwo\nmore\nmore\n",
        "new.bin": b"\0\1\xff",
    }

    agent.clear()
    assert site.server.get("/v1/checkpoints")["checkpoints"] == []
    anew = agent.say("say(f'{len(earlier)} before')")
    assert (anew["text"], changed(anew)) == ("0 before", {})


def test_the_task_is_no_shell_text_and_the_key_stays_outside(site):
    words = "$(touch a) `touch b` ; touch c ' \" \\ é --flag"
    ask = """curl -sS -d '{"model": "m"}' $ANTHROPIC_BASE_URL/v1/messages; env"""
    task = f"sh({ask!r}); say({words!r})"
    agent = delegate(site, task, "claude", sandbox={"network": "none", "services": []})
    for outcome in (agent.outcome(), agent.say(task)):
        assert (outcome["status"], outcome["text"], changed(outcome)) == ("completed", words, {})
        usage = outcome["result"]["usage"]
        assert (usage["calls"], usage["input_tokens"], usage["output_tokens"]) == (1, 12, 5)
    assert agent.describe()["totals"]["output_tokens"] == 10
    assert site.provider.seen[-1].headers["x-api-key"] == SECRET
    assert SECRET not in repr(agent.events())

    poor = delegate(site, f"say(sh({ask!r}))", "claude", limits={"tokens": 1})
    assert "budget spent" in poor.outcome()["text"]
    assert poor.request("PATCH", "", {"limits": {}}).status == 200
    assert poor.say(f"say(sh({ask!r}))")["result"]["usage"]["calls"] == 1


# A task, and what the error must say.
FAILURES = {
    "exit": ("complain('x' * 9000 + 'last words'); finish(); sys.exit(3)", "exited with 3\nx"),
    "signal": ("complain('last words'); finish(); os.kill(os.getpid(), 9)", "signal 9"),
    "error": ("complain('last words'); error('quota gone')", "quota gone"),
    "silence": ("complain('last words'); sys.exit()", "without saying that it had finished"),
    "bad id": ("complain('last words'); begin('--help; x')", "not the id of a conversation"),
}


@pytest.mark.concurrent
def test_thirty_tasks_in_five_sandboxes(site):
    server = site.server
    hold = "complain('last words'); hold()"
    failing = [
        *({"task": task, "why": why} for task, why in FAILURES.values()),
        {"task": hold, "why": "no exit status", "then": lambda box: kill_sandbox(server, box)},
        {"task": hold, "why": "no exit status", "then": lambda box: box.delete()},
        {"task": FAILURES["error"][0], "why": "quota gone"},
        {"task": "", "why": "not found", "fields": {"repo": f"{site.git}/acme/none.git"}},
        {"task": "", "why": "no-such-ref", "fields": {"repo": site.repo, "ref": "no-such-ref"}},
    ]

    def one(number):
        case = failing[number // 3] if number % 3 == 0 else {"task": ""}
        task = f"sh('echo {number} > task-{number}')\n{case['task']}"
        fields = {"repo": site.repo if number % 5 == 0 else None, **case.get("fields", {})}
        agent = delegate(site, task, PROGRAMS[number // 3 % 3], **fields)
        if "then" in case:
            case["then"](holding(agent))
        return case, agent.outcome()

    with ThreadPoolExecutor(30) as pool:
        for number, (case, outcome) in enumerate(pool.map(one, range(30))):
            if "why" not in case:
                assert outcome["status"] == "completed", outcome
                assert changed(outcome) == {f"task-{number}": "added"}
                continue
            assert outcome["status"] == "failed", outcome
            assert case["why"] in outcome["error"]
            if case["task"]:
                assert outcome["error"].endswith("last words")
                assert outcome["result"]["stderr"].endswith("last words\n")
    eventually(lambda: not host.awake(server))
    assert sandboxes(server) == []


def test_what_programs_say_is_not_trusted(site):
    noise = r"""
print('not JSON\n[1]\nnull\n{"type": 5}\n{"type": "item.completed", "item": []}', flush=True)
os.write(1, b'{"type": "item.completed", "item": {"type": "agent_message", "text": "a\xffb"}}\n')
print('{"type": "error", "message": "Reconnecting"}', flush=True)
sh('head -c 3000000 /dev/zero | tr "\\0" x; (sleep 300; touch late) >/dev/null 2>&1 &')
"""
    agent = delegate(site, noise)
    outcome = agent.outcome()
    assert (outcome["status"], outcome["text"]) == ("completed", "a\ufffdb")
    assert [data["why"] for data in agent.of_type("warning")] == ["Reconnecting"]
    assert len(json.dumps(agent.of_type("tool_result"))) < 40_000

    assert "in place of resuming" in agent.say(f"begin('{OTHER_UUID}')")["error"]
    unrecovered = agent.say("""print('{"type": "error", "message": "Lost"}', end=''); sys.exit()""")
    assert "Lost" in unrecovered["error"]
    assert "a line of its output" in agent.say("print('x' * (17 << 20))")["error"]
    assert agent.say("say(str(len(earlier)))")["text"] == "4"

    missing = delegate(site, "pass", sandbox={"env": {"PATH": "/nowhere"}}).outcome()
    assert "does the image have it" in missing["error"]


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_restart_finds_children_as_they_are(site, how):
    """One still works; while the server is away one completes, one fails and one's sandbox dies."""
    server = site.server
    before = "sh('echo once >> count'); complain('early words')\n"
    away = "open('/tmp/here', 'w').close(); hold(lambda: not os.path.exists('/tmp/here'))\n"
    many = "[say(f'{i} ' + 'x' * 30000) for i in range(50)]"  # more than a process's log keeps
    works = delegate(site, before + "hold(); say('after')")
    completes = delegate(site, before + away + many, "claude")
    fails = delegate(
        site, before + away + "complain('last words'); error('quota gone')", "opencode"
    )
    dies = delegate(site, before + "hold()")
    boxes = {agent.id: holding(agent) for agent in (works, completes, fails, dies)}
    pids = {agent: host.awake(server)[box.id] for agent, box in boxes.items()}

    server.stop(signal.SIGTERM if how == "stop" else signal.SIGKILL)
    kill_sandbox(server, boxes[dies.id])
    for agent, last in ((completes, '"completed"'), (fails, '"stop"')):
        root = Path(f"/proc/{pids[agent.id]}/root")
        (root / "tmp/here").unlink()
        (output,) = root.glob("var/tmp/delegate/*.stdout")
        eventually(lambda output=output, last=last: last in output.read_text())
    server.start()

    # They go with no request.
    eventually(lambda: list(host.awake(server)) == [boxes[works.id].id])
    release(boxes[works.id])
    assert (works.outcome()["status"], said(works)) == ("completed", ["holding", "after"])
    assert completes.outcome()["status"] == "completed"
    assert [text.split()[0] for text in said(completes)] == ["holding", *map(str, range(50))]
    assert "quota gone\nearly words\nlast words" in fails.outcome()["error"]
    assert "no exit status: the sandbox died\nearly words" in dies.outcome()["error"]
    for agent in (works, completes, fails, dies):
        assert agent.diff().endswith("@@\n+once\n")
        assert "".join(data["text"] for data in agent.of_type("stderr")).count("early") == 1


@pytest.mark.parametrize("seed", range(int(os.environ.get("BOTHY_SEEDS", "1"))))
def test_crashes_at_any_moment(site, seed):
    """Wherever the server dies, each program runs once, and each of its events is told once."""
    chance, server = random.Random(seed), site.server
    work = "say('first'); sh('echo once >> count'); complain('last words'); say('second')\n"
    endings = ["", "", "", "", "error('quota gone')", "sys.exit(3)"]
    agents = [
        delegate(site, work + end, chance.choice(PROGRAMS), repo=site.repo) for end in endings
    ]
    agents[0].send(work)
    for _ in range(6):
        time.sleep(chance.uniform(0, 0.25))
        server.kill()
        server.start()
    for agent, ending in zip(agents, endings, strict=True):
        turns, outcome = 2 if agent is agents[0] else 1, agent.outcome()
        assert outcome["status"] == ("failed" if ending else "completed"), outcome
        assert outcome["result"]["stderr"] == "last words\n"
        assert outcome["result"]["diff"].endswith("@@\n" + "+once\n" * turns)
        assert said(agent) == ["first", "second"] * turns
    eventually(lambda: sandboxes(server) == [])


def test_an_error_outlasts_its_sandbox_and_the_server(site):
    server = site.server
    agent = delegate(site, "complain('last words'); error('quota gone'); hold()")
    box = holding(agent)
    server.kill()
    server.start()
    box.delete()
    outcome = agent.outcome()
    assert outcome["status"] == "failed"
    assert "quota gone" in outcome["error"]
    assert outcome["error"].endswith("last words")
    assert len(agent.of_type("program_error")) == 1
    assert agent.say("say(str(len(earlier)))")["text"] == "0"


def test_stopping_keeps_the_work_and_clearing_does_not(site):
    agent = delegate(site, "sh('echo 1 > a'); hold()")
    holding(agent)
    agent.stop()
    stopped = agent.outcome()
    assert (stopped["status"], changed(stopped)) == ("stopped", {"a": "added"})
    eventually(lambda: sandboxes(site.server) == [])
    assert agent.say("say(sh('cat a') + str(len(earlier)))")["text"] == "1\n1"

    holding(agent, turn=agent.send("hold()"))
    agent.clear()
    assert sandboxes(site.server) == []

    assert delegate(site, "hold()", limits={"time_s": 1}).outcome()["status"] == "limit"


def test_an_orchestrator(site):
    server = site.server
    tasks = {name: f"hold(); sh('echo {name} > {name}')" for name in "abcd"}
    tasks["b"] += "; error('quota gone')"
    script = site.models.script(
        [call("delegate", name=name, program="claude", task=task) for name, task in tasks.items()],
        [
            call("delegate", name="a", program="claude", task="say(sh('ls') + str(len(earlier)))"),
            call("delegate", name="c", program="codex", task="pass"),
            call("delegate", name="e", program="opencode", task="pass"),
            call("delegate", name="../e", program="claude", task="pass"),
            call("delegate", name="taken", program="claude", task="pass"),
        ],
        "All done.",
    )
    delegate(site, "pass", "claude", name="boss.taken").outcome()
    delegates = {"programs": {"claude": {"model": "family-1"}, "codex": {}}}
    boss = agenting.create(
        server,
        name="boss",
        model=script.model,
        repo=site.repo,
        delegates=delegates,
        sandbox={"network": "none"},
        message="Go.",
    )
    eventually(lambda: len(boss.children()) == 3)
    boxes = [holding(child) for child in boss.children()]
    assert len(boss.children()) == 3
    for box in boxes:
        described = server.get(box.path)
        assert "boss." in described["name"]
        assert "none" in json.dumps(described["network"])

    server.kill()
    server.start()
    for box in boxes:
        release(box)
    eventually(lambda: len(boss.children()) == 4)
    release(holding(boss.children()[-1]))
    assert (boss.outcome()["status"], boss.outcome()["text"]) == ("completed", "All done.")

    a, b, c, d = (result.text for result in script.seen[-2].results)
    assert [text.partition("\n")[0] for text in (a, b, c, d)] == [
        "a: completed",
        "Failed: b: failed",
        "c: completed",
        "d: completed",
    ]
    assert "added a\n" in a
    assert "+a\n" in a
    assert "quota gone" in b
    again, *refusals = (result.text for result in script.seen[-1].results)
    assert "a\ngone.txt\nkeep.txt\n1" in again
    reasons = ("is claude", "only to: claude, codex", "a name is", "taken")
    for text, why in zip(refusals, reasons, strict=True):
        assert why in text

    copies = boss.of_type("child")
    for child in boss.children():
        own = [(event.number, event.type) for event in child.events()]
        copied = [each["event"] for each in copies if each["agent"] == child.id]
        assert [(event["number"], event["type"]) for event in copied] == own
        assert child.outcome()["result"]["model"] == "family-1"
    boss.clear()
    assert boss.children() == []


@pytest.mark.concurrent
def test_stopping_an_orchestrator_stops_its_children(site):
    calls = [call("delegate", name=name, program="codex", task="hold()") for name in "ab"]
    model = site.models.script(calls).model
    boss = agenting.create(site.server, model=model, delegates={"at_once": 1}, message="Go.")
    eventually(boss.children)
    holding(boss.children()[0])
    boss.stop()
    assert [agent.outcome()["status"] for agent in (boss, *boss.children())] == ["stopped"] * 2
    assert [box["id"] for box in sandboxes(site.server)] == [boss.sandbox.id]


def ask_codex(name, task, **more):
    return call("delegate", name=name, program="codex", task=task, **more)


def test_a_childs_deep_arguments_leave_its_parents_trace_readable(site):
    task = """item = '{"type": "command_execution", "command": ' + '[' * 2045 + ']' * 2045 + '}'
print('{"type": "item.started", "item": ' + item + '}', flush=True)"""
    script = site.models.script(ask_codex("a", task), "Done.")
    boss = agenting.create(site.server, model=script.model, delegates=True)
    assert boss.say("Go.")["status"] == "completed"
    assert boss.request("GET", "/events?limit=99").status == 200
    (started,) = boss.children()[0].of_type("tool_started")
    assert "[[[" in started["arguments"]["excerpt"]


def test_a_child_reaches_what_its_parents_sandbox_does_at_that_time(site):
    server, rules = site.server, {"api.example.test": {"headers": {"X-Key": "hush"}}}
    home = server.create(network="none", services=["claude"], header_rules=rules)
    script = site.models.script(*[ask_codex("a", "hold(); os.unlink('/tmp/go')"), "Done."] * 2)
    boss = agenting.create(server, model=script.model, sandbox=home.id, delegates=True)
    for turn in (1, 2):
        boss.send("Go.")
        eventually(boss.children)
        box = holding(boss.children()[0], turn=turn)
        ours, theirs = server.get(box.path), server.get(home.path)
        assert (ours["network"], ours["header_rules"]) == (
            theirs["network"],
            theirs["header_rules"],
        )
        assert ours["services"] == [*theirs["services"], "gpt"]
        release(box)
        assert boss.outcome()["status"] == "completed"
        for route, body in (("services", {"services": []}), ("header-rules", {"header_rules": {}})):
            assert server.request("PUT", f"{home.path}/{route}", body).status == 200
    home.delete()


def test_children_spend_their_parents_tokens_and_time(site):
    ask = """curl -sS -d '{"model": "m"}' $ANTHROPIC_BASE_URL/v1/messages"""
    task = f"sh({ask!r})"
    calls = [call("delegate", name=name, program="claude", task=task) for name in "ab"]
    script = site.models.script(
        Reply(calls=calls, usage=(1000, 0)),
        Reply("Done.", usage=(100, 0)),
        ask_codex("c", "hold()"),
    )
    limits = {"tokens": 901_000}
    boss = agenting.create(site.server, model=script.model, delegates=True, limits=limits)
    totals = boss.say("Go.")["totals"]
    assert (totals["steps"], totals["input_tokens"], totals["output_tokens"]) == (2, 1124, 10)
    assert [c.describe()["spec"]["limits"] for c in boss.children()] == [{"tokens": 450_000}] * 2

    assert boss.request("PATCH", "", {"limits": {"time_s": 2}}).status == 200
    assert boss.say("Again.")["status"] == "limit"
    assert {child.describe()["state"] for child in boss.children()} == {"idle"}


def test_an_orchestrator_takes_a_childs_changes_to_a_private_repository(site):
    def apply(seen):
        return call("git", args=["apply", re.search(r"git apply (/\S+)", seen.results[0].text)[1]])

    fetch = f"say(sh('git fetch origin && echo fetched'))\n{EDIT}"
    other = site.private.removesuffix(".git")
    script = site.models.script(
        [ask_codex("a", fetch), ask_codex("b", "pass", repo=other)], apply, "Done."
    )
    boss = agenting.create(site.server, model=script.model, repo=site.private, delegates=True)
    outcome = boss.say("Go.")
    children = {child.made["name"][-1]: child for child in boss.children()}
    assert outcome["result"]["diff"] == children["a"].diff() != ""
    assert "fetched" not in said(children["a"])[0]
    assert children["b"].outcome()["status"] == "failed"
    assert site.server.get(boss.sandbox.path)["services"] == ["code"]

    assert delegate(site, "pass", repo=site.private).outcome()["status"] == "completed"
    refused = delegate(site, "pass", repo=site.private, sandbox={"services": []})
    assert refused.outcome()["status"] == "failed"


def test_the_tool_is_only_for_orchestrators(site):
    script = site.models.script("Hello.")
    for delegates in (False, True):
        agenting.create(site.server, model=script.model, delegates=delegates).say("Hello.")
        assert ("delegate" in script.seen[-1].tools) == delegates


def test_the_tool_takes_a_policy_though_its_name_is_near_another(site):
    model = site.models.script(call("delegate", name="a", program="codex", task="pass")).model
    tools = {"delegate": {"policy": "ask"}}
    boss = agenting.create(site.server, model=model, delegates=True, tools=tools, message="Go.")
    assert boss.until("approval_asked").data["tool"] == "delegate"
    assert boss.children() == []


def test_bad_requests(site):
    def refusal(path, body, server=site.server):
        response = server.request("POST", path, body)
        assert response.status == 400, response
        return response.json()["error"]

    for fields, why in [
        ({"task": None}, "task is required"),
        ({"program": None}, "program is required"),
        ({"program": "cursor"}, "one of claude, codex, opencode"),
        ({"model": "other"}, "allows the model other"),
        ({"model": 'family-"\n'}, "cannot be the name of a model"),
        ({"service": "claude"}, "claude is not one"),
        ({"system": "Be brief."}, 'unknown field "system"'),
        ({"limits": {"steps": 1}}, "time_s and tokens"),
        ({"checkpoint": "a" * 26, "repo": site.repo}, "brings its own"),
    ]:
        assert why in refusal("/v1/delegations", {"program": "codex", "task": "pass", **fields})
    stranger = site.server.tenant("stranger")
    assert "has none" in refusal("/v1/delegations", {"program": "codex", "task": "x"}, stranger)

    model = site.models.script().model
    for delegates, why in [
        ({"at_once": 0}, "at_once"),
        ({"programs": {"cursor": {}}}, "one of claude"),
        ({"programs": {"codex": {"model": "other"}}}, "allows the model other"),
        ({"sandbox": {"imag": "x"}}, '"image"'),
    ]:
        assert why in refusal("/v1/agents", {"model": model, "delegates": delegates})
    assert site.server.get("/v1/agents")["agents"] == []


def test_the_command_line(site, bothy):
    def run(*args, **options):
        return bothy("delegate", *args, env=site.server.client_env, **options)

    task = "sh('echo two >> keep.txt'); say('Edited.')"
    first = run("codex", "-", "--repo", site.repo, "--name", "fix", input=task)
    assert first.returncode == 0, first
    assert first.stdout.startswith("diff --git a/keep.txt b/keep.txt\n")
    assert "echo two" in first.stderr
    assert run("codex", "pass", "--name", "fix").returncode == 1

    failed = run("--resume", "fix", "error('quota gone')")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "quota gone" in failed.stderr
    shown = json.loads(run("--resume", "fix", "pass", "--json").stdout)
    assert (shown["status"], shown["result"]["diff"]) == ("completed", first.stdout)

    forked = run("claude", "sh('cp keep.txt copy')", "--from", shown["result"]["checkpoint"])
    assert forked.stdout.endswith("+one\n+two\n")
    for flags in (["--no-wait", "--max-tokens", "900000"], ["--detach", "--tokens=900000"]):
        detached = run("claude", "pass", *flags).stdout.strip()
        assert agenting.Agent(site.server, detached).outcome()["status"] == "completed"
        assert site.server.get(f"/v1/agents/{detached}")["spec"]["limits"]["tokens"] == 900000
    for args in (["codex"], ["cursor", "x"], ["--resume", "fix", "x", "--ref", "y"]):
        assert run(*args).returncode == 2
