"""E2B's Python SDK, unmodified. It needs the variables that `bothy env` prints."""

from e2b import Sandbox

with Sandbox.create() as sandbox:
    sandbox.files.write("hello.py", "print(6 * 7)")
    print(sandbox.commands.run("python3 hello.py").stdout, end="")
