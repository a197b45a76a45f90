"""What the Python runners share: loading a module, calling it, and encoding what happened.

A result is one line, "KIND TEXT", as src/repair/compare.h reads it.
Imports are few, since each one delays every evaluation.
"""

from __future__ import annotations

import os
import sys
from _json import encode_basestring_ascii as quote
from _json import make_scanner

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType
    from typing import Any

TEXT_MAX = 1 << 20
DEPTH_MAX = 200
DETAIL_MAX = 500
FLOAT_NAMES = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

if hasattr(sys, "set_int_max_str_digits"):
    sys.set_int_max_str_digits(0)


class UnreadableError(Exception):
    """The result is not data, or there is too much of it."""


class JsonRules:
    """What the scanner behind `json.loads` asks for; importing `json` would take 10 ms."""

    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def decode(text: str) -> Any:
    """Reads value text."""
    rules: Any = JsonRules
    return make_scanner(rules)(text, 0)[0]


def locate(path: str) -> str:
    """Makes importable what the file at `path` would expect to be, and returns its module name."""
    workspace, directory = os.getcwd(), os.path.dirname(path)
    top = directory
    while top != workspace and os.path.isfile(os.path.join(top, "__init__.py")):
        top = os.path.dirname(top)
    sys.path[:0] = [entry for entry in (top, workspace) if entry not in sys.path]
    if directory not in sys.path:
        sys.path.append(directory)  # last, or a package's own types.py would hide the library's
    # A directory with no __init__.py is a package too, so relative imports work in it.
    name = os.path.relpath(path, workspace if top == directory else top).removesuffix(".py")
    return name.replace(os.sep, ".").removesuffix(".__init__")


def instantiate(path: str, source: str | bytes | CodeType | None) -> Any:
    name = locate(path)
    package = name.rpartition(".")[0]
    if package and os.path.isfile(os.path.join(os.path.dirname(path), "__init__.py")):
        __import__(package)  # it runs before its modules, and often imports them
        if name in sys.modules:
            return sys.modules[name]
    if source is None:
        with open(path, "rb") as file:
            source = file.read()
    if isinstance(source, (str, bytes)):
        source = compile(source, path, "exec", dont_inherit=True)
    module = type(sys)(name)
    module.__file__, module.__package__ = path, package
    if os.path.basename(path) == "__init__.py":
        module.__package__, module.__path__ = name, [os.path.dirname(path)]
    sys.modules[name] = module
    exec(source, module.__dict__)
    return module


def load(path: str, name: str, source: str | bytes | CodeType | None = None) -> Callable[..., Any]:
    """Runs the module at `path`, or `source` in its place; returns its `name`."""
    function = instantiate(os.path.abspath(path), source)
    for part in name.split("."):
        function = getattr(function, part)
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    return function  # type: ignore[no-any-return]


class Encoder:
    """Writes value text from the data itself: an object's own equality or repr has no say."""

    def __init__(self) -> None:
        self.room = TEXT_MAX

    def encode(self, value: Any, depth: int = 0) -> str:
        text = self.scalar(value)
        self.room -= len(text) + 1 if text else 2
        if self.room < 0:
            raise UnreadableError(f"the result is endless, or larger than {TEXT_MAX} bytes")
        if depth > DEPTH_MAX:
            raise UnreadableError(f"the result holds itself, or is more than {DEPTH_MAX} deep")
        return text or self.container(value, depth + 1)

    def scalar(self, value: Any) -> str | None:
        kind = type(value)
        if value is None:
            return "null"
        if kind is bool:
            return "true" if value else "false"
        if issubclass(kind, int):
            return int.__repr__(value)
        if issubclass(kind, float):
            text = float.__repr__(value)
            return FLOAT_NAMES.get(text, text)
        return quote(value) if issubclass(kind, str) else None

    def container(self, value: Any, depth: int) -> str:
        if isinstance(value, dict):
            return self.pairs(value.items(), depth)
        if isinstance(value, (set, frozenset)):
            try:
                value = sorted(value)
            except TypeError:
                raise UnreadableError("a set whose members cannot be sorted") from None
        elif hasattr(value, "__dataclass_fields__"):
            return self.pairs(((k, getattr(value, k)) for k in value.__dataclass_fields__), depth)
        elif type(value).__module__ in ("decimal", "fractions"):
            return self.encode(int(value) if value == value // 1 else float(value), depth)
        elif type(value).__module__ == "numpy":
            return self.encode(value.tolist(), depth)
        elif hasattr(value, "keys") and hasattr(value, "items"):
            return self.pairs(value.items(), depth)
        elif not hasattr(value, "__iter__"):
            raise UnreadableError(f"an object of type {type(value).__name__} is not data")
        return "[" + ",".join([self.encode(item, depth) for item in value]) + "]"

    def pairs(self, items: Iterable[tuple[Any, Any]], depth: int) -> str:
        parts = []
        for key, item in items:
            if self.scalar(key) is None:
                raise UnreadableError(f"a key of type {type(key).__name__} is not data")
            text = self.encode(key, depth)
            parts.append(
                f"{text if text[0] == chr(34) else quote(text)}:{self.encode(item, depth)}"
            )
        return "{" + ",".join(parts) + "}"


def describe(error: BaseException) -> str:
    """One line, with the place in the user's code where there is one."""
    try:
        text = f"{type(error).__name__}: {error}"[:DETAIL_MAX]
    except Exception:
        text = type(error).__name__
    place, trace = "", error.__traceback__
    while trace:
        path = trace.tb_frame.f_code.co_filename.removeprefix(os.getcwd() + os.sep)
        if not path.startswith((os.sep, "<")):
            place = f" ({path}:{trace.tb_lineno})"
        trace = trace.tb_next
    return " ".join((text + place).split()).encode(errors="replace").decode()


def call(function: Callable[..., Any], args: list[Any]) -> str:
    """The result line. A BaseException that is no Exception, but for SystemExit, passes through."""
    try:
        value = function(*args)
        if hasattr(type(value), "__await__"):
            import asyncio

            value = asyncio.new_event_loop().run_until_complete(value)
        return "returned " + Encoder().encode(value)
    except UnreadableError as error:
        return f"unreadable {error}"
    except (MemoryError, RecursionError, SystemExit) as error:
        return "crashed " + describe(error)
    except Exception as error:
        return "threw " + describe(error)
