#include "api/e2b/multipart.h"

#include "base/text.h"

#include <strings.h>

#define BOUNDARY_MAX 200
#define WINDOW_MAX (128 * MIB) /* far more than any piece of a source */
#define BLANKS " \t"

static int malformed(const char *why, struct error *err)
{
    return error_set(err, EINVAL, "the multipart body is malformed: %s", why);
}

/* Reads a token or a quoted string into `out`, and returns what follows; NULL if it is unclosed.
 * Browsers send a backslash as it is, so one escapes only a quote or another. */
static const char *read_value(const char *at, struct buf *out)
{
    if (*at != '"') {
        size_t len = strcspn(at, ";" BLANKS);
        buf_add(out, at, len);
        return at + len;
    }
    for (at++; *at && *at != '"'; at++) {
        at += at[0] == '\\' && (at[1] == '"' || at[1] == '\\');
        buf_addc(out, *at);
    }
    return *at ? at + 1 : NULL;
}

/* Puts the parameter `name` of a header's value in `out`, or nothing if there is none. */
static int read_parameter(const char *header, const char *name, struct buf *out, struct error *err)
{
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, BLANKS);
        size_t len = strcspn(at, "=;");
        if (at[len] != '=')
            continue;
        bool found = len == strlen(name) && strncasecmp(at, name, len) == 0;
        buf_clear(out);
        if (!(at = read_value(at + len + 1, out)))
            return malformed("a quoted value has no end", err);
        if (found)
            return buf_check(out, err) < 0 ? malformed("a value is too long", err) : 0;
    }
    buf_clear(out);
    return 0;
}

int multipart_begin(struct multipart *form, const char *type, tar_source *source, void *context,
                    struct error *err)
{
    *form = (struct multipart){
        .name.limit = MULTIPART_HEAD_MAX,
        .filename.limit = MULTIPART_HEAD_MAX,
        .source = source,
        .context = context,
        .delimiter.limit = BOUNDARY_MAX + 4,
        .window.limit = WINDOW_MAX,
        .in_body = true,
    };
    cleanup(buf_done) struct buf boundary = { .limit = BOUNDARY_MAX };
    if (read_parameter(type, "boundary", &boundary, err) < 0)
        return error_code(err);
    if (boundary.len == 0)
        return malformed("Content-Type names no boundary", err);
    buf_adds(&form->delimiter, "\r\n--");
    buf_adds(&form->delimiter, boundary.data);
    buf_adds(&form->window, "\r\n"); /* so that the first delimiter is like the rest */
    return form->delimiter.error || form->window.error ? error_memory(err) : 0;
}

static int refill(struct multipart *form, struct error *err)
{
    const char *piece;
    ssize_t len = form->source(form->context, &piece, err);
    if (len <= 0)
        return len < 0 ? (int)len : malformed("it ends before its last boundary", err);
    buf_drop(&form->window, form->used);
    form->used = 0;
    buf_add(&form->window, piece, (size_t)len);
    return buf_check(&form->window, err);
}

/* The first delimiter in `data`, or else the first place where one may yet turn out to be. What
 * merely starts like one is content. */
static size_t find_delimiter(const struct buf *delimiter, const char *data, size_t len,
                             bool *ret_found)
{
    size_t needed = delimiter->len + 2, safe = len < needed ? 0 : len - needed + 1;
    *ret_found = false;
    for (size_t at = 0; at < safe; at++) {
        const char *hit = memmem(data + at, len - 2 - at, delimiter->data, delimiter->len);
        if (!hit)
            break;
        at = (size_t)(hit - data);
        const char *after = hit + delimiter->len;
        *ret_found =
            !memcmp(after, "--", 2) || !memcmp(after, "\r\n", 2) || *after == ' ' || *after == '\t';
        if (*ret_found)
            return at;
    }
    return safe;
}

ssize_t multipart_read(void *context, const char **ret, struct error *err)
{
    struct multipart *form = context;
    while (form->in_body) {
        bool found;
        const char *data = form->window.data + form->used;
        size_t len = find_delimiter(&form->delimiter, data, form->window.len - form->used, &found);
        form->used += len + (found ? form->delimiter.len : 0);
        form->in_body = !found;
        if (len > 0) {
            *ret = data;
            return (ssize_t)len;
        }
        if (!found && refill(form, err) < 0)
            return error_code(err);
    }
    return 0;
}

/* Takes the next line out of the window, and its length out of `room`. */
static int read_line(struct multipart *form, size_t *room, char **ret, struct error *err)
{
    for (;;) {
        char *line = form->window.data + form->used;
        size_t len = form->window.len - form->used;
        char *end = memmem(line, MIN(len, *room), "\r\n", 2);
        if (end) {
            if (memchr(line, '\0', (size_t)(end - line)))
                return malformed("a header holds a NUL", err);
            *end = '\0';
            form->used += (size_t)(end + 2 - line);
            *room -= (size_t)(end + 2 - line);
            *ret = line;
            return 0;
        }
        if (len >= *room)
            return malformed("a part's headers are too long", err);
        if (refill(form, err) < 0)
            return error_code(err);
    }
}

static int read_head(struct multipart *form, struct error *err)
{
    static const char disposition[] = "Content-Disposition:";
    size_t room = MULTIPART_HEAD_MAX;
    char *line;
    buf_clear(&form->name);
    buf_clear(&form->filename);
    if (read_line(form, &room, &line, err) < 0)
        return error_code(err);
    if (line[strspn(line, BLANKS)])
        return malformed("text follows a boundary", err);
    do {
        if (read_line(form, &room, &line, err) < 0)
            return error_code(err);
        if (strncasecmp(line, disposition, strlen(disposition)) == 0 &&
            (read_parameter(line, "name", &form->name, err) < 0 ||
             read_parameter(line, "filename", &form->filename, err) < 0))
            return error_code(err);
    } while (*line);
    form->in_body = true;
    return 1;
}

static int skip_all(tar_source *source, void *context, struct error *err)
{
    const char *piece;
    ssize_t len;
    while ((len = source(context, &piece, err)) > 0)
        continue;
    return (int)len;
}

int multipart_next(struct multipart *form, struct error *err)
{
    if (skip_all(multipart_read, form, err) < 0)
        return error_code(err);
    if (memcmp(form->window.data + form->used, "--", 2) == 0)
        return skip_all(form->source, form->context, err);
    return read_head(form, err);
}

void multipart_done(struct multipart *form)
{
    buf_done(&form->name);
    buf_done(&form->filename);
    buf_done(&form->delimiter);
    buf_done(&form->window);
}
