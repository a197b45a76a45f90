/* The kinds of service that are model providers: see docs/models.md. */
#include "base/log.h"
#include "base/text.h"
#include "gateway/budget.h"
#include "gateway/model_meter.h"
#include "gateway/model_room.h"
#include "gateway/subscription.h"

#define MODEL_NAME_MAX 200
#define OUTPUT_DEFAULT 32000
#define OUTPUT_MAX 10000000

/* ---- Settings. */

static int add_model(const struct yaml *item, uint32_t bound, json_t *models, struct error *err)
{
    const char *name = item->key ? item->key : "";
    if ((item->key ? yaml_u32(item, 1, OUTPUT_MAX, &bound, err) : yaml_text(item, &name, err)) < 0)
        return error_code(err);
    const char *star = strchr(name, '*');
    if (!*name || strlen(name) > MODEL_NAME_MAX || (star && star[1]))
        return yaml_error(item, err, "a model's name is 1 to %d bytes, with '*' only at its end",
                          MODEL_NAME_MAX);
    return json_object_set_new(models, name, json_integer(bound)) < 0 ? error_memory(err) : 0;
}

static int read_rules(const struct yaml *node, json_t *rules, struct error *err)
{
    const struct yaml *list = yaml_get(node, "models");
    uint32_t bound = OUTPUT_DEFAULT;
    bool strict = false;
    if (!list || list->count == 0 || list->count > SERVICE_LIST_MAX)
        return yaml_error(list ? list : node, err,
                          "models must list the 1 to %d models that may be called",
                          SERVICE_LIST_MAX);
    if (yaml_u32(yaml_get(node, "max_output_tokens"), 1, OUTPUT_MAX, &bound, err) < 0 ||
        yaml_bool(yaml_get(node, "strict"), &strict, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *models = json_object();
    for (size_t i = 0; i < list->count; i++)
        if (add_model(list->items[i], bound, models, err) < 0)
            return error_code(err);
    if (json_object_update_new(rules, json_pack("{s:O, s:b}", "models", models, "strict", strict)) <
        0)
        return error_memory(err);
    return 0;
}

static bool is_anthropic(const struct service *service)
{
    return service->kind == &service_kind_anthropic;
}

static int read_settings(struct service *service, const struct yaml *node, struct error *err)
{
    json_t *env = is_anthropic(service)
                      ? json_pack("{s:s, s:s}", "ANTHROPIC_BASE_URL", service->url,
                                  "ANTHROPIC_API_KEY", SERVICE_PLACEHOLDER)
                      : json_pack("{s:s+, s:s}", "OPENAI_BASE_URL", service->url, "/v1",
                                  "OPENAI_API_KEY", SERVICE_PLACEHOLDER);
    if (json_object_update_new(service->env, env) < 0)
        return error_memory(err);
    if (read_rules(node, service->rules, err) < 0)
        return error_code(err);
    if (!service->own)
        return 0;
    if (json_flag(service->rules, "strict"))
        return yaml_error(node, err,
                          "a subscription takes no cap on output, so it cannot be strict");
    return json_object_set_new(service->rules, "subscription", json_true()) < 0 ? error_memory(err)
                                                                                : 0;
}

/* ---- Errors. */

static const struct refusal {
    int code, status;
    const char *anthropic, *openai; /* the type of error */
    const char *result;             /* for OpenAI's `code`, and the audit log */
    bool passing;
} refusals[] = {
    { EINVAL, 400, "invalid_request_error", "invalid_request_error", "invalid_request" },
    { EBADMSG, 400, "invalid_request_error", "invalid_request_error", "invalid_request" },
    /* Not 403, which the coding CLIs take for a bad login and try again. */
    { EPERM, 400, "invalid_request_error", "invalid_request_error", "refused" },
    { EKEYEXPIRED, 400, "invalid_request_error", "invalid_request_error", "login_expired" },
    { EACCES, 403, "permission_error", "invalid_request_error", "forbidden" },
    { ENOENT, 404, "not_found_error", "invalid_request_error", "not_found" },
    { ETIME, 408, "invalid_request_error", "invalid_request_error", "request_timeout", true },
    { EMSGSIZE, 413, "request_too_large", "invalid_request_error", "payload_too_large" },
    { EDQUOT, 429, "insufficient_quota", "insufficient_quota", "budget_spent" },
    { EAGAIN, 429, "rate_limit_error", "rate_limit_error", "budget_reserved", true },
    { EBUSY, 429, "rate_limit_error", "rate_limit_error", "too_many_calls", true },
    { ECONNABORTED, 400, "invalid_request_error", "invalid_request_error", "disconnected" },
    { ECANCELED, 400, "invalid_request_error", "invalid_request_error", "disconnected" },
    { ECOMM, 503, "api_error", "server_error", "unavailable", true },
    { ETIMEDOUT, 504, "timeout_error", "server_error", "upstream_timeout", true },
    { EHOSTUNREACH, 502, "api_error", "server_error", "upstream_failed", true },
    { EPROTO, 502, "api_error", "server_error", "upstream_failed", true },
    { 0, 500, "api_error", "server_error", "internal_error", true },
};

static const struct refusal *refusal_of(const struct error *err)
{
    const struct refusal *row = refusals;
    while (row->code && row->code != err->code)
        row++;
    return row;
}

static void fail(bool anthropic, struct http_request *request, const struct error *err)
{
    if (http_responded(request))
        return;
    const struct refusal *row = refusal_of(err);
    bool spent = err->code == EDQUOT; /* one fixed body, at which every client stops */
    json_t *message =
        spent ? json_string("budget spent") : json_lossy(err->message, strlen(err->message));
    http_add_header(request, "x-should-retry", row->passing ? "true" : "false");
    if ((row->status == 429 || row->status == 503) && row->passing)
        http_add_header(request, "Retry-After", "1");
    if (spent)
        http_add_header(request, "x-bothy-budget", err->message);
    http_respond_json(request, row->status,
                      spent || anthropic
                          ? json_pack("{s:s, s:{s:s, s:o}}", "type", "error", "error", "type",
                                      row->anthropic, "message", message)
                          : json_pack("{s:{s:o, s:s, s:n, s:s}}", "error", "message", message,
                                      "type", row->openai, "param", "code", row->result));
}

/* ---- A call. */

static const struct endpoint {
    const struct service_kind *kind;
    const char *path;
} endpoints[] = {
    [MODEL_MESSAGES] = { &service_kind_anthropic, "/v1/messages" },
    [MODEL_COUNT_TOKENS] = { &service_kind_anthropic, "/v1/messages/count_tokens" },
    [MODEL_CHAT] = { &service_kind_openai, "/v1/chat/completions" },
    [MODEL_RESPONSES] = { &service_kind_openai, "/v1/responses" },
};

/* None that picks an organisation, a project or a workspace. */
static const char *const passed_headers[] = {
    "Accept",
    "Content-Type",
    "User-Agent",
    "anthropic-version",
    "anthropic-beta",
    "OpenAI-Beta",
    "originator",
    "session-id",
    "x-openai-internal-codex-responses-lite",
    NULL,
};

struct passage {
    const struct service_call *visit;
    struct http_request *request;
    struct model_room room;
    struct model_call call;
    char model[MODEL_NAME_MAX + 1];
    struct budget_hold hold;
    bool held;
    int status; /* the provider's */
    struct model_meter meter;
    struct token_use charged;
    struct subscription *subscription; /* NULL with an API key */
};

static void passage_done(struct passage *p)
{
    model_call_done(&p->call);
    model_meter_done(&p->meter);
    model_room_done(&p->room);
}

static int find_route(const struct passage *p, struct error *err)
{
    const struct service *service = p->visit->service;
    const char *responses = endpoints[MODEL_RESPONSES].path;
    if (p->subscription && !streq(p->visit->path, responses))
        return error_set(err, ENOENT, "a subscription serves only POST %s", responses);
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++)
        if (endpoints[i].kind == service->kind && streq(endpoints[i].path, p->visit->path) &&
            streq(p->request->method, "POST"))
            return (int)i;
    bool anthropic = is_anthropic(service);
    return error_set(err, ENOENT, "only POST %s and %s are served here",
                     endpoints[anthropic ? MODEL_MESSAGES : MODEL_CHAT].path,
                     endpoints[anthropic ? MODEL_COUNT_TOKENS : MODEL_RESPONSES].path);
}

static int read_body(struct passage *p, struct buf *text, struct error *err)
{
    if (http_body_limit(p->request, text->limit, err) < 0)
        return error_code(err);
    const char *piece;
    for (ssize_t len; (len = http_body_read(p->request, &piece, err)) != 0;) {
        if (len < 0 || model_room_set(&p->room, MODEL_COPIES * (text->len + (size_t)len), err) < 0)
            return error_code(err);
        buf_add(text, piece, (size_t)len);
    }
    if (buf_check(text, err) < 0)
        return error_code(err);
    return model_room_set(&p->room, model_call_weight(text->data, text->len), err);
}

static int read_call(struct passage *p, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MODEL_REQUEST_MAX };
    const json_t *settings = p->visit->service->rules;
    const struct model_rules rules = { json_object_get(settings, "models"),
                                       json_flag(settings, "strict") };
    int route = find_route(p, err);
    if (route < 0 || read_body(p, &text, err) < 0 ||
        model_call_read((enum model_route)route, &rules, buf_str(&text), text.len, &p->call, err) <
            0)
        return error_code(err);
    text_copy(p->model, sizeof(p->model), p->call.model);
    p->meter.route = p->call.route;
    p->meter.hide_usage = p->call.usage_was_not_asked;
    return 0;
}

