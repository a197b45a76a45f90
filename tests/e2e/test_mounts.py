"""Buckets on SeaweedFS, read and written through mounts."""

import contextlib
import hashlib
import os
import signal
import socket
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

import host
from harness import Server, eventually
from seaweed import READER, WRITER, Seaweed

pytestmark = pytest.mark.heavy

SECRETS = [*WRITER.values(), *READER.values()]


def settings(**binding):
    shared = {
        "endpoint": Seaweed.private_endpoint,
        "bucket": Seaweed.bucket,
        "prefix": "/shared",
        "access_key_id": WRITER["accessKeyId"],
        "secret_access_key": WRITER["secretAccessKey"],
    }
    return {"buckets": {"shared": {**shared, **binding}}}


@pytest.fixture(scope="module")
def server(s3):
    with contextlib.closing(Server(settings(tenants=["default", "friend"]))) as own:
        yield own.start()
        assert drivers(own) == []
        assert not [secret for secret in SECRETS if secret in own.log]


def body(path="/mnt/b", **options):
    options = {"endpoint": Seaweed.endpoint, "credentials": WRITER, **options}
    return {"bucket": Seaweed.bucket, "mountPath": path, "options": options}


def mount(sandbox, path="/mnt/b", **options):
    assert sandbox.post("/mount", **body(path, **options)) == {"ok": True}


def refusal(response):
    return response.status, response.json()["code"], response.json()["error"]


def states(sandbox):
    listed = sandbox.server.get(f"{sandbox.path}/mounts")["mounts"]
    return [(each["mountPath"], each["state"]) for each in listed]


def drivers(server):
    """The pids of this server's s3fs programs."""
    home = host.cgroup_homes(server)[0].name.encode()
    ours = {pid for pid, text in host.each_process("cgroup") if home in text}
    return [pid for pid, name in host.each_process("comm") if name == b"s3fs\n" and pid in ours]


def test_files_go_both_ways(sandbox, s3):
    s3.write("both/in/a b+c%~é.txt", b"from outside")
    s3.write("both-beside", b"private")
    mount(sandbox, "/workspace/new/b", prefix="/both")
    assert sandbox.read("new/b/in/a b+c%~é.txt") == b"from outside"
    script = """set -e; touch new/mine; cd new/b
        echo one > x; echo two >> x; mkdir d; mv x 'd/y &z'
        echo gone > g; rm g; head -c 30M /dev/urandom > big; sudo ls; sha256sum < big"""
    *names, digest, _ = sandbox.sh(script).text.split()
    assert names == ["big", "d", "in"]
    assert [s3.read(f"both/{key}") for key in ("d/y &z", "x", "g")] == [b"one\ntwo\n", None, None]
    assert hashlib.sha256(s3.read("both/big")).hexdigest() == digest
    assert sandbox.server.get(f"{sandbox.path}/mounts")["mounts"] == [
        {
            "mountPath": "/workspace/new/b",
            "binding": None,
            "bucket": s3.bucket,
            "endpoint": s3.endpoint,
            "prefix": "/both",
            "readOnly": False,
            "state": "mounted",
            "error": None,
        }
    ]
    assert sandbox.sh("mv new 'moved on'").code == 0
    sandbox.post("/unmount", mountPath="/workspace/new/b/")
    assert sandbox.sh("ls moved*; grep fuse /proc/mounts").stdout == b"mine\n"
    assert (states(sandbox), drivers(sandbox.server)) == ([], [])


