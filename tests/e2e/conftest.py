"""Fixtures for the real programs. BOTHY_BUILD names the build directory; the default is build/."""

import contextlib
import sys

import pytest

# Whatever the environment says, or each worker of each stage would compile every test anew.
sys.dont_write_bytecode = False
pytest.register_assert_rewrite("harness", "clustering")

import postgres  # noqa: E402
from browser import browser, page  # noqa: E402, F401
from clustering import cluster, serving, site, start_cluster  # noqa: E402, F401
from e2b_support import box, e2b_server, sdk  # noqa: E402, F401
from harness import IS_ROOT, Account  # noqa: E402
from races import no_race, race_reports  # noqa: E402, F401
from seaweed import Seaweed  # noqa: E402
from world import World  # noqa: E402


def pytest_collection_modifyitems(items):
    """Files with heavy tests go first, or one worker would be left with them at the end."""
    heavy = {item.path for item in items if item.get_closest_marker("heavy")}
    items.sort(key=lambda item: item.path not in heavy)


@pytest.fixture(scope="session", autouse=True)
def seclusion():
    """Before all else, so that no test can reach a real network."""
    apart = contextlib.closing(World()) if IS_ROOT else contextlib.nullcontext()
    with apart as made, postgres.closers:
        yield made


@pytest.fixture
def world(seclusion):
    """Hosts for sandboxes to reach, or to be kept from. See world.py."""
    return seclusion or pytest.skip("needs root")


@pytest.fixture(scope="module")
def s3(seclusion):
    """SeaweedFS, outside. See seaweed.py."""
    with contextlib.closing(Seaweed(seclusion or pytest.skip("needs root"))) as made:
        yield made.wait()


@pytest.fixture(scope="session")
def server(request):
    """One server with default settings, shared by all tests: leave it running."""
    with serving(request) as shared:
        yield shared


@pytest.fixture
def start_server(request):
    """start_server(settings=None, env=None, ordinary=False) gives a test a server of its own."""
    with contextlib.ExitStack() as stack:

        def start(settings=None, env=None, ordinary=False):
            return stack.enter_context(serving(request, settings, env, ordinary))

        yield start


@pytest.fixture
def sandbox(server):
    made = server.create()
    yield made
    made.delete()


@pytest.fixture
def bothy():
    """bothy("run", "--", "true", env={...}, input=...) runs the CLI in a clean environment."""
    with contextlib.closing(Account()) as account:
        yield account


@pytest.fixture
def ordinary_bothy():
    """The same, never as root. Files for it to read go under its `home`."""
    with contextlib.closing(Account(ordinary=True)) as account:
        yield account
