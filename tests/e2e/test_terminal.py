"""The terminal's WebSocket."""

import hashlib
import secrets
import shlex

import pytest

import host
from harness import eventually
from terminals import Terminal


def unique_seconds():
    return f"600.{secrets.randbelow(10**12)}"


def running(seconds):
    return host.processes_with(f"sleep\0{seconds}")


def test_a_person_gets_a_real_terminal(sandbox):
    with Terminal(sandbox, cols=101, rows=31) as terminal:
        assert (terminal.messages, terminal.replay) == ([{"type": "ready"}], b"")
        terminal.expect("user@sandbox:/workspace$ ")
        terminal.type("echo $TERM $(stty size) $(stat -c %U $(tty))\r")
        terminal.expect("xterm-256color 31 101 user")
        terminal.control(type="resize", cols=50, rows=10)
        terminal.control(type="unknown")
        terminal.type("stty size; sh -c 'echo go$((1+1)); exec sleep 600'\r")
        terminal.expect("10 50")
        terminal.expect("go2")
        terminal.type("\x03")
        terminal.type("echo status $?; exit 7\r")
        assert terminal.finish() == {"type": "exit", "code": 7}
        assert b"status 130" in terminal.output
        assert terminal.close_code == 1000


@pytest.mark.parametrize("first", ["echo one\n", "sh -c 'echo one'\r", "sh -c 'echo one' | cat\n"])
def test_a_shell_outlives_a_persons_first_line(sandbox, first):
    with Terminal(sandbox) as terminal:
        terminal.type(first)
        terminal.expect("one\r\n")
        terminal.type("echo still$((1+1))\n")
        terminal.expect("still2")


def test_a_typed_command_is_run_and_ends_the_terminal(sandbox):
    kept = unique_seconds()
    script = f"sleep {kept} >/dev/null 2>&1 &\necho '\tit'\"'\"'s {'x' * 9000}!'; read a; exit $a"
    with Terminal(sandbox) as terminal:
        terminal.type(shlex.join(["sh", "-lc", script]) + "\n")
        terminal.expect("!\r\n")
        terminal.type("3\n")
        assert terminal.finish() == {"type": "exit", "code": 3}
    assert terminal.output.endswith(f"\tit's {'x' * 9000}!\r\n3\r\n".encode())
    assert running(kept)


def test_all_output_comes_before_the_exit_and_no_input_is_lost(sandbox):
    with Terminal(sandbox) as terminal:
        terminal.type("sh -c 'stty raw; seq 400000; head -c 1000000 | sha1sum; kill -9 $$'\n")
        terminal.until(lambda: b"\n400000\n" in terminal.output[-200:])
        text = secrets.token_hex(500000)
        terminal.type(text)
        assert terminal.finish()["code"] == 137
    assert b"".join(b"%d\n" % n for n in range(1, 400001)) in terminal.output
    assert hashlib.sha1(text.encode()).hexdigest().encode() in terminal.output


def test_a_terminal_without_a_session_belongs_to_its_connection(sandbox):
    job, stubborn, detached = unique_seconds(), unique_seconds(), unique_seconds()
    with Terminal(sandbox) as first, Terminal(sandbox) as second:
        first.type(
            f"A=mine; sleep {job} & setsid sleep {detached}; (trap '' HUP; sleep {stubborn})\r"
        )
        eventually(lambda: running(stubborn) and running(detached))
        second.type("echo [$A]\r")
        second.expect("[]")
    eventually(lambda: not running(job) and not running(stubborn))
    eventually(lambda: sandbox.request("GET", "/processes").json() == {"processes": []})
    assert running(detached)


def test_a_sessions_terminal_is_shared_replayed_and_outlives_the_server(start_server):
    server = start_server()
    box = server.create()
    box.request("POST", "/session", {"id": "s", "cwd": "/tmp", "env": {"A": "x y"}})
    with Terminal(box, session="s") as first:
        first.type('seq 100000; B=kept; echo "[$A]" $PWD\r')
        first.expect("[x y] /tmp")
        with Terminal(box, {"Session-Id": "s"}, session="ignored") as second:
            assert b"[x y] /tmp" in second.replay
            assert len(second.replay) == 256 * 1024
            second.type("echo both$((1+1))\r")
            first.expect("both2")
            second.expect("both2")
    server.kill()
    server.start()
    with Terminal(box, session="s") as third:
        assert b"both2" in third.replay
        third.type("echo [$B]\r")
        third.expect("[kept]")
        assert box.request("DELETE", "/session/s").status == 200
        assert third.finish()["type"] == "exit"
    with Terminal(box, session="s") as fresh:
        assert fresh.replay == b""


def test_a_stalled_viewer_does_not_stall_another(sandbox):
    with Terminal(sandbox, session="s"), Terminal(sandbox, session="s") as reader:
        # Until its buffers are full the other may be the faster, so only the second round counts.
        for size in (30000000, 5000000):
            reader.output.clear()
            reader.type(f"head -c {size} /dev/zero; echo end$((1+1))\r")
            reader.until(lambda: b"end2" in reader.output[-200:])
        assert reader.output.count(0) == size


def test_bad_requests_and_frames(sandbox):
    assert sandbox.request("GET", "/pty").status == 400
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    for query in ("cols=wide", "rows=0", "cols=70000", "session=a..b"):
        assert sandbox.request("GET", f"/pty?{query}", headers=upgrade).status == 400, query

    with Terminal(sandbox) as terminal:
        terminal.socket.send("{")
        terminal.control(type="resize", cols=0, rows=1)
        terminal.type("echo open$((1+1))\r")
        terminal.expect("open2")
        assert [message["type"] for message in terminal.messages] == ["ready", "error", "error"]

    with Terminal(sandbox, shell="no-such-shell") as terminal:
        assert "no-such-shell" in terminal.finish()["message"]
        assert terminal.close_code == 1011


def test_deleting_the_sandbox_is_an_error_not_an_exit(server):
    box = server.create()
    with Terminal(box) as terminal:
        box.delete()
        assert terminal.finish() == {"type": "error", "message": "the sandbox was deleted"}
