"""Commands, and the stream that reports them."""

import random
import time

import pytest

from harness import IS_ROOT, collect, events, eventually

MIB = 1 << 20


def start(sandbox, script, **fields):
    body = {"argv": ["bash", "-c", script], **fields}
    return sandbox.server.stream("POST", f"{sandbox.path}/exec", body)


def test_wire_format(sandbox):
    response = sandbox.request("POST", "/exec", {"argv": ["printf", "hi"], "cwd": None})
    assert response.headers["Content-Type"] == "text/event-stream"
    assert response.headers["Cache-Control"] == "no-cache"
    assert response.body == b'event: stdout\ndata: aGk=\n\nevent: exit\ndata: {"exit_code":0}\n\n'


def test_outputs_and_status(sandbox):
    result = sandbox.sh("echo out; echo err >&2; cat; exit 7")
    assert (result.stdout, result.stderr, result.exit) == (b"out\n", b"err\n", {"exit_code": 7})


def test_arguments_stay_text(sandbox):
    words = ["", "a b", "$HOME", "`id`", "'\"\\", "é\n*"]
    assert sandbox.exec("printf", "%s|", *words).text == "|".join(words) + "|"


def test_missing_program(sandbox):
    result = sandbox.exec("no-such-program")
    assert result.exit == {"exit_code": 127}
    assert b"no-such-program" in result.stderr


def test_env_cwd_and_stdin(sandbox):
    sandbox.write("sub/a", "")
    result = sandbox.sh('echo "$A$B"; pwd; cat', env={"A": "x=y", "B": ""}, cwd="sub", stdin="é\0!")
    assert result.text == "x=y\n/workspace/sub\né\0!"
    assert sandbox.sh('echo "$A"; pwd -P').text == "\n/workspace\n"


@pytest.mark.parametrize(
    ("fields", "status", "named"),
    [
        ({"argv": None}, 400, "argv"),
        ({"argv": "ls"}, 400, "argv"),
        ({"argv": ["ls", 1]}, 400, "argv[1]"),
        ({"argv": ["a\0b"]}, 400, "argv[0]"),
        ({"env": ["A=b"]}, 400, "env"),
        ({"env": {"A": 1}}, 400, "env.A"),
        ({"env": {"A": "\0"}}, 400, "env.A"),
        ({"env": {"A=": "b"}}, 400, "env"),
        ({"timeout_ms": "5"}, 400, "timeout_ms"),
        ({"timeout_ms": -1}, 400, "timeout_ms"),
        ({"timeout_ms": 1e300}, 400, "timeout_ms"),
        ({"stdin": 1}, 400, "stdin"),
        ({"keep_stdin": 1}, 400, "keep_stdin"),
        ({"kill_on_close": "true"}, 400, "kill_on_close"),
        ({"user": "a\0"}, 400, "user"),
        ({"user": "stranger"}, 400, "stranger"),
        ({"cwd": "absent"}, 400, "absent"),
        ({"cwd": "../tmp"}, 403, "cwd"),
    ],
)
def test_bad_field_is_named(sandbox, fields, status, named):
    response = sandbox.request("POST", "/exec", {"argv": ["true"], **fields})
    assert (response.status, response.json()["code"]) == (status, "invalid_request")
    assert named in response.json()["error"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b'"ls"', b"[" * 100_000], ids=range(5))
def test_bad_json(sandbox, body):
    assert sandbox.request("POST", "/exec", body).status == 400


def test_bytes_pass_unchanged(sandbox):
    data = random.Random(1).randbytes(3 * MIB) + b"\xf0\x9f"
    sandbox.write("data", data)
    result = sandbox.sh("cat data; cat data >&2")
    assert (result.stdout == data, result.stderr == data) == (True, True)


def test_no_event_ends_inside_a_character(sandbox):
    text = "aé€😀" * 3
    sandbox.write("text", text)
    result = sandbox.sh("for i in {0..29}; do dd if=text bs=1 skip=$i count=1 status=none; done")
    assert "".join(data.decode() for name, data in result.events if name == "stdout") == text


def test_timeout(sandbox):
    result = sandbox.sh("echo begun; sleep 60", timeout_ms=1499.5)
    assert result.exit == {"exit_code": 124, "reason": "timeout"}
    assert (result.stdout, result.stderr) == (b"begun\n", b"Command timed out after 1500ms\n")


def test_signal_is_told_from_a_status(sandbox):
    killed = sandbox.sh("kill -SEGV $$")
    assert killed.exit == {"exit_code": 139, "reason": "signal", "signal": "SIGSEGV"}
    assert sandbox.sh("exit 139").exit == {"exit_code": 139}


def test_out_of_memory(start_server):
    server = start_server({"instance_types": {"default": {"memory_mb": 32}}})
    result = server.create().exec("dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1")
    if result.code == 0 and not IS_ROOT:
        pytest.skip("this user has no memory cgroup")
    assert result.exit == {"exit_code": 137, "reason": "oom"}
    assert b"out of memory" in result.stderr


def test_delete_under_a_command_is_an_error_event(sandbox):
    with start(sandbox, "sleep 60") as response:
        sandbox.delete()
        result = collect(response)
    assert (result.exit, result.error["code"]) == (None, "exec_transport_error")


def test_stdin_is_fed_while_output_streams(sandbox):
    with start(sandbox, "cat", keep_stdin=True) as response:
        route = f"/processes/{response.headers['Process-Id']}/stdin"
        stream = events(response)
        assert sandbox.request("POST", route, b"one").json() == {"ok": True}
        assert next(stream) == ("stdout", b"one")
        assert sandbox.request("POST", route + "?close=maybe").status == 400
        assert sandbox.request("POST", route + "?close=true", iter([b"two"])).status == 200
        assert list(stream) == [("stdout", b"two"), ("exit", {"exit_code": 0})]
    assert sandbox.request("POST", route, b"late").status in (404, 409)


def test_only_kill_on_close_ends_a_command_whose_client_left(sandbox):
    def running():
        return sandbox.sh("pgrep -ax sleep | cut -d' ' -f3").text.split()

    with start(sandbox, "sleep 61"), start(sandbox, "setsid sleep 62 & wait", kill_on_close=True):
        eventually(lambda: sorted(running()) == ["61", "62"])
    eventually(lambda: running() == ["61"], timeout=10)  # sooner than a keep-alive would tell


def test_slow_reader_slows_the_command(start_server):
    server = start_server()
    sandbox = server.create()
    before = server.peak_memory()
    with start(sandbox, "head -c 64M /dev/zero; touch finished") as response:
        time.sleep(1)
        assert sandbox.exec("ls").text == ""
        assert sum(len(data) for name, data in events(response) if name == "stdout") == 64 * MIB
    assert sandbox.exec("ls").text == "finished\n"
    assert server.peak_memory() - before < 32 * MIB
