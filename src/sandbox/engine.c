#include "base/io.h"
#include "base/log.h"
#include "cluster/member.h"
#include "sandbox/depot/depot.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"

#include <sys/socket.h>
#include <sys/sysinfo.h>

#define JAIL_EXIT_WAIT_MS 10000

/* An idle sandbox takes under 1 MB and a busy one far more; limits are ceilings, not reservations.
 */
#define MEMORY_PER_INSTANCE (16 * MIB)

uint32_t instances_for_memory(void)
{
    struct sysinfo info = { 0 };
    sysinfo(&info);
    uint64_t count = (uint64_t)info.totalram * info.mem_unit / MEMORY_PER_INSTANCE;
    return (uint32_t)MAX(MIN(count, ID_LEASED_RANGES / 2), 8);
}

/* A server that could start no sandbox should say so now, not to its first client. */
static int try_sandbox(struct engine *engine, struct error *err)
{
    const struct sandbox_spec spec = { .tenant = DEFAULT_TENANT, .ephemeral = true };
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    int r = sandbox_create(engine, &spec, &sandbox, err);
    if (r == -EAGAIN || r == -ENOSPC || r == -EDQUOT || r == -EBADSLT)
        return 0; /* deleting needs a server */
    return r < 0 ? r : sandbox_ping(sandbox, err);
}

int engine_open(int data_fd, const struct engine_config *config, struct engine **ret,
                struct error *err)
{
    static struct engine only = {
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .filling = PTHREAD_MUTEX_INITIALIZER,
        .disk.sampling = PTHREAD_MUTEX_INITIALIZER,
        .upkeep_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    struct engine *engine = &only;
    engine->config = *config;
    engine->single_id = geteuid() != 0;
    if (config->max_instances == 0)
        engine->config.max_instances = instances_for_memory();

    bool is_private = config->private_fd >= 0;
    cleanup(fd_done) int curfew = -1;
    engine->jail = jail_launch(data_fd, config, cluster_is_shared() ? &curfew : NULL, err);
    if (engine->jail < 0 || data_dir_enter(data_fd, err) < 0)
        return error_code(err);
    if (*cluster_settings()->catalog ? cluster_join(curfew, &engine->db, err) < 0
                                     : db_open(CATALOG_FILE, !is_private, &engine->db, err) < 0)
        return error_code(err);
    *ret = engine;
    return 0;
}

void engine_observe(struct engine *engine, struct sandbox_observer *observer)
{
    observer->next = engine->observers;
    engine->observers = observer;
}

int engine_thaw(maybe_unused struct engine *engine, struct error *err)
{
    cluster_lift_curfew();
    return cluster_check(err);
}

int engine_start(struct engine *engine, struct error *err)
{
    bool is_private = engine->config.private_fd >= 0;
    if (cluster_is_shared() && depot_start(engine, err) < 0)
        return error_code(err);
    if (reconcile_recover(engine, err) < 0 || (!is_private && try_sandbox(engine, err) < 0) ||
        reconcile_start(engine, err) < 0 || (!is_private && pool_start(engine, err) < 0))
        return error_code(err);
    return 0;
}

int engine_health(struct engine *engine, struct error *err)
{
    if (engine->stopping)
        return error_set(err, EAGAIN, "the server is stopping");
    if (fd_wait(engine->jail, POLLIN, 0, err) == 0)
        return error_set(err, EHOSTDOWN, "bothy-jail has died");
    return 0;
}

struct db *engine_catalog(struct engine *engine)
{
    return engine->db;
}

int engine_failure_fd(const struct engine *engine)
{
    return engine->jail;
}

void engine_stop(struct engine *engine)
{
    struct error ignored;
    bool jail_lives = engine_health(engine, &ignored) == 0;
    engine->stopping = true;
    if (!jail_lives || engine->config.private_fd >= 0)
        return; /* a private server's jail removes everything */
    pool_stop(engine);
    reconcile_finish(engine);

    /* Wait while the jail clears away its spares and cgroups, so that none outlasts the server. */
    shutdown(engine->jail, SHUT_WR);
    if (fd_wait(engine->jail, POLLIN, clock_ms() + JAIL_EXIT_WAIT_MS, &ignored) < 0)
        log_warn("bothy-jail is still tidying up");
}
