#include "repair/task/checks.h"

#include "base/decode.h"
#include "base/suggest.h"
#include "base/text.h"
#include "repair/command.h"
#include "repair/value.h"

#define EXIT_STATUS_MAX 123 /* those above are the shell's, for what went wrong */

struct cursor {
    const char *at;
    size_t line;
    bool runs; /* of a command, rather than calls */
};

static void skip_to(struct cursor *c, const char *end)
{
    for (; c->at < end; c->at++)
        c->line += *c->at == '\n';
}

static void skip_over(struct cursor *c, const char *chars)
{
    skip_to(c, c->at + strspn(c->at, chars));
}

/* The length of the object at `text`, which may span lines; of its first line if it never closes.
 */
static size_t object_len(const char *text)
{
    bool quoted = false;
    size_t depth = 0;
    for (const char *p = text; *p && !(quoted && *p == '\n'); p++) {
        if (quoted && *p == '\\' && p[1])
            p++;
        else if (*p == '"')
            quoted = !quoted;
        else if (!quoted && *p == '{')
            depth++;
        else if (!quoted && *p == '}' && --depth == 0)
            return (size_t)(p + 1 - text);
    }
    return strcspn(text, "\n");
}

static int check_keys(json_t *object, const char *const known[static 5], struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        const char *nearest = name_nearest(key, known);
        if (!nearest)
            return error_set(err, EINVAL, "unknown key \"%s\"; the keys are %s, %s, %s and %s", key,
                             known[0], known[1], known[2], known[3]);
        if (!streq(nearest, key))
            return error_set(err, EINVAL, "unknown key \"%s\"; did you mean \"%s\"?", key, nearest);
    }
    return 0;
}

static int call_from(json_t *object, struct check *ret, struct error *err)
{
    if (check_keys(object, (const char *[]){ "args", "expect", "throws", "name", NULL }, err) < 0)
        return error_code(err);
    json_t *args = json_object_get(object, "args"), *expect = json_object_get(object, "expect");
    json_t *throws = json_object_get(object, "throws");
    if (!json_is_array(args))
        return error_set(err, EINVAL, "\"args\" must be a list of the function's arguments");
    if (throws && !json_is_boolean(throws))
        return error_set(err, EINVAL, "\"throws\" must be true or false");
    if (json_is_true(throws) == (expect != NULL))
        return error_set(err, EINVAL, "a check needs either \"expect\" or \"throws\": true");

    cleanup(buf_done) struct buf text = { .limit = 2 * CHECK_FILE_MAX };
    value_write(&text, args);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    *ret = (struct check){ .args = buf_take(&text).data, .expect = json_incref(expect) };
    return 0;
}

static int run_from(const char *text, size_t len, struct check *ret, struct error *err)
{
    cleanup(json_done) json_t *object = NULL;
    if (json_parse(text, len, &object, err) < 0 ||
        check_keys(object, (const char *[]){ "stdin", "stdout", "exit", "name", NULL }, err) < 0)
        return error_code(err);
    const json_t *input = json_object_get(object, "stdin"), *exit = json_object_get(object, "exit");
    const json_t *output = json_object_get(object, "stdout");
    json_int_t status = json_integer_value(exit);
    if (input && !json_is_text(input))
        return error_set(err, EINVAL, "\"stdin\" must be a string, without a NUL");
    if (!json_is_string(output))
        return error_set(err, EINVAL, "\"stdout\" must be a string: what the command must print");
    if (exit && (!json_is_integer(exit) || status < 0 || status > EXIT_STATUS_MAX))
        return error_set(err, EINVAL, "\"exit\" must be a number from 0 to %d", EXIT_STATUS_MAX);
    cleanup(mem_done) char *copy = strdup(json_text(object, "stdin"));
    if (!copy)
        return error_memory(err);
    if (command_result(json_string_value(output), json_string_length(output), (int)status,
                       &ret->expect, err) < 0)
        return error_code(err);
    ret->args = take_ptr(&copy);
    return 0;
}

/* On failure the cursor's line is the one at fault. */
static int read_check(struct cursor *c, struct checks *checks, struct error *err)
{
    if (*c->at != '{')
        return error_set(err, EINVAL, "a check must be a JSON object, like %s, not \"%.*s\"",
                         c->runs ? "{\"stdin\": \"1 2\", \"stdout\": \"3\"}"
                                 : "{\"args\": [1, 2], \"expect\": 3}",
                         (int)MIN(strcspn(c->at, "\n"), 40), c->at);
    if (checks->count == CHECKS_MAX)
        return error_set(err, EINVAL, "more than %d checks", CHECKS_MAX);
    struct check *items = reallocarray(checks->items, checks->count + 1, sizeof(*items));
    if (!items)
        return error_memory(err);
    checks->items = items;

    size_t len = object_len(c->at), line = 1;
    cleanup(json_done) json_t *object = NULL;
    if (value_parse(c->at, len, &object, &line, err) < 0) {
        c->line += line - 1;
        return error_code(err);
    }
    struct check *check = &items[checks->count];
    *check = (struct check){ 0 };
    if ((c->runs ? run_from(c->at, len, check, err) : call_from(object, check, err)) < 0)
        return error_code(err);
    check->line = c->line;
    checks->count++;
    skip_to(c, c->at + len);
    return 0;
}

static int read_checks(struct cursor *c, struct checks *checks, struct error *err)
{
    skip_over(c, " \t\n");
    bool array = *c->at == '[';
    c->at += array;
    for (skip_over(c, " \t\n"); *c->at && !(array && *c->at == ']'); skip_over(c, ", \t\n"))
        if (read_check(c, checks, err) < 0)
            return error_code(err);
    if (!array)
        return 0;
    if (!*c->at++)
        return error_set(err, EINVAL, "the list of checks has no closing ]");
    skip_over(c, " \t\n");
    return *c->at ? error_set(err, EINVAL, "text follows the list of checks") : 0;
}

int checks_parse(const struct file *file, enum oracle oracle, struct checks *ret, struct error *err)
{
    if (file->len > CHECK_FILE_MAX)
        return error_set(err, EINVAL, "%s: larger than %zu MiB", file->path, CHECK_FILE_MAX / MIB);
    cleanup(buf_done) struct buf text = { .limit = DECODED_MAX(CHECK_FILE_MAX) };
    if (text_decode(file->path, file->data, file->len, &text, err) < 0)
        return error_code(err);

    struct cursor cursor = { buf_str(&text), 1, oracle == ORACLE_COMMAND };
    struct checks checks = { .path = file->path };
    if (read_checks(&cursor, &checks, err) < 0) {
        checks_done(&checks);
        return error_wrap(err, "%s:%zu", file->path, cursor.line);
    }
    *ret = checks;
    return 0;
}

void checks_done(struct checks *checks)
{
    for (size_t i = 0; i < checks->count; i++) {
        free(checks->items[i].args);
        free(checks->items[i].name);
        json_decref(checks->items[i].expect);
    }
    free(checks->items);
    json_decref(checks->suite.flaky);
    *checks = (struct checks){ 0 };
}
