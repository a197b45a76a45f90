"""Starting and stopping the server, and the beginning and end of sandboxes."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import WAIT, Sandbox


def test_key_is_generated_once_and_kept_private(start_server):
    server = start_server()
    key, path = server.key, server.data_dir / "api-key"
    assert re.fullmatch("e2b_[0-9a-f]{40}", key)
    assert path.stat().st_mode & 0o777 == 0o600
    assert server.process.stdout.readline().decode() == f"bothy: the API key is in {path}\n"

    path.chmod(0o644)
    path.write_text(f"{key}\r\n")
    assert server.restart().create()
    assert server.key == key
    assert path.stat().st_mode & 0o777 == 0o600
    assert key not in server.log


def test_key_from_the_environment_leaves_no_trace(start_server):
    server = start_server(env={"BOTHY_API_KEY": "chosen-key"})
    assert "chosen-key" not in server.create().exec("env").text
    assert not (server.data_dir / "api-key").exists()
    environ = Path(f"/proc/{server.process.pid}/environ")
    assert not os.access(environ, os.R_OK) or b"chosen-key" not in environ.read_bytes()


def test_empty_key_file_stops_the_start(bothy, start_server):
    server = start_server()
    assert server.stop() == 0
    (server.data_dir / "api-key").write_text("\n")
    done = bothy("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
    assert (done.returncode, done.stdout) == (1, "")
    assert "api-key" in done.stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_stop_is_clean_and_keeps_files(start_server, how):
    server = start_server()
    sandbox = server.create()
    sandbox.write("kept", "still here")
    with socket.create_connection(("127.0.0.1", server.port)):
        assert server.stop(how) == 0
    server.start()
    assert sandbox.read("kept") == b"still here"


def test_second_server_is_refused(server, bothy):
    done = bothy("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
    assert (done.returncode, done.stdout) == (1, "")
    assert "another" in done.stderr
    assert server.request("GET", "/health").status == 200


def test_port_in_use(server, bothy):
    done = bothy("serve", "--listen", f"127.0.0.1:{server.port}", "--data-dir", "data")
    assert done.returncode == 1
    assert f"127.0.0.1:{server.port}: Address already in use" in done.stderr


def test_ipv6_and_the_default_data_directory(ordinary_bothy):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6 loopback")
    with ordinary_bothy.popen("serve", "--listen", "[::1]:0", stdout=subprocess.PIPE) as process:
        try:
            line = process.stdout.readline().decode()
            port = re.fullmatch(r"bothy: listening on http://\[::1\]:(\d+)\n", line)[1]
            socket.create_connection(("::1", int(port))).close()
            assert (ordinary_bothy.home / ".local/share/bothy/api-key").exists()
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["--lsten", "x"], {}, "--lsten"),
        (["--listen"], {}, "--listen"),
        (["--listen", "8787"], {}, "127.0.0.1:8787"),
        (["extra"], {}, "extra"),
        (["--config", "missing.yaml"], {}, "missing.yaml"),
        (["--config", "typo.yaml"], {}, 'typo.yaml:2: unknown key "idle_secs"'),
        ([], {"BOTHY_CONFIG": "typo.yaml"}, "typo.yaml:2"),
        ([], {"BOTHY_API_KEY": "two words"}, "BOTHY_API_KEY"),
    ],
)
def test_bad_input_exits_2_and_touches_nothing(bothy, args, env, message):
    (bothy.home / "typo.yaml").write_text("max_instances: 4\nidle_secs: 5\n")
    listen = [] if "--listen" in args else ["--listen", "127.0.0.1:0"]
    done = bothy("serve", "--data-dir", "data", *listen, *args, env=env)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not (bothy.home / "data").exists()


def test_dead_jail_ends_the_server(start_server):
    server = start_server()
    children = subprocess.check_output(["pgrep", "-P", str(server.process.pid), "bothy-jail"])
    os.kill(int(children), signal.SIGKILL)
    server.process.wait(WAIT)
    assert server.stop() == 1
    assert "bothy-jail" in server.log


def test_life_of_a_sandbox(server):
    sandbox = server.create(exposedPorts=[8080], timeoutMs=1000)
    assert re.fullmatch("[a-z2-7]{26}", sandbox.id)
    assert sandbox.request("GET", "/running").json() == {"running": True}
    sandbox.delete()
    sandbox.delete()
    assert sandbox.request("GET", "/running").json() == {"running": False}
    assert sandbox.request("GET", "/file/workspace/a").status == 404


@pytest.mark.parametrize("body", [b"{", [], {"ephemeral": "yes"}])
def test_create_refuses_a_bad_body(server, body):
    response = server.request("POST", "/v1/sandbox", body)
    assert (response.status, response.json()["code"]) == (400, "invalid_request")


def test_only_a_write_or_a_command_starts_an_unknown_id(server):
    written, ran = Sandbox(server, "written"), Sandbox(server, "ran")
    server.sandboxes |= {written.id, ran.id}
    assert ran.request("GET", "/file/workspace/a").status == 404
    assert ran.request("POST", "/processes/p/stdin", b"x").status == 404
    assert ran.request("POST", "/exec", {"argv": []}).status == 400
    assert ran.request("GET", "/running").json() == {"running": False}

    written.write("a", "1")
    assert ran.sh("ls; echo 2 > b").text == ""
    assert (written.exec("cat", "a").text, ran.read("b")) == ("1", b"2\n")
    written.delete()
    ran.delete()
    assert ran.request("GET", "/running").json() == {"running": False}


def test_no_capacity_is_503(start_server):
    server = start_server({"max_instances": 1})
    busy = server.create()
    with server.stream("POST", f"{busy.path}/exec", {"argv": ["sleep", "60"]}):
        response = server.request("POST", "/v1/sandbox/another/exec", {"argv": ["true"]})
    server.sandboxes.add("another")
    assert (response.status, response.json()["code"]) == (503, "capacity_exceeded")
    assert int(response.headers["Retry-After"]) > 0
