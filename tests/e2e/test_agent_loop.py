"""The loop: its limits, its policy, its checkpoints and its use of the sandbox."""

import contextlib
import threading

import pytest

from agenting import create
from harness import WAIT, Server, eventually
from lying import frame, impostor
from scripted import Call, Gate, Refusal, Reply, Scripted, call, tries


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def server(models):
    settings = {
        "tenants": {"small": {"max_instances": 1}, "poor": {"model_tokens": 100}},
        "agents": {"max_trace_mb": 1, "max_working": 2, "max_per_tenant": 3},
    }
    with contextlib.closing(Server(settings, models.env)) as own:
        yield own.start()
        assert own.get("/v1/sandbox")["sandboxes"] == []
        assert own.get("/v1/checkpoints")["checkpoints"] == []


def write(path, content="x\n"):
    return call("write", path=path, content=content)


def files(agent):
    return agent.sandbox.sh("ls").text.split()


def state_of(sandbox):
    return sandbox.server.get(sandbox.path)["state"]


def test_only_steps_that_changed_files_get_a_checkpoint(server, models):
    script = models.script(
        write("a"),
        call("read", path="a"),
        call("exec", command="cat a"),
        call("exec", command="touch b; false"),
        "Done.",
    )
    with create(server, model=script.model) as agent:
        outcome = agent.say("go")
        assert [c["step"] for c in agent.of_type("checkpoint")] == [0, 1, 4]
        assert [c["path"] for c in outcome["result"]["changes"]] == ["a", "b"]


def test_the_models_diff_is_from_the_start_and_not_the_last_step(server, models):
    script = models.script(write("a", "first\n"), write("b", "second\n"), call("diff"), "Done.")
    with create(server, model=script.model) as agent:
        agent.say("go")
        told = script.seen[-1].results[0].text
        assert "+first" in told
        assert "+second" in told


@pytest.mark.concurrent
def test_the_sandbox_sleeps_while_the_model_thinks_unless_something_runs(server, models):
    idle, busy = Gate(), Gate()
    script = models.script(
        write("a"),
        Reply("Hm", [call("exec", command="sleep 600", background=True)], gate=idle),
        Reply("Hm", [call("exec", command="pgrep -x sleep")], gate=busy),
        "Done.",
    )
    with create(server, model=script.model) as agent:
        agent.send("go")
        idle.wait()
        eventually(lambda: state_of(agent.sandbox) == "sleeping")
        idle.open()
        busy.wait()
        assert state_of(agent.sandbox) == "running"
        busy.open()
        assert agent.of_type("tool_result")[-1]["exit_code"] == 0


@pytest.mark.parametrize(
    ("limits", "step", "said"),
    [
        ({"steps": 3}, call("ls"), "3 steps"),
        ({"tokens": 20000}, Reply(calls=[call("ls")], usage=(9000, 10)), "20000 tokens"),
        ({"time_s": 1}, call("exec", command="sleep 600"), "1 s"),
    ],
)
def test_a_limit_ends_the_turn_with_what_it_has_done(server, models, limits, step, said):
    script = models.always(lambda seen: step if seen.step else write("a"))
    with create(server, model=script.model, limits=limits) as agent:
        outcome = agent.say("go")
        assert outcome["status"] == "limit"
        assert said in outcome["error"]
        assert outcome["totals"]["steps"] <= 3
        assert agent.sandbox.sh("pgrep -x sleep").code == 1
        if "time_s" not in limits:
            assert "+x" in outcome["result"]["diff"]


def test_a_tenants_budget_is_a_limit_too(server, models):
    script = models.always("Done.")
    with create(server.tenant("poor"), model=script.model) as agent:
        assert agent.say("go")["status"] == "limit"
        assert script.seen == []


def test_a_full_trace_ends_the_turn_until_it_is_cleared(server, models):
    script = models.always(lambda seen: write("a", "x" * 300_000) if seen.prompt == "go" else "Hi.")
    with create(server, model=script.model, context_tokens=2_000_000) as agent:
        outcome = agent.say("go")
        assert outcome["status"] == "limit"
        assert "1 MiB" in outcome["error"]
        assert agent.request("POST", "/messages", {"text": "more"}).status == 413
        agent.clear()
        assert agent.say("hello")["text"] == "Hi."


