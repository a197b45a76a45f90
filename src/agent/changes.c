#include "agent/changes.h"

#include "agent/changes_filter.h"
#include "agent/changes_patch.h"
#include "base/base64.h"
#include "base/log.h"
#include "base/text.h"

#include <sys/stat.h>

#define LISTING_MAX (128 * MIB) /* of the names of all that differs, ignored or not */
#define READ_MAX (1024 * MIB)   /* of both sides of all files: sparse ones cost a sandbox nothing */

/* A listing is a row of these, each followed by its path and two targets. */
struct entry {
    uint32_t modes[2];
    uint64_t sizes[2];
    bool same_content;
};

struct comparison {
    struct checkpoint_reader *origin, *ends[2];
    struct filter filters[2];
    json_t *changes;
    struct buf diff;
    uint64_t read;
    bool truncated;
};

static void comparison_done(struct comparison *c)
{
    for (size_t i = 0; i < ARRAY_LEN(c->ends); i++) {
        filter_done(&c->filters[i]);
        checkpoint_reader_done(&c->ends[i]);
    }
    checkpoint_reader_done(&c->origin);
    json_done(&c->changes);
    buf_done(&c->diff);
}

/* Git knows only these. */
static uint32_t plain_mode(uint32_t mode)
{
    return S_ISLNK(mode) ? S_IFLNK : S_ISREG(mode) ? S_IFREG | (mode & S_IXUSR) : 0;
}

static int list(const struct checkpoint_change *change, void *listing, struct error *err)
{
    struct entry entry = { { plain_mode(change->old.mode), plain_mode(change->new.mode) },
                           { change->old.size, change->new.size },
                           change->same_content };
    bool alike = entry.modes[0] == entry.modes[1] && (entry.same_content || !entry.modes[0]);
    if (alike || !text_after(change->path, SANDBOX_WORKSPACE "/") || path_in_git(change->path))
        return 0;
    buf_add(listing, &entry, sizeof(entry));
    buf_addf(listing, "%s%c%s%c%s%c", change->path, 0, change->old.target ?: "", 0,
             change->new.target ?: "", 0);
    if (((struct buf *)listing)->error == EFBIG)
        return error_set(err, EFBIG, "the names of the changed files pass %zu MiB",
                         LISTING_MAX / MIB);
    return buf_check(listing, err);
}

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

/* Says in `change` what is special about it. */
static int add_to_diff(struct comparison *c, const struct entry *entry, const char *path,
                       json_t *change, struct error *err)
{
    cleanup(buf_done) struct buf old = { .limit = CHANGES_FILE_MAX }, new = old;
    struct buf *contents[] = { &old, &new };
    const char *target = path, *omitted = NULL;
    for (size_t i = 0; i < ARRAY_LEN(contents) && !entry->same_content && !omitted; i++) {
        target = after(target);
        buf_adds(contents[i], target);
        if (S_ISREG(entry->modes[i]) && entry->sizes[i] > CHANGES_FILE_MAX)
            omitted = "too_large";
        else if (S_ISREG(entry->modes[i]) && entry->sizes[i] > READ_MAX - MIN(c->read, READ_MAX))
            omitted = "diff_full";
        else if (S_ISREG(entry->modes[i]) &&
                 checkpoint_read_all(c->ends[i], path, contents[i], err) < 0)
            return error_code(err);
        if (buf_check(contents[i], err) < 0)
            return error_code(err);
        c->read += contents[i]->len;
    }
    size_t before = c->diff.len;
    bool binary = !omitted && patch_write(&c->diff, path + sizeof(SANDBOX_WORKSPACE),
                                          (struct patch_side){ entry->modes[0], &old },
                                          (struct patch_side){ entry->modes[1], &new });
    if (c->diff.error == EFBIG) {
        buf_truncate(&c->diff, before);
        c->diff.error = 0;
        omitted = "diff_full";
    }
    c->truncated |= omitted != NULL;
    if ((binary && json_object_set_new(change, "binary", json_true()) < 0) ||
        (omitted && json_object_set_new(change, "omitted", json_string(omitted)) < 0))
        return error_memory(err);
    return buf_check(&c->diff, err);
}

/* NULL for a side on which there is nothing. */
static json_t *describe_side(uint32_t mode, const char *target)
{
    if (S_ISLNK(mode))
        return json_pack("{s:s, s:o*}", "type", "symlink", "target", json_string(target));
    return mode ? json_pack("{s:s, s:s}", "type", "file", "mode", mode & S_IXUSR ? "0755" : "0644")
                : NULL;
}

