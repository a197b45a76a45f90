/* Typed fields of a request's JSON object. An absent or null field leaves `ret` as it was. A wrong
 * type, or a NUL where a C string is wanted, is -EINVAL and names the field. Text is borrowed from
 * the object. */
#pragma once
#include "base/json.h"

#define SECONDS_MAX (UINT64_C(10) * 365 * 24 * 60 * 60) /* for any length of life */

must_check int field_bool(const json_t *object, const char *name, bool *ret, struct error *err);
must_check int field_text(const json_t *object, const char *name, const char **ret,
                          struct error *err);

/* A string that may hold NULs. */
must_check int field_bytes(const json_t *object, const char *name, const void **ret,
                           size_t *ret_len, struct error *err);

/* A number from 0 to `max`. A fraction, as JavaScript's arithmetic leaves, is rounded up. */
must_check int field_count(const json_t *object, const char *name, uint64_t max, uint64_t *ret,
                           struct error *err);

/* Each gives a list that ends in NULL, to be released with one free(): of an array of strings, and
 * of "NAME=value" for an object of strings. */
must_check int field_text_list(const json_t *object, const char *name, const char ***ret,
                               struct error *err);
must_check int field_environment(const json_t *object, const char *name, const char ***ret,
                                 struct error *err);

/* An object of strings, in which no key is empty or has a '='. */
must_check int field_strings(const json_t *object, const char *name, const json_t **ret,
                             struct error *err);
