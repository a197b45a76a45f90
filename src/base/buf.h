/* A growing byte buffer with a cap: `cleanup(buf_done) struct buf b = { .limit = NAMED_MAX };`.
 *
 * The first failure sticks and later additions do nothing, so build freely and call buf_check()
 * once. The contents are always followed by a NUL that `len` does not count. */
#pragma once
#include "base/base.h"

struct buf {
    char *data; /* NULL until something is added; see buf_str() */
    size_t len, cap, limit;
    int error; /* 0, EFBIG or ENOMEM */
};

void buf_add(struct buf *b, const void *data, size_t len);
void buf_adds(struct buf *b, const char *text);
void buf_addc(struct buf *b, char c);
void buf_add_decimal(struct buf *b, uint64_t number); /* for paths too hot for printf */
printf_like(2, 3) void buf_addf(struct buf *b, const char *format, ...);

/* Adds, and keeps only the last `max` bytes. */
void buf_add_tail(struct buf *b, const void *data, size_t len, size_t max);

/* Room for `len` more bytes, or NULL. buf_commit() then says how many were written. */
char *buf_reserve(struct buf *b, size_t len);
void buf_commit(struct buf *b, size_t len);

/* Appends all that `fd` yields. -EFBIG past the limit. */
must_check int buf_read_all(struct buf *b, int fd, struct error *err);

must_check int buf_check(const struct buf *b, struct error *err);
const char *buf_str(const struct buf *b); /* never NULL */
void buf_drop(struct buf *b, size_t len); /* from the front */
void buf_truncate(struct buf *b, size_t len);
void buf_clear(struct buf *b); /* keeps the memory, forgets the error */
struct buf buf_take(struct buf *b);
void buf_done(struct buf *b);
