#include "toolkit/excerpt.h"

#include "base/text.h"

#include <inttypes.h>

#define LINE_REACH 512 /* how far a cut moves to fall between lines */

struct excerpt excerpt_of(size_t size)
{
    return (struct excerpt){ .head.limit = size, .tail.limit = size, .half = size / 2 };
}

void excerpt_add(struct excerpt *e, const char *data, size_t len)
{
    e->total += len;
    buf_add(&e->head, data, MIN(len, e->head.limit - e->head.len));
    size_t kept = MIN(len, e->half);
    if (e->tail.len + kept > e->tail.limit)
        buf_drop(&e->tail, e->tail.len + kept - e->half);
    buf_add(&e->tail, data + len - kept, kept);
}

void excerpt_adds(struct excerpt *e, const char *text)
{
    excerpt_add(e, text, strlen(text));
}

void excerpt_write(const struct excerpt *e, struct buf *out)
{
    if (e->head.error || e->tail.error) {
        out->error = ENOMEM;
        return;
    }
    const char *head = buf_str(&e->head);
    if (e->total == e->head.len) {
        utf8_add_lossy(out, head, e->head.len);
        return;
    }
    size_t reach = MIN(LINE_REACH, e->half / 2);
    const char *line_end = memrchr(head + e->half - reach, '\n', reach);
    size_t head_len =
        line_end ? (size_t)(line_end + 1 - head) : e->half - utf8_unfinished(head, e->half);

    const char *end = e->tail.data + e->tail.len, *tail = end - e->half;
    const char *newline = memchr(tail, '\n', reach);
    for (int i = 0; i < 3 && (*tail & 0xc0) == 0x80; i++)
        tail++;
    tail = newline ? newline + 1 : tail;

    utf8_add_lossy(out, head, head_len);
    buf_addf(out, "%s[%" PRIu64 " bytes left out]\n", line_end ? "" : "\n",
             e->total - head_len - (size_t)(end - tail));
    utf8_add_lossy(out, tail, (size_t)(end - tail));
}

void excerpt_done(struct excerpt *e)
{
    buf_done(&e->head);
    buf_done(&e->tail);
}
