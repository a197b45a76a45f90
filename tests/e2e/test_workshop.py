"""The page at /lab in Chromium, with real sandboxes. Only the model is scripted."""

import json
import tarfile

import pytest

from attending import attend, create_event, expect
from harness import ROOT, WAIT, eventually
from repairing import KEY, ScriptedModel, fixed

pytestmark = pytest.mark.heavy

QUOTE = (ROOT / "examples/delivery-quote/quote.js").read_text()
HTML = "<img src=x onerror=\"document.title='owned'\"><b>bold</b>"
PHONE = {"width": 360, "height": 740}
# Right on every public check, and wrong for an express order of exactly 5,000 cents.
OVERFIT = QUOTE.replace("subtotalCents > FREE", "subtotalCents + (express ? 0 : 1) > FREE")


def reply(summary, files):
    return json.dumps({"summary": summary, "files": files})


def describe_the_bug(me):
    expect(me.choose).to_contain_text("free from 5,000 cents")
    assert me.code() == QUOTE
    me.see("150 minutes · 0 of 7 checkpoints")
    me.see("Nothing has run yet.")
    me.checkpoint("5,000 cents should be free.")


def get_a_baseline(me):
    me.run("Some checks fail")
    me.see_scores("5 of 6", "15 of 16 passExit code0")
    expect(me.failures).to_contain_text(["quote(5000, false)"])
    expect(me.failures.locator("mark")).to_have_text(["0", "5000", "499", "5499"])
    expect(me.preview).to_contain_text("Total28.99")
    me.see("11 of 12 runs left")
    me.checkpoint("5 of 6, and 15 of 16.")


def allow_one_attempt(me, model):
    model.script = [reply(f"Fixed! {HTML}", {"quote.js": OVERFIT})]
    me.page.get_by_label("Instructions").fill("Change as few lines as you can.")
    me.run("Not repaired", attempts=1)
    assert ["as few lines" in json.dumps(body) for *_, body in model.requests] == [True]
    me.see_scores("6 of 6", "15 of 16")
    me.see(f"Fixed! {HTML}")
    me.see("but not the independent ones")
    expect(me.review.get_by_text("Proposal", exact=True)).to_be_visible()
    expect(me.review).not_to_contain_text("Verified")
    expect(me.review.get_by_role("row").filter(has_text="added")).to_contain_text(["? 0 : 1"])
    assert me.code() == QUOTE
    me.audit()
    me.checkpoint("It said fixed. It was not.")


def try_a_constant(me, model):
    me.checks.first.get_by_text("quote(2400, false)").click()
    answer = me.checks.first.get_by_role("definition").first.inner_text()
    constant = f"export function quote() {{ console.log({json.dumps(HTML)}); return {answer}; }}"
    me.write(constant)
    me.see("You have changed the code since this result")
    me.run("Some checks fail")
    me.see_scores("1 of 6", "0 of 16")
    expect(me.preview).to_contain_text("Total28.99")
    expect(me.page.get_by_role("region", name="Printed output")).to_contain_text(HTML)
    expect(me.page.locator("img, b")).to_have_count(0)

    me.press("Restore the starter")
    assert me.code() == QUOTE
    model.script = [reply("Done.", {"quote.js": constant}), reply(">=", fixed("delivery-quote"))]
    me.run("A patch was accepted", attempts=2)
    me.see_scores("6 of 6", "16 of 16")
    expect(me.review).to_contain_text("Verified")
    me.pick("Attempt 1")
    me.see_scores("1 of 6", "Not run")
    me.checkpoint("It would memorise them.")


def repair_and_predict(me, model):
    me.pick("Stock badge")
    model.script = [reply("Subtract what is reserved.", fixed("stock-badge"))]
    me.run("A patch was accepted", attempts=1)
    me.press("Take it into the editor")
    assert me.code() == fixed("stock-badge")["badge.py"]
    me.write(me.code().replace('"In stock"', json.dumps(HTML)))
    me.checkpoint("The label: badge(20, 0) and badge(12, 4).")
    me.run("Some checks fail")
    expect(me.failures).to_contain_text(["badge(20, 0)", "badge(12, 4)"])
    expect(me.failures).to_have_count(2)
    expect(me.preview).to_contain_text(HTML)
    expect(me.page.locator("img, b")).to_have_count(0)


def trace_the_source(me, directory):
    with tarfile.open(me.download("My repair service", directory)) as archive:

        def read(path):
            return archive.extractfile(f"./my-repair-service/{path}").read().decode()

        names = me.guide.locator("code").all_inner_texts()
        folder, files, functions = names[0], names[1::2], names[2::2]
        assert len(files) == 3
        for file, function in zip(files, functions, strict=True):
            assert f" {function}(" in read(f"{folder}/{file}")
        assert read("defaults/task/badge.py") == me.code()
    me.checkpoint("Both sets of checks pass.")


def see_all_as_it_was(me, code):
    me.see("6 of 12 runs left")
    me.see("6 of 7 checkpoints")
    expect(me.guide.get_by_role("textbox")).to_have_value("Show me.")
    expect(me.failures).to_have_count(2)
    assert me.code() == code


