/* Listening sockets. An address is "HOST:PORT", with an IPv6 host in brackets. */
#pragma once
#include "base/base.h"

#define LISTEN_ADDRESS_SIZE 272

/* Checks the form alone. -EINVAL says what is wrong with it. */
must_check int listen_address_check(const char *address, struct error *err);

/* A blocking connection to such a socket. Looking a name up may take longer than the deadline. */
must_check int listen_dial(const char *address, int64_t deadline, struct error *err);

/* Returns a socket for http_server_run(), and the numeric address that it has: port 0 picks a free
 * port. */
must_check int listen_open(const char *address, char ret_bound[static LISTEN_ADDRESS_SIZE],
                           struct error *err);
