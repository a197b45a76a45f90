"""Services: upstreams that a sandbox uses without holding their secrets."""

import base64
import contextlib
import gzip
import json
import random
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

import harness
import registries
from harness import Server, eventually, needs_root

pytestmark = needs_root

SECRETS = {name: f"{name}/Zq81+x7Kw" for name in ("api", "code", "npm", "pypi", "claude")}
LOCAL = "http://127.0.0.1:61001/services"
MESSAGE = {"model": "claude-test", "max_tokens": 50, "messages": [{"role": "user", "content": "?"}]}
proceed, abandoned = threading.Event(), threading.Event()

# Sends a request just as it is given, which curl would not.
CALL = """
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.1", 61001)
for method, path, headers in json.load(sys.stdin):
    connection.request(method, "/services" + path, headers=headers)
    reply = connection.getresponse()
    print(json.dumps([reply.status, dict(reply.headers), reply.read().decode("latin-1")]))
"""


def in_chunks(self, pieces):
    self.send_response(200)
    self.send_header("Transfer-Encoding", "chunked")
    self.end_headers()
    for piece in pieces:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))


def events():
    yield b"first\n"
    proceed.wait(60)
    yield from (b"second\n", b"")


def answer_api(self):
    route, _, query = self.path.removeprefix("/base/open/").partition("?")
    key = self.headers.get("X-Key", "")
    if route == "redirect":
        self.reply(302, headers={"Location": query})
    elif route == "echo":
        forms = [key, quote(key, safe=""), key.replace("/", "\\/")]
        headers = {"X-Seen": key, "Set-Cookie": "session=1", "Content-Type": f"text/x; k={key}"}
        self.reply(200, " ".join(forms).encode(), headers)
    elif route == "bytewise":
        in_chunks(self, [*(c.encode() for c in f"<{key}>{key[:9]}"), b""])
    elif route == "packed":
        self.reply(200, gzip.compress(key.encode()), {"Content-Encoding": query})
    elif route == "events":
        in_chunks(self, events())
    elif route == "endless":
        in_chunks(self, [b"first\n"])
        self.rfile.read(1)
        self.close_connection = True
    elif route == "broken":
        in_chunks(self, [b"half"])
        self.close_connection = True
    elif route == "silent":
        self.rfile.read(1)
        abandoned.set()
        self.close_connection = True
    elif route == "status":
        self.reply(int(query))
    else:
        self.reply(200, self.body or str(self.client_address[1]).encode())


def answer_model(self):
    text = "hello" if self.headers.get_all("X-Api-Key") == [SECRETS["claude"]] else "who?"
    said = {"content": [{"type": "text", "text": text}], "type": "message"}
    said["usage"] = {"input_tokens": 3, "output_tokens": 1}
    self.reply(200, json.dumps(said).encode(), {"Content-Type": "application/json"})


def service_settings(urls, secret_file):
    return {
        "api": {
            "upstream": urls["api"] + "/base/",
            "secret": SECRETS["api"],
            "header": "X-Key",
            "format": "key={secret}",
            "paths": ["/open/**", "/one/*", "POST /upload"],
            "env": {"API": "{url}/open", "API_KEY": "{placeholder}"},
            "tenants": ["default", "acme"],
            "default": True,
        },
        "code": {
            "kind": "git",
            "upstream": urls["code"],
            "secret": {"file": str(secret_file)},
            "repositories": {"acme/app": "push", "acme/lib.git": "fetch", "docs/*": "fetch"},
        },
        "npm": {
            "upstream": urls["npm"],
            "secret": {"env": "NPM_SECRET"},
            "rewrite_links": True,
            "env": {"NPM_CONFIG_REGISTRY": "{url}/"},
        },
        "pypi": {
            "upstream": urls["pypi"],
            "secret": SECRETS["pypi"],
            "username": "__token__",
            "rewrite_links": True,
            "env": {"PIP_INDEX_URL": "{url}/simple/"},
        },
        "claude": {
            "kind": "anthropic",
            "upstream": urls["claude"],
            "secret": SECRETS["claude"],
            "models": ["claude-test"],
        },
        "impostor": {"upstream": urls["api"].replace("api.", "alias."), "secret": SECRETS["api"]},
    }


