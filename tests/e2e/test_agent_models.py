"""What agents send to models, and what they make of the answers, in each protocol."""

import base64
import contextlib
import json

import pytest

from agenting import create
from harness import Server
from scripted import KEY, PROTOCOLS, Call, Gate, Refusal, Reply, Scripted, call, tries

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
PICTURE = ("image/png", base64.b64encode(PNG).decode())
LOOK = call("ls", path="/")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture(scope="module")
def models():
    with Scripted() as models:
        yield models


@pytest.fixture(scope="module")
def server(models):
    with contextlib.closing(Server(env=models.env)) as server:
        yield server.start()


@pytest.fixture
def agent_of(server):
    with contextlib.ExitStack() as stack:
        yield lambda script, **spec: stack.enter_context(create(server, model=script.model, **spec))


def attached(name, data, **more):
    return {"name": name, "data": base64.b64encode(data).decode(), **more}


def answer(agent, text="go", **fields):
    outcome = agent.say(text, **fields)
    assert outcome["status"] == "completed", outcome
    return outcome["text"]


def failure(agent, text="go"):
    outcome = agent.say(text)
    assert outcome["status"] == "failed", outcome
    return json.dumps(outcome["error"])


# ---- Protocols.


@each_protocol
@pytest.mark.parametrize("whole", [False, True], ids=["streamed", "whole"])
def test_calls_and_results(models, agent_of, protocol, whole):
    content = 'é → 😀 "quoted" \\ \n'
    calls = [call("write", path="a.txt", content=content), call("read", path="missing")]
    script = models.script(
        Reply("Writing.", calls, usage=(100, 20, 60), whole=whole),
        Reply("Done → 😀", usage=(200, 5), whole=whole),
        protocol=protocol,
    )
    agent = agent_of(script, system="Be brief.")
    assert answer(agent) == "Done → 😀"
    assert agent.sandbox.sh("cat a.txt").text == content
    last = script.seen[-1]
    assert "Be brief." in last.system
    assert "path" in last.tools["read"]["schema"]["properties"]
    assert last.of("assistant")[0].calls[0].arguments == calls[0].arguments
    failed = [r.failed or r.text.startswith("Failed: ") for r in last.results]
    assert failed == [False, True]
    usage = agent.of_type("reply")[0]["usage"]
    assert usage == {"input_tokens": 100, "output_tokens": 20, "cached_tokens": 60}


@each_protocol
def test_text_streams_before_the_reply_ends(models, agent_of, protocol):
    gate = Gate()
    agent = agent_of(models.script(Reply("Let me think.", gate=gate), protocol=protocol))
    agent.send("go")
    assert "Let me think.".startswith(agent.until("text").data["text"])
    gate.open()
    assert agent.outcome()["text"] == "Let me think."
    assert "".join(e["text"] for e in agent.of_type("text")) == "Let me think."


def test_a_conversation_changes_model_and_thinking_stays_with_its_own(models, agent_of):
    def step(seen):
        return "Done." if seen.results else Reply(calls=[LOOK], thinking=seen.protocol)

    script = models.always(step)
    agent = agent_of(script)
    for protocol in ["anthropic", "workers", "openai", "anthropic"]:
        assert answer(agent, model=script.on(protocol)) == "Done."
        thoughts = {t for m in script.seen[-1].messages for t in m.thinking}
        assert thoughts == {protocol} - {"workers"}
    assert len(script.seen[-1].of("tool")) == 4
    assert not agent.of_type("retrying")


def test_anthropic_is_asked_to_cache_a_prefix_that_does_not_change(models, agent_of):
    script = models.script(LOOK, LOOK, "Done.", protocol="anthropic")
    answer(agent_of(script))
    _, before, after = script.seen
    assert "cache_control" in after.body["system"][-1]
    marked = ["cache_control" in m["content"][-1] for m in after.body["messages"]]
    assert marked == [False, False, True, False, True]
    assert (after.system, after.tools) == (before.system, before.tools)
    assert after.messages[:3] == before.messages


