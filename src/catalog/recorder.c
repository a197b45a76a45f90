#include "catalog/recorder.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"

#include <inttypes.h>

#define PERIOD_MS 200
#define TURNS_PER_PRUNING 5
#define QUEUE_MAX 2048
#define TRANSACTION_MAX 64 /* entries: others wait for the catalog meanwhile */
#define STRANGERS_PER_WINDOW 10
#define WINDOW_MS 60000
#define DAY_MS (INT64_C(24) * 60 * 60 * 1000)

/* An entry with the text that it points to. */
struct queued {
    struct audit_entry entry;
    char tenant[TENANT_SIZE], key_id[ID_SIZE], sandbox[SANDBOX_NAME_SIZE],
        detail[AUDIT_DETAIL_SIZE];
};

struct queue {
    size_t count, written;
    struct queued items[QUEUE_MAX];
};

struct recorder {
    struct db *db;
    const struct audit_settings *settings;
    pthread_mutex_t writing; /* taken first; guards the queue that is not `filling` */

    pthread_mutex_t lock;
    struct queue queues[2], *filling;
    int64_t window_began_ms;
    uint64_t strangers; /* in this window */
};

static const char *keep(char *room, size_t size, const char *text)
{
    text_copy(room, size, text);
    return room;
}

/* False if the queue is full. */
static bool enqueue(struct recorder *recorder, const struct audit_entry *entry)
{
    HOLD(&recorder->lock);
    if (recorder->filling->count == QUEUE_MAX)
        return false;
    struct queued *item = &recorder->filling->items[recorder->filling->count++];
    item->entry = *entry;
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

static struct queue *swap_queues(struct recorder *recorder)
{
    HOLD(&recorder->lock);
    struct queue *full = recorder->filling;
    recorder->filling = &recorder->queues[full == recorder->queues];
    recorder->filling->count = recorder->filling->written = 0;
    return full;
}

int recorder_flush(struct recorder *recorder, struct error *err)
{
    HOLD(&recorder->writing);
    struct queue *queue = swap_queues(recorder);
    while (queue->written < queue->count) {
        size_t left = queue->count - queue->written;
        if (db_transact(recorder->db, write_some, queue, err) < 0)
            return error_wrap(err, "%zu audit entries were lost", left);
    }
    return 0;
}

static void flush_or_warn(struct recorder *recorder)
{
    struct error err;
    if (recorder_flush(recorder, &err) < 0)
        log_warn("%s", err.message);
}

/* Callers who outrun the writer do its work, so that nothing is dropped. */
static void add(struct recorder *recorder, const struct audit_entry *entry)
{
    while (!enqueue(recorder, entry))
        flush_or_warn(recorder);
}

static bool has_room_for_stranger(struct recorder *recorder)
{
    HOLD(&recorder->lock);
    if (recorder->strangers++ == 0)
        recorder->window_began_ms = clock_ms();
    return recorder->strangers <= STRANGERS_PER_WINDOW;
}

void recorder_add(struct recorder *recorder, const struct audit_entry *entry)
{
    if (*entry->tenant || has_room_for_stranger(recorder))
        add(recorder, entry);
}

/* If the window is `age_ms` old, ends it, and says how many strangers it left out. */
static void close_window(struct recorder *recorder, int64_t age_ms)
{
    pthread_mutex_lock(&recorder->lock);
    uint64_t strangers = clock_ms() - recorder->window_began_ms >= age_ms ? recorder->strangers : 0;
    recorder->strangers -= strangers;
    pthread_mutex_unlock(&recorder->lock);
    if (strangers <= STRANGERS_PER_WINDOW)
        return;
    char detail[64];
    text_format(detail, sizeof(detail), "%" PRIu64 " more calls without a valid key",
                strangers - STRANGERS_PER_WINDOW);
    const struct audit_entry summary = {
        .tenant = "",
        .key_id = "",
        .operation = "audit.omitted",
        .sandbox = "",
        .runtime = "none",
        .result = "unauthorized",
        .exit_code = -1,
        .detail = detail,
    };
    add(recorder, &summary);
}

static void prune(struct recorder *recorder)
{
    const struct audit_settings *settings = recorder->settings;
    struct error err;
    if (audit_prune(recorder->db, clock_wall_ms() - settings->retention_days * DAY_MS,
                    settings->max_entries, &err) < 0)
        log_warn("prune the audit log: %s", err.message);
}

static void *write_loop(void *context)
{
    struct recorder *recorder = context;
    for (unsigned turn = 0;; turn++) {
        sleep_ms(PERIOD_MS);
        close_window(recorder, WINDOW_MS);
        flush_or_warn(recorder);
        if (turn % TURNS_PER_PRUNING == 0)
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
    close_window(recorder, 0);
    struct error err;
    if (recorder_flush(recorder, &err) < 0 || db_sync(recorder->db, &err) < 0)
        log_warn("%s", err.message);
}
