"""Templates and volumes, through E2B's SDKs."""

import io
import urllib.parse

import e2b
import pytest

from e2b_support import pointed_at, run_node_tests
from harness import IS_ROOT, eventually
from imaging import busybox, member, run_once, tar


def test_a_build(sdk, tmp_path):
    name = f"app-{sdk.is_async}".lower()
    (tmp_path / "src/deep").mkdir(parents=True)
    for path in ("one.txt", "two.txt", "src/deep/three"):
        (tmp_path / path).write_text(f"{path} of {name}\n")
    (tmp_path / "link").symlink_to("one.txt")

    def template():
        return (
            e2b.Template(file_context_path=tmp_path)
            .from_base_image()
            .set_envs({"TOOLS": "/opt/tools:$PATH", "QUOTED": "a 'b'"})
            .copy("one.txt", "first", mode=0o600)
            .set_workdir("/app")
            .copy("*.txt", "texts")
            .copy("src", ".")
            .copy("link", "texts/link")
            .run_cmd(["[[ -d deep ]]", "echo made in $PWD", "echo $RANDOM$RANDOM > stamp"])
        )

    def build(plan, text, **options):
        logs = []
        made = sdk.Template.build(plan, text, on_build_logs=logs.append, **options)
        return made, [entry.message for entry in logs]

    assert not sdk.Template.exists(name)
    started = template().set_start_cmd("sleep .05; echo up > up", e2b.wait_for_file("up"))
    first, said = build(started, name, cpu_count=1, memory_mb=512)
    assert {"Uploaded 'src'", "[5] COPY src .", "made in /app"} <= set(said)
    assert (first.tags, sdk.Template.alias_exists(name)) == (["default"], True)
    box = sdk.Sandbox.create(first.template_id)
    script = "echo ${TOOLS:0:15} $QUOTED; cat up deep/three texts/link; stat -c '%U %a' ~/first"
    assert box.commands.run(script + "; ls texts; readlink texts/link").stdout == (
        f"/opt/tools:/usr a 'b'\nup\nsrc/deep/three of {name}\none.txt of {name}\nuser 600\n"
        "link\none.txt\ntwo.txt\none.txt\n"
    )
    limits = sdk.server.get(f"/v1/sandbox/{box.sandbox_id}")["limits"]
    assert (limits["memory_mb"], box.get_info().cpu_count) == (512, 1)

    second, said = build(template(), f"{name}:v2", tags=["new"])
    assert {"Skipping upload of 'src', already cached", "CACHED [5] COPY src ."} <= set(said)
    assert "made in /app" not in said
    assert second.tags == ["v2", "new"]

    assert sdk.Template.assign_tags(f"{name}:v2", "stable").build_id == second.build_id
    sdk.Template.remove_tags(name, ["new"])
    assert {tag.tag: tag.build_id for tag in sdk.Template.get_tags(name)} == {
        "default": first.build_id,
        "stable": second.build_id,
        "v2": second.build_id,
    }
    info = sdk.Template.get_info(name)
    assert (info.build_count, info.spawn_count, info.default_build.memory_mb) == (2, 1, 512)
    pages = sdk.Template.list_builds(name, limit=1)
    assert [each.tags for each in pages.next_items()] == [["stable", "v2"]]
    assert ([each.build_id for each in pages.next_items()], pages.has_next) == (
        [first.build_id],
        False,
    )
    assert len(sdk.Template.list_builds(name, tags=["v2", "x"]).next_items()) == 1
    assert sdk.Template.list_builds(name, statuses=["error"]).next_items() == []
    listed = {each.template_id: each.build_id for each in sdk.Template.list().next_items()}
    assert listed[name] == first.build_id
    for tag in ("stable", second.build_id):
        tagged = sdk.Sandbox.create(f"{name}:{tag}")
        assert tagged.files.read("/app/stamp") == box.files.read("/app/stamp")
        tagged.kill()

    assert (sdk.Template.delete(name), sdk.Template.delete(name)) == (True, False)
    assert box.commands.run("cat up").stdout == "up\n"
    box.kill()
    with pytest.raises(e2b.TemplateNotFoundException):
        sdk.Template.get_info(name)


