"""Sleep on request, and pause."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import host
from harness import collect, eventually

TICKER = "while :; do echo . >> ticks; sleep 0.01; done"


def post(sandbox, route, status=200, **fields):
    response = sandbox.request("POST", route, fields or None)
    assert response.status == status, response
    return response.json()


def state(sandbox):
    return sandbox.server.get(sandbox.path)["state"]


def listed(server, wanted):
    return {each["id"] for each in server.get("/v1/sandbox", state=wanted)["sandboxes"]}


def start_ticker(sandbox):
    post(sandbox, "/processes", id="ticker", command=TICKER)
    sandbox.sh("until [ -s ticks ]; do sleep 0.01; done")


def is_ticking(sandbox, within=0.3):
    """Seen from the host, so that looking resumes nothing."""
    path = sandbox.server.data_dir / "jail/sandboxes" / sandbox.id / "root/workspace/ticks"
    before, deadline = path.stat().st_size, time.monotonic() + within
    while path.stat().st_size == before and time.monotonic() < deadline:
        time.sleep(0.01)
    return path.stat().st_size > before


def ticks_on(sandbox):
    return is_ticking(sandbox, within=30)


def ticker(sandbox):
    return sandbox.server.get(f"{sandbox.path}/processes/ticker")


def test_a_sleeping_sandbox_holds_nothing_and_any_call_wakes_it(start_server):
    server = start_server({"max_instances": 1})
    sandbox = server.create()
    sandbox.write("kept", "yes")
    pid = host.awake(server)[sandbox.id]
    cgroups = host.cgroups_of(server, pid) if host.cgroup_homes(server) else []

    assert post(sandbox, "/sleep")["state"] == "sleeping"
    assert not host.is_alive(pid)
    assert not any(path.exists() for path in cgroups)
    assert [pid for pid in host.mentions(server, sandbox.id) if isinstance(pid, int)] == []
    other = server.create()
    assert sandbox.request("GET", "/running").status == 503
    other.delete()

    for call in (
        lambda: sandbox.read("kept"),
        lambda: sandbox.exec("true"),
        lambda: post(sandbox, "/tools/ls"),
        lambda: server.get(f"{sandbox.path}/processes"),
        lambda: post(sandbox, "/resume"),
    ):
        call()
        assert state(sandbox) == "running"
        assert post(sandbox, "/sleep")["state"] == post(sandbox, "/sleep")["state"] == "sleeping"


def test_sleep_names_what_runs_and_force_ends_it(sandbox):
    in_session = {"headers": {"Session-Id": "s"}}
    sandbox.request("POST", "/exec", {"argv": ["cd", "/tmp"]}, **in_session)
    post(sandbox, "/processes", id="ticker", argv=["sleep", "100"])
    sandbox.sh("setsid tail -f /dev/null >/dev/null 2>&1 &")
    refusal = post(sandbox, "/sleep", 409)
    assert refusal["code"] == "sandbox_busy"
    assert "sleep (pid" in refusal["error"]
    assert "tail (pid" in refusal["error"]
    assert post(sandbox, "/sleep", 400, force="yes")

    assert post(sandbox, "/sleep", force=True)["state"] == "sleeping"
    assert ticker(sandbox)["status"] == "killed"
    pwd = sandbox.request("POST", "/exec", {"argv": ["pwd"]}, **in_session)
    assert collect(pwd.body.splitlines()).text == "/tmp\n"


def test_sessions_outlive_a_kill_in_the_middle_of_waking_or_falling_asleep(start_server):
    server = start_server()
    sandbox = server.create()
    memento = server.data_dir / "daemon/mementos" / sandbox.id

    def run(command):
        done = sandbox.request("POST", "/exec", {"command": command}, headers={"Session-Id": "s"})
        return collect(done.body.splitlines()).text

    def crash_leaving(saved):
        server.kill()
        memento.write_bytes(saved)
        server.start()

    run("cd /tmp")
    post(sandbox, "/sleep")
    saved = memento.read_bytes()
    memento.unlink()
    post(sandbox, "/resume")  # a guest that has not been told
    crash_leaving(saved)
    assert run("pwd; cd /usr") == "/tmp\n"

    crash_leaving(saved)  # and one that knows better
    assert run("pwd") == "/usr\n"
    assert sandbox.request("DELETE", "/session/s").status == 200
    post(sandbox, "/sleep")
    assert run("pwd") == "/workspace\n"


def test_a_terminal_keeps_it_awake(server):
    terminals = pytest.importorskip("terminals")
    sandbox = server.create(idle_s=1)
    with terminals.Terminal(sandbox):
        time.sleep(1.6)
        assert state(sandbox) == "running"
        post(sandbox, "/sleep", 409)
    sandbox.delete()


def test_an_ephemeral_sandbox_does_neither(server):
    sandbox = server.create(ephemeral=True)
    assert "ephemeral" in post(sandbox, "/sleep", 400)["error"]
    assert "ephemeral" in post(sandbox, "/pause", 400)["error"]
    sandbox.delete()


@pytest.mark.parametrize("ordinary", [False, True])
def test_pause_freezes_in_place_and_gives_back_the_slot(start_server, ordinary):
    server = start_server({"max_instances": 1, "idle_s": 1}, ordinary=ordinary)
    sandbox = server.create()
    start_ticker(sandbox)
    pid = ticker(sandbox)["pid"]
    assert post(sandbox, "/pause")["state"] == post(sandbox, "/pause")["state"] == "paused"
    assert not is_ticking(sandbox, within=1.5)  # past idle_s
    assert listed(server, "paused") == {sandbox.id}
    assert listed(server, "sleeping") == listed(server, "running") == set()
    post(sandbox, "/sleep", 409)

    post(sandbox, "/checkpoints")
    assert state(sandbox) == "paused"
    assert not is_ticking(sandbox)

    other = server.create(idle_s=0)
    post(sandbox, "/resume", 503)
    assert state(sandbox) == "paused"
    other.delete()
    resumed = post(sandbox, "/resume")
    assert (resumed["state"], resumed["processes_lost"]) == ("running", False)
    assert ticks_on(sandbox)

    post(sandbox, "/pause")
    assert (ticker(sandbox)["status"], ticker(sandbox)["pid"]) == ("running", pid)  # any call

    first = host.awake(server)[sandbox.id]
    post(sandbox, "/pause")
    sandbox.delete()
    assert not host.is_alive(first)
    assert host.mentions(server, sandbox.id) == []


def test_a_pause_gives_back_cached_files(server, sandbox):
    if not host.cgroup_homes(server):
        pytest.skip("needs cgroups")
    sandbox.sh("head -c 32M /dev/zero > cached; sync cached")
    cgroups = host.cgroups_of(server, host.awake(server)[sandbox.id])
    names = ("memory.usage_in_bytes", "memory.current")
    meter = next(path / name for path in cgroups for name in names if (path / name).exists())
    assert int(meter.read_text()) > 32 << 20
    post(sandbox, "/pause")
    eventually(lambda: int(meter.read_text()) < 8 << 20)


def test_a_pause_stops_timeouts_and_streams_but_not_the_date(sandbox):
    request = {"command": "until [ -e go ]; do sleep 0.02; done; echo done", "timeout_ms": 4000}
    with sandbox.server.stream("POST", f"{sandbox.path}/exec", request) as stream:
        post(sandbox, "/pause")
        time.sleep(5)
        post(sandbox, "/resume")
        before = time.time()
        assert before <= float(sandbox.exec("date", "+%s.%N").text) <= time.time()
        sandbox.write("go", "")
        assert collect(stream).text == "done\n"
    assert sandbox.exec("sleep", "30", timeout_ms=50).exit["reason"] == "timeout"


def test_a_pause_outlasts_the_server_and_a_reboot_is_owned_up_to(start_server):
    server = start_server()
    sandbox, bare = server.create(), server.create()
    start_ticker(sandbox)
    post(bare, "/sleep")
    for each in (sandbox, bare):
        post(each, "/pause")
    server.restart()
    server.kill()
    server.start()
    assert listed(server, "paused") == {sandbox.id, bare.id}
    assert not is_ticking(sandbox)
    assert not post(bare, "/resume")["processes_lost"]
    assert not post(sandbox, "/resume")["processes_lost"]
    assert ticks_on(sandbox)

    post(sandbox, "/pause")
    first = host.awake(server)[sandbox.id]
    server.stop()
    os.kill(first, signal.SIGKILL)
    host.set_frozen(server, first, False)
    eventually(lambda: not host.is_alive(first))
    server.start()
    described = server.get(sandbox.path)
    assert (described["state"], described["processes_lost"]) == ("paused", True)
    resumed = server.account("resume", sandbox.id, env=server.client_env)
    assert resumed.returncode == 0
    assert "only its files" in resumed.stderr
    assert server.get(sandbox.path)["processes_lost"]
    assert sandbox.read("ticks")
    assert not post(sandbox, "/pause")["processes_lost"]


def test_restore_and_forced_sleep_end_a_pause(sandbox):
    checkpoint = post(sandbox, "/checkpoints")["id"]
    start_ticker(sandbox)
    post(sandbox, "/pause")
    post(sandbox, "/restore", checkpoint=checkpoint)
    assert state(sandbox) == "running"
    assert sandbox.exec("ls").text == ""
    start_ticker(sandbox)
    post(sandbox, "/pause")
    assert post(sandbox, "/sleep", force=True)["state"] == "sleeping"
    assert sandbox.id not in host.awake(sandbox.server)


@pytest.mark.concurrent
def test_calls_that_race_with_pauses_and_sleeps_all_succeed(sandbox):
    def work():
        for n in range(40):
            assert sandbox.exec("echo", str(n)).text == f"{n}\n"

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        while not working.done():
            post(sandbox, "/pause")
            post(sandbox, "/resume")
            assert sandbox.request("POST", "/sleep").status in (200, 409)
        working.result()


def test_what_a_killed_worker_froze_is_thawed(start_server):
    server = start_server()
    if not host.cgroup_homes(server):
        pytest.skip("needs cgroups")
    sandbox = server.create()
    start_ticker(sandbox)
    first = host.awake(server)[sandbox.id]

    sandbox.sh("head -c 200M /dev/urandom > slow")
    record = (server.data_dir / "jail/awake" / sandbox.id).stat().st_ino

    def holders():
        locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        return [int(lock[4]) for lock in locks if lock[5].endswith(f":{record}")]

    with ThreadPoolExecutor() as pool:
        checkpoint = pool.submit(sandbox.request, "POST", "/checkpoints")
        eventually(lambda: holders() and host.is_frozen(server, first))
        os.kill(holders()[0], signal.SIGKILL)
        assert checkpoint.result().status >= 500
    assert ticks_on(sandbox)

    server.kill()
    host.set_frozen(server, first, True)
    server.start()
    assert ticks_on(sandbox)


def test_only_so_many_are_paused(start_server):
    server = start_server({"tenant_defaults": {"max_instances": 1}})
    for _ in range(4):
        post(server.create(), "/pause")
    last = server.create()
    assert "limit of 4 paused" in post(last, "/pause", 503)["error"]
    assert state(last) == "running"


def test_the_commands(server, sandbox, bothy):
    def run(*args):
        return bothy(*args, sandbox.id, env=server.client_env)

    start_ticker(sandbox)
    assert json.loads(run("pause", "--json").stdout)["state"] == "paused"
    resumed = run("resume")
    assert (resumed.returncode, resumed.stderr, state(sandbox)) == (0, "", "running")
    refused = run("sleep")
    assert refused.returncode == 1
    assert "bash (pid" in refused.stderr
    assert run("sleep", "--force").returncode == 0
    assert state(sandbox) == "sleeping"
