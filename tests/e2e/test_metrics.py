"""The figures, as Prometheus, the API and the console give them; and the log."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time

import jsonschema
import pytest

import host
from apping import furnish, start_app, visit
from attending import expect
from consoling import console
from harness import ROOT, Server, eventually, needs_root

PRICES = {
    "currency": "EUR",
    "sandbox_hour": 2,
    "cpu_hour": 30,
    "models": {'my "model"': {"input": 3, "output": 15, "cache_read": 0.25}},
}
HOUR_MS = 3_600_000


def scrape(server):
    response = server.request("GET", "/metrics")
    assert response.status == 200, response
    lines = [line for line in response.body.decode().splitlines() if not line.startswith("#")]
    return {name.removeprefix("bothy_"): float(n) for name, n in map(str.split, lines)}


def total(server, **query):
    return server.get("/v1/metrics", **query)["total"]


def usage(tenant):
    [own] = tenant.get("/v1/usage")["tenants"]
    return own


@pytest.fixture(scope="module")
def watched():
    """A server on which acme's app has been visited, has failed a request, and has crashed."""
    with contextlib.closing(Server({"prices": PRICES})) as server:
        server.acme = server.start().tenant("acme")
        sandbox = furnish(server.acme.create())
        server.sandboxes.add(sandbox.id)
        url = start_app(sandbox, health_interval_ms=60000)["url"]
        assert [visit(server, url).status for _ in range(7)] == [200] * 7
        sandbox.write("sick", "")
        assert visit(server, url).status == 500
        sandbox.exec("rm", "sick")
        # A POST, which is not sent again when the connection breaks.
        die = server.request("POST", "/die", b"", headers={"Host": url.split("/")[2]}, key=None)
        assert die.status == 502
        eventually(lambda: total(server)["app_start"]["count"] == 2)
        assert visit(server, url).status == 200
        assert visit(server, "http://nobody.localhost").status == 404
        eventually(lambda: total(server)["preview_requests"] == 10)
        yield server


def test_promtool_accepts_it(watched):
    response = watched.request("GET", "/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    checked = subprocess.run(
        ["promtool", "check", "metrics"],
        input=response.body,
        env={"PATH": f"{ROOT}/.tools/bin:{os.environ['PATH']}"},
        capture_output=True,
        check=False,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    assert b"acme" not in response.body


def test_the_manual_names_exactly_what_is_exposed(watched):
    exposed = re.findall(r"# TYPE (\w+)", watched.request("GET", "/metrics").body.decode())
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert set(exposed) == {re.sub("_bucket$", "", n) for n in re.findall(r"bothy_\w+", manual)}


def test_an_apps_life_is_counted(watched):
    seen, health = scrape(watched), watched.get("/v1/metrics")
    wanted = {
        "app_start_seconds_count": 2,
        'app_start_seconds_bucket{le="+Inf"}': 2,
        'app_start_seconds_bucket{le="0.001"}': 0,
        'crashes_total{kind="app"}': 1,
        'crashes_total{kind="sandbox"}': 0,
        "app_restarts_total": 1,
        'preview_requests_total{outcome="ok"}': 8,
        'preview_requests_total{outcome="app_error"}': 1,
        'preview_requests_total{outcome="unreachable"}': 1,
        "sandboxes_active": 1,
        "previews_active": 1,
    }
    assert {name: seen[name] for name in wanted} == wanted
    assert seen['preview_cost_total{currency="EUR"}'] > 0
    over = health["total"]
    assert health["now"] == {"sandboxes": 1, "previews": 1}
    assert (over["crashes"], over["restarts"], over["preview_availability"]) == (1, 1, 0.8)
    assert 0 < over["app_start"]["p50_ms"] <= over["app_start"]["p95_ms"]
    assert over["crashes_per_hour"] > 0
    assert 0 < over["previews"] <= over["sandboxes"]
    assert over["cost_per_preview_hour"] >= 2 - 1e-9
    assert sum(point["preview_requests"] for point in health["points"]) == 10


@pytest.mark.parametrize(("span", "hours"), [("1h", 1), ("24h", 24), ("7d", 168), ("30d", 720)])
def test_every_range_has_it_all(watched, span, hours):
    health = watched.get("/v1/metrics", range=span)
    assert len(health["points"]) * health["step_s"] == hours * 3600
    assert health["total"]["preview_requests"] == 10
    before = health["points"][0]
    assert before["sandboxes"] is before["preview_availability"] is None
    assert before["sandbox_start"] == {"count": 0, "p50_ms": None, "p95_ms": None}


def test_a_tenant_sees_its_own_use_and_no_more(watched):
    own = usage(watched.acme)
    assert (own["tenant"], own["sandboxes"], own["awake"], own["previews"]) == ("acme", 1, 1, 1)
    assert 0 < own["preview_hours"] <= own["sandbox_hours"]
    assert own["cost"] == pytest.approx(2 * own["sandbox_hours"] + 30 * own["cpu_hours"])
    other = usage(watched.tenant("zed"))
    assert other == {**dict.fromkeys(own, 0), "tenant": "zed"}
    for path in ("/metrics", "/v1/metrics"):
        assert watched.acme.request("GET", path).status == 403
    assert watched.acme.request("GET", "/v1/usage?cursor=a").status == 400

    first = watched.get("/v1/usage", limit=2)
    rest = watched.get("/v1/usage", limit=2, cursor=first["next_cursor"])
    names = [use["tenant"] for use in first["tenants"] + rest["tenants"]]
    assert (names, rest["next_cursor"]) == (["acme", "default", "zed"], None)


def test_prices_are_the_operators_alone(watched, server):
    model = {"input": 3, "output": 15, "cache_read": 0.25, "cache_write": 3}
    shown = {**PRICES, "memory_gib_hour": None, "models": {'my "model"': model}}
    assert watched.acme.get("/v1/prices") == shown
    assert server.get("/v1/prices") == {**dict.fromkeys(shown), "currency": "USD", "models": {}}
    assert usage(server.tenant("unpriced"))["cost"] is None
    assert not [name for name in scrape(server) if "cost" in name]


@pytest.mark.parametrize("path", ["/v1/metrics", "/v1/usage", "/v1/prices"])
def test_answers_fit_their_schemas(watched, path):
    document = watched.get("/v1/openapi.json")
    content = document["paths"][path]["get"]["responses"]["200"]["content"]
    schema = {**content["application/json"]["schema"], "components": document["components"]}
    jsonschema.validate(watched.get(path), schema)


@pytest.mark.parametrize("path", ["/v1/metrics", "/v1/usage"])
def test_a_bad_query_is_named(server, path):
    for query, word in (("range=2h", "range must be"), ("rnage=1h", "rnage")):
        response = server.request("GET", f"{path}?{query}")
        assert (response.status, word in response.json()["error"]) == (400, True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("prices: {cpu_hour: -1}", "cpu_hour"),
        ("prices: {cpu_hour: .nan}", "cpu_hour"),
        ("prices: {cpu_hours: 1}", 'did you mean "cpu_hour"'),
        ("prices: {currency: euro}", "three capital letters"),
        ("prices: {currency: 'EUR\"'}", "three capital letters"),
        ("prices: {models: [a]}", "must map names to prices"),
        ("prices: {models: {a: {input: 1}}}", "both input and output"),
        ("log: {format: xml}", "text or json"),
        ("drain: {timeout_s: 86401}", "timeout_s"),
    ],
)
def test_a_bad_setting_is_named(bothy, text, complaint):
    (bothy.home / "s.yaml").write_text(text)
    done = bothy("serve", "--listen", "127.0.0.1:0", "--data-dir", "data", "--config", "s.yaml")
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


