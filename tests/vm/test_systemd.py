"""The server as a systemd service. These make units, so they run only in scripts/test-vm."""

import re
import secrets
import subprocess
from pathlib import Path

import pytest

import host
from harness import BUILD, Server, eventually

MEMORY_HOG = "chunks = [b'x' * 2**20 for _ in range(400)]"
SMALL = '{"instance_types": {"default": {"memory_mb": 96}}}'


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def scopes():
    return list(Path("/sys/fs/cgroup").glob("**/bothy-*.scope"))


class Service(Server):
    def __init__(self, properties):
        super().__init__()
        self.account.home.chmod(0o777)  # for any User=
        self.unit = f"served-{secrets.token_hex(4)}.service"
        self.file = Path("/run/systemd/system", self.unit)
        self.config.write_text(SMALL)
        lines = [
            "[Service]",
            f"ExecStart={BUILD}/bothy serve --listen 127.0.0.1:0 "
            f"--data-dir {self.data_dir} --config {self.config}",
            f"StandardOutput=truncate:{self.log_path}",
            *properties,
        ]
        self.file.write_text("\n".join(lines))

    def start(self):
        self.log_path.write_text("")
        run("systemctl", "restart", self.unit)

        def listens():
            run("systemctl", "is-active", self.unit)
            return "API key" in self.log

        eventually(listens)
        self.port = int(re.search(r"listening on .*:(\d+)", self.log)[1])
        self.key = (self.data_dir / "api-key").read_text().strip()
        return self

    def close(self):
        run("systemctl", "stop", self.unit)
        self.file.unlink()
        self.account.close()


@pytest.fixture
def service():
    made = []

    def start(*properties):
        made.append(Service(properties))
        return made[-1].start()

    yield start
    for each in made:
        each.close()
    eventually(lambda: not scopes())


def assert_limited(box):
    assert box.exec("python3", "-c", MEMORY_HOG).exit["reason"] == "oom"


@pytest.mark.parametrize("properties", [("Delegate=yes", "KillMode=process"), ()])
def test_sandboxes_outlive_a_restart_with_their_limits(service, properties):
    server = service(*properties)
    box = server.create()
    pid = box.sh("setsid sleep 600 >/dev/null 2>&1 & echo $!").text.strip()
    run("systemctl", "daemon-reload")
    server.start()
    assert box.sh(f"kill -0 {pid} && sudo id -u").text == "0\n"
    assert_limited(box)
    eventually(lambda: len(scopes()) == 1)

    box.delete()
    later = server.create()
    assert_limited(later)
    later.delete()


def test_the_sandboxes_are_in_the_services_slice(service):
    (home,) = host.cgroup_homes(service("Slice=chosen.slice"))
    assert home.is_relative_to("/sys/fs/cgroup/chosen.slice")


def test_running_sandboxes_do_not_hold_up_a_shutdown(service):
    server = service()
    box = server.create()
    box.sh("setsid sleep 600 >/dev/null 2>&1 &")
    guest = host.awake(server)[box.id]
    run("systemctl", "stop", "--no-block", server.unit, "bothy-*.scope")
    eventually(lambda: not host.is_alive(guest), timeout=45)  # systemd's own patience is 90 s


def test_an_ordinary_users_service_has_limits_if_they_are_delegated(service):
    server = service("User=ordinary", "Delegate=yes", "KillMode=mixed", "OOMScoreAdjust=100")
    box = server.create()
    assert_limited(box)
    assert "warning" not in server.log
    assert (
        box.exec("cat", "/proc/1/oom_score_adj", "/proc/self/oom_score_adj").text == "100\n1000\n"
    )
    box.sh("touch kept; setsid sleep 600 >/dev/null 2>&1 &")
    server.start()
    assert box.sh("test -e kept && ! pgrep sleep").code == 0
    assert_limited(box)
    box.delete()
