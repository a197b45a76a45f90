"""The model gateway and its budgets, called from inside sandboxes."""

import contextlib
import json
import random
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from apping import APP, furnish, visit
from harness import Response, Server, eventually
from provider import Provider, cap_of, equip

SECRET = "sk-real-0123456789abcdef"
MESSAGES, COUNT = "ANTHROPIC/v1/messages", "ANTHROPIC/v1/messages/count_tokens"
CHAT, RESPONSES = "OPENAI/chat/completions", "OPENAI/responses"
METERED = (MESSAGES, CHAT, RESPONSES)
USAGE = {"input": 7, "output": 5, "cache_read": 3, "cache_write": 2, "unmetered": 0}
SPENT = {"type": "error", "error": {"type": "insufficient_quota", "message": "budget spent"}}

# Posts standard input to $2 below the base URL of provider $1.
CURL = r"""url=$1_BASE_URL key=$1_API_KEY
exec curl -sSNi -H Expect: -H "Authorization: Bearer ${!key}" -H 'Content-Type: application/json' \
    --data-binary @request-$3 "${!url}$2" "${@:4}"
"""


def settings(provider, **more):
    def service(kind, **fields):
        listed = {"models": ["m", "family-*"], "tenants": "*"}
        return {"kind": kind, "upstream": provider.url, "secret": SECRET, **listed, **fields}

    return {
        "network": {"authorities": [str(provider.authority)]},
        "services": {
            "claude": service("anthropic"),
            "gpt": service("openai"),
            "strict": service("openai", strict=True, models={"m": 100}),
            "down": service("openai", upstream=f"http://{provider.server_name}:1"),
        },
        **more,
    }


@pytest.fixture(scope="module")
def provider(seclusion):
    if not seclusion:
        pytest.skip("needs root")
    with seclusion.http(Provider, "models.test", tls=True) as server:
        server.authority = seclusion.authority
        yield equip(server)


@pytest.fixture(scope="module")
def gateway(provider):
    tenants = {"small": {"model_tokens": 1000}}
    with contextlib.closing(Server(settings(provider, tenants=tenants))) as server:
        yield server.start()


def granted(server, tokens=None, **fields):
    budget = {} if tokens is None else {"budget": {"tokens": tokens}}
    return server.create(**{"services": ["claude", "gpt"], "network": "none", **budget, **fields})


@pytest.fixture(scope="module")
def box(gateway):
    return granted(gateway)


def ask(script=None, **fields):
    return {"model": "m", **fields, **({"metadata": {"script": script}} if script else {})}


def size(body):
    return len(json.dumps(body))


def curl(box, route, body, *options):
    name = random.SystemRandom().randbytes(8).hex()
    box.write(f"request-{name}", body if isinstance(body, str) else json.dumps(body))
    provider, _, path = route.partition("/")
    return ["bash", "-c", CURL, "-", provider, f"/{path}", name, *options]


def call(box, route, body, *options):
    """The Response, with `whole` for whether it came to its end."""
    result = box.exec(*curl(box, route, body, *options))
    head, _, rest = result.stdout.partition(b"\r\n\r\n")
    assert head, result
    status, *lines = head.decode().split("\r\n")
    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
    response = Response(int(status.split()[1]), headers, rest)
    response.whole = result.code == 0
    return response


def begin(box, route, body):
    """Starts a stream, and returns once the sandbox has its first event."""
    script = 'echo $$ >pid; exec "$@" >answer'
    box.post("/processes", argv=["sh", "-c", script, "-", *curl(box, route, body)])
    eventually(lambda: box.exec("grep", "-q", "^data:", "answer").code == 0)


def budget(box):
    return box.server.get(f"{box.path}/budget")


def put_run(server, name, tokens):
    response = server.request("PUT", f"/v1/budget/runs/{name}", {"tokens": tokens})
    assert response.status == 200, response
    return response.json()


FUNCTION, SEARCH = {"type": "function", "name": "f"}, {"type": "web_search"}
CLEAR = {"edits": [{"type": "clear_thinking_20251015"}]}


