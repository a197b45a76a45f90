"""E2B's file calls, watches and signed URLs, through its SDKs and on the wire."""

import gzip
import io
import random
import time
from urllib.parse import urlencode, urlsplit

import e2b
import pytest
from e2b import FileNotFoundException, FileType, InvalidArgumentException

from e2b_support import pointed_at, run_node_tests
from harness import Sandbox, eventually, needs_root

E2B_SETTINGS = {"max_upload_mb": 4}
HOME = "/home/user"
OCTETS = {"Content-Type": "application/octet-stream"}


def native(server, box):
    return Sandbox(server, box.sandbox_id)


@pytest.fixture
def sh(e2b_server, box):
    return lambda script: shell(e2b_server, box, script)


def shell(server, box, script):
    done = native(server, box).sh(script)
    assert done.code == 0, done
    return done.text


@pytest.fixture(scope="module")
def plain(e2b_server):
    """A sandbox for what does not depend on the SDK."""
    return e2b.Sandbox.create()


def fetch(server, url, method="GET", body=None, headers=None):
    parts = urlsplit(url)
    return server.request(method, f"{parts.path}?{parts.query}", body, headers=headers, key=False)


def envd(server, box, method, route, body=None, headers=None, **query):
    headers = {
        "E2b-Sandbox-Id": box.sandbox_id,
        "E2b-Sandbox-Port": "49983",
        "X-Access-Token": box._envd_access_token,
        **(headers or {}),
    }
    return server.request(method, f"{route}?{urlencode(query)}", body, headers=headers, key=False)


@pytest.mark.parametrize("how", [{}, {"use_octet_stream": True}, {"gzip": True}])
def test_write_and_read(box, how):
    blob = random.Random(1).randbytes(700_000)
    for given, path, data in [
        ("a.txt", f"{HOME}/a.txt", "héllo\r\n"),
        ("~/a.txt", f"{HOME}/a.txt", ""),
        ("./x/../deep/er/b", f"{HOME}/deep/er/b", blob),
        ('/0/a b+%20&"\\é\n;?#', '/0/a b+%20&"\\é\n;?#', "odd"),
    ]:
        info = box.files.write(given, data, **how)
        assert info == e2b.WriteInfo(path.split("/")[-1], FileType.FILE, path)
        form = "text" if isinstance(data, str) else "bytes"
        assert box.files.read(given, form, gzip="gzip" in how) == data
    box.files.write("stream", io.BytesIO(blob), **how)
    assert b"".join(box.files.read("stream", "stream")) == blob


def test_many_files(box):
    names = ["many/z", "/tmp/many é/a;b\\c", "many/empty"]
    written = box.files.write_files([{"path": name, "data": name[:-10]} for name in names])
    assert [each.path for each in written] == [f"{HOME}/many/z", names[1], f"{HOME}/many/empty"]
    assert [box.files.read(name) for name in names] == [name[:-10] for name in names]
    with pytest.raises(InvalidArgumentException, match="same path"):
        box.files.write_files([{"path": "twice", "data": "1"}, {"path": "~/twice", "data": "2"}])
    assert box.files.read("twice") == "1"


@needs_root
def test_roots_rights_and_the_users_ownership(box, sh):
    def facts(path):
        info = box.files.get_info(path)
        return info.owner, info.group, info.permissions

    box.files.write("/etc/new/file", "x")
    assert facts("/etc/new") == ("user", "user", "drwxr-xr-x")
    assert facts("/etc/new/file") == ("user", "user", "-rw-r--r--")
    assert box.files.write("own/secret", "s", user="root").path == "/root/own/secret"
    assert facts("/root/own/secret") == ("root", "root", "-rw-r--r--")
    sh("sudo chmod 400 /root/own/secret; sudo chmod 700 /root/own")
    assert box.files.read("/root/own/secret") == "s"
    box.files.write("/root/own/secret", "t")
    assert facts("/root/own/secret") == ("user", "user", "-r--------")
    box.files.rename("/root/own/secret", "/opt/moved/secret")
    assert facts("/opt/moved") == ("user", "user", "drwxr-xr-x")
    box.files.remove("/root/own")
    assert box.files.make_dir("/root/own", user="root")
    assert facts("/root/own") == ("root", "root", "drwxr-xr-x")
    hosts = box.files.read("/etc/hosts") + "127.0.0.1 more\n"
    box.files.write("/etc/hosts", hosts)
    assert sh("cat /etc/hosts") == hosts


