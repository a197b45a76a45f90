/* No label holds anything that a user chose, so the number of series is fixed. */
#include "metrics/drain.h"
#include "monitor/internal.h"
#include "s3/client.h"

#include <malloc.h>

#define BUCKET_STRIDE 2 /* every series costs the scraper */

/* A row with no name is one more series of the row above. */
static const struct counter {
    const char *name, *labels;
    enum figure figure;
    double scale;
    const char *help;
} counters[] = {
    { "sandbox_start_failures", "", FIGURE_SANDBOX_START_FAILURES, 1,
      "Sandboxes that could not be started." },
    { "crashes", "{kind=\"app\"}", FIGURE_APP_CRASHES, 1,
      "Apps that exited or failed their checks, and sandboxes that died." },
    { NULL, "{kind=\"sandbox\"}", FIGURE_SANDBOX_CRASHES, 1 },
    { "app_restarts", "", FIGURE_APP_RESTARTS, 1, "Restarts of apps after a failure." },
    { "preview_requests", "{outcome=\"ok\"}", FIGURE_PREVIEW_OK, 1, "Requests to previews." },
    { NULL, "{outcome=\"app_error\"}", FIGURE_PREVIEW_APP_ERROR, 1 },
    { NULL, "{outcome=\"unreachable\"}", FIGURE_PREVIEW_UNREACHABLE, 1 },
    { "preview_seconds", "", FIGURE_PREVIEW_MS, 1e-3, "Time for which previews were active." },
    { "sandbox_awake_seconds", "", FIGURE_AWAKE_MS, 1e-3, "Time for which sandboxes were awake." },
    { "sandbox_cpu_seconds", "", FIGURE_CPU_US, 1e-6, "CPU time that sandboxes used." },
    { "sandbox_memory_byte_seconds", "", FIGURE_MEMORY_MIB_MS, MIB * 1e-3,
      "Memory that sandboxes used, over time." },
    { "api_requests", "{status=\"1xx\"}", FIGURE_RESPONSES + 1, 1, "Calls to the API's routes." },
    { NULL, "{status=\"2xx\"}", FIGURE_RESPONSES + 2, 1 },
    { NULL, "{status=\"3xx\"}", FIGURE_RESPONSES + 3, 1 },
    { NULL, "{status=\"4xx\"}", FIGURE_RESPONSES + 4, 1 },
    { NULL, "{status=\"5xx\"}", FIGURE_RESPONSES + 5, 1 },
    { NULL, "{status=\"none\"}", FIGURE_RESPONSES, 1 },
};

static void add_head(struct buf *out, const char *name, const char *suffix, const char *type,
                     const char *help)
{
    buf_addf(out, "# HELP bothy_%s%s %s\n", name, suffix, help);
    buf_addf(out, "# TYPE bothy_%s%s %s\n", name, suffix, type);
}

static void add_sample(struct buf *out, const char *name, const char *suffix, const char *labels,
                       double value)
{
    buf_addf(out, "bothy_%s%s%s %.15g\n", name, suffix, labels, value);
}

static void add_gauge(struct buf *out, const char *name, double value, const char *help)
{
    add_head(out, name, "", "gauge", help);
    add_sample(out, name, "", "", value);
}

static void add_counters(struct buf *out, const struct figures *figures)
{
    const char *name = "";
    for (const struct counter *row = counters; row < counters + ARRAY_LEN(counters); row++) {
        if (row->name)
            add_head(out, name = row->name, "_total", "counter", row->help);
        add_sample(out, name, "_total", row->labels, (double)figures->of[row->figure] * row->scale);
    }
}

static void add_histogram(struct buf *out, const char *name, const int64_t *buckets,
                          const char *help)
{
    add_head(out, name, "", "histogram", help);
    int64_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        count += buckets[i];
        if (i < BUCKETS - 1 && i % BUCKET_STRIDE == 0)
            buf_addf(out, "bothy_%s_bucket{le=\"%g\"} %jd\n", name,
                     (double)bucket_bound_us(i) / 1e6, (intmax_t)count);
    }
    add_sample(out, name, "_bucket", "{le=\"+Inf\"}", (double)count);
    add_sample(out, name, "_sum", "", (double)buckets[BUCKETS] / 1e6);
    add_sample(out, name, "_count", "", (double)count);
}

static void add_cost(struct buf *out, const struct prices *prices, const char *name,
                     const int64_t *use, const char *help)
{
    double cost = use_cost(prices, use);
    if (isnan(cost))
        return;
    add_head(out, name, "_total", "counter", help);
    buf_addf(out, "bothy_%s_total{currency=\"%s\"} %.15g\n", name, prices->currency, cost);
}

static void add_total(struct buf *out, const char *name, uint64_t value, const char *help)
{
    add_head(out, name, "_total", "counter", help);
    add_sample(out, name, "_total", "", (double)value);
}

void monitor_expose(struct monitor *monitor, struct buf *out)
{
    struct figures figures;
    figures_read(&figures);
    struct engine_headcount count = census_of_engine(monitor->engine);
    struct drain_status drain = drain_status();
    struct mallinfo2 heap = mallinfo2();

    add_head(out, "build_info", "", "gauge", "The server's version.");
    add_sample(out, "build_info", "", "{version=\"" BOTHY_VERSION "\"}", 1);
    add_gauge(out, "start_time_seconds", (double)monitor->started_ms / 1000,
              "When the server started, since 1970.");
    add_gauge(out, "heap_bytes", (double)(heap.uordblks + heap.hblkhd),
              "What the daemon has allocated and not freed.");
    add_gauge(out, "catalog_heap_bytes", (double)db_memory(), "SQLite's part of that.");
    add_gauge(out, "draining", drain.begun, "Whether the server is draining.");
    add_gauge(out, "work_under_way", drain.unfinished, "What a drain would wait for.");
    add_gauge(out, "sandboxes_active", count.all.awake, "Sandboxes that are awake and in no pool.");
    add_gauge(out, "sandboxes_pooled", count.pooled, "Sandboxes that wait in warm pools.");
    add_gauge(out, "sandboxes_limit", count.max_instances, "How many may be awake at once.");
    add_gauge(out, "previews_active", count.all.previews,
              "Exposed ports and live deploys whose sandbox is awake.");
    add_histogram(out, "sandbox_start_seconds", figures.of + FIGURE_SANDBOX_START,
                  "How long sandboxes took to start.");
    add_histogram(out, "app_start_seconds", figures.of + FIGURE_APP_START,
                  "How long apps took from their launch to being healthy.");
    add_counters(out, &figures);
    struct db_counts catalog = db_counts(monitor->db);
    add_total(out, "catalog_statements", catalog.statements, "Statements run on the catalog.");
    add_total(out, "catalog_conflicts", catalog.conflicts,
              "Statements and transactions that met another, and were run again.");
    struct s3_counts bucket = s3_counts();
    add_total(out, "bucket_requests", bucket.requests, "Requests to a cluster's bucket.");
    add_total(out, "bucket_failures", bucket.failures, "Those of them that failed.");
    add_total(out, "bucket_sent_bytes", bucket.sent, "What was put in it.");
    add_total(out, "bucket_received_bytes", bucket.received, "What was fetched from it.");
    add_cost(out, monitor->prices, "sandbox_cost", figures.of, "What all sandboxes cost.");
    add_cost(out, monitor->prices, "preview_cost", figures.of + FIGURE_PREVIEWED,
             "What sandboxes cost while they had a preview.");
}
