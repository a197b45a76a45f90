/* The warm pools: sandboxes of the default image and type that are started ahead of the calls that
 * will create them. Each tenant has its own, because a share of the CPU is joined at the start. */
#pragma once
#include "sandbox/engine.h"

#define POOL_PERIOD_MS 50

struct pool_stats {
    uint32_t warm, target;
    uint32_t assigned;      /* the tenant's sandboxes that are awake */
    uint32_t max_instances; /* the lower of its limit and the server's */
    uint32_t own_limit;     /* the first of those; 0 for none */
};

must_check int pool_get_stats(struct engine *engine, const char *tenant, struct pool_stats *ret,
                              struct error *err);

/* Shutting a pool empties it before it returns, and it stays empty until it is opened again. */
must_check int pool_set_open(struct engine *engine, const char *tenant, bool open,
                             struct error *err);
