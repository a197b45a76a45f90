#include "catalog/recorder.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/counters.h"

#include <inttypes.h>
#include <stdatomic.h>

#define PERIOD_MS 200
#define TURNS_PER_PRUNING 5
#define QUEUE_MAX 2048
#define TRANSACTION_MAX 64 /* entries: others wait for the catalog meanwhile */
#define STRANGERS_PER_WINDOW 10
#define WINDOW_MS 60000

/* An entry with the text that it points to. */
struct queued {
    struct audit_entry entry;
    bool stranger;
    char tenant[TENANT_SIZE], key_id[ID_SIZE], sandbox[SANDBOX_NAME_SIZE],
        detail[AUDIT_DETAIL_SIZE];
};

struct queue {
    size_t count, written;
    char id[ID_SIZE]; /* as a batch */
    struct queued items[QUEUE_MAX];
};

struct recorder {
    struct db *db;
    const struct audit_settings *settings;
    pthread_mutex_t writing; /* taken first; guards the queue that is not `filling` */

    pthread_mutex_t lock;
    struct queue queues[2], *filling;
    int64_t window_began_ms;
    uint64_t strangers, omitted; /* in this window */

    atomic_bool cut_off;   /* the last flush met an outage */
    _Atomic uint64_t lost; /* for want of room meanwhile */
};

static const char *keep(char *room, size_t size, const char *text)
{
    text_copy(room, size, text);
    return room;
}

/* False if the queue is full. */
static bool enqueue(struct recorder *recorder, const struct audit_entry *entry, bool stranger)
{
    HOLD(&recorder->lock);
    if (recorder->filling->count == QUEUE_MAX)
        return false;
    struct queued *item = &recorder->filling->items[recorder->filling->count++];
    item->entry = *entry;
    item->stranger = stranger;
    item->entry.time_ms = clock_wall_ms();
    item->entry.tenant = keep(item->tenant, sizeof(item->tenant), entry->tenant);
    item->entry.key_id = keep(item->key_id, sizeof(item->key_id), entry->key_id);
    item->entry.sandbox = keep(item->sandbox, sizeof(item->sandbox), entry->sandbox);
    item->entry.detail = keep(item->detail, sizeof(item->detail), entry->detail);
    return true;
}

static int write_some(struct db *db, void *context, struct error *err)
{
    struct queue *queue = context;
    for (size_t end = MIN(queue->count, queue->written + TRANSACTION_MAX); queue->written < end;)
        if (audit_add(db, &queue->items[queue->written++].entry, err) < 0)
            return error_code(err);
    return 0;
}

/* The window has let this one in, but each node has a window. */
static bool is_one_stranger_too_many(struct recorder *recorder)
{
    static const struct rate rate = { STRANGERS_PER_WINDOW, WINDOW_MS / STRANGERS_PER_WINDOW,
                                      "strangers" };
    struct error ignored;
    if (!counters_are_shared() || recorder->cut_off || rates_take(&rate, 1, &ignored) != 0)
        return false;
    HOLD(&recorder->lock);
    recorder->omitted++;
    return true;
}

static int write_batch(struct recorder *recorder, struct queue *queue, struct error *err)
{
    cleanup(json_done) json_t *entries = json_array();
    if (!*queue->id)
        random_id(queue->id);
    for (struct queued *item = queue->items; item < queue->items + queue->count; item++) {
        if (item->stranger && is_one_stranger_too_many(recorder))
            item->entry.operation = NULL;
        item->stranger = false;
        if (item->entry.operation &&
            json_array_append_new(entries, audit_entry_json(&item->entry)) < 0)
            return error_memory(err);
    }
    if (audit_add_batch(recorder->db, queue->id, entries, err) < 0)
        return error_code(err);
    queue->written = queue->count;
    return 0;
}

static int write_queue(struct recorder *recorder, struct queue *queue, struct error *err)
{
    while (queue->written < queue->count) {
        size_t left = queue->count - queue->written;
        int r = db_is_postgres(recorder->db) ? write_batch(recorder, queue, err)
                                             : db_transact(recorder->db, write_some, queue, err);
        recorder->cut_off = r == -ECOMM;
        if (r == -ECOMM)
            return r;
        if (r < 0) {
            queue->written = queue->count;
            return error_wrap(err, "%zu audit entries were lost", left);
        }
    }
    return 0;
}

static struct queue *other_queue(struct recorder *recorder)
{
    return &recorder->queues[recorder->filling == recorder->queues];
}

