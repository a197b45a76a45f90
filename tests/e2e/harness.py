"""Runs the real programs for the tests, and speaks to the server as a client would."""

import base64
import contextlib
import copy
import http.client
import json
import os
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

import host
import postgres

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("BOTHY_BUILD", "build")).resolve()
PROGRAMS = ("bothy", "bothyd", "bothy-jail", "bothy-guest")
IS_ROOT = os.geteuid() == 0
UNUSED_UID = 64321
WAIT = 60  # seconds, for anything that should be quick
SLOW = bool(os.environ.get("BOTHY_SLOW"))  # minutes may be spent
slow = pytest.mark.skipif(not SLOW, reason="takes minutes; set BOTHY_SLOW=1")

# What would let the person who runs the tests change their outcome, or pay for them.
FOREIGN_VARIABLES = ("BOTHY_", "OPENAI_", "ANTHROPIC_", "CLOUDFLARE_", "XDG_", "NOTIFY_", "AWS_")
FOREIGN_VARIABLES += (
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)
SANITIZER_REPORT = re.compile(
    r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|\.[ch]:\d+:\d+: runtime error"
)

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


def check_sanitizers(log):
    assert not SANITIZER_REPORT.search(log), log


def eventually(condition, timeout=WAIT):
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        assert waited < timeout, "it never happened"
        time.sleep(min(0.02 + waited / 20, 0.15))  # looking often starts a process


class Account:
    """Who runs the programs, with a home of its own under /var/tmp.

    An `ordinary` account is the current user, or an unused uid if that is root.
    """

    def __init__(self, ordinary=False):
        self.uid = UNUSED_UID if ordinary and IS_ROOT else None
        self.home = Path(tempfile.mkdtemp(prefix="bothy-test-", dir="/var/tmp"))
        self.home.chmod(0o755)
        self.tmp = self.home / "tmp"
        self.tmp.mkdir()
        self.programs = BUILD
        if self.uid:
            self.programs = self.home / "bin"
            self.programs.mkdir()
            for name in PROGRAMS:
                if (BUILD / name).exists():
                    shutil.copy(BUILD / name, self.programs)
            for path in (self.home, self.tmp):
                os.chown(path, self.uid, self.uid)

    def popen(self, *args, env=None, prefix=(), **options):
        """Starts `bothy ARGS`. `env` adds to a clean environment; a value of None removes."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_VARIABLES)}
        merged = {**inherited, "HOME": self.home, "TMPDIR": self.tmp, **(env or {})}
        if self.uid:
            options = {"user": self.uid, "group": self.uid, "extra_groups": [], **options}
        return subprocess.Popen(
            [*prefix, self.programs / "bothy", *map(str, args)],
            env={name: str(value) for name, value in merged.items() if value is not None},
            **{"cwd": self.home, **options},
        )

    def __call__(self, *args, input=None, text=True, timeout=WAIT, **options):
        """Runs `bothy ARGS` to its end, and returns the CompletedProcess."""
        pipes = {
            "stdin": subprocess.DEVNULL if input is None else subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        with self.popen(*args, text=text, **{**pipes, **options}) as process:
            try:
                out, err = process.communicate(input, timeout)
            except subprocess.TimeoutExpired:
                process.kill()
                raise
        check_sanitizers(err.decode(errors="replace") if isinstance(err, bytes) else err or "")
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def on_terminal(self, *args, **options):
        """What `bothy ARGS`, which must succeed, shows on a terminal as its stdout. A few KiB."""
        ours, theirs = os.openpty()
        with open(ours, "rb", 0) as screen, open(theirs, "wb", 0) as terminal:
            done = self(*args, stdout=terminal, **options)
            assert done.returncode == 0, done.stderr
            terminal.write(b"\0")
            shown = b""
            while not shown.endswith(b"\0"):
                shown += screen.read(4096)
        return shown[:-1].decode()

    def close(self):
        if not IS_ROOT:  # overlayfs leaves directories of mode 0
            subprocess.run(["chmod", "-R", "u+rwX", self.home], check=False)
        shutil.rmtree(self.home)


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Result:
    """What an exec streamed. `exit` and `error` are those events' payloads, or None."""

    stdout: bytes = b""
    stderr: bytes = b""
    exit: dict | None = None
    error: dict | None = None
    events: list = field(default_factory=list, repr=False)

    @property
    def code(self):
        return self.exit["exit_code"] if self.exit else None

    @property
    def text(self):
        """The standard output of a command that has to have succeeded."""
        assert self.code == 0, self
        return self.stdout.decode()


