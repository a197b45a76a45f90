"""The console's frame and its lists, in Chromium, against a real server."""

import contextlib

import pytest

from attending import create_event, expect
from consoling import HOSTILE, console
from harness import Server, eventually

pytestmark = pytest.mark.heavy

DRAW_ICON = (
    """Object.assign(new Image(), {src: document.querySelector('[rel=icon]').href}).decode()"""
)
# What a hostile preview is given, and what it can try on its parent and the API.
PRYING = """async origin => {
    const tried = async work => { try { return await work() } catch (e) { return e.name } }
    return {
        given: [location.search, location.hash, document.cookie, document.referrer],
        parent: await tried(() => parent.localStorage.length),
        top: await tried(() => { top.location = origin + '/#/keys' }),
        api: await tried(() => fetch(origin + '/v1/identity', {credentials: 'include'})),
    }
}"""


@pytest.fixture(scope="module")
def own():
    """A server whose lists hold only what these tests put there."""
    with contextlib.closing(Server({"prices": {"currency": "EUR", "sandbox_hour": 2}})) as made:
        yield made.start()


@pytest.fixture
def tenant(own):
    view = own.tenant("web-team")
    yield view
    for box in view.get("/v1/sandbox")["sandboxes"]:
        view.delete(box["id"])
    own.request("DELETE", f"/v1/keys/{view.key_id}")


def link_to(me, server):
    return me.origin + server.request("POST", "/v1/signin/links").json()["path"]


def stored(me):
    return me.page.evaluate("Object.values({...localStorage, ...sessionStorage})")


def test_signing_in_and_out_with_a_key(browser, own):
    with console(browser, own, "keys", signed_in=False) as me:
        me.tolerate("status of 401")
        for wrong in ("wrong", "ключ"):
            me.sign_in(wrong)
            expect(me.alert).to_contain_text("no such key")
        me.look("signin")
        me.page.evaluate(DRAW_ICON)
        me.sign_in(f" {own.key} ")
        expect(me.page.get_by_role("heading", name="Keys")).to_be_focused()
        assert not me.page.evaluate("isSecureContext")
        (token,) = stored(me)
        assert own.key not in token
        assert me.page.context.cookies() == []

        other = me.page.context.new_page()
        other.goto(f"{me.origin}/#/%zz")
        expect(other.get_by_text("Nothing has this address")).to_be_visible()
        me.press("Sign out")
        expect(other.get_by_label("API key")).to_be_visible()
        assert stored(me) == []
        assert own.request("GET", "/v1/identity", key=token).status == 401


def test_a_link_works_once_and_leaves_no_trace(browser, own, tenant):
    with console(browser, own, signed_in=False) as me:
        me.tolerate("status of 401")
        link, urls = link_to(me, own), []
        secret = link[-40:]
        me.page.on("request", lambda request: urls.append(request.url))
        me.page.goto("about:blank")
        me.page.goto(link)
        me.see("Operator")
        history = me.page.context.new_cdp_session(me.page).send("Page.getNavigationHistory")
        assert secret not in str([urls, [e["url"] for e in history["entries"]], own.log])

        me.page.goto(link_to(me, tenant))  # somebody else's must not take over unasked
        expect(me.dialog).to_contain_text("already signed in, as the operator")
        me.press("Use the link")
        expect(me.sections).not_to_contain_text("Keys")

        me.press("Sign out")
        me.see("Sign in to the console")
        me.page.goto(link)
        me.see("A link works once")
        assert secret not in me.page.url


def test_a_tenant_sees_no_operators_page_and_leaves_with_its_key(browser, own, tenant):
    with console(browser, tenant, "keys") as me:
        expect(me.sections.get_by_role("link")).to_have_text(["Sandboxes", "Runs", "Usage"])
        for at in ("keys", "labs", "health"):
            me.go(at)
            me.see("This page is the operator's")
        me.tolerate("status of 401")
        revoked = own.tenant("leaving")
        me.press("Sign out")
        me.sign_in(revoked.key)
        me.see("leaving")
        own.request("DELETE", f"/v1/keys/{revoked.key_id}")
        me.go("sandboxes")
        me.see("You have been signed out.")


