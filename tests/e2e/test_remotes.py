"""Git remotes that the server keeps, used with real git from outside and inside sandboxes."""

import base64
import contextlib
import gzip
import itertools
import os
import random
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import WAIT, Sandbox, Server, collect, events, eventually, needs_root

IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "A"), ("EMAIL", "a@example.com"))
}
COMMIT = "git init -qb work . && echo hello >a && git add a && git commit -qm one"
PUSH_WITHOUT_ASKING = """
import os, urllib.request as web
headers = {"Content-Type": "application/x-git-receive-pack-request"}
web.urlopen(web.Request(os.environ["BOTHY_GIT_REMOTE"] + "/git-receive-pack", b"0000", headers))
"""
NUMBERS = itertools.count()


class Git:
    """The owner's git, in a directory of its own."""

    def __init__(self, directory):
        self.directory = directory
        self.env = {"PATH": os.environ["PATH"], "HOME": str(directory), **IDENTITY}
        self.env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
        self("init", "-qb", "trunk")

    def run(self, *args, input=None):
        options = {"cwd": self.directory, "env": self.env, "timeout": WAIT, "input": input}
        return subprocess.run(
            ["git", *args], capture_output=True, text=True, check=False, **options
        )

    def __call__(self, *args, **options):
        done = self.run(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def refused(self, *args):
        done = self.run(*args)
        assert done.returncode != 0, done
        return done.stderr

    def commit(self, size=10):
        (self.directory / "data").write_bytes(random.Random(next(NUMBERS)).randbytes(size))
        self("add", "data")
        self("commit", "-qm", "more")
        return self("rev-parse", "HEAD")


@pytest.fixture
def git(tmp_path):
    return Git(tmp_path)


@pytest.fixture
def owner(server):
    return server.tenant(f"remotes{next(NUMBERS)}")


def url_of(server, name="r", key=None):
    return f"http://x:{key or server.key}@127.0.0.1:{server.port}/v1/remotes/{name}.git"


def make(server, name="r"):
    response = server.request("POST", "/v1/remotes", {"name": name})
    assert response.status == 200, response
    return url_of(server, name)


def post(server, service, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers = {"Content-Type": f"application/x-git-{service}-request", **headers}
    return server.request("POST", f"/v1/remotes/r.git/git-{service}", body, headers=headers)


def packet(line):
    return b"%04x%s" % (len(line) + 4, line.encode())


@pytest.mark.parametrize("ordinary", [False, True])
def test_a_push_outlives_its_sandbox_and_a_killed_server(start_server, git, ordinary):
    server = start_server(ordinary=ordinary)
    sandbox = server.create(git_remote="r", network="none", env=IDENTITY)
    pushed = sandbox.sh(f'{COMMIT} && git push -q "$BOTHY_GIT_REMOTE" work && git rev-parse HEAD')
    server.kill()
    server.start()
    assert server.key not in sandbox.sh('git ls-remote "$BOTHY_GIT_REMOTE" && env').text
    sandbox.delete()
    server.restart()
    git("clone", url_of(server), "copy")
    assert git("-C", "copy", "rev-parse", "HEAD") == pushed.text.strip()
    assert git("-C", "copy", "branch", "--show-current") == "work"
    assert (git.directory / "copy/a").read_text() == "hello\n"


@pytest.mark.parametrize("version", [0, 2])
def test_big_pushes_and_every_kind_of_clone(owner, git, version):
    url = make(owner)
    git("config", "--global", "protocol.version", str(version))
    git("clone", url, "empty")
    commits = [git.commit(3 << 20)]  # so it goes in chunks
    commits += [git("commit-tree", "-p", "HEAD", "-m", str(i), "HEAD:") for i in range(30)]
    git("push", url, *(f"{commit}:refs/heads/b{i}" for i, commit in enumerate(commits)))
    git.env["GIT_TRACE_CURL"] = git.env["GIT_TRACE_CURL_NO_DATA"] = "1"
    assert "Content-Encoding: gzip" in git.run("clone", "--mirror", url, "all").stderr
    assert set(git("-C", "all", "rev-list", "--all").split()) == set(commits)
    git("-C", "all", "fsck")
    git("clone", "--filter=blob:none", url, "partial")
    assert (git.directory / "partial/data").read_bytes() == (git.directory / "data").read_bytes()
    git("clone", "--depth=1", "-b", "b7", url, "shallow")
    git("-C", "shallow", "push", make(owner, "other"), "b7")
    assert git("ls-remote", url_of(owner, "other"), "HEAD") == f"{commits[7]}\tHEAD"


def test_a_sandbox_reaches_its_own_remote_and_no_other(owner, server):
    make(owner, "other")
    writer = owner.create(git_remote="r", env=IDENTITY)
    assert writer.sh(f"{COMMIT} && git push $BOTHY_GIT_REMOTE work").code == 0
    given = owner.get(writer.path)["git_remote"]
    assert given == {"name": "r", "read_only": False, "url": given["url"]}
    fetch, push = f"git ls-remote {given['url']}", f"git push {given['url']} work:second"

    def refusal(sandbox, script):
        result = sandbox.sh(script)
        assert result.code != 0
        return result.stderr.decode()

    for name in ("other", "rr", owner.get("/v1/remotes/other")["id"]):
        assert "not been given" in refusal(writer, fetch.replace("r.git", f"{name}.git"))
    stranger = server.tenant("remotes-stranger").create(git_remote="r")
    assert stranger.sh(fetch).text == ""
    stranger.delete()
    assert "work" in writer.fork().sh(fetch).text
    assert "not been given" in refusal(writer.fork(git_remote=False), fetch)

    reader = writer.fork(git_remote={"name": "r", "read_only": True})
    assert "work" in reader.sh(fetch).text
    assert "may only fetch" in refusal(reader, push)
    assert b"Error 403" in reader.exec("python3", "-c", PUSH_WITHOUT_ASKING).stderr
    assert reader.request("PUT", "/git-remote", {"name": "r"}).json() == given
    assert reader.sh(push).code == 0
    assert reader.request("DELETE", "/git-remote").status == 204
    assert "not been given" in refusal(reader, fetch)
    assert reader.sh("echo ${BOTHY_GIT_REMOTE-unset}").text == "unset\n"

    assert owner.request("DELETE", "/v1/remotes/r").status == 204
    make(owner)
    assert "no such remote" in refusal(writer, fetch)
    entries = server.get("/v1/audit", sandbox=writer.id, operation="remote.push")["entries"]
    assert {(entry["result"], entry["detail"]) for entry in entries} == {("ok", "r")}
    for each in owner.get("/v1/sandbox")["sandboxes"]:
        owner.delete(each["id"])


def test_only_its_owners_key_opens_it(owner, server, git):
    url = make(owner)
    challenge = owner.request("GET", "/v1/remotes/r.git/info/refs", key=None)
    assert (challenge.status, challenge.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert "Authentication failed" in git.refused("ls-remote", url_of(owner, key="wrong"))
    assert "no such remote" in git.refused("ls-remote", url_of(server))
    assert git("ls-remote", url.removesuffix(".git")) == ""
    basic = {"Authorization": "Basic " + base64.b64encode(f"x:{owner.key}".encode()).decode()}
    assert owner.request("GET", "/v1/remotes", key=None, headers=basic).status == 401
    for method in ("GET", "DELETE"):
        path = f"/v1/remotes/{owner.get('/v1/remotes/r')['id']}"
        assert server.request(method, path).status == 404


def test_a_remote_is_not_a_sandbox(owner, git):
    git("ls-remote", make(owner))  # so it is awake
    remote = owner.get("/v1/remotes/r")
    for query in ({}, {"name": "r"}, {"state": "running"}):
        assert owner.get("/v1/sandbox", **query)["sandboxes"] == []
    for name in ("r", remote["id"]):
        assert owner.request("GET", f"/v1/sandbox/{name}").status in (400, 404)
        owner.request("DELETE", f"/v1/sandbox/{name}")
    namesake = owner.create(name="r")
    assert owner.request("GET", f"/v1/remotes/{namesake.id}").status == 404
    namesake.delete()
    assert owner.request("POST", "/v1/remotes", {"name": "r"}).json()["id"] == remote["id"]


def test_listing_and_bad_names(owner):
    for name in "abc":
        make(owner, name)
    for name in ("", "..", "a/b", "a.git", "a" * 101, "é", 3):
        assert owner.request("POST", "/v1/remotes", {"name": name}).status == 400
    for field in (True, 3, [], {}, {"name": "d", "readonly": True}, {"name": "d", "read_only": 1}):
        assert owner.request("POST", "/v1/sandbox", {"git_remote": field}).status == 400
    first = owner.get("/v1/remotes", limit=2)
    last = owner.get("/v1/remotes", limit=2, cursor=first["next_cursor"])
    assert [each["name"] for each in first["remotes"] + last["remotes"]] == ["c", "b", "a"]
    assert not last["next_cursor"]


def test_bodies(owner, git):
    head = git.commit()
    git("push", make(owner), "trunk")
    listing = packet("command=ls-refs\n") + b"0000"
    zipped, rng = gzip.compress(listing), random.Random(5)
    for _ in range(5):
        cuts = [0, *sorted(rng.sample(range(1, len(zipped)), 6)), len(zipped)]
        pieces = (zipped[a:b] for a, b in itertools.pairwise(cuts))
        answer = post(
            owner, "upload-pack", pieces, Content_Encoding="gzip", Git_Protocol="a:version=2"
        )
        assert packet(f"{head} refs/heads/trunk\n") in answer.body
    for status, body, headers in [
        (400, zipped[:-3], {"Content_Encoding": "gzip"}),
        (400, zipped + b"x", {"Content_Encoding": "gzip"}),
        (400, listing, {"Content_Encoding": "gzip"}),
        (400, listing, {"Content_Encoding": "br"}),
        (400, listing, {"Content_Type": "text/plain"}),
        (413, gzip.compress(bytes(9 << 20), 1), {"Content_Encoding": "gzip"}),
        (409, b"nonsense", {}),
    ]:
        assert post(owner, "upload-pack", body, **headers).status == status
    assert post(owner, "receive-pack", b"nonsense").status == 409
    assert owner.request("GET", "/v1/remotes/r/info/refs").status == 400
    git("push", url_of(owner), "trunk:after")


def test_a_bad_object_is_refused(owner, git):
    url = make(owner)
    blob = git("hash-object", "-w", "--stdin", input="x")
    tree = git("mktree", input=f"100644 blob {blob}\t.git\n")
    commit = git("commit-tree", "-m", "bad", tree)
    assert "hasDotgit" in git.refused("push", url, f"{commit}:refs/heads/bad")
    assert git("ls-remote", url) == ""


@pytest.mark.concurrent
def test_of_racing_pushes_to_a_branch_one_wins(owner, git):
    git.commit()
    commits = [git("commit-tree", "-m", str(i), "HEAD:") for i in range(5)]

    def push(commit):
        refs = (f"{commit}:refs/heads/{name}" for name in ("shared", f"z-{commit}"))
        return git.run("push", make(owner), *refs).returncode == 0

    with ThreadPoolExecutor(len(commits)) as pool:
        (winner,) = itertools.compress(commits, pool.map(push, commits))
    assert len(owner.get("/v1/remotes")["remotes"]) == 1
    git("clone", "--mirror", url_of(owner), "all")
    git("-C", "all", "fsck")
    assert git("-C", "all", "rev-parse", "shared") == winner
    assert winner in git("-C", "all", "rev-list", "--glob=heads/z-*")


def test_head_stays_until_its_branch_goes(owner, git):
    url = make(owner)
    git.commit()
    for refs, head in [("trunk", "trunk"), ("trunk:master", "trunk"), (":trunk", "master")]:
        git("push", url, refs)
        assert f"ref: refs/heads/{head}\t" in git("ls-remote", "--symref", url, "HEAD")


@needs_root
def test_what_a_killed_git_left_blocks_no_push(owner, git):
    url = make(owner)
    git.commit()
    git("push", url, "trunk")
    files = owner.data_dir / "jail/sandboxes" / owner.get("/v1/remotes/r")["id"]
    (repository,) = files.glob("**/repository.git")
    for left in (repository / "refs/heads/trunk.lock", repository.parent / "pushing"):
        left.touch()
        os.chown(left, repository.stat().st_uid, repository.stat().st_gid)
    head = git.commit()
    git("push", url, "trunk")
    assert head in git("ls-remote", url)


@pytest.fixture(scope="module")
def small():
    settings = {
        "remotes": {"max_per_tenant": 2, "max_size_mb": 1},
        "tenants": {"busy": {"max_instances": 1}, "full": {"disk_mb": 2}},
    }
    with contextlib.closing(Server(settings).start()) as server:
        yield server


def test_limits_on_count_and_size(small, git):
    url = make(small)
    make(small, "second")
    refused = small.request("POST", "/v1/sandbox", {"git_remote": "third"})
    assert (refused.status, refused.json()["code"]) == (409, "too_many_remotes")
    small.request("DELETE", "/v1/remotes/second")
    make(small, "third")

    git.commit(600_000)
    git("push", url, "trunk")
    assert small.get("/v1/remotes/r")["size"] > 600_000
    git("checkout", "--orphan", "next")
    git.commit(600_000)
    assert "exceeds maximum allowed size" in git.refused("push", url, "next")
    git("push", url, ":trunk")
    git("push", url, "next")
    git.commit(1_200_000)
    assert "413" in git.refused("push", url, "next")


def test_remotes_count_against_the_tenants_disk(small, git):
    full = small.tenant("full")
    git.commit(600_000)
    git("push", make(full), "trunk")
    full.get("/v1/remotes/r")
    sandbox = full.create()
    sandbox.sh("head -c 1700000 /dev/urandom >a")
    eventually(lambda: full.get(sandbox.path)["write_barred"])
    assert "507" in git.refused("push", url_of(full), "trunk:second")
    git("clone", url_of(full), "copy")
    full.request("DELETE", "/v1/remotes/r")
    eventually(lambda: sandbox.sh("echo a >b").code == 0)
    sandbox.delete()


def test_no_capacity(small, git):
    busy = small.tenant("busy")
    sandbox = busy.create(git_remote="r")
    refused = busy.request("GET", "/v1/remotes/r/info/refs?service=git-upload-pack")
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert "limit of 1 sandboxes" in git.refused("ls-remote", url_of(busy))
    assert busy.request("POST", "/v1/remotes", {"name": "second"}).status == 503
    sandbox.delete()
    git("ls-remote", url_of(busy))
    assert busy.request("POST", "/v1/sandbox").status == 503
    eventually(lambda: busy.request("POST", "/v1/sandbox").status == 200)  # it has gone to sleep
    busy.delete(busy.sandboxes.pop())


@needs_root
def test_a_host_without_git(tmp_path):
    os.mkdir(tmp_path / "bin")
    os.mknod(tmp_path / "bin/git", stat.S_IFCHR)  # a whiteout
    hide = f'mount -t overlay -o lowerdir={tmp_path}:/usr none /usr && exec "$@"'
    with contextlib.closing(Server()) as server:
        server.prefix = ("unshare", "-m", "sh", "-c", hide, "-")
        refused = server.start().request("POST", "/v1/sandbox", {"git_remote": "r"})
        assert (refused.status, refused.json()["code"]) == (409, "git_missing")
        assert server.get("/v1/remotes")["remotes"] == []


def test_the_command_line(owner, bothy):
    def remote(*args, status=0):
        done = bothy("remote", *args, env=owner.client_env)
        assert done.returncode == status, done
        return done.stdout.strip()

    made = bothy("create", "--name", "dev", "--remote", "a", env=owner.client_env)
    sandbox = Sandbox(owner, made.stdout.strip())
    assert owner.get(sandbox.path)["git_remote"]["name"] == "a"
    assert remote("create", "a") == remote("url", "a") == f"{owner.url}/v1/remotes/a.git"
    inside = remote("attach", "dev", "b", "--read-only")
    assert owner.get(sandbox.path)["git_remote"] == {"name": "b", "read_only": True, "url": inside}
    remote("detach", "dev")
    assert owner.get(sandbox.path)["git_remote"] is None
    remote("rm", "a")
    assert [line.split()[0] for line in remote("ls").splitlines()] == ["NAME", "b"]
    remote("url", "a", status=1)
    for wrong in (["url"], ["ls", "a"], ["lst"], ["create", "a", "--read-only"], ["create", "a/b"]):
        remote(*wrong, status=2)
    sandbox.delete()


@pytest.mark.parametrize("change", [("DELETE", None), ("PUT", {"name": "r", "read_only": True})])
def test_taking_a_remote_away_cuts_a_push_under_way(owner, change):
    script = """
import socket
s = socket.create_connection(("127.0.0.1", 61001), 30)
s.sendall(b"POST /remote/r.git/git-receive-pack HTTP/1.1\\r\\nHost: a\\r\\nContent-Length: 9\\r\\n"
    b"Content-Type: application/x-git-receive-pack-request\\r\\nExpect: 100-continue\\r\\n\\r\\n")
print(s.recv(99).split()[1], flush=True)
print(s.recv(99))"""
    sandbox = owner.create(git_remote="r")
    with owner.stream("POST", f"{sandbox.path}/exec", {"argv": ["python3", "-c", script]}) as reply:
        assert next(events(reply)) == ("stdout", b"b'100'\n")
        assert sandbox.request(change[0], "/git-remote", change[1]).status < 300
        assert collect(reply).text == "b''\n"
    sandbox.delete()


def test_a_create_that_fails_leaves_no_new_remote(owner):
    make(owner, "old")
    for name in ("new", "old"):
        body = {"git_remote": name, "image": "missing"}
        assert owner.request("POST", "/v1/sandbox", body).status >= 400
    assert [each["name"] for each in owner.get("/v1/remotes")["remotes"]] == ["old"]
