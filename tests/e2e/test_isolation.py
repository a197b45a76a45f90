"""What a sandbox cannot see or do, under a server started by root and by an ordinary user."""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import host
from harness import IS_ROOT, Server, needs_root

SECRET = secrets.token_hex(16)


@pytest.fixture(scope="module", params=["root", "ordinary"])
def guarded(request):
    if request.param == "root" and not IS_ROOT:
        pytest.skip("needs root")
    server = Server(env={"OPENAI_API_KEY": SECRET}, ordinary=request.param == "ordinary")
    server.top_user = "root" if request.param == "root" else "user"
    with contextlib.closing(server):
        yield server.start()


@pytest.fixture
def box(guarded):
    made = guarded.create()
    yield made
    made.delete()


def as_top(box, script):
    """Runs as the most powerful user that the sandbox has."""
    return box.sh(script, user=box.server.top_user)


def python(box, program):
    return json.loads(box.exec("python3", "-c", program, user=box.server.top_user).text)


def test_the_image_is_a_usable_machine(box):
    assert (
        box.sh("id -un; id -u; pwd -P; echo $HOME").text == "user\n1000\n/workspace\n/home/user\n"
    )
    assert box.sh("touch a ~/b /tmp/c /dev/shm/d && echo x | awk '{print $1}'").text == "x\n"
    assert box.sh("cp /bin/true /tmp/t && /tmp/t && echo ran > /dev/stdout").text == "ran\n"
    assert box.exec("sh", "-lc", "true").events == [("exit", {"exit_code": 0})]
    server = "import socket; s = socket.create_server(('127.0.0.1', 80)); "
    assert python(box, server + "socket.create_connection(('localhost', 80)); print(1)") == 1


@needs_root
def test_sudo_works_and_changes_only_the_sandbox(server, sandbox):
    name = f"/usr/local/bin/{SECRET}"
    result = sandbox.sh(
        f"sudo cp /bin/true {name} && sudo rm /usr/bin/yes && sudo useradd -m guest && "
        f"sudo chown guest {name} && sudo -u guest id -un && stat -c %U {name} /usr/bin/sudo"
    )
    assert (result.text, result.stderr) == ("guest\nguest\nroot\n", b"")
    assert not os.path.exists(name)
    assert os.path.exists("/usr/bin/yes")
    other = server.create()
    assert other.sh(f"test -e /usr/bin/yes && ! test -e {name} && ! id guest").code == 0
    other.delete()


def test_no_host_file_outside_the_image(box):
    marker = box.server.account.home / SECRET
    marker.write_text(SECRET)
    for path in (marker, box.server.data_dir, Path(__file__), "/etc/machine-id", "/etc/ssh"):
        for prefix in ("", "/../../..", "/usr/../..", "/proc/self/root", "/proc/1/root"):
            assert as_top(box, f"test -e '{prefix}{path}'").code == 1, (prefix, path)
    listing = as_top(box, "find /home /root /run /sys /mnt /opt /tmp /var/tmp -mindepth 1").text
    assert listing.split() == ["/home/user", "/home/user/.npmrc", "/run/lock"]
    accounts = as_top(box, "cut -d: -f1 /etc/passwd").text.split()
    assert accounts == ["root", "daemon", "man", "www-data", "_apt", "user", "nobody"]
    assert as_top(box, "find /dev -type b").text == ""
    assert str(box.server.data_dir) not in as_top(box, "cat /proc/self/mountinfo").text


def test_a_symlink_leads_nowhere_on_the_host(box):
    marker = box.server.account.tmp / "marker"
    marker.write_text(SECRET)
    assert box.exec("ln", "-s", str(marker), "link").code == 0
    assert box.request("GET", "/file/workspace/link").status == 404
    box.request("PUT", "/file/workspace/link", b"changed")
    assert marker.read_text() == SECRET


def test_no_host_process(box):
    names = python(
        box,
        "import glob, json; print(json.dumps([open(p).read() for p in "
        "sorted(glob.glob('/proc/[0-9]*/comm'))]))",
    )
    assert names == ["bothy-guest\n", "python3\n"]


