"""SeaweedFS as the S3 server, on a machine of its own."""

import contextlib
import http.client
import itertools
import json
import re
import secrets
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote

from .machine import ROOT, Machine, MissingError, wait_for

WEED = ROOT / ".tools/seaweedfs/bin/weed"
S3_PORT, FILER_PORT, MASTER_PORT, METRICS_PORT = 8333, 8888, 9333, 9324
DIRECTORY_BIT = 1 << 31


class Objects:
    """start() it, wait() for it, and close() it. Its methods go round S3, and so round bothy."""

    def __init__(self) -> None:
        if not WEED.exists():
            raise MissingError(
                "needs SeaweedFS, which scripts/test installs if there is micromamba"
            )
        self.machine = Machine()
        self.numbers = itertools.count(1)
        self.process: subprocess.Popen[bytes] | None = None
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{self.machine.address}:{S3_PORT}",
            "AWS_ACCESS_KEY_ID": "bothy",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_REGION": "us-east-1",
        }
        keys = {"accessKey": "bothy", "secretKey": self.env["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "bothy", "credentials": [keys], "actions": ["Admin"]}
        (self.machine.home / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self) -> None:
        flags = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=0.0.0.0", f"-metricsPort={METRICS_PORT}"]
        flags += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        flags += ["-master.peers=none", "-master.volumeSizeLimitMB=4096", "-volume.max=1000"]
        flags += ["-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms"]
        # Its sockets have fixed names in /tmp.
        own_tmp = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs /tmp && exec "$@"', "-"]
        self.process = self.machine.start("weed", [*own_tmp, WEED, "server", *flags])

    def wait(self) -> None:
        wait_for(self.is_up, "SeaweedFS")

    def is_up(self) -> bool:
        assert self.process
        self.machine.check_alive("weed", self.process)
        with contextlib.suppress(OSError):
            joined = b'"Url"' in self.ask("GET", "/dir/status", port=MASTER_PORT)
            return joined and self.ask("GET", "/status", port=S3_PORT) is not None
        return False

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Meanwhile, connections are refused."""
        self.stop()
        try:
            yield
        finally:
            self.start()
            self.wait()

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        """Meanwhile, connections are accepted and get no answer."""
        assert self.process
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def ask(self, method: str, path: str, body: bytes = b"", port: int = FILER_PORT) -> bytes:
        connection = http.client.HTTPConnection(self.machine.address, port, timeout=60)
        with contextlib.closing(connection):
            connection.request(method, path, body, {"Accept": "application/json"})
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 300:
            kind = FileNotFoundError if response.status == 404 else OSError
            raise kind(f"{method} {path}: {response.status} {answer!r}")
        return answer

    def create(self) -> str:
        """The name of a new, empty bucket."""
        bucket = f"bothy{next(self.numbers)}"
        self.ask("POST", f"/buckets/{bucket}/")
        return bucket

    def sizes(self, bucket: str, below: str = "") -> dict[str, int]:
        """Of every object, by its key."""
        page = json.loads(self.ask("GET", quote(f"/buckets/{bucket}/{below}") + "?limit=100000"))
        found = {}
        for entry in page["Entries"] or []:
            key = entry["FullPath"].removeprefix(f"/buckets/{bucket}/")
            if entry["Mode"] & DIRECTORY_BIT:
                with contextlib.suppress(FileNotFoundError):  # it removes those that are empty
                    found.update(self.sizes(bucket, f"{key}/"))
            else:
                found[key] = entry["FileSize"]
        return found

    def read(self, bucket: str, key: str) -> bytes:
        return self.ask("GET", quote(f"/buckets/{bucket}/{key}"))

    def write(self, bucket: str, key: str, data: bytes) -> None:
        self.ask("PUT", quote(f"/buckets/{bucket}/{key}"), data)

    def delete(self, bucket: str, key: str) -> None:
        self.ask("DELETE", quote(f"/buckets/{bucket}/{key}"))

    def requests(self, bucket: str) -> Counter[str]:
        """How many S3 requests of each type it has had since it started."""
        metrics = self.ask("GET", "/metrics", port=METRICS_PORT).decode()
        line = rf'^SeaweedFS_s3_request_total{{bucket="{bucket}",.*type="(\w+)"}} (\d+)'
        counts: Counter[str] = Counter()
        for kind, count in re.findall(line, metrics, re.MULTILINE):
            counts[kind] += int(count)
        return counts

    def close(self) -> None:
        self.stop()
        self.machine.close()
