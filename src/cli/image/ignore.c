#include "base/decode.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/text.h"
#include "cli/image/image.h"

#define IGNORE_FILE ".dockerignore"
#define IGNORE_MAX MIB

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

int dockerignore_load(int dir_fd, struct dockerignore *ret, struct error *err)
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

enum tar_choice dockerignore_choose(void *ignore, const char *path, bool is_directory)
{
    const struct buf *patterns = &((struct dockerignore *)ignore)->patterns;
    enum tar_choice choice = TAR_TAKE;
    for (size_t at = 0; at < patterns->len; at += strlen(patterns->data + at) + 1) {
        const char *pattern = patterns->data + at + 1;
        bool is_exception = pattern[-1] == '!';
        if (glob_covers(pattern, path))
            choice = is_exception ? TAR_TAKE : TAR_LEAVE;
        else if (choice == TAR_LEAVE && is_exception && is_directory &&
                 glob_reaches_into(pattern, path))
            choice = TAR_SEARCH;
    }
    return choice;
}

void dockerignore_done(struct dockerignore *ignore)
{
    buf_done(&ignore->patterns);
}
