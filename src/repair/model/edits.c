#include "repair/model/edits.h"

#include "base/text.h"

#define BOM "\xef\xbb\xbf"
#define QUOTED_MAX 120
#define MARKER_MIN 5
#define MARKER_MAX 9
#define BLANKS " \t\r"

static int find_file(const struct task *task, const char *name, const struct file **ret,
                     struct error *err)
{
    char path[PATH_MAX];
    const char *relative = text_after(name, "/workspace/");
    *ret = path_tidy(relative ? relative : name, path) ? task_patchable(task, path) : NULL;
    return *ret ? 0 : error_set(err, EBADMSG, "%.200s is not a patchable file", name);
}

/* Models drop carriage returns, and the diff would then touch every line. */
static void add_styled(struct buf *out, const struct file *old, const char *text)
{
    const char *newline = strchr(old->data, '\n');
    bool crlf = newline && newline > old->data && newline[-1] == '\r' && !strchr(text, '\r');
    for (; *text; text++) {
        if (crlf && *text == '\n')
            buf_addc(out, '\r');
        buf_addc(out, *text);
    }
}

static int store(const struct file *old, const struct buf *text, struct files *changes,
                 struct error *err)
{
    if (text->error)
        return error_set(err, EBADMSG, "%s is over %zu MiB", old->path, PATCHABLE_SIZE_MAX / MIB);
    return files_put(changes, old->path, buf_str(text), text->len, err);
}

int edit_whole(const struct task *task, const char *name, const char *content,
               struct files *changes, struct error *err)
{
    const struct file *old;
    if (find_file(task, name, &old, err) < 0)
        return error_code(err);
    if (files_find(changes, old->path))
        return error_set(err, EBADMSG, "%s is given twice", old->path);
    cleanup(buf_done) struct buf text = { .limit = PATCHABLE_SIZE_MAX };
    if (text_after(old->data, BOM) && !text_after(content, BOM))
        buf_adds(&text, BOM);
    add_styled(&text, old, content);
    return store(old, &text, changes, err);
}

/* Returns 0, 1, or 2 for more, and the first place in `ret`. */
static int find_places(const char *text, const char *wanted, bool at_line, const char **ret)
{
    int count = 0;
    for (const char *at = text; count < 2 && *at && (at = strstr(at, wanted)); at++) {
        if (at_line && at > text && at[-1] != '\n')
            at = strchrnul(at, '\n') - !strchr(at, '\n'); /* on to the next line */
        else if (!count++)
            *ret = at;
    }
    return count;
}

static int locate(const struct file *file, const struct buf *wanted, const char **ret,
                  struct error *err)
{
    const char *search = buf_str(wanted), *line = search + strspn(search, BLANKS "\n");
    *ret = file->data;
    if (!*search)
        return file->len ? error_set(err, EBADMSG, "the search text for %s is empty", file->path)
                         : 0;
    int count = text_ends_with(search, "\n") ? find_places(file->data, search, true, ret) : 0;
    count = count ? count : find_places(file->data, search, false, ret);
    if (count == 1 && !wanted->error)
        return 0;
    return error_set(err, EBADMSG, "the search text that begins `%.*s` is %s %s: %s",
                     (int)MIN(strcspn(line, "\r\n"), QUOTED_MAX), line,
                     count > 1 ? "more than once in" : "not in", file->path,
                     count > 1 ? "add lines around it" : "copy it exactly, spaces too");
}

int edit_replace(const struct task *task, const char *name, const char *search, const char *replace,
                 struct files *changes, struct error *err)
{
    const struct file *old;
    if (find_file(task, name, &old, err) < 0)
        return error_code(err);
    const struct file *edited = files_find(changes, old->path), *now = edited ? edited : old;
    cleanup(buf_done) struct buf wanted = { .limit = PATCHABLE_SIZE_MAX },
                                 text = { .limit = PATCHABLE_SIZE_MAX };
    add_styled(&wanted, old, search);

