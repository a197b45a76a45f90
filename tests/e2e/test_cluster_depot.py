"""What passes between nodes and their bucket, seen by a relay in front of SeaweedFS."""

import contextlib
import http.client
import random
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clustering import CALM_LEASE_S, Cluster
from harness import WAIT, eventually, slow

PREFIX = "my things/été+1"
KIB, MIB = 1 << 10, 1 << 20


@dataclass
class Call:
    method: str
    path: str
    size: int


class Passing(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.hook(self) or self.pass_on()
        self.server.calls.append(Call(self.command, self.path, len(self.body) + len(answer)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer)

    do_GET = do_HEAD = do_PUT = do_DELETE = relay

    def pass_on(self):
        with contextlib.closing(http.client.HTTPConnection(self.server.origin)) as connection:
            connection.request(self.command, self.path, self.body, dict(self.headers))
            response = connection.getresponse()
            return response.status, response.read()

    def log_message(self, *args):
        pass


class Relay(ThreadingHTTPServer):
    """Speaks TLS. A `hook` sees each request first, and may answer (status, body) itself."""

    request_queue_size = 128

    def __init__(self, origin, directory):
        super().__init__(("127.0.0.1", 0), Passing)
        self.origin, self.calls, self.hook = origin, [], lambda request: None
        certificate, key = directory / "relay.pem", directory / "relay.key"
        command = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=relay", "-newkey", "ec"]
        command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", key, "-out", certificate]
        command += ["-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        url = f"https://127.0.0.1:{self.server_port}"
        self.env = {"AWS_ENDPOINT_URL_S3": url, "AWS_CA_BUNDLE": str(certificate)}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """Nodes hang up on it, as they should."""

    @contextlib.contextmanager
    def watch(self, method):
        """Yields a list, which afterwards has the sizes of those requests for packs."""
        sizes, first = [], len(self.calls)
        yield sizes
        sizes += [c.size for c in self.calls[first:] if c.method == method and "/packs/" in c.path]

    @contextlib.contextmanager
    def hooked(self, hook):
        before, self.hook = self.hook, hook
        try:
            yield
        finally:
            self.hook = before

    @contextlib.contextmanager
    def holding(self, method):
        """The first such request for a pack waits until the end. Yields a wait for it to come."""
        came, freed = threading.Event(), threading.Event()

        def hook(request):
            if request.command == method and "/packs/" in request.path and not came.is_set():
                came.set()
                freed.wait(WAIT)

        with self.hooked(hook):
            try:
                yield lambda: eventually(came.is_set)
            finally:
                freed.set()


@pytest.fixture(scope="module")
def relay(site, tmp_path_factory):
    origin = site.objects.env["AWS_ENDPOINT_URL"].removeprefix("http://")
    with Relay(origin, tmp_path_factory.mktemp("relay")) as made:
        yield made
        made.shutdown()


@pytest.fixture(scope="module")
def pair(site, relay):
    """Two nodes that save nothing by themselves."""
    made = Cluster(site, {"node": {"save_s": 86400}}, relay.env, CALM_LEASE_S)
    made.env["BOTHY_OBJECTS"] += f"/{PREFIX}/"
    with contextlib.closing(made):
        yield made.start(2)


@pytest.fixture
def owned(pair):
    """A sandbox, made through the node that has it; and the other node."""
    made = pair.nodes[0].create()
    owner = pair.owner(made)
    yield owner.view(made), pair.others(owner)[0]
    made.request("DELETE", "")


def checkpoint_file(node, checkpoint, name):
    return node.request("GET", f"/v1/checkpoints/{checkpoint}/file/workspace/{name}")


def packs_of(cluster, checkpoint):
    query = f"SELECT pack FROM depot_needs WHERE root = '{checkpoint}'"
    return {pack for [pack] in cluster.sql(query)}


def stored(cluster):
    """The keys of the cluster's packs in the bucket, by their ids."""
    [[depot]] = cluster.sql("SELECT id FROM depot")
    keys = cluster.objects.sizes(cluster.bucket)
    return {key[-26:]: key for key in keys if key.startswith(f"{PREFIX}/{depot}/packs/")}


def forget(node, *checkpoints):
    for checkpoint in checkpoints:
        assert node.request("DELETE", f"/v1/checkpoints/{checkpoint}").status == 204


def collect(*nodes):
    with ThreadPoolExecutor() as pool:
        for answer in pool.map(lambda node: node.request("POST", "/v1/gc"), nodes):
            assert answer.status == 200, answer


def assert_tidy(cluster):
    collect(*cluster.nodes)
    needed = {pack for [pack] in cluster.sql("SELECT pack FROM depot_needs")}
    assert set(stored(cluster)) == needed


def figure(node, name):
    metrics = node.request("GET", "/metrics").body.decode()
    return float(re.search(rf"^bothy_bucket_{name}_total (.*)", metrics, re.MULTILINE)[1])


def refusal(code, more=""):
    return f"<Error><Code>{code}</Code>{more}</Error>".encode()


def test_packs_stay_few_and_full_and_go_with_their_checkpoints(pair, relay, owned):
    box, other = owned
    dice, files, made = random.Random(2), {}, []
    box.write("bulk", dice.randbytes(MIB))
    for step in range(24):
        files[f"f{step}"] = dice.randbytes(4 * KIB)
        box.write(f"f{step}", files[f"f{step}"])
        made.append(box.checkpoint())
    assert len(packs_of(pair, made[-1])) <= 8
    assert box.sh("rm bulk").code == 0
    last = box.checkpoint()
    with relay.watch("GET") as gets:
        assert {name: checkpoint_file(other, last, name).body for name in files} == files
    assert sum(gets) < 2 * 24 * 4 * KIB

    before = set().union(*(packs_of(pair, each) for each in [made[0], last]))
    kept = packs_of(pair, last)
    forget(other, *made)
    assert_tidy(pair)
    assert before & set(stored(pair)) == kept != before


def test_a_put_outlives_the_collection_of_what_it_leaned_on(pair, relay, owned):
    box, other = owned
    data = random.Random(3).randbytes(64 * KIB)
    box.write("old", data)
    first = box.checkpoint()
    leaned_on = packs_of(pair, first)
    box.write("new", "new")
    with ThreadPoolExecutor() as pool:
        with relay.holding("PUT") as wait:
            second = pool.submit(box.checkpoint)
            wait()
            # Through the API, a sandbox's last checkpoint would be kept for it.
            needs = f"FROM depot_needs WHERE root = '{first}'"
            pair.sql(f"INSERT INTO depot_loose (pack) SELECT pack {needs}; DELETE {needs}")
            collect(other)
            assert not leaned_on & set(stored(pair))
        assert checkpoint_file(other, second.result(), "old").body == data
    damage = other.request("POST", "/v1/fsck").json()["damage"]
    assert [each["checkpoint"] for each in damage] == [first]
    forget(other, first)
    box.delete()
    assert_tidy(pair)


@pytest.mark.parametrize("harm", ["altered", "cut short", "deleted"])
def test_a_damaged_pack_is_named_and_never_leaned_on(pair, owned, harm):
    box, other = owned
    data = random.Random(harm).randbytes(64 * KIB)
    box.write("a", data)
    first = box.checkpoint()
    [pack] = packs_of(pair, first)
    key = stored(pair)[pack]
    good = pair.objects.read(pair.bucket, key)
    if harm == "deleted":
        pair.objects.delete(pair.bucket, key)
    else:
        rest = bytes(9) + good[9009:] if harm == "altered" else b""
        pair.objects.write(pair.bucket, key, good[:9000] + rest)

    answer = checkpoint_file(other, first, "a")
    assert (answer.status, pack in answer.body.decode()) == (500, True), answer
    second = box.checkpoint()
    assert checkpoint_file(other, second, "a").body == data
    [finding] = other.request("POST", "/v1/fsck").json()["damage"]
    assert (finding["checkpoint"], pack in finding["message"]) == (first, True)

    pair.objects.write(pair.bucket, key, good)
    assert other.request("POST", "/v1/fsck").json()["ok"]
    assert checkpoint_file(other, first, "a").body == data


def test_a_bucket_that_is_busy_or_ignores_ranges_is_borne_with(relay, owned):
    box, other = owned
    seen = set()

    def hook(request):
        del request.headers["Range"]
        if request.path not in seen:
            seen.add(request.path)
            return 503, refusal("SlowDown")
        return None

    box.write("a", "patience")
    before = figure(other, "failures"), figure(other, "received_bytes")
    with relay.hooked(hook):
        checkpoint = box.checkpoint()
        seen.clear()
        assert checkpoint_file(other, checkpoint, "a").body == b"patience"
    assert figure(other, "failures") > before[0]
    assert figure(other, "received_bytes") > before[1]


def test_a_silent_bucket_is_503_for_all_and_leaves_nothing_behind(pair, relay, owned):
    box, other = owned
    box.write("a", "kept")
    freed, held = threading.Event(), []

    def hook(request):
        held.append(request.command)
        freed.wait(WAIT)

    with relay.watch("PUT") as late, relay.hooked(hook):
        answers = [box.request("POST", "/checkpoints", {}) for _ in range(2)]
        assert [(each.status, "Retry-After" in each.headers) for each in answers] == [(503, 1)] * 2
        assert "the bucket is out of reach" in answers[0].body.decode()
        assert held.count("PUT") == 1  # the second did not try
        first = len(relay.calls)
        freed.set()
        eventually(lambda: any(call.method == "PUT" for call in relay.calls[first:]))
    assert len(late) == 1
    eventually(lambda: box.request("POST", "/checkpoints", {}).status == 200)
    assert_tidy(pair)
    assert other.request("POST", "/v1/fsck").json()["ok"]


def test_an_upload_that_arrives_after_its_node_died_is_deleted(pair, relay, owned):
    box, other = owned
    box.write("a", "orphan")
    assert_tidy(pair)
    before = set(stored(pair))
    with ThreadPoolExecutor() as pool, relay.holding("PUT") as wait:
        pool.submit(box.checkpoint)
        wait()
        box.server.kill()
        box.server.start()
        collect(other)
    eventually(lambda: set(stored(pair)) - before)
    pair.sql("UPDATE depot_trash SET due = now()")
    assert_tidy(pair)
    assert pair.sql("SELECT count(*) FROM depot_trash") == [["0"]]


def test_two_clusters_share_a_prefix(pair, owned, start_cluster):
    box, other = owned
    box.write("a", "the same")
    ours = box.checkpoint()
    second = start_cluster(
        1, env={"BOTHY_OBJECTS": pair.env["BOTHY_OBJECTS"]}, lease_s=CALM_LEASE_S
    )
    second.bucket = pair.bucket
    theirs = second.nodes[0].create()
    theirs.write("a", "the same")
    checkpoint = theirs.checkpoint()
    assert_tidy(pair)
    assert stored(second)
    forget(second.nodes[0], checkpoint)
    theirs.delete()
    eventually(lambda: collect(*second.nodes) or not stored(second))
    assert checkpoint_file(other, ours, "a").body == b"the same"


@pytest.fixture(scope="module")
def vacant(site, relay):
    """A cluster that has had a bucket, and has no node now."""
    with contextlib.closing(Cluster(site, env=relay.env)) as made:
        made.start(1).nodes.pop().close()
        yield made


def fails_to_start(cluster, env):
    cluster.sql("DELETE FROM leases; DELETE FROM nodes")
    node = cluster.add(env=env)
    try:
        with pytest.raises(pytest.fail.Exception):
            node.start()
        return node.log
    finally:
        cluster.nodes.pop().close()


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"AWS_ACCESS_KEY_ID": None}, "set AWS_ACCESS_KEY_ID"),
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "check AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "check AWS_SECRET_ACCESS_KEY"),
        ({"AWS_CA_BUNDLE": None}, "AWS_CA_BUNDLE"),
        ({"BOTHY_OBJECTS": "s3://absent"}, "make the bucket, or correct `objects`"),
        ({"BOTHY_OBJECTS": "s3://{bucket}/elsewhere"}, "the same place on every node"),
    ],
)
def test_a_node_with_wrong_settings_says_what_to_change(vacant, env, advice):
    env = {name: value and value.format(bucket=vacant.bucket) for name, value in env.items()}
    assert advice in fails_to_start(vacant, env)


