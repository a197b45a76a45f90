/* The bridge's routes for the warm pool. Each tenant sees and steers its own. */
#include "sandbox/pool.h"
#include "api/peers.h"
#include "api/route.h"

/* {"tenant", "open"} steers this node's part of a pool. Without "open" it is only counted. */
static int answer(void *context, const json_t *question, json_t **ret, struct error *err)
{
    const struct api *api = context;
    const char *tenant = json_text(question, "tenant");
    const json_t *open = json_object_get(question, "open");
    if (open)
        return pool_set_open(api->engine, tenant, json_is_true(open), err);
    struct pool_stats stats;
    if (pool_get_stats(api->engine, tenant, &stats, err) < 0)
        return error_code(err);
    *ret = json_pack("[iii]", (int)stats.warm, (int)stats.target, (int)stats.max_instances);
    return *ret ? 0 : error_memory(err);
}

struct link_service pool_service = { "pool", .answer = answer };

/* A node that does not answer has nothing to offer. The assigned are counted in the catalog. */
static int count_everywhere(struct call *call, struct pool_stats *ret, struct error *err)
{
    cleanup(json_done) json_t *question = json_pack("{s:s}", "tenant", call->tenant), *parts = NULL;
    if (pool_get_stats(call->engine, call->tenant, ret, err) < 0 ||
        link_ask_all(pool_service.name, question, &parts, err) < 0)
        return error_code(err);
    uint32_t *sums[] = { &ret->warm, &ret->target, &ret->max_instances };
    for (size_t i = 0; i < json_array_size(parts); i++)
        for (size_t j = 0; j < ARRAY_LEN(sums); j++)
            *sums[j] += (uint32_t)json_integer_value(json_array_get(json_array_get(parts, i), j));
    if (ret->own_limit > 0)
        ret->max_instances = MIN(ret->max_instances, ret->own_limit);
    return 0;
}

int handle_pool_stats(struct call *call, struct error *err)
{
    struct pool_stats stats;
    if (count_everywhere(call, &stats, err) < 0)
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
    cleanup(json_done) json_t *question =
        json_pack("{s:s, s:b}", "tenant", call->tenant, "open", open);
    if (pool_set_open(call->engine, call->tenant, open, err) < 0)
        return error_code(err);
    int silent = link_ask_all(pool_service.name, question, NULL, err);
    if (silent != 0)
        return silent < 0 ? silent
                          : error_set(err, ECOMM, "%d of the nodes could not be told", silent);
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
