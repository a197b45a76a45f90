"""Checkpoints, images and templates in a cluster: made on one node, and used on another."""

import contextlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import e2b
import pytest

from checkpointing import assert_sound, forget, post
from e2b_support import pointed_at
from harness import eventually, slow
from imaging import busybox, image_path, imported, layers_on_disk, member, oci, put, sh, tar

MB = 1 << 20


def store_of(node):
    return contextlib.closing(sqlite3.connect(node.data_dir / "jail/store/objects.db", timeout=60))


def roots(node):
    with store_of(node) as store:
        return {each for (each,) in store.execute("SELECT id FROM roots")}


def read(node, checkpoint, name):
    return node.request("GET", f"/v1/checkpoints/{checkpoint}/file/workspace/{name}")


def checkpoint_with(sandbox, name, data):
    sandbox.write(name, data)
    return sandbox.checkpoint()


def has_row(cluster, checkpoint):
    return bool(cluster.sql(f"SELECT 1 FROM checkpoints WHERE id = '{checkpoint}'"))


def after_collecting(cluster, condition):
    """Sooner than the nodes would by themselves."""
    eventually(lambda: all(post(node, "/v1/gc") for node in cluster.nodes) and condition())


def spread(cluster, **fields):
    """A sandbox, as its owner sees it, and then the other nodes."""
    box = cluster.nodes[0].create(**fields)
    owner = cluster.owner(box)
    return owner.view(box), *cluster.others(owner)


def test_another_node_reads_exports_diffs_and_restores(cluster):
    after_collecting(cluster, lambda: True)  # which makes their stores
    box, b, c = spread(cluster)
    first, second, third, fourth = (checkpoint_with(box, "a", f"{n}\n") for n in range(4))
    assert not {first, second, third, fourth} & (roots(b) | roots(c))
    assert "lies on the image host" in box.server.log

    assert read(b, first, "a").body == b"0\n"
    exported = b.request("GET", f"/v1/checkpoints/{second}/export").body
    again = post(b, "/v1/checkpoints/import", exported)["id"]
    assert read(c, again, "a").body == b"1\n"

    there = c.create_here()
    assert "-0\n+2\n" in c.get(f"{there.path}/diff", **{"from": first, "to": third})["diff"]
    undo = there.restore(fourth)
    assert there.fork().read("a") == b"3\n"
    assert read(b, undo, "a").status == 404

    post(b, f"/v1/checkpoints/{third}/image", {"name": "from-third"})
    assert c.create(image="from-third").read("a") == b"2\n"
    assert_sound(c)


def test_layers_are_fetched_whole_and_dropped_everywhere(cluster):
    a = cluster.nodes[0]
    layers = [
        tar(*busybox(), member("gone", b"x"), member("dir/old", b"x")),
        tar(member(".wh.gone"), member("dir/.wh..wh..opq"), member("dir/new", b"y", uid=7)),
    ]
    top = imported(a, "layered", oci(layers))["id"]
    box, *others = spread(cluster, image="layered")
    b = next(node for node in others if top not in layers_on_disk(node))
    there = b.create_here()
    there.restore(checkpoint_with(box, "a", "mine"))
    assert sh(there, "cat a; ls /gone /dir 2>/dev/null; stat -c %u /dir/new").split() == [
        *("mine/dir:", "new", "7")
    ]
    assert top in layers_on_disk(b) - roots(b)
    eventually(lambda: len(cluster.sql(f"SELECT 1 FROM copies WHERE id = '{top}'")) >= 2)

    for each in a.get("/v1/checkpoints", sandbox=box.id)["checkpoints"]:
        forget(a, each["id"])
    assert a.request("DELETE", image_path("layered")).status == 204
    box.delete()
    post(a, "/v1/gc")
    there.post("/sleep", force=True)
    assert sh(there, "cat /dir/new") == "y"
    there.delete()
    after_collecting(
        cluster, lambda: not any(top in layers_on_disk(node) for node in cluster.nodes)
    )
    assert not cluster.sql(f"SELECT 1 FROM layers WHERE id = '{top}'")


@pytest.mark.concurrent
def test_many_readers_fetch_once(cluster):
    box, b, _ = spread(cluster)
    data = os.urandom(2 * MB)
    made = checkpoint_with(box, "a", data)
    before = cluster.objects.requests(cluster.bucket)["GET"]
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(lambda _: read(b, made, "a").body, range(12))) == {data}
    assert 0 < cluster.objects.requests(cluster.bucket)["GET"] - before < 6


