"""Serves api.py under /api/, and static/ everywhere else."""

import json
import mimetypes
import os
import re
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from api import ROUTES
from request import Request

BODY_MAX = 1 << 20
REPORTING = os.environ.get("REPORT_ERRORS") == "1"
REPORTER = b'<script src="/report-errors.js"></script>'
STATIC = Path("static").resolve()

Reply = tuple[int, str, bytes]


def as_json(status: int, value: object) -> Reply:
    return status, "application/json", json.dumps(value).encode()


def call_api(method: str, path: str, query: str, text: str) -> Reply:
    for route, handle in ROUTES.items():
        if match := re.fullmatch(re.sub(r":(\w+)", r"(?P<\1>[^/]+)", route), f"{method} {path}"):
            try:
                body = json.loads(text) if text else None
            except ValueError:
                return as_json(400, {"error": "the body is not JSON"})
            params = {name: unquote(value) for name, value in match.groupdict().items()}
            return as_json(*handle(Request(params, dict(parse_qsl(query)), body)))
    return as_json(404, {"error": "no such route"})


def serve_file(path: str) -> Reply:
    name = os.path.normpath("/" + unquote(path)).lstrip("/") if Path(path).suffix else "index.html"
    try:
        data = (STATIC / name).read_bytes()
    except (OSError, ValueError):
        return as_json(404, {"error": "no such file"})
    if REPORTING and name.endswith(".html"):
        data = re.sub(rb"(?i)(?=<script|</head>|\Z)", REPORTER, data, count=1)
    return 200, mimetypes.guess_type(name)[0] or "application/octet-stream", data


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> Reply:
        path, _, query = self.path.partition("?")
        size = int(self.headers["Content-Length"] or 0)
        if not 0 <= size <= BODY_MAX:
            return as_json(413, {"error": "the body is too large"})
        text = self.rfile.read(size).decode(errors="replace")

        if path.startswith("/api/"):
            return call_api(self.command, path, query, text)
        if REPORTING and path == "/report-errors.js":
            return 200, "text/javascript", Path("report-errors.js").read_bytes()
        if REPORTING and path == "/report-errors" and text:
            print("Browser error: " + text[:4000].replace("\n", "\n  ") + "\n", end="")
            return as_json(200, None)
        return serve_file(path)

    def do_GET(self) -> None:
        try:
            status, kind, body = self.answer()
        except Exception:
            print(traceback.format_exc(), end="")
            status, kind, body = as_json(500, {"error": "internal error"})
        self.send_response_only(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        """Only a visitor who has hung up comes to this."""


if __name__ == "__main__":
    Server(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Handler).serve_forever()
