"""A scripted model provider, which answers in the form of whichever route is called.

A request's `metadata.script` may set: status; usage (input, output, cache_read, cache_write);
greedy (output reaches the cap); gate (wait, after the first event, for that gate to open); cut
(break off after the first event); quiet (give no usage); text.
"""

import collections
import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler

from harness import WAIT

CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def cap_of(body):
    return next(body[name] for name in CAPS if name in body)


def messages(text, used, _):
    usage = {
        "input_tokens": used[0],
        "output_tokens": used[1],
        "cache_read_input_tokens": used[2],
        "cache_creation_input_tokens": used[3],
    }
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    whole = {**head, "content": [{"type": "text", "text": text}], "usage": usage}
    return whole, [
        {"type": "message_start", "message": {**head, "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": used[1]},
        },
        {"type": "message_stop"},
    ]


def openai_usage(used, given, made):
    return {
        given: used[0] + used[2] + used[3],
        made: used[1],
        f"{given}_details": {"cached_tokens": used[2], "cache_write_tokens": used[3]},
    }


def chat(text, used, body):
    usage = openai_usage(used, "prompt_tokens", "completion_tokens")
    message = {"role": "assistant", "content": text}
    chunks = [{"choices": [{"index": 0, "delta": message}], "usage": None}]
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    return {"choices": [{"index": 0, "message": message}], "usage": usage}, [*chunks, "[DONE]"]


def responses(text, used, _):
    content = [{"type": "output_text", "text": text}]
    whole = {
        "id": "resp_1",
        "output": [{"type": "message", "role": "assistant", "content": content}],
        "usage": openai_usage(used, "input_tokens", "output_tokens"),
    }
    return whole, [
        {"type": "response.created", "response": {"id": "resp_1", "usage": None}},
        {"type": "response.output_text.delta", "delta": text},
        {"type": "response.completed", "response": whole},
    ]


FORMS = {
    "/v1/messages": messages,
    "/v1/messages/count_tokens": lambda *_: ({"input_tokens": 3}, []),
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
}
Seen = collections.namedtuple("Seen", "path headers body")


class Provider(BaseHTTPRequestHandler):
    """Its server needs `seen`, a list, and `gates`: see equip()."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # the gateway may hang up
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(Seen(self.path, self.headers, body))
        script = body.get("metadata", {}).get("script", {})
        used = script.get("usage", [7, 5, 3, 2])
        if script.get("greedy"):
            used = [used[0], cap_of(body) * body.get("n", 1), *used[2:]]
        whole, events = FORMS[self.path.partition("?")[0]](script.get("text", "hi"), used, body)
        if "status" in script:
            self.send_whole(script["status"], {"error": {"message": script.get("text")}})
        elif body.get("stream"):
            self.send_events(events, script)
        else:
            self.send_whole(200, {**whole, "usage": None} if script.get("quiet") else whole)

    def send_whole(self, status, value):
        text = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def send_events(self, events, script):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            text = f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))
            if "gate" in script:
                self.server.gates[script["gate"]].wait(WAIT)
            if script.get("cut"):
                self.close_connection = True
                return
        self.wfile.write(b"0\r\n\r\n")


def equip(server):
    server.seen, server.gates = [], collections.defaultdict(threading.Event)
    return server
