"""Corners of the store, seen through forks."""

from harness import Sandbox, needs_root


@needs_root
def test_emptying_usr_again_does_not_hide_it(server, sandbox):
    for script in ("sudo touch /usr/mine", "sudo rm /usr/mine"):
        listing = sandbox.sh(f"{script} && ls /usr").text
        forked = sandbox.request("POST", "/fork")
        assert forked.status == 200, forked
        sandbox = Sandbox(server, forked.json()["id"])
        server.sandboxes.add(sandbox.id)
        assert sandbox.sh("ls /usr").text == listing