def test_the_steps_that_a_client_spells_out(sdk, tmp_path):
    (tmp_path / "a").write_text("copied\n")
    dockerfile = "FROM e2bdev/base\nENV FROM_FILE=yes\nWORKDIR /app\nRUN echo ran > ran"
    commit = "git -C origin -c user.name=a -c user.email=a@a.test commit -qm first --allow-empty"
    plan = (
        e2b.Template(file_context_path=tmp_path)
        .from_dockerfile(dockerfile)
        .make_dir("/home/user/made/deep", mode=0o700)
        .set_workdir("/home/user/made")
        .copy_items([{"src": "a", "dest": "one"}, {"src": "a", "dest": "two"}])
        .rename("one", "moved")
        .remove("two")
        .make_symlink("moved", "link")
        .run_cmd(["git init -q origin", commit])
        .git_clone("origin", "clone")
        .set_ready_cmd("touch ready")
    )
    sdk.Template.build(plan, "spelled")
    with sdk.Sandbox.create("spelled") as box:
        script = (
            "echo $FROM_FILE * $(cat /app/ran link; stat -c %a deep; git -C clone log --format=%s)"
        )
        seen = box.commands.run(script).stdout
    assert seen == "yes clone deep link moved origin ready ran copied 700 first\n"
    assert sdk.Template.delete("spelled")


@pytest.mark.skipif(not IS_ROOT, reason="needs more than one user")
def test_users_and_the_cache(e2b_server):
    def said(plan, name, **options):
        logs = []
        e2b.Template.build(plan, name, on_build_logs=logs.append, **options)
        return [entry.message for entry in logs]

    plan = e2b.Template().from_template("base").set_user("guest").run_cmd("id -un; pwd")
    assert {"guest", "/home/guest"} <= set(said(plan, "guest"))
    above = e2b.Template().from_template("guest").run_cmd("echo as $(id -un)", user="root")
    assert {"as root", "then guest"} <= set(
        said(above.skip_cache().run_cmd("echo then $(id -un)"), "above")
    )
    again = said(above, "above")
    assert ("as root" in again, "then guest" in again) == (False, True)
    assert "as root" in said(above, "above", skip_cache=True)


@pytest.mark.skipif(not IS_ROOT, reason="needs more than one user")
def test_an_image_with_no_bash_and_no_user(e2b_server):
    files = tar(*busybox(), member("etc/passwd", b"root:x:0:0::/root:/bin/sh\n"))
    assert e2b_server.request("PUT", "/v1/images/tiny:1", files).status == 200
    assert [tag.tag for tag in e2b.Template.get_tags("tiny")] == ["1"]
    e2b.Template.build(e2b.Template().from_image("tiny:1").run_cmd("id -un > me"), "grown")
    assert run_once(e2b_server, "grown", "cat /home/user/me") == "user\n"


def test_failures_name_their_step(sdk):
    base = lambda: e2b.Template().from_base_image()  # noqa: E731
    swelling = {"A": "a" * 100_000, **{f"B{i}": "$A" for i in range(10)}}
    for plan, step, words in [
        (e2b.Template().from_python_image("3.12"), "base", "`bothy image pull python:3.12`"),
        (e2b.Template().from_template("none"), "base", "template 'none' not found"),
        (base().set_envs({"A": "b"}).run_cmd("exit 7"), "2", "exited with 7"),
        (base().set_envs(swelling), "1", "expands to over"),
        (base().set_start_cmd("echo no; exit 3", "false"), "finalize", "exited with 3: no"),
    ]:
        build = sdk.Template.build_in_background(plan, "failing")
        eventually(lambda b=build: sdk.Template.get_build_status(b).status.value == "error")
        reason = sdk.Template.get_build_status(build).reason
        assert (reason.step, words in reason.message) == (step, True), reason
    assert not sdk.Template.exists("failing")
    assert "unfinished" not in str(sdk.server.get("/v1/images"))
    for name, options in [("a b", {}), ("a", {"tags": [":x"]}), ("a", {"memory_mb": 1 << 20})]:
        with pytest.raises(e2b.BuildException, match="400"):
            sdk.Template.build(base(), name, **options)
    with pytest.raises(e2b.TemplateException, match="404"):
        sdk.Template.assign_tags("failing:v1", "x")


@pytest.mark.concurrent
def test_a_restart_or_a_deletion_ends_a_build(start_server):
    def begin(name):
        plan = e2b.Template().from_base_image().run_cmd("echo begun; sleep 100")
        build = e2b.Template.build_in_background(plan, name)
        eventually(lambda: "'begun'" in repr(e2b.Template.get_build_status(build).log_entries))
        return build

    server = start_server()
    with pointed_at(server):
        begin("deleted")
        assert len(server.get("/v1/sandbox")["sandboxes"]) == 1
        assert e2b.Template.delete("deleted")
        eventually(lambda: server.get("/v1/sandbox")["sandboxes"] == [])
        build = begin("cut")
    server.kill()
    with pointed_at(server.restart()):
        status = e2b.Template.get_build_status(build)
    assert status.status.value == "error"
    assert status.reason.message == "the server stopped during the build"


