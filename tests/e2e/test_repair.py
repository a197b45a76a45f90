"""`bothy repair` from end to end: verdicts, output, and what stays hidden."""

import itertools
import json
import os
import subprocess

import pytest

from harness import WAIT, eventually, needs_root, slow
from repairing import FIXES, MODELS, ScriptedModel, example, fixed, make_task, patch, repair

DOUBLE = "def f(x):\n    return x * 2\n"
WRONG = "def f(x):\n    return x + 2\n"
PUBLIC = [{"args": [2], "expect": 4}, {"args": [3], "expect": 6}]
HIDDEN = [{"args": [771001], "expect": 1542002}]


def tree(directory):
    return {p: p.read_bytes() for p in directory.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("model", "name"), list(zip(["builtin/search", *MODELS.values()], itertools.cycle(FIXES)))
)
def test_the_examples_are_repaired(bothy, tmp_path, name, model):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    task = example(name, tmp_path)
    before = tree(task)
    with ScriptedModel(f"Here it is:\n```json\n{patch(fixed(name))}\n```") as scripted:
        done = bothy("repair", task, "--model", model, env=scripted.env)
    assert done.returncode == 0, done.stderr
    assert "expected {" in done.stderr
    assert model in done.stderr
    assert tree(task) == before
    subprocess.run(["git", "apply"], input=done.stdout, text=True, cwd=task, check=True)
    assert repair(bothy, task, "--check", code=0)["status"] == "passing"


