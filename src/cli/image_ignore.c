#include "base/decode.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/image.h"

#include <fnmatch.h>

#define IGNORE_FILE ".dockerignore"
#define IGNORE_MAX MIB

static const char *after_part(const char *path)
{
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

/* Leaves "**" only as a whole part, and never as the last. */
static void add_pattern(struct buf *patterns, char *line)
{
    line += strspn(line, " \t");
    for (size_t len = strlen(line); len > 0 && strchr(" \t", line[len - 1]);)
        line[--len] = '\0';
    size_t start = patterns->len;
    buf_addc(patterns, *line == '!' ? *line++ : ' ');
    line += strspn(line, " \t");
    for (char *part; (part = strsep(&line, "/"));) {
        bool deep = text_after(part, "**") && (part[2] || !line || !*line);
        if (*part && !streq(part, "."))
            buf_addf(patterns, "%s%s/", deep ? "**/" : "", part + deep);
    }
    if (patterns->len == start + 1)
        buf_truncate(patterns, start);
    else
        buf_addc(patterns, '\0');
}

int ignore_load(int dir_fd, struct ignore *ret, struct error *err)
{
    cleanup(buf_done) struct buf data = { .limit = IGNORE_MAX };
    cleanup(buf_done) struct buf text = { .limit = DECODED_MAX(IGNORE_MAX) };
    if (file_read(dir_fd, IGNORE_FILE, &data, err) < 0)
        return err->code == ENOENT ? 0 : error_code(err);
    if (text_decode(IGNORE_FILE, buf_str(&data), data.len, &text, err) < 0)
        return error_code(err);
    ret->patterns.limit = 4 * text.limit;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        if (*line != '#')
            add_pattern(&ret->patterns, line);
    return buf_check(&ret->patterns, err);
}

static bool first_parts_match(const char *pattern, const char *path)
{
    char glob[PATH_MAX], name[NAME_MAX + 1];
    return text_format(glob, sizeof(glob), "%.*s", (int)strcspn(pattern, "/"), pattern) &&
           text_format(name, sizeof(name), "%.*s", (int)strcspn(path, "/"), path) &&
           fnmatch(glob, name, 0) == 0;
}

/* Whether it matches the path or a directory above; with `below`, or could match one beneath. */
static bool matches(const char *pattern, const char *path, bool below)
{
    const char *retry_pattern = NULL, *retry_path = NULL;
    while (*pattern) {
        if (text_after(pattern, "**/")) {
            retry_pattern = pattern = after_part(pattern);
            retry_path = path;
        } else if (!*path) {
            return below;
        } else if (first_parts_match(pattern, path)) {
            pattern = after_part(pattern);
            path = after_part(path);
        } else if (retry_pattern) {
            pattern = retry_pattern;
            path = retry_path = after_part(retry_path);
        } else {
            return false;
        }
    }
    return true;
}

enum tar_choice ignore_choose(void *ignore, const char *path, bool is_directory)
{
    const struct buf *patterns = &((struct ignore *)ignore)->patterns;
    enum tar_choice choice = TAR_TAKE;
    for (size_t at = 0; at < patterns->len; at += strlen(patterns->data + at) + 1) {
        const char *pattern = patterns->data + at + 1;
        bool is_exception = pattern[-1] == '!';
        if (matches(pattern, path, false))
            choice = is_exception ? TAR_TAKE : TAR_LEAVE;
        else if (choice == TAR_LEAVE && is_exception && is_directory &&
                 matches(pattern, path, true))
            choice = TAR_SEARCH;
    }
    return choice;
}

void ignore_done(struct ignore *ignore)
{
    buf_done(&ignore->patterns);
}
