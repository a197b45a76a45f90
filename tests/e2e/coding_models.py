"""Scripted models for the real coding programs, in the Messages and Responses protocols.

Told to "append WORD", the model has the program's shell add that word to notes.txt, and then says
"Noted:" and every word that it has been told of in the conversation.
"""

import json
import re

from chatgpt import ChatGPT
from provider import Provider, Seen, messages, openai_usage

USED = [7, 5, 3, 2]


def plan(body):
    """(call's id, command, None), or (None, None, text)."""
    whole = json.dumps(body)
    words = list(dict.fromkeys(re.findall(r"append (zz\w+)", whole)))
    call = f"call_{words[-1]}"
    if call in whole:
        return None, None, f"Noted: {' '.join(words)}"
    return call, f"echo {words[-1]} >>notes.txt; env", None


def shell_of(body):
    names = [tool.get("name") for tool in body.get("tools", [])]
    return next((name for name in ("Bash", "bash") if name in names), "exec_command")


def arguments(body, command):
    return json.dumps({"cmd" if shell_of(body) == "exec_command" else "command": command})


def messages_events(body):
    call, command, text = plan(body)
    events = messages(text, USED, body)[1]
    events[0]["message"]["id"] = f"msg_{len(body['messages'])}"
    if call:
        block = {"type": "tool_use", "id": call, "name": shell_of(body), "input": {}}
        events[1]["content_block"] = block
        events[2]["delta"] = {"type": "input_json_delta", "partial_json": arguments(body, command)}
        events[4]["delta"] = {"stop_reason": "tool_use"}
    return events


def responses_events(body):
    call, command, text = plan(body)
    item = {"id": f"item_{len(body['input'])}", "status": "completed"}
    if call:
        item |= {"type": "function_call", "call_id": call, "name": shell_of(body)}
        item["arguments"] = arguments(body, command)
    else:
        item |= {"type": "message", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": text}]
    delta = {"type": "response.output_text.delta", "item_id": item["id"], "delta": text}
    usage = {**openai_usage(USED, "input_tokens", "output_tokens"), "total_tokens": sum(USED)}
    return [
        {"type": "response.created", "response": {"id": "resp_1", "created_at": 1, "model": "m"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *([] if call else [delta]),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


EVENTS = {
    "/v1/messages": messages_events,
    "/v1/responses": responses_events,
}


class ByKey(Provider):
    """Its server needs `key`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(Seen(self.path, self.headers, body))
        key = self.headers["x-api-key"] or self.headers["Authorization"].removeprefix("Bearer ")
        if key != self.server.key:
            return self.send_whole(401, {"error": {"message": "no such key"}})
        return self.send_events(EVENTS[self.path.partition("?")[0]](body), {})


class BySubscription(ChatGPT):
    def events(self, body):
        return responses_events(body)
