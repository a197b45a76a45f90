/* The objects under one prefix of an S3 bucket. Safe from any thread. Calls fail with:
 *   -ECOMM   the bucket is out of reach. That takes a few seconds to find out, and from then on
 *            calls fail at once until it answers again
 *   -EACCES  the settings are wrong; the message says what to change */
#pragma once
#include "base/buf.h"

struct s3;

/* See place.h. Connects to nothing yet, and starts no thread. */
must_check int s3_open(const char *url, struct s3 **ret, struct error *err);
void s3_close(struct s3 **pointer);

must_check int s3_put(struct s3 *s3, const char *key, const struct buf *body, struct error *err);

/* Replaces `ret` by exactly those bytes; `len` is not 0. -ENOENT if there are none such. */
must_check int s3_get(struct s3 *s3, const char *key, uint64_t offset, size_t len, struct buf *ret,
                      struct error *err);

/* Succeeds if there was none. */
must_check int s3_delete(struct s3 *s3, const char *key, struct error *err);

/* Of the whole process. Each try is a request; probes are not counted. */
struct s3_counts {
    int64_t requests, failures, sent, received;
};

struct s3_counts s3_counts(void);
