#include "repair/load.h"

#include "base/text.h"
#include "repair/checks.h"
#include "repair/withhold.h"

#include <float.h>
#include <fnmatch.h>

void task_done(struct full_task **task)
{
    struct full_task *full = take_ptr(task);
    if (!full)
        return;
    files_done(&full->task.files);
    free(full->task.patchable);
    files_done(&full->hidden_tests);
    files_done(&full->withheld);
    checks_done(&full->task.public);
    checks_done(&full->hidden);
    yaml_done(&full->yaml);
    free(full);
}

static int require(const struct yaml *map, const char *key, const struct yaml **ret,
                   struct error *err)
{
    *ret = yaml_get(map, key);
    return *ret ? 0 : yaml_error(map, err, "\"%s\" is missing", key);
}

static int require_text(const struct yaml *map, const char *key, const char **ret,
                        struct error *err)
{
    const struct yaml *node;
    if (require(map, key, &node, err) < 0 || yaml_text(node, ret, err) < 0)
        return error_code(err);
    return (*ret)[strspn(*ret, " \t\n")] ? 0 : yaml_error(node, err, "\"%s\" is empty", key);
}

/* NULL, with `err` filled, if there is none. */
static const struct file *named_file(const struct full_task *full, const struct yaml *node,
                                     struct error *err)
{
    const char *text = "";
    char path[PATH_MAX];
    const struct file *file = NULL;
    if (yaml_text(node, &text, err) < 0)
        return NULL;
    if (!path_tidy(text, path))
        yaml_error(node, err, "\"%s\" must be a path inside the task's directory", text);
    else if (files_find(&full->withheld, path))
        yaml_error(
            node, err,
            "%s is " TASK_FILE
            ", a check file or a copy of one, which no patch may change and no sandbox may hold",
            path);
    else if (!(file = files_find(&full->task.files, path)))
        yaml_error(node, err, "there is no file %s in the task's directory", path);
    return file;
}

static int add_file(struct task *task, const struct file *file, const struct yaml *node,
                    struct error *err)
{
    if (task_patchable(task, file->path))
        return 0;
    if (!task->patchable && !(task->patchable = calloc(task->files.count, sizeof(struct file *))))
        return error_memory(err);
    if (file->len > PATCHABLE_SIZE_MAX)
        return yaml_error(node, err, "%s is over %zu MiB, too large to patch", file->path,
                          PATCHABLE_SIZE_MAX / MIB);
    if (strlen(file->data) != file->len || !utf8_valid(file->data, file->len))
        return yaml_error(node, err, "%s is not UTF-8 text; save it as UTF-8", file->path);
    task->patchable[task->patchable_count++] = file;
    return 0;
}

static int add_patchable(struct full_task *full, const struct yaml *node, struct error *err)
{
    struct task *task = &full->task;
    const char *glob = "";
    if (yaml_text(node, &glob, err) < 0)
        return error_code(err);
    if (!strpbrk(glob, "*?")) {
        const struct file *file = named_file(full, node, err);
        return file ? add_file(task, file, node, err) : error_code(err);
    }
    size_t matched = 0;
    for (size_t i = 0; i < task->files.count; i++)
        if (fnmatch(glob, task->files.items[i].path, strstr(glob, "**") ? 0 : FNM_PATHNAME) == 0) {
            matched++;
            if (add_file(task, &task->files.items[i], node, err) < 0)
                return error_code(err);
        }
    return matched ? 0 : yaml_error(node, err, "no file matches %s", glob);
}

static int read_patchable(struct full_task *full, struct error *err)
{
    const struct yaml *node;
    if (require(full->yaml, "patchable", &node, err) < 0)
        return error_code(err);
    full->task.patchable_count = 0;
    if (node->kind != YAML_LIST)
        return add_patchable(full, node, err);
    for (size_t i = 0; i < node->count; i++)
        if (add_patchable(full, node->items[i], err) < 0)
            return error_code(err);
    return node->count ? 0 : yaml_error(node, err, "patchable must name at least one file");
}

static int read_function(struct full_task *full, struct error *err)
{
    static const struct {
        const char *suffix;
        enum language language;
    } languages[] = {
        { ".js", LANGUAGE_JAVASCRIPT },
        { ".mjs", LANGUAGE_JAVASCRIPT },
        { ".cjs", LANGUAGE_JAVASCRIPT },
        { ".py", LANGUAGE_PYTHON },
    };
    const struct yaml *function, *module;
    const struct file *file = NULL;
    if (require(full->yaml, "function", &function, err) < 0 ||
        yaml_check_keys(function, (const char *[]){ "module", "name", NULL }, err) < 0 ||
        require_text(function, "name", &full->task.function, err) < 0 ||
        require(function, "module", &module, err) < 0 || !(file = named_file(full, module, err)))
        return error_code(err);
    full->task.module = file->path;
    for (size_t i = 0; i < ARRAY_LEN(languages); i++) {
        full->task.language = languages[i].language;
        if (text_ends_with(file->path, languages[i].suffix))
            return 0;
    }
    return yaml_error(module, err, "%s must end in .js, .mjs, .cjs or .py", file->path);
}

