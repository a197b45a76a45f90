"""Reading, writing and unpacking files."""

import http.client
import io
import random
import socket
import tarfile

import pytest

from harness import eventually

MIB = 1 << 20


def archive(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 3 * MIB + 1])
def test_round_trip(sandbox, size):
    data = random.Random(size).randbytes(size)
    sandbox.write("new/dir/file", "longer than some")
    assert sandbox.request("PUT", "/file/workspace/new/dir/file", data).json() == {"ok": True}
    response = sandbox.request("GET", "/file/workspace/new/dir/file")
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert int(response.headers["Content-Length"]) == size
    assert response.body == data


def test_names_are_decoded_exactly_once(sandbox):
    assert sandbox.request("PUT", "/file/workspace/a+b%20%2541%23%3F%C3%A9?x", b"1").status == 200
    assert sandbox.exec("ls", "--literal").text == "a+b %41#?é\n"


@pytest.mark.parametrize("method", ["GET", "PUT"])
@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("", 400),
        ("workspace", 400),
        ("workspace/a%00b", 400),
        ("workspace/100%", 400),
        pytest.param("workspace/" + "a/" * 2048, 400, id="long"),
        ("a.txt", 403),
        ("workspace2/a", 403),
        ("workspace/../tmp/a", 403),
        ("workspace/%2e%2e%2ftmp/a", 403),
    ],
)
def test_path_rule(sandbox, method, path, status):
    response = sandbox.request(method, f"/file/{path}")
    assert (response.status, response.json()["code"]) == (status, "invalid_request")


def test_what_cannot_be_read(sandbox):
    assert sandbox.sh("mkfifo fifo; touch file").code == 0
    for name in ("absent", "file/below", "%FF"):
        response = sandbox.request("GET", f"/file/workspace/{name}")
        assert (response.status, response.json()["code"]) == (404, "workspace_read_not_found")
    assert sandbox.request("GET", "/file/workspace/fifo").status == 400


def test_upload_cut_short_changes_nothing(server, sandbox):
    sandbox.write("a", "old")
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            f"PUT {sandbox.path}/file/workspace/a HTTP/1.1\r\nHost: h\r\n"
            f"Authorization: Bearer {server.key}\r\nContent-Length: 9\r\n\r\nnew".encode()
        )
        connection.shutdown(socket.SHUT_WR)
        assert not connection.recv(100).startswith(b"HTTP/1.1 200")
    assert sandbox.read("a") == b"old"
    eventually(lambda: sandbox.exec("ls", "-A").text == "a\n")


def test_upload_limit(start_server):
    sandbox = start_server({"max_upload_mb": 1}).create()
    sandbox.write("a", bytes(MIB))
    for body in (b"x" * (MIB + 1), iter([b"x" * MIB, b"x"])):
        response = sandbox.request("PUT", "/file/workspace/a", body)
        assert (response.status, response.json()["code"]) == (413, "payload_too_large")
    assert sandbox.read("a") == bytes(MIB)
    assert sandbox.request("POST", "/hydrate", archive({"b": bytes(MIB)})).status == 400


def test_large_file_streams_in_bounded_memory(start_server):
    server = start_server()
    sandbox = server.create(ephemeral=True)
    before = server.peak_memory()
    block = random.Random(1).randbytes(MIB)
    sandbox.write("large", iter([block] * 128))
    with server.stream("GET", f"{sandbox.path}/file/workspace/large") as response:
        assert [piece == block for piece in iter(lambda: response.read(MIB), b"")] == [True] * 128
    assert server.peak_memory() - before < 32 * MIB


def test_hydrate_unpacks_over_the_workspace(sandbox):
    sandbox.write("kept", "1")
    sandbox.write("replaced", "old")
    files = {"replaced": b"2", "./bin/run": b"#!/bin/sh\ncat kept replaced"}
    assert sandbox.request("POST", "/hydrate", archive(files)).json() == {"ok": True}
    assert sandbox.exec("bin/run").text == "12"


@pytest.mark.parametrize(
    "body",
    [b"", b"not an archive", archive({"a": bytes(5000)})[:2000], archive({"../a": b""})],
    ids=["empty", "text", "cut", "outside"],
)
def test_hydrate_refuses_a_bad_archive(sandbox, body):
    response = sandbox.request("POST", "/hydrate", body)
    assert (response.status, response.json()["code"]) == (400, "invalid_request")


def persisted(sandbox, query=""):
    response = sandbox.request("POST", "/persist" + query)
    assert response.status == 200, response
    with tarfile.open(fileobj=io.BytesIO(response.body)) as tar:
        return response.body, {member.name: member for member in tar}


def test_persist_then_hydrate_elsewhere(server, sandbox):
    make = "mkdir -p a/b empty; seq 99999 >a/b/n; chmod 750 a/b/n; ln a/b/n hard; ln -s a/b link"
    assert sandbox.sh(make + "; mkfifo fifo").code == 0
    body, members = persisted(sandbox)
    assert list(members) == [".", "./a", "./a/b", "./a/b/n", "./empty", "./hard", "./link"]
    assert members["./hard"].isreg()

    other = server.create()
    assert other.request("POST", "/hydrate", body).status == 200
    show = "find . ! -type p -printf '%p %m %l\\n' | sort; cksum hard a/b/n"
    assert other.sh(show).text == sandbox.sh(show).text
    other.delete()


def test_persist_excludes(sandbox):
    assert sandbox.sh("mkdir -p a/b c/a; touch a/b/f a/g c/a/f x.log").code == 0
    _, members = persisted(sandbox, "?excludes=a/b%2C*.log,,c/a/f")
    assert list(members) == [".", "./a", "./a/g", "./c", "./c/a"]
    assert sandbox.request("POST", "/persist?excludes=a,../b").status == 400
    assert sandbox.request("POST", "/persist?excludes=" + "a," * 1025).status == 400
    assert sandbox.server.request("POST", "/v1/sandbox/nosuch/persist").status == 404


def test_a_persist_that_fails_never_looks_whole(sandbox):
    assert sandbox.sh("touch z; chmod 0 z").code == 0
    early = sandbox.request("POST", "/persist")
    assert (early.status, early.json()["code"]) == (502, "workspace_archive_read_error")
    assert "./z" in early.json()["error"]

    sandbox.write("a", bytes(MIB))
    with pytest.raises(http.client.IncompleteRead):
        sandbox.request("POST", "/persist")
