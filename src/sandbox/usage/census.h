/* What every sandbox uses, summed for the server in metrics/figures.h and here for each tenant. A
 * sandbox is read at each census and as it stops. Nothing here wakes one, or counts as activity. */
#pragma once
#include "metrics/figures.h"
#include "sandbox/engine.h"

struct headcount {
    uint32_t awake, previews; /* the second as of the last census */
};

struct engine_headcount {
    struct headcount all; /* without the pools */
    uint32_t pooled, max_instances;
};

/* Reads every sandbox that is awake, one at a time. */
must_check int census_take(struct engine *engine, struct error *err);

struct engine_headcount census_of_engine(struct engine *engine);
struct headcount census_of_tenant(struct engine *engine, const char *name);

/* Hands `visit` what each tenant has used since the last time, with no lock held. What it
 * fails to take comes again. */
typedef int use_visitor(const char *tenant, const int64_t use[static USE_FIGURES], void *context,
                        struct error *err);
must_check int census_collect(struct engine *engine, use_visitor *visit, void *context,
                              struct error *err);
