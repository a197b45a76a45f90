"""Calls one Python function for the daemon, as src/repair/caller.h describes.

The module is loaded once. Each case runs in a fork, so nothing that it does reaches the next.
"""

from __future__ import annotations

import mmap
import os
import sys
import time

import calling

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from typing import Any, NoReturn
else:
    import _signal as signal  # `signal` itself imports `enum`, which takes milliseconds

ANSWERS, REQUESTS = 3, 4
RESULT_MAX = 2 * calling.TEXT_MAX


def answer(mark: str, text: bytes) -> None:
    data = b"\n%s %s\n" % (mark.encode(), text)
    while data:
        data = data[os.write(ANSWERS, data) :]


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:  # the program may have closed or replaced it
            continue


def run_child(function: Callable[..., Any], args: str, result: mmap.mmap) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.closerange(ANSWERS, REQUESTS + 1)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        pid = os.getpid()
        try:
            text = calling.call(function, calling.decode(args))
        except BaseException as error:
            text = "crashed " + calling.describe(error)
        if os.getpid() == pid:
            result.write(text.encode() + b"\n")
        flush()
    finally:
        os._exit(0)


def finish(pid: int, seconds: float) -> int | None:
    """Ends the child and its group. Returns its exit code, or None if it ran out of time."""
    deadline = time.monotonic() + seconds
    while not (ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        left = deadline - time.monotonic()
        if left <= 0:
            break
        signal.sigtimedwait([signal.SIGCHLD], left)
    for target in (-pid, pid):
        try:
            os.kill(target, signal.SIGKILL)
        except ProcessLookupError:  # it had not yet made its group
            continue
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code if ended else None


def run_case(function: Callable[..., Any], args: str, seconds: float) -> bytes:
    # Shared memory rather than a pipe, which the program could write to or hold open.
    with mmap.mmap(-1, RESULT_MAX) as result:
        pid = os.fork()
        if pid == 0:
            run_child(function, args, result)
        code = finish(pid, seconds)
        if code is None:
            return b"timed_out no result in %.2f s" % seconds
        if code == -signal.SIGKILL:
            return b"crashed killed, as happens when memory runs out"
        if code < 0:
            return b"crashed ended by signal %d" % -code
        end = result.find(b"\n", 0) if result[0] else -1
        return result[:end] if end > 0 else b"crashed exited with status %d" % code


def main() -> None:
    mark, path, name = sys.argv[1:]
    del sys.argv[1:], sys.path[0], sys.modules["calling"]  # the program has names of its own
    answer(mark, b"started")
    try:
        function = calling.load(path, name)
    except BaseException as error:
        flush()
        answer(mark, b"not_loaded " + calling.describe(error).encode())
        sys.exit(1)
    flush()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    answer(mark, b"ready")
    with open(REQUESTS, encoding="utf-8", newline="\n") as requests:
        for request in requests:
            mark, milliseconds, args = request.split(" ", 2)
            answer(mark, run_case(function, args, int(milliseconds) / 1000))


if __name__ == "__main__":
    main()
