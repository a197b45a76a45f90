"""A scripted model for agents: OpenAI's, Anthropic's and Workers AI's protocols, with tool calls.

    with Scripted() as models:                 # give the daemon `models.env`
        script = models.script(call("exec", command="ls"), [call(...), call(...)], "Done.")
        create_agent(model=script.model)       # each script is a model, so tests can share a server
        script.seen[-1].results[0].text        # what it was sent, in one form for all protocols

The step is chosen by how many replies the conversation holds, over all its turns, so a request
that is repeated after a crash gets the same answer. A step is text, a call(), a list of calls, a
Reply, a Refusal, tries(), or a function from the Seen to one of those. always() answers every
step. A conversation that the real provider would refuse is refused here too.
"""

import contextlib
import itertools
import json
import re
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-scripted-0123456789"
PREFIXES = {"openai": "openai/", "anthropic": "anthropic/", "workers": "@cf/scripted/"}
PROTOCOLS = list(PREFIXES)
PATIENCE = 120  # seconds


@dataclass
class Call:
    name: str
    arguments: object  # a string is sent as it is, sound or not
    id: str = ""


def call(name, /, **arguments):
    return Call(name, arguments)


class Gate:
    """Holds a reply back: `gate.wait()` until the model has been asked, then `gate.open()`."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def wait(self):
        assert self.reached.wait(PATIENCE), "the model was not asked"

    def open(self):
        self.opened.set()

    def hold(self):
        self.reached.set()
        self.opened.wait(PATIENCE)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    usage: tuple | None = None  # input, output, and the cached part of the input; () for none
    truncated: bool = False
    delay: float = 0  # seconds, before the first byte
    gate: Gate | None = None  # held once the text has been sent, before the calls
    cut: str = ""  # at that place: "drop" the connection, "end" the stream, or send an "error"
    whole: bool = False  # one JSON value, though a stream was asked for


@dataclass
class Refusal:
    status: int
    message: str = "scripted refusal"
    headers: dict = field(default_factory=lambda: {"Retry-After-Ms": "1"})


def tries(*steps):
    """One step that answers differently each time it is asked; the last answer stays."""
    answers = itertools.chain(steps, itertools.repeat(steps[-1]))
    return lambda _: next(answers)


@dataclass
class Message:
    role: str  # "user", "assistant" or "tool"
    text: str = ""
    images: list = field(default_factory=list)  # (media type, base64)
    calls: list = field(default_factory=list)
    call: str = ""  # the id that a result answers
    failed: bool = False  # only Anthropic's protocol says
    thinking: list = field(default_factory=list)


@dataclass
class Seen:
    protocol: str
    headers: object
    body: dict
    system: str
    tools: dict  # by name: {"description", "schema"}
    messages: list

    def of(self, role):
        return [m for m in self.messages if m.role == role]

    @property
    def prompt(self):
        return self.of("user")[-1].text

    @property
    def results(self):
        """Those that came after the last reply."""
        tail = itertools.takewhile(lambda m: m.role != "assistant", reversed(self.messages))
        return [m for m in tail if m.role == "tool"][::-1]

    @property
    def step(self):
        """From 0. Calls' ids carry it, so that it survives compaction."""
        step = 0
        for reply in self.of("assistant"):
            known = reply.calls and re.fullmatch(r"call_step(\d+)_\d+", reply.calls[0].id)
            step = (int(known[1]) if known else step) + 1
        return step

    @property
    def tokens(self):
        texts = [m.text + "".join(json.dumps(c.arguments) for c in m.calls) for m in self.messages]
        return (len(self.system) + len(json.dumps(self.tools)) + sum(map(len, texts))) // 4


# ---- Requests.


class InvalidError(Exception):
    pass


