/* Telling a program why it gets no connection, as far as its protocol has room for that. `why` is
 * -EACCES for a refusal, -EINVAL for a bad request, and anything else for a failure. */
#pragma once
#include "base/base.h"

/* A whole response, with the reason in its status line too: that is all that many clients show. */
void refuse_http(int fd, const struct error *why);

/* Waits briefly to see what the client speaks. HTTP gets the above, TLS an alert, and the rest a
 * reset. `early` is what has already been read from it. */
void refuse(int fd, const char *early, size_t early_len, const struct error *why);