static int read_check_set(struct full_task *full, const struct yaml *node, struct checks *ret,
                          struct error *err)
{
    const struct file *file = named_file(full, node, err);
    return file ? checks_parse(file, ret, err) : error_code(err);
}

static int read_checks(struct full_task *full, struct error *err)
{
    const struct yaml *public, *hidden = yaml_get(full->yaml, "hidden");
    if (require(full->yaml, "public", &public, err) < 0 ||
        read_check_set(full, public, &full->task.public, err) < 0 ||
        (hidden && read_check_set(full, hidden, &full->hidden, err) < 0))
        return error_code(err);
    /* Left blank by mistake, it would turn verification off unnoticed. */
    for (size_t i = 0; !hidden && i < full->yaml->count; i++)
        if (streq(full->yaml->items[i]->key, "hidden"))
            return yaml_error(full->yaml->items[i], err,
                              "hidden names no file; give one, or remove the line");
    if (!full->task.public.count)
        return yaml_error(public, err, "%s holds no checks", full->task.public.path);
    if (hidden && full->hidden.path == full->task.public.path)
        return yaml_error(hidden, err,
                          "hidden names the public checks, so it would verify nothing");
    return 0;
}

static int withhold_secrets(struct full_task *full, struct error *err)
{
    struct task *task = &full->task;
    cleanup(files_done) struct files needed = { 0 };
    for (size_t i = 0; i <= task->patchable_count; i++)
        if (files_put(&needed, i ? task->patchable[i - 1]->path : task->module, "", 0, err) < 0)
            return error_code(err);
    const char *const paths[] = { TASK_FILE, task->public.path, full->hidden.path, NULL };
    if (withhold(&task->files, paths, &needed, &full->withheld, err) < 0)
        return error_code(err);
    /* The files have moved, and one that is needed may have gone. */
    return read_patchable(full, err) < 0 ? error_code(err) : read_function(full, err);
}

static int move_file(struct files *from, const struct file *file, struct files *to,
                     struct error *err)
{
    if (files_put(to, file->path, file->data, file->len, err) < 0)
        return error_code(err);
    to->items[to->count - 1].executable = file->executable;
    free(file->path);
    free(file->data);
    from->items[file - from->items] = from->items[from->count - 1];
    from->count--;
    return 0;
}

static int read_tests(struct full_task *full, struct error *err)
{
    struct task *task = &full->task;
    const struct yaml *hidden = yaml_get(full->yaml, "hidden_tests");
    task->oracle = ORACLE_TESTS;
    if (require_text(full->yaml, "test", &task->command, err) < 0 ||
        move_file(&task->files, files_find(&task->files, TASK_FILE), &full->withheld, err) < 0)
        return error_code(err);
    bool list = hidden && hidden->kind == YAML_LIST;
    for (size_t i = 0; hidden && i < (list ? hidden->count : 1); i++) {
        const struct file *file = named_file(full, list ? hidden->items[i] : hidden, err);
        if (!file || move_file(&task->files, file, &full->hidden_tests, err) < 0)
            return error_code(err);
    }
    return read_patchable(full, err);
}

int task_load(struct files *files, struct full_task **ret, struct error *err)
{
    static const char *const keys[] = { "contract", "instructions", "patchable", "function",
                                        "public",   "hidden",       "tolerance", "test",
                                        "setup",    "hidden_tests", NULL };
    cleanup(task_done) struct full_task *full = calloc(1, sizeof(*full));
    if (!full) {
        files_done(files);
        return error_memory(err);
    }
    struct task *task = &full->task;
    *task = (struct task){ .files = *files, .instructions = "" };
    *files = (struct files){ 0 };

    const struct file *file = files_find(&task->files, TASK_FILE);
    if (!file)
        return error_set(err, EINVAL, "the task's directory has no " TASK_FILE);
    if (yaml_parse(TASK_FILE, file->data, file->len, &full->yaml, err) < 0 ||
        yaml_check_keys(full->yaml, keys, err) < 0 ||
        require_text(full->yaml, "contract", &task->contract, err) < 0 ||
        yaml_text(yaml_get(full->yaml, "instructions"), &task->instructions, err) < 0 ||
        yaml_number(yaml_get(full->yaml, "tolerance"), 0, DBL_MAX, &task->tolerance, err) < 0 ||
        yaml_text(yaml_get(full->yaml, "setup"), &task->setup, err) < 0)
        return error_code(err);
    if (yaml_get(full->yaml, "test")
            ? read_tests(full, err) < 0
            : read_patchable(full, err) < 0 || read_function(full, err) < 0 ||
                  read_checks(full, err) < 0 || withhold_secrets(full, err) < 0)
        return error_code(err);
    *ret = take_ptr(&full);
    return 0;
}
