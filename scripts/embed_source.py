#!/usr/bin/env python3
"""embed_source.py ROOT OUTPUT writes the C tables of bothy's own source and of the built-in apps.

src/lab/internal.h describes them. The same files give the same bytes, with or without git. OUTPUT
is left alone if no file has changed, so the build can call this every time.
"""

import json
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

ARCHIVE_ROOT = "./my-repair-service"
TIMESTAMP = 946684800  # any fixed time that tar does not warn of
BLOCK = 512

# Without git, only these are taken: settings and keys that lie beside them must not be given away.
CODE = ("runners", "scripts", "src", "starters", "web")
DIRECTORIES = (*CODE, ".ci", "bench", "docs", "examples", "packaging", "tests")
FILES = re.compile(
    r"\.(clang-\w+|gitignore|npmrc)|[A-Z]+(\.md)?|Makefile|meson\.build|meson_options\.txt"
    r"|(biome|package|package-lock|tsconfig[\w.]*)\.json|pyproject\.toml"
)
TASKS = re.compile(r"examples/(delivery-quote|median|stock-badge|word-wrap)|bench/repair/tasks/.*")
LITTER = re.compile(r"\.(?!npmrc$|gitignore$).*|node_modules|__pycache__|.*~")


def walk(directory: Path) -> Iterator[Path]:
    for parent, directories, files in os.walk(directory):
        directories[:] = [name for name in directories if not LITTER.fullmatch(name)]
        yield from (Path(parent, name) for name in files if not LITTER.fullmatch(name))


def listed_by_git() -> list[Path]:
    """What is tracked, and new code. An untracked task, with its hidden checks, stays out."""
    paths: list[Path] = []
    for which in ([], ["--others", "--exclude-standard", *CODE]):
        names = subprocess.check_output(
            ["git", "ls-files", "-z", *which], stderr=subprocess.DEVNULL
        )
        paths += [Path(os.fsdecode(name)) for name in names.split(b"\0") if name]
    return paths


def without_added_tasks(paths: list[Path]) -> list[Path]:
    """A task that a host keeps in the tree has hidden checks, and is not the project's to give."""
    tasks = {path.parent for path in paths if path.name == "repair.yaml"}
    added = {task for task in tasks if not TASKS.fullmatch(str(task))}
    return [path for path in paths if added.isdisjoint(path.parents)]


def sources() -> list[Path]:
    try:
        paths = listed_by_git() if Path(".git").exists() else []
    except (OSError, subprocess.CalledProcessError):  # no git, or another user's checkout
        paths = []
    if not paths:
        paths = [path for path in Path().iterdir() if FILES.fullmatch(path.name)]
        paths += without_added_tasks([path for name in DIRECTORIES for path in walk(Path(name))])
    wanted = (path for path in set(paths) if path.parts[0] != "defaults")
    return sorted(path for path in wanted if path.is_file() and not path.is_symlink())


def archive(paths: list[Path]) -> bytes:
    import tarfile  # slow to load, and most calls need none

    gzip = zlib.compressobj(4, wbits=zlib.MAX_WBITS + 16)
    pieces = []
    for path in paths:
        data = path.read_bytes()
        member = tarfile.TarInfo(f"{ARCHIVE_ROOT}/{path}")
        member.size, member.mtime = len(data), TIMESTAMP
        member.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
        pieces.append(gzip.compress(member.tobuf() + data + bytes(-len(data) % BLOCK)))
    return b"".join(pieces) + gzip.flush()


def apps(paths: list[Path], defaults: list[Path]) -> Iterator[tuple[str, bytes]]:
    """An exported service's own task, and then each example that has a preview."""
    found: dict[str, tuple[Path, bytes]] = {}
    if defaults:
        policy = Path("defaults/policy.json").read_bytes()
        found[json.loads(policy)["app"]] = (Path("defaults/task"), policy)
    for path in paths:
        is_task = path.parent.parent == Path("examples") and path.name == "repair.yaml"
        if is_task and re.search(rb"^preview:", path.read_bytes(), re.MULTILINE):
            found.setdefault(path.parent.name, (path.parent, b"{}"))
    for name, (directory, settings) in found.items():
        yield name, settings
        for path in paths + defaults:
            if path.parts[: len(directory.parts)] == directory.parts:
                yield f"{name}/{path.relative_to(directory)}", path.read_bytes()


def literal(data: bytes) -> str:
    return '"\\x' + data.hex("|").replace("|", "\\x") + '"' if data else '""'


def table(name: str, entries: list[tuple[str, bytes]]) -> str:
    rows = (f"{{ {literal(os.fsencode(k))}, {literal(v)}, {len(v)} }},\n" for k, v in entries)
    return f"const struct embedded_file {name}[] = {{\n{''.join(rows)}{{ 0 }} }};\n"


def main() -> None:
    output = Path(sys.argv[2]).resolve()
    os.chdir(sys.argv[1])
    paths, defaults = sources(), sorted(walk(Path("defaults")))
    stamp = output.with_suffix(".stamp")
    state = ascii([(str(path), path.stat().st_ctime_ns) for path in paths + defaults])
    if output.exists() and stamp.exists() and stamp.read_text() == state:
        return
    output.write_text(
        '#include "base/embedded.h"\n'
        + table("source_archive", [("source", archive(paths))])
        + table("builtin_apps", list(apps(paths, defaults)))
    )
    stamp.write_text(state)


if __name__ == "__main__":
    main()
