#include "base/fs.h"

#include "base/io.h"
#include "base/random.h"
#include "base/text.h"

#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Deeper directories are moved up to the top, so removal needs few descriptors at any depth. */
#define REMOVE_DEPTH_MAX 32

int file_open_regular(int dir_fd, const char *path, int flags, struct stat *ret_stat,
                      struct error *err)
{
    cleanup(fd_done) int fd = openat(dir_fd, path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 && errno == ENXIO)
        return error_set(err, EINVAL, "%s is not a regular file", path);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "%s", path);
    if (S_ISDIR(st.st_mode))
        return error_set(err, EISDIR, "%s is a directory", path);
    if (!S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    if (ret_stat)
        *ret_stat = st;
    return take_fd(&fd);
}

int file_read(int dir_fd, const char *path, struct buf *out, struct error *err)
{
    cleanup(fd_done) int fd = file_open_regular(dir_fd, path, O_RDONLY, NULL, err);
    if (fd < 0)
        return fd;
    return buf_read_all(out, fd, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int file_write(int dir_fd, const char *path, const void *data, size_t len, mode_t mode,
               struct error *err)
{
    cleanup(fd_done) int fd = openat(dir_fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    if (fd < 0)
        return error_sys(err, "create %s", path);
    return fd_write_all(fd, data, len, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

static int write_synced(int dir_fd, const char *name, const void *data, size_t len, mode_t mode,
                        struct error *err)
{
    cleanup(fd_done) int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "create");
    if (fd_write_all(fd, data, len, err) < 0)
        return error_code(err);
    return fchmod(fd, mode) < 0 || fsync(fd) < 0 ? error_sys(err, "sync") : 0;
}

int file_replace(int dir_fd, const char *path, const void *data, size_t len, mode_t mode,
                 struct error *err)
{
    char copy[PATH_MAX];
    if (!text_copy(copy, sizeof(copy), path))
        return error_set(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    cleanup(fd_done) int parent = openat(dir_fd, dirname(copy), O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return error_sys(err, "%s", path);

    char temp[32] = ".bothy-";
    random_hex(temp + strlen(temp), 16);
    int r = write_synced(parent, temp, data, len, mode, err);
    if (r == 0 && (renameat(parent, temp, dir_fd, path) < 0 || fsync(parent) < 0))
        r = error_sys(err, "rename");
    if (r < 0)
        unlinkat(parent, temp, 0);
    return r < 0 ? error_wrap(err, "%s", path) : 0;
}

int knob_write(int dir_fd, const char *path, struct error *err, const char *format, ...)
{
    char value[256];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof(value), format, args);
    va_end(args);

    cleanup(fd_done) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, value, strlen(value)) < 0)
        return error_sys(err, "write \"%s\" to %s", value, path);
    return 0;
}

int dir_make_parents(int dir_fd, const char *path, mode_t mode, struct error *err)
{
    char prefix[PATH_MAX];
    if (!text_copy(prefix, sizeof(prefix), path))
        return error_set(err, ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 1);
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdirat(dir_fd, prefix, mode) < 0 && errno != EEXIST)
            return error_sys(err, "make the directory %s", prefix);
        *slash = '/';
    }
    return 0;
}

int dir_make(int dir_fd, const char *path, mode_t mode, struct error *err)
{
    int r = mkdirat(dir_fd, path, mode);
    if (r < 0 && errno == ENOENT) {
        if (dir_make_parents(dir_fd, path, mode, err) < 0)
            return error_code(err);
        r = mkdirat(dir_fd, path, mode);
    }
    if (r == 0)
        return 0;
    if (errno != EEXIST)
        return error_sys(err, "make the directory %s", path);
    struct stat st;
    if (fstatat(dir_fd, path, &st, 0) < 0 || !S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "%s exists and is not a directory", path);
    return 0;
}

DIR *dir_open(int dir_fd, const char *path)
{
    cleanup(fd_done) int fd = openat(dir_fd, path, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (dir)
        take_fd(&fd);
    return dir;
}

void dir_done(DIR **dir)
{
    if (*dir)
        closedir(take_ptr(dir));
}

struct dirent *dir_next(DIR *dir)
{
    for (;;) {
        errno = 0;
        struct dirent *entry = readdir(dir);
        if (!entry || !(streq(entry->d_name, ".") || streq(entry->d_name, "..")))
            return entry;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by REMOVE_DEPTH_MAX */
static int remove_entry(int parent, const char *name, int top, int depth, struct error *err)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_sys(err, "remove %s", name);
    if (faccessat(parent, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0 &&
        fchmodat(parent, name, 0700, 0) < 0 && errno != ENOENT)
        return error_sys(err, "make %s writable", name);
    if (depth == REMOVE_DEPTH_MAX) {
        char moved[ID_SIZE];
        random_id(moved);
        return renameat(parent, name, top, moved) < 0 ? error_sys(err, "move %s", name) : 0;
    }

    while (unlinkat(parent, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != ENOTEMPTY && errno != EEXIST)
            return error_sys(err, "remove %s", name);
        cleanup(dir_done) DIR *dir = dir_open(parent, name);
        if (!dir)
            return errno == ENOENT ? 0 : error_sys(err, "open %s", name);
        int fd = dirfd(dir);
        dir_foreach(entry, dir)
            if (remove_entry(fd, entry->d_name, depth ? top : fd, depth + 1, err) < 0)
                return error_code(err);
        if (errno && errno != ENOENT)
            return error_sys(err, "list %s", name);
    }
    return 0;
}

int tree_remove(int dir_fd, const char *path, struct error *err)
{
    return remove_entry(dir_fd, path, -1, 0, err);
}

int program_sibling(const char *name, char ret[static PATH_MAX], struct error *err)
{
    char self[PATH_MAX];
    ssize_t len = readlink("/proc/self/exe", self, sizeof(self) - 1);
    if (len < 0)
        return error_sys(err, "find this program through /proc/self/exe");
    self[len] = '\0';
    if (!text_format(ret, PATH_MAX, "%s/%s", dirname(self), name))
        return error_set(err, ENAMETOOLONG, "the path of %s is too long", name);
    return 0;
}
