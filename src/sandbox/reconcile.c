/* Brings what exists into line with what should: by looking, again and again, and never by a
 * callback that might not come. */
#include "base/fs.h"
#include "base/log.h"
#include "catalog/audit.h"
#include "catalog/backup.h"
#include "catalog/images.h"
#include "cluster/cluster.h"
#include "metrics/drain.h"
#include "sandbox/batch.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"
#include "sandbox/tenant_internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <malloc.h>

#define PERIOD_MS 250
#define SYNC_PERIOD_MS 200
#define TRIM_PERIOD_MS 2000
#define COLLECT_PERIOD_MS 1000
#define LOOKS_PER_IDLE 4 /* for processes, so that idleness counts from about when they end */
#define TURNS_PER_CENSUS 4
#define CENSUS_PER_TURN 128 /* on average, so that a crowd is looked over less often */
#define BATCH_MAX 256

/* An outage is logged once, by the lease, and not at every turn of every loop. */
static void warn(const char *id, const struct error *err)
{
    if (err->code != ECOMM)
        log_warn("%s%s%s%s", id ? "sandbox " : "", id ? id : "", id ? ": " : "", err->message);
}

static bool is_doomed(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->doomed;
}

static bool is_awake(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->awake;
}

static bool is_unwired(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->awake && sandbox->unwired;
}

static bool is_unused(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->awake && sandbox->handles == 0;
}

/* The next server measures only those that it finds awake. */
static bool is_unmeasured(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return !sandbox->awake && !sandbox->deleted && sandbox->disk.stale;
}

static bool unused_for(const struct sandbox *sandbox, int64_t now, int parts)
{
    if (!is_unused(sandbox, now))
        return false;
    int64_t idle_ms = row_idle_s(sandbox->engine, &sandbox->row) * INT64_C(1000);
    return idle_ms > 0 && now - sandbox->active_ms >= idle_ms / parts;
}

static bool is_due(const struct sandbox *sandbox, int64_t now)
{
    return unused_for(sandbox, now, 1);
}

static bool needs_look(const struct sandbox *sandbox, int64_t now)
{
    return !sandbox->quiet && !sandbox->row.ephemeral && unused_for(sandbox, now, LOOKS_PER_IDLE);
}

/* One that does not answer may be busy indeed; one that has died is not. */
static bool is_busy(struct sandbox *sandbox)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    call.sandbox = sandbox;
    struct frame reply;
    struct error err;
    int r = guest_dial(sandbox->row.id, &call.channel, &err);
    if (r < 0)
        return r != -ECONNREFUSED;
    if (guest_send(&call, GUEST_PING, NULL, 0, &err) < 0 ||
        guest_receive(&call, clock_ms() + PERIOD_MS * 8, &reply, &err) < 0)
        return true;
    return field_get_number(&reply, FIELD_BUSY) && !field_get_number(&reply, FIELD_DISPENSABLE);
}

/* Chores take over the handle that they are given. */
typedef void chore(struct sandbox *sandbox);

static void settle(struct sandbox *sandbox)
{
    struct error err;
    int r = sandbox->row.ephemeral ? sandbox_delete(sandbox, &err)
                                   : rest_sleep(sandbox, REST_IDLE, &err);
    if (r < 0 && r != -EBUSY && r != -EIDRM)
        warn(sandbox->row.id, &err);
    sandbox_done(&sandbox); /* one that is busy gets a new idle period */
}

static void look(struct sandbox *sandbox)
{
    if (is_busy(sandbox)) {
        sandbox_done(&sandbox);
        return;
    }
    pthread_mutex_lock(&sandbox->engine->lock);
    sandbox->quiet = true;
    pthread_mutex_unlock(&sandbox->engine->lock);
    sandbox_leave(&sandbox);
}

static void settle_if_dead(struct sandbox *sandbox)
{
    if (guest_is_gone(sandbox->row.id))
        settle(sandbox);
    else
        sandbox_leave(&sandbox);
}

