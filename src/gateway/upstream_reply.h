/* An upstream's reply on its way to the client: see upstream.h for what is done to it. */
#pragma once
#include "gateway/swap.h"
#include "gateway/upstream.h"

#define REPLY_HEADERS_MAX 256

struct reply {
    const struct upstream *upstream;
    struct http_request *request; /* optional */
    bool to_head;                 /* it answers a HEAD */
    int status;                   /* 0 until the head is whole */

    struct buf head; /* the status line, then the headers' lines, each ending in a NUL */
    struct buf remote, local, pending, out;
    struct swap swaps[SWAPS_MAX + 1]; /* the link, then the secrets */
    const struct swap *body_swaps;    /* among those */
    uint64_t withheld;                /* the length that the answer to a HEAD declares */
};

must_check int reply_init(struct reply *reply, const struct upstream *upstream,
                          struct http_request *request, struct error *err);
must_check int reply_add_line(struct reply *reply, const char *line, size_t len, struct error *err);
must_check int reply_add_body(struct reply *reply, const char *data, size_t len, struct error *err);
must_check int reply_end(struct reply *reply, struct error *err);
void reply_done(struct reply *reply);

static inline bool upstream_decompresses(const struct upstream *upstream)
{
    return upstream->decompress || upstream->secrets || upstream->relink_body;
}

/* `names` ends in NULL. */
bool header_name_among(const char *name, const char *const *names);

/* Whether a header is about one connection, given that one's Connection header or NULL. */
bool header_is_hop_by_hop(const char *name, const char *connection);
