#include "gateway/gateway.h"

#include "base/text.h"

struct gateway {
    struct gateway_route *routes;
};

static void serve(void *context, const struct caller *caller, struct http_request *request)
{
    const struct gateway *gateway = context;
    for (const struct gateway_route *route = gateway->routes; route; route = route->next) {
        const char *rest = text_after(request->path, route->prefix);
        if (rest) {
            route->serve(route->context, caller, request, rest - 1);
            return;
        }
    }
    http_respond_error(request, 404, "not_found", "nothing is served here");
}

int gateway_start(struct net_hooks *hooks, struct gateway **ret, struct error *err)
{
    struct gateway *gateway = calloc(1, sizeof(*gateway));
    if (!gateway)
        return error_memory(err);
    hooks->context = *ret = gateway;
    hooks->serve = serve;
    return 0;
}

void gateway_add_route(struct gateway *gateway, struct gateway_route *route)
{
    route->next = gateway->routes;
    gateway->routes = route;
}
