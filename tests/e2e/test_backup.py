"""Backups of a live server, and restoring them."""

import contextlib
import fcntl
import hashlib
import json
import os
import random
import signal
import sqlite3
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import imaging
from agenting import Agent, create
from apping import furnish, start_app, visit
from harness import WAIT, Sandbox, Server, eventually, needs_root
from postgres import sqlite_only
from repairing import make_task
from scripted import Reply, Scripted, call

pytestmark = sqlite_only

MAGIC = b"bothy backup 1\n"
CATALOG, OBJECTS, SANDBOX = 2, 4, 6

# All that a checkpoint keeps of a tree.
SURVEY = """cd {}; find . -mindepth 1 ! -type d -printf '%p %y %m %U %G %n %s %T@ %l\\n' | sort
find . -type d -printf '%p %m %U %G\\n' | sort; find . -type f -size -2000k | sort | xargs cksum"""
FURNISH = """mkdir -p d e/g empty; echo one | tee e/g/f >d/f; ln d/f hard; ln -s d soft; mkfifo pipe
truncate -s 1G sparse; head -c 1500000 /dev/urandom >big; echo x >gone; chmod 700 d; chmod 4755 big
"""
# Whenever it is stopped, `ahead` has the same number of lines as `behind`, or one more.
WRITER = "while :; do echo >>{0}/ahead; echo >>{0}/behind; sleep 0.002; done"


def take(server):
    response = server.request("POST", "/v1/backup")
    assert response.status == 200, response
    return response.body


def restore(server, backup):
    done = server.account("restore", "--data-dir", server.data_dir, "-", input=backup, text=False)
    return done.returncode, (done.stdout + done.stderr).decode()


@pytest.fixture
def blank():
    """Gives servers that have never been started."""
    with contextlib.ExitStack() as stack:

        def make(**options):
            server = stack.enter_context(contextlib.closing(Server(**options)))
            server.log_path.touch()
            return server

        yield make


def revive(server, backup):
    status, said = restore(server, backup)
    assert status == 0, said
    server.start()
    report = server.request("POST", "/v1/fsck").json()
    assert (report["ok"], report["damage"]) == (True, [])
    return said


def survey(sandbox, directory="/workspace"):
    return sandbox.sh(SURVEY.format(directory)).text


def post(server, path, **fields):
    response = server.request("POST", path, fields)
    assert response.status == 200, response
    return response.json()


def git(server, directory, *args):
    url = f"http://x:{server.key}@127.0.0.1:{server.port}/v1/remotes/code.git"
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    argv = ["git", *identity, *(arg.replace("URL", url) for arg in args)]
    return subprocess.check_output(argv, cwd=directory, env=env, text=True, timeout=WAIT)


@contextlib.contextmanager
def load(*chores):
    """Repeats each on a thread of its own, from before the block until after it."""
    done, rounds = threading.Event(), [0] * len(chores)

    def repeat(index):
        while not done.is_set():
            chores[index](rounds[index])
            rounds[index] += 1

    with ThreadPoolExecutor(len(chores)) as pool:
        running = [pool.submit(repeat, index) for index in range(len(chores))]
        try:
            eventually(lambda: all(rounds) or any(each.done() for each in running))
            yield
        finally:
            done.set()
        for each in running:
            each.result()


