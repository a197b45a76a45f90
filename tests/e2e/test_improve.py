"""Improving a repository, and repairing with an agent: a scripted model, and a real git server."""

import contextlib
import itertools
import json
import os
import random
import shlex
import subprocess
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import agenting
import imaging
import registries
from harness import Server, eventually, needs_root, slow
from registries import git
from repairing import make_task, repair
from scripted import Gate, Refusal, Reply, Scripted, call

pytestmark = needs_root

SECRET = "git/Zq81+x7Kw"
GREETER = {
    "greet.sh": "echo helo\n",
    "check.sh": '[ "$(sh greet.sh)" = hello ] || { echo "wrong greeting"; exit 4; }\n',
}
FIX = "echo 'echo hello' > greet.sh"
numbers = itertools.count()


@pytest.fixture(scope="module")
def site(seclusion, tmp_path_factory):
    root = tmp_path_factory.mktemp("forge")
    hosts = {
        "open": registries.git_host(root),
        "closed": registries.git_host(root, registries.basic("x-access-token", SECRET)),
    }
    with contextlib.ExitStack() as stack:
        urls = {
            name: stack.enter_context(seclusion.http(host, f"{name}.improve.test")).url
            for name, host in hosts.items()
        }
        models = stack.enter_context(Scripted())
        code = {"kind": "git", "upstream": urls["closed"], "secret": SECRET, "default": True}
        settings = {"services": {"code": {**code, "repositories": {"acme/*": "push"}}}}
        server = stack.enter_context(contextlib.closing(Server(settings, models.env))).start()
        yield SimpleNamespace(server=server, models=models, root=root, **urls)


def write(directory, files):
    for path, data in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(data if isinstance(data, bytes) else data.encode())
    return directory


def publish(site, files, host=None, owner="acme"):
    name = f"{owner}/r{next(numbers)}"
    work, bare = write(site.root / "work" / name, files), site.root / f"{name}.git"
    git("init", "-q", "--initial-branch=main", work)
    git("-C", work, "add", "-Af")
    git("-C", work, "commit", "-qm", "Begin")
    git("clone", "-q", "--bare", work, bare)
    return SimpleNamespace(url=f"{host or site.open}/{name}.git", work=work, bare=bare)


def sh(command):
    return call("exec", command=command)


def start(site, repo, *steps, **fields):
    script = site.models.script(*steps)
    fields = {"repo": repo.url, "goal": "Greet properly", "model": script.model, **fields}
    agent = agenting.start(site.server, "/api/improve", **fields)
    agent.seen = script.seen
    return agent


def improve(site, repo, *steps, **fields):
    """The report, and what the model was sent."""
    with start(site, repo, *steps, **fields) as agent:
        assert "result" in agent.made["outcome"], agent.made["outcome"]
        return agent.made["outcome"]["result"], agent.seen


def statuses(report):
    return {change["path"]: change["status"] for change in report["changes"]}


def branches(repo):
    return git("-C", repo.bare, "branch", "--format=%(refname:short)").split()


def snapshot(directory):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.read_bytes(), bool(path.stat().st_mode & 0o100)

    paths = (p for p in directory.rglob("*") if p.is_symlink() or p.is_file())
    return {p.relative_to(directory): describe(p) for p in paths if ".git" not in p.parts}


