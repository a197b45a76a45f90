"""Budgets, allowances and limits hold for a cluster as they do for one machine."""

import collections
import contextlib
import os
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import chatgpt
import previewing
from clustering import CALM_LEASE_S, Cluster
from harness import WAIT, events, eventually, slow
from provider import Provider, cap_of
from test_disk import MIB, inspect, put, refusal
from test_models import CHAT, RESPONSES, SECRET, SPENT, ask, begin, call, put_run
from test_subscription import service
from workshop import Browser, Event

RUN = "/v1/budget/runs"
RULES = {"api.rules.test": {"headers": {"X-Stage": "test"}}}


@pytest.fixture(scope="module")
def backend():
    with chatgpt.serve(chatgpt.ChatGPT) as made, chatgpt.serve(Provider) as made.api:
        made.logins = {"aged": chatgpt.Login("aged", -1)}
        yield made


def settings(backend, **more):
    gpt = {"kind": "openai", "upstream": f"{backend.api.url}/v1", "secret": SECRET}
    services = {
        "gpt": {**gpt, "models": ["m"], "tenants": "*"},
        "aged": service(backend, backend.logins["aged"].auth_json()),
    }
    return {"services": services, **more}


@pytest.fixture(scope="module")
def pair(site, backend):
    """The shared cluster has no services and no allowances."""
    own = settings(backend, tenants={"small": {"disk_mb": 10}}, remotes={"max_per_tenant": 3})
    with contextlib.closing(Cluster(site, own, lease_s=CALM_LEASE_S)) as made:
        yield made.start(2)


def caller(node, run):
    return node.create_here(services=["gpt"], network="none", run=run)


def at_once(work, jobs):
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(work, jobs))


def account(node, run):
    """What is spent, of that for want of a count, and reserved."""
    response = node.request("GET", f"{RUN}/{run}")
    now = response.json()
    return response.status == 200 and (now["spent"], now["usage"]["unmetered"], now["reserved"])


@pytest.mark.concurrent
def test_calls_at_once_on_all_nodes_never_overspend(pair, backend):
    rng, (a, b) = random.Random(1), pair.nodes
    put_run(a, "crowd", 1000)
    raised = at_once(
        lambda node: node.request("POST", f"{RUN}/crowd/top-up", {"tokens": 500}), [a, b] * 3
    )
    assert {each.status for each in raised} == {200}
    jobs = [
        (box, CHAT, ask({"greedy": 1}, max_tokens=rng.randrange(16, 600)))
        for box in [caller(a, "crowd"), caller(b, "crowd")] * 12
    ]
    before = len(backend.api.seen)
    answers = at_once(lambda job: call(*job), jobs)
    assert {each.status for each in answers} == {200, 429}
    assert all(each.json() == SPENT for each in answers if each.status == 429)
    run = b.get(f"{RUN}/crowd")
    served = sum(12 + cap_of(each.body) for each in backend.api.seen[before:])
    assert (run["tokens"], run["reserved"]) == (4000, 0)
    assert 3800 < served == run["spent"] <= 4000


def test_only_a_lost_nodes_holds_are_forfeited(start_cluster, backend):
    cluster = start_cluster(2, settings(backend, budgets={"wait_s": 0}))
    a, b = cluster.nodes
    boxes = {}
    for node in (a, b):
        put_run(node, node.name, 1000)
        boxes[node] = caller(node, node.name)
        begin(boxes[node], CHAT, ask({"gate": "loss"}, stream=True))
    assert call(caller(b, a.name), CHAT, ask()).json()["error"]["code"] == "budget_reserved"
    a.power_off()
    eventually(lambda: account(b, a.name) == (1000, 1000, 0))
    a.start()
    assert account(a, b.name) == (0, 0, 1000)
    backend.api.gates["loss"].set()
    eventually(lambda: account(a, b.name) == (17, 0, 0))
    assert call(boxes[a], CHAT, ask()).json() == SPENT


