"""Nodes for people and benchmarks. The tests' can do more: see tests/e2e/clustering.py."""

import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .machine import Machine, wait_for
from .site import NODE_PORT, Site


@dataclass
class Node:
    name: str
    machine: Machine
    process: subprocess.Popen[bytes]

    @property
    def address(self) -> str:
        return f"{self.machine.address}:{NODE_PORT}"

    @property
    def log(self) -> Path:
        return self.machine.home / "bothy.log"

    def is_up(self) -> bool:
        self.machine.check_alive("bothy", self.process)
        return "bothy: listening on" in self.log.read_text()


class Cluster:
    """A new database and bucket. `settings` is the text of each node's file."""

    def __init__(self, site: Site, program: Path, settings: str) -> None:
        self.site, self.program, self.settings = site, program.resolve(), settings
        self.catalog, self.bucket = site.database.create(), site.objects.create()
        self.key = f"e2b_{secrets.token_hex(20)}"
        self.nodes: list[Node] = []

    def start_node(self) -> Node:
        name, machine = f"n{len(self.nodes) + 1}", Machine()
        self.nodes.append(node := Node(name, machine, self.spawn(name, machine)))
        wait_for(node.is_up, name)
        return node

    def restart(self, node: Node) -> None:
        node.process.terminate()
        node.process.wait()
        node.log.unlink()
        node.process = self.spawn(node.name, node.machine)
        wait_for(node.is_up, node.name)

    def spawn(self, name: str, machine: Machine) -> subprocess.Popen[bytes]:
        (machine.home / "settings.yaml").write_text(self.settings)
        command = [self.program, "serve", "--listen", f"{machine.address}:{NODE_PORT}"]
        command += ["--data-dir", machine.home / "data", "--config", "settings.yaml"]
        env = {"BOTHY_API_KEY": self.key, "BOTHY_NODE_NAME": name, "HOME": str(machine.home)}
        env |= self.site.env(self.catalog, self.bucket)
        return machine.start("bothy", command, env=env)

    def close(self) -> None:
        for node in self.nodes:
            node.machine.close()
            node.process.wait()
