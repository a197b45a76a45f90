/* What an operator watches: figures, usage, prices and readiness; and the drain. */
#include "api/api.h"
#include "api/fields.h"
#include "api/paging.h"
#include "api/route.h"
#include "base/text.h"
#include "catalog/figures.h"
#include "cluster/cluster.h"
#include "sandbox/usage/disk.h"

#define EXPOSITION_MAX (64 * KIB)

int handle_prometheus(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = EXPOSITION_MAX };
    monitor_freshen(call->api->monitor);
    monitor_expose(call->api->monitor, &text);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    http_respond(call->request, 200, "text/plain; version=0.0.4; charset=utf-8", text.data,
                 text.len);
    return 0;
}

int handle_metrics(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *query = NULL, *health = NULL;
    const struct window *window = NULL;
    if (call_read_query(call, (const char *const[]){ "range", NULL }, &query, err) < 0 ||
        window_named(json_string_value(json_object_get(query, "range")), &window, err) < 0)
        return error_code(err);
    monitor_freshen(call->api->monitor);
    if (monitor_health(call->api->monitor, window, &health, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, take_ptr(&health));
    return 0;
}

static int add_usage(const struct api *api, const struct window *window, const char *tenant,
                     json_t *items, struct error *err)
{
    cleanup(json_done) json_t *usage = NULL;
    const struct budget_scope scope = { .tenant = tenant };
    struct budget_status budget;
    if (monitor_usage(api->monitor, window, tenant, &usage, err) < 0 ||
        budget_status(api->budgets, &scope, ACCOUNT_TENANT, &budget, err) < 0)
        return error_code(err);
    json_t *tokens = json_integer(token_use_total(&budget.row.use));
    if (json_object_set_new(usage, "model_tokens", tokens) < 0 ||
        json_array_append(items, usage) < 0)
        return error_memory(err);
    return 0;
}

/* One more than a page, if there is more. */
static int list_tenants(struct call *call, const struct paging *paging, json_t *names,
                        struct error *err)
{
    if (paging->cursor && !(call->is_operator && tenant_name_valid(paging->cursor)))
        return paging_bad_cursor(err);
    if (!call->is_operator)
        return json_array_append_new(names, json_string(call->tenant)) < 0 ? error_memory(err) : 0;
    return tenants_list(engine_catalog(call->engine), DEFAULT_TENANT,
                        paging->cursor ? paging->cursor : "", paging->limit + 1, names, err);
}

int handle_usage(struct call *call, struct error *err)
{
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(json_done) json_t *names = json_array(), *items = json_array();
    const struct window *window = NULL;
    if (paging_read(call, (const char *const[]){ "range", PAGING_NAMES }, &paging, err) < 0 ||
        window_named(paging_filter(&paging, "range"), &window, err) < 0)
        return error_code(err);
    monitor_freshen(call->api->monitor);
    if (list_tenants(call, &paging, names, err) < 0)
        return error_code(err);
    const char *last = "";
    for (size_t i = 0; i < MIN(json_array_size(names), paging.limit); i++) {
        last = json_string_value(json_array_get(names, i));
        if (add_usage(call->api, window, last, items, err) < 0)
            return error_code(err);
    }
    http_respond_json(call->request, 200,
                      json_pack("{s:s, s:s, s:O, s:o}", "range", window->name, "currency",
                                call->settings->prices.currency, "tenants", items, "next_cursor",
                                json_optional(json_array_size(names) > paging.limit ? last : "")));
    return 0;
}

int handle_prices(struct call *call, maybe_unused struct error *err)
{
    http_respond_json(call->request, 200, prices_describe(&call->settings->prices));
    return 0;
}

static void respond_to_probe(struct call *call, int result, const struct error *err)
{
    if (result < 0) {
        json_t *reason = json_lossy(err->message, strlen(err->message));
        http_add_header(call->request, "Retry-After", "1");
        http_respond_json(call->request, 503, json_pack("{s:b, s:[o]}", "ok", 0, "errors", reason));
    } else {
        call_respond_ok(call);
    }
}

int handle_health(struct call *call, struct error *err)
{
    respond_to_probe(call, engine_health(call->engine, err), err);
    return 0;
}

static int check_ready(struct engine *engine, struct error *err)
{
    if (drain_status().begun)
        return error_set(err, EAGAIN, "the server is draining");
    if (engine_health(engine, err) < 0 || cluster_check(err) < 0)
        return error_code(err);
    if (disk_check_reserve(engine, err) < 0) /* its own message is not for strangers */
        return error_set(err, ENOSPC, "the server's disk is nearly full");
    return 0;
}

int handle_ready(struct call *call, struct error *err)
{
    respond_to_probe(call, check_ready(call->engine, err), err);
    return 0;
}

/* There is no way back from a drain, so a misspelt field must not start one. */
static int check_drain_fields(json_t *body, struct error *err)
{
    const char *name;
    const json_t *value;
    json_object_foreach(body, name, value)
        if (!streq(name, "timeout_s") && !streq(name, "wait"))
            return error_set(err, EINVAL, "unknown field \"%.64s\": there are timeout_s and wait",
                             name);
    return 0;
}

/* By the end of the wait the node has no lease, and the dispatcher's entry could not be stored. */
static void record_early(const struct call *call)
{
    const char *node = call_param(call, "node");
    const struct audit_entry entry = {
        .tenant = call->tenant,
        .key_id = call->key_id,
        .operation = *node ? "node.drain" : "drain",
        .sandbox = "",
        .runtime = runtime_name(RUNTIME_NONE),
        .status = 202,
        .result = "ok",
        .exit_code = -1,
        .detail = node,
    };
    recorder_add(call->recorder, &entry);
}

int handle_drain(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    uint64_t timeout_s = call->settings->drain.timeout_s;
    bool wait = false;
    if (call_read_object(call, &body, err) < 0 || check_drain_fields(body, err) < 0 ||
        field_count(body, "timeout_s", DRAIN_TIMEOUT_MAX_S, &timeout_s, err) < 0 ||
        field_bool(body, "wait", &wait, err) < 0)
        return error_code(err);
    if (wait && cluster_is_shared())
        record_early(call);
    if (drain_begin((uint32_t)timeout_s, err) < 0)
        return error_code(err);
    if (wait && http_wait(call->request, drain_status().fd, NEVER, err) < 0)
        return error_code(err);
    struct drain_status status = drain_status();
    if (wait && status.failure)
        return error_set(err, ECOMM, "%s", status.failure->message);
    int64_t deadline_ms = clock_wall_ms() + status.deadline - clock_ms();
    http_respond_json(call->request, wait ? 200 : 202,
                      json_pack("{s:I, s:o}", "unfinished", (json_int_t)status.unfinished,
                                "deadline", json_timestamp(deadline_ms)));
    return 0;
}
