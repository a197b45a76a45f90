"""Deploys, rollbacks, and what they survive."""

import collections
import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

import host
from apping import APP, furnish, reboot, start_app, visit
from harness import WAIT, eventually

SHOP = "/v1/deploys/shop"
URL = "http://shop.localhost"


@pytest.fixture
def dev(start_server):
    return furnish(start_server().create())


def deploy(sandbox, **fields):
    body = {"sandbox": sandbox.id, "name": "shop", **fields}
    return sandbox.server.request("POST", "/v1/deploys", body)


def statuses(server):
    return [release["status"] for release in server.get(SHOP)["releases"]]


def connect(server):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=WAIT))


def keep_asking(server, keeps_alive, seen, done):
    """Returns the answers, without repeats. A POST is never sent twice, so no loss is hidden."""
    answers = []
    with connect(server) as connection:
        connection.connect()
        connection.auto_open = not keeps_alive
        while not done.is_set():
            connection.request("POST", "/", headers={"Host": "shop.localhost"})
            response = connection.getresponse()
            answer = (response.status, response.read().decode())
            seen[threading.get_ident(), answer] += 1
            if answer not in answers[-1:]:
                answers.append(answer)
            if not keeps_alive:
                connection.close()
    return answers


@contextlib.contextmanager
def slow_request(server, version):
    """It is in the app's hands throughout the block, and must then be answered."""
    with connect(server) as connection:
        connection.request("POST", "/slow", b"ab", {"Host": "shop.localhost", "Content-Length": 4})
        eventually(lambda: "slow request begun" in server.get(f"{SHOP}/logs")["text"])
        yield
        connection.send(b"cd")
        response = connection.getresponse()
        assert (response.status, response.read()) == (200, version + b"abcd")


@pytest.mark.concurrent
def test_a_deploy_and_a_rollback_under_load_drop_no_request(dev):
    server = dev.server
    assert deploy(dev, **APP, env={"WARM": "0.15"}).status == 200
    seen, done = collections.Counter(), threading.Event()

    def served_by_all(version):
        seen.clear()

        def is_so():
            served = [key for key, n in seen.copy().items() if key[1] == (200, version) and n > 20]
            return len(served) == len(clients) or any(each.done() for each in clients)

        eventually(is_so)

    with ThreadPoolExecutor(8) as pool, contextlib.ExitStack() as stack:
        stack.callback(done.set)
        clients = [pool.submit(keep_asking, server, i % 2, seen, done) for i in range(8)]
        served_by_all("v1")
        with slow_request(server, b"v1"):
            dev.write("version", "v2")
            assert deploy(dev).json()["release"] == 2
            assert visit(server, URL).body == b"v2"
            served_by_all("v2")
            assert statuses(server) == ["live", "draining"]
        with slow_request(server, b"v2"):
            assert deploy(dev, command="exit 1").status == 422
            assert server.request("POST", f"{SHOP}/rollback").json()["release"] == 4
            served_by_all("v1")
        eventually(lambda: statuses(server) == ["live", "failed", "retired", "retired"])
        served_by_all("v1")
    for client in clients:
        assert client.result() == [(200, "v1"), (200, "v2"), (200, "v1")]
    assert len(host.awake(server)) == 2


def test_a_failed_deploy_says_why_and_changes_nothing(dev):
    server = dev.server
    assert "no app" in deploy(dev).json()["error"]
    start_app(dev)
    made = deploy(dev).json()
    schemas = server.get("/v1/openapi.json")["components"]
    jsonschema.validate(made, {**schemas["schemas"]["Deploy"], "components": schemas})
    assert made["url"] == f"{URL}:{server.port}"
    assert "image is host" in made["warnings"][0]
    assert [each["id"] for each in server.get("/v1/sandbox")["sandboxes"]] == [dev.id]

    dev.write("server.py", "import no_such_module")
    failed = deploy(dev)
    assert (failed.status, failed.json()["code"]) == (422, "deploy_failed")
    assert "No module named 'no_such_module'" in failed.json()["error"]
    assert server.get(f"{SHOP}/errors", release=2)["errors"][0]["line"] == 1
    assert "Traceback" in server.get(f"{SHOP}/logs", release=2)["text"]
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(deploy, dev, command="sleep 100", start_timeout_s=3)
        eventually(lambda: statuses(server)[0] == "deploying")
        assert server.request("DELETE", SHOP).json()["code"] == "deploy_in_progress"
    assert "never started: nothing listens on port 8000" in stuck.result().json()["error"]
    for body in ({}, {"release": 2}, {"release": 99}):
        assert server.request("POST", f"{SHOP}/rollback", body).status == 404
    assert (visit(server, URL).body, len(host.awake(server))) == (b"v1", 2)

    stranger = server.tenant("stranger")
    assert deploy(stranger.create(), **APP).status == 409
    assert stranger.request("POST", "/v1/deploys", {"name": "b", "sandbox": dev.id}).status == 404
    for method, rest in (("GET", ""), ("GET", "/logs"), ("POST", "/rollback"), ("DELETE", "")):
        assert stranger.request(method, SHOP + rest).status == 404
    assert stranger.get("/v1/deploys") == {"deploys": []}
    for name in ("", "Shop", "a.b", "-a", "a" * 64):
        assert deploy(dev, name=name).status == 400
    assert visit(server, URL).body == b"v1"


