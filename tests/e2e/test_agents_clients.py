"""The published OpenAI Agents clients for the bridge, unmodified. No model is involved."""

import asyncio
import io
import os
import subprocess
from pathlib import Path

import pytest

from harness import WAIT, needs_root
from seaweed import WRITER

NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}


def run_javascript(script, server, *args):
    if int(subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"])) < 18:
        pytest.skip("the client needs fetch(), which came with Node 18")
    done = subprocess.run(
        ["node", Path(__file__).with_name(script), *args],
        env={"PATH": os.environ["PATH"], **NO_TRACING, **server.client_env},
        capture_output=True,
        text=True,
        timeout=3 * WAIT,
        check=False,
    )
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


def test_javascript(server):
    run_javascript("agents_client.mjs", server)


@pytest.mark.heavy
def test_javascript_manifest_bucket(server, s3):
    s3.write("js/in", b"hello")
    run_javascript("agents_bucket.mjs", server, s3.endpoint, s3.bucket, *WRITER.values())
    assert s3.read("js/out") == b"HELLO"


async def use_commands_and_files(session):
    from agents.sandbox.errors import WorkspaceReadNotFoundError

    assert (await session.read(Path("a b+c.txt"))).read() == b"\0hi"
    done = await session.exec('python3 src/x.py; echo "[$A]" >&2; exit 3')
    assert (done.stdout, done.stderr, done.exit_code) == (b"42\n", b"[x y]\n", 3)
    await session.write(Path("d/new"), io.BytesIO(b"\xffade"))
    assert [(entry.path, entry.size) for entry in await session.ls("d")] == [
        ("/workspace/d/new", 4)
    ]
    with pytest.raises(WorkspaceReadNotFoundError):
        await session.read(Path("missing"))
    assert (await session.exec("sleep 600", timeout=0.2)).exit_code == 124
    if os.geteuid() == 0:
        assert (await session.exec("id -un", user="root")).stdout == b"root\n"


async def use_terminals(session):
    from agents.sandbox.capabilities.tools.shell_tool import ExecCommandArgs, ExecCommandTool

    tool = ExecCommandTool(session=session)
    reply = await tool.run(ExecCommandArgs(cmd="echo hi", yield_time_ms=30000))
    assert "\nProcess exited with code 0\n" in reply
    assert reply.endswith("Output:\nhi\r\n")
    waiting = await session.pty_exec_start("read n; exit $n", tty=True, yield_time_s=0.25)
    assert waiting.exit_code is None
    typed = await session.pty_write_stdin(
        session_id=waiting.process_id, chars="5\n", yield_time_s=30
    )
    assert (typed.output, typed.exit_code) == (b"5\r\n", 5)


async def use_python_client(server, snapshots):
    # Imported late: it takes seconds, which every worker would spend on collecting.
    from agents.extensions.sandbox import cloudflare
    from agents.sandbox import LocalSnapshotSpec, Manifest
    from agents.sandbox.entries import Dir, File

    client = cloudflare.CloudflareSandboxClient()
    entries = {
        "a b+c.txt": File(content=b"\0hi"),
        "src": Dir(children={"x.py": File(content=b"print(6 * 7)\n")}),
    }
    session = await client.create(
        manifest=Manifest(entries=entries, environment={"value": {"A": "x y"}}),
        snapshot=LocalSnapshotSpec(base_path=snapshots),
        options=cloudflare.CloudflareSandboxClientOptions(worker_url=server.url),
    )
    async with session:
        await use_commands_and_files(session)
        await use_terminals(session)
        assert (await session.exec("chmod 750 d/new; ln d/new hard; touch /tmp/old")).ok()
    assert server.get("/v1/sandbox")["sandboxes"] == []

    state = client.deserialize_session_state(client.serialize_session_state(session.state))
    async with await client.resume(state) as resumed:
        done = await resumed.exec("test ! -e /tmp/old && stat -c %a hard && cat d/new")
        assert (done.stdout, done.exit_code) == (b"750\n\xffade", 0)
    assert server.get("/v1/sandbox")["sandboxes"] == []


def test_python(start_server, tmp_path, monkeypatch):
    server = start_server()
    for name, value in {**NO_TRACING, "CLOUDFLARE_SANDBOX_API_KEY": server.key}.items():
        monkeypatch.setenv(name, value)
    try:
        asyncio.run(use_python_client(server, tmp_path))
    finally:
        server.sandboxes.update(each["id"] for each in server.get("/v1/sandbox")["sandboxes"])


async def use_accounts(server):
    from agents.extensions.sandbox import cloudflare
    from agents.sandbox import Manifest
    from agents.sandbox.types import Group, User

    session = await cloudflare.CloudflareSandboxClient().create(
        manifest=Manifest(groups=[Group(name="crew", users=[User(name="ann")])]),
        options=cloudflare.CloudflareSandboxClientOptions(
            worker_url=server.url, api_key=server.key
        ),
    )
    # The client runs useradd without sudo, and cannot ask for an image whose user is root.
    server.delete(session.state.sandbox_id)
    server.create(name=session.state.sandbox_id, image="rooted")
    async with session:
        assert (await session.exec("id", "-Gn", shell=False, user="ann")).stdout == b"ann crew\n"


@needs_root
def test_python_manifest_accounts(start_server, bothy, monkeypatch):
    server = start_server()
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    (bothy.tmp / "Dockerfile").write_text("FROM host\nUSER root\n")
    built = bothy("image", "build", "rooted", bothy.tmp, env=server.client_env)
    assert built.returncode == 0, built.stderr
    asyncio.run(use_accounts(server))


async def use_bucket(server, s3, snapshots):
    from agents.extensions.sandbox import cloudflare
    from agents.sandbox import LocalSnapshotSpec, Manifest
    from agents.sandbox.entries import S3Mount

    entry = S3Mount(
        bucket=s3.bucket,
        endpoint_url=s3.endpoint,
        prefix="py",
        access_key_id=WRITER["accessKeyId"],
        secret_access_key=WRITER["secretAccessKey"],
        read_only=False,
        mount_strategy=cloudflare.CloudflareBucketMountStrategy(),
    )
    session = await cloudflare.CloudflareSandboxClient().create(
        manifest=Manifest(entries={"data": entry}),
        snapshot=LocalSnapshotSpec(base_path=snapshots),
        options=cloudflare.CloudflareSandboxClientOptions(
            worker_url=server.url, api_key=server.key
        ),
    )
    async with session:
        assert (await session.read(Path("data/in"))).read() == b"hello"
        assert b"hello" not in (await session.persist_workspace()).read()  # it unmounts meanwhile
        await session.write(Path("data/out"), io.BytesIO(b"bye"))


@pytest.mark.heavy
def test_python_manifest_bucket(server, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    s3.write("py/in", b"hello")
    asyncio.run(use_bucket(server, s3, tmp_path))
    assert s3.read("py/out") == b"bye"