@each_protocol
def test_unsound_calls_are_answered_and_not_run(models, agent_of, protocol):
    cut = Call("exec", '{"command": "touch made')
    script = models.script(
        [Call("ls", {"path": "/"}, "same"), Call("no such/tool", {}, "other")],
        Reply(calls=[Call(cut.name, cut.arguments, "same")], truncated=True),
        "Sorry.",
        protocol=protocol,
    )
    agent = agent_of(script)
    assert answer(agent) == "Sorry."
    results = agent.of_type("tool_result")
    assert [r["failed"] for r in results] == [False, True, True]
    assert len({r["call"] for r in results}) == 3


@each_protocol
def test_an_empty_reply_does_not_spoil_the_conversation(models, agent_of, protocol):
    agent = agent_of(models.always(tries(" ", "Here."), protocol=protocol))
    agent.say("go")
    assert answer(agent) == "Here."


# ---- Failures.


@pytest.mark.parametrize(
    ("protocol", "cut"), [("openai", "end"), ("anthropic", "error"), ("workers", "drop")]
)
def test_a_broken_stream_is_asked_for_again(models, agent_of, protocol, cut):
    broken = Reply("Half a", [LOOK], cut=cut)
    agent = agent_of(models.script(tries(broken, Refusal(529), "Whole."), protocol=protocol))
    assert answer(agent) == "Whole."
    assert len(agent.of_type("retrying")) == 2
    assert not agent.of_type("tool_started")
    (reply,), totals = agent.of_type("reply"), agent.describe()["totals"]
    assert totals["input_tokens"] > reply["usage"]["input_tokens"]
    assert totals["output_tokens"] > reply["usage"]["output_tokens"]


def test_last_words_that_were_cut_off_complete_nothing(models, agent_of):
    agent = agent_of(models.script(Reply("I have", truncated=True), "Finished."))
    outcome = agent.say("go")
    assert (outcome["status"], outcome["text"]) == ("limit", "I have")
    assert answer(agent, "go on") == "Finished."


@each_protocol
def test_refusals_fail_the_turn_and_the_next_goes_on(models, agent_of, protocol):
    refusals = [Refusal(401, f"{KEY} is wrong"), *[Refusal(503, "busy")] * 5]
    script = models.always(tries(*refusals, f"It is {KEY}."), protocol=protocol)
    agent = agent_of(script)
    assert "HTTP 401" in failure(agent, "one")
    assert "busy (tried 5 times)" in failure(agent, "two")
    assert answer(agent, "three") == f"It is {'*' * len(KEY)}."
    assert script.seen[-1].prompt.split() == ["one", "two", "three"]
    assert KEY not in repr(agent.events()) + "".join(e["text"] for e in agent.of_type("text"))


def test_a_model_is_asked_for_no_more_than_it_takes(models, agent_of):
    def step(seen):
        if "stream_options" in seen.body:
            return Refusal(422, "stream_options: Extra inputs are not permitted")
        if "max_tokens" in seen.body:
            return Refusal(400, "Unsupported parameter. Use 'max_completion_tokens' instead.")
        if seen.body["max_completion_tokens"] > 4096:
            return Refusal(400, "max_completion_tokens is too large")
        if any(m.images for m in seen.messages):
            return Refusal(400, "This model does not support image input")
        return "Done." if seen.results else LOOK

    script = models.always(step)
    agent = agent_of(script)
    assert answer(agent, attachments=[attached("a.png", PNG)]) == "Done."
    assert "cannot be shown" in script.seen[-1].prompt
    assert sum(bool(seen.results) for seen in script.seen) == 1
    assert any("image input" in e["why"] for e in agent.of_type("retrying"))


def test_thinking_that_is_refused_is_left_out(models, agent_of):
    def second(seen):
        thought = seen.of("assistant")[0].thinking
        return Refusal(400, "Invalid `signature` in `thinking` block") if thought else "Done."

    script = models.script(Reply(calls=[LOOK], thinking="Hm."), second, protocol="anthropic")
    assert answer(agent_of(script)) == "Done."
    assert len(script.seen) == 3


# ---- History.


@each_protocol
def test_calls_left_by_a_stop_get_results(models, agent_of, protocol):
    script = models.script([call("exec", command="sleep 600"), LOOK], "Fine.", protocol=protocol)
    agent = agent_of(script)
    agent.send("go")
    agent.until("tool_started")
    agent.stop()
    assert answer(agent, "never mind") == "Fine."
    assert len(script.seen[-1].results) == 2
    assert script.seen[-1].prompt == "never mind"


