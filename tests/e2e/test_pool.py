"""The warm pool."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import host
from harness import Sandbox, eventually, needs_root


def stats(server):
    return server.get("/v1/pool/stats")


def filled(server, count):
    """The ids of all that is awake, once the pool has `count`."""
    eventually(lambda: stats(server)["warm"] == count)
    return set(host.awake(server))


def test_it_is_off_by_default(start_server):
    server = start_server({"max_instances": 9})
    assert server.request("POST", "/v1/pool/prime").json() == {"ok": True}
    server.create()
    config = {"warmTarget": 0, "refreshInterval": 50, "maxInstances": 9, "scaleBatchSize": 1}
    expected = {"warm": 0, "assigned": 1, "total": 1, "config": config, "maxInstances": 9}
    assert stats(server) == expected


def test_a_member_is_unseen_until_it_is_given_out_and_never_comes_back(start_server):
    server = start_server({"warm_pool": 2, "instance_types": {"other": {}}})
    members = filled(server, 2)
    assert server.get("/v1/sandbox")["sandboxes"] == []
    assert {Sandbox(server, each).request("GET", "").status for each in members} == {404}
    assert server.create(instance_type="other").id not in members

    sandbox = server.create(name="mine", env={"A": "1"}, metadata={"k": "v"}, timeout_s=500)
    assert sandbox.id in members
    assert server.get(f"{sandbox.path}/processes")["processes"] == []
    assert sandbox.sh("echo $A; ls -A /workspace /tmp").text == "1\n/tmp:\n\n/workspace:\n"
    (found,) = server.get("/v1/sandbox", **{"metadata.k": "v"})["sandboxes"]
    assert (found["id"], found["name"], bool(found["expires_at"])) == (sandbox.id, "mine", True)
    sandbox.delete()
    assert sandbox.id not in filled(server, 2)


@pytest.mark.concurrent
def test_callers_at_once_get_one_each(start_server):
    server = start_server({"warm_pool": 4})
    filled(server, 4)
    with ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda n: server.create(env={"N": str(n)}), range(8)))
    assert [each.sh("echo $N").text for each in made] == [f"{n}\n" for n in range(8)]
    assert stats(server)["assigned"] == 8


def test_shutting_down_spares_what_is_assigned_and_priming_refills(start_server):
    server = start_server({"warm_pool": 2})
    filled(server, 2)
    sandbox = server.create()
    assert server.request("POST", "/v1/pool/shutdown-prewarmed").json() == {"ok": True}
    assert (stats(server)["warm"], set(host.awake(server))) == (0, {sandbox.id})
    server.request("POST", "/v1/pool/prime")
    assert len(filled(server, 2)) == 3


def test_members_outlast_neither_a_crash_nor_a_stop(start_server):
    server = start_server({"warm_pool": 3})
    filled(server, 3)
    kept = server.create(env={"A": "1"})
    members = filled(server, 3) - {kept.id}
    server.kill()
    server.start()
    assert not any(host.mentions(server, each) for each in members)
    assert kept.sh("echo $A").text == "1\n"
    members = filled(server, 3) - {kept.id}
    assert server.stop() == 0
    assert not any(host.mentions(server, each) for each in members)


def test_a_member_that_has_died_still_serves(start_server):
    server = start_server({"warm_pool": 1})
    (member,) = filled(server, 1)
    pid = host.awake(server)[member]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not host.is_alive(pid))
    assert server.create().sh("echo hi").text == "hi\n"


def test_members_give_way_before_anybody_is_refused(start_server):
    server = start_server({"warm_pool": 2, "max_instances": 2})
    filled(server, 2)
    other = server.tenant("other")
    made = {other.create().id for _ in range(2)}
    assert set(host.awake(server)) == made
    assert server.request("POST", "/v1/sandbox").status == 503


@needs_root
def test_each_tenant_has_its_own_under_its_own_share_and_limit(start_server):
    server = start_server(
        {"warm_pool": 1, "tenants": {"acme": {"warm_pool": 2, "max_instances": 1}}}
    )
    acme = server.tenant("acme")
    filled(server, 1)
    members = filled(acme, 2)
    sandbox = acme.create()
    assert sandbox.id in members
    groups = host.cgroups_of(server, host.awake(server)[sandbox.id])
    assert {group.parent.name for group in groups} == {"g-acme"}
    assert acme.request("POST", "/v1/sandbox").status == 503
    assert server.tenant("poolless").create().id not in members