@pytest.mark.parametrize("ordinary", [pytest.param(False, marks=needs_root), True])
def test_a_backup_under_load_restores_whole(start_server, blank, tmp_path, ordinary):
    finish = threading.Event()

    def work(seen):
        if finish.is_set():
            return Reply("Done.")
        return Reply(calls=[call("exec", command=f"echo {seen.step} >step{seen.step}")])

    with Scripted() as models:
        old = start_server(env=models.env, ordinary=ordinary)
        acme = old.tenant("acme")
        private = acme.create(name="private", env={"A": "1"})

        post(old, "/v1/volumes", name="shared")
        dev = old.create(volumes={"/v": "shared"})
        assert dev.sh(f"{FURNISH} mkdir /v/still; cd /v/still; {FURNISH} chmod 750 /v").code == 0
        first, at_first = dev.checkpoint(name="first"), survey(dev)
        fork = dev.fork()
        assert fork.sh("rm gone; mv e moved; mkdir e; echo new >e/g; echo two >>big").code == 0
        if not ordinary:
            assert fork.sh("sudo sh -c 'rm /usr/bin/yes; echo mine >/usr/mine'").code == 0
        fork.post("/pause")

        lower = imaging.tar(*imaging.busybox(), *(imaging.member(n, b"1") for n in ("a", "d/b")))
        upper = imaging.tar_of({".wh.a": b"", "d/.wh..wh..opq": b"", "d/c": b"2"})
        imaging.imported(old, "layered", imaging.oci([lower, upper]))
        post(old, f"/v1/checkpoints/{first}/image", name="on-host")
        imaged = old.create(image="layered")
        imaging.sh(imaged, "echo own >/d/own")

        web = furnish(old.create())
        start_app(web)
        post(old, "/v1/deploys", sandbox=web.id, name="shop")
        post(old, "/v1/remotes", name="code")
        git(old, tmp_path, "init", "-qb", "main")
        git(old, tmp_path, "commit", "-qm", "one", "--allow-empty")
        git(old, tmp_path, "push", "-q", "URL", "main")
        check = {"args": [], "expect": 1}
        task = make_task(tmp_path / "task", {"m.py": "def f():\n    return 1\n"}, [check])
        files = [{"path": path.name, "content": path.read_text()} for path in task.iterdir()]
        old.request("POST", "/v1/repairs", {"files": files})
        runs = old.get("/v1/repairs")["repairs"]
        assert len(runs) == 1

        busy = old.create(volumes={"/v": "shared"})
        for directory in ("/workspace", "/v"):
            busy.post("/processes", argv=["bash", "-c", WRITER.format(directory)])
        agent = create(old, model=models.always(work).model, message="Work.")
        agent.until("tool_result")

        def churn(number):
            made = old.create(name=f"brief{number}")
            made.write("f", "brief")
            checkpoint = made.checkpoint()
            made.restore(checkpoint)
            made.delete()
            assert old.request("DELETE", f"/v1/checkpoints/{checkpoint}").status == 204

        with load(churn, lambda _: busy.checkpoint(), lambda _: post(old, "/v1/gc")):
            backup = take(old)
        finish.set()
        agent.outcome()
        expected = survey(dev), survey(fork), survey(dev, "/v/still")

        new = blank(env=models.env, ordinary=ordinary)
        revive(new, backup)
        dev, fork, imaged, web, busy = (Sandbox(new, s.id) for s in (dev, fork, imaged, web, busy))
        assert new.get(fork.path)["state"] == "paused"
        assert (survey(dev), survey(fork), survey(dev, "/v/still")) == expected
        assert dev.sh("stat -c '%a %U' /v").text == "750 user\n"
        if not ordinary:
            assert fork.sh("cat /usr/mine; test ! -e /usr/bin/yes").text == "mine\n"
        for directory in ("/workspace", "/v"):
            ahead, behind = (len(busy.sh(f"cat {directory}/{n}").text) for n in ("ahead", "behind"))
            assert 0 < behind <= ahead <= behind + 1
        assert survey(fork.fork()) == expected[1]
        fork.restore(first)
        assert survey(fork) == at_first
        for checkpoint in new.get(busy.path + "/checkpoints")["checkpoints"][:2]:
            assert new.create(**{"from": checkpoint["id"]}).sh("ls").text == "ahead\nbehind\n"

        assert imaging.sh(imaged, "ls /d; test ! -e /a") == "c\nown\n"
        assert new.create(image="on-host").read("hard") == b"one\n"
        assert new.request("GET", private.path).status == 404
        assert new.request("GET", private.path, key=acme.key).json()["name"] == "private"
        assert new.request("GET", "/v1/sandbox", key=old.key).status == 401
        eventually(lambda: visit(new, "http://shop.localhost").body == b"v1")
        app = new.get(web.path + "/apps/web")
        eventually(lambda: visit(new, app["url"]).body == b"v1")
        assert git(new, tmp_path, "ls-remote", "URL") == git(old, tmp_path, "ls-remote", "URL")
        git(new, tmp_path, "clone", "-q", "URL", "again")
        assert new.get("/v1/repairs")["repairs"] == runs

        agent = Agent(new, agent.id)
        assert agent.outcome()["status"] == "completed"
        assert "+++ b/step0\n" in agent.diff()
        post(new, "/v1/gc")
        assert post(new, "/v1/fsck")["ok"]


