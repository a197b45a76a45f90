"""Edges of a mounted bucket, with the real s3fs. See limiting.py."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler

from harness import collect, eventually
from limiting import PATIENCE, Section
from seaweed import WRITER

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
        cat = {"argv": ["cat", "/mnt/b/f0"]}
        with at.user.stream("POST", f"{box.path}/exec", cat, timeout=PATIENCE) as response:
            said = collect(response)
        assert b"Input/output error" in said.stderr
        assert len(bucket.held) == 3


@edge(
    "A mount's files that are open for writing, together",
    "512 MB",
    scale=1e-6,
    slack=32,
    costly=True,
)
def _(at, n):
    """In MiB, over files too small to be sent in parts. None is closed, so none is sent."""
    s3, box = at.fixture("s3"), at.user.create()
    options = {"endpoint": s3.endpoint, "credentials": WRITER}
    box.post("/mount", bucket=s3.bucket, mountPath="/mnt/b", options=options)
    script = f"""import os, time
try:
    for i in range(0, {n}, 8):
        fd = os.open(f"/mnt/b/open{n}-{{i}}", os.O_WRONLY | os.O_CREAT)
        for _ in range(min(8, {n} - i)):
            left = 1 << 20
            while left:
                left -= os.write(fd, bytes(left))
    print("ended well", flush=True)
except OSError as error:
    print("ended with", error, flush=True)
time.sleep(600)"""
    process = box.post("/processes", argv=["python3", "-c", script])["id"]
    box.post(f"/processes/{process}/wait", log="ended")
    said = str(at.user.get(f"{box.path}/processes/{process}/logs"))
    box.delete()
    return "ended well" in said
