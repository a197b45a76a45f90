"""A hog hurts only itself, and each way of being ended is reported as what it is."""

import contextlib
import os
import secrets

import pytest

import host
from harness import IS_ROOT, Server, needs_root, slow
from limiting import MIB
from test_disk import small_disk

SMALL = {"instance_types": {"default": {"memory_mb": 96, "cpus": 0.25, "processes": 40}}}
MEMORY_HOG = "chunks = [b'x' * 2**20 for _ in range(400)]"
PROCESS_HOG = """
import os, time
count = 0
try:
    while count < 300:
        if os.fork() == 0:
            os.close(1), os.close(2), time.sleep(60), os._exit(0)
        count += 1
except BlockingIOError:
    print(count)
"""


@pytest.fixture(scope="module")
def small():
    with contextlib.closing(Server(SMALL)) as server:
        yield server.start()


@pytest.fixture
def pair(small):
    """A sandbox for the hog, and a neighbour with a process that has to survive it."""
    hog, neighbour = small.create(), small.create()
    pid = neighbour.sh("sleep 600 >/dev/null 2>&1 & echo $!").text.strip()
    yield hog
    assert (
        neighbour.sh(f"kill -0 {pid} && python3 -c 'print(len(b\"x\" * 2**25))'").text
        == "33554432\n"
    )
    hog.delete()
    neighbour.delete()


@pytest.fixture
def full_limits(small):
    if not IS_ROOT and "weaker limits" in small.log:
        pytest.skip("needs root, or cgroups of the user's own")


@pytest.mark.usefixtures("full_limits")
def test_a_bystander_that_fails_is_not_said_to_be_out_of_memory(pair):
    body = {"id": "job", "command": "until [ -e /tmp/go ]; do sleep 0.05; done; exit 3"}
    assert pair.request("POST", "/processes", body).status == 200
    assert pair.exec("python3", "-c", MEMORY_HOG).exit["reason"] == "oom"
    pair.sh("touch /tmp/go")
    record = pair.request("POST", "/processes/job/wait", {}).json()
    assert (record["exit_code"], record["status"]) == (3, "failed")


@pytest.mark.usefixtures("full_limits")
def test_a_memory_hog_is_killed_and_named(pair):
    pid = pair.sh("sleep 600 >/dev/null 2>&1 & echo $!").text.strip()
    result = pair.exec("python3", "-c", MEMORY_HOG)
    assert (result.code, result.exit["reason"]) == (137, "oom")
    assert pair.sh(f'python3 -c "{MEMORY_HOG}"; exit $?').exit["reason"] == "oom"
    assert pair.sh(f"kill -0 {pid}").exit == {"exit_code": 0}
    assert pair.sh("kill -KILL $$").exit == {
        "exit_code": 137,
        "reason": "signal",
        "signal": "SIGKILL",
    }


def test_shared_memory_cannot_wedge_a_sandbox(pair):
    result = pair.sh("head -c 400M /dev/zero > /dev/shm/hog")
    assert b"No space left" in result.stderr
    held = int(pair.exec("stat", "-c", "%s", "/dev/shm/hog").text)
    assert 47 << 20 < held <= 48 << 20  # half its memory, less what /dev takes
    assert pair.exec("rm", "/dev/shm/hog").code == 0


@pytest.mark.parametrize("user", ["user", pytest.param("root", marks=needs_root)])
def test_a_process_hog_is_capped_and_can_be_killed(pair, user):
    assert 30 <= int(pair.exec("python3", "-c", PROCESS_HOG, user=user).text) < 40
    pair.write("still", "answers")
    assert pair.read("still") == b"answers"
    assert pair.exec("sh", "-c", "kill -KILL -1", user=user).code == 0
    assert pair.sh("true | cat; echo ok").text == "ok\n"


@pytest.mark.usefixtures("full_limits")
def test_cpu_is_capped(pair):
    spin = (
        "import time; cpu, wall = time.process_time(), time.monotonic()\n"
        "while time.monotonic() < wall + 1: pass\n"
        "print((time.process_time() - cpu) / (time.monotonic() - wall))"
    )
    assert float(pair.exec("python3", "-c", spin).text) < 0.4


def test_an_ordinary_users_hogs_are_bounded_too(start_server):
    box = start_server(SMALL, ordinary=True).create()
    assert box.exec("python3", "-c", MEMORY_HOG).code != 0
    assert int(box.exec("python3", "-c", PROCESS_HOG).text) < 40


@pytest.mark.parametrize("ordinary", [pytest.param(False, marks=needs_root), True])
def test_a_server_warns_once_if_its_limits_are_weaker(start_server, ordinary):
    server = start_server(ordinary=ordinary)
    server.create()
    weaker = "weaker   cgroups" in server.account("doctor").stdout
    assert weaker or host.cgroup_homes(server)
    assert (
        server.log.count("warning: weaker limits: no CPU limit") == server.log.count("\n") == weaker
    )
    assert server.account("run", "--", "true").stderr == ""


@pytest.mark.parametrize(
    "script",
    [
        "sleep {n}",
        "trap '' TERM; sleep {n}",
        "sleep {n} & exit 0",
        "(setsid sleep {n} >/dev/null 2>&1 &); sleep 60",
        "(trap '' TERM; env -i setsid sleep {n} >/dev/null 2>&1 &); sleep 60",
        pytest.param("sudo setsid -f sleep {n} >/dev/null 2>&1; sleep 60", marks=needs_root),
    ],
)
def test_a_timeout_ends_the_whole_tree_and_nothing_else(sandbox, script):
    doomed, spared = (f"60.{secrets.randbelow(10**12)}" for _ in range(2))
    sandbox.sh(f"sleep {spared} >/dev/null 2>&1 &")
    result = sandbox.sh(script.format(n=doomed), timeout_ms=400)
    assert result.exit == {"exit_code": 124, "reason": "timeout"}
    assert host.processes_with(doomed) == []
    assert len(host.processes_with(spared)) == 1


@slow
@needs_root
def test_the_reserve_begins_at_its_figures():
    """The server's own writes take a little."""

    def takes_upload():
        return server.request("PUT", "/v1/images/new", b"x").status != 507

    def leave_bytes(n):
        with (server.disk / "filler").open("wb") as filler:
            stat = os.statvfs(server.disk)
            os.posix_fallocate(filler.fileno(), 0, stat.f_bavail * stat.f_frsize - n)
        return takes_upload()

    def leave_inodes(n):
        for _ in range(os.statvfs(server.disk).f_favail - n):
            (server.disk / secrets.token_hex(8)).touch()
        return takes_upload()

    with small_disk({"disk_reserve_mb": 70}, ["-N", "2048"]) as server:
        assert (leave_bytes(70 * MIB + MIB // 4), leave_bytes(70 * MIB - 4096)) == (True, False)
        (server.disk / "filler").unlink()
        assert (leave_inodes(1024 + 16), leave_inodes(1023)) == (True, False)