@pytest.mark.concurrent
def test_what_is_deleted_during_a_backup_is_in_it(start_server, blank):
    old = start_server()
    sandboxes = sorted((old.create() for _ in range(4)), key=lambda each: each.id)
    blocker, deleted, rewound, _ = sandboxes
    empty = rewound.checkpoint()
    for each in sandboxes:
        each.write("f", each.id)
    checkpoint = deleted.checkpoint()
    blocker.sh("head -c 16M /dev/urandom >more-than-sockets-hold")
    begun, wanted = threading.Event(), threading.Event()

    def take_slowly():
        with old.stream("POST", "/v1/backup") as response:
            begun.set()
            wanted.wait(WAIT)
            return response.read()

    path = old.data_dir / "daemon/catalog.db"
    catalog = contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True))
    with ThreadPoolExecutor(1) as pool, catalog as db:
        # Sandboxes are read in the order of their ids, each once its record can be locked.
        with (old.data_dir / "jail/awake" / blocker.id).open() as record:
            fcntl.flock(record, fcntl.LOCK_EX)
            backup = pool.submit(take_slowly)
            eventually(
                lambda: db.execute("SELECT 1 FROM checkpoints WHERE state = 'draft'").fetchall()
            )
            assert old.request("POST", "/v1/backup").json()["code"] == "backup_in_progress"
            deleted.delete()
            rewound.restore(empty)
            assert old.request("DELETE", f"/v1/checkpoints/{checkpoint}").status == 204
        assert begun.wait(WAIT)
        assert post(old, "/v1/gc")["checkpoints"] == 0
        wanted.set()
    new = blank()
    revive(new, backup.result())
    assert [Sandbox(new, each.id).read("f").decode() for each in sandboxes] == [
        each.id for each in sandboxes
    ]
    assert new.create(**{"from": checkpoint}).read("f").decode() == deleted.id

    # Nothing is kept for a backup that is over.
    post(old, "/v1/gc")
    assert post(old, "/v1/fsck")["bytes"] < 1 << 20


