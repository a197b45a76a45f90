"""A real S3 server, outside in the tests' world."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
from urllib.parse import quote

import pytest

from harness import ROOT, eventually
from world import PRIVATE, PUBLIC

WEED = ROOT / ".tools/seaweedfs/bin/weed"
S3_PORT, FILER_PORT, MASTER_PORT = 8333, 8888, 9333
WRITER = {"accessKeyId": "writer-id-7f3a", "secretAccessKey": "writer/secret+91c4"}
READER = {"accessKeyId": "reader-id-52be", "secretAccessKey": "reader/secret+08d1"}


def identity(keys, *actions):
    pair = {"accessKey": keys["accessKeyId"], "secretKey": keys["secretAccessKey"]}
    return {"name": keys["accessKeyId"], "credentials": [pair], "actions": actions}


class Seaweed:
    """It has one bucket. read() and write() go round S3, and so round the code under test."""

    bucket = "pail"
    endpoint, private_endpoint = (f"http://{address}:{S3_PORT}" for address in (PUBLIC, PRIVATE))

    def __init__(self, world):
        if not WEED.exists():
            pytest.skip("needs SeaweedFS, which scripts/test installs if there is micromamba")
        if not os.access("/dev/fuse", os.W_OK):
            pytest.skip("needs /dev/fuse")
        config, self.log = world.dir / "s3.json", world.dir / "weed.log"
        identities = [identity(WRITER, "Admin"), identity(READER, "Read", "List")]
        config.write_text(json.dumps({"identities": identities}))
        command = [WEED, "server", "-dir=/tmp", "-ip=127.0.0.1", "-ip.bind=0.0.0.0", "-s3"]
        command += [f"-s3.config={config}", "-master.telemetry=false", "-master.peers=none"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=16"]
        # Its sockets have fixed names in /tmp.
        own_tmp = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs /tmp && exec "$@"', "-"]
        with world.outside(), self.log.open("wb") as log:
            self.process = subprocess.Popen([*own_tmp, *command], stdout=log, stderr=log, env={})

    def wait(self):
        eventually(self.is_up)
        self.write("first", b"1")
        return self

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(OSError):
            joined = b'"Url"' in self.ask("GET", "/dir/status", port=MASTER_PORT)[1]
            return joined and self.ask("GET", "/status", port=S3_PORT)[0] == 200

    def close(self):
        self.process.kill()
        self.process.wait()

    @staticmethod
    def ask(method, path, body=None, port=FILER_PORT):
        with contextlib.closing(http.client.HTTPConnection(PUBLIC, port)) as connection:
            connection.request(method, quote(path), body)
            response = connection.getresponse()
            return response.status, response.read()

    def read(self, key):
        """None if there is no such object."""
        status, body = self.ask("GET", f"/buckets/{self.bucket}/{key}")
        assert status in (200, 404), body
        return body if status == 200 else None

    def write(self, key, data):
        status, body = self.ask("PUT", f"/buckets/{self.bucket}/{key}", data)
        assert status == 201, body

    @contextlib.contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)
