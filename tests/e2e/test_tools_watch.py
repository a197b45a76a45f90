"""The watch stream."""

import contextlib

from harness import events, eventually
from tooling import Tools


@contextlib.contextmanager
def watching(sandbox, **fields):
    with sandbox.server.stream("POST", f"{sandbox.path}/tools/watch", fields) as response:
        assert response.status == 200, response.read()
        stream = events(response)
        assert next(stream) == ("watching", {"runtime": "builtin"})
        yield stream


def changes(sandbox, stream, script):
    """What `script` does, up to a marker that follows it."""
    assert sandbox.sh(f"{script}; mkdir end.c; rmdir end.c").code == 0
    seen = []
    for name, event in stream:
        assert name == "change"
        if not event["path"].endswith("end.c"):
            seen.append(f"{event['type']} {event['path']}" + "/" * event["is_directory"])
        elif event["type"] == "delete":
            return seen
    raise AssertionError("the stream ended")


def test_kinds_of_change(sandbox):
    assert sandbox.sh("mkdir -p old/deep .git").code == 0
    with watching(sandbox) as stream:
        script = "echo >old/deep/f; chmod +x old/deep/f; mv old/deep/f g; rm g; touch .git/x"
        assert changes(sandbox, stream, script) == [
            *("create old/deep/f", "modify old/deep/f", "attrib old/deep/f"),
            *("move_from old/deep/f", "move_to g", "delete g"),
        ]
        sandbox.write("up", "1")
        assert changes(sandbox, stream, ":") == ["create up", "modify up"]
        Tools(sandbox).edit(path="up", old_text="1", new_text="2")
        assert changes(sandbox, stream, ":") == ["modify up"]


def test_directories_are_followed(sandbox):
    with watching(sandbox) as stream:
        made = changes(sandbox, stream, "mkdir -p a/b/c; : >a/b/c/f")
        assert set(made) == {"create a/", "create a/b/", "create a/b/c/", "create a/b/c/f"}
        assert changes(sandbox, stream, "mv a z") == ["move_from a/", "move_to z/"]
        assert changes(sandbox, stream, "rm z/b/c/f") == ["delete z/b/c/f"]
        assert changes(sandbox, stream, "mv z /tmp; : >/tmp/z/b/f") == ["move_from z/"]


def test_filters(sandbox):
    assert sandbox.sh("mkdir sub build").code == 0
    script = ": >a.c; : >a.h; : >sub/b.c; : >build/c.c"
    with watching(sandbox, include="*.c", exclude="build") as stream:
        assert changes(sandbox, stream, script) == ["create a.c", "create sub/b.c"]
    with watching(sandbox, path="/workspace", recursive=False) as stream:
        assert changes(sandbox, stream, "rm a.c sub/b.c") == ["delete /workspace/a.c"]


def workers(sandbox):
    return sandbox.sh("grep -lx bothy-guest /proc/[0-9]*/comm | cut -d/ -f3").text.split()[1:]


def test_how_a_watch_ends(sandbox):
    tools = Tools(sandbox)
    tools.refused("watch", 404, "file_not_found", path="d")
    tools.refused("watch", 400, "not_a_directory", path="/etc/passwd")
    tools.mkdir(path="d")
    with watching(sandbox, path="d"):
        assert len(workers(sandbox)) == 1
    eventually(lambda: not workers(sandbox))
    with watching(sandbox, path="d") as stream:
        tools.delete(path="d")
        assert [(name, event["code"]) for name, event in stream] == [("error", "file_not_found")]


def test_lost_events_are_reported(sandbox):
    with watching(sandbox, include="*.c") as stream:
        (worker,) = workers(sandbox)
        flood = "n=$(</proc/sys/fs/inotify/max_queued_events); while ((n--)); do : >a >b; done"
        assert sandbox.sh(f"kill -STOP {worker}; {flood}; mkdir new; kill -CONT {worker}").code == 0
        assert next(stream) == ("overflow", {})
        assert changes(sandbox, stream, ": >new/f.c") == ["create new/f.c"]


def test_a_watch_that_is_cut_off_says_so(server):
    sandbox = server.create()
    with watching(sandbox) as stream:
        assert sandbox.exec("kill", "-KILL", *workers(sandbox)).code == 0
        assert [(name, event["code"]) for name, event in stream] == [("error", "tool_error")]
    with watching(sandbox) as stream:
        sandbox.delete()
        assert [(name, event["code"]) for name, event in stream] == [("error", "not_found")]
