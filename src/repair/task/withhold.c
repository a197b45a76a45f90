#include "repair/task/withhold.h"

#include "base/decode.h"
#include "base/glob.h"
#include "base/text.h"

#define SEARCHED_MAX (32 * MIB) /* for lines of checks; a larger file counts only as a copy */
#define SWELLING_MAX 16         /* how much larger blanks and an encoding can make a copy */

/* Sets, as objects with null values. */
struct secrets {
    json_t *texts, *lines;
    size_t longest; /* of the texts */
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
        if (c != ' ' && c != '\t' && (lines || c != '\n'))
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
        if (end && (strstr(line, "\"args\"") || strstr(line, "\"stdout\""))) {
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
    secrets->longest = MAX(secrets->longest, text.len);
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
    by_line = by_line && json_object_size(secrets->lines) && file->len <= SEARCHED_MAX;
    bool may_be_copy = file->len <= SWELLING_MAX * (secrets->longest + KIB);
    if ((may_be_copy && squeeze(file, false, &text, err) < 0) ||
        (by_line && squeeze(file, true, &lines, err) < 0))
        return error_code(err);
    char *rest = lines.data;
    for (const char *line; (line = next_check_line(&rest));)
        if (json_object_get(secrets->lines, line))
            return 1;
    return json_object_get(secrets->texts, buf_str(&text)) != NULL;
}

/* Hidden tests often repeat these from the public ones, which cannot run without theirs. */
static bool is_scaffolding(const char *path)
{
    return glob_covers("**/__init__.py", path) || glob_covers("**/conftest.py", path);
}

static void mark_backups(const struct files *files, const char *path, bool *marks)
{
    static const char *const affixes[][2] = {
        { "", "~" },     { "", ".bak" }, { "", ".orig" }, { "", ".old" },
        { "", ".save" }, { "#", "#" },   { ".", ".swp" }, { ".", ".un~" },
    };
    const char *name = basename(path);
    for (size_t i = 0; i < ARRAY_LEN(affixes); i++) {
        char backup[PATH_MAX];
        text_format(backup, sizeof(backup), "%.*s%s%s%s", (int)(name - path), path, affixes[i][0],
                    name, affixes[i][1]);
        const struct file *file = files_find(files, backup);
        if (file)
            marks[file - files->items] = true;
    }
}

static bool is_history(const char *path)
{
    static const char *const globs[] = { TASK_HISTORY_GLOBS };
    for (size_t i = 0; i < ARRAY_LEN(globs); i++)
        if (glob_covers(globs[i], path))
            return true;
    return false;
}

int withhold_copies(const struct files *files, const bool *needed, bool *secret, struct error *err)
{
    cleanup(secrets_done) struct secrets secrets = { json_object(), json_object() };
    if (!secrets.texts || !secrets.lines)
        return error_memory(err);
    for (size_t i = 0; i < files->count; i++) {
        const struct file *file = &files->items[i];
        if (!secret[i] || is_scaffolding(file->path))
            continue;
        if (learn(&secrets, file, err) < 0)
            return error_code(err);
        mark_backups(files, file->path, secret);
    }
    for (size_t i = 0; i < files->count; i++) {
        int found = secret[i] || is_history(files->items[i].path);
        if (!found && secrets.longest)
            found = repeats(&secrets, &files->items[i], !needed[i], err);
        if (found < 0)
            return found;
        secret[i] = found;
    }
    return 0;
}
