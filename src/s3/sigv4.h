/* AWS Signature Version 4, for S3. It knows nothing of how a request is sent. */
#pragma once
#include "base/buf.h"

#define SIGV4_DATE_SIZE sizeof("20130524T000000Z")
#define SIGV4_UNSIGNED "UNSIGNED-PAYLOAD"
#define SIGV4_PAIRS_MAX 64

struct sigv4_keys {
    const char *id, *secret;
    const char *token; /* optional; the caller sends it as x-amz-security-token */
};

struct sigv4_pairs {
    struct sigv4_pair {
        const char *name, *value;
    } at[SIGV4_PAIRS_MAX];
    size_t count;
};

/* Borrows both. False if there is no room. */
must_check bool sigv4_add(struct sigv4_pairs *pairs, const char *name, const char *value);

struct sigv4_request {
    const char *method, *region;
    const char *path, *query; /* as they are sent, and as the two functions below write them */
    /* All that are to be signed, in any order and case, each name once. Among them must be host,
     * x-amz-date and x-amz-content-sha256. */
    const struct sigv4_pairs *headers;
};

/* Both append the canonical form of what is not encoded yet. */
void sigv4_write_path(struct buf *out, const char *path);
void sigv4_write_query(struct buf *out, const struct sigv4_pairs *query);

void sigv4_date(int64_t wall_ms, char ret[static SIGV4_DATE_SIZE]);

/* Appends the value of the Authorization header. */
must_check int sigv4_sign(const struct sigv4_request *request, const struct sigv4_keys *keys,
                          struct buf *out, struct error *err);
