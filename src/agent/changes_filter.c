#include "agent/changes_filter.h"

#include "base/text.h"

#include <limits.h>

#define INDEX_MAX (128 * MIB)
#define INDEX_HEADER_LEN 12
#define INDEX_ENTRY_LEN 62 /* up to its name; the last two bytes are flags */
#define INDEX_EXTENDED 0x40
#define RULE_STEPS_MAX 2000000000 /* each about a byte of a rule, read or tried: seconds in all */

/* What running a project leaves behind. Its own rules can take these back. */
static const char caches[] = "node_modules/\n__pycache__/\n*.pyc\n.venv/\n*.egg-info/\n"
                             ".pytest_cache/\n.mypy_cache/\n.ruff_cache/\n";

struct level {
    size_t len; /* of its path */
    struct ignore_mark before;
    bool ignored;
};

struct filter filter_make(struct checkpoint_reader *reader)
{
    struct ignore rules = ignore_make();
    rules.steps = RULE_STEPS_MAX;
    return (struct filter){ reader, rules, .dir.limit = PATH_MAX,
                            .levels.limit = PATH_MAX * sizeof(struct level) };
}

void filter_done(struct filter *filter)
{
    ignore_done(&filter->rules);
    buf_done(&filter->dir);
    buf_done(&filter->levels);
    json_done(&filter->tracked);
}

bool path_in_git(const char *path)
{
    return strcasestr(path, "/.git/") || strcasecmp(basename(path), ".git") == 0;
}

/* Whatever is not a file of a sensible size is as good as none, which hides nothing. */
static int read_if_there(const struct filter *filter, const char *path, struct buf *out,
                         struct error *err)
{
    static const int absent[] = { ENOENT, ENOTDIR, EISDIR, ELOOP,       EINVAL,
                                  ENODEV, EFBIG,   EACCES, ENAMETOOLONG };
    if (checkpoint_read_all(filter->reader, path, out, err) == 0)
        return 0;
    buf_clear(out);
    for (size_t i = 0; i < ARRAY_LEN(absent); i++)
        if (err->code == absent[i])
            return 0;
    return error_code(err);
}

static struct level *top(const struct filter *filter)
{
    return filter->levels.len ? (struct level *)(filter->levels.data + filter->levels.len) - 1
                              : NULL;
}

static int check_steps(const struct filter *filter, struct error *err)
{
    return filter->rules.steps < 0
               ? error_set(err, EFBIG, "the rules of the .gitignore files take too long to apply")
               : 0;
}

/* Into the directory that is the first `len` bytes of `path`. */
static int enter(struct filter *filter, const char *path, size_t len, struct error *err)
{
    const struct level *parent = top(filter);
    buf_add(&filter->dir, path + filter->dir.len, len - filter->dir.len);
    if (buf_check(&filter->dir, err) < 0)
        return error_wrap(err, "%s", path);
    struct level level = {
        len,
        ignore_mark(&filter->rules),
        parent && (parent->ignored || ignore_matches(&filter->rules, filter->dir.data, true)),
    };
    char file[PATH_MAX + sizeof("/.gitignore")];
    text_format(file, sizeof(file), "%s/.gitignore", filter->dir.data);
    cleanup(buf_done) struct buf text = { .limit = IGNORE_TEXT_MAX };
    if (!level.ignored && read_if_there(filter, file, &text, err) < 0)
        return error_code(err);
    filter->rules.steps -= (int64_t)text.len;
    if (check_steps(filter, err) < 0)
        return error_code(err);
    if ((!parent && !ignore_add_text(&filter->rules, caches, len)) ||
        !ignore_add_text(&filter->rules, buf_str(&text), len))
        return error_set(err, EFBIG, "the rules up to %s pass %zu MiB", file,
                         IGNORE_TEXT_MAX / MIB);
    buf_add(&filter->levels, &level, sizeof(level));
    return buf_check(&filter->levels, err);
}

int filter_ignores(struct filter *filter, const char *path, struct error *err)
{
    const struct level *level;
    while ((level = top(filter)) &&
           (strncmp(path, filter->dir.data, level->len) != 0 || path[level->len] != '/')) {
        ignore_rewind(&filter->rules, level->before);
        buf_truncate(&filter->levels, filter->levels.len - sizeof(*level));
    }
    buf_truncate(&filter->dir, level ? level->len : 0);
    for (const char *slash; (slash = strchr(path + filter->dir.len + 1, '/'));)
        if (enter(filter, path, (size_t)(slash - path), err) < 0)
            return error_code(err);
    level = top(filter);
    bool ignored = level && (level->ignored || ignore_matches(&filter->rules, path, false));
    return check_steps(filter, err) ?: ignored;
}

/* Versions 2 and 3, which are what git writes unless it is told otherwise. */
static int read_index(const struct buf *index, json_t *names, struct error *err)
{
    const uint8_t *bytes = (const uint8_t *)index->data;
    if (index->len < INDEX_HEADER_LEN || memcmp(bytes, "DIRC", 4) != 0 || bytes[7] > 3)
        return 0;
    uint32_t count = (uint32_t)bytes[8] << 24 | bytes[9] << 16 | bytes[10] << 8 | bytes[11];
    for (size_t at = INDEX_HEADER_LEN; count > 0 && at + INDEX_ENTRY_LEN + 2 <= index->len;
         count--) {
        size_t fixed = INDEX_ENTRY_LEN + (bytes[at + INDEX_ENTRY_LEN - 2] & INDEX_EXTENDED ? 2 : 0);
        const char *name = index->data + at + fixed;
        if (json_object_set_new_nocheck(names, name, json_true()) < 0)
            return error_memory(err);
        at += (fixed + strlen(name) + 8) & ~(size_t)7;
    }
    return 0;
}

int filter_tracks(struct filter *filter, const char *path, struct error *err)
{
    if (!filter->tracked) {
        cleanup(buf_done) struct buf index = { .limit = INDEX_MAX };
        if (!(filter->tracked = json_object()))
            return error_memory(err);
        if (read_if_there(filter, SANDBOX_WORKSPACE "/.git/index", &index, err) < 0 ||
            read_index(&index, filter->tracked, err) < 0)
            return error_code(err);
    }
    return json_object_get(filter->tracked, path + sizeof(SANDBOX_WORKSPACE)) != NULL;
}
