/* One signed request, tried once. For client.c. */
#pragma once
#include "s3/place.h"

#include <curl/curl.h>

struct s3_request {
    const char *method, *key;
    const struct buf *body; /* for a PUT */
    uint64_t offset, len;   /* for a GET, whose bytes replace those in `into` */
    struct buf *into;
    int limit_ms;

    /* Optional. Asked now and then while nothing moves; false gives the request up. */
    bool (*is_worth_waiting)(void *context, int64_t silent_ms);
    void *context;
};

/* `easy` keeps its connection for the next. Fails with:
 *   -EAGAIN     the connection failed, or the server asks for another try
 *   -ETIMEDOUT  it took too long, or was given up
 *   -ENOENT     there is no such key, or it lacks those bytes
 *   -EACCES     the settings are wrong; the message says which */
must_check int s3_exchange(CURL *easy, const struct s3_place *place,
                           const struct s3_request *request, struct error *err);
