"""One sandbox's page in the console, in a real browser."""

import re

import pytest

from attending import expect
from consoling import HOSTILE, console
from harness import eventually

APP = '''"""Quotes a delivery."""

RATES = {"near": 4, "far": 9}


def quote(zone, kilos):
    if kilos > 20:
        raise ValueError("too heavy")
    return RATES[zone] * kilos
'''


def at(sandbox, rest=""):
    return f"sandboxes/{sandbox.id}/{rest}"


def state(sandbox):
    return sandbox.server.get(sandbox.path)["state"]


def open_file(me, name):
    me.page.get_by_role("navigation", name="Files").get_by_role("link", name=name).first.click()
    expect(me.page.get_by_role("heading", name=name)).to_be_visible()


def editor(me):
    return me.page.get_by_role("textbox", name="Code of")


def append(me, text):
    editor(me).press("Control+End")
    me.page.keyboard.type(text)
    expect(me.page.get_by_role("status")).to_have_text("unsaved")


def saved(me):
    expect(me.page.get_by_role("status")).to_have_text("")


def screen(me):
    return me.page.locator(".xterm-rows")


def phase(me, text):
    expect(me.page.get_by_role("status")).to_have_text(text)


def enter(me, line):
    phase(me, "connected")
    me.page.get_by_label("Terminal input").focus()
    me.page.keyboard.insert_text(line)
    me.page.keyboard.press("Enter")


@pytest.mark.heavy
def test_the_editor_changes_only_what_was_typed(browser, sandbox):
    files = {
        "crlf.txt": (b"\xef\xbb\xbfa\r\nb", b"\r\nc"),
        "mixed.txt": (b"a\r\nb\nc\rd", b"\nc"),
        "empty #?%.txt": (b"", b"\nc"),
    }
    for name, (before, _) in files.items():
        sandbox.write(name, before)
    sandbox.write("src/quote.py", APP)
    sandbox.write("latin1.txt", b"caf\xe9")
    sandbox.write("huge.txt", b"x" * (2**20 + 1))
    sandbox.write(HOSTILE.replace("/", ""), HOSTILE)
    sandbox.sh("chmod 755 crlf.txt")
    with console(browser, sandbox.server, at(sandbox)) as me:
        for name, (before, added) in files.items():
            open_file(me, name)
            append(me, "\nc")
            me.page.keyboard.press("Control+s")
            saved(me)
            assert sandbox.read(name) == before + added
        assert sandbox.sh("stat -c %a crlf.txt").text == "755\n"

        for name, says in [("huge.txt", "Too large to edit"), ("latin1.txt", "not UTF-8")]:
            open_file(me, name)
            me.see(says)
            expect(editor(me)).to_have_count(0)
        with me.page.expect_download() as download:
            me.press("Download")
        assert download.value.path().read_bytes() == b"caf\xe9"

        open_file(me, "<img")
        expect(editor(me)).to_have_text(HOSTILE)
        me.press("src")
        open_file(me, "quote.py")
        append(me, "# to do")
        me.look("files")
        me.press("Discard edits")
        me.press("Discard")
        expect(editor(me)).not_to_contain_text("# to do")

        me.tolerate("status of 404")
        me.press("New file")
        for path, says in [("../x", "below /workspace, such as"), ("crlf.txt", "already")]:
            me.fill("Path", path)
            me.press("Create")
            expect(me.alert).to_contain_text(says)
        me.fill("Path", "new/deep.txt")
        me.press("Create")
        expect(editor(me)).to_have_accessible_name("Code of new/deep.txt")
        me.press("Delete the file")
        me.press("Delete")
        me.see("Choose a file")
        assert sandbox.sh("ls -A new").text == ""


@pytest.mark.heavy
def test_edits_are_neither_lost_nor_saved_over_anothers(browser, sandbox):
    sandbox.write("a.txt", "one")
    with console(browser, sandbox.server, at(sandbox, "files?path=a.txt")) as me:
        expect(editor(me)).to_have_text("one")
        sandbox.write("a.txt", "two")
        expect(editor(me)).to_have_text("two")

        append(me, " mine")
        asked = []
        me.page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
        me.page.reload()
        expect(editor(me)).to_have_text("two mine")
        assert asked == ["beforeunload"]

        # The other change comes at the last moment, between the check and the write.
        me.tolerate("status of 409", "status of 404", "status of 502")
        me.page.route(
            "**/tools/edit", lambda route: (sandbox.write("a.txt", "3"), route.continue_())
        )
        me.press("Save")
        expect(me.alert).to_contain_text("changed while you edited it")
        assert sandbox.read("a.txt") == b"3"
        me.look("conflict")
        me.press("Overwrite")
        saved(me)
        assert sandbox.read("a.txt") == b"two mine"

        append(me, "!")
        sandbox.delete()
        me.see("No such sandbox")
        with me.page.expect_download() as download:
            me.press("Download")
        assert download.value.path().read_text() == "two mine!"


