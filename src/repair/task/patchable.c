#include "repair/task/patchable.h"

#include "base/glob.h"
#include "base/text.h"
#include "repair/task/keys.h"
#include "repair/task/protect.h"

struct choice {
    struct full_task *full;
    bool *guarded, *chosen; /* for each of the task's files */
};

static bool is_text(const struct file *file)
{
    return strlen(file->data) == file->len && utf8_valid(file->data, file->len);
}

static bool is_open(const struct choice *c, size_t index)
{
    const struct file *file = &c->full->task.files.items[index];
    return !c->guarded[index] && !file->link && file->len <= PATCHABLE_SIZE_MAX &&
           (c->full->task.oracle == ORACLE_FUNCTION || !path_is_protected(file->path)) &&
           utf8_valid(file->path, strlen(file->path)) && is_text(file);
}

static void choose(struct choice *c, size_t index)
{
    struct task *task = &c->full->task;
    if (!c->chosen[index])
        task->patchable[task->patchable_count++] = &task->files.items[index];
    c->chosen[index] = true;
}

static void exclude(struct choice *c, const char *glob)
{
    struct task *task = &c->full->task;
    size_t kept = 0;
    for (size_t i = 0; i < task->patchable_count; i++)
        if (glob_covers(glob, task->patchable[i]->path))
            c->chosen[task->patchable[i] - task->files.items] = false;
        else
            task->patchable[kept++] = task->patchable[i];
    task->patchable_count = kept;
}

static void choose_default(struct choice *c)
{
    const struct files *files = &c->full->task.files;
    for (size_t i = 0; i < files->count; i++)
        if (!path_is_data(files->items[i].path) && is_open(c, i))
            choose(c, i);
}

/* Naming a file outright is how a user lifts its protection. */
static int choose_named(struct choice *c, const struct yaml *node, struct error *err)
{
    const struct file *file = key_file(c->full, node, err);
    if (!file)
        return error_code(err);
    if (file->len > PATCHABLE_SIZE_MAX)
        return yaml_error(node, err, "%s is over %zu MiB, too large to patch", file->path,
                          PATCHABLE_SIZE_MAX / MIB);
    if (!is_text(file))
        return yaml_error(node, err, "%s is not UTF-8 text; save it as UTF-8", file->path);
    choose(c, (size_t)(file - c->full->task.files.items));
    return 0;
}

static int choose_matches(struct choice *c, const struct yaml *node, const char *glob,
                          struct error *err)
{
    const struct files *files = &c->full->task.files;
    if (files_find(files, glob))
        return choose_named(c, node, err);
    const char *matched = NULL;
    bool any_open = false;
    for (size_t i = 0; i < files->count; i++) {
        if (!glob_covers(glob, files->items[i].path))
            continue;
        matched = files->items[i].path;
        if (is_open(c, i)) {
            any_open = true;
            choose(c, i);
        }
    }
    if (!matched)
        return strpbrk(glob, "*?") ? yaml_error(node, err, "no file matches %s", glob)
                                   : choose_named(c, node, err);
    return any_open ? 0
                    : yaml_error(node, err,
                                 "%s matches only files that are protected or not text, such as "
                                 "%s; a protected file must be named in full",
                                 glob, matched);
}

static int choose_listed(struct choice *c, const struct yaml *list, struct error *err)
{
    for (size_t i = 0; i < key_count(list); i++) {
        struct pattern pattern;
        if (key_pattern(key_item(list, i), &pattern, err) < 0)
            return error_code(err);
        if (pattern.excludes && i == 0)
            choose_default(c);
        if (pattern.excludes)
            exclude(c, pattern.glob);
        else if (choose_matches(c, key_item(list, i), pattern.glob, err) < 0)
            return error_code(err);
    }
    return c->full->task.patchable_count
               ? 0
               : yaml_error(list, err, "patchable must name at least one file");
}

int patchable_read(struct full_task *full, struct error *err)
{
    struct task *task = &full->task;
    size_t count = task->files.count + 1;
    cleanup(mem_done) bool *marks = calloc(2 * count, sizeof(bool));
    free(task->patchable);
    task->patchable_count = 0;
    if (!(task->patchable = calloc(count, sizeof(struct file *))) || !marks)
        return error_memory(err);
    struct choice choice = { full, marks, marks + count };
    if (task->oracle == ORACLE_TESTS &&
        protect_named(&task->files, task->command, choice.guarded, err) < 0)
        return error_code(err);

    const struct yaml *list = key_get(full, "patchable");
    if (list)
        return choose_listed(&choice, list, err);
    if (task->oracle == ORACLE_FUNCTION)
        return yaml_error(full->yaml, err, "\"patchable\" is missing");
    if (key_refuse_blank(full, "patchable", err) < 0)
        return error_code(err);
    choose_default(&choice);
    return task->patchable_count
               ? 0
               : error_set(err, EINVAL,
                           "no file is patchable: all are tests, configuration, data or named by "
                           "the test command. Name one with --patchable");
}
