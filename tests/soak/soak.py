"""Mixed work from many clients, on a server that is killed again and again. See CONTRIBUTING.md."""

import argparse
import collections
import contextlib
import os
import random
import re
import signal
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import levels
from client import WEIGHTS, Client, teach
from harness import BUILD, WAIT, Server
from oracle import Outages
from scripted import Scripted

PORT = 8787
VICTIMS = ("daemon", "daemon", "daemon and jail", "daemon", "jail")
HOG = "x=$(yes | head -c 24M); echo full; sleep 600; :"
# What a thread's cache holds would count as in use, and hide a leak of its size.
EXACT_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
SPARES = 16  # of either kind
BULK = 1 << 20
RUSH_S = 0.5  # every client starts a step at most this long before a kill, to be caught by it


def say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


class Soak:
    def __init__(self, server, options):
        self.server, self.options = server, options
        self.rng = random.Random(options.seed)
        self.outages = Outages()
        self.outages.up.set()
        self.clients = [
            Client(server.tenant(f"t{n}"), self.outages, f"{options.seed}/{n}")
            for n in range(options.clients)
        ]
        self.findings, self.restarts, self.victims = [], [], collections.Counter()
        self.rush, self.ending = threading.Condition(), False
        self.held = contextlib.ExitStack()

    def find(self, text):
        self.findings.append(text)
        say(f"WRONG: {text}")

    def checked(self, client, action, *args):
        """After a finding the model is worth nothing, so the client begins again."""
        try:
            action(*args)
        except Exception as error:
            where = " > ".join(frame.name for frame in traceback.extract_tb(error.__traceback__))
            self.find(f"{error!r}\n    in {where}\n    after {', '.join(client.recent)}")
            if action != client.leave:
                self.checked(client, client.leave)

    def everyone(self, function):
        with ThreadPoolExecutor(len(self.clients)) as pool:
            list(pool.map(function, self.clients))

    def keep_working(self, client):
        pauses = random.Random(client.rng.random())
        while True:
            with self.rush:
                if not self.ending:
                    self.rush.wait(pauses.uniform(0, 2 * self.options.pause))
            if self.ending:
                return
            self.checked(client, client.work)

    def wake_all(self):
        with self.rush:
            self.rush.notify_all()

    def kill(self, victim):
        daemon = self.server.process
        if daemon.poll() is not None:
            self.find(f"the daemon ended by itself, with {daemon.returncode}")
        jails = levels.children(daemon.pid) if "jail" in victim else []
        self.outages.begin(jail_first=victim == "jail")
        if "daemon" in victim:
            daemon.kill()
        for pid in jails:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if daemon.wait(WAIT) not in (-signal.SIGKILL, 1):
            self.find(f"the daemon answered the loss of its jail with {daemon.returncode}")
        self.server.kill()
        began = time.monotonic()
        self.server.start(PORT)
        self.restarts.append(time.monotonic() - began)
        self.victims[victim] += 1
        self.outages.up.set()

    def keep_killing(self):
        """The last daemon has a whole period of work too, and is the one that is measured."""
        began, length, period = time.monotonic(), self.options.minutes * 60, self.options.kill_every
        try:
            for number in range(1, round(length / period) if period else 0):
                if time.monotonic() > began + length:
                    break
                time.sleep(max(period / 2, began + number * period - time.monotonic()))
                memory = levels.status(self.server.process.pid, "RssAnon")
                self.wake_all()
                time.sleep(self.rng.uniform(0, RUSH_S))
                self.kill(victim := VICTIMS[number % len(VICTIMS)])
                calls, cut = (self.counts()[name] for name in ("calls", "cut"))
                say(f"killed the {victim}, at {memory} KiB; so far {calls} calls, {cut} cut")
            time.sleep(max(0, began + length - time.monotonic()))
        finally:
            self.ending = True
            self.wake_all()

    def counts(self):
        return sum((client.counts for client in self.clients), collections.Counter())

    def stock_up(self):
        """Fills what the server keeps at hand: idle threads, and two spares for a recent tenant."""
        with contextlib.ExitStack() as connections:
            for _ in range(SPARES + 1):
                connections.enter_context(self.server.stream("GET", "/health")).read()
        awake, full = self.server.data_dir / "jail/awake", min(SPARES, 2 * len(self.clients))
        for _ in range(5):
            for client in self.clients:
                client.server.create(ephemeral=True).delete()
                time.sleep(0.02)
            if len(list(awake.iterdir())) >= full:
                return

    def settle(self, seconds, is_settled):
        """Deleting and collecting go on in the background."""
        self.stock_up()
        deadline, before = time.monotonic() + seconds, None
        while True:
            self.server.request("POST", "/v1/gc")
            time.sleep(0.3)
            now = levels.measure(self.server)
            if is_settled(before, now) or time.monotonic() > deadline:
                return now
            before = now

    def warm_up(self):
        """The starting levels are those of an empty server that has done everything once."""
        first = self.clients[0]
        for name in WEIGHTS:
            self.checked(first, first.work, name)
        self.checked(first, first.leave)
        first.counts.clear()
        jail = self.server.data_dir / "jail"
        return self.settle(
            WAIT, lambda last, now: levels.is_steady(last, now) and not any(jail.glob("layers/*"))
        )

    def risen(self, start, end):
        return levels.risen(start, end, sanitized="san" in self.options.build.name)

    def sabotage(self):
        """Does, behind the clients' backs, one wrong of each kind that the soak is there to see."""
        changed, robbed, *_ = self.clients
        for client in (changed, robbed):
            client.work("checkpoint")
        changed.sh(changed.boxes[0].id, "echo >wrong")
        robbed.delete(f"/v1/checkpoints/{next(iter(robbed.checkpoints))}")
        stray = self.server.create()
        stray.write("noise", self.rng.randbytes(4 << 20))
        stray.checkpoint()
        stray.post("/processes", id="hog", argv=["sh", "-c", HOG])
        stray.post("/processes/hog/wait", log="full")
        for _ in range(8):
            self.server.create(env={"BALLAST": "x" * 30_000})
        unfinished = self.held.enter_context(socket.create_connection(("127.0.0.1", PORT)))
        head = f"POST {stray.path}/tools/write HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Authorization: Bearer {self.server.key}\r\nContent-Length: {BULK + 1}\r\n\r\n"
        unfinished.sendall(head.encode() + b" " * BULK)

    def run(self):
        start, disk = self.warm_up(), levels.on_disk(self.server)
        names = set(levels.files(self.server))
        began, cpu = time.monotonic(), levels.cpu_seconds()
        with ThreadPoolExecutor(1) as pool:
            killing = pool.submit(self.keep_killing)
            self.everyone(self.keep_working)
            killing.result()
        seconds = time.monotonic() - began
        cores = (levels.cpu_seconds() - cpu) / seconds
        busy = levels.measure(self.server)
        if self.options.sabotage:
            self.sabotage()
        self.everyone(lambda client: self.checked(client, client.audit))
        if not (checked := self.server.request("POST", "/v1/fsck").json()).get("ok"):
            self.find(f"fsck: {checked}")
        self.everyone(lambda client: self.checked(client, client.leave))
        end = self.settle(self.options.settle, lambda _, now: not self.risen(start, now))

        for name in self.risen(start, end):
            self.find(f"{name} rose from {start[name]} to {end[name]}")
        if "files" in self.risen(start, end):
            say(f"new files: {sorted(map(str, set(levels.files(self.server)) - names))[:40]}")
        print(f"\n{'':22}{'start':>10}{'at work':>10}{'end':>10}{'slack':>10}")
        for name in (name for name in end if not name.startswith("rows")):
            slack = "" if name in levels.KEPT else levels.SLACK.get(name, 0)
            print(f"{name:22}{start[name]:10}{busy[name]:10}{end[name]:10}{slack:10}")
        print(f"The whole data directory: {disk} KiB, then {levels.on_disk(self.server)}")
        logged = collections.Counter(re.sub(r"\w*\d\w*", "_", self.server.log).splitlines())
        for line, count in logged.most_common(10):
            print(f"Logged {count} times: {line}")
        print(f"Counts: {dict(self.counts().most_common())}")
        print(f"Kills: {dict(self.victims)}; slowest start {max(self.restarts, default=0):.2f} s")
        print(f"{len(self.clients)} clients, {seconds:.0f} s, {cores:.2f} cores, ", end="")
        print(f"seed {self.options.seed}: {len(self.findings)} findings")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--build", type=Path, default=BUILD, help="the directory of the programs")
    option("--minutes", type=float, default=30)
    option("--clients", type=int, default=50)
    option("--seed", type=int, default=1)
    option("--kill-every", type=float, default=60, help="seconds; 0 is never")
    option("--pause", type=float, default=3, help="a client's mean seconds between steps")
    option("--settle", type=float, default=120, help="seconds for the levels to come back")
    option("--sabotage", action="store_true", help="show that the checks can fail")
    options = parser.parse_args()
    if os.getppid() != 1 or len(levels.processes()) > 0:
        parser.error("start it through tests/soak/run")
    with Scripted() as models:
        settings = {"max_instances": 20 * options.clients + 20}
        settings["repair"] = {"evaluation_timeout_s": WAIT}  # the machine may be busy
        env = teach(models) | EXACT_HEAP
        with contextlib.closing(Server(settings, env, on_postgres=False)) as server:
            server.account.programs = options.build.resolve()
            soak = Soak(server.start(PORT), options)
            try:
                with soak.held:
                    soak.run()
            finally:
                if not options.sabotage and (soak.findings or sys.exc_info()[0]):
                    print(f"The server's log:\n{server.log[-1_000_000:]}")
    return bool(soak.findings)


if __name__ == "__main__":
    sys.exit(main())
