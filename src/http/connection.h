/* What the files of this layer share. Nothing outside it includes this. */
#pragma once
#include "http/server.h"

#include <llhttp.h>
#include <netinet/in.h>
#include <stdatomic.h>

enum reading {
    READING_HEAD,
    READING_BODY,
    READING_DONE,
    READING_FAILED,
};

enum writing {
    WRITING_NOT_BEGUN,
    WRITING_BODY,
    WRITING_DONE,
    WRITING_FAILED,
};

/* All that starts afresh with each request. */
struct exchange {
    enum reading reading;
    unsigned header_count;
    size_t framing_len; /* bytes parsed since the last byte of body, or the start */
    char *piece;        /* body that is parsed but not yet handed out; lies in `input` */
    size_t piece_len;
    uint64_t body_len, body_limit;
    int body_stall_ms;
    bool continue_owed;
    bool http_1_0;
    bool keep_alive;
    bool taken_over;
    bool keeps;       /* see http_body_keep() */
    size_t kept_read; /* how much of `kept` has been handed out */

    enum writing writing;
    int status;
    atomic_bool answered;
    bool chunked;
    bool bodiless;   /* the answer to HEAD */
    uint64_t unsent; /* of a declared length */
};

struct connection {
    struct http_request request; /* first, for connection_of() */
    struct exchange now;
    const struct http_limits *limits;
    int fd;
    char peer[INET6_ADDRSTRLEN]; /* once it has been asked for */
    llhttp_t parser;
    struct buf input;
    size_t parsed;         /* how much of `input` */
    struct buf head;       /* the target, then names and values in turn, each ending in a NUL */
    struct buf extra;      /* lines from http_add_header() */
    struct buf reply_head; /* until it is sent */
    char *passing;         /* room for a reply that is forwarded, once there has been one */
    struct buf kept;       /* the start of the body */
    _Alignas(max_align_t) char memo[HTTP_MEMO_SIZE];
};

static inline struct connection *connection_of(struct http_request *request)
{
    return (struct connection *)request;
}

/* Waits for the next request of a kept connection. False if none is coming. */
bool request_await(struct connection *c);

/* Reads a head and fills `c->request`. Beyond the errors of http.h: -E2BIG for a head over its
 * limits, and -ENODATA if the client left, or fell silent, without beginning one. */
must_check int request_read_head(struct connection *c, struct error *err);

/* Whether what is left of the body is so little that reading it beats a new connection. */
bool request_drainable(const struct connection *c);

/* Whether any of the body is yet to be handed out. */
bool request_has_more(const struct connection *c);

/* http_body_read() of what has come already, so that 0 need not be the end. */
must_check ssize_t request_read_ready(struct connection *c, const char **ret, struct error *err);
