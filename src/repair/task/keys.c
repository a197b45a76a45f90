#include "repair/task/keys.h"

#include "base/text.h"

#define PATTERNS_MAX 1000

static const char *const file_keys[] = {
    "contract",        "instructions",  "patchable", "function",     "public",
    "hidden",          "tolerance",     "test",      "hidden_tests", "command",
    "build",           "setup",         "image",     "candidates",   "evaluation_timeout_s",
    "setup_timeout_s", "run_timeout_s", "preview",   "setup_cache",  NULL,
};

/* An error in one of these names the flag, where one in the file names its line. */
static const struct {
    const char *key, *flag;
} request_keys[] = {
    { "test", "--test" },
    { "setup", "--setup" },
    { "image", "--image" },
    { "patchable", "--patchable" },
    { "hidden_tests", "--hidden-tests" },
    { "instructions", "--instructions" },
    { "candidates", "--candidates" },
    { "evaluation_timeout_s", "--evaluation-timeout" },
    { "setup_cache", "--no-setup-cache" },
    { "setup_timeout_s", "--setup-timeout" },
    { "run_timeout_s", "--run-timeout" },
};

static struct yaml *add_node(struct yaml *parent, const char *flag)
{
    struct yaml **items = reallocarray(parent->items, parent->count + 1, sizeof(struct yaml *));
    if (!items)
        return NULL;
    parent->items = items;
    struct yaml *node = calloc(1, sizeof(*node));
    if (node) {
        node->file = flag;
        items[parent->count++] = node;
    }
    return node;
}

static int fill_scalar(struct yaml *node, const json_t *value, struct error *err)
{
    if (!node)
        return error_memory(err);
    const char *text =
        json_is_boolean(value) ? json_is_true(value) ? "true" : "false" : json_string_value(value);
    char number[32];
    node->kind = YAML_TEXT;
    node->plain = !json_is_string(value);
    if (json_is_number(value))
        text_format(number, sizeof(number), "%.15g", json_number_value(value));
    else if (!text || strlen(text) < json_string_length(value))
        return yaml_error(node, err, "expected text without a NUL, or a number");
    node->text = strdup(text ?: number);
    return node->text ? 0 : error_memory(err);
}

static int add_given(struct yaml *map, const char *key, const char *flag, const json_t *value,
                     struct error *err)
{
    struct yaml *node = add_node(map, flag);
    if (!node || !(node->key = strdup(key)))
        return error_memory(err);
    if (!json_is_array(value))
        return fill_scalar(node, value, err);
    node->kind = YAML_LIST;
    for (size_t i = 0; i < MIN(json_array_size(value), PATTERNS_MAX + 1); i++)
        if (fill_scalar(add_node(node, flag), json_array_get(value, i), err) < 0)
            return error_code(err);
    return 0;
}

static int read_given(struct full_task *full, const json_t *options, struct error *err)
{
    if (!(full->given = calloc(1, sizeof(*full->given))))
        return error_memory(err);
    *full->given = (struct yaml){ .kind = YAML_MAP, .file = "the request" };
    for (size_t i = 0; i < ARRAY_LEN(request_keys); i++) {
        const json_t *value = json_object_get(options, request_keys[i].key);
        if (value && !json_is_null(value) &&
            add_given(full->given, request_keys[i].key, request_keys[i].flag, value, err) < 0)
            return error_code(err);
    }
    return 0;
}

int keys_read(struct full_task *full, const json_t *options, struct error *err)
{
    const struct file *file = files_find(&full->task.files, TASK_FILE);
    if (read_given(full, options, err) < 0)
        return error_code(err);
    if (!file && !key_get(full, "test"))
        return error_set(err, EINVAL,
                         "the task's directory has no " TASK_FILE
                         ", and no test command was given");
    if (file && file->link)
        return error_set(err, EINVAL, TASK_FILE " is a symlink; send the file itself");
    if (yaml_parse(TASK_FILE, file ? file->data : "", file ? file->len : 0, &full->yaml, err) < 0 ||
        yaml_check_keys(full->yaml, file_keys, err) < 0)
        return error_code(err);
    for (const char *const *key = file_keys; *key; key++)
        if (key_count(key_get(full, *key)) > PATTERNS_MAX)
            return yaml_error(key_get(full, *key), err, "%s has more than %d items", *key,
                              PATTERNS_MAX);
    return 0;
}

const struct yaml *key_get(const struct full_task *full, const char *key)
{
    return yaml_get(full->given, key) ?: yaml_get(full->yaml, key);
}

int key_refuse_blank(const struct full_task *full, const char *key, struct error *err)
{
    for (size_t i = 0; !key_get(full, key) && i < full->yaml->count; i++)
        if (streq(full->yaml->items[i]->key, key))
            return yaml_error(full->yaml->items[i], err,
                              "%s names no file; give one, or remove the line", key);
    return 0;
}

static int tidy(const struct yaml *node, const char *text, char ret[static PATH_MAX],
                struct error *err)
{
    return path_tidy(text, ret)
               ? 0
               : yaml_error(node, err, "\"%s\" must be a path inside the task's directory", text);
}

const struct file *key_file(const struct full_task *full, const struct yaml *node,
                            struct error *err)
{
    const char *text = "";
    char path[PATH_MAX];
    if (yaml_text(node, &text, err) < 0 || tidy(node, text, path, err) < 0)
        return NULL;
    const struct file *file = files_find(&full->task.files, path);
    if (files_find(&full->withheld, path) || files_find(&full->hidden_tests, path))
        yaml_error(node, err,
                   "%s is " TASK_FILE ", a check file, a hidden test or a copy of one, which no "
                   "patch may change and no sandbox may hold",
                   path);
    else if (!file)
        yaml_error(node, err, "there is no file %s in the task's directory%s", path,
                   full->task.oracle == ORACLE_FUNCTION ? "" : ", or git ignores it");
    else if (file->link)
        yaml_error(node, err, "%s is a symlink; name its target, %s", path, file->data);
    else
        return file;
    return NULL;
}

int key_pattern(const struct yaml *node, struct pattern *ret, struct error *err)
{
    const char *text = "";
    if (yaml_text(node, &text, err) < 0)
        return error_code(err);
    ret->excludes = *text == '!';
    text += ret->excludes;
    return tidy(node, streq(text, ".") || streq(text, "./") ? "**" : text, ret->glob, err);
}
