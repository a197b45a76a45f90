/* ls and find. */
#include "base/text.h"
#include "guest/behalf.h"
#include "guest/tools/entry.h"
#include "guest/tools/walk.h"

struct lister {
    struct job *job;
    json_t *entries;
    struct globs globs;
};

static void lister_done(struct lister *lister)
{
    json_decref(lister->entries);
    globs_done(&lister->globs);
}

static void add_entry(struct lister *lister, json_t *value)
{
    job_add_result(lister->job, lister->entries, value,
                   json_dumpb(value, NULL, 0, JSON_COMPACT) + 1);
}

/* Sends the entries so far ahead of the reply, which makes room for more. */
static int send_batch(struct lister *lister, struct error *err)
{
    cleanup(json_done) json_t *batch =
        json_pack("{s:O, s:b}", "entries", lister->entries, "more", 1);
    if (job_send(lister->job, batch, err) < 0)
        return error_code(err);
    json_array_clear(lister->entries);
    lister->job->bytes = 0;
    return 0;
}

static int visit_ls(void *context, const struct walk_entry *entry, struct error *err)
{
    struct lister *lister = context;
    if (behalf_of() && lister->job->bytes > GUEST_CHUNK_MAX && send_batch(lister, err) < 0)
        return error_code(err);
    json_t *value =
        entry_describe(lister->job, entry->parent, entry->name, entry->shown, AT_SYMLINK_NOFOLLOW);
    if (value)
        add_entry(lister, value);
    else
        walk_skip_errno(lister->job, entry->shown);
    bool deeper = job_flag(lister->job, "recursive") || job_number(lister->job, "max_depth");
    return deeper ? WALK_CONTINUE : WALK_PRUNE;
}

static int visit_find(void *context, const struct walk_entry *entry, maybe_unused struct error *err)
{
    struct lister *lister = context;
    const char *wanted = job_text(lister->job, "type"), *type = entry_type(entry->type);
    if ((!*wanted || streq(wanted, type)) && globs_admit(&lister->globs, entry->relative))
        add_entry(lister, json_pack("{s:o, s:s}", "path", json_name(entry->shown), "type", type));
    return WALK_CONTINUE;
}

static int list_entries(struct job *job, walk_visitor *visit, struct error *err)
{
    char root[PATH_MAX];
    struct stat st;
    if (job_path(job, "path", root, err) < 0)
        return error_code(err);
    if (stat(root, &st) == 0 && !S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "%s is not a directory", root);

    cleanup(lister_done) struct lister lister = { job, json_array() };
    job_set(job, "entries", json_incref(lister.entries));
    if (globs_read(json_object_get(job->request, "glob"), &lister.globs, err) < 0)
        return error_code(err);
    return walk_request(job, visit, &lister, err);
}

int tool_ls(struct job *job, struct error *err)
{
    return list_entries(job, visit_ls, err);
}

int tool_find(struct job *job, struct error *err)
{
    return list_entries(job, visit_find, err);
}
