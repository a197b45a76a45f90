"""Somebody who follows the manual: a shell, a server, a project, and the hosts that pages name.

Those hosts are stand-ins in the tests' world, which has no route out.
"""

import base64
import contextlib
import gzip
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import imaging
import manual
import registries
from harness import BUILD, ROOT, Server
from manual import Command, Shell
from provider import Provider, equip
from scripted import Scripted, call
from world import OTHER_PUBLIC, PUBLIC

EXAMPLE = ROOT / "examples/word-wrap"
FAULT, FIX = "< width", "<= width"
PROJECT = {
    ".gitignore": "/examples\n__pycache__\n",
    "Dockerfile": "FROM host\nCOPY README.md /workspace/\n",
    "Makefile": "test:\n\tpython3 -m unittest discover -s tests\n",
    "README.md": "A project.\n",
    "configure": "#!/bin/sh\ntouch configured\n",
    "tests/test_wrap.py": (EXAMPLE / "tests/test_wrap.py").read_text(),
    "wrap.py": (EXAMPLE / "wrap.py").read_text(),
}
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
SECRETS = ("GITHUB_TOKEN", "PYPI_TOKEN", "TICKETS_KEY", "DATASETS_ID")
LONG_RUNNING = ("bothy serve", "bothy port-forward")


def answer(seen):
    """A model that mends the project's fault, or else makes one small change in each turn."""
    if not seen.tools:
        edit = {"path": "wrap.py", "search": FAULT, "replace": FIX}
        return json.dumps({"summary": "Fill the line.", "edits": [edit]})
    return "Done." if seen.results else call("write", path="notes.txt", content=f"{seen.step}\n")


def settings_of(page):
    """The page's blocks of YAML, but for those of a repair's task and of Prometheus."""
    is_task = page.startswith("docs/repair") or page == "docs/lab.md"
    texts = [] if is_task else [block.text for block in manual.blocks(page, "yaml")]
    return [text for text in texts if not text.startswith("scrape_configs:")]


