"""How a task gets in: repositories, URLs, flags, uploads, and the command oracle."""

import io
import json
import os
import subprocess
import tarfile
from urllib.parse import quote

import pytest

from repairing import ScriptedModel, example, lines, patch, repair

LIST = "find . ! -type d -printf '<%y %m %P %l>\\n'; false"
PROGRAM = {"lib.sh": "x=1\n", "check.sh": ". ./lib.sh; [ $x = 2 ]\n"}


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return root


def git(root, *args):
    settings = ["user.name=a", "user.email=a@example.com", "protocol.file.allow=always"]
    command = ["git", "-C", root, *(word for s in settings for word in ("-c", s)), *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(root, files):
    git(write(root, files), "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Change")
    return root


@pytest.fixture
def run(bothy, server):
    return lambda *args, code: repair(bothy, *args, code=code, env=server.client_env)


@pytest.fixture
def arrived(run):
    """The sandbox's files, as {path: (type, mode, target)}."""

    def listing(where, *flags):
        output = run(where, "--check", "--test", LIST, *flags, code=1)["baseline"]["output"]
        rows = [row.split(">")[0].split(" ") for row in output.split("<")[1:]]
        return {" ".join(row[2:-1]): (row[0], row[1], row[-1]) for row in rows}

    return listing


def test_a_repository_arrives_as_it_is(arrived, tmp_path):
    inner = commit(tmp_path / "inner", {"in.c": "", ".gitignore": "*.tmp\n"})
    names = ["a.c", "gone.c", "forced.o", "moved/x.c", "run"]
    repo = commit(tmp_path / "repo", dict.fromkeys(names, ""))
    git(repo, "submodule", "add", "-q", inner, "sub")
    git(repo, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    odd = ["new.c", "-a b\n'é\".c", "n" * 200 + "/" + "m" * 200, "sub/new.c"]
    left_out = ["a.o", "sub/a.tmp", "env/pyvenv.cfg", "env/bin/x", "__pycache__/a.pyc", ".hg/x"]
    write(repo, {**dict.fromkeys(odd + left_out, ""), ".gitignore": "*.o\n", "caf\udce9": ""})
    (repo / "gone.c").unlink()
    (repo / "moved").rename(repo / "there")
    (repo / "moved").symlink_to("there")
    (repo / "out").symlink_to(inner)
    (repo / "run").chmod(0o700)
    os.mkfifo(repo / "fifo")
    files = arrived(repo)
    assert set(files) == {
        *odd,
        *("a.c", "forced.o", "there/x.c", "moved", "out", "run", "caf\ufffd", "sub/in.c"),
        *(".gitignore", ".gitmodules", "sub/.gitignore"),
    }
    assert (files["moved"], files["out"][2]) == (("l", "777", "there"), str(inner))
    assert (files["run"][1], files["a.c"][1]) == ("755", "644")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("above", [None, "*.log\n", "*\n"])
def test_ignored_files_stay_wherever_the_directory_is(arrived, tmp_path, above):
    if above:
        git(write(tmp_path, {".gitignore": above}), "init", "-q")
    files = {"a.c": "", "b.log": "", "out/a.c": "", ".gitignore": "/out\n"}
    found = set(arrived(write(tmp_path / "part", files))) - {".gitignore"}
    assert found == ({"a.c"} if above == "*.log\n" else {"a.c", "b.log"})


def test_a_url_is_fetched_at_its_ref(arrived, run, tmp_path):
    repo = commit(tmp_path / "repo", {"old.c": ""})
    git(repo, "tag", "v1")
    first, url = git(repo, "rev-parse", "HEAD"), f"file://{repo}"
    git(repo, "submodule", "add", "-q", commit(tmp_path / "inner", {"in.c": ""}), "sub")
    write(commit(repo, {"new.c": ""}), {"uncommitted.c": ""})
    assert set(arrived(url)) == {"old.c", "new.c", "sub/in.c", ".gitmodules"}
    for where in ([f"{url}#v1"], [url, "--ref", first], [url, "--ref", first[:8]]):
        assert set(arrived(*where)) == {"old.c"}
    for where, message in (
        ([f"{url}#nothing"], "couldn't find remote ref"),
        ([f"{url}-nothing"], "git failed"),
        ([url, "--ref=--upload-pack=x"], "is not a branch"),
        ([url, "--apply"], "needs a directory"),
        ([f"ext::touch {tmp_path}/ran"], "not allowed"),
    ):
        assert message in run(*where, "--test", "false", code=2)["message"]
    assert not (tmp_path / "ran").exists()


def test_a_broken_repository_is_an_error(run, tmp_path):
    (commit(tmp_path, PROGRAM) / ".git/index").write_text("damaged")
    assert "git failed" in run(tmp_path, "--test", "true", code=2)["message"]


def test_the_diff_and_apply_agree_in_a_subdirectory(bothy, tmp_path):
    name = 'a "b" é.sh'
    part = commit(tmp_path, {f"part/{name}": "x=0\n", "part/check.sh": ""}) / "part"
    write(part, {name: "x=1\n", "check.sh": ". ./a*.sh; [ $x = 2 ]\n"})
    with ScriptedModel(patch({name: "x=2\n"})) as model:
        flags = ["--test", "sh check.sh", "--instructions", "Be brief.", "--apply"]
        done = bothy("repair", part, *flags, env=model.env)
    assert (done.returncode, (part / name).read_text()) == (0, "x=2\n"), done.stderr
    assert "Be brief." in model.prompts[0]
    subprocess.run(["git", "apply", "-R"], cwd=part, input=done.stdout, text=True, check=True)
    assert (part / name).read_text() == "x=1\n"


def test_hidden_tests_and_their_copies_are_withheld(arrived, tmp_path):
    secret = "def test():\n    assert answer() == 42\n"
    files = {"a.py": "", ".gitignore": "h\n", "h/test_a.py": secret, "h/open.py": "#", "b.py": "1"}
    files |= {"copy.txt": secret.replace("    ", "\t"), "t.py": "2", "t.py~": "3"}
    files["repair.yaml"] = "test: 'true'\nhidden_tests: [h, t.py, '!h/open.py']\n"
    assert set(arrived(commit(tmp_path, files))) == {"a.py", "b.py", "h/open.py", ".gitignore"}
    assert "t.py" in arrived(tmp_path, "--hidden-tests", "h/*.py")


PROTECTED = """tests/a.py test_a.py src/a_test.go src/a.test.ts src/test/java/A.java ATest.java
    a_spec.rb conftest.py pytest.ini pyproject.toml package.json jest.config.js Makefile go.sum
    .github/workflows/ci.yml Cargo.lock __snapshots__/a.snap fixtures/a.js sitecustomize.py
    verify.sh tools/go.py tools/mod.py main.c scripted.js want.txt""".split()  # noqa: SIM905
OPEN = ["lib.c", "src/contest.py", "src/latest.js", "src/gen/a.py", "src/a.json"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ([], OPEN[:4]),
        (["**"], OPEN),
        (["!src/gen", "conftest.py"], [*OPEN[:3], "conftest.py"]),
        (["src/**/*.py", "*.c", "!**/contest.py"], ["src/gen/a.py", "lib.c"]),
    ],
)
def test_what_is_patchable(bothy, tmp_path, patterns, expected):
    files = dict.fromkeys(PROTECTED + OPEN, "")
    files |= {"main.c": "int main()", "package.json": '{"scripts": {"test": "node scripted"}}'}
    named = "sh ./verify.sh; cc main.c lib.c; npm test <want.txt; cd tools; python3 go.py -m mod"
    flags = ["--setup", "true", "--test", f"exit 1; {named}"]
    flags += [word for pattern in patterns for word in ("--patchable", pattern)]
    write(tmp_path, files)
    with ScriptedModel(patch(dict.fromkeys(expected, "1"))) as model:
        report = repair(bothy, tmp_path, *flags, "--attempts", 1, code=1, env=model.env)
    assert report["attempts"][0]["verdict"] == "failed_public", report["attempts"][0]["reason"]
    # And there is no other.
    taken_away = [word for path in expected for word in ("--patchable", f"!{path}")]
    message = repair(bothy, tmp_path, *flags, *taken_away, "--check", code=2)["message"]
    assert "must name at least one file" in message


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        (None, [], "give --test"),
        (None, ["--test", " "], '--test: "test" is empty'),
        (None, ["--test", "cat lib.sh check.sh"], "no file is patchable"),
        (None, ["--test", "x", "--patchable", "*.c"], "--patchable: no file matches *.c"),
        (None, ["--test", "sh check.sh", "--patchable", "ch*"], "must be named in full"),
        (None, ["--test", "x", "--patchable", "link"], "name its target, lib.sh"),
        (None, ["--test", "x", "--hidden-tests", "link"], "would not be hidden"),
        (None, ["--test", "x", "--hidden-tests", "../x"], "must be a path inside"),
        (None, ["--test", "x", "--run-timeout", "5m"], "--run-timeout takes seconds"),
        (None, ["--test", "x", "--candidates", "1.5"], "--candidates takes a number"),
        (None, ["--test", "x", "--ref", "main"], "--ref needs a URL"),
        ("test: x\ncommand: y", [], 'repair.yaml:2: "command" does not go with "test"'),
        ("test: x\nhidden: lib.sh", [], '"hidden" does not go with "test"'),
        ("test: x\nhidden_tests:", [], "repair.yaml:2: hidden_tests names no file"),
        ("test: x\nhidden_tests: [lib.sh]\npatchable: lib.sh", [], "no patch may change"),
        ("test: x\npatchable:\n- '*.sh'\n- !lib.sh", [], "needs quotes"),
        ("test: x\npatchable:\n- *.sh", [], "needs quotes"),
        ("test: [x]", [], "repair.yaml:1: test must be"),
        ("test: x\nrun_timeout_s: 0", [], "repair.yaml:2: run_timeout_s must be"),
        ("# nothing", [], '"test", "command" or "function" is missing'),
    ],
)
def test_bad_tasks_are_named(run, tmp_path, task, flags, message):
    write(tmp_path, {**PROGRAM, **({"repair.yaml": task} if task else {})})
    (tmp_path / "link").symlink_to("lib.sh")
    assert message in run(tmp_path, *flags, code=2)["message"]


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"package.json": '{"scripts": {"test": "x"}}'}, "npm test"),
        ({"package.json": '"test": "no test specified"', "a.mjs": "node:test"}, "node --test"),
        ({"Makefile": "check: all\n"}, "make check"),
        ({"tests/test_a.py": ""}, "python3 -m pytest"),
        ({"a.c": ""}, None),
    ],
)
def test_init_fits_the_directory_and_never_overwrites(bothy, tmp_path, files, test):
    assert bothy("repair", write(tmp_path, files), "--init").returncode == 0
    text = (tmp_path / "repair.yaml").read_text()
    live = [line for line in text.splitlines() if line and line[0] != "#"]
    assert live == ([f'test: "{test}"'] if test else [])
    assert bothy("repair", tmp_path, "--init", "--test", "other").returncode == 2
    assert (tmp_path / "repair.yaml").read_text() == text


