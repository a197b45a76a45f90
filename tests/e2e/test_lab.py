"""The bench's server: the door, workspaces, runs, downloads and the host's commands."""

import contextlib
import csv
import io
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from harness import ROOT, SLOW, WAIT, Server, declared_routes, eventually, fill_route, slow
from repairing import KEY, ScriptedModel, fixed, make_task, patch
from workshop import Browser, Event, files_of, members, until

QUOTE, BADGE = "delivery-quote", "stock-badge"
HANG = "import time\ntime.sleep(60)\n"
SECRET = 918273645


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def lab(model):
    """It runs one repair at a time, and can reach a model, but has none set."""
    env = {**model.env, "BOTHY_MODEL": None}
    with contextlib.closing(Server({"repair": {"max_running": 1}}, env)) as made:
        yield made.start()


@pytest.fixture
def doubler(tmp_path):
    task = make_task(
        tmp_path / "doubler",
        {"m.py": "def f(n):\n    return n + 2\n", "old.jsonl": ""},
        [{"args": [2], "expect": 4}, {"args": [3], "expect": 6}],
        [{"args": [SECRET], "expect": 2 * SECRET}],
    )
    (task / "old.jsonl").write_text((task / "hidden.jsonl").read_text() + "{}\n")
    with (task / "repair.yaml").open("a") as file:
        file.write(f"# The hidden check tries {SECRET}.\n")
    return task


def event_of(server, task, **fields):
    return Event(server, apps=[{"id": task.name, "files": files_of(task)}], **fields)


def fits(server, name, value):
    components = server.get("/v1/openapi.json")["components"]
    jsonschema.validate(value, {"$ref": f"#/components/schemas/{name}", "components": components})


def test_a_baseline_a_repair_and_a_reload(lab):
    me = Event(lab, runs=5).enter(name="Ada")
    workspace = me.get()
    assert [app["id"] for app in workspace["apps"]] == [QUOTE, BADGE]
    assert (workspace["model"], workspace["sandboxes"]["ok"]) == (None, True)

    module = 'console.log("<b>hi</b>");\n' + me.app(QUOTE)["starter"]
    done = me.run(QUOTE, module=module)
    baseline = done["result"]["baseline"]
    assert (done["status"], done["runs"]["left"], baseline["exit_code"]) == ("failing", 4, 0)
    assert [check["passed"] for check in baseline["checks"]] == [True] * 3 + [False] + [True] * 2
    assert baseline["checks"][0]["actual"] == baseline["checks"][0]["expected"]
    assert baseline["output"].startswith("<b>hi</b>\n")
    assert baseline["preview"]["rows"][-1] == {"label": "Total", "value": "28.99"}
    assert 0 < baseline["hidden"]["passed"] < baseline["hidden"]["total"]

    with me.running(QUOTE, repair=True) as news:
        names = [name for name, _ in news if name != "progress"]
    assert names == ["started", "baseline", "attempt", "judged", "done"]
    assert me.request("PATCH", "workspace", {"app": BADGE, "guide": {"done": [1]}}).status == 200
    workspace = me.get()
    fits(lab, "LabWorkspace", workspace)
    assert (workspace["app"], workspace["guide"]) == (BADGE, {"done": [1]})
    quote = workspace["apps"][0]
    proposal = quote["result"]["proposal"]
    assert (quote["settings"]["module"], proposal["verified"]) == (module, True)
    assert proposal["patch"].startswith("--- a/quote.js")
    assert me.run(QUOTE, module=proposal["module"])["status"] == "passing"


@pytest.mark.parametrize(
    ("module", "code", "preview"),
    [
        ("def badge(a, b):\n    return {'state': 'low', 'label': '<i>'}", 0, ("<i>", "warn")),
        ("def badge(a, b):\n    return float('nan')", 0, ("?", "plain")),
        ("import os\ndef badge(a, b):\n    os._exit(7)", 7, None),
        ("import os\nos._exit(3)", 3, None),
        ("def badge(", 1, None),
    ],
)
def test_the_exit_code_and_the_preview_are_the_programs_own(lab, module, code, preview):
    baseline = Event(lab).enter().run(BADGE, module=module)["result"]["baseline"]
    drawn = baseline["preview"] and (baseline["preview"]["badge"], baseline["preview"]["tone"])
    assert (baseline["exit_code"], drawn) == (code, preview)


