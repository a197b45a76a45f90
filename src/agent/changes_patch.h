/* One file's part of a patch for `git apply`, whatever its bytes. */
#pragma once
#include "base/buf.h"

struct patch_side {
    uint32_t mode; /* as in struct diff_side */
    const struct buf *content;
};

/* Appends UTF-8, and returns whether that took git's binary form. Failure sticks in `out`. */
bool patch_write(struct buf *out, const char *path, struct patch_side old, struct patch_side new);
