"""A tenant that does mixed work, and holds every answer to what it was told before."""

import base64
import contextlib
import io
import json
import random
import struct
import tarfile

from websockets.sync.client import connect

import imaging
import scripted
from caller import Caller
from harness import WAIT
from oracle import Box, Cut, Files, Wrong, digest, expect

MAX_BOXES, MAX_CHECKPOINTS, MAX_FILES, MAX_SESSIONS, MAX_TURNS = 3, 4, 12, 3, 5
SIZES = (0, 1, 100, 100, 4096, 4096, 70_000, 1_100_000)
FIX = "def f(x):\n    return x * 2\n"
TASK = {
    "m.py": "def f(x):\n    return x + 2\n",
    "public.jsonl": '{"args": [3], "expect": 6}\n',
    "hidden.jsonl": '{"args": [50], "expect": 100}\n',
    "repair.yaml": "contract: Doubles.\npatchable: [m.py]\nfunction: {module: m.py, name: f}\n"
    "public: public.jsonl\nhidden: hidden.jsonl\n",
}
WEIGHTS = {}


def step(weight):
    def register(function):
        WEIGHTS[function.__name__] = weight
        return function

    return register


def teach(models):
    """The agents' model adds each message to a file. The repairs' knows the fix."""

    def scribe(seen):
        if not seen.results:
            return scripted.call("exec", command=f"echo {seen.prompt} >>log; sleep 0.1; cat log")
        if "interrupted" in seen.results[0].text.lower():
            once = f"grep -qs {seen.prompt} log || echo {seen.prompt} >>log; cat log"
            return scripted.call("exec", command=once)
        return scripted.Reply(seen.results[0].text, delay=0.05)

    models.always(scribe, name="scribe")
    models.always(json.dumps({"summary": "Doubles.", "files": {"m.py": FIX}}), name="fixer")
    return {**models.env, "BOTHY_MODEL": "openai/fixer"}


