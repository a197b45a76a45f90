"""A server that is crowded, stalled or short of something refuses cleanly, and then recovers."""

import contextlib
import http.client
import itertools
import json
import os
import resource
import socket
import subprocess
from pathlib import Path

import pytest

import imaging
from harness import BUILD, SLOW, WAIT, Server, collect, eventually, needs_root, slow
from scripted import Scripted
from test_disk import small_disk

HEALTH = b"GET /health HTTP/1.1\r\nHost: h\r\n\r\n"
SPARE_THREADS = 16  # that the server keeps for the next connections
NAMES = (f"n{number}" for number in itertools.count())
TASK = {
    "files": [{"path": "a.sh", "content": "true"}],
    "test": "sh a.sh",
    "patchable": ["a.sh"],
    "check": True,
}


def status_of(server, name):
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(f"{name}:")).split()[1])


def descriptors(server):
    return {int(path.name) for path in Path(f"/proc/{server.process.pid}/fd").iterdir()}


def connect(server):
    return socket.create_connection((server.address, server.port), WAIT)


@needs_root
@pytest.mark.heavy
def test_five_thousand_idle_connections_cost_little_and_hold_nothing_up():
    count, (soft, hard) = 5000, resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 3 * count + 100:
        pytest.skip("the limit on descriptors is too low")
    with contextlib.closing(Server({"max_instances": 8}).start()) as server:
        box = server.create()
        before = status_of(server, "Threads"), len(descriptors(server)), status_of(server, "VmRSS")
        with contextlib.ExitStack() as held:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
            idle = []
            for _ in range(count):
                idle.append(held.enter_context(connect(server)))
                idle[-1].sendall(HEALTH)
                assert idle[-1].recv(999).endswith(b'{"ok":true}')
            each_kib = (status_of(server, "VmRSS") - before[2]) / count
            print(f"{each_kib:.1f} KiB for each")
            assert each_kib < 64 or "san" in BUILD.name
            assert box.fork().exec("echo", "served").text == "served\n"
            for connection in idle:
                connection.sendall(HEALTH)
            assert all(connection.recv(999).endswith(b'{"ok":true}') for connection in idle)
        eventually(lambda: status_of(server, "Threads") <= before[0] + SPARE_THREADS + 2)
        eventually(lambda: len(descriptors(server)) <= before[1] + 8)  # the fork's


@needs_root
def test_stalled_clients_hold_up_nobody_and_leave_nothing(start_server):
    server = start_server()
    box = server.create()
    assert box.sh("echo old > kept; truncate -s 1G big").code == 0
    before, memory = len(descriptors(server)), server.peak_memory()
    flood = json.dumps({"argv": ["yes"], "kill_on_close": True})

    def request(line, length=0, body=""):
        headers = f"Host: h\r\nAuthorization: Bearer {server.key}\r\nContent-Length: {length}"
        return f"{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}"

    stalls = [
        "",
        "GET /health HTTP/1.1\r\nHo",
        request("POST /v1/sandbox", 2 << 20, "{"),
        request(f"POST {box.path}/exec", 32 << 20, "{"),
        request(f"PUT {box.path}/file/workspace/kept", 999, "new"),
        request(f"POST {box.path}/hydrate", 9999, "a"),
        request("PUT /v1/images/stalled", 9999, "a"),
        request(f"GET {box.path}/file/workspace/big"),
        request(f"POST {box.path}/persist"),
        request(f"POST {box.path}/exec", len(flood), flood),
    ]
    with contextlib.ExitStack() as held:
        for text in stalls * 4:
            connection = held.enter_context(connect(server))
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.sendall(text.encode())
        eventually(lambda: box.sh("pgrep -c yes").stdout == b"4\n")
        assert box.read("kept") == b"old\n"
        box.write("other", "written")
        assert box.fork().read("other") == b"written"
        assert server.peak_memory() - memory < 128 << 20
    eventually(lambda: len(descriptors(server)) <= before + 8)  # the fork's
    eventually(lambda: box.sh("pgrep yes; ls -A").stdout == b"big\nkept\nother\n")
    assert box.read("kept") == b"old\n"