def test_the_other_oracles(lab, tmp_path):
    tasks = {
        "command": "contract: Shout.\ncommand: sh m.sh\npublic: p.jsonl\n",
        "tests": 'test: test "$(echo a | sh m.sh)" = A\n',
    }
    for name, text in tasks.items():
        task = tmp_path / name
        task.mkdir()
        (task / "repair.yaml").write_text(text + "patchable: m.sh\n")
        (task / "m.sh").write_text("cat; exit 1\n")
        (task / "p.jsonl").write_text('{"stdin": "a\\n", "stdout": "A\\n"}\n')
        me = event_of(lab, task).enter()
        result = me.run(name)["result"]
        assert (result["status"], result["baseline"]["exit_code"]) == ("failing", 1)
        result = me.run(name, module="tr a A")["result"]
        assert (result["status"], result["baseline"]["exit_code"]) == ("passing", 0)
        assert result["baseline"]["output"] == ("A\n" if name == "command" else "")


def test_a_slow_case_runs_again_and_only_its_output_shows_that(lab, doubler):
    me = event_of(lab, doubler).enter()
    module = "import time\ndef f(n):\n    print(n)\n    time.sleep({} * (n == 2))\n    return 4\n"
    quick, slow = (me.run("doubler", module=module.format(s))["result"] for s in (0, 0.3))
    assert {**slow["baseline"], "output": ""} == {**quick["baseline"], "output": ""}


