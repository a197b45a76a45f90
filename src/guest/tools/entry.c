#include "guest/tools/entry.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/account.h"
#include "guest/xattrs.h"

#define XATTR_BYTES_MAX (16 * KIB) /* of those that an entry shows */

/* The last answer of a table. A listing mostly asks about one id. */
struct id_names {
    const char *table;
    uint32_t id;
    char name[64];
};

static json_t *id_name(struct id_names *names, uint32_t id)
{
    if (!names->name[0] || names->id != id)
        account_id_name(names->table, id, names->name, sizeof(names->name));
    names->id = id;
    return json_name(names->name);
}

const char *entry_type(unsigned char type)
{
    switch (type) {
    case DT_REG:
        return "file";
    case DT_DIR:
        return "directory";
    case DT_LNK:
        return "symlink";
    case DT_FIFO:
        return "fifo";
    case DT_SOCK:
        return "socket";
    default:
        return "device";
    }
}

static json_t *own_name(const char *path)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end - 1), *start = slash ? slash + 1 : path;
    return json_lossy(start, (size_t)(path + end - start));
}

static json_t *time_of(struct timespec time)
{
    char text[TIMESTAMP_SIZE];
    int64_t seconds = MIN(MAX(time.tv_sec, 0), INT64_C(253402300799)); /* to the year 9999 */
    timestamp_format(seconds * 1000 + time.tv_nsec / 1000000, text);
    return json_string(text);
}

static json_t *mode_of(const struct stat *st)
{
    return json_sprintf("%04o", st->st_mode & 07777);
}

struct shown_xattrs {
    struct job *job;
    json_t *object;
    size_t room;
};

static void show_xattr(void *context, const char *name, const char *value, size_t len)
{
    struct shown_xattrs *shown = context;
    size_t cost = json_cost(name, strlen(name)) + json_cost(value, len);
    if (cost > shown->room || !utf8_valid(name, strlen(name)))
        return;
    shown->room -= cost;
    job_put(shown->job, shown->object, name, json_lossy(value, len));
}

/* `beyond` is the target of a symlink that has one. */
static void add_details(struct job *job, json_t *entry, const char *shown, const struct stat *st,
                        const struct stat *beyond)
{
    char path[2 * PATH_MAX], real[PATH_MAX];
    text_format(path, sizeof(path), "%s/%s", *shown == '/' ? "" : job->base, shown);
    job_put(job, entry, "uid", json_integer(st->st_uid));
    job_put(job, entry, "gid", json_integer(st->st_gid));
    job_put(job, entry, "accessed_at", time_of(st->st_atim));
    job_put(job, entry, "changed_at", time_of(st->st_ctim));
    if (beyond)
        job_put(job, entry, "target_mode", mode_of(beyond));
    if (beyond && realpath(path, real))
        job_put(job, entry, "target_path", json_name(real));
    struct shown_xattrs xattrs = { job, json_object(), XATTR_BYTES_MAX };
    xattrs_visit(path, "user.", show_xattr, &xattrs);
    job_put(job, entry, "xattrs", xattrs.object);
}

json_t *entry_describe(struct job *job, int parent, const char *name, const char *shown,
                       int stat_flags)
{
    static struct id_names users = { "/etc/passwd" }, groups = { "/etc/group" };
    struct stat st, beyond;
    if (fstatat(parent, name, &st, stat_flags) < 0)
        return NULL;
    char target[PATH_MAX];
    ssize_t len = S_ISLNK(st.st_mode) ? readlinkat(parent, name, target, sizeof(target)) : -1;
    bool resolves = len >= 0 && fstatat(parent, name, &beyond, 0) == 0;

    /* clang-format off */
    json_t *entry = json_pack("{s:o, s:o, s:s, s:I, s:o, s:o, s:o, s:o, s:o*, s:s*}",
        "name", own_name(shown),
        "path", json_name(shown),
        "type", entry_type(IFTODT(st.st_mode)),
        "size", (json_int_t)st.st_size,
        "mode", mode_of(&st),
        "owner", id_name(&users, st.st_uid),
        "group", id_name(&groups, st.st_gid),
        "modified_at", time_of(st.st_mtim),
        "target", len >= 0 ? json_lossy(target, (size_t)len) : NULL,
        "target_type", resolves ? entry_type(IFTODT(beyond.st_mode)) : NULL);
    /* clang-format on */
    if (entry && job_flag(job, "details"))
        add_details(job, entry, shown, &st, resolves ? &beyond : NULL);
    return entry;
}
