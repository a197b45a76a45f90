"""The built-in tools that act on one path, and what all tools share."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import needs_root
from tooling import Tools, paths


@pytest.fixture
def tools(sandbox):
    return Tools(sandbox)


def test_bad_requests_name_the_field(tools):
    for name, fields, word in [
        ("read", {}, "path is required"),
        ("read", {"path": 1}, "path must be a string"),
        ("read", {"path": ""}, "path must not be empty"),
        ("read", {"path": "a\0b"}, "path must not hold a NUL"),
        ("read", {"path": "a" * 5000}, "path is longer"),
        ("read", {"path": "a", "line": 1}, 'unknown field "line"'),
        ("read", {"path": "a", "start_line": 0}, "start_line must be"),
        ("read", {"path": "a", "start_line": 1.5}, "start_line must be"),
        ("read", {"path": "a", "encoding": "hex"}, "encoding must be one of"),
        ("read", {"path": "/etc/passwd", "start_line": 2, "end_line": 1}, "end_line"),
        ("read", {"path": "a", "user": "nosuch"}, 'no user "nosuch"'),
        ("write", {"path": "a", "content": "", "mode": 420}, "mode must be"),
        ("write", {"path": "a", "content": "!", "encoding": "base64"}, "content"),
        ("edit", {"path": "a", "old_text": "", "new_text": "b"}, "old_text"),
        ("grep", {"pattern": "("}, "pattern"),
        ("grep", {"pattern": "a\nb"}, "pattern"),
        ("find", {"glob": ["a", 1]}, "glob must be"),
        ("find", {"glob": "{a,b}" * 16}, "globs may"),
        ("ls", {"hidden": "yes"}, "hidden must be true or false"),
        ("delete", {"path": "a/..", "recursive": True}, "path must end in a name"),
        ("delete", {"path": "/", "recursive": True}, "path must end in a name"),
        ("watch", {"timeout_ms": 5}, "unknown field"),
    ]:
        assert word in tools.refused(name, 400, "invalid_request", **fields)
    tools.refused("write", 413, "payload_too_large", path="a", content="x" * (12 << 20))
    assert tools.ls(hidden=True, path=None)["entries"] == []


@pytest.mark.parametrize("route", ["tools/ls", "tools/watch", "git/status"])
def test_an_unknown_sandbox_is_not_started(server, route):
    response = server.request("POST", f"/v1/sandbox/nosuch/{route}", {})
    assert (response.status, response.json()["code"]) == (404, "not_found")


def test_nothing_hangs_on_odd_files(sandbox, tools):
    make = "mkfifo fifo .gitignore; ln -s loop loop; ln -s /dev/zero zero; truncate -s 1T sparse"
    assert sandbox.sh(make + "; mkdir dir; ln -s .. dir/up; echo x >dir/x").code == 0
    calls = {"read": {}, "write": {"content": ""}, "edit": {"old_text": "a", "new_text": "b"}}
    for name, fields in {**calls, "grep": {"pattern": "x"}}.items():
        tools.refused(name, 400, "not_a_regular_file", path="fifo", **fields)
        tools.refused(name, 400, "not_a_regular_file", path="zero", **fields)
        tools.refused(name, 400, "symlink_loop", path="loop", **fields)
    for name, fields in calls.items():
        tools.refused(name, 400, "is_a_directory", path="dir", **fields)
    tools.refused("read", 409, "binary_file", path="sparse")
    tools.refused("edit", 413, "file_too_large", path="sparse", **calls["edit"])
    far = {"path": "sparse", "encoding": "base64", "start_line": 2, "timeout_ms": 50}
    tools.refused("read", 504, "timeout", **far)
    found = tools.grep(pattern="x")
    assert ([m["path"] for m in found["matches"]], found["binary_files"]) == (["dir/x"], 1)


def test_read_lines(sandbox, tools):
    sandbox.write("f", "one\r\ntwo\nthree")
    assert tools.read(path="f") == {
        "content": "one\r\ntwo\nthree",
        "encoding": "utf-8",
        "size": 14,
        "total_lines": 3,
        "start_line": 1,
        "end_line": 3,
        "binary": False,
        "lossy": False,
        "truncated": False,
    }
    assert tools.read(path="/workspace/f", start_line=2, end_line=2)["content"] == "two\n"
    assert tools.read(path="f", start_line=3, end_line=9)["content"] == "three"
    assert tools.read(path="f", start_line=9)["content"] == ""
    assert "MemTotal" in tools.read(path="/proc/meminfo")["content"]
    assert "/workspace/g" in tools.refused("read", 404, "file_not_found", path="g")
    sandbox.write("latin", b"caf\xe9\n")
    reply = tools.read(path="latin")
    assert (reply["content"], reply["lossy"]) == ("caf\ufffd\n", True)


@pytest.mark.parametrize("encoding", ["utf-8", "base64"])
def test_pages_add_up_to_the_file(sandbox, tools, encoding):
    rng = random.Random(1)
    data = "".join(rng.choices("aé€😀\x01\n", [9e3, 9e3, 9e3, 9e3, 9e3, 1], k=200_000)).encode()
    sandbox.write("f", data)
    got, offset = b"", 0
    while offset is not None:
        page = tools.read(path="f", offset=offset, max_bytes=70_001, encoding=encoding)
        piece = (
            base64.b64decode(page["content"]) if encoding == "base64" else page["content"].encode()
        )
        assert len(piece) <= 70_001
        got, offset = got + piece, page.get("next_offset")
        assert page.get("truncated_by") == (None if offset is None else "bytes")
    assert got == data


def test_text_that_swells_as_json_is_cut(sandbox, tools):
    sandbox.write("f", b"\x01" * (2 << 20))
    reply = tools.read(path="f", max_bytes=2 << 20)
    assert reply["truncated"]
    assert len(reply["content"]) == reply["next_offset"] > 0


def test_write(sandbox, tools):
    assert tools.write(path="a/b/f", content="é\0\n", mode="0750") == {"created": True, "size": 4}
    assert sandbox.read("a/b/f") == "é\0\n".encode()
    assert sandbox.sh("ln -s a/b/f link").code == 0
    assert tools.write(path="link", content="/wA=", encoding="base64") == {
        "created": False,
        "size": 2,
    }
    assert sandbox.read("a/b/f") == b"\xff\0"
    assert [(e["name"], e["mode"]) for e in tools.ls(path="a/b", hidden=True)["entries"]] == [
        ("f", "0750")
    ]
    assert tools.write(path="/tmp/empty", content="")["size"] == 0


def test_a_reader_never_sees_half_a_write(tools):
    texts = [letter * 200_000 for letter in "ab"]
    tools.write(path="f", content=texts[0])
    with ThreadPoolExecutor(1) as pool:
        writes = pool.map(lambda text: tools.write(path="f", content=text), texts * 15)
        assert all(tools.read(path="f")["content"] in texts for _ in range(30))
        assert len(list(writes)) == 30


@needs_root
def test_user(tools):
    tools.refused("write", 403, "permission_denied", path="/etc/new", content="")
    tools.write(path="/etc/new", content="x", user="root", mode="600")
    entry = tools.stat(path="/etc/new")["entry"]
    assert (entry["owner"], entry["group"]) == ("root", "root")
    tools.refused("read", 403, "permission_denied", path="/etc/new")


MIXED = b"\xef\xbb\xbfone  \r\n\xff\xfe\0 \nsay \xe2\x80\x9chi\xe2\x80\x9d\t\r\n\tvalue = 1\nend \r"


def test_edit_keeps_every_other_byte(sandbox, tools):
    sandbox.write("f", MIXED)
    assert sandbox.sh("chmod 751 f").code == 0
    reply = tools.edit(path="f", old_text="value = 1", new_text="value = “2”")
    assert (reply["replacements"], reply["line"]) == (1, 4)
    assert sandbox.read("f") == MIXED.replace(b"value = 1", "value = “2”".encode())
    assert tools.stat(path="f")["entry"]["mode"] == "0751"


def test_edit_explains_a_missing_match(sandbox, tools):
    text = "top\r\nif a:\r\n\treturn “x”\r\nlast\r\n"
    sandbox.write("f", text)
    for old, why in [
        ("if a:\n\treturn", "at line 2 but for line ends (the file has CRLF line ends)"),
        ("    return", "at line 3 but for white space"),
        ('return "x"', "at line 3 but for quotes"),
        ("if a:\n  return 'x'\n", "at line 2 but for line ends, white space and quotes"),
        ("if a:\r\n\treturn y", "begins to match at line 2, but differs at line 3"),
        ("first", "new_text is at line 4"),
    ]:
        assert why in tools.refused(
            "edit", 409, "no_match", path="f", old_text=old, new_text="last"
        )
    plain = tools.refused("edit", 409, "no_match", path="f", old_text="   ", new_text="")
    assert plain == "/workspace/f: old_text was not found"
    assert sandbox.read("f") == text.encode()


def test_edit_of_many_matches(sandbox, tools):
    sandbox.write("f", "x\naaa\nx\n\nx")
    for old, lines in [("x", "lines 1, 3, 5:"), ("aa", "lines 2, 2:")]:
        assert lines in tools.refused(
            "edit", 409, "ambiguous_match", path="f", old_text=old, new_text=""
        )
    assert tools.edit(path="f", old_text="x", new_text="xx", replace_all=True)["replacements"] == 3
    assert sandbox.read("f") == b"xx\naaa\nxx\n\nxx"


@pytest.mark.concurrent
def test_concurrent_edits_are_all_kept(sandbox, tools):
    text = "".join(f"<{n}>" + "." * 20_000 for n in range(40))
    sandbox.write("f", text)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: tools.edit(path="f", old_text=f"<{n}>", new_text=f"[{n}]"), range(40)
            )
        )
    assert sandbox.read("f").decode() == text.replace("<", "[").replace(">", "]")


def test_only_its_own_name_hides_an_entry(sandbox, tools):
    assert sandbox.sh("mkdir -p .hidden/foo/sub; cd .hidden/foo; touch bar .dot sub/x").code == 0
    top = "/workspace/.hidden/foo"
    assert paths(tools.ls(path=top)) == [f"{top}/bar", f"{top}/sub"]
    assert paths(tools.ls(path=top + "/", recursive=True))[-1] == f"{top}/sub/x"
    assert paths(tools.ls(recursive=True)) == []
    assert paths(tools.ls(hidden=True, max_depth=2)) == [".hidden", ".hidden/foo"]
    tools.refused("ls", 400, "not_a_directory", path=f"{top}/bar")
    tools.refused("ls", 404, "file_not_found", path="nothing")


def test_stat(sandbox, tools):
    make = "mkdir d; echo hi >d/f; touch -d @86400.5 d/f; ln -s d/f link; ln -s no dangling"
    user = sandbox.sh(make + "; id -un").text.strip()
    assert tools.stat(path="d/f")["entry"] == {
        "name": "f",
        "path": "d/f",
        "type": "file",
        "size": 3,
        "mode": "0644",
        "owner": user,
        "group": user,
        "modified_at": "1970-01-02T00:00:00.500Z",
    }
    link = tools.stat(path="link")["entry"]
    assert (link["type"], link["target"], link["target_type"]) == ("symlink", "d/f", "file")
    assert tools.stat(path="link", follow=True)["entry"]["type"] == "file"
    assert "target_type" not in tools.stat(path="dangling")["entry"]
    assert [tools.stat(path=path)["entry"]["name"] for path in ("d/", "/")] == ["d", "/"]


def test_names_that_are_not_utf8(sandbox, tools):
    assert sandbox.sh("echo $'x\\xfe' >$'a\\xff\\n\"b'").code == 0
    name = 'a\ufffd\n"b'
    assert paths(tools.ls()) == paths(tools.find()) == [name]
    assert tools.grep(pattern="x")["matches"] == [{"path": name, "line": 1, "text": "x\ufffd"}]


def test_mkdir_and_delete(sandbox, tools):
    tools.refused("mkdir", 404, "file_not_found", path="a/b", parents=False)
    made = tools.mkdir(path="a/b/", mode="0777")
    assert (made["created"], made["entry"]["mode"]) == (True, "0777")
    assert not tools.mkdir(path="a/b")["created"]
    assert sandbox.sh("touch a/b/f; ln -s a link").code == 0
    tools.refused("mkdir", 409, "already_exists", path="a/b/f")

    assert tools.delete(path="link/", recursive=True) == {"deleted": True}
    tools.refused("delete", 409, "directory_not_empty", path="a")
    assert paths(tools.find()) == ["a", "a/b", "a/b/f"]
    assert tools.delete(path="a", recursive=True) == {"deleted": True}
    tools.refused("delete", 404, "file_not_found", path="a")
    assert tools.delete(path="a", missing_ok=True) == {"deleted": False}


@pytest.mark.parametrize("linked", [False, True])
def test_a_write_keeps_setuid_and_sets_the_mode_asked_for(sandbox, tools, linked):
    assert sandbox.sh(f"echo a >f; {'ln f g;' * linked} chmod 6755 f").code == 0
    for write in (
        lambda: tools.write(path="f", content="b"),
        lambda: tools.edit(path="f", old_text="b", new_text="c"),
        lambda: sandbox.write("f", "d"),
    ):
        write()
        assert tools.stat(path="f")["entry"]["mode"] == "6755"
    tools.write(path="f", content="private", mode="0600")
    assert tools.stat(path="f")["entry"]["mode"] == "0600"


def test_a_move_that_cannot_be_made_changes_nothing(sandbox, tools):
    assert sandbox.sh("echo a >a; ln a b; mkdir d; ln -s d link; echo f >f; ln -s f to_f").code == 0
    tools.refused("move", 409, "already_exists", source="a", destination="b", overwrite=True)
    tools.refused("move", 409, "already_exists", source="to_f", destination="f", overwrite=True)
    for inside in ("./d/e/f", "link/e/f", "/workspace//d/e/f"):
        tools.refused("move", 400, "invalid_request", source="d", destination=inside)
    assert paths(tools.find()) == ["a", "b", "d", "f", "link", "to_f"]
    tools.move(source="d", destination="dd/e")


def test_move(sandbox, tools):
    assert sandbox.sh("echo a >a; echo b >b; mkdir d").code == 0
    tools.refused("move", 409, "already_exists", source="a", destination="b")
    tools.refused("move", 404, "file_not_found", source="c", destination="new/c")
    tools.refused("move", 400, "invalid_request", source="d", destination="d/e/f")
    assert tools.move(source="a", destination="b", overwrite=True)["entry"]["path"] == "b"
    tools.move(source="b", destination="d/e/b")
    tools.move(source="d", destination="x")
    assert paths(tools.find()) == ["x", "x/e", "x/e/b"]
    assert sandbox.read("x/e/b") == b"a\n"


@pytest.mark.parametrize("far", ["/dev/shm", pytest.param("/usr/moved", marks=needs_root)])
def test_move_between_file_systems(sandbox, tools, far):
    who = {"user": "root"} if far.startswith("/usr") else {}
    assert sandbox.sh("seq 9999 >f; chmod 750 f; ln -s f link; mkdir d; touch other").code == 0
    for name in ("f", "link"):
        before = tools.stat(path=name)["entry"]
        after = tools.move(source=name, destination=f"{far}/{name}", **who)["entry"]
        for key in ("type", "size", "mode") + (("owner", "modified_at") if name == "f" else ()):
            assert after[key] == before[key]
    assert tools.read(path=f"{far}/link", start_line=9999)["content"] == "9999\n"
    tools.refused("move", 409, "already_exists", source="other", destination=f"{far}/f", **who)
    assert sandbox.sh("mkdir -m 710 d/e; echo x >d/e/.g; mkfifo d/p").code == 0
    tools.refused("move", 409, "cross_device", source="d", destination=f"{far}/d", **who)
    if who:
        tools.refused("move", 409, "cross_device", source="/proc", destination=f"{far}/d", **who)
    assert paths(tools.find(path=far)) == [f"{far}/f", f"{far}/link"]
    tools.delete(path="d/p")
    tools.move(source="d", destination=f"{far}/d", **who)
    assert paths(tools.find()) == ["other"]
    assert tools.stat(path=f"{far}/d/e")["entry"]["mode"] == "0710"
    assert tools.read(path=f"{far}/d/e/.g")["content"] == "x\n"


def test_tools_on_an_ordinary_users_server(start_server):
    tools = Tools(start_server(ordinary=True).create())
    tools.write(path="d/f", content="one")
    tools.edit(path="d/f", old_text="one", new_text="two")
    tools.move(source="d", destination="e")
    assert tools.grep(pattern="t.o")["matches"] == [{"path": "e/f", "line": 1, "text": "two"}]
