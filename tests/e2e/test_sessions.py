"""Sessions keep a directory and an environment."""

import random
import re

import pytest

import host
from harness import Sandbox, collect, eventually


def run(box, session, *argv, **fields):
    body = {"argv": argv, **fields} if argv else fields
    headers = {"Session-Id": session}
    with box.server.stream("POST", f"{box.path}/exec", body, headers=headers) as response:
        assert response.status == 200, response.read()
        return collect(response)


def state(box, session):
    return run(box, session, command='echo "$PWD ${A-unset} ${B-unset}"').text.rstrip("\n")


def test_cd_and_export_carry_over_in_their_own_session(server):
    box = server.create(env={"B": "box"})
    made = box.request("POST", "/session").json()["id"]
    assert re.fullmatch(r"session-\d{13}", made)
    assert run(box, made, "cd", "/tmp").code == 0
    assert run(box, made, "export", "A=x 'y'\n$z").code == 0
    assert run(box, made, "pwd").text == "/tmp\n"
    assert run(box, made, "printenv", "A").text == "x 'y'\n$z\n"
    assert state(box, "other") == "/workspace unset box"
    assert box.exec("pwd").text == "/workspace\n"

    assert run(box, made, command="unset B; A=2; cd /etc; exit 3").code == 3
    assert state(box, made) == "/etc 2 unset"
    box.write("env.sh", "export B=sourced")
    run(box, made, "source", "/workspace/env.sh")
    assert (
        run(box, made, command="echo $A $PWD", env={"A": "once"}, cwd=".").text
        == "once /workspace\n"
    )
    assert state(box, made) == "/etc 2 sourced"
    box.delete()


def test_a_session_follows_a_model_of_itself(sandbox):
    dice, model = random.Random(5), {"PWD": "/workspace"}
    for step in range(60):
        name = dice.choice("AB")
        action = dice.choice(["cd", "export", "unset", "subshell"])
        if action == "cd":
            model["PWD"] = dice.choice(["/", "/tmp", "/usr/lib"])
            run(sandbox, "s", "cd", model["PWD"])
        elif action == "export":
            model[name] = dice.choice(["", "é=1", f"a b{step}", '"\\'])
            run(sandbox, "s", "export", f"{name}={model[name]}")
        elif action == "unset":
            model.pop(name, None)
            run(sandbox, "s", "unset", name)
        else:
            run(sandbox, "s", "sh", "-c", f"cd /dev; export {name}=lost")
        assert state(sandbox, "s") == " ".join(model.get(key, "unset") for key in ("PWD", "A", "B"))


@pytest.mark.parametrize("how", [{"argv": ["sleep", "600"]}, {"command": "sleep 600"}])
def test_a_timeout_leaves_the_session_usable(sandbox, how):
    run(sandbox, "s", "cd", "/tmp")
    assert run(sandbox, "s", timeout_ms=500, **how).code == 124
    assert sandbox.exec("pgrep", "sleep").code == 1
    assert run(sandbox, "s", command="echo ok $PWD").text == "ok /tmp\n"


def test_a_session_survives_the_loss_of_its_directory(sandbox):
    run(sandbox, "s", command="mkdir gone && cd gone && rmdir ../gone")
    assert run(sandbox, "s", "cd", "/tmp").code == 0
    assert state(sandbox, "s") == "/tmp unset unset"


def test_creating_and_deleting(sandbox):
    body = {"id": "a.b-c_1", "cwd": "/tmp", "env": {"A": "1"}}
    assert sandbox.request("POST", "/session", body).json() == {"id": "a.b-c_1"}
    assert state(sandbox, "a.b-c_1") == "/tmp 1 unset"
    again = sandbox.request("POST", "/session", body)
    assert (again.status, again.json()["code"]) == (502, "session_error")

    deleted = sandbox.request("DELETE", "/session/a.b-c_1").json()
    assert (deleted["success"], deleted["sessionId"]) == (True, "a.b-c_1")
    assert re.fullmatch(r"\d{4}-.*Z", deleted["timestamp"])
    assert sandbox.request("DELETE", "/session/a.b-c_1").json()["code"] == "session_error"
    assert state(sandbox, "a.b-c_1") == "/workspace unset unset"

    for bad in ("a..b", "a b", "x" * 129):
        assert sandbox.request("POST", "/session", {"id": bad}).status == 400
        headers = {"Session-Id": bad}
        assert sandbox.request("POST", "/exec", {"argv": ["true"]}, headers=headers).status == 400
        assert sandbox.request("GET", "/file/workspace/a", headers=headers).status == 400


def test_a_deleted_sandboxs_id_gives_a_new_session_each_time(server):
    box = Sandbox(server, server.create().id)
    for _ in range(20):
        assert box.request("POST", "/session", {"id": "s"}).json() == {"id": "s"}
        assert run(box, "s", command='ls -A; echo "[$A]"; touch f; export A=1').text == "[]\n"
        box.delete()


def test_a_session_sleeps_and_comes_back(start_server):
    server = start_server({"idle_s": 1})
    box = server.create()
    run(box, "s", command="cd /tmp; export A=1")
    eventually(lambda: box.id not in host.awake(server))
    server.restart()
    assert state(box, "s") == "/tmp 1 unset"
    server.kill()
    server.start()
    assert state(box, "s") == "/tmp 1 unset"
