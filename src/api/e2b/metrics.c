/* What sandboxes use, in the control plane's words and in envd's. */
#include "sandbox/usage/metrics.h"

#include "api/e2b/control.h"
#include "api/peers.h"
#include "http/url.h"

static json_t *describe_sample(const struct sample *sample, const struct sandbox_limits *limits)
{
    uint32_t cpus = MAX(e2b_cpu_count(limits), 1);
    /* clang-format off */
    return json_pack("{s:o, s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:I}",
                     "timestamp", json_timestamp(sample->time_ms / 1000 * 1000),
                     "timestampUnix", (json_int_t)(sample->time_ms / 1000),
                     "cpuCount", (json_int_t)cpus,
                     "cpuUsedPct", MIN(sample->cpu_millis / 10.0 / cpus, 100.0),
                     "memUsed", (json_int_t)sample->memory_bytes,
                     "memCache", (json_int_t)sample->cache_bytes,
                     "memTotal", (json_int_t)limits->memory_mb << 20,
                     "diskUsed", (json_int_t)sample->disk_bytes,
                     "diskTotal", (json_int_t)limits->disk_mb << 20);
    /* clang-format on */
}

int handle_e2b_metrics(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(inventory_done) struct inventory own = { 0 };
    cleanup(json_done) json_t *list = json_array();
    uint64_t start = 0, end = INT64_MAX;
    if (call_query_count(call, "start", INT64_MAX, &start, err) < 0 ||
        call_query_count(call, "end", INT64_MAX, &end, err) < 0 ||
        e2b_find(call, &sandbox, err) < 0 || inventory_of(sandbox, &own, err) < 0)
        return error_code(err);
    struct sample samples[SAMPLES_MAX];
    int count = sandbox_metrics(sandbox, samples, err);
    if (count < 0)
        return count;
    for (int i = 0; i < count; i++) {
        uint64_t second = (uint64_t)samples[i].time_ms / 1000;
        if (second >= start && second <= end &&
            json_array_append_new(list, describe_sample(&samples[i], &own.items->type->limits)) < 0)
            return error_memory(err);
    }
    http_respond_json(call->request, 200, take_ptr(&list));
    return 0;
}

static int read_latest(struct sandbox *sandbox, json_t **ret, struct error *err)
{
    cleanup(inventory_done) struct inventory own = { 0 };
    struct sample samples[SAMPLES_MAX];
    int count = inventory_of(sandbox, &own, err);
    if (count < 0 || (count = sandbox_metrics(sandbox, samples, err)) <= 0)
        return count;
    *ret = describe_sample(&samples[count - 1], &own.items->type->limits);
    return *ret ? 0 : error_memory(err);
}

struct survey e2b_metrics_survey = { { "e2b-metrics" }, read_latest };

/* One that is unknown, or has no sample, is left out. */
int handle_e2b_latest_metrics(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = HTTP_HEAD_MAX };
    cleanup(json_done) json_t *all = json_object(), *valid = json_array();
    if (url_query_get(call->request->query, "sandbox_ids", &ids, err) < 0)
        return error_code(err);
    int count = 0;
    for (char *rest = ids.data, *id; (id = strsep(&rest, ","));) {
        if (++count > E2B_PAGE_MAX)
            return error_set(err, EINVAL, "sandbox_ids may have %d ids", E2B_PAGE_MAX);
        if (id_valid(id) && json_array_append_new(valid, json_string(id)) < 0)
            return error_memory(err);
    }
    if (survey_take(&e2b_metrics_survey, call->tenant, valid, all, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "sandboxes", all));
    return 0;
}

int handle_e2b_own_metrics(struct call *call, struct error *err)
{
    static const struct {
        const char *envd, *control;
    } names[] = {
        { "ts", "timestampUnix" },        { "cpu_count", "cpuCount" },
        { "cpu_used_pct", "cpuUsedPct" }, { "mem_used", "memUsed" },
        { "mem_cache", "memCache" },      { "mem_total", "memTotal" },
        { "disk_used", "diskUsed" },      { "disk_total", "diskTotal" },
    };
    cleanup(json_done) json_t *latest = NULL, *shown = json_object();
    if (sandbox_ping(call->sandbox, err) < 0 || read_latest(call->sandbox, &latest, err) < 0)
        return error_code(err);
    for (size_t i = 0; latest && i < ARRAY_LEN(names); i++)
        if (json_object_set(shown, names[i].envd, json_object_get(latest, names[i].control)) < 0)
            return error_memory(err);
    http_respond_json(call->request, 200, take_ptr(&shown));
    return 0;
}
