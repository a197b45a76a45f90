"""What the tests of previews share."""

import contextlib
import random
import socket
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

from harness import WAIT, check_sanitizers, eventually

APP = Path(__file__).with_name("preview_app.py")


def start(sandbox, port, *argv, **fields):
    """Starts a server, and waits until it listens."""
    sandbox.post("/processes", argv=argv, **fields)
    probe = f": </dev/tcp/127.0.0.1/{port} || : </dev/tcp/::1/{port}"
    eventually(lambda: sandbox.sh(probe).code == 0)


def start_app(sandbox, port=8000, address="127.0.0.1"):
    start(sandbox, port, "python3", "-SIc", APP.read_text(), address, str(port))


def saying(reply, close=False):
    """The path at which the app replies with these very bytes."""
    return ("/say-and-close?" if close else "/say?") + quote(reply)


class Visitor:
    """Somebody who knows a preview's host, and has no key."""

    def __init__(self, server, preview):
        self.server, self.host = server, preview["url"].partition("://")[2]
        self.url = preview["url"]

    def request(self, method="GET", path="/", body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"Host": self.host, **headers}
        return self.server.request(method, path, body, headers=headers, key=None)

    def seen(self, **headers):
        """The headers that the app gets."""
        return self.request(**headers).json()["headers"]

    def head(self, line, *headers):
        return "\r\n".join([line, f"Host: {self.host}", *headers, "", ""]).encode()

    @contextlib.contextmanager
    def raw(self, data):
        with socket.create_connection(("127.0.0.1", self.server.port), WAIT) as connection:
            connection.sendall(data)
            yield connection


def read_until(connection, end):
    data = b""
    while not data.endswith(end):
        more = connection.recv(1)
        assert more, data
        data += more
    return data


def read_all(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@contextlib.contextmanager
def port_forward(bothy, env, *args):
    """Yields the process, and the address that it listens on."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with bothy.popen("port-forward", *args, env=env, **pipes) as process:
        try:
            host, _, port = process.stdout.readline().partition(" -> ")[0].rpartition(":")
            yield process, (host.strip("[]"), int(port))
        finally:
            process.terminate()
            check_sanitizers(process.stderr.read())


def check_duplex(address):
    """Has the app echo more than all the buffers hold. Returns the connection."""
    data = random.Random(2).randbytes(1 << 20) * 32
    connection = socket.create_connection(address, WAIT)
    connection.sendall(b"GET /upgrade HTTP/1.1\r\n\r\n")
    read_until(connection, b"hello")
    sender = threading.Thread(target=connection.sendall, args=[data])
    sender.start()
    with connection.makefile("rb") as stream:
        assert stream.read(len(data)) == data
    sender.join()
    return connection
