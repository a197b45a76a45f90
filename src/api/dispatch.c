/* From a request to its handler: the route, the credential, the body's size; then the audit log. */
#include "api/bearer.h"
#include "api/e2b/door.h"
#include "api/e2b/templates.h"
#include "api/e2b/volumes.h"
#include "api/lab_access.h"
#include "api/placement.h"
#include "api/shift.h"
#include "base/log.h"
#include "base/text.h"
#include "http/url.h"
#include "link/link.h"
#include "sandbox/usage/disk.h"

#define REQUEST_ID_HEADER "X-Request-Id"
#define REQUEST_ID_MAX 64
#define REQUEST_ID_DIGITS 16

struct match {
    struct capture {
        const char *name; /* in the pattern */
        const char *text; /* in the path */
        size_t len;
    } captures[CALL_PARAMS_MAX];
    size_t count;
};

static bool pattern_matches(const char *pattern, const char *path, struct match *match)
{
    match->count = 0;
    while (*pattern) {
        if (*pattern != ':' && *pattern != '*') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t len = *pattern == '*' ? strlen(path) : strcspn(path, "/");
        if ((len == 0 && *pattern == ':') || match->count == CALL_PARAMS_MAX)
            return false;
        match->captures[match->count++] = (struct capture){ pattern + 1, path, len };
        pattern = strchrnul(pattern, '/');
        path += len;
    }
    return *path == '\0';
}

static const struct route *find_route(const struct route *routes, const char *method,
                                      const char *path, struct match *match)
{
    for (const struct route *route = routes; route->method; route++)
        if (streq(route->method, method) && pattern_matches(route->pattern, path, match))
            return route;
    return NULL;
}

static int decode_params(struct call *call, const struct match *match, struct error *err)
{
    for (size_t i = 0; i < match->count; i++) {
        const struct capture *capture = &match->captures[i];
        call->params[i] = (struct call_param){ capture->name, { .limit = HTTP_HEAD_MAX } };
        if (url_decode(&call->params[i].value, capture->text, capture->len, err) < 0)
            return error_wrap(err, "the URL's path");
    }
    return 0;
}

static uint64_t body_limit(const struct api *api, const struct route *route)
{
    if (route->body_limit == BODY_UPLOAD)
        return (uint64_t)api->settings->max_upload_mb * MIB;
    return route->body_limit;
}

/* What a caller without a key was admitted by. */
union pass {
    struct lab_visit visit;
    struct e2b_row e2b;
};

static int admit(const struct api *api, const struct route *route, struct bearer *bearer,
                 union pass *pass, struct call *call, struct error *err)
{
    if (route->access == ACCESS_PUBLIC)
        return 0;
    if (is_lab_access(route->access))
        return lab_admit(call, route->access, &pass->visit, err);
    if (route->access >= ACCESS_E2B_ID && route->access <= ACCESS_E2B_EITHER_TOKEN)
        return e2b_admit(call, route->access, bearer, &pass->e2b, err);
    if (route->access == ACCESS_VOLUME_TOKEN)
        return e2b_admit_to_volume(call, bearer, err);
    if (route->access == ACCESS_UPLOAD_LINK)
        return e2b_admit_upload(call, bearer, err);
    int result = bearer_identify(api, route->access, bearer, err);
    if (result == -EKEYREJECTED && route->access == ACCESS_KEY_OR_PASSWORD)
        http_add_header(call->request, "WWW-Authenticate", "Basic realm=\"bothy\"");
    if (route->access == ACCESS_E2B_KEY) {
        call->tenant = result < 0 ? NULL : bearer->key.tenant;
        return result;
    }
    /* As the bridge has it, a bad id comes before a bad key. Without a key, no name is known. */
    if (result < 0)
        return call_check_id(call, err) < 0 ? error_code(err) : result;
    call->is_operator = bearer->is_operator;
    bool for_tenants = route->access == ACCESS_KEY || route->access == ACCESS_KEY_OR_TOKEN ||
                       route->access == ACCESS_KEY_OR_PASSWORD ||
                       route->access == ACCESS_KEY_OR_LINK;
    if (!for_tenants && !call->is_operator)
        return error_set(err, ENOKEY, "this needs the operator's key");
    call->tenant = bearer->key.tenant;
    call->key_id = bearer->key.id;
    call->bearer = bearer;
    const char *name = call_param(call, "sandbox");
    return *name && !sandbox_name_valid(name) ? call_check_id(call, err) : 0;
}

