"""What the daemon does with answers that no honest guest would give."""

import contextlib
import errno
import http.client
import random
import re
import socket
import struct

import pytest

from harness import Server, eventually
from lying import FIELDS, FRAMES, field, frame, impostor

STARTED = frame("OK", ID=b"p")
LOCAL = "curl -sS -o /dev/null -w %{http_code} --noproxy '*' http://127.0.0.1:61001/"


@pytest.fixture(scope="module")
def server():
    with contextlib.closing(Server()) as own:
        yield own.start()


@pytest.fixture
def sandbox(server):
    """It must work again afterwards, and so must the server."""
    made = server.create()
    assert made.exec("true").code == 0
    yield made
    assert made.exec("echo", "whole").text == "whole\n"
    made.delete()


def flood(first, again):
    def send(connection):
        connection.sendall(first)
        while True:
            connection.sendall(again * 4096)

    return send


def giving(*sockets):
    return lambda to: socket.send_fds(to, [frame("OK")], [each.fileno() for each in sockets])


def test_nonsense_is_a_failure_and_never_an_exit(sandbox):
    at_the_start = [
        frame("OK"),
        frame("EXIT", ID=b"p"),
        frame("OK", ID=b"p\r\nSet-Cookie: a=b"),
        frame("OK", ID=b"p" * 1000),
        frame("OK", field("ID", b"p")[:-1]),
        frame("ERROR", ERRNO=0, MESSAGE=b"fine"),
        frame("ERROR", ERRNO=1 << 32, MESSAGE=b"fine"),
        frame("ERROR", ERRNO=1),
        struct.pack("II", 2**32 - 1, 1),
    ]
    for answer in at_the_start:
        with impostor(sandbox, START=answer):
            response = sandbox.request("POST", "/exec", {"argv": ["true"]})
        assert response.status == 502, answer
        assert "malformed reply" in response.json()["error"], answer
    later = [
        b"",
        frame("EXIT", ID=b"p")[:-1],
        frame("EXIT"),
        frame("EXIT", ID=b"p", CODE=256),
        frame("EXIT", ID=b"p", SIGNAL=1000),
        frame("END"),
        frame("GAP", STDOUT_AT=1),
        frame("STDOUT", b"x" * (1 << 20)),
        frame(999),
    ]
    for answer in later:
        with impostor(sandbox, START=STARTED + answer):
            result = sandbox.exec("true")
        assert (result.exit, result.error["code"]) == (None, "exec_transport_error"), answer[:40]


def test_a_file_is_whole_or_its_download_fails(sandbox):
    def read(size, *pieces):
        answer = frame("OK", SIZE=size) + b"".join(frame("DATA", each) for each in pieces)
        with impostor(sandbox, READ_FILE=answer + frame("END")):
            try:
                response = sandbox.request("GET", "/file/workspace/a")
            except (http.client.IncompleteRead, ConnectionError):
                return None
        return response.body if response.status == 200 else None

    assert read(4, b"ab", b"cd") == b"abcd"
    assert [read(4, b"ab"), read(1, b"ab"), read(3, b"ab", b"cd"), read(1 << 63)] == [None] * 4


def test_an_error_cannot_speak_for_the_server(sandbox):
    """Two of them are also what a mount gives whose driver has died."""
    claims = "ECONNABORTED ENOTCONN EIDRM ECOMM EREMOTE ENETRESET EUCLEAN ENOKEY ENOLINK ETIME"
    for name in claims.split():
        answer = frame("ERROR", ERRNO=getattr(errno, name), MESSAGE=b"\xff\nbothy: error: forged")
        with impostor(sandbox, READ_FILE=answer):
            response = sandbox.request("GET", "/file/workspace/a")
        assert (response.status, response.json()["code"]) == (502, "exec_transport_error"), name
    assert "\nbothy: error: forged" not in sandbox.server.log


def test_a_flood_does_not_outlast_a_deadline(sandbox):
    with impostor(sandbox, WATCH=flood(STARTED, frame("GAP", STDOUT_AT=1))):
        response = sandbox.request("POST", "/processes/p/wait", {"log": "yes", "timeout_ms": 1})
    assert response.status == 408, response


def test_figures_and_times_stay_in_range(sandbox):
    huge = dict.fromkeys(("PID", "STARTED_MS", "ENDED_MS", "STDOUT_AT"), 2**64 - 1)
    answer = frame("OK", ID=b"p", **huge) + frame("GAP", STDOUT_AT=2**64 - 1) + frame("END")
    with impostor(sandbox, WATCH=answer):
        logs = sandbox.server.get(f"{sandbox.path}/processes/p/logs")
    assert min(logs["pid"], logs["stdout_dropped"], logs["stdout_offset"]) >= 0
    assert re.match(r"\d{4}-", logs["started_at"])


