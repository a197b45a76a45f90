"""Calls a Python function for run.py: call.py MODULE NAME SECONDS RESULTS < groups of inputs."""

import json
import resource
import runpy
import signal
import sys
from collections.abc import Iterator
from typing import Any

MEMORY_BYTES = 1 << 30


class Timeout(BaseException):
    """Not an Exception, so that the code under test does not catch it."""


def expire(*_: object) -> None:
    raise Timeout


def listed(value: object) -> list[Any]:
    if isinstance(value, Iterator):
        return list(value)
    raise TypeError("not JSON")


def outcome(function: Any, args: list[Any]) -> str:
    try:
        value = function(*args)
        if isinstance(value, Iterator):
            value = list(value)
    except (MemoryError, RecursionError):
        return '{"broken": "exhausted"}'
    except Exception:
        return '{"throws": true}'
    try:
        return json.dumps({"expect": value}, default=listed, allow_nan=False)
    except (TypeError, ValueError):
        return '{"broken": "not JSON"}'


def main() -> None:
    module, name, seconds, results = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    groups = json.load(sys.stdin)
    function = runpy.run_path(module)[name]
    # CPU time, so that a busy machine does not look like a hang.
    signal.signal(signal.SIGPROF, expire)
    with open(results, "w", buffering=1, encoding="utf-8") as out:
        for number, group in enumerate(groups):
            for args in group:
                try:
                    signal.setitimer(signal.ITIMER_PROF, float(seconds))
                    line = outcome(function, args)
                    signal.setitimer(signal.ITIMER_PROF, 0)
                except Timeout:
                    out.write(f'[{number}, {{"broken": "timeout"}}]\n')
                    break
                out.write(f"[{number}, {line}]\n")


if __name__ == "__main__":
    main()
