"""Makes unittest report each test to the daemon, and checks that tests can still fail."""

from __future__ import annotations

import os
import sys
import traceback
import unittest
from collections.abc import Iterator
from typing import Any

from bothy_session import CANARY_PASSED, FIRST, Session, arrange, check_equal

__unittest = True  # keeps these frames out of tracebacks
NOT_IMPORTED = "unittest.loader._FailedTest."
REPORTS = {
    "startTest": "started",
    "addSuccess": "passed",
    "addUnexpectedSuccess": "failed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
assert_equal = unittest.TestCase.assertEqual
run_tests = unittest.TextTestRunner.run


def watched_assert_equal(self: unittest.TestCase, first: Any, second: Any, msg: Any = None) -> None:
    __tracebackhide__ = True
    assert_equal(self, first, second, msg)
    check_equal(first, second, sys._getframe(1).f_globals)


def assertions_work() -> bool:
    case = unittest.TestCase()
    for name, *args in (("assertEqual", 1, 2), ("assertTrue", 0), ("assertIn", 1, [])):
        try:
            getattr(case, name)(*args)
        except AssertionError:
            continue
        return False
    return True


def canary_fails() -> bool:
    def must_fail() -> None:
        if assertions_work():
            raise AssertionError

    result = unittest.TestResult()
    unittest.FunctionTestCase(must_fail).run(result)
    return bool(result.failures)


def send(session: Session, kind: str, test: Any, error: Any) -> None:
    name = getattr(test, "test_case", test).id()
    detail = ""
    if isinstance(error, tuple) and kind == "failed":
        headline = str(error[1]).strip().splitlines() or [""]
        detail = f"{error[0].__name__}: {headline[-1 if name.startswith(NOT_IMPORTED) else 0]}\n"
        detail += "".join(traceback.format_exception(*error))
    if name.startswith(NOT_IMPORTED) or name.endswith(")"):  # as in "setUpClass (module.Class)"
        if kind == "failed":
            group = name.removeprefix(NOT_IMPORTED).rpartition("(")[2].rstrip(")")
            session.send("broken", group, detail)
    else:
        session.send(kind, name, detail)


def reporting(session: Session, result: Any) -> Any:
    def wrap(method: str, kind: str) -> None:
        inner = getattr(result, method)

        def report(test: Any, *args: Any) -> None:
            if method != "addSubTest" or args[-1]:
                send(session, kind, test, args[-1] if args else None)
            inner(test, *args)

        setattr(result, method, report)

    for method, kind in REPORTS.items():
        wrap(method, kind)
    result.failfast = False
    return result


def flatten(test: Any) -> Iterator[Any]:
    if type(test) is unittest.TestSuite:
        for member in test:
            yield from flatten(member)
    else:
        yield test


class FailingFirst(unittest.TestSuite):
    """The modules that failed in the baseline go first. If they still fail, the rest are left."""

    def __init__(self, session: Session, tests: list[Any]) -> None:
        cases = (test for test in tests if isinstance(test, unittest.TestCase))
        self.first = {type(test).__module__ for test in cases if test.id() in FIRST}
        self.session, self.stopped = session, False
        super().__init__(sorted(tests, key=lambda test: not self.goes_first(test)))

    def goes_first(self, test: Any) -> bool:
        return type(test).__module__ in self.first

    def __iter__(self) -> Iterator[Any]:
        for test in super().__iter__():
            self.stopped = bool(self.first) and self.session.may_stop(self.goes_first(test))
            if self.stopped:
                return
            yield test


def watched_run(self: Any, test: Any) -> Any:
    session = early_session.pop() if early_session else Session.open()
    if not session:
        return run_tests(self, test)
    make_result = self._makeResult
    self._makeResult = lambda: reporting(session, make_result())
    tests = arrange(list(flatten(test)), lambda case: type(case).__module__, type)
    suite = FailingFirst(session, tests)
    result = run_tests(self, suite)
    if not canary_fails():
        session.send("doubt", "", CANARY_PASSED)
    if not result.shouldStop:
        session.send("stopped" if suite.stopped else "end")
    os.environ["BOTHY_RESULTS"] = session.path  # a script may run several suites
    return result


# Under `python -m unittest` the session can begin before any of the project's code.
early_session = [Session.open()] if getattr(sys, "orig_argv", [])[1:3] == ["-m", "unittest"] else []
unittest.TestCase.assertEqual = watched_assert_equal  # type: ignore[method-assign]
unittest.TextTestRunner.run = watched_run  # type: ignore[method-assign]
