"""Fails the test during which ThreadSanitizer reports, in whichever program.

The reports go to files, since nobody reads every program's standard error, and a shared server's
log is read only at the end.
"""

import os
import tempfile
from pathlib import Path

import pytest


def fail_on_reports(directory):
    reports = []
    for path in sorted(directory.iterdir()):
        with path.open("r+b") as file:  # its program may have more to write
            reports.append(file.read().strip(b"\0").decode(errors="replace"))
            file.truncate(0)
    if any(reports):
        pytest.fail("".join(reports), pytrace=False)


@pytest.fixture(scope="session", autouse=True)
def race_reports():
    with (
        tempfile.TemporaryDirectory(prefix="bothy-races-", dir="/var/tmp") as directory,
        pytest.MonkeyPatch.context() as patch,
    ):
        os.chmod(directory, 0o1777)  # the daemon gives up root
        ours = f"log_path={directory}/report second_deadlock_stack=1 atexit_sleep_ms=0"
        patch.setenv("TSAN_OPTIONS", ours, prepend=" ")
        yield Path(directory)
        fail_on_reports(Path(directory))


@pytest.fixture(autouse=True)
def no_race(race_reports):
    yield
    fail_on_reports(race_reports)
