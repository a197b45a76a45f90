"""Whatever is done to a sandbox's files and its checkpoints, they equal a plain directory's."""

import base64
import errno
import os
import random
import struct
import subprocess
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

import file_ops
import host
from checkpointing import (
    PYTHON,
    SCRIPT,
    assert_sound,
    checkpoint,
    comparable,
    differences,
    evaluate,
    forget,
    fork,
    post,
    restore,
    seeds,
    start_from,
    without,
)
from harness import SLOW, eventually, needs_root, slow
from imaging import PASSWD, busybox, directory, imported, member, oci, symlink, tar

MIB = 1 << 20
CHAIN_MAX = 32
CROWDED = 130  # entries, past which removals are likelier
KEPT = 12  # checkpoints
NAMES = [
    *(b"a", b"b", b"c", b"d", b"usr", b".hidden", b"-rf", b"two words", b"new\nline", b"\\"),
    *(b".wh.a", b".wh..wh..opq", b"\xff\xfe", "é☃".encode(), b"%2F:,", b"n" * 255),
]
IN_ETC = {b"pam.d", b"profile.d", b"profile", b"bash.bashrc", b"mtab", b"shells", b"terminfo"}


@dataclass
class Ground:
    """Where the operations go, and what the sandbox may do there."""

    zones: dict  # a directory: those of the image's names in it that are in play
    root: bool = True
    image: str = "host"

    def device(self, path):
        return self.image == "host" and path.startswith(b"usr/")


class Chooser:
    """Makes up operations for a listing. Some will fail, and must then fail on both sides."""

    def __init__(self, rng, ground, original):
        self.rng, self.ground, self.original = rng, ground, sorted(original)
        self.kinds = {}

    def existing(self, *kinds, like=None):
        """The zone comes first, so that a small one gets its share."""
        zones = [z for z in self.ground.zones if not like or self.same_device(z + b"/", like)]
        zone = self.rng.choice(zones)
        paths = [p for p, k in self.kinds.items() if p.startswith(zone + b"/") and k in kinds]
        return self.rng.choice(paths) if paths else zone + b"/a"

    def same_device(self, a, b):
        return self.ground.device(a) == self.ground.device(b)

    def fresh(self, like=None):
        """Mostly a new name; sometimes one that the image has, or had."""
        old = self.rng.choice(self.original)
        if old not in self.ground.zones and self.rng.random() < 0.25:
            return old if not like or self.same_device(old, like) else self.fresh(like)
        parent = self.existing("dir", like=like)
        if parent not in self.kinds or len(parent) > 600 or self.rng.random() < 0.2:
            parent = os.path.dirname(parent)
        return parent + b"/" + self.rng.choice(NAMES)

    def data(self, sizes=(0, 1, 100, 100, 3000, 4096, 4097, 70_000)):
        word = b"same" if self.rng.random() < 0.2 else self.rng.randbytes(13)
        return word, self.rng.choice(sizes)

    def time(self):
        return self.rng.randrange(-(10**18), 16 * 10**17)

    def make(self, path, kind):
        self.kinds.setdefault(path, kind)
        if kind == "file":
            return "write", [path], self.data()
        if kind == "symlink":
            return "symlink", [path], [self.rng.choice([*NAMES, b"../a", b"/nowhere", b"."])]
        return {"dir": "mkdir", "fifo": "mkfifo"}[kind], [path], []

    def choose(self):
        rng = self.rng
        file, folder, new = self.existing("file"), self.existing("dir"), self.fresh()
        leaf = self.existing("file", "symlink", "fifo")
        anything = rng.choice([leaf, leaf, folder])
        some_kind = rng.choice(["file", "file", "file", "dir", "dir", "dir", "symlink", "fifo"])
        mode = rng.randrange(0o10000) if self.ground.root else rng.randrange(0o1000) | 0o700
        owner = [rng.choice([0, 1, 1000, 65534, 65535]) for _ in range(2)]
        attribute = [rng.choice(["user.a", "user.b c"]), rng.randbytes(rng.choice([0, 5, 300]))]
        child = folder + b"/" + rng.choice(NAMES)
        crowding = 4 if len(self.kinds) > CROWDED else 0.5
        choices = [
            (12, lambda: [self.make(new, some_kind)]),
            (2, lambda: [("write", [file], self.data())]),
            (0.4, lambda: [("write", [new], self.data([MIB, MIB + 1, 2 * MIB + 5]))]),
            (0.6, lambda: [("write_at", [new], [rng.randrange(3 * MIB), *self.data()])]),
            (0.5, lambda: [("write_at", [file], [rng.randrange(2 * MIB), *self.data()])]),
            (2, lambda: [("append", [file], self.data())]),
            (1.5, lambda: [("truncate", [file], [rng.choice([0, 7, 4096, 9000, MIB + 9])])]),
            (2, lambda: [("tamper", [file], [rng.randbytes(8)])]),
            (2, lambda: [("chmod", [anything], [mode])]),
            (2 * self.ground.root, lambda: [("chown", [anything], owner)]),
            (1, lambda: [("set_mtime", [anything], [self.time()])]),
            (2, lambda: [("set_xattr", [rng.choice([file, folder])], attribute)]),
            (1, lambda: [("clear_xattrs", [rng.choice([file, folder])], [])]),
            (3, lambda: [("link", [leaf, self.fresh(leaf)], [])]),
            (2, lambda: [("rename", [leaf, self.fresh(leaf)], [])]),
            (1, lambda: [("rename", [leaf, self.existing("file", like=leaf)], [])]),
            (4, lambda: [("rename", [folder, self.fresh(folder)], [])]),
            (1, lambda: [("rename", [folder, self.existing("dir", like=folder)], [])]),
            (3 * crowding, lambda: [("remove", [leaf], [])]),
            (crowding, lambda: [("remove", [folder], [])]),
            (1, lambda: [("remove", [anything], []), self.make(anything, some_kind)]),
            (
                0.4,
                lambda: [
                    ("remove", [folder], []),
                    ("mkdir", [folder], []),
                    self.make(child, "file"),
                ],
            ),
        ]
        return rng.choices([c for _, c in choices], [weight for weight, _ in choices])[0]()

    def batch(self, listing):
        self.kinds = {path: entry["kind"] for path, entry in sorted(listing.items())}
        steps = [step for _ in range(self.rng.randint(1, 14)) for step in self.choose()]
        return [(*step, self.time()) for step in steps]


