"""Mixed work from many clients, on a server that is killed again and again. See CONTRIBUTING.md."""

import argparse
import collections
import contextlib
import os
import random
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import levels
from client import WEIGHTS, Client, teach
from harness import WAIT, Server
from oracle import Outages
from scripted import Scripted

PORT = 8787
VICTIMS = ("daemon", "daemon", "daemon and jail", "daemon", "jail")
HOG = "x=$(yes | head -c 24M); echo full; sleep 600; :"
SPARES = 16  # of either kind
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
        daemon.wait(WAIT)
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
        return self.settle(WAIT, lambda last, now: last == now and not any(jail.glob("layers/*")))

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
        end = self.settle(self.options.settle, lambda _, now: not levels.risen(start, now))

        for name in levels.risen(start, end):
            self.find(f"{name} rose from {start[name]} to {end[name]}")
        if "files" in levels.risen(start, end):
            say(f"new files: {sorted(map(str, set(levels.files(self.server)) - names))[:40]}")
        print(f"\n{'':16}{'start':>10}{'at work':>10}{'end':>10}")
        for name in (name for name in end if not name.startswith("rows")):
            print(f"{name:16}{start[name]:10}{busy[name]:10}{end[name]:10}")
        print(f"With history, logs and free pages: {disk} KiB, then {levels.on_disk(self.server)}")
        print(f"Counts: {dict(self.counts().most_common())}")
        print(f"Kills: {dict(self.victims)}; slowest start {max(self.restarts, default=0):.2f} s")
        print(f"{len(self.clients)} clients, {seconds:.0f} s, {cores:.2f} cores, ", end="")
        print(f"seed {self.options.seed}: {len(self.findings)} findings")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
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
        with contextlib.closing(Server(settings, teach(models), on_postgres=False)) as server:
            soak = Soak(server.start(PORT), options)
            try:
                soak.run()
            finally:
                if not options.sabotage and (soak.findings or sys.exc_info()[0]):
                    print(f"The server's log:\n{server.log[-1_000_000:]}")
    return bool(soak.findings)


if __name__ == "__main__":
    sys.exit(main())
