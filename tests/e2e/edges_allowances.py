"""Edges that a setting decides, and those of what is kept for a time. See limiting.py."""

import contextlib
import functools
import gzip
import json
import os
import random
import tempfile
import time
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlencode

import agenting
import imaging
import workshop
from edges_repair import BADGE, bulky, task
from harness import eventually
from limiting import DAY, HOUR, KIB, MIB, Section
from repairing import patch
from scripted import Gate, call
from test_e2b_connect import Envd
from test_remotes import Git, make

PASS_S = 2.5  # in which what is done every second has been done


def setting(section, what, name, value, past=None, **options):
    """`name` is the setting's, and `settings` makes it `value`."""
    return Section(section)(what, f"`{name}`", past, stands_for=value, costly=True, **options)


def noise(n):
    return random.Random(n).randbytes(n)


@setting(
    "Images",
    "The files in a tenant's images",
    "images_mb",
    MIB,
    409,
    slack=16 * KIB,  # directories count
    settings={"tenant_defaults": {"images_mb": 1}},
)
def _(at, n):
    return imaging.put(at.operator.tenant(f"t{n}"), "i", imaging.tar_of({"a": noise(n)}))


# ---- Disk space. Directories count too, and so does what a sandbox has from its start.

SMALL = {"instance_types": {"default": {"disk_mb": 4, "files": 200}}}
DISK = {"costly": True, "settings": SMALL}


def fill_disk(box, n):
    used = box.server.get(box.path)["disk_used"]["bytes"]
    box.write("a", bytes(n - used))
    assert box.server.get(box.path)["disk_used"]["bytes"] == n


edge = functools.partial(Section("Sandboxes and tenants"), "Disk space; files", **DISK)


@edge("10 GiB", 507, stands_for=4 * MIB, step=4 * KIB)
def _(at, n):
    box = at.user.create()
    box.write("a", "")
    fill_disk(box, n)
    return box.request("PUT", "/file/workspace/a", b"")


@edge("1,000,000", 507, stands_for=200)
def _(at, n):
    box = at.user.create()
    box.write("a", "")
    box.sh(f"seq {n - at.user.get(box.path)['disk_used']['files']} | xargs touch")
    assert at.user.get(box.path)["disk_used"]["files"] == n
    return box.request("PUT", "/file/workspace/a", b"")


def volume_after(at, name, script):
    assert at.post("/v1/volumes", name=name).status == 200
    box = at.user.create(volumes={"/v": name})
    box.sh(f"cd /v; {script}")
    at.user.get(box.path)  # which measures
    time.sleep(PASS_S)
    return at.request("PUT", f"/v1/volumes/{name}/file?path=a&force=true", b"")


edge = functools.partial(
    Section("Volumes"), "A volume's bytes and files", "the default instance type", 507, **DISK
)
edge(stands_for=4 * MIB, slack=32 * KIB)(
    lambda at, n: volume_after(at, f"v{n}", f"head -c {n} /dev/zero > a")
)
edge(stands_for=200, slack=8)(lambda at, n: volume_after(at, f"v{n}", f"seq {n} | xargs touch"))


