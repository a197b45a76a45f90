"""Schemathesis makes requests from the OpenAPI document, sound and unsound, for a real server.

It lives in the tests' own network, and its sandboxes may reach nothing. BOTHY_EXAMPLES is the
number of random requests for each operation, besides those for the edges of each schema.
"""

import json
import os
import re
import shutil
import subprocess

import pytest

import agenting
import apping
import imaging
import workshop
from harness import ROOT, slow
from scripted import Scripted

pytestmark = [slow, pytest.mark.heavy, pytest.mark.timeout(1800)]

EXAMPLES = os.environ.get("BOTHY_EXAMPLES", "20")
SETTINGS = {
    "max_instances": 200,
    "idle_s": 5,
    "instance_types": {"default": {"memory_mb": 256, "cpus": 1, "processes": 64, "disk_mb": 64}},
    "network": {"default": "none"},
    "tenant_defaults": {"network": "none"},
    "agents": {"capacity_wait_s": 0},
    "repair": {"max_time_s": 5},
    "log": {"format": "json", "requests": True},
}
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
# 501 to 507 are refusals that the document describes, and are held to its schema like the rest.
CONFIG = """
[checks.not_a_server_error]
expected-statuses = ["1xx", "2xx", "3xx", "4xx", "501", "502", "503", "504", "507"]
[phases.coverage]
unexpected-methods = []
[parameters]
"""
# Two stop the server. A watch answers while the client stays, and Schemathesis reads to the end.
LEFT_OUT = ("/v1/drain", "/v1/nodes/{node}/drain", "/v1/sandbox/{sandbox}/tools/watch")
PARTS = {
    "sandboxes": "^/v1/sandbox(/[^/]+(/(?!tools|git/).*)?)?$",
    "tools": "^/v1/sandbox/[^/]+/(tools|git)/",
    "agents": "^/(api/|v1/(agents|builds|delegations|repairs))",
    "rest": "^/(?!api/|v1/(sandbox|agents|builds|delegations|repairs))",
}


def made(server, path, body, method="POST", name="id"):
    response = server.request(method, path, body)
    assert response.status in (200, 201, 202), response
    return response.json()[name]


def furnish(server, models):
    """One of everything, by the name of its parameter, so that requests get past a 404."""
    box = apping.furnish(server.create(name="box"))
    box.sh("git init -q . && git add . && git -c user.name=a -c user.email=a@a commit -qm a")
    apping.start_app(box, name="app")
    agent = agenting.create(server, model=models.always("Done.").model, message="Hi.", wait=True)
    event = workshop.Event(server)
    task = workshop.files_of(ROOT / "examples/stock-badge")
    imaging.imported(server, "image", imaging.tar_of({"a": b"a"}))
    server.request("PUT", "/v1/budget/runs/run", {"tokens": 1})
    return event.enter().cookie, {
        "sandbox": box.id,
        "path": "workspace/version",
        "port": 8000,
        "app": "app",
        "image": "image",
        "checkpoint": box.checkpoint(),
        "process": box.post("/processes", argv=["echo", "hi"])["id"],
        "session": box.post("/session")["id"],
        "context": box.post("/code/contexts", language="bash")["id"],
        "deploy": made(server, "/v1/deploys", {"name": "shop", "sandbox": box.id}, name="name"),
        "volume": made(server, "/v1/volumes", {"name": "volume"}),
        "remote": made(server, "/v1/remotes", {"name": "remote"}),
        "run": made(server, "/v1/repairs", {"files": task, "check": True}),
        "key": made(server, "/v1/keys", {}),
        "lab": event.code,
        "agent": agent.id,
    }


def schemathesis(server, directory, known, *flags, examples=EXAMPLES):
    """Returns its report if it found anything."""
    program = shutil.which("schemathesis") or ROOT / ".tools/schemathesis/bin/schemathesis"
    values = "".join(f'"path.{name}" = {json.dumps(value)}\n' for name, value in known.items())
    (directory / "schemathesis.toml").write_text(CONFIG + values)
    document = server.get("/v1/openapi.json")
    for path in LEFT_OUT:
        del document["paths"][path]
    # It cannot write git's requests, but any bytes will do.
    text = re.sub(r"x-git-\w+-pack-request", "octet-stream", json.dumps(document))
    (directory / "openapi.json").write_text(text)
    command = [program, "run", "openapi.json", "--url", server.url, "--checks", CHECKS]
    command += ["--header", f"Authorization: Bearer {server.key}", "--seed", "1", "--no-color"]
    command += ["--max-examples", str(examples), "--no-shrink"]
    command += ["--request-timeout", "60", "--max-redirects", "0", "--continue-on-failure"]
    command += ["--suppress-health-check", "all", "--warnings", "off", *flags]
    env = {"PATH": os.environ["PATH"], "HOME": directory}
    done = subprocess.run(
        command, cwd=directory, env=env, capture_output=True, text=True, check=False
    )
    print(done.stdout[-600:])
    return done.stdout + done.stderr if done.returncode else ""


@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("part", PARTS)
def test_no_request_is_a_fault_and_every_answer_is_as_described(start_server, tmp_path, part):
    with Scripted() as models:
        server = start_server(SETTINGS, {**models.env, "BOTHY_MODEL": models.always("Ok.").model})
        cookie, known = furnish(server, models)
        flags = ["--header", f"Cookie: {cookie}", "--header", f"Origin: {server.url}"]
        flags += ["--include-path-regex", PARTS[part]]
        keeping = ["--exclude-name-regex", "^DELETE |/leave$", "--phases", "coverage,fuzzing"]
        found = schemathesis(server, tmp_path, known, *flags, *keeping)
        # Then briefly with deletions, and with ids that name nothing.
        for ids in (known, {}):
            found += schemathesis(server, tmp_path, ids, *flags, "--phases", "fuzzing", examples=3)
    assert not found
