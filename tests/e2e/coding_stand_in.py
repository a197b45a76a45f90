#!/usr/bin/python3 -IS
"""Stands in for claude, codex or opencode, by its name, so that a run can fail at will.

It speaks that program's lines and keeps conversations. The task is Python, with these functions.
"""

import json
import os
import re
import sys
import time

NAME = os.path.basename(sys.argv[0])
STORE = os.path.expanduser("~/.conversations")
RESUME = {"claude": "--resume", "codex": "resume", "opencode": "--session"}[NAME]
resumed = sys.argv[sys.argv.index(RESUME) + 1] if RESUME in sys.argv else None
digits = os.urandom(16).hex()
fresh = re.sub(r"(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-", digits)
conversation = resumed or (f"ses_{digits[:26]}" if NAME == "opencode" else fresh)


def emit(**lines):
    for line in lines[NAME]:
        session = {"sessionID": conversation} if NAME == "opencode" else {}
        print(json.dumps({**session, **line}), flush=True)


def begin(name):
    emit(
        claude=[{"type": "system", "subtype": "init", "session_id": name}],
        codex=[{"type": "thread.started", "thread_id": name}, {"type": "turn.started"}],
        opencode=[{"type": "step_start", "sessionID": name}],
    )


def block(role, **fields):
    return {"type": role, "message": {"content": [fields]}}


def say(text):
    emit(
        claude=[block("assistant", type="text", text=text)],
        codex=[{"type": "item.completed", "item": {"type": "agent_message", "text": text}}],
        opencode=[{"type": "text", "part": {"text": text}}],
    )


def sh(command):
    pipe = os.popen(f"exec 2>&1; {command}")
    output, call = pipe.read(), os.urandom(4).hex()
    code = (pipe.close() or 0) >> 8
    given = {"command": command}
    item = {"id": call, "type": "command_execution", **given}
    ended = {"aggregated_output": output, "exit_code": code}
    state = {"status": "completed", "input": given, "output": output, "metadata": {"exit": code}}
    emit(
        claude=[
            block("assistant", type="tool_use", id=call, name="Bash", input=given),
            block("user", type="tool_result", tool_use_id=call, content=output, is_error=code != 0),
        ],
        codex=[
            {"type": "item.started", "item": item},
            {
                "type": "item.completed",
                "item": {**item, **ended, "status": "failed" if code else "completed"},
            },
        ],
        opencode=[{"type": "tool_use", "part": {"callID": call, "tool": "bash", "state": state}}],
    )
    return output


def error(message):
    emit(
        claude=[{"type": "result", "subtype": "success", "is_error": True, "result": message}],
        codex=[{"type": "turn.failed", "error": {"message": message}}],
        opencode=[{"type": "error", "error": {"name": "APIError", "data": {"message": message}}}],
    )


def finish():
    emit(
        claude=[{"type": "result", "is_error": False, "terminal_reason": "completed"}],
        codex=[{"type": "turn.completed"}],
        opencode=[{"type": "step_finish", "part": {"reason": "stop"}}],
    )


def complain(text):
    print(text, file=sys.stderr, flush=True)


def hold(until=lambda: os.path.exists("/tmp/go")):
    say("holding")
    deadline = time.monotonic() + 300
    while not until() and time.monotonic() < deadline:
        time.sleep(0.02)


task = sys.stdin.read()
if resumed and not os.path.exists(f"{STORE}/{resumed}"):
    sys.exit(f"no conversation {resumed}")
os.makedirs(STORE, exist_ok=True)
with open(f"{STORE}/{conversation}", "a+") as file:
    file.seek(0)
    earlier = [json.loads(line) for line in file]
    print(json.dumps(task), file=file)
if "begin(" not in task:
    begin(conversation)
exec(task)
finish()