@pytest.fixture(scope="module")
def site(seclusion, tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for name in ("acme/app", "acme/lib", "acme/lib-two", "docs/guide"):
        registries.make_repository(root, name)
    (root / "secret").write_text(SECRETS["code"] + "\n")
    handlers = {
        "api": registries.handler(answer_api),
        "code": registries.git_host(root, registries.basic("x-access-token", SECRETS["code"])),
        "npm": registries.npm_registry(f"Bearer {SECRETS['npm']}"),
        "pypi": registries.python_index(registries.basic("__token__", SECRETS["pypi"])),
        "claude": registries.handler(answer_model),
    }
    with contextlib.ExitStack() as stack:
        urls = {
            name: stack.enter_context(
                seclusion.http(handler, f"{name}.services.test", tls=True)
            ).url
            for name, handler in handlers.items()
        }
        seclusion.name("alias.services.test", *seclusion.names["api.services.test"])
        settings = {
            "network": {"default": "none", "authorities": [str(seclusion.authority)]},
            "max_instances": 1_000_000,  # for a warning, so that the log is not empty
            "services": service_settings(urls, root / "secret"),
        }
        server = Server(settings, {"NPM_SECRET": SECRETS["npm"]})
        stack.enter_context(contextlib.closing(server)).start()
        seen = {name: handler.seen for name, handler in handlers.items()}
        yield SimpleNamespace(server=server, urls=urls, seen=seen, root=root)


@pytest.fixture(scope="module")
def box(site):
    return site.server.create(services=["api", "code", "impostor"])


def calls(box, requests):
    lines = box.exec("python3", "-c", CALL, stdin=json.dumps(requests)).text.splitlines()
    return [SimpleNamespace(status=s, headers=h, body=b) for s, h, b in map(json.loads, lines)]


def status(box, service):
    return int(box.sh(f"curl -so /dev/null -w '%{{http_code}}' {LOCAL}/{service}/open/").text)


def audited(box, **query):
    return box.server.get("/v1/audit", sandbox=box.id, limit=1000, **query)["entries"]


def test_real_work_leaves_no_secret_anywhere(site):
    server = site.server
    box = server.create(network="none", services=["code", "npm", "pypi", "claude"])
    work = f"""set -e
        git clone -q {site.urls["code"]}/acme/app.git && cd app && cat README && echo
        python3 -m pip install -q --target py handy & pip=$!
        npm install --silent --no-audit --no-update-notifier left-hand @acme/right-hand
        wait $pip
        node -p 'require("left-hand") + require("@acme/right-hand")'
        PYTHONPATH=py python3 -c 'import handy; print(handy.NAME)'
        curl -fsS "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" \
            -H 'content-type: application/json' -d '{json.dumps(MESSAGE)}'
    """
    *lines, said = box.sh(work).text.splitlines()
    assert lines == ["acme/app", "left-hand@acme/right-hand", "handy"]
    assert json.loads(said)["content"][0]["text"] == "hello"

    def inside(script):
        return box.sh(script, user="root").stdout

    export = server.request("GET", f"/v1/checkpoints/{box.checkpoint()}/export").body
    files = "find / /dev/shm /tmp -xdev -path /usr -prune -o -type f -exec cat {} +"
    answers = [server.get("/v1/services"), server.get(box.path)]
    places = {  # each with a landmark, to show that the search sees it
        "files": (inside(files), "left-hand"),
        "environment": (box.sh("cat /proc/[0-9]*/environ").stdout, "NPM_CONFIG_REGISTRY"),
        "processes": (inside("cat /proc/[0-9]*/cmdline"), "cmdline"),
        "export": (export, "left-hand"),
        "audit log": (json.dumps(audited(box)).encode(), "git-upload-pack"),
        "catalog": (b"".join(map(Path.read_bytes, server.data_dir.glob("daemon/cat*"))), box.id),
        "answers": (json.dumps(answers).encode(), "PIP_INDEX_URL"),
        "server's log": (server.log.encode(), "the descriptor limit is too low"),
        "server's variables": (Path(f"/proc/{server.process.pid}/environ").read_bytes(), "HOME="),
    }
    sent = [h["Authorization"].split()[1] for n in ("code", "pypi") for *_, h in site.seen[n][:1]]
    forms = [*SECRETS.values(), *(quote(s, safe="") for s in SECRETS.values()), *sent]
    forms += [base64.b64encode(s.encode()).decode().rstrip("=") for s in SECRETS.values()]
    for place, (data, landmark) in places.items():
        assert landmark.encode() in data, place
        assert not [form for form in forms if form.encode() in data], place


def test_the_secret_takes_the_place_of_the_sandboxs_headers(site, box):
    own = {"x-key": "a", "X_Key": "b", "Authorization": "c", "Cookie": "d", "Host": "e.test"}
    calls(box, [("GET", "/api/open/?q=%2f", {**own, "Connection": "X-Key", "X-Mine": "kept"})])
    _, path, headers = site.seen["api"][-1]
    assert path == "/base/open/?q=%2f"
    assert sorted(headers.items()) == [
        ("Accept-Encoding", "identity"),
        ("Host", site.urls["api"].removeprefix("https://")),
        ("X-Key", f"key={SECRETS['api']}"),
        ("X-Mine", "kept"),
    ]


def test_only_what_is_allowed_reaches_the_upstream(site, box):
    cases = [
        ("GET", "/open//a/./b/../c", {}, "/open/a/c"),
        ("GET", "/closed/%2e%2e/%6fpen/a", {}, "/open/a"),
        ("GET", "/open/@a%2fb", {}, "/open/@a%2fb"),
        ("HEAD", "/one/a", {}, "/one/a"),
        ("POST", "/upload", {}, "/upload"),
        ("GET", "/upload", {}, 403),
        ("POST", "/open/a", {}, 403),
        ("TRACE", "/open/a", {}, 403),
        ("GET", "/one/a/b", {}, 403),
        ("GET", "/one/a%2Fb", {}, 403),
        ("GET", "/open%2fa", {}, 403),
        ("GET", "/open/../closed", {}, 403),
        ("GET", "/open/%2E%2e/closed", {}, 403),
        ("GET", "/open/..%2fclosed", {}, 400),
        ("GET", "/open/..;/closed", {}, 400),
        ("GET", "/open/%252e%252e/closed", {}, 400),
        ("GET", "/../npm/left-hand", {}, 400),
        ("POST", "/upload", {"X-HTTP-Method-Override": "DELETE"}, 403),
        ("POST", "/upload", {"x_http_method": "DELETE"}, 403),
        ("POST", "/upload?a=1&%5Fmethod=DELETE", {}, 403),
        ("GET", "/open/a", {"X-Original-URL": "/closed"}, 403),
    ]
    site.seen["api"].clear()
    before = len(audited(box, operation="service.call"))
    replies = calls(box, [(method, f"/api{path}", headers) for method, path, headers, _ in cases])
    assert [r.status for r in replies] == [w if isinstance(w, int) else 200 for *_, w in cases]
    passed = [(method, f"/base{want}") for method, *_, want in cases if isinstance(want, str)]
    assert [seen[:2] for seen in site.seen["api"]] == passed
    eventually(lambda: len(audited(box, operation="service.call")) >= before + len(cases))
    entries = audited(box, operation="service.call")
    assert len(entries) == before + len(cases)
    assert ("ok", "HEAD api/one/a: 200") in [(e["result"], e["detail"]) for e in entries]
    assert entries[0]["result"] == "refused"
    assert "X-Original-URL" in entries[0]["detail"]


def test_redirects_are_passed_back(site, box):
    api = site.urls["api"]
    cases = {
        f"{api}/base/open/a?b": f"{LOCAL}/api/open/a?b",
        f"{api}/base": f"{LOCAL}/api/",
        "/base/open/a": f"{LOCAL}/api/open/a",
        "next": "next",
        "/basement": f"{api}/basement",
        f"{site.urls['npm']}/x": f"{site.urls['npm']}/x",
    }
    before = sum(map(len, site.seen.values()))
    replies = calls(box, [("GET", f"/api/open/redirect?{to}", {}) for to in cases])
    assert [(r.status, r.headers["Location"]) for r in replies] == [
        (302, w) for w in cases.values()
    ]
    assert sum(map(len, site.seen.values())) == before + len(cases)


def test_an_echoed_secret_is_overwritten(box):
    routes = ("echo", "bytewise", "packed?gzip")
    echo, bytewise, packed = calls(box, [("GET", f"/api/open/{route}", {}) for route in routes])
    hidden = "key=" + "*" * len(SECRETS["api"])
    assert echo.body.replace("*", "") == "key= key%3D key="
    assert (echo.headers["X-Seen"], echo.headers["Content-Type"]) == (hidden, f"text/x; k={hidden}")
    assert "Set-Cookie" not in echo.headers
    assert bytewise.body == f"<{hidden}>key=api/Z"
    assert (packed.body, packed.headers.get("Content-Encoding")) == (hidden, None)
    unreadable = box.sh('curl -fsS "$API/packed?mystery"')
    assert (unreadable.code, unreadable.stdout) == (22, b"")


def test_replies_stream_and_a_broken_one_shows(site, box):
    script = {"argv": ["bash", "-c", "curl -sN $API/events"]}
    with site.server.stream("POST", f"{box.path}/exec", script, timeout=30) as response:
        assert next(harness.events(response)) == ("stdout", b"first\n")
        proceed.set()
        assert harness.collect(response).text == "second\n"
    assert box.sh("curl -s $API/broken").code == 18  # a partial file


def test_a_client_that_leaves_frees_the_upstream(box):
    calls(box, [("GET", "/api/open/", {})])  # so that no handshake uses up its patience
    assert box.sh("curl -sm 0.5 $API/silent").code == 28
    assert abandoned.wait(harness.WAIT)


def test_connections_are_kept_across_replies_with_no_body(box):
    paths = [("GET", ""), ("HEAD", ""), ("GET", "status?204"), ("GET", "status?304"), ("GET", "")]
    replies = calls(box, [(method, f"/api/open/{path}", {}) for method, path in paths])
    assert [reply.status for reply in replies] == [200, 200, 204, 304, 200]
    assert replies[0].body == replies[-1].body  # the daemon's port, as the upstream saw it
    assert replies[1].headers["Content-Length"] == str(len(replies[0].body))


def test_large_bodies_pass_whole(box):
    box.write("big", random.Random(1).randbytes(5 << 20))
    post = "curl -fsS --data-binary @big $BOTHY_SERVICE_API_URL/upload"
    assert (
        box.sh(f"{post} | cmp - big && {post} -H Transfer-Encoding:chunked | cmp - big").code == 0
    )


def test_a_certificate_for_another_name_gets_no_secret(site, box):
    before = len(site.seen["api"])
    (reply,) = calls(box, [("GET", "/impostor/", {})])
    assert (reply.status, len(site.seen["api"])) == (502, before)
    assert "certificate" in reply.body
    eventually(lambda: "failed" in [entry["result"] for entry in audited(box)])


def test_grants_follow_forks_and_change_while_it_runs(site):
    box = site.server.create()
    assert site.server.get(box.path)["services"] == ["api"]
    assert (
        box.sh("echo $API $API_KEY $PIP_INDEX_URL").text == f"{LOCAL}/api/open bothy-placeholder\n"
    )
    assert [status(box, name) for name in ("api", "npm", "unknown")] == [200, 403, 403]

    assert box.request("PUT", "/services", {"services": ["npm"]}).json()["services"] == ["npm"]
    assert box.sh("echo $API $NPM_CONFIG_REGISTRY").text == f"{LOCAL}/npm/\n"
    for each in (box, box.fork()):
        assert [status(each, name) for name in ("api", "npm")] == [403, 404]
    assert status(box.fork(services=[]), "npm") == 403
    for bad in ({}, {"services": "npm"}, {"services": [1]}, {"services": ["npm\0"]}):
        assert box.request("PUT", "/services", bad).status == 400


def test_revoking_cuts_what_is_under_way(site):
    box = site.server.create(services=["api", "npm"])
    script = {"argv": ["bash", "-c", "curl -sNm 30 $API/endless"]}
    with site.server.stream("POST", f"{box.path}/exec", script) as response:
        assert next(harness.events(response)) == ("stdout", b"first\n")
        box.request("PUT", "/services", {"services": ["api"]})
        assert box.sh("sleep 0.1; pgrep curl").code == 0
        box.request("PUT", "/services", {"services": ["npm"]})
        assert harness.collect(response).code == 18  # a partial file


def test_a_tenant_has_only_its_own(site):
    acme, other = site.server.tenant("acme"), site.server.tenant("other")
    assert [service["name"] for service in acme.get("/v1/services")["services"]] == ["api"]
    assert other.get("/v1/services") == {"services": []}
    refusals = [acme.request("POST", "/v1/sandbox", {"services": [n]}) for n in ("npm", "mpn")]
    assert [refusal.status for refusal in refusals] == [400, 400]
    assert refusals[0].body.replace(b"npm", b"mpn") == refusals[1].body
    for tenant, want in ((acme, 200), (other, 403)):
        box = tenant.create()
        assert status(box, "api") == want
        box.delete()


def test_a_grant_outlasts_a_restart_but_not_the_tenants_right(site, start_server):
    both = {name: {"upstream": site.urls["api"] + "/base"} for name in ("kept", "lost")}
    server = start_server({**site.server.settings, "services": both}, site.server.env)
    box = server.create(services=list(both))
    both["lost"]["tenants"] = ["acme"]
    server.restart()
    assert [status(box, name) for name in both] == [200, 403]
    assert server.get(box.path)["services"] == ["kept"]


def test_git_is_scoped_to_repositories_and_to_fetch_or_push(site, box):
    host = site.urls["code"]
    assert box.sh(f"git clone {host}/acme/lib && git clone {host}/docs/guide.git").code == 0
    assert box.read("lib/README") + box.read("guide/README") == b"acme/libdocs/guide"
    assert f"url = {host}/acme/lib\n" in box.read("lib/.git/config").decode()

    site.seen["code"].clear()
    pushed = box.sh("git -C lib push origin main:other")
    assert pushed.code != 0
    assert b"does not allow a push to acme/lib" in pushed.stderr
    refs = "info/refs?service=git-upload-pack"
    requests = [
        ("POST", "/code/acme/lib.git/git-receive-pack", {}),
        ("GET", f"/code/acme/lib.git/{refs}&service=git-receive-pack", {}),
        ("GET", f"/code/acme/other.git/{refs}", {}),
        ("GET", f"/code/acme/lib.git/../other.git/{refs}", {}),
        ("GET", f"/code/docs/a%2fb/{refs}", {}),
        ("GET", "/code/acme/app.git/config", {}),
        ("POST", "/code/acme/lib-two/git-upload-pack", {}),
        ("GET", f"/code/acme/lib-two/{refs}", {}),
    ]
    *refused, namesake = calls(box, requests)
    assert {reply.status for reply in refused} == {403}
    assert (namesake.status, namesake.headers["Location"]) == (307, f"{host}/acme/lib-two/{refs}")
    assert not site.seen["code"]


def test_the_git_routes_push_in_chunks_and_fetch_with_gzip(site, box):
    bare = site.root / "acme/app.git"
    box.post("/git/clone", url=f"{site.urls['code']}/acme/app.git", path="app")
    box.write("app/big", random.Random(2).randbytes(3 << 20))
    box.post("/git/commit", path="app", message="Grow")
    box.post("/git/push", path="app", branch="grown")
    assert registries.git("-C", bare, "cat-file", "-s", "grown:big") == str(3 << 20)

    # Git compresses a request that wants many commits.
    commit = "commit refs/heads/b{0}\ncommitter A <a@a.test> {0} +0000\ndata 0\n\n"
    registries.git("-C", bare, "fast-import", input="".join(map(commit.format, range(40))).encode())
    assert box.sh("cd app; git fetch -q; git branch -r | grep -c origin/b").text == "40\n"
    seen = [headers for *_, headers in site.seen["code"]]
    assert "chunked" in [headers["Transfer-Encoding"] for headers in seen]
    assert "gzip" in [headers["Content-Encoding"] for headers in seen]


def test_the_command_line(site, bothy):
    def run(*args):
        done = bothy(*args, env=site.server.client_env)
        assert done.returncode == 0, done
        return done.stdout.split()

    assert site.urls["npm"] in run("services")
    (made,) = run("create", "--service", "npm", "--service", "pypi")
    (fork,) = run("fork", made, "--service", "code")
    site.server.sandboxes |= {made, fork}
    assert (run("services", made), run("services", fork)) == (["npm", "pypi"], ["code"])
    assert run("services", made, "api") == ["api"]
    assert run("services", made, "--none") == []
    assert run("run", "--service", "npm", "--", "printenv", "NPM_CONFIG_REGISTRY") == [
        f"{LOCAL}/npm/"
    ]
