#include "cli/repair/dir.h"

#include "base/base64.h"
#include "base/fs.h"
#include "base/hash.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "base/yaml.h"
#include "cli/command.h"
#include "cli/progress.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#define OPTIONS_URL_MAX (60 * KIB)

static void forget_entries(struct task_dir *dir)
{
    for (; dir->count > 0; dir->count--)
        free(dir->entries[dir->count - 1].path);
    dir->bytes = 0;
}

void task_dir_done(struct task_dir *dir)
{
    forget_entries(dir);
    mem_done(&dir->entries);
    fd_done(&dir->fd);
}

int task_dir_open(const struct task_dir *dir, const char *path, int flags, uint64_t resolve)
{
    struct open_how how = { .flags = (uint64_t)(flags | O_CLOEXEC),
                            .resolve = RESOLVE_BENEATH | resolve };
    return (int)syscall(SYS_openat2, dir->fd, *path ? path : ".", &how, sizeof(how));
}

int task_dir_add(struct task_dir *dir, const char *path, const struct stat *st, struct error *err)
{
    if ((size_t)st->st_size > TASK_SIZE_MAX - dir->bytes || dir->count == TASK_FILES_MAX)
        return error_set(err, EFBIG, TASK_TOO_LARGE, path, TASK_FILES_MAX, TASK_SIZE_MAX / MIB);
    if (dir->count == dir->capacity) {
        void *entries = reallocarray(dir->entries, 2 * dir->count + 1, sizeof(*dir->entries));
        if (!entries)
            return error_memory(err);
        dir->entries = entries;
        dir->capacity = 2 * dir->count + 1;
    }
    char *copy = strdup(path);
    if (!copy)
        return error_memory(err);
    dir->entries[dir->count++] = (struct task_entry){ copy, S_ISLNK(st->st_mode) };
    dir->bytes += (size_t)st->st_size;
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct task_entry *)a)->path, ((const struct task_entry *)b)->path);
}

static int read_task_file(const struct task_dir *dir, bool optional, struct yaml **ret,
                          struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = YAML_SIZE_MAX };
    int result = file_read(dir->fd, TASK_FILE, &text, err);
    if (result == -ENOENT && !optional)
        return error_set(err, ENOENT,
                         "there is no " TASK_FILE
                         "; give --test \"COMMAND\", or write one with --init");
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    return yaml_parse(TASK_FILE, buf_str(&text), text.len, ret, err);
}

/* People keep secrets out of git, so these go even if they are ignored. */
static json_t *secret_files(const struct yaml *task, const json_t *options)
{
    static const char *const keys[] = { "public", "hidden", "hidden_tests" };
    json_t *globs = json_pack("[s]", TASK_FILE);
    json_array_extend(globs, json_object_get(options, "hidden_tests"));
    for (size_t i = 0; i < ARRAY_LEN(keys); i++) {
        const struct yaml *node =
            json_object_get(options, keys[i]) ? NULL : yaml_get(task, keys[i]);
        if (node)
            json_array_append_new(globs, json_string(node->text));
        for (size_t j = 0; node && j < node->count; j++)
            json_array_append_new(globs, json_string(node->items[j]->text));
    }
    return globs;
}

int task_dir_list(struct task_dir *dir, const json_t *options, struct error *err)
{
    /* First, so that a wrong directory, such as a home, is not read whole. */
    cleanup(yaml_done) struct yaml *task = NULL;
    bool has_test = json_object_get(options, "test");
    if (read_task_file(dir, has_test, &task, err) < 0)
        return error_code(err);
    bool whole = !has_test && yaml_get(task, "function");
    cleanup(json_done) json_t *wanted = secret_files(task, options);
    int result = whole ? list_whole(dir, err) : list_repository(dir, wanted, err);
    /* Most of it is usually tools, which set-up can install again. */
    if (result == -EFBIG && faccessat(dir->fd, PACKAGES, F_OK, 0) == 0) {
        complain("leaving out " PACKAGES ": with it, the task is too large");
        forget_entries(dir);
        dir->without_packages = true;
        result = whole ? list_whole(dir, err) : list_repository(dir, wanted, err);
    }
    if (dir->count)
        qsort(dir->entries, dir->count, sizeof(*dir->entries), by_path);
    return result;
}

static int read_file(const struct task_dir *dir, const char *path, uint64_t resolve,
                     struct buf *out, mode_t *ret_mode, struct error *err)
{
    cleanup(fd_done) int fd = task_dir_open(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, resolve);
    struct stat st;
    if (fd < 0 && errno == ELOOP)
        return error_set(err, ELOOP, "%s is reached through a symlink", path);
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_sys(err, "open %s", path);
    *ret_mode = st.st_mode & ALLPERMS;
    return buf_read_all(out, fd, err) < 0 ? error_wrap(err, "read %s", path) : 0;
}

struct sending {
    struct task_dir *dir;
    size_t next;
    struct buf data;
};

static void sending_done(struct sending *sending)
{
    buf_done(&sending->data);
}