class Client:
    """Does some of everything on one connection, which it has made before the shortage."""

    def __init__(self, server, model):
        self.server, self.model = server, model
        self.box, self.asleep = server.create(), server.create()
        self.box.write("kept", "kept")
        self.point = self.box.checkpoint()
        self.connection = http.client.HTTPConnection(server.address, server.port, timeout=WAIT)
        self.call("GET", "/health")

    def call(self, method, path, body=None):
        """(status, message) if it is refused."""
        data = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(method, path, data, {"Authorization": f"Bearer {self.server.key}"})
        response = self.connection.getresponse()
        text = response.read()
        if response.status >= 400:
            return response.status, json.loads(text)["error"]
        if path.endswith("/exec"):
            assert collect(text.splitlines()).text == "kept"
        return None

    def calls(self):
        box, name = self.box.path, next(NAMES)
        return [
            ("POST", "/v1/sandbox", {"name": name}),
            ("POST", f"{box}/exec", {"argv": ["cat", "kept"]}),
            ("POST", f"{box}/processes", {"argv": ["true"]}),
            ("GET", f"{box}/file/workspace/kept"),
            ("PUT", f"{box}/file/workspace/{name}", b"new"),
            ("POST", f"{box}/tools/grep", {"pattern": "kept"}),
            ("POST", f"{box}/persist"),
            ("POST", f"{box}/checkpoints"),
            ("GET", f"{box}/diff?from={self.point}"),
            ("GET", f"/v1/checkpoints/{self.point}/export"),
            ("POST", f"{box}/fork", {"name": f"{name}-fork"}),
            ("GET", f"{self.asleep.path}/running"),
            ("POST", f"{self.asleep.path}/sleep"),
            ("PUT", f"/v1/images/{name}", imaging.tar_of({"a": b"a"})),
            ("POST", "/v1/volumes", {"name": name}),
            ("POST", "/v1/keys", {}),
            ("POST", "/v1/agents", {"model": self.model, "message": "Hello.", "name": name}),
            ("POST", "/v1/repairs", {**TASK, "background": True}),
            ("GET", "/v1/sandbox?details=true"),
            ("GET", "/metrics"),
        ]

    def refusals(self, shortage=contextlib.nullcontext):
        """Each call is made under a shortage of its own."""
        found = []
        for call in self.calls():
            if self.connection.sock is None:
                self.call("GET", "/health")
            with shortage():
                refusal = self.call(*call)
            found += [(*refusal, *call[:2])] if refusal else []
        return found

    def check_recovery(self):
        assert self.refusals() == []
        self.connection.close()
        for listed in ("agents", "repairs"):
            for each in self.server.get(f"/v1/{listed}", limit=1000)[listed]:
                assert self.server.request("DELETE", f"/v1/{listed}/{each['id']}").status == 204
        for each in self.server.get("/v1/sandbox", limit=1000)["sandboxes"]:
            self.server.delete(each["id"])
        assert self.server.request("POST", "/v1/fsck").json()["ok"]


def check_all(refusals, status):
    assert refusals, "nothing was short"
    wrong = [str(refusal) for refusal in refusals if refusal[0] != status]
    assert not wrong, "\n".join(wrong)


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@contextlib.contextmanager
def lowered(server, flag, value):
    """One of the daemon's soft limits. Its own user may do so, and root only with a capability."""

    def prlimit(*args):
        ids = {"user": status_of(server, "Uid"), "group": status_of(server, "Gid")}
        command = ["prlimit", f"--pid={server.process.pid}", *args]
        return subprocess.check_output(command, text=True, **ids).strip()

    was = prlimit(flag, "--noheadings", "--output=SOFT")
    prlimit(f"{flag}={value}:")
    try:
        yield
    finally:
        prlimit(f"{flag}={was}:")


@needs_root
def test_each_call_survives_the_want_of_each_descriptor(start_server, models):
    server = start_server(env=models.env)
    client = Client(server, models.always("Done.").model)

    def leaving(room):
        used = descriptors(server)
        free = (number for number in itertools.count() if number not in used)
        return lowered(server, "--nofile", next(itertools.islice(free, room, None)))

    found = []
    for room in range(12) if SLOW else (0, 2):
        found += client.refusals(lambda room=room: leaving(room))
    check_all(found, 503)
    client.check_recovery()


@needs_root
def test_the_want_of_threads_is_503(start_server, models):
    server = start_server(env=models.env)
    client = Client(server, models.always("Done.").model)
    found = client.refusals(lambda: lowered(server, "--nproc", 0))
    check_all(found, 503)
    with lowered(server, "--nproc", 0), contextlib.ExitStack() as held:
        answers = set()
        for _ in range(SPARE_THREADS + 4):
            connection = held.enter_context(connect(server))
            connection.sendall(HEALTH)
            answers.add(connection.recv(12))
        assert answers - {b"HTTP/1.1 200"} == {b"HTTP/1.1 503"}
    client.check_recovery()


def take_inodes(directory):
    for name in NAMES:
        (directory / name).touch()


def take_blocks(directory):
    with (directory / "bulk").open("ab") as file:

        def grow(size):
            while True:
                os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)

        with contextlib.suppress(OSError):
            grow(1 << 20)
        grow(1024)


@needs_root
@pytest.mark.parametrize("take", [take_blocks, pytest.param(take_inodes, marks=slow)])
def test_a_disk_that_somebody_else_fills_is_507(models, take):
    with small_disk({"disk_reserve_mb": 0}, ["-N2000"]) as server:
        server.env |= models.env
        client = Client(server.restart(), models.always("Done.").model)
        (server.disk / "other").mkdir()
        doomed = server.create()
        doomed.post("/sleep")

        @contextlib.contextmanager
        def full():
            """Again before each call, since the server may have freed something."""
            with pytest.raises(OSError, match="No space"):
                take(server.disk / "other")
            yield

        found = client.refusals(full)
        check_all(found, 507)
        with full():
            doomed.delete()
        subprocess.run(["rm", "-r", server.disk / "other"], check=True)
        eventually(lambda: server.request("GET", "/ready").status == 200)
        client.check_recovery()
