"""What the tests of checkpoints' soundness share: the calls, and a look at a sandbox's files."""

import ast
import os
from pathlib import Path

import file_ops
from harness import Sandbox

PYTHON = "/usr/bin/python3"
SCRIPT = Path(file_ops.__file__).read_text()


def seeds():
    """One, unless BOTHY_SEEDS asks for more."""
    return range(int(os.environ.get("BOTHY_SEEDS", "1")))


def post(target, route, body=None):
    """The answer of a server or a sandbox, which has to be a success."""
    response = target.request("POST", route, body)
    assert response.status in (200, 201, 204), response
    return response.json() if response.body else None


def checkpoint(sandbox):
    return post(sandbox, "/checkpoints")["id"]


def restore(sandbox, checkpoint_id):
    """Returns the checkpoint that undoes it."""
    return post(sandbox, "/restore", {"checkpoint": checkpoint_id})["undo"]


def fork(sandbox):
    made = post(sandbox, "/fork")["id"]
    sandbox.server.sandboxes.add(made)
    return Sandbox(sandbox.server, made)


def start_from(server, checkpoint_id, **fields):
    return server.create(**{"from": checkpoint_id}, **fields)


def forget(server, checkpoint_id):
    response = server.request("DELETE", f"/v1/checkpoints/{checkpoint_id}")
    assert response.status == 204, response


def assert_sound(server):
    report = post(server, "/v1/fsck")
    assert report["ok"] is True, report


def evaluate(sandbox, expression, **fields):
    """The value of a Python expression inside the sandbox, among the names of file_ops."""
    result = sandbox.exec(PYTHON, "-ISc", SCRIPT, stdin=expression, **fields)
    return ast.literal_eval(result.text)


def comparable(listing):
    """In place of each inode, the first of the names that it has."""
    first = {}
    for path, entry in sorted(listing.items()):
        if "inode" in entry:
            entry["inode"] = first.setdefault(entry["inode"], path)
    return listing


def differences(actual, expected):
    """{path: {what: (actual, expected)}}. Short enough to read, unlike two listings."""
    found = {}
    for path in actual.keys() | expected.keys():
        a, b = actual.get(path, {}), expected.get(path, {})
        if a != b:
            found[path] = {
                key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)
            }
    return found


def without(listing, *keys):
    return {path: {k: v for k, v in e.items() if k not in keys} for path, e in listing.items()}
