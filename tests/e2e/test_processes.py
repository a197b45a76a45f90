"""Background processes."""

import base64
import secrets
import time

import pytest

import host
from harness import collect, eventually, needs_root

MIB = 1 << 20


def start(box, command, **fields):
    response = box.request("POST", "/processes", {"command": command, **fields})
    assert response.status == 200, response
    return f"/processes/{response.json()['id']}"


def wait(box, process, **condition):
    response = box.request("POST", f"{process}/wait", condition)
    assert response.status == 200, response
    return response.json()


def refusal(response):
    return response.status, response.json()["code"]


def test_a_process_from_start_to_end(sandbox):
    script = 'echo "$A"; read line; echo "$line" >&2; exit 3'
    process = start(sandbox, script, id="job", env={"A": "é"}, keep_stdin=True)
    assert wait(sandbox, process, log="é")["status"] == "running"
    (listed,) = sandbox.request("GET", "/processes").json()["processes"]
    assert listed == sandbox.request("GET", process).json()
    assert (listed["id"], listed["command"], listed["kind"]) == ("job", script, "background")
    assert (listed["exit_code"], listed["ended_at"]) == (None, None)
    twin = sandbox.request("POST", "/processes", {"id": "job", "argv": ["true"]})
    assert refusal(twin) == (409, "process_exists")

    assert sandbox.request("POST", f"{process}/stdin", b"typed\n").status == 200
    ended = wait(sandbox, process)
    assert (ended["status"], ended["exit_code"]) == ("failed", 3)
    assert ended["ended_at"] >= ended["started_at"]
    logs = sandbox.request("GET", f"{process}/logs").json()
    assert (logs["stdout"], logs["stderr"], logs["stdout_offset"]) == ("é\n", "typed\n", 3)
    rest = sandbox.request("GET", f"{process}/logs?stdout_offset=3&stderr_offset=2").json()
    assert (rest["stdout"], rest["stderr"]) == ("", "ped\n")
    assert sandbox.request("GET", f"{process}/logs?stdout_offset=4").status == 400
    assert refusal(sandbox.request("POST", f"{process}/stdin", b"x")) == (409, "stdin_closed")

    assert wait(sandbox, start(sandbox, "true", id="job"))["status"] == "completed"
    assert len(sandbox.request("GET", "/processes").json()["processes"]) == 1
    for method, route in (("GET", ""), ("DELETE", ""), ("GET", "/logs"), ("POST", "/wait")):
        assert refusal(sandbox.request(method, f"/processes/none{route}")) == (404, "not_found")


def test_following_logs(sandbox):
    process = start(sandbox, r"echo old; read go; printf '\xff\0new'; exit 2", keep_stdin=True)
    wait(sandbox, process, log="old")
    with sandbox.server.stream("GET", f"{sandbox.path}{process}/logs?follow=true") as response:
        sandbox.request("POST", f"{process}/stdin?close=true", b"")
        result = collect(response)
    assert (result.stdout, result.exit) == (b"old\n\xff\0new", {"exit_code": 2})
    exact = sandbox.request("GET", f"{process}/logs?base64=true").json()["stdout"]
    assert base64.b64decode(exact) == result.stdout


def test_output_is_bounded_and_says_what_it_dropped(sandbox):
    process = start(sandbox, "seq 1000000")
    wait(sandbox, process)
    whole = "".join(f"{n}\n" for n in range(1, 1000001))
    logs = sandbox.request("GET", f"{process}/logs?stdout_offset=10").json()
    assert logs["stdout"] == whole[-MIB:]
    assert (logs["stdout_dropped"], logs["stdout_offset"]) == (len(whole) - MIB - 10, len(whole))
    with sandbox.server.stream("GET", f"{sandbox.path}{process}/logs?follow=true") as response:
        result = collect(response)
    assert result.events[0] == ("dropped", {"stream": "stdout", "bytes": len(whole) - MIB})
    assert result.text == whole[-MIB:]


