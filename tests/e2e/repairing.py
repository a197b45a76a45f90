"""Tasks to repair, and a scripted model server that speaks all three protocols."""

import json
import shutil
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ROOT, WAIT

KEY = "sk-scripted-0123456789"
MODELS = {"openai": "openai/some/m:1", "anthropic": "anthropic/m", "workers": "@cf/maker/m"}
FIXES = {
    "delivery-quote": ("quote.js", [("> FREE", ">= FREE")]),
    "stock-badge": ("badge.py", [("= on_hand\n", "= on_hand - reserved\n"), ("< LOW", "<= LOW")]),
}


def example(name, parent):
    return shutil.copytree(ROOT / "examples" / name, parent / name)


def fixed(name):
    path, edits = FIXES[name]
    text = (ROOT / "examples" / name / path).read_text()
    for old, new in edits:
        text = text.replace(old, new)
    return {path: text}


def patch(files):
    return json.dumps({"summary": "A fix.", "files": files})


def lines(checks):
    return "".join((c if isinstance(c, str) else json.dumps(c)) + "\n" for c in checks)


def make_task(directory, files, public, hidden=None, **more):
    """The function is `f`, in the first of `files`."""
    module = next(iter(files))
    task = {
        "contract": "As the checks say.",
        "patchable": [module],
        "function": {"module": module, "name": "f"},
        "public": "public.jsonl",
    }
    files = {**files, "public.jsonl": lines(public)}
    if hidden is not None:
        task["hidden"] = "hidden.jsonl"
        files["hidden.jsonl"] = lines(hidden)
    files["repair.yaml"] = "".join(f"{k}: {json.dumps(v)}\n" for k, v in {**task, **more}.items())
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(text.encode())
    return directory


def repair(bothy, directory, *flags, code, env=None, timeout=WAIT):
    done = bothy("repair", directory, "--json", *flags, env=env, timeout=timeout)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


@dataclass
class Raw:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


class Truncated(str):
    pass


def wrap(path, text):
    cut = isinstance(text, Truncated)
    if path == "/v1/chat/completions":
        reason = "length" if cut else "stop"
        return {"choices": [{"message": {"content": text}, "finish_reason": reason}]}
    if path == "/v1/messages":
        blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
        return {"content": blocks, "stop_reason": "max_tokens" if cut else "end_turn"}
    assert path == "/client/v4/accounts/abc123/ai/run/@cf/maker/m"
    return {"result": {"response": text}, "success": True, "errors": []}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        step = self.server.script.pop(0) if self.server.script else Raw(400, "the script ended")
        if callable(step):
            step = step()
        if step is None:
            self.connection.settimeout(WAIT)
            self.rfile.read(1)
            self.server.abandoned.set()
            return
        if not isinstance(step, Raw):
            step = Raw(200, wrap(self.path, step))
        data = (step.body if isinstance(step.body, str) else json.dumps(step.body)).encode()
        self.send_response(step.status)
        for name, value in {"Content-Length": len(data), **step.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    """Answers with each step in turn: text, a Raw, a function giving one, or None for silence."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests, self.abandoned = list(script), [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {
            "OPENAI_BASE_URL": f"{self.url}/v1/",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLOUDFLARE_BASE_URL": f"{self.url}/client/v4",
            "CLOUDFLARE_ACCOUNT_ID": "abc123",
            "CLOUDFLARE_API_TOKEN": KEY,
            "BOTHY_MODEL": MODELS["openai"],
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for _, _, body in self.requests]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