static void rewire(struct sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    if (is_unwired(sandbox, 0))
        wires_recover(sandbox);
    pthread_mutex_unlock(&sandbox->lock);
    sandbox_leave(&sandbox);
}

static void measure(struct sandbox *sandbox)
{
    struct error err;
    if (disk_review(sandbox, true, &err) < 0)
        warn(sandbox->row.id, &err);
    sandbox_leave(&sandbox);
}

static void discard_again(struct sandbox *sandbox)
{
    struct error err;
    if (sandbox_delete(sandbox, &err) < 0)
        warn(sandbox->row.id, &err);
    if (sandbox->deleted && atomic_exchange(&sandbox->doomed, false))
        sandbox_leave(&(struct sandbox *){ sandbox });
    sandbox_leave(&sandbox);
}

static int expire(struct sandbox *sandbox, struct error *err)
{
    int due = pause_at_timeout(sandbox, err);
    if (due <= 0)
        return due == -ENOENT ? 0 : due;
    if (audit_add_own(sandbox->engine->db, "sandbox.expire", &sandbox->row, err) < 0)
        warn(sandbox->row.id, err);
    return sandbox_delete(sandbox, err);
}

struct round {
    bool (*wanted)(const struct sandbox *sandbox, int64_t now);
    chore *chore;
    size_t max, threads;
};

static const struct round wiring = { is_unwired, rewire, ID_LEASED_RANGES, BATCH_THREADS };
static const struct round discarding = { is_doomed, discard_again, BATCH_MAX, 1 };
static const struct round looking = { needs_look, look, BATCH_MAX, BATCH_THREADS };
static const struct round idling = { is_due, settle, BATCH_MAX, BATCH_THREADS };
static const struct round census = { is_unused, settle_if_dead, ID_LEASED_RANGES, 1 };
static const struct round closing = { is_awake, settle, ID_LEASED_RANGES, BATCH_THREADS };
static const struct round reckoning = { is_unmeasured, measure, ID_LEASED_RANGES, BATCH_THREADS };

struct chosen {
    chore *chore;
    struct sandbox **sandboxes;
};

static void do_chore(size_t index, void *context)
{
    const struct chosen *chosen = context;
    chosen->chore(chosen->sandboxes[index]);
}

/* Returns how many it chose. */
static size_t make_round(struct engine *engine, const struct round *round)
{
    cleanup(mem_done) struct sandbox **sandboxes = malloc(round->max * sizeof(struct sandbox *));
    if (!sandboxes)
        return 0;
    size_t count = registry_select(engine, round->wanted, sandboxes, round->max);
    batch_run(count, round->threads, do_chore, &(struct chosen){ round->chore, sandboxes });
    return count;
}

static void end_expired(struct engine *engine)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)BATCH_MAX * ID_SIZE };
    struct error err;
    if (sandboxes_expired(engine->db, clock_wall_ms(), &ids, &err) < 0 ||
        batch_each(engine, &ids, expire, BATCH_THREADS, &err) < 0)
        warn(NULL, &err);
}

/* One in memory is being deleted, unless the reply to that change was lost. */
static int finish_deletion(struct engine *engine, const char *id, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *known = registry_find(engine, NULL, id);
    if (!known)
        return sandbox_remove(engine, id, err);
    return known->deleted ? 0 : sandbox_delete(known, err);
}

static void finish_deletions(struct engine *engine)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)BATCH_MAX * ID_SIZE };
    struct error err;
    if (sandboxes_deleted(engine->db, &ids, &err) < 0)
        warn(NULL, &err);
    for (size_t at = 0; at < ids.len; at += ID_SIZE)
        if (finish_deletion(engine, ids.data + at, &err) < 0)
            warn(ids.data + at, &err);
}

static void sync_catalog(struct engine *engine)
{
    struct error err;
    if (db_sync(engine->db, &err) < 0)
        warn(NULL, &err);
}

void reconcile_finish(struct engine *engine)
{
    make_round(engine, &closing);
    make_round(engine, &reckoning);
    finish_deletions(engine);
    sync_catalog(engine);
}