def test_secrets_stay_out_and_the_restore_says_which(start_server, blank):
    secrets = {name: f"secret-of-{name}-" * 4 for name in ("rule", "old", "agent", "mcp", "bucket")}

    def rules(name):
        return {"api.example.com": {"headers": {"X-Key": secrets[name]}}}

    with Scripted() as models:
        old = start_server(env=models.env)
        tenant = old.tenant("acme")
        old.create(header_rules=rules("old")).delete()
        ruled = old.create(header_rules=rules("rule"), env={"SEEN": "by-the-sandbox"})
        ruled.checkpoint()
        servers = {"my-tools": {"url": "http://127.0.0.1:1/", "headers": {"X-Key": secrets["mcp"]}}}
        agent = create(
            old,
            model=models.always("Hello.").model,
            mcp_servers=servers,
            sandbox={"header_rules": rules("agent"), "network": "none"},
        )
        agent.say("A turn keeps a copy of the spec.")
        volume = old.request("POST", "/volumes", {"name": "v"}).json()
        e2b = old.request("POST", "/sandboxes", {"templateID": "base", "secure": True}).json()
        keys = {"accessKeyId": "id", "secretAccessKey": secrets["bucket"]}
        options = {"endpoint": "http://127.0.0.1:1", "credentials": keys}
        assert old.stop() == 0
        with contextlib.closing(sqlite3.connect(old.data_dir / "daemon/catalog.db")) as db, db:
            row = ("m" * 26, ruled.id, "/mnt/b", json.dumps({"bucket": "b", "options": options}))
            db.execute("INSERT INTO mounts VALUES (?, ?, ?, ?)", row)
        old.start()
        backup = take(old)

        tokens = [volume["token"], e2b["envdAccessToken"], old.key, tenant.key, "PRIVATE KEY"]
        assert [each for each in [*secrets.values(), *tokens] if each.encode() in backup] == []
        assert b"by-the-sandbox" in backup
        new = blank(env=models.env)
        said = revive(new, backup)
    for line in (
        f"the header rules of sandbox {ruled.id}",
        f"the header rules of agent {agent.id}",
        f'the headers of MCP server "my-tools" of agent {agent.id}',
        f'the bucket mounted at "/mnt/b" in sandbox {ruled.id}',
    ):
        assert f"  tenant default: {line}\n" in said
    assert Sandbox(new, ruled.id).sh("echo $SEEN").text == "by-the-sandbox\n"
    assert new.get(agent.path)["spec"]["mcp_servers"] == {
        "my-tools": {"url": "http://127.0.0.1:1/"}
    }
    connected = new.request("POST", f"/sandboxes/{e2b['sandboxID']}/connect", {"timeout": 60})
    for token in (
        connected.json()["envdAccessToken"],
        new.get(f"/volumes/{volume['volumeID']}")["token"],
    ):
        assert (len(token), token in tokens) == (48, False)


def test_a_password_in_a_repo_is_in_no_description_trace_log_or_backup(start_server, blank):
    clean = "http://127.0.0.1:1/@scope/app.git"
    logins = ["me:hunter2@", "hunter2@", "me:hun@ter2-hunter2@", ""]
    urls = {clean.replace("//", f"//{login}"): clean for login in logins}
    urls["http://me:a/hunter2@127.0.0.1:1/app.git"] = "http://127.0.0.1:1/app.git"
    urls["ssh://git@127.0.0.1:1/app.git"] = "ssh://git@127.0.0.1:1/app.git"
    with Scripted() as models:
        old = start_server(env=models.env)
        agents = {url: create(old, model=models.script().model, repo=url) for url in urls}
        for url, agent in agents.items():
            if "hunter2" in url:
                assert agent.say("go")["status"] == "failed"
                assert "hunter2" not in str([event.data for event in agent.follow(turn=1)])
            for path in (agent.path, f"{agent.path}/messages", "/v1/agents"):
                assert "hunter2" not in json.dumps(old.get(path))
        backup = take(old)  # which has the audit log too
        assert b"hunter2" not in backup
        assert "hunter2" not in old.log
        new = blank(env=models.env)
        said = revive(new, backup)
    for url, agent in agents.items():
        assert new.get(agent.path)["spec"]["repo"] == urls[url]
        assert (f"the password in the repo of agent {agent.id}" in said) == ("hunter2" in url)


def records(backup):
    at = len(MAGIC)
    while at < len(backup):
        kind, size = struct.unpack_from("<II", backup, at)
        yield kind, backup[at + 8 : at + 8 + size]
        at += 8 + size + 32


def assemble(parts):
    """The format, as src/sandbox/backup/format.h has it."""
    out, last = MAGIC, bytes(32)
    for kind, data in parts:
        record = struct.pack("<II", kind, len(data)) + data
        last = hashlib.blake2b(record, key=last, digest_size=32).digest()
        out += record + last
    return out


@pytest.fixture(scope="module")
def small():
    with contextlib.closing(Server(ordinary=True)) as server:
        server.start().create(name="dev").write("f", "kept")
        assert server.tenant("acme").request("POST", "/v1/backup").status == 403
        done = server.account("backup", "b", "--json", env=server.client_env)
        assert done.returncode == 0, done
        path = server.account.home / "b"
        assert path.stat().st_mode & 0o777 == 0o600
        assert json.loads(done.stdout) == {"bytes": path.stat().st_size}
        return path.read_bytes()