@needs_root
def test_what_a_deleted_sandbox_used_is_kept(server):
    sandbox = server.tenant("burner").create()
    burn = (
        "import time\nkept = b'x' * 2**25\nwhile time.process_time() < 0.3: pass\nprint(flush=True)"
    )
    sandbox.sh(f'read < <(exec python3 -Sc "{burn}; time.sleep(60)" 2>&-)')
    sandbox.delete()
    eventually(lambda: usage(sandbox.server)["cpu_hours"] * 3600 >= 0.15)
    used = usage(sandbox.server)
    assert used["cpu_hours"] <= used["sandbox_hours"] * os.cpu_count()
    assert 1 / 256 <= used["memory_gib_hours"] / used["sandbox_hours"] < 1
    assert (used["sandboxes"], used["awake"]) == (0, 0)


def test_only_time_awake_is_counted(server):
    sandbox = server.tenant("pauser").create()
    began = time.monotonic()
    sandbox.post("/ports", port=8000)
    eventually(lambda: usage(sandbox.server)["preview_hours"] > 0)
    before = usage(sandbox.server)["preview_hours"]
    sandbox.post("/pause")
    awake_s = time.monotonic() - began
    eventually(lambda: time.monotonic() - began > awake_s + 0.2)
    paused = usage(sandbox.server)
    assert (paused["awake"], paused["previews"]) == (0, 0)
    assert paused["preview_hours"] >= before > 0

    began = time.monotonic()
    sandbox.post("/resume")
    eventually(lambda: usage(sandbox.server)["previews"] == 1)
    eventually(lambda: usage(sandbox.server)["preview_hours"] > before)
    after = usage(sandbox.server)["preview_hours"]
    awake_s += time.monotonic() - began
    assert 0 < (after - before) * 3600 < awake_s + 0.1
    sandbox.delete()


