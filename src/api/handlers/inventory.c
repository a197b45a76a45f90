/* Lists and describes sandboxes. */
#include "api/handlers/inventory.h"

#include "api/access_fields.h"
#include "api/handlers/ports.h"
#include "api/paging.h"
#include "api/peers.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/inventory.h"
#include "sandbox/usage/disk.h"
#include "sandbox/usage/metrics.h"

#define METADATA_FILTER "metadata."

static const char *const state_names[] = {
    [SANDBOX_RUNNING] = "running",
    [SANDBOX_SLEEPING] = "sleeping",
    [SANDBOX_PAUSED] = "paused",
};

const char *const on_timeout_names[] = { "delete", "pause", "pause_files" };

static json_t *describe_limits(const struct sandbox_limits *limits)
{
    return json_pack("{s:I, s:f, s:I, s:I, s:I}", "memory_mb", (json_int_t)limits->memory_mb,
                     "cpus", limits->cpu_millis / 1000.0, "processes",
                     (json_int_t)limits->processes, "disk_mb", (json_int_t)limits->disk_mb, "files",
                     (json_int_t)limits->files);
}

static json_t *describe_use(struct disk_use used)
{
    return json_pack("{s:I, s:I}", "bytes", (json_int_t)used.bytes, "files",
                     (json_int_t)used.files);
}

