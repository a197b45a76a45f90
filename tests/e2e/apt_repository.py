"""A small, signed apt repository, and a host whose apt uses it."""

import hashlib
import subprocess

from imaging import write_tree

CONTROL = (
    "Package: {}\nVersion: 1\nArchitecture: all\nMaintainer: N <n@example.com>\n{}Description: x\n"
)
PACKAGES = {
    # It needs what the host has, and its script does what real ones do.
    "bothy-hello": (
        "Depends: libc6, bothy-words\n",
        {
            "usr/bin/bothy-hello": "#!/bin/sh\ncat /usr/share/bothy-words\n",
            "DEBIAN/triggers": "activate-noawait ldconfig\n",
            "DEBIAN/postinst": "#!/bin/sh -e\n"
            "update-alternatives --install /usr/bin/hail hail /usr/bin/bothy-hello 1\n"
            "useradd --system hailer\ninstall -d -o hailer -g adm /var/log/hail\n",
        },
    ),
    "bothy-words": ("", {"usr/share/bothy-words": "hello from apt\n"}),
}


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def describe(data):
    return len(data), hashlib.sha256(data).hexdigest()


def build(scratch):
    """Returns the repository's files by name, and the key that signs it."""
    files, index = {}, ""
    for name, (fields, contents) in PACKAGES.items():
        control = CONTROL.format(name, fields)
        root = write_tree(scratch / name, {"DEBIAN/control": control, **contents})
        for path, text in contents.items():
            (root / path).chmod(0o755 if text.startswith("#!") else 0o644)
        run("dpkg-deb", "-Zgzip", "--build", root)
        files[f"{name}.deb"] = root.with_suffix(".deb").read_bytes()
        index += "{}Filename: {}.deb\nSize: {}\nSHA256: {}\n\n".format(
            control, name, *describe(files[f"{name}.deb"])
        )
    files["Packages"] = index.encode()
    release = "Date: Thu, 01 Jan 2015 00:00:00 UTC\nSHA256:\n {1} {0} Packages\n"

    gpg = ["gpg", "--batch", "--homedir", scratch, "--passphrase", ""]
    try:
        run(*gpg, "--quick-generate-key", "n@example.com", "ed25519", "sign")
        signed = release.format(*describe(files["Packages"])).encode()
        files["InRelease"] = run(*gpg, "--clearsign", input=signed)
        return files, run(*gpg, "--export")
    finally:
        run("gpgconf", "--homedir", scratch, "--kill", "gpg-agent")


def host_with(etc_apt):
    """A prefix for a server, to which that directory is then the host's /etc/apt."""
    return ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc/apt && exec "$@"', etc_apt]