def test_what_init_writes_runs(bothy, run, tmp_path):
    flags = ["--test", 'sh "check.sh" # a: b', "--patchable", "*.sh", "--run-timeout", "99.5"]
    assert bothy("repair", write(tmp_path, PROGRAM), "--init", *flags).returncode == 0
    assert run(tmp_path, "--check", code=1)["status"] == "failing"


def command_task(root, command, cases, **more):
    task = {"contract": "As the cases say.", "command": command, "public": "cases.jsonl", **more}
    return write(root, {"a.c": "", "cases.jsonl": lines(cases), "repair.yaml": json.dumps(task)})


def test_how_runs_compare(run, tmp_path):
    cases = [
        ("touch /tmp/x x; echo a; echo noise >&2", {"stdout": "a"}, None),
        ("ls /tmp/x x; cat built; ls", {"stdout": "once\na.c\nbuilt\n\n"}, None),
        ("echo a; exit 3", {"stdout": "a", "exit": 3}, None),
        ("printf 'a\\0b'", {"stdout": "a\0b"}, None),
        ("echo 'a '", {"stdout": "a"}, "returned"),
        ("echo 1.0", {"stdout": "1"}, "returned"),
        ("echo a; exit 3", {"stdout": "a"}, "returned"),
        ("echo a; kill -9 $$", {"stdout": "a"}, "crashed"),
        ("printf '\\377'", {"stdout": "\ufffd"}, "unreadable"),
        ("yes", {"stdout": "y"}, "unreadable"),
        ("echo a; sleep 60", {"stdout": "a"}, "timed_out"),
    ]
    checks = [{"stdin": script, **want} for script, want, _ in cases]
    command_task(tmp_path, "sh", checks, build="echo once >> built", evaluation_timeout_s=3)
    baseline = run(tmp_path, "--check", code=1)["baseline"]
    expected = {line: case[2] for line, case in enumerate(cases, 1) if case[2]}
    assert {f["line"]: f["outcome"] for f in baseline["failures"]} == expected
    assert "noise" in baseline["output"]


