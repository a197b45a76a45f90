#include "gateway/secret.h"

#include "base/decode.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#include <ctype.h>

static json_t *variables_read; /* as keys; several settings may name one */

void secret_done(char **secret)
{
    if (*secret)
        explicit_bzero(*secret, strlen(*secret));
    mem_done(secret);
}

void secret_buf_done(struct buf *text)
{
    if (text->data)
        explicit_bzero(text->data, text->len);
    buf_done(text);
}

static int malformed(const struct yaml *node, struct error *err)
{
    return yaml_error(node, err, "a secret is one line of %d to %zu characters", SECRET_MIN,
                      SECRET_MAX);
}

static int accept_secret(const struct yaml *node, const char *text, size_t len, char **ret,
                         struct error *err)
{
    for (; len > 0 && isspace((unsigned char)*text); len--)
        text++;
    while (len > 0 && isspace((unsigned char)text[len - 1]))
        len--;
    bool valid = len >= SECRET_MIN && len <= SECRET_MAX;
    for (size_t i = 0; i < len; i++)
        valid = valid && (!iscntrl((unsigned char)text[i]) || isspace((unsigned char)text[i]));
    if (!valid)
        return malformed(node, err);
    *ret = strndup(text, len);
    return *ret ? 0 : error_memory(err);
}

static int read_variable(const struct yaml *node, const char *name, char **ret, struct error *err)
{
    const char *value = getenv(name);
    if (!value)
        return yaml_error(node, err, "the variable %s is not set", name);
    if (!variables_read)
        variables_read = json_object();
    if (json_object_set_new(variables_read, name, json_true()) < 0)
        return error_memory(err);
    return accept_secret(node, value, strlen(value), ret, err);
}

static int read_file(const struct yaml *node, const char *path, char **ret, struct error *err)
{
    cleanup(secret_buf_done) struct buf saved = { .limit = 2 * SECRET_MAX };
    cleanup(secret_buf_done) struct buf text = { .limit = DECODED_MAX(2 * SECRET_MAX) };
    /* All at once, so that growing leaves no copy behind. */
    if (!buf_reserve(&saved, saved.limit) || !buf_reserve(&text, text.limit))
        return error_memory(err);
    if (file_read(AT_FDCWD, path, &saved, err) < 0 ||
        text_decode(path, saved.data, saved.len, &text, err) < 0)
        return yaml_error(node, err, "%s", err->message);
    return accept_secret(node, text.data, text.len, ret, err);
}

int secret_read_lines(const struct yaml *node, char **ret, struct error *err)
{
    if (node->kind == YAML_TEXT)
        return accept_secret(node, node->text, strlen(node->text), ret, err);
    const struct yaml *env = yaml_get(node, "env"), *source = env ? env : yaml_get(node, "file");
    if (!source || node->count != 1 || source->kind != YAML_TEXT)
        return yaml_error(node, err, "a secret is text, {env: NAME} or {file: PATH}");
    return (env ? read_variable : read_file)(node, source->text, ret, err);
}

int secret_read(const struct yaml *node, char **ret, struct error *err)
{
    cleanup(secret_done) char *text = NULL;
    if (secret_read_lines(node, &text, err) < 0)
        return error_code(err);
    if (!text || strpbrk(text, "\t\n\v\f\r"))
        return malformed(node, err);
    *ret = take_ptr(&text);
    return 0;
}

bool secret_is_unset(const struct yaml *node)
{
    const struct yaml *env = yaml_get(node, "env");
    if (!env || node->count != 1 || env->kind != YAML_TEXT)
        return false;
    const char *value = getenv(env->text);
    return !value || !*value;
}

void secrets_forget_variables(void)
{
    const char *name;
    json_t *unused;
    json_object_foreach(variables_read, name, unused) {
        char *value = getenv(name);
        if (value)
            explicit_bzero(value, strlen(value));
        unsetenv(name);
    }
    json_done(&variables_read);
}