def test_the_list_of_sandboxes(browser, tenant):
    def state(name):
        return [box["state"] for box in tenant.get("/v1/sandbox", name=name)["sandboxes"]]

    with console(browser, tenant) as me:
        me.tolerate("status of 400")
        me.see("No sandboxes yet")
        me.look("sandboxes-empty")
        tenant.create(name="nightly-build").post("/sleep")
        site = tenant.create(name="storefront")
        site.write("index.html", "Open for business")
        site.post("/processes", argv=["python3", "-m", "http.server", "8000"])
        url = site.post("/ports", port=8000)["url"]

        me.press("New sandbox")
        for name, why in ((HOSTILE, "name"), ("storefront", "already a sandbox")):
            me.fill("Name", name)
            me.press("Create")
            expect(me.alert).to_contain_text(why)
        me.look("sandboxes-new")
        me.fill("Name", "review-412")
        me.page.get_by_label("Network").select_option("None")
        me.page.get_by_label("Name").press("Enter")
        expect(me.page.get_by_role("heading", level=1)).not_to_have_text("Sandboxes")
        assert tenant.get("/v1/sandbox/review-412")["network"] == "none"

        me.sections.get_by_role("link", name="Sandboxes").click()
        me.press("Pause review-412")
        expect(me.row("review-412")).to_contain_text("paused")
        assert state("review-412") == ["paused"]
        me.press("Fork storefront")
        me.fill("Name", "redesign")
        me.press("Fork")
        expect(me.row("redesign")).to_be_visible()
        copied = tenant.request("GET", "/v1/sandbox/redesign/file/workspace/index.html")
        assert copied.body == b"Open for business"
        expect(me.row("storefront").get_by_role("link", name="8000")).to_have_attribute("href", url)
        if site.request("GET", "/metrics").status == 200:  # which takes cgroups
            expect(me.row("storefront")).to_contain_text("%")
            expect(me.row("redesign")).to_contain_text("%")
        me.look("sandboxes")

        me.press("Delete redesign")
        me.page.keyboard.press("Escape")
        expect(me.button("Delete redesign")).to_be_focused()
        assert state("redesign") != []
        me.press("Delete redesign")
        me.press("Delete")
        expect(me.row("redesign")).to_have_count(0)
        assert state("redesign") == []

        me.page.get_by_role("radio", name="Paused").check()
        expect(me.row("storefront")).to_have_count(0)
        me.press("Resume review-412")
        me.see("None is paused")
        assert state("nightly-build") == ["sleeping"]


def test_a_list_outlasts_a_server_that_is_away(browser, tenant):
    tenant.create(name="steady")
    with console(browser, tenant) as me:
        me.tolerate("ERR_INTERNET_DISCONNECTED")
        me.press("Fork steady")
        me.page.context.set_offline(True)
        me.press("Cancel")
        expect(me.alert).to_contain_text("The server cannot be reached")
        expect(me.row("steady")).to_be_visible()
        me.page.context.set_offline(False)
        expect(me.alert).to_have_count(0)


def test_a_framed_preview_gets_nothing_of_the_consoles(browser, tenant):
    box = tenant.create(name="prying")
    box.write("index.html", "<p>Here")
    box.post("/processes", argv=["python3", "-m", "http.server", "8000"])
    preview = box.post("/ports", port=8000)
    host = {"Host": preview["hostname"]}
    eventually(lambda: tenant.request("GET", "/", key=None, headers=host).status == 200)
    with console(browser, tenant, f"sandboxes/{box.id}/preview") as me:
        me.tolerate("Unsafe attempt to initiate navigation", "CORS policy", "ERR_FAILED")
        frame = me.page.locator("iframe").content_frame
        expect(frame.get_by_text("Here")).to_be_visible()
        assert frame.locator("body").evaluate(f"(_, origin) => ({PRYING})(origin)", me.origin) == {
            "given": ["", "", "", ""],
            "parent": "SecurityError",
            "top": "SecurityError",
            "api": "TypeError",
        }
    policy = tenant.request("GET", "/", key=None).headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


