/* The bridge's routes for the warm pool. Each tenant sees and steers its own. */
#include "sandbox/pool.h"
#include "api/route.h"

int handle_pool_stats(struct call *call, struct error *err)
{
    struct pool_stats stats;
    if (pool_get_stats(call->engine, call->tenant, &stats, err) < 0)
        return error_code(err);
    /* clang-format off */
    http_respond_json(call->request, 200, json_pack(
        "{s:i, s:i, s:i, s:{s:i, s:i, s:i, s:i}, s:i}",
        "warm", (int)stats.warm,
        "assigned", (int)stats.assigned,
        "total", (int)(stats.warm + stats.assigned),
        "config",
            "warmTarget", (int)stats.target,
            "refreshInterval", POOL_PERIOD_MS,
            "maxInstances", (int)stats.max_instances,
            "scaleBatchSize", 1,
        "maxInstances", (int)stats.max_instances));
    /* clang-format on */
    return 0;
}

static int set_open(struct call *call, bool open, struct error *err)
{
    if (pool_set_open(call->engine, call->tenant, open, err) < 0)
        return error_code(err);
    call_respond_ok(call);
    return 0;
}

int handle_pool_prime(struct call *call, struct error *err)
{
    return set_open(call, true, err);
}

int handle_pool_shutdown(struct call *call, struct error *err)
{
    return set_open(call, false, err);
}
