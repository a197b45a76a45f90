#pragma once
#include "base/buf.h"

/* Appends `text` with each %XX decoded once; '+' stays '+'. -EINVAL for a broken escape or NUL. */
must_check int url_decode(struct buf *out, const char *text, size_t len, struct error *err);

/* Appends the decoded value of the first parameter `name` in `query`, where '+' is a space.
 * Returns 1, or 0 if there is none. */
must_check int url_query_get(const char *query, const char *name, struct buf *out,
                             struct error *err);