def test_a_stalled_follower_does_not_slow_the_process(sandbox):
    process = start(sandbox, "read go; head -c 200M /dev/zero", keep_stdin=True)
    with sandbox.server.stream("GET", f"{sandbox.path}{process}/logs?follow=true") as response:
        sandbox.request("POST", f"{process}/stdin", b"\n")
        wait(sandbox, process)
        result = collect(response)
    dropped = sum(data["bytes"] for name, data in result.events if name == "dropped")
    assert dropped > 0
    assert dropped + len(result.stdout) == 200 * MIB


def test_only_the_latest_finished_processes_are_kept(sandbox):
    oldest = start(sandbox, "read go", keep_stdin=True)
    ended = [wait(sandbox, start(sandbox, "head -c 1M /dev/zero"))["id"] for _ in range(18)]
    sandbox.request("POST", f"{oldest}/stdin", b"\n")
    last = wait(sandbox, oldest)["id"]
    listed = [each["id"] for each in sandbox.request("GET", "/processes").json()["processes"]]
    assert listed == [last, *ended[2:]]


def test_kill_ends_the_whole_tree_and_no_other(sandbox):
    doomed, spared = (f"600.{secrets.randbelow(10**12)}" for _ in range(2))
    start(sandbox, f"sleep {spared}")
    process = start(
        sandbox,
        f"trap 'echo bye; exit 0' TERM; (setsid sleep {doomed} >/dev/null 2>&1 &); "
        f"(trap '' TERM; setsid sleep {doomed} & echo up); sleep {doomed} & wait",
    )
    eventually(lambda: len(host.processes_with(f"sleep\0{doomed}")) == 3)
    began = time.monotonic()
    killed = sandbox.request("DELETE", process).json()
    assert time.monotonic() - began >= 5  # one of them ignores TERM, and is given its grace
    assert (killed["status"], killed["exit_code"]) == ("killed", 0)
    assert host.processes_with(doomed) == []
    assert host.processes_with(spared)
    assert sandbox.request("GET", f"{process}/logs").json()["stdout"] == "up\nbye\n"


def test_kill_reaches_the_daemon_of_a_finished_process(sandbox):
    doomed = f"600.{secrets.randbelow(10**12)}"
    process = start(sandbox, f"setsid -f sleep {doomed} >/dev/null 2>&1")
    wait(sandbox, process)
    assert host.processes_with(doomed)
    assert sandbox.request("DELETE", process).json()["status"] == "completed"
    assert host.processes_with(doomed) == []


def test_signals(sandbox):
    process = start(sandbox, "trap 'echo got' USR1; echo up; while :; do sleep 600; done")
    wait(sandbox, process, log="up")
    eventually(lambda: sandbox.exec("pgrep", "-x", "sleep").code == 0)
    assert sandbox.request("POST", f"{process}/signal", {"signal": "usr1"}).status == 200
    wait(sandbox, process, log="got")
    for bad in ("SIGNOPE", 0, 99, None):
        assert sandbox.request("POST", f"{process}/signal", {"signal": bad}).status == 400
    sandbox.request("POST", f"{process}/signal", {"signal": 9})
    ended = wait(sandbox, process)
    assert (ended["status"], ended["exit_code"], ended["signal"]) == ("killed", 137, "SIGKILL")
    late = sandbox.request("POST", f"{process}/signal", {"signal": "SIGINT"})
    assert refusal(late) == (409, "process_exited")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_waiting_for_a_port(sandbox, address):
    process = start(sandbox, f"read go; python3 -m http.server -b {address} 8000", keep_stdin=True)
    early = sandbox.request("POST", f"{process}/wait", {"port": 8000, "timeout_ms": 100})
    assert refusal(early) == (408, "wait_timeout")
    sandbox.request("POST", f"{process}/stdin", b"\n")
    assert wait(sandbox, process, port=8000)["status"] == "running"
    wait(sandbox, process, port=8000, path="/")
    missing = {"port": 8000, "path": "/missing", "timeout_ms": 200}
    assert sandbox.request("POST", f"{process}/wait", missing).status == 408