def test_a_failed_check_goes_back_to_the_agent_and_a_follow_up_adds_to_the_diff(site):
    repo = publish(site, GREETER)
    steps = [sh("echo 'echo hallo' > greet.sh"), "All tests pass!", sh(FIX), "Now they do."]
    steps += [sh("echo Greets. > NOTES"), "Noted."]
    fields = {"verify": "sh check.sh", "site_url": "https://shop.improve.test"}
    with start(site, repo, *steps, **fields) as agent:
        report = agent.made["outcome"]["result"]
        assert (report["status"], report["verified"]) == ("improved", True)
        assert report["summary"] == "Now they do."
        assert "-echo helo\n+echo hello\n" in report["diff"]
        (check,) = report["checks"]
        assert (check["passed_before"], check["passed"]) == (False, True)
        assert report["commit"] == git("-C", repo.bare, "rev-parse", "main")
        assert report["unchecked"] == ["how the result compares with the live site"]
        assert (report["notes"], report["preview_url"], report["pushed"]) == ([], None, None)
        for words in ("Greet properly", "wrong greeting", "https://shop.improve.test"):
            assert words in agent.seen[0].prompt
        assert "fails with status 4" in agent.seen[2].prompt

        later = agent.say("Add notes")["result"]
        assert statuses(later) == {"NOTES": "added", "greet.sh": "modified"}
        assert agent.diff() == later["diff"]
    assert branches(repo) == ["main"]
    eventually(lambda: not site.server.get("/v1/checkpoints")["checkpoints"])


def test_the_diff_has_every_kind_of_change_whatever_is_done_to_git(site):
    rng = random.Random(8)
    files = {
        ".gitignore": "*.log\nbuild/\n",
        "kept.log": "tracked, though ignored\n",
        "gone.bin": rng.randbytes(300),
        "logo.bin": rng.randbytes(5000),
        "latin.txt": b"caf\xe9\n",
        "crlf.txt": "a\r\nb\r\n",
        "linked.bin": b"\0",
        **dict.fromkeys(["run.sh", "dir/a", "file", "hidden.txt", "empty me"], "x\n"),
    }
    repo = publish(site, files)
    edits = r"""set -e
        echo more >> kept.log; rm gone.bin; printf '\0\1' >> logo.bin; printf '\351' >> latin.txt
        printf 'c\r\n' >> crlf.txt; chmod +x run.sh; : > 'empty me'; : > new-empty
        rm -r dir file linked.bin; echo f > dir; mkdir file; echo d > file/inner
        ln -s run.sh linked.bin; printf 'no newline' > 'sp ace "é"'; echo x > "$(printf 'n\377')"
        seq 40000 | gzip -n > numbers.gz; echo hidden.txt >> .gitignore; echo y >> hidden.txt
    """
    litter = "mkdir -p build a/node_modules; touch build/o new.log a/node_modules/x; "
    tamper = "git -c user.name=a -c user.email=a@a.test commit -qam x; rm -rf .git; git init -q"
    report, seen = improve(site, repo, sh(edits + litter + tamper), "I changed nothing.")
    assert (report["status"], report["verified"]) == ("improved", False), seen[-1].results
    assert "no tests or build were recognised" in report["unchecked"][0]

    patched = site.root / "patched"
    git("clone", "-q", repo.bare, patched)
    git("-C", patched, "apply", input=report["diff"].encode())
    subprocess.run(["bash", "-c", edits], cwd=repo.work, check=True)
    assert snapshot(patched) == snapshot(repo.work)


def test_random_edits_give_a_diff_that_applies_and_leaves_out_what_git_would(site):
    rng = random.Random(21)
    names, rules = ["a", "b.o", "c d", "e"], ["*.o", "/a", "!e/*.o", "e/", "a/**/e", "!a"]

    def content():
        text = "".join(rng.choices(["x\n", "y\n", "\n", "é", "-- \n", "\\"], k=rng.randrange(30)))
        return rng.choice([text.encode(), text.encode(), rng.randbytes(rng.randrange(200))])

    def edit():
        path = "/".join([f"t{rng.randrange(8)}", *rng.choices(names, k=rng.randint(1, 3))])
        octal = "".join(f"\\{byte:03o}" for byte in content())
        ways = [f"printf '{octal}' >>", f"printf '{octal}' >", "rm -rf", "chmod +x", "ln -s none"]
        (way,) = rng.choices(ways, [4, 4, 2, 1, 1])
        return f"mkdir -p '{os.path.dirname(path)}' && {way} '{path}'"

    def run(script, directory):
        subprocess.run(["bash", "-c", script], cwd=directory, check=False, capture_output=True)

    ignores = {f"t{n}/.gitignore": "\n".join(rng.sample(rules, 3)) for n in range(8)}
    repo = publish(site, ignores)
    run("\n".join(edit() for _ in range(70)), repo.work)
    git("-C", repo.work, "add", "-Af")
    git("-C", repo.work, "commit", "-qm", "Fill")
    git("-C", repo.work, "clean", "-fdxq")
    git("-C", repo.work, "push", "-q", repo.bare, "main")
    edits = "\n".join(edit() for _ in range(90))
    report, _ = improve(site, repo, sh(edits), "Done.")
    assert len(report["changes"]) > 20

    run(edits, repo.work)
    git("-C", repo.work, "add", "-A")
    wanted = git("-C", repo.work, "write-tree")
    git("-C", repo.work, "read-tree", "HEAD")
    git("-C", repo.work, "apply", "--cached", input=report["diff"].encode())
    assert git("-C", repo.work, "diff", "--cached", "--raw", wanted) == ""