static struct queue *swap_queues(struct recorder *recorder)
{
    HOLD(&recorder->lock);
    recorder->filling = other_queue(recorder);
    recorder->filling->count = recorder->filling->written = 0;
    *recorder->filling->id = '\0';
    return other_queue(recorder);
}

int recorder_flush(struct recorder *recorder, struct error *err)
{
    HOLD(&recorder->writing);
    return write_queue(recorder, other_queue(recorder), err) /* what an outage has left */
               ?: write_queue(recorder, swap_queues(recorder), err);
}

static void flush_or_warn(struct recorder *recorder)
{
    struct error err;
    if (recorder_flush(recorder, &err) < 0 && err.code != ECOMM)
        log_warn("%s", err.message);
}

/* Callers who outrun the writer do its work, so that only an outage drops anything. */
static void add(struct recorder *recorder, const struct audit_entry *entry, bool stranger)
{
    while (!enqueue(recorder, entry, stranger)) {
        if (recorder->cut_off) {
            recorder->lost++;
            return;
        }
        flush_or_warn(recorder);
    }
}

static bool has_room_for_stranger(struct recorder *recorder)
{
    HOLD(&recorder->lock);
    if (recorder->strangers++ == 0)
        recorder->window_began_ms = clock_ms();
    recorder->omitted += recorder->strangers > STRANGERS_PER_WINDOW;
    return recorder->strangers <= STRANGERS_PER_WINDOW;
}

void recorder_add(struct recorder *recorder, const struct audit_entry *entry)
{
    if (*entry->tenant || has_room_for_stranger(recorder))
        add(recorder, entry, !*entry->tenant);
}

static void add_summary(struct recorder *recorder, const char *result, uint64_t count,
                        const char *what)
{
    if (count == 0)
        return;
    char detail[AUDIT_DETAIL_SIZE];
    text_format(detail, sizeof(detail), "%" PRIu64 " more %s", count, what);
    const struct audit_entry summary = {
        .tenant = "",
        .key_id = "",
        .operation = "audit.omitted",
        .sandbox = "",
        .runtime = "none",
        .result = result,
        .exit_code = -1,
        .detail = detail,
    };
    add(recorder, &summary, false);
}

/* If the window is `age_ms` old, ends it, and says how many strangers it left out. */
static void close_window(struct recorder *recorder, int64_t age_ms)
{
    uint64_t omitted = 0;
    pthread_mutex_lock(&recorder->lock);
    if (clock_ms() - recorder->window_began_ms >= age_ms) {
        omitted = recorder->omitted;
        recorder->strangers = recorder->omitted = 0;
    }
    pthread_mutex_unlock(&recorder->lock);
    add_summary(recorder, "unauthorized", omitted, "calls without a valid key");
}

static void prune(struct recorder *recorder)
{
    const struct audit_settings *settings = recorder->settings;
    struct error err;
    if (audit_prune(recorder->db, clock_wall_ms() - settings->retention_days * DAY_MS,
                    settings->max_entries, &err) < 0 &&
        err.code != ECOMM)
        log_warn("prune the audit log: %s", err.message);
}

static void *write_loop(void *context)
{
    struct recorder *recorder = context;
    for (unsigned turn = 0;; turn++) {
        sleep_ms(PERIOD_MS);
        close_window(recorder, WINDOW_MS);
        flush_or_warn(recorder);
        if (recorder->cut_off)
            continue;
        add_summary(recorder, "unavailable", atomic_exchange(&recorder->lost, 0),
                    "entries, while the database was out of reach");
        if (turn % TURNS_PER_PRUNING == 0 &&
            chore_is_ours("audit", (int64_t)TURNS_PER_PRUNING * PERIOD_MS))
            prune(recorder);
    }
    return NULL;
}

int recorder_start(struct db *db, const struct audit_settings *settings, struct recorder **ret,
                   struct error *err)
{
    cleanup(mem_done) struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return error_memory(err);
    recorder->db = db;
    recorder->settings = settings;
    recorder->filling = recorder->queues;
    pthread_mutex_init(&recorder->writing, NULL);
    pthread_mutex_init(&recorder->lock, NULL);
    if (thread_start_detached(write_loop, recorder, err) < 0)
        return error_code(err);
    *ret = take_ptr(&recorder);
    return 0;
}

void recorder_stop(struct recorder *recorder)
{
    if (counters_are_shared())
        flush_or_warn(recorder); /* which may leave more strangers out */
    close_window(recorder, 0);
    struct error err;
    if (recorder_flush(recorder, &err) < 0 || db_sync(recorder->db, &err) < 0)
        log_warn("%s", err.message);
}
