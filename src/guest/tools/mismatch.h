/* Tells whoever asked for an edit why it could not be made, so that the next try can succeed. */
#pragma once
#include "base/buf.h"

struct span {
    const char *data;
    size_t len;
};

/* `old` is not in `file`. Both always fail: this with -ENODATA. */
must_check int mismatch_missing(struct span file, struct span old, struct span new,
                                struct error *err);

/* `old` is in `file` more than once: -ENOTUNIQ. */
must_check int mismatch_ambiguous(struct span file, struct span old, struct error *err);

/* The first `needle` at or after `from`, or NULL. */
const char *span_find(struct span haystack, const char *from, struct span needle);
