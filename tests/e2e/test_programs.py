"""Ordinary programs reach the network, with no setting but the address of a registry."""

import contextlib
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import apt_repository
import registries
from harness import SLOW, Server, needs_root
from imaging import write_tree
from world import OTHER_PUBLIC, PUBLIC

pytestmark = needs_root

PASSWORD, TOKEN = "apt-password-77c1", "Xk3vQ9dLm2Tz8wRb"
NAMES = {kind: f"{kind}.programs.test" for kind in ("apt", "git", "npm", "pypi")}
PAGE = f"https://{NAMES['apt']}/Packages"
COSTLY = () if SLOW else ("pip", "npm")  # tried on only some of the ways out
NPM, PYTHON = registries.NPM_PACKAGES[0], registries.PYTHON_PACKAGE


def scripts(urls):
    """What to run, and what it prints. pip has its own copy of requests."""
    fetch = f"fetch('{PAGE}').then(r => console.log(String(r.status)))"
    return {
        "curl": (f"curl -fsS {PAGE} | grep -c ^Package", "2"),
        "sudo curl": (f"sudo curl -fsS {PAGE} | grep -c ^Package", "2"),
        "wget": (f"wget -qO- {PAGE} | grep -c ^Package", "2"),
        "git": (f"git clone -q {urls.git}/demo.git && cat demo/README", "demo"),
        "python": (
            "python3 -c 'from urllib.request import urlopen; from pip._vendor import requests\n"
            f'print(urlopen("{PAGE}").status, requests.get("{PAGE}").status_code)\'',
            "200 200",
        ),
        "pip": (
            f"pip install -q -i {urls.pypi}/simple {PYTHON} && "
            f"python3 -c 'import {PYTHON}; print({PYTHON}.NAME)'",
            PYTHON,
        ),
        "node": (f'node -e "{fetch}"', "200"),
        "npm": (
            f"npm install -gs --registry {urls.npm} {NPM} && ls ~/.local/lib/node_modules",
            NPM,
        ),
        "apt": ("sudo apt-get -qq --error-on=any update && apt-cache pkgnames bothy | wc -l", "2"),
    }


def tunnel(self):
    """An upstream proxy."""
    name, _, port = self.path.partition(":")
    self.seen.append(name)
    with self.server.world.outside():
        far = socket.create_connection((PUBLIC, int(port)))
    with far, contextlib.suppress(OSError):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {far: self.connection, self.connection: far}
        while ready := select.select(list(other), [], [], 30)[0]:
            if not (data := ready[0].recv(65536)):
                break
            other[ready[0]].sendall(data)
    self.close_connection = True


@pytest.fixture(scope="module")
def outside(seclusion, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("p")
    files, key = apt_repository.build(scratch)
    registries.make_repository(scratch, "demo")

    def serve_apt(self):
        name = self.path.rpartition("/")[2]
        self.reply(200 if name in files else 404, files.get(name, b""))

    handlers = {
        "apt": registries.handler(serve_apt),
        "git": registries.git_host(scratch),
        "npm": registries.npm_registry(),
        "pypi": registries.python_index(),
    }
    with contextlib.ExitStack() as stack:
        urls = {
            kind: stack.enter_context(
                seclusion.http(handler, NAMES[kind], port=443 * (kind == "apt"), tls=True)
            ).url
            for kind, handler in handlers.items()
        }
        source = f"deb https://me:{PASSWORD}@{NAMES['apt']}/ ./"
        etc_apt = {
            "sources.list": f"# {PASSWORD}\n{source} # {PASSWORD}\n",
            "sources.list.d/off.sources": f"Enabled: no\nTypes: deb\nURIs: http://a:{PASSWORD}/@b/\n",
            "sources.list.d/token.list": f"deb http://a.test/{TOKEN}/deb ./\n"
            f"deb http://a.test/?{PASSWORD} ./",
            "sources.list.d/token.sources": f"Types: deb\nURIs: http://a.test/{TOKEN}\n\n"
            "Enabled: no\nTypes: deb\nURIs: http://kept.test/debian-security\n",
            "sources.list.d/old.list.save": PASSWORD,
            "auth.conf": PASSWORD,
            "auth.conf.d/a.conf": PASSWORD,
            "apt.conf.d/proxy": f'Acquire::https::Proxy "http://{PASSWORD}.test";',
            "trusted.gpg.d/programs.gpg": key,
        }
        yield SimpleNamespace(**urls, etc_apt=write_tree(scratch / "etc", etc_apt))


def start(world, outside, ordinary=False, **network):
    server = Server({"network": {"authorities": [str(world.authority)], **network}}, None, ordinary)
    server.prefix = () if ordinary else apt_repository.host_with(outside.etc_apt)
    return contextlib.closing(server.start())


@pytest.fixture(scope="module")
def server(seclusion, outside):
    with start(seclusion, outside) as own:
        yield own


def check(sandbox, outside, but=()):
    cases = {name: case for name, case in scripts(outside).items() if name not in but}
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda case: sandbox.sh(case[0]), cases.values())
    for (name, (_, wanted)), result in zip(cases.items(), results, strict=True):
        assert result.stdout.decode().strip() == wanted, (name, result)


def test_on_the_public_network(sandbox, outside):
    check(sandbox, outside)
    assert sandbox.sh("echo $PATH").text.endswith(":/home/user/.local/bin\n")
    assert sandbox.sh(f"sudo grep -r -e {PASSWORD} -e {TOKEN} /etc /var/lib/apt").code == 1
    assert sandbox.sh("cat /etc/apt/sources.list.d/token.*").text.startswith("Enabled: no\n")
    assert sandbox.sh("dpkg -S /usr/bin/dpkg").text == "dpkg: /usr/bin/dpkg\n"

    installed = sandbox.sh("sudo apt-get install -y bothy-hello >&2 && hail")
    assert installed.text == "hello from apt\n"
    assert b"warning" not in installed.stderr.lower()
    assert b"for libc-bin" in installed.stderr
    fork = sandbox.fork()
    assert fork.sh("sudo dpkg --remove bothy-hello").code == 0
    assert (fork.exec("bothy-hello").code, sandbox.exec("bothy-hello").code) == (127, 0)


def test_under_an_allow_list_through_the_servers_authority(server, outside):
    urls = (getattr(outside, kind) for kind in NAMES)
    rules = {url.removeprefix("https://"): {"headers": {"X-Rule": "on"}} for url in urls}
    check(server.create(network={"allow": ["*.programs.test"]}, header_rules=rules), outside)


def test_through_an_upstream_proxy(world, outside):
    handler = type("Proxy", (registries.Handler,), {"do_CONNECT": tunnel, "seen": []})
    with (
        world.http(handler, address=OTHER_PUBLIC) as proxy,
        start(world, outside, proxy=proxy.url) as server,
    ):
        proxy.world = world
        check(server.create(), outside, but=COSTLY)
    assert len(handler.seen) >= len(scripts(outside)) - len(COSTLY)


def test_on_an_ordinary_users_server(world, outside):
    with start(world, outside, ordinary=True) as server:
        check(server.create(), outside, but=("apt", "sudo curl", *COSTLY))
