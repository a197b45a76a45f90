"""Waits that end within minutes, at their real length. See limiting.py."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time

import agenting
import host
import imaging
import previewing
from edges_repair import task
from edges_traffic import ASK
from harness import BUILD, PROGRAMS, Account, Server, collect, eventually
from limiting import PATIENCE, Section
from lying import frame, impostor
from scripted import Gate, Reply, call
from world import PUBLIC

wait = Section("HTTP").wait


def head(at, line, *headers):
    lines = [line + " HTTP/1.1", "Host: h", f"Authorization: Bearer {at.user.key}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def trickle(connection):
    """Sends a byte now and then, until the other side has closed."""
    with contextlib.suppress(OSError):
        while True:
            connection.sendall(b"a")
            time.sleep(0.2)


@wait("Time for a request's head", "20 s")
def _(at):
    with at.connect(PATIENCE) as connection:
        yield
        connection.sendall(b"GET /health HTTP/1.1\r\nA: ")
        threading.Thread(target=trickle, args=[connection], daemon=True).start()
        assert connection.recv(12) == b"HTTP/1.1 408"


@wait("Silence inside a request's body", "60 s")
def _(at):
    at.box.write("a", "kept")
    with at.connect(PATIENCE) as connection:
        yield
        connection.sendall(
            head(at, f"PUT {at.box.path}/file/workspace/a", "Content-Length: 9") + b"a"
        )
        assert connection.recv(12) == b"HTTP/1.1 408"
    assert at.box.read("a") == b"kept"


@wait("A client that does not read", "60 s")
def _(at):
    at.box.write("a", "x" * (2 << 20))
    body = b'{"path": "a", "max_bytes": 2097152}'
    request = head(at, f"POST {at.box.path}/tools/read", f"Content-Length: {len(body)}") + body
    with at.connect(PATIENCE) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        yield
        connection.sendall(request * 16)  # more than the kernel will hold of the answers
        trickle(connection)


@wait("Silence between requests", "120 s")
def _(at):
    with at.connect(PATIENCE) as connection:
        yield
        connection.sendall(head(at, "GET /health"))
        assert previewing.read_all(connection).endswith(b'{"ok":true}')


@wait("Sending a body that was refused", "10 s")
def _(at):
    with at.connect(PATIENCE) as connection:
        yield
        connection.sendall(head(at, "POST /v1/sandbox", "Content-Length: 99999999"))
        assert connection.recv(12) == b"HTTP/1.1 413"
        trickle(connection)


@Section("Images").wait("A ready check", "60 s")
def _(at):
    imaging.imported(at.user, "never", imaging.tar(*imaging.busybox()), ready="sleep 600")
    yield
    assert at.request("POST", "/v1/sandbox", {"image": "never"}, timeout=PATIENCE).status == 502


@Section("Templates").wait("A ready command", "300 s")
def _(at):
    build = "/templates/t/builds/" + at.post("/v3/templates", name="t").json()["buildID"]
    yield
    at.post(f"/v2{build}", fromTemplate="base", startCmd="sleep 600", readyCmd="sleep 600")
    while (status := at.user.get(f"{build}/status")["status"]) in ("waiting", "building"):
        time.sleep(1)
    assert status == "error"


@Section("Tools").wait("`timeout_ms` for git", "2 min")
def _(at):
    at.run("git init -q . && cd .git/hooks && echo 'sleep 600' > pre-commit && chmod +x pre-commit")
    yield
    body = {"message": "m", "allow_empty": True}
    assert at.box.request("POST", "/git/commit", body, timeout=PATIENCE).status == 504


@Section("Code interpreter").wait("A kernel's start; its answer to an interrupt", "5 s")
def _(at):
    at.box.post("/code", code="import signal, time; kept = signal.signal(2, signal.SIG_IGN)")
    yield
    deaf = "signal.pthread_sigmask(signal.SIG_BLOCK, [2]); time.sleep(600)"
    assert at.box.post("/code", code=deaf, timeout_ms=500)["error"]
    assert at.box.post("/code", code="kept")["error"]["name"] == "NameError"


@Section("Previews").wait("The wait for a port to accept", "5 s")
def _(at):
    full = """import socket, time
