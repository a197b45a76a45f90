"""Clusters for the tests, of the parts that scripts/cluster uses. conftest.py offers the fixtures.

def test_shared(cluster):                   # three nodes for all tests; do them no harm
    a, b, c = cluster.nodes                 # harness Servers, named n1, n2 and n3
    box = cluster.front.create()            # a Server too, but it is the round-robin proxy
    owner = cluster.owner(box)
    cluster.others(owner)[0].view(box).sh("echo forwarded")
    box = a.create_here()
    assert cluster.sql("SELECT count(*) FROM leases") == [["3"]]

def test_faults(start_cluster):             # its own database, bucket and nodes, with a short lease
    cluster = start_cluster(2, settings={"node": {"save_s": 1}}, env={...})
    a, b = cluster.nodes
    a.power_off()                           # sandboxes too; a.kill() is only the daemon
    cluster.wait_for_state(a, "lost")
    a.start()
    with a.cut_off(cluster.database):       # or from nodes, cluster.objects, or with () from all
        ...
    cluster.database.restart()              # also stop(), start(); crash=True
    with cluster.objects.stalled():         # also stopped(), which takes seconds to undo
        ...
    cluster.objects.sizes(cluster.bucket)   # also requests(), read(), write(), delete()
    cluster.add(settings={...}).start()     # start_cluster(0) has no nodes; cluster.env joins it

A node's 127.0.0.1 is the tests' own, so it reaches scripted models there, and the `world` too.

With BOTHY_TEST_CLUSTER=1, `server`, `start_server` and `e2b_server` each give the proxy of three
nodes, so that any test of the API can be run through it.
"""

import contextlib
import functools
import os
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import WAIT, Sandbox, Server, check_sanitizers, eventually
from testbed.balancer import Balancer
from testbed.machine import Machine, MissingError, enable
from testbed.site import NODE_PORT, open_site

THROUGH_PROXY = bool(os.environ.get("BOTHY_TEST_CLUSTER"))
SHORT_LEASE_S = 5  # a node that stands still for half of it stops serving
CALM_LEASE_S = 30  # a busy host must not cost the shared cluster a node


def merged(base, changes):
    both = {**base, **(changes or {})}
    sections = [name for name in base if isinstance(base[name], dict)]
    return both | {name: {**base[name], **both[name]} for name in sections}


class Node(Server):
    """A server on a machine of its own. Sandboxes need no deleting: they go with it."""

    def __init__(self, name, settings, env):
        super().__init__(settings, env)
        self.name, self.machine = name, Machine(self.account.home)
        self.machine.share_loopback()
        self.address, self.prefix = self.machine.address, self.machine.prefix
        self.env.setdefault("BOTHY_NODE_NAME", name)
        self.log_path.touch()

    def __repr__(self):
        return self.name

    def start(self, port=NODE_PORT, **options):
        return super().start(port, **options)

    def view(self, sandbox):
        """The sandbox, with its requests sent here."""
        return Sandbox(self, sandbox.id)

    def create_here(self, **fields):
        """A sandbox that this node owns, wherever the cluster would rather put one."""
        made = self.request("POST", "/v1/sandbox", fields, headers={"Bothy-Node": self.name})
        assert (made.status, made.headers["Bothy-Node"]) == (200, self.name), made
        return Sandbox(self, made.json()["id"])

    def cut_off(self, *others, refused=False):
        return self.machine.cut_off(*(other.machine for other in others), refused=refused)

    def power_off(self):
        self.machine.power_off()
        if self.process:
            self.kill()

    def close(self):
        try:
            status = self.stop() if self.process else 0
        finally:
            log = self.log
            self.machine.close()
        print(f"--- {self.name}\n{log[-8000:]}")  # shown if the test failed
        check_sanitizers(log)
        assert status == 0, log


class Front(Server):
    """The cluster as its clients see it. It has no process or data directory."""

    def __init__(self, nodes, listener):
        self.balancer = Balancer(listener, [f"{node.address}:{NODE_PORT}" for node in nodes])
        self.nodes, self.machine, self.sandboxes = nodes, self.balancer.machine, set()
        self.port, self.key = self.balancer.port, nodes[0].key
        self.url = f"http://{self.address}:{self.port}"

    @property
    def log(self):
        return "".join(node.log for node in self.nodes)

    def kill(self):
        for node in self.nodes:
            node.kill()

    def restart(self):
        for node in self.nodes:
            node.restart()
        self.balancer.wait_for(len(self.nodes))
        return self

    def close(self):
        self.balancer.close()


