"""Repairs as runs: their record, their events, and how they end."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jsonschema
import pytest

from harness import WAIT, Server, eventually
from repairing import Raw, ScriptedModel, make_task, patch, wrap

DOUBLE = patch({"m.py": "def f(x):\n    return x * 2\n"})
STREAM = {"Accept": "text/event-stream"}


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def body(tmp_path_factory):
    files = {"m.py": "def f(x):\n    return x + 2\n"}
    public, hidden = [{"args": [3], "expect": 6}], [{"args": [771001], "expect": 1542002}]
    task = make_task(tmp_path_factory.mktemp("task"), files, public, hidden)
    return {"files": [{"path": p.name, "content": p.read_text()} for p in task.iterdir()]}


@pytest.fixture(scope="module")
def served(model):
    with closing(Server(None, model.env)) as server:
        yield server.start()


def parse(response):
    """(id, name, data) for each event."""
    assert response.status == 200, response
    blocks = response.body.decode("ascii").split("\n\n")[:-1]
    events = [dict(line.split(": ", 1) for line in block.split("\n")) for block in blocks]
    return [(int(e["id"]), e["event"], json.loads(e["data"])) for e in events]


def start_waiting(server, model, body):
    """The path of a run that is waiting for the model."""
    model.script[:], asked = [None], len(model.requests)
    model.abandoned.clear()
    answer = server.request("POST", "/v1/repairs", {**body, "background": True})
    assert (answer.status, answer.json()["state"]) == (202, "running")
    eventually(lambda: len(model.requests) > asked)
    return answer.headers["Location"]


def test_a_stream_can_be_read_again_from_any_event(served, model, body):
    model.script[:] = ["No.", DOUBLE]
    answer = served.request("POST", "/v1/repairs", body, headers=STREAM)
    events, run = parse(answer), answer.headers["Bothy-Run"]
    assert [n for n, _, _ in events] == list(range(1, len(events) + 1))
    steps = [(name, data) for _, name, data in events if name != "progress"]
    names = "started baseline attempt judged attempt proposed judged report"
    assert [name for name, _ in steps] == names.split()
    report = steps[-1][1]
    assert (steps[0][1], report["id"], report["status"]) == ({"id": run}, run, "repaired")
    assert [data for name, data in steps if name == "judged"] == report["attempts"]
    assert steps[1][1] == report["baseline"]
    assert b"771001" not in answer.body

    path = f"/v1/repairs/{run}/events"
    for n in range(len(events)):
        assert parse(served.request("GET", path, headers={"Last-Event-ID": n})) == events[n:]
    assert parse(served.request("GET", f"{path}?after=3")) == events[3:]
    for last, status in ((len(events), 204), (len(events) + 1, 400), ("x", 400), (-1, 400)):
        assert served.request("GET", path, headers={"Last-Event-ID": last}).status == status
    record = served.get(f"/v1/repairs/{run}")
    assert (record["state"], record["status"]) == ("finished", "repaired")
    assert (record["events"], record["report"]) == (len(events), report)


@pytest.mark.concurrent
def test_stop_ends_a_model_call_and_every_reader_hears(served, model, body):
    path = start_waiting(served, model, body)
    with served.stream("GET", f"{path}/events") as leaver:
        leaver.readline()
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(served.request, "GET", f"{path}/events") for _ in range(4)]
        time.sleep(0.2)
        assert served.get(path)["state"] == "running"
        stopped = served.request("POST", f"{path}/stop").json()
    assert (stopped["state"], stopped["report"]["status"]) == ("stopped", "error")
    assert model.abandoned.wait(WAIT)
    assert all(parse(r.result())[-1][1:] == ("report", stopped["report"]) for r in readers)
    assert served.request("POST", f"{path}/stop").json() == stopped


def test_a_client_that_leaves_stops_its_run(served, model, body):
    model.script[:], asked = [None], len(model.requests)
    with served.stream("POST", "/v1/repairs", body, headers=STREAM) as response:
        eventually(lambda: len(model.requests) > asked)
    path = f"/v1/repairs/{response.headers['Bothy-Run']}"
    eventually(lambda: served.get(path)["state"] == "stopped")


def test_a_run_is_its_tenants_alone_until_it_is_deleted(served, model, body):
    path, stranger = start_waiting(served, model, body), served.tenant("stranger")
    calls = [("GET", ""), ("GET", "/events"), ("POST", "/stop"), ("DELETE", "")]
    assert [stranger.request(method, path + rest).status for method, rest in calls] == [404] * 4
    assert stranger.get("/v1/repairs")["repairs"] == []
    (listed,) = served.get("/v1/repairs", state="running")["repairs"]
    assert path.endswith(listed["id"])
    assert served.request("DELETE", path).status == 204
    assert model.abandoned.wait(WAIT)
    assert [served.request(method, path + rest).status for method, rest in calls] == [404] * 4


def test_runs_are_listed_in_pages(served, body):
    tenant, prefer = served.tenant("pages"), {"Prefer": "respond-async"}
    answers = [
        tenant.request("POST", "/v1/repairs", {**body, "check": True}, headers=prefer)
        for _ in range(3)
    ]
    assert {answer.status for answer in answers} == {202}
    first = tenant.get("/v1/repairs", limit=2)
    second = tenant.get("/v1/repairs", limit=2, cursor=first["next_cursor"])
    runs = first["repairs"] + second["repairs"]
    assert sorted(run["id"] for run in runs) == sorted(a.json()["id"] for a in answers)
    assert runs == sorted(runs, key=lambda run: run["created_at"], reverse=True)
    assert second["next_cursor"] is None
    assert tenant.request("GET", "/v1/repairs?state=done").status == 400


def test_a_run_that_the_server_cuts_off_is_interrupted(start_server, model, body):
    server = start_server({"runs": {"max_kept": 2}}, model.env)
    oldest = server.request("POST", "/v1/repairs", {**body, "check": True}).json()["id"]
    for end in (server.stop, server.kill):
        path = start_waiting(server, model, body)
        before = server.get(path)["events"]
        end()
        server.start()
        record, events = server.get(path), parse(server.request("GET", f"{path}/events"))
        assert record["state"] == "interrupted"
        assert len(events) == record["events"] > before
    assert (events[-1][1], record["report"]) == ("interrupted", None)
    eventually(lambda: server.request("GET", f"/v1/repairs/{oldest}").status == 404)
    assert len(server.get("/v1/repairs")["repairs"]) == 2


def test_tokens_are_capped_and_charged_to_the_tenant(served, model, body):
    def counted(text):
        usage = {"prompt_tokens": 1500, "completion_tokens": 400}
        return Raw(200, {**wrap("/v1/chat/completions", text), "usage": usage})

    model.script[:] = [counted("No."), counted(DOUBLE)]
    tenant = served.tenant("payer")
    report = tenant.request("POST", "/v1/repairs", {**body, "max_tokens": 2000}).json()
    assert (report["status"], len(report["attempts"])) == ("unrepaired", 1)
    assert "100 of the run's 2000 are left" in report["message"]
    assert report["tokens"] == {"input": 1500, "output": 400, "calls": 1, "estimated": False}
    assert 0 < model.requests[-1][2]["max_tokens"] < 2000
    assert "1500" in json.dumps(tenant.get("/v1/budget"))


def test_the_report_fits_its_schema(served, model, body):
    model.script[:] = ["No.", patch({"m.py": "def f(x):\n    return 0\n"}), DOUBLE]
    report = served.request("POST", "/v1/repairs", body).json()
    components = served.get("/v1/openapi.json")["components"]
    assert set(report) == set(components["schemas"]["RepairReport"]["properties"])
    schema = {"$ref": "#/components/schemas/RepairRun", "components": components}
    jsonschema.validate(served.get(f"/v1/repairs/{report['id']}"), schema)


def test_no_history_enters_a_sandbox_whoever_packed_the_task(served):
    names = ["m.sh", ".git/objects/ab", "lib/.git", "lib/__pycache__/test_hidden.pyc"]
    task = {"files": [{"path": name, "content": "x"} for name in names], "check": True}
    report = served.request("POST", "/v1/repairs", {**task, "test": "find . -type f"}).json()
    assert report["baseline"]["output"] == "./m.sh\n"


def test_no_task_outlasts_the_operators_ceiling(start_server, model, body):
    server = start_server({"repair": {"max_time_s": 1}}, env=model.env)
    for key in ("run_timeout_s", "setup_timeout_s", "evaluation_timeout_s"):
        answer = server.request("POST", "/v1/repairs", {**body, key: 2})
        assert (answer.status, b"repair.max_time_s" in answer.body) == (400, True)
    model.script[:] = [None]
    slow = [{}, {"setup": "sleep 60"}, {"test": "sleep 60"}]
    with ThreadPoolExecutor() as pool:
        for answer in pool.map(lambda s: server.request("POST", "/v1/repairs", body | s), slow):
            assert "repair.max_time_s" in answer.json()["message"]
