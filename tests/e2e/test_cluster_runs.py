"""Agents, repairs, apps, deploys and labs on several nodes, through losses, drains and outages."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from agenting import Agent, create, start
from apping import APP, furnish, start_app, visit
from clustering import CALM_LEASE_S, Cluster
from harness import WAIT, eventually, slow
from imaging import write_tree
from repairing import make_task, patch
from scripted import Gate, Reply, Scripted, call, tries
from workshop import Event, files_of, until

SHOP, SHOP_URL = "/v1/deploys/shop", "http://shop.localhost"
HOLD = "touch /tmp/holding; until [ -e /tmp/go ]; do sleep 0.05; done"
DOUBLE = patch({"m.py": "def f(x):\n    return x * 2\n"})


@pytest.fixture(scope="module")
def models():
    with Scripted() as made:
        yield made


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    files = {"m.py": "def f(x):\n    return x + 2\n"}
    checks = [{"args": [3], "expect": 6}], [{"args": [5], "expect": 10}]
    return files_of(make_task(tmp_path_factory.mktemp("task"), files, *checks))


@pytest.fixture(scope="module")
def pair(site, models):
    settings = {"agents": {"max_working": 3}}
    with contextlib.closing(Cluster(site, settings, models.env, CALM_LEASE_S)) as cluster:
        yield cluster.start(2)


def node_of(cluster, table, id):
    [[name]] = cluster.sql(
        f"SELECT n.name FROM {table} t JOIN nodes n ON n.id = t.node WHERE t.id = '{id}'"
    )
    return next(node for node in cluster.nodes if node.name == name)


def hold_in(agent):
    """Its sandbox, once a command has come to HOLD."""
    agent.until("tool_started", lambda data: HOLD in data["arguments"].get("command", ""))
    box = agent.sandbox
    eventually(lambda: box.sh("test -e /tmp/holding").code == 0)
    return box


def start_repair(node, models, task, gate):
    model = models.always(lambda _: gate.hold() or DOUBLE).model
    answer = node.request(
        "POST", "/v1/repairs", {"files": task, "model": model, "background": True}
    )
    assert answer.status == 202, answer
    gate.wait()
    return answer.json()["id"]


def deploy(box, **fields):
    return box.server.request("POST", "/v1/deploys", {"sandbox": box.id, "name": "shop", **fields})


def statuses(node, path=SHOP):
    return [release["status"] for release in node.get(path)["releases"]]


def starts(cluster, box):
    """By the catalog, since a request would itself bring the app back."""
    rows = cluster.sql(f"SELECT starts FROM apps WHERE sandbox = '{box.id}' AND state = 2")
    return rows and int(rows[0][0])


def check_trace(agent):
    events = agent.events()
    assert [event.number for event in events] == list(range(1, len(events) + 1))
    for kind in ("tool_started", "tool_result"):
        calls = [event.data["call"] for event in events if event.type == kind]
        assert len(calls) == len(set(calls))


# ---- With every node well.


def test_any_node_steers_an_agent(pair, models):
    script = models.script(call("write", path="a", content="1\n"), "Done.", "Again.")
    with create(pair.nodes[0], model=script.model, name="ada", policy="ask") as made:
        owner = node_of(pair, "agents", made.id)
        [other] = pair.others(owner)
        agent = Agent(other, "ada")
        agent.send("go")
        agent.decide(agent.until("approval_asked").data["call"])
        assert agent.outcome()["status"] == "completed"
        assert "+1" in agent.diff()
        assert pair.owner(agent.sandbox) is owner
        again = other.request("POST", "/v1/agents", {"model": script.model, "name": "ada"}).json()
        assert (again["id"], again["created"]) == (made.id, False)
        with agent.branch(agent.describe()["events"]) as branch:
            assert branch.say("more")["text"] == "Again."
    assert pair.sql(f"SELECT 1 FROM claims WHERE name IN ('{made.id}', '{branch.id}')") == []


def test_an_agent_goes_to_the_sandbox_that_it_borrows(pair, models):
    a, b = pair.nodes
    first, second = a.create_here(), b.create_here()
    model = models.always(
        lambda seen: "Done." if seen.results else call("exec", command="> x")
    ).model
    with create(b, model=model, sandbox=first.id) as agent:
        assert agent.say("go")["status"] == "completed"
        assert node_of(pair, "agents", agent.id) is a
        agent.clear()
        assert agent.request("PATCH", "", {"sandbox": second.id}).status == 200
        assert agent.say("go")["status"] == "completed"
        assert node_of(pair, "agents", agent.id) is b
        ties = f"SELECT a.tie = s.tie FROM agents a, sandboxes s WHERE s.id = '{second.id}'"
        assert pair.sql(f"{ties} AND a.id = '{agent.id}'") == [["t"]]
    for box in (first, second):
        assert box.read("x") == b""
        box.delete()
    assert pair.sql("SELECT name FROM claims WHERE name ~ '^[a-z2-7]{26}$'") == []


def test_a_strangers_sandbox_on_another_node_may_have_an_agents_name(pair, models):
    with create(pair.nodes[0], model=models.script("Done.").model, name="twin") as agent:
        [other] = pair.others(node_of(pair, "agents", agent.id))
        stranger = other.create_here()
        pair.sql(f"UPDATE sandboxes SET name = 'twin' WHERE id = '{stranger.id}'")
        agent.clear()
        assert agent.say("go")["status"] == "completed"
        assert agent.sandbox.id != stranger.id
    assert stranger.sh("true").code == 0
    stranger.delete()


@pytest.mark.concurrent
def test_no_more_agents_work_at_once_than_the_cluster_allows(pair, models):
    gate = Gate()
    model = models.always(Reply("Done.", gate=gate)).model
    boxes = [node.create_here() for node in pair.nodes]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(8) as pool:
        agents = [
            stack.enter_context(create(box.server, model=model, sandbox=box.id))
            for box in boxes * 4
        ]
        stack.callback(gate.open)
        answers = pool.map(lambda each: each.request("POST", "/messages", {"text": "go"}), agents)
        assert sorted(answer.status for answer in answers) == [202] * 3 + [503] * 5
    for box in boxes:
        box.delete()


def test_any_node_reads_and_stops_a_repair(pair, models, task):
    gate = Gate()
    run = start_repair(pair.nodes[0], models, task, gate)
    [other] = pair.others(node_of(pair, "runs", run))
    with other.stream("GET", f"/v1/repairs/{run}/events") as events:
        assert other.get(f"/v1/repairs/{run}")["state"] == "running"
        assert other.request("POST", f"/v1/repairs/{run}/stop").json()["state"] == "stopped"
        assert b"event: report" in events.read()
    gate.open()


def test_a_deploy_is_replaced_from_another_node(pair):
    a, b = pair.nodes
    old, new = furnish(a.create_here()), furnish(b.create_here(), "v2")
    assert deploy(old, **APP).status == 200
    assert visit(b, SHOP_URL).body == b"v1"
    assert [each["status"] for each in b.get("/v1/deploys")["deploys"]] == ["running"]
    assert deploy(new).status == 200
    assert [visit(node, SHOP_URL).body for node in (a, b)] == [b"v2", b"v2"]
    eventually(lambda: statuses(b) == ["live", "retired"])
    assert "serving v2" in a.get(f"{SHOP}/logs")["text"]
    assert a.request("DELETE", SHOP).status == 204
    assert [visit(node, SHOP_URL).status for node in (a, b)] == [404, 404]
    eventually(lambda: pair.sql("SELECT 1 FROM sandboxes WHERE keeper = 'deploy'") == [])
    old.delete()
    new.delete()


def test_a_participant_has_one_run_whichever_node_is_asked(pair):
    a, b = pair.nodes
    event = Event(a)
    me = event.enter()
    with me.running("stock-badge", module="import time\ntime.sleep(60)\n") as news:
        until(news, "started")
        me.server = event.server = b
        assert me.refusal("POST", "apps/stock-badge/run", {}) == (409, "already_running")
        event.enter()
        roster = b.get(f"{event.path}/participants")["participants"]
        assert [each["running"] for each in roster] == [True, False]
        assert me.request("POST", "stop", {}).status == 200
        assert until(news, "done")["status"] == "stopped"
    assert b.request("DELETE", event.path).status == 204


# ---- One node with something of everything under way is lost.


@pytest.fixture(scope="module")
def loss(site, models, task):
    with contextlib.closing(Cluster(site, env=models.env)) as cluster, ThreadPoolExecutor() as pool:
        [lost] = cluster.start(1).nodes
        script = models.script(
            call("write", path="saved", content="1\n"),
            call("exec", command="true"),
            [
                call("write", path="unsaved", content="2\n"),
                call("exec", command=f"echo ran >> count; {HOLD}"),
                call("write", path="never", content="3\n"),
            ],
            call("exec", command="ls"),
            "Done.",
        )
        busy = create(lost, model=script.model, message="go")
        asking = models.script(call("write", path="a", content="1"), "Done.").model
        waiting = create(lost, model=asking, policy="ask", message="go")
        gate = Gate()
        run = start_repair(lost, models, task, gate)
        box = furnish(lost.create())
        start_app(box)
        box.checkpoint()
        assert deploy(box).status == 200
        pool.submit(deploy, box, env={"WARM": "600"}, start_timeout_s=600)
        eventually(lambda: statuses(lost) == ["deploying", "live"])
        asked = waiting.until("approval_asked").data["call"]
        hold_in(busy)
        survivor = cluster.add().start()
        lost.power_off()
        gate.open()
        busy.server = waiting.server = survivor
        cluster.wait_for_state(lost, "lost")
        yield SimpleNamespace(**locals())


def test_a_turn_goes_on_unasked_and_the_model_is_told_what_was_lost(loss):
    eventually(lambda: len(loss.script.seen) == 5)
    outcome = loss.busy.outcome()
    assert outcome["status"] == "completed", outcome
    assert [change["path"] for change in outcome["result"]["changes"]] == ["saved"]
    check_trace(loss.busy)
    results = loss.busy.of_type("tool_result")
    assert [(each["failed"], each.get("interrupted")) for each in results[2:5]] == [
        (False, None),
        (True, True),
        (True, None),
    ]
    [recovered] = loss.busy.of_type("recovered")
    assert recovered["calls"] == [each["call"] for each in results[2:4]]
    told = loss.script.seen[3]
    assert told.prompt == recovered["text"]
    assert "- write unsaved\n- exec echo ran" in told.prompt
    assert "Not run: the sandbox's machine was lost" in told.results[2].text
    loss.busy.say("more")
    assert len(loss.busy.of_type("recovered")) == 1


def test_an_approval_waits_where_it_is_until_it_is_answered(loss):
    assert node_of(loss.cluster, "agents", loss.waiting.id) is loss.lost
    loss.waiting.decide(loss.asked)
    assert loss.waiting.outcome()["status"] == "completed"
    assert loss.waiting.sandbox.read("a") == b"1"


def test_a_lost_repair_ends_as_interrupted(loss):
    eventually(lambda: loss.survivor.get("/v1/repairs")["repairs"][0]["state"] == "interrupted")
    events = loss.survivor.request("GET", f"/v1/repairs/{loss.run}/events").body
    assert events.count(b"event: interrupted") == 1


def test_apps_and_deploys_come_back_unasked(loss):
    eventually(lambda: starts(loss.cluster, loss.box) == 2)
    assert loss.survivor.get(f"{loss.box.path}/apps/web")["crashes"] == 0
    eventually(lambda: loss.survivor.get(SHOP)["status"] == "running")
    eventually(lambda: statuses(loss.survivor) == ["failed", "live"])
    assert visit(loss.survivor, SHOP_URL).body == b"v1"
    eventually(lambda: len(loss.cluster.sql("SELECT 1 FROM sandboxes WHERE keeper <> ''")) == 1)


# ---- Outages and drains.


def test_an_outage_pauses_work_and_a_drain_moves_it(start_cluster, models, task):
    cluster = start_cluster(1, {"node": {"lease_s": CALM_LEASE_S}}, models.env)
    [a] = cluster.nodes
    thought, patched = Gate(), Gate()
    script = models.script(
        tries(Reply(calls=[call("ls")], gate=thought), call("ls")),
        call("exec", command=f"echo ran >> count; {HOLD}"),
        "Done.",
    )
    agent = create(a, model=script.model, message="go")
    run = start_repair(a, models, task, patched)
    box = furnish(a.create())
    start_app(box)
    thought.wait()
    cluster.database.stop()
    thought.open()
    patched.open()
    eventually(lambda: "its turn is paused" in a.log)
    assert agent.request("GET", "").status == 503
    cluster.database.start()
    eventually(lambda: agent.request("GET", "").status == 200)
    hold_in(agent)
    eventually(lambda: a.get(f"/v1/repairs/{run}")["status"] == "repaired")

    agent.server = b = cluster.add().start()
    assert b.request("POST", f"/v1/nodes/{a.name}/drain").status in (200, 202)
    eventually(lambda: starts(cluster, box) == 2)
    eventually(lambda: script.seen[-1].step == 2)
    outcome = agent.outcome()
    assert (outcome["status"], agent.sandbox.read("count")) == ("completed", b"ran\n")
    assert agent.of_type("tool_result")[-1]["failed"]
    assert (len(agent.of_type("retrying")), agent.of_type("recovered")) == (1, [])
    assert b.get(f"{box.path}/apps/web")["crashes"] == 0
    check_trace(agent)


LATE_COMMIT = """
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER dawdle AFTER INSERT ON agent_events DEFERRABLE INITIALLY DEFERRED
  FOR EACH ROW WHEN (new.type = 'tool_result') EXECUTE FUNCTION dawdle()"""


@slow
def test_an_event_whose_commit_got_no_answer_is_not_stored_twice(start_cluster, models):
    cluster = start_cluster(1, env=models.env)
    [node] = cluster.nodes
    cluster.sql(LATE_COMMIT)
    model = models.script(call("exec", command="echo ran >> count"), "Done.").model
    agent = create(node, model=model, message="go")
    eventually(lambda: cluster.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    with node.cut_off(cluster.database):
        eventually(lambda: "its turn is paused" in node.log, 2 * WAIT)
        assert cluster.sql("SELECT 1 FROM agent_events WHERE type = 'tool_result'")
    eventually(lambda: agent.request("GET", "").status == 200)
    assert agent.outcome()["status"] == "completed"
    assert agent.sandbox.read("count") == b"ran\n"
    check_trace(agent)


@slow
def test_a_stage_waits_for_the_bucket_unless_it_is_stopped(start_cluster, models):
    cluster = start_cluster(1, env=models.env)
    model = models.script(call("write", path="a", content="1\n"), "Done.").model
    with cluster.objects.stopped():
        agent, stopped = (create(cluster.nodes[0], model=model, message="go") for _ in range(2))
        agent.until("retrying")
        stopped.until("retrying")
        stopped.stop()
        assert stopped.outcome()["status"] == "stopped"
    assert agent.outcome()["status"] == "completed"
    assert "+1" in agent.diff()


@slow
def test_a_family_moves_together_and_a_program_is_not_run_again(start_cluster, models, bothy):
    service = {"kind": "openai", "upstream": models.url, "secret": "sk-0123456789abcdef"}
    cluster = start_cluster(1, {"services": {"gpt": {**service, "models": ["m"]}}}, models.env)
    [lost] = cluster.nodes
    context = {
        "Dockerfile": "FROM host\nCOPY --chmod=755 codex /opt/\nENV PATH=/opt:/usr/bin:/bin\n",
        "codex": Path(__file__).with_name("coding_stand_in.py").read_text(),
    }
    context = write_tree(bothy.home / "context", context)
    assert bothy("image", "build", "coding-clis", context, env=lost.client_env).returncode == 0
    script = models.script(call("delegate", name="kid", program="codex", task="hold()"), "Done.")
    parent = start(lost, "/v1/agents", model=script.model, delegates=True, message="go")
    parent.until("child", lambda data: data["event"]["data"].get("text") == "holding\n")
    parent.server = cluster.add().start()
    cluster.add().start()
    lost.power_off()
    eventually(lambda: len(script.seen) == 2)
    assert parent.outcome()["status"] == "completed"
    [child] = parent.children()
    assert "the node that ran it was lost" in child.outcome()["error"]
    assert "kid: failed" in script.seen[1].results[0].text
    assert len(child.of_type("text")) == 1
    assert node_of(cluster, "agents", child.id) is node_of(cluster, "agents", parent.id)


@slow
def test_survivors_share_a_lost_nodes_turns(start_cluster, models):
    cluster = start_cluster(1, env=models.env)
    [lost], gate = cluster.nodes, Gate()
    script = models.always(Reply("Done.", gate=gate))
    for _ in range(24):
        create(lost, model=script.model, message="go")
    eventually(lambda: len(script.seen) == 24)
    cluster.add().start()
    cluster.add().start()
    lost.power_off()
    gate.open()
    ended = "SELECT count(*), count(DISTINCT node) FROM agents WHERE status = 'completed'"
    eventually(lambda: cluster.sql(ended)[0][0] == "24")
    assert cluster.sql(ended) == [["24", "2"]]
