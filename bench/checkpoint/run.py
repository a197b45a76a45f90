#!/usr/bin/env python3
"""Checkpoints beside git, and forks beside a create and `cp -a`. Run as root."""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import (
    Client,
    compare,
    latency,
    options,
    program,
    report,
    serving,
    side_by_side,
    spawn,
    timed,
)

QUIET_S = 0.05  # before each turn, of either kind: the last one's tidying is not its cost
GIT = "`git add`, `commit`"
GIT_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_SYSTEM": os.devnull,
    **{f"GIT_{who}_{what}": "b" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def path_of(number: int) -> str:
    return f"package{number // 400}/module{number // 20 % 20}/file{number % 20}.py"


def sources(count: int) -> bytes:
    """A tar of distinct files, twenty to a directory, whose median size is about 3 kB."""
    rng = random.Random(count)
    lines = [f"    value_{rng.getrandbits(24)} = compute({rng.random()})\n" for _ in range(5000)]
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for number in range(count):
            body = rng.choices(lines, k=int(rng.lognormvariate(4.1, 0.9)))
            data = f"def function_{number}():\n{''.join(body)}".encode()
            info = tarfile.TarInfo(path_of(number))
            info.size, info.mtime = len(data), 1_700_000_000
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def quietly(work: Callable[[], object]) -> float:
    time.sleep(QUIET_S)
    return timed(work)


class Trial:
    """The same tree in a sandbox and in a directory, on one file system."""

    def __init__(self, client: Client, count: int, scratch: Path) -> None:
        self.client, self.count, self.scratch = client, count, scratch
        self.tree = scratch / "tree"
        self.tree.mkdir()
        self.rng = random.Random(0)
        archive = sources(count)
        subprocess.run(["tar", "-xC", self.tree], input=archive, check=True)
        self.sandbox = client.create()
        client.call("POST", f"{self.sandbox}/hydrate", archive)
        os.sync()

    def versus(
        self,
        name: str,
        ours: Callable[[], float],
        peer: str,
        theirs: Callable[[], float],
        rounds: int,
        target: float | None,
    ) -> None:
        mine, other = side_by_side(rounds, ours, theirs)
        compare(f"{name}, {self.count:,} files", mine, peer, other, target)

    def git(self, *args: str) -> None:
        where = [f"--git-dir={self.scratch}/git", f"--work-tree={self.tree}"]
        argv = [program("git"), *where, "-c", "gc.auto=0", "-c", "maintenance.auto=false", *args]
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, GIT_SETTINGS), 0)
        if status != 0:
            raise RuntimeError(f"{argv} failed with status {status}")

    def commit(self) -> None:
        self.git("add", "-A")
        self.git("commit", "-qm", "edit")

    def checkpoint(self) -> str:
        return str(json.loads(self.client.call("POST", f"{self.sandbox}/checkpoints"))["id"])

    def edit(self) -> tuple[str, bytes]:
        return path_of(self.rng.randrange(self.count)), self.rng.randbytes(1500).hex().encode()

    def edit_sandbox(self) -> None:
        path, data = self.edit()
        self.client.call("PUT", f"{self.sandbox}/file/workspace/{path}", data)

    def checkpoints(self, rounds: int) -> None:
        def ours() -> float:
            self.edit_sandbox()
            return quietly(self.checkpoint)

        def theirs() -> float:
            path, data = self.edit()
            (self.tree / path).write_bytes(data)
            return quietly(self.commit)

        self.git("init", "-q")
        first, commit = quietly(self.checkpoint), quietly(self.commit)
        compare(f"The first checkpoint, {self.count:,} files", [first], GIT, [commit], None)
        os.sync()
        self.versus("A checkpoint after one edit", ours, GIT, theirs, rounds, 1)

    def first_result(self, route: str, body: object = b"") -> float:
        made: list[str] = []

        def work() -> None:
            made.append(f"/v1/sandbox/{json.loads(self.client.call('POST', route, body))['id']}")
            self.client.run(made[0], "true")

        elapsed = quietly(work)
        self.client.delete(made[0])
        return elapsed

    def further_forks(self, rounds: int) -> None:
        origin = {"from": self.checkpoint()}
        self.first_result("/v1/sandbox", origin)
        os.sync()
        self.versus(
            "A further fork",
            lambda: self.first_result("/v1/sandbox", origin),
            "a create",
            lambda: self.first_result("/v1/sandbox"),
            rounds,
            1.5,
        )
        forks = [self.first_result(f"{self.sandbox}/fork") for _ in range(rounds)]
        report(f"A fork of an unchanged running sandbox, {self.count:,} files", latency(forks))

    def first_forks(self, rounds: int) -> None:
        """The newest is forked first, so that each is written out whole and none on another's
        layers. No copy is removed meanwhile: ext4 is slow to reuse what has just been freed."""
        origins = []
        for _ in range(rounds + 1):
            self.edit_sandbox()
            origins.append(self.checkpoint())

        def ours() -> float:
            os.sync()
            return self.first_result("/v1/sandbox", {"from": origins.pop()})

        def theirs() -> float:
            os.sync()
            target = f"{self.scratch}/copy{len(origins)}"
            return quietly(lambda: spawn(program("cp"), "-a", str(self.tree), target))

        self.versus("The first fork of a checkpoint", ours, "`cp -a`", theirs, rounds, 0.6)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 40000])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--copies", type=int, default=3, help="rounds of the first fork")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:  # nothing is removed until the end
        for count in args.files:
            server = stack.enter_context(serving(args.bothy))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=server.data_dir.parent))
            trial = Trial(Client(server.port), count, Path(scratch))
            trial.checkpoints(args.rounds)
            trial.first_forks(args.copies)
            trial.further_forks(args.rounds)


if __name__ == "__main__":
    main()
