/* Saves: what another node would wake a sandbox from. The catalog knows which sandboxes are
 * unsaved from before they start, so a save that fails, or is cut short, is simply due again. */
#include "base/log.h"
#include "base/text.h"
#include "catalog/owners.h"
#include "cluster/cluster.h"
#include "sandbox/batch.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/owner.h"
#include "sandbox/rest.h"
#include "sandbox/tenant_internal.h"
#include "sandbox/volume.h"

#define PERIOD_MS 1000
#define RETRY_MS 500
#define BACK_OFF_MS 10000 /* each try at one that cannot be saved freezes and scans it */
#define THREADS 4
#define IDS_MAX ((size_t)100000 * ID_SIZE)

/* Needs `history_lock`, as do the next two. */
static int store(struct sandbox *sandbox, struct save *save, struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *files = NULL, *volume = NULL;
    pthread_mutex_lock(&sandbox->lock);
    int r = restore_finish(sandbox, err);
    pthread_mutex_unlock(&sandbox->lock);
    if (r < 0 || checkpoint_begin_of(sandbox, &files, err) < 0 ||
        checkpoint_capture(sandbox, files, 0, err) < 0 ||
        checkpoints_commit(sandbox->engine->db, &files->row, false, err) < 0)
        return error_code(err);
    if (streq(sandbox->row.keeper, VOLUME_KEEPER) && volume_store(sandbox, &volume, err) < 0)
        return error_code(err);
    save->files = files->row.id;
    save->volume = volume ? volume->row.id : NULL;
    return saves_commit(sandbox->engine->db, sandbox->row.id, save, err);
}

/* If it is so as a save begins, its files stay as they are until the next call. A volume's can
 * change with no call on its keeper. */
static bool is_still(struct sandbox *sandbox)
{
    return !streq(sandbox->row.keeper, VOLUME_KEEPER) && sandbox_is_idle(sandbox);
}

static int save_unless_saved(struct sandbox *sandbox, struct error *err)
{
    struct save save;
    if (saves_begin(sandbox->engine->db, sandbox->row.id, &save, err) < 0)
        return error_code(err);
    if (save.wakes == 0)
        return 0;
    uint64_t calls = sandbox->calls;
    if (calls > 0 && calls == sandbox->saved_still_at)
        return saves_commit(sandbox->engine->db, sandbox->row.id, &save, err);
    bool still = is_still(sandbox);
    if (store(sandbox, &save, err) < 0)
        return error_code(err);
    sandbox->saved_still_at = still ? calls : 0;
    return 0;
}

int sandbox_save(struct sandbox *sandbox, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    HOLD(&sandbox->history_lock);
    return save_unless_saved(sandbox, err) < 0 ? error_wrap(err, "save the sandbox") : 0;
}

/* Saves those that are due by `period_ms`. Returns how many were. */
static int save_due(struct engine *engine, int64_t period_ms, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = IDS_MAX };
    int count = saves_due(engine->db, period_ms, &ids, err);
    return count <= 0 ? count : batch_each(engine, &ids, sandbox_save, THREADS, err) ?: count;
}

void *save_loop(void *context)
{
    struct engine *engine = context;
    bool failing = false;
    for (; !engine->stopping; sleep_ms(PERIOD_MS)) {
        struct error err;
        if (cluster_check(&err) < 0)
            continue;
        bool failed = slots_reconcile(engine, &err) < 0 ||
                      owners_bury_transient(engine->db, &err) < 0 ||
                      save_due(engine, cluster_settings()->save_s * INT64_C(1000), &err) < 0;
        if (failed && !failing && !engine->stopping)
            log_warn("%s; trying on, in silence", err.message);
        failing = failed;
        if (failed && err.code != ECOMM)
            sleep_ms(BACK_OFF_MS);
    }
    return NULL;
}

int engine_save_all(struct engine *engine, struct error *err)
{
    return cluster_is_shared() ? MIN(save_due(engine, 0, err), 0) : 0;
}

/* One that is paused stays so. */
static int stop_for_good(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->row.ephemeral)
        return sandbox_delete(sandbox, err);
    return sandbox->pause ? sandbox_pause_files(sandbox, err)
                          : rest_sleep(sandbox, REST_FORCED, err);
}

/* Returns how many were running. */
static int stop_all(struct engine *engine, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = IDS_MAX };
    int running = slots_reconcile(engine, err) ?: owners_running_here(engine->db, &ids, err);
    return running < 0 ? running : batch_each(engine, &ids, stop_for_good, BATCH_THREADS, err) ?: running;
}

/* Returns 0 once it finds nothing to do. No sandbox wakes after that: see slot_take(). One that
 * cannot be stopped keeps no other from being saved. */
static int evacuate_some(struct engine *engine, struct error *err)
{
    struct error second;
    int running = stop_all(engine, err);
    int unsaved = save_due(engine, 0, running < 0 ? &second : err);
    return running < 0 ? running : unsaved < 0 ? unsaved : running + unsaved;
}

int engine_evacuate(struct engine *engine, int64_t deadline, struct error *err)
{
    engine->stopping = true;
    pool_stop(engine);
    int left;
    while ((left = evacuate_some(engine, err)) != 0 && clock_ms() < deadline)
        if (left < 0)
            sleep_ms(RETRY_MS);
    if (left > 0)
        left = error_set(err, ETIMEDOUT, "the time ran out before every sandbox was saved");
    engine_stop(engine);
    return left;
}
