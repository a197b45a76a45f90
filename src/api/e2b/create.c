/* New sandboxes: from a template, from a snapshot, or as copies of another. */
#include "api/e2b/control.h"
#include "api/e2b/volumes.h"
#include "api/fields.h"
#include "api/offshoot.h"
#include "api/placement.h"
#include "base/text.h"
#include "sandbox/rest.h"
#include "sandbox/shape.h"
#include "template/template.h"

#define FORKS_MAX 100

/* What a create asks for. The spec borrows from the rest, and from the body. */
struct order {
    struct sandbox_spec spec;
    struct e2b_row row;
    struct checkpoint *snapshot;
    json_t *env, *volumes;
    struct template_choice template;
};

static void order_done(struct order *order)
{
    checkpoint_done(&order->snapshot);
    json_done(&order->spec.access);
    json_done(&order->env);
    json_done(&order->volumes);
}

static int read_lifetime(const json_t *body, struct sandbox_spec *spec, struct error *err)
{
    bool pauses = false, keeps_memory = true, resumes = false;
    struct lifetime *life = &spec->lifetime;
    if (e2b_read_timeout(body, &spec->timeout_s, err) < 0 ||
        e2b_read_retention(body, &life->retention_s, err) < 0 ||
        field_bool(body, "autoPause", &pauses, err) < 0 ||
        field_bool(body, "autoPauseMemory", &keeps_memory, err) < 0 ||
        field_bool(json_object_get(body, "autoResume"), "enabled", &resumes, err) < 0)
        return error_code(err);
    if (!keeps_memory && (!pauses || resumes))
        return error_set(err, EINVAL, "autoPauseMemory: false needs autoPause, and no autoResume");
    if (pauses)
        life->on_timeout = keeps_memory ? ON_TIMEOUT_PAUSE : ON_TIMEOUT_PAUSE_FILES;
    life->stays_paused = !resumes;
    life->renews = true;
    life->renew_s = MAX(spec->timeout_s, E2B_TIMEOUT_DEFAULT_S);
    return 0;
}

/* The template's, unless the body has its own. */
static int read_size(const struct call *call, const json_t *body, struct order *order,
                     struct error *err)
{
    uint64_t cpus = 0, memory_mb = 0;
    char *type = order->template.instance_type;
    if (field_count(body, "cpuCount", UINT16_MAX, &cpus, err) < 0 ||
        field_count(body, "memoryMB", UINT32_MAX, &memory_mb, err) < 0 ||
        ((cpus || memory_mb) &&
         shape_choose(call->engine, (uint32_t)cpus, (uint32_t)memory_mb, type, err) < 0))
        return error_code(err);
    order->spec.instance_type = shape_find(call->engine, type) ? type : NULL;
    return 0;
}

static int refuse_hosted(const json_t *body, struct error *err)
{
    if (json_is_object(json_object_get(body, "mcp")))
        return error_set(err, ENOSYS, "the MCP gateway belongs to E2B's hosted service");
    if (json_object_size(json_object_get(json_object_get(body, "iam"), "tokens")) > 0)
        return error_set(err, ENOSYS, "workload identity belongs to E2B's hosted service");
    return 0;
}

/* An image comes first, then a snapshot, and then the host for the two that every SDK assumes. */
static int resolve_template(const struct call *call, struct order *order, struct error *err)
{
    const char *name = order->row.template;
    int r = template_choose(call->engine, call->tenant, name, &order->template, err);
    if (r < 0 && r != -ENOENT && r != -EINVAL)
        return r;
    if (*order->template.build) {
        order->spec.image = order->template.image;
        return 0;
    }
    int found = e2b_snapshot_find(call, name, &order->snapshot, err);
    order->spec.from = order->snapshot;
    if (found != 0 || r == 0)
        return MIN(found, 0);
    return error_set(err, ENOENT, "template '%s' not found", name);
}

/* A snapshot's variables stay, unless the new ones replace them. */
static int read_env(const json_t *body, struct order *order, struct error *err)
{
    if (field_strings(body, "envVars", &order->spec.env, err) < 0)
        return error_code(err);
    if (!order->spec.env || !order->snapshot || !order->snapshot->env)
        return 0;
    order->env = json_copy(order->snapshot->env);
    if (json_object_update(order->env, (json_t *)order->spec.env) < 0)
        return error_memory(err);
    order->spec.env = order->env;
    return 0;
}

