"""A model answers a question by writing Python, which runs in a sandbox: ask.py QUESTION."""

import json
import os
import sys

from e2b_code_interpreter import Sandbox  # type: ignore[import-untyped]
from openai import OpenAI
from openai.types.responses import FunctionToolParam, ResponseInputParam

TURNS = 10
PYTHON: FunctionToolParam = {
    "type": "function",
    "name": "python",
    "description": "Run Python as a notebook cell. Variables last from call to call.",
    "parameters": {
        "type": "object",
        "properties": {"code": {"type": "string"}},
        "required": ["code"],
        "additionalProperties": False,
    },
    "strict": True,
}


def run(sandbox: Sandbox, code: str) -> str:
    done = sandbox.run_code(code)
    ending = f"{done.error.name}: {done.error.value}" if done.error else done.text or ""
    return "".join([*done.logs.stdout, *done.logs.stderr, ending])


def answer(sandbox: Sandbox, question: str) -> str:
    client = OpenAI()
    talk: ResponseInputParam = [{"role": "user", "content": question}]
    previous: str | None = None
    for _ in range(TURNS):
        reply = client.responses.create(
            model=os.environ["OPENAI_MODEL"],
            input=talk,
            tools=[PYTHON],
            previous_response_id=previous,
        )
        previous = reply.id
        talk = [
            {
                "type": "function_call_output",
                "call_id": item.call_id,
                "output": run(sandbox, json.loads(item.arguments)["code"]),
            }
            for item in reply.output
            if item.type == "function_call"
        ]
        if not talk:
            return reply.output_text
    raise SystemExit(f"the model gave no answer in {TURNS} turns")


if len(sys.argv) != 2:
    raise SystemExit(__doc__)
with Sandbox.create() as made:
    print(answer(made, sys.argv[1]))
