"""The real packages of the benchmark: where each comes from, its tests, and one fault for it."""

import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FETCH_SECONDS = 300
DEBIAN_SOURCES = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian bookworm main\n"
)


@dataclass(frozen=True)
class Fault:
    path: str
    start: int
    old: str
    new: str


@dataclass(frozen=True)
class Package:
    name: str
    language: str
    version: str
    sha256: str
    download: Callable[["Package", Path], None]
    test: str
    sources: tuple[str, ...]  # Where seeded faults go. The repair is not told.
    fault: tuple[str, str]  # In the first of those: some text, and what it becomes.


def client(directory: Path, *argv: str) -> None:
    subprocess.run(argv, cwd=directory, check=True, capture_output=True, timeout=FETCH_SECONDS)


def from_pypi(package: Package, directory: Path) -> None:
    pin = f"{package.name}=={package.version}"
    client(
        directory, "python3", "-m", "pip", "download", "--no-deps", "--no-binary", package.name, pin
    )


def from_npm(package: Package, directory: Path) -> None:
    client(directory, "npm", "pack", "--ignore-scripts", f"{package.name}@{package.version}")


def from_debian(package: Package, directory: Path) -> None:
    """With lists of its own, so that the host's apt needs no change, and no root."""
    for name in ("lists/partial", "cache", "parts"):
        (directory / name).mkdir(parents=True)
    (directory / "sources.list").write_text(DEBIAN_SOURCES)
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "parts",
        "State::Lists": "lists",
        "Cache": "cache",
    }
    apt = ["apt-get", *(f"-oDir::{key}={directory / name}" for key, name in places.items())]
    client(directory, *apt, "update")
    client(directory, *apt, "source", "--download-only", "--tar-only", package.name)


PACKAGES = (
    Package(
        "toolz",
        "Python",
        "0.12.1",
        "ecca342664893f177a13dac0e6b41cbd8ac25a358e5f215316d43e2100224f4d",
        from_pypi,
        "/usr/bin/python3 -m pytest -q toolz/tests/test_itertoolz.py "
        "toolz/tests/test_dicttoolz.py toolz/tests/test_recipes.py",
        ("toolz/itertoolz.py", "toolz/dicttoolz.py", "toolz/recipes.py"),
        ("    if N < 2:\n", "    if N <= 2:\n"),
    ),
    Package(
        "fast-content-type-parse",
        "JavaScript",
        "3.0.0",
        "c107c2f08c23d8714656e9e7aa2cab52aa3e22d46ed9f3a0c9f72d542310e7e9",
        from_npm,
        "node --test",
        ("index.js",),
        (".slice(1, value.length - 1)", ".slice(1, value.length)"),
    ),
    Package(
        "cjson",
        "C",
        "1.7.15",
        "5308fd4bd90cef7aa060558514de6a1a4a0819974a26e6ed13973c5f624c24b2",
        from_debian,
        "cmake -S . -B build && make -C build misc_tests && cd build/tests && ./misc_tests",
        ("cJSON.c",),
        ("buffer->offset += 3;", "buffer->offset += 2;"),
    ),
)


def fetch(package: Package, cache: Path) -> bytes:
    """The pinned archive, from `cache` if it is there."""
    kept = cache / package.sha256
    if not kept.exists():
        with tempfile.TemporaryDirectory() as name:
            package.download(package, Path(name))
            for path in Path(name).glob("*gz"):
                if hashlib.sha256(path.read_bytes()).hexdigest() == package.sha256:
                    cache.mkdir(parents=True, exist_ok=True)
                    kept.write_bytes(path.read_bytes())
    if not kept.exists():
        raise SystemExit(f"{package.name}: the download is not the pinned {package.version}")
    return kept.read_bytes()


def unpack(archive: bytes, directory: Path) -> Path:
    directory.mkdir()
    subprocess.run(["tar", "xz", "--strip-components=1"], input=archive, cwd=directory, check=True)
    return directory
