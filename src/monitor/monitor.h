/* The server's figures over time, and as docs/monitoring.md shows them. Safe from any thread. */
#pragma once
#include "monitor/prices.h"
#include "sandbox/engine.h"

struct monitor;

/* A span up to the present, in `points` slices of which the last is still filling. */
struct window {
    const char *name;
    int64_t step_ms, points;
};

/* After engine_start(). Borrows `prices` for the process's life. Never freed. */
must_check int monitor_start(struct engine *engine, const struct prices *prices,
                             struct monitor **ret, struct error *err);

/* Takes a census and stores all that is counted, for a server that is about to exit. */
void monitor_stop(struct monitor *monitor);

/* Does the same for a reader, unless it was done a moment ago. A failure is logged, and leaves the
 * history a little behind. */
void monitor_freshen(struct monitor *monitor);

/* NULL names the default. */
must_check int window_named(const char *name, const struct window **ret, struct error *err);

must_check int monitor_health(struct monitor *monitor, const struct window *window, json_t **ret,
                              struct error *err);
must_check int monitor_usage(struct monitor *monitor, const struct window *window,
                             const char *tenant, json_t **ret, struct error *err);

/* In Prometheus's text format. */
void monitor_expose(struct monitor *monitor, struct buf *out);
