"""A drain: what it refuses, what it waits for, and how it ends."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest

from agenting import create
from e2b_support import delete_all, pointed_at
from harness import ROOT, WAIT, collect, eventually
from mcp_support import HELLO, Session, message, tool
from repairing import ScriptedModel, make_task, patch
from scripted import Gate, Reply, Scripted, tries

DOUBLE = patch({"m.py": "def f(x):\n    return x * 2\n"})


def drain(server, **fields):
    response = server.request("POST", "/v1/drain", fields)
    assert response.status == 202, response
    return response.json()


def probe(server, path):
    response = server.request("GET", path, key=None)
    return response.status, response.json()


def await_exit(server):
    server.process.wait(WAIT)
    assert server.stop() == 0, server.log


def reading(sandbox):
    """A command that runs until its input ends."""
    body = {"argv": ["cat"], "keep_stdin": True}
    return sandbox.server.stream("POST", f"{sandbox.path}/exec", body)


def finish(sandbox, command):
    path = f"/processes/{command.headers['Process-Id']}/stdin?close=true"
    assert sandbox.request("POST", path, b"the end").status < 300
    assert collect(command).text == "the end"


def test_it_finishes_commands_and_refuses_new_work(start_server):
    server = start_server()
    sandbox = server.create()
    sandbox.write("a", "kept")
    lasting = sandbox.post("/processes", argv=["sleep", "600"])["id"]
    assert probe(server, "/ready") == (200, {"ok": True})
    with (
        server.stream("GET", f"{sandbox.path}/processes/{lasting}/logs?follow=true"),
        reading(sandbox) as command,
    ):
        drain(server, timeout_s=600)
        assert probe(server, "/ready") == (503, {"ok": False, "errors": ["the server is draining"]})
        assert probe(server, "/health") == (200, {"ok": True})
        for path in ("/v1/sandbox", f"{sandbox.path}/exec", "/v1/repairs", "/v1/agents"):
            refused = server.request("POST", path, {"argv": ["true"]})
            assert (refused.status, refused.json()["code"]) == (503, "draining")
            assert refused.headers["Retry-After"]
        refused = server.request("POST", "/sandboxes", {"templateID": "base"})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert server.request("POST", "/v1/sandbox", key=None).status == 401
        assert sandbox.read("a") == b"kept"
        eventually(lambda: drain(server, timeout_s=600)["unfinished"] == 1)
        assert b"bothy_draining 1\n" in server.request("GET", "/metrics").body
        finish(sandbox, command)
        await_exit(server)
    assert "bothy: drained\n" in server.log
    server.start()
    assert probe(server, "/ready")[0] == 200
    assert server.get(f"{sandbox.path}/processes/{lasting}")["status"] == "running"


@pytest.mark.concurrent
def test_an_mcp_call_can_be_cancelled_and_none_begun(start_server):
    server = start_server()
    sandbox = server.create()
    session = Session(server, f"?sandbox={sandbox.id}")
    with ThreadPoolExecutor() as pool, reading(sandbox) as command:
        replies = pool.submit(session.replies, tool("exec", "long", command="touch on; sleep 60"))
        eventually(lambda: sandbox.sh("ls").text == "on\n")
        drain(server, timeout_s=600)
        for work in (
            tool("ls"),
            [message("ping", 1), tool("ls")],
            message("initialize", 1, **HELLO),
        ):
            refused = session.post(work)
            assert (refused.status, refused.json()["code"]) == (503, "draining")
        assert session.post(message("ping", 1)).json()["result"] == {}
        assert session.post(message("notifications/cancelled", requestId="long")).status == 202
        assert replies.result() == []
        finish(sandbox, command)
    await_exit(server)
    assert "bothy: drained\n" in server.log


def test_it_finishes_a_repair_that_nobody_waits_for(start_server, tmp_path):
    check = [{"args": [3], "expect": 6}]
    task = make_task(tmp_path, {"m.py": "def f(x):\n    return x + 2\n"}, check, check)
    files = [{"path": p.name, "content": p.read_text()} for p in task.iterdir()]
    released = threading.Event()
    with ScriptedModel(lambda: released.wait(WAIT) and DOUBLE) as model:
        server = start_server(None, model.env)
        run = server.request("POST", "/v1/repairs", {"files": files, "background": True})
        eventually(lambda: model.requests)
        assert drain(server)["unfinished"] >= 1
        released.set()
        await_exit(server)
    after = server.start().get(run.headers["Location"])
    assert (after["state"], after["status"]) == ("finished", "repaired")


def test_it_finishes_a_templates_build(start_server):
    server = start_server()
    with pointed_at(server):
        plan = e2b.Template().from_base_image().run_cmd("sleep 0.3")
        e2b.Template.build_in_background(plan, "late")
    drain(server)
    await_exit(server)
    with pointed_at(server.start()):
        assert e2b.Sandbox.create("late").commands.run("echo built").stdout == "built\n"
    delete_all(server)


def test_an_agent_is_not_waited_for_and_resumes(start_server):
    gate = Gate()
    with Scripted() as models:
        server = start_server(None, models.env)
        script = models.script(tries(Reply("Hm", gate=gate), "Done."))
        with create(server, model=script.model) as agent:
            agent.send("go")
            gate.wait()
            with server.stream("GET", f"{agent.path}/events"):
                drain(server, timeout_s=600)
                await_exit(server)
            gate.open()
            server.start()
            assert agent.outcome()["text"] == "Done."


def test_nor_is_the_call_that_made_an_agent_and_follows_its_turn(start_server):
    gate = Gate()
    with Scripted() as models:
        server = start_server(None, models.env)
        body = {"model": models.script(Reply("Hm", gate=gate)).model, "message": "go"}
        with server.stream("POST", "/v1/agents", body, headers={"Accept": "text/event-stream"}):
            gate.wait()
            drain(server, timeout_s=600)
            await_exit(server)
        gate.open()


def test_the_command_returns_when_the_server_has_gone(start_server, bothy):
    server = start_server()
    sandbox = server.create()
    with ThreadPoolExecutor() as pool, reading(sandbox) as command:
        asked = pool.submit(bothy, "drain", env=server.client_env)
        eventually(lambda: probe(server, "/ready")[0] == 503)
        assert not asked.done()
        finish(sandbox, command)
        assert (asked.result().returncode, asked.result().stdout) == (0, "drained and stopped\n")
    await_exit(server)


def test_time_runs_out(start_server, bothy):
    server = start_server()
    with reading(server.create()) as command:
        drain(server, timeout_s=600)
        done = bothy("drain", "--timeout", "0", env=server.client_env)
        assert (done.returncode, "unfinished: 1" in done.stdout) == (1, True), done
        await_exit(server)
        assert command.status == 200
    assert "the drain's time is up; unfinished: 1" in server.log


def test_sigterm_drains_only_if_the_settings_say_so(start_server):
    server = start_server({"drain": {"timeout_s": 600}})
    sandbox = server.create()
    with reading(sandbox):
        assert server.stop() == 0
    assert "drain" not in server.log

    server.settings["drain"]["on_sigterm"] = True
    for is_patient in (True, False):
        server.start()
        with reading(sandbox) as command:
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: probe(server, "/ready")[0] == 503)
            if is_patient:
                finish(sandbox, command)
            else:
                server.process.send_signal(signal.SIGTERM)
            await_exit(server)
    assert server.log.count("bothy: drained\n") == 1


@pytest.mark.parametrize("body", [{"timeout": 5}, {"timeout_s": 86401}, {"wait": "yes"}])
def test_a_bad_request_starts_none(server, body):
    refused = server.request("POST", "/v1/drain", body)
    assert (refused.status, next(iter(body)) in refused.json()["error"]) == (400, True)
    assert server.tenant("drainer").request("POST", "/v1/drain").status == 403
    assert probe(server, "/ready")[0] == 200


def test_a_full_disk_is_alive_and_not_ready(start_server):
    server = start_server({"disk_reserve_mb": 16 * 2**20})
    assert probe(server, "/health")[0] == 200
    assert probe(server, "/ready")[1]["errors"] == ["the server's disk is nearly full"]


def test_the_policy_names_real_operations(server):
    paths = server.get("/v1/openapi.json")["paths"].values()
    real = {op["operationId"] for item in paths for op in item.values() if "operationId" in op}
    named = re.findall(r'\{ "([\w.]+)", [A-Z]', (ROOT / "src/api/shift.c").read_text())
    assert set() < set(named) <= real
