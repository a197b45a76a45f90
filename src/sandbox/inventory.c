#include "sandbox/inventory.h"

#include "base/text.h"
#include "catalog/owners.h"
#include "cluster/cluster.h"
#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"

/* The metadata stays text until the catalog is unlocked: a page can have megabytes of it. */
static int collect(const struct sandbox_row *row, const char *metadata, void *context,
                   struct error *err)
{
    struct inventory *inventory = context;
    struct sandbox_info *info = &inventory->items[inventory->count++];
    info->row = *row;
    info->metadata = json_string_nocheck(metadata);
    return info->metadata ? 0 : error_memory(err);
}

static int list_awake(struct engine *engine, const char *tenant, json_t **ret, struct error *err)
{
    bool shared = cluster_is_shared();
    if (!(*ret = shared ? json_array() : registry_awake_ids(engine, tenant)))
        return error_memory(err);
    return shared ? owners_list_awake(engine->db, tenant, *ret, err) : 0;
}

static bool is_awake(struct engine *engine, const struct sandbox_row *row)
{
    return streq(row->node, cluster_node()) ? registry_is_awake(engine, row->id) : row->awake_there;
}

int inventory_list(struct engine *engine, const struct sandbox_selection *selection,
                   enum sandbox_state state, struct inventory *ret, struct error *err)
{
    struct sandbox_selection narrowed = *selection;
    cleanup(json_done) json_t *awake = NULL;
    narrowed.paused = state == SANDBOX_PAUSED;
    narrowed.unpaused = state == SANDBOX_SLEEPING;
    if (state == SANDBOX_RUNNING || state == SANDBOX_SLEEPING) {
        if (list_awake(engine, selection->tenant, &awake, err) < 0)
            return error_code(err);
        *(state == SANDBOX_RUNNING ? &narrowed.among : &narrowed.except) = awake;
    }
    if (!(ret->items = calloc(selection->limit, sizeof(*ret->items))))
        return error_memory(err);
    if (sandboxes_list(engine->db, &narrowed, collect, ret, err) < 0)
        return error_code(err);
    for (struct sandbox_info *info = ret->items; info < ret->items + ret->count; info++) {
        cleanup(json_done) json_t *text = take_ptr(&info->metadata);
        if (json_parse(json_string_value(text), json_string_length(text), &info->metadata, err) < 0)
            return error_code(err);
        info->type = row_type(engine, &info->row);
        info->idle_s = row_idle_s(engine, &info->row);
        info->awake = awake ? state == SANDBOX_RUNNING : is_awake(engine, &info->row);
    }
    return 0;
}

int inventory_of(const struct sandbox *sandbox, struct inventory *ret, struct error *err)
{
    cleanup(json_done) json_t *ids = json_pack("[s]", sandbox->row.id);
    if (!ids)
        return error_memory(err);
    const struct sandbox_selection selection = { sandbox->row.tenant, 1, .among = ids,
                                                 .keeper = sandbox->row.keeper };
    if (inventory_list(sandbox->engine, &selection, SANDBOX_ANY, ret, err) < 0)
        return error_code(err);
    return ret->count == 1 ? 0 : error_set(err, EIDRM, "the sandbox was deleted");
}

void inventory_done(struct inventory *inventory)
{
    while (inventory->count > 0)
        json_decref(inventory->items[--inventory->count].metadata);
    mem_done(&inventory->items);
}

json_t *sandbox_env_names(const struct sandbox *sandbox)
{
    cleanup(json_done) json_t *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach(sandbox->env, name, value)
        if (json_array_append_new(names, json_string(name)) < 0)
            return NULL;
    return take_ptr(&names);
}
