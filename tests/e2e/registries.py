"""Private servers for world.http(): npm packages, Python packages, and git repositories.

Each function makes a handler class. With `authorization`, it answers 401 unless that header is just
so. Its `seen` lists (method, path, headers) for every request.
"""

import base64
import hashlib
import importlib.metadata
import io
import json
import os
import subprocess
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

from harness import ROOT

NPM_PACKAGES = ("left-hand", "@acme/right-hand")  # each exports its own name
PYTHON_PACKAGE = "handy"  # handy.NAME == "handy"


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    """Calls answer(), with the request's `body` read."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    authorization = None

    def log_message(self, *args):
        pass

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        self.body = self.read_body()
        self.seen.append((self.command, self.path, self.headers))
        if self.authorization and self.headers.get_all("Authorization") != [self.authorization]:
            self.reply(401, b"who are you?", {"WWW-Authenticate": 'Basic realm="private"'})
        else:
            self.answer()

    do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_GET


def handler(answer, authorization=None):
    return type("Made", (Handler,), {"answer": answer, "authorization": authorization, "seen": []})


def tarball(name):
    files = {
        "package.json": json.dumps({"name": name, "version": "1.0.0"}),
        "index.js": f"module.exports = {json.dumps(name)};",
    }
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


def installed_tarballs(names):
    """Of those in the repository's node_modules, and of all that they need."""
    modules, wanted, tarballs = (ROOT / "node_modules").resolve(), list(names), {}
    for name in wanted:
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w:gz", compresslevel=0, dereference=True) as archive:
            archive.add(modules / name, "package")
        tarballs[name] = out.getvalue()
        package = manifest(tarballs[name])
        needs = {**package.get("dependencies", {}), **package.get("optionalDependencies", {})}
        wanted += [each for each in needs if each not in wanted and (modules / each).exists()]
    return tarballs


def manifest(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return json.load(archive.extractfile("package/package.json"))


def npm_registry(authorization=None, installed=()):
    """Has NPM_PACKAGES and the `installed`. As in real ones, tarballs' addresses are absolute."""
    tarballs = {name: tarball(name) for name in NPM_PACKAGES} | installed_tarballs(installed)

    def answer(self):
        name, _, file = unquote(self.path)[1:].partition("/-/")
        if name not in tarballs:
            return self.reply(404, b"{}", {"Content-Type": "application/json"})
        if file:
            return self.reply(200, tarballs[name], {"Content-Type": "application/octet-stream"})
        package = manifest(tarballs[name])
        version = package["version"]
        digest = base64.b64encode(hashlib.sha512(tarballs[name]).digest()).decode()
        url = f"{self.server.url}/{name}/-/{version}.tgz"
        versions = {version: {**package, "dist": {"tarball": url, "integrity": f"sha512-{digest}"}}}
        about = {"name": name, "dist-tags": {"latest": version}, "versions": versions}
        return self.reply(200, json.dumps(about).encode(), {"Content-Type": "application/json"})

    return handler(answer, authorization)


def wheel(name):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": f"NAME = {name!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return out.getvalue()


def python_index(authorization=None, installed=()):
    """Has PYTHON_PACKAGE, and those named of the installed ones, under /simple/."""
    wheels = {name: repack(name) for name in installed}
    wheels[PYTHON_PACKAGE] = f"{PYTHON_PACKAGE}-1.0-py3-none-any.whl", wheel(PYTHON_PACKAGE)

    def answer(self):
        name = self.path.rstrip("/").rpartition("/")[2].partition("-")[0]
        file, data = wheels.get(name, (None, None))
        if self.path == f"/files/{file}":
            return self.reply(200, data, {"Content-Type": "application/octet-stream"})
        if not file or self.path != f"/simple/{name}/":
            return self.reply(404)
        link = f"{self.server.url}/files/{file}#sha256={hashlib.sha256(data).hexdigest()}"
        page = f'<!DOCTYPE html><a href="{link}">{file}</a>'
        return self.reply(200, page.encode(), {"Content-Type": "text/html"})

    return handler(answer, authorization)


def git(*args, **options):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
    done = subprocess.run(["git", *who, *args], check=True, capture_output=True, **options)
    return done.stdout.decode().strip()


def make_repository(root, name):
    """ROOT/NAME.git, whose branch main has a README that holds its name."""
    path = root / f"{name}.git"
    git("init", "--bare", "--initial-branch=main", path)
    blob = git("-C", path, "hash-object", "-w", "--stdin", input=name.encode())
    tree = git("-C", path, "mktree", input=f"100644 blob {blob}\tREADME\n".encode())
    git("-C", path, "branch", "main", git("-C", path, "commit-tree", "-m", "Begin", tree))
    return path


def git_host(root, authorization=None):
    """`git http-backend`, for fetches and pushes, over the repositories under `root`."""

    def answer(self):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": unquote(path),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        ran = subprocess.run(
            ["git", "http-backend"], input=self.body, env=env, capture_output=True, check=False
        )
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.reply(int(headers.pop("Status", "200")[:3]), body, headers)

    return handler(answer, authorization)


def repack(name):
    """A wheel of a package that this Python has installed: (file name, bytes)."""
    package, out = importlib.metadata.distribution(name), io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for path in package.files:
            if path.parts[0] != ".." and path.suffix != ".pyc":
                archive.writestr(str(path), path.read_binary())
    return f"{name}-{package.version}-py3-none-any.whl", out.getvalue()
