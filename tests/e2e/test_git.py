"""The git helpers, against repositories and a server inside the sandbox."""

import base64

import pytest

from tooling import Tools

SETUP = """set -e; cd /tmp; git init -q -b main seed; cd seed
commit() { git add -A; git -c user.name=a -c user.email=a@b commit -qm "$1"; }
seq 20 >kept; seq 50 99 >moved; echo x >gone; echo '*.log' >.gitignore; commit one
echo 21 >>kept; commit two; git branch side HEAD~; git clone -q --bare . /tmp/project.git
git -C /tmp/project.git update-server-info"""

# Serves /tmp to bob, and says the password back to anyone else.
SERVER = """
import base64, http.server, os
class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        offer = base64.b64decode(self.headers.get("Authorization", "")[6:])
        if offer == b"bob:s3cr@t":
            return super().do_GET()
        self.send_response(403 if offer else 401)
        self.send_header("WWW-Authenticate", "Basic")
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"refused " + offer)
os.chdir("/tmp")
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
if not os.fork():
    server.serve_forever()
"""


@pytest.fixture
def git(sandbox):
    assert sandbox.sh(SETUP).code == 0
    return Tools(sandbox, "git", "linux")


@pytest.fixture
def cloned(git):
    git.clone(url="/tmp/project.git", path=".")
    return git


def test_clone(sandbox, git):
    main, side = sandbox.sh("git -C /tmp/seed rev-parse main side").text.split()
    assert git.clone(url="/tmp/project.git/", depth=1) == {
        "path": "project",
        "branch": "main",
        "commit": main,
    }
    assert sandbox.sh("git -C project rev-list --count HEAD").text == "1\n"
    assert git.clone(url="/tmp/project.git", branch="side", path="-x y")["commit"] == side
    assert "not found" in git.refused("clone", 409, "git_failed", url="/tmp/seed", branch="no")
    assert "not a git repository" in git.refused("status", 409, "git_failed")
    assert sandbox.sh("git init -q --bare /tmp/empty").code == 0
    assert git.clone(url="/tmp/empty")["commit"] is None


def test_no_value_becomes_an_option(sandbox, cloned):
    for name, fields in [
        ("clone", {"url": "--upload-pack=touch hit"}),
        ("clone", {"url": "/tmp/seed", "branch": "-u"}),
        ("diff", {"base": "--output=hit"}),
        ("push", {"remote": "--exec=touch hit"}),
        ("push", {"branch": "a:b"}),
    ]:
        assert [*fields][-1] in cloned.refused(name, 400, "invalid_request", **fields)
    assert "not allowed" in cloned.refused(
        "clone", 409, "git_failed", url="ext::touch hit", path="e"
    )
    assert cloned.diff(paths="--output=hit")["files"] == []
    cloned.commit(message="--amend $(touch hit)", allow_empty=True)
    assert sandbox.sh("git log --format=%s").text == "--amend $(touch hit)\ntwo\none\n"
    assert cloned.status()["clean"]


def test_credentials_are_used_but_not_kept_or_shown(sandbox, git):
    assert sandbox.sh('python3 -c "$CODE" >/dev/null 2>&1', env={"CODE": SERVER}).code == 0
    place = "127.0.0.1:8000/project.git"
    assert "prompts disabled" in git.refused("clone", 409, "git_failed", url=f"http://{place}")
    for who in ("bob:wr0ng", "wr0ng"):
        assert "wr0ng" not in git.refused("clone", 409, "git_failed", url=f"http://{who}@{place}")
    assert "wr0" not in git.refused("clone", 400, "invalid_request", url=f"http://a:wr0/ng@{place}")
    assert git.clone(url=f"http://bob:s3cr%40t@{place}")["branch"] == "main"
    assert sandbox.sh("grep -r s3cr project").code == 1
    assert sandbox.sh("git -C project remote get-url origin").text == f"http://{place}\n"
    refusal = git.refused(
        "push", 409, "git_failed", path="project", remote=f"http://bob:wr0ng@{place}"
    )
    assert "403" in refusal
    assert "wr0ng" not in refusal + sandbox.server.log
    audit = str(sandbox.server.get("/v1/audit"))
    assert "git.push" in audit
    assert "wr0ng" not in audit
    assert "s3cr" not in audit


def test_output_that_is_nearly_the_password_is_no_great_work(server):
    sandbox = server.create(env={"PATH": "/workspace:/usr/bin:/bin"})
    script = "#!/bin/sh\nhead -c 16000000 /dev/zero | tr '\\0' a; echo b; exit 1"
    Tools(sandbox).write(path="git", content=script, mode="755")
    remote = f"http://bob:{'a' * 120_000}b@127.0.0.1:1/r"
    assert Tools(sandbox, "git").refused("push", 409, "git_failed", remote=remote).endswith("a***")


CHANGE = """echo 22 >>kept; git mv moved 'new place'; rm gone; mkdir d; echo é >$'d/a\\nb'
head -c 999 /dev/zero >blob; touch x.log"""


