"""Points E2B's published SDKs at a server. conftest.py offers the fixtures.

def test_it(sdk):                       # runs twice: with the sync SDK and with the async one
    box = sdk.Sandbox.create()          # no `await`: what the async SDK returns is waited for
    assert box.commands.run("echo hi").stdout == "hi\\n"

def test_javascript(e2b_server):
    run_node_tests(e2b_server, "e2b_x.mjs")
"""

import asyncio
import contextlib
import importlib
import inspect
import os
import subprocess
import threading
from datetime import datetime, timezone
from pathlib import Path

import pytest

from clustering import serving
from harness import WAIT, eventually


def e2b_env(server):
    urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), server.url)
    return {**urls, "E2B_API_KEY": server.key}


@contextlib.contextmanager
def pointed_at(server):
    """Meanwhile, the Python SDKs use this server and its key."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("E2B_")]:
            patch.delenv(name)
        for name, value in e2b_env(server).items():
            patch.setenv(name, value)
        yield server


@contextlib.contextmanager
def hanging_up(server, sandbox_id):
    """For a block that starts a command and disconnects. Waits until the server has noticed, since
    behind a proxy the next call could overtake the news."""
    since = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    yield
    wanted = {"operation": "e2b.process.start", "sandbox": sandbox_id, "since": since}
    eventually(lambda: server.get("/v1/audit", **wanted)["entries"])


def delete_all(server):
    while listed := server.get("/v1/sandbox")["sandboxes"]:
        for each in listed:
            server.delete(each["id"])


@pytest.fixture(scope="module")
def e2b_server(request):
    """A server for the file, with its E2B_SETTINGS if it has any. Its sandboxes go with it."""
    settings = getattr(request.module, "E2B_SETTINGS", None)
    with serving(request, settings) as server, pointed_at(server):
        yield server
        delete_all(server)


class Waited:
    """An object of the async SDK, with every call made on `loop` and waited for.

    The loop has its own thread, so callbacks come between calls too. `raw` is the object itself.
    """

    def __init__(self, raw, loop):
        self.raw, self.loop = raw, loop

    def wrap(self, value):
        if isinstance(value, list):
            return [self.wrap(each) for each in value]
        is_async = type(value).__name__.startswith("Async") or inspect.isasyncgen(value)
        is_async |= type(value).__module__.startswith("e2b.sandbox_async")
        return Waited(value, self.loop) if is_async else value

    def _wait(self, function, *args, **options):
        async def call():
            result = function(*(getattr(each, "raw", each) for each in args), **options)
            return await result if inspect.isawaitable(result) else result

        return self.wrap(asyncio.run_coroutine_threadsafe(call(), self.loop).result(2 * WAIT))

    def __getattr__(self, name):
        value = getattr(self.raw, name)
        return Waited(value, self.loop) if callable(value) else self.wrap(value)

    def __call__(self, *args, **options):
        return self._wait(self.raw, *args, **options)

    def __iter__(self):
        items, end = self._wait(aiter, self.raw), object()
        while (item := self._wait(anext, items, end)) is not end:
            yield item

    def __enter__(self):
        return self._wait(self.raw.__aenter__)

    def __exit__(self, *exception):
        return self._wait(self.raw.__aexit__, *exception)


class Sdk:
    """`Sandbox`, `Template`, `Volume` and the interpreter's `Interpreter`, of one flavour."""

    def __init__(self, server, loop=None):
        self.server, self.loop, self.is_async = server, loop, loop is not None

    def __getattr__(self, name):
        module, name = (
            ("e2b_code_interpreter", "Sandbox") if name == "Interpreter" else ("e2b", name)
        )
        package = importlib.import_module(module)
        if self.is_async:
            return Waited(getattr(package, f"Async{name}"), self.loop)
        return getattr(package, name)


@pytest.fixture(scope="module", params=["sync", "async"])
def sdk(request, e2b_server):
    if request.param == "sync":
        yield Sdk(e2b_server)
        return
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield Sdk(e2b_server, loop)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


@pytest.fixture(scope="module")
def box(sdk):
    """One sandbox for the file's tests of each flavour."""
    made = sdk.Sandbox.create()
    yield made
    made.kill()


def run_node_tests(server, script, **env):
    """Runs a file of node:test cases, which lies beside this one, and shows each that fails."""
    if int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"])) < 20:
        pytest.skip("the SDK needs Node 20")
    done = subprocess.run(
        ["node", "--test-reporter=tap", Path(__file__).with_name(script)],
        env={"PATH": os.environ["PATH"], **e2b_env(server), **server.client_env, **env},
        capture_output=True,
        text=True,
        timeout=3 * WAIT,
        check=False,
    )
    if done.returncode != 0 or "\n# fail 0\n" not in done.stdout or "\n# pass 0\n" in done.stdout:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
