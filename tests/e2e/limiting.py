"""The rows of docs/limits.md, and the means to try each where the page says that it ends.

    edge = Section("HTTP")

    @edge("A page of a list", "1,000 items", 400)
    def _(at, n):
        return at.request("GET", f"/v1/sandbox?limit={n}")

The figure and the refusal must stand in that row, and the figure is where `n` comes from: so
neither the page nor the code can change alone. The attempt is made with `n`, which must pass, and
with one more, which must not. It returns a Response, a CompletedProcess, or whether all of it went
through.
"""

import functools
import importlib
import itertools
import json
import re
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import imaging
from harness import ROOT, WAIT, Response

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
HOUR, DAY = 3600, 86400
PATIENCE = 400  # seconds, for the largest attempts on a busy host
UNITS = {"KiB": KIB, "MiB": MIB, "GiB": GIB, "MB": 10**6, "million": 10**6, "ms": 0.001}
UNITS |= {"min": 60, "minute": 60, "h": HOUR, "hour": HOUR, "day": DAY, "year": 365.25 * DAY}


@dataclass(frozen=True)
class Row:
    limit: str
    past: str


@functools.cache
def rows():
    """By (section, what). The rows of a section's further tables are under "SECTION, 2"."""
    found, section = {}, None
    for line in (ROOT / "docs/limits.md").read_text().splitlines():
        if line.startswith("## "):
            heading, tables = line[3:], 0
        elif line.startswith("| What |"):
            tables += 1
            section = heading if tables == 1 else f"{heading}, {tables}"
        elif line.startswith("| "):
            what, limit, past = (cell.strip() for cell in line.split("|")[1:-1])
            assert (section, what) not in found, what
            found[section, what] = Row(limit, past)
    return found


def stands_in(words, cell):
    return re.search(rf"(?<![\w.])(?<!\d,){re.escape(words)}(?!\w|[,.]\d)", cell) is not None


def value_of(figure):
    """In bytes, seconds or things."""
    match = re.search(r"(\d[\d,.]*(?:\^\d+)?|\ban?\b) ?(\w*)", figure)
    base, _, power = match[1].replace(",", "").partition("^")
    number = 1 if base.isalpha() else float(base) if "." in base else int(base) ** int(power or 1)
    return number * UNITS.get(match[2].removesuffix("s") if match[2] != "ms" else "ms", 1)


@dataclass
class Edge:
    section: str
    what: str
    figure: str
    past: object  # a status, "exit N", or None where the attempt says whether it was whole
    attempt: object
    scale: float = 1  # of the figure, to the attempt's unit
    step: int = 1  # -1 for a least value; more, where the product looks only after each read
    slack: int = 0  # how much of the figure the product's own framing may take
    costly: bool = False  # left to BOTHY_SLOW
    is_wait: bool = False
    skips: bool = False  # on a server of its own, whose clocks are moved forward
    settings: dict | None = None  # for a server of its own
    stands_for: float | None = None  # where the figure is a name, such as that of a setting

    @property
    def name(self):
        return re.sub(r"\W+", "_", f"{self.section} {self.what[:30]} {self.figure}".lower())

    @property
    def value(self):
        return round((self.stands_for or value_of(self.figure)) * self.scale)


REGISTERED = []


def all_edges():
    for path in sorted(Path(__file__).parent.glob("edges_*.py")):
        importlib.import_module(path.stem)
    return sorted(REGISTERED, key=lambda edge: edge.section)


@dataclass
class Section:
    name: str

    def __call__(self, what, figure, past=None, **options):
        def register(attempt):
            REGISTERED.append(Edge(self.name, what, figure, past, attempt, **options))
            return attempt

        return register

    def wait(self, what, figure, **options):
        """For a function that yields, sets a wait going, and checks how that ends."""
        return self(what, figure, is_wait=True, **options)

    def long_wait(self, what, figure, **options):
        """The same, but it yields once the wait is under way, and most of that is then skipped."""
        return self.wait(what, figure, skips=True, **options)


def outcome(result):
    """True if it passed."""
    if isinstance(result, Response):
        return result.status < 300 or result.status
    if isinstance(result, subprocess.CompletedProcess):
        return result.returncode == 0 or f"exit {result.returncode}"
    assert isinstance(result, bool), result
    return result or None


def got_as_far_as(result, later):
    """For what is let in, and then fails for a cause that would be costly to remove."""
    return outcome(result) == later or result


class Place:
    """Where one edge is tried: a tenant of its own, on a server that all share."""

    numbers = itertools.count()

    def __init__(self, server, models, upstream, world, fixture, clock):
        self.world, self.fixture, self.clock = world, fixture, clock
        self.operator, self.models, self.upstream = server, models, upstream
        self.user = server.tenant(f"edge{next(self.numbers)}")
        self.request, self.made = self.user.request, 0

    @functools.cached_property
    def box(self):
        return self.user.create()

    def post(self, path, /, **fields):
        return self.request("POST", path, fields)

    def tool(self, name, /, **fields):
        return self.box.request("POST", f"/tools/{name}", fields)

    def run(self, script):
        return self.box.sh(script).text

    def fill(self, n, make):
        """Calls `make(i)` until there are `n`, over both attempts. Returns its last result."""
        result = True
        while self.made < n and outcome(result) is True:
            result = make(self.made)
            self.made += 1
        assert self.made == n, result
        return result

    def bothy(self, *args, env=None, timeout=PATIENCE, **options):
        env = {**self.user.client_env, **(env or {})}
        return self.operator.account(*args, env=env, timeout=timeout, **options)

    def serves(self, settings, **options):
        """Whether a server would start. Its port is taken, so it stops after the settings."""
        home = self.operator.account.home
        text = settings if isinstance(settings, str) else json.dumps(settings)
        (home / "tried.yaml").write_text(text)
        flags = ["--listen", f"127.0.0.1:{self.user.port}", "--data-dir", home / "tried"]
        done = self.operator.account("serve", "--config", home / "tried.yaml", *flags, **options)
        return "already in use" in done.stderr or done

    def connect(self, timeout=WAIT):
        return socket.create_connection(("127.0.0.1", self.user.port), timeout)

    def close(self):
        for agent in self.user.get("/v1/agents")["agents"]:
            self.request("DELETE", f"/v1/agents/{agent['id']}")
        while listed := self.user.get("/v1/sandbox")["sandboxes"]:
            for each in listed:
                self.user.delete(each["id"])


def padded(value, n):
    """JSON of exactly `n` bytes."""
    return json.dumps(value).encode().ljust(n)


def swollen(make, n):
    """`make(text)`, with as much text as makes it `n` bytes of compact JSON."""
    return make("x" * (n - len(json.dumps(make(""), separators=(",", ":")))))


def long_path(start, n):
    """`n` bytes, in parts that a file system takes."""
    return (start + ("/" + "d" * 99) * (n // 100 + 1))[: n - 1].removesuffix("/").ljust(n, "d")


def named(n, value=""):
    return {f"n{i}": value for i in range(n)}


def hollow(name, n):
    """An archive's member of `n` bytes, all but one of them a hole."""
    holes = {"GNU.sparse.size": str(n), "GNU.sparse.map": "0,1", "GNU.sparse.numblocks": "1"}
    return imaging.member(name, b"x", pax_headers=holes)