def require(condition, message):
    if not condition:
        raise InvalidError(message)


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def message_of(role, content, **more):
    message = Message(role, **more)
    texts = []
    for block in blocks_of(content):
        if block["type"] == "text":
            texts.append(block["text"])
        elif block["type"] == "image":
            message.images.append((block["source"]["media_type"], block["source"]["data"]))
        elif block["type"] == "image_url":
            url = block["image_url"]["url"]
            message.images.append(tuple(url.removeprefix("data:").split(";base64,")))
        elif block["type"] == "tool_use":
            require(isinstance(block["input"], dict), "tool_use.input: should be a dictionary")
            require(re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id: should match pattern")
            message.calls.append(Call(block["name"], block["input"], block["id"]))
        elif block["type"] == "thinking":
            require(block["signature"] == sign(block["thinking"]), "Invalid `signature` in block")
            message.thinking.append(block["thinking"])
    message.text = "\n".join(texts)
    return message


def sign(thinking):
    return f"signed-{zlib.crc32(thinking.encode())}"


def read_anthropic(body):
    messages = []
    require(json.dumps(body).count('"cache_control": {') <= 4, "too many cache_control blocks")
    for given in body["messages"]:
        blocks = blocks_of(given["content"])
        require(blocks, "all messages must have non-empty content")
        results = list(itertools.takewhile(lambda b: b["type"] == "tool_result", blocks))
        for block in blocks + [b for r in results for b in blocks_of(r.get("content") or [])]:
            require(block.get("text", "x").strip(), "text content blocks must be non-empty")
        for r in results:
            failed = r.get("is_error", False)
            require(r.get("content") or not failed, "content cannot be empty if is_error is true")
            messages.append(
                message_of("tool", r.get("content"), call=r["tool_use_id"], failed=failed)
            )
            require(not (failed and messages[-1].images), "all content must be text if is_error")
        if rest := blocks[len(results) :]:
            messages.append(message_of(given["role"], rest))
    tools = {
        t["name"]: {"description": t.get("description"), "schema": t.get("input_schema")}
        for t in body.get("tools", [])
    }
    return message_of("system", body.get("system")).text, tools, messages


def read_openai(body):
    messages = []
    require(body.get("tools") != [], "tools: [] is too short")
    for given in body["messages"]:
        message = message_of(given["role"], given["content"], call=given.get("tool_call_id", ""))
        require(given.get("tool_calls") != [], "tool_calls: [] is too short")
        require(message.role == "user" or not message.images, "only users may send pictures")
        for c in given.get("tool_calls", []):
            function = c["function"]
            message.calls.append(Call(function["name"], json.loads(function["arguments"]), c["id"]))
        if "reasoning_content" in given:
            message.thinking.append(given["reasoning_content"])
        messages.append(message)
    functions = [t["function"] for t in body.get("tools", [])]
    tools = {
        f["name"]: {"description": f["description"], "schema": f["parameters"]} for f in functions
    }
    system = "\n".join(m.text for m in messages if m.role == "system")
    return system, tools, [m for m in messages if m.role != "system"]


def check_order(messages):
    require(messages and messages[0].role == "user", "the first message must be the user's")
    require(messages[-1].role != "assistant", "the conversation must end with a user message")
    waiting = set()
    for message in messages:
        if message.role == "tool":
            require(message.call in waiting, f"the result {message.call} answers no call")
            waiting.remove(message.call)
        else:
            require(not waiting, f"calls were found without results: {waiting}")
            waiting = {c.id for c in message.calls}
    require(not waiting, f"calls were found without results: {waiting}")


# ---- Replies: each protocol gives the whole, the events up to the calls, and those after.


def pieces(text):
    size = max(7, len(text) // 8)
    return [text[at : at + size] for at in range(0, len(text), size)]


def written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def openai_usage(used):
    details = {"cached_tokens": used[2]}
    return {
        "prompt_tokens": used[0],
        "completion_tokens": used[1],
        "prompt_tokens_details": details,
    }


def write_openai(reply, used, body):
    about = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**about, "choices": [choice], "usage": None}

    finish = "length" if reply.truncated else "tool_calls" if reply.calls else "stop"
    before = [chunk({"role": "assistant", "content": ""})]
    before += [chunk({"reasoning_content": p}) for p in pieces(reply.thinking)]
    before += [chunk({"content": p}) for p in pieces(reply.text)]
    after, calls = [], []
    for index, c in enumerate(reply.calls):
        text = written(c.arguments)
        head = {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": ""}}
        calls.append({**head, "function": {"name": c.name, "arguments": text}})
        for delta in [head, *({"function": {"arguments": p}} for p in pieces(text))]:
            after.append(chunk({"tool_calls": [{"index": index, **delta}]}))
    after.append(chunk({}, finish))
    usage = openai_usage(used) if used else None
    if usage and body.get("stream_options", {}).get("include_usage"):
        after.append({**about, "choices": [], "usage": usage})
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls}
    whole = {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    return whole, before, [*after, "[DONE]"]


def write_workers(reply, used, _):
    """Its own form, in which calls come whole and have no ids."""
    calls = [{"name": c.name, "arguments": c.arguments} for c in reply.calls]
    last = {"response": "", "tool_calls": calls, "usage": openai_usage(used) if used else None}
    if reply.truncated:
        last["finish_reason"] = "length"
    whole = {"result": {**last, "response": reply.text or None}, "success": True, "errors": []}
    return whole, [{"response": p, "p": "abc"} for p in pieces(reply.text)], [last, "[DONE]"]


def write_anthropic(reply, used, body):
    content = []

    def block(whole, empty, kind, key, text, *more):
        at = {"index": len(content)}
        content.append(whole)
        deltas = [*({"type": kind, key: p} for p in pieces(text)), *more]
        return [
            {"type": "content_block_start", **at, "content_block": {**whole, **empty}},
            *({"type": "content_block_delta", **at, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", **at},
        ]

    given, made, cached = used or (0, 0, 0)
    usage = {"input_tokens": given - cached, "cache_read_input_tokens": cached, "output_tokens": 0}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    before = [{"type": "message_start", "message": {**head, "content": [], "usage": usage}}]
    before.append({"type": "ping"})
    if thought := reply.thinking:
        whole = {"type": "thinking", "thinking": thought, "signature": sign(thought)}
        signature = {"type": "signature_delta", "signature": sign(thought)}
        empty = {"thinking": "", "signature": ""}
        before += block(whole, empty, "thinking_delta", "thinking", thought, signature)
    if text := reply.text:
        before += block({"type": "text", "text": text}, {"text": ""}, "text_delta", "text", text)
    after = []
    for c in reply.calls:
        whole = {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments}
        text = written(c.arguments) if c.arguments else ""
        after += block(whole, {"input": {}}, "input_json_delta", "partial_json", text)
    reason = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    stop, total = {"stop_reason": reason}, {"output_tokens": made}
    after += [{"type": "message_delta", "delta": stop, "usage": total}, {"type": "message_stop"}]
    return {**head, **stop, "content": content, "usage": {**usage, **total}}, before, after


WRITERS = {"openai": write_openai, "anthropic": write_anthropic, "workers": write_workers}
TOO_LONG = {
    "openai": (400, "This model's maximum context length is {1} tokens. You sent {0} tokens."),
    "anthropic": (400, "prompt is too long: {0} tokens > {1} maximum"),
    "workers": (
        413,
        "The estimated number of tokens ({}) exceeded this model context window limit",
    ),
}


def error_body(protocol, message, kind="invalid_request_error"):
    if protocol == "workers":
        return {"success": False, "errors": [{"code": 5000, "message": message}]}
    return {"type": "error", "error": {"type": kind, "message": message}}


class Script:
    """`window` is the most tokens that it takes. `seen` has every request, refused ones too."""

    def __init__(self, name, protocol, choose, window):
        self.name, self.choose, self.window, self.seen = name, choose, window, []
        self.model = self.on(protocol)

    def on(self, protocol):
        return PREFIXES[protocol] + self.name

    def answer(self, seen):
        self.seen.append(seen)
        check_order(seen.messages)
        if self.window and seen.tokens > self.window:
            status, message = TOO_LONG[seen.protocol]
            return Refusal(status, message.format(seen.tokens, self.window))
        step = self.choose
        while callable(step):
            step = step(seen)
        if isinstance(step, str):
            return Reply(step)
        if isinstance(step, Call | list):
            return Reply(calls=step if isinstance(step, list) else [step])
        return step


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # the daemon may hang up, or be killed
            super().handle()

    def do_POST(self):
        data = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(data) < length:
            return
        body, path = json.loads(data), self.path.partition("?")[0]
        protocol = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(path)
        name = body.get("model") if protocol else path.rpartition("/")[2]
        protocol = protocol or "workers"
        try:
            script = self.server.scripts.get(name) or self.server.scripts.get("*")
            require(script, f"there is no model {name}")
            read = read_anthropic if protocol == "anthropic" else read_openai
            seen = Seen(protocol, self.headers, body, *read(body))
            answer = script.answer(seen)
        except (InvalidError, AssertionError, LookupError, ValueError) as error:
            answer = Refusal(400, f"scripted: {error!r}")
        if isinstance(answer, Refusal):
            self.send_whole(answer.status, error_body(protocol, answer.message), answer.headers)
        else:
            self.send_reply(answer, seen)

    def send_reply(self, reply, seen):
        calls = [
            Call(c.name, c.arguments, c.id or f"call_step{seen.step}_{index}")
            for index, c in enumerate(reply.calls)
        ]
        reply = Reply(**{**vars(reply), "calls": calls})
        made = 1 + len(reply.text + "".join(written(c.arguments) for c in calls)) // 4
        used = (seen.tokens, made) if reply.usage is None else reply.usage
        whole, before, after = WRITERS[seen.protocol](reply, used and (*used, 0)[:3], seen.body)
        time.sleep(reply.delay)
        if reply.whole or not seen.body.get("stream"):
            self.send_whole(200, whole, {})
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_events(before)
        if reply.gate:
            reply.gate.hold()
        if reply.cut == "drop":
            self.close_connection = True
            return
        error = error_body(seen.protocol, "Overloaded", "overloaded_error")
        self.send_events({"": after, "end": [], "error": [error]}[reply.cut])
        self.wfile.write(b"0\r\n\r\n")

    def send_events(self, events):
        text = b""
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            text += f"{name}data: {written(event)}\n\n".encode()
        if text:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text))

    def send_whole(self, status, value, headers):
        text = json.dumps(value).encode()
        self.send_response(status)
        for name, given in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(given))
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


class Scripted(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scripts, self.numbers = {}, itertools.count(1)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLOUDFLARE_BASE_URL": f"{self.url}/client/v4",
            "CLOUDFLARE_ACCOUNT_ID": "abc123",
            "CLOUDFLARE_API_TOKEN": KEY,
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def always(self, step, *, protocol="openai", name=None, window=None):
        """The name "*" stands for every model that has no script of its own."""
        name = name or f"script-{next(self.numbers)}"
        self.scripts[name] = Script(name, protocol, step, window)
        return self.scripts[name]

    def script(self, *steps, **options):
        def choose(seen):
            return steps[seen.step] if seen.step < len(steps) else Refusal(400, "the script ended")

        return self.always(choose, **options)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
