"""E2B's control plane, through its Python SDKs."""


def test_create_and_kill(sdk):
    box = sdk.Sandbox.create()
    assert (box.is_running(), box.kill(), box.is_running(), box.kill()) == (
        True,
        True,
        False,
        False,
    )
