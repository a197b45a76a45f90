"""How long a node waits for what is away, as docs/limits.md says. Its clocks skip most of that."""

import contextlib
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import chatgpt
from agenting import create
from clustering import Cluster
from harness import WAIT, eventually, slow
from limiting import HOUR
from provider import Provider
from scripted import Gate, call
from test_cluster_depot import refusal, relay  # noqa: F401
from test_cluster_quotas import database_shut
from test_cluster_runs import HOLD, hold_in, models, start_repair, task  # noqa: F401
from test_limits_cluster import add_skipping, is_upload
from test_models import RESPONSES, ask
from test_models import call as call_model
from test_subscription import service
from workshop import Event, until

# ruff: noqa: F811
pytestmark = [slow, pytest.mark.heavy]
SETTLE_S = 3  # from the cause of a wait to its start
MARGIN_S = 5


class Hesitant(chatgpt.ChatGPT):
    def renew(self, body):
        self.server.gate.hold()
        return super().renew(body)


@pytest.fixture(scope="module")
def backend():
    with chatgpt.serve(Hesitant) as made, chatgpt.serve(Provider) as made.api:
        made.logins = {name: chatgpt.Login(name, -1) for name in ("within", "past")}
        yield made


@pytest.fixture(scope="module")
def pair(site, models, relay, backend):
    settings = {
        "node": {"save_s": 86400},
        "repair": {"run_timeout_s": HOUR, "evaluation_timeout_s": HOUR},
        "services": {k: service(backend, each.auth_json()) for k, each in backend.logins.items()},
    }
    with contextlib.closing(Cluster(site, settings, models.env | relay.env, HOUR)) as made:
        for _ in range(2):
            add_skipping(made).start()
        yield made


def lapse(node, limit_s, is_within):
    """A wait is about to begin. Takes it to a little short of its limit, or just past that."""
    time.sleep(SETTLE_S)
    node.clock.skip(limit_s - SETTLE_S - MARGIN_S if is_within else limit_s)
    time.sleep(2)  # in which it tries again


both_ways = pytest.mark.parametrize("is_within", [True, False], ids=["within", "past"])


@both_ways
def test_a_run_waits_five_minutes_to_record_an_event(pair, models, task, is_within):
    gate = Gate()
    run = start_repair(pair.nodes[0], models, task, gate)
    [[name]] = pair.sql(f"SELECT name FROM runs r JOIN nodes n ON n.id = node WHERE r.id = '{run}'")
    [node] = (each for each in pair.nodes if each.name == name)
    with database_shut(pair):
        gate.open()
        lapse(node, 300, is_within)
    state = f"SELECT state FROM runs WHERE id = '{run}' AND state <> 'running'"
    eventually(lambda: pair.sql(state))
    assert (pair.sql(state) != [["interrupted"]]) == is_within


@both_ways
def test_a_labs_run_waits_a_minute_to_store_its_result(pair, is_within):
    node = pair.nodes[0]
    eventually(lambda: node.request("GET", "/v1/labs").status == 200)
    me = Event(node).enter()
    with me.running("stock-badge", module="import time\ntime.sleep(1)\n") as news:
        until(news, "started")
        time.sleep(0.5)
        with database_shut(pair):
            lapse(node, 60, is_within)
        done = until(news, "done")
    assert (done["status"] != "error") == is_within, done


@both_ways
def test_a_node_waits_half_a_minute_for_anothers_renewal(pair, backend, is_within):
    eventually(lambda: {node.request("GET", "/v1/labs").status for node in pair.nodes} == {200})
    login, backend.gate = "within" if is_within else "past", Gate()
    first, second = (node.create_here(services=[login], network="none") for node in pair.nodes)
    with ThreadPoolExecutor() as pool:
        renewing = pool.submit(call_model, first, RESPONSES, ask(stream=True))
        backend.gate.wait()
        waiting = pool.submit(call_model, second, RESPONSES, ask(stream=True))
        lapse(second.server, 30, is_within)
        backend.gate.open()
    assert (renewing.result().status, waiting.result().status) == (200, 200 if is_within else 502)


def refusing(times):
    """A hook that refuses uploads, and notes when."""

    def hook(request):
        if is_upload(request):
            times.append(time.monotonic())
            return 503, refusal("SlowDown")
        return None

    return hook


def test_a_paused_turn_tries_every_four_seconds(pair, relay, models):
    model, times = models.script(call("write", path="a", content="1\n"), "Done.").model, []

    def pauses():
        return [b - a for a, b in itertools.pairwise(times) if b - a > 3]

    with relay.hooked(refusing(times)):
        agent = create(pair.nodes[0], model=model, message="go")
        eventually(lambda: len(pauses()) == 3)
    assert all(3.9 < each < 6 for each in pauses()), pauses()
    assert agent.outcome()["status"] == "completed"


@pytest.mark.parametrize(("silence_s", "status"), [(3.4, 200), (5.5, 503)])
def test_a_silent_bucket_has_a_second_or_two_and_a_probe(pair, relay, silence_s, status):
    box = pair.nodes[0].create_here()
    box.write("a", f"after {silence_s}")
    ends = []

    def hook(request):
        if is_upload(request) and not ends:
            ends.append(time.monotonic() + silence_s)
        if ends:
            time.sleep(max(ends[0] - time.monotonic(), 0))

    with relay.hooked(hook):
        assert box.request("POST", "/checkpoints", {}).status == status
    eventually(lambda: box.request("POST", "/checkpoints", {}).status == 200)


@both_ways
def test_a_drain_tries_for_two_minutes_to_save(start_cluster, relay, is_within):
    cluster = start_cluster(0, env=relay.env, lease_s=HOUR)
    node = add_skipping(cluster).start()
    node.create().write("a", "unsaved")
    with relay.hooked(refusing([])):
        assert node.request("POST", "/v1/drain", {"timeout_s": 0}).status < 300
        eventually(lambda: "begin the drain" in node.log)
        lapse(node, 120, is_within)
    node.process.wait(WAIT)
    leases = len(cluster.sql("SELECT 1 FROM leases"))
    assert (node.stop(), leases) == ((0, 0) if is_within else (1, 1))


def test_fifty_lost_calls_are_named(start_cluster, models):
    cluster = start_cluster(1, env=models.env)
    [lost], scripts = cluster.nodes, []
    for count in (50, 51):
        writes = [call("write", path=f"f{i}", content="a") for i in range(count - 1)]
        scripts.append(models.script([*writes, call("exec", command=HOLD)], "Done."))
        hold_in(create(lost, model=scripts[-1].model, message="go"))
    cluster.add().start()
    lost.power_off()
    eventually(lambda: all(len(script.seen) == 2 for script in scripts))
    told = [script.seen[1].prompt for script in scripts]
    assert [(each.count("\n- "), "and 1 more" in each) for each in told] == [(50, 0), (50, 1)]
