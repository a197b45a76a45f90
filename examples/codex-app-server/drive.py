"""Starts `codex app-server` in a sandbox, and gives it tasks over a preview's WebSocket."""

import argparse
import itertools
import json
import os
import socket
import sys
import urllib.error
import urllib.request
from collections import deque
from typing import Any
from urllib.parse import urlsplit

from websockets.sync.client import connect
from websockets.sync.connection import Connection

PORT = 4500
START = 'mkdir ~/.codex && cat >~/.codex/config.toml && exec codex app-server --listen "$1"'
CONFIG = """\
model_provider = "bothy"
web_search = "disabled"
analytics.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.bothy = {{ name = "bothy", base_url = {url}, wire_api = "responses" }}
"""
SILENCE_S = 900


def api(method: str, path: str, body: Any = None) -> Any:
    request = urllib.request.Request(
        f"{os.environ['BOTHY_URL']}/v1{path}",
        None if body is None else json.dumps(body).encode(),
        {"Authorization": f"Bearer {os.environ['BOTHY_API_KEY']}"},
        method=method,
    )
    try:
        with urllib.request.urlopen(request) as response:
            return json.loads(response.read() or "null")
    except urllib.error.HTTPError as error:
        sys.exit(f"{method} {path}: {error.read().decode()}")


def start_codex(sandbox: str, service: str) -> str:
    """Returns the preview's URL. Whoever has it can run commands in the sandbox."""
    url = next(s["url"] for s in api("GET", "/services")["services"] if s["name"] == service)
    config = CONFIG.format(url=json.dumps(f"{url}/v1"))
    argv = ["sh", "-c", START, "sh", f"ws://127.0.0.1:{PORT}"]
    api("POST", f"{sandbox}/processes", {"id": "codex", "argv": argv, "stdin": config})
    ready = {"port": PORT, "path": "/readyz", "timeout_ms": 60000}
    api("POST", f"{sandbox}/processes/codex/wait", ready)
    return str(api("POST", f"{sandbox}/ports", {"port": PORT})["url"])


def open_preview(url: str) -> Connection:
    # Browsers take *.localhost for loopback, but the C library may not.
    parts = urlsplit(url)
    local = (parts.hostname or "").endswith(".localhost")
    sock = socket.create_connection(("localhost", parts.port or 80)) if local else None
    return connect(url.replace("http", "ws", 1), sock=sock, max_size=None)


class Codex:
    """JSON-RPC, with one message in each frame."""

    def __init__(self, line: Connection) -> None:
        self.line = line
        self.ids = itertools.count()
        self.early: deque[Any] = deque()  # what came while a call waited for its answer

    def receive(self) -> Any:
        return json.loads(self.line.recv(SILENCE_S))

    def call(self, method: str, **params: Any) -> Any:
        number = next(self.ids)
        self.line.send(json.dumps({"id": number, "method": method, "params": params}))
        while "method" in (message := self.receive()) or message.get("id") != number:
            self.early.append(message)
        if "error" in message:
            sys.exit(f"{method}: {message['error']['message']}")
        return message["result"]

    def start_thread(self, model: str) -> str:
        self.call("initialize", clientInfo={"name": "bothy-example", "version": "1"})
        self.line.send(json.dumps({"method": "initialized"}))
        # It is in a sandbox already, so it needs neither its own nor approvals.
        started = self.call(
            "thread/start",
            model=model,
            cwd="/workspace",
            approvalPolicy="never",
            sandbox="danger-full-access",
        )
        return str(started["thread"]["id"])

    def run_turn(self, thread: str, task: str) -> None:
        self.call("turn/start", threadId=thread, input=[{"type": "text", "text": task}])
        while True:
            match self.early.popleft() if self.early else self.receive():
                case {"method": "item/completed", "params": {"item": item}}:
                    if item["type"] == "commandExecution":
                        print(f"$ {item['command']}\n{item['aggregatedOutput'] or ''}", end="")
                    elif item["type"] == "agentMessage":
                        print(item["text"])
                case {"method": "turn/completed", "params": {"turn": turn}}:
                    if turn["status"] != "completed":
                        sys.exit((turn["error"] or {}).get("message", turn["status"]))
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--service", required=True, help="a service of the kind openai")
    parser.add_argument("--model", required=True)
    parser.add_argument("tasks", nargs="+", metavar="TASK", help="each is a turn of one thread")
    args = parser.parse_args()

    made = api("POST", "/sandbox", {"image": "coding-clis", "services": [args.service]})
    sandbox = f"/sandbox/{made['id']}"
    try:
        with open_preview(start_codex(sandbox, args.service)) as line:
            codex = Codex(line)
            thread = codex.start_thread(args.model)
            for task in args.tasks:
                codex.run_turn(thread, task)
    finally:
        api("DELETE", sandbox)


if __name__ == "__main__":
    main()