def test_keys_stay_out_and_checkpoints_and_forks_have_no_mount(sandbox, server, s3):
    s3.write("kept/object", b"contents of the object")
    mount(sandbox, prefix="/kept/")
    seen = sandbox.sh("cat /mnt/b/object /proc/*/{environ,cmdline,mountinfo}; env").stdout
    assert b"contents of the object" in seen
    [driver] = drivers(server)
    seen += b"".join(Path(f"/proc/{driver}/{name}").read_bytes() for name in ("cmdline", "environ"))
    status = Path(f"/proc/{driver}/status").read_text()
    assert "CapEff:\t0000000000000000" in status
    assert "Seccomp:\t2" in status
    assert os.readlink(f"/proc/{driver}/ns/net") != os.readlink("/proc/thread-self/ns/net")
    seen += repr([server.get("/v1/audit"), server.get(sandbox.path)]).encode()
    assert not [secret for secret in SECRETS if secret.encode() in seen]

    fork = sandbox.fork()
    assert (fork.sh("ls -A /mnt/b").text, states(fork)) == ("", [])
    fork.delete()
    sandbox.restore(sandbox.checkpoint())
    assert sandbox.sh("cat /mnt/b/object").text == "contents of the object"


def test_read_only_and_a_mount_in_use(sandbox, s3):
    s3.write("fixed/a", b"old")
    mount(sandbox, prefix="/fixed", readOnly=True, s3fsOptions=["retries=1", "nocopyapi"])
    done = sandbox.sh("cat /mnt/b/a; sudo tee /mnt/b/a </dev/null")
    assert (done.stdout, s3.read("fixed/a")) == (b"old", b"old")
    assert b"Read-only file system" in done.stderr
    assert "something else is mounted" in refusal(sandbox.request("POST", "/mount", body()))[2]

    assert sandbox.sh("cd /mnt/b; sleep 600 &>/dev/null &").code == 0
    status, code, why = refusal(sandbox.request("POST", "/unmount", {"mountPath": "/mnt/b"}))
    assert (status, code, "force" in why) == (502, "unmount_error", True)
    sandbox.post("/unmount", mountPath="/mnt/b", force=True)
    assert refusal(sandbox.request("POST", "/unmount", {"mountPath": "/mnt/b"}))[1] == code


@pytest.mark.concurrent
def test_credentials_are_renewed_under_an_open_file(sandbox, s3):
    mount(sandbox, prefix="/renewed")
    before = drivers(sandbox.server)
    # Only builtins: a child would close the file, and the bucket's answer to that ends "failing".
    script = "mkfifo go; exec 3>/mnt/b/late; : >open; read <go; echo hi >&3"
    sandbox.post("/processes", argv=["bash", "-c", script + "; exec 3>&-; touch shut"])
    eventually(lambda: sandbox.sh("test -e open").code == 0)
    mount(sandbox, prefix="/renewed", credentials=READER)
    assert sandbox.sh("mkdir /mnt/b/d").code == 1
    eventually(lambda: states(sandbox) == [("/mnt/b", "failing")])  # noted after it is answered
    mount(sandbox, prefix="/renewed")
    assert sandbox.sh("echo >go; until [ -e shut ]; do sleep .02; done").code == 0
    assert (s3.read("renewed/late"), drivers(sandbox.server)) == (b"hi\n", before)


class Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen = self.headers
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<ListBucketResult></ListBucketResult>" if "pail" in self.path else b"Hi")

    def log_message(self, *_):
        pass


def test_a_session_token_is_signed_and_a_public_bucket_needs_no_keys(sandbox, world):
    with world.http(Empty) as far:
        mount(
            sandbox,
            endpoint=far.url,
            region="north-9",
            credentials=WRITER | {"sessionToken": "t/="},
        )
        assert far.seen["x-amz-security-token"] == "t/="
        assert "/north-9/s3/" in far.seen["Authorization"]
        assert "x-amz-security-token," in far.seen["Authorization"]
        mount(sandbox, endpoint=far.url, credentials=None)
        assert "Authorization" not in far.seen
        response = sandbox.request("POST", "/mount", body("/x", endpoint=far.url) | {"bucket": "x"})
        assert "as an S3 server" in refusal(response)[2]


