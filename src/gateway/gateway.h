/* What sandboxes find at WIRE_LOCAL_URL, whatever their network policy. */
#pragma once
#include "net/net.h"

struct gateway;

struct gateway_route {
    const char *prefix; /* with a '/' at each end, like "/git/" */
    void *context;
    /* `rest` is the path from the prefix's last '/' on, still percent-encoded and unchecked. */
    void (*serve)(void *context, const struct caller *caller, struct http_request *request,
                  const char *rest);

    struct gateway_route *next; /* the gateway's */
};

/* Takes `hooks->serve`, and `hooks->context`, which is the gateway. Before engine_start(). */
must_check int gateway_start(struct net_hooks *hooks, struct gateway **ret, struct error *err);

/* Before engine_start(). `route` is borrowed for the process's life. */
void gateway_add_route(struct gateway *gateway, struct gateway_route *route);