def test_none_of_the_servers_environment_or_descriptors(box):
    names = {line.partition("=")[0] for line in box.exec("env").text.splitlines()}
    assert names == {"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "USER"}
    everything = as_top(box, "cat /proc/*/environ /proc/*/cmdline").stdout
    assert b"bothy-guest" in everything
    assert SECRET.encode() not in everything
    assert box.server.key.encode() not in everything
    assert box.exec("ls", "/proc/self/fd").text.split() == ["0", "1", "2", "3"]  # 3 is its own
    masks = box.exec("grep", "-E", "Sig(Ign|Blk)", "/proc/self/status").text.split()[1::2]
    assert [int(mask, 16) for mask in masks] == [0, 0]


def test_no_other_sandbox(box):
    other = box.server.create()
    listener = "import socket, time; s = socket.create_server(('0.0.0.0', 7000)); "
    listener += "u = socket.socket(socket.AF_UNIX); u.bind(b'\\0x'); u.listen(); "
    other.write("listen.py", listener + "open('up', 'w'); time.sleep(60)")
    other.sh(
        "touch /tmp/t /dev/shm/s; ipcmk -Q; python3 listen.py >/dev/null 2>&1 & "
        "until test -e up; do sleep 0.02; done",
        timeout_ms=30000,
    )
    probe = (
        "import socket; print([socket.socket().connect_ex(('127.0.0.1', 7000)), "
        "socket.socket(socket.AF_UNIX).connect_ex(b'\\0x')])"
    )
    assert python(other, probe) == [0, 0]
    assert python(box, probe) == [111, 111]
    assert as_top(box, "find /workspace /tmp /dev/shm -mindepth 1; ipcs -q | grep 0x").stdout == b""
    assert b"listen.py" not in as_top(box, "cat /proc/*/cmdline").stdout
    if box.server.top_user == "root":
        first, second = (
            int(b.exec("cat", "/proc/self/uid_map").text.split()[1]) for b in (box, other)
        )
        assert abs(first - second) >= 65536
        assert min(first, second) > 65536
    other.delete()


def test_the_servers_port_is_out_of_reach(box):
    socket.create_connection(("127.0.0.1", box.server.port)).close()
    probe = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {box.server.port})))"
    assert python(box, probe) == 111
    routes = box.exec("cat", "/proc/net/route").text.splitlines()[1:]
    assert [route for route in routes if not route.startswith("lo\t")] == []


def test_the_guest_cannot_be_killed_or_looked_into(box):
    as_top(box, "kill -KILL 1; kill -STOP 1; kill -TERM 1")
    for path in ("mem", "exe", "fd/3", "environ"):
        assert as_top(box, f": < /proc/1/{path}").code == 1, path
    assert python(box, "import ctypes; print(ctypes.CDLL(None).ptrace(16, 1, 0, 0))") == -1
    assert box.exec("echo", "alive").text == "alive\n"


REFUSED = {
    "a user namespace": "libc.unshare(0x10000000)",
    "a mount namespace": "libc.unshare(0x20000)",
    "mount": "libc.mount(b'x', b'/mnt', b'tmpfs', 0, 0)",
    "clone3": "libc.syscall(435, 0, 0)",
    "io_uring": "libc.syscall(425, 1, ctypes.create_string_buffer(120))",
    "fsopen": "libc.syscall(430, b'tmpfs', 0)",
    "a packet socket": "libc.socket(17, 2, 0)",
    "a crypto socket": "libc.socket(38, 5, 0)",
    "a netfilter socket": "libc.socket(16, 3, 12)",
    "the kernel's log": "libc.klogctl(10, 0, 0)",
}
if os.uname().machine == "x86_64":
    REFUSED |= {
        "bpf": "libc.syscall(321, 0, 0, 0)",
        "keyctl": "libc.syscall(250, 0, -3, 0)",
        "userfaultfd": "libc.syscall(323, 1)",
        "perf_event_open": "libc.syscall(298, 0, 0, -1, -1, 0)",
    }


def test_the_filter_refuses_dangerous_calls(box):
    calls = ", ".join(f"{name!r}: [{call}, ctypes.get_errno()]" for name, call in REFUSED.items())
    prelude = "import ctypes, json; libc = ctypes.CDLL(None, use_errno=True); "
    got = python(box, prelude + f"print(json.dumps({{{calls}}}))")
    assert got == {name: [-1, 1 if name == "mount" else 38] for name in REFUSED}


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="x32 is x86's")
def test_a_foreign_abi_is_fatal(box):
    result = box.exec("python3", "-c", "import ctypes; ctypes.CDLL(None).syscall(0x40000000 | 39)")
    assert result.exit == {"exit_code": 159, "reason": "signal", "signal": "SIGSYS"}


