"""A pytest plugin that reports each test to the daemon, and checks that tests can still fail."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest import runner
from _pytest.assertion import rewrite
from bothy_session import CANARY_PASSED, CHANGED, FIRST, Session, arrange, check_equal
from bothy_unittest import assertions_work


def equal(left: Any, right: Any) -> Any:
    result = left == right
    if result is True:
        check_equal(left, right, sys._getframe(1).f_globals)
    return result


class WatchEquality(ast.NodeTransformer):
    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if [type(op) for op in node.ops] != [ast.Eq]:
            return node
        call = ast.Call(ast.Name("@bothy_equal", ast.Load()), [node.left, *node.comparators], [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


def watch_equality() -> None:
    """After pytest has rewritten a module's assertions, so that their messages stay as they are."""
    rewrite_asserts = rewrite.rewrite_asserts

    def rewrite_and_watch(module: ast.Module, *args: Any, **options: Any) -> None:
        rewrite_asserts(module, *args, **options)
        WatchEquality().visit(module)

    vars(builtins)["@bothy_equal"] = equal
    vars(rewrite)["rewrite_asserts"] = rewrite_and_watch
    vars(rewrite)["PYC_TAIL"] = ".bothy.pyc"  # a cache from the set-up is not watched


class Canary(pytest.Function):
    def setup(self) -> None:
        """The project's fixtures are not for it."""


def canary_fails(session: pytest.Session) -> bool:
    def must_fail() -> None:
        if assertions_work():
            raise AssertionError

    name = f"test_{os.urandom(4).hex()}"
    canary = Canary.from_parent(session, name=name, callobj=must_fail)
    return not all(report.passed for report in runner.runtestprotocol(canary, log=False))


def file_of(test: str) -> str:
    return test.partition("::")[0]


def explain(report: Any) -> str:
    """The message first, since that is what is left if the text is cut."""
    crash = getattr(report.longrepr, "reprcrash", None)
    errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line[:2] == "E "]
    headline = crash.message.partition("\n")[0] if crash else errors[-1] if errors else ""
    return f"{headline}\n{report.longreprtext}".strip()


class Reporter:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.first_files = {file_of(test) for test in FIRST}
        self.outcome = ("skipped", "")
        self.waiting = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        # Every test must be seen, and in this process.
        vars(config.option).update(maxfail=0, dist="no", tx=[])
        if getattr(config.option, "xmlpath", None) and "/.bothy/" in config.option.xmlpath:
            config.option.xmlpath = None  # that is for when this plugin is not loaded

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.session.send("broken", report.nodeid or ".", explain(report))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        items[:] = arrange(items, lambda item: file_of(item.nodeid), lambda item: item.parent)
        items.sort(key=lambda item: file_of(item.nodeid) not in self.first_files)
        self.waiting = len(items)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, None]:
        self.session.send("started", item.nodeid)
        self.outcome = ("skipped", "")
        if (yield).excinfo:
            return
        self.waiting -= 1
        self.session.send(self.outcome[0], item.nodeid, self.outcome[1])
        if nextitem and self.session.may_stop(file_of(nextitem.nodeid) in self.first_files):
            self.session.send("stopped")
            item.session.shouldfail = "tests that failed before still fail"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.outcome[0] == "failed":
            return
        if report.failed:
            self.outcome = ("failed", explain(report))
        elif report.skipped:
            self.outcome = ("skipped", "expected to fail" if hasattr(report, "wasxfail") else "")
        elif report.passed and report.when == "call":
            self.outcome = ("passed", "")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, None]:
        if (yield).excinfo or self.waiting > 0:
            return
        if not canary_fails(session):
            self.session.send("doubt", "", CANARY_PASSED)
        self.session.send("end")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """The last moment before any of the project's code."""
    asked = vars(early_config.known_args_namespace)
    if any(asked.get(option) for option in ("version", "help", "collectonly")):
        return
    if session := Session.open():
        early_config.pluginmanager.register(Reporter(session))
        if CHANGED:
            watch_equality()