def test_keys(browser, own):
    with console(browser, own, "keys") as me:
        me.tolerate("status of 400")
        me.press("New key")
        me.fill("Tenant", "Not A Tenant")
        me.fill("Name", HOSTILE)
        me.press("Create")
        expect(me.alert).to_contain_text("tenant")
        me.fill("Tenant", "acme")
        me.press("Create")
        key = me.dialog.locator("code").inner_text()
        assert own.request("GET", "/v1/identity", key=key).json()["tenant"] == "acme"
        me.press("Copy the key")
        expect(me.button("Copied the key")).to_be_visible()
        me.press("Done")
        expect(me.row("acme")).to_contain_text(HOSTILE)
        assert key not in me.page.content()
        me.look("keys")
        me.press(f"Revoke {HOSTILE}")
        me.press("Revoke")
        expect(me.row("acme")).to_have_count(0)
        assert own.request("GET", "/v1/identity", key=key).status == 401


def test_lab_events(browser, own):
    with console(browser, own, "labs", timezone_id="Etc/GMT-2") as me:
        me.see("No events yet")
        me.press("New event")
        me.fill("Name", "Friday workshop")
        me.fill("Runs each", "many")
        me.fill("Closes", "2099-05-17T18:00")
        me.press("Create")
        expect(me.alert).to_contain_text("Runs each must be a whole number")
        me.look("lab-new")
        me.fill("Runs each", "12")
        me.press("Create")
        me.see("Nobody has entered yet")
        (event,) = own.get("/v1/labs")["labs"]
        assert (event["runs"], event["closes_at"]) == (12, "2099-05-17T16:00:00.000Z")

        for name in ("Ada", HOSTILE):
            entry = {"code": event["code"], "name": name}
            assert own.request("POST", "/lab/api/enter", entry, key=None).status == 200
        me.press("Add runs for all")
        me.press("Add")
        me.press("Add runs for participant 1")
        me.fill("Runs to add", "3")
        me.press("Add")
        expect(me.row("Ada")).to_contain_text("0 of 25")
        expect(me.row(HOSTILE)).to_contain_text("0 of 22")
        me.press("Change")
        me.fill("Cap on model tokens", "2000000")
        me.press("Save")
        me.see("0 of 2,000,000")
        me.press("Pause")
        expect(me.button("Resume")).to_be_visible()
        changes = {"participants": 2, "tokens": 2000000, "paused": True}
        assert own.get("/v1/labs")["labs"] == [event | changes]
        me.look("lab")
        with me.page.expect_download() as started:
            me.press("Results as CSV")
        assert "Ada" in started.value.path().read_text()

        create_event(own, name=HOSTILE)
        me.tolerate("status of 404")  # a refresh may cross the deletion
        me.press("Delete")
        me.press("Delete")
        expect(me.row(HOSTILE)).to_contain_text("GLEN")
        expect(me.row("Friday")).to_have_count(0)
        me.look("labs")


def test_usage_by_tenant(browser, own, tenant):
    tenant.create().post("/ports", port=8000)
    tenant.create().post("/sleep")
    own.create()
    with console(browser, own, "usage") as me:
        now = me.page.get_by_role("table", name="Now")
        cells = now.get_by_role("row").filter(has_text="web-team").get_by_role("cell")
        expect(cells).to_contain_text(["web-team", "2", "1", "1"])
        expect(now).to_contain_text("default")
        me.page.get_by_role("radio", name="Week").check()
        me.see("The last week")
        me.see("Cost, EUR")
        me.look("usage")
        me.press("Sign out")
        me.sign_in(tenant.key)
        expect(now.get_by_role("row")).to_contain_text(["Tenant", "web-team"])
        expect(now).not_to_contain_text("default")