def test_status(sandbox, cloned):
    commit = cloned.commit(message="m", allow_empty=True)["commit"]
    assert sandbox.sh(CHANGE).code == 0
    status = cloned.status(path="d")
    assert [tuple(file.values()) for file in status.pop("files")] == [
        ("gone", "unchanged", "deleted"),
        ("kept", "unchanged", "modified"),
        ("new place", "renamed", "unchanged", "moved"),
        ("blob", "unchanged", "untracked"),
        ("d/a\nb", "unchanged", "untracked"),
    ]
    assert status == {
        "branch": "main",
        "commit": commit,
        "upstream": "origin/main",
        "ahead": 1,
        "behind": 0,
        "clean": False,
        "truncated": False,
    }


@pytest.mark.parametrize("extra", [":", "printf 'caf\\xe9\\n' >>kept"])
def test_a_diff_applies_and_leaves_the_index_alone(sandbox, cloned, extra):
    settings = "git config diff.noprefix true; git config color.ui always"
    assert sandbox.sh(f"{CHANGE}; {extra}; {settings}").code == 0
    look = "cksum .git/index; ls -A /tmp"
    before = sandbox.sh(look).text
    diff = cloned.diff()
    assert sandbox.sh(look).text == before
    assert [tuple(file.values()) for file in diff["files"]] == [
        ("blob", "added", 0, 0, True),
        ("d/a\nb", "added", 1, 0, False),
        ("gone", "deleted", 0, 1, False),
        ("kept", "modified", 1 if extra == ":" else 2, 0, False),
        ("new place", "renamed", "moved", 0, 0, False),
    ]
    assert diff["encoding"] == ("utf-8" if extra == ":" else "base64")
    sandbox.write("x.log", diff["patch"] if extra == ":" else base64.b64decode(diff["patch"]))
    apply = "cd /tmp/seed; git apply /workspace/x.log && diff -r -x .git -x x.log . /workspace"
    assert sandbox.sh(apply).text == ""
    assert [file["path"] for file in cloned.diff(staged=True)["files"]] == ["new place"]
    assert "+21\n" in cloned.diff(base="HEAD~", staged=True, paths=["kept"])["patch"]


def test_before_the_first_commit(sandbox, git):
    assert sandbox.sh("git init -q; echo a >a").code == 0
    assert git.status()["commit"] is None
    assert git.diff()["patch"].endswith("@@ -0,0 +1 @@\n+a\n")
    git.commit(message="first")
    assert git.diff() == {"files": [], "patch": "", "encoding": "utf-8", "truncated": False}


def test_commit(sandbox, cloned):
    last = "git show --format='%an %ae' --name-only"
    assert "nothing to commit" in cloned.refused("commit", 409, "git_failed", message="m")
    assert sandbox.sh("touch a b c d; git add c").code == 0
    cloned.commit(message="m", paths=["a"])
    assert sandbox.sh(last).text == "bothy bothy@localhost\n\na\n"
    assert sandbox.sh("git config user.name Set; git config user.email set@x").code == 0
    cloned.commit(message="m", staged=True, author_name="Given")
    assert sandbox.sh(last).text == "Given set@x\n\nc\n"
    made = cloned.commit(message="m")
    assert made == {"branch": "main", "commit": sandbox.sh("git rev-parse HEAD").text.strip()}
    assert sandbox.sh(last).text == "Set set@x\n\nb\nd\n"


def test_a_failure_has_the_tail_of_what_git_said(sandbox, cloned):
    def hook(script):
        Tools(sandbox).write(
            path=".git/hooks/pre-commit", content=f"#!/bin/sh\n{script}", mode="755"
        )

    hook("seq 9999; exit 1")
    assert cloned.refused("commit", 409, "git_failed", message="m").endswith("9998\n9999")
    hook("sleep 600")
    cloned.refused("commit", 504, "timeout", message="m", timeout_ms=300)


def test_push(sandbox, cloned):
    assert cloned.push()["result"] == "up_to_date"
    commit = cloned.commit(message="m", allow_empty=True)["commit"]
    assert cloned.push() == {
        "ref": "refs/heads/main",
        "result": "updated",
        "branch": "main",
        "commit": commit,
    }
    assert cloned.push(branch="a/new", set_upstream=True)["result"] == "created"
    assert cloned.status()["upstream"] == "origin/a/new"
    assert (
        sandbox.sh("git -C /tmp/project.git rev-parse a/new; git reset -q HEAD~").text
        == commit + "\n"
    )
    assert "non-fast-forward" in cloned.refused("push", 409, "git_failed")
    assert cloned.push(force=True)["result"] == "forced"


def test_status_of_a_conflict_on_a_detached_head(sandbox, cloned):
    assert sandbox.sh("git checkout -q HEAD~; echo other >>kept").code == 0
    assert cloned.commit(message="m")["branch"] is None
    assert sandbox.sh("git -c user.name=a -c user.email=a@b merge main").code == 1
    status = cloned.status()
    assert status["branch"] is None
    assert status["files"] == [{"path": "kept", "staged": "conflicted", "unstaged": "conflicted"}]
