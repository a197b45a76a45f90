"""Three nodes under load, through every kind of fault. Run with -s to see the times to recover.

BOTHY_SEEDS=N tries N seeds. A seed fixes the faults' order and the data, but not the timing.
"""

import collections
import os
import statistics
import time

import pytest

from chaos import Load, Meter, settings
from clustering import SHORT_LEASE_S
from harness import SLOW, eventually, slow
from provider import equip

pytestmark = pytest.mark.heavy

FAULTS = [
    Load.lose_a_node,
    Load.cut_a_node_from_the_database,
    Load.restart_the_database,
    Load.stop_the_bucket,
]
MORE_FAULTS = [
    Load.kill_a_server,
    Load.cut_a_node_from_everything,
    Load.drain_a_node,
    Load.crash_the_database_for_two_leases,
    Load.stall_the_bucket,
]


@pytest.fixture
def provider(world):
    with world.http(Meter) as server:
        yield equip(server)


def report(times, load):
    lease_s = load.cluster.settings["node"]["lease_s"]
    print(f"\nSeconds to recover, with a lease of {lease_s} s: median (worst)")
    for (fault, what), each in sorted(times.items()):
        print(f"  {fault:36}{what:24}{statistics.median(each):5.1f} ({max(each):.1f})")
    print(f"Checkpoints acknowledged: {sum(len(client.kept) for client in load.clients)}")
    print(f"Tokens served: {load.served()} of {load.allowed}")
    print(f"Outcomes: {dict(load.outcomes)}")


@pytest.mark.parametrize("seed", range(int(os.environ.get("BOTHY_SEEDS", "1"))))
def test_nothing_is_lost_run_twice_or_overspent(start_cluster, provider, seed):
    cluster = start_cluster(3, settings(provider), lease_s=3 if SLOW else SHORT_LEASE_S)
    faults = (FAULTS + MORE_FAULTS) * 3 if SLOW else list(FAULTS)
    times = collections.defaultdict(list)
    with Load(cluster, provider, seed, 3 if SLOW else 2) as load:
        load.rng.shuffle(faults)
        for fault in faults:
            load.recovery(time.monotonic())
            time.sleep(load.rng.random() / 4)
            print(fault.__name__)
            for what, seconds in fault(load).items():
                times[fault.__name__.replace("_", " "), what].append(seconds)
        load.stop()
        report(times, load)
        fresh = load.survivor()

        assert load.double_runs() == []
        assert load.overspending(fresh) == []
        assert load.lost_checkpoints(fresh) == []
        assert load.surprises == []

        # Each check had something to find.
        assert any(len({life[2] for life in each}) > 1 for each in load.heartbeats.lives().values())
        assert load.outcomes["model 200"]
        assert load.outcomes["model 429"]
        assert load.outcomes["503 unavailable"]


@slow
def test_each_check_can_fail(start_cluster, provider):
    """Does what no node may: revokes a good lease, wipes a budget, and empties the bucket."""
    cluster = start_cluster(3, {**settings(provider), "node": {"lease_s": 10}})
    with Load(cluster, provider, 0, 1) as load:
        load.recovery(time.monotonic())
        node = load.busiest()
        with node.cut_off():
            whose = f"(SELECT id FROM nodes WHERE name = '{node.name}')"
            cluster.tamper(f"DELETE FROM leases WHERE node = {whose}")
            eventually(lambda: load.heartbeats.look() or len(load.heartbeats.logs) > 3)
            eventually(load.double_runs)
        load.rejoined(node)

        def forgive():
            cluster.tamper("UPDATE token_accounts SET output = 0")
            time.sleep(0.2)
            return load.overspent

        eventually(forgive)
        load.stop()
        fresh = load.survivor()
        assert load.overspending(fresh)

        for key in cluster.objects.sizes(cluster.bucket):
            cluster.objects.delete(cluster.bucket, key)
        assert load.lost_checkpoints(fresh)