def test_a_token_is_signed_and_never_shown(vacant, relay):
    seen = []

    def hook(request):
        seen.append(request.headers)
        return 400, refusal("ExpiredToken", "<Token-0>sesame</Token-0>")

    env = {"AWS_SESSION_TOKEN": "sesame", "AWS_REGION": None, "AWS_DEFAULT_REGION": "eu-west-2"}
    with relay.hooked(hook):
        log = fails_to_start(vacant, env)
    assert "fresh AWS_SESSION_TOKEN" in log
    assert "sesame" not in log
    assert seen[-1]["x-amz-security-token"] == "sesame"
    assert "/eu-west-2/s3/" in seen[-1]["Authorization"]
    assert ";x-amz-security-token," in seen[-1]["Authorization"]


def test_keys_that_stop_working_are_503_with_the_reason(relay, owned):
    box, _ = owned
    box.write("a", "refused")
    moved = 400, refusal("AuthorizationHeaderMalformed", "<Region>eu-west-2</Region>")
    with relay.hooked(lambda request: moved):
        answer = box.request("POST", "/checkpoints", {})
    assert (answer.status, b"set AWS_REGION to eu-west-2" in answer.body) == (503, True), answer
    box.checkpoint()


@slow
@pytest.mark.concurrent
def test_puts_gets_and_collections_at_once_lose_nothing(start_cluster):
    cluster = start_cluster(3, {"node": {"lease_s": CALM_LEASE_S, "save_s": 1}})

    def live(seed):
        dice, files, last = random.Random(seed), {}, None
        made = cluster.nodes[seed % 3].create()
        box = cluster.owner(made).view(made)
        for _ in range(15):
            name = f"f{dice.randrange(6)}"
            files[name] = dice.randbytes(dice.randrange(1, 64 * KIB))
            box.write(name, files[name])
            before, last = last, box.checkpoint()
            node = dice.choice(cluster.nodes)
            if before:
                forget(node, before)
            if dice.random() < 0.3:
                collect(node)
            node = dice.choice(cluster.nodes)
            assert {name: checkpoint_file(node, last, name).body for name in files} == files
        forget(node, last)
        assert seed > 1 or node.request("POST", "/v1/fsck").json()["ok"]
        box.delete()

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(live, range(12)))
    eventually(lambda: collect(*cluster.nodes) or not stored(cluster))


