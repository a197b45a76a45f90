/* Where a server is, and the key to it. Plain data: copy it, and share it between threads. */
#pragma once
#include "base/base.h"

#define API_KEY_SIZE 1024

struct endpoint {
    bool tls;
    char host[256]; /* without the brackets of an IPv6 address */
    char port[6];
    char authority[264]; /* as written: "host:8787" */
    char prefix[1024];   /* the URL's path, less any final slash */
    char key[API_KEY_SIZE];
};

/* Takes http[s]://HOST[:PORT][/PATH]. -EINVAL for another URL, or a key unfit for a header. */
must_check int endpoint_parse(const char *url, const char *key, struct endpoint *ret,
                              struct error *err);

/* Whether it is on this machine, by its spelling alone. */
bool endpoint_is_loopback(const struct endpoint *endpoint);

/* Returns a blocking socket, with TLS not begun. */
must_check int endpoint_dial(const struct endpoint *endpoint, struct error *err);

/* How long one read or write on such a socket may wait; 0 is for ever. */
void socket_set_patience(int fd, int seconds);
