"""What is in checkpoints: diffs, files, images, exports, and the upkeep of the store."""

import contextlib
import http.client
import io
import json
import random
import sqlite3
import subprocess
import tarfile

import pytest

from harness import ROOT, Server, eventually
from imaging import busybox, imported, layers_on_disk, member, oci, run_once, sh, tar

MIB = 1 << 20
IMAGE = [tar(*busybox(), member("gone", b"x")), tar(member("hello", b"hi\n"))]
BEFORE = r"""
    seq 30 > edited; echo a > deleted; : > empty; echo a > mode; ln -s a link; echo a > to_link
    ln -s a to_file; mkdir -p dir/sub to_leaf; echo a > dir/sub/f; echo a > to_leaf/f
    echo a > to_dir; echo a > 'a space'; printf 'a\r\nb' > ends; echo a > $'odd\n"\xff'
    echo a > same
"""
AFTER = r"""
    sed -i 's/^2$/two/; 25d' edited; rm -r deleted empty dir to_*; chmod +x mode; ln -sfn b link
    ln -s b to_link; echo b > to_file; echo b > to_leaf; mkdir to_dir; echo b > to_dir/f
    echo b >> 'a space'; printf 'a\r\nc' > ends; echo é >> $'odd\n"\xff'; touch same 'new empty'
    echo b > né; chmod +x né
"""


@pytest.fixture(scope="module")
def server():
    """Its own, since these tests leave forks for it to delete."""
    with contextlib.closing(Server()) as own:
        yield own.start()


def post(server, path, body=None):
    response = server.request("POST", path, body)
    assert response.status == 200, response
    return response.json()


def diff(sandbox, **query):
    return sandbox.server.get(f"{sandbox.path}/diff", **query)


def statuses(answer):
    return {change["path"]: change["status"] for change in answer["changes"]}


