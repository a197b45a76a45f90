#include "guest/tools/entry.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/account.h"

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

json_t *entry_describe(int parent, const char *name, const char *shown, int stat_flags)
{
    static struct id_names users = { "/etc/passwd" }, groups = { "/etc/group" };
    struct stat st, beyond;
    if (fstatat(parent, name, &st, stat_flags) < 0)
        return NULL;
    char target[PATH_MAX], mode[8], modified[TIMESTAMP_SIZE];
    ssize_t len = S_ISLNK(st.st_mode) ? readlinkat(parent, name, target, sizeof(target)) : -1;
    bool resolves = len >= 0 && fstatat(parent, name, &beyond, 0) == 0;
    text_format(mode, sizeof(mode), "%04o", st.st_mode & 07777);
    int64_t seconds = MIN(MAX(st.st_mtim.tv_sec, 0), INT64_C(253402300799)); /* to the year 9999 */
    timestamp_format(seconds * 1000 + st.st_mtim.tv_nsec / 1000000, modified);

    /* clang-format off */
    return json_pack("{s:o, s:o, s:s, s:I, s:s, s:o, s:o, s:s, s:o*, s:s*}",
        "name", own_name(shown),
        "path", json_name(shown),
        "type", entry_type(IFTODT(st.st_mode)),
        "size", (json_int_t)st.st_size,
        "mode", mode,
        "owner", id_name(&users, st.st_uid),
        "group", id_name(&groups, st.st_gid),
        "modified_at", modified,
        "target", len >= 0 ? json_lossy(target, (size_t)len) : NULL,
        "target_type", resolves ? entry_type(IFTODT(beyond.st_mode)) : NULL);
    /* clang-format on */
}
