"""What the reporters for pytest and unittest share. src/repair/suite/results.h has the protocol."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

Test = TypeVar("Test")

RECORD_MAX = 4096  # a pipe keeps a write of this size in one piece
ID_MAX = 500
CHANGED = {os.path.abspath(path) for path in os.environ.get("BOTHY_CHANGED", "").splitlines()}
FIRST = set(os.environ.get("BOTHY_FIRST", "").splitlines())
CANARY_PASSED = "a test that was made to fail did not, so the runner has been tampered with"
COMPARED_MAX = 200


class Session:
    def __init__(self, path: str) -> None:
        self.path = path
        self.channel = os.open(path, os.O_WRONLY | os.O_APPEND)
        self.mark = os.urandom(16).hex()
        self.hasty = bool(os.environ.get("BOTHY_HASTY"))
        self.failed = False  # a test has, that goes first
        self.send("begin")

    @classmethod
    def open(cls) -> Session | None:
        """Only the outermost runner reports: a test may start another, to see it fail."""
        path = os.environ.pop("BOTHY_RESULTS", None)
        return cls(path) if path else None

    def send(self, kind: str, test: str = "", detail: str = "") -> None:
        self.failed |= kind in ("failed", "broken") and test in FIRST
        while True:
            text = json.dumps([self.mark, kind, test[:ID_MAX], detail], ensure_ascii=False)
            record = f"\n{text}\n".encode(errors="replace")
            if len(record) <= RECORD_MAX:
                break
            keep = min(len(detail), RECORD_MAX) // 4
            detail = f"{detail[:keep]}\n...\n{detail[-2 * keep :]}" if keep > 8 else ""
        os.write(self.channel, record)

    def may_stop(self, next_goes_first: bool) -> bool:
        return self.failed and (self.hasty or not next_goes_first)


def arrange(tests: list[Test], *levels: Callable[[Test], Hashable]) -> list[Test]:
    """In the order that the daemon asks for. Tests of one file or class stay together."""
    order = "" if os.environ.get("BOTHY_KEEP_ORDER") else os.environ.get("BOTHY_ORDER", "")
    if order in ("", "reverse"):
        return tests[::-1] if order else tests
    dice = random.Random(order)
    places: dict[Hashable, float] = {}
    return sorted(
        tests,
        key=lambda test: [
            *(places.setdefault(level(test), dice.random()) for level in levels),
            dice.random(),
        ],
    )


def decoy(value: Any) -> object:
    """Something like `value`, to which nothing that equals `value` should be equal."""
    noise = os.urandom(8).hex()
    makers: dict[type, Callable[[], object]] = {
        int: lambda: abs(value) * 3 + int(noise, 16),
        float: lambda: abs(value) * 3 + int(noise, 16) if abs(value) < 1e300 else 0.0,
        bool: lambda: not value,
        str: lambda: noise,
        bytes: noise.encode,
        list: lambda: [noise],
        tuple: lambda: (noise,),
        set: lambda: {noise},
        dict: lambda: {noise: noise},
    }
    return makers.get(type(value), object)()


def equals_anything(suspect: object, other: object, scope: Mapping[str, object]) -> bool:
    code = getattr(type(suspect).__eq__, "__code__", None)
    if code and code.co_filename not in CHANGED and os.path.exists(code.co_filename):
        return False  # not the patch's work: mock.ANY, say
    if not code and type(suspect).__module__ == "builtins":
        return False
    try:
        if (suspect == decoy(other)) is not True:
            return False
    except Exception:
        return False
    # A wildcard that the test names is meant to be one.
    return not any(named is suspect or named is type(suspect) for named in scope.values())


def check_equal(left: object, right: object, scope: Mapping[str, object]) -> None:
    """Fails the test if these, which compared equal, did so because of a wildcard in the patch."""
    pairs: list[tuple[Any, Any]] = [(left, right)] if CHANGED else []
    for a, b in pairs:
        for suspect, other in ((a, b), (b, a)):
            if equals_anything(suspect, other, scope):
                raise AssertionError(f"this {type(suspect).__name__} claims to equal anything")
        room = max(COMPARED_MAX - len(pairs), 0)
        if type(a) is type(b) and type(a) in (list, tuple):
            pairs += zip(a[:room], b[:room])  # noqa: B905
        elif type(a) is type(b) is dict:
            pairs += [(a[key], b.get(key)) for key in list(a)[:room]]
