"""Somebody at the console, who finds things as a person does: by their roles and words.

With BOTHY_SHOTS=DIR, look() also saves screenshots there: light and dark, wide and narrow.
"""

import contextlib
import os
from pathlib import Path
from urllib.parse import urlsplit

from attending import AUDIT, WATCH_POLICY, axe, expect
from harness import WAIT

HOSTILE = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>"
WIDE, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@contextlib.contextmanager
def console(browser, server, at="", *, signed_in=True, **options):
    """A browser of its own at #/AT, with the key of `server`, which may be a tenant's view.

    It is plain HTTP by name, which is no secure context. Leaving fails on any uncaught or logged
    error, breach of the page's policy, or request to what is neither the server nor a preview.
    """
    options = {"viewport": WIDE, "reduced_motion": "reduce", **options}
    with contextlib.closing(browser.new_context(**options)) as context:
        context.set_default_timeout(WAIT * 1000)
        context.add_init_script(WATCH_POLICY)
        me = Visitor(context, f"http://console.test:{server.port}")
        me.page.goto(f"{me.origin}/#/{at}")
        if signed_in:
            me.sign_in(server.key)
            expect(me.sections).to_be_visible()
        yield me
        faults = [f for f in me.faults if not any(text in f for text in me.tolerated)]
    assert not faults, faults


class Visitor:
    def __init__(self, context, origin):
        self.origin, self.faults, self.tolerated = origin, [], []
        context.on("weberror", lambda fault: self.faults.append(str(fault.error)))
        context.on("console", self._logged)
        context.on("request", self._requested)
        self.page = context.new_page()
        self.sections = self.page.get_by_role("navigation", name="Sections")
        self.dialog = self.page.get_by_role("dialog")
        self.alert = self.page.get_by_role("alert")

    def _logged(self, message):
        if message.type == "error":
            self.faults.append(f"{message.text} at {message.location['url']}")

    def _requested(self, request):
        host = urlsplit(request.url.removeprefix("blob:")).hostname or ""
        if host != urlsplit(self.origin).hostname and not host.endswith(".localhost"):
            self.faults.append(f"a request for {request.url}")

    def tolerate(self, *texts):
        """For errors that the test causes. Chromium logs each refusal, as "status of 404"."""
        self.tolerated += texts

    def sign_in(self, key):
        self.fill("API key", key)
        self.press("Sign in")

    def go(self, at):
        self.page.goto(f"{self.origin}/#/{at}")

    def button(self, name):
        """In the dialog, if one is open."""
        within = self.page.locator("dialog[open], body:not(:has(dialog[open]))")
        return within.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def see(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def audit(self):
        """Fails on whatever axe-core finds, on sideways scrolling, and if HOSTILE became HTML."""
        self.page.evaluate(f"window.axe || (() => {{ {axe()} }})(), 0")
        assert self.page.evaluate(AUDIT.replace("{", "{iframes: false, ", 1)) == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert self.page.locator("img[src=x], b:text-is('bold')").count() == 0

    def look(self, name):
        """Audits the page wide and light, and narrow and dark."""
        shots = os.environ.get("BOTHY_SHOTS")
        views = [(PHONE, "light"), (WIDE, "dark")] if shots else []
        for size, scheme in [*views, (PHONE, "dark"), (WIDE, "light")]:
            self.page.set_viewport_size(size)
            self.page.emulate_media(color_scheme=scheme)
            if shots:
                path = Path(shots) / f"{name}-{size['width']}-{scheme}.png"
                self.page.screenshot(path=path, full_page=True, caret="initial")
            if (size, scheme) not in views:
                self.audit()