static int next_file(void *context, struct tar_file *ret, struct error *err)
{
    struct sending *s = context;
    if (s->next == s->dir->count)
        return 0;
    struct task_entry *entry = &s->dir->entries[s->next++];
    mode_t mode = S_IFLNK | ACCESSPERMS;
    buf_clear(&s->data);
    if (entry->link) {
        char target[PATH_MAX];
        ssize_t len = readlinkat(s->dir->fd, entry->path, target, sizeof(target));
        if (len < 0)
            return error_sys(err, "read the link %s", entry->path);
        buf_add(&s->data, target, (size_t)len);
    } else if (read_file(s->dir, entry->path, 0, &s->data, &mode, err) < 0) {
        return error_set(err, EINVAL, "%s", err->message); /* bad input, whatever the errno */
    }
    if (s->data.len <= PATCHABLE_SIZE_MAX)
        entry->hash = hash_mix(HASH_START, s->data.data, s->data.len);
    *ret = (struct tar_file){ entry->path, buf_str(&s->data), s->data.len, mode };
    return buf_check(&s->data, err) < 0 ? error_code(err) : 1;
}

int task_dir_send(struct task_dir *dir, tar_sink *sink, void *context, struct error *err)
{
    cleanup(sending_done) struct sending sending = { dir, .data.limit = TASK_SIZE_MAX };
    struct tar_options options = { .next = next_file, .context = &sending };
    return tar_pack(-1, &options, sink, context, err);
}

struct upload {
    struct call *call;
    struct progress progress;
};

static int send_piece(void *context, const void *data, size_t len, struct error *err)
{
    struct upload *upload = context;
    progress_add(&upload->progress, len);
    return call_write(upload->call, data, len, err);
}

int task_dir_post(struct task_dir *dir, const struct endpoint *server, struct call_request request,
                  struct call **ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = OPTIONS_URL_MAX }, url = text;
    json_write(&text, take_ptr(&request.json), 0);
    buf_addf(&url, "%s?options=", request.path);
    text_add_percent_encoded(&url, buf_str(&text));
    if (text.error || url.error)
        return error_set(err, EINVAL,
                         "the flags are too long; put long text in a file, such as " TASK_FILE);
    request.path = url.data;
    request.streams = TASK_TAR_TYPE;
    if (call_open(server, &request, ret, err) < 0)
        return error_code(err);
    struct upload upload = { *ret, progress_begin("sent", 0) };
    int result = task_dir_send(dir, send_piece, &upload, err);
    progress_done(&upload.progress);
    return result < 0 ? result : call_response(*ret, err);
}

static json_t *file_json(const struct tar_file *file)
{
    cleanup(buf_done) struct buf encoded = { .limit = BASE64_LEN(file->len) };
    base64_encode(&encoded, file->data, file->len);
    if (encoded.error)
        return NULL;
    return json_pack("{ss ss ss sb sb}", "path", file->path, "content", buf_str(&encoded),
                     "encoding", "base64", "symlink", S_ISLNK(file->mode), "executable",
                     !S_ISLNK(file->mode) && file->mode & S_IXUSR);
}

int task_dir_read(int dir_fd, json_t **ret, struct error *err)
{
    cleanup(task_dir_done) struct task_dir dir = { fcntl(dir_fd, F_DUPFD_CLOEXEC, 0) };
    cleanup(sending_done) struct sending sending = { &dir, .data.limit = TASK_SIZE_MAX };
    cleanup(json_done) json_t *files = json_array();
    if (task_dir_list(&dir, NULL, err) < 0)
        return error_code(err);
    struct tar_file file;
    int more;
    while ((more = next_file(&sending, &file, err)) > 0)
        if (json_array_append_new(files, file_json(&file)) < 0)
            return error_set(err, EINVAL, "the name %s is not UTF-8", file.path);
    if (more == 0)
        *ret = take_ptr(&files);
    return more;
}

/* Adds the file as it is to `originals`, in the form of a report's. */
static int check_unchanged(const struct task_dir *dir, const char *path, json_t *originals,
                           struct error *err)
{
    const struct task_entry *sent = bsearch(&(struct task_entry){ (char *)path }, dir->entries,
                                            dir->count, sizeof(*sent), by_path);
    if (!sent)
        return error_set(err, EPROTO, "the server changed %s, which it was not sent", path);
    cleanup(buf_done) struct buf now = { .limit = TASK_SIZE_MAX };
    mode_t mode;
    if (read_file(dir, path, RESOLVE_NO_SYMLINKS, &now, &mode, err) < 0)
        return error_code(err);
    if (hash_mix(HASH_START, now.data, now.len) != sent->hash)
        return error_set(err, EBUSY, "%s has changed since the repair began", path);
    json_t *file = json_pack("{ssss}", "path", path, "content", buf_str(&now));
    return json_array_append_new(originals, file) < 0 ? error_memory(err) : 0;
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

int task_dir_apply(const struct task_dir *dir, const json_t *changed, struct error *err)
{
    cleanup(json_done) json_t *originals = json_array();
    size_t count = json_array_size(changed), done = 0;
    for (size_t i = 0; i < count; i++)
        if (check_unchanged(dir, json_text(json_array_get(changed, i), "path"), originals, err) < 0)
            return error_code(err);
    while (done < count && replace(dir->fd, json_array_get(changed, done), err) == 0)
        done++;
    if (done == count)
        return 0;
    while (done-- > 0) {
        struct error undo;
        if (replace(dir->fd, json_array_get(originals, done), &undo) < 0)
            complain("a patched file could not be put back: %s", undo.message);
    }
    return error_code(err);
}
