"""HAProxy, on a machine of its own. Each request goes to the next node that is ready."""

import shutil
import socket
from collections.abc import Sequence

from .machine import ROOT, Machine, MissingError

CONFIG = """\
global
    nbthread 1
    maxconn 2000
defaults
    mode http
    timeout connect 1s
    timeout client 1h
    timeout server 1h
    option http-no-delay
    option abortonclose
    option redispatch 1
listen bothy
    bind fd@{listener}
    balance roundrobin
    option httpchk GET /ready
    default-server check inter 500ms fall 2 rise 1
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
        config.write_text(CONFIG.format(listener=listener.fileno()) + servers)
        command = [program, "-db", "-f", config]
        self.process = self.machine.start("haproxy", command, [listener.fileno()])

    def close(self) -> None:
        self.machine.close()
        self.process.wait()