@contextlib.contextmanager
def database_shut(cluster):
    """An outage that takes no time to notice, and leaves other clusters alone."""
    allow = f"ALTER DATABASE {cluster.catalog} ALLOW_CONNECTIONS"
    sessions = f"pg_stat_activity WHERE datname = '{cluster.catalog}' AND usesysid IS NOT NULL"
    cluster.database.sql(f"{allow} false; SELECT pg_terminate_backend(pid) FROM {sessions}")
    eventually(lambda: not cluster.database.sql(f"SELECT 1 FROM {sessions}"))
    try:
        yield
    finally:
        cluster.database.sql(f"{allow} true")


def test_what_an_outage_holds_up_is_settled_and_recorded_after_it(pair, backend):
    a, b = pair.nodes
    put_run(a, "outage", 1000)
    box = caller(a, "outage")
    begin(box, CHAT, ask({"gate": "outage"}, stream=True))
    again = "until grep -q DONE answer; do sleep 0.02; done; curl -si $OPENAI_BASE_URL/responses"
    argv = ["sh", "-c", f"""echo; {again} -d '{{"model": "m"}}'"""]
    sent = len(backend.api.seen)
    with a.stream("POST", f"{box.path}/exec", {"argv": argv}) as running:
        seen = events(running)
        next(seen)
        with database_shut(pair):
            backend.api.gates["outage"].set()
            head = b"".join(data for name, data in seen if name == "stdout")
            assert b" 503 " in head
            assert b"Retry-After" in head
            assert len(backend.api.seen) == sent
    for node in pair.nodes:
        eventually(lambda node=node: account(node, "outage") == (17, 0, 0))

    def results():
        found = b.get("/v1/audit", sandbox=box.id, operation="model.call")["entries"]
        return sorted(each["result"] for each in found)

    eventually(lambda: results() == ["ok", "unavailable"])


@pytest.mark.concurrent
def test_a_login_is_renewed_once_for_all_nodes(pair, backend):
    login = backend.logins["aged"]
    boxes = [node.create_here(services=["aged"], network="none") for node in pair.nodes]
    statuses = at_once(lambda box: call(box, RESPONSES, ask(stream=True)).status, boxes * 3)
    assert (statuses, login.renewals) == ([200] * 6, 1)
    login.check_hidden(*(node.log for node in pair.nodes))


def test_all_nodes_have_one_authority(pair):
    boxes = at_once(lambda node: node.create_here(header_rules=RULES), pair.nodes)
    first, second = (box.sh('cat "$NODE_EXTRA_CA_CERTS"').text for box in boxes)
    assert "BEGIN CERTIFICATE" in first
    assert first == second


def test_a_tenants_disk_is_summed_over_nodes(pair):
    first, second = (node.tenant("small").create_here() for node in pair.nodes)
    first.write("a", os.urandom(6 * MIB))
    first.post("/sleep")
    eventually(lambda: inspect(second)["tenant_disk_used"]["bytes"] >= 6 * MIB)
    assert put(second).status == 200  # the save of those files is not counted beside them
    assert put(second, os.urandom(6 * MIB)).status in (200, 507)  # it may be caught in the act
    eventually(lambda: "the tenant is past" in str(inspect(second)["write_barred"]))
    eventually(lambda: put(first).status == 507)
    refusal(first.server.request("POST", "/v1/sandbox"))
    second.delete()
    eventually(lambda: put(first).status == 200)


def test_guesses_are_counted_over_nodes(pair):
    Event(pair.nodes[0], code="Autumn 2030")

    def knock(node, code="wrong1", agent="script"):
        return Browser(node).request("POST", "enter", {"code": code}, {"User-Agent": agent}).status

    began = time.monotonic()
    statuses = collections.Counter(at_once(knock, pair.nodes * 75))
    regained = (time.monotonic() - began) / 2
    assert set(statuses) <= {403, 429}
    assert 100 <= statuses[403] <= 100 + regained
    assert [knock(node, "autumn2030", "room") for node in pair.nodes] == [200, 200]


