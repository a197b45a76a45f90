"""Previews and tunnels: their routes, names and lives."""

import re

import pytest

from harness import Sandbox, eventually
from previewing import Visitor, start_app


def test_expose_list_and_revoke(server, sandbox):
    made = sandbox.post("/ports", port=65535, token="a_" * 15)
    assert made["url"] == f"http://65535-{sandbox.id}-{'a_' * 15}.localhost:{server.port}"
    assert len(made["hostname"].partition(".")[0]) == 63
    assert sandbox.post("/ports", port=65535) == made
    assert sandbox.request("POST", "/ports", {"port": 65535, "token": "b"}).status == 409
    low = sandbox.post("/ports", port=80)
    assert re.fullmatch("[a-z2-7]{26}", low["token"])
    assert server.get(f"{sandbox.path}/ports") == {"ports": [low, made]}

    page = Visitor(server, made).request()
    assert (page.status, page.headers["Bothy-Preview"]) == (502, "not_listening")
    assert b"Nothing listens on port 65535." in page.body
    assert [sandbox.request("DELETE", "/ports/65535").status for _ in range(2)] == [204, 404]
    assert Visitor(server, made).request().status == 404
    assert sandbox.request("DELETE", "/ports/80").status == 204
    assert sandbox.post("/ports", port=80)["token"] != low["token"]
    assert low["token"] not in str(server.get("/v1/audit")) + server.log


def test_bad_requests(sandbox):
    ports = [{}, *({"port": port} for port in (0, 65536, 80.5, "80", -1))]
    ports += [{"port": 80, "token": token} for token in ("", "A", "a-b", "a" * 31, 1)]
    cases = [("POST", "/ports", body) for body in ports]
    for port in ("1023", "3000", "65536", "x", "-1"):
        cases += [(method, f"/tunnel/{port}", None) for method in ("POST", "DELETE")]
    names = (
        "",
        "-a",
        "a-",
        "A",
        "a.b",
        "a_b",
        "a" * 64,
        1,
        f"80-{sandbox.id}",
        f"8-{sandbox.id}-x",
    )
    cases += [("POST", "/tunnel/8080", {"name": name}) for name in names]
    cases += [("POST", "/tunnel/8080", b"{"), ("GET", "/ports/80/connect", None)]
    for case in cases:
        response = sandbox.request(*case)
        assert (response.status, response.json()["code"]) == (400, "invalid_request"), case


def test_tunnels_are_as_the_bridge_has_them(server, sandbox):
    plain = sandbox.request("POST", "/tunnel/8080").json()
    assert set(plain) == {"id", "port", "url", "hostname", "createdAt"}
    assert sandbox.post("/tunnel/8080") == plain
    named = sandbox.post("/tunnel/8081", name="my-site")
    assert (named["name"], named["hostname"]) == ("my-site", "my-site.localhost")
    assert sandbox.post("/tunnel/8081", name="my-site") == named
    for port, body in ((8080, {"name": "b"}), (8081, {"name": "b"}), (8082, {"name": "my-site"})):
        response = sandbox.request("POST", f"/tunnel/{port}", body)
        assert (response.status, response.json()["code"]) == (502, "tunnel_error")
    assert [each["port"] for each in server.get(f"{sandbox.path}/ports")["ports"]] == [8080, 8081]
    assert [sandbox.request("DELETE", "/tunnel/8081").status for _ in range(2)] == [204, 204]
    assert sandbox.post("/tunnel/8082", name="my-site")["url"] == named["url"]

    lazy = Sandbox(server, "lazytunnel")
    assert lazy.request("DELETE", "/tunnel/8080").status == 204
    assert lazy.post("/tunnel/8080")["port"] == 8080
    lazy.delete()


def test_a_name_is_one_tenants_until_its_sandbox_goes(server):
    first, second = (server.tenant(name).create() for name in ("first", "second"))
    visitor = Visitor(server, first.post("/tunnel/8001", name="shop"))
    assert b"port 8001" in visitor.request().body
    assert second.request("POST", "/tunnel/8002", {"name": "shop"}).status == 502
    first.delete()
    assert visitor.request().status == 404
    second.post("/tunnel/8002", name="shop")
    assert b"port 8002" in visitor.request().body
    second.delete()