def test_the_whole_workshop(browser, start_server, tmp_path):
    with ScriptedModel() as model:
        server = start_server(env=model.env)
        create_event(server, name="Friday <b>workshop</b>", runs=12)
        with attend(browser, server) as me, attend(browser, server, color_scheme="dark") as later:
            me.enter("WRONG-CODE")
            expect(me.page.get_by_role("alert")).to_contain_text("code")
            me.audit()
            me.enter("glen 2468", name="Ada")
            for step, *needs in (
                (describe_the_bug,),
                (get_a_baseline,),
                (allow_one_attempt, model),
                (try_a_constant, model),
                (repair_and_predict, model),
                (trace_the_source, tmp_path),
            ):
                step(me, *needs)
                me.press("Next step")

            me.guide.get_by_role("textbox").fill("Show me.")
            me.editor.press("Control+End")
            me.page.keyboard.type("# typed at the last moment")
            code = me.code()
            me.page.reload()
            see_all_as_it_was(me, code)

            old = me.download("Recovery pass", tmp_path / "old")
            new = me.download("New recovery pass", tmp_path)
            later.recover(old)
            expect(later.page.get_by_role("alert")).to_contain_text("pass")
            later.recover(new)
            see_all_as_it_was(later, code)
            later.pick("Delivery quote")
            expect(later.review).to_contain_text("Verified")
            later.checkpoint("Show me.")
            later.see("7 of 7 checkpoints")
            later.audit()

            results = later.download("My results", tmp_path).read_text()
            settings = later.download("My settings", tmp_path).read_text()
            assert json.loads(results)["results"]["delivery-quote"]["status"] == "repaired"
            assert json.loads(settings)["settings"]["stock-badge"]["module"] == code
            for secret in (json.loads(new.read_text())["pass"], KEY, server.key):
                assert secret not in results + settings

            later.press("Revoke")
            later.see("The pass is revoked")
            later.press("Sign out")
            later.press("Sign out anyway")
            later.recover(new)
            expect(later.page.get_by_role("alert")).to_contain_text("pass")
            me.page.reload()
            me.see("7 of 7 checkpoints")


def test_the_queue_stopping_and_leaving(browser, start_server):
    with ScriptedModel(None, None) as model:
        server = start_server({"repair": {"max_running": 1}}, model.env)
        create_event(server)
        with attend(browser, server) as me, attend(browser, server) as other:
            me.enter()
            other.enter()
            me.run("Attempt 1", attempts=1)
            other.run("You are number 1 in the queue", attempts=1)
            other.see("30 of 30 runs left")
            eventually(lambda: len(model.requests) == 1)
            me.press("Stop")
            assert model.abandoned.wait(WAIT)
            model.abandoned.clear()

            expect(other.status).to_contain_text("Attempt 1")
            eventually(lambda: len(model.requests) == 2)
            other.page.reload()
            assert model.abandoned.wait(WAIT)
            for each in (me, other):
                expect(each.status).to_contain_text("Stopped")
                each.see_scores("5 of 6", "15 of 16")
                each.see("29 of 30 runs left")


def test_a_phone_with_a_keyboard_and_no_model(browser, start_server):
    server = start_server()
    event = create_event(server, runs=1)
    with attend(browser, server, viewport=PHONE) as me:
        keys = me.page.keyboard

        def tab_to(target):
            for _ in range(50):
                keys.press("Tab")
                if target.evaluate("element => element === document.activeElement"):
                    return
            pytest.fail(f"Tab never reached {target}")

        tab_to(me.page.get_by_label("Event code"))
        keys.type("glen2468\n")
        me.see("the built-in search proposes")
        me.see("Instructions need a model")
        tab_to(me.page.get_by_role("switch"))  # through the editor
        assert me.code() == QUOTE
        keys.press("Space")
        for key in ("Shift+Tab", "Home", "Tab"):
            keys.press(key)
        assert me.code() == f"  {QUOTE}"
        for key in ("Control+z", "Escape", "Tab"):
            keys.press(key)
        expect(me.page.get_by_role("switch")).to_be_focused()
        keys.press("Control+Enter")
        expect(me.review).to_contain_text("Verified")
        me.see("You have used all your runs")
        expect(me.button("Run and repair")).to_be_disabled()
        me.audit()

        server.request("POST", f"/v1/labs/{event}/top-up", {"runs": 2})
        server.request("PATCH", f"/v1/labs/{event}", {"paused": True})
        me.page.reload()
        me.see("2 of 3 runs left")
        me.see("Your host has paused runs")

        me.page.context.set_offline(True)
        me.write("// written on a train")
        me.see("Your latest changes are not saved")
        me.page.context.set_offline(False)
        settings = json.loads(me.download("My settings", server.account.tmp).read_text())
        assert settings["settings"]["delivery-quote"]["module"] == "// written on a train"


def test_without_sandboxes_it_is_for_reading_and_editing(browser, start_server):
    server = start_server({"disk_reserve_mb": 2**24})
    create_event(server)
    with attend(browser, server) as me:
        me.enter()
        expect(me.page.get_by_text("no result will be made up")).to_contain_text("disk")
        expect(me.button("Run the checks")).to_be_disabled()
        me.guide.get_by_text("Troubleshooting").click()
        me.guide.get_by_text("I cannot press Run").click()
        me.see("For more runs, give your host your participant number")
        me.write("// still mine")
        me.page.reload()
        me.see("Read-and-edit mode")
        me.see("Nothing has run yet")
        assert me.code() == "// still mine"
