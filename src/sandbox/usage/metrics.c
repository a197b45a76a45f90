#include "sandbox/usage/metrics.h"

#include "base/log.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/registry_internal.h"
#include "sandbox/usage/disk.h"

#include <string.h>

#define PERIOD_MS 5000
#define FRESH_MS 1000
#define FIRST_SPAN_MS 100 /* a rate needs two readings */

struct meter {
    pthread_mutex_t lock;
    int64_t read_ms; /* 0 before the first reading */
    uint64_t cpu_us;
    size_t taken;
    struct sample ring[SAMPLES_MAX];
};

int sandbox_meter(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->engine->lock);
    if (sandbox->meter)
        return 0;
    struct meter *meter = malloc(sizeof(*meter)); /* the ring's pages stay untouched until used */
    if (!meter)
        return error_memory(err);
    memset(meter, 0, offsetof(struct meter, ring));
    pthread_mutex_init(&meter->lock, NULL);
    sandbox->meter = meter;
    return 0;
}

static uint64_t disk_bytes(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return (uint64_t)sandbox->disk.used.bytes;
}

int gauges_read(struct sandbox *sandbox, struct jail_gauges *ret, struct error *err)
{
    struct jail_request request = jail_request_for(JAIL_GAUGE, sandbox->row.id);
    struct jail_reply reply = { 0 };
    cleanup(fd_done) int socket = jail_send(sandbox->engine, &request, -1, err);
    if (socket < 0 || jail_await_reply(socket, &reply, err) < 0)
        return error_code(err);
    *ret = reply.gauges;
    return 0;
}

/* Needs the meter's lock. The first reading gives no sample. */
static int take_reading(struct sandbox *sandbox, struct meter *meter, struct error *err)
{
    struct jail_gauges gauges = { 0 };
    int r = gauges_read(sandbox, &gauges, err);
    if (r < 0 && r != -ESRCH) /* one that sleeps uses nothing */
        return r;
    int64_t now = clock_ms();
    uint64_t spent_us = gauges.cpu_us - MIN(meter->cpu_us, gauges.cpu_us);
    if (meter->read_ms)
        meter->ring[meter->taken++ % SAMPLES_MAX] = (struct sample){
            .time_ms = clock_wall_ms(),
            .cpu_millis = (uint32_t)(spent_us / (uint64_t)MAX(now - meter->read_ms, 1)),
            .memory_bytes = gauges.memory_bytes,
            .cache_bytes = gauges.cache_bytes,
            .disk_bytes = disk_bytes(sandbox),
        };
    meter->read_ms = now;
    meter->cpu_us = gauges.cpu_us;
    return 0;
}

static bool is_fresh(const struct meter *meter)
{
    return meter->taken > 0 && clock_ms() - meter->read_ms < FRESH_MS;
}

int sandbox_last_sample(struct sandbox *sandbox, struct sample *ret, struct error *err)
{
    if (sandbox_meter(sandbox, err) < 0)
        return error_code(err);
    struct meter *meter = sandbox->meter;
    HOLD(&meter->lock);
    bool too_soon = meter->read_ms && deadline_left(meter->read_ms + FIRST_SPAN_MS) > 0;
    if (!sandbox->pause && !is_fresh(meter) && !too_soon && take_reading(sandbox, meter, err) < 0)
        return error_code(err);
    if (meter->taken == 0)
        return 0;
    *ret = meter->ring[(meter->taken - 1) % SAMPLES_MAX];
    return 1;
}

int sandbox_metrics(struct sandbox *sandbox, struct sample ret[static SAMPLES_MAX],
                    struct error *err)
{
    if (sandbox_meter(sandbox, err) < 0)
        return error_code(err);
    disk_freshen(sandbox);
    struct meter *meter = sandbox->meter;
    HOLD(&meter->lock);
    while (!sandbox->pause && !is_fresh(meter)) {
        if (meter->read_ms)
            sleep_ms(deadline_left(meter->read_ms + FIRST_SPAN_MS));
        if (take_reading(sandbox, meter, err) < 0)
            return error_code(err);
    }
    size_t count = MIN(meter->taken, SAMPLES_MAX);
    for (size_t i = 0; i < count; i++)
        ret[i] = meter->ring[(meter->taken - count + i) % SAMPLES_MAX];
    return (int)count;
}

static bool is_metered(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->meter && sandbox->awake;
}

static void take_turn(struct sandbox *sandbox)
{
    HOLD(&sandbox->meter->lock);
    struct error err;
    if (!is_fresh(sandbox->meter) && take_reading(sandbox, sandbox->meter, &err) < 0 &&
        err.code != ENOSYS && !sandbox->engine->stopping)
        log_warn("sandbox %s: its metrics: %s", sandbox->row.id, err.message);
}

void *metrics_loop(void *context)
{
    struct engine *engine = context;
    cleanup(mem_done) struct sandbox **chosen = malloc(ID_LEASED_RANGES * sizeof(struct sandbox *));
    for (sleep_ms(PERIOD_MS); chosen && !engine->stopping; sleep_ms(PERIOD_MS)) {
        size_t count = registry_select(engine, is_metered, chosen, ID_LEASED_RANGES);
        for (size_t i = 0; i < count; i++) {
            take_turn(chosen[i]);
            sandbox_leave(&chosen[i]);
        }
    }
    return NULL;
}