@pytest.mark.parametrize(("verb", "rest"), [("sleep", "sleeping"), ("pause", "paused")])
def test_a_call_can_decline_to_wake(sandbox, verb, rest):
    polite = {"headers": {"Bothy-Wake": "false"}}
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    assert sandbox.request("GET", "/processes", **polite).status == 200
    sandbox.post(f"/{verb}")
    for response in [
        sandbox.request("GET", "/processes", **polite),
        sandbox.request("GET", "/file/workspace/a", **polite),
        sandbox.request("POST", "/tools/ls", {}, **polite),
        sandbox.request("GET", "/pty?if_running=true", headers=upgrade),
    ]:
        assert (response.status, response.json()["code"]) == (409, "sandbox_not_running")
    assert state(sandbox) == rest
    unknown = sandbox.server.request("GET", "/v1/sandbox/abc/pty?if_running=true", headers=upgrade)
    assert unknown.status == 404


@pytest.mark.heavy
def test_looking_wakes_nothing(browser, sandbox):
    sandbox.write("a.txt", "one")
    sandbox.checkpoint()
    sandbox.post("/ports", port=8000)
    with console(browser, sandbox.server, at(sandbox)) as me:
        me.tolerate("status of 409", "status of 502")  # of a look that is under way
        open_file(me, "a.txt")
        expect(editor(me)).to_have_text("one")
        eventually(lambda: sandbox.request("POST", "/sleep").status == 200)  # between two looks
        for tab, says in [
            ("Preview", "Wake it to see the preview"),  # before the page has noticed
            ("Processes", "Wake it to see its processes"),
            ("Files", "Wake it to see its files"),
            ("Terminal", "Wake it to use its terminal"),
            ("Checkpoints", "Nothing differs"),
            ("Network", "No connections yet"),
            ("Audit log", "sandbox.sleep"),
        ]:
            me.follow(tab)
            me.see(says)
        assert state(sandbox) == "sleeping"
        me.follow("Processes")
        me.press("Wake it to see its processes")
        me.see("Nothing is running")
        me.press("Pause")
        me.see("This sandbox is paused")
        assert state(sandbox) == "paused"


@pytest.mark.heavy
def test_two_share_a_terminal_that_outlasts_the_server(browser, start_server):
    server = start_server()
    sandbox = server.create(name="shop")
    where = at(sandbox, "terminal")
    with console(browser, server, where) as me, console(browser, server) as you:
        # It asks the terminal what it is, which a replay must not answer again.
        enter(me, r"kept=$((6*7)); printf '\e[c'; read -rsd c; echo asked-$kept")
        expect(screen(me)).to_contain_text("asked-42")
        you.go(where)
        expect(screen(you)).to_contain_text("asked-42")
        enter(you, r"printf '\e[38;2;200;0;100m%s\e[0m\n' true-$kept; ls --color /")
        expect(screen(me).get_by_text("true-42")).to_have_css("color", "rgb(200, 0, 100)")
        expect(screen(me)).to_have_css("font-family", re.compile("bothy mono"))

        for one in me, you:
            one.tolerate("ERR_CONNECTION", "WebSocket connection", "ERR_EMPTY", "status of 503")
        assert server.stop() == 0
        phase(me, "reconnecting")
        server.start(server.port)
        phase(you, "connected")
        enter(me, "echo still-$kept")
        expect(screen(you)).to_contain_text("still-42")
        assert screen(me).inner_text().count("true-42") == 1
        assert "not found" not in screen(you).inner_text()
        me.look("terminal")

        enter(me, "yes | head -c 3000000; echo flood-$kept")
        expect(screen(me)).to_contain_text("flood-42")
        me.page.keyboard.press("Escape")
        me.page.keyboard.press("Shift+Tab")
        expect(me.button("End the shell")).to_be_focused()
        me.press("End the shell")
        me.press("End it")
        expect(you.alert).to_contain_text("The shell ended")
        you.press("New shell")
        enter(you, "echo fresh-${kept:-shell}")
        expect(screen(you)).to_contain_text("fresh-shell")