class Reader(contextlib.ExitStack):
    def __init__(self, world):
        super().__init__()
        self.world = world
        self.models = self.enter_context(Scripted())
        self.models.always(answer, name="*")
        self.server = Server({"network": {"authorities": [str(world.authority)]}}, self.models.env)
        self.server.env |= dict.fromkeys(SECRETS, "secret-0123456789")
        self.server.log_path.touch()  # a page may start the server itself
        self.callback(self.server.close)
        self.home = self.server.account.home
        self.project = imaging.write_tree(self.home / "project", PROJECT)
        self.env = {
            **self.server.env,
            "PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": self.home,
            "TMPDIR": self.server.account.tmp,
            "BOTHY_DATA_DIR": self.server.data_dir,
            "SSL_CERT_FILE": world.authority,
            "GIT_SSL_CAINFO": world.authority,
        }
        self.before = []  # commands
        self.addresses = [PUBLIC, OTHER_PUBLIC]
        (self.home / ".curlrc").write_text("fail-with-body\n")

    def configure(self, text):
        """Adds a page's settings, with files of its own for those in /etc/bothy."""
        for name in ("npm-token", "datasets"):
            (self.home / name).write_text("secret-0123456789\n")
        shutil.copy(self.world.authority, self.home / "corp-ca.pem")
        self.server.settings |= yaml.safe_load(text.replace("/etc/bothy", str(self.home)))

    def host(self, name, handler):
        served = self.world.http(handler, name, self.addresses.pop(), port=443, tls=True)
        made = self.enter_context(served)
        made.url = f"https://{name}"
        return made

    def follow(self, page):
        for prepare in NEEDS.get(page, ()):
            prepare(self)
        commands = [c for b in manual.blocks(page, "sh") if not b.excuse for c in b.commands]
        (self.project / "configure").chmod(0o755)
        if not any(command.text.startswith("bothy repair . ") for command in commands):
            (self.project / "wrap.py").write_text(PROJECT["wrap.py"].replace(FAULT, FIX))
        for args in (("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "Begin")):
            registries.git("-C", self.project, *args)
        registries.git("clone", "-q", "--bare", self.project, self.home / "git/acme/app.git")
        shutil.copytree(ROOT / "examples", self.project / "examples")

        scratch = self.home / "output"
        scratch.mkdir()
        shell = Shell(self.project, self.env, scratch)
        self.callback(shell.close)
        self.callback(shell.stop_jobs)
        if not any(command.text.startswith("bothy serve") for command in commands):
            self.server.start(8787)
            if page not in ("README.md", "docs/quickstart.md"):
                commands = [*taken_for_granted(), *map(Command, self.before), *commands]
        for command in commands:
            if command.text.startswith(LONG_RUNNING):
                shell.start(command)
            else:
                shell.run(command)


def taken_for_granted():
    """What the index says that examples have."""
    function = next(c for c in manual.blocks("docs/api.md", "sh")[0].commands if "api()" in c.text)
    return [*manual.blocks("docs/README.md", "sh")[0].commands, function]


def settings(page):
    return lambda reader: reader.configure(settings_of(f"docs/{page}.md")[0])


def default_model(reader):
    reader.server.env["BOTHY_MODEL"] = "openai/scripted"


def git_host(reader):
    reader.host("github.com", registries.git_host(reader.home / "git"))


def npm_registry(reader):
    reader.host("npm.example.com", registries.npm_registry())


def python_index(reader):
    reader.host("pypi.org", registries.python_index(installed=["idna"]))


def provider(reader):
    equip(reader.host("api.anthropic.com", Provider))


def sketch(reader):
    (reader.project / "sketch.png").write_bytes(PICTURE)


def images(reader):
    """A root's tarball, and a mirror that has one image under every name."""
    root = imaging.tar(*imaging.busybox())
    files = imaging.oci_files([root])
    manifest = json.loads(files["index.json"])["manifests"][0]["digest"]

    def answer(self):
        wanted = manifest if "/manifests/" in self.path else self.path.rpartition("/")[2]
        body = files.get("blobs/" + wanted.replace(":", "/"), b"")
        self.reply(200, body, {"Content-Type": imaging.MANIFEST_TYPE})

    reader.host("images.example.test", registries.handler(answer))
    mirror = '[[registry]]\nprefix = "docker.io"\nlocation = "images.example.test"\n'
    imaging.write_tree(reader.home, {".config/containers/registries.conf": mirror})
    (reader.project / "alpine-minirootfs.tar.gz").write_bytes(gzip.compress(root, 1))


def bucket(reader):
    """It has one object. test_mounts.py has a real one."""
    listing = (
        b'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
        b"<Prefix>2024/</Prefix><IsTruncated>false</IsTruncated>"
        b"<Contents><Key>2024/beach.jpg</Key><Size>0</Size></Contents></ListBucketResult>"
    )

    def answer(self):
        if "?" in self.path:
            return self.reply(200, listing)
        return self.reply(200 if self.path == "/photos/2024/beach.jpg" else 404)

    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs /dev/fuse")
    reader.host("s3.eu-west-1.amazonaws.com", registries.handler(answer))
    reader.env |= {"AWS_ACCESS_KEY_ID": "id-0123", "AWS_SECRET_ACCESS_KEY": "secret-0123456789"}


def coding_programs(reader):
    """Stand-ins, which do the same whatever the task. test_delegate_real.py has the real ones."""
    program = Path(__file__).with_name("coding_stand_in.py").read_text()
    files = {
        "Dockerfile": "FROM host\nCOPY --chmod=755 codex /opt/bin/\nENV PATH=/opt/bin:$PATH\n",
        "codex": program.replace("exec(task)", 'sh("echo done >> notes.txt")'),
    }
    imaging.write_tree(reader.home / "programs", files)
    reader.before.append("bothy image build coding-clis ~/programs")


def mcp_session(reader):
    """What an MCP client would have done meanwhile: one edit of the project's copy."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a"}}
    edit = {"name": "write", "arguments": {"path": "notes.txt", "content": "hello\n"}}
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", edit)])
    ]
    (reader.home / "calls").write_text("\n".join(lines) + "\n")
    reader.before.append("bothy mcp --dir . < ~/calls")


NEEDS = {
    "docs/agents.md": [git_host],
    "docs/build.md": [default_model, sketch],
    "docs/credentials.md": [settings("credentials"), git_host, npm_registry],
    "docs/delegate.md": [settings("models"), git_host, coding_programs],
    "docs/images.md": [images],
    "docs/improve.md": [default_model, settings("credentials"), git_host],
    "docs/mcp.md": [mcp_session],
    "docs/models.md": [settings("models"), provider],
    "docs/mounts.md": [bucket],
    "docs/network.md": [python_index],
    "docs/repair-setup.md": [default_model],
    "docs/repair-tasks.md": [default_model, git_host],
}
