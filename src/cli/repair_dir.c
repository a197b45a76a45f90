#include "cli/repair_dir.h"

#include "base/base64.h"
#include "base/fs.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/command.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#define PACKAGES "node_modules"
#define DEPTH_MAX 64
#define ENTRIES_MAX (10 * TASK_FILES_MAX) /* links to directories can multiply empty ones */

struct walk {
    int root_fd;
    json_t *files;
    bool without_packages;
    size_t bytes, entries;
    struct stat ancestors[DEPTH_MAX];
};

static int open_beneath(int root_fd, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = { .flags = (uint64_t)(flags | O_CLOEXEC),
                            .resolve = RESOLVE_BENEATH | resolve };
    return (int)syscall(SYS_openat2, root_fd, *path ? path : ".", &how, sizeof(how));
}

static json_t *file_json(const char *path, const struct buf *data, bool executable)
{
    bool text = utf8_valid(buf_str(data), data->len) && strlen(buf_str(data)) == data->len;
    cleanup(buf_done) struct buf encoded = { .limit = BASE64_LEN(data->len) };
    if (!text)
        base64_encode(&encoded, data->data, data->len);
    if (encoded.error)
        return NULL;
    return json_pack("{ss ss ss sb}", "path", path, "content", buf_str(text ? data : &encoded),
                     "encoding", text ? "utf-8" : "base64", "executable", executable);
}

