#pragma once
#include "base/json.h"

/* Appends `text` with each %XX decoded once; '+' stays '+'. -EINVAL for a broken escape or NUL. */
must_check int url_decode(struct buf *out, const char *text, size_t len, struct error *err);

/* Appends the decoded value of the first parameter `name` in `query`, where '+' is a space.
 * Returns 1, or 0 if there is none. */
must_check int url_query_get(const char *query, const char *name, struct buf *out,
                             struct error *err);

/* All of `query`, as an object of strings. -EINVAL if a name is repeated, or for bad UTF-8. */
must_check int url_query_parse(const char *query, json_t **ret, struct error *err);