@pytest.mark.parametrize(
    ("command", "more", "case", "code", "message"),
    [
        ("cat", {"build": "echo oops; false"}, {"stdout": ""}, 1, "build failed (status 1): oops"),
        ("cat", {"build": "no-such-cc"}, {"stdout": ""}, 3, "no-such-cc"),
        ("no-such-tool", {}, {"stdout": ""}, 3, "no-such-tool"),
        ("cat", {}, {"stdout": 3}, 2, "cases.jsonl:1: "),
        ("cat", {}, {"stdout": "", "exit": "1"}, 2, "must be a number"),
        ("cat", {}, {"input": "", "stdout": ""}, 2, "unknown key"),
    ],
)
def test_commands_that_cannot_run(run, tmp_path, command, more, case, code, message):
    command_task(tmp_path, command, [case], **more)
    assert message in json.dumps(run(tmp_path, "--check", code=code))


def test_a_hidden_input_cannot_leave_in_an_error(run, tmp_path):
    command_task(tmp_path, "grep . >&2 && exit 127; true", [{"stdout": ""}], hidden="h.jsonl")
    write(tmp_path, {"h.jsonl": lines([{"stdin": "secret", "stdout": ""}])})
    assert "secret" not in json.dumps(run(tmp_path, "--check", code=3))


