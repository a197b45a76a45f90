"""Edges of delegation, with a stand-in for the program. See limiting.py."""

import functools
from pathlib import Path

import agenting
import imaging
from limiting import Section
from scripted import call

edge = functools.partial(Section("Delegates"), costly=True)
STAND_IN = {
    "Dockerfile": b"FROM host\nCOPY --chmod=755 codex /opt/bin/\nENV PATH=/opt/bin:/usr/bin:/bin",
    "codex": Path(__file__).with_name("coding_stand_in.py").read_bytes(),
}


@functools.cache
def provide(at):
    built = at.request("POST", "/v1/images/coding-clis/build", imaging.tar_of(STAND_IN))
    assert b"event: image" in built.body, built


def delegated(at, task):
    provide(at)
    return agenting.start(at.user, "/v1/delegations", program="codex", task=task)


def told(at, name="child", task="pass"):
    """What an orchestrator hears."""
    provide(at)
    script = at.models.script(call("delegate", name=name, program="codex", task=task), "Done.")
    agenting.create(at.user, model=script.model, delegates={}, message="Go.", wait=True)
    return script.seen[-1].results[0].text


edge("The name that it gives a child", "40 bytes")(lambda at, n: "completed" in told(at, "c" * n))
edge("What it is told of a child", "8 KiB")(
    lambda at, n: "q" * n in told(at, task=f"say('q' * {n})")
)
edge("A program's output in a turn; one line of it", "16 MiB")(
    lambda at, n: delegated(at, f"print('x' * {n - 1})").outcome()["status"] == "completed"
)
edge("A text, a call's arguments or its result, in the trace", "32 KiB")(
    lambda at, n: "q" * n in delegated(at, f"say('q' * {n})").of_type("text")[0]["text"]
)
edge("Its stderr", "4 KiB")(
    lambda at, n: (
        "q" * n in delegated(at, f"sys.stderr.write('q' * {n})").outcome()["result"]["stderr"]
    )
)
