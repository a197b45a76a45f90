"""Gives one of bothy's own agents a task, and asks you before each command that it would run."""

import json
import os
import sys
from http.client import HTTPResponse
from urllib.request import Request, urlopen


def ask(method: str, path: str, body: object = None) -> HTTPResponse:
    request = Request(
        os.environ["BOTHY_URL"] + path,
        json.dumps(body).encode() if body else None,
        {"Authorization": "Bearer " + os.environ["BOTHY_API_KEY"]},
        method=method,
    )
    response: HTTPResponse = urlopen(request)
    return response


spec = {"model": os.environ.get("BOTHY_MODEL"), "tools": {"exec": {"policy": "ask"}}}
agent = "/v1/agents/" + json.load(ask("POST", "/v1/agents", {**spec, "message": sys.argv[1]}))["id"]
try:
    for line in ask("GET", agent + "/events"):
        field, _, value = line.decode().strip().partition(": ")
        if field == "event":
            event = value
        elif field == "data" and event == "approval_asked":
            call = json.loads(value)
            allow = input(f"Run {call['arguments']}? [y/N] ") == "y"
            ask("POST", f"{agent}/approvals/{call['call']}", {"allow": allow})
    outcome = json.load(ask("GET", agent))["last"]
finally:
    ask("DELETE", agent)
if outcome["status"] != "completed":
    sys.exit(f"{outcome['status']}: {outcome.get('error')}")
print(outcome["text"])
