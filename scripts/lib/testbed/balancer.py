"""HAProxy, on a machine of its own. Each request goes to the next node that is ready."""

import shutil
import socket
from collections.abc import Sequence

from .machine import ROOT, Machine, MissingError, wait_for

CONFIG = """\
global
    nbthread 1
    stats socket unix@stats
    maxconn 2000
defaults
    mode http
    timeout connect 1s
    timeout client 1h
    timeout server 1h
    option http-no-delay
    option abortonclose
    option redispatch 1
    balance roundrobin
    # A machine that dies says nothing, and its clients must not wait for ever.
    option srvtcpka
    srvtcpka-idle 1s
    srvtcpka-intvl 1s
    default-server tcp-ut 3s
frontend bothy
    bind fd@{listener}
    # In an outage none is ready, and a node's own answer says why and when to retry.
    use_backend any if {{ nbsrv(ready) eq 0 }}
    default_backend ready
backend ready
    option httpchk GET /ready
    default-server check inter 500ms fall 2 rise 1
{servers}
backend any
{servers}
"""


class Balancer:
    """Serves on a `listener` of the caller's, which may be in any network namespace."""

    def __init__(self, listener: socket.socket, nodes: Sequence[str]) -> None:
        program = shutil.which("haproxy", path=ROOT / ".tools/bin") or shutil.which("haproxy")
        if not program:
            raise MissingError("needs HAProxy, which scripts/test unpacks")
        self.port: int = listener.getsockname()[1]
        self.machine = Machine()
        servers = "".join(f"    server n{i} {address}\n" for i, address in enumerate(nodes, 1))
        config = self.machine.home / "haproxy.cfg"
        config.write_text(CONFIG.format(listener=listener.fileno(), servers=servers))
        command = [program, "-db", "-f", config]
        self.process = self.machine.start("haproxy", command, [listener.fileno()])

    def count_ready(self) -> int:
        self.machine.check_alive("haproxy", self.process)
        with socket.socket(socket.AF_UNIX) as stats:
            if stats.connect_ex(str(self.machine.home / "stats")) != 0:
                return 0  # it is starting
            stats.sendall(b"show stat\n")
            with stats.makefile() as rows:
                return sum(row.startswith("ready,n") and ",UP," in row for row in rows)

    def wait_for(self, count: int) -> None:
        wait_for(lambda: self.count_ready() == count, f"{count} nodes to be ready")

    def close(self) -> None:
        self.machine.close()
        self.process.wait()
