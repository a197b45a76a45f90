/* An HTTP/1.1 server with a thread for each connection, so that handlers are straight-line code. */
#pragma once
#include "http/http.h"

#include <stdatomic.h>

struct http_limits {
    unsigned connections;
    int idle_ms;   /* between requests */
    int head_ms;   /* for the whole of a request's head */
    int stall_ms;  /* without a byte of a request's body, or to send a whole response */
    int stream_ms; /* the same for streams, which may be waiting for a person */
    int linger_ms; /* for a client to finish sending what will not be read */
};

extern const struct http_limits http_default_limits;

/* Must last as long as any of its connections. */
struct http_server {
    void (*handle)(struct http_request *request, void *context);
    void *context;
    struct http_limits limits;
    atomic_uint connections, requests; /* now open; now being handled */
};

#define HTTP_STOP_FDS_MAX 8

/* Accepts connections on `listen_fd` until one of `stop_fds` is readable or hung up, and returns
 * its index. A stop descriptor of -1 is ignored. Connections already open live on. */
must_check int http_server_run(struct http_server *server, int listen_fd, const int *stop_fds,
                               size_t stop_count, struct error *err);

/* Waits until no request is being handled, or the deadline. */
void http_server_settle(struct http_server *server, int64_t deadline);

/* Serves one connected, blocking socket to its end on this thread, and closes it. */
void http_serve_connection(struct http_server *server, int fd);