static json_t *describe(const struct entry *entry, const char *path)
{
    const char *name = path + sizeof(SANDBOX_WORKSPACE);
    const char *status = !entry->modes[0] ? "added" : !entry->modes[1] ? "deleted" : "modified";
    cleanup(buf_done) struct buf exact = { .limit = BASE64_LEN(strlen(name)) };
    if (!utf8_valid(name, strlen(name)))
        base64_encode(&exact, name, strlen(name));
    return json_pack("{s:o, s:s*, s:s, s:o*, s:o*}", "path", json_lossy(name, strlen(name)),
                     "path_base64", exact.data, "status", status, "old",
                     describe_side(entry->modes[0], after(path)), "new",
                     describe_side(entry->modes[1], after(after(path))));
}

/* A file that the origin lacks is new to whoever will apply the diff. */
static int hold_against_origin(const struct comparison *c, struct entry *entry, const char *path,
                               struct error *err)
{
    cleanup(buf_done) struct buf nothing = { 0 };
    int r = c->origin && S_ISREG(entry->modes[0])
                ? checkpoint_read_all(c->origin, path, &nothing, err)
                : 0;
    if (r != -ENOENT)
        return r == -EFBIG ? 0 : r;
    entry->modes[0] = 0;
    entry->same_content = false;
    return 0;
}

static int consider(struct comparison *c, struct entry *entry, const char *path, struct error *err)
{
    int hidden = filter_ignores(&c->filters[!entry->modes[0]], path, err);
    for (size_t i = 0; i < ARRAY_LEN(c->filters) && hidden > 0; i++) {
        int tracked = filter_tracks(&c->filters[i], path, err);
        hidden = tracked < 0 ? tracked : !tracked;
    }
    if (hidden)
        return MIN(hidden, 0);
    if (json_array_size(c->changes) == CHANGES_FILES_MAX) {
        c->truncated = true;
        return 0;
    }
    if (hold_against_origin(c, entry, path, err) < 0)
        return error_code(err);
    if (!entry->modes[0] && !entry->modes[1])
        return 0;
    json_t *change = describe(entry, path);
    if (json_array_append_new(c->changes, change) < 0)
        return error_memory(err);
    return add_to_diff(c, entry, path, change, err);
}

int changes_between(const struct checkpoint *from, const struct checkpoint *to, json_t **ret,
                    struct error *err)
{
    return changes_for(NULL, from, to, ret, err);
}

int changes_for(const struct checkpoint *origin, const struct checkpoint *from,
                const struct checkpoint *to, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf listing = { .limit = LISTING_MAX };
    if (checkpoint_compare(from, to, SANDBOX_WORKSPACE, list, &listing, err) < 0)
        return error_wrap(err, "compare the files");
    cleanup(comparison_done) struct comparison c = { .changes = json_array(),
                                                     .diff.limit = CHANGES_DIFF_MAX };
    if ((origin && checkpoint_reader_make(origin, &c.origin, err) < 0) ||
        checkpoint_reader_make(from, &c.ends[0], err) < 0 ||
        checkpoint_reader_make(to, &c.ends[1], err) < 0)
        return error_code(err);
    for (size_t i = 0; i < ARRAY_LEN(c.ends); i++)
        c.filters[i] = filter_make(c.ends[i]);
    for (const char *at = buf_str(&listing), *end = at + listing.len; at < end;) {
        struct entry entry;
        memcpy(&entry, at, sizeof(entry));
        const char *path = at + sizeof(entry);
        if (consider(&c, &entry, path, err) < 0)
            return error_wrap(err, "compare the files");
        at = after(after(after(path)));
    }
    *ret = json_pack("{s:s, s:O, s:b}", "diff", buf_str(&c.diff), "changes", c.changes,
                     "diff_truncated", c.truncated);
    return *ret ? 0 : error_memory(err);
}

int changes_since(struct engine *engine, struct sandbox *sandbox, const char *base, json_t **ret,
                  struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *from = NULL, *to = NULL;
    if (checkpoint_find(engine, sandbox_tenant(sandbox), NULL, base, &from, err) < 0)
        return error_wrap(err, "find the files as they were at the start");
    if (checkpoint_create_hidden(sandbox, false, &to, err) < 0)
        return error_code(err);
    return changes_between(from, to, ret, err);
}

void changes_forget(struct engine *engine, const char *tenant, const char *base)
{
    cleanup(checkpoint_done) struct checkpoint *found = NULL;
    struct error err;
    if ((checkpoint_find(engine, tenant, NULL, base, &found, &err) < 0 ||
         checkpoint_delete(found, &err) < 0) &&
        err.code != ESRCH)
        log_warn("delete checkpoint %s: %s", base, err.message);
}
