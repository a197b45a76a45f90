"""Edges of the console and the lab, in a real browser. See limiting.py."""

import contextlib
import functools
import json

import agenting
import host
from attending import expect
from consoling import console
from harness import eventually
from limiting import Section
from scripted import call
from test_console_sandbox import enter, screen

edge = functools.partial(Section("A sandbox in the console"), costly=True)


def visit(at, where):
    return console(at.fixture("browser"), at.user, where)


def shows(me, text):
    return me.page.get_by_text(text).count() > 0


@edge("A file to edit; to download", "1 MiB")
def _(at, n):
    at.box.write("a", ("x" * 63 + "\n") * (n // 64) + "x" * (n % 64))
    with visit(at, f"sandboxes/{at.box.id}/") as me:
        me.follow("a")
        editor = me.page.get_by_role("textbox", name="Code of")
        expect(editor.or_(me.page.get_by_text("Too large to edit"))).to_be_visible()
        return editor.count() == 1


@edge("Entries of a folder", "1,000")
def _(at, n):
    at.run(f"seq {n} | xargs touch")
    with visit(at, f"sandboxes/{at.box.id}/") as me:
        links = me.page.locator("nav[aria-label=Files] li a")
        expect(links.first).to_be_visible()
        return links.count() == n


@edge("A process's output", "200,000 characters")
def _(at, n):
    at.box.write("a", (("x" * 99 + "\n") * 3000)[: n - 4] + "last")
    at.box.post("/processes", id=f"p{n}", argv=["cat", "a"])
    with visit(at, f"sandboxes/{at.box.id}/processes?id=p{n}") as me:
        expect(me.page.get_by_role("region", name="Output")).to_contain_text("last")
        return not shows(me, "Only the end is shown")


@edge("Lines of one file's diff", "3,000", slack=4)
def _(at, n):
    """The diff's own heads count."""
    box = at.user.create()
    box.sh(f"seq {n} > a")
    with visit(at, f"sandboxes/{box.id}/checkpoints") as me:
        me.press("Checkpoint")
        me.press("Checkpoint")
        me.see(f"+{n}")
        return not shows(me, "The rest is in the patch")


@edge("Audit entries searched for 50 rows", "20,000", slack=100)
def _(at, n):
    """Whether it gets as far back as the sandbox's creation. Its own calls are entries too."""
    box = at.user.create()
    tenant = at.user.get("/v1/audit", sandbox=box.id)["entries"][0]["tenant"]
    with at.operator.catalog() as db:
        db.execute(
            "WITH RECURSIVE each (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ?)"
            " INSERT INTO audit (time_ms, tenant, number, key_id, operation, sandbox, runtime,"
            "  duration_us, status, result, exit_code, detail)"
            " SELECT last.time_ms, tenant, last.number + n, '', 'tool.ls', sandbox, '', 0, 200,"
            "  'ok', 0, '' FROM each,"
            "  (SELECT * FROM audit WHERE tenant = ? ORDER BY number DESC LIMIT 1) AS last",
            [n, tenant],
        )
    with visit(at, f"sandboxes/{box.id}/audit") as me:
        expect(me.row("sandbox.create").or_(me.button("Show older")).first).to_be_visible()
        return shows(me, "sandbox.create")


TERMINAL = "A terminal's scrollback; its output waiting to be drawn"


@edge(TERMINAL, "5,000 lines")
def _(at, n):
    """The prompt takes the last row."""
    with visit(at, f"sandboxes/{at.user.create().id}/terminal") as me:
        enter(me, f"printf '\\ec'; seq -f '<%g>' $(({n} + $(stty size | cut -d' ' -f1) - 1))")
        expect(screen(me)).to_contain_text(f"<{n + 1}>")
        expect(screen(me)).to_contain_text("$")
        for _ in range(n // (screen(me).locator("> div").count() - 1) + 1):
            me.page.keyboard.press("Shift+PageUp")
        expect(screen(me)).to_contain_text("<2>")
        return "<1>" in screen(me).inner_text()


@edge(TERMINAL, "1 MiB")
def _(at, n):
    """Messages that all come while an earlier one is being drawn."""
    note = """WebSocket = class extends WebSocket {
        constructor(...args) { super(...args); window.line = this; }
    }, 0"""
    burst = r"""n => ["\n", "<first>", "<last>".padStart(n - 7, "\0")].forEach(
        text => line.onmessage({data: new TextEncoder().encode(text).buffer}))"""
    with visit(at, "") as me:
        me.page.evaluate(note)
        me.go(f"sandboxes/{at.user.create().id}/terminal")
        enter(me, "echo $((6 * 7))-ready; sleep 600")
        expect(screen(me)).to_contain_text("42-ready")
        me.page.evaluate(burst, n)
        expect(screen(me)).to_contain_text("<last>")
        return "<first>" in screen(me).inner_text()


edge = functools.partial(Section("Sandboxes and tenants"), costly=True)


@edge("A folder that the [console](console.md#runs) sends for a repair", "40 MiB")
def _(at, n):
    folder = at.operator.account.home / "folder"
    folder.mkdir(exist_ok=True)
    (folder / "bulk").write_text("x" * (n - 1))
    (folder / "a.py").write_text("\n")
    with visit(at, "runs/new/repair") as me:
        me.page.get_by_label("Choose a folder").set_input_files(folder)
        me.page.get_by_label("Test command").fill("true")
        me.press("Start the repair")
        expect(me.alert.or_(me.page.locator(".page-title .pill"))).to_be_visible()
        return not shows(me, "a browser sends")


@edge("A model's reply that the console draws as Markdown", "20,000 characters")
def _(at, n):
    model = at.models.always(("**Marked** " + "so on " * n)[: n - 1] + ".").model
    agent = agenting.create(at.user, model=model, message="Go.", wait=True)
    with visit(at, f"runs/agents/{agent.id}") as me:
        me.see("Marked")
        return not shows(me, "**Marked**")


@Section("The lab")(
    "On the page: a note; a pass file; the wait for an answer to begin", "16 KiB", costly=True
)
def _(at, n):
    with contextlib.closing(at.fixture("browser").new_page()) as page:
        page.goto(f"{at.user.url}/lab")
        chosen = {"name": "pass", "mimeType": "text/plain", "buffer": b"x" * n}
        page.locator("input[type=file]").set_input_files(chosen)
        expect(page.get_by_role("alert")).to_contain_text("pass")
        return "too big" not in page.get_by_role("alert").inner_text()


@Section("Builds")("A visitor's reports for each page load; one of them", "20", costly=True)
def _(at, n):
    model = at.models.always("Done.").model
    fields = {"description": "A page.", "starter": "python", "browser": False, "fixes": 0}
    agent = agenting.start(at.user, "/v1/builds", model=model, wait=True, **fields)
    count = """n => {
        let sent = 0;
        navigator.sendBeacon = () => ++sent;
        for (let i = 0; i < n; i++) console.error(i);
        return sent;
    }"""
    with contextlib.closing(at.fixture("browser").new_page()) as page:
        page.goto(at.user.get(f"/v1/builds/{agent.id}")["preview_url"])
        return page.evaluate(count, n) == n


edge = functools.partial(Section("Builds"), costly=True)
CHROMIUM = "Chromium's start; one message of its"
SLOW_API = """import time
ROUTES = {
    "GET /api/hello": lambda request: (200, {"message": "Hello."}),
    "POST /api/slow": lambda request: (200, time.sleep(request.body)),
}"""


def building(at, script, **fields):
    """A build whose page, when it is checked, runs that script."""
    checks = {"requests": [{"path": "/"}], "pages": [{"path": "/", "script": script}]}
    files = {"PLAN.md": "A page.", "api.py": SLOW_API, "checks.json": json.dumps(checks)}
    writes = [call("write", path=path, content=text) for path, text in files.items()]
    model = at.models.always(lambda seen: "Done." if seen.step % 2 else writes).model
    fields |= {"description": "A page.", "starter": "python", "fixes": 0}
    return agenting.start(at.user, "/v1/builds", model=model, **{"browser": True, **fields})


@edge("The wait for a page's requests to end", "5 s", slack=1)
def _(at, n):
    slow = f"fetch('/api/slow', {{method: 'POST', body: {n}}}).then(() => console.error('late'))"
    result = building(at, slow).outcome()["result"]
    assert result["errors"] or "and runs its script" in str(result["checked"]), result
    return "console.error: late" in str(result["errors"])


@edge(CHROMIUM, "8 MiB", slack=4096)
def _(at, n):
    outcome = building(at, f"console.log('x'.repeat({n}))").outcome()
    assert outcome["status"] == "completed" or "8388608" in outcome["error"], outcome
    return outcome["status"] == "completed"


@Section("Builds").long_wait(CHROMIUM, "60 s", slack=1)
def _(at):
    agent = building(at, "", browser=False)
    agent.outcome()
    path, seconds = "/usr/lib/chromium/chromium-headless-shell", f"600.{at.user.port}"
    mute = f"mkdir -p $(dirname {path}); rm -f {path}; echo sleep {seconds} >{path}"
    assert agent.sandbox.sh(f"{mute}; chmod +x {path}", user="root").code == 0
    assert agent.request("PATCH", "", {"browser": True}).status == 200
    turn = agent.send("Again.")
    eventually(lambda: host.processes_with(seconds))
    yield
    outcome = agent.outcome(turn)
    assert "start Chromium: timed out" in outcome["error"]
