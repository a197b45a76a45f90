"""Waits of many minutes, on servers whose clocks skip. See limiting.py and skipping.py."""

import contextlib
import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import agenting
import imaging
import previewing
import workshop
from edges_repair import task
from edges_traffic import answer
from harness import WAIT, events, eventually
from limiting import Section
from scripted import Gate, Reply, call, tries
from test_cluster_leases import child_of
from world import PUBLIC

SETTLE_S = 1  # from what shows that a wait is coming, to its start


@contextlib.contextmanager
def meanwhile(work):
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work)


@contextlib.contextmanager
def listening(at):
    """Outside. Yields the listener, and its port."""
    with at.world.outside():
        listener = socket.create_server((PUBLIC, 0))
    with listener:
        listener.settimeout(WAIT)
        yield listener, listener.getsockname()[1]


@Section("Images").long_wait("A `RUN`", "4 hours")
def _(at):
    context = imaging.tar_of({"Dockerfile": b"FROM host\nRUN echo begun; sleep 600"})
    with at.user.stream("POST", "/v1/images/slow/build", context) as response:
        said = events(response)
        assert ("stdout", b"begun\n") in said
        yield
        assert "4 hours" in dict(said)["error"]["error"]


@Section("Templates").long_wait("An upload's link", "30 minutes", slack=1)
def _(at):
    at.post("/v3/templates", name="t")
    link = at.request("GET", f"/templates/t/files/{0:064}").json()["url"].removeprefix(at.user.url)
    yield
    while (status := at.request("PUT", link, imaging.tar_of({"a": b""}), key=None).status) < 300:
        time.sleep(0.5)
    assert status == 401


@Section("Network").long_wait("A silent connection", "1 hour")
def _(at):
    with listening(at) as (listener, port):
        script = f"exec 3<>/dev/tcp/{PUBLIC}/{port}; echo hello >&3; cat <&3"
        process = at.box.post("/processes", argv=["bash", "-c", script])["id"]
        with listener.accept()[0] as connection:
            assert connection.recv(6) == b"hello\n"
            time.sleep(SETTLE_S)
            yield
            at.box.post(f"/processes/{process}/wait", log="reset")


@Section("Services").long_wait("An upstream's silence", "10 minutes")
def _(at):
    at.box.request("PUT", "/services", {"services": ["plain"]})
    curl = 'curl -s -o /dev/null -w "%{http_code}" $BOTHY_SERVICE_PLAIN_URL/silent/service'
    with meanwhile(lambda: at.run(curl)) as status:
        eventually(lambda: b"/silent/service" in at.upstream.silenced)
        time.sleep(SETTLE_S)
        yield
        assert status.result() == "504"


@Section("Previews").long_wait("Silence both ways", "1 hour")
def _(at):
    mute = """import socket, time
listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
kept = listener.accept()
print("asked", flush=True), time.sleep(600)"""
    process = at.box.post("/processes", argv=["python3", "-Sc", mute])["id"]
    at.box.post(f"/processes/{process}/wait", log="listening")
    visitor = previewing.Visitor(at.user, at.box.post("/ports", port=8000))
    with meanwhile(visitor.request) as reply:
        at.box.post(f"/processes/{process}/wait", log="asked")
        time.sleep(SETTLE_S)
        yield
        assert reply.result().status == 504


wait = Section("Apps and deploys").long_wait
NEVER_UP = {"name": "web", "command": "sleep 600", "port": 8000, "start_timeout_s": 3600}


@wait("A request held for an app", "5 minutes")
def _(at):
    visitor = previewing.Visitor(at.user, at.box.post("/apps", **NEVER_UP))
    with meanwhile(visitor.request) as reply:
        time.sleep(2 * SETTLE_S)
        yield
        assert b"starting" in reply.result().body


@wait("`wait`", "an hour")
def _(at):
    apps = f"{at.box.path}/apps"
    with meanwhile(lambda: at.box.post("/apps", **NEVER_UP, wait=True)) as app:
        eventually(lambda: at.user.get(apps)["apps"])
        time.sleep(SETTLE_S)
        yield
        assert app.result()["status"] != "running"