static json_t *optional_limit(uint32_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

static json_t *describe_allowances(const struct disk_report *report)
{
    /* clang-format off */
    return json_pack("{s:o, s:o, s:{s:o, s:o}}",
                     "write_barred", json_optional(report->barred.code ? report->barred.message : ""),
                     "tenant_disk_used", describe_use(report->tenant_used),
                     "tenant_limits", "disk_mb", optional_limit(report->tenant_disk_mb),
                                      "files", optional_limit(report->tenant_files));
    /* clang-format on */
}

/* Null on one machine, and for one that no node has had yet. */
static json_t *describe_node(const char *id)
{
    struct node node = { 0 };
    struct error ignored;
    return json_optional(*id && cluster_find_node(id, &node, &ignored) >= 0 ? node.name : "");
}

static json_t *describe_recovery(struct recovery recovery)
{
    return recovery.at_ms ? json_pack("{s:o, s:o}", "at", json_timestamp(recovery.at_ms),
                                      "files_from", json_timestamp(recovery.from_ms))
                          : json_null();
}

static json_t *describe(const struct sandbox_info *info)
{
    const struct sandbox_row *row = &info->row;
    enum sandbox_state state = info->awake  ? SANDBOX_RUNNING
                               : row->pause ? SANDBOX_PAUSED
                                            : SANDBOX_SLEEPING;
    /* clang-format off */
    return json_pack("{s:s, s:o, s:s, s:b, s:o, s:s, s:s, s:o, s:O, s:b, s:I, s:o, s:o, s:s, s:b,"
                     " s:o, s:o}",
                     "id", row->id,
                     "name", json_optional(row->name),
                     "state", state_names[state],
                     "processes_lost", row->processes_lost,
                     "disk_used", describe_use(row->used),
                     "image", row->image,
                     "instance_type", info->type->name,
                     "limits", describe_limits(&info->type->limits),
                     "metadata", info->metadata,
                     "ephemeral", row->ephemeral,
                     "idle_s", (json_int_t)info->idle_s,
                     "created_at", json_timestamp(row->created_ms),
                     "expires_at", json_timestamp(row->expires_ms),
                     "on_timeout", on_timeout_names[row->lifetime.on_timeout],
                     "auto_resume", !row->lifetime.stays_paused,
                     "node", describe_node(row->node),
                     "recovered", describe_recovery(row->recovery));
    /* clang-format on */
}

int respond_with_sandbox(struct call *call, struct sandbox *sandbox, struct error *err)
{
    cleanup(inventory_done) struct inventory inventory = { 0 };
    struct disk_report disk;
    if (inventory_of(sandbox, &inventory, err) < 0 || disk_report(sandbox, &disk, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *description = describe(inventory.items);
    if (json_object_set_new(description, "env_names", sandbox_env_names(sandbox)) < 0 ||
        json_object_update_new(description, describe_allowances(&disk)) < 0)
        return error_memory(err);
    if (access_fields_show(call, sandbox, description, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, take_ptr(&description));
    return 0;
}

int handle_sandbox_get(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    disk_freshen(sandbox);
    return respond_with_sandbox(call, sandbox, err);
}

static json_t *describe_sample(const struct sample *sample)
{
    /* clang-format off */
    return json_pack("{s:o, s:f, s:I, s:I, s:I}",
                     "time", json_timestamp(sample->time_ms),
                     "cpus", sample->cpu_millis / 1000.0,
                     "memory_bytes", (json_int_t)sample->memory_bytes,
                     "cache_bytes", (json_int_t)sample->cache_bytes,
                     "disk_bytes", (json_int_t)sample->disk_bytes);
    /* clang-format on */
}

int handle_sandbox_metrics(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    struct sample samples[SAMPLES_MAX];
    if (call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    int count = sandbox_metrics(sandbox, samples, err);
    if (count < 0)
        return count;
    cleanup(json_done) json_t *list = json_array();
    for (int i = 0; i < count; i++)
        if (json_array_append_new(list, describe_sample(&samples[i])) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "samples", list));
    return 0;
}

static int read_state(const char *text, enum sandbox_state *ret, struct error *err)
{
    for (*ret = SANDBOX_PAUSED; *ret != SANDBOX_ANY; (*ret)--)
        if (text && streq(text, state_names[*ret]))
            return 0;
    return text ? error_set(err, EINVAL, "state must be running, sleeping or paused") : 0;
}

/* Leaves `ret` NULL if no metadata is asked for. */
static int read_metadata(json_t *query, json_t **ret, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach(query, name, value) {
        const char *key = text_after(name, METADATA_FILTER);
        if (key && json_object_set(*ret ? *ret : (*ret = json_object()), key, value) < 0)
            return error_memory(err);
    }
    if (json_object_size(*ret) > SANDBOX_METADATA_KEYS_MAX)
        return error_set(err, EINVAL, "metadata may have %d keys", SANDBOX_METADATA_KEYS_MAX);
    return 0;
}

static int read_use(struct sandbox *sandbox, json_t **ret, struct error *err)
{
    struct sample sample;
    int found = sandbox_last_sample(sandbox, &sample, err);
    if (found > 0)
        *ret = describe_sample(&sample);
    return found;
}

/* One sandbox that is going, or has no cgroup, must not fail the list. */
struct survey use_survey = { { "use" }, read_use, .lenient = true };

static int add_details(struct call *call, const struct inventory *inventory, json_t *items,
                       struct error *err)
{
    cleanup(json_done) json_t *awake = json_array(), *uses = json_object();
    for (size_t i = 0; i < json_array_size(items); i++)
        if (inventory->items[i].awake &&
            json_array_append_new(awake, json_string(inventory->items[i].row.id)) < 0)
            return error_memory(err);
    if (survey_take(&use_survey, call->tenant, awake, uses, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *id = inventory->items[i].row.id;
        json_t *item = json_array_get(items, i), *ports = NULL;
        if (describe_ports(call, id, &ports, err) < 0)
            return error_code(err);
        if (json_object_set_new(item, "ports", ports) < 0 ||
            json_object_set(item, "use", json_object_get(uses, id) ?: json_null()) < 0)
            return error_memory(err);
    }
    return 0;
}

static int respond_with_page(struct call *call, const struct inventory *inventory, size_t limit,
                             struct error *err)
{
    bool details = false;
    if (call_query_flag(call, "details", &details, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *items = json_array();
    for (size_t i = 0; i < MIN(inventory->count, limit); i++)
        if (json_array_append_new(items, describe(&inventory->items[i])) < 0)
            return error_memory(err);
    if (details && add_details(call, inventory, items, err) < 0)
        return error_code(err);
    if (details)
        http_add_header(call->request, "Cache-Control", "no-store");
    char cursor[PAGING_PLACE_SIZE] = "";
    if (inventory->count > limit) {
        const struct sandbox_row *last = &inventory->items[limit - 1].row;
        paging_write_place(last->id, last->created_ms, cursor);
    }
    paging_respond(call, "sandboxes", items, cursor);
    return 0;
}

int handle_sandbox_list(struct call *call, struct error *err)
{
    static const char *const filters[] = { "name", "state", "details", METADATA_FILTER,
                                           PAGING_NAMES };
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(json_done) json_t *metadata = NULL;
    enum sandbox_state state = SANDBOX_ANY;
    struct paging_place after = { 0 };
    if (paging_read(call, filters, &paging, err) < 0 ||
        paging_read_place(&paging, &after, err) < 0 ||
        read_state(paging_filter(&paging, "state"), &state, err) < 0 ||
        read_metadata(paging.query, &metadata, err) < 0)
        return error_code(err);

    struct sandbox_selection selection = {
        .tenant = call->tenant,
        .limit = paging.limit + 1, /* to learn whether there is another page */
        .name = paging_filter(&paging, "name"),
        .metadata = metadata,
        .before_ms = after.created_ms,
        .before_id = *after.id ? after.id : NULL,
    };
    cleanup(inventory_done) struct inventory inventory = { 0 };
    if (inventory_list(call->engine, &selection, state, &inventory, err) < 0)
        return error_code(err);
    return respond_with_page(call, &inventory, paging.limit, err);
}
