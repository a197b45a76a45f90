#include "repair/withhold.h"

#include "base/decode.h"
#include "base/text.h"

#define BLANK " \t\n"

/* Sets, as objects with null values. */
struct secrets {
    json_t *texts, *lines;
};

static void secrets_done(struct secrets *secrets)
{
    json_decref(secrets->texts);
    json_decref(secrets->lines);
}

/* Text without its blanks, so that indenting it anew hides nothing. Binary files give what bytes
 * they have. Line ends stay if `lines` is set. */
static int squeeze(const struct file *file, bool lines, struct buf *ret, struct error *err)
{
    struct error not_text;
    *ret = (struct buf){ .limit = DECODED_MAX(file->len) };
    if (text_decode(file->path, file->data, file->len, ret, &not_text) < 0) {
        buf_clear(ret);
        buf_add(ret, file->data, file->len);
    }
    size_t len = 0;
    for (size_t i = 0; i < ret->len; i++) {
        char c = ret->data[i] ? ret->data[i] : '\n';
        if (!strchr(BLANK, c) || (lines && c == '\n'))
            ret->data[len++] = c;
    }
    buf_truncate(ret, len);
    return buf_check(ret, err);
}

/* The next line that could be a whole check, without the list's punctuation around it. */
static const char *next_check_line(char **rest)
{
    for (char *line; (line = strsep(rest, "\n"));) {
        line += *line == '[';
        char *end = *line == '{' ? strrchr(line, '}') : NULL;
        if (end && strstr(line, "\"args\"")) {
            end[1] = '\0';
            return line;
        }
    }
    return NULL;
}

static int learn(struct secrets *secrets, const struct file *file, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 }, lines = { 0 };
    if (squeeze(file, false, &text, err) < 0 || squeeze(file, true, &lines, err) < 0)
        return error_code(err);
    /* An empty set of checks is no secret, and would take every empty file with it. */
    if (text.len > strlen("[]") && json_object_set_nocheck(secrets->texts, text.data, json_null()))
        return error_memory(err);
    char *rest = lines.data;
    for (const char *line; (line = next_check_line(&rest));)
        if (json_object_set_nocheck(secrets->lines, line, json_null()) < 0)
            return error_memory(err);
    return 0;
}

/* 1 if it does, 0 if not. */
static int repeats(const struct secrets *secrets, const struct file *file, bool by_line,
                   struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 }, lines = { 0 };
    if (squeeze(file, false, &text, err) < 0 || (by_line && squeeze(file, true, &lines, err) < 0))
        return error_code(err);
    char *rest = lines.data;
    for (const char *line; (line = next_check_line(&rest));)
        if (json_object_get(secrets->lines, line))
            return 1;
    return json_object_get(secrets->texts, buf_str(&text)) != NULL;
}

static bool listed(const char *const *paths, const char *path)
{
    while (*paths && !streq(*paths, path))
        paths++;
    return *paths;
}

int withhold(struct files *files, const char *const *paths, const struct files *needed,
             struct files *withheld, struct error *err)
{
    cleanup(secrets_done) struct secrets secrets = { json_object(), json_object() };
    withheld->items = calloc(files->count, sizeof(*withheld->items));
    if (!secrets.texts || !secrets.lines || !withheld->items)
        return error_memory(err);
    for (size_t i = 0; i < files->count; i++)
        if (listed(paths, files->items[i].path) && learn(&secrets, &files->items[i], err) < 0)
            return error_code(err);

    for (size_t i = files->count; i-- > 0;) {
        struct file *file = &files->items[i];
        int secret = listed(paths, file->path)
                         ? 1
                         : repeats(&secrets, file, !files_find(needed, file->path), err);
        if (secret < 0)
            return secret;
        if (secret) {
            withheld->items[withheld->count++] = *file;
            *file = files->items[--files->count];
        }
    }
    return 0;
}