def test_the_same_failure_three_times_is_stuck_unless_something_was_changed(server, models):
    fail = call("exec", command="false")
    script = models.script(fail, fail, write("a"), fail, call("ls"), fail, fail, "Never.")
    with create(server, model=script.model) as agent:
        outcome = agent.say("go")
        assert (outcome["status"], outcome["totals"]["steps"]) == ("stuck", 7)


def test_denied_and_malformed_calls_are_answered_and_not_run(server, models):
    calls = [call("exec", command="touch a"), Call("write", '{"path": "b", "cont'), write("c")]
    script = models.script(calls, "Done.")
    with create(
        server, model=script.model, policy="deny", tools={"write": {"policy": "allow"}}
    ) as agent:
        agent.say("go")
        assert list(script.seen[0].tools) == ["write"]
        assert [r["failed"] for r in agent.of_type("tool_result")] == [True, True, False]
        assert files(agent) == ["c"]


def test_a_reply_that_could_not_be_read_back_is_not_stored(server, models):
    crowded = Call("stat", '{"path":[' + "0," * 1_000_000 + "0]}")
    script = models.script(Reply(calls=[crowded], usage=(1, 1)))
    with create(server, model=script.model) as agent:
        outcome = agent.say("go")
        assert outcome["status"] == "failed"
        assert "JSON values" in outcome["error"]
        assert agent.request("GET", "/events?limit=99").status == 200
        assert agent.of_type("reply") == []


def test_git_is_no_way_around_the_policy_of_exec(server, models):
    script = models.script(call("git", args=["init"]), "Done.")
    with create(server, model=script.model, tools={"exec": {"policy": "deny"}}) as agent:
        agent.say("go")
        assert "git" not in script.seen[0].tools
        assert "denies" in script.seen[-1].results[0].text


def test_calls_are_audited_without_their_arguments(server, models):
    calls = [write("a", "hush"), call("exec", command="exit 3 # hush"), call("read", path="b")]
    with create(server, model=models.script(calls, "Done.").model) as agent:
        agent.say("go")
        entries = server.get("/v1/audit", key_id=agent.id)["entries"][::-1]
        assert {entry["sandbox"] for entry in entries} == {agent.sandbox.id}
    assert [(e["operation"], e["result"], e["exit_code"]) for e in entries] == [
        ("toolkit.write", "ok", None),
        ("toolkit.exec", "ok", 3),
        ("toolkit.read", "failed", None),
    ]
    assert "hush" not in str(entries)


def test_a_stop_ends_a_transfer_that_the_sandbox_has_stalled(server, models):
    """As when a program there stops the guest's worker, which runs as its user."""
    begun, over = threading.Event(), threading.Event()

    def stall(connection):
        connection.sendall(frame("OK"))
        begun.set()
        over.wait()

    box = server.create()
    assert box.exec("true").code == 0
    with create(server, model=models.script("Done.").model, sandbox=box.id) as agent:
        with impostor(box, WRITE_FILE=stall), contextlib.ExitStack() as stack:
            stack.callback(over.set)
            agent.send("Look", attachments=[{"name": "a", "data": "YQ=="}])
            assert begun.wait(WAIT)
            assert agent.stop()["state"] == "idle"
        assert agent.outcome()["status"] == "stopped"
    box.delete()


def test_a_stop_ends_the_command_the_approval_and_the_queue(server, models):
    first = [call("exec", command="touch a; sleep 600"), write("b")]
    script = models.script(first, write("c"), "Done.")
    with create(server, model=script.model, tools={"write": {"policy": "ask"}}) as agent:
        agent.send("one")
        agent.send("two")
        agent.until("tool_started")
        eventually(lambda: files(agent) == ["a"])
        agent.stop()
        assert [end["status"] for end in agent.of_type("turn_ended")] == ["stopped"] * 2
        assert agent.sandbox.sh("pgrep -x sleep").code == 1

        agent.send("three")
        asked = agent.until("approval_asked").data["call"]
        assert agent.stop()["pending"] == []
        assert agent.request("POST", f"/approvals/{asked}", {"allow": True}).status == 404
        assert agent.say("four")["status"] == "completed"
        assert files(agent) == ["a"]


