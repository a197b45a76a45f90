/* write and edit. */
#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/draft.h"
#include "guest/tools/mismatch.h"
#include "guest/tools/tools.h"

#include <sys/file.h>

#define EDIT_MAX (64 * MIB) /* of a file, before and after */

/* Writes and edits take turns, so that none comes between another's reading and its replacing. One
 * lock serves all files: a file's own would be lost with each replacement, and missing before the
 * first. Returns a descriptor that holds it. */
static int take_turn(struct error *err)
{
    cleanup(fd_done) int fd = open("/", O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return take_fd(&fd);
    return errno == EINTR ? job_timeout(err) : error_sys(err, "wait for other edits");
}

static struct span span_of(const struct job *job, const char *name)
{
    return (struct span){ job_text(job, name), job_text_len(job, name) };
}

static int replace_file(struct job *job, const char *path, struct span content, struct error *err)
{
    cleanup(draft_done) struct draft draft = { .fd = -1 };
    if (draft_open(path, job_mode(job), &draft, err) < 0)
        return error_code(err);
    if (fd_write_all(draft.fd, content.data, content.len, err) < 0)
        return error_wrap(err, "%s", path);
    job_set(job, "size", json_integer((json_int_t)content.len));
    return draft_commit(&draft, err);
}

int tool_write(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    if (job_path(job, "path", path, err) < 0)
        return error_code(err);
    struct span content = span_of(job, "content");
    cleanup(buf_done) struct buf decoded = { .limit = content.len };
    if (streq(job_text(job, "encoding"), "base64")) {
        if (base64_decode(&decoded, content.data, content.len, err) < 0)
            return error_wrap(err, "content");
        content = (struct span){ decoded.data, decoded.len };
    }

    cleanup(fd_done) int turn = take_turn(err);
    if (turn < 0)
        return turn;
    struct stat st;
    bool exists = stat(path, &st) == 0;
    if (exists && !S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return error_set(err, ENODEV, "%s is not a regular file", path);
    job_set(job, "created", json_boolean(!exists));
    return replace_file(job, path, content, err);
}

static int load(const char *path, struct buf *out, struct error *err)
{
    struct stat st;
    cleanup(fd_done) int fd = job_open(path, &st, err);
    if (fd < 0)
        return fd;
    if ((uint64_t)st.st_size > out->limit)
        return error_set(err, EFBIG, "%s is over the limit of %zu bytes", path, out->limit);
    return buf_read_all(out, fd, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

static int substitute(struct job *job, struct span file, struct buf *out, struct error *err)
{
    struct span old = span_of(job, "old_text"), new = span_of(job, "new_text");
    const char *at = span_find(file, file.data, old), *rest = file.data;
    if (!at)
        return mismatch_missing(file, old, new, err);
    /* From the next byte: matches that overlap are no less ambiguous. */
    if (!job_flag(job, "replace_all") && span_find(file, at + 1, old))
        return mismatch_ambiguous(file, old, err);

    json_int_t line = 1 + (json_int_t)count_newlines(file.data, (size_t)(at - file.data));
    json_int_t count = 0;
    for (; at && !out->error; count++, rest = at + old.len, at = span_find(file, rest, old)) {
        buf_add(out, rest, (size_t)(at - rest));
        buf_add(out, new.data, new.len);
    }
    buf_add(out, rest, file.len - (size_t)(rest - file.data));
    job_set(job, "replacements", json_integer(count));
    job_set(job, "line", json_integer(line));
    return buf_check(out, err) < 0 ? error_wrap(err, "the edited file") : 0;
}

int tool_edit(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    if (job_path(job, "path", path, err) < 0)
        return error_code(err);
    if (job_text_len(job, "old_text") == 0)
        return error_set(err, EINVAL, "old_text must not be empty: use write for a whole file");
    cleanup(fd_done) int turn = take_turn(err);
    cleanup(buf_done) struct buf before = { .limit = EDIT_MAX };
    cleanup(buf_done) struct buf after = { .limit = EDIT_MAX };
    if (turn < 0 || load(path, &before, err) < 0)
        return error_code(err);
    if (substitute(job, (struct span){ buf_str(&before), before.len }, &after, err) < 0)
        return error_wrap(err, "%s", path);
    return replace_file(job, path, (struct span){ after.data, after.len }, err);
}
