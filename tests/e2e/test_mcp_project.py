"""`bothy mcp --dir`, `bothy diff` and `bothy apply`."""

import fcntl
import json
import os
import random
import subprocess

import pytest

from mcp_support import stdio


class Project:
    def __init__(self, bothy, env):
        self.bothy, self.env, self.path = bothy, env, bothy.home / "project"
        self.path.mkdir()

    def sh(self, script):
        subprocess.run(["bash", "-ec", script], cwd=self.path, check=True)

    def agent(self, script, *flags):
        with stdio(self.bothy, "--dir", ".", *flags, env=self.env, cwd=self.path) as client:
            return client.sh(f"set -e; {script}")

    def cli(self, *args, status=0):
        done = self.bothy(*args, env=self.env, cwd=self.path)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def changes(self):
        listed = json.loads(self.cli("diff", "--json"))["changes"]
        return {each["path"]: each["status"] for each in listed}

    def tree(self):
        return tree(self.path)


def tree(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.stat().st_mode, path.read_bytes()) if path.is_file() else None

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


@pytest.fixture
def project(bothy, server):
    made = Project(bothy, server.client_env)
    yield made
    made.cli("apply", "--discard")


def test_every_kind_of_change_is_reviewed_and_taken(project, bothy):
    project.sh("""
        git init -q; printf '*.log\nbuild/\n' >.gitignore; mkdir dir gone
        for f in text old run private dir/x gone/y file kept.log; do echo $f >$f; done
        ln -s text link; git add -f .; echo uncommitted >>text; echo new >untracked; echo s >key.log
    """)
    seen = project.agent("tail -1 text; ls -A")
    assert seen.split()[0] == "uncommitted"
    assert {"untracked", "kept.log"} <= set(seen.split())
    assert not {"key.log", ".git"} & set(seen.split())

    edits = r"""
        echo more >>text; echo more >>kept.log; rm old; chmod +x run; chmod 600 private; rm -r gone
        ln -sfn run link; rm -r dir; echo now a file >dir; rm file; mkdir file; echo z >file/z
        printf '\0\xff' >blob; mkdir -p a/b; : >'a/b/sp ace%'; echo x >$'\xff'
    """
    expected = bothy.home / "expected"
    subprocess.run(["cp", "-a", project.path, expected], check=True)
    subprocess.run(["bash", "-ec", edits], cwd=expected, check=True)
    before = project.tree()
    project.agent(edits.strip() + "; mkdir build; touch build/{1..3} x.log; git init -q")
    patch = project.cli("diff")
    for part in ["+more\n", "Binary file blob is added", "new mode 100755", "0644 to 0600", "+run"]:
        assert part in patch
    assert project.tree() == before
    project.cli("apply")
    assert project.tree() == tree(expected)
    assert (project.cli("diff"), project.cli("apply")) == ("", "There is nothing to apply.\n")


def test_a_session_goes_on_after_an_apply(project):
    project.sh("echo 0 >n; echo '*.o' >.gitignore")
    with stdio(project.bothy, "--dir", project.path, env=project.env) as client:
        for round in "12":
            client.sh(f"echo {round} >n; echo {round} >ignored.o")
            assert f"+{round}\n" in client.call("diff")[1]
            assert project.cli("apply").split()[2:] == ["modified", "n"]
            assert (project.path / "n").read_text() == f"{round}\n"


def test_a_copy_is_renewed_only_if_nothing_is_lost(project):
    assert "has no copy" in project.cli("diff", status=1)
    project.sh("echo 1 >a")
    project.agent("true")
    project.sh("echo 2 >a")
    assert project.agent("cat a; echo work >b") == "2\n"
    project.sh("echo 3 >a")
    assert project.agent("cat a b") == "2\nwork\n"
    assert project.agent("cat a; ls", "--fresh") == "3\na\n"