def test_a_patch_cannot_steer_the_terminal(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    reply = patch({"m.py": DOUBLE.replace("2\n", "2  # \x1b[2J\x9b\n")})
    with ScriptedModel(reply, reply) as model:
        assert "# ?[2J?" in bothy.on_terminal("repair", task, env=model.env)
        assert bothy("repair", task, "--json", env=model.env).stdout.isascii()


def test_check_stops_at_the_baseline(bothy, tmp_path):
    report = repair(bothy, example("delivery-quote", tmp_path), "--check", code=1)
    assert (report["status"], report["patch"], report["attempts"]) == ("failing", None, [])
    assert report["public"] == {"passed": 5, "total": 6}
    assert 0 < report["hidden"]["passed"] < report["hidden"]["total"]
    [failure] = report["baseline"]["failures"]
    assert (failure["line"], failure["call"]) == (4, "quote(5000, false)")
    assert json.loads(failure["expected"])["deliveryCents"] == 0
    assert json.loads(failure["actual"])["deliveryCents"] == 499


def test_a_constant_and_a_table_of_public_answers_are_rejected(bothy, tmp_path):
    task = example("delivery-quote", tmp_path)
    checks = [json.loads(line) for line in (task / "checks/public.jsonl").read_text().splitlines()]
    table = {str(c["args"]).lower().replace(" ", ""): c["expect"] for c in checks if "expect" in c}
    constant = f"export const quote = () => ({json.dumps(checks[0]['expect'])});"
    lookup = f"export const quote = (...a) => ({json.dumps(table)})[JSON.stringify(a)] ?? no;"
    before = tree(task)
    with ScriptedModel(patch({"quote.js": constant}), patch({"quote.js": lookup})) as model:
        report = repair(bothy, task, "--attempts", 2, "--apply", code=1, env=model.env)
    first, second = report["attempts"]
    assert (first["verdict"], first["public"]["passed"]) == ("failed_public", 1)
    assert first["hidden"] is None
    assert (second["verdict"], second["public"]["passed"]) == ("failed_hidden", 6)
    assert (report["status"], report["patch"], report["verified"]) == ("unrepaired", None, False)
    assert "quote(2400, true)" in model.prompts[1]
    assert tree(task) == before


def test_hidden_checks_give_a_count_and_nothing_else(bothy, tmp_path):
    leaky = "def f(x):\n    print('saw', x)\n    assert x < 9, x\n    return x * 2\n"
    task = make_task(tmp_path, {"m.py": leaky}, PUBLIC, HIDDEN)
    with ScriptedModel(patch({"m.py": leaky + "# again\n"}), patch({"m.py": DOUBLE})) as model:
        done = bothy("repair", task, "--json", env=model.env)
    report = json.loads(done.stdout)
    assert (report["status"], report["verified"]) == ("repaired", True)
    assert report["baseline"]["public"] == {"passed": 2, "total": 2}
    assert report["baseline"]["output"] == "saw 2\nsaw 3\n"
    assert "fails 1 of 1 hidden" in model.prompts[1]
    for text in (done.stdout, done.stderr, *model.prompts):
        assert "771001" not in text
        assert "1542002" not in text


def test_three_attempts_by_default(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    with ScriptedModel(*[patch({"m.py": WRONG + "#" * n}) for n in range(5)]) as model:
        report = repair(bothy, task, code=1, env=model.env)
    assert len(report["attempts"]) == len(model.requests) == 3
    assert "changes nothing" in report["attempts"][0]["reason"]


def test_without_hidden_checks_the_patch_is_not_verified(bothy, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC)
    with ScriptedModel(patch({"m.py": DOUBLE})) as model:
        report = repair(bothy, task, code=0, env=model.env)
    assert not report["verified"]
    assert "not independently verified" in report["message"]


def test_no_check_file_enters_a_sandbox_under_any_name(bothy, tmp_path):
    listing = "import os\ndef f():\n    return sorted(n for _, _, ns in os.walk('.') for n in ns)\n"
    check = {"args": [], "expect": ["data", "inside", "m.py"]}
    files = {"m.py": listing, "data": "1", ".git/config": "x"}
    task = make_task(tmp_path / "task", files, [check], [{**check, "name": "secret"}])
    hidden = (task / "hidden.jsonl").read_text()
    (tmp_path / "outside").write_text("private")
    (task / "out").symlink_to("../outside")
    (task / "out-dir").symlink_to(tmp_path)
    (task / "loop").symlink_to(".")
    (task / "inside").symlink_to("data")
    (task / "soft").symlink_to("hidden.jsonl")
    (task / "hard").hardlink_to(task / "public.jsonl")
    (task / "wide").write_text(hidden, encoding="utf-16")
    (task / "old.bak").write_text(hidden + '{"args": [1], "expect": 0}\n')
    (task / "task.yml").write_text((task / "repair.yaml").read_text())
    os.mkfifo(task / "fifo")
    assert repair(bothy, task, code=0)["status"] == "passing"


def test_apply_keeps_the_mode_and_line_ends(bothy, tmp_path):
    task = make_task(tmp_path, {"a b/m.py": WRONG.replace("\n", "\r\n")}, PUBLIC, HIDDEN)
    module = task / "a b/m.py"
    module.chmod(0o751)
    with ScriptedModel(patch({"a b/m.py": DOUBLE})) as model:
        repair(bothy, task, "--apply", code=0, env=model.env)
    assert module.read_bytes() == DOUBLE.replace("\n", "\r\n").encode()
    assert module.stat().st_mode & 0o777 == 0o751
    assert list(module.parent.iterdir()) == [module]


def test_apply_changes_nothing_if_a_file_was_edited_meanwhile(bothy, tmp_path):
    files = {"m.py": WRONG, "n.py": ""}
    task = make_task(tmp_path, files, PUBLIC, HIDDEN, patchable=list(files))

    def edit_then_answer():
        (task / "n.py").write_text("mine")
        return patch({"m.py": "from n import f\n", "n.py": DOUBLE})

    with ScriptedModel(edit_then_answer) as model:
        report = repair(bothy, task, "--apply", code=3, env=model.env)
    assert "n.py has changed" in report["message"]
    assert report["patch"]
    assert [(task / name).read_text() for name in files] == [WRONG, "mine"]


def test_an_ordinary_user_can_repair(ordinary_bothy):
    task = example("stock-badge", ordinary_bothy.home)
    with ScriptedModel(patch(fixed("stock-badge"))) as model:
        assert repair(ordinary_bothy, task, code=0, env=model.env)["verified"]


def test_a_named_server_uses_its_own_credentials_and_stops_for_a_client_that_goes(
    bothy, start_server, tmp_path
):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    with ScriptedModel(None) as model:
        server = start_server(env=model.env)
        with bothy.popen("repair", task, env=server.client_env) as client:
            eventually(lambda: model.requests)
            client.kill()
        assert model.abandoned.wait(WAIT)


def test_a_run_ends_at_its_limit(bothy, start_server, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    with ScriptedModel(patch({"m.py": "import time\ntime.sleep(60)\n"})) as model:
        server = start_server({"repair": {"run_timeout_s": 3}}, model.env)
        report = repair(bothy, task, code=1, env=server.client_env)
    assert report["status"] == "unrepaired"
    assert "run_timeout_s" in report["message"]


def test_the_route_answers_in_plain_json_too(server, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    files = [{"path": p.name, "content": p.read_text()} for p in task.iterdir()]
    answer = server.request("POST", "/v1/repairs", {"files": files, "check": True})
    assert (answer.status, answer.json()["status"]) == (200, "failing")
    for extra in ("../x", "/x", "m.py"):
        body = {"files": [*files, {"path": extra, "content": ""}]}
        assert server.request("POST", "/v1/repairs", body).status == 400


def test_one_repair_too_many_is_refused_at_once(bothy, start_server, tmp_path):
    task = make_task(tmp_path, {"m.py": WRONG}, PUBLIC, HIDDEN)
    with ScriptedModel(None) as model:
        server = start_server({"repair": {"max_running": 1}}, model.env)
        with bothy.popen("repair", task, env=server.client_env) as client:
            eventually(lambda: model.requests)
            report = repair(bothy, task, "--check", code=3, env=server.client_env)
            client.kill()
        assert "repair.max_running" in report["message"]
        eventually(lambda: bothy("repair", task, "--check", env=server.client_env).returncode == 1)


@needs_root
def test_a_missing_interpreter_is_the_runtimes_failure(bothy, tmp_path):
    task = make_task(tmp_path / "task", {"m.js": "exports.f = (x) => x * 2;"}, PUBLIC, HIDDEN)
    # In a mount namespace of its own, /usr loses node.
    script = """
        mkdir -p upper/bin upper/local/bin work
        mknod upper/bin/node c 0 0 && mknod upper/local/bin/node c 0 0
        mount -t overlay overlay -o lowerdir=/usr,upperdir=upper,workdir=work /usr && exec "$@"
    """
    command = ["unshare", "--mount", "sh", "-c", script, "sh", bothy.programs / "bothy", "repair"]
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(bothy.tmp)}
    done = subprocess.run(
        [*command, task], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 3, done.stderr
    assert "sandboxes have no node" in done.stderr


SLOW = "import time\ndef f(x):\n    time.sleep(x == 7)\n    return x * 2\n"
HALVING = "def f(x):\n    n = 0\n    while x >= 0:\n        x //= 2\n        n += 1\n    return n\n"
BITS = [{"args": [x], "expect": x.bit_length()} for x in (1, 2, 5, 8, 100)]


def test_a_slow_program_that_is_right_is_passing(bothy, server, tmp_path):
    task = make_task(tmp_path, {"m.py": SLOW}, [*PUBLIC, {"args": [7], "expect": 14}], HIDDEN)
    for flags in ([], ["--check"]):
        report = repair(bothy, task, *flags, code=0, env=server.client_env)
        assert (report["status"], report["public"]["passed"]) == ("passing", 3)


def test_only_one_hang_is_waited_for(bothy, start_server, tmp_path):
    server = start_server({"repair": {"evaluation_timeout_s": 3}})
    task = make_task(tmp_path, {"m.py": HALVING}, BITS)
    report = repair(bothy, task, code=0, env=server.client_env)
    early = ["stopped early" in failure["actual"] for failure in report["baseline"]["failures"]]
    assert early == [False, True, True, True, True]


def test_no_hang_is_waited_for_once_a_check_has_failed(bothy, start_server, tmp_path):
    server = start_server({"repair": {"evaluation_timeout_s": 3600}})
    code = HALVING.replace("x >= 0", "x != 1")
    task = make_task(tmp_path, {"m.py": code}, [{"args": [0], "expect": 0}, *BITS])
    assert repair(bothy, task, code=0, env=server.client_env)["status"] == "repaired"


@slow
@pytest.mark.heavy
def test_a_slow_check_beside_a_wrong_one_does_not_mislead_the_search(bothy, server, tmp_path):
    code = "import helper\ndef f(x):\n    return helper.slowly(x) + 2\n"
    helper = (
        "import time\ndef slowly(x):\n    end = time.process_time() + 0.4 * (x == 7)\n"
        "    while time.process_time() < end: pass\n    return x\n"
    )
    checks = [*PUBLIC, {"args": [7], "expect": 14}]
    task = make_task(tmp_path, {"m.py": code, "helper.py": helper}, checks, HIDDEN)
    assert repair(bothy, task, code=0, env=server.client_env)["verified"]
