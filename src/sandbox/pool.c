#include "sandbox/pool.h"

#include "base/log.h"
#include "base/text.h"
#include "sandbox/internal.h"
#include "sandbox/process.h"
#include "sandbox/tenant_internal.h"

#define COURTESY_MS 10 /* after a take, the CPU is left to that sandbox's first command */
#define RETRY_MS 5000
#define REHEARSAL_MS 5000

/* Needs the engine's lock. */
static struct sandbox *pop(struct tenant *tenant)
{
    struct sandbox *first = tenant->warm;
    if (first) {
        tenant->warm = take_ptr(&first->next_warm);
        tenant->warm_count--;
    }
    return first;
}

static bool fits(const struct sandbox_row *have, const struct sandbox_row *want)
{
    return streq(have->instance_type, want->instance_type) && streq(have->image, want->image) &&
           streq(have->layer, want->layer) && streq(have->base, want->base) &&
           have->ephemeral == want->ephemeral && have->unprivileged == want->unprivileged &&
           !*want->keeper;
}

/* Nobody can find the sandbox before it is all that was asked for, since this holds the lock. */
static struct sandbox *assign(struct engine *engine, const struct blueprint *blueprint, json_t *env)
{
    const struct sandbox_row *row = &blueprint->row;
    HOLD(&engine->lock);
    struct tenant *tenant = tenant_get(engine, row->tenant);
    if (!tenant || !tenant->warm || !fits(&tenant->warm->row, row) || !slot_assign(tenant->warm))
        return NULL;
    struct sandbox *sandbox = pop(tenant);
    tenant->taken_ms = clock_ms();
    text_copy(sandbox->row.name, sizeof(sandbox->row.name), row->name);
    text_copy(sandbox->row.tie, sizeof(sandbox->row.tie), row->tie);
    sandbox->row.idle_s = row->idle_s;
    sandbox->row.created_ms = row->created_ms;
    sandbox->row.expires_ms = row->expires_ms;
    sandbox->row.lifetime = row->lifetime;
    json_decref(sandbox->env);
    sandbox->env = json_incref(env);
    json_decref(sandbox->access);
    sandbox->access = json_incref(blueprint->access);
    return sandbox;
}

int pool_take(struct engine *engine, const struct blueprint *blueprint, struct sandbox **ret,
              struct error *err)
{
    /* The pooled have wires, and no volumes. */
    if (access_is_offline(blueprint->access) || json_object_size(blueprint->volumes) > 0)
        return 0;
    cleanup(json_done) json_t *env = NULL;
    if (json_parse(blueprint->env.data, blueprint->env.len, &env, err) < 0)
        return error_code(err);
    /* One that has died in the pool is as good as asleep: its first call starts it again. */
    cleanup(sandbox_discard) struct sandbox *sandbox = assign(engine, blueprint, env);
    if (!sandbox)
        return 0;
    pthread_mutex_lock(&sandbox->lock);
    NOTIFY(engine, access_changed, sandbox);
    pthread_mutex_unlock(&sandbox->lock);
    if (blueprint_store(blueprint, sandbox, err) < 0 || slot_share(sandbox, err) < 0)
        return error_code(err);
    *ret = take_ptr(&sandbox);
    return 1;
}

void pool_evict(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    struct tenant *fullest = NULL;
    for (struct tenant *each = engine->tenants; each; each = each->next)
        if (!fullest || each->warm_count > fullest->warm_count)
            fullest = each;
    struct sandbox *evicted = fullest ? pop(fullest) : NULL;
    pthread_mutex_unlock(&engine->lock);
    sandbox_discard(&evicted);
}

static bool wants_one(struct engine *engine, const struct tenant *tenant)
{
    HOLD(&engine->lock);
    uint32_t target = tenant->config.warm_pool;
    bool urgent = tenant->warm_count < target / 2;
    return !engine->stopping && !tenant->pool_shut && tenant->warm_count < target &&
           engine->awake < engine->config.max_instances &&
           (urgent || clock_ms() - tenant->taken_ms >= COURTESY_MS);
}

/* False if its slot has been given to another in the meantime. */
static bool push(struct sandbox *sandbox)
{
    struct engine *engine = sandbox->engine;
    HOLD(&engine->lock);
    if (engine->awake > engine->config.max_instances)
        return false;
    struct sandbox **link = &sandbox->tenant->warm;
    while (*link)
        link = &(*link)->next_warm;
    *link = sandbox;
    sandbox->tenant->warm_count++;
    return true;
}

