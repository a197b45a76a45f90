"""One tenant's calls to a server that keeps dying."""

import collections
import contextlib
import json

from harness import collect
from oracle import Cut, ServerFault, Wrong, expect


class Caller:
    def __init__(self, server, outages):
        self.server, self.outages = server, outages
        self.counts = collections.Counter()
        self.recent = collections.deque(maxlen=12)

    @contextlib.contextmanager
    def attempt(self, what):
        self.counts["calls"] += 1
        try:
            with self.outages.excusing(what):
                self.recent.append(what)
                yield
        except Cut:
            self.counts["cut"] += 1
            self.recent.append("(cut)")
            raise

    def once(self, method, path, body=None, *, ok=(200,), whole=None, **options):
        """Raises Cut. `whole` tells if a body is complete, where its framing cannot."""
        with self.attempt(f"{method} {path}"):
            response = self.server.request(method, path, body, **options)
            if response.status not in ok:
                kind = ServerFault if response.status >= 500 else Wrong
                raise kind(f"{method} {path}: {response.status} {response.body[:400]}")
            if whole and not whole(response.body):
                raise ServerFault(f"{method} {path}: ends in {response.body[-400:]}")
            return response

    def call(self, method, path, body=None, *, ok=(200,), again=(), **options):
        """Repeats it until it is answered. `again`: what a repeat may get if the first worked."""
        while True:
            try:
                return self.once(method, path, body, ok=ok, **options)
            except Cut:
                ok = (*ok, *again)

    def get(self, path):
        return self.call("GET", path).json()

    def post(self, path, /, **fields):
        return self.call("POST", path, fields).json()

    def delete(self, path):
        self.call("DELETE", path, ok=(200, 204), again=(404,))

    def sh(self, sandbox, script, *, repeat=True, code=0, session=None, **fields):
        """The output of a script, which must end with `code`."""
        headers = {"Bothy-Lazy-Start": "false"} | ({"Session-Id": session} if session else {})
        response = (self.call if repeat else self.once)(
            "POST",
            f"/v1/sandbox/{sandbox}/exec",
            {"command": script, **fields},
            headers=headers,
            whole=lambda body: b"event: exit\n" in body,
        )
        done = collect(response.body.splitlines())
        expect(script, (done.exit, done.stderr), ({"exit_code": code}, b""))
        return done.stdout.decode()

    def last_event(self, method, path, name, body=None):
        """The data of the event that must end a stream."""
        marker = f"event: {name}\n".encode()
        response = self.call(method, path, body, whole=lambda body: marker in body)
        return json.loads(
            response.body.partition(marker)[2].partition(b"data: ")[2].split(b"\n")[0]
        )
