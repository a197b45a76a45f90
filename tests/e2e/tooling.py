"""Calls the built-in tools and git's."""

import functools

import jsonschema


@functools.cache
def document(server):
    return server.get("/v1/openapi.json")


class Tools:
    """`tools.grep(pattern="a")` gives the reply, and `tools.refused("grep", ...)` the error."""

    def __init__(self, sandbox, family="tools", runtime="builtin"):
        self.sandbox, self.family, self.runtime = sandbox, family, runtime

    def request(self, name, fields):
        return self.sandbox.request("POST", f"/{self.family}/{name}", fields)

    def check(self, name, reply):
        """Holds a reply to the OpenAPI document."""
        whole = document(self.sandbox.server)
        entry = whole["paths"][f"/v1/sandbox/{{sandbox}}/{self.family}/{name}"]["post"]
        schema = entry["responses"]["200"]["content"]["application/json"]["schema"]
        sample = {k: v[:5] if isinstance(v, list) else v for k, v in reply.items()}
        strict = {**schema, "components": whole["components"], "unevaluatedProperties": False}
        jsonschema.Draft202012Validator(strict).validate(sample)

    def __getattr__(self, name):
        def call(**fields):
            response = self.request(name, fields)
            assert response.status == 200, response
            reply = response.json()
            self.check(name, reply)
            assert reply.pop("runtime") == self.runtime
            return reply

        return call

    def refused(self, name, status, code, /, **fields):
        """Returns the message."""
        response = self.request(name, fields)
        assert (response.status, response.json().get("code")) == (status, code), response
        return response.json()["error"]


def paths(reply):
    return [entry["path"] for entry in reply["entries"]]
