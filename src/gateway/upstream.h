/* Sends one request upstream, and passes the reply back as it comes. The socket is net_dial()'s,
 * TLS is verified, and no redirect is followed. Connections are kept for the same chooser and
 * origin. Safe from any thread. */
#pragma once
#include "net/net.h"

#define UPSTREAM_URL_MAX (HTTP_HEAD_MAX + 4 * KIB)
#define UPSTREAM_SILENCE_MS (10 * 60 * 1000)

struct upstream_header {
    const char *name;  /* NULL ends a list */
    const char *value; /* NULL only drops the client's */
};

/* Zero, but for the first three, passes the client's request on as it is. All is borrowed. */
struct upstream {
    struct net *net;
    struct chooser chooser;
    const char *url; /* http or https, with the path and query to be sent, byte for byte */

    const char *method;                    /* in place of the client's */
    const struct upstream_header *headers; /* each in place of the client's of that name */
    const char *const *only;               /* the client's headers that pass; ends in NULL */
    const struct buf *body;                /* in place of the client's, which may have been read */

    /* Overwritten with '*' in the reply's headers and body; ends in NULL. To that end a compressed
     * reply is decompressed, and one that cannot be fails. */
    const char *const *secrets;
    bool hide_cookies; /* a session that a secret has opened is as good as the secret */
    bool fresh;        /* a connection of its own, so that policy is asked as it is now */
    bool decompress;   /* even with no secrets */

    /* Links to `remote`, a URL with no final '/', become links to `local`: in Location and its kin,
     * and with `relink_body` in JSON and HTML. */
    const char *remote, *local;
    bool relink_body;

    /* These see the reply before the client does, decompressed if that was asked for, and with its
     * secrets. A failure ends the exchange. `headers` ends with a NULL name. */
    void *context;
    int (*on_head)(void *context, int status, const struct upstream_header *headers,
                   struct error *err);
    int (*on_body)(void *context, const char *data, size_t len, struct error *err);
    /* Comes about once a second while nothing moves. */
    int (*on_idle)(void *context, struct error *err);
    /* The reply is whole, and the client has not been told so yet. */
    void (*on_end)(void *context);
    /* Appends what the client is to get in place of a piece of the body. Comes once more, with
     * NULL, at the end of a whole one. */
    int (*filter)(void *context, const char *data, size_t len, struct buf *out, struct error *err);
};

/* Returns the upstream's status. With a NULL `request` the daemon asks for itself: `method` is then
 * required, and the reply goes only to the callbacks. After a failure, call upstream_fail().
 *   -EACCES        net_dial() refused it
 *   -EHOSTUNREACH  it could not be reached, or its certificate is bad: nothing was sent
 *   -ETIMEDOUT     nothing moved for UPSTREAM_SILENCE_MS
 *   -EPROTO        it broke off, or made no sense
 * Also the client's errors of http.h, and the callbacks'. No message holds a secret. */
must_check int upstream_forward(const struct upstream *upstream, struct http_request *request,
                                struct error *err);

/* Tells the client, unless the reply has begun: then its connection will be cut. */
void upstream_fail(struct http_request *request, const struct error *err);

/* The value of the first header of that name, or NULL. */
const char *upstream_header(const struct upstream_header *headers, const char *name);

/* Ignores case, and takes '_' for '-', as servers that pass headers on in variables do. */
bool header_name_is(const char *name, const char *other);