def copy(source, target):
    subprocess.run(["cp", "-aT", source, target], check=True)


class Model:
    """A plain directory, but for the one stated difference: a hard link that was inherited from a
    checkpoint splits when it is changed, and its other names keep the count that they had."""

    def __init__(self, root, zones):
        self.root, self.zones = root, zones
        self.inherited = {}  # inode: its count
        self.copied_to = None  # a directory that is still the same as this one
        self.pins = []  # keep those inodes' numbers from being used again

    def inherit(self, source):
        self.close()
        if self.copied_to != source:
            file_ops.remove(self.root)
            copy(source, self.root)
            self.copied_to = source
        for path, entry in file_ops.listing(self.root, self.zones, digest=len).items():
            if entry.get("links", 1) > 1:
                self.inherited[entry["inode"]] = entry["links"]
                self.pins.append(os.open(self.root + b"/" + path, os.O_PATH | os.O_NOFOLLOW))

    def close(self):
        self.inherited.clear()
        while self.pins:
            os.close(self.pins.pop())

    def split(self, path):
        parent = os.lstat(os.path.dirname(path))
        copy(path, self.root + b"/split")
        os.rename(self.root + b"/split", path)
        file_ops.set_mtime(os.path.dirname(path), parent.st_mtime_ns)

    def inode(self, path):
        try:
            st = os.lstat(file_ops.inside(self.root, path))
        except OSError:
            return None
        return st.st_dev, st.st_ino

    def is_inherited(self, path):
        return self.inode(path) in self.inherited

    def apply(self, operation):
        name, (path, *others), _, _ = operation
        self.copied_to = None
        if name == "rename" and self.inode(path) and self.inode(path) == self.inode(others[0]):
            return 0  # between two names of one file, it does nothing
        if name not in ("remove", "mkdir", "mkfifo", "symlink") and self.is_inherited(path):
            full = self.root + b"/" + path
            if name != "clear_xattrs" or file_ops.xattrs(full):
                self.split(full)
        return file_ops.apply(self.root, operation)

    def listing(self):
        found = file_ops.listing(self.root, self.zones)
        for entry in found.values():
            if entry.get("inode") in self.inherited:
                entry["links"] = self.inherited[entry["inode"]]
        return comparable(found)


@dataclass
class Saved:
    directory: bytes
    listing: dict
    holes: dict


def holes_of(listing):
    return {path: entry["holes"] for path, entry in listing.items() if entry.get("holes")}


