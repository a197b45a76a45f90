"""The repair benchmark's corpus is sound. Needs no build."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import slow

RUN = Path(__file__).resolve().parents[2] / "bench" / "repair" / "run.py"


@pytest.mark.heavy
@slow
def test_corpus_is_valid_and_evenly_split() -> None:
    done = subprocess.run(
        [sys.executable, "-B", str(RUN), "--validate", "--json"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["problems"] == []
    sizes = Counter((task["language"], task["half"]) for task in report["tasks"])
    assert sizes == {(lang, half): 12 for lang in ("py", "js") for half in ("dev", "holdout")}
