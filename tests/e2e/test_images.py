"""Importing images, and sandboxes that start from them."""

import contextlib
import gzip
import http.server
import json
import lzma
import os
import random
import socket
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import host
from harness import eventually, needs_root
from imaging import (
    INDEX_TYPE,
    MANIFEST_TYPE,
    MTIME,
    PASSWD,
    Layout,
    busybox,
    configuration,
    digest,
    directory,
    hard_link,
    image_path,
    imported,
    layers_on_disk,
    member,
    oci,
    oci_files,
    put,
    run_once,
    sh,
    symlink,
    tar,
    tar_of,
    write_tree,
)

HELLO = [tar(*busybox()), tar(member("hello", b"hi\n"))]
SAYS_HI = "cat /hello; echo $GREETING"
GREETING = {"Env": ["GREETING=hey"]}


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


def put_to_sleep(sandbox):
    """A server that stops does that, unless it is still finishing the last call."""
    eventually(lambda: sandbox.id not in host.awake(sandbox.server.restart()))


def skopeo(*args):
    subprocess.run(["skopeo", "--insecure-policy", "copy", "-q", *args], check=True)


@pytest.mark.parametrize(
    "compress",
    [
        bytes,
        lambda data: gzip.compress(data[:1000], 1) + gzip.compress(data[1000:], 1),
        lambda data: zstd(data[:1000]) + zstd(data[1000:]),
        lambda data: lzma.compress(data, preset=0),
    ],
    ids=["plain", "gzip", "zstd", "xz"],
)
def test_a_root_of_only_busybox_works_with_nothing_added(server, compress):
    archive = compress(tar(*busybox()))
    imported(server, "bare", iter([archive[:1], archive[1:3], archive[3:]]))
    script = "pwd; stat -c %a /tmp; hostname -i; echo ok >here; cat here; ls /"
    assert run_once(server, "bare", script).split() == [
        *("/workspace", "1777", "127.0.0.1", "ok"),
        *("bin", "dev", "etc", "proc", "tmp", "workspace"),
    ]
    assert put(server, "cut", archive[: len(archive) // 2]).status == 400


@pytest.mark.parametrize("form", ["directory", "oci-archive", "docker-archive", "zstd layers"])
def test_the_cli_imports_what_skopeo_writes(server, bothy, form):
    path = layout = write_tree(bothy.home / "layout", oci_files(HELLO, GREETING))
    if form != "directory":
        path = bothy.home / "converted"
        options = ["--dest-compress-format=zstd"] if form == "zstd layers" else []
        skopeo(*options, f"oci:{layout}", f"{'oci' if options else form}:{path}:a:b")
    result = bothy("image", "import", "org/hello:1", path, "--json", env=server.client_env)
    assert result.returncode == 0, result
    assert json.loads(result.stdout)["config"] == {"env": {"GREETING": "hey"}}
    assert run_once(server, "org/hello:1", SAYS_HI) == "hi\nhey\n"


def test_a_newer_docker_archive_may_lack_other_platforms(server):
    layout = Layout()
    settings = layout.blob("", configuration(HELLO, GREETING))
    names = [layout.blob("", layer)["digest"] for layer in HELLO]
    files = layout.finish({"mediaType": INDEX_TYPE, "digest": digest(b"absent")})
    blob = lambda name: "blobs/" + name.replace(":", "/")  # noqa: E731
    entry = {"Config": blob(settings["digest"]), "Layers": [blob(name) for name in names]}
    files["manifest.json"] = json.dumps([entry]).encode()
    imported(server, "saved", tar_of(files))
    assert run_once(server, "saved", SAYS_HI) == "hi\nhey\n"

    files[blob(names[1])] = tar(member("hello", b"ho\n"))
    assert "is damaged" in put(server, "saved", tar_of(files)).json()["error"]


def test_the_platform_and_the_tag_pick_an_image(server):
    layout = Layout()
    foreign = layout.image(HELLO, architecture="s390x")
    both = layout.blob(INDEX_TYPE, {"manifests": [foreign, layout.image(HELLO, GREETING)]})
    tagged = [
        {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}}
        for name, descriptor in [("a", both), ("b", layout.image(HELLO)), ("c", foreign)]
    ]
    archive = tar_of(layout.finish(*tagged))
    assert "several images" in put(server, "picked", archive).json()["error"]
    assert "for linux/s390x" in put(server, "picked", archive, tag="c").json()["error"]
    assert "no image tagged d" in put(server, "picked", archive, tag="d").json()["error"]
    assert imported(server, "picked", archive, tag="a")["config"]["env"] == {"GREETING": "hey"}


def test_a_manifest_has_only_so_many_values(server):
    index = b'{"manifests": [], "x": [' + b"0," * 1_000_000 + b"0]}"
    response = put(server, "crowded", tar_of({**oci_files(HELLO), "index.json": index}))
    assert (response.status, "JSON values" in response.json()["error"]) == (400, True)


def test_every_blob_is_verified(server):
    files = oci_files([tar(member("a", b"1")), tar(member("b", b"2"))])
    blobs = [name for name in files if name.startswith("blobs/")]
    assert len(blobs) == 4
    for name in blobs:
        response = put(server, "damaged", tar_of({**files, name: files[name] + b" "}))
        assert (response.status, f"{name} is damaged" in response.json()["error"]) == (400, True)
    assert server.request("GET", image_path("damaged")).status == 404


def test_pull_fetches_from_a_registry(server, bothy):
    files = oci_files(HELLO, GREETING)
    manifest = json.loads(files["index.json"])["manifests"][0]["digest"]

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            wanted = manifest if self.path == "/v2/hello/manifests/1" else self.path.split("/")[-1]
            body = files.get("blobs/" + wanted.replace(":", "/"), b"")
            self.send_response(200 if body or self.path == "/v2/" else 404)
            self.send_header("Content-Type", MANIFEST_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def handle(self):
            if self.request.recv(1, 2) == b"G":  # a peek: skopeo tries TLS first
                super().handle()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, args=[0.02], daemon=True).start()
        source = f"127.0.0.1:{registry.server_port}/hello"
        good, missing = (
            bothy("image", "pull", "pulled", f"{source}:{tag}", "--insecure", env=server.client_env)
            for tag in (1, 2)
        )
        registry.shutdown()
    assert (good.returncode, good.stdout) == (0, "pulled\n"), good
    assert (missing.returncode, missing.stdout) == (1, ""), missing
    assert run_once(server, "pulled", SAYS_HI) == "hi\nhey\n"
    assert list(bothy.tmp.iterdir()) == []

    absent = bothy("image", "pull", source, env={**server.client_env, "PATH": "/nonexistent"})
    assert (absent.returncode, "install skopeo" in absent.stderr) == (1, True)


def test_a_musl_program_needs_no_shell(server, tmp_path):
    source = '#include <stdio.h>\nint main(void) { return puts("musl") < 0; }'
    subprocess.run(
        ["musl-gcc", "-xc", "-", "-o", tmp_path / "a"], input=source.encode(), check=True
    )
    loader = next(Path("/lib").glob("ld-musl-*.so.1"))
    members = [
        member("app", (tmp_path / "a").read_bytes(), mode=0o755),
        member(str(loader), loader.read_bytes(), mode=0o755),
        symlink("proc", "/etc"),
        member("dev", b"a file"),
        symlink("tmp", "nowhere"),
        member("workspace", b"a file"),
    ]
    imported(server, "musl", tar(*members), ready='["/app"]')
    sandbox = server.create(image="musl")
    assert sandbox.exec("/app").text == "musl\n"
    assert sandbox.exec("sh").code == 127
    sandbox.write("note", "kept")
    assert sandbox.read("note") == b"kept"
    sandbox.delete()


@needs_root
def test_env_workdir_and_user_are_honoured(server):
    config = {"Env": ["A=1", "B=2", "C=3", "PATH=/bin"], "WorkingDir": "/srv/app", "User": "app"}
    imported(server, "app", oci([tar(*busybox(), member("etc/passwd", PASSWD))], config))
    sandbox = server.create(image="app", env={"B": "sandbox", "C": "sandbox"})
    script = "echo $A $B $C $PATH $HOME; pwd; id -u; id -g; touch here; stat -c %u /workspace/f"
    sandbox.write("f", "")
    assert sh(sandbox, script, env={"C": "call"}).split() == [
        *("1", "sandbox", "call", "/bin", "/home/app", "/srv/app", "1234", "2345", "1234")
    ]
    assert sh(sandbox, "id -u", user="root") == "0\n"
    assert sandbox.request("GET", "").json()["image"] == "app"
    sandbox.delete()

    imported(server, "plain", tar(*busybox()))
    assert run_once(server, "plain", "id -u; stat -c %u /workspace") == "0\n0\n"
    response = put(server, "app", oci(HELLO, {"User": "ghost"}))
    assert (response.status, 'no user "ghost"' in response.json()["error"]) == (400, True)


@needs_root
def test_attributes_survive_and_devices_do_not(server):
    overlay = {"SCHILY.xattr.trusted.overlay.opaque": "y", "SCHILY.xattr.user.overlay.opaque": "y"}
    members = [
        directory("d", uid=7, gid=8, mode=0o2750, pax_headers=overlay),
        member("d/setuid", b"x", uid=1234, gid=42, mode=0o4755),
        hard_link("d/again", "d/setuid"),
        member("d/far", uid=1 << 20),
        member("d/fifo", type=tarfile.FIFOTYPE, mode=0o640),
        member("d/disk", type=tarfile.BLKTYPE, devmajor=8),
        member("d/whiteout", type=tarfile.CHRTYPE),
    ]
    before = layers_on_disk(server)
    imported(server, "attributes", tar(*busybox(), *members))
    assert run_once(server, "attributes", "cd /d; stat -c '%n %A %u:%g %h %Y' . *").split("\n") == [
        f". drwxr-s--- 7:8 2 {MTIME}",
        f"again -rwsr-xr-x 1234:42 2 {MTIME}",
        f"far -rw-r--r-- 65534:0 1 {MTIME}",
        f"fifo prw-r----- 0:0 1 {MTIME}",
        f"setuid -rwsr-xr-x 1234:42 2 {MTIME}",
        "",
    ]
    made = [server.data_dir / "jail/layers" / x / "d" for x in layers_on_disk(server) - before]
    (stored,) = filter(Path.exists, made)
    assert (os.listxattr(stored), len(list(stored.iterdir()))) == ([], 4)


def random_layer(rng, tree):
    """Returns a layer's members in any order, and applies them to `tree`, a dict of files."""
    paths = ["/".join(rng.choices("abc", k=rng.randint(1, 3))) for _ in range(8)]
    members, written = [], {}
    below = lambda path, top: f"{path}/".startswith(f"{top}/")  # noqa: E731
    for path in paths[:2]:
        parent, _, leaf = path.rpartition("/")
        opaque = parent and rng.random() < 0.5
        members.append(member(f"t/{parent}/.wh.{'.wh..opq' if opaque else leaf}"))
        for old in [x for x in tree if below(x, parent if opaque else path)]:
            if old != parent:
                del tree[old]
    for path in paths[2:]:
        if not any(below(path, x) or below(x, path) for x in written):
            written[path] = f"{rng.random()}"
    members += [member(f"t/{path}", text.encode()) for path, text in written.items()]
    for old in [x for x in tree if any(below(x, p) or below(p, x) for p in written)]:
        del tree[old]
    tree.update(written)
    rng.shuffle(members)
    return members


@pytest.mark.parametrize("seed", range(5))
def test_whiteouts_match_a_model(server, seed):
    rng, tree = random.Random(seed), {}
    layers = [tar(*random_layer(rng, tree)) for _ in range(12)]
    imported(server, "layered", oci([HELLO[0], b"", *layers]))
    found = run_once(server, "layered", "cd /t; grep -r '' *; find . -name '.wh.*'")
    assert dict(line.split(":") for line in found.split()) == tree


def test_links_resolve_inside_the_image(server, tmp_path):
    (tmp_path / "secret").write_text("the host's")
    members = [
        symlink("absolute", tmp_path),
        member("absolute/secret", b"1"),
        symlink("relative", "../" * 20 + str(tmp_path)),
        member("relative/second", b"2"),
        member(f"{tmp_path}/third", b"3"),
        hard_link("linked", "absolute/secret"),
    ]
    removal = tar(member("absolute/.wh.secret"))
    imported(server, "links", oci([tar(*busybox(), *members), removal]))
    assert run_once(server, "links", f"cat /linked {tmp_path}/*") == "123"
    assert {x.name: x.read_text() for x in tmp_path.iterdir()} == {"secret": "the host's"}

    stolen = put(server, "links", tar(symlink("out", tmp_path), hard_link("x", "out/secret")))
    assert (stolen.status, "does not exist" in stolen.json()["error"]) == (400, True)


def test_bad_archives_are_refused_and_leave_nothing(start_server):
    server = start_server({"max_upload_mb": 8})
    zeros = tar(member("zeros", bytes(9 << 20)))
    holes = {"GNU.sparse.size": str(1 << 40), "GNU.sparse.map": "0,1", "GNU.sparse.numblocks": "1"}
    half = tar(member("half", bytes(5 << 20)))
    cases = [
        (b"", 400, "empty"),
        (b"not an archive" * 100, 400, "not a valid tar"),
        (tar(), 400, "no root file system"),
        (tar(member("a", b"x"))[:1024], 400, "truncated"),
        (gzip.compress(tar(member("a")))[:-4], 400, "truncated"),
        (gzip.compress(tar(member("a")))[:-8] + bytes(8), 400, "damaged"),
        (tar(member("a/../../x")), 400, '".."'),
        (tar(hard_link("x", "../../lock")), 400, '".."'),
        (tar(symlink("loop", "loop"), member("loop/x")), 400, "loop"),
        (oci([tar(member("a/b"), member("a/.wh..."))]), 400, "names no file"),
        (oci([tar(member("a", bytes(5000)))[:2000]]), 400, "layer 1 of 1"),
        (oci([], {"Env": [1]}), 400, "Env has the wrong type"),
        (tar_of({"oci-layout": b"", "index.json": b"{"}), 400, "not JSON"),
        (gzip.compress(zeros), 413, "more than the limit"),
        (oci([zeros]), 413, "more than"),
        (oci([half, half]), 413, "layer 2 of 2"),
        (tar(member("holes", b"x", pax_headers=holes)), 413, "more than"),
    ]
    for archive, status, words in cases:
        response = put(server, "bad", archive)
        assert (response.status, words in response.json()["error"]) == (status, True), response
    for name in ("host", "scratch:latest", "-x", "a b", "x" * 201):
        assert put(server, name, HELLO[0]).status == 400
    assert server.request("POST", "/v1/sandbox", {"image": "bad"}).status == 400
    assert server.request("GET", "/v1/images").json()["images"] == []
    eventually(lambda: not layers_on_disk(server))


def test_a_sleeping_sandbox_keeps_its_image(start_server, bothy):
    server = start_server()
    first = imported(server, "kept:latest", oci(HELLO, GREETING))
    sandbox = server.create(image="kept")
    old = layers_on_disk(server)
    put_to_sleep(sandbox)
    second = imported(server, "kept", HELLO[0])
    listed = bothy("image", "list", env=server.client_env).stdout
    assert (second["id"] in listed, first["id"] in listed) == (True, False)
    assert bothy("image", "rm", "kept", env=server.client_env).returncode == 0
    assert bothy("image", "rm", "kept", env=server.client_env).returncode == 1
    eventually(lambda: layers_on_disk(server) == old)
    assert sh(sandbox, SAYS_HI) == "hi\nhey\n"
    sandbox.delete()
    eventually(lambda: not layers_on_disk(server))


def test_images_belong_to_a_tenant_and_never_come_from_the_pool(start_server):
    server = start_server({"warm_pool": 1})
    assert server.request("POST", "/v1/pool/prime").status == 200
    eventually(lambda: server.request("GET", "/v1/pool/stats").json()["warm"])
    imported(server, "mine", oci(HELLO, GREETING))
    assert sh(server.create(image="mine"), SAYS_HI) == "hi\nhey\n"
    key = server.request("POST", "/v1/keys", {"tenant": "other"}).json()["key"]
    assert server.request("GET", "/v1/images", key=key).json()["images"] == []
    assert server.request("DELETE", image_path("mine"), key=key).status == 404
    assert server.request("POST", "/v1/sandbox", {"image": "mine"}, key=key).status == 400


@pytest.mark.concurrent
def test_start_and_ready_run_at_every_wake(start_server):
    server = start_server()
    start = "sleep 0.2; echo started >>/log; touch /dev/shm/up"
    imported(server, "boots", HELLO[0], start=start, ready="test -e /dev/shm/up")
    sandbox = server.create(image="boots")
    assert sh(sandbox, "cat /log") == "started\n"
    put_to_sleep(sandbox)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(sh, [sandbox] * 4, ["cat /log"] * 4)) == {"started\n" * 2}

    web = "echo up >>index.html; seq 500000; exec httpd -f -p 8000"
    imported(server, "serves", HELLO[0], start=web, ready="wget -qO- 127.0.0.1:8000")
    serving = server.create(image="serves")
    server.restart()
    assert sh(serving, "wget -qO- 127.0.0.1:8000") == "up\n"  # a second start would add a line
    assert b'"image-start"' in serving.request("GET", "/processes").body