static void *reconcile_loop(void *context)
{
    struct engine *engine = context;
    size_t census_turn = TURNS_PER_CENSUS;
    for (size_t turn = 1; !engine->stopping; turn++, sleep_ms(PERIOD_MS)) {
        struct error frozen;
        if (cluster_check(&frozen) < 0)
            continue;
        end_expired(engine);
        make_round(engine, &wiring);
        make_round(engine, &looking);
        make_round(engine, &idling);
        if (turn >= census_turn)
            census_turn = turn + TURNS_PER_CENSUS + make_round(engine, &census) / CENSUS_PER_TURN;
        if (turn % TURNS_PER_CENSUS == 0)
            make_round(engine, &discarding);
        finish_deletions(engine);
    }
    return NULL;
}

/* Apart from the other, which can spend a long time in one turn. */
static void *sync_loop(void *context)
{
    struct engine *engine = context;
    for (sleep_ms(SYNC_PERIOD_MS); !engine->stopping; sleep_ms(SYNC_PERIOD_MS))
        sync_catalog(engine);
    return NULL;
}

/* Likewise: an image can have a million files. */
static void *collect_loop(void *context)
{
    struct engine *engine = context;
    struct error err;
    for (sleep_ms(COLLECT_PERIOD_MS); !engine->stopping; sleep_ms(COLLECT_PERIOD_MS))
        if (store_tidy(engine, &err) < 0 && !engine->stopping)
            warn(NULL, &err);
    return NULL;
}

/* Gives back what a burst of work has freed, which malloc would keep. */
static void *trim_loop(void *context)
{
    struct engine *engine = context;
    for (sleep_ms(TRIM_PERIOD_MS); !engine->stopping; sleep_ms(TRIM_PERIOD_MS))
        if (work_count() == 0)
            malloc_trim(0);
    return NULL;
}

int reconcile_start(struct engine *engine, struct error *err)
{
    void *(*const loops[])(void *) = { reconcile_loop, sync_loop,  collect_loop, warden_loop,
                                       metrics_loop,   tally_loop, trim_loop };
    for (size_t i = 0; i < ARRAY_LEN(loops); i++)
        if (thread_start_detached(loops[i], engine, err) < 0)
            return error_code(err);
    return cluster_is_shared() ? thread_start_detached(save_loop, engine, err) : 0;
}

static int adopt(struct engine *engine, const char *id, struct error *err)
{
    int stray = owner_remove_stray(engine, id, err);
    if (stray != 0)
        return MIN(stray, 0);
    bool gone = guest_is_gone(id);
    if (gone)
        guest_unlisten(id);
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandbox_find_any(engine, id, &sandbox, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r; /* marked as deleted, and about to go */
    if (sandbox->pause == PAUSE_FROZEN)
        return pause_recover(sandbox, err);
    if (gone)
        return 0;
    if (boot_forget(id)) /* the next call starts it afresh */
        return sandbox_halt(sandbox, err);
    sandbox->unwired = true;
    r = slot_force(sandbox, err);
    disk_doubt(sandbox);
    return r;
}

int reconcile_recover(struct engine *engine, struct error *err)
{
    snapshot_sweep();
    engine->slots_doubtful = cluster_is_shared();
    if (owner_remove_leftovers(engine, err) < 0 ||
        sandboxes_mark_transient_deleted(engine->db, err) < 0 ||
        layers_release_all(engine->db, err) < 0)
        return error_code(err);
    cleanup(dir_done) DIR *sockets = dir_open(AT_FDCWD, "sockets");
    if (!sockets)
        return error_sys(err, "list the sockets");
    dir_foreach(entry, sockets)
        if (id_valid(entry->d_name) && adopt(engine, entry->d_name, err) < 0)
            return error_wrap(err, "recover sandbox %s", entry->d_name);
    finish_deletions(engine);
    if (engine_thaw(engine, err) < 0)
        return error_code(err);
    make_round(engine, &wiring);
    return 0;
}
