"""A ChatGPT subscription behind the model gateway, against a scripted backend and token server."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from chatgpt import ChatGPT, Login, serve
from harness import Server
from provider import Provider
from test_models import RESPONSES, ask, budget, call

KEY = "sk-real-0123456789abcdef"
ASK = ask(stream=True, store=False)
LIFETIMES = {"fresh": 3600, "aged": -1, "stale": 3600, "ended": -1, "shaky": 60, "down": -1}
LIFETIMES |= {"banned": 3600, "kept": -1, "unused": 3600}


@pytest.fixture(scope="module")
def backend():
    with serve(ChatGPT) as made, serve(Provider) as made.api:
        made.logins = {name: Login(name, lifetime) for name, lifetime in LIFETIMES.items()}
        yield made


def service(backend, auth, **more):
    subscription = {"auth": auth, "upstream": f"{backend.url}/codex"}
    subscription["token_url"] = f"{backend.url}/token"
    common = {"kind": "openai", "models": ["m"], "upstream": backend.api.url}
    return {**common, "subscription": subscription, **more}


@pytest.fixture(scope="module")
def gateway(backend):
    auth = {name: login.auth_json() for name, login in backend.logins.items()}
    services = {name: service(backend, text) for name, text in auth.items()}
    with_key = json.dumps({**json.loads(auth["unused"]), "auth_mode": None, "OPENAI_API_KEY": KEY})
    services |= {
        "fresh": service(backend, {"env": "CODEX_AUTH_JSON"}, secret={"env": "UNSET"}),
        "aged-too": service(backend, auth["aged"]),
        "both": service(backend, {"env": "CODEX_AUTH_JSON"}, secret={"env": "KEY"}),
        "key-alone": service(backend, {"env": "UNSET"}, secret={"env": "KEY"}),
        "key-inside": service(backend, with_key),
    }
    env = {"CODEX_AUTH_JSON": auth["fresh"], "KEY": KEY}
    with contextlib.closing(Server({"services": services}, env)) as server:
        yield server.start()


def user_of(gateway, name):
    return gateway.create(services=[name], network="none")


def test_a_call_goes_with_the_login_and_is_metered(gateway, backend):
    box, login = user_of(gateway, "fresh"), backend.logins["fresh"]
    body = {**ASK, "max_output_tokens": 50, "metadata": {"script": {"text": login.access}}}
    answer = call(box, RESPONSES, body, "-H", "ChatGPT-Account-ID: another")
    assert (answer.status, answer.whole, login.renewals) == (200, True, 0)
    assert b"*" * len(login.access) in answer.body
    assert budget(box)["spent"] == 17
    assert call(box, "OPENAI/chat/completions", ASK).status == 404
    with open(f"/proc/{gateway.process.pid}/environ") as environ:
        shown = [environ.read(), box.exec("env").text, answer.body.decode(), gateway.log]
    login.check_hidden(*shown, json.dumps(gateway.get("/v1/services")))


@pytest.mark.parametrize("name", ["both", "key-alone", "key-inside"])
def test_an_api_key_comes_first(gateway, backend, name):
    assert call(user_of(gateway, name), RESPONSES, ASK).status == 200
    seen = backend.api.seen.pop()
    assert seen.headers["Authorization"] == f"Bearer {KEY}"
    assert seen.body["max_output_tokens"] == 32000


@pytest.mark.concurrent
def test_many_calls_and_two_services_renew_once(gateway, backend):
    boxes = [user_of(gateway, name) for name in ("aged", "aged-too")] * 3
    with ThreadPoolExecutor(len(boxes)) as pool:
        statuses = list(pool.map(lambda box: call(box, RESPONSES, ASK).status, boxes))
    assert (statuses, backend.logins["aged"].renewals) == ([200] * 6, 1)


def test_a_token_that_is_turned_down_is_renewed_unseen(gateway, backend):
    box, login = user_of(gateway, "stale"), backend.logins["stale"]
    login.access = None
    assert call(box, RESPONSES, ASK).status == 200
    assert (login.renewals, budget(box)["spent"], budget(box)["calls"]) == (1, 17, 1)


def test_a_token_serves_to_its_end_while_renewal_fails(gateway, backend):
    login = backend.logins["shaky"]
    login.renewal_status = 503
    assert call(user_of(gateway, "shaky"), RESPONSES, ASK).status == 200
    assert login.renewals == 1


@pytest.mark.parametrize(
    ("name", "trouble", "status", "words"),
    [
        ("ended", {"renewal_status": 401}, 400, "run `codex login` again"),
        ("down", {"renewal_status": 503}, 502, "token_url answered 503"),
        ("banned", {"banned": True}, 400, "turns down the subscription's login"),
    ],
)
def test_a_login_that_fails_says_why_and_costs_nothing(
    gateway, backend, name, trouble, status, words
):
    box, login = user_of(gateway, name), backend.logins[name]
    vars(login).update(trouble)
    answer = call(box, RESPONSES, ASK)
    assert answer.status == status
    assert words in answer.json()["error"]["message"]
    assert (login.renewals, budget(box)["spent"], budget(box)["reserved"]) == (1, 0, 0)
    login.check_hidden(answer.body.decode(), gateway.log)


def test_a_renewed_login_outlasts_a_crash_and_yields_to_a_new_one(gateway, backend):
    box, login = user_of(gateway, "kept"), backend.logins["kept"]
    assert call(box, RESPONSES, ASK).status == 200
    gateway.kill()
    gateway.start()
    login.access = None  # so it takes the stored refresh token too
    assert call(box, RESPONSES, ASK).status == 200
    assert login.renewals == 2
    stored = list(gateway.data_dir.glob("daemon/logins.1/*"))
    assert {path.stat().st_mode & 0o777 for path in stored} == {0o600}

    login = backend.logins["kept"] = Login("kept", 3600)
    gateway.settings["services"]["kept"] = service(backend, login.auth_json())
    gateway.restart()
    assert call(box, RESPONSES, ASK).status == 200
    assert login.renewals == 0


TOKENS = '{"tokens": {"access_token": "hush-a", "refresh_token": "hush-r"}}'


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"subscription": {}}, "subscription needs auth"),
        ({"subscription": {"auth": {"env": "UNSET"}}, "secret": {"env": "UNSET_TOO"}}, "UNSET is"),
        ({"subscription": {"auth": '{"tokens": hush'}}, "a JSON object"),
        ({"subscription": {"auth": '{"tokens": null}'}}, "neither OPENAI_API_KEY nor"),
        ({"subscription": {"auth": TOKENS.replace("-a", "\\r\\nA: b")}}, "no access_token"),
        ({"subscription": {"auth": TOKENS, "token_url": "ftp://localhost"}}, "token_url must be"),
        ({"subscription": {"auth": TOKENS, "tokenurl": ""}}, "token_url"),
        ({"subscription": {"auth": TOKENS}, "strict": True}, "cannot be strict"),
        ({"subscription": {"auth": TOKENS}, "kind": "anthropic"}, "subscription"),
    ],
)
def test_bad_settings_are_named_and_not_quoted(bothy, fields, words):
    path = bothy.home / "settings.yaml"
    path.write_text(json.dumps({"services": {"s": {"kind": "openai", "models": ["m"], **fields}}}))
    done = bothy("serve", "--listen", "127.0.0.1:0", "--config", path)
    assert done.returncode == 2
    assert words in done.stderr
    assert "hush" not in done.stderr