static void report(struct call *call, const struct route *routes, const struct route *route,
                   const struct error *err)
{
    if (err->code == ECONNABORTED) {
        call->failure = "client_gone";
        return;
    }
    const struct failure *failure =
        call->shift->refused ? &drain_failure : failure_of(route->failures, err->code);
    call->failure = failure->code;
    /* The pattern and not the path, which is the user's own business. */
    bool is_expected = call->shift->refused || err->code == ECOMM; /* an outage is logged once */
    if (http_responded(call->request) || (failure->status >= 500 && !is_expected))
        log_warn("%s %s: %s", route->method, route->pattern, err->message);
    if (http_responded(call->request))
        return;
    if (routes == api_routes)
        failure_respond(call->request, failure, err->message);
    else
        e2b_respond_failure(call, routes, failure, err);
}

/* Failing a handler's note, what the path names besides the sandbox. Not of a call that was refused
 * at the door, whose path could hold anything, even a key. */
static const char *detail_of(const struct call *call)
{
    const char *detail = call->detail;
    for (size_t i = 0; call->tenant && !*detail && i < CALL_PARAMS_MAX; i++)
        if (call->params[i].name && !text_after(call->params[i].name, "sandbox"))
            detail = buf_str(&call->params[i].value);
    return detail;
}

static void record(const struct call *call, const struct route *route, const struct bearer *bearer)
{
    struct audit_entry entry = {
        .operation = route->operation,
        .runtime = runtime_name(route->runtime),
        .duration_us = clock_us() - bearer->arrived_us,
        .status = http_status(call->request),
        .result = call->failure ? call->failure : "ok",
        .exit_code = call->exit_code,
        .tenant = bearer->key.tenant,
        .key_id = bearer->key.id,
        .sandbox = *call->sandbox_id ? call->sandbox_id : call_param(call, "sandbox"),
        .detail = detail_of(call),
    };
    if (!sandbox_name_valid(entry.sandbox))
        entry.sandbox = "";
    recorder_add(call->recorder, &entry);
}

/* The client's, if it is fit for a log, so that a proxy's lines and ours can be matched. */
static void name_request(struct http_request *request, char ret[static REQUEST_ID_MAX + 1])
{
    static const char fit[] = ALPHANUMERIC "._-";
    const char *given = http_header(request, REQUEST_ID_HEADER);
    if (!given || !*given || given[strspn(given, fit)] ||
        !text_copy(ret, REQUEST_ID_MAX + 1, given))
        random_hex(ret, REQUEST_ID_DIGITS);
    http_add_header(request, REQUEST_ID_HEADER, ret);
}

static void log_call(const struct call *call, const struct route *route,
                     const struct bearer *bearer)
{
    const struct log_field fields[] = {
        { "method", route->method },
        { "route", route->pattern },
        { "status", .number = http_status(call->request) },
        { "result", call->failure ? call->failure : "ok" },
        { "duration_us", .number = clock_us() - bearer->arrived_us },
        { "tenant", bearer->key.tenant },
        { "key_id", bearer->key.id },
        { "sandbox", call->sandbox_id },
        { "peer", http_peer(call->request) },
        { 0 },
    };
    log_fields(LOG_LEVEL_INFO, "request", fields);
}

static void call_done(struct call *call)
{
    sandbox_done(&call->sandbox);
    for (size_t i = 0; i < CALL_PARAMS_MAX; i++)
        buf_done(&call->params[i].value);
}

/* A refusal that is this node's alone gives way to another node's answer. */
static int check_fitness(struct call *call, const struct route *route, struct error *err)
{
    if (shift_begin(call->shift, route, err) < 0)
        return placement_divert(call, err);
    if (http_body_limit(call->request, body_limit(call->api, route), err) < 0)
        return error_code(err);
    if (route->body_limit == BODY_UPLOAD && disk_check_reserve(call->engine, err) < 0)
        return placement_divert(call, err);
    return 0;
}

static int run(struct call *call, const struct route *route, struct error *err)
{
    const char *sandbox = call->tenant ? call_param(call, "sandbox") : "";
    /* Without a lease it is frozen: a call would wait long, or take it for hung, or end it. */
    if (*sandbox && cluster_is_shared() && cluster_check(err) < 0)
        return error_code(err);
    if (link_recall(call->request, call->tenant, sandbox, err) < 0 ||
        check_fitness(call, route, err) < 0 || placement_begin(call, route, err) < 0)
        return error_code(err);
    if (route->handle(call, err) >= 0)
        return 0;
    remote_withdraw(call->api->remotes, call->tenant, &call->made_remote);
    return call->shift->refused ? placement_divert(call, err) : placement_retry(call, route, err);
}