    /* Whole lines cannot be written without the newline that the file's last one lacks. */
    size_t eol = text_ends_with(buf_str(&wanted), "\r\n") ? 2 : text_ends_with(search, "\n");
    bool unended =
        eol && wanted.len > eol && now->len >= wanted.len - eol &&
        !strstr(now->data, wanted.data) &&
        !memcmp(now->data + now->len - (wanted.len - eol), wanted.data, wanted.len - eol);
    const char *at;
    if (unended) {
        buf_truncate(&wanted, wanted.len - eol);
        at = now->data + now->len - wanted.len;
    } else if (locate(now, &wanted, &at, err) < 0) {
        return error_code(err);
    }
    buf_add(&text, now->data, (size_t)(at - now->data));
    add_styled(&text, old, replace);
    if (unended && text_ends_with(replace, "\n") && text.len >= eol)
        buf_truncate(&text, text.len - eol);
    buf_adds(&text, at + wanted.len);
    return store(old, &text, changes, err);
}

/* ---- Blocks. */

static const char *next_line(const char *line)
{
    line = strchrnul(line, '\n');
    return line + (*line == '\n');
}

/* Whether the line is a row of `sign`, and then `word`. */
static bool is_marker(const char *line, const char *sign, const char *word)
{
    size_t count = strspn(line, sign);
    const char *rest = text_after(line + count + strspn(line + count, BLANKS), word);
    return count >= MARKER_MIN && count <= MARKER_MAX && rest &&
           strchr("\n", rest[strspn(rest, BLANKS)]);
}

static const char *find_marker(const char *line, const char *sign, const char *word)
{
    while (*line && !is_marker(line, sign, word))
        line = next_line(line);
    return line;
}

/* Sets `name` if the line looks like a path, however it is dressed: `# File: **a.py**`. */
static void read_name(const struct task *task, const char *line, char name[static PATH_MAX])
{
    const char *end = strchrnul(line, '\n'), *label;
    if (text_after(line, "```"))
        return;
    while (end > line && strchr(BLANKS "`*:\"'", end[-1]))
        end--;
    if ((label = memrchr(line, ':', (size_t)(end - line))))
        line = label + 1;
    line += strspn(line, BLANKS "`*#\"'");
    char text[PATH_MAX];
    if (line < end && text_format(text, sizeof(text), "%.*s", (int)(end - line), line) &&
        (task_patchable(task, text) ||
         (!strchr(text, ' ') && strpbrk(text, "./") && end[-1] != '.')))
        text_copy(name, PATH_MAX, text);
}

/* `line` follows the block's first marker, and is moved to its last. */
static int apply_block(const struct task *task, const char *name, const char **line,
                       struct files *changes, struct error *err)
{
    const char *middle = find_marker(*line, "=", ""), *end = find_marker(*line, ">", "REPLACE");
    if (!*end || middle > end)
        return error_set(err, EBADMSG, "a block lacks its ======= or its >>>>>>> REPLACE");
    if (!*name)
        return error_set(err, EBADMSG, "a block lacks its file's path, on the line before it");
    cleanup(mem_done) char *search = strndup(*line, (size_t)(middle - *line));
    middle = next_line(middle);
    cleanup(mem_done) char *replace = strndup(middle, (size_t)(end - middle));
    *line = end;
    return search && replace ? edit_replace(task, name, search, replace, changes, err)
                             : error_memory(err);
}

int edit_blocks(const struct task *task, const char *text, struct files *changes, struct error *err)
{
    char name[PATH_MAX];
    text_copy(name, sizeof(name), task->patchable_count == 1 ? task->patchable[0]->path : "");
    int count = 0;
    const char *before[2] = { "", "" }; /* the last two lines that were not blank */
    for (const char *line = text; *line; line = next_line(line)) {
        if (is_marker(line, "<", "SEARCH")) {
            if (++count > EDITS_MAX)
                return error_set(err, EBADMSG, "the reply has over %d edits", EDITS_MAX);
            read_name(task, before[text_after(before[0], "```") != NULL], name);
            line = next_line(line);
            if (apply_block(task, name, &line, changes, err) < 0)
                return error_code(err);
        }
        if (line[strspn(line, BLANKS)] != '\n') {
            before[1] = before[0];
            before[0] = line;
        }
    }
    return count;
}
