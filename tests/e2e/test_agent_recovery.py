"""Agents across the death of their server: the same result, and no effect doubled."""

import contextlib
import http.client
import os
import signal
import sqlite3
import subprocess

import pytest

from agenting import Agent, create
from harness import WAIT, Server, eventually
from postgres import sqlite_only
from scripted import Call, Gate, Reply, Scripted, call, tries

# Each has a file that shows whether it happened. All but the first would show twice if done twice.
PLAN = [
    (call("write", path="list", content="one\n"), "list", "one"),
    (call("edit", path="list", old_text="one\n", new_text="one\ntwo\n"), "list", "two"),
    (call("exec", command="echo three >> list"), "list", "three"),
    (call("move", source="list", destination="kept"), "kept", "three"),
]

# Stalls the server as it is about to store an event, for long enough to be killed there.
STALL = """
CREATE TRIGGER stall BEFORE INSERT ON agent_events WHEN new.number = {} BEGIN
  SELECT count(*) FROM (
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000000)
    SELECT i FROM n
  );
END"""


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(env=models.env)) as own:
        yield own.start()


def careful(seen):
    """Follows the plan. Told that a call was interrupted, it looks before it tries again."""

    def act(index):
        if index == len(PLAN):
            return "Done."
        return Call(PLAN[index][0].name, PLAN[index][0].arguments, f"act_{index}_{seen.step}")

    if not seen.results:
        return act(0)
    result = seen.results[0]
    what, index, _ = result.call.split("_")
    _, path, mark = PLAN[int(index)]
    if what == "look":
        return act(int(index) + (mark in result.text))
    if "interrupted" in result.text.lower():
        return Call("read", {"path": path}, f"look_{index}_{seen.step}")
    return act(int(index) + 1)


def catalog(server, timeout=10):
    path = server.data_dir / "daemon/catalog.db"
    return contextlib.closing(sqlite3.connect(path, timeout=timeout, isolation_level=None))


def is_stalled(server, agent, number):
    with catalog(server, timeout=0.03) as db:
        try:
            last = "SELECT max(number) FROM agent_events WHERE agent = ?"
            if db.execute(last, [agent.id]).fetchone()[0] == number - 1:
                db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def crash(server):
    server.kill()
    server.start()


@pytest.mark.heavy
@sqlite_only
def test_a_kill_before_each_event_in_turn_gives_the_same_diff(server, models):
    model = models.always(careful).model
    with create(server, model=model) as agent:
        wanted = agent.say("go")
        count = len(agent.events())
    assert wanted["status"] == "completed", wanted
    assert wanted["result"]["diff"].endswith("+one\n+two\n+three\n")

    interrupted = set()
    for number in range(2, count + 1):
        with create(server, model=model) as agent:
            with catalog(server) as db:
                db.execute(STALL.format(number))
            # Not waited for, since the stall may hold up its answer.
            sender = http.client.HTTPConnection("127.0.0.1", server.port)
            key = {"Authorization": f"Bearer {server.key}"}
            sender.request("POST", f"{agent.path}/messages", '{"text": "go"}', key)
            eventually(lambda agent=agent, number=number: is_stalled(server, agent, number))
            server.kill()
            sender.close()
            with catalog(server) as db:
                db.execute("DROP TRIGGER stall")
            server.start()

            outcome = agent.outcome()
            assert outcome["status"] == "completed", (number, outcome)
            assert outcome["result"] == wanted["result"], number
            events = agent.events()
            assert [e.number for e in events] == list(range(1, len(events) + 1))
            for kind in ("tool_started", "tool_result"):
                calls = [e.data["call"] for e in events if e.type == kind]
                assert len(calls) == len(set(calls)), (number, calls)
            assert outcome["totals"]["steps"] == sum(e.type == "reply" for e in events)
            assert agent.describe()["totals"] == outcome["totals"]
            interrupted |= {e.data["tool"] for e in events if e.data.get("interrupted")}
    # A write is done again, and a command's result is fetched.
    assert interrupted == {"edit", "move"}
    assert server.get("/v1/sandbox")["sandboxes"] == []
    assert server.get("/v1/checkpoints")["checkpoints"] == []