def test_a_reader_keeps_what_another_node_deletes(cluster):
    box, b, c = spread(cluster)
    box.sh("head -c 8M /dev/urandom >a")
    made, data = box.checkpoint(), box.read("a")
    with b.stream("GET", f"/v1/checkpoints/{made}/file/workspace/a") as slow:
        start = slow.read(1)
        box.delete()
        forget(c, made)
        for node in cluster.nodes:
            post(node, "/v1/gc")
        assert has_row(cluster, made)
        assert read(c, made, "a").status == 404
        assert start + slow.read() == data
    after_collecting(cluster, lambda: not any(made in roots(node) for node in cluster.nodes))


def test_fsck_drops_a_damaged_copy_and_misses_no_original(cluster):
    box, b, _ = spread(cluster)
    data = os.urandom(4000)
    made = checkpoint_with(box, "a", data)
    assert read(b, made, "a").body == data
    with store_of(b) as store, store:
        spoil = "UPDATE objects SET data = zeroblob(4000) WHERE data = ?"
        assert store.execute(spoil, (data,)).rowcount == 1
    assert read(b, made, "a").json()["code"] == "checkpoint_damaged"
    [damage] = post(b, "/v1/fsck")["damage"]
    assert (damage["checkpoint"], "a copy on this node" in damage["message"]) == (made, True)
    assert read(b, made, "a").body == data

    cluster.sql(f"DELETE FROM depot_roots WHERE id = '{made}'")
    try:
        [damage] = post(b, "/v1/fsck")["damage"]
        assert (damage["checkpoint"], damage["message"]) == (made, "the bucket lacks it")
    finally:
        box.delete()
        forget(b, made)


