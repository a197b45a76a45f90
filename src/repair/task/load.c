#include "repair/task/load.h"

#include "base/glob.h"
#include "base/text.h"
#include "repair/task/checks.h"
#include "repair/task/keys.h"
#include "repair/task/patchable.h"
#include "repair/task/withhold.h"

#include <float.h>

#define TESTS_CONTRACT "The tests must pass, because the program is right."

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
    yaml_done(&full->given);
    task_room_done(&full->room);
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
        require(function, "module", &module, err) < 0 || !(file = key_file(full, module, err)))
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
    const struct file *file = key_file(full, node, err);
    return file ? checks_parse(file, full->task.oracle, ret, err) : error_code(err);
}

static int read_checks(struct full_task *full, struct error *err)
{
    const struct yaml *public, *hidden = yaml_get(full->yaml, "hidden");
    if (require(full->yaml, "public", &public, err) < 0 ||
        read_check_set(full, public, &full->task.public, err) < 0 ||
        (hidden && read_check_set(full, hidden, &full->hidden, err) < 0) ||
        key_refuse_blank(full, "hidden", err) < 0)
        return error_code(err);
    if (!full->task.public.count)
        return yaml_error(public, err, "%s holds no checks", full->task.public.path);
    if (hidden && full->hidden.path == full->task.public.path)
        return yaml_error(hidden, err,
                          "hidden names the public checks, so it would verify nothing");
    return 0;
}

static int mark_matches(const struct files *files, const struct yaml *node, bool *marks,
                        struct error *err)
{
    struct pattern pattern;
    if (key_pattern(node, &pattern, err) < 0)
        return error_code(err);
    bool matched = pattern.excludes;
    for (size_t i = 0; i < files->count; i++)
        if (glob_covers(pattern.glob, files->items[i].path)) {
            marks[i] = !pattern.excludes && !streq(files->items[i].path, TASK_FILE);
            matched = true;
        }
    return matched ? 0 : yaml_error(node, err, "no file matches %s", pattern.glob);
}

static int mark_hidden_tests(const struct full_task *full, bool *marks, struct error *err)
{
    const struct files *files = &full->task.files;
    const struct yaml *list = key_get(full, "hidden_tests");
    if (!list)
        return key_refuse_blank(full, "hidden_tests", err);
    for (size_t i = 0; i < key_count(list); i++)
        if (mark_matches(files, key_item(list, i), marks, err) < 0)
            return error_code(err);
    bool any = false;
    for (size_t i = 0; i < files->count; i++) {
        if (marks[i] && files->items[i].link)
            return yaml_error(list, err, "%s is a symlink, whose target would not be hidden",
                              files->items[i].path);
        any |= marks[i];
    }
    return any ? 0 : yaml_error(list, err, "hidden_tests must name at least one file");
}

static void mark(const struct files *files, const char *name, bool *marks)
{
    char path[PATH_MAX];
    const struct file *file = name && path_tidy(name, path) ? files_find(files, path) : NULL;
    if (file)
        marks[file - files->items] = true;
}

/* Check files are secret even where --test has taken their place. */
static int withhold_secrets(struct full_task *full, struct error *err)
{
    struct task *task = &full->task;
    struct files *files = &task->files;
    size_t count = files->count;
    cleanup(mem_done) bool *tests = calloc(3 * count + 1, sizeof(bool));
    if (!tests)
        return error_memory(err);
    bool *secret = tests + count, *needed = secret + count;
    const char *public = NULL, *hidden = NULL;
    if (mark_hidden_tests(full, tests, err) < 0 ||
        yaml_text(key_get(full, "public"), &public, err) < 0 ||
        yaml_text(key_get(full, "hidden"), &hidden, err) < 0)
        return error_code(err);
    memcpy(secret, tests, count);
    mark(files, TASK_FILE, secret);
    mark(files, public, secret);
    mark(files, hidden, secret);
    mark(files, task->module, needed);
    for (size_t i = 0; i < task->patchable_count; i++)
        needed[task->patchable[i] - files->items] = true;
    if (withhold_copies(files, needed, secret, err) < 0)
        return error_code(err);

    for (size_t i = 0, kept = 0; i < count; i++)
        if (!tests[i])
            secret[kept++] = secret[i];
    if (files_move(files, tests, &full->hidden_tests, err) < 0)
        return error_code(err);
    return files_move(files, secret, &full->withheld, err);
}

