"""The command line, against private and shared servers."""

import contextlib
import os
import pty
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import WAIT, check_sanitizers

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(params=["private", "shared"])
def env(request):
    """The environment that selects each kind of server."""
    return request.getfixturevalue("server").client_env if request.param == "shared" else {}


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes():
                found.append(path.parent.name)
    return found


def eventually(condition):
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def marker():
    """An argument for sleep that no other process has."""
    return f"300.{random.SystemRandom().randrange(10**12)}"


def test_version_and_help(bothy):
    assert bothy("--version").stdout.startswith("bothy 0.")
    overview = bothy("--help")
    assert overview.returncode == 0
    for command in ("run", "serve", "doctor"):
        assert f"\n  {command} " in overview.stdout
        done = bothy(command, "--help")
        assert done.returncode == 0
        assert f"Examples:\n  bothy {command}" in done.stdout
        assert bothy("help", command).stdout == done.stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Usage: bothy"),
        (["docter"], "did you mean doctor?"),
        (["--verison"], "did you mean --version?"),
        (["frobnicate"], "unknown command frobnicate\n"),
        (["serve", "--lsiten=:1"], "did you mean --listen?"),
        (["doctor", "now"], "unexpected argument now"),
        (["run"], "run needs -- CMD"),
        (["run", "--time", "1", "true"], "did you mean --timeout?"),
        (["run", "--dir"], "--dir needs a value"),
        (["run", "--dir", "--", "true"], "--dir needs a value"),
        (["run", "--dir=.", "--dir=.", "true"], "given twice"),
        (["run", "--dir", "missing", "true"], "missing: No such file"),
        (["run", "echo", os.fsdecode(b"\xff")], "word 2 of the command is not UTF-8"),
        *[
            (["run", "--timeout", bad, "true"], "--timeout takes seconds")
            for bad in ("0", "-1", "1s", "nan", "1.2.3", "99999999999")
        ],
    ],
)
def test_bad_usage(bothy, args, message):
    done = bothy(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_output_and_status_pass_through(bothy, env):
    done = bothy("run", "--", "sh", "-c", "echo out; echo err >&2; exit 7", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (7, "out\n", "err\n")


def test_arguments_stay_text(bothy, server):
    words = ["a b", "$HOME", "'\"", "", "--help", "é\n"]
    done = bothy("run", "printf", "[%s]", *words, env=server.client_env)
    assert done.stdout == "".join(f"[{word}]" for word in words)


def test_missing_program(bothy, server):
    done = bothy("run", "no-such-program", env=server.client_env)
    assert done.returncode == 127
    assert "no-such-program" in done.stderr


def test_large_binary_input_comes_back(bothy, env):
    data = random.Random(1).randbytes(40 << 20)
    done = bothy("run", "cat", input=data, text=False, env=env)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == data


@pytest.mark.parametrize("script", ["head -c 3 | wc -c", "exec <&-; sleep 0.2; echo 3"])
def test_endless_input_that_the_command_stops_reading(bothy, env, script):
    with open("/dev/zero", "rb") as zeros:
        done = bothy("run", "sh", "-c", script, stdin=zeros, env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n", "")


def test_input_is_a_conversation(bothy, server):
    with bothy.popen("run", "cat", env=server.client_env, bufsize=0, **PIPES) as process:
        for pause in (0, 0, 0.4):
            time.sleep(pause)
            process.stdin.write(b"line\n")
            assert process.stdout.readline() == b"line\n"
        assert process.communicate(timeout=WAIT) == (b"", b"")
    assert process.returncode == 0


def test_closed_input_is_empty(bothy, server):
    done = bothy("run", "wc", "-c", env=server.client_env, preexec_fn=lambda: os.close(0))
    assert (done.returncode, done.stdout) == (0, "0\n")


def test_silent_terminal_holds_nothing_up(bothy, server):
    master, terminal = pty.openpty()
    with open(master), open(terminal):
        done = bothy("run", "echo", "hi", stdin=terminal, env=server.client_env)
    assert (done.returncode, done.stdout) == (0, "hi\n")


def test_unreadable_input_is_a_failure(bothy, server):
    directory = os.open(bothy.home, os.O_RDONLY)
    done = bothy("run", "cat", stdin=directory, env=server.client_env)
    os.close(directory)
    assert done.returncode == 125
    assert "Is a directory" in done.stderr


def test_unwritable_output_is_a_failure(bothy, server):
    with open("/dev/full", "wb") as full:
        done = bothy("run", "echo", "hi", stdout=full, env=server.client_env)
    assert done.returncode == 125
    assert "No space left" in done.stderr


def test_dir_is_copied(bothy, env, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / os.fsdecode(b"\xff name")).write_text("bytes\n")
    (tmp_path / "link").symlink_to("tool")
    (tmp_path / "tool").write_text("#!/bin/sh\npwd; cat *name; ls -d */; rm tool; touch new\n")
    (tmp_path / "tool").chmod(0o755)
    os.mkfifo(tmp_path / "fifo")
    before = sorted(tmp_path.iterdir())
    done = bothy("run", "--dir", tmp_path, "./link", env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "/workspace\nbytes\nempty/\n", "")
    assert sorted(tmp_path.iterdir()) == before


def test_dir_leaves_out_the_private_server(bothy):
    done = bothy("run", "--dir", bothy.home, "find")
    assert (done.returncode, done.stdout) == (0, ".\n./tmp\n")


def test_unreadable_file_stops_the_run(ordinary_bothy):
    work = ordinary_bothy.home / "work"
    work.mkdir()
    (work / "secret").touch(mode=0)
    done = ordinary_bothy("run", "--dir", work, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "secret: Permission denied" in done.stderr


def test_timeout(bothy, env):
    done = bothy("run", "--timeout", "0.2", "sleep", "60", env=env)
    assert done.returncode == 124
    assert done.stderr.count("timed out") == 1


def test_signal_is_named(bothy, server):
    done = bothy("run", "sh", "-c", "kill -USR1 $$", env=server.client_env)
    assert done.returncode == 128 + signal.SIGUSR1
    assert done.stderr.count("SIGUSR1") == 1


def test_ordinary_user(ordinary_bothy):
    work = ordinary_bothy.home / "work"
    work.mkdir()
    (work / "a").write_text("file\n")
    done = ordinary_bothy("run", "--dir", work, "sh", "-c", "cat a - >b; cat b", input="input\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "file\ninput\n", "")
    assert not list(ordinary_bothy.tmp.iterdir())


def test_private_server_leaves_nothing(bothy):
    mark = marker()
    assert bothy("run", "sh", "-c", f"sleep {mark} >/dev/null 2>&1 &").returncode == 0
    assert not list(bothy.tmp.iterdir())
    assert not processes_with(mark)
    assert not processes_with(str(bothy.tmp))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_interruption_removes_the_sandbox(bothy, env, how):
    mark = marker()
    # In a session of its own, the sleep can be ended only with the sandbox.
    script = f"setsid sleep {mark} >/dev/null 2>&1 & yes"
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with bothy.popen("run", "sh", "-c", script, env=env, **default, **PIPES) as process:
        assert process.stdout.readline() == b"y\n"
        if how == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(how)
        assert process.wait(WAIT) == -how
        assert process.stderr.read() == b""
    assert not list(bothy.tmp.iterdir())
    assert not processes_with(mark)


def test_private_server_cleans_up_after_a_kill(bothy):
    mark = marker()
    with bothy.popen("run", "sh", "-c", f"echo up; sleep {mark}", **PIPES) as process:
        assert process.stdout.readline() == b"up\n"
        process.kill()
        check_sanitizers(process.stderr.read().decode())
    eventually(lambda: not list(bothy.tmp.iterdir()) and not processes_with(mark))


def test_lost_server_is_a_failure(bothy, start_server):
    server = start_server()
    command = ("run", "sh", "-c", "echo up; sleep 60")
    with bothy.popen(*command, env=server.client_env, **PIPES) as process:
        assert process.stdout.readline() == b"up\n"
        server.kill()
        assert process.wait(WAIT) == 125
        assert b"exit status was lost" in process.stderr.read()
    server.start()  # which removes the sandbox that was left


def test_unusable_temporary_directory(bothy):
    done = bothy("run", "true", env={"TMPDIR": bothy.home / "missing"})
    assert done.returncode == 125
    assert "missing: No such file" in done.stderr


def test_key_comes_from_the_data_directory(bothy, server):
    done = bothy("run", "true", env={"BOTHY_URL": server.url, "BOTHY_DATA_DIR": server.data_dir})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("key", [None, "wrong"])
def test_missing_or_wrong_key(bothy, server, key):
    env = {"BOTHY_URL": server.url, "BOTHY_API_KEY": key, "BOTHY_DATA_DIR": bothy.tmp}
    done = bothy("run", "true", env=env)
    assert done.returncode == 125
    assert "BOTHY_API_KEY" in done.stderr


@pytest.mark.parametrize("account", ["bothy", "ordinary_bothy"])
def test_doctor(request, account):
    bothy = request.getfixturevalue(account)
    done = bothy("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    for word in (
        "seccomp",
        "ok       nftables",
        "python3",
        "ran a command",
        "Sandboxes work here.",
    ):
        assert word in done.stdout
    assert not list(bothy.tmp.iterdir())


def test_doctor_fails_when_no_sandbox_can_start(bothy):
    done = bothy("doctor", env={"TMPDIR": bothy.home / "missing"})
    assert done.returncode == 1
    assert "do not work here" in done.stdout
