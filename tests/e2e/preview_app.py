"""Runs in a sandbox: a server that shows what it was sent, and says what it is told to."""

import json
import socket
import sys
import threading
from urllib.parse import unquote_to_bytes


def pieces(stream, headers):
    if headers.get("transfer-encoding") != "chunked":
        yield stream.read(int(headers.get("content-length", 0)))
        return
    while size := int(stream.readline(), 16):
        yield stream.read(size)
        stream.readline()
    stream.readline()


def answer(client, stream, serial):
    """Returns whether to wait for another request."""
    line = stream.readline().decode()
    if not line:
        return False
    pairs = [each.decode().strip().split(": ", 1) for each in iter(stream.readline, b"\r\n")]
    headers = {name.lower(): "".join(value) for name, *value in pairs}
    path, _, query = line.split()[1].partition("?")
    if path in ("/say", "/say-and-close"):
        client.sendall(unquote_to_bytes(query))
        return path == "/say"
    if path == "/mirror":  # each chunk as it comes
        client.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for piece in pieces(stream, headers):
            client.sendall(b"%x\r\n%s\r\n" % (len(piece), piece))
        client.sendall(b"0\r\n\r\n")
        return True
    if path == "/upgrade":
        client.sendall(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\nhello")
        while data := stream.read1():
            client.sendall(data)
        client.sendall(b"bye")
        return False
    length = sum(map(len, pieces(stream, headers)))
    seen = {"line": line.strip(), "headers": headers, "length": length, "connection": serial}
    body = json.dumps(seen).encode()
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    return True


def converse(client, serial):
    with client, client.makefile("rb") as stream:
        while answer(client, stream, serial):
            pass


def main(address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    listener = socket.create_server((address, int(port)), family=family)
    for serial in range(10**9):
        threading.Thread(target=converse, args=(listener.accept()[0], serial)).start()


main(*sys.argv[1:])