class Client(Caller):
    def __init__(self, server, outages, seed):
        super().__init__(server, outages)
        self.rng = random.Random(seed)
        self.forget()

    def forget(self):
        self.boxes, self.checkpoints = [], {}  # id: Files
        self.volume = None  # or its Files
        self.images = {}  # name: what its /mark holds
        self.said = []  # to its agent
        self.run = None  # the record of its last repair
        self.e2b = None  # (id, headers, what its file holds)

    def work(self, name=None):
        name = name or self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
        if not self.boxes:
            self.create()
        self.counts[name] += 1
        with contextlib.suppress(Cut):  # a step lets one out only with the model in order
            getattr(self, name)(self.rng.choice(self.boxes))

    def word(self):
        return "w" + self.rng.randbytes(6).hex()

    def data(self):
        return self.rng.randbytes(self.rng.choice(SIZES))

    def name_in(self, files):
        names = files.certain()
        return self.rng.choice(names) if self.rng.randrange(MAX_FILES) < len(names) else self.word()

    def look(self, box, directory="."):
        listing = self.sh(box.id, f"cd {directory}; find . -type f -name 'w*' -exec md5sum {{}} +")
        return {line[36:]: line[:32] for line in listing.splitlines()}

    def persisted(self, box, path):
        archive = self.call("POST", f"{box.path}/persist?path={path}").body
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            members = [member for member in tar if member.name.startswith("./w")]
            return {member.name[2:]: digest(tar.extractfile(member).read()) for member in members}

    # Sandboxes and their files

    def adopt(self, path, files, **fields):
        name = self.word()
        self.call("POST", path, {"name": name, **fields}, again=(409,))
        made = self.get(f"/v1/sandbox/{name}")
        self.boxes.append(box := Box(made["id"], files.copy(), "volumes" in fields))
        self.verify(box)
        if len(self.boxes) > MAX_BOXES:
            self.remove(self.rng.choice(self.boxes))

    @step(3)
    def create(self, _=None):
        mounts = {"volumes": {"/mnt/v": "v"}} if self.volume and self.rng.random() < 0.5 else {}
        self.adopt("/v1/sandbox", Files(), idle_s=self.rng.choice((1, 5, 600)), **mounts)

    @step(1)
    def remove(self, box):
        self.delete(box.path)
        self.boxes.remove(box)
        self.call("GET", box.path, ok=(404,))
        self.drop_unasked_checkpoints(box.id)

    @step(3)
    def throwaway(self, _):
        name, kills = self.word(), self.outages.mark()
        try:
            self.once("POST", "/v1/sandbox", {"name": name, "ephemeral": True})
            said = self.sh(name, "ls -A; echo hi", repeat=False)
        except Wrong:
            if self.outages.kills == kills:  # a restart deletes it
                raise
        else:
            expect("a new sandbox", said, "hi\n")
        finally:
            for each in self.get(f"/v1/sandbox?name={name}")["sandboxes"]:
                self.delete(f"/v1/sandbox/{each['id']}")

    @step(8)
    def verify(self, box):
        box.files.check(box.id, self.look(box))

    @step(12)
    def command(self, box):
        name, text, code = self.name_in(box.files), self.word(), self.rng.randrange(100)
        script = f"read -r line && echo $line >.{text} && sleep 0.0{self.rng.randrange(9)} && "
        script += f"mv .{text} {name} && echo $line && exit {code}"
        with box.files.changing({name: f"{text}\n".encode()}):
            said = self.sh(box.id, script, repeat=False, code=code, stdin=f"{text}\n")
        expect("a command's output", said, f"{text}\n")

    @step(8)
    def upload(self, box):
        name, data = self.name_in(box.files), self.data()
        with box.files.changing({name: data}):
            self.once("PUT", f"{box.path}/file/workspace/{name}", data)
        expect(
            name, digest(self.call("GET", f"{box.path}/file/workspace/{name}").body), digest(data)
        )

    @step(6)
    def tools(self, box):
        def tool(name, /, **fields):
            return self.once("POST", f"{box.path}/tools/{name}", fields).json()

        name, moved, old, new = self.name_in(box.files), self.word(), self.word(), self.word()
        with box.files.changing({name: old.encode()}):
            tool("write", path=name, content=old)
        with box.files.changing({name: new.encode()}):
            tool("edit", path=name, old_text=old, new_text=new)
        with box.files.changing({name: None, moved: new.encode()}):
            tool("move", source=name, destination=moved)
        found = tool("grep", pattern=new, literal=True)["matches"]
        expect("grep", [match["path"] for match in found], [moved])
        doomed = self.rng.choice(box.files.certain())
        with box.files.changing({doomed: None}):
            tool("delete", path=doomed)

    @step(3)
    def transfer(self, box):
        """Into a new directory, since a hydrate that is cut may leave any part."""
        directory, files = f"/tmp/{self.word()}", {self.word(): self.data() for _ in range(3)}
        self.once("POST", f"{box.path}/hydrate?path={directory}", imaging.tar_of(files))
        sent = {name: digest(data) for name, data in files.items()}
        expect("what was hydrated", self.persisted(box, directory), sent)
        box.files.check("what was persisted", self.persisted(box, "/workspace"))
        self.post(f"{box.path}/tools/delete", path=directory, recursive=True, missing_ok=True)

    # What lives in a sandbox, and so must outlive the server

    @step(6)
    def process(self, box):
        if not box.jobs or (len(box.jobs) < 2 and self.rng.random() < 0.5):
            job, code = self.word(), self.rng.randrange(100)
            script = f"echo {job}; read -r line; echo $line; exit {code}"
            fields = {"id": job, "argv": ["sh", "-c", script], "keep_stdin": True}
            self.call("POST", f"{box.path}/processes", fields, again=(409,))
            box.jobs[job] = code
            return
        job, code = box.jobs.popitem()
        path = f"{box.path}/processes/{job}"
        self.call("POST", f"{path}/stdin", b"bye\n", again=(409,))
        expect(path, self.post(f"{path}/wait")["exit_code"], code)
        expect(path, self.get(f"{path}/logs")["stdout"], f"{job}\nbye\n")

    def end_session(self, box, session):
        """As at the bridge, one that is gone already is 502."""
        self.call("DELETE", f"{box.path}/session/{session}", again=(502,))

    @step(5)
    def session(self, box):
        for session, value in box.sessions.items():
            expect(session, self.sh(box.id, "echo $V $PWD", session=session), f"{value} /tmp\n")
        if len(box.sessions) == MAX_SESSIONS:
            self.end_session(box, box.sessions.popitem()[0])
        session, value = self.word(), self.word()
        self.sh(box.id, f"export V={value}; cd /tmp", session=session)
        box.sessions[session] = value

    def type(self, box, session, line, answer):
        url = f"ws://127.0.0.1:{self.server.port}{box.path}/pty?session={session}"
        headers = {"Authorization": f"Bearer {self.server.key}"}
        with (
            self.attempt(url),
            connect(url, additional_headers=headers, proxy=None, open_timeout=WAIT) as socket,
        ):
            socket.send(f"{line}\r".encode())
            screen = b""
            while f"[{answer}:42]".encode() not in screen:
                frame = socket.recv(WAIT)
                screen += frame if isinstance(frame, bytes) else b""
                if answer.startswith("again") and b"[again-:42]" in screen:
                    raise Wrong(f"the shell of {url} is not the one that was left there")

    @step(3)
    def terminal(self, box):
        if not box.terminal:
            session = self.word()
            self.type(box, session, f"T={session}; echo [$T:$((6*7))]", session)
            box.terminal = session
            return
        self.type(box, box.terminal, "echo [again-$T:$((6*7))]", f"again-{box.terminal}")
        self.end_session(box, box.terminal)
        box.terminal = ""

    @step(4)
    def preview(self, box):
        if not box.preview:
            job = self.word()
            fields = {"id": job, "argv": ["busybox", "httpd", "-f", "-p", "8000"]}
            self.call("POST", f"{box.path}/processes", fields, again=(409,))
            self.post(f"{box.path}/processes/{job}/wait", port=8000)
            box.preview = self.post(f"{box.path}/ports", port=8000)["url"].partition("://")[2]
        for name in box.files.certain()[:3]:
            page = self.call("GET", f"/{name}", headers={"Host": box.preview}, key=None)
            expect(f"the preview of {name}", digest(page.body), *box.files.of(name))

    @step(4)
    def sleep(self, box):
        expect("sleep", self.post(f"{box.path}/sleep", force=True)["state"], "sleeping")
        box.end_processes()

    @step(4)
    def pause(self, box):
        """Whatever comes next resumes it."""
        self.post(f"{box.path}/pause")
        described = self.get(box.path)
        expect("pause", described["state"], "paused")

    # Checkpoints

    def keep(self, checkpoint, files):
        self.checkpoints[checkpoint] = files.copy()
        if len(self.checkpoints) > MAX_CHECKPOINTS:
            doomed = self.rng.choice(list(self.checkpoints))
            self.delete(f"/v1/checkpoints/{doomed}")
            del self.checkpoints[doomed]
            self.call("GET", f"/v1/checkpoints/{doomed}", ok=(404,))

    def drop_unasked_checkpoints(self, sandbox):
        """A fork leaves one, and so may a restore that was cut."""
        for each in self.get(f"/v1/checkpoints?sandbox={sandbox}")["checkpoints"]:
            if each["id"] not in self.checkpoints:
                self.delete(f"/v1/checkpoints/{each['id']}")

    @step(6)
    def checkpoint(self, box):
        name = self.word()
        self.call("POST", f"{box.path}/checkpoints", {"name": name}, again=(409,))
        self.keep(self.get(f"{box.path}/checkpoints/{name}")["id"], box.files)

    @step(3)
    def fork(self, box):
        self.adopt(f"{box.path}/fork", box.files)

    @step(2)
    def start_from(self, _):
        if self.checkpoints:
            checkpoint = self.rng.choice(list(self.checkpoints))
            self.adopt("/v1/sandbox", self.checkpoints[checkpoint], **{"from": checkpoint})

    @step(3)
    def restore(self, box):
        if not self.checkpoints:
            return
        checkpoint = self.rng.choice(list(self.checkpoints))
        old, new = box.files, self.checkpoints[checkpoint].copy()
        request = ("POST", f"{box.path}/restore", {"checkpoint": checkpoint})
        try:
            self.keep(self.once(*request).json()["undo"], old)
        except Cut:
            if not (old.allows(seen := self.look(box)) or new.allows(seen)):
                raise Wrong(f"a restore of {box.id} that was cut left a mixture: {seen}") from None
            self.call(*request)
        box.files = new
        box.end_processes()
        self.verify(box)

    # The rest of the product

    @step(4)
    def volumes(self, box):
        if not self.volume:
            self.call("POST", "/v1/volumes", {"name": "v"}, again=(409,))
            self.volume = Files()
        name, data = self.name_in(self.volume), self.data()
        with self.volume.changing({name: data}):
            self.once("PUT", f"/v1/volumes/v/file?path={name}&force=true", data, ok=(200, 201))
        if box.has_volume:
            self.volume.check("the mounted volume", self.look(box, "/mnt/v"))
        self.verify_volume(2)

    def verify_volume(self, count):
        for name in self.volume.certain()[-count:]:
            read = self.call("GET", f"/v1/volumes/v/file?path={name}")
            expect(f"the volume's {name}", digest(read.body), *self.volume.of(name))

    def verify_images(self):
        for image, mark in self.images.items():
            made = self.post("/v1/sandbox", name=self.word(), image=image)["id"]
            expect(image, self.sh(made, "cat /mark"), mark)
            self.delete(f"/v1/sandbox/{made}")

    @step(1)
    def image(self, _):
        self.verify_images()
        mark, more = self.word(), self.word()
        root = imaging.tar(*imaging.busybox(), imaging.member("mark", mark.encode()))
        self.call("PUT", "/v1/images/base", root)
        context = imaging.tar_of({"Dockerfile": f"FROM base\nRUN echo {more} >>/mark\n".encode()})
        self.last_event("POST", "/v1/images/built/build", "image", context)
        self.images = {"base": mark, "built": f"{mark}{more}\n"}

    @step(3)
    def envd(self, _):
        if not self.e2b:
            made = self.create_through_e2b()
            headers = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": "49983"}
            headers["X-Access-Token"] = made["envdAccessToken"]
            self.e2b = (made["sandboxID"], {"headers": headers, "key": None}, self.word())
            upload = {
                "headers": headers | {"Content-Type": "application/octet-stream"},
                "key": None,
            }
            self.call("POST", "/files?path=/tmp/mark", self.e2b[2].encode(), **upload)
        sandbox, options, mark = self.e2b
        self.call(
            "POST",
            f"/sandboxes/{sandbox}/connect",
            {"timeout": 3600},
            ok=(200, 201),
            **self.e2b_key,
        )
        ask = json.dumps({"process": {"cmd": "cat", "args": ["/tmp/mark"]}}).encode()
        framed = struct.pack(">BI", 0, len(ask)) + ask
        said = self.call(
            "POST", "/process.Process/Start", framed, whole=lambda b: b'"end"' in b, **options
        ).body
        expect(f"envd's {said}", base64.b64encode(mark.encode()) in said, True)
        if self.rng.random() < 0.3:
            self.call("DELETE", f"/sandboxes/{sandbox}", ok=(204,), again=(404,), **self.e2b_key)
            self.e2b = None
        elif self.rng.random() < 0.5:
            self.call(
                "POST", f"/sandboxes/{sandbox}/pause", ok=(204,), again=(409,), **self.e2b_key
            )

    @property
    def e2b_key(self):
        return {"headers": {"X-API-Key": self.server.key}, "key": None}

    def create_through_e2b(self):
        fields = {"timeout": 3600, "metadata": {"by": "e2b"}}
        try:
            return self.once("POST", "/v2/sandboxes", fields, ok=(201,), **self.e2b_key).json()
        except Cut:
            for each in self.get("/v1/sandbox?metadata.by=e2b")["sandboxes"]:
                self.delete(f"/v1/sandbox/{each['id']}")
            raise

    @step(3)
    def agent(self, _):
        """Each message must reach the file once, whatever happens in its turn."""
        if len(self.said) == MAX_TURNS:
            self.delete("/v1/agents/a")
            self.said = []
        if not self.said:
            self.post("/v1/agents", name="a", model="openai/scribe")
        self.said.append(text := self.word())
        sent = self.call("POST", "/v1/agents/a/messages", {"text": text, "id": text}, ok=(202,))
        expect("the turn", sent.json()["turn"], len(self.said))
        self.verify_agent()

    def verify_agent(self):
        outcome = self.last_event("GET", f"/v1/agents/a/events?turn={len(self.said)}", "turn_ended")
        expect(f"the turn {outcome}", outcome["status"], "completed")
        added = [line[1:] for line in outcome["result"]["diff"].splitlines() if line[:2] == "+w"]
        expect("the agent's diff", added, self.said)
        expect(
            "the agent's answer", [w for w in outcome["text"].split() if w in self.said], self.said
        )

    @step(1)
    def repair(self, _):
        self.verify_run()
        for each in self.get("/v1/repairs")["repairs"]:
            self.delete(f"/v1/repairs/{each['id']}")
        self.run, kills = None, self.outages.mark()
        task = {"files": [{"path": p, "content": c} for p, c in TASK.items()], "background": True}
        path = self.once("POST", "/v1/repairs", task, ok=(202,)).headers["Location"]
        self.call("GET", f"{path}/events")
        self.run = self.get(path)
        if self.run["state"] != "interrupted" or self.outages.kills == kills:
            ended = (self.run["state"], self.run["status"])
            if self.outages.jail_went_first <= kills or ended[1] != "error":
                expect(f"the repair {self.run['message']}", ended, ("finished", "repaired"))

    def verify_run(self):
        if self.run:
            expect("a repair's record", self.get(f"/v1/repairs/{self.run['id']}"), self.run)

    @step(1)
    def audit(self, _=None):
        """Everything that was acknowledged is there, and no other sandbox."""
        for box in self.boxes:
            self.verify(box)
            for job in box.jobs:
                expect(job, self.get(f"{box.path}/processes/{job}")["status"], "running")
        for checkpoint, files in self.checkpoints.items():
            self.get(f"/v1/checkpoints/{checkpoint}")
            for name in files.certain():
                read = self.call("GET", f"/v1/checkpoints/{checkpoint}/file/workspace/{name}")
                expect(f"{name} in {checkpoint}", digest(read.body), *files.of(name))
        if self.volume:
            self.verify_volume(len(self.volume.names))
        self.verify_images()
        self.verify_run()
        known = [box.id for box in self.boxes] + ([self.e2b[0]] if self.e2b else [])
        if self.said:
            self.verify_agent()
            known.append(self.get("/v1/agents/a")["sandbox"])
        listed = [each for each in self.get("/v1/sandbox")["sandboxes"] if not each["ephemeral"]]
        expect("the sandboxes", sorted(each["id"] for each in listed), sorted(known))

    def leave(self):
        """Deletes all that the tenant can see."""
        for path, member, key in (
            ("agents", "agents", "id"),
            ("repairs", "repairs", "id"),
            ("sandbox", "sandboxes", "id"),
            ("checkpoints", "checkpoints", "id"),
            ("volumes", "volumes", "id"),
            ("images", "images", "name"),
        ):
            deleted = set()
            while listed := {each[key] for each in self.get(f"/v1/{path}")[member]}:
                expect(f"deleted {member} that are still listed", listed & deleted, set())
                for name in sorted(listed):
                    self.call("DELETE", f"/v1/{path}/{name}", ok=(204, 404))
                deleted |= listed
        self.forget()
