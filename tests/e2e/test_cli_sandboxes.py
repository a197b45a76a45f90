"""The commands that work with lasting sandboxes."""

import contextlib
import fcntl
import functools
import http.server
import io
import json
import os
import select
import signal
import struct
import subprocess
import tarfile
import termios
import threading

import pytest

import imaging
from harness import WAIT, eventually, needs_root
from scripted import Scripted


@pytest.fixture
def cli(bothy, server):
    return functools.partial(bothy, env=server.client_env)


def test_create_list_and_delete(bothy, start_server):
    server = start_server()
    cli = functools.partial(bothy, env={**server.client_env, "MINE": "passed"})
    made = cli("create", "--name=a", "--env=MINE", "--env=B=x=y", "--metadata=k=&", "--idle=77")
    a, b = made.stdout.strip(), json.loads(cli("create", "--json").stdout)["id"]
    server.sandboxes.update((a, b))
    assert server.get("/v1/sandbox/a")["idle_s"] == 77
    assert cli("exec", "a", "printenv", "MINE", "B").stdout == "passed\nx=y\n"
    table = [line.split()[:2] for line in cli("ls").stdout.splitlines()]
    assert table == [["ID", "NAME"], [b, "-"], [a, "a"]]
    found = json.loads(cli("ls", "--metadata", "k=&", "--json").stdout)["sandboxes"]
    assert [each["id"] for each in found] == [a]
    for args in ("exec typo true", "cp . typo:", "ps typo", "logs typo p", "rm a typo"):
        done = cli(*args.split())
        assert done.returncode in (1, 125)
        assert "there is no sandbox typo" in done.stderr
    strict = {"Bothy-Lazy-Start": "false"}
    answer = server.request("POST", "/v1/sandbox/typo/exec", {"argv": ["true"]}, headers=strict)
    assert answer.status == 404
    assert cli("rm", "--all").stdout.split() == [b, a]


def test_errors(bothy):
    for args in ("ls --jsno", "rm", "create --idle=x", "exec a", "cp a b", "shell a", "lss"):
        done = bothy(*args.split(), "--json", env={"BOTHY_API_KEY": "k", "BOTHY_URL": "bad"})
        assert (done.returncode, json.loads(done.stdout)["code"]) == (2, "usage")
    with http.server.HTTPServer(("127.0.0.1", 0), None, bind_and_activate=False) as closed:
        closed.server_bind()
        env = {"BOTHY_URL": f"http://127.0.0.1:{closed.server_port}", "BOTHY_API_KEY": "k"}
        assert "start a server with `bothy serve`" in bothy("ls", env=env).stderr


@pytest.mark.parametrize("command", ["key", "image"])
@pytest.mark.parametrize("action", ["ls", "list"])
def test_a_failure_is_json_if_asked(bothy, server, command, action):
    done = bothy(command, action, "--json", env={**server.client_env, "BOTHY_API_KEY": "wrong"})
    assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "failed")


@pytest.fixture
def models():
    with Scripted() as scripted:
        yield scripted


