"""A client for agents of every kind.

agent = create(server, model="openai/m")      # or start(server, "/v1/builds", ...)
outcome = agent.say("hello")                  # the data of the turn's `turn_ended`
agent.of_type("tool_result")                  # the data of each such event
"""

import json
from dataclasses import dataclass, field
from urllib.parse import urlencode

from harness import Sandbox, Server


@dataclass
class Event:
    number: int
    type: str
    data: dict


def numbered(lines):
    """Yields the Events of a stream."""
    fields = {}
    for line in lines:
        key, _, value = line.decode("ascii").rstrip("\n").partition(": ")
        fields[key] = value
        if line == b"\n" and "data" in fields:
            yield Event(int(fields["id"]), fields["event"], json.loads(fields["data"]))
            fields = {}


@dataclass
class Agent:
    """Good across restarts of its server. As a context manager, it is deleted at the end."""

    server: Server = field(repr=False)
    id: str
    made: dict = field(default_factory=dict, repr=False)  # the answer to its creation

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.server.process:
            assert self.request("DELETE", "").status in (204, 404)

    @property
    def path(self):
        return f"/v1/agents/{self.id}"

    @property
    def sandbox(self):
        return Sandbox(self.server, self.describe()["sandbox"])

    def request(self, method, route, body=None, **options):
        return self.server.request(method, self.path + route, body, **options)

    def post(self, route, /, **fields):
        """The JSON answer to a POST that has to succeed."""
        response = self.request("POST", route, fields)
        assert response.status in (200, 202), response
        return response.json()

    def describe(self):
        return self.server.get(self.path)

    def send(self, text, **fields):
        """Returns the number of the turn, without waiting for it."""
        return self.post("/messages", text=text, **fields)["turn"]

    def say(self, text, **fields):
        """Returns the turn's outcome."""
        return self.post("/messages", text=text, wait=True, **fields)

    def follow(self, **query):
        """Yields Events as they come, until the agent is idle. `query`: after, turn, follow."""
        with self.server.stream("GET", f"{self.path}/events?{urlencode(query)}") as response:
            assert response.status in (200, 204), response.read()
            yield from numbered(response)

    def events(self, **query):
        return list(self.follow(**query))

    def of_type(self, type, **query):
        return [event.data for event in self.follow(**query) if event.type == type]

    def until(self, type, where=lambda _: True, **query):
        """The first Event of that type whose data satisfies `where`, as soon as it comes."""
        seen = []
        for event in self.follow(**query):
            if event.type == type and where(event.data):
                return event
            seen.append(event)
        raise AssertionError(f"no such {type} among {seen}")

    def outcome(self, turn=None):
        """Waits for that turn's end, or else until the agent is idle and gives the last."""
        return self.of_type("turn_ended", **({"turn": turn} if turn else {}))[-1]

    def decide(self, call, allow=True, **fields):
        return self.post(f"/approvals/{call}", allow=allow, **fields)

    def diff(self):
        return self.server.get(f"{self.path}/diff")["diff"]

    def children(self):
        found = self.server.get("/v1/agents", parent=self.id)["agents"]
        return [Agent(self.server, child["id"], child) for child in reversed(found)]

    def stop(self):
        return self.post("/stop")

    def clear(self):
        return self.post("/clear")

    def rewind(self, event):
        return self.post("/rewind", event=event)

    def branch(self, event, **fields):
        return start(self.server, f"{self.path}/branch", event=event, **fields)

    def delete(self):
        response = self.request("DELETE", "")
        assert response.status == 204, response


def start(server, path, /, **fields):
    """Makes an agent through any route that does."""
    response = server.request("POST", path, fields)
    assert response.status in (200, 202), response
    return Agent(server, response.headers["Bothy-Agent"], response.json())


def create(server, /, **fields):
    return start(server, "/v1/agents", **fields)