@pytest.mark.parametrize(
    ("name", "path", "old", "new"),
    [
        ("word-wrap", "wrap.py", "< width", "<= width"),
        ("median", "median.c", "- numbers", "+ numbers"),
    ],
)
def test_the_examples_are_repaired(bothy, tmp_path, name, path, old, new):
    task = example(name, tmp_path)
    with ScriptedModel(patch({path: (task / path).read_text().replace(old, new)})) as model:
        assert repair(bothy, task, code=0, env=model.env)["verified"]
    assert not any(secret in model.prompts[0] for secret in ("0.375", "mountainside"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip().encode("utf-16"),
        lambda text: (f"[{','.join(text.splitlines())}]" if text[0] == "{" else text).encode(),
    ],
)
def test_files_as_people_save_them(run, tmp_path, save):
    cases = [{"stdin": "é\nb\n", "stdout": "é\nb\n"}, {"stdin": "a", "stdout": "b"}]
    task = "contract: x\ncommand: |\n  true\n  cat\npublic: cases.jsonl\n"
    command_task(tmp_path, "", cases)
    for path, text in {"repair.yaml": task, "cases.jsonl": lines(cases)}.items():
        (tmp_path / path).write_bytes(save(text))
    assert run(tmp_path, "--check", code=1)["public"] == {"passed": 1, "total": 2}


def tar_of(*members):
    """Each is a name, and bytes or the fields of its header."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            for key, value in (content if isinstance(content, dict) else {}).items():
                setattr(info, key, value)
            info.size = len(content) if isinstance(content, bytes) else 0
            tar.addfile(info, io.BytesIO(content) if info.size else None)
    return data.getvalue()


def upload(server, body):
    options = quote(json.dumps({"test": "test -f é.?", "check": True}))
    headers = {"Content-Type": "application/x-tar"}
    return server.request("POST", f"/v1/repairs?options={options}", body=body, headers=headers)


def test_tar_uploads(start_server):
    server = start_server(settings={"repair": {"max_memory_mb": 1}})
    good = ("./é.c", b"x" * 600_000)
    link = ("d", {"type": tarfile.SYMTYPE, "linkname": "/tmp"})
    for body, status, message in (
        (tar_of(good, ("b.c", good[1])), 413, "repair.max_memory_mb"),
        (tar_of(("a.c", b"x"))[:1024], 400, "ends early"),
        (tar_of(good)[:5000], 400, "not a whole"),
        (b"not a tar" * 200, 400, "not a whole"),
        (tar_of(("../a.c", b"x")), 400, "not a relative path"),
        (tar_of(("a.c", b"x"), ("./a.c", b"y")), 400, "given twice"),
        (tar_of(link, ("d/a.c", b"x")), 400, "no directory"),
        (tar_of(("h", {"type": tarfile.LNKTYPE, "linkname": "a"})), 400, "hard link"),
        *[(tar_of(("sub", {"type": tarfile.DIRTYPE}), good, link), 200, "passing")] * 2,
    ):
        response = upload(server, body)
        assert (response.status, message.encode() in response.body) == (status, True), response
