"""A load for a cluster, the faults to put it through, and three checks that trust no node's word.

Each client has a sandbox, and goes round: a command writes a new file and calls a model, and then
the sandbox is checkpointed. The sandbox's first command on each node leaves a process behind, which
logs the host's uptime 20 times a second to a file of its own.
"""

import collections
import contextlib
import hashlib
import http.client
import itertools
import json
import random
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from harness import WAIT, Sandbox, collect, eventually
from provider import Provider, cap_of

RUN = "/v1/budget/runs/chaos"
TOKENS_A_SECOND = 1500  # less than the clients ask for, so that the budget is always in the way
INPUT_TOKENS = 12  # what the provider counts for each call, besides its output
PAUSE_S, PATIENCE_S, ROUNDS_AT_ONCE = 0.25, 1.5, 4
FILE_BYTES = 6400

ROUND = r"""name=$1 text=$2 request=$3
mkdir -p beats files
flock -n /tmp/beating bash -c '
    exec 3>>beats/$SRANDOM$SRANDOM 4<> <(:)
    while read -r now _ </proc/uptime; do echo "$now" >&3; read -rt 0.05 -u 4; done
' >/dev/null 2>&1 &
printf "$text%.0s" {1..100} >files/$name || exit
curl -s -m 5 -o /dev/null -w '%{http_code}' "$OPENAI_BASE_URL/chat/completions" -d "$request"
exit 0
"""


def settings(provider):
    service = {"kind": "openai", "upstream": provider.url, "secret": "sk-0123456789abcdef"}
    return {
        "node": {"save_s": 1},
        "services": {"gpt": {**service, "models": ["m"], "tenants": "*"}},
        "budgets": {"wait_s": 1},
    }


class Meter(Provider):
    """Answers slowly enough for faults to catch calls half way."""

    def send_whole(self, status, value):
        time.sleep(0.1)
        super().send_whole(status, value)


class Refused(Exception):
    """A failure that a client is told to expect, and to retry."""


@dataclass
class Client:
    id: str
    rng: random.Random
    kept: dict = field(default_factory=dict)  # checkpoint: (name, bytes) of the file new in it
    served_at: list = field(default_factory=list)  # (start, end) of each round that was whole


class Heartbeats:
    """Reads the logs in each node's writable layers, from outside. A log is held open from when it
    appears, so that nothing is missed if the node later throws the sandbox away."""

    def __init__(self, cluster):
        self.cluster, self.logs = cluster, {}

    def look(self):
        for node in self.cluster.nodes:
            # A log that came with a checkpoint is in a lower layer, and is never written again.
            for path in node.data_dir.glob("jail/sandboxes/*/root/workspace/beats/*"):
                if (key := (path.parts[-5], node.name, path.name)) not in self.logs:
                    with contextlib.suppress(FileNotFoundError):
                        self.logs[key] = path.open("rb")

    def lives(self):
        """For each sandbox, (first beat, last beat, node) of each incarnation, in order."""
        found = collections.defaultdict(list)
        for (sandbox, node, _), log in self.logs.items():
            log.seek(0)
            if beats := [float(line) for line in log.read().split(b"\n")[:-1]]:
                assert beats == sorted(beats)
                found[sandbox].append((beats[0], beats[-1], node))
        return {sandbox: sorted(lives) for sandbox, lives in found.items()}

    def close(self):
        for log in self.logs.values():
            log.close()


