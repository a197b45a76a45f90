"""Volumes, by the native routes."""

import json
from types import SimpleNamespace

import pytest

from harness import IS_ROOT, eventually
from postgres import sqlite_only
from test_agent_recovery import kill_at

MIB = 1 << 20


def make(server, name):
    response = server.request("POST", "/v1/volumes", {"name": name})
    assert response.status == 200, response.body
    return f"/v1/volumes/{response.json()['id']}"


@pytest.mark.parametrize("ordinary", [False, True])
def test_sandboxes_share_one_and_it_outlives_them(start_server, ordinary):
    server = start_server(ordinary=ordinary)
    volume = make(server, "shared")
    one = server.create(volumes={"/mnt/a/b": "shared"})
    two = server.create(volumes={"/workspace/v": "shared"})
    assert one.sh("echo one > /mnt/a/b/f; stat -c %U /mnt/a/b/f").text == "user\n"
    assert two.sh("echo two >> v/f; stat -c %U v/f").text == "user\n"
    assert "rw,nosuid,nodev" in one.sh("grep ' /mnt/a/b ' /proc/self/mountinfo").text
    assert [each["path"] for each in server.get(one.path + "/volumes")["volumes"]] == ["/mnt/a/b"]

    checkpoint = two.request("POST", "/checkpoints").json()["id"]
    assert server.create(**{"from": checkpoint}).sh("ls -A v").text == ""
    two.sh("echo three >> v/f")
    assert two.request("POST", "/restore", {"checkpoint": checkpoint}).status == 200
    assert two.sh("cat v/f").text == "one\ntwo\nthree\n"

    server.restart()
    assert one.sh("cat /mnt/a/b/f").text == "one\ntwo\nthree\n"
    two.delete()
    refusal = server.request("DELETE", volume)
    assert (refusal.status, one.id in refusal.json()["error"]) == (409, True)
    one.delete()
    assert server.request("GET", volume + "/file?path=f").body == b"one\ntwo\nthree\n"
    assert server.request("PUT", volume + "/file?path=g", b"new").json()["uid"] == 1000
    assert server.request("DELETE", volume).status == 204
    assert server.request("GET", volume).status == 404
    if IS_ROOT:
        assert not list(server.data_dir.glob("jail/sandboxes/*/volume.1"))


def test_paths_stay_inside_and_tenants_apart(server):
    owner, stranger = server.tenant("keeps-volumes"), server.tenant("has-no-volumes")
    volume = make(owner, "mine")
    assert owner.request("POST", "/v1/volumes", {"name": "mine"}).status == 409
    assert owner.request("POST", "/v1/volumes", {"name": "a/b"}).status == 400
    assert owner.get("/v1/sandbox")["sandboxes"] == []
    sandbox = owner.create(volumes={"/v": "mine"})
    assert sandbox.sh("cd /v; echo in >f; ln -s /f abs; ln -s ../etc up; mkfifo pipe").code == 0
    for path, status in {"abs": 200, "../f": 200, "up/passwd": 404, "pipe": 400, "/": 400}.items():
        assert owner.request("GET", f"{volume}/file?path={path}").status == status, path
    assert owner.request("DELETE", volume + "/path?path=/").status == 400
    assert owner.get(volume + "/path", path="up")["target"] == "../etc"

    assert stranger.get("/v1/volumes") == {"volumes": []}
    for method, rest in [("GET", ""), ("DELETE", ""), ("GET", "/file?path=f")]:
        assert stranger.request(method, volume + rest).status == 404
    for name in ("mine", volume.rsplit("/", 1)[1]):
        assert stranger.request("POST", "/v1/sandbox", {"volumes": {"/v": name}}).status == 400

    for paths in (["v"], ["/"], ["/a/../b"], ["/proc/x"], ["/a", "/a/b"], ["/" + "a" * 255]):
        response = owner.request("POST", "/v1/sandbox", {"volumes": dict.fromkeys(paths, "mine")})
        assert response.status == 400, paths
    linked = owner.request("POST", "/v1/sandbox", {"volumes": {"/bin/v": "mine"}})
    assert "symbolic link" in linked.json()["error"]
    sandbox.delete()
    assert owner.request("DELETE", volume).status == 204


@sqlite_only
def test_a_crash_leaves_no_sandbox_without_its_volumes(start_server):
    server = start_server()
    make(server, "data")
    wanted = {"name": "box", "volumes": {"/v": "data"}}
    sandboxes = SimpleNamespace(path="/v1/sandbox")
    kill_at(server, sandboxes, "BEFORE INSERT ON volume_mounts", "", json.dumps(wanted))
    assert server.create(**wanted).sh("grep ' /v ' /proc/self/mountinfo").code == 0


def test_it_has_an_allowance_and_counts_for_its_tenant(start_server):
    server = start_server({"instance_types": {"default": {"disk_mb": 4}}})
    volume = make(server, "full")
    sandbox = server.create(volumes={"/v": "full"})
    sandbox.sh(f"head -c {6 * MIB} /dev/zero > /v/big")
    eventually(lambda: "volume" in str(server.get(sandbox.path)["write_barred"]))
    assert server.get(sandbox.path)["tenant_disk_used"]["bytes"] > 4 * MIB
    assert server.request("PUT", volume + "/file?path=more", b"x").status == 507
    assert sandbox.sh("rm /v/big").code == 0
    eventually(lambda: sandbox.sh("echo x > /v/small").code == 0)
    assert server.request("PUT", volume + "/file?path=more", b"x").status == 201
