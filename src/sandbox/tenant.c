/* Who may have how many sandboxes, and how many awake. The server's count of those is in memory. So
 * is a tenant's, and in a shared cluster it is in the catalog too: from before a sandbox starts
 * until after it stops. */
#include "base/text.h"
#include "catalog/owners.h"
#include "cluster/cluster.h"
#include "sandbox/batch.h"
#include "sandbox/internal.h"
#include "sandbox/owner.h"
#include "sandbox/tenant_internal.h"
#include "sandbox/usage/disk.h"

/* Counting takes as long as there are sandboxes, so one count pays for a share of the room that it
 * finds. Other nodes spend the same room, and each may pass the limit by its credit. */
#define CREDIT_SHARE 8
#define CREDIT_SHARED_MAX 100
#define FULL_US_PER_SANDBOX 10 /* so that refusals cannot keep the catalog counting */

bool tenant_name_valid(const char *name)
{
    size_t len = strspn(name, LOWERCASE DIGITS "_-");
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

static int refuse_another(const struct tenant_config *config, struct error *err)
{
    return error_set(err, EBADSLT, "tenant %s has its limit of %u sandboxes: delete one",
                     config->name, config->max_sandboxes);
}

/* Returns 1, or 0 if it is time to count. */
static int spend_credit(struct engine *engine, const char *name, struct tenant **ret,
                        struct error *err)
{
    HOLD(&engine->lock);
    struct tenant *tenant = *ret = tenant_get(engine, name);
    if (!tenant)
        return error_memory(err);
    if (clock_us() < tenant->full_until_us)
        return refuse_another(&tenant->config, err);
    if (tenant->credit == 0)
        return tenant->config.max_sandboxes == 0;
    tenant->credit--;
    return 1;
}

int tenant_admit(struct engine *engine, const char *name, struct error *err)
{
    struct tenant *tenant = NULL;
    int spent = spend_credit(engine, name, &tenant, err);
    if (spent != 0)
        return MIN(spent, 0);
    int count = sandboxes_count(engine->db, name, err);
    if (count < 0)
        return count;

    HOLD(&engine->lock);
    if ((uint32_t)count >= tenant->config.max_sandboxes) {
        tenant->full_until_us = clock_us() + (int64_t)count * FULL_US_PER_SANDBOX;
        return refuse_another(&tenant->config, err);
    }
    uint32_t share = (tenant->config.max_sandboxes - (uint32_t)count) / CREDIT_SHARE;
    tenant->credit = cluster_is_shared() ? MIN(share, CREDIT_SHARED_MAX) : share;
    return 0;
}

static bool tenant_is_full(const struct tenant *tenant)
{
    return tenant->config.max_instances > 0 && tenant->awake >= tenant->config.max_instances;
}

static int refuse_for_tenant(const char *tenant, uint32_t max, struct error *err)
{
    return error_set(err, EAGAIN, "tenant %s is running its limit of %u sandboxes", tenant, max);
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
        return refuse_for_tenant(tenant->config.name, tenant->config.max_instances, err);
    if (engine->awake - engine->pooled >= engine->config.max_instances)
        return refuse_for_server(engine, err);
    return 0;
}

static int check_room_here(struct engine *engine, const char *name, struct error *err)
{
    HOLD(&engine->lock);
    const struct tenant *tenant = tenant_get(engine, name);
    return tenant ? check_room(engine, tenant, err) : error_memory(err);
}

int slots_count(struct engine *engine, const char *name, struct error *err)
{
    if (cluster_is_shared())
        return owners_count_awake(engine->db, name, err);
    HOLD(&engine->lock);
    const struct tenant *tenant = tenant_get(engine, name);
    return tenant ? (int)tenant->awake : error_memory(err);
}

int slot_check(struct engine *engine, const char *name, struct error *err)
{
    uint32_t max = cluster_is_shared() ? engine_tenant(engine, name)->max_instances : 0;
    int count = max ? slots_count(engine, name, err) : 0;
    if (count < 0)
        return count;
    return max && (uint32_t)count >= max ? refuse_for_tenant(name, max, err)
                                         : check_room_here(engine, name, err);
}

struct engine_load engine_load(struct engine *engine)
{
    struct error ignored;
    bool disk_full = disk_check_reserve(engine, &ignored) < 0;
    HOLD(&engine->lock);
    return (struct engine_load){ engine->awake - engine->pooled, engine->config.max_instances,
                                 disk_full };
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

static bool is_counted_by_all(const struct sandbox *sandbox)
{
    return cluster_is_shared() && !sandbox->row.pooled && !sandbox->deleted;
}

static int share(struct sandbox *sandbox, uint32_t max, struct error *err)
{
    const struct sandbox_row *row = &sandbox->row;
    if (!is_counted_by_all(sandbox))
        return 0;
    int r = owners_wake(sandbox->engine->db, row->id, row->tenant, max, err);
    return r == 0 ? refuse_for_tenant(row->tenant, max, err) : MIN(r, 0);
}

/* An evacuation sets `stopping` and then reads the catalog, so one of the two sees the other. */
int slot_share(struct sandbox *sandbox, struct error *err)
{
    if (share(sandbox, sandbox->tenant->config.max_instances, err) < 0)
        return error_code(err);
    return sandbox->engine->stopping ? error_set(err, EAGAIN, "the server is stopping") : 0;
}

int slot_take(struct sandbox *sandbox, struct error *err)
{
    int crowded = claim(sandbox, err);
    if (crowded < 0)
        return crowded;
    if (slot_share(sandbox, err) < 0) {
        slot_return(sandbox);
        return error_code(err);
    }
    if (crowded)
        pool_evict(sandbox->engine);
    return 0;
}

static void lock_and_set_awake(struct sandbox *sandbox, bool awake)
{
    HOLD(&sandbox->engine->lock);
    set_awake(sandbox, awake);
}

int slot_force(struct sandbox *sandbox, struct error *err)
{
    lock_and_set_awake(sandbox, true);
    sandbox->calls++;
    return share(sandbox, 0, err);
}

void slot_return(struct sandbox *sandbox)
{
    lock_and_set_awake(sandbox, false);
    struct error ignored;
    if (is_counted_by_all(sandbox) &&
        owners_rest(sandbox->engine->db, sandbox->row.id, &ignored) < 0)
        sandbox->engine->slots_doubtful = true;
}

static int return_if_asleep(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->lock);
    return sandbox->awake ? 0 : owners_rest(sandbox->engine->db, sandbox->row.id, err);
}

int slots_reconcile(struct engine *engine, struct error *err)
{
    if (!atomic_exchange(&engine->slots_doubtful, false))
        return 0;
    cleanup(buf_done) struct buf ids = { .limit = (size_t)2 * ID_LEASED_RANGES * ID_SIZE };
    if (owners_running_here(engine->db, &ids, err) >= 0 &&
        batch_each(engine, &ids, return_if_asleep, 1, err) == 0)
        return 0;
    engine->slots_doubtful = true;
    return error_code(err);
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
