"""What the server has acknowledged, and calls that a kill may cut."""

import contextlib
import hashlib
import http.client
import threading
from dataclasses import dataclass, field

from websockets.exceptions import WebSocketException

from harness import WAIT


class Wrong(AssertionError):
    """The server has broken a promise."""


class Cut(Exception):
    """A call met a kill, and may or may not have had its effect."""


def expect(what, got, *allowed):
    if got not in allowed:
        raise Wrong(f"{what}: got {got!r:.600}, not {' or '.join(f'{a!r:.300}' for a in allowed)}")


def digest(data):
    return None if data is None else hashlib.md5(data).hexdigest()


class Files:
    """For each name, the digests that it may have, the newest last. None is no file.

    A write that was cut may still land, inside the sandbox, so its name stays in doubt, and is not
    written again, until the new contents have been seen.
    """

    def __init__(self, names=()):
        self.names = dict(names)

    def copy(self):
        return Files(self.names)

    def of(self, name):
        return self.names.get(name, (None,))

    def certain(self):
        return [name for name, may in self.names.items() if len(may) == 1 and may[0]]

    @contextlib.contextmanager
    def changing(self, changes):
        self.names |= {name: (*self.of(name), digest(data)) for name, data in changes.items()}
        yield
        self.names |= {name: (digest(data),) for name, data in changes.items()}

    def allows(self, seen):
        return all(seen.get(name) in self.of(name) for name in {*seen, *self.names})

    def check(self, what, seen):
        for name in sorted({*seen, *self.names}):
            expect(f"{what}: {name}", seen.get(name), *self.of(name))
            if seen.get(name) == self.of(name)[-1]:
                self.names[name] = (seen.get(name),)


@dataclass
class Box:
    id: str
    files: Files
    has_volume: bool = False
    sessions: dict = field(default_factory=dict)  # id: its variable's value
    jobs: dict = field(default_factory=dict)  # id, which it also prints: its exit code to be
    terminal: str = ""  # its session, which is also in a variable of its shell
    preview: str = ""  # its host

    @property
    def path(self):
        return f"/v1/sandbox/{self.id}"

    def end_processes(self):
        self.jobs, self.terminal, self.preview = {}, "", ""


class Outages:
    """Only a call that overlaps a kill has an excuse for failing."""

    def __init__(self):
        self.up = threading.Event()
        self.kills = 0
        self.jail_went_first = 0  # the number of the last kill that a daemon lived to see

    def begin(self, jail_first):
        self.up.clear()
        self.kills += 1
        if jail_first:
            self.jail_went_first = self.kills

    def mark(self):
        """Waits for the server, and gives a count that the next kill will pass."""
        while True:
            kills = self.kills
            if self.up.is_set():
                return kills
            if not self.up.wait(2 * WAIT):
                raise Wrong("the server did not come back")

    @contextlib.contextmanager
    def excusing(self, what):
        before = self.mark()
        try:
            yield
        except (ConnectionError, EOFError, http.client.HTTPException, WebSocketException) as error:
            if self.kills == before:
                raise Wrong(f"{what}: {error!r}, with no kill") from error
            raise Cut from error
        except ServerFault:
            if self.jail_went_first <= before:
                raise
            raise Cut from None


class ServerFault(Wrong):
    """A 5xx, which is fair only from a daemon that has just lost its jail."""
