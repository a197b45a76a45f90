"""Deleting, sleeping, and the deaths of the server, the jail and the guest."""

import os
import random
import secrets
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import host
from harness import IS_ROOT, Sandbox, collect, eventually, needs_root, slow
from postgres import sqlite_only

LITTER = """
mkdir -p a/b && touch a/b/c $'odd\\n\\xff' && mkfifo fifo && ln -s / link && chmod 0 a/b a
python3 -c 'import os
for _ in range(1500): os.mkdir("d"); os.chdir("d")'
"""


def sleeper(sandbox):
    """Starts a detached process, and returns a word that finds it on the host."""
    word = f"600.{secrets.randbelow(10**12)}"
    sandbox.sh(f"setsid sleep {word} >/dev/null 2>&1 &")
    eventually(lambda: host.processes_with(f"sleep\0{word}"))
    return word


def jail_of(server):
    pid = server.process.pid
    with open(f"/proc/{pid}/task/{pid}/children") as children:
        return int(children.read())


@pytest.mark.parametrize("ordinary", [pytest.param(False, marks=needs_root), True])
def test_deleting_leaves_nothing(start_server, ordinary):
    server = start_server(ordinary=ordinary)
    box = server.create()
    assert box.sh(LITTER).code == 0
    word = sleeper(box)
    guest = host.awake(server)[box.id]
    cgroups = host.cgroups_of(server, guest) if host.cgroup_homes(server) else []
    assert cgroups or ordinary
    assert all(path.is_dir() for path in cgroups)
    assert guest in host.mentions(server, box.id)

    box.delete()
    assert not host.is_alive(guest)
    assert host.processes_with(word) == []
    assert host.mentions(server, box.id) == []
    assert not any(path.exists() for path in cgroups)

    homes, jail = host.cgroup_homes(server), jail_of(server)
    assert server.stop() == 0
    assert not any(home.exists() for home in homes)
    for name in ("jail/awake", "jail/spares", "jail/sandboxes", "daemon/sockets"):
        assert os.listdir(server.data_dir / name) == [], name
    eventually(lambda: not host.is_alive(jail))


@slow
@needs_root
def test_a_crowd_shares_out_its_guests_among_copies(start_server):
    server = start_server({"max_instances": 600})
    with ThreadPoolExecutor(4) as pool:
        boxes = list(pool.map(lambda _: server.create(), range(540)))
        assert set(pool.map(lambda box: box.sh("true").code, boxes)) == {0}
        guests = host.awake(server)
        programs = [f"/proc/{guests[box.id]}/exe" for box in boxes]
        copies = {os.stat(path).st_ino for path in programs}
        assert len(copies) == len(os.listdir(server.data_dir / "jail/guest")) == 2
        assert all(os.statvfs(path).f_flag & os.ST_RDONLY for path in programs)
        list(pool.map(Sandbox.delete, boxes))


def test_an_idle_sandbox_sleeps_and_wakes_with_its_files(start_server):
    server = start_server({"idle_s": 1, "max_instances": 2})
    idle, busy = server.create(), server.create()
    word = sleeper(busy)
    idle.write("kept", "yes")
    assert idle.sh("sleep 2; echo done").text == "done\n"
    eventually(lambda: idle.id not in host.awake(server))
    assert host.processes_with(word)

    third = server.create()  # it has the sleeper's slot
    sleeper(third)
    assert idle.request("GET", "/file/workspace/kept").status == 503
    third.delete()
    assert idle.read("kept") == b"yes"


@pytest.mark.parametrize("how", ["stop", "kill", "kill the jail"])
def test_sandboxes_outlive_the_server(start_server, how):
    server = start_server()
    busy, idle, ephemeral = server.create(), server.create(), server.create(ephemeral=True)
    idle.write("kept", "yes")
    word, doomed = sleeper(busy), sleeper(ephemeral)
    before = host.processes_with(word)
    if how == "kill the jail":
        os.kill(jail_of(server), signal.SIGKILL)
        assert server.process.wait(60) != 0
    server.stop(signal.SIGTERM if how == "stop" else signal.SIGKILL)
    server.start()

    assert host.processes_with(word) == before
    assert busy.exec("pgrep", "-c", "sleep").text == "1\n"
    assert idle.read("kept") == b"yes"
    assert host.processes_with(doomed) == []
    assert host.mentions(server, ephemeral.id) == []
    busy.delete()
    assert host.processes_with(word) == []


def test_a_dead_sandbox_is_an_error_and_starts_again(start_server):
    server = start_server()
    box = server.create()
    box.write("kept", "yes")
    with server.stream("POST", f"{box.path}/exec", {"argv": ["sleep", "600"]}) as response:
        os.kill(host.awake(server)[box.id], signal.SIGKILL)
        result = collect(response)
    assert result.exit is None
    assert "died" in result.error["error"]
    assert box.read("kept") == b"yes"


def test_a_call_that_a_dying_sandbox_never_read_goes_to_its_successor(start_server):
    server = start_server()
    box = server.create()
    box.write("kept", "yes")
    guest = host.awake(server)[box.id]
    os.kill(guest, signal.SIGSTOP)
    eventually(lambda: ") T " in Path(f"/proc/{guest}/stat").read_text())
    # A connection that waits to be accepted is listed under its listener's name.
    table = Path(f"/proc/{server.process.pid}/net/unix")
    before = table.read_text().count(box.id)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(box.read, "kept")
        eventually(lambda: table.read_text().count(box.id) > before)
        os.kill(guest, signal.SIGKILL)
        assert reading.result() == b"yes"


def test_files_are_there_after_a_reboot(start_server):
    server = start_server()
    box = server.create()
    owner = "sudo chown 7:7 f && " if IS_ROOT else ""
    assert box.sh(f"echo yes > f && chmod 640 f && {owner}true").code == 0
    before = box.sh("stat -c '%a %u %Y' f").text
    sleeper(box)
    victims = [*host.awake(server).values(), jail_of(server)]
    server.process.send_signal(signal.SIGSTOP)
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    server.kill()
    eventually(lambda: not any(map(host.is_alive, victims)))
    homes = host.cgroup_homes(server)
    server.start()
    assert box.sh("stat -c '%a %u %Y' f").text == before
    assert not any(home.exists() for home in homes)


@sqlite_only
def test_data_from_a_newer_version_is_refused(start_server):
    server = start_server()
    server.stop()
    catalog = sqlite3.connect(server.data_dir / "daemon/catalog.db")
    catalog.execute("PRAGMA user_version = 9999")
    catalog.close()
    result = server.account("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
    assert result.returncode == 1
    assert "newer bothy" in result.stderr


@pytest.mark.concurrent
def test_racing_calls_on_a_few_names_end_clean(start_server):
    server = start_server({"idle_s": 1})
    names = ["ra", "rb", "rc"]
    server.sandboxes.update(names)

    def client(seed):
        dice = random.Random(seed)
        for _ in range(40):
            box = Sandbox(server, dice.choice(names))
            if dice.random() < 0.3:
                assert box.request("DELETE", "").status == 204
                continue
            response = box.request("POST", "/exec", {"argv": ["echo", str(seed)]})
            if response.status == 200:
                result = collect(response.body.splitlines(keepends=True))
                assert result.error or result.text == f"{seed}\n"
            else:
                assert "deleted" in response.json()["error"]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(client, range(6)))
    for name in names:
        server.delete(name)
    assert host.awake(server) == {}
    assert os.listdir(server.data_dir / "jail/sandboxes") == []
    assert [line for line in server.log.splitlines() if "weaker limits" not in line] == []