def test_releases_keep_their_checkpoints_and_only_so_many_are_kept(dev):
    server = dev.server
    assert deploy(dev, **APP).status == 200
    for number in range(2, 13):
        dev.write("version", f"v{number}")
        point = dev.checkpoint()
        dev.write("version", "later")
        assert deploy(dev, checkpoint=point).status == 200
        assert server.request("DELETE", f"/v1/checkpoints/{point}").status == 204
    dev.delete()
    eventually(lambda: statuses(server) == ["live"] + 9 * ["retired"])
    server.request("POST", "/v1/gc")
    assert server.request("POST", "/v1/fsck").json()["checkpoints"] == 10
    for body, version in (({}, b"v11"), ({}, b"v10"), ({"release": 6}, b"v6")):
        assert server.request("POST", f"{SHOP}/rollback", body).status == 200
        assert visit(server, URL).body == version

    assert server.request("DELETE", SHOP).status == 204
    assert (visit(server, URL).status, host.awake(server)) == (404, {})
    server.request("POST", "/v1/gc")
    assert server.request("POST", "/v1/fsck").json()["checkpoints"] == 0
    assert deploy(furnish(server.tenant("next").create()), **APP).json()["release"] == 1


def test_it_survives_rivals_a_crash_and_a_reboot_and_sleeps(dev):
    server = dev.server
    with ThreadPoolExecutor() as pool:
        rivals = [pool.submit(deploy, dev, **APP, idle_s=1) for _ in range(4)]
        outcomes = collections.Counter(each.result().status for each in rivals)
        assert outcomes[200] >= 1
        assert outcomes[200] + outcomes[409] == 4
        pool.submit(deploy, dev, command="echo begun; sleep 100")
        eventually(lambda: begun(server))
        server.kill()
    server.start()
    assert "server stopped" in server.get(SHOP)["releases"][0]["failure"]["message"]
    assert visit(server, URL).body == b"v1"
    eventually(lambda: server.get(SHOP)["status"] == "sleeping")
    eventually(lambda: list(host.awake(server)) == [dev.id])
    assert visit(server, URL).body == b"v1"
    reboot(server)
    assert visit(server, URL).body == b"v1"
    assert server.get(SHOP)["app"]["crashes"] == 0


def begun(server):
    newest = server.get(SHOP)["releases"][0]["number"]
    return "begun" in server.get(f"{SHOP}/logs", release=newest)["text"]


def test_the_command_line(dev, bothy):
    def run(*args):
        return bothy(*args, env=dev.server.client_env)

    first = run("deploy", dev.id, "shop", "--command", APP["command"], "--port", "8000")
    assert visit(dev.server, first.stdout.strip()).body == b"v1"
    assert "warning: its image is host" in first.stderr
    assert run("deploy", dev.id, "shop", "--env", "SUFFIX=!").stdout == first.stdout
    failed = run("deploy", dev.id, "shop", "--command", "echo oh; exit 9")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "exited with 9" in failed.stderr
    assert "exited with 9" in run("deploy", "history", "shop").stdout
    assert run("deploy", "logs", "shop", "--release", "3").stdout == "oh\n"
    assert visit(dev.server, URL).body == b"v1!"
    assert json.loads(run("rollback", "shop", "--json").stdout)["releases"][0]["rollback_to"] == 1
    for flag in ("--release", "--to"):
        assert "--release takes a number" in run("rollback", "shop", flag, "0").stderr
    assert run("deploy").stdout.split()[4:7] == ["shop", "running", "4"]
    assert run("deploy", "rm", "shop").stdout == "shop\n"
    assert json.loads(run("deploy", "--json").stdout) == {"deploys": []}


def test_a_release_has_what_its_checkpoint_could_reach(start_server):
    server = start_server({"services": {"api": {"upstream": "http://api.test"}}})
    dev = furnish(server.create(services=["api"], network="none"))
    report = '{ echo "$BOTHY_SERVICE_API_TOKEN"; curl -s other.test; } >version'
    assert deploy(dev, **{**APP, "command": f"{report}; {APP['command']}"}).status == 200
    first = visit(server, URL).body
    assert first.startswith(b"bothy-placeholder\n")
    assert b"the network is none" in first

    dev.request("PUT", "/services", {"services": []})
    assert deploy(dev).status == 200
    assert b"placeholder" not in visit(server, URL).body
    assert server.request("POST", f"{SHOP}/rollback", {}).status == 200
    assert visit(server, URL).body == first
    assert server.request("DELETE", SHOP).status == 204