class Load(contextlib.ExitStack):
    def __init__(self, cluster, provider, seed, clients_a_node):
        super().__init__()
        self.cluster, self.front, self.provider = cluster, cluster.front, provider
        self.rng = random.Random(seed)
        self.heartbeats = self.enter_context(contextlib.closing(Heartbeats(cluster)))
        self.allowed, self.overspent = TOKENS_A_SECOND, []
        self.outcomes, self.surprises = collections.Counter(), []
        self.ending = threading.Event()
        assert self.front.request("PUT", RUN, {"tokens": self.allowed}).status == 200
        fields = {"services": ["gpt"], "network": "none", "run": "chaos"}
        boxes = [node.create_here(**fields) for node in cluster.nodes * clients_a_node]
        self.clients = [Client(box.id, random.Random(self.rng.random())) for box in boxes]
        pool = self.enter_context(ThreadPoolExecutor(len(boxes) + 2))
        self.callback(self.ending.set)
        self.jobs = [pool.submit(self.keep_busy, client) for client in self.clients]
        self.jobs += [pool.submit(self.repeat, 0.1, self.watch)]
        self.jobs += [pool.submit(self.repeat, 1, self.top_up)]

    def attempt(self, step, *args):
        try:
            step(*args)
        except Refused as refusal:
            self.outcomes[str(refusal)] += 1
        except (ConnectionError, http.client.HTTPException):
            self.outcomes["connection cut"] += 1

    def repeat(self, pause, step):
        while not self.ending.wait(pause):
            self.attempt(step)

    def keep_busy(self, client):
        """A round that stands still does not hold up the next, but it too must end by itself."""
        rounds = []
        with ThreadPoolExecutor(ROUNDS_AT_ONCE) as pool:
            while not self.ending.wait(PAUSE_S):
                if sum(not each.done() for each in rounds) < ROUNDS_AT_ONCE:
                    rounds.append(pool.submit(self.attempt, self.round, client))
                    wait(rounds[-1:], PATIENCE_S)
        for each in rounds:
            each.result()

    def stop(self):
        self.ending.set()
        for job in self.jobs:
            job.result()
        self.watch()

    def accept(self, what, status, headers, read):
        if status == 200:
            return
        body = read()
        if headers["Content-Type"] == "text/html" and status in (502, 503):
            raise Refused(f"{status} from the proxy")
        if status != 503 or not headers["Retry-After"]:
            self.surprises.append((what, status, body))
        raise Refused(f"{status} {json.loads(body)['code']}")

    def round(self, client):
        began, box = time.monotonic(), Sandbox(self.front, client.id)
        name = client.rng.randbytes(6).hex()
        text = client.rng.randbytes(FILE_BYTES // 200).hex()
        ask = {"model": "m", "max_tokens": client.rng.randrange(200, 900)}
        ask["metadata"] = {"script": {"greedy": True}}
        command = {"argv": ["bash", "-c", ROUND, "-", name, text, json.dumps(ask)]}
        with self.front.stream("POST", f"{box.path}/exec", command) as stream:
            self.accept("exec", stream.status, stream.headers, stream.read)
            done = collect(stream)
        if not done.exit:
            raise Refused(f"command failed: {done.error['code'] if done.error else 'stream cut'}")
        if done.code != 0:
            raise Refused(f"command ended with {done.code}")
        self.outcomes[f"model {done.text}"] += 1

        made = box.request("POST", "/checkpoints", {})
        self.accept("checkpoint", made.status, made.headers, lambda: made.body)
        if made.headers["Bothy-Recovered"] != stream.headers["Bothy-Recovered"]:
            raise Refused("told that the file may be lost")
        client.kept[made.json()["id"]] = (name, text.encode() * 100)
        client.served_at.append((began, time.monotonic()))

    def top_up(self):
        self.allowed += TOKENS_A_SECOND  # first, since a request that fails may yet have had effect
        answer = self.front.request("PUT", RUN, {"tokens": self.allowed})
        self.accept("top-up", answer.status, answer.headers, lambda: answer.body)

    def served(self):
        return sum(INPUT_TOKENS + cap_of(call.body) for call in list(self.provider.seen))

    def watch(self):
        self.heartbeats.look()
        if (served := self.served()) > self.allowed:
            self.overspent.append((served, self.allowed))

    def recovery(self, since):
        """Seconds from then until every client has had a whole round that began after it."""

        def ends():
            for job in filter(Future.done, self.jobs):
                job.result()
            each = [[end for start, end in c.served_at if start > since] for c in self.clients]
            return all(each) and max(map(min, each))

        try:
            eventually(ends)
        except AssertionError as failure:
            raise AssertionError(
                f"no recovery: {self.outcomes}, {self.surprises[-3:]}"
            ) from failure
        return ends() - since

    def busiest(self):
        owners = collections.Counter(self.cluster.owner(client) for client in self.clients)
        return owners.most_common(1)[0][0]

    # The three invariants. Each returns its breaches.

    def double_runs(self):
        """A sandbox's beats on one node must all come before its first on the next."""
        lives = self.heartbeats.lives()
        assert set(lives) == {client.id for client in self.clients}
        return [
            (sandbox, earlier, later)
            for sandbox, each in lives.items()
            for earlier, later in itertools.combinations(each, 2)
            if earlier[2] != later[2] and earlier[1] >= later[0]
        ]

    def overspending(self, server):
        """By the provider's count, at every moment. Nor may the catalog have forgotten any."""
        budget = server.get(RUN)
        charged = budget["spent"] + budget["reserved"]
        return self.overspent + [(self.served(), budget)] * (self.served() > charged)

    def lost_checkpoints(self, server):
        """Each must have its file, and the sandbox itself must have every one of those."""
        lost = []
        for client in self.clients:
            sums = Sandbox(server, client.id).request(
                "POST", "/exec", {"argv": ["sh", "-c", "cd files && sha256sum *"]}
            )
            present = collect(sums.body.splitlines()).stdout.decode() if sums.status == 200 else ""
            for checkpoint, (name, data) in client.kept.items():
                path = f"/v1/checkpoints/{checkpoint}/file/workspace/files/{name}"
                if (read := server.request("GET", path)).body != data:
                    lost.append((checkpoint, read.status, read.body[:200]))
                elif f"{hashlib.sha256(data).hexdigest()}  {name}\n" not in present:
                    lost.append((checkpoint, f"{name} is not in {client.id}", sums.body[:200]))
        return lost

    def survivor(self):
        """Ends every node, and gives a new one, which has only the database and the bucket."""
        gone = self.cluster.others()
        for node in gone:
            node.power_off()
        fresh = self.cluster.add().start()
        for node in gone:
            self.cluster.wait_for_state(node, "lost")
        return fresh

    # The faults. Each ends with all three nodes up, and returns its times, by their names.

    def rejoined(self, node):
        began = time.monotonic()
        self.cluster.wait_for_state(node, "up")
        self.front.balancer.wait_for(len(self.cluster.nodes))
        return time.monotonic() - began

    def lose_a_node(self):
        node = self.busiest()
        with node.cut_off():  # so that nobody hears of it
            node.power_off()
            times = {"served elsewhere": self.recovery(time.monotonic())}
        node.start()
        return times | {"rejoined": self.rejoined(node)}

    def kill_a_server(self):
        """Its sandboxes are left behind."""
        node = self.busiest()
        node.kill()
        times = {"served elsewhere": self.recovery(time.monotonic())}
        node.start()
        return times | {"rejoined": self.rejoined(node)}

    def cut_off(self, *from_whom):
        node = self.busiest()
        with node.cut_off(*from_whom):
            times = {"served elsewhere": self.recovery(time.monotonic())}
        return times | {"rejoined": self.rejoined(node)}

    def cut_a_node_from_the_database(self):
        return self.cut_off(self.cluster.database)

    def cut_a_node_from_everything(self):
        return self.cut_off()

    def drain_a_node(self):
        node, began = self.busiest(), time.monotonic()
        drained = node.account("node", "drain", node.name, env=self.front.client_env)
        assert drained.returncode == 0, drained
        times = {"drained": time.monotonic() - began}
        times["served elsewhere"] = self.recovery(time.monotonic())
        assert node.process.wait(WAIT) == node.stop() == 0
        node.start()
        return times | {"rejoined": self.rejoined(node)}

    def restart_the_database(self):
        self.cluster.database.restart()
        return {"served once it is back": self.recovery(time.monotonic())}

    def crash_the_database_for_two_leases(self):
        owners = [self.cluster.owner(client) for client in self.clients]
        self.cluster.database.stop(crash=True)
        time.sleep(2 * self.cluster.settings["node"]["lease_s"])
        self.cluster.database.start()
        times = {"served once it is back": self.recovery(time.monotonic())}
        assert [self.cluster.owner(client) for client in self.clients] == owners
        return times

    def without(self, outage):
        with outage:
            time.sleep(self.rng.uniform(1, 2))
        return {"served once it is back": self.recovery(time.monotonic())}

    def stop_the_bucket(self):
        return self.without(self.cluster.objects.stopped())

    def stall_the_bucket(self):
        return self.without(self.cluster.objects.stalled())
