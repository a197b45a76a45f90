"""What every route shares: credentials, errors and connections."""

import contextlib
import http.client
import os
import resource
import socket

import pytest

from harness import WAIT, Server, declared_routes, eventually, fill_route

HEALTH = b"GET /health HTTP/1.1\r\nHost: h\r\n\r\n"


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), WAIT)


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response, response.read()


def put_head(sandbox, length, key):
    return (
        f"PUT {sandbox.path}/file/workspace/a HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\n"
        f"Authorization: Bearer {key}\r\nContent-Length: {length}\r\n\r\n"
    ).encode()


def test_only_health_and_the_page_are_public(server):
    public = [path for _, path, access in declared_routes() if access == "PUBLIC"]
    assert public == [
        "/health",
        "/ready",
        "/",
        "/assets/:asset",
        "/lab",
        "/lab/",
        "/lab/assets/:asset",
    ]
    response = server.request("GET", "/health", key=None)
    assert (response.status, response.json()) == (200, {"ok": True})


@pytest.mark.parametrize(
    ("method", "path"),
    [row[:2] for row in declared_routes() if not row[2].startswith(("PUBLIC", "LAB_"))],
)
def test_route_refuses_a_missing_or_wrong_key(server, method, path):
    for key in (None, " ", "wrong", server.key[:-1], server.key + "0", server.key.upper()):
        response = server.request(method, fill_route(path), {"argv": ["true"]}, key=key)
        assert response.status == 401
        assert response.json() == {"error": "Unauthorized", "code": "unauthorized"}


@pytest.mark.parametrize(("scheme", "status"), [("bEARER ", 200), ("Basic ", 401), ("", 401)])
def test_scheme(server, scheme, status):
    headers = {"authorization": scheme + server.key}
    response = server.request("GET", "/v1/sandbox/abc/running", key=None, headers=headers)
    assert response.status == status


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/x"), ("POST", "/health"), ("GET", "/v1/sandbox//running")]
)
def test_unknown_route_is_a_plain_404(server, method, path):
    response = server.request(method, path)
    assert (response.status, response.headers.get_content_type()) == (404, "text/plain")


@pytest.mark.parametrize("name", ["ABC", "a1", "a" * 129, "a%2Fb", "a%00", "%zz"])
def test_malformed_id_is_refused_before_the_key(server, name):
    response = server.request("GET", f"/v1/sandbox/{name}/running", key=None)
    assert (response.status, response.json()["code"]) == (400, "invalid_request")


def test_pipelined_requests_are_all_answered(server):
    with connect(server) as connection:
        connection.sendall(HEALTH * 200)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as replies:
            assert replies.read().count(b'{"ok":true}') == 200


def test_body_is_asked_for_only_when_wanted(server, sandbox):
    with connect(server) as connection:
        connection.sendall(put_head(sandbox, 2, "wrong"))
        assert connection.recv(12) == b"HTTP/1.1 401"
    with connect(server) as connection:
        connection.sendall(put_head(sandbox, 2, server.key))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"hi")
        assert answer(connection)[0].status == 200
    assert sandbox.read("a") == b"hi"


def test_refusal_reaches_a_client_that_sends_everything_first(server):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("PUT", "/v1/sandbox/abc/file/workspace/a", bytes(32 << 20))
        assert connection.getresponse().status == 401


def with_descriptors(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, count))


def test_too_many_connections_get_503():
    with contextlib.closing(Server({"max_instances": 20})) as server:
        server.start(preexec_fn=with_descriptors(240 + 3 * 20))  # each instance has three wires
        with contextlib.ExitStack() as held:
            for _ in range(80):
                connection = held.enter_context(connect(server))
                connection.sendall(HEALTH)
                assert answer(connection)[0].status == 200
            refused = server.request("GET", "/health")
            assert (refused.status, refused.json()["code"]) == (503, "capacity_exceeded")
            assert refused.headers["Retry-After"] == "1"
        eventually(lambda: server.request("GET", "/health").status == 200)


def test_running_out_of_descriptors_is_survived():
    with contextlib.closing(Server({"max_instances": 2})) as server:
        with contextlib.ExitStack() as inherited:
            fds = [inherited.enter_context(open(os.devnull)).fileno() for _ in range(180)]
            server.start(preexec_fn=with_descriptors(240), pass_fds=fds)
        with contextlib.ExitStack() as held:
            for _ in range(70):
                held.enter_context(connect(server))
            eventually(lambda: "cannot accept connections" in server.log)
        eventually(lambda: server.request("GET", "/health").status == 200)