/* A sandbox's first program is slow to start, because its files have yet to be looked up. */
static int rehearse(struct sandbox *sandbox, struct error *err)
{
    const struct process_spec spec = {
        .argv = (const char *[]){ "env", "true", NULL },
        .timeout_ms = REHEARSAL_MS,
    };
    struct process_exit exit;
    return process_run(sandbox, &spec, NULL, NULL, &exit, err);
}

/* Returns 1 if the tenant's pool has grown. */
static int fill_one(struct engine *engine, struct tenant *tenant, struct error *err)
{
    HOLD(&engine->filling);
    if (!wants_one(engine, tenant))
        return 0;
    cleanup(blueprint_done) struct blueprint blueprint = { 0 };
    const struct sandbox_spec spec = { .tenant = tenant->config.name };
    if (blueprint_draw(engine, &spec, &blueprint, err) < 0)
        return error_code(err);
    blueprint.row.pooled = true;
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    if (sandbox_build(engine, &blueprint, &sandbox, err) < 0 || rehearse(sandbox, err) < 0)
        return err->code == EAGAIN ? 0 : error_code(err);
    if (!push(sandbox))
        return 0;
    sandbox = NULL;
    return 1;
}

static struct tenant *find_tenant(struct engine *engine, const char *name)
{
    HOLD(&engine->lock);
    return tenant_get(engine, name);
}

/* One for each pool in turn, so that all share what room there is. Returns how many it made. */
static int fill_round(struct engine *engine, struct error *err)
{
    int made = 0;
    for (size_t i = 0; i < engine->config.tenant_count; i++) {
        if (engine->config.tenants[i].warm_pool == 0)
            continue;
        struct tenant *tenant = find_tenant(engine, engine->config.tenants[i].name);
        int r = tenant ? fill_one(engine, tenant, err) : error_memory(err);
        if (r < 0)
            return r;
        made += r;
    }
    return made;
}

static void *fill_loop(void *context)
{
    struct engine *engine = context;
    while (!engine->stopping) {
        struct error err;
        int made = fill_round(engine, &err);
        if (made < 0)
            log_warn("fill the warm pool: %s", err.message);
        sleep_ms(made < 0 ? RETRY_MS : made == 0 ? POOL_PERIOD_MS : 0);
    }
    return NULL;
}

int pool_start(struct engine *engine, struct error *err)
{
    for (size_t i = 0; i < engine->config.tenant_count; i++)
        if (engine->config.tenants[i].warm_pool > 0)
            return thread_start_detached(fill_loop, engine, err);
    return 0;
}

static struct sandbox *pop_locked(struct engine *engine, struct tenant *tenant)
{
    HOLD(&engine->lock);
    return pop(tenant);
}

/* The pool must have been told not to grow. */
static void drain(struct engine *engine, struct tenant *tenant)
{
    HOLD(&engine->filling);
    for (struct sandbox *each; (each = pop_locked(engine, tenant));)
        sandbox_discard(&each);
}

void pool_stop(struct engine *engine)
{
    for (size_t i = 0; i < engine->config.tenant_count; i++) {
        struct tenant *tenant = find_tenant(engine, engine->config.tenants[i].name);
        if (tenant)
            drain(engine, tenant);
    }
}

int pool_set_open(struct engine *engine, const char *name, bool open, struct error *err)
{
    struct tenant *tenant = find_tenant(engine, name);
    if (!tenant)
        return error_memory(err);
    pthread_mutex_lock(&engine->lock);
    tenant->pool_shut = !open;
    pthread_mutex_unlock(&engine->lock);
    if (!open)
        drain(engine, tenant);
    return 0;
}

int pool_get_stats(struct engine *engine, const char *name, struct pool_stats *ret,
                   struct error *err)
{
    int assigned = slots_count(engine, name, err);
    if (assigned < 0)
        return assigned;
    HOLD(&engine->lock);
    const struct tenant *tenant = tenant_get(engine, name);
    if (!tenant)
        return error_memory(err);
    uint32_t own = tenant->config.max_instances, shared = engine->config.max_instances;
    *ret = (struct pool_stats){
        .warm = tenant->warm_count,
        .target = tenant->config.warm_pool,
        .assigned = (uint32_t)assigned,
        .max_instances = own > 0 ? MIN(own, shared) : shared,
        .own_limit = own,
    };
    return 0;
}
