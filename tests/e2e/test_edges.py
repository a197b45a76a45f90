"""Each limit of docs/limits.md, tried at its figure and one past it. See limiting.py."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from edges_traffic import Upstream, settings_for
from harness import Server, needs_root, slow
from limiting import MIB, Place, all_edges, outcome
from scripted import Scripted
from skipping import Clock

pytestmark = [needs_root, pytest.mark.heavy]  # only root has a network of the tests' own

EDGES = [edge for edge in all_edges() if not edge.is_wait]
WAITS = [edge for edge in all_edges() if edge.is_wait]
SETTINGS = {"max_instances": 300, "instance_types": {"wide": {"processes": 2000}}}
LATE_S = 20  # how much longer than its figure a wait may be seen to take
UNSKIPPED_S = 3  # of a long wait, which must still go on


@pytest.fixture(scope="module")
def place(seclusion, request):
    def new_server(settings):
        return Server({**SETTINGS, **settings_for(upstream), **settings}, models.env)

    @contextlib.contextmanager
    def enter(edge):
        with contextlib.ExitStack() as own:
            used, clock = server, None
            if edge.skips or edge.settings:
                used = own.enter_context(
                    contextlib.closing(new_server({"idle_s": 0, **(edge.settings or {})}))
                )
                if edge.skips:
                    clock = Clock(used.account.home)
                    used.env |= clock.env
                used.start()
            at = Place(used, models, upstream, seclusion, request.getfixturevalue, clock)
            yield own.enter_context(contextlib.closing(at))

    with contextlib.ExitStack() as stack:
        models = stack.enter_context(Scripted())
        upstream = stack.enter_context(contextlib.closing(Upstream()))
        server = new_server({})
        stack.enter_context(contextlib.closing(server)).start()
        yield enter
        assert server.request("GET", "/health").status == 200
        assert server.peak_memory() < 1536 * MIB  # the largest task is 512


@pytest.mark.parametrize(
    "edge", [pytest.param(edge, id=edge.name, marks=[slow] * edge.costly) for edge in EDGES]
)
def test_edge(place, edge):
    with place(edge) as at:
        within = edge.attempt(at, edge.value - edge.slack)
        assert outcome(within) is True, f"within: {str(within)[:600]}"
        past = edge.attempt(at, edge.value + edge.step)
        assert outcome(past) == edge.past, f"past: {str(past)[:600]}"


@pytest.fixture(scope="module")
def waited(place, request):
    """All at once, so that they take as long as the longest."""

    def measure(wait):
        with place(wait) as at:
            steps, began, skipped = wait.attempt(at), time.monotonic(), 0
            next(steps)
            if wait.skips:  # it began at some time since then
                skipped = wait.value - (time.monotonic() - began) - UNSKIPPED_S
                at.clock.skip(skipped)
            else:
                began = time.monotonic()
            next(steps, None)
            return time.monotonic() - began + skipped

    chosen = "".join(item.name for item in request.session.items)
    with ThreadPoolExecutor(len(WAITS)) as pool:
        yield {wait.name: pool.submit(measure, wait) for wait in WAITS if wait.name in chosen}


@slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("wait", sorted(WAITS, key=lambda wait: wait.value), ids=lambda w: w.name)
def test_wait(waited, wait):
    assert wait.value - wait.slack - 0.1 < waited[wait.name].result() < wait.value + LATE_S
