#include "sandbox/usage/census.h"

#include "base/text.h"
#include "catalog/figures.h"
#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"

#define BRIEF_MS 100 /* a last stretch this short is not worth a worker of the jail's */

void census_wake(struct sandbox *sandbox)
{
    sandbox->reading.at_ms = clock_ms();
}

void census_start(struct sandbox *sandbox)
{
    sandbox->reading.cpu_us = 0;
    sandbox->reading.has_cpu = true;
}

/* Needs the engine's lock. */
static void set_previews(struct sandbox *sandbox, uint32_t previews)
{
    sandbox->tenant->previews += previews - sandbox->reading.previews;
    sandbox->reading.previews = previews;
}

static void charge(struct sandbox *sandbox, const int64_t use[static USE_FIGURES], bool ending,
                   uint32_t previews)
{
    HOLD(&sandbox->engine->lock);
    set_previews(sandbox, ending ? 0 : previews);
    for (size_t i = 0; i < USE_FIGURES && !sandbox->row.pooled; i++) {
        sandbox->tenant->uncollected[i] += use[i];
        figure_add(i, use[i]);
        if (previews && i != FIGURE_PREVIEW_MS)
            figure_add(FIGURE_PREVIEWED + i, use[i]);
    }
}

/* Needs the sandbox's lock. Its memory and previews are taken to have been as they are now since
 * the last reading. Without cgroups there are no gauges, and only time is counted. */
static void read_use(struct sandbox *sandbox, bool ending)
{
    struct reading *last = &sandbox->reading;
    int64_t now = clock_ms(), since = atomic_exchange(&last->at_ms, ending ? 0 : now);
    int64_t span = since ? MAX(now - since, 0) : 0; /* one that was taken over has no last */
    int64_t use[USE_FIGURES] = { [FIGURE_AWAKE_MS] = span };
    int previews = (int)last->previews;
    if (!ending || span >= BRIEF_MS) {
        struct error ignored;
        struct jail_gauges gauges = { 0 };
        if (gauges_read(sandbox, &gauges, &ignored) == 0) {
            if (last->has_cpu)
                use[FIGURE_CPU_US] = (int64_t)(gauges.cpu_us - MIN(last->cpu_us, gauges.cpu_us));
            use[FIGURE_MEMORY_MIB_MS] = (int64_t)(gauges.memory_bytes / KIB) * span / 1024;
            last->cpu_us = gauges.cpu_us;
            last->has_cpu = true;
        }
        int found = sandbox_count_previews(sandbox->engine->db, sandbox->row.id, &ignored);
        previews = found < 0 ? previews : found;
    }
    use[FIGURE_PREVIEW_MS] = previews * span;
    charge(sandbox, use, ending, (uint32_t)previews);
}

void census_rest(struct sandbox *sandbox)
{
    if (sandbox->awake)
        read_use(sandbox, true);
}

static void add_if_awake(struct sandbox *sandbox, void *ids)
{
    if (sandbox->awake && !sandbox->row.pooled)
        buf_add(ids, sandbox->row.id, ID_SIZE);
}

static void list_awake(struct engine *engine, struct buf *ids)
{
    HOLD(&engine->lock);
    registry_visit(engine, add_if_awake, ids);
}

/* Ids and not handles, which would keep all from sleeping until the last was read. */
int census_take(struct engine *engine, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)ID_LEASED_RANGES * ID_SIZE };
    list_awake(engine, &ids);
    for (size_t at = 0; at < ids.len && !engine->stopping; at += ID_SIZE) {
        cleanup(sandbox_leave) struct sandbox *sandbox = registry_find(engine, NULL, ids.data + at);
        if (!sandbox || pthread_mutex_trylock(&sandbox->lock) != 0)
            continue; /* the next reading makes up for it */
        if (sandbox->awake)
            read_use(sandbox, false);
        pthread_mutex_unlock(&sandbox->lock);
    }
    return buf_check(&ids, err);
}

struct engine_headcount census_of_engine(struct engine *engine)
{
    HOLD(&engine->lock);
    struct engine_headcount count = { { engine->awake - engine->pooled },
                                      engine->pooled,
                                      engine->config.max_instances };
    for (const struct tenant *each = engine->tenants; each; each = each->next)
        count.all.previews += each->previews;
    return count;
}

struct headcount census_of_tenant(struct engine *engine, const char *name)
{
    HOLD(&engine->lock);
    for (const struct tenant *each = engine->tenants; each; each = each->next)
        if (streq(each->config.name, name))
            return (struct headcount){ each->awake, each->previews };
    return (struct headcount){ 0 };
}

/* The next tenant that has used anything, whose use moves to `ret`; or NULL. */
static struct tenant *take_next(struct engine *engine, struct tenant *after,
                                int64_t ret[static USE_FIGURES])
{
    HOLD(&engine->lock);
    struct tenant *tenant = after ? after->next : engine->tenants;
    while (tenant && !tenant->uncollected[FIGURE_AWAKE_MS])
        tenant = tenant->next;
    if (tenant) {
        memcpy(ret, tenant->uncollected, sizeof(tenant->uncollected));
        memset(tenant->uncollected, 0, sizeof(tenant->uncollected));
    }
    return tenant;
}

int census_collect(struct engine *engine, use_visitor *visit, void *context, struct error *err)
{
    int64_t use[USE_FIGURES];
    for (struct tenant *each = NULL; (each = take_next(engine, each, use));)
        if (visit(each->config.name, use, context, err) < 0) {
            HOLD(&engine->lock);
            for (size_t i = 0; i < USE_FIGURES; i++)
                each->uncollected[i] += use[i];
            return error_code(err);
        }
    return 0;
}