def test_a_failed_start_says_why(server):
    cases = [
        ({"start": "seq 9999; echo broken >&2; exit 3", "ready": "false"}, "exited with 3"),
        ({"start": "echo broken; exit 4"}, "exited with 4: broken"),
        ({"ready": "echo broken; sleep 100", "ready_timeout_s": 1}, "did not pass in 1 s: broken"),
    ]
    before = set(host.awake(server))
    for query, words in cases:
        imported(server, "fails", HELLO[0], **query)
        response = server.request("POST", "/v1/sandbox", {"image": "fails"})
        assert (response.status, words in response.json()["error"]) == (502, True), response
    assert set(host.awake(server)) <= before


def test_a_boot_can_be_cut_short(start_server):
    server = start_server()
    hang = "test ! -e /workspace/hang || { rm /workspace/hang; sleep 4242; }"
    imported(server, "hangs", HELLO[0], start="echo x >>/log", ready=hang)
    sandbox = server.create(image="hangs")

    def wake_and_hang(pool):
        sandbox.write("hang", "")
        put_to_sleep(sandbox)
        call = pool.submit(sandbox.request, "POST", "/exec", {"argv": ["true"]})
        eventually(lambda: host.processes_with("sleep\x004242"))
        return call

    with ThreadPoolExecutor() as pool:
        wake_and_hang(pool)
        server.kill()
        server.start()
        assert sh(sandbox, "wc -l </log") == "3\n"

        call, began = wake_and_hang(pool), time.monotonic()
        sandbox.delete()
        assert (call.result().status, time.monotonic() - began < 30) == (404, True)


