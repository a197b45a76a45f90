"""Commands, terminals and the git helpers, through E2B's SDKs."""

import time

import e2b
import pytest

from e2b_support import hanging_up, run_node_tests
from harness import eventually, slow

# Waits for a file, so that a test decides when a command goes on.
GATE = "until [ -e {0} ]; do sleep 0.02; done; rm {0}"


def out(box, command, **options):
    return box.commands.run(command, **options).stdout


def is_alive(box, pid):
    return out(box, f"test -e /proc/{pid} && echo yes; true") == "yes\n"


def failure_of(handle):
    with pytest.raises(e2b.CommandExitException) as caught:
        handle.wait()
    return caught.value


def test_results(box):
    result = box.commands.run("echo out; echo é >&2; cat")
    assert vars(result) == {"stdout": "out\n", "stderr": "é\n", "exit_code": 0, "error": None}
    for command, code, error in [
        ("exit 3", 3, "exit status 3"),
        ("exit 137", 137, "exit status 137"),
        ("no-such-program", 127, "exit status 127"),
        ("kill -TERM $$", -1, "signal: terminated"),
    ]:
        failure = failure_of(box.commands.run(f"echo a; {command}", background=True))
        assert (failure.stdout, failure.exit_code, failure.error) == ("a\n", code, error)


def test_output_is_whole_and_in_order(box):
    pieces = []
    result = box.commands.run("seq -f '%g€' 300000 | tee /dev/stderr", on_stdout=pieces.append)
    assert "".join(pieces) == result.stderr == "".join(f"{n}€\n" for n in range(1, 300001))


def test_users_and_directories(box):
    who = "echo $(id -un) $USER $LOGNAME $HOME $PWD $(umask)"
    assert out(box, who) == "user user user /home/user /home/user 0022\n"
    assert out(box, who, user="root") == "root root root /root /root 0022\n"
    assert out(box, "mkdir -p sub; sudo whoami 2>&1") == "root\n"
    for cwd, want in {"/tmp": "/tmp", "~": "/home/user", "~/sub": "/home/user/sub"}.items():
        assert out(box, "pwd", cwd=cwd) == f"{want}\n"
    assert out(box, "pwd", cwd="sub") == "/home/user/sub\n"
    for cwd in ("/missing", "~root", "/etc/passwd"):
        with pytest.raises(e2b.InvalidArgumentException, match=cwd):
            box.commands.run("true", cwd=cwd)
    with pytest.raises(e2b.AuthenticationException, match="stranger"):
        box.commands.run("true", user="stranger")


def test_variables(sdk):
    with sdk.Sandbox.create(envs={"A": "box", "B": "box", "E2B_SANDBOX": "mine"}) as box:
        show = "echo $A $B $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID"
        assert out(box, show, envs={"B": "x y"}) == f"box x y mine {box.sandbox_id} base\n"
        assert out(box, "echo $B") == "box\n"


def test_list_and_kill(box):
    script = "setsid sleep 600 & echo $! >/tmp/child; wait"
    first = box.commands.run(script, background=True, envs={"A": "1"}, cwd="/tmp")
    second = box.commands.run("sleep 600", background=True)
    assert [vars(each) for each in box.commands.list()] == [
        {"pid": pid, "tag": None, "cmd": "/bin/bash", "args": ["-l", "-c", text], **rest}
        for pid, text, rest in [
            (first.pid, script, {"envs": {"A": "1"}, "cwd": "/tmp"}),
            (second.pid, "sleep 600", {"envs": {}, "cwd": None}),
        ]
    ]
    child = int(out(box, "until [ -s /tmp/child ]; do sleep 0.01; done; cat /tmp/child"))
    assert box.commands.kill(first.pid) is True
    assert [is_alive(box, pid) for pid in (first.pid, child, second.pid)] == [False, False, True]
    failure = failure_of(first)
    assert (failure.exit_code, failure.error) == (-1, "signal: killed")
    assert [second.kill(), second.kill(), box.commands.kill(1)] == [True, False, False]
    assert box.commands.list() == []


