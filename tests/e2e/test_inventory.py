"""Names, variables, metadata, instance types, lifetimes, and the list of sandboxes."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

import host
from harness import Sandbox, eventually, needs_root


def info(sandbox):
    return sandbox.server.get(sandbox.path)


def is_gone(sandbox):
    return sandbox.request("GET", "").status == 404


def listed(server, **query):
    """Every id that the query selects, through all its pages."""
    ids, cursor = [], ""
    while cursor is not None:
        page = server.get("/v1/sandbox", cursor=cursor, **query)
        ids += [each["id"] for each in page["sandboxes"]]
        cursor = page["next_cursor"]
    return ids


@pytest.mark.concurrent
def test_a_name_gets_or_creates_and_stands_for_the_id(server):
    with ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda _: server.create(name="My_box-1.0"), range(8)))
    assert len({each.id for each in made}) == 1
    named = Sandbox(server, "My_box-1.0")
    named.write("a", "1")
    assert (made[0].read("a"), info(named)["id"]) == (b"1", made[0].id)
    named.delete()
    assert named.request("POST", "/exec", {"argv": ["true"]}).status == 400
    assert named.request("GET", "/running").status == 400
    assert listed(server, name=named.id) == []


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *[({"name": name}, "name") for name in ("", "a b", "a/b", "..", "é", "a" * 129, 7)],
        ({"instance_type": "huge"}, "this server has: default"),
        ({"env": {"A=B": "c"}}, "env"),
        ({"env": {"A": "x" * 300_000}}, "env"),
        ({"metadata": {"a": 1}}, "metadata.a"),
        ({"metadata": {"a": "x" * 20_000}}, "metadata"),
        ({"metadata": {str(n): "" for n in range(65)}}, "metadata"),
        ({"timeout_s": -1}, "timeout_s"),
        ({"idle_s": "5"}, "idle_s"),
    ],
)
def test_a_bad_create_names_its_cause(server, fields, cause):
    response = server.request("POST", "/v1/sandbox", fields)
    assert (response.status, cause in response.json()["error"]) == (400, True)


def test_variables_reach_every_command_and_no_description(start_server):
    server = start_server()
    sandbox = server.create(env={"A": "it's s3cret", "B": "mine"}, metadata={"k": "é'\""})
    for _ in range(2):
        assert sandbox.sh('echo "$A,$B"', env={"B": "own"}).text == "it's s3cret,own\n"
        assert sandbox.exec("printenv", "B").text == "mine\n"
        described = info(sandbox)
        assert (described["env_names"], described["metadata"]) == (["A", "B"], {"k": "é'\""})
        assert "s3cret" not in str([described, server.get("/v1/sandbox"), server.get("/v1/audit")])
        server.restart()


@needs_root
def test_a_type_sets_limits_and_falls_back_once_it_is_gone(start_server):
    small = {"memory_mb": 32, "cpus": 0.5, "processes": 20, "disk_mb": 100, "files": 5000}
    server = start_server({"instance_types": {"small": small}})
    sandbox = server.create(instance_type="small")
    hog = ("dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1")
    assert (info(sandbox)["instance_type"], info(sandbox)["limits"]) == ("small", small)
    assert sandbox.exec(*hog).exit["reason"] == "oom"
    assert sandbox.request("POST", "/sleep").status == 200
    server.settings = {}
    server.restart()
    assert (info(sandbox)["instance_type"], sandbox.exec(*hog).code) == ("default", 0)


def test_the_list_agrees_with_a_model(start_server):
    server = start_server()
    dice = random.Random(3)
    made = {}
    for n in range(16):
        metadata = {key: dice.choice(["", "x y", "%&="]) for key in "ab" if dice.random() < 0.8}
        made[server.create(name=f"n{n}", metadata=metadata).id] = metadata
    server.restart()
    running = set(dice.sample(sorted(made), 6))
    for sandbox_id in running:
        Sandbox(server, sandbox_id).request("GET", "/running")
    everything = server.get("/v1/sandbox")["sandboxes"]
    order = [each["id"] for each in everything]
    times = [each["created_at"] for each in everything]
    assert (set(order), times) == (set(made), sorted(times, reverse=True))
    assert {each["id"] for each in everything if each["state"] == "running"} == running

    for _ in range(60):
        wanted = {key: dice.choice(["", "x y", "%&="]) for key in "ab" if dice.random() < 0.4}
        query = {f"metadata.{key}": value for key, value in wanted.items()}
        expected = [each for each in order if wanted.items() <= made[each].items()]
        if dice.random() < 0.5:
            query["state"] = dice.choice(["running", "sleeping"])
            expected = [e for e in expected if (e in running) == (query["state"] == "running")]
        if dice.random() < 0.2:
            n = dice.randrange(16)
            query["name"] = f"n{n}"
            expected = [each for each in expected if each == list(made)[n]]
        assert listed(server, limit=dice.randint(1, 5), **query) == expected, query


@pytest.mark.parametrize(
    "query",
    ["limit=0", "limit=1001", "cursor=x", "state=on", "nmae=a", "name=a&name=b", "name=%ff"],
)
def test_a_bad_query_is_refused(server, query):
    assert server.request("GET", f"/v1/sandbox?{query}").status == 400


def test_a_lifetime_ends_a_busy_sandbox_unless_it_is_extended(server):
    extended = server.create(timeout_s=3)
    expiry = extended.request("POST", "/extend", {"timeout_s": 500}).json()["expires_at"]
    assert datetime.fromisoformat(expiry).timestamp() == pytest.approx(time.time() + 500, abs=30)
    endless = server.create(timeout_s=3)
    assert endless.request("POST", "/extend", {"timeout_s": 0}).json()["expires_at"] is None
    assert endless.request("POST", "/extend", {}).status == 400
    doomed = server.create(timeout_s=3)
    assert doomed.exec("sleep", "60").error
    assert [is_gone(each) for each in (extended, endless, doomed)] == [False, False, True]


def test_a_lifetime_runs_on_while_the_server_is_down(start_server):
    server = start_server()
    sandbox = server.create(timeout_s=1)
    server.restart()
    eventually(lambda: not host.mentions(server, sandbox.id))
    assert is_gone(sandbox)


def test_idle_limits_are_each_sandboxs_own_and_looking_is_not_activity(start_server):
    server = start_server({"idle_s": 1})
    never, long, usual = server.create(idle_s=0), server.create(idle_s=600), server.create()
    eventually(lambda: info(usual)["state"] == "sleeping")
    assert set(host.awake(server)) == {never.id, long.id}


def test_a_sandbox_sleeps_once_its_background_process_has_ended(server):
    sandbox = server.create(idle_s=1)
    sandbox.sh("(sleep 2; echo done >out) >/dev/null 2>&1 &")
    eventually(lambda: info(sandbox)["state"] == "sleeping")
    assert sandbox.read("out") == b"done\n"


def test_a_dead_guest_gives_back_its_slot(start_server):
    server = start_server({"idle_s": 0, "max_instances": 2})
    dead, alive = server.create(), server.create()
    pids = host.awake(server)
    os.kill(pids[dead.id], signal.SIGKILL)
    eventually(lambda: info(dead)["state"] == "sleeping")
    server.create()
    assert host.awake(server)[alive.id] == pids[alive.id]
