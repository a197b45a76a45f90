"""The providers' protocols, against a scripted server."""

import json

import pytest

from repairing import KEY, MODELS, Raw, ScriptedModel, Truncated, example, fixed, patch, repair

GOOD = patch(fixed("stock-badge"))
SOON = {"Retry-After": "0.01"}


@pytest.fixture
def task(tmp_path):
    return example("stock-badge", tmp_path)


@pytest.mark.parametrize(
    ("provider", "header", "value", "name"),
    [
        ("openai", "Authorization", f"Bearer {KEY}", "some/m:1"),
        ("anthropic", "x-api-key", KEY, "m"),
        ("workers", "Authorization", f"Bearer {KEY}", None),
    ],
)
def test_requests_are_made_and_retried(bothy, task, provider, header, value, name):
    with ScriptedModel(Raw(429, "", SOON), Raw(529, "", SOON), GOOD) as model:
        report = repair(bothy, task, "--model", MODELS[provider], code=0, env=model.env)
    assert len(report["attempts"]) == 1
    _, headers, body = model.requests[2]
    assert (headers[header], body.get("model")) == (value, name)
    assert ("anthropic-version" in headers) == (provider == "anthropic")
    assert ("max_tokens" in body) == (provider != "openai")
    for part in ("never fewer than 0", "LOW_STOCK = 5", "badge(12, 4)", '"available": 8'):
        assert part in model.prompts[2]


def test_a_local_server_needs_no_key(bothy, task):
    with ScriptedModel(GOOD) as model:
        repair(bothy, task, code=0, env={**model.env, "OPENAI_API_KEY": None})
    assert "Authorization" not in model.requests[0][1]


def test_workers_ai_may_parse_the_reply_itself(bothy, task):
    with ScriptedModel(json.loads(GOOD)) as model:
        repair(bothy, task, "--model", MODELS["workers"], code=0, env=model.env)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_reason_for_refusing_a_reply_goes_to_the_next_attempt(bothy, task, provider):
    replies = {
        "no JSON object": "Sorry.",
        "repair.yaml is not a patchable": patch({"repair.yaml": ""}),
        "truncated": Truncated(GOOD[:50]),
        "larger than 4 MiB": "x" * (5 << 20),
    }
    with ScriptedModel(*replies.values(), GOOD) as model:
        flags = ("--attempts", 5, "--model", MODELS[provider])
        report = repair(bothy, task, *flags, code=0, env=model.env)
    for n, reason in enumerate(replies):
        assert report["attempts"][n]["verdict"] == "invalid"
        assert reason in report["attempts"][n]["reason"]
        assert reason not in model.prompts[n]
        assert reason in model.prompts[n + 1]


@pytest.mark.parametrize(
    ("answer", "tries", "message"),
    [
        (Raw(401, {"error": {"message": f"bad key {KEY}"}}), 1, "HTTP 401: bad key ***"),
        (Raw(429, {"error": {"type": "insufficient_quota", "message": "pay"}}), 1, "pay"),
        (Raw(429, {"errors": [{"code": 3036, "message": "used up"}]}), 1, "used up"),
        (Raw(429, "", {"Retry-After": 3600}), 1, "would pass the time limit"),
        (Raw(429, "", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), 1, "would pass"),
        (Raw(503, "down", SOON), 5, "tried 5 times"),
        (Raw(307, "", {"Location": "/elsewhere"}), 1, "not followed"),
        (Raw(200, "<html>"), 1, "no reply in the provider's format"),
    ],
)
def test_a_failing_provider_is_an_error(bothy, task, answer, tries, message):
    with ScriptedModel(*[answer] * 9) as model:
        done = bothy("repair", task, "--json", env=model.env)
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"], len(model.requests)) == (3, "error", tries)
    assert message in report["message"]
    assert KEY not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("model_id", "env", "message"),
    [
        ("gpt-5", {}, "not a model id"),
        ("openai/", {}, "not a model id"),
        ("@cf/../../user", {}, "not a model id"),
        ("anthropic/m", {"ANTHROPIC_API_KEY": None}, "needs ANTHROPIC_API_KEY"),
        ("@hf/a/b", {"CLOUDFLARE_ACCOUNT_ID": ""}, "needs CLOUDFLARE_ACCOUNT_ID"),
        ("@cf/a/b", {"CLOUDFLARE_API_TOKEN": None}, "needs CLOUDFLARE_API_TOKEN"),
        ("openai/m", {"OPENAI_API_KEY": "a\r\nX: y"}, "OPENAI_API_KEY must be one word"),
        ("openai/m", {"OPENAI_BASE_URL": "no-scheme"}, "OPENAI_BASE_URL must be"),
    ],
)
def test_a_bad_model_fails_before_anything_starts(bothy, task, model_id, env, message):
    with ScriptedModel() as model:
        done = bothy("repair", task, "--model", model_id, env={**model.env, **env})
    assert (done.returncode, done.stdout, model.requests) == (2, "", [])
    assert message in done.stderr
    assert "baseline" not in done.stderr
