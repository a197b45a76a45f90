"""The search's probe in a project. src/repair/search/trace.h describes what it writes."""

import os

_LOG = os.open("/tmp/.bothy-trace", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
_write = os.write  # Tests may patch the module.
_seen: set[tuple[int, int]] = set()
_running = [0]


def _bothy_step(probe: int) -> None:
    if probe < 0:
        _running[0] = -probe
    elif (pair := (_running[0], probe)) not in _seen:
        _seen.add(pair)
        _write(_LOG, b"%d %d\n" % pair)
