/* What one machine learns from its own calls, and a node only from the catalog: deploys that were
 * cut off, releases that another node has retired, and apps whose node has gone. */
#include "app/deploy_internal.h"
#include "base/log.h"
#include "cluster/share.h"
#include "sandbox/rest.h"

#define PERIOD_MS 1000
#define AT_ONCE_MOST 100000

/* Its apps start with it. With no room for now, it stays on the list. */
static int revive(struct deploys *deploys, const char *id, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandbox_find_any(deploys->engine, id, &sandbox, err);
    if (r == 0 && !sandbox_is_paused(sandbox))
        r = sandbox_ping(sandbox, err);
    if (r == -EAGAIN || r == -EREMOTE)
        return 0;
    if (r == -ECOMM)
        return r;
    if (r < 0 && r != -ENOENT && r != -EIDRM)
        log_warn("sandbox %s: bring its apps back: %s", id, err->message);
    return revivals_remove(deploys->db, id, err);
}

static int revive_all(struct deploys *deploys, bool adrift, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)AT_ONCE_MOST * ID_SIZE };
    if (revivals_due(deploys->db, adrift, &ids, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < ids.len && cluster_may_take(err) == 0; at += ID_SIZE)
        if ((!adrift || cluster_is_my_share(ids.data + at)) &&
            revive(deploys, ids.data + at, err) < 0)
            return error_code(err);
    return 0;
}

static int look_after(struct deploys *deploys, struct error *err)
{
    cleanup(release_row_done) struct release_row spent = { 0 };
    int found = releases_sweep(deploys, err) ?: releases_next_spent(deploys->db, "", &spent, err);
    if (found > 0)
        drain_soon(deploys);
    if (found < 0 || !cluster_is_shared())
        return found;
    return revive_all(deploys, false, err) ?: revive_all(deploys, true, err);
}

static void *keep_up(void *deploys)
{
    for (struct error err;;) {
        sleep_ms(PERIOD_MS);
        if (look_after(deploys, &err) < 0 && err.code != ECOMM)
            log_warn("look after apps and deploys: %s", err.message);
    }
    return NULL;
}

int upkeep_start(struct deploys *deploys, struct error *err)
{
    return thread_start_detached(keep_up, deploys, err);
}