def events(lines):
    """Yields (name, payload) for an event stream: bytes for output, JSON for the rest."""
    name = None
    for line in lines:
        key, _, value = line.decode("ascii").rstrip("\n").partition(": ")
        if key == "event":
            name = value
        elif key == "data" and name in ("stdout", "stderr"):
            yield name, base64.b64decode(value, validate=True)
        elif key == "data":
            yield name, json.loads(value)


def collect(lines):
    seen = list(events(lines))
    last = dict(seen)
    return Result(
        stdout=b"".join(data for name, data in seen if name == "stdout"),
        stderr=b"".join(data for name, data in seen if name == "stderr"),
        exit=last.get("exit"),
        error=last.get("error"),
        events=seen,
    )


class Server:
    """`bothy serve` on a free port and a fresh data directory. start() it, and close() it."""

    address = "127.0.0.1"

    def __init__(self, settings=None, env=None, ordinary=False, on_postgres=postgres.FOR_ALL):
        has_one = "BOTHY_CATALOG" in (env or {}) or "catalog" in (settings or {})
        self.own_database = postgres.Catalog() if on_postgres and not has_one else None
        self.account = Account(ordinary)
        self.data_dir = self.account.home / "data"
        self.log_path = self.account.home / "server.log"
        self.config = self.account.home / "settings.yaml"
        self.settings = settings  # a change to this or to `env` applies at the next start()
        self.env = dict(env or {})
        self.process = self.port = self.url = self.key = None
        self.sandboxes = set()
        self.prefix = ()  # a command that executes the server

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def client_env(self):
        """Points the CLI at this server."""
        return {"BOTHY_URL": self.url, "BOTHY_API_KEY": self.key}

    @property
    def catalog_env(self):
        """What `bothy serve` needs with this data directory."""
        return {"BOTHY_CATALOG": self.own_database.url} if self.own_database else {}

    def catalog(self):
        """A connection to close, as sqlite3's on either kind. Each statement commits itself."""
        if self.own_database:
            return self.own_database.connect()
        path = self.data_dir / "daemon/catalog.db"
        return contextlib.closing(sqlite3.connect(path, isolation_level=None))

    def catalog_bytes(self):
        if self.own_database:
            return self.own_database.dump()
        return b"".join(path.read_bytes() for path in self.data_dir.glob("daemon/catalog.db*"))

    def peak_memory(self):
        """The most that the daemon has had resident, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def start(self, port=0, **options):
        args = ["serve", "--listen", f"{self.address}:{port}", "--data-dir", self.data_dir]
        if self.settings is not None:
            self.config.write_text(json.dumps(self.settings))
            args += ["--config", self.config]
        with self.log_path.open("ab") as log:
            self.process = self.account.popen(
                *args,
                env={**self.catalog_env, **self.env},
                prefix=self.prefix,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                **options,
            )
        ready, _, _ = select.select([self.process.stdout], [], [], WAIT)
        line = self.process.stdout.readline().decode() if ready else ""
        match = re.fullmatch(r"bothy: listening on (http://[\d.]+:(\d+))\n", line)
        if not match:
            self.kill()
            pytest.fail(f"the server did not start: {line!r}\n{self.log}")
        self.url, self.port = match[1], int(match[2])
        self.key = self.env.get("BOTHY_API_KEY") or (self.data_dir / "api-key").read_text().strip()
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        process, self.process = self.process, None
        process.send_signal(how)
        try:
            return process.wait(WAIT)
        finally:
            process.kill()
            process.stdout.close()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def restart(self):
        if self.process:
            assert self.stop() == 0, self.log
        return self.start()

    def close(self):
        """Deletes this server's sandboxes, and fails unless it was healthy to the end."""
        try:
            if self.sandboxes and not self.process:
                self.start()  # sandboxes outlive a server
            for sandbox_id in list(self.sandboxes):
                self.delete(sandbox_id)
        finally:
            status = self.stop() if self.process else 0
            log = self.log
            host.sweep(self)
            self.account.close()
            if self.own_database:
                self.own_database.close()
            check_sanitizers(log)
            assert status == 0, log

    @contextlib.contextmanager
    def stream(self, method, path, body=None, *, headers=None, key=True, timeout=WAIT):
        """Yields the unread HTTPResponse. A dict or list goes as JSON, an iterator in chunks.

        `key` is True for the right one, None for none, or the text to send.
        """
        sent = {"Authorization": f"Bearer {self.key if key is True else key}"} if key else {}
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            sent["Content-Type"] = "application/json"
        connection = http.client.HTTPConnection(self.address, self.port, timeout=timeout)
        with contextlib.closing(connection):
            connection.connect()
            # A server that refuses a request may answer before it has read the body.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, path, body, {**sent, **(headers or {})})
            with connection.getresponse() as response:
                yield response

    def request(self, method, path, body=None, **options):
        with self.stream(method, path, body, **options) as raw:
            response = Response(raw.status, raw.headers, raw.read())
        makes_one = method == "POST" and re.fullmatch(r"/v1/sandbox(/[^/]+/fork)?", path)
        if makes_one and response.status == 200:
            self.sandboxes.add(response.json()["id"])
        return response

    def tenant(self, name):
        """This server as a new key of that tenant's sees it. Only for making requests."""
        made = self.request("POST", "/v1/keys", {"tenant": name}).json()
        view = copy.copy(self)
        view.key, view.key_id, view.sandboxes = made["key"], made["id"], set()
        return view

    def get(self, path, /, **query):
        """The JSON answer to a GET that has to succeed."""
        response = self.request("GET", f"{path}?{urlencode(query)}" if query else path)
        assert response.status == 200, response
        return response.json()

    def create(self, **fields):
        response = self.request("POST", "/v1/sandbox", fields or None)
        assert response.status == 200, response
        return Sandbox(self, response.json()["id"])

    def delete(self, sandbox_id):
        response = self.request("DELETE", f"/v1/sandbox/{sandbox_id}")
        assert response.status == 204, response
        self.sandboxes.discard(sandbox_id)


