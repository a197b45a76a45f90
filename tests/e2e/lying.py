"""The two internal protocols from the wrong side: a daemon to a real jail, a guest to a daemon."""

import contextlib
import ctypes
import os
import re
import socket
import struct
import subprocess
import threading

from harness import ROOT, WAIT, check_sanitizers

ID_SIZE = 27
Id = ctypes.c_char * ID_SIZE
U32 = ctypes.c_uint32


def enumeration(header, name):
    """Its members' values, by name."""
    text = re.sub(r"/\*.*?\*/", "", (ROOT / "src/wire" / header).read_text(), flags=re.DOTALL)
    members = re.findall(r"(\w+)(?:\s*=\s*(\d+))?,", re.search(f"enum {name} {{([^}}]*)", text)[1])
    return {word: int(value or index) for index, (word, value) in enumerate(members)}


OPS = enumeration("jail.h", "jail_op")
FRAMES = enumeration("guest.h", "guest_frame")
FIELDS = enumeration("guest.h", "guest_field")


class Volume(ctypes.Structure):
    _fields_ = (("id", Id), ("path", ctypes.c_char * 256))


class Request(ctypes.Structure):
    _fields_ = (
        *((name, U32) for name in ("op", "flags", "memory_mb", "cpu_millis", "processes")),
        *((name, U32) for name in ("disk_mb", "files")),
        ("id", Id),
        ("group", ctypes.c_char * 64),
        ("allowed", ctypes.c_uint64 * 2),
        *((name, Id) for name in ("base", "parent", "target")),
        ("layer_count", U32),
        ("layers", Id * 100),
        *((name, ctypes.c_char * 1024) for name in ("path", "options")),
        ("volume_count", U32),
        ("volumes", Volume * 16),
    )


def request(op, layers=(), volumes=(), **fields):
    usual = {"memory_mb": 64, "cpu_millis": 1000, "processes": 16, "disk_mb": 64, "files": 1000}
    usual |= {"id": b"a" * 26, "target": b"b" * 26, "group": b"g"}
    usual |= {"layer_count": len(layers), "volume_count": len(volumes)}
    made = Request(op=OPS.get(f"JAIL_{op}", op), **usual | fields)
    for index, layer in enumerate(layers):
        made.layers[index].value = layer
    for index, volume in enumerate(volumes):
        made.volumes[index] = Volume(*volume)
    return bytes(made)


class Jail:
    """bothy-jail, as `bothy run` has it: at its end it removes its sandboxes and its directory."""

    def __init__(self, account):
        self.data = account.tmp / "data"
        self.data.mkdir()
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.control.settimeout(WAIT)
        script = 'exec "$0" --private 3<&0 4<"$1" 5</dev/null </dev/null'
        with theirs:
            self.process = subprocess.Popen(
                ["sh", "-c", script, account.programs / "bothy-jail", self.data],
                stdin=theirs,
                stderr=subprocess.PIPE,
                env={},
                text=True,
            )
        assert self.outcome(self.control) == (0, "")

    @staticmethod
    def outcome(answers):
        """The errno and the message; None if there will be no reply."""
        reply = answers.recv(4096)
        message = reply[4:].partition(b"\0")[0].decode()
        return (struct.unpack_from("i", reply)[0], message) if reply else None

    def send(self, packet, *sockets):
        socket.send_fds(self.control, [packet], [each.fileno() for each in sockets])

    def ask(self, packet, *more):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                self.send(packet, theirs, *more)
            ours.settimeout(WAIT)
            return self.outcome(ours)

    def close(self):
        """Returns its exit status and its log."""
        self.control.close()
        _, log = self.process.communicate(timeout=WAIT)
        check_sanitizers(log)
        assert not self.data.exists(), log
        return self.process.returncode, log


def field(tag, value):
    data = struct.pack("Q", value) if isinstance(value, int) else value
    return struct.pack("II", len(data), FIELDS[f"FIELD_{tag}"]) + data + b"\0"


def frame(kind, data=b"", **fields):
    data += b"".join(field(tag, value) for tag, value in fields.items())
    return struct.pack("II", len(data), FRAMES.get(f"GUEST_{kind}", kind)) + data


@contextlib.contextmanager
def impostor(sandbox, **answers):
    """Takes the place of a sandbox's guest. `answers` has, by the kind of request, the bytes to
    send or a function of the connection. It is busy, and refuses everything else."""
    path = sandbox.server.data_dir / "daemon/sockets" / sandbox.id
    aside = path.with_name("aside")
    answers = {"PING": frame("OK", VERSION=1, BUSY=1), **answers}
    by_number = {FRAMES[f"GUEST_{kind}"]: answer for kind, answer in answers.items()}
    refusal = frame("ERROR", ERRNO=38, MESSAGE=b"unknown")

    def talk(connection):
        with connection, contextlib.suppress(OSError, struct.error):
            connection.settimeout(WAIT)
            length, kind = struct.unpack("II", connection.recv(8))
            connection.recv(length)
            answer = by_number.get(kind, refusal)
            (answer if callable(answer) else lambda it: it.sendall(answer))(connection)

    def listen():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=talk, args=(listener.accept()[0],), daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        made = path.with_name("new")
        listener.bind(str(made))
        listener.listen()
        made.chmod(0o666)
        os.link(path, aside)
        made.replace(path)
        thread = threading.Thread(target=listen)
        thread.start()
        try:
            yield
        finally:
            aside.replace(path)
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
