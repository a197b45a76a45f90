/* Decides when to measure whom. Measuring is dear and asking the filesystem for its free space is
 * not, and no sandbox grows by more than that falls. So one is measured when the falls since the
 * last time add up to the room that it had then; and now and again besides, since a deletion
 * elsewhere can hide a fall. One in which nothing has run is left alone. A node sees only its own
 * disk, so it reckons with an even share of the room that a tenant has. */
#include "base/log.h"
#include "cluster/cluster.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/registry_internal.h"

#define TICK_MS 100
#define TICK_FALLING_MS 20
#define PERIOD_MS 10000
#define PERIOD_BARRED_MS 500
#define PERIOD_OUTAGE_MS 2000
#define NODES_BYTES_MAX (64 * MIB)
#define ROUTINE_REST 100 /* times what measuring it took */
#define URGENT_REST 2
#define LOOKS_MAX 8 /* at once, each on a thread, so that a huge tree delays no other */

bool disk_sample(struct engine *engine)
{
    struct disk_watch *watch = &engine->disk;
    HOLD(&watch->sampling);
    struct disk_use free = disk_free();
    struct disk_use fall = { MAX(watch->free.bytes - free.bytes, 0),
                             MAX(watch->free.files - free.files, 0) };
    pthread_mutex_lock(&engine->lock);
    watch->fallen.bytes += fall.bytes;
    watch->fallen.files += fall.files;
    watch->free = free;
    watch->scarcity = disk_scarcity(engine, free);
    pthread_mutex_unlock(&engine->lock);
    return fall.bytes >= DISK_STEP_BYTES || fall.files >= DISK_STEP_FILES;
}

static bool may_be_writing(const struct sandbox *sandbox)
{
    return sandbox->disk.stale || (sandbox->awake && (sandbox->disk.busy || sandbox->handles > 0));
}

static int64_t room_under(int64_t limit, int64_t used)
{
    return limit ? limit - used : INT64_MAX;
}

static bool may_have_overrun(const struct sandbox *sandbox)
{
    const struct disk_state *disk = &sandbox->disk;
    const struct disk_watch *watch = &sandbox->engine->disk;
    const struct sandbox_limits *own = &row_type(sandbox->engine, &sandbox->row)->limits;
    const struct tenant *tenant = sandbox->tenant;
    int64_t nodes = watch->others + 1;
    int64_t bytes =
        MIN(room_under(own->disk_mb * (int64_t)MIB, disk->used.bytes),
            room_under(tenant->config.disk_mb * (int64_t)MIB, tenant->used.bytes) / nodes);
    int64_t files = MIN(room_under(own->files, disk->used.files),
                        room_under(tenant->config.files, tenant->used.files) / nodes);
    if (watch->scarcity || disk->bar == BAR_ON) {
        bytes = DISK_STEP_BYTES;
        files = DISK_STEP_FILES;
    }
    return watch->fallen.bytes - disk->fallen.bytes > bytes ||
           watch->fallen.files - disk->fallen.files > files;
}

static bool is_due(const struct sandbox *sandbox, int64_t now)
{
    const struct disk_state *disk = &sandbox->disk;
    if (!may_be_writing(sandbox))
        return false;
    int64_t rested = now - disk->measured_ms;
    if (disk->unrecorded && rested >= MAX(PERIOD_OUTAGE_MS, disk->cost_ms * URGENT_REST))
        return true;
    if (!sandbox->awake) /* for the last time */
        return !disk->unrecorded;
    if (rested < disk->cost_ms * URGENT_REST)
        return false;
    return may_have_overrun(sandbox) ||
           rested >= (disk->bar == BAR_ON ? PERIOD_BARRED_MS
                                          : MAX(PERIOD_MS, disk->cost_ms * ROUTINE_REST));
}

static bool is_misjudged(const struct sandbox *sandbox)
{
    struct error why;
    return sandbox->awake && !sandbox->unready &&
           sandbox->disk.bar != (disk_verdict(sandbox, &why) < 0 ? BAR_ON : BAR_OFF);
}