def test_history_outlives_the_server_but_not_its_range(start_server):
    server = start_server()
    sandbox = server.create()
    sandbox.exec("true")
    starts = scrape(server)["sandbox_start_seconds_count"]
    [guest] = host.awake(server).values()
    os.kill(guest, signal.SIGKILL)
    eventually(lambda: scrape(server)['crashes_total{kind="sandbox"}'] == 1)
    sandbox.exec("true")
    assert scrape(server)["sandbox_start_seconds_count"] == starts + 1
    server.restart()
    assert scrape(server)['crashes_total{kind="sandbox"}'] == 0
    assert total(server)["crashes"] == 1
    assert total(server)["sandbox_start"]["count"] == 2

    def in_catalog(sql):
        assert server.stop() == 0
        with server.catalog() as db:
            done = db.execute(sql)
            return done.fetchall() if done.description else []

    in_catalog(f"UPDATE figures SET start_ms = start_ms - {48 * HOUR_MS}")
    server.start()
    crashes = [total(server, range=span)["crashes"] for span in ("1h", "24h", "7d", "30d")]
    assert crashes == [0, 0, 1, 1]
    old = f"start_ms < {time.time() * 1000 - 30 * HOUR_MS}"
    assert in_catalog(f"SELECT DISTINCT width_ms FROM figures WHERE {old} ORDER BY 1") == [
        (3 * HOUR_MS,),
        (12 * HOUR_MS,),
    ]


def test_every_answer_has_a_request_id(server):
    def answered(given):
        response = server.request("GET", "/v1/keys", headers={"X-Request-Id": given}, key=None)
        return response.headers["X-Request-Id"]

    assert answered("proxy-7.a_B") == "proxy-7.a_B"
    made = {answered(unfit) for unfit in ("", "a b", 'a"', "x" * 65)}
    assert len(made) == 4
    assert all(re.fullmatch("[0-9a-f]{16}", each) for each in made)
    assert "proxy-7" not in server.log


def test_the_log_as_json(start_server):
    server = start_server({"log": {"format": "json", "requests": True}, "max_instances": 1})
    sandbox = server.create()
    sandbox.request("GET", "/file/workspace/private-name", headers={"X-Request-Id": "one"})
    assert server.request("POST", "/v1/sandbox", headers={"X-Request-Id": "two"}).status == 503
    eventually(lambda: server.log.count('"one"') == 1 and server.log.count('"two"') == 2)
    lines = [json.loads(line) for line in server.log.splitlines()]
    [read] = [line for line in lines if line.get("request_id") == "one"]
    assert re.fullmatch(r"[\d-]{10}T[\d:.]{12}Z", read.pop("time"))
    assert read.pop("duration_us") > 0
    assert read == {
        "level": "info",
        "message": "request",
        "request_id": "one",
        "method": "GET",
        "route": "/v1/sandbox/:sandbox/file/*path",
        "status": 404,
        "result": "workspace_read_not_found",
        "tenant": "default",
        "key_id": "operator",
        "sandbox": sandbox.id,
        "peer": "127.0.0.1",
    }
    warning, call = (line for line in lines if line.get("request_id") == "two")
    assert (warning["level"], call["status"]) == ("warning", 503)
    assert "limit of 1" in warning["message"]
    assert server.key not in server.log
    assert "private-name" not in server.log


def test_any_bytes_stay_one_line_of_json(bothy):
    (bothy.home / "s.yaml").write_text("log: {format: json}")
    odd = 's.yaml/"\\\n\x1bé\udcff'
    flags = ("--listen", "127.0.0.1:0", "--data-dir", odd, "--config", "s.yaml")
    [line] = bothy("serve", *flags).stderr.splitlines()
    assert odd.replace("\udcff", "\ufffd") in json.loads(line)["message"]


def test_requests_as_text(start_server):
    server = start_server({"log": {"requests": True}})
    server.request("GET", "/v1/keys", key="wrong", headers={"X-Request-Id": "abc"})
    line = "bothy: request request_id=abc method=GET route=/v1/keys status=401 result=unauthorized"
    eventually(lambda: line in server.log)


@pytest.mark.heavy
def test_the_health_page(browser, watched):
    with console(browser, watched, "health") as me:

        def card(name):
            return me.page.get_by_role("region", name=name)

        expect(card("Preview availability")).to_contain_text("80% answered")
        expect(card("Crashes and restarts")).to_contain_text("1 crash 1 restart")
        expect(card("Active now")).to_contain_text("1 sandbox 1 preview")
        expect(card("App start-up")).to_contain_text("2 starts")
        expect(card("Cost per preview hour")).to_contain_text(re.compile(r"€\d+\.\d\d an"))
        me.look("health")
        me.page.get_by_role("radio", name="Week").check()
        chart = me.page.get_by_role("slider", name="Preview availability over time")
        expect(chart).to_have_attribute("aria-valuemax", "55")
        chart.hover()
        expect(chart).to_have_attribute("aria-valuenow", re.compile("2[78]"))
        chart.press("Home")
        expect(chart).to_have_attribute("aria-valuenow", "0")
        expect(card("Preview availability")).to_contain_text("answered none")


@pytest.mark.heavy
def test_the_health_page_of_a_new_server(browser, start_server):
    with console(browser, start_server(), "health") as me:
        me.see("Nobody has visited a preview")
        me.see("No sandbox has started")
        me.audit()