@slow
@pytest.mark.parametrize("fault", ["stopped", "stalled", "black-holed"])
def test_many_callers_get_through_an_outage(start_cluster, fault):
    cluster = start_cluster(1, {"node": {"lease_s": CALM_LEASE_S}})
    [node], objects = cluster.nodes, cluster.objects
    boxes = [node.create() for _ in range(24)]
    for box in boxes:
        box.write("a", box.id)
    faults = {"stopped": objects.stopped, "stalled": objects.stalled}
    with faults.get(fault, lambda: node.cut_off(objects))(), ThreadPoolExecutor(24) as pool:
        for wave in ("first", "second"):
            began = time.monotonic()
            answers = pool.map(lambda box: box.request("POST", "/checkpoints", {}), boxes)
            assert {answer.status for answer in answers} == {503}
            print(f"{fault}: the {wave} wave was refused in {time.monotonic() - began:.1f} s")
    began = time.monotonic()
    eventually(lambda: boxes[0].request("POST", "/checkpoints", {}).status == 200)
    print(f"{fault}: healed in {time.monotonic() - began:.1f} s")
    for box in boxes:
        box.checkpoint()
    assert node.request("POST", "/v1/fsck").json()["ok"]


# These come last, so that no fsck has to read what they leave.

MANY_FILES = """
import os
for d in range(200):
    os.mkdir(str(d))
    for f in range(200):
        with open(f"{d}/{f}", "w") as file:
            file.write(f"{d}/{f} " + os.urandom(100).hex())
"""


