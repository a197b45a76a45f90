/* Who may have how many sandboxes awake. */
#include "base/text.h"
#include "sandbox/internal.h"

bool tenant_name_valid(const char *name)
{
    size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_-");
    return len > 0 && len < TENANT_SIZE && name[len] == '\0';
}

const struct tenant_config *engine_tenant(const struct engine *engine, const char *name)
{
    for (size_t i = 0; i < engine->config.tenant_count; i++)
        if (streq(engine->config.tenants[i].name, name))
            return &engine->config.tenants[i];
    return engine->config.tenant_defaults;
}

struct tenant *tenant_get(struct engine *engine, const char *name)
{
    struct tenant **link = &engine->tenants;
    while (*link && !streq((*link)->config.name, name))
        link = &(*link)->next;
    if (*link || !(*link = calloc(1, sizeof(**link))))
        return *link;

    struct tenant_config *config = &(*link)->config;
    *config = *engine_tenant(engine, name);
    text_copy(config->name, sizeof(config->name), name);
    return *link;
}

static bool tenant_is_full(const struct tenant *tenant)
{
    return tenant->config.max_instances > 0 && tenant->awake >= tenant->config.max_instances;
}

static int refuse_for_tenant(const struct tenant *tenant, struct error *err)
{
    return error_set(err, EAGAIN, "tenant %s is running its limit of %u sandboxes",
                     tenant->config.name, tenant->config.max_instances);
}

static int refuse_for_server(const struct engine *engine, struct error *err)
{
    return error_set(err, EAGAIN, "the server is running its limit of %u sandboxes",
                     engine->config.max_instances);
}

/* Leaving the pools out, whose sandboxes give way. */
static int check_room(const struct engine *engine, const struct tenant *tenant, struct error *err)
{
    if (tenant_is_full(tenant))
        return refuse_for_tenant(tenant, err);
    if (engine->awake - engine->pooled >= engine->config.max_instances)
        return refuse_for_server(engine, err);
    return 0;
}

int slot_check(struct engine *engine, const char *name, struct error *err)
{
    HOLD(&engine->lock);
    const struct tenant *tenant = tenant_get(engine, name);
    return tenant ? check_room(engine, tenant, err) : error_memory(err);
}

static void set_awake(struct sandbox *sandbox, bool awake)
{
    uint32_t change = (uint32_t)awake - (uint32_t)sandbox->awake;
    sandbox->awake = awake;
    sandbox->engine->awake += change;
    if (sandbox->row.pooled)
        sandbox->engine->pooled += change;
    else
        sandbox->tenant->awake += change;
}

/* Returns 1 if the slot is one that a pool must give up. */
static int claim(struct sandbox *sandbox, struct error *err)
{
    struct engine *engine = sandbox->engine;
    HOLD(&engine->lock);
    bool crowded = engine->awake >= engine->config.max_instances;
    if (sandbox->row.pooled && crowded)
        return refuse_for_server(engine, err);
    if (!sandbox->row.pooled && check_room(engine, sandbox->tenant, err) < 0)
        return error_code(err);
    set_awake(sandbox, true);
    return crowded;
}

int slot_take(struct sandbox *sandbox, struct error *err)
{
    int crowded = claim(sandbox, err);
    if (crowded > 0)
        pool_evict(sandbox->engine);
    return MIN(crowded, 0);
}

void slot_force(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    set_awake(sandbox, true);
}

void slot_return(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    set_awake(sandbox, false);
}

bool slot_assign(struct sandbox *sandbox)
{
    if (tenant_is_full(sandbox->tenant))
        return false;
    bool awake = sandbox->awake;
    set_awake(sandbox, false);
    sandbox->row.pooled = false;
    census_wake(sandbox);
    set_awake(sandbox, awake);
    return true;
}
