/* Finding a destination and connecting to it. Nothing here decides what is allowed. Every failure
 * is -EHOSTUNREACH unless said otherwise. */
#pragma once
#include "net/settings.h"

#define HTTP_PORT 80
#define ADDRESSES_MAX 32
#define DIAL_TIMEOUT_MS 30000

struct addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
};

/* The host's resolver's, best first; or the one that `to` has. -ENOENT if there is no such name. */
must_check int dial_resolve(const struct destination *to, struct addresses *ret, struct error *err);

/* A blocking socket to whichever of `addresses` answers first, which is put in `to`. */
must_check int dial_direct(struct destination *to, const struct addresses *addresses,
                           struct error *err);

/* The operator's proxy for `to`, or NULL. */
const struct upstream_proxy *dial_proxy_for(const struct net_settings *settings,
                                            const struct destination *to);

/* A blocking socket to the proxy itself; and one on which it has opened a tunnel to `to`. */
must_check int dial_proxy(const struct upstream_proxy *proxy, struct error *err);
must_check int dial_tunnel(const struct upstream_proxy *proxy, const struct destination *to,
                           struct error *err);
