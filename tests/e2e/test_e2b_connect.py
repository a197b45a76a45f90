"""envd's process service on the wire: what the SDKs do not send, or hide."""

import base64
import contextlib
import itertools
import json
import random
import struct

import pytest

from e2b_support import hanging_up
from harness import eventually


def frame(message, flags=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(text)) + text


def messages(response):
    assert (response.status, response.headers["Content-Type"]) == (200, "application/connect+json")
    while prefix := response.read(5):
        flags, length = struct.unpack(">BI", prefix)
        message = json.loads(response.read(length))
        yield message["event"] if flags == 0 else {"last": message}


def stdout_of(events):
    return b"".join(base64.b64decode(e["data"]["stdout"]) for e in events if "data" in e)


def sh(script, **fields):
    return {"process": {"cmd": "sh", "args": ["-c", script]}, **fields}


class Envd:
    def __init__(self, server, **fields):
        made = server.request("POST", "/v2/sandboxes", fields).json()
        self.server, self.id = server, made["sandboxID"]
        server.sandboxes.add(self.id)
        self.headers = {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": made["envdAccessToken"],
        }

    def call(self, method, body):
        path = f"/process.Process/{method}"
        return self.server.request("POST", path, body, headers=self.headers, key=None)

    @contextlib.contextmanager
    def stream(self, method, body, headers=None):
        body = frame(body) if isinstance(body, dict) else body
        options = {"headers": {**self.headers, **(headers or {})}, "key": None}
        with self.server.stream("POST", f"/process.Process/{method}", body, **options) as response:
            yield messages(response)

    def run(self, method, body, headers=None):
        with self.stream(method, body, headers) as events:
            return list(events)

    def launch(self, script, **fields):
        with self.stream("Start", sh(script, **fields)) as events:
            return {"process": next(events)["start"]}

    def running(self):
        return self.call("List", {}).json()["processes"]


@pytest.fixture(scope="module")
def envd(e2b_server):
    return Envd(e2b_server, envVars={"A": "1"})


def test_frames(envd):
    start, *rest = envd.run("Start", sh("printf $$; exit 3"))
    status = "exit status 3"
    assert rest == [
        {"data": {"stdout": base64.b64encode(b"%d" % start["start"]["pid"]).decode()}},
        {"end": {"exitCode": 3, "exited": True, "status": status, "error": status}},
        {"last": {}},
    ]


def test_bad_requests_end_the_stream(envd):
    good = frame(sh("true"))
    for body, headers, code in [
        (b"", None, "invalid_argument"),
        (good[:3], None, "invalid_argument"),
        (good[:-1], None, "invalid_argument"),
        (good + good, None, "invalid_argument"),
        (frame([]), None, "invalid_argument"),
        ({}, None, "invalid_argument"),
        ({"process": {"cmd": "sh", "args": [1]}}, None, "invalid_argument"),
        (sh("a\0b"), None, "invalid_argument"),
        (sh("true", pty={"size": {"cols": 70000}}), None, "invalid_argument"),
        (frame(sh("true"), flags=1), None, "unimplemented"),
        (b"\0\xff\xff\xff\xff", None, "resource_exhausted"),
        (good, {"Connect-Timeout-Ms": "soon"}, "invalid_argument"),
        (good, {"Authorization": "Basic !"}, "unauthenticated"),
    ]:
        (only,) = envd.run("Start", body, headers)
        assert only["last"]["error"]["code"] == code, body


def test_a_request_may_come_in_any_pieces(envd):
    chance, whole = random.Random(7), frame(sh("echo hi"))
    for _ in range(10):
        cuts = [0, *sorted(chance.sample(range(1, len(whole)), 12)), len(whole)]
        pieces = (whole[a:b] for a, b in itertools.pairwise(cuts))
        assert stdout_of(envd.run("Start", pieces)) == b"hi\n"


def test_keepalives_and_the_deadline(envd):
    with envd.stream("Start", sh("sleep 600"), {"Keepalive-Ping-Interval": "1"}) as events:
        which = {"process": next(events)["start"]}
        *_, last = envd.run("Connect", which, {"Connect-Timeout-Ms": "50"})
        assert last["last"]["error"]["code"] == "deadline_exceeded"
        assert next(events) == {"keepalive": {}}
    assert envd.call("SendSignal", {**which, "signal": 9}).json() == {}
    *before, last = envd.run("Start", sh("yes"), {"Connect-Timeout-Ms": "50"})
    assert last["last"]["error"]["code"] == "deadline_exceeded"
    assert not any("end" in each for each in before)


