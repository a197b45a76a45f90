"""Runs a cluster on this host: nodes, PostgreSQL, SeaweedFS and a round-robin proxy, each in a
network namespace with no way out. It needs root, and leaves nothing behind.

With a COMMAND, it runs that with BOTHY_URL and BOTHY_API_KEY set, and ends with its status.
With none, it prints those, and runs until it is interrupted.
"""

import argparse
import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from testbed.balancer import Balancer
from testbed.machine import ROOT, MissingError, become_hub
from testbed.nodes import Cluster
from testbed.site import open_site

NODES_MAX = 32


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/cluster", description=__doc__, allow_abbrev=False)
    parser.add_argument("--nodes", type=int, default=3, help="how many (3)")
    parser.add_argument("--port", type=int, default=0, help="the proxy's, on 127.0.0.1 (any)")
    parser.add_argument("--config", type=Path, help="every node's settings, with previews.port")
    parser.add_argument("--bothy", type=Path, default=ROOT / "build/bothy", help="the program")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="[--] COMMAND")
    chosen = parser.parse_args()
    if not 1 <= chosen.nodes <= NODES_MAX:
        parser.error(f"--nodes takes 1 to {NODES_MAX}")
    if not chosen.bothy.exists():
        parser.error(f"there is no {chosen.bothy}; run make")
    if chosen.command[:1] == ["--"]:
        del chosen.command[0]
    return chosen


def serve(chosen: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, str]:
    """Returns what clients need in their environment."""
    listener = stack.enter_context(socket.create_server(("127.0.0.1", chosen.port), backlog=512))
    previews = {"port": listener.getsockname()[1]}
    settings = chosen.config.read_text() if chosen.config else json.dumps({"previews": previews})
    become_hub()
    site = stack.enter_context(open_site(durable=True))
    cluster = stack.enter_context(contextlib.closing(Cluster(site, chosen.bothy, settings)))
    nodes = [cluster.start_node() for _ in range(chosen.nodes)]
    balancer = Balancer(listener, [node.address for node in nodes])
    stack.callback(balancer.close)
    balancer.wait_for(len(nodes))
    for node in nodes:
        print(f"# {node.name}: pid {node.process.pid}, log {node.log}", file=sys.stderr)
    return {"BOTHY_URL": f"http://127.0.0.1:{balancer.port}", "BOTHY_API_KEY": cluster.key}


def main() -> int:
    chosen = options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        # Only that thread leaves the host's network, so that the command is still on it.
        hub = stack.enter_context(ThreadPoolExecutor(1))
        inner = contextlib.ExitStack()
        stack.callback(lambda: hub.submit(inner.close).result())
        env = hub.submit(serve, chosen, inner).result()
        if chosen.command:
            status = subprocess.call(chosen.command, env={**os.environ, **env})
            return status if status >= 0 else 128 - status
        for name, value in env.items():
            print(f"export {name}={shlex.quote(value)}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, RuntimeError, MissingError) as error:
        sys.exit(f"scripts/cluster: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