def test_failures(box):
    files = box.files
    files.write("f", "x")
    for error, call in [
        (FileNotFoundException, lambda: files.read("missing")),
        (FileNotFoundException, lambda: files.read("missing", "stream")),
        (FileNotFoundException, lambda: files.get_info("missing")),
        (FileNotFoundException, lambda: files.list("missing")),
        (FileNotFoundException, lambda: files.rename("missing", "g")),
        (InvalidArgumentException, lambda: files.read("/tmp")),
        (InvalidArgumentException, lambda: files.read("/dev/zero")),
        (InvalidArgumentException, lambda: files.write("/tmp", "x")),
        (InvalidArgumentException, lambda: files.write("f/below", "x")),
        (InvalidArgumentException, lambda: files.write("n" * 300, "x")),
        (InvalidArgumentException, lambda: files.list("f")),
        (InvalidArgumentException, lambda: files.make_dir("f")),
        (InvalidArgumentException, lambda: files.exists("~root/x")),
        (InvalidArgumentException, lambda: files.remove("/")),
        (e2b.AuthenticationException, lambda: files.read("f", user="nosuch")),
        (e2b.AuthenticationException, lambda: files.write("f", "y", user="nosuch")),
        (e2b.AuthenticationException, lambda: files.exists("f", user="nosuch")),
    ]:
        with pytest.raises(error):
            call()
    assert [files.exists(path) for path in ("f", "", "missing", "f/below")] == [1, 1, 0, 0]
    assert (files.remove("missing"), files.remove("f/below"), files.read("f")) == (None, None, "x")


def test_directories(box):
    files = box.files
    assert (files.make_dir("t/b/c"), files.make_dir("t/b/c/")) == (True, False)
    files.write_files([{"path": f"t/{name}", "data": "abc"} for name in ("b.txt", "b/c/d", ".a")])
    for depth, want in [(1, ".a b b.txt"), (2, ".a b b/c b.txt"), (999, ".a b b/c b/c/d b.txt")]:
        paths = [each.path for each in files.list("t/", depth=depth)]
        assert paths == [f"{HOME}/t/{name}" for name in want.split()]
    hidden, directory, _ = files.list("t")
    assert hidden == files.get_info("t/.a")
    assert (hidden.name, hidden.type, hidden.size, hidden.mode) == (".a", FileType.FILE, 3, 0o644)
    assert (hidden.symlink_target, hidden.metadata) == (None, None)
    assert abs(hidden.modified_time.timestamp() - time.time()) < 600
    assert (directory.type, directory.mode, directory.size > 0) == (FileType.DIR, 0o755, True)
    assert files.rename("t/.a", "t/b.txt").path == files.rename("t/b.txt", "t/b.txt").path
    assert files.rename("t", "u/v").type == FileType.DIR
    assert [each.name for each in files.list("u/v")] == ["b", "b.txt"]
    files.remove("u/v")
    assert files.list("u") == []


def test_symlinks_and_special_files(box, sh):
    box.files.write("/tmp/s/dir/file", "abc")
    sh("cd /tmp/s; ln -s dir d; ln -s d/file f; ln -s nowhere n; mkfifo p")
    listed = box.files.list("/tmp/s", depth=5)
    assert [(e.name, e.type, e.symlink_target, e.symlink_target_type) for e in listed] == [
        ("d", FileType.SYMLINK, "/tmp/s/dir", FileType.DIR),
        ("dir", FileType.DIR, None, None),
        ("file", FileType.FILE, None, None),
        ("f", FileType.SYMLINK, "/tmp/s/dir/file", FileType.FILE),
    ]
    assert (listed[3].mode, listed[3].permissions) == (0o644, "Lrwxrwxrwx")
    assert box.files.get_info("/tmp/s/n").symlink_target == "nowhere"
    assert [each.path for each in box.files.list("/tmp/s/d")] == ["/tmp/s/d/file"]
    box.files.write("/tmp/s/f", "through")
    box.files.remove("/tmp/s/d")
    assert box.files.read("/tmp/s/dir/file") == "through"
    assert box.files.read("/proc/version") == sh("cat /proc/version")


