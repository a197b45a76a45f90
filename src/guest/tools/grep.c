#include "base/text.h"
#include "guest/tools/matcher.h"
#include "guest/tools/walk.h"

#define PAGE (4 * KIB)
#define READ_SIZE (128 * KIB)
#define WINDOW_MAX (32 * MIB) /* a line, with those kept as its context */
#define TEXT_MAX 2000         /* of a line in the reply */
#define TEXT_LEAD 200         /* how much of a cut line comes before the match */
#define MATCH_OVERHEAD 128    /* the JSON around a match's path and text */

struct grep {
    struct job *job;
    struct matcher *matcher;
    struct globs globs;
    size_t context;
    bool files_only;
    json_t *results;
    size_t searched, binaries;
    struct buf window; /* of the current file */
};

/* Progress through one file. Offsets are into the window, and lie at the starts of lines. */
struct scan {
    const char *path;
    size_t unshown; /* the first line that is not in the reply, and is still in the window */
    size_t next;    /* the first line that has not been searched */
    size_t counted; /* the line whose number is `line` */
    json_int_t line;
    json_t *after; /* the last match's lines of context, until there are enough */
    bool finished;
};

static void grep_done(struct grep *g)
{
    matcher_done(&g->matcher);
    globs_done(&g->globs);
    json_decref(g->results);
    buf_done(&g->window);
}

static const char *char_start(const char *at, const char *line)
{
    for (int i = 0; i < 3 && at > line && (*at & 0xc0) == 0x80; i++)
        at--;
    return at;
}

/* A line less its carriage return, or the part of a long one around `at`. */
static json_t *line_text(const struct line_match *line, size_t *cost)
{
    const char *start = line->start, *end = line->end;
    end -= end > start && end[-1] == '\r';
    if (end - start > TEXT_MAX && line->at - start > TEXT_LEAD)
        start = char_start(line->at - TEXT_LEAD, start);
    if (end - start > TEXT_MAX)
        end = char_start(start + TEXT_MAX, start);
    *cost += json_cost(start, (size_t)(end - start)) + strlen("\"\",");
    return json_lossy(start, (size_t)(end - start));
}

/* Adds the line at `from` to `lines`, and returns the offset of the next. */
static size_t show_line(struct grep *g, json_t *lines, size_t from, size_t limit)
{
    const char *start = g->window.data + from, *newline = memchr(start, '\n', limit - from);
    struct line_match line = { start, newline ? newline : g->window.data + limit, start };
    size_t cost = 0;
    json_t *text = line_text(&line, &cost);
    job_append(g->job, lines, text, cost);
    return (size_t)(line.end - g->window.data) + (newline != NULL);
}

static void show_after(struct grep *g, struct scan *scan, size_t limit)
{
    while (scan->after && scan->unshown < limit && json_array_size(scan->after) < g->context &&
           !g->job->cut)
        scan->unshown = show_line(g, scan->after, scan->unshown, limit);
}

/* Where the context before the line at `offset` starts. */
static size_t context_start(const struct grep *g, const struct scan *scan, size_t offset)
{
    const char *floor = g->window.data + scan->unshown;
    for (size_t i = 0; i < g->context && offset > scan->unshown; i++) {
        const char *newline = memrchr(floor, '\n', offset - 1 - scan->unshown);
        offset = (size_t)((newline ? newline + 1 : floor) - g->window.data);
    }
    return offset;
}

static void count_to(const struct grep *g, struct scan *scan, size_t offset)
{
    scan->line +=
        (json_int_t)count_newlines(g->window.data + scan->counted, offset - scan->counted);
    scan->counted = offset;
}

static void add_match(struct grep *g, struct scan *scan, const struct line_match *found)
{
    size_t start = (size_t)(found->start - g->window.data);
    show_after(g, scan, start);
    count_to(g, scan, start);

    struct job *job = g->job;
    size_t cost = json_cost(scan->path, strlen(scan->path)) + MATCH_OVERHEAD;
    json_t *match = json_object();
    job_put(job, match, "path", json_name(scan->path));
    job_put(job, match, "line", json_integer(scan->line));
    job_put(job, match, "text", line_text(found, &cost));
    if (found->end - found->start - (found->end > found->start && found->end[-1] == '\r') >
        TEXT_MAX)
        job_put(job, match, "text_truncated", json_true());
    scan->after = NULL;
    scan->finished = !job_add_result(job, g->results, match, cost);
    if (scan->finished || g->context == 0)
        return;
    job_put(job, match, "before", json_array());
    job_put(job, match, "after", json_array());
    for (size_t at = context_start(g, scan, start); at < start;)
        at = show_line(g, json_object_get(match, "before"), at, start);
    scan->after = json_object_get(match, "after");
}