def test_a_models_failure_fails_only_that_turn(server, models):
    script = models.script(tries(Refusal(400, "no thanks"), "Done."))
    with create(server, model=script.model) as agent:
        outcome = agent.say("one")
        assert outcome["status"] == "failed"
        assert "no thanks" in outcome["error"]
        assert agent.say("two")["status"] == "completed"


def test_rewinding_and_branching_take_files_and_conversation_together(server, models):
    def obey(seen):
        if seen.messages[-1].role == "tool":
            return "Done."
        return [write(name) for name in seen.prompt.split()]

    script = models.always(obey)
    with create(server, model=script.model) as agent:
        agent.say("a")
        agent.say("b c")
        events = agent.events()
        after_a, after_b, after_c = (e.number for e in events if e.type == "tool_result")

        with agent.branch(after_b) as between:  # which stands for before both
            assert files(between) == ["a"]
        branch = agent.branch(after_c, name="twig")
        agent.rewind(after_a)
        assert files(agent) == ["a"]
        assert [c["path"] for c in agent.say("d")["result"]["changes"]] == ["a", "d"]
        assert "b c" not in str(script.seen[-1].messages)
        assert agent.request("POST", "/rewind", {"event": after_c}).status == 400
        assert agent.request("POST", "/rewind", {"event": 10**6}).status == 400
        agent.rewind(1)
        assert [c["path"] for c in agent.say("e")["result"]["changes"]] == ["e"]
    with branch:  # it outlives its origin, checkpoints and all
        assert [c["path"] for c in branch.say("f")["result"]["changes"]] == ["a", "b", "c", "f"]
        branch.rewind(after_a)
        assert files(branch) == ["a"]


def test_a_deleted_sandbox_fails_the_turn_and_a_rewind_brings_it_back(server, models):
    script = models.script(write("a"), "Done.", call("ls"), "Done.")
    with create(server, model=script.model) as agent:
        agent.say("one")
        last = agent.describe()["events"]
        agent.sandbox.delete()
        outcome = agent.say("two")
        assert outcome["status"] == "failed"
        assert "deleted" in outcome["error"]
        agent.rewind(last)
        assert agent.say("three")["status"] == "completed"
        assert files(agent) == ["a"]


def test_only_a_sandbox_of_its_own_goes_with_it(server, models):
    model = models.script(write("a"), "Done.").model
    mine = server.create(name="shared-name")
    with create(server, model=model, name="shared-name") as namesake:
        namesake.say("go")
        assert namesake.sandbox.id != mine.id
    assert mine.sh("ls").text == ""
    with create(server, model=model, sandbox="shared-name") as borrower:
        borrower.say("go")
    assert mine.read("a") == b"x\n"
    mine.delete()


def test_a_want_of_capacity_is_waited_out(server, models):
    small, script = server.tenant("small"), models.script(write("a"), "Done.")
    hog = small.create()
    with create(small, model=script.model) as agent:
        agent.send("go")
        assert "limit of 1" in agent.until("retrying").data["why"]
        hog.delete()
        assert agent.outcome()["status"] == "completed"


def test_a_want_of_capacity_that_lasts_is_reported_as_that(start_server, models):
    full = start_server({"max_instances": 1, "agents": {"capacity_wait_s": 0}}, models.env)
    full.create()
    script = models.always("Done.")
    with create(full, model=script.model) as agent:
        outcome = agent.say("go")
        assert (outcome["status"], outcome["code"]) == ("failed", "capacity_exceeded")
        assert script.seen == []


def test_a_tenant_has_only_so_many_agents_and_so_many_at_work(server, models):
    model = models.always(call("ls")).model
    with contextlib.ExitStack() as stack:
        agents = [stack.enter_context(create(server, model=model, policy="ask")) for _ in range(3)]
        assert server.request("POST", "/v1/agents", {"model": model}).status == 409
        agents[0].send("go")
        agents[1].send("go")
        assert agents[2].request("POST", "/messages", {"text": "go"}).status == 503
        agents[0].stop()
        agents[2].send("go")
