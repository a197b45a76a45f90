#!/usr/bin/env python3
"""Requests a second through a preview, beside nginx proxying the same server.

The server is an nginx in a sandbox. The peer is a second one, with a worker for each core, that
joins the sandbox's network to reach it, as does its wrk. Both proxies keep their connections on
both sides, and set the same forwarding headers. Run as root; needs nginx, wrk and nsenter.
"""

import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import (
    Client,
    Figure,
    Target,
    home_directory,
    options,
    program,
    report,
    running,
    side_by_side,
)

TARGET = Target(0.8, at_least=True)
SIZES = {"small": 612, "large": 64 << 10}
CONFIG = """
daemon off; worker_processes {workers}; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    {site}
}}
"""
ORIGIN = "open_file_cache max=8; server { listen 127.0.0.1:8000 backlog=4096; root /workspace; }"
PROXY = """
upstream origin { server 127.0.0.1:8000; keepalive 256; keepalive_requests 1000000000; }
server {
    listen 127.0.0.1:8001 reuseport;
    location / {
        proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection "";
        proxy_buffers 4 64k; proxy_busy_buffers_size 128k;
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        proxy_set_header X-Forwarded-Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;
    }
}
"""


def start_origin(client: Client, sandbox: str) -> int:
    """Returns the host's pid of a process in the sandbox."""
    name = sandbox.rpartition("/")[2] + ".conf"
    files = {path: b"x" * size for path, size in SIZES.items()}
    files["nginx"] = Path(program("nginx")).read_bytes()  # it need not be under /usr
    for path, data in {**files, name: CONFIG.format(workers=1, site=ORIGIN).encode()}.items():
        client.call("PUT", f"{sandbox}/file/workspace/{path}", data)
    client.run(sandbox, "chmod", "+x", "nginx")
    argv = ["/workspace/nginx", "-e", "stderr", "-p", "/workspace", "-c", name]
    client.call("POST", f"{sandbox}/processes", {"argv": argv})
    await_port(client, sandbox, 8000)
    return int(subprocess.check_output(["pgrep", "-of", name]))


def await_port(client: Client, sandbox: str, port: int) -> None:
    probe = f"until : </dev/tcp/127.0.0.1/{port}; do sleep 0.05; done"
    client.run(sandbox, "timeout", "20", "bash", "-c", probe)


@contextlib.contextmanager
def peer(home: Path, inside: list[str]) -> Iterator[None]:
    (home / "nginx.conf").write_text(CONFIG.format(workers="auto", site=PROXY))
    command = [*inside, program("nginx"), "-e", "stderr", "-p", str(home), "-c", "nginx.conf"]
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.terminate()


def rate(prefix: list[str], url: str, host: str, connections: int, seconds: int) -> float:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-H", f"Host: {host}", url]
    output = subprocess.check_output([*prefix, *command], text=True)
    found = re.search(r"Requests/sec:\s*([\d.]+)", output)
    if not found or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    time.sleep(0.1)
    return float(found[1])


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1)
    args = parser.parse_args()
    with home_directory() as home, running(args.bothy, home) as server:
        client = Client(server.port)
        sandbox = client.create()
        try:
            inside = ["nsenter", "--net", "--target", str(start_origin(client, sandbox))]
            host = json.loads(client.call("POST", f"{sandbox}/ports", {"port": 8000}))["hostname"]
            with peer(home, inside):
                await_port(client, sandbox, 8001)
                for path, connections in (
                    ("small", 1),
                    ("small", 32),
                    ("small", 256),
                    ("large", 32),
                ):
                    load = partial(rate, host=host, connections=connections, seconds=args.seconds)
                    samples = side_by_side(
                        args.rounds,
                        partial(load, [], f"http://127.0.0.1:{server.port}/{path}"),
                        partial(load, inside, f"http://127.0.0.1:8001/{path}"),
                    )
                    ours, theirs = map(statistics.median, samples)
                    report(
                        f"Requests for {SIZES[path]:,} bytes, {connections} at once",
                        Figure(ours, "a second"),
                        Figure(theirs, "a second", "nginx"),
                        TARGET,
                    )
        finally:
            Client(server.port).delete(sandbox)


if __name__ == "__main__":
    main()
