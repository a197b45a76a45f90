/* Unified diffs, as `git apply` and `patch -p1` take them. */
#pragma once
#include "base/buf.h"

/* Appends the diff of one file; nothing if the texts are equal. Failure sticks in `out`. */
void diff_write(struct buf *out, const char *path, const char *old, const char *new);
