#!/usr/bin/env python3
"""Searching, streaming and small-file work in a sandbox, beside the host's own. Run as root."""

import io
import json
import os
import random
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rig import (
    EXIT_ZERO,
    Client,
    Figure,
    Target,
    compare,
    home_directory,
    options,
    report,
    serving,
    side_by_side,
    timed,
)

MIB = 1 << 20
FILES = 2000
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}  # as in a sandbox
GIT_INIT = (
    "cd tree && git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm a"
)

# Each in a syntax that both programs read alike.
SEARCHES: list[tuple[str, bool]] = [
    ("absent_name", False),
    ("rare_marker", False),
    ("RARE_marker", True),
    (r"return [a-z]+_77\(", False),
]


def source_tree() -> bytes:
    """A tar archive of 2,000 files of made-up code, 6 KB on average, 20 to a directory."""
    rng = random.Random(1)
    stems = ["value", "index", "result", "buffer", "handle", "parse", "state", "count"]
    names = [f"{stem}_{n}" for stem in stems for n in range(400)]
    forms = [
        "    {} = {}({})\n",
        "    if {} > {}[{}]:\n",
        "def {}({}, {}):\n",
        "    return {}({}, {})\n",
    ]
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for n in range(FILES):
            lines = [
                rng.choice(forms).format(*rng.choices(names, k=3))
                for _ in range(rng.randrange(300))
            ]
            lines.insert(len(lines) // 2, "    # rare_marker\n" if n % 20 == 0 else "\n")
            data = "".join(lines).encode()
            member = tarfile.TarInfo(f"tree/part{n // 200}/unit{n // 20}/file{n}.py")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


class Places:
    """A sandbox's workspace, and a directory on the same disk of the host."""

    def __init__(self, client: Client, home: Path) -> None:
        self.client, self.home, self.sandbox = client, home, client.create()

    def inside(self, *argv: str) -> None:
        self.client.run(self.sandbox, *argv)

    def outside(self, *argv: str) -> None:
        subprocess.run(argv, cwd=self.home, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE)

    def both(self, *argv: str) -> None:
        self.inside(*argv)
        self.outside(*argv)


def tar_x(places: Places, rounds: int) -> None:
    archive = source_tree()
    places.client.call("PUT", f"{places.sandbox}/file/workspace/tree.tar", archive)
    (places.home / "tree.tar").write_bytes(archive)

    def unpack(run: Callable[..., None]) -> float:
        # Not deleted: ext4 is slow to reuse an inode that was freed in the last few seconds.
        run("sh", "-c", "test ! -e tree || mv tree $(mktemp -d old.XXXXXX)")
        return timed(
            lambda: run("tar", "xf", "tree.tar", "--no-same-owner", "--no-same-permissions")
        )

    mine, peer = side_by_side(rounds, lambda: unpack(places.inside), lambda: unpack(places.outside))
    compare(f"`tar x` of {FILES:,} files", mine, "native", peer, 1.3)


def grep(places: Places, rounds: int, pattern: str, ignore_case: bool) -> None:
    request = {"pattern": pattern, "path": "tree", "ignore_case": ignore_case}
    command = ["grep", "-rnEi" if ignore_case else "-rnE", pattern, "tree"]

    def ours() -> bytes:
        return places.client.call("POST", f"{places.sandbox}/tools/grep", request)

    def theirs() -> bytes:
        return subprocess.run(
            command, cwd=places.home, env=ENVIRONMENT, check=False, stdout=subprocess.PIPE
        ).stdout

    reply = json.loads(ours())
    found = sorted(f"{match['path']}:{match['line']}:{match['text']}" for match in reply["matches"])
    if found != sorted(theirs().decode().splitlines()) or reply["files_searched"] != FILES:
        sys.exit(f"the results for {pattern} differ")
    mine, peer = side_by_side(rounds, lambda: timed(ours), lambda: timed(theirs))
    what = f"Built-in `grep` for `{pattern}`, {len(found)} matches"
    compare(what, mine, f"GNU `grep {command[1]}`", peer, 1)


def git_status(places: Places, rounds: int) -> None:
    # Files as new as the index would be read again by every status.
    places.both("sh", "-c", f"sleep 1 && {GIT_INIT}")
    command = ("git", "-C", "tree", "status", "--short")
    mine, peer = side_by_side(
        rounds,
        lambda: timed(lambda: places.inside(*command)),
        lambda: timed(lambda: places.outside(*command)),
    )
    compare(f"`git status` of {FILES:,} files", mine, "native", peer, 1.3)


def upload(client: Client, path: str, size: int) -> None:
    piece = os.urandom(MIB)
    client.socket.sendall(client.head("PUT", path, size))
    for _ in range(size // MIB):
        client.socket.sendall(piece)
    client.reply()


def drain(client: Client, finished: Callable[[int, bytes], bool]) -> tuple[int, bytes]:
    """Reads a response until `finished(length, tail)` holds of its body, and returns those."""
    head, _, tail = client.receive().partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(head.decode())
    length, room = len(tail), bytearray(MIB)
    while not finished(length, tail):
        got = client.socket.recv_into(room)
        if not got:
            raise ConnectionError("the server closed the connection")
        length, tail = length + got, tail[-64:] + room[max(got - 64, 0) : got]
    return length, tail


def download(client: Client, path: str, size: int) -> None:
    client.socket.sendall(client.head("GET", path, 0))
    drain(client, lambda length, _: length == size)


def command_output(client: Client, sandbox: str, size: int) -> None:
    body = json.dumps({"argv": ["head", "-c", str(size), "/dev/zero"]}).encode()
    client.socket.sendall(client.head("POST", f"{sandbox}/exec", len(body)) + body)
    length, tail = drain(client, lambda _, tail: tail.endswith(b"\r\n0\r\n\r\n"))
    if EXIT_ZERO not in tail or length < size * 4 // 3:
        raise RuntimeError(f"the command's output ended after {length} bytes: {tail!r}")


def local_pipe(size: int) -> None:
    room = bytearray(MIB)
    with subprocess.Popen(["head", "-c", str(size), "/dev/zero"], stdout=subprocess.PIPE) as head:
        assert head.stdout
        while os.readv(head.stdout.fileno(), [room]):
            pass


def streams(places: Places, rounds: int, size: int) -> None:
    client, path = places.client, f"{places.sandbox}/file/workspace/big"

    def fresh_upload() -> float:
        places.inside("rm", "-f", "big")
        return timed(lambda: upload(client, path, size))

    samples = side_by_side(
        rounds,
        lambda: timed(lambda: local_pipe(size)),
        fresh_upload,
        lambda: timed(lambda: download(client, path, size)),
        lambda: timed(lambda: command_output(client, places.sandbox, size)),
    )
    pipe, *rates = (size / 1000 / median(column) for column in samples)
    # 500 MB/s or half of the pipe's rate, whichever is less.
    target = Target(500, "MB/s", at_least=True) if pipe > 1000 else Target(0.5, at_least=True)
    for name, rate in zip(("Upload", "Download", "Command output"), rates, strict=True):
        what = f"{name} of {size // MIB:,} MiB"
        report(what, Figure(rate, "MB/s"), Figure(pipe, "MB/s", "a local pipe"), target)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=50, help="of grep and git; tar gets a fifth")
    parser.add_argument("--mib", type=int, default=1024, help="of each stream; 0 skips them")
    args = parser.parse_args()
    with home_directory() as home, serving(args.bothy) as server:
        places = Places(Client(server.port), home)
        try:
            if args.rounds:
                tar_x(places, max(args.rounds // 5, 1))
                for pattern, ignore_case in SEARCHES:
                    grep(places, args.rounds, pattern, ignore_case)
                git_status(places, args.rounds)
            if args.mib:
                streams(places, 3, args.mib * MIB)
            report(
                "The daemon's peak memory meanwhile", server.peak_memory(), None, Target(64, "MB")
            )
        finally:
            Client(server.port).delete(places.sandbox)


if __name__ == "__main__":
    main()
