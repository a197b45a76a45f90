#!/usr/bin/env python3
"""A download from inside a sandbox, against the same curl on the host. Needs root and nginx.

It all runs in a network namespace of its own, which has no route out.
"""

import contextlib
import functools
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import rig

ADDRESS = "203.0.113.10"
TARGET = rig.Target(0.7, at_least=True)
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; sendfile on; ssl_protocols TLSv1.3;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
  scgi_temp_path t;
  server { listen 80; listen 443 ssl; root .;
           ssl_certificate tls.pem; ssl_certificate_key tls.pem; }
}"""


@contextlib.contextmanager
def web_server(home: Path, megabytes: int) -> Iterator[None]:
    (home / "file").write_bytes(os.urandom(1 << 20) * megabytes)
    (home / "nginx.conf").write_text(NGINX)
    make = "openssl req -x509 -nodes -subj /CN=bench -newkey rsa:2048 -keyout tls.pem -out tls.pem"
    subprocess.run(make.split(), cwd=home, check=True, capture_output=True)
    command = [rig.program("nginx"), "-e", "stderr", "-p", str(home), "-c", "nginx.conf"]
    with subprocess.Popen(command) as nginx:
        try:
            while nginx.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((ADDRESS, 443)) == 0:
                        break
                time.sleep(0.02)
            yield
        finally:
            nginx.terminate()


def main() -> None:
    parser = rig.options(__doc__)
    parser.add_argument("--megabytes", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rig.seclude(ADDRESS)
    with (
        rig.home_directory() as home,
        web_server(home, options.megabytes),
        rig.serving(options.bothy, network={"private": [ADDRESS], "proxy": "none"}) as server,
    ):
        client = rig.Client(server.port)
        public, listed = client.create(), client.create(network={"allow": [ADDRESS]})
        for scheme in ("http", "https"):
            curl = ["/usr/bin/curl", "-fsSk", "-o", "/dev/null", f"{scheme}://{ADDRESS}/file"]
            downloads = [functools.partial(rig.spawn, *curl)]
            downloads += [functools.partial(client.run, each, *curl) for each in (public, listed)]
            timers = [functools.partial(rig.timed, each) for each in downloads]
            direct, *ours = (
                options.megabytes * 1000 / statistics.median(times)
                for times in rig.side_by_side(options.rounds, *timers)
            )
            peer = rig.Figure(direct, "MiB/s", "direct")
            for policy, speed in zip(("", ", with an allow list"), ours, strict=True):
                what = f"A download over {scheme.upper()}{policy}"
                rig.report(what, rig.Figure(speed, "MiB/s"), peer, TARGET)
        client.delete(public)
        client.delete(listed)


if __name__ == "__main__":
    main()
