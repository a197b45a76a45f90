#include "base/diff.h"

#include "base/text.h"

#include <sys/stat.h>

#define CONTEXT 3
#define EDITS_MAX 1000    /* past this, all between the first and last change is replaced */
#define LOOKS_PER_LINE 32 /* likewise: lines that repeat are looked at again for every edit */

struct line {
    const char *text;
    size_t len; /* with its newline, if it has one */
    bool changed;
};

static struct line *split(const char *text, int *ret_count)
{
    size_t newlines = 0;
    for (const char *p = text; (p = strchr(p, '\n')); p++)
        newlines++;
    struct line *lines = calloc(newlines + 2, sizeof(*lines)); /* an unchanged one ends them */
    int count = 0;
    for (size_t len; lines && *text; text += len) {
        len = strcspn(text, "\n");
        len += text[len] == '\n';
        lines[count++] = (struct line){ text, len };
    }
    *ret_count = count;
    return lines;
}

static bool same(const struct line *a, const struct line *b)
{
    return a->len == b->len && memcmp(a->text, b->text, a->len) == 0;
}

/* How far into the old lines `d` edits reach on diagonal `k`, for k = -d, -d + 2, ... d. */
static int *reach(int *table, int d, int k)
{
    return &table[d * (d + 1) / 2 + (k + d) / 2];
}

static bool came_by_insertion(int *table, int d, int k)
{
    return k == -d || (k != d && *reach(table, d - 1, k - 1) < *reach(table, d - 1, k + 1));
}

/* Marks a shortest edit, by Myers' algorithm. False if there is none within the limits. */
static bool mark_shortest(struct line *a, int n, struct line *b, int m)
{
    int most = MIN(n + m, EDITS_MAX);
    cleanup(mem_done) int *table = calloc((size_t)(most + 1) * (size_t)(most + 2) / 2, sizeof(int));
    int64_t looks = (int64_t)most * most + (int64_t)LOOKS_PER_LINE * (n + m);
    for (int d = 0; table && d <= most; d++) {
        for (int k = -d; k <= d; k += 2) {
            int x = d == 0                           ? 0
                    : came_by_insertion(table, d, k) ? *reach(table, d - 1, k + 1)
                                                     : *reach(table, d - 1, k - 1) + 1;
            while (x < n && x - k < m && same(&a[x], &b[x - k]))
                x++, looks--;
            if (looks < 0)
                return false;
            *reach(table, d, k) = x;
            if (x < n || x - k < m)
                continue;
            for (; d > 0; d--) {
                bool inserted = came_by_insertion(table, d, k);
                k += inserted ? 1 : -1;
                x = *reach(table, d - 1, k);
                (inserted ? &b[x - k] : &a[x])->changed = true;
            }
            return true;
        }
    }
    return false;
}

static void mark_changes(struct line *a, int n, struct line *b, int m)
{
    for (; n && m && same(a, b); n--, m--)
        a++, b++;
    while (n && m && same(&a[n - 1], &b[m - 1]))
        n--, m--;
    if (mark_shortest(a, n, b, m))
        return;
    while (n)
        a[--n].changed = true;
    while (m)
        b[--m].changed = true;
}

void diff_hunks(struct buf *out, const char *old, const char *new)
{
    int n, m;
    cleanup(mem_done) struct line *a = split(old, &n), *b = split(new, &m);
    if (!a || !b) {
        out->error = ENOMEM;
        return;
    }
    mark_changes(a, n, b, m);
    struct diff_hunk hunk = { 0 };
    for (int i = 0, k = 0; i <= n && k <= m; i++, k++) {
        while (a[i].changed)
            hunk.old_len += a[i++].len;
        while (b[k].changed)
            hunk.new_len += b[k++].len;
        if (hunk.old_len || hunk.new_len)
            buf_add(out, &hunk, sizeof(hunk));
        hunk = (struct diff_hunk){ .old_at = hunk.old_at + hunk.old_len + a[i].len,
                                   .new_at = hunk.new_at + hunk.new_len + b[k].len };
    }
}

static bool is_plain(const char *path)
{
    bool plain = !text_ends_with(path, " ") && utf8_valid(path, strlen(path));
    for (const char *p = path; *p; p++)
        plain &= (unsigned char)*p >= ' ' && *p != '"' && *p != '\\';
    return plain;
}

void diff_write_name(struct buf *out, const char *prefix, const char *path)
{
    if (is_plain(path)) {
        buf_addf(out, "%s%s", prefix, path);
        return;
    }
    buf_addf(out, "\"%s", prefix);
    for (const unsigned char *p = (const unsigned char *)path; *p; p++) {
        if (*p < ' ' || *p > '~')
            buf_addf(out, "\\%03o", *p);
        else
            buf_addf(out, "%s%c", *p == '"' || *p == '\\' ? "\\" : "", *p);
    }
    buf_addc(out, '"');
}

