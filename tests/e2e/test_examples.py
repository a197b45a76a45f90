"""The programs in examples/clients, run as their README says."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from e2b_support import e2b_env
from harness import BUILD, ROOT, WAIT

pytestmark = pytest.mark.heavy
RUNNERS = {".py": [sys.executable], ".mjs": ["node"], ".sh": []}


@pytest.fixture
def run(server, tmp_path):
    tenant = server.tenant("examples")

    def run(name, *args, **env):
        path = ROOT / "examples/clients" / name
        base = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(tmp_path)}
        done = subprocess.run(
            [*RUNNERS[path.suffix], path, *args],
            env={**base, **tenant.client_env, **e2b_env(tenant), **env},
            capture_output=True,
            text=True,
            timeout=2 * WAIT,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        assert tenant.get("/v1/sandbox")["sandboxes"] == []
        return done.stdout

    return run


@contextlib.contextmanager
def model(*calls):
    """Makes each call in turn, and then says what the last one gave. Yields its variables."""
    script = list(calls)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if script:
                item = {"call_id": f"call_{len(script)}", **script.pop(0)}
                assert item["name"] in [tool.get("name") for tool in asked["tools"]]
            else:
                said = {"type": "output_text", "text": asked["input"][-1]["output"]}
                item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
                item["content"] = [{**said, "annotations": []}]
            body = json.dumps({"id": "resp_1", "output": [item]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {
                "OPENAI_BASE_URL": f"http://127.0.0.1:{listener.server_port}/v1",
                "OPENAI_API_KEY": "scripted",
                "OPENAI_MODEL": "scripted",
                "OPENAI_AGENTS_DISABLE_TRACING": "1",
            }
        finally:
            listener.shutdown()


def function(name, **arguments):
    return {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


@pytest.mark.parametrize("name", ["with_curl.sh", "with_e2b.py", "with_e2b.mjs", "with_mcp.py"])
def test_a_client_runs_its_file(run, name):
    assert run(name) == "42\n"


def test_an_agent_patches_and_runs(run):
    patch = "*** Begin Patch\n*** Update File: hello.py\n@@\n-print(6 + 7)\n+print(6 * 7)\n"
    with model(
        {"type": "custom_tool_call", "name": "apply_patch", "input": patch + "*** End Patch\n"},
        function("exec_command", cmd="python3 hello.py", yield_time_ms=30000),
    ) as env:
        assert run("with_openai_agents.py", **env).split()[-2:] == ["Output:", "42"]


def test_a_model_answers_with_python(run):
    sieve = "primes = [n for n in range(2, 8000) if all(n % d for d in range(2, int(n**0.5) + 1))]"
    with model(function("python", code=sieve), function("python", code="primes[999]")) as env:
        assert run("ask.py", "What is the 1000th prime?", **env) == "7919\n"