def kill_at(server, agent, moment, route, body):
    """Kills the server in a request, as it comes to a change of the catalog."""
    with catalog(server) as db:
        db.execute(f"CREATE TRIGGER stall {moment} {STALL[STALL.index('BEGIN') :]}")
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as sender:
        sender.request("POST", agent.path + route, body, {"Authorization": f"Bearer {server.key}"})
        eventually(lambda: all(is_locked(server) for _ in range(10)))
        server.kill()
    with catalog(server) as db:
        db.execute("DROP TRIGGER stall")
    server.start()


def is_locked(server):
    with catalog(server, timeout=0.03) as db:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


@sqlite_only
def test_a_kill_leaves_no_checkpoint_without_its_agent(server, models):
    before = server.get("/v1/checkpoints")["checkpoints"]
    with create(server, model=models.always("Done.").model) as agent:
        kill_at(server, agent, "BEFORE INSERT ON agent_checkpoints", "/messages", '{"text": "go"}')
        assert agent.outcome()["status"] == "completed"
    assert server.get("/v1/checkpoints")["checkpoints"] == before


@pytest.mark.parametrize(
    ("route", "moment"),
    [
        ("/rewind", "BEFORE INSERT ON agent_events"),
        ("/rewind", "BEFORE INSERT ON checkpoints"),
        ("/branch", "BEFORE INSERT ON sandboxes"),
    ],
)
@sqlite_only
def test_a_kill_never_parts_a_conversation_from_its_files(server, models, route, moment):
    def obey(seen):
        return "Done." if seen.results else call("write", path=seen.prompt, content="x")

    script = models.always(obey)
    with contextlib.ExitStack() as stack:
        agent = stack.enter_context(create(server, model=script.model))
        agent.say("a")
        event = agent.describe()["events"]
        agent.say("b")
        kill_at(server, agent, moment, route, f'{{"event": {event}}}')
        newest = stack.enter_context(Agent(server, server.get("/v1/agents")["agents"][0]["id"]))
        changes = newest.say("c")["result"]["changes"]
        assert [c["path"] for c in changes] == [m.text for m in script.seen[-1].of("user")]


@pytest.mark.parametrize("how", [crash, Server.restart])
def test_a_running_command_is_attached_again(server, models, how):
    command = (
        "echo began | tee -a log; until [ -e /tmp/go ]; do sleep 0.01; done; echo ended; exit 7"
    )
    script = models.script(call("exec", command=command), "Done.")
    with create(server, model=script.model) as agent:
        agent.send("go")
        agent.until("tool_started")
        eventually(lambda: agent.sandbox.sh("test -s log").code == 0)
        how(server)
        agent.sandbox.sh("touch /tmp/go")
        assert agent.outcome()["status"] == "completed"
        [result] = agent.of_type("tool_result")
        assert result["exit_code"] == 7
        assert "began\nended\n" in script.seen[-1].results[0].text
        assert agent.sandbox.read("log") == b"began\n"


@pytest.mark.parametrize("how", [crash, Server.restart])
def test_a_reply_cut_short_is_asked_for_again_and_messages_keep_their_place(server, models, how):
    gate, append = Gate(), call("exec", command="echo x >> log")
    script = models.script(append, tries(Reply("Hm", [append], gate=gate), "First."), "Second.")
    with create(server, model=script.model) as agent:
        agent.send("one")
        gate.wait()
        agent.send("two", id="m2")
        how(server)
        gate.open()
        assert agent.send("two", id="m2") == 2
        assert [end["text"] for end in agent.of_type("turn_ended")] == ["First.", "Second."]
        assert agent.sandbox.read("log") == b"x\n"