static int add_file(struct walk *w, const char *path, const struct stat *st, struct error *err)
{
    cleanup(fd_done) int fd = open_beneath(w->root_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (fd < 0)
        return error_sys(err, "open %s", path);
    cleanup(buf_done) struct buf data = { .limit = TASK_SIZE_MAX - w->bytes };
    int result = (size_t)st->st_size > data.limit ? -EFBIG : buf_read_all(&data, fd, err);
    if (result == -EFBIG || json_array_size(w->files) == TASK_FILES_MAX)
        return error_set(err, EFBIG, "%s takes the task past its limit of %d files and %zu MiB",
                         path, TASK_FILES_MAX, TASK_SIZE_MAX / MIB);
    if (result < 0)
        return error_wrap(err, "read %s", path);
    w->bytes += data.len;
    json_t *file = file_json(path, &data, st->st_mode & S_IXUSR);
    return json_array_append_new(w->files, file) < 0 ? error_memory(err) : 0;
}

static int add_entry(struct walk *w, const char *path, int depth, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_directory(struct walk *w, const char *path, int fd, const struct stat *st, int depth,
                         struct error *err)
{
    for (int i = 0; i < depth; i++)
        if (w->ancestors[i].st_dev == st->st_dev && w->ancestors[i].st_ino == st->st_ino)
            return 0;
    /* A virtual environment works only where it was made. */
    if (depth > 0 && faccessat(fd, "pyvenv.cfg", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    if (depth == DEPTH_MAX)
        return error_set(err, EFBIG, "%s is more than %d directories deep", path, DEPTH_MAX);
    w->ancestors[depth] = *st;

    cleanup(dir_done) DIR *dir = dir_open(fd, ".");
    if (!dir)
        return error_sys(err, "open %s/", path);
    dir_foreach(entry, dir) {
        char child[PATH_MAX];
        if (streq(entry->d_name, ".git") || streq(entry->d_name, "__pycache__") ||
            (w->without_packages && streq(entry->d_name, PACKAGES)))
            continue;
        if (!text_format(child, sizeof(child), "%s%s%s", path, *path ? "/" : "", entry->d_name))
            return error_set(err, ENAMETOOLONG, "a path below %.200s is too long", path);
        if (add_entry(w, child, depth + 1, err) < 0)
            return error_code(err);
    }
    return errno ? error_sys(err, "list %s/", path) : 0;
}

static int leave_out(const char *path, const char *why)
{
    complain("leaving out %s: %s", path, why);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static int add_entry(struct walk *w, const char *path, int depth, struct error *err)
{
    if (++w->entries > ENTRIES_MAX)
        return error_set(err, EFBIG, "the directory has more than %d entries", ENTRIES_MAX);
    if (!utf8_valid(path, strlen(path)))
        return leave_out(path, "its name is not UTF-8");
    cleanup(fd_done) int fd = open_beneath(w->root_fd, path, O_PATH, 0);
    if (fd < 0 && errno == EXDEV)
        return leave_out(path, "the link is absolute, or leads out of the directory");
    if (fd < 0 && (errno == ENOENT || errno == ELOOP || errno == ENOTDIR))
        return leave_out(path, "the link leads nowhere");
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "open %s", path);
    if (S_ISDIR(st.st_mode))
        return add_directory(w, path, fd, &st, depth, err);
    return S_ISREG(st.st_mode) ? add_file(w, path, &st, err) : 0;
}

int task_dir_read(int dir_fd, json_t **ret, struct error *err)
{
    /* First, so that a wrong directory, such as a home, is not read whole. */
    if (faccessat(dir_fd, TASK_FILE, F_OK, 0) < 0)
        return error_sys(err, TASK_FILE);
    cleanup(json_done) json_t *files = json_array();
    struct walk walk = { dir_fd, files };
    int result = add_entry(&walk, "", 0, err);
    /* Most of it is usually tools, which the function does not import. */
    if (result == -EFBIG && faccessat(dir_fd, PACKAGES, F_OK, 0) == 0) {
        leave_out(PACKAGES, "with it, the task is too large");
        json_array_clear(files);
        walk = (struct walk){ dir_fd, files, .without_packages = true };
        result = add_entry(&walk, "", 0, err);
    }
    if (result < 0)
        return result;
    *ret = take_ptr(&files);
    return 0;
}

static const json_t *find(const json_t *files, const char *path)
{
    for (size_t i = 0; i < json_array_size(files); i++)
        if (streq(json_text(json_array_get(files, i), "path"), path))
            return json_array_get(files, i);
    return NULL;
}

static int check_unchanged(int dir_fd, const json_t *sent, const char *path, struct error *err)
{
    const json_t *file = find(sent, path);
    if (!file)
        return error_set(err, EPROTO, "the server changed %s, which it was not sent", path);
    cleanup(fd_done) int fd =
        open_beneath(dir_fd, path, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS);
    if (fd < 0 && errno == ELOOP)
        return error_set(err, ELOOP, "%s is reached through a symlink", path);
    if (fd < 0)
        return error_sys(err, "open %s", path);
    const char *old = json_text(file, "content");
    cleanup(buf_done) struct buf now = { .limit = TASK_SIZE_MAX };
    if (buf_read_all(&now, fd, err) < 0)
        return error_wrap(err, "read %s", path);
    if (now.len != strlen(old) || !streq(buf_str(&now), old))
        return error_set(err, EBUSY, "%s has changed since the repair began", path);
    return 0;
}

static int replace(int dir_fd, const json_t *file, struct error *err)
{
    const char *path = json_text(file, "path"), *content = json_text(file, "content");
    struct stat st;
    if (fstatat(dir_fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return error_sys(err, "stat %s", path);
    if (file_replace(dir_fd, path, content, strlen(content), st.st_mode & ALLPERMS, err) < 0)
        return error_code(err);
    if (fchownat(dir_fd, path, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        complain("%s could not keep its owner: %s", path, strerror(errno));
    return 0;
}

int task_dir_apply(int dir_fd, const json_t *sent, const json_t *changed, struct error *err)
{
    size_t count = json_array_size(changed), done = 0;
    for (size_t i = 0; i < count; i++)
        if (check_unchanged(dir_fd, sent, json_text(json_array_get(changed, i), "path"), err) < 0)
            return error_code(err);
    while (done < count && replace(dir_fd, json_array_get(changed, done), err) == 0)
        done++;
    if (done == count)
        return 0;
    while (done-- > 0) {
        struct error undo;
        if (replace(dir_fd, find(sent, json_text(json_array_get(changed, done), "path")), &undo) <
            0)
            complain("a patched file could not be put back: %s", undo.message);
    }
    return error_code(err);
}
