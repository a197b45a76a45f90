"""The console's frame and its lists, in Chromium, against a real server."""

import pytest

from consoling import console

pytestmark = pytest.mark.heavy


def test_a_key_signs_in(browser, server):
    with console(browser, server) as me:
        me.see("Operator")
        me.look("sandboxes")
