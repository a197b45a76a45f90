/* What the files of this layer share. */
#pragma once
#include "base/lock.h"
#include "catalog/figures.h"
#include "monitor/monitor.h"
#include "sandbox/usage/census.h"

#define WHOLE_SERVER "" /* in place of a tenant */

struct monitor {
    struct engine *engine;
    struct db *db;
    const struct prices *prices;
    int64_t started_ms; /* on the wall clock */

    pthread_mutex_t lock; /* held for a census, and to store */
    int64_t counted_ms;   /* when the last census was */
    int64_t fresh_until_us;
    struct figures stored; /* as much of each as the catalog has */
    int64_t stored_ms;     /* when that was, on the wall clock */
};

struct slice window_first(const struct window *window, int64_t wall_ms);