def thinking(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


def lite(*tools):
    return [{"type": "additional_tools", "tools": list(tools)}]


def namespace(*tools):
    return {"type": "namespace", "name": "n", "tools": list(tools)}


def saying(*parts):
    return [{"role": "user", "content": list(parts)}]


# A route, what is asked, and what is different about what is sent.
REWRITTEN = [
    (MESSAGES, {"max_tokens": 128000, "novel": {"a": [0.1, "é\0"]}}, {"max_tokens": 32000}),
    (MESSAGES, {"model": "family-2"}, {"max_tokens": 32000}),
    (MESSAGES, {"max_tokens": 0}, {}),
    (MESSAGES, {"max_tokens": 9, "fallbacks": [{"model": "other"}]}, {"fallbacks": None}),
    (MESSAGES, {"max_tokens": 9, "tools": [{"name": "a"}, {"type": "bash_20250124"}]}, {}),
    (MESSAGES, {"max_tokens": 9, "mcp_servers": [], "context_management": CLEAR}, {}),
    (
        MESSAGES,
        {"max_tokens": 9, "messages": saying({"type": "tool_use", "input": {"file_id": 1}})},
        {},
    ),
    (
        MESSAGES,
        {"max_tokens": 64000, "thinking": thinking(63999)},
        {"max_tokens": 32000, "thinking": thinking(31999)},
    ),
    (
        MESSAGES,
        {"max_tokens": 500, "thinking": thinking(2000), "context_management": CLEAR},
        {"thinking": {"type": "disabled"}, "context_management": {"edits": []}},
    ),
    (COUNT, {}, {}),
    (CHAT, {}, {"max_completion_tokens": 32000}),
    (CHAT, {"max_tokens": 50000, "n": 4}, {"max_tokens": 8000}),
    (CHAT, {"max_tokens": 9, "max_completion_tokens": 99999}, {"max_completion_tokens": 9}),
    (CHAT, {"max_tokens": 9, "stream": True}, {"stream_options": {"include_usage": True}}),
    (RESPONSES, {"background": False}, {"max_output_tokens": 32000}),
    (RESPONSES, {"max_output_tokens": 20, "tools": [SEARCH, FUNCTION]}, {"tools": [FUNCTION]}),
    (
        RESPONSES,
        {"max_output_tokens": 20, "input": lite(namespace(SEARCH, FUNCTION), namespace(SEARCH))},
        {"input": lite(namespace(FUNCTION))},
    ),
]


def test_requests_are_bounded_and_otherwise_left_alone(box, provider):
    for route, asked, changes in REWRITTEN:
        assert call(box, route, ask(**asked)).status == 200, asked
        wanted = {k: v for k, v in ask(**{**asked, **changes}).items() if v is not None}
        assert provider.seen[-1].body == wanted


URL = "https://elsewhere.test/a"
HOSTED_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
FETCHED = {"type": "image", "source": {"type": "url", "url": URL}}
ADDED = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": HOSTED_SEARCH}}
REFUSED = [
    (MESSAGES, ask(model="other"), "these are: m, family-*"),
    (COUNT, ask(model="other"), "not allowed"),
    (MESSAGES, ask(model="m\0x"), "model must be"),
    (MESSAGES, '{"model": "other", "m\\u006fdel": "m"}', "duplicate"),
    (RESPONSES, '{"model": "m", "tools": [{"type": "mcp", "type": "function"}]}', "duplicate"),
    (CHAT, ask(Model="other"), "lower case"),
    (CHAT, "[]", "object"),
    (CHAT, "{", "JSON"),
    (CHAT, ask(messages=[0] * 500001), "500000 JSON values"),
    *((CHAT, ask(max_tokens=bad), "whole number") for bad in (0, -1, "9", 1e9)),
    (CHAT, ask(n=129), "n must be"),
    (CHAT, ask(stream="yes"), "stream"),
    (CHAT, ask(web_search_options={}), "web_search_options"),
    (CHAT, ask(messages=saying({"type": "image_url", "image_url": {"url": URL}})), "image"),
    (CHAT, ask(messages=saying({"type": "file", "file": {"file_id": "f"}})), "file_id"),
    (MESSAGES, ask(tools=[HOSTED_SEARCH]), "web_search_20250305"),
    (MESSAGES, ask(tools=[{"type": "bash_code_execution_1"}]), "tool type"),
    (MESSAGES, ask(messages=saying(ADDED)), "web_search_20250305"),
    (MESSAGES, ask(mcp_servers=[{"url": URL}]), "mcp_servers"),
    (MESSAGES, ask(container="c"), "container"),
    (MESSAGES, ask(context_management={"edits": [{"type": "compact_20260112"}]}), "compaction"),
    (COUNT, ask(messages=saying({"type": "tool_result", "content": [FETCHED]})), "URL"),
    (RESPONSES, ask(tools=[{"type": "not_invented_yet"}]), "not_invented_yet"),
    (RESPONSES, ask(tools=[{"type": "shell", "environment": {"type": "container_auto"}}]), "shell"),
    (RESPONSES, ask(tools=[{"type": "tool_search"}]), "tool_search"),
    (RESPONSES, ask(tools={"type": "mcp"}), "array"),
    (RESPONSES, ask(input=lite(namespace({"type": "mcp"}))), "mcp"),
    (RESPONSES, ask(tool_choice={"type": "image_generation"}), "image_generation"),
    (RESPONSES, ask(input=[{"id": "msg_1"}]), "stored item"),
    (RESPONSES, ask(input=saying({"type": "input_file", "file_url": URL})), "file_url"),
    *(
        (RESPONSES, ask(**{name: True}), name)
        for name in ("background", "prompt", "conversation", "previous_response_id")
    ),
]


def test_refusals_say_why_in_the_providers_form(box, provider):
    before = len(provider.seen), budget(box)
    for route, body, why in REFUSED:
        response = call(box, route, body)
        assert response.status == 400, body
        error = response.json()["error"]
        assert (why in error["message"], error["type"]) == (True, "invalid_request_error"), error
        assert ("type" in response.json(), "code" not in error) == (route in (MESSAGES, COUNT),) * 2
    for route in (f"{MESSAGES}/batches", "ANTHROPIC/v1/chat/completions", "OPENAI/files"):
        assert call(box, route, ask()).status == 404
    assert call(box, RESPONSES, ask(), "-XGET").status == 404
    assert call(box, CHAT, "{}", "-HContent-Length: 33554433").status == 413
    assert (len(provider.seen), budget(box)) == before


def test_strict_refuses_a_missing_or_larger_cap(gateway):
    box = granted(gateway, services=["strict"])
    caps = ({}, {"max_tokens": 101}, {"max_tokens": 51, "n": 2}, {"max_tokens": 100})
    assert [call(box, CHAT, ask(**cap)).status for cap in caps] == [400, 400, 400, 200]


def test_the_key_goes_out_and_never_comes_in(box, provider):
    extra = ["-Hanthropic-beta: b", "-Hanthropic-version: v", "-Hanthropic-workspace-id: w"]
    echo = ask({"status": 401, "text": f"bad key {SECRET}"})
    response = call(box, f"{MESSAGES}?beta=true", echo, *extra)
    path, headers, _ = provider.seen[-1]
    names = ("x-api-key", "authorization", *(each[2:].split(":")[0] for each in extra))
    assert [headers[name] for name in names] == [SECRET, None, "b", "v", None]
    assert (path, response.status) == ("/v1/messages?beta=true", 401)
    call(box, CHAT, ask())
    assert provider.seen[-1].headers.get_all("authorization") == [f"Bearer {SECRET}"]
    wanted = {"operation": "model.call", "sandbox": box.id}
    eventually(lambda: "'ok'" in str(box.server.get("/v1/audit", limit=1, **wanted)))
    audit = box.server.get("/v1/audit", **wanted)["entries"]
    assert (audit[0]["result"], audit[0]["detail"]) == ("ok", "gpt m: 17 tokens")
    assert SECRET not in str([response.body, box.exec("env").text, audit, box.server.log])


def test_a_sandbox_without_the_grant_gets_nothing(gateway, box, provider):
    env = {name: box.sh(f"echo -n ${name}").text for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY")}
    before = len(provider.seen)
    response = call(gateway.create(env=env), CHAT, ask())
    assert (response.json()["error"]["code"], len(provider.seen)) == ("forbidden", before)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", METERED)
def test_the_providers_count_is_charged(gateway, route, stream):
    box = granted(gateway, 100000)
    response = call(box, route, ask(stream=stream))
    assert (response.status, response.whole) == (200, True)
    assert (b'usage": {' in response.body) == (route != CHAT or not stream)
    call(box, COUNT, ask())
    spent = {"spent": 17, "reserved": 0, "left": 99983, "calls": 1, "resets_at": None}
    assert budget(box) == {"tokens": 100000, "usage": USAGE, **spent}


def test_what_is_not_counted_is_charged_in_full_and_what_was_not_done_is_free(gateway):
    def charged(route, body, **fields):
        box = granted(gateway, **fields)
        response = call(box, route, body)
        assert budget(box)["reserved"] == 0
        return response.status, response.whole, budget(box)["spent"]

    cut, quiet = ask({"cut": 1}, stream=True, max_tokens=50), ask({"quiet": 1}, max_tokens=50)
    assert charged(CHAT, cut) == (200, False, size(cut) + 50)
    assert charged(MESSAGES, cut) == (200, False, 12 + 50)  # its first event counts the input
    assert charged(CHAT, quiet) == (200, True, size(quiet) + 50)
    assert charged(MESSAGES, ask({"status": 529})) == (529, True, 0)
    assert charged(CHAT, ask(), services=["down"]) == (502, True, 0)


def test_a_client_that_leaves_is_charged(gateway, provider):
    box, body = granted(gateway), ask({"gate": "left"}, stream=True, max_tokens=50)
    begin(box, CHAT, body)
    assert budget(box)["reserved"] == size(body) + 50
    box.sh("kill $(cat pid)")
    eventually(lambda: budget(box)["spent"] == size(body) + 50)
    provider.gates["left"].set()


def test_the_cap_shrinks_to_what_is_left_and_a_top_up_revives(gateway, provider):
    box, body = granted(gateway, 1000), ask({"greedy": 1})
    assert call(box, MESSAGES, body).status == 200
    assert cap_of(provider.seen[-1].body) == 1000 - size(body)
    for route in METERED:
        refused = call(box, route, body)
        assert (refused.status, refused.json()) == (429, SPENT)
        assert refused.headers["x-should-retry"] == "false"
        assert "the sandbox has" in refused.headers["x-bothy-budget"]
    assert box.post("/budget/top-up", tokens=500)["tokens"] == 1500
    assert call(box, RESPONSES, body).status == 200


def test_a_picture_is_not_reserved_for_by_its_bytes(gateway):
    picture = {"type": "image", "source": {"type": "base64", "data": "A" * 500000}}
    box = granted(gateway, 10000)
    assert call(box, MESSAGES, ask(messages=saying(picture))).status == 200
    assert call(box, MESSAGES, ask(messages=saying({**picture, "type": "document"}))).status == 429


def test_a_document_may_cost_anything_so_it_holds_all_that_is_left(gateway, provider):
    box, pdf = granted(gateway, 90000), {"type": "input_file", "file_data": "JVBERi0="}
    script = {"gate": "pdf", "usage": [95000, 5, 0, 0]}
    begin(box, RESPONSES, ask(script, input=saying(pdf), stream=True))
    assert budget(box)["left"] == 0
    provider.gates["pdf"].set()
    assert (call(box, CHAT, ask()).json(), budget(box)["spent"]) == (SPENT, 95005)


@pytest.mark.heavy
def test_a_deployed_app_calls_models_on_its_sandboxs_budget(gateway):
    dev = furnish(granted(gateway, 100_000))
    post = f"curl -s -d '{json.dumps(ask())}' $ANTHROPIC_BASE_URL/v1/messages >version"
    app = {**APP, "command": f"{post}; {APP['command']}", "sandbox": dev.id, "name": "asks"}
    assert gateway.request("POST", "/v1/deploys", app).status == 200
    assert b"output_tokens" in visit(gateway, "http://asks.localhost").body
    assert budget(dev)["usage"] == USAGE
    assert gateway.request("DELETE", "/v1/deploys/asks").status == 204


def test_one_sandboxs_calls_take_only_so_much_memory(gateway, box, provider):
    hog, crowded = granted(gateway), [[]] * 200000
    for _ in range(2):
        hog.sh("rm -f answer")
        begin(hog, CHAT, ask({"gate": "memory"}, stream=True, messages=crowded))
    refused = call(hog, CHAT, ask(messages=crowded))
    assert (refused.status, refused.json()["error"]["code"]) == (429, "too_many_calls")
    assert call(box, CHAT, ask(messages=crowded)).status == 200
    provider.gates["memory"].set()
    eventually(lambda: call(hog, CHAT, ask(messages=crowded)).status == 200)


def test_bad_settings_stop_the_server(bothy):
    for wrong, why in [
        ({"services": {"a": {"kind": "openai"}}}, "models must list"),
        ({"services": {"a": {"kind": "anthropic", "models": ["a*b"]}}}, "only at its end"),
        ({"budgets": {"period": "week"}}, "month, day or forever"),
        ({"tenants": {"a": {"model_tokens": -1}}}, "model_tokens must be"),
    ]:
        (bothy.home / "settings.yaml").write_text(json.dumps(wrong))
        result = bothy("serve", "--config", "settings.yaml", "--data-dir", "data")
        assert (result.returncode, why in result.stderr) == (2, True), result


@pytest.mark.parametrize("tokens", [None, 1000])
def test_forks_share_a_budget_unless_given_their_own(gateway, tokens):
    put_run(gateway, "family", None)
    parent = granted(gateway, tokens)
    child = parent.fork(run="family")
    early = parent.checkpoint()
    kin = [parent, child, child.fork(), gateway.create(**{"from": early})]
    for each in kin:
        assert call(each, CHAT, ask()).status == 200
    child.restore(early)
    parent.delete()
    assert {(budget(each)["tokens"], budget(each)["spent"]) for each in kin[1:]} == {(tokens, 68)}
    assert [gateway.get(each.path)["run"] for each in kin[1:]] == ["family", "family", None]
    assert budget(child.fork(budget={"tokens": 5}))["left"] == 5


def test_runs_are_a_tenants_own_and_fail_closed(gateway):
    one, two = gateway.tenant("one"), gateway.tenant("two")
    for name in ("b", "a", "c"):
        put_run(one, name, 0)
    page = one.get("/v1/budget/runs", limit=2)
    rest = one.get("/v1/budget/runs", cursor=page["next_cursor"])
    assert [run["name"] for run in page["runs"] + rest["runs"]] == ["a", "b", "c"]
    assert two.get("/v1/budget/runs") == {"runs": [], "next_cursor": None}
    assert two.request("POST", "/v1/budget/runs/a/top-up", {"tokens": 1}).status == 404
    assert two.request("POST", "/v1/sandbox", {"run": "a"}).status == 400
    assert two.request("GET", "/v1/budget?tenant=one").status == 403
    for bad in ({}, {"token": 5}, {"tokens": -1}, {"tokens": "5"}, {"tokens": 10**16}):
        assert one.request("PUT", "/v1/budget/runs/a", bad).status == 400
        assert one.request("POST", "/v1/sandbox", {"budget": bad}).status == 400

    box = granted(one, run="a")
    assert call(box, CHAT, ask()).status == 429
    assert one.request("POST", "/v1/budget/runs/a/top-up", {"tokens": 900}).json()["left"] == 900
    assert call(box, CHAT, ask()).status == 200
    assert put_run(one, "a", 100)["left"] == 83
    assert one.request("DELETE", "/v1/budget/runs/a").status == 204
    assert call(box, CHAT, ask()).json() == SPENT
    box.delete()


def test_a_tenants_budget_is_the_operators_to_raise(gateway):
    small = gateway.tenant("small")
    first, second = granted(small, 10**9), granted(small)
    assert call(first, CHAT, ask({"greedy": 1})).status == 200
    first.delete()
    assert "the tenant has" in call(second, CHAT, ask({"greedy": 1})).headers["x-bothy-budget"]
    raised = gateway.request("POST", "/v1/budget/top-up?tenant=small", {"tokens": 500}).json()
    assert raised == small.get("/v1/budget")
    resets = datetime.fromisoformat(raised["resets_at"])
    assert (raised["tokens"], resets.day, resets.hour) == (1500, 1, 0)
    assert 0 <= (resets - datetime.now(UTC)).days <= 31
    assert call(second, CHAT, ask()).status == 200
    second.delete()


@pytest.mark.concurrent
def test_calls_at_once_never_overspend_and_the_sums_agree(gateway, provider):
    rng, run = random.Random(1), "/v1/budget/runs/crowd"
    put_run(gateway, "crowd", 9000)
    boxes = [granted(gateway, tokens, run="crowd") for tokens in (1500, 4000, 6000)]

    def work(box):
        script = {"greedy": 1, "cut": rng.random() < 0.2}
        route = rng.choice(METERED)
        cap = {"max_output_tokens" if route == RESPONSES else "max_tokens": rng.randrange(16, 900)}
        return box, route, ask(script, stream=rng.random() < 0.7, **cap)

    before = len(provider.seen)
    with ThreadPoolExecutor(24) as pool:
        jobs = [work(box) for box in boxes * 16]
        answers = list(pool.map(lambda job: call(*job), jobs))
    assert {each.status for each in answers} == {200, 429}
    assert all(each.json() == SPENT for each in answers if each.status == 429)
    shared, own = gateway.get(run), [budget(box) for box in boxes]
    served = sum(12 + cap_of(each.body) for each in provider.seen[before:])
    assert served <= shared["spent"] == sum(each["spent"] for each in own) > 8800
    assert all(each["spent"] <= each["tokens"] and not each["reserved"] for each in [shared, *own])


@pytest.mark.concurrent
def test_a_call_waits_for_what_another_has_reserved(gateway, provider):
    box = granted(gateway, 1000)
    begin(box, CHAT, ask({"gate": "turn"}, stream=True))
    with ThreadPoolExecutor() as pool:
        second = pool.submit(call, box, CHAT, ask())
        with pytest.raises(TimeoutError):
            second.result(0.2)
        provider.gates["turn"].set()
        assert second.result().status == 200
    assert cap_of(provider.seen[-1].body) == 1000 - 17 - size(ask())


def test_a_crash_is_charged_and_forgives_nothing(start_server, provider):
    budgets = {"sandbox_tokens": 1000, "wait_s": 0, "period": "forever"}
    server = start_server(settings(provider, budgets=budgets))
    put_run(server, "r", 5000)
    ancestor, other = granted(server, run="r"), granted(server)
    call(ancestor, CHAT, ask())
    box = ancestor.fork()
    ancestor.delete()
    begin(box, RESPONSES, ask({"gate": "crash"}, stream=True))
    busy = call(box, MESSAGES, ask())
    assert (busy.status, busy.headers["x-should-retry"]) == (429, "true")
    server.kill()
    provider.gates["crash"].set()
    server.start()
    for path in (f"{box.path}/budget", "/v1/budget/runs/r", "/v1/budget"):
        now = server.get(path)
        assert (now["spent"], now["usage"]["unmetered"], now["reserved"]) == (1000, 983, 0)
    assert call(other, CHAT, ask()).status == 200  # which sweeps away unused accounts
    assert call(box, CHAT, ask()).json() == SPENT


SDK_PACKAGES = [
    "annotated_types",
    "anthropic",
    "anyio",
    "docstring_parser",
    "h11",
    "httpcore2",
    "httpx2",
    "idna",
    "jiter",
    "openai",
    "opentelemetry",
    "pydantic",
    "pydantic_core",
    "sniffio",
    "truststore",
    "typing_extensions.py",
    "typing_inspection",
]
SDK_CALLS = """
import anthropic, openai
claude, gpt = anthropic.Anthropic(), openai.OpenAI()
ask = dict(model="m", messages=[{"role": "user", "content": "hello"}])
print(claude.messages.count_tokens(**ask).input_tokens)
print(claude.messages.create(**ask, max_tokens=99).content[0].text)
with claude.messages.stream(**ask, max_tokens=99) as stream:
    print(stream.get_final_text())
print(*(each.choices[0].delta.content for each in gpt.chat.completions.create(**ask, stream=True)))
told = gpt.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True})
print(list(told)[-1].usage.completion_tokens)
print(gpt.responses.create(model="m", input="hello").output_text)
for sdk, create in ((anthropic, claude.messages.create), (openai, gpt.chat.completions.create)):
    try:
        create(**ask, max_tokens=1, extra_body={"system": "x" * 9000})
    except sdk.RateLimitError as error:
        print(error.response.request.headers["x-stainless-retry-count"])
"""


@pytest.mark.heavy
def test_the_providers_own_libraries_work_unconfigured(gateway):
    box, site = granted(gateway, 5000), Path(sysconfig.get_path("purelib"))
    names = SDK_PACKAGES + [path.name for path in site.glob("*.dist-info")]
    packed = subprocess.run(["tar", "-C", site, "-c", *names], capture_output=True, check=True)
    assert box.request("POST", "/hydrate", packed.stdout).status == 200
    assert box.exec("python3", "-c", SDK_CALLS).text == "3\nhi\nhi\nhi\n5\nhi\n0\n0\n"
    assert budget(box)["spent"] == 5 * 17