static void *look(void *context)
{
    struct sandbox *sandbox = context;
    struct error err;
    if (disk_review(sandbox, sandbox->disk.due, &err) < 0 && !sandbox->engine->stopping) {
        log_warn("sandbox %s: %s", sandbox->row.id, err.message);
        sleep_ms(PERIOD_BARRED_MS);
    }
    sandbox->engine->disk.looks--;
    registry_unwatch(sandbox);
    return NULL;
}

struct choice {
    int64_t now;
    unsigned writers;
    size_t count, max;
    struct sandbox *chosen[LOOKS_MAX];
};

/* Keeps those that were looked at longest ago, in that order. */
static void consider(struct sandbox *sandbox, void *context)
{
    struct choice *choice = context;
    choice->writers += may_be_writing(sandbox);
    if (sandbox->disk.watched || sandbox->deleted || sandbox->row.pooled ||
        !(is_due(sandbox, choice->now) || is_misjudged(sandbox)))
        return;
    size_t at = choice->count;
    choice->count = MIN(choice->count + 1, choice->max);
    for (; at > 0 && choice->chosen[at - 1]->disk.measured_ms > sandbox->disk.measured_ms; at--)
        if (at < choice->max)
            choice->chosen[at] = choice->chosen[at - 1];
    if (at < choice->max)
        choice->chosen[at] = sandbox;
}

static struct choice choose(struct engine *engine)
{
    struct choice choice = { clock_ms(), .max = LOOKS_MAX - engine->disk.looks };
    HOLD(&engine->lock);
    registry_visit(engine, consider, &choice);
    engine->disk.writers = choice.writers;
    for (size_t i = 0; i < choice.count; i++) {
        struct sandbox *sandbox = choice.chosen[i];
        sandbox->disk.due = is_due(sandbox, choice.now);
        sandbox->disk.watched = true;
        sandbox->handles++;
        engine->disk.looks++;
    }
    return choice;
}

/* Deleting a sandbox or a checkpoint changes a tenant's sum too. */
static void count_tenants(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    struct error err;
    for (struct tenant *tenant = engine->tenants; tenant; tenant = tenant->next) {
        if (tenant->awake == 0)
            continue;
        pthread_mutex_unlock(&engine->lock);
        if (disk_recount_tenant(engine, tenant, &err) < 0 && err.code != ECOMM)
            log_warn("%s", err.message);
        pthread_mutex_lock(&engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
}

static void count_nodes(struct engine *engine)
{
    cleanup(buf_done) struct buf nodes = { .limit = NODES_BYTES_MAX };
    struct error ignored;
    if (!cluster_is_shared() || cluster_list_nodes(&nodes, &ignored) < 0 || nodes.len == 0)
        return;
    HOLD(&engine->lock);
    engine->disk.others = (unsigned)(nodes.len / sizeof(struct node)) - 1;
}

/* Apart, so that a catalog that keeps it waiting holds up no bar. */
static void *count_loop(void *context)
{
    struct engine *engine = context;
    for (; !engine->stopping; sleep_ms(TICK_MS)) {
        count_nodes(engine);
        count_tenants(engine);
    }
    return NULL;
}

void *warden_loop(void *context)
{
    struct engine *engine = context;
    struct error err;
    bool counts = !*cluster_node() || thread_start_detached(count_loop, engine, &err) < 0;
    while (!engine->stopping) {
        bool falling = disk_sample(engine);
        jail_mend(engine);
        if (counts)
            count_tenants(engine);
        struct choice choice = choose(engine);
        for (size_t i = 0; i < choice.count; i++)
            if (thread_start_detached(look, choice.chosen[i], &err) < 0)
                look(choice.chosen[i]);
        sleep_ms(falling || choice.count == LOOKS_MAX ? TICK_FALLING_MS : TICK_MS);
    }
    return NULL;
}