static bool client_left(void *request)
{
    struct error err;
    return http_wait(request, -1, clock_ms(), &err) == -ECONNABORTED;
}

static int find_scope(const struct service_call *visit, struct budget_scope *ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (sandbox_find_any(visit->engine, visit->caller->sandbox, &sandbox, err) <
        0) /* a release too */
        return error_code(err);
    *ret = budget_scope_of(visit->budgets, sandbox);
    ret->tenant = visit->caller->tenant; /* which outlasts the handle */
    return 0;
}

static int reserve(struct passage *p, struct error *err)
{
    if (p->call.route == MODEL_COUNT_TOKENS) /* which is free */
        return 0;
    const struct budget_ask ask = {
        .input = p->call.input,
        .margin = p->call.margin,
        .cap = p->call.cap,
        .least_cap = p->call.least_cap,
        .answers = p->call.choices,
        .context = p->request,
        .cancelled = client_left,
    };
    struct budget_scope scope;
    if (find_scope(p->visit, &scope, err) < 0 ||
        budget_reserve(p->visit->budgets, &scope, &ask, &p->hold, err) < 0)
        return error_code(err);
    p->held = true;
    return 0;
}

/* Providers bill no call that they turn down. One that timed out on the way may have run. */
static bool turned_down(int status)
{
    return status >= 300 && status != 504 && status != 524;
}