def connect(stack, node, head):
    connection = stack.enter_context(socket.create_connection((node.address, node.port), WAIT))
    connection.sendall(head)
    return connection


def test_imports_at_once_are_counted_over_nodes(pair):
    greedy = [node.tenant("greedy") for node in pair.nodes]
    head = f"PUT /v1/images/a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {greedy[0].key}\r\n"
    head += "Content-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    with contextlib.ExitStack() as stack:
        imports = [connect(stack, node, head.encode()) for node in pair.nodes * 6]
        statuses = collections.Counter(each.recv(64).split()[1] for each in imports)
        assert statuses == {b"100": 8, b"503": 4}
        assert pair.nodes[0].request("PUT", "/v1/images/a").status == 400
    for each in greedy:
        eventually(lambda each=each: each.request("PUT", "/v1/images/a").status == 400)
    eventually(lambda: pair.sql("SELECT * FROM seats") == [])


def test_remotes_are_counted_over_nodes(pair):
    def make(number):
        return pair.nodes[number % 2].request("POST", "/v1/remotes", {"name": f"r{number}"}).status

    made = at_once(make, range(6)).count(200) + [make(n) for n in range(6, 10)].count(200)
    assert made == len(pair.nodes[0].get("/v1/remotes")["remotes"]) == 3


HOLDER = """import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
server, held = socket.create_server(("127.0.0.1", 8000), backlog=2048), []
while True:
    held.append(server.accept()[0])
    if held[-1].recv(4096):
        held[-1].sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 9\\r\\n\\r\\n")
"""


@slow
def test_requests_at_once_to_a_preview_are_counted_over_nodes(pair):
    box = pair.nodes[0].create_here()
    previewing.start(box, 8000, "python3", "-c", HOLDER)
    head = previewing.Visitor(box.server, box.post("/ports", port=8000)).head("GET / HTTP/1.1")
    with contextlib.ExitStack() as stack:
        statuses = [connect(stack, node, head).recv(64).split()[1] for node in pair.nodes * 513]
    assert statuses == [b"200"] * 1024 + [b"503"] * 2


@pytest.mark.concurrent
def test_the_audit_log_is_one_log(pair):
    views = [node.tenant("busy") for node in pair.nodes]
    at_once(lambda view: view.get("/v1/images"), views * 60)
    at_once(lambda node: node.request("GET", "/v1/images", key="wrong"), pair.nodes * 15)
    numbers = (
        "SELECT count(*), count(DISTINCT number), max(number) FROM audit WHERE tenant = 'busy'"
    )
    eventually(lambda: pair.sql(numbers) == [["120"] * 3])
    for node in pair.nodes:
        node.get("/v1/audit")  # which writes what it has
    query = "SELECT count(*), max(time_ms) - min(time_ms) FROM audit WHERE status = 401"
    [[strangers, span_ms]] = pair.sql(query)
    assert 10 <= int(strangers) <= 12 + int(span_ms) / 6000


def test_usage_is_of_all_nodes_and_time_passes_once(pair):
    views = [node.tenant("acme") for node in pair.nodes]
    boxes = [view.create_here() for view in views]
    boxes[1].post("/ports", port=8000)
    for view in views:
        [own] = view.get("/v1/usage")["tenants"]
        assert (own["sandboxes"], own["awake"], own["previews"]) == (2, 2, 1)

    def watched_ms():
        for node in pair.nodes:
            node.get("/v1/metrics")
        sums = "SELECT sum(amount) FROM figures WHERE tenant = '' AND width_ms = 60000"
        return int(pair.sql(f"{sums} AND figure = 16")[0][0] or 0)

    eventually(watched_ms)
    [[oldest_ms]] = pair.sql("SELECT min(started_ms) FROM nodes")
    assert watched_ms() <= time.time() * 1000 - int(oldest_ms)