@pytest.mark.heavy
def test_forty_thousand_files_are_a_few_requests_and_a_change_is_a_few_bytes(relay, owned):
    box, other = owned
    assert box.exec("python3", "-c", MANY_FILES).code == 0
    with relay.watch("PUT") as puts:
        whole = box.checkpoint()
    with relay.watch("GET") as gets:
        assert checkpoint_file(other, whole, "199/199").body == box.read("199/199")
    box.write("7/7", "changed")
    with relay.watch("PUT") as later_puts, relay.watch("GET") as later_gets:
        changed = box.checkpoint()
        assert checkpoint_file(other, changed, "7/7").body == b"changed"
    print(f"{puts=} {gets=} {later_puts=} {later_gets=}")
    assert (len(puts), len(gets), len(later_puts), len(later_gets)) == (1, 2, 1, 2)
    assert sum(later_puts) == sum(later_gets) < 32 * KIB


def test_only_what_is_lacking_goes_either_way(pair, relay, owned):
    box, other = owned
    data = random.Random(1).randbytes(20 * MIB)
    box.write("large", data)
    with relay.watch("PUT") as puts:
        first = box.checkpoint()
    assert len(puts) == 2
    assert max(puts) < 18 * MIB
    assert checkpoint_file(other, first, "large").body == data

    with relay.watch("PUT") as puts:
        box.checkpoint()
    assert puts == []

    assert box.sh("printf x | dd of=large bs=1 seek=5000000 conv=notrunc").code == 0
    with relay.watch("PUT") as puts:
        box.checkpoint()
    assert MIB < sum(puts) < MIB + 8 * KIB

    # Another tenant's has the same bytes in packs of its own, of which `other` lacks only a part.
    stranger = box.server.tenant("stranger")
    exported = box.server.request("GET", f"/v1/checkpoints/{box.checkpoint()}/export").body
    theirs = stranger.request("POST", "/v1/checkpoints/import", exported).json()["id"]
    assert not packs_of(pair, theirs) & packs_of(pair, first)
    far = other.tenant("stranger")
    with relay.watch("GET") as gets:
        assert checkpoint_file(far, theirs, "large").body == box.read("large")
    assert MIB < sum(gets) < MIB + 64 * KIB
