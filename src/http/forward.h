/* Passes a request on to an HTTP/1.x server that is not trusted, and its reply back. Both bodies
 * stream at once, and an upgrade becomes a relay. Each message is framed afresh: headers about one
 * hop, and trailers, are dropped. */
#pragma once
#include "http/http.h"
#include "http/relay.h"

/* Returns the value to send in place of the header's, valid until the next call, or NULL to drop
 * the header. */
typedef const char *forward_editor(void *context, const char *name, const char *value);

struct forward {
    int fd;      /* a connected stream socket, borrowed */
    bool kept;   /* an earlier http_forward() has returned 1 for it */
    int idle_ms; /* without a byte either way */

    /* The rest is optional. To add to the reply, use http_add_header(). */
    bool once;         /* -ESTALE only if nothing was sent, even of a GET */
    bool verbatim;     /* the reply gets nothing of http_add_header()'s */
    const char *path;  /* in place of the request's */
    char *ret_tail;    /* the last two bytes of the reply's body that were passed on */
    const char *lines; /* added to the request; each ends in CRLF */
    forward_editor *edit_request, *edit_reply;
    bool (*count)(void *context, enum relay_way way, size_t len); /* as in `struct relay` */
    void *context;
};

/* Sends the target as a path, whatever its form was. Returns 1 if `fd` can carry another request,
 * and 0 if not. After a failure the caller responds, unless http_responded(). Beyond the client's
 * errors of http.h:
 *   -ESTALE      a kept connection was dead, and the request can be tried on a new one
 *   -ECONNRESET  the server hung up
 *   -EPROTO      its reply is not HTTP, or has a head over the limits
 *   -ETIMEDOUT   both fell silent
 *   -ECANCELED   count() said so */
must_check int http_forward(struct http_request *request, const struct forward *forward,
                            struct error *err);

/* Whether the request asks to change to another protocol. */
bool http_wants_upgrade(const struct http_request *request);

/* Responds with `head`, which is a whole 101, and relays between the client and `relay->far`, to
 * the end. Fills in `relay->near`. */
must_check int http_splice(struct http_request *request, const struct buf *head,
                           struct relay *relay, struct error *err);
