/* Replaces strings in a stream, wherever its pieces happen to be cut. */
#pragma once
#include "base/buf.h"

#define SWAPS_MAX 128 /* in a list */

struct swap {
    const char *from; /* not empty; NULL ends a list */
    const char *to;   /* NULL for as many '*' */
};

/* Moves `pending` to `out`, but for an end that may be the start of a match, unless it is the
 * `last`. The match that starts first wins, then the longest, then the one listed first. */
void swap_stream(const struct swap *swaps, struct buf *pending, bool last, struct buf *out);

/* Appends a whole text. */
void swap_text(const struct swap *swaps, const char *text, struct buf *out);
