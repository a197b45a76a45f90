/* Reviewing and taking what an agent changed in a project's copy. */
#include "base/diff.h"
#include "base/task_limits.h"
#include "base/text.h"
#include "cli/client/ask.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project/project.h"

#include <stdio.h>

static json_t *describe(const struct changes *changes)
{
    json_t *list = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *c = &changes->items[i];
        const char *status = !c->old.mode ? "added" : !c->new.mode ? "deleted" : "modified";
        json_t *item =
            json_pack("{s:o, s:s, s:s}", "path", json_lossy(c->path, strlen(c->path)), "status",
                      status, "type", S_ISLNK(c->new.mode ?: c->old.mode) ? "symlink" : "file");
        if (json_array_append_new(list, item) < 0)
            json_done(&list);
    }
    return list;
}

static bool is_text(const struct buf *data)
{
    return strlen(buf_str(data)) == data->len && utf8_valid(buf_str(data), data->len);
}

/* What a patch cannot say goes in `notes`, so that nothing is applied unannounced. */
static void add_to_patch(const struct change *c, struct buf *notes, struct buf *patch)
{
    mode_t old = c->old.mode, new = c->new.mode;
    if (S_ISREG(old) && S_ISREG(new) && old != new) {
        diff_write_name(notes, "", c->path);
        buf_addf(notes, " goes from mode %04o to %04o\n", old & ACCESSPERMS, new &ACCESSPERMS);
    }
    bool same = same_contents(&c->old, &c->new);
    if (same || (is_text(&c->old.data) && is_text(&c->new.data))) {
        diff_write_git(patch, c->path, (struct diff_side){ old, same ? "" : buf_str(&c->old.data) },
                       (struct diff_side){ new, same ? "" : buf_str(&c->new.data) });
        return;
    }
    buf_adds(notes, "Binary file ");
    diff_write_name(notes, "", c->path);
    buf_adds(notes, !old ? " is added\n" : !new ? " is deleted\n" : " differs\n");
}

int project_diff(const char *path, json_t **ret, struct error *err)
{
    cleanup(project_done) struct project project = PROJECT_NONE;
    cleanup(changes_done) struct changes changes = { 0 };
    if (project_open(path, &project, err) < 0 || changes_read(&project, &changes, err) < 0)
        return error_code(err);
    cleanup(buf_done) struct buf notes = { .limit = TASK_SIZE_MAX };
    cleanup(buf_done) struct buf patch = { .limit = 2 * TASK_SIZE_MAX };
    for (size_t i = 0; i < changes.count; i++)
        add_to_patch(&changes.items[i], &notes, &patch);
    if (buf_check(&notes, err) < 0 || buf_check(&patch, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:s, s:o, s:s+}", "sandbox", project.name, "changes", describe(&changes),
                     "diff", buf_str(&notes), buf_str(&patch));
    return *ret ? 0 : error_memory(err);
}

enum {
    APPLY_DIR,
    APPLY_DISCARD,
    APPLY_JSON
};

static int apply(const struct invocation *in, json_t **ret, struct error *err)
{
    cleanup(project_done) struct project project = PROJECT_NONE;
    cleanup(changes_done) struct changes changes = { 0 };
    if (project_open(in->values[APPLY_DIR] ?: ".", &project, err) < 0)
        return error_code(err);
    if (in->values[APPLY_DISCARD]) {
        if (remote_delete(&project.copy, err) < 0)
            return error_code(err);
    } else if (changes_read(&project, &changes, err) < 0 ||
               (changes.count && changes_apply(&changes, err) < 0)) {
        return error_code(err);
    }
    if (changes.count && changes_settle(&changes, err) < 0)
        return error_wrap(err, "the changes are applied, but the copy could not be told");
    *ret = json_pack("{s:o}", "changes", describe(&changes));
    return *ret ? 0 : error_memory(err);
}

static int apply_main(const struct invocation *in)
{
    static const struct column columns[COLUMNS_MAX] = { { "STATUS", "status" },
                                                        { "PATH", "path" } };
    cleanup(json_done) json_t *answer = NULL;
    struct error err;
    if (apply(in, &answer, &err) < 0)
        return ask_failed(in, EXIT_FAILURE, &err);
    const json_t *changes = json_object_get(answer, "changes");
    if (in->values[APPLY_JSON])
        print_json(answer);
    else if (json_array_size(changes))
        print_table(columns, changes);
    else if (!in->values[APPLY_DISCARD])
        puts("There is nothing to apply.");
    return output_finish(EXIT_SUCCESS);
}

const struct command command_apply = {
    .name = "apply",
    .summary = "Take the changes that an agent made in its copy of a project",
    .flags = {
        [APPLY_DIR] = { "--dir", "DIR", "the project (.)" },
        [APPLY_DISCARD] = { "--discard", NULL, "take nothing, and delete the copy" },
        [APPLY_JSON] = FLAG_FOR_JSON,
    },
    .details = "The copy is the one that `bothy mcp --dir` made. All changes are taken or none:\n"
               "it refuses if one of their files has changed here too.\n\n"
               "Examples:\n"
               "  bothy diff\n"
               "  bothy apply\n",
    .run = apply_main,
};
