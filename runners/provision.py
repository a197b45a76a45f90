"""Installs a Python project for a repair, into $VIRTUAL_ENV.

    provision.py pip|uv|poetry|pipenv fetch|all [--link] [PACKAGE...]
    provision.py relink < paths of direct_url.json

`fetch` has only the manifests, and installs the dependencies. `all` adds the project, as editable.
Each PACKAGE is added unless the project brings it. `--link` makes .venv and venv lead there.
"""

from __future__ import annotations

import configparser
import contextlib
import csv
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, Iterator  # noqa: UP035

FOR_TESTS = ("test", "tests", "testing", "dev")
REQUIREMENTS = (
    "requirements.txt",
    "requirements/base.txt",
    *(f"requirements{joint}{name}.txt" for name in FOR_TESTS for joint in "-_/"),
    *(f"{name}{joint}requirements.txt" for name in FOR_TESTS for joint in "-_"),
    "tests/requirements.txt",
)
LOCAL = re.compile(r"\s*(-e\s*|--editable[\s=]*)?(\.|.*file:)")
HOME = Path.home()
VENV = Path(os.environ.get("VIRTUAL_ENV", ""))


def run(*argv: str | Path) -> None:
    status = subprocess.run(argv, check=False).returncode
    if status:
        sys.exit(status)


def make_venv(path: Path) -> None:
    """With the pip from outside where that can work on another Python: copying one takes seconds,
    and Debian's Python cannot."""
    if (path / "pyvenv.cfg").exists():
        return
    if outside_pip():
        run(sys.executable, "-m", "venv", "--without-pip", path)
    else:
        run(sys.executable, "-m", "venv", path)


def outside_pip() -> list[str]:
    base = getattr(sys, "_base_executable", sys.executable)
    ask = "import pip; print(pip.__version__)"
    found = subprocess.run([base, "-c", ask], capture_output=True, text=True, check=False)
    major = found.stdout.partition(".")[0]
    return [base, "-m", "pip"] if major.isdigit() and int(major) >= 23 else []


def pip_command(venv: Path) -> list[str]:
    python, outside = str(venv / "bin/python"), outside_pip()
    pip = [*outside, "--python", python] if outside else [python, "-m", "pip"]
    return [*pip, "install", "--quiet"]


def pip_install(*args: str, venv: Path = VENV) -> None:
    if args:
        run(*pip_command(venv), *args)


def need(tool: str) -> None:
    """In an environment of its own, so that what it needs is not taken for the project's."""
    if shutil.which(tool):
        return
    home, link = HOME / ".tools" / tool, HOME / ".local/bin" / tool
    make_venv(home)
    pip_install(tool, venv=home)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(home / "bin" / tool)


def read_pyproject() -> dict[str, Any]:
    if not Path("pyproject.toml").exists():
        return {}
    for name in ("tomllib", "tomli", "pip._vendor.tomli"):
        with contextlib.suppress(ImportError):
            text = Path("pyproject.toml").read_text(encoding="utf-8-sig")
            return dict(importlib.import_module(name).loads(text))
    return {}