class Trial:
    def __init__(self, server, ground, seed, scratch):
        self.server, self.ground, self.scratch = server, ground, os.fsencode(scratch)
        self.rng = random.Random(seed)
        self.user = {"user": "root"} if ground.root else {}
        self.sandbox = server.create(image=ground.image)
        self.saved, self.done, self.copies = {}, Counter(), 0
        self.zones = list(ground.zones)
        names = self.ask(f"{{zone: os.listdir(b'/' + zone) for zone in {self.zones}}}")
        self.skipped = {z + b"/" + n for z in names for n in names[z] if n not in ground.zones[z]}
        self.look = f"listing(b'', {self.zones}, {self.skipped or ()}"
        self.model = Model(self.scratch + b"/model", self.zones)
        self.copy_image()
        self.chooser = Chooser(self.rng, ground, self.now)

    def ask(self, expression, sandbox=None):
        return evaluate(sandbox or self.sandbox, expression, **self.user)

    def copy_image(self):
        image = self.ask(self.look + ", bytes)")
        for path, entry in sorted(image.items(), reverse=True):
            full = self.model.root + b"/" + path
            os.makedirs(full if entry["kind"] == "dir" else os.path.dirname(full), exist_ok=True)
            if entry["kind"] == "file":
                Path(os.fsdecode(full)).write_bytes(entry["content"])
            if entry["kind"] == "symlink":
                os.symlink(entry["content"], full)
            else:
                os.chmod(full, entry["mode"])
            if self.ground.root:
                os.lchown(full, *entry["owner"])
            file_ops.set_mtime(full, entry["mtime"])
        self.check()

    def assert_equal(self, actual, expected, *ignored):
        """An overlay fills some holes when it first changes a file, so they are checked apart."""
        ignored += ("holes",) if self.ground.root else ("holes", "owner")
        found = differences(without(comparable(actual), *ignored), without(expected, *ignored))
        assert not found

    def check(self, after_changes=None):
        actual = after_changes or self.ask(self.look + ")")
        # Until its next mount, an ordinary user's overlay may show one file under two numbers.
        ignored = ["inode"] if after_changes and not self.ground.root else []
        self.now, self.holes = self.model.listing(), holes_of(actual)
        self.assert_equal(actual, self.now, *ignored)

    def change_files(self):
        batch = self.chooser.batch(self.now)
        print(*batch, sep="\n")
        results, actual = self.ask(f"[apply(b'', each) for each in {batch}], {self.look})")
        for operation, result in zip(batch, results, strict=True):
            was_dir = self.now.get(operation[1][0], {}).get("kind") == "dir"
            if result == errno.EXDEV:  # a directory from below: only for root, and by a short path
                continue
            if result and self.model.is_inherited(operation[1][0]):
                continue  # what fails splits nothing
            assert self.model.apply(operation) == result, operation
            self.done[operation[0]] += result == 0
            self.done["old directory moved"] += was_dir and (operation[0], result) == ("rename", 0)
        self.check(actual)

    def save(self, checkpoint_id):
        self.copies += 1
        directory = b"%s/%d" % (self.scratch, self.copies)
        copy(self.model.root, directory)
        self.model.copied_to = directory
        listing = comparable(file_ops.listing(directory, self.zones))
        self.saved[checkpoint_id] = Saved(directory, listing, self.holes)
        self.done["holes"] += len(self.holes)
        return checkpoint_id

    def arrive(self, saved):
        self.model.inherit(saved.directory)
        self.check()
        assert self.holes == saved.holes

    def go_to(self, checkpoint_id):
        """Returns what undoes it."""
        undo = restore(self.sandbox, checkpoint_id)
        if undo not in self.saved:
            self.save(undo)
        self.arrive(self.saved[checkpoint_id])
        return undo

    def move_to(self, sandbox, saved):
        parent, self.sandbox = self.sandbox, sandbox
        parent.delete()
        self.arrive(saved)

    def descend(self):
        """One generation: what was written so far becomes a layer below."""
        how = self.rng.choice(["restore", "from", "fork"])
        print(how)
        made = self.save(checkpoint(self.sandbox))
        if how == "restore":
            self.go_to(made)
        else:
            child = fork(self.sandbox) if how == "fork" else start_from(self.server, made)
            self.move_to(child, self.saved[made])

    def any_saved(self):
        return self.rng.choice(list(self.saved))

    def check_saved(self, checkpoint_id, saved):
        visitor = start_from(self.server, checkpoint_id, ephemeral=True)
        actual = self.ask(self.look + ")", visitor)
        visitor.delete()
        self.assert_equal(actual, saved.listing)
        assert holes_of(actual) == saved.holes

    def checkpoint_and_go_on(self):
        self.save(checkpoint(self.sandbox))
        self.change_files()

    def sleep(self):
        post(self.sandbox, "/sleep")
        assert self.sandbox.id not in host.awake(self.server)
        if self.rng.random() < 0.5:
            self.save(checkpoint(self.sandbox))
        self.check()

    def go_back_and_undo(self):
        undo = self.go_to(self.any_saved())
        self.change_files()
        self.go_to(undo)

    def visit(self):
        chosen = self.any_saved()
        self.check_saved(chosen, self.saved[chosen])

    def collect(self):
        post(self.server, "/v1/gc")

    def export_and_import(self):
        chosen = self.any_saved()
        exported = self.server.request("GET", f"/v1/checkpoints/{chosen}/export")
        assert exported.status == 200, exported
        made = post(self.server, "/v1/checkpoints/import", exported.body)["id"]
        self.check_saved(made, self.saved[chosen])
        forget(self.server, made)

    def read_a_file(self):
        chosen = self.any_saved()
        listing = self.saved[chosen].listing
        files = [p for p, e in sorted(listing.items()) if e["kind"] == "file"]
        for path in self.rng.sample(files, min(5, len(files))):
            response = self.server.request("GET", f"/v1/checkpoints/{chosen}/file/{quote(path)}")
            assert response.status == 200, (path, response)
            assert zlib.crc32(response.body) == listing[path]["content"], path

    def diff(self):
        old, new = self.any_saved(), self.rng.choice([self.any_saved(), None])
        query = {"from": old, **({"to": new} if new else {})}
        sides = self.saved[old].listing, self.saved[new].listing if new else self.now
        before, after = (without(s, "mtime", "xattrs", "links", "inode", "holes") for s in sides)
        expected = {
            b"/" + path: "added"
            if path not in before
            else "modified"
            if path in after
            else "deleted"
            for path in differences(before, after)
        }
        actual = {}
        for change in self.server.get(f"{self.sandbox.path}/diff", **query)["changes"]:
            exact = base64.b64decode(change.get("path_base64", ""))
            actual[exact or change["path"].encode()] = change["status"]
        assert actual == expected

    def run(self, generations):
        asides = [
            *(self.checkpoint_and_go_on, self.sleep, self.go_back_and_undo, self.visit),
            *(self.collect, self.export_and_import, self.read_a_file, self.diff),
        ]
        self.save(checkpoint(self.sandbox))
        deck = []
        for generation in range(generations):
            self.change_files()
            if generation % 2:
                deck = deck or self.rng.sample(asides, len(asides))
                print(deck[-1].__name__)
                deck.pop()()
            self.descend()
            self.done["layers"] = max(self.done["layers"], *self.chain_lengths())
            while len(self.saved) > KEPT:
                chosen = self.any_saved()
                forget(self.server, chosen)
                file_ops.remove(self.saved.pop(chosen).directory)
        self.collect()
        for checkpoint_id, saved in self.saved.items():
            self.check_saved(checkpoint_id, saved)
        assert_sound(self.server)
        self.model.close()
        return self.done

    def chain_lengths(self):
        chains = (self.server.data_dir / "jail/cache/chains").iterdir()
        return [struct.unpack_from("=I", path.read_bytes().ljust(4, b"\0"))[0] for path in chains]


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def small_in_usr():
    """A few of the directories in /usr/share, those with directories in them first."""
    found = []
    for top in sorted(Path("/usr/share").iterdir()):
        below = [path.lstat() for _, path in zip(range(21), top.rglob("*"), strict=False)]
        plain = all(
            st.st_size < 50_000 and (st.st_nlink == 1 or st.st_mode & 0o40000) for st in below
        )
        if not top.is_symlink() and 3 <= len(below) <= 20 and plain:
            found.append((not any(st.st_mode & 0o40000 for st in below), os.fsencode(top.name)))
    return {name for _, name in sorted(found)[:3]}


