"""The check that includes point downwards, on a made-up tree; and the map of the real one."""

import re
import subprocess

import pytest

from harness import ROOT

LAYERS = sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())


@pytest.fixture
def check(tmp_path):
    for layer in LAYERS:
        (tmp_path / "src" / layer).mkdir(parents=True)
        (tmp_path / "src" / layer / "a.h").touch()

    def run(file, line):
        path = tmp_path / "src" / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(line + "\n")
        command = ["bash", "-c", 'source "$0" && lint_layers', ROOT / "scripts/lib/lint.sh"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_what_points_down_passes(check):
    lines = ['"base/a.h"', '"api/internal.h"', "<net/if.h>", "<stdio.h>"]
    result = check("api/handlers/b.c", "\n".join(f"#include {line}" for line in lines))
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("base/b.c", '#include "api/a.h"', "base includes api"),
        ("sandbox/depot/b.h", '#include "image/a.h"', "sandbox includes image"),
        ("wire/b.c", '#include "http/a.h"', "wire includes http"),
        ("api/b.c", '#include "jail/a.h"', "api includes jail"),
        ("api/b.c", '#include "sandbox/internal.h"', "internal to sandbox"),
        ("base/b.c", "#include <api/a.h>", "write an include"),
        ("base/b.c", '#  include "api/a.h"', "write an include"),
        ("base/b.c", '#include "base/../api/a.h"', "write an include"),
        ("base/b.c", '#include "a.h"', "write an include"),
        ("new/b.c", "", "must name each directory"),
    ],
)
def test_the_rest_fails(check, file, line, complaint):
    result = check(file, line)
    assert result.returncode == 1
    assert complaint in result.stdout


def test_the_manual_maps_every_directory():
    source = (
        (ROOT / "docs/architecture.md").read_text().partition("## Source")[2].partition("\n## ")[0]
    )
    cells = re.findall(r"^\| (`.*?) \|", source, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == LAYERS
    below = {path.parent.name for path in (ROOT / "src").glob("*/*/*.c")}
    assert {name for name in below if f"`{name}/`" not in source} == set()