static int choose_oracle(struct full_task *full, struct error *err)
{
    static const char *const deciders[] = {
        [ORACLE_FUNCTION] = "function", [ORACLE_COMMAND] = "command", [ORACLE_TESTS] = "test"
    };
    static const struct {
        const char *key;
        unsigned oracles;
    } uses[] = {
        { "function", 1U << ORACLE_FUNCTION },  { "tolerance", 1U << ORACLE_FUNCTION },
        { "command", 1U << ORACLE_COMMAND },    { "build", 1U << ORACLE_COMMAND },
        { "public", ~(1U << ORACLE_TESTS) },    { "hidden", ~(1U << ORACLE_TESTS) },
        { "hidden_tests", 1U << ORACLE_TESTS },
    };
    struct task *task = &full->task;
    const struct yaml *from = yaml_get(full->given, "test") ? full->given : full->yaml;
    task->oracle = yaml_get(from, "test")      ? ORACLE_TESTS
                   : yaml_get(from, "command") ? ORACLE_COMMAND
                                               : ORACLE_FUNCTION;
    const char *decider = deciders[task->oracle];
    if (!yaml_get(from, decider))
        return yaml_error(from, err, "\"test\", \"command\" or \"function\" is missing");
    for (size_t i = 0; from == full->yaml && i < ARRAY_LEN(uses); i++) {
        const struct yaml *node = key_get(full, uses[i].key);
        if (node && !(uses[i].oracles & 1U << task->oracle))
            return yaml_error(node, err, "\"%s\" does not go with \"%s\"", uses[i].key, decider);
    }
    return task->oracle == ORACLE_FUNCTION ? 0 : require_text(from, decider, &task->command, err);
}

static int read_limit(const struct full_task *full, const char *key, int64_t *ret_ms,
                      struct error *err)
{
    double seconds = 0;
    if (yaml_number(key_get(full, key), 0.01, TASK_SECONDS_MAX, &seconds, err) < 0)
        return error_code(err);
    *ret_ms = (int64_t)(seconds * 1000);
    return 0;
}

static int read_values(struct full_task *full, struct error *err)
{
    struct task *task = &full->task;
    bool cached = true;
    bool needs_contract = task->oracle != ORACLE_TESTS || key_get(full, "contract");
    if ((needs_contract && require_text(full->yaml, "contract", &task->contract, err) < 0) ||
        yaml_text(key_get(full, "instructions"), &task->instructions, err) < 0 ||
        yaml_number(key_get(full, "tolerance"), 0, DBL_MAX, &task->tolerance, err) < 0 ||
        yaml_text(key_get(full, "setup"), &task->setup, err) < 0 ||
        yaml_bool(key_get(full, "setup_cache"), &cached, err) < 0 ||
        yaml_text(key_get(full, "build"), &task->build, err) < 0 ||
        yaml_text(key_get(full, "image"), &task->image, err) < 0 ||
        yaml_u32(key_get(full, "candidates"), 1, CANDIDATES_AT_ONCE_MAX, &task->candidates, err) <
            0 ||
        read_limit(full, "evaluation_timeout_s", &task->evaluation_ms, err) < 0 ||
        read_limit(full, "setup_timeout_s", &task->setup_ms, err) < 0 ||
        read_limit(full, "run_timeout_s", &task->run_ms, err) < 0)
        return error_code(err);
    task->uncached = !cached;
    return 0;
}

static int read_program(struct full_task *full, struct error *err)
{
    if (patchable_read(full, err) < 0)
        return error_code(err);
    return full->task.oracle == ORACLE_FUNCTION ? read_function(full, err) : 0;
}

int task_load_with(struct files *files, const json_t *options, struct full_task **ret,
                   struct error *err)
{
    cleanup(task_done) struct full_task *full = calloc(1, sizeof(*full));
    if (!full) {
        files_done(files);
        return error_memory(err);
    }
    struct task *task = &full->task;
    *task = (struct task){ .files = *files, .contract = TESTS_CONTRACT, .instructions = "" };
    *files = (struct files){ 0 };

    if (files_sort(&task->files, err) < 0 || keys_read(full, options, err) < 0 ||
        choose_oracle(full, err) < 0 || read_values(full, err) < 0)
        return error_code(err);
    if (task->oracle != ORACLE_TESTS && (read_program(full, err) < 0 || read_checks(full, err) < 0))
        return error_code(err);
    /* Withholding moves the files, and may take one that the program needs. */
    if (withhold_secrets(full, err) < 0 || read_program(full, err) < 0)
        return error_code(err);
    *ret = take_ptr(&full);
    return 0;
}

int task_load(struct files *files, struct full_task **ret, struct error *err)
{
    return task_load_with(files, NULL, ret, err);
}
