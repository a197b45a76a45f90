#include "api/e2b/control.h"

#include "api/bearer.h"
#include "api/fields.h"
#include "base/text.h"
#include "sandbox/access.h"
#include "sandbox/observer.h"
#include "sandbox/usage/metrics.h"

#define RETENTION_MIN_S 3600
#define RETENTION_MAX_S (100 * UINT64_C(31557600))

static void cut_calls(maybe_unused void *context, const char *id)
{
    bearers_evict(id);
}

static void add_variables(maybe_unused void *context, struct sandbox *sandbox, json_t *env)
{
    cleanup(json_done) json_t *template = sandbox_access(sandbox, ACCESS_E2B);
    if (template)
        json_object_update_new(env,
                               json_pack("{s:s, s:s, s:O}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                                         sandbox_id(sandbox), "E2B_TEMPLATE_ID", template));
}

void e2b_start(struct engine *engine)
{
    static struct sandbox_observer observer = { .withdrawn = cut_calls, .add_env = add_variables };
    engine_observe(engine, &observer);
}

int e2b_find(struct call *call, struct sandbox **ret, struct error *err)
{
    int r = call_find_sandbox(call, ret, err);
    if (r == -ENOENT || r == -EINVAL)
        return error_set(err, ENOENT, "sandbox \"%.128s\" was not found",
                         call_param(call, "sandbox"));
    return r;
}

int e2b_add_row(struct call *call, struct e2b_row *row, const char *request, struct error *err)
{
    random_hex(row->token, sizeof(row->token) - 1);
    random_hex(row->traffic_token, sizeof(row->traffic_token) - 1);
    return e2b_rows_add(engine_catalog(call->engine), row, request, err) < 0 ? error_code(err) : 0;
}

int e2b_enrol(struct call *call, struct sandbox *sandbox, struct e2b_row *row, const char *request,
              struct error *err)
{
    text_copy(row->id, sizeof(row->id), sandbox_id(sandbox));
    if (e2b_add_row(call, row, request, err) < 0)
        return error_code(err);
    return sandbox_meter(sandbox, err);
}

int e2b_row_of(struct call *call, struct sandbox *sandbox, bool adopt, struct e2b_row *ret,
               struct error *err)
{
    struct db *db = engine_catalog(call->engine);
    int r = e2b_rows_get(db, sandbox_id(sandbox), ret, err);
    if (r != -ENOENT)
        return r;
    cleanup(inventory_done) struct inventory own = { 0 };
    if (inventory_of(sandbox, &own, err) < 0)
        return error_code(err);
    *ret = (struct e2b_row){ 0 };
    text_copy(ret->id, sizeof(ret->id), sandbox_id(sandbox));
    text_copy(ret->template, sizeof(ret->template), own.items->row.image);
    if (!adopt)
        return 0;
    if (e2b_enrol(call, sandbox, ret, NULL, err) < 0)
        return error_code(err);
    return e2b_rows_get(db, sandbox_id(sandbox), ret, err); /* another call may have come first */
}

int e2b_read_timeout(const json_t *body, uint32_t *ret, struct error *err)
{
    uint64_t seconds = E2B_TIMEOUT_DEFAULT_S;
    if (field_count(body, "timeout", SECONDS_MAX, &seconds, err) < 0)
        return error_code(err);
    *ret = (uint32_t)MAX(seconds, 1);
    return 0;
}

int e2b_read_retention(const json_t *body, uint32_t *ret, struct error *err)
{
    uint64_t seconds = UINT64_MAX;
    if (field_count(body, "pausedRetentionSeconds", RETENTION_MAX_S, &seconds, err) < 0)
        return error_code(err);
    if (seconds < RETENTION_MIN_S)
        return error_set(err, EINVAL, "pausedRetentionSeconds must be at least %d",
                         RETENTION_MIN_S);
    *ret = seconds == UINT64_MAX ? 0 : (uint32_t)seconds;
    return 0;
}

int e2b_read_limit(const struct call *call, uint32_t *ret, struct error *err)
{
    uint64_t limit = E2B_PAGE_MAX;
    if (call_query_count(call, "limit", E2B_PAGE_MAX, &limit, err) < 0)
        return error_code(err);
    *ret = (uint32_t)limit;
    return limit ? 0 : error_set(err, EINVAL, "the query parameter limit must be at least 1");
}

const char *e2b_parameter(const json_t *query, const char *name)
{
    const char *text = json_text(query, name);
    return *text ? text : NULL;
}

int handle_e2b_hosted(maybe_unused struct call *call, struct error *err)
{
    return error_set(err, ENOSYS,
                     "this belongs to E2B's hosted service, and bothy does not have it; "
                     "docs/e2b.md says what to use instead");
}