def test_run_and_agents_take_an_image_a_type_and_variables(bothy, models, start_server):
    server = start_server({"instance_types": {"small": {"memory_mb": 64}}}, env=models.env)
    env = {**server.client_env, "MINE": "passed"}
    cli = functools.partial(bothy, env=env)
    imaging.imported(server, "tiny", imaging.tar(*imaging.busybox()))
    flags = ["--image", "tiny", "--type", "small", "--env", "MINE", "--env", "B=x=y"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    script = "echo $MINE $B; read -r line"
    with bothy.popen("run", *flags, "sh", "-c", script, env=env, **pipes) as run:
        assert run.stdout.readline() == b"passed x=y\n"
        (listed,) = server.get("/v1/sandbox")["sandboxes"]
        assert (listed["image"], listed["instance_type"]) == ("tiny", "small")
        run.communicate(b"\n", timeout=WAIT)
    assert run.returncode == 0

    for flag in ("--image", "--type"):
        refused = cli("run", flag, "nothing", "true")
        assert (refused.returncode, "nothing" in refused.stderr) == (2, True), refused
    made = json.loads(cli("agent", "create", "--model", "openai/a", "--json", *flags).stdout)
    assert made["spec"]["sandbox"]["instance_type"] == "small"
    assert "nothing" in cli("build", "An app", "--model", "openai/a", "--type", "nothing").stderr


def test_exec(cli, sandbox):
    done = cli("exec", sandbox.id, "--env=A=1", "--", "sh", "-c", "cat; echo $A; exit 3", input="i")
    assert (done.returncode, done.stdout) == (3, "i1\n")
    assert cli("exec", sandbox.id, "--timeout=0.1", "sleep", "600").returncode == 124
    cli("exec", sandbox.id, "--session=s", "cd", "/tmp")
    done = cli("exec", "--json", "--session=s", sandbox.id, "pwd")
    assert json.loads(done.stdout) == {"exit_code": 0, "stdout": "/tmp\n", "stderr": ""}


def test_background_processes(cli, sandbox):
    script = "echo out; echo err >&2; sleep 600 # \x1b[2J\x9b"
    assert cli("exec", sandbox.id, "--detach", "--id=p", "sh", "-c", script).stdout == "p\n"
    eventually(lambda: cli("logs", sandbox.id, "p").stderr == "err\n")
    assert "# ?[2J?" in cli("ps", sandbox.id).stdout
    assert json.loads(cli("kill", sandbox.id, "p", "--json").stdout)["status"] == "killed"
    done = cli("logs", sandbox.id, "p", "--follow")
    assert (done.returncode, done.stdout, done.stderr) == (143, "out\n", "err\n")


def test_copying(cli, bothy, sandbox):
    (bothy.home / "d/empty").mkdir(parents=True)
    (bothy.home / "d/f").write_bytes(b"\xff\0")
    (bothy.home / "d/f").chmod(0o751)
    (bothy.home / "d").chmod(0o750)
    box = sandbox.id
    for pair in (f"d {box}:", f"d/f {box}:/tmp/g", f"{box}:d e", f"{box}:/tmp/g e/empty"):
        done = cli("cp", *pair.split())
        assert done.returncode == 0, done.stderr
    assert sandbox.exec("stat", "-c%a", "d", "d/f", "/tmp/g").text == "750\n751\n751\n"
    copies = {p.name: p.stat().st_mode & 0o777 for p in (bothy.home / "e").rglob("[!e]*")}
    assert copies == {"f": 0o751, "g": 0o751}
    assert (bothy.home / "e/empty/g").read_bytes() == b"\xff\0"
    assert cli("cp", f"{box}:missing", "x").returncode == 1
    assert cli("cp", "d/f", f"{box}:/etc").returncode == 1


@contextlib.contextmanager
def mock(answers):
    """Answers each request with the first value whose key is in its path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            body = next(value for key, value in answers.items() if key in self.path)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + body)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {"BOTHY_URL": f"http://127.0.0.1:{server.server_port}", "BOTHY_API_KEY": "k"}
        server.shutdown()


def test_every_page_is_listed(bothy):
    last, first = {"sandboxes": [{"id": "b"}]}, {"sandboxes": [{"id": "a"}], "next_cursor": "c"}
    with mock({"cursor=c": last, "": first}) as env:
        assert bothy("ls", "--json", env=env).stdout == '{"sandboxes":[{"id":"a"},{"id":"b"}]}\n'


@pytest.mark.parametrize(
    ("kind", "names", "length"),
    [
        ("file", ["other"], None),
        ("file", ["f", "other"], None),
        ("file", ["f"], 2000),
        ("directory", ["f"], 2000),
        ("directory", ["../other"], None),
        ("directory", ["link", "link/other"], None),
    ],
)
def test_a_bad_archive_leaves_no_file(bothy, kind, names, length):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            if name == "link":
                member.type, member.linkname = tarfile.SYMTYPE, ".."
            else:
                member.size = 4000
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    answers = {"/persist": data.getvalue()[:length], "": {"id": "a", "entry": {"type": kind}}}
    with mock(answers) as env:
        assert bothy("cp", "a:f", "tmp", env=env).returncode == 1
    assert [files for _, _, files in os.walk(bothy.home) if files] == []


@pytest.mark.parametrize(("ending", "status"), [(b"exit 7\r", 7), (b"~.", 0), (None, -15)])
def test_shell(bothy, server, sandbox, ending, status):
    def expect(keys, text):
        os.write(ours, keys)
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], WAIT)[0], seen
            seen += os.read(ours, 4096)

    def resize(size):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))

    ours, theirs = os.openpty()
    resize((30, 100))
    modes = termios.tcgetattr(theirs)
    shell = bothy.popen("shell", sandbox.id, env=server.client_env, stdin=theirs, stdout=theirs)
    try:
        eventually(lambda: termios.tcgetattr(theirs) != modes)
        expect(b"stty size\r", b"30 100")
        resize((40, 120))
        shell.send_signal(signal.SIGWINCH)
        expect(b"stty size\r", b"40 120")
        if ending:
            os.write(ours, ending)
        else:
            shell.terminate()
        assert shell.wait(WAIT) == status
        assert termios.tcgetattr(theirs) == modes
    finally:
        shell.kill()
        os.close(ours)
        os.close(theirs)


def test_the_local_key_needs_a_plainly_loopback_url(bothy, server):
    for host, status in (("127.0.0.1", 0), ("127.1", 1)):  # the same server, spelt two ways
        env = {"BOTHY_URL": f"http://{host}:{server.port}", "BOTHY_DATA_DIR": server.data_dir}
        done = bothy("ls", env=env)
        assert (done.returncode, "only to loopback" in done.stderr) == (status, bool(status))


def test_an_interrupted_copy_leaves_no_half_file(bothy, server, sandbox):
    def interrupt(source, destination, has_begun):
        with bothy.popen("cp", source, destination, env=server.client_env) as copy:
            eventually(has_begun)
            copy.terminate()
        assert copy.returncode == -signal.SIGTERM

    sandbox.exec("truncate", "-s2G", "/tmp/big")
    interrupt(f"{sandbox.id}:/tmp/big", "tmp", lambda: any(bothy.tmp.rglob("big")))
    assert list(bothy.tmp.iterdir()) == []

    with (bothy.home / "big").open("wb") as big:
        big.truncate(2 << 30)
    interrupt("big", f"{sandbox.id}:", lambda: sandbox.exec("ls", "-A").text)
    eventually(lambda: not sandbox.exec("ls", "-A").text, timeout=10)


@needs_root
def test_copying_as_another_user(cli, bothy, sandbox):
    (bothy.home / "f").write_text("hi")
    assert cli("cp", "--user=root", "f", f"{sandbox.id}:/etc").returncode == 0
    assert cli("exec", "--user=root", sandbox.id, "sh", "-c", "id -u; cat /etc/f").stdout == "0\nhi"
