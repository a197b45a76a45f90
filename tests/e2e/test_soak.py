"""A few seconds of `make soak`, and proof that its checks can fail."""

import re
import subprocess

import pytest

from harness import BUILD, ROOT, needs_root, slow

pytestmark = [needs_root, pytest.mark.heavy]


def soak(flags):
    command = [ROOT / "tests/soak/run", *flags.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_nothing_is_wrong_lost_or_left_after_kills():
    done = soak("--minutes 0.03 --clients 6 --pause 0.1 --kill-every 0.6")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "killed the daemon" in done.stdout


@slow
@pytest.mark.concurrent
def test_many_clients_that_hardly_pause():
    done = soak("--minutes 0.5 --clients 12 --pause 0.1 --kill-every 10")
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_kind_of_wrong_is_seen():
    done = soak("--minutes 0 --clients 2 --settle 0 --sabotage")
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search(r"WRONG: .*: wrong: got", done.stdout), done.stdout
    assert re.search(r"WRONG: .*GET /v1/checkpoints/\w+: 404", done.stdout), done.stdout
    risen = set(re.findall(r"WRONG: (.*) rose from", done.stdout))
    assert risen >= {"descriptors", "threads", "processes", "mounts", "cgroups"}
    assert risen >= {"heap, KiB", "others' memory, KiB"} or "san" in BUILD.name
    assert risen >= {"files", "files, KiB", "store, KiB", "catalog, KiB", "rows of sandboxes"}
