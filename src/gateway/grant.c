#include "gateway/grant.h"

#include "base/text.h"
#include "gateway/tether.h"
#include "sandbox/access.h"

struct grants {
    struct engine *engine;
    struct net *net;
    struct budgets *budgets;
    const struct service *all;
    struct gateway_route route;
    struct sandbox_observer observer;
};

static bool is_granted(const struct service *service, const char *tenant, const json_t *stored)
{
    return service_is_for(service, tenant) &&
           (stored ? json_has_text(stored, service->name) : service->by_default);
}

int grants_check(const struct service *all, const char *tenant, const json_t *given,
                 struct error *err)
{
    if (!json_is_array(given) || json_array_size(given) > SERVICES_MAX)
        return error_set(err, EINVAL, "services must be an array of at most %d names",
                         SERVICES_MAX);
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *item = json_array_get(given, i);
        const char *name = json_string_value(item);
        if (!name || strlen(name) != json_string_length(item))
            return error_set(err, EINVAL, "services[%zu] must be a name", i);
        if (!service_find(all, tenant, name))
            return error_set(err, EINVAL, "there is no service \"%.64s\" for this tenant", name);
    }
    return 0;
}

json_t *grants_list(const struct service *all, const char *tenant, const json_t *stored)
{
    cleanup(json_done) json_t *names = json_array();
    for (const struct service *service = all; service; service = service->next)
        if (is_granted(service, tenant, stored) &&
            json_array_append_new(names, json_string(service->name)) < 0)
            return NULL;
    return take_ptr(&names);
}

static void add_env(void *context, struct sandbox *sandbox, json_t *env)
{
    const struct grants *grants = context;
    cleanup(json_done) json_t *stored = sandbox_access(sandbox, GRANTS_MEMBER);
    for (const struct service *service = grants->all; service; service = service->next) {
        if (!is_granted(service, sandbox_tenant(sandbox), stored))
            continue;
        json_object_update(env, service->env);
        if (service->kind->add_env)
            service->kind->add_env(service, env);
    }
}

/* A sandbox that has gone must not pass for one with the defaults. */
static bool caller_has(const struct grants *grants, const struct caller *caller,
                       const struct service *service)
{
    cleanup(json_done) json_t *access = sandbox_access_by_id(grants->engine, caller->sandbox, NULL);
    return access && is_granted(service, caller->tenant, json_object_get(access, GRANTS_MEMBER));
}

static struct service_call call_of(const struct grants *grants, const struct service *service,
                                   const struct caller *caller, struct http_request *request)
{
    return (struct service_call){
        .service = service,
        .engine = grants->engine,
        .budgets = grants->budgets,
        .caller = caller,
        .request = request,
        .upstream.net = grants->net,
    };
}

static bool keeps_grant(const struct tether *tether, const json_t *access)
{
    return is_granted(tether->context, tether->caller->tenant,
                      json_object_get(access, GRANTS_MEMBER));
}

static void serve_while_granted(struct service_call *call, const char *path)
{
    cleanup(tether_done) struct tether tether = { call->caller, call->request, keeps_grant,
                                                  call->service };
    if (tether_tie(&tether))
        service_serve(call, path);
}

static void serve(void *context, const struct caller *caller, struct http_request *request,
                  const char *rest)
{
    const struct grants *grants = context;
    const char *path = strchrnul(++rest, '/');
    char name[SERVICE_NAME_SIZE + 1];
    text_format(name, sizeof(name), "%.*s", (int)(path - rest), rest);
    struct service_call call =
        call_of(grants, service_find(grants->all, caller->tenant, name), caller, request);
    if (call.service && caller_has(grants, caller, call.service))
        serve_while_granted(&call, path);
    else
        service_refuse(&call, 403, "this sandbox has not been granted a service \"%s\"", name);
}

static bool covers(const struct service *service, const struct service_place *place)
{
    if (!place->host)
        return true;
    const char *rest = place->path ? text_after(place->path, service->base) : "";
    return streq(service->host, place->host) && service->port == place->port && rest &&
           (!*rest || *rest == '/');
}

const struct service *grants_find_by_name(const struct grants *grants, const char *tenant,
                                          const json_t *stored, struct service_place place)
{
    const struct service *best = NULL;
    for (const struct service *service = grants->all; service; service = service->next)
        if (service->base && covers(service, &place) && is_granted(service, tenant, stored) &&
            (!best || strlen(service->base) > strlen(best->base)))
            best = service;
    return best;
}

void grants_serve_by_name(const struct grants *grants, const struct service *service,
                          const struct caller *caller, struct http_request *request)
{
    struct service_call call = call_of(grants, service, caller, request);
    call.by_name = true;
    serve_while_granted(&call, request->path + strlen(service->base));
}

const struct grants *grants_start(struct engine *engine, struct net *net, struct budgets *budgets,
                                  struct gateway *gateway, const struct service *all)
{
    static struct grants grants;
    grants = (struct grants){ engine,
                              net,
                              budgets,
                              all,
                              .route = { SERVICE_PREFIX, &grants, serve },
                              .observer = { &grants, .add_env = add_env } };
    gateway_add_route(gateway, &grants.route);
    if (all)
        engine_observe(engine, &grants.observer);
    return &grants;
}