def test_metadata(box, sh):
    want = {"author": "a b", "empty": ""}
    assert box.files.write("m/a", "1", metadata={"Author": "a b", "empty": ""}).metadata == want
    assert box.files.rename("m/a", "m/b").metadata == box.files.list("m")[0].metadata == want
    path = f"{HOME}/m/b"
    for name in ("user.e2b.k", "user.o"):
        sh(f"""python3 -c 'import os; os.setxattr("{path}", "{name}", b"v")'""")
    assert box.files.get_info("m/b").metadata == {**want, "k": "v"}
    box.files.write("m/b", "2", metadata={"new": "1"}, gzip=True)
    assert box.files.get_info("m/b").metadata == {"new": "1"}
    sh(f"ln {path} {path}.link")
    assert box.files.write("m/b", "3").metadata is None
    assert sh(f"""python3 -c 'import os; print(os.listxattr("{path}.link"))'""") == "['user.o']\n"
    with pytest.raises(InvalidArgumentException, match="4096"):
        box.files.write("m/b", "4", metadata={"big": "x" * 4096})


class Watch:
    """Either kind of watch. `expect` takes the events that have come since it was last called."""

    def __init__(self, sdk, box, path, **options):
        self.seen, self.is_async = [], sdk.is_async
        callback = [self.seen.append] if sdk.is_async else []
        self.handle = box.files.watch_dir(path, *callback, **options)

    def expect(self, *want):
        if self.is_async:
            eventually(lambda: len(self.seen) >= len(want))
        else:
            self.seen += self.handle.get_new_events()
        taken = [self.seen.pop(0) for _ in list(self.seen)]
        assert tuple(f"{event.type.value} {event.name}" for event in taken) == want
        return taken


def test_watches(sdk, box, sh):
    box.files.write("w/old/file", "")
    flat, deep = Watch(sdk, box, "w"), Watch(sdk, box, "w/", recursive=True, include_entry=True)
    box.files.write("w/a", "abc")
    assert flat.expect("create a", "write a")[1].entry is None
    entry = deep.expect("create a", "write a")[1].entry
    assert (entry.path, entry.size) == (f"{HOME}/w/a", 3)
    box.files.make_dir("w/.git")
    deep.expect("create .git")
    box.files.write("w/old/file", "again")
    sh(f"cd {HOME}/w; chmod 600 a; mv a .git/b; rm .git/b")
    last = deep.expect("write old/file", "chmod a", "rename a", "create .git/b", "remove .git/b")
    assert last[-1].entry is None
    flat.expect("create .git", "chmod a", "rename a")
    deep.handle.stop()
    sh(f"cd {HOME}; rmdir w/.git; rm -r w")
    flat.expect("remove .git", "remove old", "remove .")
    flat.expect()
    flat.handle.stop()

    for error, path in [(FileNotFoundException, "w"), (InvalidArgumentException, "/etc/passwd")]:
        with pytest.raises(error):
            Watch(sdk, box, path)


def test_a_watcher_is_its_sandboxs_and_is_limited(e2b_server, plain):
    def call(box, method, **message):
        return envd(e2b_server, box, "POST", f"/filesystem.Filesystem/{method}", message)

    box = e2b.Sandbox.create()
    box.files.make_dir("/tmp/w")
    first = call(box, "CreateWatcher", path="/tmp/w").json()
    assert call(plain, "GetWatcherEvents", **first).json()["code"] == "not_found"
    shell(e2b_server, box, "cd /tmp/w; seq 3000 | xargs mkdir")
    for verb in ("pause", "resume"):
        assert native(e2b_server, box).request("POST", f"/{verb}").status == 200
    events = call(box, "GetWatcherEvents", **first).json()["events"]
    assert events == [{"name": str(n + 1), "type": "EVENT_TYPE_CREATE"} for n in range(3000)]
    assert len(box.files.list("/tmp/w")) == 3000  # in several batches
    assert [call(box, "CreateWatcher").status for _ in range(64)] == [200] * 63 + [429]
    assert [call(box, "RemoveWatcher", **first).status for _ in range(2)] == [200, 404]
    box.kill()


def test_signed_urls(e2b_server, box):
    body = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nsigned\r\n--b--'
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    up, down = box.upload_url("s é+.txt"), box.download_url("s é+.txt", "user", 100)
    assert fetch(e2b_server, up, "POST", body, form).json() == [
        {"name": "s é+.txt", "path": f"{HOME}/s é+.txt", "type": "file"}
    ]
    assert fetch(e2b_server, down).body == b"signed"
    assert fetch(e2b_server, box.download_url("s é+.txt", None, -10)).json() == {
        "code": 401,
        "message": "signature is already expired",
    }
    for wrong in (up, down.replace(".txt", ".md"), down.replace("=user", "=root"), "/files?path=a"):
        assert fetch(e2b_server, wrong).status == 401
    assert fetch(e2b_server, down, "POST", body, form).status == 401


