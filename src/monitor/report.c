/* The history, as JSON. A figure that nothing was there to measure is null, and never 0. */
#include "base/clock.h"
#include "catalog/usage.h"
#include "cluster/cluster.h"
#include "metrics/drain.h"
#include "monitor/internal.h"

static json_t *describe_starts(const int64_t *buckets)
{
    /* clang-format off */
    return json_pack("{s:I, s:o, s:o}",
                     "count", (json_int_t)histogram_count(buckets),
                     "p50_ms", json_measure(histogram_quantile_us(buckets, 0.5) / 1000),
                     "p95_ms", json_measure(histogram_quantile_us(buckets, 0.95) / 1000));
    /* clang-format on */
}

static json_t *ratio(double part, double whole)
{
    return whole > 0 ? json_measure(part / whole) : json_null();
}

static json_t *describe_span(const struct prices *prices, int64_t start_ms, const int64_t *of)
{
    double hours = (double)of[FIGURE_WATCHED_MS] / 3.6e6;
    double preview_hours = use_hours(of, FIGURE_PREVIEW_MS);
    json_int_t crashes = of[FIGURE_APP_CRASHES] + of[FIGURE_SANDBOX_CRASHES];
    json_int_t visits =
        of[FIGURE_PREVIEW_OK] + of[FIGURE_PREVIEW_APP_ERROR] + of[FIGURE_PREVIEW_UNREACHABLE];
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:I, s:o, s:f, s:o}",
        "time", json_timestamp(start_ms),
        "sandbox_start", describe_starts(of + FIGURE_SANDBOX_START),
        "app_start", describe_starts(of + FIGURE_APP_START),
        "crashes", crashes,
        "restarts", (json_int_t)of[FIGURE_APP_RESTARTS],
        "crashes_per_hour", ratio((double)crashes, hours),
        "restarts_per_hour", ratio((double)of[FIGURE_APP_RESTARTS], hours),
        "sandboxes", ratio(use_hours(of, FIGURE_AWAKE_MS), hours),
        "previews", ratio(preview_hours, hours),
        "preview_requests", visits,
        "preview_availability", ratio((double)of[FIGURE_PREVIEW_OK], (double)visits),
        "preview_hours", preview_hours,
        "cost_per_preview_hour", ratio(use_cost(prices, of + FIGURE_PREVIEWED), preview_hours));
    /* clang-format on */
}

/* Of one tenant, or of WHOLE_SERVER. */
static int count_heads(struct monitor *monitor, const char *tenant, struct headcount *ret,
                       struct error *err)
{
    if (cluster_is_shared())
        return heads_count(monitor->db, tenant, &ret->awake, &ret->previews, err);
    *ret =
        *tenant ? census_of_tenant(monitor->engine, tenant) : census_of_engine(monitor->engine).all;
    return 0;
}

int monitor_health(struct monitor *monitor, const struct window *window, json_t **ret,
                   struct error *err)
{
    cleanup(json_done) json_t *points = json_array();
    struct figures total = { 0 };
    const struct slice first = window_first(window, clock_wall_ms());
    for (int64_t i = 0; i < window->points; i++) {
        struct slice slice = { window->step_ms, first.start_ms + i * window->step_ms };
        struct figures one = { 0 };
        if (slices_sum(monitor->db, WHOLE_SERVER, slice, slice.start_ms, one.of, FIGURES, err) < 0)
            return error_code(err);
        for (size_t figure = 0; figure < FIGURES; figure++)
            total.of[figure] += one.of[figure];
        json_t *point = describe_span(monitor->prices, slice.start_ms, one.of);
        if (json_array_append_new(points, point) < 0)
            return error_memory(err);
    }
    struct headcount now = { 0 };
    if (count_heads(monitor, WHOLE_SERVER, &now, err) < 0)
        return error_code(err);
    /* clang-format off */
    *ret = json_pack("{s:s, s:I, s:s, s:b, s:{s:I, s:I}, s:o, s:O}",
                     "range", window->name,
                     "step_s", (json_int_t)window->step_ms / 1000,
                     "currency", monitor->prices->currency,
                     "draining", drain_status().begun,
                     "now", "sandboxes", (json_int_t)now.awake,
                            "previews", (json_int_t)now.previews,
                     "total", describe_span(monitor->prices, first.start_ms, total.of),
                     "points", points);
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}

int monitor_usage(struct monitor *monitor, const struct window *window, const char *tenant,
                  json_t **ret, struct error *err)
{
    int64_t use[USE_FIGURES] = { 0 }, wall_ms = clock_wall_ms();
    struct disk_use disk = { 0 };
    int sandboxes = tenant_count_sandboxes(monitor->db, tenant, err);
    if (sandboxes < 0 || usage_of_tenant(monitor->db, tenant, &disk, err) < 0 ||
        slices_sum(monitor->db, tenant, window_first(window, wall_ms), wall_ms, use, USE_FIGURES,
                   err) < 0)
        return error_code(err);
    struct headcount now = { 0 };
    if (count_heads(monitor, tenant, &now, err) < 0)
        return error_code(err);
    /* clang-format off */
    *ret = json_pack("{s:s, s:i, s:I, s:I, s:I, s:f, s:f, s:f, s:f, s:o}",
                     "tenant", tenant,
                     "sandboxes", sandboxes,
                     "awake", (json_int_t)now.awake,
                     "previews", (json_int_t)now.previews,
                     "disk_bytes", (json_int_t)disk.bytes,
                     "sandbox_hours", use_hours(use, FIGURE_AWAKE_MS),
                     "preview_hours", use_hours(use, FIGURE_PREVIEW_MS),
                     "cpu_hours", use_hours(use, FIGURE_CPU_US),
                     "memory_gib_hours", use_hours(use, FIGURE_MEMORY_MIB_MS),
                     "cost", json_measure(use_cost(monitor->prices, use)));
    /* clang-format on */
    return *ret ? 0 : error_memory(err);
}
