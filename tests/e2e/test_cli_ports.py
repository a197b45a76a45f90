"""bothy expose and bothy port-forward."""

import json
import socket

import pytest

from previewing import check_duplex, port_forward, read_all, start_app


def test_expose(server, sandbox, bothy):
    def expose(*args):
        return bothy("expose", sandbox.id, *args, env=server.client_env)

    url = f"http://80-{sandbox.id}-mine.localhost:{server.port}"
    assert expose(80, "--token", "mine", "--keep-host").stdout == url + "\n"
    assert json.loads(expose(80, "--json").stdout)["keep_host"]
    assert expose().stdout.split() == ["PORT", "URL", "80", url]
    assert [expose(80, "--revoke").returncode for _ in range(2)] == [0, 1]
    for args in (["0"], ["x"], ["--revoke"], [80, "--revoke", "--keep-host"], [80, "--token=-"]):
        assert expose(*args).returncode == 2, args


@pytest.mark.concurrent
def test_port_forward_carries_both_ways_and_half_closes(server, sandbox, bothy):
    start_app(sandbox)
    with (
        port_forward(bothy, server.client_env, sandbox.id, "0:8000") as (_, address),
        check_duplex(address) as connection,
    ):
        connection.shutdown(socket.SHUT_WR)
        assert read_all(connection) == b"bye"


def test_port_forward_resets_and_says_why(server, sandbox, bothy):
    with port_forward(bothy, server.client_env, sandbox.id, "0:81") as (process, address):
        for _ in range(2):
            with pytest.raises(ConnectionResetError), socket.create_connection(address) as local:
                local.recv(1)
            assert "nothing listens on port 81" in process.stderr.readline()
    for mapping in ("0", "a:80", "80:", "70000:80", "1:2:3"):
        assert bothy("port-forward", sandbox.id, mapping, env=server.client_env).returncode == 2


def test_plain_tcp_needs_a_key(sandbox):
    headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
    assert sandbox.request("GET", "/ports/80/connect", headers=headers, key=None).status == 401
    assert (
        sandbox.request("GET", "/ports/80/connect", headers=headers).json()["code"] == "port_closed"
    )