def canonical(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def for_tests(groups: Any) -> list[str]:
    """`dev` often brings linters and much else, so it counts only where there is nothing better."""
    return [name for name in FOR_TESTS if name in groups][:1]


def group_members(groups: dict[str, Any], name: str, seen: frozenset[str]) -> Iterator[str]:
    for item in groups.get(name, []) if name not in seen else []:
        if isinstance(item, str):
            yield item
        else:
            yield from group_members(groups, item["include-group"], seen | {name})


def declared(pyproject: dict[str, Any]) -> list[str]:
    """The dependencies that can be known without running the project's code."""
    project, groups = pyproject.get("project", {}), pyproject.get("dependency-groups", {})
    extras = project.get("optional-dependencies", {})
    config = configparser.ConfigParser(interpolation=None)
    config.read("setup.cfg", encoding="utf-8")
    listed = config.get("options", "install_requires", fallback="").splitlines()
    found = [*project.get("dependencies", []), *(line.partition(" #")[0] for line in listed)]
    for name in for_tests(extras):
        found += extras[name]
    for name in for_tests(groups):
        found += group_members(groups, name, frozenset())
    own = canonical(project.get("name", ""))
    return [item for item in found if canonical(item) not in ("", own) and not LOCAL.match(item)]


def requirement_options(whole: bool) -> list[str]:
    """Without the source, a file's lines that name some of it are left out."""
    paths = [path for path in map(Path, REQUIREMENTS) if path.is_file()]
    for path in [] if whole else Path().rglob("*requirements*.txt"):
        with contextlib.suppress(UnicodeError):
            lines = path.read_text(encoding="utf-8").splitlines()
            path.write_text("\n".join(x for x in lines if not LOCAL.match(x)), encoding="utf-8")
    return [word for path in paths for word in ("-r", str(path))]


def with_pip(whole: bool) -> None:
    pyproject = read_pyproject()
    building = pyproject.get("build-system", {}).get("requires", ["setuptools", "wheel"])
    is_package = "project" in pyproject or Path("setup.py").exists()
    wanted = [*requirement_options(whole), *declared(pyproject)]
    if not whole:
        editables = ["editables"] if "hatchling" in map(canonical, building) else []
        pip_install(*wanted, *building, *editables)
    elif not is_package:
        pip_install(*wanted)
    else:
        install_project(pyproject, wanted)


def install_project(pyproject: dict[str, Any], wanted: list[str]) -> None:
    project = pyproject.get("project")
    extras = for_tests(project.get("optional-dependencies", {})) if project else FOR_TESTS[:3]
    editable = ["-e", f".[{','.join(extras)}]" if extras else "."]
    for isolation in (["--no-build-isolation"], []):
        # The old way, `setup.py develop`, needs a pip inside the environment.
        argv = [*pip_command(VENV), "--use-pep517", *isolation, *wanted, *editable]
        if subprocess.run(argv, check=False).returncode == 0:
            return
    # An application may list its dependencies there, and be no package at all.
    if "build-system" in pyproject or not project:
        sys.exit(1)
    pip_install(*wanted)


def with_uv(whole: bool) -> None:
    need("uv")
    pyproject = read_pyproject()
    extras = for_tests(pyproject.get("project", {}).get("optional-dependencies", {}))
    groups = for_tests(pyproject.get("dependency-groups", {}))
    options = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
    only = [] if whole else ["--no-install-workspace"]
    run("uv", "sync", "--frozen", "--inexact", *options, *only)


def with_poetry(whole: bool) -> None:
    need("poetry")
    run("poetry", "install", "--no-interaction", *([] if whole else ["--no-root"]))


def with_pipenv(_: bool) -> None:
    need("pipenv")
    run("pipenv", "sync" if Path("Pipfile.lock").exists() else "install", "--dev")


def relink(record: Path) -> None:
    """`pip install .` copies the source. Links in its place let tests see a candidate's."""
    origin = json.loads(record.read_text(encoding="utf-8"))
    url = origin.get("url", "")
    if not f"{url}/".startswith(f"file://{Path.cwd()}/") or "dir_info" not in origin:
        return
    sources: dict[str, list[Path]] = {}
    for parent, dirs, names in os.walk(url[len("file://") :]):
        dirs[:] = [name for name in dirs if name not in ("build", "site-packages")]
        for name in names:
            sources.setdefault(name, []).append(Path(parent, name))
    rows = record.with_name("RECORD").read_text(encoding="utf-8").splitlines()
    for name, *_ in csv.reader(rows):
        copy = record.parent.parent / name
        alike = [path for path in sources.get(copy.name, []) if str(path).endswith(f"/{name}")]
        for source in sorted(alike, key=lambda path: len(path.parts)):
            if copy.is_file() and source.read_bytes() == copy.read_bytes():
                copy.unlink()
                copy.symlink_to(source)
                break


def main(manager: str, stage: str = "", *more: str) -> None:
    if manager == "relink":
        for line in sys.stdin.read().splitlines():
            relink(Path(line))
        return
    # There is no git history to take a version from.
    if not Path("PKG-INFO").exists():
        os.environ.setdefault("SETUPTOOLS_SCM_PRETEND_VERSION", "999.0.0")
    make_venv(VENV)
    managers = {"pip": with_pip, "uv": with_uv, "poetry": with_poetry, "pipenv": with_pipenv}
    managers[manager](stage == "all")
    installed = {canonical(p.name.partition("-")[0]) for p in VENV.glob("lib/*/*/*.dist-info")}
    pip_install(*(name for name in more if name not in (*installed, "--link")))
    for name in (".venv", "venv") if "--link" in more else ():
        if not os.path.lexists(name):
            Path(name).symlink_to(VENV)


if __name__ == "__main__":
    main(*sys.argv[1:])
