#!/usr/bin/env python3
"""Repairs with a real small model, served on loopback over the OpenAI protocol, and checks each
verdict without bothy. Needs torch, transformers, patch and bwrap."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import rig
from rig import Figure, Target, remark

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY_TOKENS = 120
CHECKS = {"public": [(2, 4), (3, 6)], "hidden": [(0, 0), (-7, -14), (1000, 2000)]}
TASK = {
    "contract": "double(x) returns x times 2.",
    "patchable": ["m.py"],
    "function": {"module": "m.py", "name": "double"},
    "public": "public.jsonl",
    "hidden": "hidden.jsonl",
    "run_timeout_s": 900,
}
# So small a model seldom keeps to a format. Its second reply is begun for it, up to the code.
OPENINGS = ["", "m.py\n<<<<<<< SEARCH\n    return x + 2\n=======\n    return x"]


class Model:
    def __init__(self, name: str) -> None:
        importlib.import_module("torch").set_num_threads(1)
        transformers = importlib.import_module("transformers")
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.network = transformers.AutoModelForCausalLM.from_pretrained(name).float()
        self.opening = ""

    def complete(self, messages: list[dict[str, str]]) -> dict[str, Any]:
        chat = self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True
        )
        given = self.tokenizer(chat + self.opening, return_tensors="pt")
        read = given.input_ids.shape[1]
        made = self.network.generate(**given, max_new_tokens=REPLY_TOKENS, do_sample=False)[0][
            read:
        ]
        text = self.opening + self.tokenizer.decode(made, skip_special_tokens=True)
        remark(f"the model answered: {text!r}")
        reason = "length" if len(made) == REPLY_TOKENS else "stop"
        return {
            "choices": [{"message": {"content": text}, "finish_reason": reason}],
            "usage": {"prompt_tokens": read, "completion_tokens": len(made)},
        }


def serve(model: Model) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = json.dumps(model.complete(request["messages"])).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def write_task(task: Path) -> None:
    (task / "m.py").write_text("def double(x):\n    return x + 2\n")
    (task / "repair.yaml").write_text(json.dumps(TASK))
    for name, cases in CHECKS.items():
        checks = [{"args": [given], "expect": wanted} for given, wanted in cases]
        (task / f"{name}.jsonl").write_text(json.dumps(checks))


def own_verdict(task: Path, patch: str | None) -> str:
    if not patch:
        return "invalid"
    subprocess.run(["patch", "-sp1"], input=patch, text=True, cwd=task, check=True)
    system = [part for d in ("/usr", "/lib", "/lib64") for part in ("--ro-bind-try", d, d)]
    jail = ["bwrap", "--unshare-all", "--clearenv", "--die-with-parent", *system]
    for name, cases in CHECKS.items():
        code = f"{(task / 'm.py').read_text()}\nprint([double(x) for x, _ in {cases}])"
        done = subprocess.run(
            [*jail, "/usr/bin/python3", "-c", code],
            capture_output=True,
            text=True,
            timeout=30,
            check=False,
        )
        if done.stderr.startswith("bwrap:"):
            sys.exit(done.stderr)
        if done.stdout.strip() != str([wanted for _, wanted in cases]):
            return f"failed_{name}"
    return "accepted"


def main() -> int:
    parser = rig.options(__doc__)
    parser.add_argument("model", nargs="?", default=MODEL, help="a Hugging Face name, or a folder")
    args = parser.parse_args()
    model = Model(args.model)
    env = {"PATH": os.environ["PATH"], "OPENAI_BASE_URL": serve(model)}
    wrong = 0
    for opening in OPENINGS:
        model.opening = opening
        with tempfile.TemporaryDirectory() as folder:
            write_task(Path(folder))
            flags = ["--model", "openai/local", "--attempts", "1", "--json"]
            done = subprocess.run(
                [args.bothy, "repair", folder, *flags], env=env, stdout=subprocess.PIPE, check=False
            )
            report = json.loads(done.stdout)
            if not report["attempts"]:
                sys.exit(report["message"])
            attempt = report["attempts"][0]
            own = own_verdict(Path(folder), attempt["patch"])
        remark(f"bothy: {attempt['verdict']}; checked apart: {own}; tokens: {report['tokens']}")
        wrong += own != attempt["verdict"] or done.returncode != (own != "accepted")
    what = f"Of {len(OPENINGS)} replies of a real model, those judged as a separate check does"
    rig.report(what, Figure(len(OPENINGS) - wrong), None, Target(len(OPENINGS), "", at_least=True))
    return wrong


if __name__ == "__main__":
    sys.exit(main())
