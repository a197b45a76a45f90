#include "guest/tools/copy.h"

#include "base/text.h"
#include "guest/tools/tools.h"
#include "guest/xattrs.h"

#include <sys/sendfile.h>

static int finish(int out, const char *from, const struct stat *st, struct error *err)
{
    xattrs_inherit(out, from);
    /* Setuid and setgid stay only if the owner does. */
    mode_t kept = fchown(out, st->st_uid, st->st_gid) == 0 ? 07777 : 01777;
    if (fchmod(out, st->st_mode & kept) < 0 ||
        futimens(out, (struct timespec[]){ st->st_atim, st->st_mtim }) < 0)
        return error_sys(err, "finish the copy");
    return 0;
}

static int copy_file(const char *from, const char *to, struct error *err)
{
    struct stat st;
    cleanup(fd_done) int in = file_open_regular(AT_FDCWD, from, O_RDONLY | O_NOFOLLOW, &st, err);
    if (in < 0)
        return in;
    cleanup(fd_done) int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (out < 0)
        return error_sys(err, "make the copy");
    for (ssize_t n; (n = sendfile(out, in, NULL, 16 * MIB)) != 0;) {
        if (job_expired())
            return job_timeout(err);
        if (n < 0)
            return error_sys(err, "copy");
    }
    return finish(out, from, &st, err);
}

static int copy_symlink(const char *from, const char *to, const struct stat *st, struct error *err)
{
    char target[PATH_MAX] = "";
    if (readlink(from, target, sizeof(target) - 1) < 0 || symlink(target, to) < 0 ||
        (lchown(to, st->st_uid, st->st_gid) < 0 && errno != EPERM && errno != EINVAL))
        return error_sys(err, "copy the link");
    return 0;
}

static int copy_at(const char *from, const char *to, unsigned depth, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GUEST_WALK_DEPTH_MAX */
static int copy_directory(const char *from, const char *to, const struct stat *st, unsigned depth,
                          struct error *err)
{
    /* Whoever may not empty it could copy it, but not move it. */
    cleanup(dir_done) DIR *dir = access(from, W_OK) == 0 ? dir_open(AT_FDCWD, from) : NULL;
    if (!dir)
        return error_sys(err, "%s", from);
    cleanup(fd_done) int out =
        mkdir(to, 0700) < 0 ? -1 : open(to, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (out < 0)
        return error_sys(err, "make the copy");
    dir_foreach(entry, dir) {
        char source[PATH_MAX], copy[PATH_MAX];
        if (depth == GUEST_WALK_DEPTH_MAX ||
            !text_format(source, sizeof(source), "%s/%s", from, entry->d_name) ||
            !text_format(copy, sizeof(copy), "%s/%s", to, entry->d_name))
            return error_set(err, ENAMETOOLONG, "it is too deep to copy");
        if (copy_at(source, copy, depth + 1, err) < 0)
            return error_code(err);
    }
    return errno ? error_sys(err, "list %s", from) : finish(out, from, st, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by GUEST_WALK_DEPTH_MAX */
static int copy_at(const char *from, const char *to, unsigned depth, struct error *err)
{
    struct stat st;
    struct statx more;
    if (job_expired())
        return job_timeout(err);
    if (lstat(from, &st) < 0 || statx(AT_FDCWD, from, AT_SYMLINK_NOFOLLOW, 0, &more) < 0)
        return error_sys(err, "%s", from);
    if (more.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return error_set(err, EXDEV, "%s is a mount, which cannot move", from);
    if (S_ISDIR(st.st_mode))
        return copy_directory(from, to, &st, depth, err);
    if (S_ISLNK(st.st_mode))
        return copy_symlink(from, to, &st, err);
    if (S_ISREG(st.st_mode))
        return copy_file(from, to, err);
    return error_set(
        err, EXDEV,
        "%s is a special file, which cannot move between file systems: use the mv command", from);
}

int copy_entry(const char *from, const char *to, struct error *err)
{
    return copy_at(from, to, 0, err);
}