def test_a_participant_cannot_stretch_a_test_commands_time(start_server, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/repair.yaml").write_text("test: . ./m.sh\npatchable: m.sh\n")
    (tmp_path / "app/m.sh").write_text("false\n")
    me = event_of(start_server({"repair": {"run_timeout_s": 0.5}}), tmp_path / "app").enter()
    assert "time limit" in me.run("app", module="sleep 60")["message"]


def test_a_build_without_git_leaves_out_the_hosts_own_tasks(tmp_path):
    own = [path.parent.name for path in ROOT.glob("examples/*/repair.yaml")]
    for task in [*(f"examples/{name}" for name in own), "examples/private", "tests/private"]:
        (tmp_path / task).mkdir(parents=True)
        (tmp_path / task / "repair.yaml").write_text("preview:\n")
    subprocess.run([ROOT / "scripts/embed_source.py", tmp_path, tmp_path / "out.c"], check=True)
    taken = (tmp_path / "out.stamp").read_text()
    assert "private" not in taken
    assert all(f"examples/{name}/" in taken for name in own)


def test_the_set_up_sees_only_the_starter_and_its_failure_is_free(lab, tmp_path):
    checks = [{"args": [], "expect": "# the starter"}]
    module = "def f():\n    return open('seen').read()\n"
    for setup, outcome in [("cp m.py seen", ("passing", 1)), ("false", ("error", 0))]:
        task = make_task(tmp_path / "app", {"m.py": "# the starter"}, checks, setup=setup)
        done = event_of(lab, task).enter().run("app", module=module)
        assert (done["status"], done["runs"]["used"]) == outcome, done


def test_a_model_reads_the_instructions_and_spends_the_events_tokens(lab, model, doubler):
    event = event_of(lab, doubler, model="openai/m", tokens=1000000)
    me = event.enter()
    model.script[:] = [patch({"m.py": "def f(n):\n    return n * 2 % 7\n"})]
    result = me.run("doubler", repair=True, instructions="Be brief.")["result"]
    assert "Be brief." in model.prompts[-1]
    assert (result["status"], result["proposal"]["verified"]) == ("unrepaired", False)
    assert result["attempts"][0]["hidden"] == {"passed": 0, "total": 1}
    spent = event.change()["tokens_spent"]
    assert spent > 0

    event.change(tokens=spent)
    calls = len(model.requests)
    done = me.run("doubler")
    assert (done["status"], len(model.requests)) == ("unrepaired", calls)
    assert "tokens" in done["message"]


@pytest.mark.concurrent
def test_parallel_requests_cannot_overspend(lab):
    event = Event(lab, runs=2)
    me = event.enter()

    def try_running(_):
        response = me.request("POST", f"apps/{BADGE}/run")
        return b"event: baseline" in response.body or response.json()["code"]

    with ThreadPoolExecutor(8) as pool:
        outcomes = []
        while "no_runs_left" not in outcomes or me.get()["running"]:
            outcomes += pool.map(try_running, range(8))
    assert (outcomes.count(True), me.get()["runs"]) == (2, {"budget": 2, "used": 2, "left": 0})
    assert set(outcomes) <= {True, "already_running", "no_runs_left"}


@pytest.mark.concurrent
def test_the_queue_stopping_and_leaving(lab):
    event = Event(lab)
    first, second, third = (event.enter() for _ in range(3))
    kept = first.run(BADGE)["result"]
    with first.running(BADGE, module=HANG) as hanging:
        until(hanging, "started")
        assert first.refusal("POST", f"apps/{QUOTE}/run") == (409, "already_running")
        with second.running(BADGE) as waiting, third.running(BADGE, module=HANG) as last:
            assert (until(waiting, "queued"), until(last, "queued")) == (
                {"position": 1},
                {"position": 2},
            )
            second.request("POST", "stop")
            done = until(waiting, "done")
            assert (done["status"], done["runs"]["used"], done["result"]) == ("stopped", 0, None)
            assert until(last, "queued") == {"position": 1}
            first.request("POST", "stop")
            done = until(hanging, "done")
            assert (done["status"], done["result"]) == ("stopped", kept)
            until(last, "started")
    eventually(lambda: not third.get()["running"], timeout=8)  # less than the evaluation's limit
    assert third.app(BADGE)["settings"]["module"] == HANG


def test_a_room_full_starts_at_once(start_server):
    server = start_server({"repair": {"evaluation_timeout_s": WAIT}})  # they crowd each other
    event, people = Event(server), 100 if SLOW else 16
    starter = event.enter().app(BADGE)["starter"]

    def take_part(n):
        module = f"print('I am {n}')\n" + (fixed(BADGE)["badge.py"] if n % 2 else starter)
        done = event.enter().run(BADGE, module=module)
        return done["status"], done["result"]["baseline"]["output"].splitlines()[0]

    with ThreadPoolExecutor(people) as pool:
        seen = list(pool.map(take_part, range(people)))
    assert seen == [("passing" if n % 2 else "failing", f"I am {n}") for n in range(people)]


def test_it_says_why_sandboxes_cannot_start(start_server):
    server = start_server({"disk_reserve_mb": 2**24})
    me = Event(server).enter()
    sandboxes = me.get()["sandboxes"]
    assert not sandboxes["ok"]
    assert "disk" in sandboxes["reason"]
    assert me.refusal("POST", f"apps/{BADGE}/run", {"module": "x"}) == (503, "no_sandboxes")
    assert (me.app(BADGE)["settings"]["module"], me.get()["runs"]["used"]) == ("x", 0)


@pytest.mark.parametrize(
    ("headers", "secure"), [({}, ""), ({"X-Forwarded-Proto": "https"}, "; Secure")]
)
def test_the_cookie(lab, headers, secure):
    event, me = Event(lab), Browser(lab)
    typed = {"code": f" {event.code.lower().replace('-', ' ')} "}
    cookie = me.request("POST", "enter", typed, headers).headers["Set-Cookie"]
    assert cookie.startswith("bothy_")
    assert cookie.endswith(f"; Path=/lab; Max-Age=21600; HttpOnly; SameSite=Strict{secure}")
    assert me.request("POST", "enter", typed).json()["participant"]["number"] == 1
    stolen = {"Cookie": me.cookie}
    me.request("POST", "leave")
    assert me.refusal("GET", "workspace", headers=stolen) == (401, "signed_out")


def test_every_route_refuses_other_origins_and_strangers(lab):
    me = Event(lab).enter()
    foreign = [
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": f"http://8080-abc.localhost:{lab.port}"},
        {"Sec-Fetch-Site": "same-site"},
    ]
    for method, pattern, access in declared_routes():
        route = fill_route(pattern).removeprefix("/lab/api/")
        for headers in foreign if access.startswith("LAB_") else []:
            assert me.refusal(method, route, headers=headers) == (403, "forbidden")
        for cookie in ("", f"{me.cookie}; {me.cookie}") if access == "LAB_COOKIE" else []:
            headers = {"Cookie": cookie, "Authorization": f"Bearer {lab.key}"}
            assert me.refusal(method, route, headers=headers) == (401, "signed_out")


def test_guessing_is_limited_and_locks_nobody_else_out(lab):
    chosen, random = Event(lab, code="Autumn 2030"), Event(lab)

    def knock(code, agent):
        return Browser(lab).request("POST", "enter", {"code": code}, {"User-Agent": agent}).status

    guesses = [knock(f"guess{n}", "script") for n in range(130)]
    assert guesses[:100] == [403] * 100
    assert 429 in guesses
    eventually(lambda: (knock("guess0", "script"), knock(chosen.code, "script")) == (429, 429))
    assert knock(random.code, "script") == 200
    for _ in range(60):
        assert [knock(code, "room") for code in ("a", "b", "autumn2030")] == [403, 403, 200]


def test_dates_seats_and_pausing(lab):
    event = Event(lab, seats=1)
    me, knock = event.enter(), ("POST", "enter", {"code": event.code})
    assert Browser(lab).refusal(*knock) == (403, "full")
    for change, refusal in [
        ({"paused": True}, (409, "paused")),
        ({"opens_at": "2999-01-01T00:00:00Z"}, (403, "closed")),
        ({"opens_at": None, "closes_at": "2001-01-01T00:00:00Z"}, (403, "closed")),
    ]:
        event.change(**change)
        assert me.refusal("POST", f"apps/{BADGE}/run") == refusal
    assert Browser(lab).refusal(*knock) == (403, "closed")
    assert me.get()["event"]["open"] is False


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        (f"apps/{BADGE}", {"attempts": 6}, 400),
        (f"apps/{BADGE}", {"repair": "yes"}, 400),
        (f"apps/{BADGE}", {"module": "a\0b"}, 400),
        (f"apps/{BADGE}", {"module": "a" * (128 * 1024 + 1)}, 413),
        (f"apps/{BADGE}", {"module": "", "model": "openai/m"}, 400),
        ("apps/none", {}, 404),
        ("workspace", {"app": "none"}, 404),
        ("workspace", {"name": "a\nb"}, 400),
        ("workspace", {"guide": {"a": "a" * 32768}}, 400),
    ],
)
def test_a_bad_save_changes_nothing(lab, route, body, status):
    me = Event(lab).enter()
    before = me.get()
    assert (me.request("PATCH", route, body).status, me.get()) == (status, before)