def python_layer():
    """The interpreter, and the files that it uses to run file_ops."""
    used = (
        "[m.__file__ for m in sys.modules.values() if getattr(m, '__file__', None)]"
        " + [line.split()[-1] for line in open('/proc/self/maps') if ' /' in line]"
    )
    paths = set(eval(subprocess.check_output([PYTHON, "-ISc", SCRIPT], input=used, text=True)))
    paths |= {w for w in subprocess.check_output(["ldd", PYTHON], text=True).split() if w[0] == "/"}
    return tar(*(member(p[1:], Path(p).read_bytes(), mode=0o755) for p in {PYTHON, *paths}))


@needs_root
@pytest.mark.parametrize("seed", seeds())
@pytest.mark.heavy
def test_many_generations(start_server, tmp_path, seed):
    ground = Ground({b"workspace": set(), b"etc": IN_ETC, b"usr/share": small_in_usr()})
    done = Trial(start_server(), ground, seed, tmp_path).run(200 if SLOW else 40)
    assert done["layers"] == CHAIN_MAX
    assert done["old directory moved"] >= (20 if SLOW else 3)
    assert all(done[name] > 0 for name in [*file_ops.ACTIONS, "holes"]), done


@pytest.mark.parametrize("seed", seeds())
def test_an_ordinary_users_server(start_server, tmp_path, seed):
    ground = Ground({b"workspace": set(), b"etc": IN_ETC}, root=False)
    Trial(start_server(ordinary=True), ground, seed, tmp_path).run(20 if SLOW else 8)