/* A NULL `path` is a side on which there is no file. */
static void write_name_line(struct buf *out, const char *lead, const char *prefix, const char *path)
{
    buf_adds(out, lead);
    diff_write_name(out, path ? prefix : "", path ? path : "/dev/null");
    buf_adds(out, path && is_plain(path) && strchr(path, ' ') ? "\t\n" : "\n");
}

static void write_line(struct buf *out, char sign, const struct line *line)
{
    buf_addc(out, sign);
    buf_add(out, line->text, line->len);
    if (line->text[line->len - 1] != '\n')
        buf_adds(out, "\n\\ No newline at end of file\n");
}

/* A position in both files. */
struct place {
    int old, new;
};

static void write_hunk(struct buf *out, const struct line *a, const struct line *b, struct place at,
                       struct place end)
{
    int removed = end.old - at.old, added = end.new - at.new;
    buf_addf(out, "@@ -%d,%d +%d,%d @@\n", at.old + (removed > 0), removed, at.new + (added > 0),
             added);
    while (at.old < end.old || at.new < end.new) {
        if (a[at.old].changed) {
            write_line(out, '-', &a[at.old++]);
        } else if (b[at.new].changed) {
            write_line(out, '+', &b[at.new ++]);
        } else {
            write_line(out, ' ', &a[at.old++]);
            at.new ++;
        }
    }
}

/* How many lines from `at` on are unchanged. */
static int unchanged(const struct line *a, const struct line *b, struct place at)
{
    int n = 0;
    while (a[at.old + n].text && !a[at.old + n].changed && !b[at.new + n].changed)
        n++;
    return n;
}

static struct place moved(struct place at, int lines)
{
    return (struct place){ at.old + lines, at.new + lines };
}

static bool change_at(const struct line *a, const struct line *b, struct place at)
{
    return a[at.old].changed || b[at.new].changed;
}

static void write_texts(struct buf *out, const char *old_path, const char *new_path,
                        const char *old, const char *new)
{
    if (streq(old, new))
        return;
    int n, m;
    cleanup(mem_done) struct line *a = split(old, &n), *b = split(new, &m);
    if (!a || !b) {
        out->error = ENOMEM;
        return;
    }
    mark_changes(a, n, b, m);

    write_name_line(out, "--- ", "a/", old_path);
    write_name_line(out, "+++ ", "b/", new_path);
    int gap = unchanged(a, b, (struct place){ 0 });
    for (struct place at = { gap, gap }; change_at(a, b, at);) {
        struct place start = moved(at, -MIN(gap, CONTEXT));
        do {
            while (a[at.old].changed)
                at.old++;
            while (b[at.new].changed)
                at.new ++;
            gap = unchanged(a, b, at);
            at = moved(at, gap);
        } while (gap <= 2 * CONTEXT && change_at(a, b, at));
        write_hunk(out, a, b, start, moved(at, MIN(gap, CONTEXT) - gap));
    }
}

/* With a "diff --git" line, `git apply` in a subdirectory of a repository would skip it. */
void diff_write(struct buf *out, const char *path, const char *old, const char *new)
{
    write_texts(out, path, path, old, new);
}

static uint32_t git_mode(uint32_t mode)
{
    return S_ISREG(mode) ? S_IFREG | (mode & S_IXUSR ? 0755 : 0644) : mode & S_IFMT;
}

void diff_write_git_header(struct buf *out, const char *path, uint32_t old_mode, uint32_t new_mode)
{
    uint32_t before = git_mode(old_mode), after = git_mode(new_mode);
    buf_adds(out, "diff --git ");
    diff_write_name(out, "a/", path);
    buf_addc(out, ' ');
    diff_write_name(out, "b/", path);
    buf_addc(out, '\n');
    if (!before || !after)
        buf_addf(out, "%s file mode %06o\n", before ? "deleted" : "new", before | after);
    else if (before != after)
        buf_addf(out, "old mode %06o\nnew mode %06o\n", before, after);
}

static void write_git_file(struct buf *out, const char *path, struct diff_side old,
                           struct diff_side new)
{
    const char *old_text = old.mode ? old.text : "", *new_text = new.mode ? new.text : "";
    if (git_mode(old.mode) == git_mode(new.mode) && streq(old_text, new_text))
        return;
    diff_write_git_header(out, path, old.mode, new.mode);
    write_texts(out, old.mode ? path : NULL, new.mode ? path : NULL, old_text, new_text);
}

void diff_write_git(struct buf *out, const char *path, struct diff_side old, struct diff_side new)
{
    if (S_ISLNK(old.mode) != S_ISLNK(new.mode)) { /* one goes, and another comes */
        write_git_file(out, path, old, (struct diff_side){ 0 });
        old = (struct diff_side){ 0 };
    }
    write_git_file(out, path, old, new);
}