def test_rewinds_and_clears_change_what_the_model_sees(models, agent_of):
    script = models.always(lambda seen: " ".join(m.text for m in seen.of("user")))
    agent = agent_of(script)
    answer(agent, "a")
    after_a = agent.events()[-1].number
    assert answer(agent, "b") == "a b"
    agent.rewind(after_a)
    assert answer(agent, "c") == "a c"
    agent.clear()
    assert answer(agent, "d") == "d"


def chatter(steps):
    """Each is about 1,500 tokens."""
    return [Reply(f"Step {n}. " + "word " * 1200, [LOOK]) for n in range(steps)]


def test_history_is_compacted_to_fit(models, agent_of):
    script = models.script(*chatter(24), "Done.", "Again.", window=24_000)
    agent = agent_of(script, context_tokens=24_000)
    assert answer(agent, "the task", attachments=[attached("a.png", PNG)]) == "Done."
    assert len(script.seen) == 25
    last = script.seen[-1]
    summary = agent.of_type("compacted")[-1]["summary"]
    assert summary in last.prompt
    assert "You called ls" in summary
    assert "the task" in last.prompt
    assert last.messages[0].images == [PICTURE]
    assert last.of("assistant")[-1].text.startswith("Step 23.")


@each_protocol
def test_history_is_compacted_when_the_provider_says_so(models, agent_of, protocol):
    steps = chatter(12)
    script = models.always(
        lambda seen: steps.pop(0) if steps else "Done.", protocol=protocol, window=14_000
    )
    agent = agent_of(script)
    assert answer(agent, "the task") == "Done."
    assert agent.of_type("compacted")
    assert "the task" in script.seen[-1].prompt


def test_a_message_too_long_for_the_model_fails_only_its_turn(models, agent_of):
    agent = agent_of(models.always("Fine.", window=14_000))
    assert "context" in failure(agent, "word " * 20_000)
    assert answer(agent, "shorter") == "Fine."


# ---- Attachments.


@each_protocol
def test_attachments_reach_the_model_and_the_sandbox(models, agent_of, protocol):
    files = {
        "mock up $(x).jpg": PNG,
        "notes.md": "Use → teal.".encode(),
        "a.png": b"\0\1",
        "e": b"",
    }
    script = models.script(
        call("exec", command="cp /tmp/attached/1/mock* /tmp/shot.png"),
        [call("read", path="/tmp/shot.png"), LOOK],
        "Seen.",
        protocol=protocol,
    )
    agent = agent_of(script)
    assert answer(agent, attachments=[attached(*file) for file in files.items()]) == "Seen."
    first = script.seen[0].messages[0]
    assert first.images == [PICTURE]
    assert "Use → teal." in first.text
    for name, data in files.items():
        assert f"/tmp/attached/1/{name}" in first.text
        assert agent.sandbox.exec("cat", f"/tmp/attached/1/{name}").stdout == data
    assert [i for m in script.seen[-1].messages for i in m.images] == [PICTURE, PICTURE]
    assert agent.diff() == ""


def test_bad_attachments_are_refused(models, agent_of):
    agent = agent_of(models.script())
    names = ["", ".", "..", "../a", "/a", "a\nb", "a\0b", "n" * 256, 7]
    cases = [
        *(([attached(name, b"x")], 400, "name") for name in names),
        ({}, 400, "list"),
        (["a"], 400, "object"),
        ([{"name": "a"}], 400, "data"),
        ([{"name": "a", "data": "*"}], 400, "base64"),
        ([attached("a", b"", size=1)], 400, "size"),
        ([attached("a", b"", media_type="png")], 400, "media_type"),
        ([attached("a", b"")] * 2, 400, "two attachments"),
        ([attached(str(n), b"") for n in range(17)], 413, "16 attachments"),
        ([attached("a", bytes(16 << 20)), attached("b", b"x")], 413, "16 MiB"),
    ]
    for attachments, status, word in cases:
        response = agent.request("POST", "/messages", {"text": "go", "attachments": attachments})
        assert response.status == status, response
        assert word in json.dumps(response.json())
    assert not agent.events()