def test_an_approval_survives_a_kill_and_so_does_the_turns_policy(server, models):
    script = models.script([call("exec", command=f"echo {n} >> log") for n in "ab"], "Done.")
    with create(server, model=script.model, policy="ask") as agent:
        agent.send("go")
        first = agent.until("approval_asked")
        assert agent.request("PATCH", "", {"policy": "allow"}).status == 200
        crash(server)
        described = agent.describe()
        assert described["state"] == "waiting"
        assert [p["call"] for p in described["pending"]] == [first.data["call"]]
        agent.decide(first.data["call"])
        second = agent.until("approval_asked", after=first.number)
        agent.decide(second.data["call"], allow=False, reason="once is enough")
        crash(server)
        assert agent.outcome()["status"] == "completed"
        assert len(agent.of_type("approval_asked")) == 2
        assert "once is enough" in script.seen[-1].results[1].text
        assert agent.sandbox.read("log") == b"a\n"


def test_limits_count_across_a_kill(server, models):
    gate = Gate()
    script = models.script(call("ls"), tries(Reply("Hm", gate=gate), call("ls")), call("ls"))
    with create(server, model=script.model, limits={"steps": 2}) as agent:
        agent.send("go")
        gate.wait()
        crash(server)
        gate.open()
        outcome = agent.outcome()
        assert (outcome["status"], outcome["totals"]["steps"]) == ("limit", 2)


@sqlite_only
def test_what_a_crash_left_over_is_collected_with_no_request(server, models):
    model = models.always("Done.").model
    agents = half_deleted, old, lender, recent = [create(server, model=model) for _ in range(4)]
    for agent in agents:
        agent.say("go")
    server.kill()
    with catalog(server) as db:
        db.execute("UPDATE agents SET deleted = 1 WHERE id = ?", [half_deleted.id])
        db.execute("UPDATE agents SET updated_ms = 1 WHERE id = ?", [old.id])
        db.execute("UPDATE agents SET lends = 1 WHERE id = ?", [lender.id])
    server.start()
    with lender, recent:
        kept = [recent.describe()["sandbox"]]
        eventually(lambda: [s["id"] for s in server.get("/v1/sandbox")["sandboxes"]] == kept)
        assert {a["id"] for a in server.get("/v1/agents")["agents"]} == {lender.id, recent.id}


@sqlite_only
def test_a_stop_that_a_crash_cut_short_still_ends_the_command(server, models):
    script = models.script(call("exec", command="touch a; sleep 600"), "Never.")
    with create(server, model=script.model) as agent:
        agent.send("go")
        agent.until("tool_started")
        eventually(lambda: agent.sandbox.sh("test -e a").code == 0)
        server.kill()
        with catalog(server) as db:
            db.execute("UPDATE agents SET stopped = sent WHERE id = ?", [agent.id])
        server.start()
        assert agent.outcome()["status"] == "stopped"
        assert agent.sandbox.sh("pgrep -x sleep").code == 1


def test_the_death_of_the_jail_is_a_crash_and_not_a_failed_turn(server, models):
    script = models.script(call("exec", command="echo once >> list"), "Done.")
    with contextlib.ExitStack() as stack:
        agents = [stack.enter_context(create(server, model=script.model)) for _ in range(8)]
        jail = int(subprocess.check_output(["pgrep", "-P", str(server.process.pid), "bothy-jail"]))
        os.kill(jail, signal.SIGSTOP)
        try:
            for agent in agents:
                agent.send("go")
                agent.until("turn_started")
            # The turns are to hear of it before the first thread, which would suspend them.
            core = {min(os.sched_getaffinity(0))}
            for thread in os.listdir(f"/proc/{server.process.pid}/task"):
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), core)
            os.sched_setscheduler(server.process.pid, os.SCHED_IDLE, os.sched_param(0))
        finally:
            os.kill(jail, signal.SIGKILL)
        server.process.wait(WAIT)
        crash(server)
        for agent in agents:
            assert (outcome := agent.outcome())["status"] == "completed", outcome
            assert agent.sandbox.read("list") == b"once\n"