def test_only_a_tcp_socket_stands_for_a_port(sandbox):
    upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
    with socket.socket(type=socket.SOCK_DGRAM) as udp, impostor(sandbox, SOCKET=giving(udp)):
        response = sandbox.request("GET", "/ports/8000/connect", headers=upgrade)
    assert "not its socket" in response.json()["error"]


@contextlib.contextmanager
def wired_by_the_test(sandbox):
    """A resumption asks the guest for its wires. It gets a blocking one twice, and one for DNS."""
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        with impostor(sandbox, WIRES=giving(tcp, udp, tcp)):
            sandbox.post("/pause")
            sandbox.post("/resume")
        yield tcp, udp


def complaints(sandbox):
    return sandbox.server.log.count(f"sandbox {sandbox.id} has tampered")


def test_a_guest_that_shuts_its_wires_loses_only_its_own_network(server, sandbox):
    other = server.create()
    with wired_by_the_test(sandbox) as wires:
        for wire in wires:
            with contextlib.suppress(OSError):  # for UDP it fails, and has its effect
                wire.shutdown(socket.SHUT_RD)
        eventually(lambda: complaints(sandbox) == 3)
        assert other.sh(LOCAL).text.isdigit()
    other.delete()


def test_a_guest_that_makes_its_wire_block_holds_up_nobody(server, sandbox):
    """The daemon hears of one connection twice, as if the guest had taken it first."""

    def knock(tcp):
        socket.create_connection(tcp.getsockname()).close()
        return complaints(sandbox)

    other = server.create()
    with wired_by_the_test(sandbox) as (tcp, _):
        eventually(lambda: knock(tcp))
        assert other.sh(LOCAL).text.isdigit()
    other.delete()


CALLS = [
    ("START", "POST", "/exec", {"argv": ["true"]}),
    ("START", "POST", "/processes", {"argv": ["true"]}),
    ("LIST", "GET", "/processes", None),
    ("LIST", "GET", "/code/contexts", None),
    ("WATCH", "GET", "/processes/p/logs", None),
    ("WATCH", "GET", "/processes/p/logs?follow=true", None),
    ("WATCH", "POST", "/processes/p/wait", {"log": "a"}),
    ("KILL", "DELETE", "/processes/p", None),
    ("SIGNAL", "POST", "/processes/p/signal", {"signal": 15}),
    ("FEED", "POST", "/processes/p/stdin", b"a"),
    ("READ_FILE", "GET", "/file/workspace/a", None),
    ("WRITE_FILE", "PUT", "/file/workspace/a", b"a"),
    ("PACK", "POST", "/persist", None),
    ("TOOL", "POST", "/tools/ls", {}),
    ("TOOL", "POST", "/tools/watch", {}),
]
NUMBERS = [0, 1, 9, 255, 2**31, 2**63 - 1, 2**63, 2**64 - 1]
TEXTS = [b"", b"p", b"\xff\0", b"%n%s", b"a" * 5000, b"[]", b"{}", b'{"event":"watching"}', b"null"]
TEXTS += [b'{"event":"change","path":1}', b"python kernel of " + b"u" * 300 + b" in /"]


def any_fields(seeded, depth=0):
    tags = [tag.removeprefix("FIELD_") for tag in seeded.sample(sorted(FIELDS), 12)]
    made = field("ID", b"p") + b"".join(field(tag, seeded.choice(NUMBERS + TEXTS)) for tag in tags)
    return made if depth else made + field("PROCESS", any_fields(seeded, 1))


def any_frame(seeded):
    kind = seeded.choice([number for number in FRAMES.values() if number < FRAMES["GUEST_PING"]])
    return frame(kind, seeded.choice([any_fields(seeded), seeded.choice(TEXTS)]))


def test_any_frames_end_only_the_call_that_they_answer(sandbox):
    seeded, statuses = random.Random(1), set()
    for kind, method, route, body in CALLS * 12:
        frames = [frame("OK", any_fields(seeded)), *(any_frame(seeded) for _ in range(3))]
        with (
            impostor(sandbox, **{kind: b"".join(frames)}),
            contextlib.suppress(http.client.IncompleteRead, ConnectionError),
        ):
            statuses.add(sandbox.request(method, route, body).status)
    assert statuses >= {200, 502}
