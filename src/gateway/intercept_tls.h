/* HTTP inside TLS. The HTTP server speaks to sockets, so a second thread decrypts into a pair. */
#pragma once
#include "http/server.h"

#define TLS_HANDSHAKE_MS 20000

/* Serves `fd` (borrowed, and left non-blocking) to its end, with the authority's certificate for
 * `host`. Fails only before the first request: -EPROTO if the client would not shake hands. */
must_check int tls_serve(struct http_server *server, const char *host, int fd, struct error *err);