listener = socket.create_server(("127.0.0.1", 8000), backlog=0)
queued = socket.create_connection(("127.0.0.1", 8000))
print("full", flush=True), time.sleep(600)"""
    process = at.box.post("/processes", argv=["python3", "-c", full])["id"]
    at.box.post(f"/processes/{process}/wait", log="full")
    visitor = previewing.Visitor(at.user, at.box.post("/ports", port=8000))
    yield
    assert visitor.request().status == 504


@Section("Inside a sandbox").wait("A sandbox that does not answer", "60 s")
def _(at):
    at.run("true")
    os.kill(host.awake(at.operator)[at.box.id], signal.SIGSTOP)
    yield
    assert at.box.request("GET", "/processes", timeout=PATIENCE).status == 502


@Section("Inside a sandbox").wait("The reason of a sandbox that stops taking input", "1 s")
def _(at):
    def deaf(connection):
        connection.shutdown(socket.SHUT_RD)
        connection.sendall(frame("OK"))
        done.wait(PATIENCE)

    done = threading.Event()
    at.run("true")
    with impostor(at.box, WRITE_FILE=deaf):
        yield
        status = at.box.request("PUT", "/file/workspace/a", b"a").status
        done.set()
    assert status == 502


@Section("Previews").wait("Connections to a port that are kept between requests", "1 s")
def _(at):
    once = """import socket
listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
connection = listener.accept()[0]
connection.recv(9999), connection.sendall(b"HTTP/1.1 204 Done\\r\\n\\r\\n")
print("closed", connection.recv(1))"""
    process = at.box.post("/processes", argv=["python3", "-Sc", once])["id"]
    at.box.post(f"/processes/{process}/wait", log="listening")
    visitor = previewing.Visitor(at.user, at.box.post("/ports", port=8000))
    yield
    assert visitor.request().status == 204
    at.box.post(f"/processes/{process}/wait", log="closed b''")


@Section("Header rules").wait("A TLS handshake with the sandbox", "20 s")
def _(at):
    at.world.name("ruled.test", PUBLIC)
    rules = {"ruled.test": {"headers": {"A": "secret"}}}
    at.box.request("PUT", "/header-rules", {"header_rules": rules})
    yield
    stall = {"command": "cat < /dev/tcp/ruled.test/443"}
    with at.user.stream("POST", f"{at.box.path}/exec", stall, timeout=PATIENCE) as response:
        assert collect(response).exit
    eventually(lambda: "no TLS handshake" in str(at.user.get("/v1/audit")))


wait = Section("Command line").wait


@wait("Connecting to an address; each step of the TLS handshake", "10 s")
def _(at):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        yield
        url = f"https://127.0.0.1:{mute.getsockname()[1]}"
        assert at.bothy("image", "list", env={"BOTHY_URL": url}).returncode == 1


@wait("A silent server", "120 s")
def _(at):
    yield
    env = {"BOTHY_URL": f"{at.upstream.url}/silent"}
    assert at.bothy("image", "list", env=env, timeout=PATIENCE).returncode == 1


@contextlib.contextmanager
def account_with_server(script):
    """Its bothyd is that script, and the real one is bothyd.real."""
    with contextlib.closing(Account()) as account:
        account.programs = account.home
        for name in PROGRAMS:
            shutil.copy(BUILD / name, account.home)
        (account.home / "bothyd").rename(account.home / "bothyd.real")
        (account.home / "bothyd").write_text(f"#!/bin/sh\n{script}\n")
        (account.home / "bothyd").chmod(0o755)
        yield account


@wait("Starting a private server", "30 s")
def _(at):
    with account_with_server("exec sleep 90") as account:
        yield
        assert "private server: timed out" in account("run", "--", "true").stderr


@wait("Waiting for a private server to clean up", "60 s")
def _(at):
    lingering = '"$0.real" "$@"; echo $$ > "$0.pid"; exec sleep 90 2>/dev/null'
    with account_with_server(lingering) as account:
        yield
        assert account("run", "--", "true", timeout=PATIENCE).returncode == 0
        os.kill(int((account.home / "bothyd.pid").read_text()), signal.SIGKILL)


@Section("Agents").wait("The wait of a clear or a deletion for the turn to stop", "30 s")
def _(at):
    model = at.models.script(call("exec", command="touch begun; sleep 600"), "Done.").model
    agent = agenting.create(at.user, model=model, sandbox=at.box.id, message="Go.")
    eventually(lambda: at.box.exec("test", "-e", "begun").code == 0)
    guest = host.awake(at.operator)[at.box.id]
    os.kill(guest, signal.SIGSTOP)
    yield
    refusal = agent.request("POST", "/clear", {})
    os.kill(guest, signal.SIGCONT)
    assert (refusal.status, refusal.json().get("code")) == (409, "agent_busy")


@Section("Services").wait("Connecting, with TLS", "60 s")
def _(at):
    at.box.request("PUT", "/services", {"services": ["mute"]})
    yield
    curl = {"command": 'curl -s -o /dev/null -w "%{http_code}" $BOTHY_SERVICE_MUTE_URL/'}
    with at.user.stream("POST", f"{at.box.path}/exec", curl, timeout=PATIENCE) as response:
        assert collect(response).text == "502"


@Section("Buckets").wait("The bucket's first answer; the start of s3fs", "20 s")
def _(at):
    body = {"binding": "silent", "mountPath": "/mnt/b", "options": {}}
    at.run("true")
    yield
    assert at.box.request("POST", "/mount", body).status == 502


@Section("Agents").wait("The command line's wait for a server that has gone", "60 s")
def _(at):
    gate = Gate()
    model = at.models.always(Reply("Begun.", gate=gate)).model
    with contextlib.closing(Server(env=at.models.env).start()) as own:
        agent = agenting.create(own, model=model)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "env": own.client_env}
        with own.account.popen("agent", "send", agent.id, "Go.", **pipes) as client:
            gate.wait()
            assert client.stdout.read(1)
            yield
            own.kill()
            assert client.wait(PATIENCE) != 0
    gate.open()


def checked(at, files, **fields):
    body = {"files": [{"path": k, "content": v} for k, v in files.items()], "check": True, **fields}
    return at.request("POST", "/v1/repairs", body, timeout=PATIENCE).json()


@Section("Repair").wait("A `build`", "120 s")
def _(at):
    task = "contract: None.\nbuild: sleep 600\ncommand: sh a.sh\npatchable: [a.sh]\npublic: p.jsonl"
    yield
    files = {"repair.yaml": task, "a.sh": "true", "p.jsonl": '{"stdin": "", "stdout": ""}'}
    assert checked(at, files)["public"] == {"passed": 0, "total": 1}


@Section("Repair").wait("A test command's first run", "180 s")
def _(at):
    yield
    assert (
        checked(at, {"a.sh": "sleep 600"}, test="sh a.sh", patchable=["a.sh"])["status"]
        == "failing"
    )


@Section("Search").wait("Time", "40 s")
def _(at):
    """Nearly every candidate blocks, so there are some left."""
    text = "import time\ndef f(n):\n" + "    if n > 9:\n        time.sleep(99)\n" * 200
    directory = task(at, {"m.py": text}, [{"args": [1], "expect": "out of reach"}])
    yield
    done = at.bothy("repair", directory, "--model", "builtin/search", "--json")
    assert json.loads(done.stdout)["status"] == "unrepaired", done.stderr[-400:]


@Section("Models").wait("Waiting for reserved tokens", "30 s")
def _(at):
    """The first call holds the whole budget, and gets no answer."""
    box = at.user.create(services=["silent"], budget={"tokens": 1000})
    curl = ["curl", "-s", "-H", "Content-Type: application/json", "-d", json.dumps(ASK)]
    argv = ["sh", "-c", '"$@" $OPENAI_BASE_URL/chat/completions', "sh", *curl]
    box.post("/processes", argv=argv)
    eventually(lambda: at.user.get(f"{box.path}/budget")["reserved"])
    yield
    assert "budget_reserved" in box.exec(*argv).text


@Section("PostgreSQL").wait("Connecting", "3 s", scale=2, slack=2)
def _(at):
    """Two addresses. Its client counts whole seconds."""
    with socket.create_server(("127.0.0.1", 0)) as mute, contextlib.closing(Account()) as account:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        env = {"BOTHY_CATALOG": f"postgres://me@{address},{address}/catalog"}
        yield
        done = account("serve", "--listen", "127.0.0.1:0", "--data-dir", "data", env=env)
        assert (done.returncode, "timeout expired" in done.stderr) == (1, True), done
