"""How the bundled page is built and served. test_workshop.py uses it."""

import gzip
import re
import shutil
import subprocess

import pytest

from harness import ROOT, WAIT


def get(server, path, **headers):
    return server.request("GET", path, key=None, headers=headers)


@pytest.mark.parametrize("path", ["/lab", "/lab/"])
def test_the_page_has_a_strict_policy_and_a_fresh_nonce(server, path):
    nonces = set()
    for response in (get(server, path), get(server, path)):
        assert (response.status, response.headers["Cache-Control"]) == (200, "no-store")
        nonce = re.search(r'nonce="(\w{26})"', response.body.decode())[1]
        policy = response.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';")
        assert f"'nonce-{nonce}'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        nonces.add(nonce)
    assert len(nonces) == 2


def test_assets_are_named_by_hash_and_cached(server):
    paths = re.findall(r'(?:src|href)="([^"]*)"', get(server, "/lab").body.decode())
    assert {path.rpartition(".")[2] for path in paths} == {"js", "css", "svg", "txt"}
    for path in paths:
        assert re.fullmatch(r"/lab/assets/\w+-\w{8}\.\w+", path)
        response = get(server, path)
        assert response.status == 200
        assert "immutable" in response.headers["Cache-Control"]


@pytest.mark.parametrize(
    ("accepted", "packed"),
    [("gzip, br", True), ("gzip;q=0.5", True), ("gzip, br;q=0", True), ("gzip;q=0", False)],
)
def test_the_script_is_compressed_for_those_who_ask(server, accepted, packed):
    path = re.search(r'src="([^"]*)"', get(server, "/lab").body.decode())[1]
    response = get(server, path, **{"Accept-Encoding": accepted})
    assert response.headers["Content-Encoding"] == ("gzip" if packed else None)
    assert (gzip.decompress(response.body) if packed else response.body) == get(server, path).body


@pytest.mark.parametrize("name", ["lab-00000000.js", "lab.html", "unbuilt.html", "..%2Flab.css"])
def test_nothing_else_is_an_asset(server, name):
    response = get(server, f"/lab/assets/{name}")
    assert response.status == 404
    assert "immutable" not in response.headers.get("Cache-Control", "")


def test_without_npm_the_build_goes_on_and_tries_again(tmp_path):
    shutil.copytree(ROOT / "web", tmp_path / "web", ignore=shutil.ignore_patterns("node_modules"))
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "npm").symlink_to("/bin/false")
    done = subprocess.run(
        ["web/bundle", "web.c", "web.d"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        capture_output=True,
        text=True,
        timeout=WAIT,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "need npm" in done.stderr
    assert re.findall(r'\{ "(.*?)"', (tmp_path / "web.c").read_text()) == ["unbuilt.html"]
    inputs = (tmp_path / "web.d").read_text().split()[1:]
    assert not all((tmp_path / name).exists() for name in inputs)  # so Ninja is never content
