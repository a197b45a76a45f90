"""The limits of docs/limits.md that only a cluster has, at their real figures."""

import contextlib
import os
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clustering import CALM_LEASE_S
from harness import WAIT, eventually, slow
from limiting import DAY, HOUR, MIB
from skipping import Clock
from test_cluster_depot import owned, pair, refusal, relay  # noqa: F401
from test_cluster_leases import daemon_of
from test_cluster_quotas import database_shut

# ruff: noqa: F811
pytestmark = [slow, pytest.mark.heavy]
CALM = {"node": {"lease_s": CALM_LEASE_S}}
LATE_S = 20  # how much longer than its figure a wait may be seen to take


@contextlib.contextmanager
def taking(seconds, early=0.1, late=LATE_S):
    began = time.monotonic()
    yield
    assert seconds - early < time.monotonic() - began < seconds + late


@contextlib.contextmanager
def stopped(node):
    os.kill(daemon_of(node), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon_of(node), signal.SIGCONT)


def add_skipping(cluster, **options):
    """A node with a `clock`, not yet started. Its lease must outlast what is skipped."""
    node = cluster.add(**options)
    node.clock = Clock(node.account.home)
    node.env |= node.clock.env
    return node


def dawdle(cluster, table, seconds, change="INSERT"):
    """Makes each new or changed row take that long."""
    cluster.sql(
        "CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
        f" 'BEGIN PERFORM pg_sleep({seconds}); RETURN new; END';"
        f" CREATE OR REPLACE TRIGGER dawdle BEFORE {change} ON {table}"
        " FOR EACH ROW EXECUTE FUNCTION dawdle()"
    )


def add_lost(cluster, name, count, age_s):
    seen = f"(extract(epoch FROM now()) - {age_s}) * 1000"
    cluster.sql(
        f"INSERT INTO nodes (id, name, seen_ms) SELECT '{name}' || n, '{name}' || n, {seen}"
        f" FROM generate_series(1, {count}) AS n"
    )


def test_a_lost_node_is_listed_for_a_week_and_counts_until_then(start_cluster):
    cluster = start_cluster(0, CALM)
    cluster.add().start().stop()
    add_lost(cluster, "kept", 1, 7 * DAY - 600)
    add_lost(cluster, "forgotten", 1, 7 * DAY + 1)
    [first] = cluster.nodes
    first.start()
    eventually(lambda: cluster.sql("SELECT name FROM nodes ORDER BY 1") == [["kept1"], ["n1"]])

    add_lost(cluster, "lost", 10000 - 3, 0)
    cluster.add().start()
    with pytest.raises(pytest.fail.Exception, match="limit of 10000 nodes"):
        cluster.add().start()


def test_a_question_to_all_waits_three_seconds_for_one(start_cluster):
    asked, silent = start_cluster(2, CALM).nodes
    eventually(lambda: len(asked.get("/v1/nodes")["nodes"]) == 2)
    with stopped(silent), taking(3):
        asked.get("/v1/audit")


def test_a_statement_has_nine_seconds(start_cluster):
    cluster = start_cluster(1, CALM)
    [node] = cluster.nodes

    def make_key(delay_s):
        dawdle(cluster, "keys", delay_s)
        return node.request("POST", "/v1/keys", {}).status

    assert (make_key(8), make_key(9.5)) == (200, 503)


@pytest.mark.parametrize("calls", [2048, 2049])
def test_audit_entries_wait_for_the_database_or_are_counted(start_cluster, calls):
    cluster = start_cluster(1, CALM)
    [node] = cluster.nodes
    with database_shut(cluster):
        node.request("GET", "/v1/keys")
        time.sleep(2)  # in which its batch meets the outage
        for _ in range(calls):
            node.request("GET", "/v1/services")
    count = "SELECT count(*) FROM audit WHERE operation = 'service.list'"
    rest = "SELECT split_part(detail, ' ', 1) FROM audit WHERE detail LIKE '% more %'"
    eventually(lambda: cluster.sql(count) != [["0"]])
    time.sleep(1)  # in which the count would follow
    assert (cluster.sql(count), cluster.sql(rest)) == ([["2048"]], [["1"]] * (calls - 2048))


def test_a_renewal_has_a_third_of_the_lease(start_cluster):
    cluster = start_cluster(1, lease_s=12)
    [node] = cluster.nodes

    def is_given_up(delay_s):
        dawdle(cluster, "leases", delay_s, "UPDATE")
        time.sleep(2 + delay_s + 3)  # until the next has been sent, and has ended
        return "cannot renew the lease" in node.log

    assert (is_given_up(3), is_given_up(4.2)) == (False, True)
    dawdle(cluster, "leases", 0, "UPDATE")
    eventually(lambda: "the lease is renewed" in node.log)


