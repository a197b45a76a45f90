/* Which services a sandbox has: its access member GRANTS_MEMBER, an array of names. Without one it
 * has those that are granted by default. The tenant's right is checked again at every use. */
#pragma once
#include "gateway/gateway.h"
#include "gateway/service.h"

#define GRANTS_MEMBER "services"

/* Serves the services to sandboxes, and gives them their variables. Before engine_start(). */
void grants_start(struct engine *engine, struct net *net, struct budgets *budgets,
                  struct gateway *gateway, const struct service *all);

/* -EINVAL unless `given` is an array of names that the tenant may use. */
must_check int grants_check(const struct service *all, const char *tenant, const json_t *given,
                            struct error *err);

/* The names in force, as a new array. `stored` may be NULL. */
json_t *grants_list(const struct service *all, const char *tenant, const json_t *stored);

/* Whether it is one of those. */
bool grants_include(const struct service *service, const char *tenant, const json_t *stored);
