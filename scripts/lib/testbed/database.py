"""Debian's PostgreSQL, on a machine of its own."""

import itertools
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

from .machine import ROOT, Machine, MissingError, wait_for

UNPACKED = ROOT / ".tools/postgresql"
USER = "bothy"
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")  # it refuses root


def programs() -> Path:
    for top in (UNPACKED, Path("/")):
        found = top.glob("usr/lib/postgresql/*/bin/postgres")
        if newest := max(found, key=lambda path: float(path.parts[-3]), default=None):
            return newest.parent
    raise MissingError("needs PostgreSQL, which scripts/test unpacks")


class Database:
    """start() it, and close() it. Only if `durable` does it survive the host's crash."""

    def __init__(self, durable: bool = False) -> None:
        self.programs, self.durable = programs(), durable
        self.machine = Machine()
        if self.programs.is_relative_to(UNPACKED):  # where its user may not be let in
            shutil.copytree(UNPACKED / "usr", self.machine.home / "usr", symlinks=True)
            self.programs = self.machine.home / self.programs.relative_to(UNPACKED)
        self.data = self.machine.home / "data"
        self.password = secrets.token_hex(8)
        self.numbers = itertools.count(1)
        self.process: subprocess.Popen[bytes] | None = None

    def initialise(self) -> None:
        self.data.mkdir()
        shutil.chown(self.data, 65534, 65534)
        command = [self.programs / "initdb", "--no-sync", "--username=postgres", "--auth=trust"]
        command += ["--encoding=UTF8", "--locale=C.UTF-8", self.data]
        process = self.machine.start("initdb", [*AS_NOBODY, *command])
        if process.wait() != 0:
            self.machine.check_alive("initdb", process)
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all all password\n")

    def start(self) -> None:
        if is_new := not self.data.exists():
            self.initialise()
        settings = {
            "listen_addresses": self.machine.address,
            "unix_socket_directories": self.data,
            "dynamic_shared_memory_type": "sysv",  # which goes with the machine
            "max_connections": 400,
            "password_encryption": "md5",  # SCRAM is made to be slow, at each connection
            "shared_preload_libraries": "pg_stat_statements",
            "fsync": "on" if self.durable else "off",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        command = [*AS_NOBODY, self.programs / "postgres", "-D", self.data, *flags]
        self.process = self.machine.start("postgres", command)
        wait_for(self.is_up, "PostgreSQL")
        if is_new:
            self.sql(f"CREATE ROLE {USER} LOGIN PASSWORD '{self.password}'", user="postgres")

    def is_up(self) -> bool:
        assert self.process
        self.machine.check_alive("postgres", self.process)
        try:
            lines = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self.process.pid)] and lines[-1] == "ready"

    def stop(self, crash: bool = False) -> None:
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()
            self.process = None

    def restart(self, crash: bool = False) -> None:
        self.stop(crash)
        self.start()

    def sql(self, text: str, name: str = "postgres", user: str = USER) -> list[list[str]]:
        """The rows, as text."""
        command = [str(self.programs / "psql"), "-XqAt", "-F\x1f", "-R\x1e", "-vON_ERROR_STOP=1"]
        command += ["-h", str(self.data), "-U", user, name]
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, env={}, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        rows = done.stdout.removesuffix("\n").split("\x1e") if done.stdout else []
        return [row.split("\x1f") for row in rows]

    def create(self) -> str:
        """The name of a new, empty database."""
        name = f"bothy{next(self.numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {USER}", user="postgres")
        return name

    def drop(self, name: str) -> None:
        self.sql(f"DROP DATABASE {name} WITH (FORCE)", user="postgres")

    def url(self, name: str) -> str:
        return f"postgres://{USER}:{self.password}@{self.machine.address}/{name}"

    def close(self) -> None:
        self.stop(crash=True)
        self.machine.close()
