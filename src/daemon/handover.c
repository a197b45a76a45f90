#include "daemon/handover.h"

#include "base/clock.h"
#include "base/log.h"
#include "link/link.h"
#include "sandbox/owner.h"

#define EVACUATION_MS (120 * 1000)

void handover_gauge(void *engine, struct node_load *ret)
{
    struct engine_load load = engine_load(engine);
    ret->awake = load.awake;
    ret->max_instances = load.max_instances;
    ret->disk_full = load.disk_full;
}

static int hear_of_drain(maybe_unused void *context, maybe_unused const json_t *question,
                         maybe_unused json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf nodes = { .limit = NODES_MAX * sizeof(struct node) };
    return cluster_list_nodes_now(&nodes, err);
}

static struct link_service drains = { "drain", .answer = hear_of_drain };

void handover_listen(void)
{
    link_offer(&drains);
}

/* No failure is final: the load is told again, and the evacuation saves everything. */
void handover_prepare(void *engine)
{
    struct error err;
    if (cluster_announce_drain(&err) < 0 || link_ask_all(drains.name, NULL, NULL, &err) < 0 ||
        engine_save_all(engine, &err) < 0)
        log_warn("begin the drain: %s", err.message);
}

int handover_evacuate(struct engine *engine, struct error *err)
{
    if (engine_evacuate(engine, clock_ms() + EVACUATION_MS, err) < 0)
        return error_wrap(err, "not every sandbox could be saved; start this node again soon");
    return 0;
}
