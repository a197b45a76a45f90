/* Parses a server's reply, as it comes. For forward.c. Every failure is -EPROTO. */
#pragma once
#include "http/http.h"

#include <llhttp.h>

struct http_reply {
    llhttp_t parser;
    struct buf head; /* the reason, then names and values in turn, each ending in a NUL */
    unsigned header_count;
    size_t framing_len; /* bytes parsed since the last byte of body, or the start */
    bool has_reason, has_head, has_ended;
    char *piece;
    size_t piece_len;

    /* Once it has its head. */
    int status;
    uint64_t length; /* as declared, or HTTP_LENGTH_UNKNOWN */
    bool keep_alive;
};

/* For a zeroed reply, or one that has been used. It must not move afterwards. */
void http_reply_begin(struct http_reply *reply);
void http_reply_done(struct http_reply *reply);

/* Parses to the end of the head, of the message or of `data`, and returns how much that took. What
 * body it found is `piece`, closed up inside `data`. */
must_check ssize_t http_reply_parse(struct http_reply *reply, char *data, size_t len,
                                    struct error *err);

/* Whether the end of the connection is the proper end of the body. */
bool http_reply_ends_with_close(const struct http_reply *reply);

/* As http_next_header(). */
bool http_reply_next_header(const struct http_reply *reply, struct http_field *field);