def test_what_is_not_in_the_diff_does_not_count(site):
    files = {".gitignore": "deps/\n", "check.sh": "sh deps/lib.sh\n"}
    setup = "mkdir -p deps; echo 'exit 1' > deps/lib.sh; echo 1 > made.lock"
    cheat = "echo true > deps/lib.sh; echo 2 >> made.lock; sh check.sh && echo it passes"
    steps = [sh(cheat), "Fixed.", "It is fixed, really."]
    report, seen = improve(
        site, publish(site, files), *steps, verify="sh check.sh", setup=setup, push=True
    )
    assert "it passes" in seen[1].results[0].text
    assert (report["status"], report["verified"], report["pushed"]) == ("failed", False, None)
    assert statuses(report) == {"made.lock": "added"}
    assert len(seen) == 3  # the same diff again ends it


def test_a_diff_that_was_too_large_to_check_is_checked_once_it_is_whole(site):
    wrong = sh("echo 'echo hallo' > greet.sh; truncate -s 33M large")
    steps = [wrong, "Done.", sh("rm large"), "Smaller.", sh(FIX), "Mended."]
    report, seen = improve(site, publish(site, GREETER), *steps, verify="sh check.sh", attempts=3)
    assert (report["summary"], report["verified"]) == ("Mended.", True)
    assert "fails with status 4" in seen[4].prompt


def test_an_ignore_file_that_leads_nowhere_hides_nothing(site):
    report, _ = improve(site, publish(site, GREETER), sh(f"ln -s {'n' * 300} .gitignore"), "Done.")
    assert statuses(report) == {".gitignore": "added"}


@slow
def test_ignore_rules_cannot_keep_the_server_matching(site):
    rules = "(echo 'n*'; yes '*x' | head -n 1000000) > .gitignore; seq -f n%0200g 999 | xargs touch"
    with start(site, publish(site, GREETER), sh(rules), "Done.") as agent:
        assert "too long to apply" in str(agent.made["outcome"])


@slow
def test_a_diff_reads_only_so_much(site):
    files = sh("truncate -s 32M $(seq 100 132)")
    report, _ = improve(site, publish(site, GREETER), files, "Done.", attempts=1)
    assert [change.get("omitted") for change in report["changes"]] == [None] * 32 + ["diff_full"]


@slow
def test_a_file_of_very_many_lines_is_a_binary_patch(site):
    files = sh("yes '' | head -n 4194304 > a; (cat a; echo) > b")
    report, _ = improve(site, publish(site, GREETER), files, "Done.", attempts=1)
    assert [change.get("binary") for change in report["changes"]] == [None, True]


@slow
def test_a_package_of_too_many_values_is_not_parsed(site):
    package = '{"scripts": {"lint": "true"}, "crowd": [' + "0," * 1_000_000 + "0]}"
    repo = publish(site, {**GREETER, "package.json": package})
    report, _ = improve(site, repo, sh(FIX), "Done.", setup="true")
    assert (report["verified"], report["checks"]) == (False, [])