REFUSED = [
    (body("relative"), 400, "absolute"),
    (body("/a/.."), 400, "absolute"),
    (body("/" + "a/" * 600), 400, "1023"),
    (body("/proc/sys"), 400, "a mount already"),
    (body("/workspace/link/x"), 400, "symbolic link"),
    (body("/etc/passwd"), 502, "Not a directory"),
    (body() | {"options": None}, 400, "options"),
    (body() | {"binding": "shared"}, 400, "binding takes no"),
    (body() | {"bucket": "a/../b"}, 400, "bucket must"),
    (body() | {"bucket": "absent"}, 502, "NoSuchBucket"),
    (body(endpoint=None), 400, "either"),
    (body(endpoint="file:///etc"), 400, "endpoint"),
    (body(endpoint="http://user:word@s3.example"), 400, "endpoint"),
    (body(endpoint=Seaweed.private_endpoint), 502, "network.private"),
    (body(endpoint=Seaweed.endpoint[:-1]), 502, "refused"),
    (body(prefix=1), 400, "prefix"),
    (body(prefix="/a/../b"), 400, "prefix"),
    (body(readOnly="yes"), 400, "readOnly"),
    (body(credentials={}), 400, "credentials"),
    (body(credentials=WRITER | {"sessionToken": "a\r\nb"}), 400, "credentials"),
    (body(credentials=WRITER | {"secretAccessKey": "wrong"}), 502, "SignatureDoesNotMatch"),
    (body(s3fsOptions=["passwd_file=/etc/passwd"]), 400, '"passwd_file" is not allowed'),
    (body(s3fsOptions=["retries=1,url=x"]), 400, "not allowed"),
    (body(s3fsOptions=["multipart_size=1"]), 502, "at least 5 MB"),
]


def test_refusals_name_the_cause_and_leave_nothing(sandbox):
    assert sandbox.sh("ln -s /tmp link").code == 0
    for request, status, words in REFUSED:
        got = refusal(sandbox.request("POST", "/mount", request))
        assert got[:2] == (status, "mount_error" if status == 502 else "invalid_request"), got
        assert words in got[2], got
    assert (states(sandbox), drivers(sandbox.server)) == ([], [])
    assert sandbox.sh("grep fuse /proc/mounts; ls /mnt").stdout == b""


def test_bindings_are_for_their_tenants(server, s3):
    request = {"binding": "shared", "mountPath": "/b", "options": {"prefix": "/sub"}}
    friend, stranger = (server.tenant(name).create() for name in ("friend", "stranger"))
    assert 'no "shared"' in refusal(stranger.request("POST", "/mount", request))[2]
    friend.post("/mount", **request)
    assert friend.sh("echo hi > /b/a").code == 0
    assert s3.read("shared/sub/a") == b"hi\n"
    assert s3.private_endpoint not in str(friend.server.get(f"{friend.path}/mounts"))
    friend.delete()
    stranger.delete()


