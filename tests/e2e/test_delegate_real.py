"""The real Claude Code, Codex and opencode, in the image of packaging/coding-clis."""

import contextlib
import json
import shutil
import subprocess
import sys

import pytest

import agenting
from chatgpt import Login, serve
from coding_models import USED, ByKey, BySubscription
from harness import ROOT, WAIT, Server, needs_root, slow

pytestmark = [pytest.mark.heavy, needs_root]
KEY = "sk-real-0123456789abcdef"
PACKAGES = ROOT / ".tools/coding-clis"  # which scripts/test fetches
MODELS = {"claude": "claude-haiku-4-5", "gpt": "gpt-5.5", "chatgpt": "gpt-6.2-sol"}


@pytest.fixture(scope="module")
def login():
    return Login("account", -1)


def build_image(server):
    recipe = shutil.copytree(ROOT / "packaging/coding-clis", server.account.home / "recipe")
    packages = list(PACKAGES.glob("*.tgz"))
    assert packages, "scripts/test has not fetched the programs"
    for package in packages:
        shutil.copy(package, recipe)
    command = ["image", "build", "coding-clis", recipe]
    built = server.account(*command, env=server.client_env, timeout=4 * WAIT)
    assert built.returncode == 0, built
    shutil.rmtree(recipe)


@pytest.fixture(scope="module")
def gateway(login):
    with serve(ByKey) as api, serve(BySubscription) as chatgpt:
        api.key, chatgpt.logins = KEY, {login.account: login}
        subscription = {"auth": {"env": "CODEX_AUTH_JSON"}, "upstream": f"{chatgpt.url}/codex"}
        subscription["token_url"] = f"{chatgpt.url}/token"
        services = {
            "claude": {"kind": "anthropic", "upstream": api.url, "secret": KEY},
            "gpt": {"kind": "openai", "upstream": api.url, "secret": KEY},
            "chatgpt": {"kind": "openai", "subscription": subscription},
        }
        for name, service in services.items():
            service["models"] = [MODELS[name]]
        env = {"CODEX_AUTH_JSON": login.auth_json()}
        with contextlib.closing(Server({"services": services}, env)) as server:
            build_image(server.start())
            yield server


def added(outcome):
    assert outcome["status"] == "completed", outcome
    lines = outcome["result"]["diff"].splitlines()
    return [line for line in lines if line.startswith("+")]


@pytest.mark.parametrize(
    ("program", "first", "second"),
    [
        ("claude", "claude", "claude"),
        ("codex", "gpt", "gpt"),
        ("codex", "chatgpt", "chatgpt"),
        pytest.param("opencode", "claude", "chatgpt", marks=slow),
    ],
)
def test_a_program_edits_with_no_key_and_resumes(gateway, login, program, first, second):
    fields = {"program": program, "model": MODELS[first], "sandbox": {"network": "none"}}
    with agenting.start(gateway, "/v1/delegations", task="append zzone", **fields) as agent:
        outcome = agent.outcome()
        assert added(outcome) == ["+++ b/notes.txt", "+zzone"]
        assert outcome["text"] == "Noted: zzone"
        assert outcome["result"]["usage"]["output_tokens"] == 2 * USED[1]

        outcome = agent.outcome(agent.send("append zztwo", model=MODELS[second]))
        assert added(outcome) == ["+++ b/notes.txt", "+zzone", "+zztwo"]
        assert outcome["text"] == "Noted: zzone zztwo"
        assert outcome["result"]["model"] == MODELS[second]

        environments = [json.dumps(result["content"]) for result in agent.of_type("tool_result")]
        assert [("PATH=" in text, KEY in text) for text in environments] == [(True, False)] * 2
        login.check_hidden(*environments)
    assert gateway.get("/v1/sandbox")["sandboxes"] == []


def test_the_example_drives_codex_app_server_through_a_preview(gateway):
    command = [sys.executable, ROOT / "examples/codex-app-server/drive.py", "--service", "gpt"]
    command += ["--model", MODELS["gpt"], "append zzone", "append zztwo"]
    done = subprocess.run(
        command, env=gateway.client_env, capture_output=True, text=True, timeout=WAIT, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "echo zzone >>notes.txt" in done.stdout
    assert "PATH=" in done.stdout
    assert done.stdout.endswith("Noted: zzone zztwo\n")
    assert gateway.get("/v1/sandbox")["sandboxes"] == []
