"""What happens before the baseline: set-up, its cache, and toolchains."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import imaging
import registries
from harness import Server, slow
from imaging import write_tree
from repairing import ScriptedModel, patch, repair

PYTEST = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
STAMP = "cat /proc/sys/kernel/random/uuid > stamp"
SHOW_STAMP = "echo stamp=$(cat stamp); false"
BACKEND = """
import zipfile

def build(directory, files):
    info, name = "calc-1.dist-info/", "calc-1-py3-none-any.whl"
    files[info + "METADATA"] = "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n"
    files[info + "WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[info + "RECORD"] = "".join(path + ",,\\n" for path in files)
    with zipfile.ZipFile(directory + "/" + name, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name

def build_wheel(directory, *_, **__):
    return build(directory, {"calc.py": open("src/calc.py").read()})

def build_editable(directory, *_, **__):
    return build(directory, {"calc.pth": "/workspace/src"})
"""
PYTHON_PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
    'backend-path = ["."]\n[project]\nname = "calc"\nversion = "1"\ndependencies = ["handy"]\n',
    "backend.py": BACKEND,
    "src/calc.py": "N = 1\n",
}


@pytest.fixture(scope="module")
def outside(seclusion):
    """The registries, by their usual names, and settings that trust them."""
    if not seclusion:
        pytest.skip("needs root")
    npm, pypi = registries.npm_registry(), registries.python_index(installed=PYTEST)
    with (
        seclusion.http(npm, "npm.setup.test", tls=True) as npm_server,
        seclusion.http(pypi, "pypi.org", port=443, tls=True),
    ):
        config = seclusion.dir / "setup.yaml"
        config.write_text(json.dumps({"network": {"authorities": [str(seclusion.authority)]}}))
        env = {"BOTHY_CONFIG": config}
        yield SimpleNamespace(env=env, npm=npm.seen, pypi=pypi.seen, npm_url=npm_server.url)


@pytest.fixture(scope="module")
def lasting():
    with contextlib.closing(Server()) as made:
        yield made.start()


def project(account, files=None, name="project"):
    return write_tree(account.home / name, {"a.c": "1\n", **(files or {})})


def stamp(bothy, directory, *flags, env=None, setup=STAMP):
    flags = ("--setup", setup, "--test", SHOW_STAMP, "--check", *flags)
    report = repair(bothy, directory, *flags, code=1, env=env)
    return re.search(r"stamp=([-0-9a-f]{36})", report["baseline"]["output"])[1]


def passes(bothy, directory, test, *flags, env=None):
    done = bothy("repair", directory, "--check", "--test", test, *flags, env=env)
    assert done.returncode == 0, done.stderr
    return done.stderr


def mend(bothy, directory, files, *flags, env=None):
    with ScriptedModel(patch(files)) as model:
        env = {**model.env, **(env or {})}
        return repair(bothy, directory, *flags, code=0, env=env, timeout=240)


@pytest.mark.parametrize("where", [pytest.param("private", marks=slow), "ordinary", "lasting"])
def test_a_set_up_is_reused_only_if_all_that_it_saw_is_the_same(where, request, lasting):
    bothy = request.getfixturevalue("ordinary_bothy" if where == "ordinary" else "bothy")
    env = lasting.client_env if where == "lasting" else None
    task = project(bothy, {"b.c": ""})
    with ThreadPoolExecutor() as pool:
        seen = set(pool.map(lambda _: stamp(bothy, task, env=env), range(2)))
    assert len(seen) == 1
    assert stamp(bothy, task, "--no-setup-cache", env=env) not in seen
    assert stamp(bothy, task, env=env) in seen
    assert stamp(bothy, task, env=env, setup=STAMP + " ") not in seen
    for change in (lambda: (task / "a.c").write_text("2\n"), (task / "b.c").unlink):
        change()
        fresh = stamp(bothy, task, env=env)
        assert fresh not in seen
        seen.add(fresh)


def test_a_damaged_cache_is_made_again_and_a_full_one_loses_its_oldest(bothy):
    task, env = project(bothy), {"XDG_CACHE_HOME": bothy.home / "xdg"}
    seen = [stamp(bothy, task, env=env)]
    (kept,) = bothy.home.glob("xdg/bothy/*/" + "?" * 64)
    for spoil in (lambda data: data[:-9], lambda data: data.replace(seen[-1].encode(), b"0" * 36)):
        kept.write_bytes(spoil(kept.read_bytes()))
        for number in range(40):
            (kept.parent / f"old{number}").touch()
        seen.append(stamp(bothy, task, env=env))
        assert len(list(kept.parent.iterdir())) == 32 + 1  # and the lock
    assert len(set(seen)) == 3
    assert stamp(bothy, task, env=env) == seen[-1]
    assert stamp(bothy, task, env={"XDG_CACHE_HOME": task / "a.c"}) not in seen


def test_a_lasting_cache_is_each_tenants_own_and_outlasts_collection_until_it_expires(
    bothy, lasting
):
    task = project(bothy, {"own": ""})
    first = stamp(bothy, task, env=lasting.client_env)
    assert stamp(bothy, task, env=lasting.tenant("other").client_env) != first
    assert bothy("gc", env=lasting.client_env).returncode == 0
    assert stamp(bothy, task, env=lasting.client_env) == first
    with lasting.catalog() as db:
        db.execute("UPDATE setups SET used_ms = 1")
        assert bothy("gc", env=lasting.client_env).returncode == 0
        assert db.execute("SELECT count(*) FROM checkpoints").fetchone() == (0,)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--setup", "seq 9000; echo why >&2; exit 7"], r"exit status 7(?s:.*)9000\n.*why\n"),
        (["--setup", "sleep 60", "--setup-timeout", "0.3"], r"limit of 0.3 s; --setup-timeout"),
    ],
)
def test_a_failure_exits_3_and_says_why(bothy, flags, said):
    done = bothy("repair", project(bothy), "--test", "true", *flags)
    assert done.returncode == 3
    assert re.search(said, done.stderr), done.stderr
    assert not list(bothy.home.glob(".cache/bothy/*/" + "?" * 64))


def test_only_the_set_up_has_the_network_and_root_and_it_sees_no_hidden_test(bothy, outside):
    task = project(bothy, {"hidden/test.sh": "true\n"})
    fetch = "curl -fsS https://pypi.org/simple/handy/"
    setup = f"{fetch} && sudo touch /opt/by-root && ! ls hidden/test.sh"
    test = f"test -e /opt/by-root && ! {fetch} && ! sudo true 2>/dev/null"
    passes(bothy, task, test, "--setup", setup, "--hidden-tests", "hidden/*", env=outside.env)


def test_an_images_root_sets_up_and_a_new_image_does_so_again(bothy, lasting):
    task, seen = project(bothy), set()
    for _ in range(2):
        imaging.imported(lasting, "small", imaging.tar(*imaging.busybox()))
        setup = f"touch /by-root && {STAMP}"
        seen.add(stamp(bothy, task, "--image", "small", setup=setup, env=lasting.client_env))
    assert len(seen) == 2
    passes(bothy, task, "touch new *", "--image", "small", env=lasting.client_env)


def test_make_rebuilds_what_a_candidate_changes(bothy):
    task = project(bothy, {"Makefile": "built: a.c\n\tcp a.c built\n"})
    flags = "--setup", "make", "--test", "make && grep 2 built"
    assert mend(bothy, task, {"a.c": "2\n"}, *flags)["status"] == "repaired"


@pytest.mark.parametrize(("test", "warned"), [("sh built", True), ("make -s && sh built", False)])
def test_tests_that_run_only_what_the_set_up_built_get_a_warning(bothy, test, warned):
    task = project(bothy, {"a.c": "exit 1\n", "Makefile": "built: a.c\n\tcp a.c built\n"})
    with ScriptedModel(patch({"a.c": "exit 3\n"})) as model:
        flags = "--setup", "make", "--test", test, "--attempts", 1
        done = bothy("repair", task, *flags, env=model.env)
    assert (done.returncode, done.stderr.count("run what the set-up built")) == (1, 2 * warned)


def test_an_empty_set_up_is_none(bothy):
    task = project(bothy, {"package-lock.json": "spoilt"})
    assert "set-up" not in passes(bothy, task, "true", "--setup", "")


@pytest.mark.heavy
@slow
def test_npm_ci_is_inferred_or_given_and_an_edit_repeats_only_the_build(bothy, outside):
    needs = {"dependencies": {"left-hand": "1.0.0"}}
    locked = {"version": "1.0.0", "resolved": f"{outside.npm_url}/left-hand/-/1.0.0.tgz"}
    lock = {"lockfileVersion": 3, "packages": {"": needs, "node_modules/left-hand": locked}}
    files = {"package.json": json.dumps(needs), "package-lock.json": json.dumps(lock)}
    task = project(bothy, {**files, "a.js": "require('left-hand')"})
    assert "replaces it): npm ci" in passes(bothy, task, "node a.js", env=outside.env)
    given = "--setup", "npm ci && cp a.js built.js"
    passes(bothy, task, "node built.js", *given, env=outside.env)
    outside.npm.clear()
    (task / "a.js").write_text("require('left-hand'); console.log('edited')")
    passes(bothy, task, "node built.js | grep edited", *given, env=outside.env)
    assert not outside.npm


@pytest.mark.heavy
def test_npm_is_inferred_and_an_edit_installs_nothing_but_a_new_manifest_does(bothy, outside):
    manifest = {"scripts": {"test": "node a.js"}, "dependencies": {"left-hand": "1.0.0"}}
    files = {".npmrc": f"registry={outside.npm_url}\n", "a.js": "require('left-hand')"}
    task = project(bothy, {**files, "package.json": json.dumps(manifest)})
    assert "(inferred; --setup replaces it): npm install" in passes(
        bothy, task, "npm test", env=outside.env
    )
    outside.npm.clear()
    (task / "a.js").write_text("require('left-hand'); require('./b')")
    (task / "b.js").touch()
    assert "cached" in passes(bothy, task, "node a.js", env=outside.env)
    assert not outside.npm
    manifest["dependencies"]["@acme/right-hand"] = "1.0.0"
    (task / "package.json").write_text(json.dumps(manifest))
    passes(bothy, task, "node -e 'require(\"@acme/right-hand\")'", env=outside.env)


@pytest.mark.heavy
@slow
def test_a_python_project_is_installed_as_editable_with_pytest(bothy, outside):
    test = "import calc, handy\ndef test_n():\n    assert calc.N == 2\n"
    task = project(bothy, {**PYTHON_PROJECT, "tests/test_calc.py": test})
    mend(bothy, task, {"src/calc.py": "N = 2\n"}, "--test", "pytest", env=outside.env)
    outside.pypi.clear()
    (task / "src/calc.py").write_text("N = 1 + 1\n")
    passes(bothy, task, "pytest", env=outside.env)
    assert not outside.pypi


@pytest.mark.heavy
def test_candidates_are_tested_and_not_the_copy_that_pip_made(bothy):
    flags = "--setup", "pip install --no-index .", "--test"
    test = "python3 -c 'import calc; assert calc.N == 2'"
    mend(bothy, project(bothy, PYTHON_PROJECT), {"src/calc.py": "N = 2\n"}, *flags, test)


@pytest.mark.parametrize("account", ["bothy", pytest.param("ordinary_bothy", marks=slow)])
def test_the_error_suggests_a_toolchain_and_sandboxes_see_only_that(account, request):
    bothy = request.getfixturevalue(account)
    task, kit = project(bothy), bothy.home / ".nvm/versions/node/v1"
    write_tree(kit, {"bin/tool": f"#!/bin/sh\ncat {kit}/lib/x", "lib/x": "x", "etc/npmrc": "key"})
    (kit / "bin/tool").chmod(0o755)
    (kit / "lib/x").chmod(0o666)
    env = {"PATH": f"{kit}/bin:/usr/bin:/bin"}
    message = repair(bothy, task, "--test", "tool", code=3, env=env)["message"]
    assert message.endswith(f"--toolchain {kit}")
    hidden = f"! grep -s key {kit}/etc/npmrc && test $(ls -A {bothy.home}) = .nvm"
    setup = f"tool && {hidden} && ! (echo y > {kit}/lib/x || sudo touch {kit}/y) && {STAMP}"
    first = stamp(bothy, task, "--toolchain", kit, setup=setup)
    assert stamp(bothy, task, "--toolchain", kit, setup=setup) == first
    (kit / "bin/tool").write_text("#!/bin/sh\n")
    assert stamp(bothy, task, "--toolchain", kit, setup=setup) != first
    passes(bothy, task, f"tool && {hidden}", "--toolchain", kit)


def test_toolchains_that_would_show_too_much_are_refused(bothy, lasting):
    task = project(bothy, name="work/project")
    for given, env, said in [
        (bothy.home, None, "much of your home"),
        (task.parent, None, "the task is in it"),
        (bothy.home / "tmp", None, "no program"),
        (bothy.home / "none", None, "No such file"),
        (bothy.home / "tmp", lasting.client_env, "needs a private server"),
    ]:
        report = repair(bothy, task, "--test", "true", "--toolchain", given, code=2, env=env)
        assert said in report["message"]