def test_only_the_operator_learns_where_a_binding_fails(start_server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        server = start_server(settings=settings(endpoint=f"http://{place}"))
        request = {"binding": "shared", "mountPath": "/b", "options": {}}
        message = refusal(server.create().request("POST", "/mount", request))[2]
    assert "the bucket's server" in message
    assert "127.0.0.1" not in message
    assert place in server.log


def test_a_stalled_bucket_holds_nothing_up(server, s3):
    sandbox = server.create()
    mount(sandbox, prefix="/stalled")
    with s3.stalled():
        assert (
            sandbox.sh(
                "cat /mnt/b/x &>/dev/null & until grep -q request /proc/$!/wchan; do :; done"
            ).code
            == 0
        )
        sandbox.checkpoint()
        sandbox.post("/pause")
        assert sandbox.sh("pgrep cat").code == 0
        sandbox.post("/sleep", force=True)
        assert (states(sandbox), drivers(server)) == ([("/mnt/b", "asleep")], [])
        assert (
            sandbox.sh(
                "cat /mnt/b/x &>/dev/null & until grep -q request /proc/$!/wchan; do :; done"
            ).code
            == 0
        )
        sandbox.delete()
    assert drivers(server) == []


def test_a_command_that_starts_in_a_stalled_bucket_holds_up_no_other(server, s3):
    sandbox = server.create()
    mount(sandbox, "/workspace/b", prefix="/slow")
    assert sandbox.request("POST", "/exec", {"argv": ["true"], "cwd": "none"}).status == 400
    assert sandbox.exec("pwd", cwd="b").text == "/workspace/b\n"
    with s3.stalled():
        sandbox.post("/processes", argv=["/workspace/b/program"])
        with server.stream(
            "POST", f"{sandbox.path}/exec", {"argv": ["true"], "cwd": "b/x"}
        ) as late:
            assert (late.status, sandbox.exec("echo", "free").text) == (200, "free\n")
        sandbox.delete()


def test_a_dead_driver_is_reported_and_replaced(sandbox, s3):
    mount(sandbox, prefix="/dead")
    os.kill(drivers(sandbox.server)[0], signal.SIGKILL)
    eventually(lambda: states(sandbox) == [("/mnt/b", "failed")])
    assert b"not connected" in sandbox.sh("echo lost > /mnt/b/a").stderr
    mount(sandbox, prefix="/dead")
    assert sandbox.sh("echo found > /mnt/b/a").code == 0
    assert s3.read("dead/a") == b"found\n"


def test_mounts_come_back_after_a_crash_or_say_why_not(start_server, s3):
    server = start_server(settings())
    sandbox = server.create()
    mount(sandbox, prefix="/crash")
    sandbox.post("/mount", binding="shared", mountPath="/shared", options={})
    assert sandbox.sh("echo kept > /mnt/b/a; sleep 600 &>/dev/null &").code == 0
    pids = drivers(server)
    assert len(pids) == 2
    server.kill()
    eventually(lambda: not any(map(host.is_alive, pids)))
    eventually(lambda: not any((server.data_dir / "jail/spares").iterdir()))
    server.settings = {}
    server.start()
    assert (
        sandbox.sh("pgrep -c sleep; cat /mnt/b/a; grep -c fuse /proc/mounts").text == "1\nkept\n2\n"
    )
    assert sandbox.sh("touch /shared/a").code == 1
    _, gone = server.get(f"{sandbox.path}/mounts")["mounts"]
    assert (gone["state"], 'no "shared"' in gone["error"]) == ("failed", True)


def test_an_ordinary_users_server_mounts_or_says_what_to_change(start_server, s3):
    sandbox = start_server(ordinary=True).create()
    response = sandbox.request("POST", "/mount", body())
    if Path("/dev/fuse").stat().st_mode & 0o006 == 0o006:
        assert sandbox.sh("cat /mnt/b/first").text == "1"
    else:
        status, code, why = refusal(response)
        assert (status, code, "chmod 666 /dev/fuse" in why) == (502, "mount_error", True), why


def test_the_command_line(sandbox, server, bothy, s3):
    env = server.client_env | {
        "AWS_ACCESS_KEY_ID": READER["accessKeyId"],
        "AWS_SECRET_ACCESS_KEY": READER["secretAccessKey"],
        "AWS_SESSION_TOKEN": None,
    }
    for args in (
        ["--endpoint", s3.endpoint, "--read-only", sandbox.id, s3.bucket, "/a"],
        ["--prefix", "/cli", sandbox.id, "shared", "/b"],
    ):
        done = bothy("mount", *args, env=env)
        assert (done.returncode, done.stderr) == (0, "")
    assert sandbox.sh("ls /a/first").code == 0
    assert [
        line.split() for line in bothy("mount", sandbox.id, env=env).stdout.splitlines()[1:]
    ] == [
        ["/a", s3.bucket, "-", "-", "yes", "mounted", "-"],
        ["/b", "-", "shared", "/cli", "no", "mounted", "-"],
    ]
    assert bothy("unmount", sandbox.id, "/a", env=env).returncode == 0
    assert states(sandbox) == [("/b", "mounted")]
    assert "ok       bucket mounts: /usr/" in bothy("doctor").stdout
