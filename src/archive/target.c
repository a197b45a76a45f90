#include "archive/target.h"

#include "base/text.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#define DANGLING_MAX 8 /* symlinks to nothing, each on the way to the next one's target */
#define DIRECTORIES_MAX ((size_t)1 << 20)
#define DIRECTORY_NAMES_MAX (64 * MIB)

struct pending_directory {
    size_t path_at, path_len; /* in `names` */
    mode_t mode;
    struct timespec mtime;
};

void target_init(struct target *t, int root, const struct tar_root *how, uint64_t entries_max)
{
    *t = (struct target){
        .root = root,
        .how = how,
        .entries_max = entries_max,
        .parent = -1,
        .directories = { .limit = DIRECTORIES_MAX * sizeof(struct pending_directory) },
        .names = { .limit = DIRECTORY_NAMES_MAX },
    };
}

void target_done(struct target *t)
{
    fd_done(&t->parent);
    buf_done(&t->directories);
    buf_done(&t->names);
    whiteouts_done(t);
}

int place_parse(const char *name, struct place *ret, struct error *err)
{
    if (!name || !*name)
        return error_set(err, EINVAL, "the name is empty");
    if (*name == '/')
        return error_set(err, EINVAL, "the name is absolute");
    if (strlen(name) >= PATH_MAX)
        return error_set(err, EINVAL, "the name is longer than %d bytes", PATH_MAX - 1);

    char *end = ret->parent;
    strcpy(ret->parent, ".");
    ret->leaf[0] = '\0';
    for (size_t len; *name; name += len + strspn(name + len, "/")) {
        len = strcspn(name, "/");
        if (len == 1 && name[0] == '.')
            continue;
        if (len == 2 && name[0] == '.' && name[1] == '.')
            return error_set(err, EINVAL, "the name contains \"..\"");
        if (len > NAME_MAX)
            return error_set(err, EINVAL, "a part of the name is longer than %d bytes", NAME_MAX);
        if (ret->leaf[0])
            end = stpcpy(end == ret->parent ? end : stpcpy(end, "/"), ret->leaf);
        *(char *)mempcpy(ret->leaf, name, len) = '\0';
    }
    return 0;
}

int target_count_entry(struct target *t, struct error *err)
{
    if (t->entries++ < t->entries_max)
        return 0;
    return error_set(err, EFBIG, "the archive has more than %ju entries",
                     (uintmax_t)t->entries_max);
}

static int open_below(const struct target *t, int dir_fd, const char *path, int flags,
                      struct error *err)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_DIRECTORY | O_CLOEXEC,
        .resolve = t->how ? RESOLVE_NO_MAGICLINKS : RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
    if (fd < 0 && errno == ELOOP)
        return error_set(err, EINVAL, "%s leads through %s", path,
                         t->how ? "a loop of symlinks" : "a symlink");
    return fd < 0 ? error_sys(err, "%s", path) : fd;
}

int target_open(const struct target *t, const char *path, int flags, struct error *err)
{
    return open_below(t, t->root, path, flags, err);
}

static int make_implied(struct target *t, int above, const char *name, struct error *err)
{
    if (mkdirat(above, name, 0755) < 0)
        return errno == EEXIST ? 0 : error_sys(err, "make the directory %s", name);
    if (t->how && t->how->owners == TAR_OWNERS_GIVEN &&
        fchownat(above, name, t->how->uid, t->how->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "set the owner of %s", name);
    return target_count_entry(t, err);
}

/* One component at a time, because mkdirat() would follow a symlink in a longer path. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by DANGLING_MAX */
static int make_path(struct target *t, int from, const char *path, int depth, struct error *err)
{
    char copy[PATH_MAX], to[PATH_MAX];
    text_copy(copy, sizeof(copy), path);
    cleanup(fd_done) int fd = open_below(t, *path == '/' ? t->root : from, ".", O_PATH, err);
    for (char *rest = copy, *part; fd >= 0 && (part = strsep(&rest, "/"));) {
        if (!*part)
            continue;
        if (make_implied(t, fd, part, err) < 0)
            return error_code(err);
        int next = open_below(t, fd, part, O_PATH, err);
        if (next == -ENOTDIR && t->how && t->how->is_layer && unlinkat(fd, part, 0) == 0)
            next = make_implied(t, fd, part, err) < 0 ? error_code(err) /* it covers a lower file */
                                                      : open_below(t, fd, part, O_PATH, err);
        ssize_t len;
        if (next == -ENOENT && t->how && depth < DANGLING_MAX &&
            (len = readlinkat(fd, part, to, sizeof(to) - 1)) > 0) {
            to[len] = '\0';
            next = make_path(t, fd, to, depth + 1, err);
        }
        fd_done(&fd);
        fd = next;
    }
    return take_fd(&fd);
}

int target_parent(struct target *t, const struct place *place, struct error *err)
{
    /* Only members of this very directory have come since it was opened, so it is still there. */
    if (t->parent >= 0 && streq(t->parent_path, place->parent))
        return t->parent;
    fd_done(&t->parent);
    t->parent = target_open(t, place->parent, O_PATH, err);
    if (t->parent == -ENOENT || t->parent == -ENOTDIR)
        t->parent = make_path(t, t->root, place->parent, 0, err);
    text_copy(t->parent_path, sizeof(t->parent_path), place->parent);
    return t->parent;
}

int target_defer(struct target *t, const struct place *place, mode_t mode, struct timespec mtime,
                 struct error *err)
{
    struct pending_directory pending = { .path_at = t->names.len, .mode = mode, .mtime = mtime };
    if (!streq(place->parent, "."))
        buf_addf(&t->names, "%s/", place->parent);
    buf_add(&t->names, place->leaf, strlen(place->leaf) + 1);
    pending.path_len = t->names.len - pending.path_at;
    if (buf_check(&t->names, err) == 0)
        buf_add(&t->directories, &pending, sizeof(pending));
    if (t->names.error || buf_check(&t->directories, err) < 0)
        return error_wrap(err, "the list of directories");
    return 0;
}

/* Children before parents, which may be about to become unsearchable; repeats in archive order. */
static int deepest_first(const void *left, const void *right)
{
    const struct pending_directory *a = left;
    const struct pending_directory *b = right;
    if (a->path_len != b->path_len)
        return a->path_len > b->path_len ? -1 : 1;
    return a->path_at < b->path_at ? -1 : 1;
}

int target_finish(struct target *t, struct error *err)
{
    struct pending_directory *list = (void *)t->directories.data;
    size_t count = t->directories.len / sizeof(*list);
    if (count > 0)
        qsort(list, count, sizeof(*list), deepest_first);
    for (size_t i = 0; i < count; i++) {
        const char *path = t->names.data + list[i].path_at;
        cleanup(fd_done) int fd = target_open(t, path, O_RDONLY | O_NOFOLLOW, err);
        if (fd == -ENOTDIR || fd == -EINVAL || fd == -ENOENT)
            continue; /* a later member took its name */
        if (fd < 0)
            return fd;
        struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, list[i].mtime };
        if (fchmod(fd, list[i].mode) < 0 || futimens(fd, times) < 0)
            return error_sys(err, "set the mode and time of %s", path);
    }
    return 0;
}
