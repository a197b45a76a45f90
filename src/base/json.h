/* What jansson lacks. */
#pragma once
#include "base/buf.h"

#include <jansson.h>

static inline void json_done(json_t **value)
{
    json_decref(take_ptr(value));
}

/* A string of any bytes, with U+FFFD for those that are not UTF-8. NULL if memory ran out. */
json_t *json_lossy(const char *text, size_t len);

/* Both give null for nothing: a time of 0, an empty text. */
json_t *json_timestamp(int64_t wall_ms);
json_t *json_optional(const char *text);

/* The string at `key`, or "" if there is none. */
const char *json_text(const json_t *object, const char *key);

/* Likewise 0 if there is no integer, false for all but true, and NULL for a null. */
json_int_t json_int(const json_t *object, const char *key);
bool json_flag(const json_t *object, const char *key);
json_t *json_given(const json_t *object, const char *key);

/* A string with no NUL in it, so that C sees all of it. */
bool json_is_text(const json_t *value);

/* False if it is an array or an object, and holds anything else. */
bool json_all_strings(const json_t *value);

/* Whether `array` has that string. */
bool json_has_text(const json_t *array, const char *text);

/* Whether anything lies more than `depth` arrays and objects down. */
bool json_deeper_than(const json_t *value, int depth);

/* Appends `value` compactly; `flags` are jansson's. A NULL value, which is what a failed
 * json_pack() gives, fails the buffer. */
void json_write(struct buf *out, const json_t *value, size_t flags);

/* Parsed, a value takes up to 300 bytes however short it was, so a limit on the text is not enough.
 */
#define JSON_VALUES_MAX 1000000

/* How many values are inside the outermost, without parsing. An empty array or object counts twice.
 */
size_t json_count_values(const char *text, size_t len);
bool json_is_crowded(const char *text, size_t len); /* past JSON_VALUES_MAX */

/* With jansson's `flags`. NULL if the text is not JSON, or is crowded. */
json_t *json_try(const struct buf *text, size_t flags);

/* Any JSON value, NULs in strings included. -EINVAL says where the text went wrong, or that it is
 * past JSON_VALUES_MAX. */
must_check int json_parse(const char *text, size_t len, json_t **ret, struct error *err);

/* An array of strings as a list that ends in NULL. The strings are borrowed; free() the list. NULL
 * if memory ran out. */
const char **json_texts(const json_t *array);