def test_an_ordinary_users_server_runs_everything_as_its_one_user(start_server):
    server = start_server(ordinary=True)
    closed = [directory("closed", mode=0o500), member("closed/f", b"x", uid=7, mode=0o400)]
    later = tar(member("closed/g", b"y"), member("etc/passwd", PASSWD))
    imported(server, "app", oci([tar(*busybox(), *closed), later], {"User": "app"}))
    assert run_once(server, "app", "id -u; cat /closed/*; touch /bin/new") == "1000\nxy"
    assert server.request("DELETE", image_path("app")).status == 204
    eventually(lambda: not layers_on_disk(server))


def test_the_cli_explains_itself(server, bothy):
    for action in ("import", "pull", "build", "ls", "rm"):
        assert f"Examples:\n  bothy image {action}" in bothy("image", action, "--help").stdout
    assert "did you mean import" in bothy("image", "improt").stderr
    for path, words in [("missing", "No such file"), (".", "not an OCI layout")]:
        result = bothy("image", "import", "x", path, env=server.client_env)
        assert (result.returncode, words in result.stderr) == (2, True), result
    piped = bothy(
        "image", "import", "piped", "-", input=HELLO[0], text=False, env=server.client_env
    )
    assert (piped.returncode, piped.stdout) == (0, b"piped\n")