class Cluster:
    def __init__(self, site, settings=None, env=None, lease_s=SHORT_LEASE_S):
        self.database, self.objects = site.database, site.objects
        self.catalog, self.bucket = self.database.create(), self.objects.create()
        key = {"BOTHY_API_KEY": f"e2b_{secrets.token_hex(20)}"}
        self.env = {**site.env(self.catalog, self.bucket), **key, **(env or {})}
        self.key = self.env["BOTHY_API_KEY"]
        self.settings = merged({"node": {"lease_s": lease_s}}, settings)
        self.nodes = []
        self.closers = contextlib.ExitStack()
        self.listener = self.closers.enter_context(socket.create_server((Front.address, 0)))

    def add(self, settings=None, env=None):
        """One more node, not yet started. In `env`, None removes a variable."""
        name = f"n{len(self.nodes) + 1}"
        node = Node(name, merged(self.settings, settings), {**self.env, **(env or {})})
        self.nodes.append(node)
        return node

    def start(self, count):
        with ThreadPoolExecutor() as pool:
            list(pool.map(Node.start, [self.add() for _ in range(count)]))
        return self

    @functools.cached_property
    def front(self):
        """In front of the nodes that there are when it is first used."""
        made = self.closers.enter_context(contextlib.closing(Front(self.nodes, self.listener)))
        made.balancer.wait_for(len(self.others()))
        return made

    def sql(self, text):
        return self.database.sql(text, self.catalog)

    def tamper(self, text):
        """The same, past the triggers that fence writes."""
        bypass = "SET session_replication_role = replica;"
        return self.database.sql(bypass + text, self.catalog, "postgres")

    def others(self, *nodes):
        """The rest of those that run."""
        return [node for node in self.nodes if node.process and node not in nodes]

    def owner(self, sandbox):
        """By the catalog, so that asking moves nothing."""
        query = "SELECT n.name FROM sandboxes s JOIN nodes n ON n.id = s.node WHERE s.id = '{}'"
        [[name]] = self.sql(query.format(sandbox.id))
        return next(node for node in self.nodes if node.name == name)

    def wait_for_state(self, node, state, timeout=WAIT):
        """Until another node says so."""

        def has_it():
            answer = self.others(node)[0].request("GET", "/v1/nodes")
            listed = answer.json()["nodes"] if answer.status == 200 else []
            return any((each["name"], each["state"]) == (node.name, state) for each in listed)

        eventually(has_it, timeout)

    def close(self):
        with self.closers, ThreadPoolExecutor() as pool:
            if not self.database.process:
                self.database.start()
            self.closers.callback(self.database.drop, self.catalog)
            list(pool.map(Node.close, self.nodes))


@contextlib.contextmanager
def serving(request, settings=None, env=None, ordinary=False):
    """What the fixtures for one server give."""
    if THROUGH_PROXY and not ordinary:
        made = Cluster(request.getfixturevalue("site"), settings, env, CALM_LEASE_S)
        port = made.listener.getsockname()[1]
        made.settings = merged({"previews": {"port": port}}, made.settings)
        with contextlib.closing(made):
            yield made.start(3).front
    else:
        with contextlib.closing(Server(settings, env, ordinary)) as server:
            yield server.start()


@pytest.fixture(scope="session")
def site(seclusion):
    """PostgreSQL and SeaweedFS, which all clusters share."""
    if not seclusion:
        pytest.skip("needs root")
    enable("conf/near/proxy_arp")  # so that the world outside finds the nodes
    with contextlib.ExitStack() as stack:
        try:
            yield stack.enter_context(open_site())
        except MissingError as missing:
            pytest.skip(str(missing))


@pytest.fixture(scope="session")
def cluster(site):
    with contextlib.closing(Cluster(site, lease_s=CALM_LEASE_S)) as shared:
        yield shared.start(3)


@pytest.fixture
def start_cluster(site):
    """Gives a test a cluster of its own. Unless it waits for a lease to end, pass CALM_LEASE_S."""
    with contextlib.ExitStack() as stack:

        def start(nodes=3, settings=None, env=None, lease_s=SHORT_LEASE_S):
            made = stack.enter_context(contextlib.closing(Cluster(site, settings, env, lease_s)))
            return made.start(nodes)

        yield start