def test_stdin(sdk, box):
    cat = box.commands.run("cat", background=True, stdin=True)
    box.commands.send_stdin(cat.pid, "é\n")
    cat.send_stdin("")
    cat.send_stdin(b"\0")
    if sdk.is_async:
        with box.commands.stream_input(cat.pid) as stream:
            stream.send("a")
            stream.send(b"b" * 100_000)
    else:
        box.commands.stream_input(cat.pid, ["a", b"b" * 100_000])
    cat.close_stdin()
    assert cat.wait().stdout == "é\n\0a" + "b" * 100_000

    deaf = box.commands.run("sleep 600", background=True)
    box.commands.close_stdin(deaf.pid)
    with pytest.raises(e2b.SandboxException, match="stdin not enabled or closed"):
        deaf.send_stdin("x")
    deaf.kill()
    for call in (lambda pid: box.commands.send_stdin(pid, "x"), box.commands.close_stdin):
        with pytest.raises(e2b.NotFoundException):
            call(deaf.pid)


def test_followers(box):
    first = box.commands.run("read a; echo $a; exit 4", background=True, stdin=True, timeout=0)
    followers = [first, box.commands.connect(first.pid), box.commands.connect(first.pid, timeout=0)]
    first.send_stdin("all\n")
    assert [(end.stdout, end.exit_code) for end in map(failure_of, followers)] == [("all\n", 4)] * 3
    late = failure_of(box.commands.connect(first.pid))
    assert (late.stdout, late.exit_code) == ("", 4)
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(999999)


def test_deadlines(box):
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 600", timeout=0.1)
    left = box.commands.run("trap '' TERM; sleep 600", background=True, timeout=3)
    left.disconnect()
    kept = box.commands.run("sleep 600", background=True, timeout=0)
    with pytest.raises(e2b.TimeoutException):
        box.commands.connect(kept.pid, timeout=0.1).wait()
    daemon = int(out(box, "sleep 600 >/dev/null 2>&1 & echo $!"))
    eventually(lambda: [each.pid for each in box.commands.list()] == [kept.pid])
    assert [is_alive(box, pid) for pid in (left.pid, daemon)] == [False, True]
    assert kept.kill()


def test_what_came_while_nobody_listened_arrives(e2b_server, box):
    script = f"{GATE.format('go')}; echo late; echo too >&2; exit 5"
    with hanging_up(e2b_server, box.sandbox_id):
        handle = box.commands.run(script, background=True, timeout=0)
        handle.disconnect()
    box.commands.run("touch go")
    eventually(lambda: box.commands.list() == [])
    failure = failure_of(box.commands.connect(handle.pid))
    assert (failure.stdout, failure.stderr, failure.exit_code) == ("late\n", "too\n", 5)


@slow
def test_reconnecting_after_130_seconds(e2b_server):
    box = e2b.Sandbox.create(timeout=600)
    script = "sleep {0}; echo after {0}; exit 7"
    handles = {n: box.commands.run(script.format(n), background=True, timeout=0) for n in (5, 133)}
    for handle in handles.values():
        handle.disconnect()
    time.sleep(130)
    for seconds, handle in handles.items():
        failure = failure_of(box.commands.connect(handle.pid))
        assert (failure.stdout, failure.exit_code) == (f"after {seconds}\n", 7)


def test_killing_the_sandbox_is_no_exit(sdk):
    box = sdk.Sandbox.create()
    handle = box.commands.run("sleep 600", background=True)
    box.kill()
    with pytest.raises(e2b.TimeoutException, match="killed"):
        handle.wait()


def test_a_pause_cuts_streams_and_keeps_processes(sdk):
    with sdk.Sandbox.create() as box:
        cat = box.commands.run("cat", background=True, stdin=True)
        box.pause()
        with pytest.raises(e2b.TimeoutException):
            cat.wait()
        box.connect()
        box.commands.send_stdin(cat.pid, "still here")
        box.commands.close_stdin(cat.pid)
        assert box.commands.connect(cat.pid).wait().stdout == "still here"