def test_checks_are_inferred_and_changed_tests_are_pointed_out(site):
    repo = publish(site, {**GREETER, "Makefile": "test:\n\tsh check.sh\n"})
    report, _ = improve(site, repo, sh("echo true > check.sh"), "Done.")
    assert [(c["command"], c["passed"]) for c in report["checks"]] == [("make test", True)]
    assert report["tests_changed"] == ["check.sh"]
    assert "check.sh" in report["notes"][0]

    report, _ = improve(site, repo, sh("rm Makefile"), "Done.", attempts=1)
    assert (report["status"], report["checks"][0]["command"]) == ("failed", "make test")


def test_a_check_that_cannot_run_is_not_called_verified(site):
    scripts = {"test": "true", "lint": "no-such-linter"}
    repo = publish(site, {**GREETER, "package.json": json.dumps({"scripts": scripts})})
    report, _ = improve(site, repo, sh(FIX), "Done.", setup="true")
    assert (report["status"], report["verified"]) == ("improved", False)
    assert "1 of 2 could not be run" in report["message"]
    assert "lint" in report["unchecked"][0]


def test_an_image_needs_no_git(site):
    imaging.imported(site.server, "small", imaging.tar(*imaging.busybox()))
    fields = {"verify": "sh check.sh && ! command -v git", "sandbox": {"image": "small"}}
    report, _ = improve(site, publish(site, GREETER), sh(FIX), "Done.", **fields)
    assert (report["verified"], statuses(report)) == (True, {"greet.sh": "modified"})


def test_a_broken_set_up_and_a_limit_are_no_success(site):
    repo = publish(site, {**GREETER, "install.sh": "true\n"})
    fields = {"setup": "sh install.sh", "attempts": 1}
    report, _ = improve(site, repo, sh("echo 'exit 9' > install.sh"), "Done.", **fields)
    assert report["status"] == "failed"
    assert "set-up failed with exit status 9" in report["message"]

    steps = [sh(FIX), sh("ls"), sh("pwd")]
    report, _ = improve(site, repo, *steps, verify="sh check.sh", limits={"steps": 2})
    assert (report["status"], report["checks"][0]["passed"]) == ("unfinished", True)


def test_a_private_repository_is_pushed_to_only_when_asked_and_only_on_a_new_branch(site):
    repo = publish(site, GREETER, site.closed)
    main = git("-C", repo.bare, "rev-parse", "main")
    pry = "env; cat .git/config; git push origin HEAD:refs/heads/mine || echo refused"
    report, seen = improve(site, repo, sh(f"{FIX}; {pry}"), "Done.", push="fix/greeting")
    assert "refused" in seen[1].results[0].text
    assert SECRET not in json.dumps([seen[1].body, report]) + site.server.log
    assert branches(repo) == ["fix/greeting", "main"]
    pushed = git("-C", repo.bare, "log", "--format=%H %P %s", "-1", "fix/greeting")
    assert pushed == f"{report['pushed']['commit']} {main} Greet properly"
    assert git("-C", repo.bare, "show", "fix/greeting:greet.sh") == "echo hello"

    report, _ = improve(site, repo, sh(FIX), "Done.", push="main")
    assert (report["status"], "+echo hello" in report["diff"]) == ("error", True)
    assert "main is there already" in report["message"]
    assert git("-C", repo.bare, "rev-parse", "main") == main


def test_refs_and_failed_clones(site):
    repo = publish(site, GREETER)
    first = git("-C", repo.bare, "rev-parse", "main")
    other = git("-C", repo.bare, "commit-tree", "-m", "Other", "main^{tree}")
    pulled = git("-C", repo.bare, "commit-tree", "-m", "Pulled", "main^{tree}")
    git("-C", repo.bare, "update-ref", "refs/heads/other", other)
    git("-C", repo.bare, "update-ref", "refs/pull/7/head", pulled)
    for ref, commit in {"other": other, first[:9]: first, "refs/pull/7/head": pulled}.items():
        report, _ = improve(site, repo, "Nothing to do.", ref=ref)
        assert (report["status"], report["commit"]) == ("unchanged", commit)

    unlisted = publish(site, GREETER, site.closed, owner="others")
    for given, fields, words in [
        (repo, {"ref": "nope"}, "nope"),
        (unlisted, {}, "git clone failed"),
    ]:
        with start(site, given, "Never asked.", **fields) as agent:
            assert (agent.made["outcome"]["status"], agent.seen) == ("failed", [])
            assert words in agent.made["outcome"]["error"]


