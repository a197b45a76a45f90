#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FIRST_CAP 256

char *buf_reserve(struct buf *b, size_t len)
{
    if (!b->error && (len > b->limit - b->len || len > SIZE_MAX / 4))
        b->error = EFBIG;
    if (b->error)
        return NULL;
    size_t need = b->len + len + 1;
    if (need > b->cap) {
        size_t cap = MAX(need, MIN(MAX(b->cap * 2, FIRST_CAP), b->limit));
        char *data = realloc(b->data, cap);
        if (!data) {
            b->error = ENOMEM;
            return NULL;
        }
        data[b->len] = '\0';
        b->data = data;
        b->cap = cap;
    }
    return b->data + b->len;
}

void buf_commit(struct buf *b, size_t len)
{
    b->len += len;
    b->data[b->len] = '\0';
}

void buf_add(struct buf *b, const void *data, size_t len)
{
    char *room = buf_reserve(b, len);
    if (!room || len == 0)
        return;
    memcpy(room, data, len);
    buf_commit(b, len);
}

void buf_add_tail(struct buf *b, const void *data, size_t len, size_t max)
{
    size_t kept = MIN(len, max);
    if (b->len + kept > max)
        buf_drop(b, b->len + kept - max);
    buf_add(b, (const char *)data + len - kept, kept);
}

void buf_adds(struct buf *b, const char *text)
{
    buf_add(b, text, strlen(text));
}

void buf_addc(struct buf *b, char c)
{
    buf_add(b, &c, 1);
}

void buf_add_decimal(struct buf *b, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);
    do
        digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    buf_add(b, digits + at, sizeof(digits) - at);
}

void buf_addf(struct buf *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    size_t len = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *room = buf_reserve(b, len);
    if (!room)
        return;
    va_start(args, format);
    vsnprintf(room, len + 1, format, args);
    va_end(args);
    buf_commit(b, len);
}

int buf_read_all(struct buf *b, int fd, struct error *err)
{
    for (;;) {
        size_t want = MIN(MAX(b->len, 4 * KIB), b->limit - b->len);
        char *room = buf_reserve(b, want);
        if (!room)
            return buf_check(b, err);
        /* At the limit, one more byte tells "exactly full" from "too long". */
        char extra;
        ssize_t n = want ? read(fd, room, want) : read(fd, &extra, 1);
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return error_sys(err, "read");
        if (n == 0)
            return 0;
        if (want)
            buf_commit(b, (size_t)n);
        else
            b->error = EFBIG;
    }
}

int buf_check(const struct buf *b, struct error *err)
{
    if (b->error == EFBIG)
        return error_set(err, EFBIG, "longer than the limit of %zu bytes", b->limit);
    return b->error ? error_memory(err) : 0;
}

const char *buf_str(const struct buf *b)
{
    return b->data ? b->data : "";
}

void buf_drop(struct buf *b, size_t len)
{
    len = MIN(len, b->len);
    if (len == 0)
        return;
    memmove(b->data, b->data + len, b->len - len + 1);
    b->len -= len;
}

void buf_truncate(struct buf *b, size_t len)
{
    if (len >= b->len)
        return;
    b->len = len;
    b->data[len] = '\0';
}

void buf_clear(struct buf *b)
{
    buf_truncate(b, 0);
    b->error = 0;
}

struct buf buf_take(struct buf *b)
{
    struct buf taken = *b;
    *b = (struct buf){ .limit = taken.limit };
    return taken;
}

void buf_done(struct buf *b)
{
    free(buf_take(b).data);
}