@dataclass
class Sandbox:
    server: Server = field(repr=False)
    id: str

    @property
    def path(self):
        return f"/v1/sandbox/{self.id}"

    def request(self, method, route, body=None, **options):
        return self.server.request(method, self.path + route, body, **options)

    def exec(self, *argv, **fields):
        """`fields` join `argv` in the request: timeout_ms, cwd and so on."""
        with self.server.stream("POST", f"{self.path}/exec", {"argv": argv, **fields}) as response:
            assert response.status == 200, response.read()
            return collect(response)

    def sh(self, script, **fields):
        return self.exec("bash", "-c", script, **fields)

    def read(self, path):
        """Paths are absolute, or relative to /workspace."""
        response = self.request("GET", file_route(path))
        assert response.status == 200, response
        return response.body

    def write(self, path, data):
        body = data.encode() if isinstance(data, str) else data
        response = self.request("PUT", file_route(path), body)
        assert response.status == 200, response

    def post(self, route, **fields):
        """The JSON answer to a POST that has to succeed."""
        response = self.request("POST", route, fields)
        assert response.status == 200, response
        return response.json()

    def checkpoint(self, **fields):
        """Returns its id."""
        return self.post("/checkpoints", **fields)["id"]

    def restore(self, checkpoint):
        """Returns the id of the checkpoint that undoes it."""
        return self.post("/restore", checkpoint=checkpoint)["undo"]

    def fork(self, **fields):
        return Sandbox(self.server, self.post("/fork", **fields)["id"])

    def delete(self):
        self.server.delete(self.id)


def file_route(path):
    return "/file" + quote(path if path.startswith("/") else f"/workspace/{path}")


def declared_routes(path="src/api/routes.c"):
    """(method, pattern, access) for each row of the route table, so that new rows are covered."""
    table = (ROOT / path).read_text()
    row = r'\{ "([A-Z]+)",\s*(SANDBOX)?\s*(?:"([^"]*)")?,\s*"[^"]+",\s*\w+,\s*ACCESS_(\w+)'
    rows = re.findall(row, table)
    assert len(rows) == table.count("ACCESS_") > 1
    return [
        (method, ("/v1/sandbox/:sandbox" if below else "") + rest, access)
        for method, below, rest, access in rows
    ]


def fill_route(pattern, sandbox="abc"):
    """A path that matches `pattern`."""
    path = pattern.replace(":sandbox", sandbox).replace("*path", "workspace/a")
    return re.sub(r"[:*]\w+", "abc", path.replace(":port", "8080"))
