"""File operations and a listing, the same in a sandbox and in a plain directory on the host.

A sandbox runs this file's text, so it imports little. Paths are bytes, relative to `root`, and no
symlink is ever followed.
"""

import errno
import os
import stat
import sys
import time
import zlib

CLOCK_REALTIME_COARSE = 5
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink", stat.S_IFIFO: "fifo"}


def kind(path):
    return KINDS[stat.S_IFMT(os.lstat(path).st_mode)]


def require(path, *kinds):
    if kind(path) not in kinds:
        raise OSError(errno.EINVAL, "the wrong kind of file")


def inside(root, path):
    *parents, name = path.split(b"/")
    for parent in parents:
        root += b"/" + parent
        require(root, "dir")
    return root + b"/" + name


def set_mtime(path, ns):
    os.utime(path, ns=(ns, ns), follow_symlinks=False)


def change(path, action):
    """Whether a write clears setuid depends on the writer, so the mode is put back."""
    if os.path.lexists(path):
        require(path, "file")
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)
    try:
        before = os.fstat(fd)
        action(fd, before.st_size)
        os.fchmod(fd, stat.S_IMODE(before.st_mode))
    finally:
        os.close(fd)


def filler(word, size):
    return (word * (size // len(word) + 1))[:size]


def write(path, word, size):
    change(path, lambda fd, _: (os.ftruncate(fd, 0), os.write(fd, filler(word, size))))


def write_at(path, offset, word, size):
    change(path, lambda fd, _: os.pwrite(fd, filler(word, size), offset))


def append(path, word, size):
    change(path, lambda fd, end: os.pwrite(fd, filler(word, size), end))


def truncate(path, size):
    change(path, lambda fd, _: os.ftruncate(fd, size))


def tamper(path, word):
    """Changes the bytes, but neither the size nor the time."""
    before = os.lstat(path)
    change(path, lambda fd, end: os.pwrite(fd, word[:end], 0))
    set_mtime(path, before.st_mtime_ns)


def chmod(path, mode):
    require(path, "file", "dir", "fifo")
    os.chmod(path, mode)


def set_xattr(path, name, value):
    require(path, "file", "dir")
    os.setxattr(path, name, value)


def clear_xattrs(path):
    require(path, "file", "dir")
    for name in xattrs(path):
        os.removexattr(path, name)


def remove(path):
    if kind(path) != "dir":
        return os.unlink(path)
    for name in os.listdir(path):
        remove(path + b"/" + name)
    return os.rmdir(path)


def link(path, new):
    require(path, "file", "symlink", "fifo")
    os.link(path, new, follow_symlinks=False)


def rename(path, new):
    """If the kernel were left to refuse this, it might change the directory's time all the same."""
    if new != path and os.path.lexists(new) and kind(new) == "dir" and os.listdir(new):
        raise OSError(errno.ENOTEMPTY, "the directory is not empty")
    os.rename(path, new)


ACTIONS = {
    **{f.__name__: f for f in (write, write_at, append, truncate, tamper, chmod, remove, link)},
    **{f.__name__: f for f in (rename, set_mtime, set_xattr, clear_xattrs)},
    "chown": os.lchown,
    "mkdir": lambda path: os.mkdir(path, 0o755),
    "mkfifo": lambda path: os.mkfifo(path, 0o644),
    "symlink": lambda path, target: os.symlink(target, path),
}


def apply(root, operation):
    """`operation` is (name, paths, arguments, time). Returns 0 or an errno.

    Whatever the kernel stamps with the present gets that time instead.
    """
    name, paths, arguments, when = operation
    start = time.clock_gettime_ns(CLOCK_REALTIME_COARSE)
    try:
        paths = [inside(root, path) for path in paths]
        ACTIONS[name](*paths, *arguments)
    except OSError as error:
        return error.errno
    for path in paths + [os.path.dirname(path) for path in paths]:
        if os.path.lexists(path) and 0 <= os.lstat(path).st_mtime_ns - start < 10**12:
            set_mtime(path, when)
    return 0


def xattrs(path):
    names = os.listxattr(path, follow_symlinks=False)
    return {name: os.getxattr(path, name) for name in names if name.startswith("user.")}


def holes(fd, size):
    found, data = [], 0
    while data < size and (hole := os.lseek(fd, data, os.SEEK_HOLE)) < size:
        try:
            data = os.lseek(fd, hole, os.SEEK_DATA)
        except OSError:
            data = size
        found.append((hole, data))
    return found


def describe(path, digest):
    st = os.lstat(path)
    entry = {
        "kind": kind(path),
        "mode": stat.S_IMODE(st.st_mode),
        "owner": (st.st_uid, st.st_gid),
        "mtime": st.st_mtime_ns,
        "xattrs": xattrs(path),
    }
    if entry["kind"] != "dir":
        entry.update(links=st.st_nlink, inode=(st.st_dev, st.st_ino), size=st.st_size)
    if entry["kind"] == "symlink":
        entry["content"] = os.readlink(path)
    if entry["kind"] == "file":
        with open(path, "rb", buffering=0) as file:
            entry["content"] = digest(file.read())
            entry["holes"] = holes(file.fileno(), st.st_size) if st.st_size > 4096 else []
    return entry


def listing(root, tops, skipped=(), digest=zlib.crc32):
    """{path: all that is known of it}, for `tops` and what is below them."""
    found, pending = {}, list(tops)
    while pending:
        path = pending.pop()
        found[path] = describe(root + b"/" + path, digest)
        if found[path]["kind"] == "dir":
            below = (path + b"/" + name for name in os.listdir(root + b"/" + path))
            pending += [child for child in below if child not in skipped]
    return found


if __name__ == "__main__":
    os.umask(0o022)
    print(ascii(eval(sys.stdin.read())))
