"""Edges of images and templates. See limiting.py."""

import contextlib
import json
import struct

from harness import Server, events, eventually
from imaging import INDEX_TYPE, Layout, configuration, member, oci, put, symlink, tar, tar_of
from limiting import Section, hollow, named, padded

edge = Section("Images")
SMALL = tar_of({"a": b"a"})
FROM = "FROM scratch\n"
ARCHIVE = "Layers in an archive; manifests"
DOCUMENT = "A manifest or a configuration; the memory to decompress"
DOCKERFILE = "A Dockerfile; a `.dockerignore`"
VARIABLES = "An image's config; a variable; variables in a build"


def build(at, dockerfile, files=b""):
    context = member("Dockerfile", dockerfile.encode())
    body = files + tar(context)
    return at.request("POST", "/v1/images/built/build", body, timeout=300)


def builds(at, dockerfile, files=b""):
    response = build(at, dockerfile, files)
    return response.status == 200 and "image" in dict(events(response.body.splitlines()))


def empty_files(n):
    return b"".join(member(f"f{i}")[0].tobuf() for i in range(n))


edge("Entries in an imported image; in a context", "250,000", 413, costly=True)(
    lambda at, n: build(at, FROM + "COPY f0 /", empty_files(n - 1))
)
edge(ARCHIVE, "256", 413, costly=True)(lambda at, n: put(at.user, "i", oci([SMALL] * n)))


@edge(ARCHIVE, "256", 413)
def _(at, n):
    """The index is one, and so is the configuration."""
    layout = Layout()
    image = layout.image([SMALL])
    empty = layout.blob(INDEX_TYPE, {"manifests": []})
    return put(at.user, "i", tar_of(layout.finish(*[empty] * (n - 3), image)))


@edge(DOCUMENT, "4 MiB", 413)
def _(at, n):
    manifest = [{"Config": "config.json", "RepoTags": ["i:latest"], "Layers": ["layer.tar"]}]
    files = {"config.json": padded(configuration([SMALL]), n), "layer.tar": SMALL}
    return put(at.user, "i", tar_of({**files, "manifest.json": json.dumps(manifest).encode()}))


@edge(DOCUMENT, "128 MiB", 400)
def _(at, n):
    """One raw block, in a zstd frame that asks for a window of at least `n`."""
    power = n.bit_length() - 1
    window = (power - 10) << 3 | (n > 1 << power)
    block = struct.pack("<I", len(SMALL) << 3 | 1)[:3] + SMALL
    return put(at.user, "i", b"\x28\xb5\x2f\xfd\0" + bytes([window]) + block)


edge("A tenant's images; its imports and builds at once", "1,000", 409, costly=True)(
    lambda at, n: at.fill(n, lambda i: put(at.user, f"i{i}", SMALL))
)
edge(DOCKERFILE, "1 MiB")(lambda at, n: builds(at, f"{FROM}ENV A=a\n#".ljust(n, "#")))
edge(DOCKERFILE, "1,000 instructions")(lambda at, n: builds(at, FROM + "ENV A=a\n" * (n - 1)))


@edge(DOCKERFILE, "1 MiB")
def _(at, n):
    context = at.operator.account.home / "context"
    context.mkdir(exist_ok=True)
    (context / "Dockerfile").write_text(f"{FROM}ENV A=a")
    (context / ".dockerignore").write_text("#" * n)
    return at.bothy("image", "build", "built", context).returncode == 0


edge(VARIABLES, "256 KiB", slack=256)(
    lambda at, n: builds(
        at, FROM + "".join(f"LABEL {k}={'x' * (n // 4 + (k == 'a'))}\n" for k in "abcd")
    )
)
edge(VARIABLES, "128 KiB", slack=2)(lambda at, n: builds(at, f"{FROM}ENV A={'x' * n}"))
edge(VARIABLES, "1,000", slack=1)(
    lambda at, n: builds(at, f"{FROM}ENV " + " ".join(f"{name}=a" for name in named(n)))
)
edge("Sources that one `COPY` matches", "10,000", costly=True)(
    lambda at, n: builds(at, f"{FROM}COPY f* /to/", empty_files(n))
)
NAME = "An image's name; indexes within indexes"
edge(NAME, "200 characters", 400)(lambda at, n: put(at.user, "i" * n, SMALL))


