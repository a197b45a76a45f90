"""Apps: what keeps them running, and what is said when they are not."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

import host
from apping import APP, furnish, reboot, start_app, visit
from harness import eventually, needs_root


def app_of(sandbox, name="web"):
    return sandbox.server.get(f"{sandbox.path}/apps/{name}")


def kill(sandbox):
    sandbox.sh("p=$(pgrep python3); kill -9 $p; while kill -0 $p; do sleep 0.01; done")


def state_of(sandbox):
    return sandbox.server.get(sandbox.path)["state"]


def test_an_app_from_its_start_to_its_deletion(server, sandbox):
    app = start_app(furnish(sandbox), env={"SUFFIX": "-secret", "WARM": "0.1"})
    schemas = server.get("/v1/openapi.json")["components"]
    jsonschema.validate(app, {**schemas["schemas"]["App"], "components": schemas})
    assert (app["status"], app["reason"], app["env"]) == ("running", None, ["SUFFIX", "WARM"])
    assert visit(server, app["url"]).body == b"v1-secret"
    assert server.get(f"{sandbox.path}/apps") == {"apps": [app]}
    for clash in ({"name": "web", "port": 1}, {"name": "other"}):
        assert sandbox.request("POST", "/apps", {**APP, **clash}).status == 409

    before = sandbox.checkpoint()
    first = server.get(f"{sandbox.path}/apps/web/logs")
    sandbox.write("version", "v2")
    sandbox.post("/apps/web/restart")
    held = visit(server, app["url"])
    assert (held.status, held.body) == (200, b"v2-secret")
    later = server.get(f"{sandbox.path}/apps/web/logs", offset=first["offset"])
    assert (first["text"], later["text"]) == ("serving v1\n", "serving v2\n")

    fork = sandbox.fork()
    assert server.get(f"{fork.path}/apps") == {"apps": []}
    fork.delete()
    sandbox.restore(before)
    assert visit(server, app["url"]).body == b"v1-secret"

    stopped = sandbox.post("/apps/web/stop")
    assert (stopped["status"], stopped["starts"], stopped["crashes"]) == ("stopped", 3, 0)
    assert sandbox.exec("pgrep", "python3").code == 1
    assert visit(server, app["url"]).headers["Bothy-Preview"] == "stopped"
    sandbox.post("/apps/web/restart", wait=True)
    assert sandbox.request("DELETE", "/apps/web").status == 204
    assert sandbox.exec("pgrep", "python3").code == 1
    assert sandbox.request("GET", "/apps/web").status == 404
    assert start_app(sandbox)["starts"] == 1


FAILURES = {
    "syntax": ({"command": "python3 -S bad.py"}, "code_error", "SyntaxError"),
    "missing": ({"command": "no-such-program"}, "never_started", "not found"),
    "daemon": ({"command": "sleep 100 >&- 2>&- &"}, "never_started", "foreground"),
    "nowhere": ({"cwd": "nowhere"}, "never_started", "nowhere"),
    "taken": ({"port": 7000}, "never_started", "another process"),
    "signal": ({"command": "kill -SEGV $$"}, "crashed", "SIGSEGV"),
}


def test_failures_are_told_apart_after_three_restarts(server, sandbox):
    furnish(sandbox).write("bad.py", "x = 1\nprint('<b>' x)\n")
    sandbox.post("/processes", command=APP["command"], env={"PORT": "7000"})
    eventually(lambda: sandbox.sh(": </dev/tcp/127.0.0.1/7000").code == 0)
    for port, (name, (fields, _, _)) in enumerate(FAILURES.items(), 8000):
        start_app(sandbox, **{"name": name, "port": port, "wait": False, **fields})
    for name, (_, reason, words) in FAILURES.items():
        app = server.get(f"{sandbox.path}/apps/{name}", wait="true")
        assert (app["status"], app["reason"], app["restarts"]) == ("failed", reason, 3), app
        page = visit(server, app["url"])
        assert (page.status, page.headers["Bothy-Preview"]) == (502, reason)
        assert words in app["last_failure"]["message"]
        assert words in page.body.decode()
        assert b"<b>" not in page.body
    assert sandbox.exec("pgrep", "sleep").code == 1

    errors = f"{sandbox.path}/apps/syntax/errors"
    (error,) = server.get(errors)["errors"]
    assert (error["file"], error["line"], error["count"]) == ("/workspace/bad.py", 2, 4)
    tunnel = sandbox.post("/tunnel/8000", name="guessable-app")
    assert b"bad.py" not in visit(server, tunnel["url"]).body
    assert server.request("DELETE", errors).status == 204
    sandbox.sh("cp server.py bad.py")
    assert sandbox.post("/apps/syntax/restart", wait=True)["status"] == "running"
    assert server.get(errors) == {"errors": []}


def test_crashes_and_failing_checks_count_until_it_is_healthy_for_a_while(server, sandbox):
    url = start_app(furnish(sandbox), health_interval_ms=100, stable_s=1)["url"]
    kill(sandbox)
    assert visit(server, url).body == b"v1"
    assert app_of(sandbox)["last_failure"]["cause"] == "signal"

    sandbox.write("sick", "")
    eventually(lambda: app_of(sandbox)["crashes"] == 2)
    app = app_of(sandbox)
    assert (app["status"], app["reason"]) == ("restarting", "crashed")
    assert app["last_failure"]["message"] == "GET / answers 500"
    sandbox.exec("rm", "sick")
    assert visit(server, url).status == 200

    sandbox.exec("sleep", "1.1")
    for _ in range(2):  # without a new count, the second would be one too many
        kill(sandbox)
        assert visit(server, url).status == 200
    assert app_of(sandbox)["restarts"] == 4


@needs_root
def test_sleep_capacity_and_memory(start_server):
    server = start_server({"max_instances": 2, "instance_types": {"default": {"memory_mb": 64}}})
    sandbox, busy = furnish(server.create(idle_s=1)), furnish(server.create(idle_s=1))
    busy.post("/processes", command="sleep 100")
    start_app(busy)
    url = start_app(sandbox, health_interval_ms=100, env={"WARM": "0.2"})["url"]
    eventually(lambda: app_of(sandbox)["status"] == "sleeping")
    assert server.get(f"{sandbox.path}/apps/web/logs")["text"] == "serving v1\n"
    assert (state_of(sandbox), state_of(busy)) == ("sleeping", "running")

    rival = server.create()
    page = visit(server, url)
    assert (page.status, page.headers["Bothy-Preview"]) == (503, "no_capacity")
    assert app_of(sandbox)["reason"] == "no_capacity"
    rival.delete()
    with ThreadPoolExecutor(8) as pool:
        assert {each.status for each in pool.map(lambda _: visit(server, url), range(8))} == {200}
    app = app_of(sandbox)
    assert (app["reason"], app["starts"], app["crashes"]) == (None, 2, 0)

    visit(server, url, "/hog")
    eventually(lambda: app_of(sandbox)["crashes"] > 0)
    failure = app_of(sandbox)["last_failure"]
    assert (failure["reason"], failure["cause"]) == ("crashed", "out_of_memory")


def test_checks_do_not_undo_a_pause(server, sandbox):
    url = start_app(furnish(sandbox), health_interval_ms=100)["url"]
    sandbox.post("/pause")
    with pytest.raises(AssertionError):
        eventually(lambda: app_of(sandbox)["status"] != "paused", timeout=0.3)
    assert visit(server, url).status == 200
    assert app_of(sandbox)["starts"] == 1


def test_supervision_outlasts_the_server(start_server):
    server = start_server()
    sandbox = furnish(server.create())
    url = start_app(sandbox)["url"]
    pid = sandbox.exec("pgrep", "python3").text
    server.restart()
    server.kill()
    server.start()
    eventually(lambda: app_of(sandbox)["status"] == "running")
    assert sandbox.exec("pgrep", "python3").text == pid

    [app] = host.programs_in(server, sandbox.id, "python3")
    server.kill()
    os.kill(app, signal.SIGTERM)
    server.start()
    eventually(lambda: app_of(sandbox)["starts"] == 2)
    reboot(server)
    assert app_of(sandbox)["status"] == "sleeping"
    assert visit(server, url).body == b"v1"
    assert (app_of(sandbox)["starts"], app_of(sandbox)["crashes"]) == (3, 1)


def test_a_flood_of_output_is_bounded(server, sandbox):
    noise = "yes 'é line' | head -c 3000000; printf '\\0\\377\\nTypeError: last\\n'; "
    start_app(furnish(sandbox), command=noise + APP["command"])
    log = server.get(f"{sandbox.path}/apps/web/logs")
    assert log["text"].endswith("TypeError: last\nserving v1\n")
    assert log["dropped"] > 0
    assert len(log["text"].encode()) <= 64 << 10
    (error,) = server.get(f"{sandbox.path}/apps/web/errors")["errors"]
    assert error["message"] == "TypeError: last"


def test_bad_fields_are_refused_by_name(sandbox):
    for field, values in {
        "name": ["", "a/b", "a" * 64, 1],
        "command": ["", None, ["x"], "a\0b"],
        "port": [0, 65536, "80", None],
        "health": ["x", "/a b", "/\r\nX: y"],
        "env": [[], {"A": 1}, {"A=B": "c"}],
        "start_timeout_s": [0, 1.5],
    }.items():
        for value in values:
            response = sandbox.request("POST", "/apps", {**APP, field: value})
            assert response.status == 400, (field, value)
            assert field in response.json()["error"]
    assert sandbox.request("GET", "/apps").json() == {"apps": []}


def test_the_command_line(server, sandbox, bothy):
    def app(action, *args):
        return bothy("app", action, sandbox.id, *args, env=server.client_env)

    script = 'echo "TypeError: $0"; exec python3 -S server.py'
    furnish(sandbox)
    url = app("start", "web", "--port", "8000", "--", "sh", "-c", script, "it's $HOME").stdout
    assert visit(server, url.strip()).body == b"v1"
    assert app("ls").stdout.split()[6:] == ["web", "running", "-", "0", "8000", url.strip()]
    assert app("logs", "web").stdout == "TypeError: it's $HOME\nserving v1\n"
    assert "TypeError" in app("errors", "web").stdout
    assert app("errors", "web", "--clear").returncode == 0
    assert json.loads(app("errors", "web", "--json").stdout) == {"errors": []}
    assert app("stop", "web").returncode == 0
    assert "stopped" in app("status", "web").stdout
    assert app("restart", "web").stdout == url
    assert (app("rm", "web").returncode, app("rm", "web").returncode) == (0, 1)