/* Without the provider's last word, all that the call may have cost. */
static struct token_use cost(const struct passage *p)
{
    struct token_use use = p->meter.use;
    if (p->meter.complete)
        return use;
    if (p->meter.input_known)
        use.unmetered = MAX(0, p->hold.cap * p->call.choices - use.output);
    else
        use.unmetered = MAX(0, p->hold.tokens - token_use_total(&use));
    return use;
}

static void settle(struct passage *p, struct token_use use)
{
    struct error err;
    if (!p->held)
        return;
    p->held = false;
    p->charged = use;
    if (budget_settle(p->visit->budgets, &p->hold, &use, &err) < 0)
        log_error("settle a model call: %s", err.message);
}

static int on_head(void *context, int status, const struct upstream_header *headers,
                   struct error *err)
{
    struct passage *p = context;
    if (p->subscription && status == 401)
        return error_set(err, EKEYEXPIRED, "the provider turns down the subscription's login");
    const char *type = upstream_header(headers, "Content-Type");
    p->status = status;
    /* A subscription only streams, and does not always say so. */
    p->meter.events =
        type ? strcasestr(type, "text/event-stream") != NULL : p->subscription && status == 200;
    if (turned_down(status))
        settle(p, (struct token_use){ 0 });
    return 0;
}

/* Settles before the client has its answer, so that its next call finds the budget as it is. */
static int filter(void *context, const char *data, size_t len, struct buf *out, struct error *err)
{
    struct passage *p = context;
    int r = data ? model_meter_feed(&p->meter, data, len, out, err)
                 : model_meter_finish(&p->meter, out, err);
    if (!data || p->meter.complete)
        settle(p, cost(p));
    return r;
}

/* The upstream is a base URL as the provider's own clients take it, or only a host. Of the query,
 * just the mark that Anthropic's clients put on it passes. */
