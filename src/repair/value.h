/* The values that checks and runners exchange.
 *
 * Value text is JSON, plus integers of any size, NaN, Infinity, -Infinity and undefined. In memory
 * those are strings with a mark in front, so only the functions here may read, write or compare. */
#pragma once
#include "base/json.h"

#define VALUE_TEXT_MAX MIB /* of one result */

/* -EINVAL with the reason, and the line within `text` in `ret_line`, which may be NULL. */
must_check int value_parse(const char *text, size_t len, json_t **ret, size_t *ret_line,
                           struct error *err);
void value_write(struct buf *out, const json_t *value);

/* 1.0 equals 1, true does not, and NaN equals NaN. Numbers may differ by `tolerance`. */
bool value_equal(const json_t *expected, const json_t *actual, double tolerance);
