"""Tries many versions of a program in one interpreter. src/repair/search/tester.h has the protocol.

Usage: search.py MODULE FUNCTION, with requests on descriptor 4 and results on descriptor 3.
"""

from __future__ import annotations

import builtins
import json
import os
import resource
import signal
import sys
import warnings
from functools import cache
from importlib.machinery import SourceFileLoader

import calling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

LOAD_SECONDS = 5
MEMORY_MAX = 256 << 20
CUT = "timed_out"

sources: dict[str, str] = {}
hits: set[int] = set()


class Budget:
    steps = 0


budget = Budget()


class Cut(BaseException):
    """The program has used up its steps or its time."""


def step(_statement: int) -> None:
    budget.steps -= 1
    if budget.steps < 0:
        raise Cut


def traced_step(statement: int) -> None:
    hits.add(statement)
    step(statement)


def expire(*_: object) -> None:
    budget.steps = -1
    raise Cut


def allow(steps: int, seconds: float) -> None:
    """The timer counts processor time, so a busy machine cuts nothing short."""
    budget.steps = steps
    signal.setitimer(signal.ITIMER_PROF, seconds)


def get_code(loader: SourceFileLoader, name: str, usual: Any = SourceFileLoader.get_code) -> Any:
    """Lets an import find the version on trial."""
    text = sources.get(loader.path)
    return usual(loader, name) if text is None else compile_source(text, loader.path)


def compile_source(text: str, path: str) -> CodeType:
    return compile(text.removeprefix("\ufeff"), path, "exec", dont_inherit=True)


def lies_in(root: str, module: object) -> bool:
    """A package that is only a directory has no file."""
    names = getattr(module, "__dict__", {})
    return root in str(names.get("__file__") or names.get("__path__"))


@cache
def limit_memory() -> None:
    """Once, from what is in use by now, since some libraries reserve a great deal."""
    with open("/proc/self/statm") as sizes:
        limit = int(sizes.read().split()[5]) * resource.getpagesize() + MEMORY_MAX
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def forget_program(root: str, libraries: set[str]) -> None:
    """Unloads the task's own modules. Libraries stay loaded."""
    for name in sys.modules.keys() - libraries:
        if lies_in(root, sys.modules[name]):
            del sys.modules[name]
        else:
            libraries.add(name)


def results(request: dict[str, Any], path: str, name: str) -> Iterator[str]:
    """One for each case, or fewer if the rest would be no better."""
    text = sources.get(path)
    hits.clear()
    try:
        allow(request["steps"], LOAD_SECONDS)
        function = calling.load(path, name, None if text is None else compile_source(text, path))
    except BaseException:
        yield CUT if budget.steps < 0 else "not_loaded"
        return

    limit_memory()
    loading = set(hits)
    for args in request["cases"]:
        hits.intersection_update(loading)
        try:
            allow(request["steps"], request["ms"] / 1000)
            result = calling.call(function, json.loads(args))
            signal.setitimer(signal.ITIMER_PROF, 0)
        except BaseException:
            result = "crashed"
        if budget.steps < 0:
            result = CUT
        yield ",".join(map(str, hits)) + "|" + result if request["trace"] else result
        if not request["thorough"] and result.startswith((CUT, "crashed")):
            return


def main() -> None:
    root = os.getcwd() + os.sep
    path, name = root + sys.argv[1], sys.argv[2]
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, expire)
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    libraries = set(sys.modules)

    with open(4, "rb") as requests, open(3, "wb") as out:
        out.write(b"\n")
        out.flush()
        for line in requests:
            request = json.loads(line)
            vars(builtins)["_bothy_step"] = traced_step if request["trace"] else step
            for program in request["programs"]:
                sources.clear()
                sources.update({root + file: text for file, text in program.items()})
                lines = "".join([result + "\n" for result in results(request, path, name)])
                signal.setitimer(signal.ITIMER_PROF, 0)
                out.write(lines.encode(errors="replace") + b"\n")
                out.flush()
                forget_program(root, libraries)


main()