def test_a_site_gets_a_live_preview(site):
    repo = publish(site, {"index.html": "<h1>Old</h1>"})
    with start(site, repo, sh("echo '<h1>New</h1>' > index.html"), "Done.") as agent:
        host = {"Host": urlsplit(agent.made["outcome"]["result"]["preview_url"]).netloc}

        def visit(path):
            return site.server.request("GET", path, headers=host, key=False)

        assert visit("/").body == b"<h1>New</h1>\n"
        assert {visit(path).status for path in ("/.git/config", "/%2egit/config")} == {404}

    report, _ = improve(site, repo, sh("echo x > a"), "Done.", serve="exit 7")
    assert (report["status"], report["preview_url"]) == ("improved", None)
    assert "did not start" in report["unchecked"][-1]


def test_a_run_goes_on_when_the_server_is_killed_in_every_stage(site):
    repo, steps = publish(site, GREETER), [sh(f"{FIX}; echo once >> count"), "Done."]
    with start(site, repo, *steps, verify="sh check.sh", push=True, background=True) as agent:
        for stage in ("fetch", "prepare", "diff", "verify", "push"):
            agent.until("stage_started", lambda data, stage=stage: data["stage"] == stage)
            site.server.kill()
            site.server.start()
        report = agent.outcome()["result"]
    assert (report["verified"], report["diff"].count("+once")) == (True, 1), report
    assert branches(repo) == [f"bothy/{agent.id}", "main"]


def test_a_stopped_run_keeps_its_diff(site):
    gate = Gate()
    steps = [sh(FIX), Reply("Done.", gate=gate)]
    with start(site, publish(site, GREETER), *steps, background=True) as agent:
        gate.wait()
        agent.stop()
        gate.open()
        assert (agent.outcome()["status"], "+echo hello" in agent.diff()) == ("stopped", True)


def test_a_cached_set_up_hands_down_no_other_runs_access(site):
    repo = publish(site, GREETER)
    rules = {"api.improve.test": {"headers": {"Authorization": "Bearer mine-alone"}}}
    for sandbox in ({"header_rules": rules}, {}):
        with start(site, repo, "Nothing.", setup="touch /tmp/made", sandbox=sandbox) as agent:
            described = site.server.get(agent.sandbox.path)
            assert ("api.improve.test" in json.dumps(described)) == bool(sandbox)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"goal": None}, "goal"),
        ({"repo": None}, "repo is required"),
        ({"repo": "/srv/code"}, "URL"),
        ({"verfy": "true"}, "verfy"),
        ({"push": "a..b"}, "push"),
        ({"site_url": "shop"}, "site_url"),
        ({"attempts": 0}, "attempts"),
        ({"upload": "x"}, "upload"),
        ({"model": "builtin/search"}, "model"),
    ],
)
def test_bad_input(site, fields, words):
    body = {"repo": f"{site.open}/a/b", "goal": "g", "model": "openai/m", **fields}
    response = site.server.request("POST", "/api/improve", body)
    assert (response.status, words in response.json()["error"]) == (400, True), response


def test_a_diff_cannot_steer_the_terminal(site, bothy, tmp_path):
    model = site.models.script(sh(r"printf '\033[2J\n' >note"), "Done.").model
    command = ["improve", write(tmp_path, GREETER), "--goal", "Note", "--model", model]
    assert "+?[2J" in bothy.on_terminal(*command, "--verify", "true", env=site.server.client_env)


