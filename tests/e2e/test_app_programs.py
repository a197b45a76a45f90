"""The errors of real programs, as an app's."""

import pytest

from apping import start_app, visit
from test_preview_programs import vite  # noqa: F401

pytestmark = pytest.mark.heavy


def errors_of(sandbox, name):
    errors = sandbox.server.get(f"{sandbox.path}/apps/{name}/errors")["errors"]
    return [(each["kind"], each["file"], each["line"], each["count"]) for each in errors]


def test_node_and_gcc(sandbox):
    sandbox.write("a.js", "function f() {\n  null.x\n}\nf()\n")
    sandbox.write("a.c", "int main(void)\n{\n    return x;\n}\n")
    start_app(sandbox, name="c", port=1, command="cc -fdiagnostics-color=always a.c", wait=False)
    assert start_app(sandbox, name="js", command="node a.js")["reason"] == "code_error"
    assert sandbox.server.get(f"{sandbox.path}/apps/c", wait="true")["reason"] == "code_error"
    assert errors_of(sandbox, "js") == [("node", "/workspace/a.js", 2, 4)]
    assert errors_of(sandbox, "c") == [("compiler", "a.c", 3, 4)]


def test_vite(server, sandbox, vite):  # noqa: F811
    assert sandbox.request("POST", "/hydrate", vite).status == 200
    sandbox.write("index.html", "<h1></h1>")
    sandbox.write("main.js", "\nimport './missing.js'\n")
    command = "FORCE_COLOR=1 node node_modules/vite/bin/vite.js --port $PORT"
    url = start_app(sandbox, command=command)["url"]
    for _ in range(2):
        assert visit(server, url, "/main.js").status == 500
    assert errors_of(sandbox, "web") == [("vite", "/workspace/main.js", 2, 2)]