@pytest.mark.heavy
def test_logs_are_live_and_a_port_is_previewed(browser, sandbox):
    sandbox.write("index.html", "<h1>The shop</h1>")
    sandbox.write("noise", f"\x1b[31mred\x1b[0m\n10%\r100%\n{HOSTILE}\n")
    sandbox.post("/processes", id="long", command="seq 300000; exit 3")
    with console(browser, sandbox.server, at(sandbox, "processes?id=long")) as me:
        log = me.page.get_by_role("region", name="Output")
        me.see("with status 3")
        expect(log).to_contain_text("299999\n300000")
        me.see("Only the end is shown")

        me.fill("Run in the background", "cat noise; python3 -um http.server 8000 -b 127.0.0.1")
        me.press("Start")
        expect(log).to_contain_text("Serving HTTP")
        assert log.inner_text().startswith(f"red\n100%\n{HOSTILE}\n")
        sandbox.sh("exec 3<>/dev/tcp/127.0.0.1/8000; printf 'GET /late HTTP/1.0\n\n' >&3; cat <&3")
        expect(log).to_contain_text("GET /late")
        me.look("processes")

        me.follow("Preview")
        me.press("Expose a port")
        me.fill("Port", "8000")
        me.press("Expose")
        expect(me.page.frame_locator("iframe").get_by_role("heading")).to_have_text("The shop")
        me.look("preview")
        me.press("Revoke")
        me.press("Revoke")
        me.see("No previews yet")

        me.follow("Processes")
        me.press("Stop")
        me.see("killed")

        sandbox.post("/apps", name="web", command="python3 -m http.server", port=8000, wait=True)
        me.follow("Preview")
        me.see("web: running")
        with me.page.expect_response("**/restart") as restarted:
            me.press("Restart")
        assert restarted.value.json()["starts"] == 2


@pytest.mark.heavy
def test_the_network_and_the_audit_log(browser, sandbox):
    with console(browser, sandbox.server, at(sandbox, "network")) as me:
        me.tolerate("status of 400")
        me.press("Change the policy")
        me.page.get_by_label("It may reach").select_option("listed")
        me.fill("Allow", "http://")
        me.press("Apply")
        expect(me.alert).to_contain_text("http://")
        me.fill("Allow", "packages.test\n*.files.test")
        me.press("Apply")
        me.see("Reaches only")
        policy = sandbox.server.get(f"{sandbox.path}/network")["network"]
        assert policy == {"allow": ["packages.test", "*.files.test"]}

        sandbox.exec("getent", "hosts", "elsewhere.test")
        expect(me.row("elsewhere.test").first).to_contain_text("refused")
        me.look("network")

        for _ in range(50):
            sandbox.post("/extend", timeout_s=0)
        sandbox.write(HOSTILE, "")
        sandbox.exec("false")
        me.follow("Audit log")
        expect(me.row("file.write")).to_contain_text(HOSTILE)
        expect(me.row("sandbox.create")).to_have_count(0)
        me.press("Show older")
        expect(me.row("sandbox.create")).to_be_visible()
        me.page.get_by_label("Failures").check()
        expect(me.row("false")).to_contain_text("exit 1")
        expect(me.row("file.write")).to_have_count(0)
        expect(me.page.get_by_role("heading", level=1)).to_have_text(f"Sandbox {sandbox.id[:6]}")
        me.look("audit")


@pytest.mark.heavy
def test_checkpoints_diff_restore_and_fork(browser, sandbox):
    server, odd = sandbox.server, 'caf\u00e9 "b/\tx'
    sandbox.write("src/quote.py", APP)
    with console(browser, server, at(sandbox, "checkpoints")) as me:
        me.press("Checkpoint")
        me.fill("Name", "first")
        me.press("Checkpoint")
        expect(me.page.get_by_role("table", name="src/quote.py")).to_contain_text("too heavy")

        sandbox.write("src/quote.py", APP.replace("> 20", ">= 20"))
        sandbox.write(odd, HOSTILE)
        sandbox.write("logo.png", b"\0")
        me.page.get_by_label("Since then").check()
        expect(me.row("kilos >= 20")).to_contain_text("added")
        expect(me.page.get_by_role("table", name="caf")).to_contain_text(HOSTILE)
        me.see("It is not text")
        me.look("checkpoints")

        me.press("Restore")
        me.press("Restore")
        me.see("Restored first")
        assert sandbox.read("src/quote.py").decode() == APP

        me.follow("Go to it")
        taken = server.create(name=f"taken-{sandbox.id}")
        me.press("Fork from here")
        me.fill("Name", f"taken-{sandbox.id}")
        me.press("Fork")
        expect(me.alert).to_contain_text("already a sandbox")
        taken.delete()
        me.press("Fork")
        expect(me.page.get_by_role("heading", level=1)).to_have_text(f"taken-{sandbox.id}")
        fork = server.get(f"/v1/sandbox/taken-{sandbox.id}")["id"]
        server.sandboxes.add(fork)
        expect(me.page.get_by_role("link", name="logo.png")).to_be_visible()

        me.tolerate("status of 404", "status of 502")
        me.press("Delete")
        me.press("Delete")
        expect(me.page.get_by_role("heading", level=1)).to_have_text("Sandboxes")
        assert server.request("GET", f"/v1/sandbox/{fork}").status == 404
