/* Budgets of model tokens: their routes, and a new sandbox's `budget` and `run`. */
#include "api/access_fields.h"
#include "api/api.h"
#include "api/fields.h"
#include "api/paging.h"
#include "api/route.h"
#include "base/text.h"

static json_t *json_tokens(int64_t tokens)
{
    return tokens == TOKENS_UNLIMITED ? json_null() : json_integer(tokens);
}

/* {"tokens": N} and nothing else, since a slip must not mean "no limit". Null does, if allowed. */
static int read_tokens(const json_t *object, bool nullable, int64_t *ret, struct error *err)
{
    const json_t *given = json_object_get(object, "tokens");
    uint64_t tokens = 0;
    if (!given || (json_is_null(given) && !nullable))
        return error_set(err, EINVAL, "give a number of tokens, as in {\"tokens\": 1000000}");
    if (field_count(object, "tokens", TOKENS_MAX, &tokens, err) < 0)
        return error_code(err);
    *ret = json_is_null(given) ? TOKENS_UNLIMITED : (int64_t)tokens;
    return 0;
}

static int describe(struct call *call, const struct budget_scope *scope, enum account_kind kind,
                    json_t **ret, struct error *err)
{
    struct budget_status s;
    if (budget_status(call->api->budgets, scope, kind, &s, err) < 0)
        return error_code(err);
    const struct token_use *use = &s.row.use;
    const char *name = kind == ACCOUNT_RUN ? scope->run : NULL;
    /* clang-format off */
    *ret = json_pack("{s:s*, s:o, s:I, s:I, s:o, s:I, s:{s:I, s:I, s:I, s:I, s:I}, s:o}",
        "name", name,
        "tokens", json_tokens(s.limit),
        "spent", (json_int_t)token_use_total(use),
        "reserved", (json_int_t)s.row.held,
        "left", json_tokens(s.left > 0 ? MAX(0, s.left - s.row.held) : s.left),
        "calls", (json_int_t)s.row.calls,
        "usage",
            "input", (json_int_t)use->input,
            "output", (json_int_t)use->output,
            "cache_read", (json_int_t)use->cache_read,
            "cache_write", (json_int_t)use->cache_write,
            "unmetered", (json_int_t)use->unmetered,
        "resets_at", json_timestamp(s.resets_ms));
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

static int respond(struct call *call, const struct budget_scope *scope, enum account_kind kind,
                   struct error *err)
{
    json_t *description = NULL;
    if (describe(call, scope, kind, &description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, description);
    return 0;
}

static int top_up(struct call *call, const struct budget_scope *scope, enum account_kind kind,
                  struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    int64_t tokens = 0;
    if (call_read_object(call, &body, err) < 0 || read_tokens(body, false, &tokens, err) < 0 ||
        budget_top_up(call->api->budgets, scope, kind, tokens, err) < 0)
        return error_code(err);
    call_note(call, "%lld tokens for %s", (long long)tokens,
              kind == ACCOUNT_RUN       ? scope->run
              : kind == ACCOUNT_SANDBOX ? "the sandbox"
                                        : scope->tenant);
    return respond(call, scope, kind, err);
}

typedef int account_action(struct call *call, const struct budget_scope *scope,
                           enum account_kind kind, struct error *err);

/* ---- A sandbox's. */

static int on_sandbox(struct call *call, account_action *act, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    struct budget_scope scope = budget_scope_of(call->api->budgets, sandbox);
    return act(call, &scope, ACCOUNT_SANDBOX, err);
}

int handle_sandbox_budget(struct call *call, struct error *err)
{
    return on_sandbox(call, respond, err);
}

int handle_sandbox_top_up(struct call *call, struct error *err)
{
    return on_sandbox(call, top_up, err);
}

int budget_field_read(maybe_unused struct call *call, json_t *given, json_t **ret,
                      struct error *err)
{
    int64_t tokens = 0;
    if (read_tokens(given, true, &tokens, err) < 0)
        return error_wrap(err, "budget");
    *ret = budget_for_access(tokens);
    return *ret ? 0 : error_memory(err);
}

/* ---- A tenant's. */

static int on_tenant(struct call *call, account_action *act, struct error *err)
{
    cleanup(json_done) json_t *query = NULL;
    struct budget_scope scope = { .tenant = call->tenant };
    if (call_read_query(call, (const char *[]){ "tenant", NULL }, &query, err) < 0 ||
        field_text(query, "tenant", &scope.tenant, err) < 0)
        return error_code(err);
    if (!call->is_operator && !streq(scope.tenant, call->tenant))
        return error_set(err, ENOKEY, "only the operator's key may name another tenant");
    if (!tenant_name_valid(scope.tenant))
        return error_set(err, EINVAL, TENANT_NAME_RULE);
    return act(call, &scope, ACCOUNT_TENANT, err);
}

int handle_tenant_budget(struct call *call, struct error *err)
{
    return on_tenant(call, respond, err);
}

int handle_tenant_top_up(struct call *call, struct error *err)
{
    return on_tenant(call, top_up, err);
}

/* ---- Runs'. */

static int on_run(struct call *call, account_action *act, struct error *err)
{
    struct budget_scope scope = { .tenant = call->tenant };
    if (budget_name_run(&scope, call_param(call, "run"), err) < 0)
        return error_code(err);
    call_note(call, "%s", scope.run);
    return act(call, &scope, ACCOUNT_RUN, err);
}

static int set_run(struct call *call, const struct budget_scope *scope, enum account_kind kind,
                   struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    int64_t tokens = 0;
    if (call_read_object(call, &body, err) < 0 || read_tokens(body, true, &tokens, err) < 0 ||
        budget_set_run(call->api->budgets, scope, tokens, err) < 0)
        return error_code(err);
    return respond(call, scope, kind, err);
}

static int remove_run(struct call *call, const struct budget_scope *scope,
                      maybe_unused enum account_kind kind, struct error *err)
{
    if (budget_remove_run(call->api->budgets, scope, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_run_budget(struct call *call, struct error *err)
{
    return on_run(call, respond, err);
}

int handle_run_budget_set(struct call *call, struct error *err)
{
    return on_run(call, set_run, err);
}

int handle_run_budget_delete(struct call *call, struct error *err)
{
    return on_run(call, remove_run, err);
}

int handle_run_top_up(struct call *call, struct error *err)
{
    return on_run(call, top_up, err);
}

int handle_run_budget_list(struct call *call, struct error *err)
{
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(json_done) json_t *names = json_array(), *items = json_array();
    if (paging_read(call, (const char *[]){ PAGING_NAMES }, &paging, err) < 0 ||
        accounts_list_runs(engine_catalog(call->engine), call->tenant,
                           paging.cursor ? paging.cursor : "", paging.limit + 1, names, err) < 0)
        return error_code(err);
    struct budget_scope scope = { .tenant = call->tenant };
    for (size_t i = 0; i < MIN(json_array_size(names), paging.limit); i++) {
        json_t *item = NULL;
        text_copy(scope.run, sizeof(scope.run), json_string_value(json_array_get(names, i)));
        int r = describe(call, &scope, ACCOUNT_RUN, &item, err);
        if (r < 0 && r != -ENOENT) /* deleted meanwhile */
            return r;
        if (item && json_array_append_new(items, item) < 0)
            return error_memory(err);
    }
    paging_respond(call, "runs", items, json_array_size(names) > paging.limit ? scope.run : "");
    return 0;
}

int run_field_read(struct call *call, json_t *given, json_t **ret, struct error *err)
{
    struct budget_scope scope = { .tenant = call->tenant };
    struct budget_status status;
    const char *name = json_is_string(given) ? json_string_value(given) : "";
    if (budget_name_run(&scope, strlen(name) == json_string_length(given) ? name : "", err) < 0)
        return error_code(err);
    int r = budget_status(call->api->budgets, &scope, ACCOUNT_RUN, &status, err);
    if (r == -ENOENT)
        return error_set(err, EINVAL, "there is no run \"%s\": make it with PUT /v1/budget/runs/%s",
                         name, name);
    if (r >= 0)
        *ret = json_incref(given);
    return r;
}

json_t *run_field_show(maybe_unused struct call *call, json_t *stored)
{
    return stored ? json_incref(stored) : json_null();
}