def test_terminals(sdk, box):
    seen = []
    hear = {"on_data": seen.append} if sdk.is_async else {}
    first = box.pty.create(e2b.PtySize(rows=20, cols=70), envs={"A": "x y"}, cwd="/tmp", **hear)
    box.pty.send_stdin(first.pid, b'echo "[$A $PWD $TERM $(stty size)]" >size\n')
    assert out(box, "until [ -s size ]; do sleep 0.01; done; cat size", cwd="/tmp") == (
        "[x y /tmp xterm-256color 20 70]\n"
    )
    with pytest.raises(e2b.InvalidArgumentException, match="Ctrl"):
        box.commands.close_stdin(first.pid)
    first.disconnect()
    box.pty.resize(first.pid, e2b.PtySize(rows=30, cols=100))
    again = box.pty.connect(first.pid, **hear)
    keys = b'echo "[$(stty size </dev/tty)]"; exit\n'
    if sdk.is_async:
        with box.pty.stream_input(first.pid) as stream:
            stream.send(keys)
        result = again.wait()
    else:
        box.pty.stream_input(first.pid, [keys])
        result = again.wait(on_pty=seen.append)
    assert result.exit_code == 0
    assert b"[30 100]\r\n" in b"".join(seen)
    assert b"user@sandbox:/tmp$ " in b"".join(seen) or not sdk.is_async  # only it heard the start

    other = box.pty.create(e2b.PtySize(rows=24, cols=80), timeout=0, **hear)
    assert [box.pty.kill(other.pid), box.pty.kill(other.pid)] == [True, False]
    assert failure_of(other).exit_code == -1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_git(box):
    git, url = box.git, "git://127.0.0.1:9418/origin.git"
    git.init("/tmp/origin.git", bare=True, initial_branch="main")
    daemon = box.commands.run(
        "git daemon --verbose --export-all --enable=receive-pack --listen=127.0.0.1"
        " --base-path=/tmp 2>/tmp/log",
        background=True,
    )
    box.commands.run("until grep -qs Ready /tmp/log; do sleep 0.01; done")
    git.configure_user("Ann", "ann@example.com")
    git.init("a", initial_branch="main")
    git.set_config("x.y", "z", scope="local", path="a")
    assert (git.get_config("x.y", scope="local", path="a"), git.get_config("x.y")) == ("z", None)
    box.commands.run("echo 1 >a/f")
    assert [(each.name, each.status) for each in git.status("a").file_status] == [
        ("f", "untracked")
    ]
    git.add("a")
    git.commit("a", "one")
    git.remote_add("a", "origin", url, fetch=True)
    assert (git.remote_get("a", "origin"), git.remote_get("a", "none")) == (url, None)
    with pytest.raises(e2b.GitUpstreamException):
        git.pull("a")
    git.push("a", remote="origin", branch="main")
    git.clone(url, "b", branch="main", depth=1)
    box.commands.run("echo 2 >a/f")
    git.add("a", files=["f"])
    git.commit("a", "two", author_name="Bo", author_email="bo@example.com")
    assert (git.status("a").upstream, git.status("a").ahead) == ("origin/main", 1)
    git.push("a")
    git.pull("b")
    assert out(box, "git log --format=%an:%s; echo 3 >f", cwd="b") == "Bo:two\nAnn:one\n"
    git.restore("b", ["f"])
    assert git.status("b").is_clean
    git.create_branch("b", "side")
    git.reset("b", mode="hard", target="HEAD~")
    assert out(box, "cat b/f") == "1\n"
    assert vars(git.branches("b")) == {"branches": ["main", "side"], "current_branch": "side"}
    git.checkout_branch("b", "main")
    git.delete_branch("b", "side")
    assert git.branches("b").branches == ["main"]
    git.dangerously_authenticate("ann", "pw", host="git.example")
    assert out(box, "cat .git-credentials") == "https://ann:pw@git.example\n"
    assert daemon.kill()


GUARDED_SERVER = """
import http.server as h
class Guarded(h.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == "Basic YW5uOnB3":
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()
server = h.HTTPServer(("127.0.0.1", 8000), Guarded)
open("ready", "w")
server.serve_forever()
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_git_with_a_password(box):
    url = "http://127.0.0.1:8000/guarded/.git"
    box.git.init("/tmp/guarded")
    box.git.commit("/tmp/guarded", "one", author_name="A", author_email="a@b", allow_empty=True)
    server = box.commands.run(
        'git -C guarded update-server-info; python3 -c "$CODE"',
        background=True,
        cwd="/tmp",
        envs={"CODE": GUARDED_SERVER},
    )
    box.commands.run(GATE.format("/tmp/ready"))
    with pytest.raises(e2b.GitAuthException):
        box.git.clone(url, "c")
    box.git.clone(url, "c", username="ann", password="pw")
    assert (out(box, "git -C c log --format=%s"), box.git.remote_get("c", "origin")) == (
        "one\n",
        url,
    )
    assert server.kill()


def test_javascript(e2b_server):
    run_node_tests(e2b_server, "e2b_commands.mjs")
