"""Checkpoints, restores and forks."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import host
from harness import Server, collect, eventually
from imaging import busybox, image_path, imported, layers_on_disk, member, oci, sh, tar

LISTING = "find . -printf '%p %y %m %U %n %l\\n' -type f -printf '%T@ %s ' -exec md5sum {} \\;"
VARIED = """
    mkdir -p a/b empty; echo one > a/b/f; ln a/b/f hard; ln -s a/b/f soft; mkfifo pipe
    echo x > $'odd\\n\\xff name'; truncate -s 8M sparse; chmod 4750 hard; touch -d @1000.5 a/b/f
"""


@pytest.fixture(scope="module")
def server():
    """Its own, since these tests leave forks for it to delete."""
    with contextlib.closing(Server()) as own:
        yield own.start()


def listing(sandbox):
    result = sandbox.sh(LISTING)
    assert result.code == 0, result
    return sorted(result.stdout.splitlines())


def history(sandbox):
    return sandbox.server.get(f"{sandbox.path}/checkpoints")["checkpoints"]


def refusal(response):
    return response.status, response.json()["code"]


def gc(server):
    response = server.request("POST", "/v1/gc")
    assert response.status == 200, response
    return response.json()


def test_a_restore_goes_back_and_can_be_undone(sandbox):
    assert sandbox.sh(VARIED).code == 0
    before, first = listing(sandbox), sandbox.checkpoint()
    assert sandbox.sh("rm -r a empty soft; echo new > a; echo t > /tmp/t").code == 0
    after = listing(sandbox)
    undo = sandbox.restore(first)
    assert listing(sandbox) == before
    assert sandbox.sh("test -e /tmp/t").code == 1
    sandbox.restore(undo)
    assert listing(sandbox) == after
    assert sandbox.sh("cat /tmp/t").text == "t\n"


def test_a_restore_ends_commands_with_an_error_and_keeps_sessions(sandbox):
    sandbox.post("/session", id="s", cwd="/tmp", env={"A": "b"})
    point = sandbox.checkpoint()
    argv = ["sh", "-c", "touch started; exec sleep 600"]
    with sandbox.server.stream("POST", f"{sandbox.path}/exec", {"argv": argv}) as running:
        eventually(lambda: sandbox.sh("test -e started").code == 0)
        sandbox.restore(point)
        result = collect(running)
    assert result.error
    assert not result.exit
    body = {"argv": ["sh", "-c", "echo $PWD $A"]}
    response = sandbox.request("POST", "/exec", body, headers={"Session-Id": "s"})
    assert collect(response.body.splitlines()).text == "/tmp b\n"


def test_an_ephemeral_sandbox_can_be_restored_and_forked(server):
    sandbox = server.create(ephemeral=True)
    sandbox.write("f", "old")
    point = sandbox.checkpoint()
    sandbox.write("f", "new")
    fork = sandbox.fork()
    sandbox.restore(point)
    assert (sandbox.read("f"), fork.read("f")) == (b"old", b"new")
    assert server.get(fork.path)["ephemeral"]


def test_a_fork_is_independent_and_inherits(server):
    parent = server.create(env={"A": "1"}, metadata={"k": "v"}, idle_s=77, timeout_s=999)
    assert parent.sh(VARIED + "sleep 600 >/dev/null 2>&1 &").code == 0
    fork = parent.fork()
    assert listing(fork) == listing(parent)
    assert (parent.sh("pgrep -x sleep").code, fork.sh("pgrep -x sleep").code) == (0, 1)
    fork.write("a/b/f", "two")
    assert parent.read("a/b/f") == b"one\n"
    described = server.get(fork.path)
    assert (described["metadata"], described["idle_s"]) == ({"k": "v"}, 77)
    assert described["expires_at"] is None
    assert fork.sh("echo $A").text == "1\n"
    assert parent.fork(env={"B": "2"}).sh("echo $A$B").text == "2\n"
    assert history(parent) == []

    parent.delete()
    gc(server)
    assert fork.fork().read("soft") == b"two"


def test_a_fork_never_returns_another_sandbox_of_its_name(sandbox):
    sandbox.fork(name="taken")
    assert refusal(sandbox.request("POST", "/fork", {"name": "taken"})) == (409, "already_exists")


def test_a_checkpoint_outlives_its_sandbox(server):
    sandbox = server.create(env={"A": "1"})
    sandbox.write("f", "kept")
    point = sandbox.checkpoint()
    sandbox.delete()
    listed = server.get("/v1/checkpoints", sandbox=sandbox.id)["checkpoints"]
    assert [each["id"] for each in listed] == [point]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda _: server.create(**{"from": point}), range(4)))
    assert {each.sh("cat f; echo $A").text for each in made} == {"kept1\n"}


def test_the_history_has_parents_and_pages(server, sandbox):
    ids = []
    for size in (1000, 2000, 3000):
        sandbox.write("f", "x" * size)
        ids.append(sandbox.checkpoint())
    listed = history(sandbox)
    assert [(c["id"], c["parent"]) for c in listed] == [
        (ids[2], ids[1]),
        (ids[1], ids[0]),
        (ids[0], None),
    ]
    assert listed[0]["size"] - listed[1]["size"] == 1000
    first = server.get(f"{sandbox.path}/checkpoints", limit=2)
    second = server.get(f"{sandbox.path}/checkpoints", limit=2, cursor=first["next_cursor"])
    assert first["checkpoints"] + second["checkpoints"] == listed
    assert second["next_cursor"] is None

    assert sandbox.request("DELETE", f"/checkpoints/{ids[1]}").status == 204
    assert [(c["id"], c["parent"]) for c in history(sandbox)] == [(ids[2], ids[0]), (ids[0], None)]
    assert sandbox.fork().post("/checkpoints")["parent"] == ids[2]
    sandbox.restore(ids[0])
    assert sandbox.post("/checkpoints")["parent"] == ids[0]


def test_names(server, sandbox):
    point, other = sandbox.checkpoint(name="good"), sandbox.checkpoint()
    assert server.get(f"{sandbox.path}/checkpoints/good")["id"] == point
    sandbox.restore("good")
    for method, route in (("POST", "/checkpoints"), ("PATCH", f"/checkpoints/{other}")):
        assert refusal(sandbox.request(method, route, {"name": "good"})) == (409, "already_exists")
    assert sandbox.request("PATCH", "/checkpoints/good", {"name": ""}).json()["name"] is None
    assert server.request("PATCH", f"/v1/checkpoints/{other}", {"name": "good"}).status == 200
    assert server.request("DELETE", f"/v1/checkpoints/{other}").status == 204
    sandbox.checkpoint(name="good")

    stranger = server.create()
    assert stranger.request("POST", "/restore", {"checkpoint": "good"}).status == 404
    assert stranger.request("DELETE", f"/checkpoints/{point}").status == 404
    assert server.request("GET", "/v1/checkpoints/good").status == 404


def test_expiry(server, sandbox):
    sandbox.write("f", "kept")
    spared = sandbox.checkpoint(expires_s=3)
    changed = server.request("PATCH", f"/v1/checkpoints/{spared}", {"expires_s": 0}).json()
    assert changed["expires_at"] is None
    brief = sandbox.checkpoint(name="n", expires_s=3)
    made = server.create(**{"from": brief})
    eventually(lambda: server.request("GET", f"/v1/checkpoints/{brief}").status == 404)
    assert server.request("PATCH", f"/v1/checkpoints/{brief}", {"expires_s": 9}).status == 404
    assert [each["id"] for each in history(sandbox)] == [spared]
    sandbox.checkpoint(name="n")
    gc(server)
    assert made.fork().read("f") == b"kept"


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "words"),
    [
        ("POST", "/checkpoints", {"name": "a b"}, 400, "a name is"),
        ("POST", "/checkpoints", {"name": "now"}, 400, "meaning of its own"),
        ("POST", "/checkpoints", {"expires_s": -1}, 400, "expires_s"),
        ("GET", "/checkpoints?cursor=x", None, 400, "cursor"),
        ("PATCH", "/checkpoints/x", {}, 400, "name, expires_s"),
        ("DELETE", "/checkpoints/x", None, 404, "no checkpoint x"),
        ("POST", "/restore", {}, 400, "checkpoint is required"),
        ("POST", "/restore", {"checkpoint": "x"}, 404, "no checkpoint x"),
        ("POST", "/fork", {"image": "host"}, 400, "its own image"),
        ("POST", "/fork", {"from": "x"}, 400, "of the present"),
        ("POST", "/fork", {"instance_type": "x"}, 400, "instance_type"),
        ("GET", "/diff?from=x", None, 404, "no checkpoint x"),
        ("GET", "/diff?to=image", None, 400, "only from"),
        ("GET", "/diff?form=x", None, 400, "unknown query parameter"),
        ("GET", "/file/workspace/f?checkpoint=x", None, 404, "no checkpoint x"),
    ],
)
def test_bad_requests(sandbox, method, route, body, status, words):
    response = sandbox.request(method, route, body)
    assert response.status == status
    assert words in response.json()["error"]


def test_another_tenants_checkpoint_is_as_good_as_none(server, sandbox):
    point, other = sandbox.checkpoint(), server.tenant("stranger")
    own = other.create()

    def answers(wanted):
        path = f"/v1/checkpoints/{wanted}"
        calls = [
            ("GET", path, None),
            ("PATCH", path, {"expires_s": 1}),
            ("DELETE", path, None),
            ("GET", f"{path}/file/etc/passwd", None),
            ("GET", f"{path}/export", None),
            ("POST", f"{path}/image", {"name": "x"}),
            ("POST", "/v1/sandbox", {"from": wanted}),
            ("POST", f"{own.path}/restore", {"checkpoint": wanted}),
            ("GET", f"{own.path}/diff?from={wanted}", None),
            ("GET", f"{own.path}/file/workspace/f?checkpoint={wanted}", None),
        ]
        responses = [other.request(*call) for call in calls]
        return [(each.status, each.body.replace(wanted.encode(), b"ID")) for each in responses]

    assert answers(point) == answers("a" * 26)
    assert {status for status, _ in answers(point)} == {404}
    assert other.get("/v1/checkpoints", sandbox=sandbox.id)["checkpoints"] == []
    assert other.get("/v1/checkpoints")["checkpoints"] == []
    assert {other.request("POST", path).status for path in ("/v1/gc", "/v1/fsck")} == {403}
    own.delete()


def test_a_checkpoint_keeps_its_image_and_a_restore_may_change_image(start_server):
    server = start_server()
    imported(server, "small", oci([tar(*busybox(), member("hello", b"hi"))], {"Env": ["A=1"]}))
    small, plain = server.create(image="small"), server.create()
    point = small.checkpoint()
    small.delete()
    assert server.request("DELETE", image_path("small")).status == 204
    gc(server)
    plain.write("f", "host")
    undo = plain.restore(point)
    assert sh(plain, "cat /hello; echo $A") == "hi1\n"
    assert server.get(plain.path)["image"] == "small"
    assert plain.request("GET", f"/diff?from={undo}").status == 400
    redo = plain.restore(undo)
    assert plain.sh("cat f; echo $A; whoami").text == "host\nuser\n"
    for each in (point, redo):
        assert server.request("DELETE", f"/v1/checkpoints/{each}").status == 204
    gc(server)
    assert layers_on_disk(server) == set()


def test_a_sleeping_sandbox_stays_asleep(server):
    sandbox = server.create(idle_s=1)
    sandbox.write("f", "old")
    eventually(lambda: sandbox.id not in host.awake(server))
    point = sandbox.checkpoint()
    fork = sandbox.fork()
    assert server.get(f"{sandbox.path}/diff")["changes"] == []
    sandbox.restore(point)
    again = sandbox.checkpoint()
    assert server.get(sandbox.path)["state"] == "sleeping"
    assert fork.read("f") == server.create(**{"from": again}).read("f") == b"old"


def test_a_restore_that_was_decided_is_finished_after_a_restart(start_server):
    server = start_server()
    sandboxes, points = [server.create(), server.create()], []
    for sandbox in sandboxes:
        sandbox.write("f", "old")
        points.append(sandbox.checkpoint())
        sandbox.write("f", "new")
    eventually(lambda: not host.awake(server.restart()))
    assert server.stop() == 0
    with server.catalog() as db:
        db.execute("UPDATE sandboxes SET base = head, resetting = 1 WHERE head IS NOT NULL")
    server.start()
    assert sandboxes[0].read("f") == sandboxes[1].fork().read("f") == b"old"


@pytest.mark.concurrent
def test_checkpoints_that_race_with_a_deletion_are_whole_or_refused(server):
    for pause in (0, 0.002, 0.005, 0.01):
        sandbox = server.create()
        sandbox.write("f", "kept")
        with ThreadPoolExecutor(3) as pool:
            calls = [pool.submit(sandbox.request, "POST", "/checkpoints") for _ in range(3)]
            time.sleep(pause)
            sandbox.delete()
        for response in (call.result() for call in calls):
            assert response.status in (200, 404), response
            if response.status == 200:
                path = f"/v1/checkpoints/{response.json()['id']}/file/workspace/f"
                assert server.request("GET", path).body == b"kept"


def test_what_a_background_process_made_is_kept(sandbox):
    assert sandbox.sh("(sleep 0.1; mkdir -p a/b/c; echo x > a/b/c/f) >/dev/null 2>&1 &").code == 0
    eventually(lambda: sandbox.sh("test -s a/b/c/f").code == 0)
    sandbox.restore(sandbox.checkpoint())
    assert sandbox.read("a/b/c/f") == b"x\n"


def test_a_deleted_file_of_the_image_stays_deleted(server):
    imported(server, "doomed", oci([tar(*busybox(), member("workspace/doomed", b"x"))]))
    sandbox = server.create(image="doomed", idle_s=1)
    sh(sandbox, "rm /workspace/doomed")
    eventually(lambda: sandbox.id not in host.awake(server))
    assert sh(sandbox, "ls /workspace") == sh(sandbox.fork(), "ls /workspace") == ""


def test_a_database_that_is_being_written_is_sound(sandbox):
    writer = """if True:
        import os, sqlite3, time
        db, end = sqlite3.connect("db"), time.time() + 60
        db.executescript("PRAGMA synchronous = OFF; CREATE TABLE t (k PRIMARY KEY, v)")
        for n in range(10**9):
            with db:
                db.execute("REPLACE INTO t VALUES (?, ?)", (n % 500, os.urandom(3000)))
            if n == 50: open("going", "w").close()
            if time.time() > end: break
    """
    sandbox.post("/processes", argv=["python3", "-c", writer])
    eventually(lambda: sandbox.sh("test -e going").code == 0)
    check = """import sqlite3; print(*sqlite3.connect("db").execute(
        "SELECT *, (SELECT count(*) > 50 FROM t) FROM pragma_integrity_check"))"""
    for point in [sandbox.checkpoint() for _ in range(5)]:
        sandbox.restore(point)
        assert sandbox.exec("python3", "-c", check).text == "('ok', 1)\n"


def test_a_change_through_mmap_is_kept(sandbox):
    mapper = """if True:
        import mmap, os, time
        with open("f", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
            for word in (b"one", b"two"):
                view[:] = word
                os.utime("f", (1000, 1000)) if word == b"one" else None
                open(word, "w").close()
                while not os.path.exists(word + b".seen"): time.sleep(0.02)
    """
    sandbox.write("f", "nil")
    sandbox.post("/processes", argv=["python3", "-c", mapper], timeout_ms=60000)
    for word in ("one", "two"):
        eventually(lambda word=word: sandbox.sh(f"test -e {word}").code == 0)
        route = f"/file/workspace/f?checkpoint={sandbox.checkpoint()}"
        assert sandbox.request("GET", route).body == word.encode()
        sandbox.write(f"{word}.seen", "")


def test_a_restore_ends_background_processes_and_starts_the_images_anew(server):
    start = "echo x >> /tmp/starts; touch /dev/shm/up; exec sleep 600"
    imported(server, "busy", oci([tar(*busybox())]), start=start, ready="test -e /dev/shm/up")
    sandbox = server.create(image="busy")
    sandbox.post("/processes", id="nap", argv=["sleep", "600"])
    sandbox.restore(sandbox.checkpoint())
    assert sh(sandbox, "cat /tmp/starts") == "x\nx\n"
    assert sh(sandbox.fork(), "cat /tmp/starts") == "x\nx\nx\n"
    waited = sandbox.request("POST", "/processes/nap/wait", {"timeout_ms": 5000})
    assert waited.json()["status"] == "killed"


def test_an_ordinary_users_server_does_it_all(start_server):
    server = start_server(ordinary=True)
    sandbox = server.create()
    assert sandbox.sh(VARIED + "echo s > secret; chmod 0 secret").code == 0
    script = "stat -c '%n %a %h %s' hard soft pipe sparse secret; cat a/b/f"
    expected, point = sandbox.sh(script).text, sandbox.checkpoint()
    path = f"/v1/checkpoints/{point}"
    copy = server.request(
        "POST", "/v1/checkpoints/import", server.request("GET", f"{path}/export").body
    )
    assert server.request("POST", f"{path}/image", {"name": "made"}).status == 200
    others = [
        sandbox.fork(),
        server.create(image="made"),
        server.create(**{"from": copy.json()["id"]}),
    ]
    assert sandbox.sh("rm -f secret").code == 0
    assert server.get(f"{sandbox.path}/diff")["diff"].endswith("\n-s\n")
    sandbox.restore(point)
    assert {each.sh(script).text for each in (sandbox, *others)} == {expected}
    gc(server)
    assert server.request("POST", "/v1/fsck").json()["ok"]


def test_a_sandbox_has_room_for_so_many(start_server):
    server = start_server()
    sandbox = server.create()
    point = sandbox.checkpoint()
    with server.catalog() as db:
        db.execute("BEGIN")
        db.executemany(
            "INSERT INTO checkpoints (id, tenant, sandbox, state, image, instance_type,"
            " unprivileged, created_ms, env)"
            " VALUES (?, 'default', ?, 'listed', '', '', 0, 1, '{}')",
            [(str(n), sandbox.id) for n in range(9999)],
        )
        db.execute("COMMIT")
    for route in ("/checkpoints", "/restore"):
        response = sandbox.request("POST", route, {"checkpoint": point})
        assert refusal(response) == (409, "too_many_checkpoints")
    sandbox.fork()
    assert sandbox.request("DELETE", f"/checkpoints/{point}").status == 204
    sandbox.checkpoint()
