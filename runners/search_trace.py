"""The search's probe in a project. src/repair/search/trace.h describes what it writes."""

import os

_LOG = os.open("/tmp/.bothy-trace", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
_write = os.write  # Tests may patch the module.
_seen: dict[int, set[int]] = {0: set()}
_test = 0
_current = _seen[0]


def _bothy_step(probe: int) -> None:
    global _test, _current
    if probe < 0:
        _test = -probe
        _current = _seen.setdefault(_test, set())
    elif probe not in _current:
        _current.add(probe)
        _write(_LOG, b"%d %d\n" % (_test, probe))
