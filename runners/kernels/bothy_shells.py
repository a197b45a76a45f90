"""Two ways to run a cell: with IPython, and with the standard library alone."""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import re
import subprocess
import sys
from collections.abc import Coroutine
from types import CodeType, ModuleType
from typing import Any

from bothy_display import bundle_of, show, show_error, show_figures

CO_COROUTINE = 0x80
ESCAPE = re.compile(r"(\s*)(!|%pip |%matplotlib\b)(.*)")
loops: list[Any] = []


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """On one loop for all cells, which runs only while a cell awaits: asyncio.run() works too."""
    import asyncio

    if not loops or loops[0].is_closed():
        loops[:] = [asyncio.new_event_loop()]
    asyncio.set_event_loop(loops[0])
    task = loops[0].create_task(coroutine)
    try:
        return loops[0].run_until_complete(task)
    finally:
        if not task.done():
            task.cancel()
            loops[0].run_until_complete(asyncio.wait([task]))


def system(command: str) -> int:
    sys.stdout.flush()
    shell = "/bin/bash" if os.path.exists("/bin/bash") else None
    return subprocess.call(command, shell=True, executable=shell)


def unescape(line: str) -> str:
    match = ESCAPE.fullmatch(line)
    if not match:
        return line
    indent, escape, rest = match.groups()
    if escape == "%matplotlib":
        return f"{indent}pass"
    command = rest if escape == "!" else f"{sys.executable} -m pip {rest}"
    return f"{indent}_exit_code = __import__('bothy_shells').system({command!r})"


def parse(code: str, name: str) -> ast.Module:
    """A line is taken for `!command` only where Python refuses it, so never inside a string."""
    lines = code.split("\n")
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            at = (error.lineno or 1) - 1
            if at >= len(lines) or unescape(lines[at]) == lines[at]:
                raise
            lines[at] = unescape(lines[at])


class PlainShell:
    def __init__(self) -> None:
        sys.modules["__main__"] = ModuleType("__main__")  # so that pickle finds what cells define
        self.names = sys.modules["__main__"].__dict__
        vars(builtins)["display"] = self.display

    def display(self, *values: Any, raw: bool = False) -> None:
        for value in values:
            show(value if raw else bundle_of(value), None if raw else value)

    def evaluate(self, code: CodeType) -> Any:
        value = eval(code, self.names)
        return finish(value) if code.co_flags & CO_COROUTINE else value

    def run(self, code: str, count: int) -> None:
        name, flags = f"<cell {count}>", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree = parse(code, name)
        last = None
        if tree.body and isinstance(end := tree.body[-1], ast.Expr):
            last = compile(ast.Expression(end.value), name, "eval", flags, dont_inherit=True)
            tree.body.pop()
        try:
            self.evaluate(compile(tree, name, "exec", flags, dont_inherit=True))
            value = self.evaluate(last) if last else None
            if value is not None and not code.rstrip().endswith(";"):
                self.names["_"] = value
                show(bundle_of(value), value, main=True)
        finally:
            show_figures()


class RichShell:
    """IPython, with its output turned into events."""

    def __init__(self) -> None:
        ipython = __import__("IPython.core.interactiveshell")
        self.formatted: tuple[object, object] = (None, None)  # the last value, and its bundle
        config = __import__("traitlets.config").config.Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.colors = "nocolor"
        self.shell = shell = ipython.core.interactiveshell.InteractiveShell.instance(config=config)
        shell.loop_runner = finish
        shell.system = self.system
        shell.ask_exit = sys.exit
        shell.enable_gui = lambda *_: None
        shell.enable_matplotlib = self.enable_matplotlib
        shell._showtraceback = lambda _, error, lines: show_error(error, ["\n".join(lines)])
        shell.show_usage_error = lambda error: show_error(error, [f"UsageError: {error}"])
        shell.displayhook.write_output_prompt = lambda: None
        shell.displayhook.finish_displayhook = lambda: None
        shell.displayhook.write_format_data = lambda bundle, *_: self.show(bundle, main=True)
        shell.display_pub.publish = lambda data, *_, **__: self.show(data, main=False)
        shell.display_pub.clear_output = lambda *_, **__: None
        self.format_as_usual = shell.display_formatter.format
        shell.display_formatter.format = self.format

    def format(self, value: object, *args: object, **options: object) -> Any:
        answer = self.format_as_usual(value, *args, **options)
        self.formatted = (value, answer[0])
        return answer

    def show(self, bundle: dict[str, Any], main: bool) -> None:
        value, its_bundle = self.formatted
        self.formatted = (None, None)
        show(bundle, value if its_bundle is bundle else None, main)

    def system(self, command: str) -> None:
        self.shell.user_ns["_exit_code"] = system(self.shell.var_expand(command, depth=1))

    def enable_matplotlib(self, gui: object = None) -> tuple[str, str]:
        __import__("matplotlib").use("module://bothy_figures")
        return "inline", "inline"

    def run(self, code: str, count: int) -> None:
        self.shell.execution_count = count
        self.shell.run_cell(code, store_history=True)
        show_figures()


def make_shell() -> PlainShell | RichShell:
    if os.environ.get("BOTHY_IPYTHON") != "0":
        try:
            return RichShell()
        except ImportError:
            pass
    return PlainShell()