def tree(root):
    return {
        path.relative_to(root): path.readlink()
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def download(sandbox, to):
    with tarfile.open(fileobj=io.BytesIO(sandbox.request("POST", "/persist").body)) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(to)
    return to


def export(server, point):
    response = server.request("GET", f"/v1/checkpoints/{point}/export")
    assert response.status == 200, response
    return response.body


def test_git_applies_a_diff(sandbox, tmp_path):
    assert sandbox.sh(BEFORE).code == 0
    old, first = download(sandbox, tmp_path / "old"), sandbox.checkpoint()
    assert sandbox.sh(AFTER).code == 0
    new = download(sandbox, tmp_path / "new")
    assert sandbox.sh(r"printf 'a\0' > zero; mkdir .git; echo a > .git/HEAD").code == 0
    answer = diff(sandbox, path="/workspace")
    assert (answer["from"], answer["to"], answer["truncated"]) == (first, "now", False)
    subprocess.run(["git", "apply"], input=answer["diff"].encode(), cwd=old, check=True)
    assert tree(old) == tree(new)

    changes = {change["path"].removeprefix("/workspace/"): change for change in answer["changes"]}
    assert "same" not in changes
    assert [changes["mode"][side]["mode"] for side in ("old", "new")] == ["0644", "0755"]
    assert (changes["dir"]["status"], changes["dir"]["type"]) == ("deleted", "directory")
    assert changes['odd\n"\ufffd']["path_base64"] == "L3dvcmtzcGFjZS9vZGQKIv8="
    omitted = {name: change["omitted"] for name, change in changes.items() if "omitted" in change}
    assert omitted == {"zero": "binary", ".git/HEAD": "git_directory"}
    assert answer["diff"].startswith("Binary file zero differs\n")
    second = sandbox.checkpoint()
    assert diff(sandbox, path="/workspace", to=second, **{"from": first}) == answer | {"to": second}


def test_the_ends_of_a_diff(server):
    imported(server, "small", oci(IMAGE))
    sandbox = server.create(image="small")
    sh(sandbox, "rm /gone; echo ho > /hello")
    answer = diff(sandbox)
    assert answer["from"] == "image"
    assert statuses(answer).items() >= {"/gone": "deleted", "/hello": "modified"}.items()
    patch = "diff --git a/hello b/hello\n--- a/hello\n+++ b/hello\n@@ -1,1 +1,1 @@\n-hi\n+ho\n"
    assert diff(sandbox, path="/hello")["diff"] == patch
    first = sandbox.checkpoint()
    sandbox.write("a", "1")
    second = sandbox.checkpoint()
    assert diff(sandbox)["changes"] == []
    assert "/gone" in statuses(diff(sandbox, **{"from": "image"}))
    assert sandbox.request("DELETE", f"/checkpoints/{second}").status == 204
    assert statuses(diff(sandbox)) == {"/workspace/a": "added"}
    assert statuses(diff(sandbox, to=first, **{"from": "now"})) == {"/workspace/a": "deleted"}
    fork = sandbox.fork()
    fork.write("b", "1")
    assert statuses(diff(fork)) == {"/workspace/b": "added"}


def test_a_diff_says_what_it_cut(sandbox):
    script = "seq 200000 > large; mkdir full; for n in {0..9}; do seq 140000 > full/$n; done"
    assert sandbox.sh(script + "; mkdir many; cd many; seq 10001 | xargs touch").code == 0
    large, full, many = (diff(sandbox, path=path) for path in ("large", "full", "many"))
    assert large["changes"][0]["omitted"] == "too_large"
    assert full["truncated"]
    assert full["changes"][-1]["omitted"] == "diff_full"
    assert 7 * MIB < len(full["diff"]) <= 8 * MIB
    assert full["diff"].endswith("+140000\n")
    assert many["truncated"]
    assert len(many["changes"]) == 10000


def test_any_file_can_be_read_as_of_a_checkpoint(server, sandbox):
    data = random.Random(1).randbytes(3 * MIB)
    sandbox.write("f", data)
    assert sandbox.sh("ln -s /workspace/f /tmp/link; touch empty").code == 0
    point = sandbox.checkpoint(name="then")
    sandbox.write("f", "later")

    def read(path):
        return server.request("GET", f"/v1/checkpoints/{point}/file{path}")

    assert sandbox.request("GET", "/file/workspace/f?checkpoint=then").body == data
    assert read("/tmp/link").body == read("/../../workspace/f").body == data
    assert (read("/workspace/empty").status, read("/workspace/empty").body) == (200, b"")
    assert read("/etc/passwd").body == sandbox.sh("cat /etc/passwd").stdout
    assert (read("/none").status, read("/none").json()["code"]) == (404, "file_not_found")
    assert read("/workspace").status == 400


def test_paths_resolve_in_a_checkpoint_as_in_the_kernel(server, sandbox):
    rng = random.Random(2)
    script = []
    for where in (".", "a", "b", "a/a", "a/b", "b/a", "b/b"):
        target = rng.choice(["a", "../b", "/workspace/b/a", "../a/f", "l", "b/../l"])
        script.append(f"mkdir -p {where}; echo {where} > {where}/f; ln -s {target} {where}/l")
    assert sandbox.sh("; ".join(script)).code == 0
    point = sandbox.checkpoint()
    steps = ["a", "a", "b", "b", "..", "l"]
    paths = ["/".join([*rng.choices(steps, k=rng.randrange(6)), "f"]) for _ in range(40)]
    told = sandbox.sh(f"for p in {' '.join(paths)}; do cat $p || echo; done").stdout
    expected = told.split(b"\n")[:-1]
    assert len(set(expected)) > 4
    for path, content in zip(paths, expected, strict=True):
        reply = server.request("GET", f"/v1/checkpoints/{point}/file/workspace/{path}")
        assert (reply.body.strip() if reply.status == 200 else b"") == content, path


def test_a_checkpoint_becomes_an_image(server, sandbox):
    imported(server, "below", oci(IMAGE, {"Env": ["A=1"]}))
    small = server.create(image="below", env={"SECRET": "s"})
    sh(small, "rm /gone; echo f > /f")
    sandbox.write("f", "f\n")
    for source, name in ((small, "above"), (sandbox, "hosted")):
        path = f"/v1/checkpoints/{source.checkpoint()}"
        assert server.request("POST", f"{path}/image", {"name": "host"}).status == 400
        assert post(server, f"{path}/image", {"name": name})["name"] == name
        assert server.request("DELETE", path).status == 204
    post(server, "/v1/gc")
    assert run_once(server, "above", "cat /f /hello /gone; echo $A$SECRET") == "f\nhi\n1\n"
    script = "cat f; whoami; echo $HOME $PATH"
    assert run_once(server, "hosted", script) == sh(sandbox, script)


def test_an_export_runs_on_another_server(server, start_server):
    imported(server, "only-here", oci(IMAGE, {"Env": ["A=1"], "WorkingDir": "/bin"}))
    small = server.create(image="only-here", env={"SECRET": "hunter2"})
    plain = server.create(env={"SECRET": "hunter2"})
    sh(small, "rm /gone; echo f > /f")
    plain.write("f", "on the host\n")
    files = [export(server, each.checkpoint(name="n")) for each in (small, plain)]
    assert not any(b"hunter2" in file for file in files)

    other = start_server()
    points = [post(other, "/v1/checkpoints/import", file) for file in files]
    assert [(each["name"], each["sandbox"], each["image"]) for each in points] == [
        ("n", None, "only-here"),
        ("n", None, "host"),
    ]
    again = post(server, "/v1/checkpoints/import", export(other, points[0]["id"]))
    for where, point in ((other, points[0]), (server, again)):
        copy = where.create(**{"from": point["id"]})
        assert sh(copy, "cat /f /hello /gone; echo $A$SECRET $PWD") == "f\nhi\n1 /bin\n"
    copy = other.create(**{"from": points[1]["id"]})
    assert copy.sh("cat f; whoami").text == "on the host\nuser\n"


def test_a_bad_export_is_refused_and_leaves_nothing(start_server, sandbox):
    sandbox.write("f", random.Random(2).randbytes(2 * MIB))
    large = export(sandbox.server, sandbox.checkpoint())
    sandbox.write("f", random.Random(2).randbytes(50000))
    good = export(sandbox.server, sandbox.checkpoint())
    magic, header, rest = good.split(b"\n", 2)

    def with_header(rest=rest, **fields):
        return b"\n".join([magic, json.dumps(json.loads(header) | fields).encode(), rest])

    server = start_server({"max_upload_mb": 1})
    for bad in [
        b"",
        b"x" * 1000,
        good.replace(b" 1\n", b" 2\n", 1),
        good[:30],
        good[:-100],
        good[:-25000] + bytes([good[-25000] ^ 1]) + good[-24999:],
        with_header(on_host=False),
        with_header(image="a b"),
        with_header(image="x", config={"env": {"A": 1}}),
        with_header(image="x", config={"start": "sh"}),
        with_header(image="x", config={"user": "a\0"}),
        with_header(b"", image="x"),
    ]:
        response = server.request("POST", "/v1/checkpoints/import", bad)
        assert response.status == 400, (bad[:200], response)
    assert server.request("POST", "/v1/checkpoints/import", large).status == 413
    assert server.get("/v1/checkpoints")["checkpoints"] == []
    eventually(lambda: post(server, "/v1/gc") and not layers_on_disk(server))
    assert post(server, "/v1/fsck")["objects"] == 0


def test_space_comes_back(start_server):
    server = start_server()
    sandbox, source = server.create(), random.Random(3)
    points = []
    for _ in range(30):
        sandbox.write("f", source.randbytes(MIB))
        points.append(sandbox.checkpoint())
    assert sandbox.sh("cp f copy").code == 0
    last = sandbox.post("/checkpoints")
    assert last["size"] >= 2 * MIB
    assert last["stored"] < MIB / 10
    sandbox.fork().delete()
    diff(sandbox)
    for point in points:
        assert server.request("DELETE", f"/v1/checkpoints/{point}").status == 204
    assert post(server, "/v1/gc")["bytes"] >= 29 * MIB
    used = subprocess.check_output(
        ["du", "-csB1", *(server.data_dir / "jail" / name for name in ("store", "cache"))]
    )
    assert int(used.split()[-2]) < 2 * MIB
    checked = post(server, "/v1/fsck")
    assert (checked["ok"], checked["checkpoints"]) == (True, 1)


def test_damage_is_named_and_never_restored(start_server):
    server = start_server()
    sandbox, data = server.create(), random.Random(4).randbytes(1000)
    lost = sandbox.checkpoint()
    sandbox.write("f", data)
    damaged = sandbox.checkpoint()
    sandbox.write("f", "present")
    assert post(server, "/v1/fsck")["ok"]
    assert server.stop() == 0
    store = server.data_dir / "jail/store/objects.db"
    with contextlib.closing(sqlite3.connect(store)) as db, db:
        db.execute("DELETE FROM roots WHERE id = ?", (lost,))
    stored = store.read_bytes()
    assert data[400:420] in stored
    store.write_bytes(stored.replace(data[400:420], bytes(20)))
    server.start()

    report = post(server, "/v1/fsck")
    assert not report["ok"]
    named = {(each["checkpoint"], each["path"]) for each in report["damage"]}
    assert named == {(damaged, "/workspace/f"), (lost, None)}
    sandbox.post("/processes", argv=["sleep", "600"])
    for call in [
        ("POST", f"{sandbox.path}/restore", {"checkpoint": damaged}),
        ("POST", f"{sandbox.path}/restore", {"checkpoint": lost}),
        ("POST", "/v1/sandbox", {"from": damaged}),
        ("POST", f"/v1/checkpoints/{damaged}/image", {"name": "x"}),
        ("GET", f"/v1/checkpoints/{damaged}/file/workspace/f"),
        ("GET", f"{sandbox.path}/diff"),
    ]:
        response = server.request(*call)
        assert (response.status, response.json()["code"]) == (500, "checkpoint_damaged"), call
    with contextlib.suppress(http.client.IncompleteRead):
        assert server.request("GET", f"/v1/checkpoints/{damaged}/export").status == 500
    assert sandbox.sh("pgrep -x sleep >/dev/null && cat f").text == "present"


def test_hidden_checkpoints_go_after_a_repair_and_after_a_crash(start_server, bothy):
    server = start_server()
    result = bothy("repair", "--check", ROOT / "examples/delivery-quote", env=server.client_env)
    assert result.returncode == 1, result
    assert server.get("/v1/checkpoints")["checkpoints"] == []
    parent = server.create(ephemeral=True)
    parent.write("f", "x")
    parent.fork()
    assert post(server, "/v1/fsck")["checkpoints"] == 1
    server.kill()
    post(server.start(), "/v1/gc")
    assert post(server, "/v1/fsck")["objects"] == 0
