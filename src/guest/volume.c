#include "guest/volume.h"

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "guest/draft.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#define LAST_SECOND INT64_C(253402300799) /* of the year 9999 */

static const char *path_of(const struct frame *request)
{
    const char *path = field_get_text(request, FIELD_PATH);
    return path ? path : "";
}

static int open_inside(const char *path, int flags, struct error *err)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_XDEV,
    };
    cleanup(fd_done) int root = open(GUEST_VOLUME_DIR, O_PATH | O_CLOEXEC);
    int fd;
    do /* EAGAIN: something was renamed while ".." was being followed */
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN);
    return fd < 0 ? error_sys(err, "%s", path) : fd;
}

/* Makes the directory that holds `path` the working directory, and gives the name in it. */
static int enter_parent(const char *path, const char **ret_name, struct error *err)
{
    char parent[PATH_MAX];
    const char *name = basename(path);
    if (!*name || streq(name, ".") || streq(name, ".."))
        return error_set(err, EINVAL, "the path must end in a name, and cannot be the root");
    text_copy(parent, MIN(sizeof(parent), (size_t)(name - path) + 1), path);
    cleanup(fd_done) int dir = open_inside(parent, O_PATH | O_DIRECTORY, err);
    if (dir < 0)
        return dir;
    *ret_name = name;
    return fchdir(dir) < 0 ? error_sys(err, "%s", parent) : 0;
}

/* The name by which calls that take no O_PATH descriptor reach its file. */
struct alias {
    char path[32];
};

static struct alias alias_of(int fd)
{
    struct alias alias;
    text_format(alias.path, sizeof(alias.path), "/proc/self/fd/%d", fd);
    return alias;
}

static uint32_t wanted(const struct frame *request, uint32_t tag, uint32_t otherwise)
{
    uint64_t given = field_get_number(request, tag);
    return given ? (uint32_t)(given - 1) : otherwise;
}

/* An `owner` or a `mode` of -1 leaves what the request does not give as it is. */
static int set_attributes(int fd, const struct frame *request, uid_t owner, mode_t mode,
                          struct error *err)
{
    uid_t uid = wanted(request, FIELD_NEW_UID, owner), gid = wanted(request, FIELD_NEW_GID, owner);
    mode = wanted(request, FIELD_NEW_MODE, mode);
    if (fchownat(fd, "", uid, gid, AT_EMPTY_PATH) < 0)
        return error_sys(err,
                         "set the owner of %s (ids go to 65535, and only a server that root "
                         "started has others than 1000)",
                         path_of(request));
    if (mode != (mode_t)-1 && chmod(alias_of(fd).path, mode) < 0)
        return error_sys(err, "set the mode of %s", path_of(request));
    return 0;
}

static json_t *time_of(struct timespec time)
{
    char text[TIMESTAMP_SIZE];
    timestamp_format(MIN(MAX(time.tv_sec, 0), LAST_SECOND) * 1000 + time.tv_nsec / 1000000, text);
    return json_string(text);
}

static const char *type_of(mode_t mode)
{
    if (S_ISLNK(mode))
        return "symlink";
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : "unknown";
}

static int send_entry(struct channel *channel, int fd, const char *path, struct error *err)
{
    struct stat st;
    if (fstat(fd, &st) < 0)
        return error_sys(err, "%s", path);
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(st.st_mode) ? readlinkat(fd, "", target, sizeof(target)) : -1;
    const char *name = *basename(path) ? basename(path) : path;
    cleanup(json_done) json_t *entry = json_pack(
        "{so so ss sI si sI sI so so so so*}", "name", json_lossy(name, strlen(name)), "path",
        json_lossy(path, strlen(path)), "type", type_of(st.st_mode), "size", (json_int_t)st.st_size,
        "mode", (int)(st.st_mode & 07777), "uid", (json_int_t)st.st_uid, "gid",
        (json_int_t)st.st_gid, "atime", time_of(st.st_atim), "mtime", time_of(st.st_mtim), "ctime",
        time_of(st.st_ctim), "target", len >= 0 ? json_lossy(target, (size_t)len) : NULL);
    cleanup(buf_done) struct buf text = { .limit = GUEST_CHUNK_MAX };
    json_write(&text, entry, 0);
    return worker_send(channel, GUEST_DATA, &text, err);
}

