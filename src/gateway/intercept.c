#include "gateway/intercept.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/authority.h"
#include "gateway/header_rules.h"
#include "gateway/intercept_tls.h"
#include "gateway/tether.h"
#include "sandbox/access.h"

#define OPERATION "network.intercept"

static struct {
    struct engine *engine;
    struct net *net;
    const struct grants *grants;
    struct sandbox_observer observer;
} interceptor;

/* One opened connection. Its rule is found anew for each request, so a change applies at once. */
struct opening {
    const struct caller *caller;
    const char *host;
    uint16_t port;
};

struct refusal {
    int status;
    const char *code, *why;
};

/* NULL once the sandbox has stopped. */
static json_t *access_of(const struct opening *to)
{
    return sandbox_access_by_id(interceptor.engine, to->caller->sandbox, NULL);
}

static json_t *find_rule(const struct opening *to, const json_t *access)
{
    return header_rules_find(json_object_get(access, HEADER_RULES_MEMBER), to->host, to->port);
}

static const struct service *find_service(const struct opening *to, const json_t *access,
                                          const char *path)
{
    if (!access)
        return NULL;
    return grants_find_by_name(interceptor.grants, to->caller->tenant,
                               json_object_get(access, GRANTS_MEMBER),
                               (struct service_place){ to->host, to->port, path });
}

static bool is_addressed_to(const struct opening *to, const struct http_request *request)
{
    const char *named = http_header(request, "Host");
    char host[HOST_NAME_SIZE];
    uint16_t port;
    return named && rule_split_host(named, host, &port) && streq(host, to->host) &&
           port == to->port && !*request->authority && *request->path == '/';
}

static struct refusal screen(const struct opening *to, const struct http_request *request)
{
    const char *upgrade = http_header(request, "Upgrade");
    if (!is_addressed_to(to, request))
        return (struct refusal){ 421, "misdirected_request",
                                 "the request must name the host that it is sent to" };
    if (streq(request->method, "TRACE"))
        return (struct refusal){ 405, "method_not_allowed", "TRACE would show a rule's headers" };
    if (upgrade && strcasestr(upgrade, "websocket"))
        return (struct refusal){ 501, "not_implemented",
                                 "WebSockets do not pass to a host that has a header rule" };
    return (struct refusal){ 0 };
}

/* New values let it finish, so that renewing a token breaks nothing. */
static bool keeps_rule(const struct tether *tether, const json_t *access)
{
    return find_rule(tether->context, access);
}

/* With no `rule`, the request passes as it is. */
static int forward(const struct opening *to, json_t *rule, struct http_request *request,
                   struct error *err)
{
    cleanup(tether_done) struct tether tether = { to->caller, request, keeps_rule, to };
    if (rule && !tether_tie(&tether))
        return error_set(err, EACCES, "the rule has been removed");
    cleanup(buf_done) struct buf url = { .limit = UPSTREAM_URL_MAX };
    buf_addf(&url, "https://%s:%u%s%s%s", to->host, to->port, request->path,
             *request->query ? "?" : "", request->query);
    if (buf_check(&url, err) < 0)
        return error_code(err);
    struct rule_effect effect = rule_effect(rule);
    const struct upstream upstream = {
        .net = interceptor.net,
        .chooser = { to->caller->tenant, to->caller->sandbox },
        .url = url.data,
        .headers = effect.headers,
        .secrets = *effect.secrets ? effect.secrets : NULL,
    };
    return upstream_forward(&upstream, request, err);
}

static void handle(struct http_request *request, void *context)
{
    const struct opening *to = context;
    cleanup(json_done) json_t *access = access_of(to);
    const struct service *service = find_service(to, access, request->path);
    struct refusal refusal = screen(to, request);
    struct error err;
    if (refusal.status) {
        net_audit(interceptor.net, to->caller, OPERATION, "refused", "%s:%u: %s", to->host,
                  to->port, refusal.why);
        http_respond_error(request, refusal.status, refusal.code, refusal.why);
    } else if (service) {
        grants_serve_by_name(interceptor.grants, service, to->caller, request);
    } else if (forward(to, find_rule(to, access), request, &err) < 0) {
        upstream_fail(request, &err);
    }
}

static bool intercepts(maybe_unused void *context, const struct caller *caller, const char *host,
                       uint16_t port)
{
    const struct opening to = { caller, host, port };
    cleanup(json_done) json_t *access = access_of(&to);
    return find_rule(&to, access) || find_service(&to, access, NULL);
}

static bool intercept(void *context, const struct caller *caller, const char *host, uint16_t port,
                      int fd)
{
    if (!intercepts(context, caller, host, port))
        return false;
    struct opening to = { caller, host, port };
    struct error err;
    if (tls_serve(&(struct http_server){ handle, &to, http_default_limits }, host, fd, &err) < 0)
        net_audit(interceptor.net, caller, OPERATION, "failed", "%s:%u: %s", host, port,
                  err.message);
    close(fd);
    return true;
}

static bool has_rules(struct sandbox *sandbox)
{
    cleanup(json_done) json_t *rules = sandbox_access(sandbox, HEADER_RULES_MEMBER);
    cleanup(json_done) json_t *grants = sandbox_access(sandbox, GRANTS_MEMBER);
    return json_object_size(rules) > 0 ||
           grants_find_by_name(interceptor.grants, sandbox_tenant(sandbox), grants,
                               (struct service_place){ 0 });
}

static void add_authorities(maybe_unused void *context, struct sandbox *sandbox, struct buf *pem)
{
    const char *own, *operators = net_authorities(interceptor.net);
    struct error err;
    if (*operators)
        buf_addf(pem, "%s\n", operators);
    if (!has_rules(sandbox))
        return;
    if (authority_certificate(&own, &err) < 0)
        log_warn("%s", err.message); /* its commands still run; the rules' hosts are out of reach */
    else
        buf_adds(pem, own);
}

void intercept_start(struct engine *engine, struct net *net, const struct grants *grants,
                     struct net_hooks *hooks)
{
    interceptor.engine = engine;
    interceptor.net = net;
    interceptor.grants = grants;
    interceptor.observer.add_authorities = add_authorities;
    engine_observe(engine, &interceptor.observer);
    hooks->intercept = intercept;
    hooks->intercepts = intercepts;
}