def test_what_is_not_a_whole_backup_is_refused_and_leaves_nothing(small, blank):
    parts, rng = list(records(small)), random.Random(9)
    assert assemble(parts) == small

    def altered(kind, change):
        return assemble((k, change(data) if k == kind else data) for k, data in parts)

    def flipped(at):
        return small[:at] + bytes([small[at] ^ 1]) + small[at + 1 :]

    cases = [
        (b"", "not a backup"),
        (small.replace(b"backup 1", b"backup 2", 1), "newer bothy"),
        (altered(CATALOG, lambda data: data[:60] + b"\0\0\x27\x0f" + data[64:]), "newer bothy"),
        (small[:-40], "cut short"),
        (small[: rng.randrange(len(MAGIC), len(small))], "cut short"),
        (small + b"\n", "after its end"),
        (flipped(small.rindex(b"kept")), "damaged"),
        (altered(OBJECTS, lambda data: data.replace(b"kept", b"lost")), "missing or altered"),
        (altered(SANDBOX, lambda data: b"../" + data[3:]), "malformed"),
    ]
    server = blank(ordinary=True)
    for backup, reason in cases:
        status, said = restore(server, backup)
        assert (status, reason in said, server.data_dir.exists()) == (1, True, False), said
    revive(server, small)
    assert server.create(name="dev").read("f") == b"kept"


@needs_root
def test_root_refuses_an_ordinary_users_backup_and_keeps_its_empty_directory(small, blank):
    server = blank()
    server.data_dir.mkdir()
    status, said = restore(server, small)
    assert (status, "only an ordinary user" in said) == (1, True)
    assert list(server.data_dir.iterdir()) == []


def test_a_directory_that_is_not_empty_is_left_alone(small, blank):
    server = blank(ordinary=True)
    server.data_dir = server.account.home
    before = sorted(server.data_dir.iterdir())
    status, said = restore(server, small)
    assert (status, "is not empty" in said, sorted(server.data_dir.iterdir())) == (1, True, before)
    for args in (["dev"], ["--data-dir", "d", "a", "b"], ["--data-dir", "d", "--json", "a"]):
        assert server.account("restore", *args).returncode == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_restore_that_is_cut_off_is_never_served(small, blank, how):
    server = blank(ordinary=True)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with server.account.popen("restore", "--data-dir", server.data_dir, "-", **pipes) as process:
        process.stdin.write(small[:-40])
        process.stdin.flush()
        eventually(lambda: list(server.data_dir.glob("jail/sandboxes/*")))
        process.send_signal(how)
        assert process.wait(WAIT) != 0
        process.communicate(timeout=WAIT)
    if how == signal.SIGINT:
        assert not server.data_dir.exists()
    else:
        done = server.account("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
        assert (done.returncode, "was cut off" in done.stderr) == (1, True)


def test_a_backup_that_cannot_be_whole_fails_and_keeps_the_last(start_server, blank):
    server = start_server()
    last = server.account.home / "last"
    last.write_text("yesterday's")
    sandbox = server.create()
    deep = "import os\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')"
    assert sandbox.exec("python3", "-c", deep).code == 0
    done = server.account("backup", last, env=server.client_env)
    assert (done.returncode, f"sandbox {sandbox.id}" in done.stderr) == (1, True)
    assert [path.read_text() for path in last.parent.glob("last*")] == ["yesterday's"]

    volume = post(server, "/v1/volumes", name="v")["id"]
    user = server.create(volumes={"/v": "v"})
    assert user.sh("echo own >f; echo shared >/v/f").code == 0
    assert server.request("POST", "/v1/backup?without=nobody").status == 400
    without = f"{sandbox.id},{volume}"
    assert (
        server.account("backup", "--without", without, last, env=server.client_env).returncode == 0
    )
    new = blank()
    assert f"the files of {sandbox.id}" in revive(new, last.read_bytes())
    assert Sandbox(new, sandbox.id).sh("ls").text == ""
    assert Sandbox(new, user.id).sh("cat f; ls /v").text == "own\n"