@needs_root
@pytest.mark.parametrize("seed", seeds())
@slow
def test_an_imported_image(start_server, tmp_path, seed):
    tops = ["workspace/src", "etc/app", "usr/share/app"]
    folders = [top + below for top in tops for below in ("", "/a", "/a/b", "/a/b/c", "/d")]
    lower = [member("etc/passwd", PASSWD), *(directory(name, uid=1234) for name in folders)]
    lower += [member(f"{name}/file", name.encode(), gid=7) for name in folders]
    upper = [symlink(f"{top}/a/b/link", "file") for top in tops]
    upper += [member(f"{top}/a/.wh.file") for top in tops]
    server = start_server()
    imported(server, "small", oci([tar(*busybox()), python_layer(), tar(*lower), tar(*upper)]))
    zones = {b"workspace": {b"src"}, b"etc": {b"app"}, b"usr/share": {b"app"}}
    Trial(server, Ground(zones, image="small"), seed, tmp_path).run(24 if SLOW else 16)


def test_the_deepest_directories(start_server):
    sandbox = start_server().create()
    nest = "import os\nfor _ in range(%d):\n    %s; os.chdir('d')\n"
    assert sandbox.exec(PYTHON, "-c", nest % (2046, "os.mkdir('d')") + "open('f', 'w')").code == 0
    made = checkpoint(sandbox)
    child = start_from(sandbox.server, made)
    assert child.exec(PYTHON, "-c", nest % (2046, "pass") + "os.mkdir('d')").code == 0
    assert len(child.server.get(f"{child.path}/diff", **{"from": made})["changes"]) == 1
    assert_sound(sandbox.server)

    assert child.exec(PYTHON, "-c", nest % (2047, "pass") + "os.mkdir('d')").code == 0
    assert b"more than 2048 deep" in child.request("POST", "/checkpoints").body
    assert child.sh("echo awake").text == "awake\n"
    child.delete()

    # Nor may a move take them deeper: no collection or backup could go through the result.
    child = start_from(sandbox.server, made)
    assert child.sh("mkdir -p a/b && mv d a/b").code == 0
    assert b"more than 2048 deep" in child.request("POST", "/checkpoints").body
    child.delete()
    sandbox.delete()
    layers = sandbox.server.data_dir / "jail/cache/layers"
    eventually(lambda: post(sandbox.server, "/v1/gc") and not any(layers.iterdir()))


@pytest.mark.concurrent
def test_a_tree_that_several_threads_write_out(sandbox):
    batch = []
    for number in range(60):
        folder = b"workspace/%d" % number
        batch += [("mkdir", [folder], [], 1), ("mkdir", [folder + b"/in"], [], 2)]
        batch += [("write", [b"%s/in/%d" % (folder, n)], [folder, n], n) for n in range(20)]
        batch += [
            ("link", [b"workspace/0/in/%d" % n, b"%s/%d" % (folder, n)], [], 3) for n in (1, 2)
        ]
        batch += [("chmod", [folder], [0o555], 4)] * (number % 2)
    look = "listing(b'', [b'workspace'])"
    results, before = evaluate(sandbox, f"[apply(b'', each) for each in {batch}], {look}")
    child = fork(sandbox)
    assert not any(results)
    assert not differences(comparable(evaluate(child, look)), comparable(before))
    child.delete()


def test_a_sparse_file_whose_holes_were_filled_has_not_changed(sandbox):
    assert sandbox.sh("echo a >same; truncate -s 3M same; cp same other").code == 0
    made = checkpoint(sandbox)
    fill = "dd if=/dev/zero of=same bs=1M seek=1 count=1 conv=notrunc"
    assert sandbox.sh(f"{fill}; printf b | dd of=other bs=1M seek=2 conv=notrunc").code == 0
    changes = sandbox.server.get(f"{sandbox.path}/diff", **{"from": made})["changes"]
    assert [change["path"] for change in changes] == ["/workspace/other"]
    forget(sandbox.server, made)