def test_a_save_is_not_charged_twice(cluster):
    tenant = cluster.nodes[0].tenant("saver")
    box = tenant.create()

    def charged():
        query = "SELECT coalesce(sum(stored), 0) FROM checkpoints WHERE tenant = 'saver'"
        return int(cluster.sql(query)[0][0]) // MB

    def saved():
        return cluster.sql(f"SELECT saved FROM sandboxes WHERE id = '{box.id}'")[0][0]

    box.sh("head -c 1M /dev/urandom >a")
    box.post("/sleep", force=True)
    eventually(saved)
    save = saved()
    post(cluster.nodes[1], "/v1/gc")
    assert (has_row(cluster, save), charged()) == (True, 0)

    box.sh("true")
    listed = box.post("/checkpoints")
    assert (listed["stored"] // MB, charged()) == (1, 1)
    after_collecting(cluster, lambda: not has_row(cluster, save))
    forget(tenant, listed["id"])
    post(cluster.nodes[1], "/v1/gc")
    assert (has_row(cluster, listed["id"]), charged()) == (True, 0)
    box.delete()
    after_collecting(cluster, lambda: not has_row(cluster, listed["id"]))
    assert not cluster.sql(f"SELECT 1 FROM save_debts WHERE sandbox = '{box.id}'")


def test_a_template_is_built_through_any_node(cluster, tmp_path):
    (tmp_path / "one.txt").write_text("one\n")
    plan = e2b.Template(file_context_path=tmp_path).from_base_image().copy("one.txt", "/one")
    with pointed_at(cluster.front):
        e2b.Template.build(plan, "everywhere")
    assert sh(cluster.front.create(image="everywhere"), "cat /one") == "one\n"


def test_a_backup_is_refused(cluster):
    response = cluster.nodes[0].request("POST", "/v1/backup")
    assert (response.status, b"pg_dump" in response.body) == (400, True)


def overflow(start_cluster):
    """Four checkpoints, and on each of two nodes room for two."""
    cluster = start_cluster(2, settings={"node": {"cache_mb": 3, "lease_s": 30}})
    box, b = spread(cluster)
    a, files = box.server, [os.urandom(MB) for _ in range(4)]
    made = [checkpoint_with(box, "a", data) for data in files]
    for index in (3, 1, 0, 2):
        assert read(b, made[index], "a").body == files[index]
    eventually(lambda: roots(b) & set(made) == {made[0], made[2]})
    eventually(lambda: roots(a) & set(made) == set(made[1:]))  # the last is its save
    return cluster, box, b, made, files


def test_the_copies_used_longest_ago_make_room(start_cluster):
    _, box, b, made, files = overflow(start_cluster)
    assert read(b, made[3], "a").body == files[3]
    box.restore(made[0])
    assert box.read("a") == files[0]


@slow
def test_without_the_bucket_only_copies_work(start_cluster):
    cluster, box, b, made, files = overflow(start_cluster)
    a = box.server
    with b.cut_off(cluster.objects, refused=True), a.cut_off(cluster.objects, refused=True):
        assert read(b, made[0], "a").body == files[0]
        box.write("a", "latest")
        box.sh("setsid sleep 600 &>/dev/null &")
        calls = [
            lambda: read(b, made[1], "a"),
            lambda: box.request("POST", "/checkpoints"),
            lambda: box.request("POST", "/restore", {"checkpoint": made[2]}),
            lambda: put(b, "none", tar(member("a"))),
        ]
        with ThreadPoolExecutor() as pool:
            for response in pool.map(lambda call: call(), calls):
                assert (response.status, "Retry-After" in response.headers) == (503, True), response
    assert len(a.get(f"{box.path}/checkpoints")["checkpoints"]) == len(made)
    assert a.get("/v1/images")["images"] == []
    assert box.read("a") == b"latest"
    assert box.sh("grep -qx sleep /proc/*/comm").code == 0
    eventually(lambda: read(b, made[1], "a").body == files[1])

    assert "missing or altered" not in b.log

    eventually(lambda: not cluster.sql("SELECT 1 FROM pins"))  # or they last as long as its lease
    assert b.stop() == 0
    forget(a, made[1])
    eventually(lambda: post(a, "/v1/gc") and not has_row(cluster, made[1]))
    assert made[1] in roots(b)
    b.start()
    eventually(lambda: made[1] not in roots(b))
    assert_sound(b)


@slow
def test_what_a_lost_node_was_making_is_given_up(start_cluster):
    cluster = start_cluster(2)
    with pointed_at(cluster.nodes[0]):
        plan = e2b.Template().from_base_image().run_cmd("sleep 600")
        build = e2b.Template.build_in_background(plan, "slow")
    drafts = "SELECT name FROM layers JOIN nodes ON nodes.id = node WHERE state = 'draft'"
    eventually(lambda: cluster.sql(drafts))
    [a] = [node for node in cluster.nodes if [[node.name]] == cluster.sql(drafts)]
    [b] = cluster.others(a)
    box = a.create_here()
    box.sh("head -c 1M /dev/urandom >a")
    kept = box.checkpoint()

    post(b, "/v1/gc")
    assert cluster.sql(drafts)
    with pointed_at(b):
        assert e2b.Template.get_build_status(build).status == "building"
        a.power_off()
        eventually(lambda: e2b.Template.get_build_status(build).status == "error")
        eventually(lambda: not cluster.sql(drafts))
    assert len(read(b, kept, "a").body) == MB
    assert len(b.view(box).read("a")) == MB
    assert_sound(b)


@slow
def test_a_takeover_keeps_the_head_and_charges_the_save(start_cluster):
    cluster = start_cluster(2)
    parent, b = spread(cluster)
    parent.write("inherited", "x")
    box = parent.fork()
    parent.delete()
    box.sh("head -c 1M /dev/urandom >a")
    box.post("/sleep", force=True)
    eventually(lambda: cluster.sql("SELECT unsaved FROM sandboxes") == [["0"]])
    charged = "SELECT sum(stored) >= 1 << 20 FROM checkpoints"
    assert cluster.sql(charged) == [["f"]]

    box.server.power_off()
    cluster.wait_for_state(box.server, "lost")
    assert len(b.view(box).read("a")) == MB
    post(b, "/v1/gc")
    assert cluster.sql(charged) == [["t"]]
    changes = b.get(f"{box.path}/diff")["changes"]
    assert [each["path"] for each in changes] == ["/workspace/a"]
    b.delete(box.id)
    eventually(lambda: not cluster.sql("SELECT 1 FROM checkpoints") and not roots(b))


@slow
def test_a_restore_whose_answer_is_lost_is_followed(start_cluster):
    cluster = start_cluster(1, settings={"node": {"lease_s": 60}})
    [node] = cluster.nodes
    box = node.create()
    first = checkpoint_with(box, "a", "first")
    box.write("a", "second")
    cluster.sql(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';"
        "CREATE TRIGGER dawdle AFTER UPDATE OF base ON sandboxes EXECUTE FUNCTION dawdle()"
    )
    with ThreadPoolExecutor() as pool:
        restoring = pool.submit(box.request, "POST", "/restore", {"checkpoint": first})
        eventually(lambda: cluster.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event='PgSleep'"))
        with node.cut_off(cluster.database):
            assert restoring.result().status == 503
    assert cluster.sql("SELECT base FROM sandboxes WHERE deleted = 0") == [[first]]
    eventually(lambda: box.request("GET", "/file/workspace/a").status == 200)
    assert box.read("a") == b"first"
