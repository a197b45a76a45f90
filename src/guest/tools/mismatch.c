#include "guest/tools/mismatch.h"

#include "base/text.h"
#include "guest/tools/tools.h"

#define LINES_LISTED 20

enum {
    LINE_ENDS = 1,
    BLANKS = 2,
    QUOTES = 4
};

/* What to overlook, and what to take in its place. None touches a newline, so lines keep their
 * numbers. */
static const struct {
    int kind;
    char from[4], to[2];
} lookalikes[] = {
    { LINE_ENDS, "\r", "" },   { BLANKS, " ", "" },       { BLANKS, "\t", "" },
    { BLANKS, "\u00a0", "" },  { BLANKS, "\u200b", "" },  { BLANKS, "\ufeff", "" },
    { QUOTES, "\"", "'" },     { QUOTES, "\u2018", "'" }, { QUOTES, "\u2019", "'" },
    { QUOTES, "\u201c", "'" }, { QUOTES, "\u201d", "'" },
};

/* The least that could be amiss comes first. */
static const struct {
    int kinds;
    char name[40];
} excuses[] = {
    { LINE_ENDS, "line ends" },
    { BLANKS, "white space" },
    { QUOTES, "quotes" },
    { LINE_ENDS | BLANKS, "line ends and white space" },
    { LINE_ENDS | QUOTES, "line ends and quotes" },
    { BLANKS | QUOTES, "white space and quotes" },
    { LINE_ENDS | BLANKS | QUOTES, "line ends, white space and quotes" },
};

const char *span_find(struct span haystack, const char *from, struct span needle)
{
    return memmem(from, haystack.len - (size_t)(from - haystack.data), needle.data, needle.len);
}

/* The line on which `needle` first begins; 0 if it is empty or absent. */
static size_t line_of(struct span haystack, struct span needle)
{
    const char *found = needle.len ? span_find(haystack, haystack.data, needle) : NULL;
    return found ? 1 + count_newlines(haystack.data, (size_t)(found - haystack.data)) : 0;
}

/* `text` is followed by a NUL. The result lies in `out`. */
static struct span blur(struct span text, int kinds, struct buf *out)
{
    char starts[ARRAY_LEN(lookalikes) + 1] = "";
    for (size_t i = 0, count = 0; i < ARRAY_LEN(lookalikes); i++)
        if (lookalikes[i].kind & kinds)
            starts[count++] = lookalikes[i].from[0];

    for (const char *at = text.data, *end = at + text.len; at < end && !job_expired();) {
        size_t plain = strcspn(at, starts), i = plain ? ARRAY_LEN(lookalikes) : 0;
        while (i < ARRAY_LEN(lookalikes) &&
               !(lookalikes[i].kind & kinds && text_after(at, lookalikes[i].from)))
            i++;
        if (i < ARRAY_LEN(lookalikes)) {
            buf_adds(out, lookalikes[i].to);
            at += strlen(lookalikes[i].from);
        } else {
            buf_add(out, at, MAX(plain, 1));
            at += MAX(plain, 1);
        }
    }
    return (struct span){ buf_str(out), out->error || job_expired() ? 0 : out->len };
}

static size_t blurred_line_of(struct span file, struct span old, int kinds)
{
    cleanup(buf_done) struct buf haystack = { .limit = file.len };
    cleanup(buf_done) struct buf needle = { .limit = old.len };
    return line_of(blur(file, kinds, &haystack), blur(old, kinds, &needle));
}

/* The longest run of whole lines from the start of `old` that is in `file`. */
static struct span longest_start(struct span file, struct span old)
{
    size_t found = 0;
    for (size_t absent = old.len; absent - found > 1;) {
        size_t middle = found + (absent - found) / 2;
        *(span_find(file, file.data, (struct span){ old.data, middle }) ? &found : &absent) =
            middle;
    }
    const char *newline = memrchr(old.data, '\n', found);
    return (struct span){ old.data, newline ? (size_t)(newline + 1 - old.data) : 0 };
}

int mismatch_missing(struct span file, struct span old, struct span new, struct error *err)
{
    size_t line;
    for (size_t i = 0; i < ARRAY_LEN(excuses); i++) {
        if (!(line = blurred_line_of(file, old, excuses[i].kinds)))
            continue;
        const char *hint = !(excuses[i].kinds & LINE_ENDS)     ? ""
                           : memchr(file.data, '\r', file.len) ? " (the file has CRLF line ends)"
                                                               : " (the file has LF line ends)";
        return error_set(err, ENODATA,
                         "old_text was not found; it would match at line %zu but for %s%s", line,
                         excuses[i].name, hint);
    }
    struct span start = longest_start(file, old);
    if (strspn(start.data, " \t\r\n") < start.len && (line = line_of(file, start)))
        return error_set(err, ENODATA,
                         "old_text was not found; it begins to match at line %zu, but differs at "
                         "line %zu",
                         line, line + count_newlines(start.data, start.len));
    if ((line = line_of(file, new)))
        return error_set(err, ENODATA, "old_text was not found, but new_text is at line %zu", line);
    return error_set(err, ENODATA, "old_text was not found");
}

int mismatch_ambiguous(struct span file, struct span old, struct error *err)
{
    cleanup(buf_done) struct buf lines = { .limit = ERROR_MESSAGE_MAX };
    const char *counted = file.data, *at = span_find(file, file.data, old);
    for (size_t line = 1, i = 0; at && i < LINES_LISTED; i++, at = span_find(file, at + 1, old)) {
        line += count_newlines(counted, (size_t)(at - counted));
        counted = at;
        buf_addf(&lines, "%s%zu", i ? ", " : "", line);
    }
    return error_set(err, ENOTUNIQ,
                     "old_text matches at lines %s%s: give more of the text around it, or set "
                     "replace_all",
                     buf_str(&lines), at ? " and more" : "");
}