def test_the_command_line(site, bothy, tmp_path):
    def run(target, steps, *flags, code, env=site.server.client_env):
        model = site.models.script(*steps).model
        done = bothy("improve", target, "--goal", "Greet", "--model", model, *flags, env=env)
        assert done.returncode == code, done.stderr
        return done

    write(tmp_path, {**GREETER, "old": "x", ".gitignore": ".env\n", ".env": "KEY=1"})
    before, verify = snapshot(tmp_path), ["--verify", "sh check.sh"]
    assert "unchanged: " in run(tmp_path, ["Looks fine."], "--apply", code=1).stderr
    done = run(tmp_path, [sh("touch a"), "Done."], *verify, "--apply", "--attempts", "1", code=1)
    assert "wrong greeting" in done.stderr
    done = run(tmp_path, [sh(FIX), Refusal(400)], "--apply", code=3)
    assert ("scripted refusal" in done.stderr, "+echo hello" in done.stdout) == (True, True)
    assert "--apply needs a directory" in run(f"{site.open}/a/b", [], "--apply", code=2).stderr
    assert "git clone failed" in run(f"{site.open}/a/b", [], code=3).stderr
    assert (
        "+echo hello\n" in run(publish(site, GREETER).url, [sh(FIX), "."], *verify, code=0).stdout
    )
    assert snapshot(tmp_path) == before

    def meddle(_):
        (tmp_path / "greet.sh").write_text("echo mine\n")
        return "Done."

    done = run(tmp_path, [sh(f"{FIX}; rm old"), meddle], "--apply", code=3)
    assert ("has changed here" in done.stderr, (tmp_path / "old").exists()) == (True, True)

    edits = rf"[ ! -e .env ] && {FIX}; rm old; mkdir d; printf '\0' > d/new; chmod +x greet.sh"
    done = run(
        tmp_path, [sh(edits), "."], *verify, "--apply", "--json", code=0, env=site.models.env
    )
    assert json.loads(done.stdout)["verified"]
    after = {str(path): data for path, data in snapshot(tmp_path).items()}
    assert (after["greet.sh"], after["d/new"]) == ((b"echo hello\n", True), (b"\0", False))
    assert "old" not in after


def test_repair_with_an_agent_is_judged_on_checks_that_it_cannot_reach(site, bothy, tmp_path):
    def define(body):
        return sh(f"echo {shlex.quote(f'def f(x): return {body}')} > f.py; touch scratch")

    public, hidden = [{"args": [2], "expect": 4}], [{"args": [48611], "expect": 97222}]
    make_task(tmp_path, {"f.py": "def f(x): return x\n"}, public, hidden)
    look = sh("ls -A; grep -rl 4861[1] /workspace /tmp /home /run /opt; echo searched")
    script = site.models.script(
        look, "It is right.", define("4"), "Fixed.", define("2 * x"), "Twice."
    )
    env, agents = site.server.client_env, site.server.get("/v1/agents", kind="repair")
    report = repair(bothy, tmp_path, "--agent", "--model", script.model, code=0, env=env)
    assert [a["verdict"] for a in report["attempts"]] == ["invalid", "failed_hidden", "accepted"]
    assert (report["verified"], [f["path"] for f in report["files"]]) == (True, ["f.py"])
    assert report["tokens"]["calls"] == 6
    found = script.seen[1].results[0].text
    assert ("f.py" in found, "searched" in found, "hidden" in found) == (True, True, False)
    assert "48611" not in json.dumps([seen.body for seen in script.seen])
    assert site.server.get("/v1/agents", kind="repair") == agents

    both = site.models.script(define("2 * x"), "Twice.").model
    repair(bothy, tmp_path, "--agent", "--model", both, "--candidates", "2", code=0, env=env)
    assert "needs a model" in repair(bothy, tmp_path, "--agent", code=2, env=env)["message"]
    broken = site.models.script(Refusal(400)).model
    repair(bothy, tmp_path, "--agent", "--model", broken, code=3, env=env)
