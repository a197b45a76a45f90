/* Where a bucket is, and the keys to it: from its URL and the AWS_ variables, and from nothing
 * else. No file of AWS's is read, and no metadata service is asked. */
#pragma once
#include "base/buf.h"

#define S3_PREFIX_MAX 512

struct s3_place {
    char bucket[64], region[64];
    bool tls;
    char host[336]; /* with its port, if it has one */
    char path[320]; /* of the bucket, not encoded; empty if the host stands for it */
    char prefix[S3_PREFIX_MAX + 2]; /* of every key: empty, or with a final slash */
    char key_id[256], secret[256];
    char token[8 * KIB + 1]; /* may be empty */
    struct buf authorities;  /* in PEM; empty for the system's */
};

/* `url` is s3://BUCKET or s3://BUCKET/PREFIX. -EINVAL says what to change, and shows no secret. */
must_check int s3_place_read(const char *url, struct s3_place *ret, struct error *err);
void s3_place_done(struct s3_place *place);