def test_no_host_under_the_domain_reaches_the_api(server, sandbox):
    label = sandbox.post("/ports", port=8000)["hostname"].partition(".")[0]
    wrong = [label[:-1], label + "a", label.replace("8000", "8001"), f"0{label}", f"a.{label}"]
    wrong += [f"8000-{sandbox.id}-", "", "a" * 300, "<b>"]
    pages = set()
    for each in wrong:
        response = server.request("GET", "/v1/sandbox", headers={"Host": f"{each}.localhost"})
        pages.add((response.status, response.headers.get_content_type(), response.body))
    assert [page[:2] for page in pages] == [(404, "text/html")]
    e2b = server.request("GET", "/v1/sandbox", headers={"Host": f"8000-{sandbox.id}.localhost"})
    assert (e2b.status, e2b.json()["message"]) == (502, "The sandbox was not found")
    spelt = server.request("GET", "/v1/sandbox", headers={"Host": f"{label.upper()}.LOCALHOST.:1"})
    assert spelt.headers["Bothy-Preview"] == "not_listening"


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("http://a.localhost:8787", 403),
        ("https://A.b.Localhost.", 403),
        ("null", 403),
        ("http://localhost:8787", 200),
        ("http://notlocalhost", 200),
    ],
)
def test_a_previews_page_cannot_call_the_api(server, origin, status):
    assert server.request("GET", "/v1/sandbox", headers={"Origin": origin}).status == status


def test_traffic_resumes_and_wakes(server, sandbox):
    start_app(sandbox)
    visitor = Visitor(server, sandbox.post("/ports", port=8000))
    assert visitor.request().status == 200
    sandbox.post("/pause")
    assert visitor.request().status == 200
    sandbox.post("/sleep", force=True)
    assert visitor.request().headers["Bothy-Preview"] == "not_listening"
    assert server.get(sandbox.path)["state"] == "running"


def test_an_idle_connection_keeps_nothing_awake(server):
    sandbox = server.create(idle_s=1)
    start_app(sandbox)
    visitor = Visitor(server, sandbox.post("/ports", port=8000))
    with visitor.raw(visitor.head("GET / HTTP/1.1")) as connection:
        assert connection.recv(1)
        sandbox.sh("kill $(grep -l python3 /proc/*/comm | cut -d/ -f3)")
        eventually(lambda: server.get(sandbox.path)["state"] == "sleeping")
    sandbox.delete()


def test_a_url_outlives_the_server_and_follows_its_settings(start_server):
    server = start_server({"max_instances": 1})
    sandbox = server.create()
    start_app(sandbox)
    token = sandbox.post("/ports", port=8000)["token"]
    server.kill()
    server.settings["previews"] = {"domain": "p.example.test", "scheme": "https"}
    (preview,) = server.start().get(f"{sandbox.path}/ports")["ports"]
    assert preview["url"] == f"https://8000-{sandbox.id}-{token}.p.example.test"
    visitor = Visitor(server, preview)
    assert visitor.seen()["x-forwarded-proto"] == "https"

    sandbox.post("/sleep", force=True)
    server.create()
    page = visitor.request()
    assert (page.status, page.headers["Bothy-Preview"]) == (503, "no_capacity")


@pytest.mark.parametrize(
    "setting", ["domain: '*.a.test'", "domain: 10.0.0.1", "domain: a..b", "scheme: ftp", "port: 0"]
)
def test_bad_settings(bothy, setting):
    (bothy.home / "s.yaml").write_text(f"previews:\n  {setting}\n")
    done = bothy("serve", "--config", "s.yaml", "--listen", "127.0.0.1:0", "--data-dir", "d")
    assert done.returncode == 2
    assert f"s.yaml:2: {setting.partition(':')[0]}" in done.stderr


def test_a_sandbox_has_only_so_many(sandbox):
    statuses = [sandbox.request("POST", "/ports", {"port": 1 + n}).status for n in range(129)]
    assert statuses == [200] * 128 + [409]