def test_capabilities_are_few_and_the_kernel_is_closed(box):
    bounding = int(as_top(box, "grep CapBnd /proc/self/status").text.split()[1], 16)
    assert bounding == (0x800000FB if box.server.top_user == "root" else 0)
    assert int(box.sh("grep CapEff /proc/self/status").text.split()[1], 16) == 0
    assert as_top(box, "cat /proc/cmdline /proc/keys /proc/kallsyms").text == ""
    assert as_top(box, "test -w /proc/sys/kernel/core_pattern").code == 1
    assert as_top(box, "mknod /tmp/zero c 1 5").code == 1


def test_the_daemon_holds_no_privilege(guarded):
    rows = Path(f"/proc/{guarded.process.pid}/status").read_text().splitlines()
    status = dict(row.split(":", 1) for row in rows)
    assert "0" not in status["Uid"].split()
    assert int(status["CapPrm"], 16) == 0
    assert int(status["NoNewPrivs"]) == 1


def test_every_thread_of_the_daemon_is_filtered(guarded):
    def filters(path):
        return int(re.search(r"Seccomp_filters:\s*(\d+)", path.read_text())[1])

    counts = []
    for status in Path(f"/proc/{guarded.process.pid}/task").glob("*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            counts.append(filters(status))
    assert len(counts) > 1
    assert set(counts) == {filters(Path("/proc/self/status")) + 1}


WITHOUT_SECCOMP = """
import ctypes, os, sys
lib = ctypes.CDLL("libseccomp.so.2")
lib.seccomp_init.restype = ctypes.c_void_p
allowing = ctypes.c_void_p(lib.seccomp_init(0x7FFF0000))
assert lib.seccomp_rule_add(allowing, 0x50016, lib.seccomp_syscall_resolve_name(b"seccomp"), 0) == 0
assert lib.seccomp_load(allowing) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_daemon_that_cannot_be_filtered_does_not_serve(bothy):
    data = bothy.tmp / "data"
    serve = ("serve", "--listen", "127.0.0.1:0", "--data-dir", data)
    result = bothy(*serve, prefix=(sys.executable, "-c", WITHOUT_SECCOMP))
    assert (result.returncode, result.stdout) == (1, "")
    assert "load the seccomp filter" in result.stderr
    assert not (data / "daemon/catalog.db").exists()  # or it was a sandbox's filter that failed


@needs_root
def test_a_setuid_file_is_harmless_on_the_host(server, sandbox):
    assert sandbox.sh("sudo install -m 4755 /bin/true /tmp/suid").code == 0
    stat = (server.data_dir / f"jail/sandboxes/{sandbox.id}/root/tmp/suid").stat()
    assert stat.st_uid > 1 << 30
    assert (server.data_dir / "jail").stat().st_mode & 0o077 == 0


def test_nothing_runs_where_user_namespaces_are_forbidden(ordinary_bothy):
    # The limit is lowered inside a namespace of the test's own, and binds only what is below it.
    marker = ordinary_bothy.tmp / "ran"
    others = set(host.processes_with(str(ordinary_bothy.programs)))  # unless root, build/ is shared
    become = ["setpriv", f"--reuid={ordinary_bothy.uid}", f"--regid={ordinary_bothy.uid}"]
    command = [
        *([*become, "--clear-groups"] if ordinary_bothy.uid else []),
        *["unshare", "--map-current-user", "--keep-caps", "sh", "-c"],
        'echo 0 >/proc/sys/user/max_user_namespaces && exec setpriv --ambient-caps=-all "$@"',
        *["sh", ordinary_bothy.programs / "bothy"],
    ]
    for args in (
        ["serve", "--listen", "127.0.0.1:0", "--data-dir", ordinary_bothy.tmp / "data"],
        ["run", "--", "touch", marker],
        ["doctor"],
    ):
        result = subprocess.run(
            [*command, *args],
            env={"PATH": os.defpath, "TMPDIR": ordinary_bothy.tmp},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert result.returncode != 0
        assert "sysctl user.max_user_namespaces" in result.stdout + result.stderr
    assert not marker.exists()
    assert set(host.processes_with(str(ordinary_bothy.programs))) <= others
