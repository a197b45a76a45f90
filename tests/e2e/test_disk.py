"""Allowances of disk space and files, the server's reserve, and a full disk."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import Server, collect, eventually, needs_root

MIB = 1 << 20
SMALL = {"instance_types": {"default": {"disk_mb": 8, "files": 300}}}
# Bounded, so that a broken allowance fails the test and not the machine.
WRITER = "set -e; for i in $(seq 400); do head -c 1M /dev/zero >> big; sleep 0.02; done"
BREEDER = "mkdir -p many; for i in $(seq 4000); do : > many/$RANDOM-$i; sleep 0.002; done"


def inspect(sandbox):
    return sandbox.server.get(sandbox.path)


def refusal(response):
    assert (response.status, response.json()["code"]) == (507, "disk_full"), response
    return response.json()["error"]


def put(sandbox, data=b"x"):
    return sandbox.request("PUT", "/file/workspace/put", data)


@pytest.mark.parametrize("ordinary", [False, True])
def test_a_writer_is_stopped_and_can_clean_up_and_write_again(start_server, ordinary):
    sandbox = start_server(SMALL, ordinary=ordinary).create()
    sandbox.write("note", "kept")
    sandbox.request("POST", "/processes", {"id": "bystander", "argv": ["sleep", "100"]})
    stopped = sandbox.sh("mkdir deep; cd deep;" + WRITER)
    assert stopped.code != 0
    assert stopped.exit["reason"] == "disk_full"
    assert b"out of disk space" in stopped.stderr

    described = inspect(sandbox)
    assert "allowance of 8 MB" in described["write_barred"]
    assert described["disk_used"]["bytes"] > 8 * MIB
    assert "allowance of 8 MB" in refusal(put(sandbox))
    refusal(sandbox.request("POST", "/tools/write", {"path": "a", "content": "a"}))
    assert sandbox.read("note") == b"kept"
    assert sandbox.exec("cat", "note").text == "kept"
    assert sandbox.server.get(f"{sandbox.path}/processes/bystander")["status"] == "running"

    sandbox.request("POST", "/sleep", {"force": True})
    sandbox.server.restart()
    assert sandbox.sh("echo more >> note").exit["reason"] == "disk_full"

    for argv in (["cd", "deep"], ["rm", "big"]):
        done = sandbox.request("POST", "/exec", {"argv": argv}, headers={"Session-Id": "s"})
        assert collect(done.body.splitlines()).exit == {"exit_code": 0}
    assert sandbox.sh("echo again > note; cat note").text == "again\n"
    assert put(sandbox).status == 200
    assert inspect(sandbox)["write_barred"] is None


def test_a_maker_of_empty_files_is_stopped(start_server):
    sandbox = start_server(SMALL).create()
    assert sandbox.sh(BREEDER + "; : > many/last").exit["reason"] == "disk_full"
    assert "300 files" in refusal(sandbox.request("POST", "/tools/mkdir", {"path": "a"}))
    deleted = sandbox.request("POST", "/tools/delete", {"path": "many", "recursive": True})
    assert deleted.status == 200
    assert put(sandbox).status == 200


@pytest.mark.parametrize("ordinary", [False, True])
def test_what_is_hidden_is_counted_and_what_is_not_there_is_not(start_server, ordinary):
    sandbox = start_server(ordinary=ordinary).create()
    script = """if True:
        import os, time
        def fill(name):
            file = open(name, "wb", buffering=0)
            file.write(b"x" * (10 << 20))
            return file
        fill("linked"); os.link("linked", "twice")
        os.mkdir("shut"); fill("shut/file"); os.chmod("shut", 0)
        held = fill("unlinked"); os.unlink("unlinked"); os.dup(held.fileno())
        open("sparse", "w").truncate(1 << 40); os.mkfifo("fifo"); os.symlink("/usr", "out")
        for _ in range(1500):
            os.mkdir("d"); os.chdir("d")
        fill("deep")
        open("/workspace/ready", "w"); time.sleep(100)"""
    sandbox.request("POST", "/processes", {"argv": ["python3", "-c", script]})
    sandbox.sh("until [ -e ready ]; do sleep 0.02; done")
    eventually(lambda: inspect(sandbox)["disk_used"]["bytes"] >= 40 * MIB)
    used = inspect(sandbox)["disk_used"]
    assert used["bytes"] < 48 * MIB
    assert 1508 <= used["files"] < 1540


def test_a_tenants_sandboxes_and_checkpoints_share_its_allowance(start_server):
    server = start_server({"tenants": {"default": {"disk_mb": 10}}})
    first, second = server.create(), server.create()
    first.write("a", os.urandom(4 * MIB))
    checkpoint = first.request("POST", "/checkpoints").json()["id"]
    first.request("POST", "/sleep")
    eventually(lambda: inspect(second)["tenant_disk_used"]["bytes"] >= 8 * MIB)
    assert inspect(second)["tenant_limits"] == {"disk_mb": 10, "files": None}

    assert put(second, os.urandom(4 * MIB)).status in (200, 507)  # it may be caught in the act
    eventually(lambda: "the tenant is past" in str(inspect(second)["write_barred"]))
    refusal(put(first))
    refusal(server.request("POST", "/v1/sandbox"))
    refusal(second.request("POST", "/checkpoints"))
    stranger = server.tenant("other").create()
    assert put(stranger).status == 200
    stranger.delete()

    assert server.request("DELETE", f"/v1/checkpoints/{checkpoint}").status == 204
    eventually(lambda: put(first).status == 200)
    first.delete()
    eventually(lambda: inspect(second)["tenant_disk_used"] == inspect(second)["disk_used"])


@contextlib.contextmanager
def small_disk(settings, features=(), options="loop"):
    """A server on an ext4 image of 128 MB, mounted in a namespace of its own."""
    server = Server(settings)
    home = server.account.home
    (home / "disk").mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-m0", *features, home / "image", "128M"], check=True)
    script = f"mount -o {options} {home}/image {home}/disk && echo mounted && cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], **pipes) as keeper:
        if not keeper.stdout.readline():
            server.account.close()
            pytest.skip("this kernel cannot mount that")
        with contextlib.closing(server):
            server.prefix = ("nsenter", "--mount", f"--target={keeper.pid}")
            server.data_dir = home / "disk/data"
            server.env["BOTHY_API_KEY"] = "key-for-a-small-disk"
            server.disk = Path(f"/proc/{keeper.pid}/root{home}/disk")
            yield server.start()


def free_mb(server):
    stat = os.statvfs(server.disk)
    return stat.f_bavail * stat.f_frsize / MIB


@needs_root
def test_the_reserve_stops_the_biggest_writer_and_new_work():
    with small_disk({"disk_reserve_mb": 70}) as server:
        hog, quiet = server.create(), server.create()
        assert hog.sh(WRITER).exit["reason"] == "disk_full"
        eventually(lambda: "reserve" in str(inspect(hog)["write_barred"]))
        assert free_mb(server) > 35
        assert quiet.sh("echo fine > note; cat note").text == "fine\n"
        for response in (
            put(quiet),
            server.request("POST", "/v1/sandbox"),
            server.request("PUT", "/v1/images/new", b"x"),
            quiet.request("POST", "/checkpoints"),
            quiet.request("POST", "/fork"),
        ):
            assert "reserve of 70 MB" in refusal(response)
        server.restart()
        assert quiet.read("note") == b"fine\n"
        assert hog.exec("rm", "big").code == 0
        assert hog.sh("echo again > note").code == 0
        server.create()


@needs_root
def test_a_full_disk_fails_the_one_operation():
    with small_disk({"disk_reserve_mb": 0}) as server:
        sandbox, doomed, asleep = server.create(), server.create(), server.create()
        data = os.urandom(MIB)
        sandbox.write("put", data)
        checkpoint = sandbox.request("POST", "/checkpoints").json()["id"]
        sandbox.write("later", os.urandom(2 * MIB))
        asleep.write("note", "kept")
        asleep.request("POST", "/sleep")
        filling = "head -c 200M /dev/zero > big; sync big; head -c 200M /dev/zero > more"
        assert doomed.sh(filling).exit["reason"] == "disk_full"

        refusal(put(sandbox, os.urandom(4 * MIB)))
        refusal(sandbox.request("POST", "/checkpoints"))
        assert sandbox.read("put") == data
        assert asleep.request("GET", "/running").status in (200, 507)
        doomed.delete()

        eventually(lambda: free_mb(server) > 20)
        assert asleep.sh("cat note; echo more >> note").text == "kept"
        assert sandbox.request("POST", "/restore", {"checkpoint": checkpoint}).status == 200
        assert sandbox.exec("ls").text == "put\n"
        assert sandbox.read("put") == data


@needs_root
def test_project_quotas_stop_a_writer_at_once():
    settings = {**SMALL, "disk_reserve_mb": 0}
    with small_disk(settings, ["-I256", "-Oquota,project"], "loop,prjquota") as server:
        sandbox = server.create()
        assert sandbox.exec("fallocate", "-l", "50M", "big").exit["reason"] == "disk_full"
        assert 8 * MIB < inspect(sandbox)["disk_used"]["bytes"] <= 10 * MIB
        sandbox.request("POST", "/sleep")
        assert sandbox.exec("rm", "big").code == 0
        assert sandbox.sh("seq 1000 | xargs touch").exit["reason"] == "disk_full"
        assert 300 < inspect(sandbox)["disk_used"]["files"] <= 300 + 2 * 64
        assert sandbox.sh("rm ./*").code == 0
        assert put(sandbox).status == 200
