"""What the tests of apps and deploys share."""

import os
import signal
from urllib.parse import urlsplit

import host
from harness import eventually

# It listens at once, and is healthy only after WARM seconds and while there is no file `sick`.
SERVER = """
import os, socketserver, time
born, version = time.monotonic(), open("version").read()

class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        while line := self.rfile.readline():
            head = b"".join(iter(lambda: self.rfile.readline().strip(), b"")).lower()
            path = line.split()[1].decode()
            ready = time.monotonic() - born >= float(os.environ.get("WARM", 0))
            status = 200 if ready and not os.path.exists("sick") else 500
            body = (version + os.environ.get("SUFFIX", "")).encode()
            if path == "/die":
                os._exit(3)
            if path == "/hog":
                self.hoard = b"x" * (200 << 20)
            if path == "/slow":
                print("slow request begun")
                body += self.rfile.read(4)  # for as long as the client likes
            reply = b"HTTP/1.1 %d X\\r\\nContent-Length: %d\\r\\n\\r\\n" % (status, len(body))
            self.wfile.write(reply + body)
            if b"connection: close" in head:
                return

class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address, daemon_threads, request_queue_size = True, True, 128

print("serving", version)
Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
APP = {"command": "exec python3 -S server.py", "port": 8000, "health": "/"}


def furnish(sandbox, version="v1"):
    sandbox.write("server.py", SERVER)
    sandbox.write("version", version)
    return sandbox


def start_app(sandbox, **fields):
    return sandbox.post("/apps", **{"name": "web", "wait": True, **APP, **fields})


def visit(server, url, path="/"):
    return server.request("GET", path, headers={"Host": urlsplit(url).netloc}, key=None)


def reboot(server):
    """Ends the server and every guest, with no warning to either."""
    guests = host.awake(server).values()
    server.kill()
    for pid in guests:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not any(map(host.is_alive, guests)))
    server.start()
