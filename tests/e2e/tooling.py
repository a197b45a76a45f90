"""Calls the built-in tools and git's."""


class Tools:
    """`tools.grep(pattern="a")` gives the reply, and `tools.refused("grep", ...)` the error."""

    def __init__(self, sandbox, family="tools", runtime="builtin"):
        self.sandbox, self.family, self.runtime = sandbox, family, runtime

    def request(self, name, fields):
        return self.sandbox.request("POST", f"/{self.family}/{name}", fields)

    def __getattr__(self, name):
        def call(**fields):
            response = self.request(name, fields)
            assert response.status == 200, response
            reply = response.json()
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