@Section("Agents' models").long_wait("Silence in a stream", "10 minutes")
def _(at):
    gate = Gate()
    script = at.models.always(tries(Reply("Begun.", gate=gate), "Done."))
    agent = agenting.create(at.user, model=script.model, message="Go.")
    gate.wait()
    time.sleep(8)  # curl takes the speed over several seconds
    yield
    assert agent.outcome()["text"] == "Done."
    gate.open()


@Section("E2B's sandboxes")("A sandbox's samples of metrics", "360", skips=True, costly=True)
def _(at, n):
    """Each call takes one, and so does the server every five seconds."""
    made = at.post("/v2/sandboxes", timeout=3600).json()["sandboxID"]
    seen = set()
    while len(seen) < n:
        at.clock.skip(1.1)
        kept = {each["timestamp"] for each in at.user.get(f"/sandboxes/{made}/metrics")}
        seen |= kept
    return len(kept) >= n


@Section("Services")("Idle connections to upstreams", "30 s", slack=2, skips=True, costly=True)
def _(at, n):
    at.box.request("PUT", "/services", {"services": ["plain"]})
    at.upstream.reply, before = answer().replace(b"close", b"keep-alive"), at.upstream.accepted
    at.clock.skip(60)
    at.run("curl -sf $BOTHY_SERVICE_PLAIN_URL/")
    time.sleep(0.2)
    at.clock.skip(n)
    at.run("curl -sf $BOTHY_SERVICE_PLAIN_URL/")
    return at.upstream.accepted == before + 1


@Section("Improving, and agents' diffs").long_wait("A preview's start", "60 s")
def _(at):
    project = imaging.write_tree(at.operator.account.home / "project", {"a": "a"})
    model = at.models.script(call("write", path="a", content="b"), "Done.").model
    flags = ["--goal", "Better.", "--model", model, "--serve", "sleep 600", "--json"]

    def apps():
        boxes = (each["id"] for each in at.user.get("/v1/sandbox")["sandboxes"])
        return any(b'"site"' in at.request("GET", f"/v1/sandbox/{box}/apps").body for box in boxes)

    with meanwhile(lambda: at.bothy("improve", project, *flags, timeout=200)) as done:
        eventually(lambda: done.done() or apps())
        time.sleep(SETTLE_S)
        yield
        unchecked = json.loads(done.result().stdout)["unchecked"]
        assert "did not start: nothing listens" in str(unchecked), unchecked


@Section("Agents").long_wait(
    "The wait for a place under `max_instances`",
    "`agents.capacity_wait_s`",
    stands_for=600,
    settings={"max_instances": 1},
)
def _(at):
    at.run("true")
    agent = agenting.create(at.user, model=at.models.always("Done.").model, message="Go.")
    agent.until("retrying")
    yield
    assert agent.outcome()["code"] == "capacity_exceeded"


@contextlib.contextmanager
def setting_up(at, **fields):
    """Yields the answer to come, once a set-up that does not end is under way."""
    body = {"files": workshop.files_of(task(at)), "check": True, "setup": "sleep 600", **fields}
    with meanwhile(lambda: at.post("/v1/repairs", **body)) as done:
        time.sleep(3 * SETTLE_S)
        yield done


@Section("Repair").long_wait("A repair with its set-up", "2 hours")
def _(at):
    with setting_up(at, setup_timeout_s=7200) as done:
        yield
        assert "repair.max_time_s" in done.result().json()["message"]


@Section("Sandboxes and tenants").long_wait(
    "One piece of the jail's work, such as a checkpoint or a deletion", "10 minutes"
)
def _(at):
    at.run("true")
    jail = child_of(at.operator.process.pid)
    os.kill(jail, signal.SIGSTOP)
    try:
        with meanwhile(lambda: at.box.request("POST", "/checkpoints", {})) as done:
            time.sleep(SETTLE_S)
            yield
            assert "no answer from bothy-jail" in done.result().json()["error"]
    finally:
        os.kill(jail, signal.SIGCONT)
