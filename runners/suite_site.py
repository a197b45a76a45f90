"""Python's `sitecustomize` while a test command runs: watches unittest, if it comes to be used."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType


class UnittestFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "unittest" else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_watch(module: ModuleType) -> None:
                load(module)
                __import__("bothy_unittest")

            spec.loader.exec_module = load_and_watch  # type: ignore[method-assign]
        return spec


def run_the_next_in_line() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        module = type(sys)(__name__)
        module.__file__ = spec.origin
        spec.loader.exec_module(module)


sys.meta_path.insert(0, UnittestFinder())
run_the_next_in_line()
