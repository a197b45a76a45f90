/* A part of an S3 bucket, and the means to reach it. */
#pragma once
#include "base/json.h"
#include "s3/sigv4.h"

#define BUCKET_ENDPOINT_SIZE 512
#define BUCKET_PREFIX_SIZE 512

struct bucket {
    char endpoint[BUCKET_ENDPOINT_SIZE]; /* a URL with no final '/' */
    char name[256], region[64];
    char prefix[BUCKET_PREFIX_SIZE]; /* how its keys start: "" or "a/b/" */
    bool read_only;
    const char *binding;    /* its name in the settings, if it is the operator's choice */
    struct sigv4_keys keys; /* all NULL for a public bucket */
    json_t *holder;         /* optional: the owner of the keys' text */
};

/* Each checks what it is given, and fails with -EINVAL. `region` may be NULL. The second narrows
 * the prefix that the bucket has; the third borrows. */
must_check int bucket_locate(struct bucket *bucket, const char *endpoint, const char *name,
                             const char *region, struct error *err);
must_check int bucket_narrow(struct bucket *bucket, const char *prefix, struct error *err);
must_check int bucket_set_keys(struct bucket *bucket, struct sigv4_keys keys, struct error *err);

/* Whether no server could take `key` for one outside its directory: it has no "." or "..", and no
 * empty name but after a final slash. */
bool bucket_key_is_plain(const char *key);

struct bindings;

/* From the body of a mount request. */
must_check int bucket_from_request(json_t *request, const struct bindings *bindings,
                                   const char *tenant, struct bucket *ret, struct error *err);

/* Whether they differ in their keys at most. */
bool bucket_same(const struct bucket *a, const struct bucket *b);

struct bucket bucket_copy(const struct bucket *bucket);
void bucket_done(struct bucket *bucket);
