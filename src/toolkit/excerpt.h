/* The head and the tail of a stream of any length, in bounded memory. */
#pragma once
#include "base/buf.h"

struct excerpt {
    struct buf head, tail;
    size_t half; /* the most that is shown of each */
    uint64_t total;
};

/* A stream of up to `size` bytes is kept whole. */
struct excerpt excerpt_of(size_t size);

void excerpt_add(struct excerpt *excerpt, const char *data, size_t len);
void excerpt_adds(struct excerpt *excerpt, const char *text);

/* Appends it as UTF-8, with a line that says how much is missing. A failure sticks in `out`. */
void excerpt_write(const struct excerpt *excerpt, struct buf *out);

void excerpt_done(struct excerpt *excerpt);
