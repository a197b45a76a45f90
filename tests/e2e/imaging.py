"""Makes image archives for the tests, out of busybox and whatever else they ask for."""

import functools
import gzip
import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path
from urllib.parse import quote, urlencode

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
MTIME = 1_500_000_000
PASSWD = b"root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"


def member(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size, info.mtime = len(data), MTIME
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def directory(name, **attributes):
    return member(name, **{"type": tarfile.DIRTYPE, "mode": 0o755, **attributes})


def symlink(name, to):
    return member(name, type=tarfile.SYMTYPE, linkname=str(to))


def hard_link(name, to):
    return member(name, type=tarfile.LNKTYPE, linkname=str(to))


def tar(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def tar_of(files):
    return tar(*(member(name, data) for name, data in files.items()))


@functools.cache
def busybox():
    """The members of a root that has /bin and nothing else."""
    path = shutil.which("busybox")
    applets = subprocess.check_output([path, "--list"], text=True).split()
    return (
        member("bin/busybox", Path(path).read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in applets if name != "busybox"),
    )


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def configuration(layers, config=None, architecture=ARCHITECTURE):
    rootfs = {"type": "layers", "diff_ids": [digest(layer) for layer in layers]}
    return {"os": "linux", "architecture": architecture, "config": config or {}, "rootfs": rootfs}


class Layout:
    """The files of an OCI layout."""

    def __init__(self):
        self.files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, media_type, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.files["blobs/" + digest(data).replace(":", "/")] = data
        return {"mediaType": media_type, "digest": digest(data), "size": len(data)}

    def image(self, layers, config=None, architecture=ARCHITECTURE):
        settings = configuration(layers, config, architecture)
        layer_type = "application/vnd.oci.image.layer.v1.tar+gzip"
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.blob("application/vnd.oci.image.config.v1+json", settings),
            "layers": [self.blob(layer_type, gzip.compress(x, 1, mtime=0)) for x in layers],
        }
        where = {"os": "linux", "architecture": architecture}
        return {**self.blob(MANIFEST_TYPE, manifest), "platform": where}

    def finish(self, *descriptors):
        index = {"schemaVersion": 2, "manifests": descriptors}
        return {**self.files, "index.json": json.dumps(index).encode()}


def oci_files(layers, config=None, **options):
    layout = Layout()
    return layout.finish(layout.image(layers, config, **options))


def oci(layers, config=None, **options):
    return tar_of(oci_files(layers, config, **options))


def write_tree(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return root


def image_path(name):
    return "/v1/images/" + quote(name, safe="")


def put(server, name, archive, **query):
    return server.request("PUT", f"{image_path(name)}?{urlencode(query)}", archive)


def imported(server, name, archive, **query):
    response = put(server, name, archive, **query)
    assert response.status == 200, response
    return response.json()


def sh(sandbox, script, **fields):
    return sandbox.exec("sh", "-c", script, **fields).text


def run_once(server, image, script):
    sandbox = server.create(image=image, ephemeral=True)
    try:
        return sh(sandbox, script)
    finally:
        sandbox.delete()


def layers_on_disk(server):
    jail = server.data_dir / "jail"
    return {path.name for kind in ("layers", "drafts") for path in (jail / kind).iterdir()}
