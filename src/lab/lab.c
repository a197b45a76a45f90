#include "lab/internal.h"

#include "base/lock.h"

#include <sched.h>

#define PROBE_LASTS_MS 5000
#define BUSY_FOR_EACH_CORE 4

int lab_start(const struct lab_config *config, struct lab **ret, struct error *err)
{
    struct lab *lab = calloc(1, sizeof(*lab));
    if (!lab)
        return error_memory(err);
    lab->config = *config;
    lab->db = engine_catalog(config->engine);
    pthread_mutex_init(&lab->probe_lock, NULL);
    cpu_set_t cpus;
    unsigned cores = sched_getaffinity(0, sizeof(cpus), &cpus) < 0 ? 1 : (unsigned)CPU_COUNT(&cpus);
    queue_init(&lab->queue, BUSY_FOR_EACH_CORE * cores, config->max_running);
    *ret = lab;
    return 0;
}

static int try_sandbox(struct engine *engine, struct error *err)
{
    struct sandbox_spec spec = {
        .tenant = DEFAULT_TENANT,
        .ephemeral = true,
        .unprivileged = true,
        .offline = true,
    };
    if (engine_health(engine, err) < 0)
        return error_code(err);
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    int result = sandbox_create(engine, &spec, &sandbox, err);
    if (result >= 0)
        result = sandbox_ping(sandbox, err);
    return result == -EAGAIN ? 0 : result; /* runs wait for a full server */
}

int lab_probe(struct lab *lab, bool afresh, struct error *err)
{
    HOLD(&lab->probe_lock);
    if (afresh || clock_ms() >= lab->probe_due) {
        if (try_sandbox(lab->config.engine, &lab->probed) >= 0)
            lab->probed.code = 0;
        lab->probe_due = clock_ms() + PROBE_LASTS_MS;
    }
    if (!lab->probed.code)
        return 0;
    return error_set(err, lab->probed.code == ECOMM ? ECOMM : EHOSTDOWN, "%s", lab->probed.message);
}