int volume_serve_stat(struct channel *channel, const struct frame *request, struct error *err)
{
    cleanup(fd_done) int fd = open_inside(path_of(request), O_PATH | O_NOFOLLOW, err);
    if (fd < 0 || worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        send_entry(channel, fd, path_of(request), err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_END, NULL, err);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than GUEST_WALK_DEPTH_MAX */
static int send_entries(struct channel *channel, int parent, const char *path, uint64_t depth,
                        struct error *err)
{
    cleanup(dir_done) DIR *dir = dir_open(parent, ".");
    if (!dir)
        return errno == ENOTDIR || errno == ENOENT ? 0 : error_sys(err, "list %s", path);
    dir_foreach(entry, dir) {
        char below[PATH_MAX];
        if (!text_format(below, sizeof(below), "%s/%s", path[1] ? path : "", entry->d_name))
            return error_set(err, ENAMETOOLONG, "a path is too long to be listed");
        cleanup(fd_done) int fd = openat(parent, entry->d_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return error_sys(err, "%s", below);
        if (send_entry(channel, fd, below, err) < 0 ||
            (depth > 1 && send_entries(channel, fd, below, depth - 1, err) < 0))
            return error_code(err);
    }
    return errno ? error_sys(err, "list %s", path) : 0;
}

int volume_serve_list(struct channel *channel, const struct frame *request, struct error *err)
{
    uint64_t depth = MIN(field_get_number(request, FIELD_VOLUME_DEPTH), GUEST_WALK_DEPTH_MAX);
    cleanup(fd_done) int dir = open_inside(path_of(request), O_PATH | O_DIRECTORY, err);
    if (dir < 0 || worker_send(channel, GUEST_OK, NULL, err) < 0 ||
        send_entries(channel, dir, path_of(request), depth, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_END, NULL, err);
}

int volume_serve_read(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *path = path_of(request);
    struct stat st;
    cleanup(fd_done) int fd = open_inside(path, O_RDONLY | O_NONBLOCK, err);
    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "%s is not a regular file", path);
    if (worker_send(channel, GUEST_OK, NULL, err) < 0)
        return error_code(err);
    static char piece[GUEST_CHUNK_MAX];
    for (ssize_t len; (len = read(fd, piece, sizeof(piece))) != 0;) {
        if (len < 0)
            return error_sys(err, "read %s", path);
        if (worker_send(channel, GUEST_DATA, &(struct buf){ piece, (size_t)len }, err) < 0)
            return error_code(err);
    }
    return worker_send(channel, GUEST_END, NULL, err);
}

static int make_directory(const char *path, const struct frame *request, bool is_last,
                          struct error *err)
{
    const char *name = NULL;
    if (enter_parent(path, &name, err) < 0)
        return error_code(err);
    if (mkdir(name, 0700) < 0)
        return error_sys(err, "make %s", path);
    cleanup(fd_done) int fd = open(name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (set_attributes(fd, request, GUEST_USER_ID, 0755, err) < 0) {
        rmdir(name);
        return error_code(err);
    }
    return is_last || chmod(alias_of(fd).path, 0755) == 0 ? 0 : error_sys(err, "open up %s", path);
}

static int make_parents(const struct frame *request, struct error *err)
{
    char path[PATH_MAX];
    text_copy(path, sizeof(path), path_of(request));
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (make_directory(path, request, false, err) < 0 && err->code != EEXIST)
            return error_code(err);
    }
    return 0;
}

int volume_serve_mkdir(struct channel *channel, const struct frame *request, struct error *err)
{
    bool force = field_get_number(request, FIELD_VOLUME_FORCE);
    cleanup(fd_done) int there =
        force ? open_inside(path_of(request), O_PATH | O_DIRECTORY, err) : -1;
    if (there < 0 && ((force && make_parents(request, err) < 0) ||
                      make_directory(path_of(request), request, true, err) < 0))
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}

static int publish(int fd, const char *name, bool replace, struct error *err)
{
    char temp[PATH_MAX];
    if (fsync(fd) < 0 || !draft_name_beside("./", DRAFT_NEW, temp) ||
        linkat(AT_FDCWD, alias_of(fd).path, AT_FDCWD, replace ? temp : name, AT_SYMLINK_FOLLOW) < 0)
        return error_sys(err, "write %s", name);
    if (!replace || rename(temp, name) == 0)
        return 0;
    error_format_errno(err, "replace %s", name);
    unlink(temp);
    return error_code(err);
}

int volume_serve_write(struct channel *channel, const struct frame *request, struct error *err)
{
    bool force = field_get_number(request, FIELD_VOLUME_FORCE);
    const char *path = path_of(request), *name = NULL, *piece = NULL;
    if ((force && make_parents(request, err) < 0) || enter_parent(path, &name, err) < 0)
        return error_code(err);
    if (!force && lstat(name, &(struct stat){ 0 }) == 0)
        return error_set(err, EEXIST, "%s exists: set force to replace it", path);
    cleanup(fd_done) int fd = open(".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_sys(err, "make %s", path);
    if (worker_send(channel, GUEST_OK, NULL, err) < 0)
        return error_code(err);
    for (ssize_t len; (len = worker_receive(channel, &piece, err)) != 0;)
        if (len < 0 || fd_write_all(fd, piece, (size_t)len, err) < 0)
            return error_code(err);
    if (set_attributes(fd, request, GUEST_USER_ID, 0644, err) < 0 ||
        publish(fd, name, force, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}

int volume_serve_change(struct channel *channel, const struct frame *request, struct error *err)
{
    cleanup(fd_done) int fd = open_inside(path_of(request), O_PATH, err);
    if (fd < 0 || set_attributes(fd, request, (uid_t)-1, (mode_t)-1, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}

int volume_serve_remove(struct channel *channel, const struct frame *request, struct error *err)
{
    const char *name = NULL;
    if (enter_parent(path_of(request), &name, err) < 0)
        return error_code(err);
    if (lstat(name, &(struct stat){ 0 }) < 0)
        return error_sys(err, "%s", path_of(request));
    if (tree_remove(AT_FDCWD, name, err) < 0)
        return error_code(err);
    return worker_send(channel, GUEST_OK, NULL, err);
}
