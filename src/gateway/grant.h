/* Which services a sandbox has: its access member GRANTS_MEMBER, an array of names. Without one it
 * has those that are granted by default. The tenant's right is checked again at every use. */
#pragma once
#include "gateway/gateway.h"
#include "gateway/service.h"

#define GRANTS_MEMBER "services"

struct grants;

/* Serves the services to sandboxes, and gives them their variables. Before engine_start(). */
const struct grants *grants_start(struct engine *engine, struct net *net, struct budgets *budgets,
                                  struct gateway *gateway, const struct service *all);

/* -EINVAL unless `given` is an array of names that the tenant may use. */
must_check int grants_check(const struct service *all, const char *tenant, const json_t *given,
                            struct error *err);

/* The names in force, as a new array. `stored` may be NULL. */
json_t *grants_list(const struct service *all, const char *tenant, const json_t *stored);

/* A NULL `host` or `path` stands for any. */
struct service_place {
    const char *host;
    uint16_t port;
    const char *path;
};

/* Of the services in force that have `intercept`, the one whose upstream URL is the longest to hold
 * `place`, and then the first. NULL if there is none. */
const struct service *grants_find_by_name(const struct grants *grants, const char *tenant,
                                          const json_t *stored, struct service_place place);

/* For a request to the place at which `service` was found. */
void grants_serve_by_name(const struct grants *grants, const struct service *service,
                          const struct caller *caller, struct http_request *request);