@pytest.mark.parametrize(
    ("theirs", "ours", "reason"),
    [
        ("echo x >z", "echo y >z", "z has changed"),
        ("echo x >z", "rm z", "z has changed"),
        ("rm z", "echo y >z", "z has changed"),
        ("echo x >z", "chmod +x z", "z has changed"),
        ("echo x >new", "echo y >new", "new has changed"),
        ("echo x >sub/f", "mv sub ../outside; ln -s ../outside sub", "sub/f has changed"),
        ("mkdir out; echo x >out/f", "mkdir ../outside; ln -s ../outside out", "out is a link"),
        ("mkdir out; echo x >out/f", "mkdir .git; ln -s .git out; git init -q", "out is a link"),
        ("rm -r sub z; touch sub; mkdir z zz; touch z/f zz/f", "touch zz", "zz is a file"),
        ("rm -r sub; echo x >sub", "echo mine >sub/mine", "holds other files"),
    ],
)
def test_a_conflict_changes_nothing(project, theirs, ours, reason):
    project.sh("mkdir sub; for f in a b z sub/f; do echo $f >$f; done")
    project.agent(f"echo edit >a; rm b; mkdir -p c/d; echo new >c/d/e; {theirs}")
    project.sh(ours)
    before = tree(project.bothy.home)
    error = project.cli("apply", status=1)
    assert ("nothing was applied" in error, reason in error) == (True, True), error
    assert tree(project.bothy.home) == before


def test_nothing_reaches_a_repository_or_follows_a_link(project):
    project.sh("git init -q; mkdir ../outside; ln -s ../outside out; echo 1 >same")
    project.agent("""true
        for d in .git/hooks .GIT sub/.git; do mkdir -p $d; echo x >$d/f; done
        rm out; mkdir out; echo x >out/f; echo 2 >same; mkfifo fifo
        echo x >setuid; chmod 4777 setuid
    """)
    project.sh("echo 2 >same")
    git = tree(project.path / ".git")
    assert set(project.changes()) == {"out", "out/f", "same", "setuid"}
    project.cli("apply")
    assert (tree(project.path / ".git"), tree(project.bothy.home / "outside")) == (git, {})
    assert (project.path / "out/f").read_text() == "x\n"
    assert (project.path / "setuid").stat().st_mode & 0o7777 == 0o755


def test_random_changes_arrive_whole(project, bothy):
    rng = random.Random(3)

    def script():
        steps = []
        for _ in range(12):
            path = "/".join(rng.choices("abc", k=rng.randint(1, 3)))
            clear = "; ".join(
                f"[ -d {path[:n]} -a ! -L {path[:n]} ] || {{ rm -f {path[:n]}; mkdir {path[:n]}; }}"
                for n in range(1, len(path), 2)
            )
            makers = [f"echo {rng.random()} >", "ln -s nowhere ", "install /dev/null ", ": "]
            steps.append(f"{clear or ':'}; rm -rf {path}; {rng.choice(makers)}{path}")
        return "; ".join([*steps, "find . -mindepth 1 -type d -empty -delete"])

    expected = bothy.home / "expected"
    expected.mkdir()
    with stdio(bothy, "--dir", project.path, env=project.env) as client:
        for _ in range(4):
            edits = script()
            subprocess.run(["bash", "-ec", edits], cwd=expected, check=True)
            client.sh(edits)
            project.cli("apply")
            assert project.tree() == tree(expected), edits


@pytest.mark.heavy
def test_ignored_bulk_does_not_hide_changes(project):
    project.sh("echo deps/ >.gitignore")
    project.agent("mkdir deps; (cd deps; seq 10100 | xargs touch); echo x >last")
    assert project.changes() == {"last": "added"}


@pytest.mark.parametrize("account", ["bothy", "ordinary_bothy"])
def test_a_copy_lasts_with_no_server(request, account):
    bothy = request.getfixturevalue(account)
    cluster = {"BOTHY_CATALOG": "postgres://me@127.0.0.1:1/catalog"}  # which it must not join
    project = Project(bothy, {"BOTHY_DATA_DIR": bothy.home / "data", **cluster})

    def await_the_end():
        with (bothy.home / "data-projects/address").open() as address:
            fcntl.flock(address, fcntl.LOCK_EX)
        assert not list((bothy.home / "data-projects/data/jail/awake").iterdir())

    project.sh(f"echo 1 >a; chown -R {bothy.uid or os.geteuid()} .")
    try:
        with stdio(bothy, "--dir", project.path, env=project.env) as client:
            client.call("exec", command="sleep 600", background=True)
            client.sh("echo 2 >a")
            assert project.changes() == {"a": "modified"}
        await_the_end()
        project.cli("apply")
        assert (project.path / "a").read_text() == "2\n"
    finally:
        project.cli("apply", "--discard")
        await_the_end()
