"""Leases: no sandbox runs on two nodes; and who may be a node."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import host
from clustering import CALM_LEASE_S
from harness import WAIT, Server, collect, eventually, slow

TICKING = "while :; do echo $EPOCHREALTIME >>/tmp/ticks; sleep 0.02; done"


def child_of(pid):
    [child] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(child)


def daemon_of(node):
    return child_of(node.process.pid)


def is_frozen(node):
    for home in host.cgroup_homes(node):
        if (home / "freezer.state").exists():
            return (home / "freezer.state").read_text() == "FROZEN\n"
    return "frozen 1" in (host.cgroup_homes(node)[0] / "cgroup.events").read_text()


def is_ready(node):
    with contextlib.suppress(ConnectionError):
        return node.request("GET", "/ready").status == 200
    return False


def listed(node, name):
    return next(each for each in node.get("/v1/nodes")["nodes"] if each["name"] == name)


def at_once(work, items):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, items))


class Ticker:
    """A sandbox that keeps writing the time, watched from the host even once it is removed."""

    def __init__(self, node):
        self.box = node.create_here()
        self.box.sh("touch /tmp/ticks")
        self.box.post("/processes", argv=["bash", "-c", TICKING])
        self.guest = host.awake(node)[self.box.id]
        self.file = (node.data_dir / "jail/sandboxes" / self.box.id / "root/tmp/ticks").open("rb")
        self.record = node.data_dir / "jail/awake" / self.box.id
        self.await_ticks()

    @property
    def last(self):
        self.file.seek(0)
        return float((self.file.read().split(b"\n")[-2:-1] or [0])[0])

    def await_ticks(self, count=1):
        for _ in range(count):
            before = self.last
            eventually(lambda before=before: self.last > before)


@pytest.fixture
def ticker():
    with contextlib.ExitStack() as stack:

        def make(node):
            made = Ticker(node)
            stack.enter_context(made.file)
            return made

        yield make


def test_a_sandbox_has_stopped_before_its_nodes_lease_ends(start_cluster, ticker):
    cluster = start_cluster(5)
    witness, *victims = cluster.nodes
    cut, stopped, killed, wholly_killed = victims
    tickers = dict(zip(victims, at_once(ticker, victims), strict=True))
    fences = {node: listed(witness, node.name)["fence"] for node in victims}

    with cut.cut_off(cluster.database):
        os.kill(daemon_of(stopped), signal.SIGSTOP)
        killed.kill()
        jail = child_of(daemon_of(wholly_killed))
        os.kill(jail, signal.SIGSTOP)  # or it could still freeze them
        wholly_killed.kill()
        os.kill(jail, signal.SIGKILL)
        for node in victims:
            cluster.wait_for_state(node, "lost")
        assert not is_ready(cut)
        assert cut.request("GET", "/health").status == 200
        assert cluster.sql("SELECT count(*) FROM sandboxes WHERE awake = 1") == [["0"]]

        query = "SELECT name, seen_ms FROM nodes"
        ends = {
            name: int(ms) / 1000 + cluster.settings["node"]["lease_s"]
            for name, ms in cluster.sql(query)
        }
        for node in victims:
            assert witness.view(tickers[node].box).sh("echo moved").text == "moved\n"
        alive = [node for node in victims if host.is_alive(tickers[node].guest)]
        assert alive == [cut, stopped, killed]
        assert all(map(is_frozen, alive))

    os.kill(daemon_of(stopped), signal.SIGCONT)
    at_once(lambda node: node.start(), [killed, wholly_killed])
    for node in victims:
        eventually(
            lambda node=node: listed(witness, node.name)["fence"] not in (None, fences[node])
        )
        eventually(lambda node=node: is_ready(node))
        assert not host.is_alive(tickers[node].guest)
        assert tickers[node].last < ends[node.name], node
        assert cluster.owner(tickers[node].box) is not node
    assert "lease has been revoked" in cut.log


def spares_of(node):
    records = [(path.name, path.read_bytes()) for path in (node.data_dir / "jail/awake").iterdir()]
    return [
        struct.unpack_from("=i", it, 4)[0] for name, it in records if it[16:42] == name.encode()
    ]


def waits_for_lock(path):
    inode = f":{path.stat().st_ino} "
    return any(
        "->" in line and inode in line for line in Path("/proc/locks").read_text().split("\n")
    )


def await_renewals(cluster, count):
    latest = "SELECT max(expires) FROM leases"
    for _ in range(count):
        before = cluster.sql(latest)
        eventually(lambda before=before: cluster.sql(latest) != before)


def test_nothing_runs_during_an_outage_and_all_goes_on_after_it(start_cluster, ticker):
    cluster = start_cluster(2)
    node, other = cluster.nodes
    plain, paused, resumed, held = tickers = at_once(ticker, [node] * 4)
    sleeper = node.create_here()
    sleeper.post("/sleep")
    paused.box.post("/pause")
    resumed.box.post("/pause")
    paused_at = paused.last
    fences = cluster.sql("SELECT fence FROM leases ORDER BY fence")

    # A resumption, a checkpoint and a start are each held up until the deadline has passed.
    with contextlib.ExitStack() as hindrances, ThreadPoolExecutor() as pool:
        eventually(lambda: len(spares_of(node)) == 2)
        for pid in spares_of(node):
            os.kill(pid, signal.SIGSTOP)
            hindrances.callback(os.kill, pid, signal.SIGCONT)
        for record in (resumed.record, held.record):
            fcntl.flock(hindrances.enter_context(record.open("rb")), fcntl.LOCK_EX)
        calls = [
            pool.submit(resumed.box.request, "POST", "/resume", {}),
            pool.submit(held.box.request, "POST", "/checkpoints", {}),
            pool.submit(sleeper.request, "POST", "/exec", {"argv": ["true"]}),
        ]
        with hindrances, contextlib.ExitStack() as outage:
            eventually(lambda: waits_for_lock(resumed.record) and waits_for_lock(held.record))
            eventually(lambda: sleeper.id in host.awake(node))
            outage.enter_context(node.cut_off(cluster.database, refused=True))
            outage.callback(await_renewals, cluster, 2)  # the first one back must revoke nothing
            outage.enter_context(other.cut_off(cluster.database, refused=True))
            eventually(lambda: is_frozen(node))
            frozen_at = [each.last for each in tickers]
            hindrances.close()
            for record in (resumed.record, held.record):
                eventually(lambda record=record: not waits_for_lock(record))
                with record.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)  # the worker has let go

            expired = "SELECT bool_and(expires < now()) FROM leases"
            eventually(lambda: cluster.sql(expired) == [["t"]])
            assert [each.last for each in tickers] == frozen_at
            assert Path(f"/proc/{host.awake(node)[sleeper.id]}/comm").read_text() == "bothy-jail\n"
            refusal = plain.box.request("POST", "/exec", {"argv": ["true"]})
            assert (refusal.status, refusal.json()["code"]) == (503, "unavailable")
            assert "Retry-After" in refusal.headers
            assert not is_ready(node)
        assert {call.result().status for call in calls} <= {200, 201, 503}

    eventually(lambda: is_ready(node) and is_ready(other))
    for going in (plain, held):
        going.await_ticks(3)
    assert cluster.sql("SELECT fence FROM leases ORDER BY fence") == fences
    assert sleeper.sh("echo up").text == "up\n"

    assert other.stop() == 0  # or it would revoke the lease, if the restart were slow
    node.kill()
    eventually(lambda: is_frozen(node))
    node.start()
    plain.await_ticks(3)
    assert paused.last == paused_at
    paused.box.post("/resume")
    paused.await_ticks()
    assert {host.awake(node)[it.box.id] for it in tickers} == {it.guest for it in tickers}


@slow
def test_a_command_on_a_node_that_stays_cut_off_fails(start_cluster):
    cluster = start_cluster(1)
    [node] = cluster.nodes
    box = node.create()
    with (
        node.stream("POST", f"{box.path}/exec", {"argv": ["sleep", "600"]}) as response,
        node.cut_off(cluster.database),
    ):
        assert b"long been cut off" in response.read()
    eventually(lambda: is_ready(node))
    assert box.sh("echo on").text == "on\n"


def test_a_drained_node_gives_up_its_lease_and_comes_back(start_cluster):
    cluster = start_cluster(2, settings={"drain": {"on_sigterm": True}}, lease_s=CALM_LEASE_S)
    a, b = cluster.nodes
    box = a.create_here()
    box.write("kept", "this")
    assert a.request("POST", "/v1/nodes/n1/drain", {"wiat": True}).status == 400
    assert a.tenant("acme").request("POST", "/v1/nodes/n1/drain").status == 403
    assert a.request("POST", "/v1/nodes/n9/drain").status == 404

    assert b.request("POST", "/v1/nodes/n1/drain", {"wait": True}).status == 200
    assert listed(b, "n1").items() >= {"state": "lost", "drained": True, "fence": None}.items()
    assert a.process.wait(WAIT) == 0
    assert b.request("POST", "/v1/nodes/n1/drain").json()["code"] == "node_lost"
    assert b.view(box).read("kept") == b"this"
    entries = b.get("/v1/audit", operation="node.drain")["entries"]
    assert [entry["status"] for entry in entries].count(202) == 1

    a.stop()
    a.start()
    assert listed(a, "n1").items() >= {"state": "up", "drained": False}.items()

    # As from a service manager that signals every process: it must count as one signal.
    with b.stream("POST", f"{box.path}/exec", {"argv": ["sleep", "0.5"]}) as response:
        os.kill(daemon_of(b), signal.SIGTERM)
        eventually(lambda: not is_ready(b))
        b.process.terminate()
        assert collect(response).code == 0
    assert b.process.wait(WAIT) == 0
    assert listed(a, "n2")["drained"]


def refusal(server, data_dir=None, **env):
    """What a server says that does not start."""
    arguments = [
        "serve",
        "--listen",
        f"{server.address}:0",
        "--data-dir",
        data_dir or server.data_dir,
    ]
    process = server.account.popen(
        *arguments,
        env={**server.env, **env},
        prefix=server.prefix,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        said = process.communicate(timeout=WAIT)[0].decode()
    finally:
        process.kill()
    assert process.returncode in (1, 2), said
    return said


def copy_identity(node, name):
    copy = node.account.home / name
    (copy / "daemon").mkdir(parents=True)
    shutil.copy(node.data_dir / "daemon/node", copy / "daemon")
    (copy / "daemon/node").chmod(0o644)
    return copy


def test_what_does_not_belong_is_refused(start_cluster):
    cluster, foreign = start_cluster(1), start_cluster(0)
    [node] = cluster.nodes
    home = node.account.home
    (home / "sqlite/daemon").mkdir(parents=True)
    (home / "sqlite/daemon/catalog.db").touch()
    damaged = copy_identity(node, "damaged")
    (damaged / "daemon/node").write_text("bothy node 2\n")
    cases = [
        ("copy of a running node", copy_identity(node, "copy"), {}),
        ("another API key", home / "key", {"BOTHY_API_KEY": "different"}),
        ("another bucket", home / "bucket", {"BOTHY_OBJECTS": foreign.env["BOTHY_OBJECTS"]}),
        ("set objects", home / "alone", {"BOTHY_OBJECTS": ""}),
        ("set objects", copy_identity(node, "local"), {"BOTHY_OBJECTS": ""}),
        ("set catalog", copy_identity(node, "lite"), {"BOTHY_OBJECTS": "", "BOTHY_CATALOG": ""}),
        ("another catalog", copy_identity(node, "foreign"), foreign.env),
        ("bothy migrate", home / "sqlite", {}),
        ("newer bothy", damaged, {}),
    ]
    said = at_once(lambda case: refusal(node, case[1], **case[2]), cases)
    for (wanted, *_), text in zip(cases, said, strict=True):
        assert wanted in text
    assert [each["state"] for each in node.get("/v1/nodes")["nodes"]] == ["up"]

    cluster.sql("INSERT INTO nodes (id, name) VALUES ('old', 'old')")
    node.restart()
    assert "an old copy" in refusal(node, home / "copy")
    eventually(lambda: [each["name"] for each in node.get("/v1/nodes")["nodes"]] == ["n1"])


def test_a_catalog_without_a_bucket_serves_one_data_directory(start_cluster):
    cluster = start_cluster(0, env={"BOTHY_OBJECTS": ""}, lease_s=CALM_LEASE_S)
    node = cluster.add().start()
    box = node.create()
    box.post("/processes", argv=["sleep", "600"])
    assert "another data directory" in refusal(node, node.account.home / "second")
    node.kill()
    assert not is_frozen(node)
    assert node.start().view(box).sh("pgrep -c sleep").text == "1\n"


def test_the_service_manager_hears_from_the_process_that_it_started(start_cluster):
    node = start_cluster(0).add()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        node.env["NOTIFY_SOCKET"] = str(node.account.home / "notify")
        manager.bind(node.env["NOTIFY_SOCKET"])
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(WAIT)
        node.start()
        message, [(_, _, credentials)], _, _ = manager.recvmsg(64, 64)
    assert (message, struct.unpack_from("i", credentials)[0]) == (b"READY=1", node.process.pid)
    for pid in (node.process.pid, daemon_of(node), child_of(daemon_of(node))):
        assert b"postgres://" not in Path(f"/proc/{pid}/environ").read_bytes()


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({"BOTHY_CATALOG": "mysql://u:hunter2@127.0.0.1/x"}, "BOTHY_CATALOG: it must be like"),
        ({"BOTHY_CATALOG": "postgres://u:hunter2@127.0.0.1:1/x"}, "out of reach"),
        ({"BOTHY_CATALOG": "postgres://u:hunter2" + "x" * 3000}, "longer than 2047"),
        ({"BOTHY_OBJECTS": "s3://bucket"}, "objects needs catalog"),
        ({"BOTHY_OBJECTS": "s3://"}, "BOTHY_OBJECTS: it must be like"),
        ({"BOTHY_NODE_NAME": "two words"}, "BOTHY_NODE_NAME: it must be"),
        ({"BOTHY_NODE_ADDRESS": "localhost"}, "HOST:PORT"),
        ({"BOTHY_NODE_ADDRESS": "0.0.0.0:80"}, "must name this machine"),
    ],
)
def test_a_bad_setting_is_named_and_a_password_is_not(env, wanted):
    with contextlib.closing(Server(on_postgres=False)) as server:
        server.log_path.touch()
        said = refusal(server, **env)
    assert wanted in said
    assert "hunter2" not in said
