"""Who has a sandbox: saves, takeovers, ties and tenants' places."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Sandbox, eventually


def unsaved(cluster, sandbox):
    return cluster.sql(f"SELECT unsaved FROM sandboxes WHERE id = '{sandbox.id}'") != [["0"]]


def save_of(cluster, sandbox):
    return cluster.sql(f"SELECT saved, saved_ms FROM sandboxes WHERE id = '{sandbox.id}'")[0]


def once_taken(node, sandbox):
    eventually(lambda: node.request("GET", sandbox.path).status == 200)
    return node.view(sandbox)


@contextlib.contextmanager
def refusing(cluster, event, when, state="query_canceled"):
    """Meanwhile such changes fail, by default as they do in an outage."""
    cluster.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN RAISE 'refused' USING ERRCODE = '{state}'; END $$;"
        f"CREATE TRIGGER refuse BEFORE {event} FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION refuse()"
    )
    try:
        yield
    finally:
        cluster.sql("DROP FUNCTION refuse CASCADE")


def test_every_node_lists_the_same_states(cluster):
    tenant = cluster.nodes[0].tenant("states")
    awake, asleep = tenant.create(), tenant.create()
    asleep.post("/sleep")
    for node in cluster.nodes:
        for state, wanted in (("running", awake), ("sleeping", asleep)):
            listed = node.request("GET", f"/v1/sandbox?state={state}", key=tenant.key).json()
            assert [each["id"] for each in listed["sandboxes"]] == [wanted.id]
        listed = node.request("GET", "/v1/sandbox", key=tenant.key).json()["sandboxes"]
        assert {each["id"]: (each["state"], each["node"]) for each in listed} == {
            awake.id: ("running", cluster.owner(awake).name),
            asleep.id: ("sleeping", cluster.owner(asleep).name),
        }
    awake.delete()
    asleep.delete()


@pytest.mark.concurrent
def test_a_tenants_places_are_counted_on_all_nodes(start_cluster):
    cluster = start_cluster(2, {"tenant_defaults": {"max_instances": 3}, "node": {"lease_s": 30}})
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda n: n.request("POST", "/v1/sandbox"), cluster.nodes * 5))
    assert sorted(answer.status for answer in answers) == [200] * 3 + [503] * 7
    first = next(Sandbox(cluster.nodes[0], a.json()["id"]) for a in answers if a.status == 200)
    first.post("/sleep")
    cluster.nodes[1].create()
    assert first.request("POST", "/exec", {"argv": ["true"]}).status == 503


def test_what_each_kind_of_sandbox_keeps_when_its_node_is_lost(start_cluster):
    cluster = start_cluster(1, {"node": {"save_s": 3600}})
    [old] = cluster.nodes
    kinds = ["checkpointed", "asleep", "idled", "paused", "restored", "never saved", "untaken"]
    boxes = {kind: old.create(idle_s=1 if kind == "idled" else 0) for kind in kinds}
    for box in boxes.values():
        box.write("a", "first")
    boxes["checkpointed"].checkpoint()
    boxes["checkpointed"].write("a", "after the checkpoint")
    boxes["asleep"].post("/sleep")
    boxes["paused"].post("/pause")
    first = boxes["restored"].checkpoint()
    boxes["restored"].write("a", "undone")
    boxes["restored"].restore(first)
    ephemeral = old.create(ephemeral=True)
    assert old.request("POST", "/v1/volumes", {"name": "v"}).status in (200, 201)
    mounter = old.create(volumes={"/v": "v"})
    mounter.sh("echo shared > /v/file")
    mounter.post("/sleep")
    eventually(lambda: not unsaved(cluster, boxes["idled"]))
    eventually(lambda: cluster.sql("SELECT sum(unsaved) FROM sandboxes WHERE tie <> ''") == [["0"]])

    new = cluster.add().start()
    old.power_off()
    cluster.wait_for_state(old, "lost")
    for kind in kinds[:-1]:
        box = once_taken(new, boxes[kind])
        described = new.get(box.path)
        assert described["node"] == new.name
        lost_some = kind in ("checkpointed", "restored", "never saved")
        assert (described["recovered"] is not None) == lost_some, kind
        assert described["state"] == ("paused" if kind == "paused" else "sleeping")
        assert box.sh("cat a; true").text == ("" if kind == "never saved" else "first"), kind
        box.write("a", "moved")
    assert once_taken(new, mounter).sh("cat /v/file").text == "shared\n"
    assert new.request("GET", ephemeral.path).status == 404

    old.start()
    left = {path.name for path in (old.data_dir / "jail/sandboxes").iterdir()}
    assert left == {boxes["untaken"].id}
    assert boxes["untaken"].read("a") == b"first"
    assert boxes["asleep"].read("a") == b"moved"


@pytest.mark.parametrize("busy", [False, True])
def test_an_awake_sandbox_is_saved_again_only_if_it_can_have_changed(start_cluster, busy):
    cluster = start_cluster(1, {"node": {"save_s": 1, "lease_s": 30}})
    box = cluster.nodes[0].create()
    if busy:
        assert box.request("POST", "/processes", {"argv": ["sleep", "600"]}).status in (200, 201)
    eventually(lambda: save_of(cluster, box)[0])
    first = save_of(cluster, box)
    eventually(lambda: save_of(cluster, box) != first)
    assert (save_of(cluster, box)[0] != first[0]) == busy
    box.write("a", "new")
    eventually(lambda: save_of(cluster, box)[0] != first[0])


def test_a_deletion_whose_reply_was_lost_is_finished(cluster):
    box = cluster.nodes[0].create_here()
    cluster.sql(f"UPDATE sandboxes SET deleted = 1 WHERE id = '{box.id}'")
    eventually(lambda: not cluster.sql(f"SELECT 1 FROM sandboxes WHERE id = '{box.id}'"))
    assert not (cluster.nodes[0].data_dir / "jail/sandboxes" / box.id).exists()


def test_repeating_a_creation_that_failed_gives_a_sandbox_that_stays(cluster):
    node = cluster.nodes[0]
    with refusing(cluster, "UPDATE ON sandboxes", "old.name = 'repeated'"):
        assert node.request("POST", "/v1/sandbox", {"name": "repeated"}).status == 503
        [[failed]] = cluster.sql("SELECT id FROM sandboxes WHERE name = 'repeated'")
        assert node.request("POST", "/v1/sandbox", {"name": "repeated"}).status == 503
    box = node.create(name="repeated")
    assert box.id != failed
    box.delete()


def test_git_calls_no_push_done_that_is_not_in_the_bucket(cluster):
    tenant = cluster.nodes[0].tenant("pusher")
    box = tenant.create(git_remote="r")
    box.sh("git init -q && git -c user.name=a -c user.email=a@a commit -q --allow-empty -m one")
    push = 'git push -q "$BOTHY_GIT_REMOTE" HEAD:main'
    with refusing(cluster, "INSERT ON depot_packs", "new.tenant = 'pusher'"):
        assert all(box.sh(push).code != 0 for _ in range(2))
    assert box.sh(push).code == 0
    box.delete()
    assert tenant.request("DELETE", "/v1/remotes/r").status == 204


def test_a_sandbox_that_cannot_stop_keeps_no_other_from_being_saved(start_cluster):
    cluster = start_cluster(1, {"node": {"lease_s": 30}})
    [node] = cluster.nodes
    stuck, other = node.create(), node.create()
    stuck.post("/pause")
    with refusing(cluster, "UPDATE ON sandboxes", f"old.id = '{stuck.id}'", "data_corrupted"):
        assert node.request("POST", "/v1/drain", {}).status in (200, 202)
        eventually(lambda: not unsaved(cluster, other))
    eventually(lambda: cluster.sql("SELECT count(*) FROM leases") == [["0"]])


def test_a_node_that_was_forgotten_ends_what_is_no_longer_its_own(start_cluster):
    cluster = start_cluster(2)
    old, new = cluster.nodes
    taken, deleted, kept = (old.create_here() for _ in range(3))
    kept.write("a", "unsaved")
    old.kill()
    cluster.wait_for_state(old, "lost")
    once_taken(new, taken)
    new.view(deleted).delete()
    cluster.sql(f"DELETE FROM nodes WHERE name = '{old.name}'")
    old.start()
    assert {path.name for path in (old.data_dir / "jail/sandboxes").iterdir()} == {kept.id}
    assert kept.read("a") == b"unsaved"
