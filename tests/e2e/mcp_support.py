"""Speaks MCP by hand, for what the SDK would never send."""

import contextlib
import json
import subprocess

from harness import WAIT, check_sanitizers, events

HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "test", "version": "1"},
}
ACCEPT = {"Accept": "application/json, text/event-stream"}


def message(method, id=None, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params, **({"id": id} if id else {})}


def tool(name, id=1, /, **arguments):
    return message("tools/call", id, name=name, arguments=arguments)


def outcome(reply):
    """(failed, text)"""
    result = reply["result"]
    return result["isError"], "".join(block.get("text", "") for block in result["content"])


class Session:
    def __init__(self, server, query=""):
        self.server = server
        begun = server.request("POST", f"/mcp{query}", message("initialize", 1, **HELLO))
        assert begun.status == 200, begun
        self.headers = {**ACCEPT, "Mcp-Session-Id": begun.headers["Mcp-Session-Id"]}

    def post(self, body, **headers):
        return self.server.request("POST", "/mcp", body, headers={**self.headers, **headers})

    def replies(self, body):
        response = self.post(body)
        assert response.status == 200, response
        if response.headers["Content-Type"].startswith("text/event-stream"):
            return [payload for _, payload in events(response.body.splitlines())]
        return [response.json()]

    def call(self, name, /, **arguments):
        return outcome(self.replies(tool(name, **arguments))[-1])

    def close(self):
        return self.server.request("DELETE", "/mcp", headers=self.headers).status


class Stdio:
    def __init__(self, process):
        self.process = process

    def send(self, body):
        self.process.stdin.write((body if isinstance(body, str) else json.dumps(body)) + "\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, name, /, **arguments):
        self.send(tool(name, **arguments))
        return outcome(self.read())

    def sh(self, command):
        failed, text = self.call("exec", command=command)
        assert not failed, text
        return text


@contextlib.contextmanager
def stdio(bothy, *args, **options):
    """`bothy mcp`, initialised. Unless it was signalled, it must end well with no more to say."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with bothy.popen("mcp", *args, text=True, **pipes, **options) as process:
        try:
            client = Stdio(process)
            client.send(message("initialize", 1, **HELLO))
            assert "result" in json.loads(process.stdout.readline() or "{}"), process.stderr.read()
            yield client
            rest, client.errors = process.communicate(timeout=WAIT)
        finally:
            process.kill()
    check_sanitizers(client.errors)
    assert (rest, process.returncode > 0) == ("", False), client.errors
