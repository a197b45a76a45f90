#include "base/base64.h"
#include "base/text.h"
#include "guest/tools/tools.h"

#define SNIFF_LEN (8 * KIB)    /* a NUL this near the start makes a file binary */
#define COUNTED_MAX (64 * MIB) /* the largest file whose lines are counted */

struct reader {
    const char *path;
    int fd;
    bool text;
    uint64_t at; /* the offset of the next byte */
    char block[64 * KIB];
};

static int refuse_binary(const struct reader *r, struct error *err)
{
    return error_set(err, EILSEQ, "%s is a binary file: set encoding to base64 to read it",
                     r->path);
}

/* The bytes at `r->at`, which stays where it is. */
static ssize_t peek(struct reader *r, size_t len, struct error *err)
{
    ssize_t n = pread(r->fd, r->block, MIN(len, sizeof(r->block)), (off_t)r->at);
    if (job_expired())
        return job_timeout(err);
    return n < 0 ? error_sys(err, "read %s", r->path) : n;
}

/* The length of the first `*lines` lines, or of all. Takes those that end there off `*lines`. */
static size_t take_lines(const char *text, size_t len, uint64_t *lines)
{
    const char *at = text, *end = text + len;
    for (; *lines > 0; at++, (*lines)--)
        if (!(at = memchr(at, '\n', (size_t)(end - at))))
            return len;
    return (size_t)(at - text);
}

/* Moves past `lines` lines, or to the end. Returns how many there were. */
static int64_t skip_lines(struct reader *r, uint64_t lines, struct error *err)
{
    uint64_t left = lines;
    bool unended = false;
    for (ssize_t n; left > 0 && (n = peek(r, SIZE_MAX, err)) != 0;) {
        if (n < 0)
            return n;
        size_t len = take_lines(r->block, (size_t)n, &left);
        unended = r->block[len - 1] != '\n';
        r->at += len;
    }
    return (int64_t)(lines - left + unended);
}

/* Collects `lines` lines, or as much as `content` holds. */
static int collect(struct reader *r, uint64_t lines, struct buf *content, struct error *err)
{
    while (lines > 0 && content->len < content->limit) {
        ssize_t n = peek(r, content->limit - content->len, err);
        if (n <= 0)
            return (int)n;
        size_t len = take_lines(r->block, (size_t)n, &lines);
        buf_add(content, r->block, len);
        r->at += len;
        if (buf_check(content, err) < 0)
            return error_code(err);
    }
    return 0;
}

/* How much of the text to send: whole lines if possible, and else whole characters. */
static size_t fitting_text(const struct buf *content, size_t max)
{
    const char *text = buf_str(content);
    size_t len = MIN(content->len, max);
    while (json_cost(text, len - utf8_unfinished(text, len)) > RESULT_BYTES_MAX)
        len -= len / 4;
    if (len == content->len)
        return len;
    const char *newline = memrchr(text, '\n', len);
    return newline ? (size_t)(newline + 1 - text) : len - utf8_unfinished(text, len);
}

static void reply_text(struct job *job, const char *text, size_t len)
{
    uint64_t first = job_number(job, "start_line");
    size_t lines = count_newlines(text, len) + (len > 0 && text[len - 1] != '\n');
    job_set(job, "content", json_lossy(text, len));
    job_set(job, "lossy", json_boolean(!utf8_valid(text, len)));
    job_set(job, "start_line", json_integer((json_int_t)first));
    job_set(job, "end_line", json_integer((json_int_t)first + (json_int_t)lines - 1));
}

static void reply_base64(struct job *job, const char *data, size_t len)
{
    cleanup(buf_done) struct buf text = { .limit = RESULT_BYTES_MAX };
    base64_encode(&text, data, len);
    job_set(job, "content", text.error ? NULL : json_stringn_nocheck(buf_str(&text), text.len));
}

static int read_range(struct job *job, struct reader *r, struct error *err)
{
    uint64_t first = job_number(job, "start_line"), last = job_number(job, "end_line");
    size_t max = job_number(job, "max_bytes");
    if (last && last < first)
        return error_set(err, EINVAL, "end_line must not be less than start_line");
    r->at = job_number(job, "offset");
    cleanup(buf_done) struct buf content = { .limit = max + 1 }; /* one more tells of a cut */
    if (skip_lines(r, first - 1, err) < 0 ||
        collect(r, last ? last - first + 1 : UINT64_MAX, &content, err) < 0)
        return error_code(err);

    size_t len = r->text ? fitting_text(&content, max) : MIN(content.len, max);
    if (r->text && memchr(buf_str(&content), '\0', len))
        return refuse_binary(r, err);
    (r->text ? reply_text : reply_base64)(job, buf_str(&content), len);
    if (len < content.len) {
        uint64_t next = r->at - content.len + len;
        job->cut = "bytes";
        job_set(job, "next_offset", json_integer((json_int_t)next));
    }
    job_report_cut(job);
    return 0;
}

int tool_read(struct job *job, struct error *err)
{
    char path[PATH_MAX];
    struct stat st;
    if (job_path(job, "path", path, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = job_open(path, &st, err);
    if (fd < 0)
        return fd;
    static struct reader r; /* of whose block only what is used gets touched */
    r.path = path;
    r.fd = fd;
    r.text = !streq(job_text(job, "encoding"), "base64");

    ssize_t n = peek(&r, SNIFF_LEN, err);
    if (n < 0)
        return error_code(err);
    bool binary = memchr(r.block, '\0', (size_t)n) != NULL;
    if (binary && r.text)
        return refuse_binary(&r, err);
    job_set(job, "encoding", json_string(job_text(job, "encoding")));
    job_set(job, "size", json_integer(st.st_size));
    job_set(job, "binary", json_boolean(binary));
    if (r.text && (uint64_t)st.st_size <= COUNTED_MAX) {
        int64_t total = skip_lines(&r, UINT64_MAX, err);
        if (total < 0)
            return error_code(err);
        job_set(job, "total_lines", json_integer(total));
    }
    return read_range(job, &r, err);
}
