/* The server's own certificate authority, which only its sandboxes trust. It is made on first need,
 * and kept in the daemon's directory, or in a cluster's vault. Safe from any thread, after
 * engine_open(). */
#pragma once
#include "base/base.h"

#include <openssl/ssl.h>

/* Its certificate, as PEM that lasts for ever. */
must_check int authority_certificate(const char **ret, struct error *err);

/* The server's side of a new TLS connection, with a certificate for `host`, a name. */
must_check int authority_new_session(const char *host, SSL **ret, struct error *err);