def imports(at, data):
    box = at.user.create()
    box.write("a", data[: len(data) // 2])
    box.write("b", data[len(data) // 2 :])
    exported = at.request("GET", f"/v1/checkpoints/{box.checkpoint()}/export").body
    return at.request("POST", "/v1/checkpoints/import", exported)


edge = functools.partial(
    setting, "Checkpoints", "An import", "max_upload_mb", MIB, 413, settings={"max_upload_mb": 1}
)
edge(slack=4 * KIB)(lambda at, n: imports(at, noise(n)))
edge(slack=16 * KIB)(lambda at, n: imports(at, b"x" * n))


@Section("Backups")(
    "Reading or restoring the files of one sandbox, volume or layer",
    "2,048 nested directories",
    costly=True,
    settings={"idle_s": 0},
)
def _(at, n):
    script = f"import os\nfor _ in range({n - 1}): os.makedirs('d', exist_ok=True); os.chdir('d')"
    assert at.box.exec("python3", "-c", script).code == 0  # below /workspace, which is one
    done = at.operator.account("backup", "copy", env=at.operator.client_env)
    assert done.returncode == 0 or at.box.id in done.stderr, done
    return done.returncode == 0


REMOTES = {"remotes": {"max_size_mb": 1}}


@setting(
    "Git remotes", "A repository", "remotes.max_size_mb", MIB, slack=128 * KIB, settings=REMOTES
)
def _(at, n):
    """In two pushes, each of which is small enough."""
    url, git = make(at.user, f"r{n}"), Git(Path(tempfile.mkdtemp(dir=at.operator.account.tmp)))
    for size in (n // 2, n - n // 2):
        git.commit(size)
        done = git.run("push", url, "trunk")
    assert done.returncode == 0 or "maximum allowed size" in done.stderr, done
    return done.returncode == 0


@Section("Git remotes")(
    "A push's request, also unpacked from gzip",
    "the same",
    413,
    stands_for=MIB,
    costly=True,
    settings=REMOTES,
)
def _(at, n):
    at.post("/v1/remotes", name="r")
    headers = {"Content-Type": "application/x-git-receive-pack-request"}
    path = "/v1/remotes/r/git-receive-pack"
    plain = at.request("POST", path, b"0" * n, headers=headers)
    headers["Content-Encoding"] = "gzip"
    packed = at.request("POST", path, gzip.compress(b"0" * n), headers=headers)
    assert plain.status == packed.status
    return packed


# ---- Agents.


@setting(
    "Agents",
    "A trace",
    "agents.max_trace_mb",
    MIB,
    413,
    slack=8 * KIB,
    settings={"agents": {"max_trace_mb": 1}},
)
def _(at, n):
    model = at.models.always("Done.").model
    agent = agenting.create(at.user, model=model, context_tokens=2_000_000)
    outcome = agent.say("x" * (n // 2))  # kept as it arrives, and as its turn takes it
    more = agent.request("POST", "/messages", {"text": "More."})
    assert outcome["status"] == ("limit" if more.status == 413 else "completed")
    return more


@setting(
    "Agents",
    "An idle agent, or a pending approval",
    "agents.retention_days",
    30 * DAY,
    skips=True,
    slack=60,
)
def _(at, n):
    agent = agenting.create(at.user, model=at.models.always("Done.").model)
    at.clock.skip(n)
    time.sleep(PASS_S)
    return agent.request("GET", "").status == 200


@Section("Agents' tools")(
    "Output of a command that is re-attached", "1 MiB", costly=True, settings={"idle_s": 0}
)
def _(at, n):
    command = f"yes | head -c {n}; touch begun; until [ -e go ]; do sleep 0.05; done"
    model, box = at.models.script(call("exec", command=command), "Done.").model, at.user.create()
    agent = agenting.create(at.user, model=model, sandbox=box.id, message="Go.")
    eventually(lambda: box.exec("test", "-e", "begun").code == 0)
    at.operator.kill()
    at.operator.start(at.user.port)
    box.write("go", "")
    assert agent.outcome()["status"] == "completed"
    return "earlier bytes were lost" not in str(agent.of_type("tool_result"))


# ---- Logs and figures.

edge = functools.partial(Section("Sandboxes and tenants"), "Audit entries", costly=True)


def first_is_kept(user):
    time.sleep(PASS_S)
    return bool(user.get("/v1/audit", operation="pool.stats")["entries"])


@edge("30 days", skips=True, slack=60)
def _(at, n):
    at.user.get("/v1/pool/stats")
    at.clock.skip(n)
    return first_is_kept(at.user)


@edge("1,000,000", stands_for=20, settings={"audit": {"max_entries": 20}})
def _(at, n):
    user = at.operator.tenant(f"t{n}")
    user.get("/v1/pool/stats")
    for _ in range(n - 1):
        user.get("/v1/services")
    return first_is_kept(user)


@Section("Monitoring")(
    "History of the figures", "30 days", skips=True, costly=True, slack=12 * HOUR + 60
)
def _(at, n):
    """They go a slice at a time."""

    def starts():
        time.sleep(1)  # or it would not count anew
        return at.operator.get("/v1/metrics", range="30d")["total"]["sandbox_start"]["count"]

    at.clock.skip(31 * DAY)
    assert starts() == 0
    at.user.create().sh("true")
    assert starts() == 1
    at.clock.skip(n)
    kept = starts()
    with at.operator.catalog() as db:
        [[oldest]] = db.execute("SELECT min(start_ms) FROM figures").fetchall()
    assert oldest / 1000 > time.time() + at.clock.skipped - 30 * DAY
    return kept == 1


# ---- Repairs and the lab.


@Section("Repair")(
    "The files of all running repairs",
    "`repair.max_memory_mb`",
    503,
    stands_for=MIB,
    slack=8 * KIB,
    costly=True,
    settings={"repair": {"max_memory_mb": 1}},
)
def _(at, n):
    """One waits for its model, and holds half."""

    def upload(size, **options):
        directory = bulky(task(at, {"m.py": "def f(x):\n    return 0\n"}), size)
        body = imaging.tar_of({path.name: path.read_bytes() for path in directory.iterdir()})
        path = "/v1/repairs?" + urlencode({"options": json.dumps(options)})
        return at.request("POST", path, body, headers={"Content-Type": "application/x-tar"})

    if not hasattr(at, "gate"):
        at.gate = Gate()
        model = at.models.always(lambda _: at.gate.hold() or "No idea.").model
        assert upload(MIB // 2, model=model, background=True).status == 202
        at.gate.wait()
    return upload(n - MIB // 2, check=True)


@Section("Repair")(
    "Its later runs",
    "5 times",
    slack=1,
    costly=True,
    settings={"repair": {"evaluation_timeout_s": 0.2}},
)
def _(at, n):
    directory = Path(tempfile.mkdtemp(dir=at.operator.account.tmp))
    (directory / "a.sh").write_text("sleep 2; exit 1\n")
    model = at.models.always(patch({"a.sh": f"sleep {2 * n}\n"})).model
    flags = ["--test", "sh a.sh", "--patchable", "a.sh", "--model", model, "--attempts", 1]
    return at.bothy("repair", directory, *flags).returncode == 0


@Section("Repair")("A set-up", "700 bytes", costly=True)
def _(at, n):
    said = f"printf '%*s' {n} '' | tr ' ' q; exit 1"
    done = at.bothy("repair", task(at), "--check", "--json", "--setup", said)
    assert done.returncode == 3
    return "q" * n in done.stdout


def runs_at_once(at, n):
    event = workshop.Event(at.operator, apps=[{"id": BADGE}])
    with contextlib.ExitStack() as runs:
        for _ in range(n):
            news = runs.enter_context(event.enter().running(BADGE, module=HANG))
            first = next(name for name, _ in news if name in ("started", "queued"))
        at.operator.request("DELETE", event.path)
    time.sleep(1)  # in which they end
    return first == "started"


HANG = "import time\ntime.sleep(600)\n"
PATIENT = {"evaluation_timeout_s": 100}
Section("The lab")(
    "Runs at once",
    "4 for each core",
    scale=len(os.sched_getaffinity(0)),
    costly=True,
    settings={"repair": {**PATIENT, "max_running": 10_000}},
)(runs_at_once)
setting(
    "The lab",
    "Runs at once",
    "repair.max_running",
    3,
    settings={"repair": {**PATIENT, "max_running": 3}},
)(runs_at_once)


@Section("E2B's commands")(
    "Input that a command does not read", "its pipe's size", stands_for=64 * KIB, costly=True
)
def _(at, n):
    envd = Envd(at.user)
    body = {**envd.launch("sleep 600"), "input": {"stdin": b64encode(bytes(n)).decode()}}
    with contextlib.suppress(TimeoutError):
        path = "/process.Process/SendInput"
        return at.request("POST", path, body, headers=envd.headers, timeout=3)
    return False


@Section("Tools")(
    "A pattern's backtracking, from one place", "10 million steps", slack=100, step=100, costly=True
)
def _(at, n):
    """Each of the line's letters takes one step."""
    at.box.write("a", "a" * n + "!\n")
    found = at.tool("grep", pattern="^.*?[!?]", path="a").json()
    assert len(found["matches"]) + len(found.get("skipped", [])) == 1
    return bool(found["matches"])


@Section("Backups")(
    "Rows that a [retention](backup.md#retention) rule for checkpoints or saved logs removes",
    "100,000",
    costly=True,
    settings={"saved_logs": {"retention_days": 1}},
)
def _(at, n):
    """The rule is applied as the server starts."""

    def left():
        with at.operator.catalog() as db:
            return db.execute("SELECT count(*) FROM template_logs").fetchone()[0]

    assert at.operator.stop() == 0
    with at.operator.catalog() as db:
        db.execute("DELETE FROM template_builds")
        db.execute(
            "WITH RECURSIVE each (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM each WHERE n < ?)"
            " INSERT INTO template_builds"
            "  (id, tenant, template, tags, instance_type, created_ms, updated_ms, status)"
            " SELECT 'b' || n, 't', 't', '[]', '', 1, 1, 'error' FROM each",
            [n],
        )
        db.execute(
            "INSERT INTO template_logs SELECT id, 0, 1, 'info', '', 'a' FROM template_builds"
        )
    at.operator.start(at.user.port)
    eventually(lambda: left() <= 1)
    time.sleep(1)  # in which one more would go
    return left() == 0