static int read_order(struct call *call, const json_t *body, struct order *order, struct error *err)
{
    const char *template = "base";
    struct sandbox_spec *spec = &order->spec;
    if (refuse_hosted(body, err) < 0 || field_text(body, "templateID", &template, err) < 0)
        return error_code(err);
    if (!text_copy(order->row.template, sizeof(order->row.template), template))
        return error_set(err, EINVAL, "templateID may have %d characters", IMAGE_NAME_SIZE - 1);
    if (!(spec->access = json_pack("{s:s}", ACCESS_E2B, template)))
        return error_memory(err);
    if (resolve_template(call, order, err) < 0 || read_lifetime(body, spec, err) < 0 ||
        read_size(call, body, order, err) < 0 || read_env(body, order, err) < 0 ||
        field_strings(body, "metadata", &spec->metadata, err) < 0 ||
        e2b_read_volume_mounts(body, &order->volumes, err) < 0)
        return error_code(err);
    spec->volumes = order->volumes;
    return e2b_network_read(call, body, spec->access, &order->row, err);
}

static int fulfil(struct call *call, struct order *order, const char *request, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    order->spec.tenant = call->tenant;
    if (placement_create(call, &order->spec, &sandbox, err) < 0 ||
        e2b_enrol(call, sandbox, &order->row, request, err) < 0 ||
        (*order->template.build &&
         builds_count_spawn(engine_catalog(call->engine), order->template.build, err) < 0))
        return error_code(err);
    /* A retry can overlap the call that it repeats. The first to be stored answers both. */
    if (request && e2b_rows_get_requested(engine_catalog(call->engine), call->tenant, request,
                                          &order->row, err) < 0)
        return error_code(err);
    if (streq(order->row.id, sandbox_id(sandbox)))
        sandbox_done(&sandbox);
    return 0;
}

int handle_e2b_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(order_done) struct order order = { 0 };
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    const char *request = http_header(call->request, "Idempotency-Key");
    if (request && (!*request || strlen(request) > UINT8_MAX))
        return error_set(err, EINVAL, "Idempotency-Key has 1 to %d characters", UINT8_MAX);
    int r = request ? e2b_rows_get_requested(engine_catalog(call->engine), call->tenant, request,
                                             &order.row, err)
                    : -ENOENT;
    if (r == -ENOENT && (r = read_order(call, body, &order, err)) == 0)
        r = fulfil(call, &order, request, err);
    if (r < 0)
        return r;
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), order.row.id);
    call_note(call, "%s", order.row.template);
    http_respond_json(call->request, 201, e2b_describe_handle(call, &order.row));
    return 0;
}

static int make_fork(struct call *call, struct order *order, struct error *err)
{
    cleanup(sandbox_discard) struct sandbox *child = NULL;
    char node[ID_SIZE];
    order->spec.tenant = call->tenant;
    if (sandbox_create(call->engine, &order->spec, &child, err) < 0)
        return offshoot_find_place(call, &order->spec, node, err)
                   ?: offshoot_create(call, node, &order->spec, order->row.id, err)
                   ?: e2b_add_row(call, &order->row, NULL, err);
    if (e2b_enrol(call, child, &order->row, NULL, err) < 0)
        return error_code(err);
    sandbox_done(&child);
    return 0;
}

/* Each succeeds or fails by itself. */
static json_t *fork_once(struct call *call, struct order *order)
{
    struct error err;
    if (make_fork(call, order, &err) == 0)
        return json_pack("{s:o}", "sandbox", e2b_describe_handle(call, &order->row));
    return json_pack("{s:{s:i, s:o}}", "error", "code", failure_of(NULL, err.code)->status,
                     "message", json_lossy(err.message, strlen(err.message)));
}

int handle_e2b_fork(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *results = json_array();
    cleanup(sandbox_done) struct sandbox *parent = NULL;
    cleanup(inventory_done) struct inventory own = { 0 };
    cleanup(order_done) struct order order = { 0 };
    uint64_t count = 1;
    if (call_read_object(call, &body, err) < 0 || e2b_find(call, &parent, err) < 0 ||
        e2b_read_timeout(body, &order.spec.timeout_s, err) < 0 ||
        field_count(body, "count", FORKS_MAX, &count, err) < 0)
        return error_code(err);
    if (count == 0)
        return error_set(err, EINVAL, "count must be at least 1");
    if (sandbox_is_paused(parent))
        return error_set(err, ENOTCONN, "the sandbox is paused: resume it first");
    if (e2b_row_of(call, parent, false, &order.row, err) < 0 ||
        inventory_of(parent, &own, err) < 0 ||
        checkpoint_create_hidden(parent, true, &order.snapshot, err) < 0)
        return error_code(err);
    order.spec.from = order.snapshot;
    order.spec.metadata = own.items->metadata;
    order.spec.lifetime = own.items->row.lifetime;
    while (count-- > 0)
        if (json_array_append_new(results, fork_once(call, &order)) < 0)
            return error_memory(err);
    http_respond_json(call->request, 201, take_ptr(&results));
    return 0;
}
