#include "gateway/model_service.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/model_meter.h"

#define MODELS_MAX 256
#define MODEL_NAME_MAX 200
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

int model_rules_read(const struct yaml *service, struct model_rules *ret, struct error *err)
{
    const struct yaml *list = yaml_get(service, "models");
    uint32_t bound = MODEL_OUTPUT_DEFAULT;
    bool strict = false;
    if (!list || list->count == 0 || list->count > MODELS_MAX)
        return yaml_error(list ? list : service, err,
                          "models must list the 1 to %d models that may be called", MODELS_MAX);
    if (yaml_u32(yaml_get(service, "max_output_tokens"), 1, OUTPUT_MAX, &bound, err) < 0 ||
        yaml_bool(yaml_get(service, "strict"), &strict, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *models = json_object();
    for (size_t i = 0; i < list->count; i++)
        if (add_model(list->items[i], bound, models, err) < 0)
            return error_code(err);
    *ret = (struct model_rules){ take_ptr(&models), strict };
    return 0;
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
    { EACCES, 403, "permission_error", "invalid_request_error", "forbidden" },
    { ENOENT, 404, "not_found_error", "invalid_request_error", "not_found" },
    { ETIME, 408, "invalid_request_error", "invalid_request_error", "request_timeout", true },
    { EMSGSIZE, 413, "request_too_large", "invalid_request_error", "payload_too_large" },
    { EDQUOT, 429, "insufficient_quota", "insufficient_quota", "budget_spent" },
    { EAGAIN, 429, "rate_limit_error", "rate_limit_error", "budget_reserved", true },
    { ECONNABORTED, 400, "invalid_request_error", "invalid_request_error", "disconnected" },
    { ECANCELED, 400, "invalid_request_error", "invalid_request_error", "disconnected" },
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

void model_fail(enum model_provider provider, struct http_request *request, const struct error *err)
{
    if (http_responded(request))
        return;
    const struct refusal *row = refusal_of(err);
    bool spent = err->code == EDQUOT; /* one fixed body, at which every client stops */
    json_t *message =
        spent ? json_string("budget spent") : json_lossy(err->message, strlen(err->message));
    http_add_header(request, "x-should-retry", row->passing ? "true" : "false");
    if (err->code == EAGAIN)
        http_add_header(request, "Retry-After", "1");
    if (spent)
        http_add_header(request, "x-bothy-budget", err->message);
    http_respond_json(request, row->status,
                      spent || provider == PROVIDER_ANTHROPIC
                          ? json_pack("{s:s, s:{s:s, s:o}}", "type", "error", "error", "type",
                                      row->anthropic, "message", message)
                          : json_pack("{s:{s:o, s:s, s:n, s:s}}", "error", "message", message,
                                      "type", row->openai, "param", "code", row->result));
}

/* ---- A call. */

static const struct endpoint {
    enum model_provider provider;
    const char *path;
} endpoints[] = {
    [MODEL_MESSAGES] = { PROVIDER_ANTHROPIC, "/v1/messages" },
    [MODEL_COUNT_TOKENS] = { PROVIDER_ANTHROPIC, "/v1/messages/count_tokens" },
    [MODEL_CHAT] = { PROVIDER_OPENAI, "/v1/chat/completions" },
    [MODEL_RESPONSES] = { PROVIDER_OPENAI, "/v1/responses" },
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
    "x-openai-internal-codex-responses-lite",
    NULL,
};

struct passage {
    const struct model_visit *visit;
    struct http_request *request;
    struct model_call call;
    char model[MODEL_NAME_MAX + 1];
    struct budget_hold hold;
    bool held;
    int status; /* the provider's */
    struct model_meter meter;
    struct token_use charged;
};

static void passage_done(struct passage *p)
{
    model_call_done(&p->call);
    model_meter_done(&p->meter);
}

static int find_route(const struct passage *p, struct error *err)
{
    enum model_provider provider = p->visit->provider;
    for (size_t i = 0; i < ARRAY_LEN(endpoints); i++)
        if (endpoints[i].provider == provider && streq(endpoints[i].path, p->visit->path) &&
            streq(p->request->method, "POST"))
            return (int)i;
    bool anthropic = provider == PROVIDER_ANTHROPIC;
    return error_set(err, ENOENT, "only POST %s and %s are served here",
                     endpoints[anthropic ? MODEL_MESSAGES : MODEL_CHAT].path,
                     endpoints[anthropic ? MODEL_COUNT_TOKENS : MODEL_RESPONSES].path);
}

static int read_call(struct passage *p, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = MODEL_REQUEST_MAX };
    int route = find_route(p, err);
    if (route < 0 || http_body_limit(p->request, MODEL_REQUEST_MAX, err) < 0 ||
        http_body_read_all(p->request, &text, err) < 0 ||
        model_call_read((enum model_route)route, p->visit->rules, buf_str(&text), text.len,
                        &p->call, err) < 0)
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

static int reserve(struct passage *p, struct error *err)
{
    if (p->call.route == MODEL_COUNT_TOKENS) /* which is free */
        return 0;
    const struct budget_ask ask = {
        .input = p->call.input,
        .cap = p->call.cap,
        .least_cap = p->call.least_cap,
        .answers = p->call.choices,
        .context = p->request,
        .cancelled = client_left,
    };
    if (budget_reserve(p->visit->budgets, &p->visit->scope, &ask, &p->hold, err) < 0)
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
                   maybe_unused struct error *err)
{
    struct passage *p = context;
    const char *type = upstream_header(headers, "Content-Type");
    p->status = status;
    p->meter.events = type && strcasestr(type, "text/event-stream");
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

/* The service's URL may end in "/v1", as OpenAI's clients have it. Of the query, only the mark that
 * Anthropic's clients put on it passes. */
static void add_url(const struct passage *p, struct buf *out)
{
    const char *base = p->visit->upstream.url, *path = endpoints[p->call.route].path;
    buf_addf(out, "%s%s%s", base, text_ends_with(base, "/v1") ? text_after(path, "/v1") : path,
             streq(p->request->query, "beta=true") ? "?beta=true" : "");
}

static int pass(struct passage *p, struct error *err)
{
    cleanup(buf_done) struct buf url = { .limit = UPSTREAM_URL_MAX };
    cleanup(buf_done) struct buf body = { .limit = 2 * MODEL_REQUEST_MAX };
    if (read_call(p, err) < 0 || reserve(p, err) < 0)
        return error_code(err);
    add_url(p, &url);
    if (buf_check(&url, err) < 0 || model_call_write(&p->call, p->hold.cap, &body, err) < 0) {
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
    int r = upstream_forward(&upstream, p->request, err);
    bool unsent = !p->status && (r == -EHOSTUNREACH || r == -EACCES);
    settle(p, unsent ? (struct token_use){ 0 } : cost(p));
    return r;
}

void model_serve(const struct model_visit *visit, struct http_request *request)
{
    cleanup(passage_done) struct passage p = { visit, request };
    struct error err;
    int status = pass(&p, &err);
    /* Not the message, which may quote the request. */
    const char *result = status < 0     ? refusal_of(&err)->result
                         : status < 300 ? "ok"
                                        : "provider_error";
    net_audit(visit->upstream.net, visit->caller, "model.call", result, "%s: %lld tokens",
              *p.model ? p.model : "not sent", (long long)token_use_total(&p.charged));
    if (status < 0)
        model_fail(visit->provider, request, &err);
}