@pytest.mark.parametrize(
    ("method", "path"),
    [("PUT", "/images/a?strat=x"), ("POST", "/images/a/build?tag=x"), ("GET", "/keys?tenat=x")],
)
def test_a_misspelt_query_parameter_is_refused(server, method, path):
    response = server.request(method, f"/v1{path}")
    assert (response.status, "unknown query parameter" in response.json()["error"]) == (400, True)


def test_a_tenant_has_only_so_many_imports_under_way(server):
    greedy = server.tenant("greedy")
    head = f"PUT /v1/images/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {greedy.key}\r\n"
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            stalled = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            stalled.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
            assert stalled.recv(64).startswith(b"HTTP/1.1 100")
        assert greedy.request("PUT", "/v1/images/a").status == 503
        assert server.request("PUT", "/v1/images/a").status == 400
    eventually(lambda: greedy.request("PUT", "/v1/images/a").status == 400)


def test_a_tenants_images_have_an_allowance(start_server):
    server = start_server({"tenant_defaults": {"images_mb": 1}})
    part = tar(member("a", bytes(400 << 10)))
    imported(server, "a", part, start="true")  # its config is a layer that adds nothing
    imported(server, "b", part)
    refused = put(server, "c", part)
    assert (refused.status, refused.json()["code"]) == (409, "quota_exceeded")
    imported(server.tenant("other"), "a", part)
    assert server.request("DELETE", image_path("b")).status == 204
    eventually(lambda: put(server, "c", part).status == 200)


def test_the_list_comes_in_pages_if_asked(server):
    user = server.tenant("pages")
    for name in ("c", "a", "org/b:1"):
        imported(user, name, tar(member("a")))

    def page(**query):
        answer = user.get("/v1/images", **query)
        return [image["name"] for image in answer["images"]], answer["next_cursor"]

    assert page() == page(limit=3) == page(other="ignored") == (["a", "c", "org/b:1"], None)
    first, cursor = page(limit=2)
    assert (first, page(limit=2, cursor=cursor)) == (["a", "c"], (["org/b:1"], None))
    for query in ("limit=0", "cursor=%ff"):
        assert user.request("GET", f"/v1/images?{query}").status == 400
