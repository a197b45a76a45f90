"""grep and find."""

import io
import random
import re
import tarfile

import pytest

from tooling import Tools, paths


@pytest.fixture
def tools(sandbox):
    return Tools(sandbox)


def put(sandbox, files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, text in files.items():
            data = text.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    assert sandbox.request("POST", "/hydrate", out.getvalue()).status == 200


def places(reply):
    return [f"{match['path']}:{match['line']}" for match in reply["matches"]]


def test_grep_options(sandbox, tools):
    put(sandbox, {"a.c": "x\na.b\r\nAXB", "d/b.h": "É axb\n", "d/c.py": "axb\n", "bin": "axb\0"})
    assert places(tools.grep(pattern="a.b$")) == ["a.c:2", "d/b.h:1", "d/c.py:1"]
    assert tools.grep(pattern="a.b", literal=True)["matches"] == [
        {"path": "a.c", "line": 2, "text": "a.b"}
    ]
    assert places(tools.grep(pattern="axb", ignore_case=True, glob="*.{c,h}")) == [
        "a.c:3",
        "d/b.h:1",
    ]
    assert places(tools.grep(pattern="é", ignore_case=True)) == ["d/b.h:1"]
    assert places(tools.grep(pattern="^. a", path="d/b.h")) == ["d/b.h:1"]
    assert tools.grep(pattern="b|x", files_only=True, exclude="*.py")["files"] == ["a.c", "d/b.h"]
    assert not tools.grep(pattern="a.b", limit=3)["truncated"]
    cut = tools.grep(pattern="a.b", limit=2)
    assert (len(cut["matches"]), cut["truncated_by"]) == (2, "count")
    tools.refused("grep", 404, "file_not_found", pattern="a", path="nothing")


PATTERNS = [
    *("needle", "^$", "^a.*b$", r"b\s+a", r"a(?!\s)$", r"(?<!\s)^b", r"\Aab", r"[^a]{9}", "x*"),
    *(r"b\s*$", r"^\s*needle", r"\bab\b"),
]


@pytest.mark.parametrize("seed", range(3))
def test_grep_agrees_with_a_search_line_by_line(sandbox, tools, seed):
    """The file is several reads long, so matches and their context meet the seams."""
    rng = random.Random(seed)
    words = ["a", "b", " ", "ab", "needle", "c" * 900]
    lines = [
        "".join(rng.choices(words, [20, 20, 9, 9, 1, 9], k=rng.randrange(3))) for _ in range(4000)
    ]
    sandbox.write("f", "\n".join([*lines, ""]) if seed else "\n".join(lines := [*lines, "ab"]))
    for pattern in PATTERNS:
        context = rng.choice([0, 1, 7, 100])
        reply = tools.grep(pattern=pattern, context=context, limit=9999)
        wanted = [n for n, line in enumerate(lines, 1) if re.search(pattern, line)]
        assert [match["line"] for match in reply["matches"]] == wanted, pattern
        shown = [
            pair
            for match in reply["matches"]
            for pair in enumerate(
                [*match.get("before", []), match["text"], *match.get("after", [])],
                match["line"] - len(match.get("before", [])),
            )
        ]
        near = {m for n in wanted for m in range(n - context, n + context + 1)}
        assert shown == [pair for pair in enumerate(lines, 1) if pair[0] in near], pattern


def test_grep_bounds_its_reply(sandbox, tools):
    put(
        sandbox, {"long": "é" * 200_000 + "needle" + "é" * 9000, "many": ("y" * 1900 + "\n") * 3000}
    )
    (match,) = tools.grep(pattern="needle")["matches"]
    assert match["text_truncated"]
    assert re.fullmatch("é{100}needleé{897}", match["text"])
    assert tools.grep(pattern="y", limit=9999)["truncated_by"] == "bytes"


def test_a_catastrophic_pattern_is_stopped(sandbox, tools):
    put(sandbox, {"deep": "a" * 60 + "!\n", "fine": "aa\n", "wide": "ab" * 2_000_000 + "\n"})
    reply = tools.grep(pattern="^(a|aa)+$")
    assert (places(reply), [skip["path"] for skip in reply["skipped"]]) == (["fine:1"], ["deep"])
    slow = tools.grep(pattern=r"(?:ab){1,999}\d|(a)(?=.*+\d)", path="wide", timeout_ms=100)
    assert (slow["matches"], slow["truncated_by"]) == ([], "time")


def test_what_cannot_be_searched_is_reported(sandbox, tools):
    make = "mkdir shut; touch secret; chmod 0 shut secret; mkdir -p $(printf 'd/%.0s' {1..300})"
    assert sandbox.sh(make).code == 0
    reply = tools.grep(pattern="x")
    assert [skip["path"] for skip in reply["skipped"]] == ["/".join("d" * 256), "secret", "shut"]
    tools.refused("grep", 403, "permission_denied", pattern="x", path="secret")


def test_find(sandbox, tools):
    put(sandbox, dict.fromkeys([".env", "a.c", "src/b.c", "src/x/c.c", "src/x/d.h"], ""))
    for fields, wanted in [
        ({"glob": "*.c"}, "a.c src/b.c src/x/c.c"),
        ({"glob": "./*.c"}, "a.c"),
        ({"glob": "src/*.c"}, "src/b.c"),
        ({"glob": ["src/**/*.c", "[d-f].?"]}, "src/b.c src/x/c.c src/x/d.h"),
        ({"glob": "{src/{b,x/c},a}.c"}, "a.c src/b.c src/x/c.c"),
        ({"glob": "x/*", "path": "src"}, "src/x/c.c src/x/d.h"),
        ({"type": "directory"}, "src src/x"),
        ({"max_depth": 1}, ".env a.c src"),
        ({"hidden": False, "exclude": "x/"}, "a.c src src/b.c"),
        ({"limit": 2}, ".env a.c"),
    ]:
        reply = tools.find(**fields)
        assert (paths(reply), reply["truncated"]) == (wanted.split(), "limit" in fields), fields


def test_stars_do_not_multiply(sandbox, tools):
    put(sandbox, {"a/" * 60 + "a" * 200: ""})
    assert paths(tools.find(glob=["*a" * 50 + "b", "**/a*/" * 30 + "b"])) == []


def test_the_reach_of_ignore_rules(sandbox, tools):
    files = ["x.o", "repo/x.o", "repo/x.log", "repo/sub/x.log", "repo/sub/x.tmp", "repo/sub/x.c"]
    put(sandbox, {**dict.fromkeys(files, "x"), ".gitignore": "*.o", "repo/.gitignore": "*.log"})
    git = "git -c user.name=a -c user.email=a@b"
    make = (
        f"cd repo; git init -q; echo '*.tmp' >.git/info/exclude; {git} commit -qm a --allow-empty"
    )
    assert sandbox.sh(make + "; git worktree add -q ../tree; touch ../tree/x.{tmp,c}").code == 0
    assert paths(tools.find(glob="x.*")) == ["repo/sub/x.c", "repo/x.o", "tree/x.c"]
    assert tools.grep(pattern="x", path="repo/sub", files_only=True)["files"] == ["repo/sub/x.c"]
    assert paths(tools.find(glob="HEAD")) == []
    assert len(paths(tools.find(glob="x.*", gitignore=False))) == 8


NAMES = ["a", "b", "ab", "a.c", "b.c", ".h", "a b", "c ", "#n", "!n", "[a]", "*", "-", "é"]
SEGMENTS = [
    *("a", "b", "ab", "*", "*", "**", "**", "*.c", "a*", "*b", "?", "??", "a**b", ".*", "a b", "é"),
    *("[ab]", "[!a]", "[^a]*", "[a-c].c", "[]a]", "[a-]", "[[:alpha:]]", "[[:no:]]", "[a", "[a/]"),
    *(r"\#n", "#n", r"\!n", r"\[a]", r"\*", r"c\ ", "c ", "a\\", "{a,b}"),
]


def random_rules(rng):
    lines = [
        rng.choice(["", "", "!"])
        + rng.choice(["", "", "/"])
        + "/".join(rng.choices(SEGMENTS, k=rng.choice([1, 1, 2, 2, 3])))
        + rng.choice(["", "", "", "/", "  ", "\r"])
        for _ in range(rng.randrange(1, 7))
    ]
    return rng.choice(["", "\ufeff"]) + "\n".join(lines) + rng.choice(["", "\n"])


def random_tree(rng, top, depth):
    files = {f"{top}/.gitignore": random_rules(rng)} if rng.random() < 0.3 + depth / 4 else {}
    for name in rng.sample(NAMES, 5):
        nested = depth and rng.random() < 0.5
        files |= random_tree(rng, f"{top}/{name}", depth - 1) if nested else {f"{top}/{name}": ""}
    return files


def test_ignore_rules_agree_with_git(sandbox, tools):
    rng = random.Random(7)
    files, tops = {}, [f"r{n}" for n in range(60)]
    for top in tops:
        files |= random_tree(rng, top, 3) | {f"{top}/.git/info/exclude": random_rules(rng)}
    put(sandbox, files)
    ask = "git -C $r init -q --template= && git -C $r ls-files -oz --exclude-standard && echo"
    answers = sandbox.sh(f"for r in {' '.join(tops)}; do {ask}; done").text.splitlines()
    kept = 0
    for top, answer in zip(tops, answers, strict=True):
        wanted = sorted(f"{top}/{path}" for path in answer.split("\0")[:-1])
        kept += len(wanted)
        for start in {top, *(path.rpartition("/")[0] for path in wanted[::9])}:
            got = sorted(paths(tools.find(path=start, type="file")))
            assert got == [path for path in wanted if path.startswith(start + "/")], start
    assert 0.2 < kept / len(files) < 0.9


def test_grep_reads_every_file_to_its_end(sandbox, tools):
    sizes = [(128 << 10) + n for n in (-1, 0, 1)]
    put(sandbox, {str(size): "a\n".ljust(size - 3) + "end" for size in sizes})
    assert places(tools.grep(pattern="end$")) == [f"{size}:2" for size in sizes]
    sleeper = sandbox.sh("sleep 60 >/dev/null 2>&1 & sleep 0.1; echo $!").text.strip()
    smaps = f"/proc/{sleeper}/smaps"  # comes a page at a time
    count = int(sandbox.exec("grep", "-c", "^Rss", smaps).text)
    assert len(tools.grep(pattern="^Rss", path=smaps)["matches"]) == count > 10