def test_waiting_for_a_line(sandbox):
    process = start(sandbox, "printf 'on po'; sleep 0.1; printf 'rt 81 (a.b)\\r\\n' ; exit 4")
    found = wait(sandbox, process, regex=r"port \d+ .*\)$")
    assert (found["line"], found["match"]) == ("on port 81 (a.b)", "port 81 (a.b)")
    assert wait(sandbox, process, log="(a.")["match"] == "(a."
    for never in ({"log": "a.c"}, {"port": 9}):
        assert refusal(sandbox.request("POST", f"{process}/wait", never)) == (409, "process_exited")
    for bad in ({"regex": "("}, {"log": "a", "port": 1}, {"port": 1, "path": "/\r\n"}, {"port": 0}):
        assert sandbox.request("POST", f"{process}/wait", bad).status == 400, bad
    slow = start(sandbox, f"echo {'a' * 60}!; sleep 600")
    assert sandbox.request("POST", f"{slow}/wait", {"regex": "^(a+)+$"}).status == 400


def test_a_slow_search_ends_at_its_timeout_or_with_its_client(sandbox):
    # Each place in the line takes fewer steps than the limit, and all together take minutes.
    process = start(sandbox, "printf '%060000d\\n' 0; sleep 600")
    wait(sandbox, process, log="0")
    path, slow = f"{sandbox.path}{process}/wait", {"regex": r"(0|00){1,14}\D"}
    response = sandbox.server.request("POST", path, {**slow, "timeout_ms": 100}, timeout=10)
    assert refusal(response) == (408, "wait_timeout")
    with pytest.raises(TimeoutError):
        sandbox.server.request("POST", path, slow, timeout=0.2)
    given_up = f"/v1/audit?sandbox={sandbox.id}&result=client_gone"
    eventually(lambda: sandbox.server.request("GET", given_up).json()["entries"], timeout=10)


def test_a_dropped_connection_ends_nothing(sandbox):
    sandbox.sh("sleep 600 >/dev/null 2>&1 &")
    body = {"command": "until test -e go; do sleep 0.02; done; head -c 9M /dev/zero; touch done"}
    with sandbox.server.stream("POST", f"{sandbox.path}/exec", body) as response:
        process = f"/processes/{response.headers['Process-Id']}"
    assert sandbox.request("GET", process).json()["kind"] == "exec"
    sandbox.write("go", "")
    eventually(lambda: sandbox.exec("test", "-e", "done").code == 0)
    assert sandbox.exec("pgrep", "-cf", "^sleep 600").text == "1\n"


@needs_root
def test_a_hog_of_memory_and_cpu_can_be_killed(start_server):
    small = {"instance_types": {"default": {"memory_mb": 96, "cpus": 0.25, "processes": 40}}}
    box = start_server(small).create()
    eat = "python3 -c \"x = [b'x' * 2**20 for _ in range(400)]\""
    hog = start(
        box,
        f"for i in 1 2 3 4; do timeout 60 yes >/dev/null & done; "
        f"for i in $(seq 100); do {eat}; echo again; done",
    )
    wait(box, hog, log="again")
    box.write("still", "answers")
    assert box.exec("cat", "still").text == "answers"
    assert box.request("DELETE", hog).json()["status"] == "killed"
    assert box.exec("pgrep", "yes|python").code == 1


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_processes_and_their_records_outlive_the_server(start_server, how):
    server = start_server()
    busy, idle = server.create(), server.create()
    running = start(busy, "echo before; read go; echo after; exit 5", keep_stdin=True)
    finished = [start(idle, f"echo out{n}; echo err >&2; exit {n}") for n in range(3)]
    for process in finished:
        wait(idle, process)
    records = idle.request("GET", "/processes").json()
    getattr(server, how)()
    server.start()

    busy.request("POST", f"{running}/stdin", b"\n")
    assert wait(busy, running)["exit_code"] == 5
    assert busy.request("GET", f"{running}/logs").json()["stdout"] == "before\nafter\n"
    assert idle.request("GET", "/processes").json() == records
    logs = idle.request("GET", f"{finished[1]}/logs").json()
    assert (logs["stdout"], logs["stderr"]) == ("out1\n", "err\n")


def test_starting_a_process_starts_no_sandbox(server):
    assert server.request("POST", "/v1/sandbox/absent/processes", {"argv": ["true"]}).status == 404
    assert server.request("GET", "/v1/sandbox/absent").status == 404