/* Searches the whole lines up to `limit`. */
static void search_lines(struct grep *g, struct scan *scan, size_t limit)
{
    const char *text = g->window.data;
    while (!scan->finished && scan->next < limit) {
        struct line_match found;
        int r = matcher_next(g->matcher, text + scan->next, text + limit, &found);
        if (r == 0)
            break;
        scan->finished = r < 0 || g->files_only;
        if (r == -ECANCELED) {
            g->job->cut = "time";
        } else if (r < 0) {
            job_skip(g->job, scan->path, "The pattern backtracks too much on one of its lines");
        } else if (g->files_only) {
            job_add_result(g->job, g->results, json_name(scan->path),
                           json_cost(scan->path, strlen(scan->path)) + strlen("\"\","));
        } else {
            add_match(g, scan, &found);
            scan->unshown = scan->next = MIN((size_t)(found.end + 1 - text), limit);
        }
    }
    if (!scan->finished)
        show_after(g, scan, limit);
    scan->next = limit;
}

/* Drops the searched lines that no later match can want as context. */
static void slide(struct grep *g, struct scan *scan)
{
    size_t dropped = context_start(g, scan, scan->next);
    count_to(g, scan, dropped);
    buf_drop(&g->window, dropped);
    scan->next -= dropped;
    scan->unshown = scan->counted = 0;
}

/* Returns the offset at which to put a file. It is a page's start: the kernel's copy can take four
 * times as long to the address that malloc() gives, which is just past one. */
static size_t empty_window(struct buf *window)
{
    buf_clear(window);
    if (buf_reserve(window, PAGE + 2 * READ_SIZE))
        buf_commit(window, -(uintptr_t)window->data % PAGE);
    return window->len;
}

static void search_file(struct grep *g, int fd, const struct walk_entry *entry)
{
    const char *path = entry->shown;
    /* On a disk a short read is the end, which saves a system call for most files. */
    size_t full_read = text_after(entry->real, "/proc/") ? 1 : READ_SIZE;
    struct buf *window = &g->window;
    size_t start = empty_window(window);
    struct scan scan = { path, start, start, start, .line = 1 };
    for (bool first = true; !scan.finished && !g->job->cut; first = false) {
        if (scan.next >= READ_SIZE / 2)
            slide(g, &scan);
        char *room = buf_reserve(window, READ_SIZE);
        ssize_t n = room ? read(fd, room, READ_SIZE) : 0;
        if (job_expired()) {
            g->job->cut = "time";
        } else if (!room) {
            job_skip(g->job, path, "It has a line that is too long");
            return;
        } else if (n < 0) {
            walk_skip_errno(g->job, path);
            return;
        } else if (memchr(room, '\0', (size_t)n)) {
            g->binaries += first;
            if (!first)
                job_skip(g->job, path, "It turns into binary data");
            return;
        } else {
            g->searched += first;
            buf_commit(window, (size_t)n);
            const char *newline = memrchr(room, '\n', (size_t)n);
            bool last = (size_t)n < full_read;
            if (last || newline)
                search_lines(g, &scan, last ? window->len : (size_t)(newline + 1 - window->data));
            scan.finished |= last;
        }
    }
}

static int visit(void *context, const struct walk_entry *entry, struct error *err)
{
    struct grep *g = context;
    bool named = entry->parent == AT_FDCWD; /* by the request, so a failure is the call's */
    if (entry->type != DT_REG)
        return named ? error_set(err, ENODEV, "%s is not a regular file", entry->name) : 0;
    if (!globs_admit(&g->globs, entry->relative))
        return WALK_CONTINUE;
    cleanup(fd_done) int fd = openat(entry->parent, entry->name,
                                     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0)
        search_file(g, fd, entry);
    else if (named)
        return error_sys(err, "%s", entry->name);
    else
        walk_skip_errno(g->job, entry->shown);
    return WALK_CONTINUE;
}

int tool_grep(struct job *job, struct error *err)
{
    cleanup(grep_done) struct grep g = {
        .job = job,
        .context = job_number(job, "context"),
        .files_only = job_flag(job, "files_only"),
        .results = json_array(),
        .window.limit = WINDOW_MAX + PAGE + 2 * READ_SIZE, /* with room for one more read */
    };
    job_set(job, g.files_only ? "files" : "matches", json_incref(g.results));
    if (matcher_make(job_text(job, "pattern"), job_flag(job, "literal"),
                     job_flag(job, "ignore_case"), &g.matcher, err) < 0 ||
        globs_read(json_object_get(job->request, "glob"), &g.globs, err) < 0 ||
        walk_request(job, visit, &g, err) < 0)
        return error_code(err);
    job_set(job, "files_searched", json_integer((json_int_t)g.searched));
    job_set(job, "binary_files", json_integer((json_int_t)g.binaries));
    return 0;
}