@edge(NAME, "4", 400)
def _(at, n):
    layout = Layout()
    inner = layout.image([SMALL])
    for _ in range(n):
        inner = layout.blob(INDEX_TYPE, {"manifests": [inner]})
    return put(at.user, "i", tar_of(layout.finish(inner)))


EXPANDED = "`${}` within `${}`; what one instruction expands to; links that lead to a source"
edge(EXPANDED, "16")(lambda at, n: builds(at, f"{FROM}ENV A=" + "${B:-" * n + "b" + "}" * n))


@edge(EXPANDED, "8")
def _(at, n):
    links = b"".join(symlink(f"l{i + 1}", f"l{i}")[0].tobuf() for i in range(n))
    return builds(at, f"{FROM}COPY l{n} /", links + member("l0")[0].tobuf())


@edge(
    "An archive or a context: as sent, decompressed, and as files",
    "16 GiB",
    413,
    costly=True,
)
def _(at, n):
    return put(at.user, "i", tar(hollow("a", n)))


edge("A ready check", "600")(
    lambda at, n: put(at.user, "i", SMALL, ready="true", ready_timeout_s=n).status == 200
)

edge = Section("Templates")
STEPS = "Steps; tags in one call"


def template(at, name="t", **plan):
    """Returns the answer to its start, and keeps its path."""
    asked = at.post("/v3/templates", name=name).json()
    at.build = f"/templates/{name}/builds/{asked['buildID']}"
    return at.post(f"/v2{at.build}", **{"fromTemplate": "base", **plan})


edge(STEPS, "1,000", 400, costly=True)(
    lambda at, n: template(at, steps=[{"type": "ENV", "args": ["A", "a"]}] * n)
)
edge(STEPS, "100", 400)(lambda at, n: at.post("/v3/templates", name="t", tags=list(named(n))))


@edge("A tenant's builds", "64 under way", 429, costly=True)
def _(at, n):
    steps = [{"type": "RUN", "args": ["sleep 600"]}]
    result = at.fill(n, lambda i: template(at, f"t{i}", steps=steps))
    if result.status >= 300:
        for i in range(n):
            at.request("DELETE", f"/templates/t{i}")
    return result


@edge("A tenant's builds that have no tag", "200", costly=True)
def _(at, n):
    at.builds = getattr(at, "builds", [])
    ask = lambda _: at.builds.append(at.post("/v3/templates", name="t").json()["buildID"]) or True  # noqa: E731
    at.fill(n + 1, ask)  # the last is still to be built
    return at.request("GET", f"/templates/t/builds/{at.builds[0]}/status").status == 200


def log_of(at, script):
    template(at, steps=[{"type": "RUN", "args": [script]}])
    eventually(lambda: at.user.get(f"{at.build}/status")["status"] == "ready")
    return [entry["message"] for entry in at.user.get(f"{at.build}/status")["logEntries"]]


edge("A build's log", "2,000 bytes", costly=True)(
    lambda at, n: any("q" * n in line for line in log_of(at, f"printf 'q%.0s' $(seq {n}); echo"))
)


@edge("An upload; a tenant's earlier ones", "1,000", slack=1, costly=True)
def _(at, n):
    def link(i):
        return at.request("GET", f"/templates/t/files/{i:064}").json()

    def upload(i):
        return at.request("PUT", link(i)["url"].removeprefix(at.user.url), SMALL, key=None)

    at.post("/v3/templates", name="t")
    at.fill(n + 1, upload)  # the last is not an earlier one
    return all(link(i)["present"] for i in range(n + 1))


@edge("Different sizes cut from instance types", "1,024", costly=True)
def _(at, n):
    with contextlib.closing(Server().start()) as own:
        for i in range(n - 1):
            assert (
                own.request("POST", "/v3/templates", {"name": "t", "memoryMB": 200 + i}).status
                == 202
            )
        made = own.request("POST", "/v2/sandboxes", {"memoryMB": 199}).json()["sandboxID"]
        own.sandboxes.add(made)
        return own.get(f"/v1/sandbox/{made}")["limits"]["memory_mb"] == 199