static void add_url(const struct passage *p, struct buf *out)
{
    const struct service *service = p->visit->service;
    const char *base = service->upstream, *path = endpoints[p->call.route].path;
    bool versioned = is_anthropic(service) ? text_ends_with(base, "/v1")
                                           : strchr(strchr(base, '/') + 2, '/') != NULL;
    buf_addf(out, "%s%s%s", base, versioned ? text_after(path, "/v1") : path,
             streq(p->request->query, "beta=true") ? "?beta=true" : "");
}

/* A token that is turned down may only have grown old, so the call is made once more. */
static int forward_by_subscription(struct passage *p, struct upstream upstream, struct error *err)
{
    cleanup(permit_done) struct permit permit = { 0 };
    int r = -EKEYEXPIRED;
    for (int attempt = 0; attempt < 2 && r == -EKEYEXPIRED; attempt++) {
        if (subscription_permit(p->subscription, upstream.net, &permit, err) < 0) {
            settle(p, (struct token_use){ 0 });
            return error_code(err);
        }
        upstream.url = permit.url;
        upstream.secrets = (const char *[]){ permit.token, NULL };
        upstream.headers = (struct upstream_header[]){
            { "Authorization", permit.authorization },
            { "ChatGPT-Account-ID", permit.account },
            { 0 },
        };
        r = upstream_forward(&upstream, p->request, err);
    }
    return r;
}

static int pass(struct passage *p, struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = UPSTREAM_URL_MAX };
    cleanup(buf_done) struct buf body = { .limit = 2 * MODEL_REQUEST_MAX };
    if (read_call(p, err) < 0 || reserve(p, err) < 0)
        return error_code(err);
    add_url(p, &url);
    int64_t cap = p->subscription ? MODEL_NO_CAP : p->hold.cap;
    if (buf_check(&url, err) < 0 || model_call_write(&p->call, cap, &body, err) < 0) {
        settle(p, (struct token_use){ 0 });
        return error_code(err);
    }
    model_call_done(&p->call); /* the answer may take minutes */

    struct upstream upstream = p->visit->upstream;
    upstream.url = url.data;
    upstream.body = &body;
    upstream.only = passed_headers;
    upstream.decompress = true;
    upstream.context = p;
    upstream.on_head = on_head;
    upstream.filter = filter;
    int r = p->subscription ? forward_by_subscription(p, upstream, err)
                            : upstream_forward(&upstream, p->request, err);
    bool unsent = !p->status && (r == -EHOSTUNREACH || r == -EACCES || r == -EKEYEXPIRED);
    settle(p, unsent ? (struct token_use){ 0 } : cost(p));
    return r;
}

static void serve(struct service_call *visit)
{
    cleanup(passage_done) struct passage p = {
        visit, visit->request, { visit->caller->sandbox }, .subscription = visit->service->own
    };
    struct error err;
    int status = pass(&p, &err);
    /* Not the message, which may quote the request. */
    const char *result = status < 0     ? refusal_of(&err)->result
                         : status < 300 ? "ok"
                                        : "provider_error";
    net_audit(visit->upstream.net, visit->caller, "model.call", result, "%s %s: %lld tokens",
              visit->service->name, *p.model ? p.model : "-",
              (long long)token_use_total(&p.charged));
    if (status < 0)
        fail(is_anthropic(visit->service), visit->request, &err);
}

static void refuse(bool anthropic, struct http_request *request, int status, const char *message)
{
    struct error err;
    error_format(&err, status == 400 ? EINVAL : EACCES, "%s", message);
    fail(anthropic, request, &err);
}

static void refuse_as_anthropic(struct http_request *request, int status, const char *message)
{
    refuse(true, request, status, message);
}

static void refuse_as_openai(struct http_request *request, int status, const char *message)
{
    refuse(false, request, status, message);
}

#define KEYS "models", "max_output_tokens", "strict"

const struct service_kind service_kind_anthropic = {
    .name = "anthropic",
    .keys = (const char *const[]){ KEYS, NULL },
    .upstream = "https://api.anthropic.com",
    .header = "x-api-key",
    .read = read_settings,
    .serve = serve,
    .refuse = refuse_as_anthropic,
};

const struct service_kind service_kind_openai = {
    .name = "openai",
    .keys = (const char *const[]){ KEYS, "subscription", NULL },
    .upstream = "https://api.openai.com/v1",
    .read = read_settings,
    .serve = serve,
    .refuse = refuse_as_openai,
};
