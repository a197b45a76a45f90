"""What an operator uses: scripts/cluster, `bothy node`, the console and the manifests."""

import copy
import json
import signal
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import host
from attending import expect
from clustering import CALM_LEASE_S
from consoling import console
from harness import BUILD, ROOT, WAIT, eventually

SCRIPT = [ROOT / "scripts/cluster", "--bothy", BUILD / "bothy"]
MANIFESTS = ROOT / "packaging/kubernetes"


@pytest.mark.heavy
def test_the_script_serves_a_command_and_ends_with_its_status(site):
    script = """"$0" node ls --json && "$0" create --name dev >&2
        for i in 1 2 3; do "$0" exec dev -- sh -c "echo $i >>f; wc -l <f"; done; exit 7"""
    command = [*SCRIPT, "sh", "-c", script, BUILD / "bothy"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=WAIT, check=False)
    assert done.returncode == 7, done.stderr
    listed, *counts = done.stdout.splitlines()
    assert [node["state"] for node in json.loads(listed).get("nodes", [])] == ["up"] * 3, done
    assert counts == ["1", "2", "3"]


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.heavy
def test_the_script_leaves_nothing_even_if_it_is_killed(site, bothy):
    with subprocess.Popen([*SCRIPT, "--nodes=1"], stdout=subprocess.PIPE, text=True) as script:
        try:
            env = dict(script.stdout.readline().split()[1].split("=") for _ in range(2))
            assert bothy("create", "--name", "dev", env=env).returncode == 0
            assert bothy("exec", "dev", "--", "true", env=env).returncode == 0
            pids = descendants(script.pid)
            lines = [line for pid, line in host.each_process("cmdline") if pid in pids]
            homes = [Path(line.split(b"\0")[-2].decode()) for line in lines if b"keeper.py" in line]
            [boot] = [path for home in homes for path in home.glob("data/jail/boot")]
            cgroups = [Path(line) for line in boot.read_text().splitlines()[1:]]
        finally:
            script.kill()
    assert len(homes) == 4
    eventually(lambda: not any(path.exists() for path in homes + cgroups))
    eventually(lambda: not any(map(host.is_alive, pids)))


def test_the_script_names_a_bad_argument():
    command = [sys.executable, ROOT / "scripts/lib/run_cluster.py", "--nodes=0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "--nodes takes 1 to 32" in done.stderr


def test_the_command_lists_nodes(cluster, bothy):
    listed = bothy("node", "ls", env=cluster.front.client_env)
    head, *rows = (line.split() for line in listed.stdout.splitlines())
    assert head == ["NAME", "STATE", "AWAKE", "MAX", "ADDRESS", "VERSION", "SEEN"]
    assert [(row[0], row[1], row[4]) for row in rows] == [
        (node.name, "up", f"{node.address}:{node.port}") for node in cluster.nodes
    ]
    for action in (["ls"], ["drain", "n1"]):
        refused = bothy("node", *action, env=cluster.front.tenant("guest").client_env)
        assert (refused.returncode, refused.stdout) == (1, "")


@pytest.mark.parametrize(("name", "status"), [("n9", 1), ("a/../n1", 1), ("", 2), ("n" * 600, 2)])
def test_a_wrong_name_drains_nothing(cluster, bothy, name, status):
    refused = bothy("node", "drain", name, env=cluster.front.client_env)
    assert (refused.returncode, refused.stdout) == (status, ""), refused.stderr
    assert {node["state"] for node in cluster.front.get("/v1/nodes")["nodes"]} == {"up"}


def test_the_command_drains_this_machine_whichever_node_answers(start_cluster, bothy):
    cluster = start_cluster(2, lease_s=CALM_LEASE_S)
    a, b = cluster.nodes
    box = a.create_here()
    box.write("note", "kept")
    drained = bothy("node", "drain", env={**b.client_env, "BOTHY_NODE_NAME": a.name})
    assert (drained.returncode, drained.stdout) == (0, "drained and stopped\n"), drained.stderr
    assert a.process.wait(WAIT) == 0
    assert b.view(box).read("note") == b"kept"
    assert (b.get(box.path)["node"], b.get(box.path)["recovered"]) == (b.name, None)


@pytest.mark.heavy
def test_the_console_shows_nodes_and_what_became_of_a_sandbox(start_cluster, browser):
    cluster = start_cluster(3)
    a, b, c = cluster.nodes
    box = a.create_here(name="dev")
    box.write("unsaved", "x")
    with console(browser, cluster.front, "nodes") as me:
        me.tolerate("status of 502", "status of 503")
        expect(me.row(a.address)).to_contain_text("up")
        a.power_off()
        expect(me.row(a.address)).to_contain_text("lost")
        expect(me.button(f"Drain {a.name}")).to_have_count(0)
        me.look("nodes")
        me.press(f"Drain {b.name}")
        me.see("They wake on the other nodes")
        me.press("Drain")
        assert b.process.wait(WAIT) == 0
        assert c.view(box).exec("true").code == 0
        me.go(f"sandboxes/{box.id}/checkpoints")
        me.see("Its node was lost")
        me.see(f"on {c.name}")
        me.look("recovered")


@pytest.mark.heavy
def test_the_console_of_one_server_says_how_to_have_more(server, browser):
    with console(browser, server, "nodes") as me:
        me.see("This server is on its own")


def manifests():
    listed = yaml.safe_load((MANIFESTS / "kustomization.yaml").read_text())["resources"]
    assert {*listed, "kustomization.yaml"} == {path.name for path in MANIFESTS.iterdir()}
    return [each for name in listed for each in yaml.safe_load_all((MANIFESTS / name).read_text())]


def manifest(kind):
    return next(each for each in manifests() if each["kind"] == kind)


@pytest.mark.parametrize("version", ["1.27", "1.37"])
def test_the_manifests_fit_the_schemas(version):
    for each in manifests():
        assert kubernetes_validate.validate(each, version, strict=True) == version
    misspelt = copy.deepcopy(manifest("StatefulSet"))
    misspelt["spec"]["template"]["spec"]["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="readynessProbe"):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_a_node_set_up_as_a_pod_answers_its_probes_and_drains_when_stopped(start_cluster):
    pod = manifest("StatefulSet")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    settings = yaml.safe_load(manifest("ConfigMap")["data"]["bothy.yaml"])
    assert pod["terminationGracePeriodSeconds"] > 2 * settings["drain"]["timeout_s"]

    cluster = start_cluster(1)
    other, node = cluster.nodes[0], cluster.add(settings)
    address = next(each for each in container["env"] if each["name"] == "BOTHY_NODE_ADDRESS")
    node.env[address["name"]] = address["value"].replace("$(POD_IP)", node.address)
    node.start(container["ports"][0]["containerPort"])

    def probe(kind):
        return node.request("GET", container[f"{kind}Probe"]["httpGet"]["path"], key=None).status

    assert [probe(kind) for kind in ("startup", "liveness", "readiness")] == [200] * 3
    box = node.create_here()
    other.view(box).write("note", "kept")
    with (
        node.cut_off(cluster.database, refused=True),
        other.cut_off(cluster.database, refused=True),
    ):
        eventually(lambda: probe("readiness") == 503)
        assert probe("liveness") == 200
    eventually(lambda: probe("readiness") == other.request("GET", "/ready").status == 200)
    assert node.stop(signal.SIGTERM) == 0
    assert other.view(box).read("note") == b"kept"
    assert other.get(box.path)["recovered"] is None
