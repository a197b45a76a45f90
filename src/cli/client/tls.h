/* TLS over a connected socket. OpenSSL is loaded at first use, so plain HTTP never pays for it. */
#pragma once
#include "base/base.h"

#include <sys/types.h>

struct ssl_st;

/* Shakes hands on the blocking socket `fd` (borrowed), and verifies that a trusted certificate
 * names `host`. SSL_CERT_FILE and SSL_CERT_DIR replace the system's authorities. */
must_check int tls_open(int fd, const char *host, struct ssl_st **ret, struct error *err);

/* As read(): 0 at the end. */
must_check ssize_t tls_read(struct ssl_st *tls, void *data, size_t size, struct error *err);
must_check int tls_write(struct ssl_st *tls, const void *data, size_t len, struct error *err);

/* Says that no more will be written. False if a non-blocking socket has no room for that yet. */
must_check bool tls_end_writing(struct ssl_st *tls);

void tls_done(struct ssl_st **tls);
