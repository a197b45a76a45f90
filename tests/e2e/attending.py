"""A participant at /lab, who finds things as a person does: by their roles and words."""

import contextlib
import functools
import re

from harness import ROOT, WAIT

CODE = "GLEN-2468"

# Chromium itself tries a style attribute when one types over coloured text.
WATCH_POLICY = """addEventListener('securitypolicyviolation', e => {
    if (e.sourceFile || e.violatedDirective !== 'style-src-attr')
        reportError(Error(`${e.violatedDirective} in ${e.sourceFile}`))})"""
AUDIT = """axe.run({resultTypes: ['violations']}).then(r => r.violations.flatMap(
    v => v.nodes.map(n => `${v.id}: ${n.html.slice(0, 120)}: ${n.failureSummary}`)))"""


def expect(locator):
    from playwright import sync_api  # slow, and few tests need it

    return sync_api.expect(locator)


@functools.cache
def axe():
    return (ROOT / "node_modules/axe-core/axe.min.js").read_text()


def create_event(server, **fields):
    response = server.request("POST", "/v1/labs", {"code": CODE, **fields})
    assert response.status == 200, response
    return response.json()["id"]


@contextlib.contextmanager
def attend(browser, server, **options):
    """A browser of its own, over plain HTTP by name, which is no secure context. Leaving fails on
    any uncaught error, breach of the page's policy, or request to another origin."""
    origin, faults = f"http://bench.test:{server.port}", []
    options = {"viewport": {"width": 1440, "height": 900}, "reduced_motion": "reduce", **options}
    with contextlib.closing(browser.new_context(**options)) as context:
        context.set_default_timeout(WAIT * 1000)
        context.add_init_script(WATCH_POLICY)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", lambda r: origin in r.url or faults.append(r.url))
        page = context.new_page()
        page.goto(f"{origin}/lab")
        assert not page.evaluate("isSecureContext")
        yield Participant(page)
    assert not faults, faults


class Participant:
    def __init__(self, page):
        self.page = page
        self.guide = page.get_by_role("complementary", name="Guide")
        self.choose, self.edit, self.watch, self.review, self.keep = (
            page.get_by_role("region", name=name, exact=True)
            for name in ("Choose", "Edit", "Watch", "Review", "Keep your work")
        )
        self.editor = page.get_by_role("textbox", name="Code of")
        self.status = self.watch.get_by_role("status")
        self.checks = page.get_by_role("list", name="Public checks").get_by_role("listitem")
        self.failures = self.checks.filter(has_text="Fails:")
        self.preview = page.get_by_role("figure", name="App preview")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def see(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def enter(self, code=CODE, name=""):
        self.page.get_by_label("Event code").fill(code)
        self.page.get_by_label("Your name").fill(name)
        self.press("Enter")

    def recover(self, path):
        with self.page.expect_file_chooser() as chooser:
            self.press("Open a recovery pass")
        chooser.value.set_files(path)

    def pick(self, name):
        self.page.get_by_role("radio", name=name).check()

    def code(self):
        return "\n".join(self.editor.locator(".cm-line").all_text_contents())

    def write(self, text):
        self.editor.press("Control+a")
        self.page.keyboard.insert_text(text)

    def start(self, attempts=0):
        self.page.get_by_role("switch", name="Repair if checks fail").set_checked(attempts > 0)
        if attempts:
            self.edit.get_by_role("radio", name=str(attempts)).check()
        self.press("Run and repair" if attempts else "Run the checks")

    def run(self, ending, attempts=0):
        self.start(attempts)  # which replaces the last run's status at once
        expect(self.status).to_contain_text(ending)

    def see_scores(self, public, independent):
        scores = re.compile(f"Public{public} passIndependent{independent}")
        expect(self.watch).to_contain_text(scores)

    def download(self, name, directory):
        with self.page.expect_download() as started:
            self.press(name)
        path = directory / started.value.suggested_filename
        started.value.save_as(path)
        return path

    def checkpoint(self, note):
        self.guide.get_by_role("textbox").fill(note)
        self.guide.get_by_role("checkbox").check()

    def audit(self):
        """Fails on whatever axe-core finds, and if the page scrolls sideways."""
        self.page.evaluate(f"window.axe || (() => {{ {axe()} }})(), 0")
        assert self.page.evaluate(AUDIT) == []
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
