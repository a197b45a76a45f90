"""Vite and Jupyter, unconfigured, in a browser: on localhost, and behind the manual's Caddy."""

import contextlib
import http.client
import io
import json
import os
import re
import socket
import ssl
import subprocess
import tarfile

import pytest
import yaml

from harness import IS_ROOT, ROOT, WAIT, Server, eventually, slow
from previewing import check_duplex, port_forward, saying, start, start_app

pytestmark = pytest.mark.heavy

MANUAL = re.sub(r"example\.(net|com)", "example.test", (ROOT / "docs/previews.md").read_text())
API_HOST = "bothy.example.test"


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def behind_caddy(seclusion, tmp_path_factory):
    """A server, with the file of Caddy's `authority`."""
    if not IS_ROOT:
        pytest.skip("needs root, for a network of its own with port 443")
    seclusion.name(API_HOST, "127.0.0.1")
    home = tmp_path_factory.mktemp("caddy")
    with contextlib.closing(Server(yaml.safe_load(block("yaml")))) as server:
        sites = block("caddyfile").replace("8787", str(server.start().port))
        (home / "Caddyfile").write_text("{\nadmin off\nskip_install_trust\n}\n" + sites)
        env = {"HOME": str(home), "PATH": f"{ROOT}/.tools/bin:{os.environ['PATH']}"}
        with subprocess.Popen(["caddy", "run"], cwd=home, env=env) as caddy:
            try:
                store = home / ".local/share/caddy"
                eventually(lambda: listening(443) and len([*store.glob("cert*/*/*/*.json")]) == 2)
                server.authority = store / "pki/authorities/local/root.crt"
                yield server
            finally:
                caddy.kill()


@pytest.fixture(scope="module")
def vite():
    """An archive of Vite and what it needs."""
    modules, wanted = (ROOT / "node_modules").resolve(), ["vite"]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in wanted:
            tar.add(modules / name, f"node_modules/{name}")
            package = json.loads((modules / name / "package.json").read_text())
            needs = {**package.get("dependencies", {}), **package.get("optionalDependencies", {})}
            wanted += [each for each in needs if each not in wanted and (modules / each).exists()]
    return archive.getvalue()


@pytest.mark.parametrize("where", ["server", "behind_caddy"])
def test_vite_reloads_a_module_after_an_edit(request, where, vite, page):
    def module(text):
        return f"document.querySelector('h1').textContent = '{text}'; import.meta.hot.accept()"

    sandbox = request.getfixturevalue(where).create()
    assert sandbox.request("POST", "/hydrate", vite).status == 200
    sandbox.write("index.html", "<h1></h1><script type=module src=/main.js></script>")
    sandbox.write("main.js", module("before"))
    start(sandbox, 5173, "node", "node_modules/vite/bin/vite.js")
    with page.expect_console_message(lambda message: message.text == "[vite] connected."):
        page.goto(sandbox.post("/ports", port=5173)["url"])
    page.get_by_text("before").wait_for()
    page.evaluate("window.kept = true")
    sandbox.write("main.js", module("after"))
    page.get_by_text("after").wait_for()
    assert page.evaluate("window.kept"), "the whole page was loaded again"
    sandbox.delete()


@slow
def test_jupyter_runs_a_cell(sandbox, page):
    cell = {
        "cell_type": "code",
        "source": "",
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    sandbox.write("a.ipynb", json.dumps(notebook))
    start(sandbox, 8888, "/usr/bin/jupyter-notebook", "--no-browser", env={"JUPYTER_TOKEN": "own"})
    page.goto(sandbox.post("/ports", port=8888)["url"] + "/notebooks/a.ipynb?token=own")
    page.locator("#kernel_indicator_icon.kernel_idle_icon").wait_for()
    page.locator(".code_cell .CodeMirror").click()
    page.keyboard.type("6 * 7070")
    page.keyboard.press("Control+Enter")
    page.locator(".output_result").get_by_text("42420").wait_for()


def test_a_page_reaches_neither_the_api_nor_its_neighbours_cookies(server, page):
    sandbox = server.create()
    start_app(sandbox)
    one, two = sandbox.post("/ports", port=8000)["url"], sandbox.post("/tunnel/8000")["url"]
    reply = b"HTTP/1.0 200 OK\r\nSet-Cookie: a=1; Domain=localhost\r\n\r\nset"
    page.goto(one + saying(reply, close=True))
    assert page.goto(one).json()["headers"]["cookie"] == "a=1"
    assert "cookie" not in page.goto(two).json()["headers"]

    api = f"http://localhost:{server.port}"
    for origin, status in ((one, 403), (f"{api}/health", 401)):
        page.goto(origin)
        with page.expect_response(f"{api}/v1/sandbox") as answer:
            page.evaluate(
                f"fetch('{api}/v1/sandbox', {{method: 'POST', mode: 'no-cors'}}).catch(() => 0)"
            )
        assert answer.value.status == status
    sandbox.delete()


def test_caddys_certificates_cover_previews_and_the_api(behind_caddy, bothy):
    sandbox = behind_caddy.create()
    start_app(sandbox)
    env = {**behind_caddy.client_env, "BOTHY_URL": f"https://{API_HOST}"}
    env["SSL_CERT_FILE"] = behind_caddy.authority
    host = re.fullmatch(r"https://(.*)\n", bothy("expose", sandbox.id, 8000, env=env).stdout)[1]

    context = ssl.create_default_context(cafile=behind_caddy.authority)
    connection = http.client.HTTPConnection(host)
    plain = socket.create_connection(("127.0.0.1", 443), WAIT)
    connection.sock = context.wrap_socket(plain, server_hostname=host)
    with contextlib.closing(connection):
        connection.request("GET", "/", headers={"Host": host})
        seen = json.load(connection.getresponse())["headers"]
    assert (seen["x-forwarded-host"], seen["x-forwarded-proto"]) == (host, "https")

    with port_forward(bothy, env, sandbox.id, "0:8000") as (_, address):
        check_duplex(address).close()
    sandbox.delete()