def test_ranges(e2b_server, plain):
    plain.files.write("digits", "0123456789")
    for asked, status, content_range, body in [
        ("2-4", 206, "bytes 2-4/10", b"234"),
        ("0-0", 206, "bytes 0-0/10", b"0"),
        ("7-", 206, "bytes 7-9/10", b"789"),
        ("8-99", 206, "bytes 8-9/10", b"89"),
        ("-2", 206, "bytes 8-9/10", b"89"),
        ("-99", 206, "bytes 0-9/10", b"0123456789"),
        ("10-", 416, "bytes */10", None),
        ("-0", 416, "bytes */10", None),
        ("4-2", 200, None, b"0123456789"),
        ("0-1,3-4", 200, None, b"0123456789"),
    ]:
        got = fetch(e2b_server, plain.download_url("digits"), headers={"Range": f"bytes={asked}"})
        assert (got.status, got.headers["Content-Range"]) == (status, content_range), asked
        assert body is None or got.body == body


def test_a_bad_upload_changes_nothing(e2b_server, plain):
    plain.files.write("kept/file", "old")
    zipped = {**OCTETS, "Content-Encoding": "gzip"}
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    for status, words, headers, body in [
        (400, "Content-Type", {"Content-Type": "text/plain"}, b"x"),
        (400, "Content-Encoding", {**OCTETS, "Content-Encoding": "br"}, b"x"),
        (400, "not gzip", zipped, b"plain"),
        (400, "truncated", zipped, gzip.compress(b"new")[:-1]),
        (413, "limit", zipped, gzip.compress(bytes(5 << 20))),
        (400, "boundary", {"Content-Type": "multipart/form-data"}, b"x"),
        (400, "ends before", form, b"--b\r\nContent-Disposition: form-data; name=file\r\n\r\nnew"),
    ]:
        got = envd(e2b_server, plain, "POST", "/files", body, headers, path="kept/file")
        assert (got.status, got.json()["code"]) == (status, status), got
        assert words in got.json()["message"]
    assert envd(e2b_server, plain, "POST", "/files", b"x", OCTETS).status == 400
    assert plain.files.read("kept/file") == "old"
    eventually(lambda: [each.name for each in plain.files.list("kept")] == ["file"])


def test_metadata_lasts_through_edits_and_checkpoints(e2b_server, plain):
    own = native(e2b_server, plain)
    plain.files.write("/workspace/m", "a", metadata={"k": "v"})
    own.post("/tools/edit", path="m", old_text="a", new_text="b")
    saved = own.checkpoint()
    plain.files.write("/workspace/m", "b", metadata={"k": "other"})
    own.restore(saved)
    assert plain.files.get_info("/workspace/m").metadata == {"k": "v"}
    assert own.post("/tools/stat", path="m", details=True)["entry"]["xattrs"] == {"user.e2b.k": "v"}
    assert own.post("/tools/read", path="m")["content"] == "b"


def test_an_ordinary_users_server(start_server):
    small = {"instance_types": {"default": {"disk_mb": 8}}}
    with pointed_at(start_server(small, ordinary=True)) as server:
        box = e2b.Sandbox.create()
        for user in (None, "root"):
            assert box.files.write("d/a", "x", user=user, metadata={"k": "v"}).path == f"{HOME}/d/a"
            info = box.files.get_info("d/a")
            assert (info.owner, info.metadata) == ("user", {"k": "v"})
        with pytest.raises(e2b.AuthenticationException):
            box.files.read("d/a", user="nosuch")

        # Its overlay cannot rename a directory of a lower layer.
        own = native(server, box)
        own.restore(own.checkpoint())
        box.files.rename("d", "e")
        assert (box.files.exists("d"), box.files.get_info("e/a").metadata) == (False, {"k": "v"})

        def is_full():
            try:
                return not box.files.write("e/b", "x")
            except e2b.NotEnoughSpaceException:
                return True

        own.sh("head -c 12M /dev/zero >big")
        eventually(is_full)
        assert box.files.read("/proc/version").startswith("Linux")
        box.kill()


def test_javascript(e2b_server):
    run_node_tests(e2b_server, "e2b_files.mjs")