def test_a_call_on_a_node_that_is_cut_off_waits_for_four_leases(start_cluster):
    cluster = start_cluster(1, lease_s=5)
    [node] = cluster.nodes
    box = node.create()
    with (
        node.stream("POST", f"{box.path}/exec", {"argv": ["sleep", "600"]}) as response,
        database_shut(cluster),
        taking(4 * 5, early=2, late=3),
    ):
        assert b"long been cut off" in response.read()


def test_upgrading_the_tables_has_ten_minutes(start_cluster):
    """Another session holds the lock for it."""
    cluster = start_cluster(0, lease_s=HOUR)
    locks = "FROM pg_locks WHERE locktype = 'advisory' AND objid = 422992717945 % 4294967296"

    def starts_after(seconds):
        node = add_skipping(cluster)
        with ThreadPoolExecutor() as pool:
            pool.submit(cluster.sql, "SELECT pg_advisory_lock(422992717945), pg_sleep(5)")
            eventually(lambda: cluster.sql(f"SELECT 1 {locks}"))
            started = pool.submit(node.start)
            eventually(lambda: cluster.sql(f"SELECT 1 {locks} AND NOT granted"))
            node.clock.skip(seconds)
        return not started.exception()

    assert (starts_after(590), starts_after(600)) == (True, False)


@pytest.mark.parametrize(("size", "is_kept"), [(224 * MIB, True), (224 * MIB + 1, False)])
def test_the_indexes_used_longest_ago_make_room(start_cluster, size, is_kept):
    """They are first checked as the first is added. Each counts for a block more."""
    [node] = start_cluster(1, CALM).nodes
    indexes = node.data_dir / "daemon/indexes.1"
    indexes.mkdir(exist_ok=True)
    shutil.chown(indexes, indexes.parent.stat().st_uid)
    for used, (name, part) in enumerate([("older", MIB), ("newer", size - MIB)]):
        (indexes / name).touch()
        os.truncate(indexes / name, part - 4096)
        os.utime(indexes / name, (used, used))
    box = node.create()
    box.write("a", "a")
    box.checkpoint()
    assert [(indexes / name).exists() for name in ("older", "newer")] == [is_kept, True]


def is_upload(request):
    return request.command == "PUT" and "/packs/" in request.path


@pytest.mark.parametrize(("refusals", "status"), [(3, 200), (4, 503)])
def test_a_busy_bucket_gets_four_tries(relay, owned, refusals, status):
    box, _ = owned
    box.write("a", f"after {refusals}")
    answers = [(503, refusal("SlowDown"))] * refusals
    with relay.hooked(lambda it: answers.pop() if answers and is_upload(it) else None):
        assert box.request("POST", "/checkpoints", {}).status == status
    eventually(lambda: box.request("POST", "/checkpoints", {}).status == 200)


def test_a_silent_request_gets_two_tries_of_thirty_seconds(relay, owned):
    box, _ = owned
    box.write("a", "unanswered")
    freed, held = threading.Event(), []

    def hook(request):
        if is_upload(request):
            held.append(request.path)
            freed.wait(2 * WAIT)

    with relay.hooked(hook), taking(2 * 30):
        status = box.request("POST", "/checkpoints", {}, timeout=2 * WAIT).status
        freed.set()
    assert (status, len(held)) == (503, 2)


def test_four_packs_of_a_checkpoint_are_on_their_way_at_once(relay, owned):
    box, _ = owned
    box.write("large", random.Random(3).randbytes(5 * 16 * MIB))
    freed, held = threading.Event(), []

    def hook(request):
        if is_upload(request):
            held.append(request.path)
            freed.wait(WAIT)

    with relay.hooked(hook), ThreadPoolExecutor() as pool:
        made = pool.submit(box.checkpoint)
        eventually(lambda: len(held) >= 4)
        time.sleep(3)  # in which a fifth would come
        at_once = len(held)
        freed.set()
        made.result()
    assert (at_once, len(held) > 4) == (4, True)


def test_a_transaction_of_a_node_that_has_stopped_is_undone_in_five_seconds(start_cluster):
    """A trigger holds the node's write back until it has been stopped."""
    cluster = start_cluster(1, CALM)
    [node] = cluster.nodes
    box = node.create()
    dawdle(cluster, "previews", 2)

    def any_session(condition):
        ours = f"datname = '{cluster.catalog}' AND query LIKE '%previews%'"
        return cluster.sql(f"SELECT 1 FROM pg_stat_activity WHERE {ours} AND {condition}")

    with ThreadPoolExecutor() as pool:
        exposed = pool.submit(box.request, "POST", "/ports", {"port": 8000})
        eventually(lambda: any_session("wait_event = 'PgSleep'"))
        with stopped(node):
            eventually(lambda: any_session("state = 'idle in transaction'"))
            with taking(5, early=1):
                eventually(lambda: not any_session("state = 'idle in transaction'"))
    assert (exposed.result().status, cluster.sql("SELECT 1 FROM previews")) == (503, [])