def test_tags_and_signals(envd):
    tagged = {"process": {"tag": "t"}}
    script = "trap 'echo bye; exit' TERM; echo ready; read line"
    with envd.stream("Start", sh(script, tag="t")) as events:
        pid = next(events)["start"]["pid"]
        assert stdout_of([next(events)]) == b"ready\n"
        assert envd.running() == [{"pid": pid, "tag": "t", "config": sh(script)["process"]}]
        for method, body, status, code in [
            ("SendSignal", {**tagged, "signal": "SIGNAL_UNSPECIFIED"}, 400, "invalid_argument"),
            ("SendSignal", {"process": {"tag": "u"}, "signal": 9}, 404, "not_found"),
            ("SendSignal", {"process": {"pid": 0}, "signal": 9}, 404, "not_found"),
            ("SendSignal", {"signal": 9}, 400, "invalid_argument"),
            ("SendInput", {**tagged, "input": {"pty": ""}}, 400, "invalid_argument"),
            ("SendInput", {**tagged, "input": {"stdin": "!"}}, 400, "invalid_argument"),
            ("Update", {**tagged, "pty": {}}, 500, "internal"),
        ]:
            response = envd.call(method, body)
            assert (response.status, response.json()["code"]) == (status, code), body
        assert envd.call("SendSignal", {**tagged, "signal": "SIGNAL_SIGTERM"}).json() == {}
        assert stdout_of(events) == b"bye\n"


def test_a_slow_follower_loses_nothing_and_cannot_delay_a_kill(envd):
    script = "read go; head -c 30000000 /dev/zero"
    with envd.stream("Start", sh(script)) as slow:
        which = {"process": next(slow)["start"]}
        with envd.stream("Connect", which) as quick:
            next(quick)
            envd.call("CloseStdin", which)
            ahead = 0
            while ahead < 2_000_000:  # past the guest's ring, which sockets' buffers allow
                ahead += len(stdout_of([next(quick)]))
        assert len(stdout_of(slow)) == 30_000_000
    with envd.stream("Start", sh("yes")) as unread:
        which = {"process": next(unread)["start"]}
        written = "grep wchar /proc/$(pgrep -x yes)/io; sleep 0.05"
        eventually(
            lambda: (
                len(set(stdout_of(envd.run("Start", sh(f"{written}; {written}"))).splitlines()))
                == 1
            )
        )
        assert envd.call("SendSignal", {**which, "signal": 9}).json() == {}
        assert envd.running() == []


def test_input_that_nobody_reads_is_dropped_when_its_client_leaves(envd):
    def ended():
        return envd.server.get("/v1/audit", operation="e2b.process.input")["entries"]

    which, before = envd.launch("sleep 600"), len(ended())
    for size in (130_000, 2_000_000):  # stuck at its end; stuck on its way
        body = {**which, "input": {"stdin": base64.b64encode(bytes(size)).decode()}}
        with pytest.raises(TimeoutError):
            envd.server.request(
                "POST", "/process.Process/SendInput", body, headers=envd.headers, timeout=0.5
            )
    eventually(lambda: len(ended()) == before + 2)
    assert envd.call("SendSignal", {**which, "signal": 9}).json() == {}


def test_variables(envd):
    assert envd.server.request("GET", "/envs", headers=envd.headers, key=None).json() == {
        "A": "1",
        "E2B_SANDBOX": "true",
        "E2B_SANDBOX_ID": envd.id,
        "E2B_TEMPLATE_ID": "base",
    }


def test_an_unheard_end_outlasts_other_commands_and_sleep(e2b_server):
    envd = Envd(e2b_server)
    with hanging_up(e2b_server, envd.id):
        which = envd.launch("read go; echo late")
    envd.call("CloseStdin", which)
    eventually(lambda: envd.running() == [])
    heard = [envd.run("Start", sh("true"))[0]["start"] for _ in range(70)]
    assert envd.run("Connect", {"process": heard[0]})[0]["last"]["error"]["code"] == "not_found"
    assert e2b_server.request("POST", f"/v1/sandbox/{envd.id}/sleep").status == 200
    events = envd.run("Connect", which)
    assert (stdout_of(events), events[-2]["end"]["exitCode"]) == (b"late\n", 0)


def test_processes_survive_a_restart(start_server):
    server = start_server()
    envd = Envd(server)
    which = envd.launch("cat", tag="t")
    before = envd.running()
    server.restart()
    assert envd.running() == before != []
    envd.call("SendInput", {**which, "input": {"stdin": "aGk="}})
    envd.call("CloseStdin", {"process": {"tag": "t"}})
    assert stdout_of(envd.run("Connect", which)) == b"hi"
