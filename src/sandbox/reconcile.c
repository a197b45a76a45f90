/* Brings what exists into line with what should: by looking, again and again, and never by a
 * callback that might not come. */
#include "base/fs.h"
#include "base/log.h"
#include "catalog/images.h"
#include "sandbox/internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

#define PERIOD_MS 250
#define SYNC_PERIOD_MS 200
#define COLLECT_PERIOD_MS 1000
#define EPHEMERAL_IDLE_MS 30000
#define BATCH_MAX 256
#define BATCH_THREADS 8 /* stopping a sandbox mostly waits, for the kernel and the disk */

static bool is_due(const struct sandbox *sandbox, int64_t now)
{
    const struct engine *engine = sandbox->engine;
    int64_t idle_ms = sandbox->row.ephemeral ? EPHEMERAL_IDLE_MS : engine->config.idle_s * 1000L;
    return sandbox->awake && sandbox->handles == 0 && idle_ms > 0 &&
           now - sandbox->active_ms >= idle_ms;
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
    return field_get_number(&reply, FIELD_BUSY);
}

static bool held_by_others(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return sandbox->handles > 1;
}

/* A caller who comes after the check waits for the lock, and then wakes the sandbox again. */
static int sleep_if_idle(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->lock);
    if (!sandbox->awake || held_by_others(sandbox) || is_busy(sandbox))
        return 0;
    return sandbox_halt(sandbox, err);
}

struct batch {
    struct sandbox **sandboxes;
    size_t count;
    atomic_size_t next;
};

static void *settle(void *context)
{
    struct batch *batch = context;
    for (size_t i; (i = batch->next++) < batch->count;) {
        struct sandbox *sandbox = batch->sandboxes[i];
        struct error err;
        int r =
            sandbox->row.ephemeral ? sandbox_delete(sandbox, &err) : sleep_if_idle(sandbox, &err);
        if (r < 0)
            log_warn("sandbox %s: %s", sandbox->row.id, err.message);
        sandbox_done(&sandbox); /* one that is busy gets a new idle period */
    }
    return NULL;
}

static bool is_awake(const struct sandbox *sandbox, maybe_unused int64_t now)
{
    return sandbox->awake;
}

static void settle_idle(struct engine *engine)
{
    size_t max = engine->stopping ? ID_LEASED_RANGES : BATCH_MAX;
    cleanup(mem_done) struct sandbox **chosen = malloc(max * sizeof(struct sandbox *));
    if (!chosen)
        return;
    struct batch batch = { chosen, registry_select(engine, engine->stopping ? is_awake : is_due,
                                                   chosen, max) };
    pthread_t helpers[BATCH_THREADS - 1];
    size_t started = 0;
    while (started < ARRAY_LEN(helpers) && started + 1 < batch.count &&
           pthread_create(&helpers[started], NULL, settle, &batch) == 0)
        started++;
    settle(&batch);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

static void finish_deletions(struct engine *engine)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)BATCH_MAX * ID_SIZE };
    struct error err;
    if (sandboxes_deleted(engine->db, &ids, &err) < 0)
        log_warn("%s", err.message);
    for (size_t at = 0; at < ids.len; at += ID_SIZE) {
        struct sandbox *under_way = registry_find(engine, ids.data + at);
        if (under_way)
            registry_release(under_way);
        else if (sandbox_remove(engine, ids.data + at, &err) < 0)
            log_warn("delete sandbox %s: %s", ids.data + at, err.message);
    }
}

static void sync_catalog(struct engine *engine)
{
    struct error err;
    if (db_sync(engine->db, &err) < 0)
        log_warn("%s", err.message);
}

void reconcile_once(struct engine *engine)
{
    settle_idle(engine);
    finish_deletions(engine);
    if (engine->stopping)
        sync_catalog(engine);
}

static void *reconcile_loop(void *context)
{
    struct engine *engine = context;
    for (sleep_ms(PERIOD_MS); !engine->stopping; sleep_ms(PERIOD_MS))
        reconcile_once(engine);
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
        if (layers_collect(engine, &err) < 0 && !engine->stopping)
            log_warn("%s", err.message);
    return NULL;
}

int reconcile_start(struct engine *engine, struct error *err)
{
    void *(*const loops[])(void *) = { reconcile_loop, sync_loop, collect_loop };
    for (size_t i = 0; i < ARRAY_LEN(loops); i++) {
        pthread_t thread;
        if ((errno = pthread_create(&thread, NULL, loops[i], engine)))
            return error_sys(err, "start a thread");
        pthread_detach(thread);
    }
    return 0;
}

static int adopt(struct engine *engine, const char *id, struct error *err)
{
    cleanup(channel_done) struct channel channel = { .fd = -1 };
    if (guest_dial(id, &channel, err) == -ECONNREFUSED) {
        guest_unlisten(id);
        return 0;
    }
    struct sandbox_row row;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int r = sandboxes_get(engine->db, NULL, id, &row, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r; /* marked as deleted */
    if (registry_add(engine, &row, false, &sandbox, err) < 0)
        return error_code(err);
    if (boot_forget(id)) /* the next call starts it afresh */
        return sandbox_halt(sandbox, err);
    return registry_set_awake(sandbox, true, err);
}

int reconcile_recover(struct engine *engine, struct error *err)
{
    if (sandboxes_mark_transient_deleted(engine->db, err) < 0 ||
        layers_release_all(engine->db, err) < 0)
        return error_code(err);
    cleanup(dir_done) DIR *sockets = dir_open(AT_FDCWD, "sockets");
    if (!sockets)
        return error_sys(err, "list the sockets");
    dir_foreach(entry, sockets)
        if (id_valid(entry->d_name) && adopt(engine, entry->d_name, err) < 0)
            return error_wrap(err, "recover sandbox %s", entry->d_name);
    finish_deletions(engine);
    return 0;
}