def test_the_recovery_pass(start_server):
    server = start_server()
    me, elsewhere = Event(server).enter(), Browser(server)
    me.run(BADGE, instructions="Mine.")
    old, new = (me.request("POST", "pass").body.decode() for _ in range(2))
    server.kill()
    server.start()
    assert elsewhere.refusal("POST", "recover", {"pass": old}) == (403, "wrong_pass")
    found = elsewhere.request("POST", "recover", {"pass": new}).json()
    assert (found["apps"], found["runs"]["used"]) == (me.get()["apps"], 1)
    stored = server.catalog_bytes()
    assert all(s[-40:].encode() not in stored for s in (json.loads(new)["pass"], me.cookie))

    elsewhere.request("DELETE", "pass")
    assert Browser(server).refusal("POST", "recover", {"pass": new}) == (403, "wrong_pass")
    assert me.get()["pass"] is elsewhere.get()["pass"] is None

    last = me.request("POST", "pass").json()["pass"]
    server.stop()
    with server.catalog() as db:
        (expires,) = db.execute("SELECT pass_expires_ms FROM lab_participants").fetchone()
        db.execute("UPDATE lab_participants SET pass_expires_ms = ?", [expires - 90 * 86400000])
        db.execute("UPDATE lab_cookies SET expires_ms = expires_ms - 6 * 3600000")
    assert round((expires / 1000 - time.time()) / 86400) == 90
    server.start()
    assert me.refusal("GET", "workspace") == (401, "signed_out")
    assert me.refusal("POST", "recover", {"pass": last}) == (403, "wrong_pass")


def test_nothing_that_leaves_holds_a_secret(lab, doubler):
    event = event_of(lab, doubler)
    me = event.enter()
    secrets = [str(SECRET), lab.key, KEY, event.code, me.cookie[-40:]]
    secrets.append(me.request("POST", "pass").json()["pass"])
    module = "def f(n):\n    print(n)\n    raise ValueError(n)\n"
    instructions = 'a: "b" \\ #c\n\t\x7f\x85\u2028é😀'
    with me.running("doubler", module=module, instructions=instructions) as news:
        sent = [list(news), me.get(), me.get("downloads/results"), me.get("downloads/settings")]
    assert sent[2]["results"]["doubler"]["baseline"]["hidden"] == {"passed": 0, "total": 1}
    assert sent[3]["settings"]["doubler"]["module"] == module
    files = members(me.service())
    own = {path: data for path, data in files.items() if path.startswith("defaults/task/")}
    assert not any(secret in str([sent, own]) for secret in secrets)
    assert files["src/lab/lab.h"] == (ROOT / "src/lab/lab.h").read_bytes()

    app = [{"path": path.split("/", 2)[2], "content": data.decode()} for path, data in own.items()]
    again = Event(lab, apps=[{"id": "again", "files": app}]).enter().app("again")
    assert (again["starter"], again["settings"]["instructions"]) == (module, instructions)


