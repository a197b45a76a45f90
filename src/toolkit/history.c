/* The tools that save, compare and go back. */
#include "base/project.h"
#include "base/text.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "toolkit/use.h"

static int find(const struct use *use, const char *name, struct checkpoint **ret, struct error *err)
{
    return checkpoint_find(use->kit->engine, sandbox_tenant(use->sandbox), sandbox_id(use->sandbox),
                           name, ret, err);
}

/* A model is given one sandbox, and must not read another through the id of a checkpoint. */
static int find_own(const struct use *use, const char *name, struct checkpoint **ret,
                    struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *found = NULL;
    int r = find(use, name, &found, err);
    if (r == -ESRCH || (r == 0 && !streq(found->row.sandbox, sandbox_id(use->sandbox))))
        return error_set(err, ESRCH, "this sandbox has no checkpoint %.128s", name);
    if (r == 0)
        *ret = take_ptr(&found);
    return r;
}

int use_checkpoint(struct use *use, struct error *err)
{
    const struct checkpoint_label label = { use_text(use, "name") };
    if (label.name && streq(label.name, PROJECT_BASE))
        return error_set(err, EINVAL, "the name " PROJECT_BASE " is kept for a project's copy");
    cleanup(checkpoint_done) struct checkpoint *made = NULL;
    if (checkpoint_create(use->sandbox, &label, &made, err) < 0)
        return error_code(err);
    text_copy(use->answer->subject, sizeof(use->answer->subject), made->row.id);
    use_remark(use, "Saved checkpoint %s", label.name ? label.name : made->row.id);
    return 0;
}

int use_restore(struct use *use, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *target = NULL;
    char undo[ID_SIZE];
    if (find_own(use, use_text(use, "checkpoint"), &target, err) < 0 ||
        sandbox_restore(use->sandbox, target, undo, err) < 0)
        return error_code(err);
    text_copy(use->answer->subject, sizeof(use->answer->subject), target->row.id);
    use_remark(use, "Restored. To undo that, restore %s", undo);
    return 0;
}

static int find_old_side(const struct use *use, struct checkpoint **ret, struct error *err)
{
    const char *given = use_text(use, "from");
    if (!given && use->caller->base)
        return find(use, use->caller->base, ret, err);
    int r = find_own(use, given ? given : PROJECT_BASE, ret, err);
    return r == -ESRCH && !given ? checkpoint_find_last(use->sandbox, ret, err) : r;
}

static void add_names(struct use *use, const json_t *changes)
{
    size_t i;
    json_t *change;
    json_array_foreach(changes, i, change) {
        excerpt_adds(&use->output, json_text(change, "status"));
        excerpt_adds(&use->output, " ");
        excerpt_adds(&use->output, json_text(change, "path"));
        excerpt_adds(&use->output, streq(json_text(change, "type"), "directory") ? "/\n" : "\n");
    }
}

int use_diff(struct use *use, struct error *err)
{
    char path[PATH_MAX];
    cleanup(mem_done) const char **exclude = json_texts(json_object_get(use->arguments, "exclude"));
    if (!exclude)
        return error_memory(err);
    const struct diff_scope scope = { path, exclude, use_flag(use, "names_only") };
    cleanup(checkpoint_done) struct checkpoint *from = NULL, *now = NULL;
    cleanup(json_done) json_t *diff = NULL;
    if (use_path(use, "path", path, err) < 0 || find_old_side(use, &from, err) < 0 ||
        checkpoint_create_hidden(use->sandbox, false, &now, err) < 0 ||
        checkpoint_diff(from, now, &scope, &diff, err) < 0)
        return error_code(err);
    excerpt_adds(&use->output, json_text(diff, "diff"));
    if (use->output.total == 0)
        add_names(use, json_object_get(diff, "changes"));
    if (use->output.total == 0)
        use_remark(use, "[no changes]");
    if (json_flag(diff, "truncated"))
        use_remark(use, "[there are more changes: give a narrower path]");
    return 0;
}
