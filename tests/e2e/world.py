"""A small internet for the tests, with no route to the real one.

Run as root, each test process moves into a network namespace of its own, the "host", where the
servers under test run too. A second namespace, "outside", is joined to it, and has the addresses
below. Names resolve only from a private /etc/hosts.
"""

import contextlib
import ctypes
import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000

HOST, HOST6 = "203.0.113.1", "2001:db8::1"  # public, but the host's own
PUBLIC, OTHER_PUBLIC, PUBLIC6 = "203.0.113.10", "203.0.113.11", "2001:db8::10"
PRIVATE, PRIVATE6, METADATA = "10.9.8.7", "fd00:9::7", "169.254.169.254"

libc = ctypes.CDLL(None, use_errno=True)


def call(function, *args):
    if function(*args) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def ip(*commands, **options):
    subprocess.run(
        ["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, **options
    )


def own_network():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def new_network():
    call(libc.unshare, CLONE_NEWNET)
    ip("link set lo up")
    return own_network()


class World:
    """Moves this thread, and all that it starts from now on, into the host's namespace."""

    def __init__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="bothy-world-", dir="/var/tmp"))
        self.dir.chmod(0o755)
        self.far, self.near = new_network(), new_network()
        self.join()
        self.names = {}
        call(libc.unshare, CLONE_NEWNS)
        subprocess.run(["mount", "--make-rslave", "/"], check=True)
        self.name()
        (self.dir / "resolv.conf").write_text("nameserver 127.0.0.1\n")  # where nobody listens
        for name in ("hosts", "resolv.conf"):
            subprocess.run(["mount", "--bind", self.dir / name, f"/etc/{name}"], check=True)

    def join(self):
        far = f"/proc/self/fd/{self.far}"
        ip(f"link add near type veth peer name far netns {far}", pass_fds=[self.far])
        ip(*self.addresses("near", HOST, HOST6))
        ip("route add default dev near", "route add ::/0 dev near")
        with self.outside():
            ip(*self.addresses("far", PUBLIC, OTHER_PUBLIC, PUBLIC6, PRIVATE, PRIVATE6, METADATA))
            ip("route add default dev far", "route add ::/0 dev far")

    @staticmethod
    def addresses(device, *addresses):
        added = [f"address add {a} dev {device}" + " nodad" * (":" in a) for a in addresses]
        return [*added, f"link set {device} up"]

    def close(self):
        shutil.rmtree(self.dir)

    @contextlib.contextmanager
    def outside(self):
        """Sockets, threads and processes that are made in the block are outside for good."""
        call(libc.setns, self.far, CLONE_NEWNET)
        try:
            yield
        finally:
            call(libc.setns, self.near, CLONE_NEWNET)

    def name(self, name=None, *addresses):
        """Makes `name` resolve, on the host, to just these addresses."""
        if name:
            self.names[name] = addresses
        lines = ["127.0.0.1 localhost", "::1 localhost"]
        lines += [f"{address} {name}" for name, all_ in self.names.items() for address in all_]
        (self.dir / "hosts").write_text("\n".join(lines) + "\n")

    def openssl(self, stem, *args):
        key, certificate = self.dir / f"{stem}.key", self.dir / f"{stem}.pem"
        if not certificate.exists():
            command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={stem}"]
            command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
            command += ["-keyout", key, "-out", certificate, *args]
            subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    @property
    def authority(self):
        """The file of the authority that signs the certificates out here."""
        return self.openssl("authority", "-addext", "keyUsage=critical,keyCertSign")[0]

    def certificate(self, name):
        """(certificate, key) files for a host."""
        signed = ["-CA", self.authority, "-CAkey", self.authority.with_suffix(".key")]
        extensions = [f"subjectAltName=DNS:{name}", "basicConstraints=CA:FALSE"]
        return self.openssl(name, *signed, *(x for e in extensions for x in ("-addext", e)))

    @contextlib.contextmanager
    def http(self, handler, name=None, address=PUBLIC, port=0, tls=False):
        """Serves HTTP outside. Yields the server, which has a `url` and a `port`."""
        family = {"address_family": socket.AF_INET6 if ":" in address else socket.AF_INET}
        with self.outside():
            server = type("Server", (ThreadingHTTPServer,), family)((address, port), handler, False)
            server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.socket.bind((address, port))  # server_bind() would look up its name
            server.socket.listen(128)
        server.server_name, server.port = name, server.socket.getsockname()[1]
        server.server_port = server.port
        if name:
            self.name(name, address)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.certificate(name))
            server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        host = name or (f"[{address}]" if ":" in address else address)
        server.url = f"{'https' if tls else 'http'}://{host}:{server.port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            server.server_close()