@pytest.mark.heavy
@slow
@pytest.mark.timeout(900)  # it compiles the whole project
def test_the_exported_service_builds_repairs_and_serves(lab, bothy):
    me = Event(lab).enter()
    module = "// mine\n" + me.app(QUOTE)["starter"]
    me.request("PATCH", f"apps/{QUOTE}", {"module": module, "repair": True, "attempts": 2})
    archive = me.service(f"?app={QUOTE}")
    subprocess.run(["tar", "xz", "-C", bothy.home], input=archive, check=True)
    source = bothy.home / "my-repair-service"
    (source / "web/node_modules").symlink_to(ROOT / "web/node_modules")  # there is no network
    command = [source / "scripts/start", "--listen", "127.0.0.1:0"]
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": bothy.home, "BOTHY_API_KEY": lab.key}
    env["CFLAGS"] = "-O0 -g0 -Wno-cpp"  # a third of the time
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            shown = ""
            while (line := process.stdout.readline()) and "listening on" not in line:
                shown += line
            assert "+  const deliveryCents = subtotalCents >= FREE_FROM_CENTS" in shown
            theirs = lab.tenant("default")  # a view, to be pointed at the new server
            theirs.key, theirs.url = lab.key, line.split()[-1]
            theirs.port = int(line.rpartition(":")[2])
            assert b"<script" in theirs.request("GET", "/lab").body
            again = Event(theirs).enter()
            assert again.app(QUOTE)["settings"] == me.app(QUOTE)["settings"]
            assert members(again.service()) == members(archive)
        finally:
            process.terminate()
            process.wait(WAIT)


def test_the_hosts_commands(lab, bothy, doubler):
    def host(*args, code=0):
        done = bothy("lab", *args, env={**lab.client_env, "TZ": "Etc/GMT-2"})
        assert done.returncode == code, done.stderr
        return done.stdout if code == 0 else done.stderr

    flags = ["--app", doubler, "--app", BADGE, "--runs", 1, "--closes", "2999-01-31", "--json"]
    made = json.loads(host("create", "--code", "my-event", *flags))
    fits(lab, "Lab", made)
    assert (made["apps"], made["closes_at"]) == (["doubler", BADGE], "2999-01-31T22:00:00.000Z")
    people = [Browser(lab), Browser(lab)]
    for browser, name in zip(people, ('=1+1;@A,"é"', "Bo"), strict=True):
        browser.request("POST", "enter", {"code": "MYEVENT", "name": name})
    people[0].run("doubler", repair=True)
    host("top-up", "my-event", "--runs", 2)
    host("top-up", "my-event", "--runs", 4, "--participant", 2)
    assert [each.get()["runs"]["left"] for each in people] == [2, 7]
    assert host("participants", "my-event").splitlines()[2].split()[:3] == ["2", "0", "7"]
    rows = list(csv.DictReader(io.StringIO(host("export", "my-event").removeprefix("\ufeff"))))
    assert (len(rows), rows[0]["name"]) == (4, "'=1+1;'@A,\"é\"")
    first = json.loads(host("export", "my-event", "--json"))["results"][0]
    assert (first["status"], first["hidden_passed"], first["verified"]) == ("repaired", 1, True)
    for action in ("pause", "resume"):
        host(action, "my-event")
        assert people[0].get()["event"]["paused"] is (action == "pause")

    assert "another event" in host("create", "--code", "MY EVENT", code=1)
    assert "my-event" not in host("set", "my-event", "--new-code", "--tokens", 5)
    assert made["id"] in host("ls")
    assert Browser(lab).refusal("POST", "enter", {"code": "my-event"}) == (403, "wrong_code")
    assert people[0].get()["participant"]["number"] == 1
    host("rm", made["id"])
    assert people[0].refusal("GET", "workspace") == (401, "signed_out")

    with (doubler / "repair.yaml").open("a") as file:
        file.write("preview: {rows: [a]}\n")
    for flags, cause in [
        (["--app", doubler], "repair.yaml:7: rows"),
        (["--app", "nothing"], BADGE),
        (["--app", BADGE, "--app", BADGE], "two apps"),
        (["--code", "abc"], "6 to 40"),
        (["--opens", "2030-02-30"], "--opens"),
        (["--opens", "2030-02-02", "--closes", "2030-02-01"], "before it opens"),
        (["--model", "nobody/m"], "nobody/m"),
    ]:
        assert cause in host("create", *flags, code=2)