/* A drain waits for it as for work done here, since the client's connection is here. */
static int pass_on(struct call *call, const struct route *route, struct error *err)
{
    static const struct link_passage command = {
        .last_event = "event: error\ndata: {\"error\":\"the sandbox's node was lost\","
                      "\"code\":\"exec_transport_error\"}\n\n",
    };
    sandbox_leave(&call->sandbox);
    shift_pass_on(call->shift, route);
    return link_pass(call->request, route->handle == handle_exec ? &command : NULL, err);
}

/* `routes` is the table that the route is in. */
static void serve(const struct api *api, struct http_request *request, const struct route *routes,
                  const struct route *route, const struct match *match)
{
    cleanup(shift_done) struct shift shift = { 0 };
    cleanup(call_done) struct call call = {
        .api = api,
        .request = request,
        .engine = api->engine,
        .settings = api->settings,
        .recorder = api->recorder,
        .shift = &shift,
        .exit_code = -1,
    };
    if (routes != api_routes)
        e2b_add_headers(request);
    else if (text_after(route->pattern, "/v1/sandbox"))
        http_add_header(request, "Bothy-Runtime", runtime_name(route->runtime));
    if (cluster_is_shared())
        http_add_header(request, NODE_HEADER, link_self()->name);
    char id[REQUEST_ID_MAX + 1];
    name_request(request, id);
    log_set_request(id);
    union pass pass;
    cleanup(bearer_done) struct bearer bearer = { .request = request, .arrived_us = clock_us() };
    struct error err;
    if (decode_params(&call, match, &err) < 0 ||
        admit(api, route, &bearer, &pass, &call, &err) < 0 || run(&call, route, &err) < 0) {
        if (err.code == EREMOTE && pass_on(&call, route, &err) == 0) {
            log_set_request(NULL);
            return; /* whichever node answers it records it */
        }
        report(&call, routes, route, &err);
    }
    if (route->access != ACCESS_PUBLIC && !is_lab_access(route->access))
        record(&call, route, &bearer);
    figure_add(FIGURE_RESPONSES + MIN(http_status(request) / 100, 5), 1);
    if (api->settings->log.requests)
        log_call(&call, route, &bearer);
    log_set_request(NULL);
}

/* Returns whether the table has a route for it. */
static bool serve_from(const struct api *api, struct http_request *request,
                       const struct route *routes)
{
    struct match match;
    const struct route *route = find_route(routes, request->method, request->path, &match);
    if (route)
        serve(api, request, routes, route, &match);
    return route;
}

/* A preflight has none of the headers that tell E2B's planes apart. */
static bool serve_preflight(struct http_request *request)
{
    const char *method = streq(request->method, "OPTIONS")
                             ? http_header(request, "Access-Control-Request-Method")
                             : NULL;
    struct match match;
    if (!method || !(find_route(e2b_control_routes, method, request->path, &match) ||
                     find_route(e2b_envd_routes, method, request->path, &match) ||
                     find_route(e2b_code_routes, method, request->path, &match)))
        return false;
    e2b_respond_preflight(request);
    return true;
}

static bool serve_outside(const struct api *api, struct http_request *request)
{
    if (previews_serve(api->previews, request))
        return true;
    if (previews_sent(api->previews, request)) {
        http_respond_error(request, 403, "forbidden",
                           "a preview's page, or one with a null Origin, cannot call the API");
        return true;
    }
    return serve_from(api, request, api_routes) || serve_from(api, request, e2b_control_routes);
}

static void dispatch(const struct api *api, struct http_request *request)
{
    struct e2b_address address;
    bool addressed = e2b_address_of(api, request, &address);
    const struct route *inside = addressed ? e2b_routes_at(address.port) : NULL;
    if (addressed && !inside) {
        e2b_serve_port(api, request, &address);
        return;
    }
    bool served = inside ? serve_from(api, request, inside) : serve_outside(api, request);
    if (!served && !serve_preflight(request)) {
        static const char text[] = "404 Not Found";
        http_respond(request, 404, "text/plain; charset=utf-8", text, strlen(text));
    }
}

void api_handle(struct http_request *request, void *context)
{
    bool is_shared = cluster_is_shared();
    if (is_shared && link_receive(request))
        return;
    do
        dispatch(context, request);
    while (is_shared && link_again(request));
}
