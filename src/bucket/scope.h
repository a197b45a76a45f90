/* What a mount's driver may ask of its bucket. The driver is not trusted: it parses what the
 * sandbox and the bucket's server send. So its requests are taken apart, checked, and written anew.
 */
#pragma once
#include "bucket/bucket.h"

#define SCOPE_ALIAS "bucket" /* what the driver calls every bucket */
#define SCOPE_TEXT_MAX (16 * KIB)

/* `path` and `query` are as the driver sent them. Appends what is to be sent in their place, in
 * canonical form: "/NAME/KEY", and the query. -EACCES unless it reads or lists within the prefix
 * or, if the bucket is not read-only, writes an object there. */
must_check int scope_target(const struct bucket *bucket, const char *method, const char *path,
                            const char *query, struct buf *ret_path, struct buf *ret_query,
                            struct error *err);

/* The same for the object that x-amz-copy-source names. */
must_check int scope_source(const struct bucket *bucket, const char *source, struct buf *ret,
                            struct error *err);

/* Whether `path` is the directory that the prefix names. */
bool scope_is_top(const struct bucket *bucket, const char *path);

/* Whether a header is passed on as it is. None of those grants anybody anything. */
bool scope_passes_header(const char *name);
