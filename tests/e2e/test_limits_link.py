"""The limits of docs/limits.md between two nodes, each of which is reached through a tap."""

import contextlib
import os
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from clustering import Cluster
from harness import WAIT, eventually, slow
from limiting import HOUR, KIB, MIB
from test_cluster_files import checkpoint_with, read, roots
from test_cluster_link import Tap
from test_limits_cluster import add_skipping

pytestmark = [slow, pytest.mark.heavy]


class Meddler(Tap):
    """Each piece goes through `inward` or `outward`. `trunks` has the connections that are open."""

    def __init__(self):
        self.trunks = set()
        self.rest()
        super().__init__()
        self.listener.listen(1024)

    def rest(self):
        self.inward = self.outward = lambda data: data
        self.down = False

    def carry(self, source, sink, record):
        is_inward = record is not None
        if is_inward:
            self.trunks.add(source)
        with contextlib.suppress(OSError):
            while data := source.recv(MIB):
                sink.sendall((self.inward if is_inward else self.outward)(data))
        self.trunks.discard(source)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def hang_up(self):
        for each in list(self.trunks):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        eventually(lambda: not self.trunks)


@pytest.fixture(scope="module")
def tapped(site):
    with contextlib.ExitStack() as stack:
        taps = [stack.enter_context(contextlib.closing(Meddler())) for _ in range(2)]
        settings = {"idle_s": 0, "node": {"cache_mb": 1}}
        made = stack.enter_context(contextlib.closing(Cluster(site, settings, lease_s=HOUR)))
        for tap in taps:
            tap.node = add_skipping(made, env={"BOTHY_NODE_ADDRESS": tap.address})
            tap.node.tap = tap
            tap.node.start()
        yield made


@pytest.fixture
def nodes(tapped):
    yield tapped.nodes
    for node in tapped.nodes:
        node.tap.rest()


@pytest.mark.parametrize(("passes", "status"), [(6, 200), (7, 503)])
def test_a_request_is_passed_on_six_times(tapped, nodes, passes, status):
    """The sandbox changes hands just before the request arrives, but for the last time."""
    a, b = nodes
    box, arrivals = b.create_here(), []
    box.post("/sleep")
    b.restart()  # so that it asks the catalog

    def hand_over(here, there):
        def hook(data):
            if box.id.encode() in data:
                arrivals.append(here)
                if len(arrivals) < passes:
                    owner = f"(SELECT id FROM nodes WHERE name = '{there.name}')"
                    tapped.tamper(f"UPDATE sandboxes SET node = {owner} WHERE id = '{box.id}'")
            return data

        here.tap.inward = hook

    hand_over(a, b)
    hand_over(b, a)
    answer = a.view(box).request("GET", "/running")
    assert (answer.status, arrivals) == (status, [b, a] * 3), answer
    assert status == 200 or "between nodes 6 times" in answer.json()["error"]


def padding(marker, size):
    """Makes the JSON body of a message with `marker` that long, with spaces."""

    def hook(data):
        if marker not in data:
            return data
        head, _, body = data.partition(b"\r\n\r\n")
        head = re.sub(rb"Content-Length: \d+", b"Content-Length: %d" % size, head)
        return head + b"\r\n\r\n" + body.ljust(size)

    return hook


@pytest.mark.parametrize(("way", "marker"), [("inward", b"/remote "), ("outward", b'{"answer"')])
def test_a_question_and_its_answer_have_four_mebibytes(nodes, way, marker):
    """The node that makes the sandbox asks the one that has the remote."""
    a, b = nodes
    assert b.request("POST", "/v1/remotes", {"name": way}, headers={"Bothy-Node": b.name}).json()

    def works(size):
        setattr(b.tap, way, padding(marker, size))
        here = {"Bothy-Node": a.name}
        return a.request("POST", "/v1/sandbox", {"git_remote": way}, headers=here).status == 200

    assert (works(4 * MIB), works(4 * MIB + 1)) == (True, False)


def test_so_many_idle_connections_are_kept_for_so_long(nodes):
    a, b = nodes
    box = a.view(b.create_here())

    def kept_of(count):
        arrived = threading.Barrier(count, timeout=WAIT)

        def hook(data):
            if box.id.encode() in data:
                arrived.wait()
            return data

        b.tap.inward = hook
        with ThreadPoolExecutor(count) as pool:
            answers = pool.map(lambda _: box.request("GET", "/running").status, range(count))
            assert set(answers) == {200}
        return after(0)

    def after(seconds):
        a.clock.skip(seconds)
        time.sleep(1)  # for a few of the node's looks
        return len(b.tap.trunks)

    assert after(60) == 0
    assert (kept_of(256), kept_of(257)) == (256, 256)
    assert (after(25), after(4)) == (256, 0)


@pytest.mark.parametrize(("delay_s", "status"), [(2.4, 200), (3.2, 503)])
def test_a_node_has_three_seconds_to_greet(nodes, delay_s, status):
    a, b = nodes
    box = a.view(b.create_here())
    b.tap.hang_up()
    b.tap.outward = lambda data: (b"challenge" in data and time.sleep(delay_s)) or data
    assert box.request("GET", "/running").status == status


@pytest.mark.parametrize(
    ("draining", "down_s", "status"), [(0, 1.4, 200), (0, 3, 503), (1, 28, 200), (1, 32, 503)]
)
def test_a_node_that_is_down_is_tried_again(tapped, nodes, draining, down_s, status):
    a, b = nodes
    box, skipped = a.view(b.create_here()), max(down_s - 3, 0)
    mark = f"UPDATE nodes SET draining = {{}} WHERE name = '{b.name}'"
    time.sleep(1)  # in which it reports its new load, and would overwrite the mark
    tapped.sql(mark.format(draining))
    a.clock.skip(1)
    b.tap.down = True
    b.tap.hang_up()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(box.request, "GET", "/running")
        time.sleep(1)
        a.clock.skip(skipped)
        time.sleep(down_s - skipped - 1)
        b.tap.down = False
    tapped.sql(mark.format(0))
    assert answer.result().status == status


def test_a_copy_stays_while_it_fits_the_cache(nodes):
    a, b = nodes
    box = a.create_here()

    def stays(size):
        data = os.urandom(size)
        made = checkpoint_with(box, "a", data)
        assert read(b, made, "a").body == data
        time.sleep(5)  # two checks
        return made in roots(b)

    assert (stays(MIB - 32 * KIB), stays(MIB + 1)) == (True, False)


def test_as_many_nodes_as_may_join_are_chosen_among(tapped, nodes):
    """The rest are only rows, with the second node's address."""
    a, b = nodes
    rows = "FROM generate_series(3, 10000) AS n;"
    tapped.sql(
        f"INSERT INTO nodes (id, name, address) SELECT 'x' || n, n, '{b.tap.address}' {rows}"
        f"INSERT INTO leases (node, expires) SELECT 'x' || n, now() + '1 day' {rows}"
    )
    try:
        assert a.request("POST", "/v1/sandbox", headers={"Bothy-Node": b.name}).status == 200
    finally:
        tapped.tamper("DELETE FROM leases WHERE node ~ '^x[0-9]{1,5}$'")