def test_uploads_are_signed_and_each_tenants_own(e2b_server):
    one, two = e2b_server.tenant("one"), e2b_server.tenant("two")
    files = "/templates/t/files/" + "a" * 64
    build = one.request("POST", "/v3/templates", {"name": "t"}).json()["buildID"]
    assert two.request("GET", files).status == 404
    two.request("POST", "/v3/templates", {"name": "t"})
    assert two.request("GET", f"/templates/t/builds/{build}/status").status == 404
    assert one.request("GET", files[:-1]).status == 400
    url = urllib.parse.urlsplit(one.request("GET", files).json()["url"])
    link = f"{url.path}?{url.query}"
    for old, new, words in [
        ("/one/", "/two/", "wrong"),
        ("aaaa", "bbbb", "wrong"),
        ("expires=", "expires=1", "wrong"),
        (url.query.split("&")[0], "expires=1", "expired"),
    ]:
        response = one.request("PUT", link.replace(old, new, 1), b"x", key=None)
        assert (response.status, words in response.json()["message"]) == (401, True)
    assert one.request("PUT", link, b"x", key=None).status == 200
    assert [each.request("GET", files).json()["present"] for each in (one, two)] == [True, False]


def test_a_volume(sdk):
    volume = sdk.Volume.create("data")
    assert [(each.volume_id, each.name) for each in sdk.Volume.list()] == [
        (volume.volume_id, "data")
    ]
    assert sdk.Volume.get_info(volume.volume_id).token == volume.token
    assert sdk.Volume.connect(volume.volume_id).name == "data"

    entry = volume.write_file("a.txt", "héllo", mode=0o600)
    assert (entry.name, entry.path, entry.type.value) == ("a.txt", "/a.txt", "file")
    assert (entry.size, entry.mode, entry.uid, entry.gid) == (6, 0o600, 1000, 1000)
    assert volume.read_file("/a.txt") == "héllo"
    with pytest.raises(e2b.VolumeException, match="409"):
        volume.write_file("/a.txt", "other")
    data = bytes(range(256)) * 3000
    volume.write_file("/a.txt", io.BytesIO(data), force=True)
    assert b"".join(volume.read_file("/a.txt", format="stream")) == data
    assert volume.make_dir("/d/e", mode=0o700, force=True).mode == 0o700
    volume.write_file("/d/e/empty", b"")
    assert volume.read_file("/d/e/empty", format="bytes") == b""
    assert [each.path for each in volume.list("/")] == ["/a.txt", "/d"]
    assert [each.path for each in volume.list("/d/", depth=2)] == ["/d/e", "/d/e/empty"]
    owner = 0 if IS_ROOT else 1000
    entry = volume.update_metadata("/a.txt", uid=owner, mode=0o444)
    assert (entry.uid, entry.gid, volume.get_info("/a.txt").mode) == (owner, 1000, 0o444)

    box = sdk.Sandbox.create(volume_mounts={"/mnt/data": "data"})
    assert box.get_info().volume_mounts == [{"name": "data", "path": "/mnt/data"}]
    script = "stat -c %u /mnt/data/a.txt; echo inside > /mnt/data/d/e/empty"
    assert box.commands.run(script).stdout == f"{owner}\n"
    assert volume.read_file("/d/e/empty") == "inside\n"
    box.kill()

    volume.remove("/d")
    assert (volume.exists("/d"), volume.exists("/a.txt")) == (False, True)
    for call in (volume.read_file, volume.list, volume.remove, volume.make_dir):
        with pytest.raises(e2b.VolumePathNotFoundException):
            call("/d/e")
    for key in (True, None):
        path = f"/volumecontent/{volume.volume_id}/file?path=a.txt"
        assert sdk.server.request("GET", path, key=key).status == 401
    assert [sdk.Volume.destroy(volume.volume_id) for _ in range(2)] == [True, False]
    with pytest.raises(e2b.VolumeNotFoundException):
        sdk.Volume.connect(volume.volume_id)


def test_javascript(e2b_server, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.txt").write_text("copied\n")
    run_node_tests(e2b_server, "e2b_templates.mjs", CONTEXT=str(tmp_path))
