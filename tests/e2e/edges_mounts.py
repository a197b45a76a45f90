"""Edges of a mounted bucket, with the real s3fs. See limiting.py."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler

from harness import collect, eventually
from limiting import PATIENCE, Section

edge = Section("Buckets")
LISTING = '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{}</ListBucketResult>'


class Dawdler(BaseHTTPRequestHandler):
    """A bucket of `count` files. A request for one by the method `slow` is `held` until `freed`."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        is_file = "/bucket/f" in self.path
        if is_file and self.command == self.server.slow:
            self.server.held.append(self.path)
            self.server.freed.wait(PATIENCE)
        keys = (f"<Contents><Key>f{i}</Key></Contents>" for i in range(self.server.count))
        body = "a" if is_file else LISTING.format("<Prefix></Prefix>" + "".join(keys))
        with contextlib.suppress(OSError):
            self.send_response(200 if is_file or self.command == "GET" else 404)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", self.date_time_string(1e9))
            self.end_headers()
            self.wfile.write(body.encode() if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mounted(at, count, slow, *options):
    """Yields a sandbox with that at /mnt/b, and the bucket."""
    with at.world.http(Dawdler) as bucket:
        bucket.count, bucket.held, bucket.freed = count, [], threading.Event()
        bucket.slow = slow
        credentials = {"accessKeyId": "id", "secretAccessKey": "secret"}
        how = {"endpoint": bucket.url, "credentials": credentials, "s3fsOptions": options}
        box = at.user.create()
        box.post("/mount", bucket="bucket", mountPath="/mnt/b", options=how)
        try:
            yield box, bucket
        finally:
            bucket.freed.set()


@edge("Each mount's s3fs, besides the sandbox's own limits", "64 connections", costly=True)
def _(at, n):
    with mounted(at, n, "HEAD", f"multireq_max={n}") as (box, bucket):
        box.post("/processes", command="ls /mnt/b")
        eventually(lambda: len(bucket.held) > n // 2)
        time.sleep(3)  # in which the rest come
        return len(bucket.held) == n


@edge.wait("Silence of the bucket later", "60 s", scale=3, slack=3)
def _(at):
    with mounted(at, 1, "GET") as (box, bucket):
        yield
        # Directly, or the kernel would ask once more after its read-ahead failed.
        read = {"argv": ["dd", "if=/mnt/b/f0", "iflag=direct"]}
        with at.user.stream("POST", f"{box.path}/exec", read, timeout=PATIENCE) as response:
            said = collect(response)
        assert b"Input/output error" in said.stderr
        assert len(bucket.held) == 3
