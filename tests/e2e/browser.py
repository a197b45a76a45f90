"""The distribution's Chromium, through Playwright. Tests that use it are marked heavy.

Names under .localhost and .test lead to loopback, and no other name resolves.
"""

import shutil

import pytest

from harness import WAIT

# The whole browser spends more time on its own windows than on the pages.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
RESOLVER = "MAP *.test 127.0.0.1, MAP *localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no other event loop can on this thread."""
    from playwright.sync_api import expect, sync_playwright  # slow, and few tests need it

    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "install chromium"
    expect.set_options(timeout=WAIT * 1000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=program,
            args=[f"--host-resolver-rules={RESOLVER}", "--no-proxy-server", "--disable-quic"],
        )
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A tab with cookies of its own, which takes any certificate."""
    context = browser.new_context(ignore_https_errors=True)
    context.set_default_timeout(WAIT * 1000)
    yield context.new_page()
    context.close()
