"""The Python kernel. src/code/internal.h has the protocol, and the loader sets `requests`."""

from __future__ import annotations

import importlib.util
import io
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PIECE = 4000
requests: io.BufferedReader = globals()["requests"]


def read_fields(source: io.BufferedReader) -> Iterator[str]:
    pieces: list[bytes] = []
    while chunk := source.read1(1 << 16):
        *whole, rest = chunk.split(b"\0")
        for last in whole:
            yield b"".join([*pieces, last]).decode(errors="surrogateescape")
            pieces = []
        pieces.append(rest)
    os._exit(0)


class Modules:
    """Imports the kernel's other files, and gives pyplot its backend unless it has been chosen."""

    def __init__(self, fields: Iterator[str]) -> None:
        self.sources = {name[:-3]: next(fields) for name in iter(fields.__next__, "")}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name == "matplotlib.pyplot":
            matplotlib = sys.modules["matplotlib"]
            # Read as a plain dict, which does not set off the search for a backend.
            now, first = (
                dict.get(rc, "backend") for rc in (matplotlib.rcParams, matplotlib.rcParamsOrig)
            )
            if now == first:
                matplotlib.rcParams["backend"] = "module://bothy_figures"
        loader: Any = self
        return importlib.util.spec_from_loader(name, loader) if name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], "<kernel>", "exec"), module.__dict__)


class Lines(io.TextIOWrapper):
    """Flushes only at a write that ends a line, so that a print() leaves in one piece."""

    def write(self, text: str) -> int:
        written = super().write(text)
        if text.endswith("\n") or "\r" in text:
            self.flush()
        return written


class Kernel:
    def __init__(self) -> None:
        self.token, self.count, self.running = "", 0, False
        self.lock = threading.RLock()
        self.pid = os.getpid()
        self.streams = [
            Lines(open(fd, "wb", closefd=False), "utf-8", "backslashreplace")  # noqa: SIM115
            for fd in (1, 2)
        ]
        sys.stdout, sys.stderr = self.streams
        for fd in (7, 8, 9):
            os.set_inheritable(fd, False)
        signal.signal(signal.SIGINT, self.interrupt)

    def interrupt(self, *_: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def record(self, fd: int, kind: str, text: object) -> None:
        os.write(fd, f"\x1e{self.token}{kind}{text}\n".encode())

    def flush(self) -> None:
        for stream in self.streams:
            try:  # noqa: SIM105 (the code may have closed it)
                stream.flush()
            except (OSError, ValueError):
                pass

    def send(self, event: dict[str, Any]) -> None:
        text = json.dumps(event, separators=(",", ":"))
        self.flush()
        with self.lock:
            for at in range(0, len(text), PIECE):
                self.record(8, "+" if at else "[", text[at : at + PIECE])
            self.record(8, "]", "")

    def run(self, shell: Any, code: str, env: dict[str, str]) -> None:
        self.count += 1
        before = {name: os.environ.get(name) for name in env}
        os.environ.update(env)
        try:
            try:
                self.running = True
                shell.run(code, self.count)
            finally:
                self.running = False
        except BaseException as error:
            sys.modules["bothy_display"].show_error(error)
        if os.getpid() != self.pid:  # a fork that ran off the end of the code
            self.flush()
            os._exit(0)
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    def serve(self) -> None:
        fields = read_fields(requests)
        sys.meta_path.insert(0, Modules(fields))
        # A file in the working directory must not stand in for what the kernel imports.
        local = [sys.path.pop(0)] if sys.path[0] == "" else []
        display: Any = importlib.import_module("bothy_display")
        display.send = self.send
        shell = importlib.import_module("bothy_shells").make_shell()
        sys.path[:0] = local
        for verb in fields:
            self.token, code = next(fields), next(fields)
            env = dict(item.split("=", 1) for item in iter(fields.__next__, ""))
            if verb == "run":
                self.run(shell, code, env)
            self.flush()
            self.record(8, ".", self.count)
            self.record(9, ".", self.count)


own_module = sys.modules["__main__"]  # the shell replaces it, and these globals must live on
Kernel().serve()
