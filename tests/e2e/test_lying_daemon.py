"""What the jail does with requests that no honest daemon would send."""

import contextlib
import errno
import random
import socket

import pytest

from harness import Server, needs_root
from lying import OPS, Jail, request

STREAMING = "UNPACK CHANGES READ EXPORT IMPORT VERIFY SURVEY STORE_VOLUME DUMP LOAD OFFER ACCEPT"
CLIMBING = b"../../../../../../../../ab"
UNENDED = b"a" * 27

MALFORMED = {
    "a short packet": request("STOP")[:-1],
    "a long packet": request("STOP") + b"\0",
    "an unknown request": request(OPS["JAIL_OPS"]),
    "an unknown flag": request("STOP", flags=1 << 31),
    "no id": request("REMOVE", id=b""),
    "an id that climbs": request("REMOVE", id=CLIMBING),
    "an id without end": request("REMOVE", id=UNENDED),
    "a bad id that is not needed": request("THAW", id=CLIMBING),
    "a base that climbs": request("CHECKPOINT", base=CLIMBING),
    "a parent without end": request("CHECKPOINT", parent=UNENDED),
    "a target that climbs": request("EXTRACT", target=CLIMBING),
    "no target": request("EXTRACT", target=b""),
    "a layer that climbs": request("SEAL", layers=[CLIMBING]),
    "too many layers": request("SEAL", layers=[b"a" * 26] * 100, layer_count=101),
    "a path without end": request("MOUNT", path=b"a" * 1024),
    "a volume out of place": request("STOP", volumes=[(b"a" * 26, b"/v")]),
    "no stream": request("EXPORT"),
}


def assert_ends(jail):
    status, log = jail.close()
    assert status == 1
    assert "malformed" in log


@pytest.fixture
def jail(bothy):
    made = Jail(bothy)
    yield made
    if made.process.returncode is None:
        assert made.close()[0] == 0


@pytest.fixture
def listener(bothy):
    """Stands for a service of the host's."""
    with socket.socket(socket.AF_UNIX) as made:
        made.bind(str(bothy.tmp / "service"))
        made.listen()
        yield made


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_request_ends_the_jail(jail, name):
    assert jail.ask(MALFORMED[name]) is None
    assert_ends(jail)


@pytest.mark.parametrize(
    ("op", "given"),
    [
        ("VERIFY", "file"),
        ("VERIFY", "client"),
        ("VERIFY", "accepted"),
        ("STOP", "pair"),
        ("START", "file"),
        ("START", "pair"),
        ("DRIVE", "file"),
    ],
)
def test_root_uses_no_descriptor_that_leads_elsewhere(jail, bothy, listener, op, given):
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(socket.socket(socket.AF_UNIX))
        client.connect(listener.getsockname())
        pair = [stack.enter_context(each) for each in socket.socketpair()]
        descriptors = {
            "client": client,
            "accepted": stack.enter_context(listener.accept()[0]),
            "file": stack.enter_context((bothy.tmp / "file").open("w+")),
            "pair": pair[0],
        }
        assert jail.ask(request(op), descriptors[given]) is None
    assert_ends(jail)


def test_root_replies_to_nobody_but_the_daemon(jail, bothy):
    with contextlib.ExitStack() as stack:
        service, client = (
            stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) for _ in "ab"
        )
        service.bind(str(bothy.tmp / "service"))
        client.connect(service.getsockname())
        jail.send(request("STOP"), client)
        assert_ends(jail)
        with pytest.raises(BlockingIOError):
            service.recv(1, socket.MSG_DONTWAIT)


def test_a_reply_need_not_be_awaited(jail):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.close()
    with theirs:
        jail.send(request("THAW", id=b""), theirs)
    assert jail.ask(request("STOP")) == (0, "")


def test_a_start_stays_within_the_jails_own_names(jail, listener):
    volume = b"a" * 26
    refused = [
        *({"group": name} for name in (b"", b"../g", b"a/b", b"g" * 63, b"g" * 64)),
        *({name: 0} for name in ("memory_mb", "cpu_millis", "processes")),
        {"processes": 2**32 - 1},
        *(
            {"volumes": [(volume, path)]}
            for path in (b"", b"/.", b"/../v", b"/proc/sys", b"/bin/v")
        ),
    ]
    for fields in refused:
        assert jail.ask(request("START", **fields), listener)[0] == errno.EINVAL, fields
        assert jail.ask(request("REMOVE")) == (0, "")
    assert jail.ask(request("START", volumes=[(volume, b"/v")]), listener) == (0, "")
    assert jail.ask(request("START"), listener)[0] == errno.EEXIST


def test_requests_in_any_order_and_noise_on_streams_are_all_answered(jail, bothy):
    seeded = random.Random(1)
    names = [op.removeprefix("JAIL_") for op in OPS if op not in ("JAIL_OPS", "JAIL_DRIVE")]
    ids = [letter * 26 for letter in (b"a", b"b")]
    heads = [b"", b"bothy objects 1\n", b"bothy roots 1\n", b"\0\0\0\0\1\0\0\0"]
    before, successes = set(bothy.home.iterdir()), set()
    for op in seeded.sample(names * 3 + ["START", "CHECKPOINT"] * 6, len(names) * 3 + 12):
        chosen = {name: seeded.choice(ids) for name in ("id", "target")}
        chosen |= {name: seeded.choice([*ids, *[b""] * 6]) for name in ("base", "parent")}
        packet = request(op, layers=ids[: op == "SEAL"], path=b"/mnt", **chosen)
        ours, theirs = socket.socketpair()
        with ours, theirs, socket.socket(socket.AF_UNIX) as guests:
            ours.sendall(seeded.choice(heads) + seeded.randbytes(seeded.choice([0, 27, 600])))
            ours.shutdown(socket.SHUT_RDWR)
            guests.bind("")
            guests.listen()
            more = [guests] if op == "START" else [theirs] if op in STREAMING.split() else []
            outcome = jail.ask(packet, *more)
        assert outcome, f"the worker for {op} died"
        successes |= {op} if outcome[0] == 0 else set()
    assert successes >= {"START", "CHECKPOINT", "REMOVE"}
    assert set(bothy.home.iterdir()) == before
    assert list(bothy.tmp.iterdir()) == [jail.data]


@needs_root
def test_root_follows_no_link_that_the_last_daemon_left():
    with contextlib.closing(Server(on_postgres=False)) as server:
        server.start().stop()
        (server.data_dir / "daemon/node").symlink_to(server.data_dir / "api-key")
        result = server.account("serve", "--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
        assert result.returncode == 1
        assert "symbolic links" in result.stderr
