/* Giving up the checkpoints that nothing needs, and checking the rest. */
#include "catalog/copies.h"
#include "cluster/cluster.h"
#include "sandbox/cache/internal.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/checkpoint/pins.h"
#include "sandbox/depot/depot.h"
#include "sandbox/jail_link_internal.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#define FORGET_BATCH 256
#define COLLECT_SOON_MS (60L * 1000) /* after a checkpoint is forgotten */
#define COLLECT_ANYWAY_MS (60L * 60 * 1000)
#define REVIEW_MS 2000
#define EVICTED_SHARE 10 /* of the cache's size, whose eviction is worth a collection at once */
#define COLLECTOR "collector"
#define KEPT_IDS_MAX GIB

/* Needs `upkeep_lock`. Returns how many it forgot. */
static int forget_unneeded(struct engine *engine, struct error *err)
{
    if (engine->backing_up)
        return 0;
    if (pins_settle(engine->db, err) < 0 ||
        (pins_are_public() && checkpoints_condemn(engine->db, NULL, err) < 0))
        return error_code(err);
    cleanup(buf_done) struct buf ids = { .limit = (size_t)FORGET_BATCH * ID_SIZE };
    int total = 0, count = FORGET_BATCH;
    for (; count == FORGET_BATCH && !engine->stopping; total += count) {
        buf_clear(&ids);
        /* Without the sync, a power cut could bring back a row without its files. */
        count = checkpoints_condemned(engine->db, &ids, err);
        if (count < 0 || (count > 0 && db_sync(engine->db, err) < 0))
            return error_code(err);
        for (size_t at = 0; at < ids.len; at += ID_SIZE) {
            if (cache_give_up(engine, JAIL_FORGET, ids.data + at, err) < 0 ||
                checkpoints_forget(engine->db, ids.data + at, err) < 0)
                return error_wrap(err, "forget checkpoint %s", ids.data + at);
        }
    }
    return total;
}

/* Needs `upkeep_lock`. */
static int collect(struct engine *engine, uint32_t flags, struct jail_amount *ret,
                   struct error *err)
{
    engine->collected_ms = clock_ms();
    bool had_garbage = atomic_exchange(&engine->has_garbage, false);
    struct jail_request request = store_request(JAIL_COLLECT, flags);
    cleanup(fd_done) int reply = jail_send(engine, &request, -1, err);
    if (reply >= 0 && jail_await(reply, ret, err) >= 0)
        return 0;
    if (had_garbage)
        engine->has_garbage = true;
    return error_wrap(err, "collect the store's garbage");
}

/* Needs `upkeep_lock`. */
static int collect_if_due(struct engine *engine, struct error *err)
{
    if (!engine->collected_ms)
        engine->collected_ms = clock_ms();
    int64_t wait_ms = engine->has_garbage ? COLLECT_SOON_MS : COLLECT_ANYWAY_MS;
    return clock_ms() - engine->collected_ms >= wait_ms ? collect(engine, 0, NULL, err) : 0;
}

static int tidy_alone(struct engine *engine, struct error *err)
{
    if (forget_unneeded(engine, err) < 0 || collect_if_due(engine, err) < 0)
        return error_code(err);
    return layers_collect(engine, err);
}

/* Under `upkeep_lock`. Any node may collect what all share, and one is enough. */
static struct {
    bool is_collector;
    int64_t reviewed_ms, swept_ms;
    uint64_t evicted; /* bytes that a collection has yet to free */
} shared;

static int review_if_due(struct engine *engine, struct error *err)
{
    if (clock_ms() - shared.reviewed_ms < REVIEW_MS)
        return cache_publish(engine, err);
    shared.reviewed_ms = clock_ms();
    int r = cluster_claim(COLLECTOR, err);
    shared.is_collector = r >= 0;
    if ((r < 0 && r != -EREMOTE) || cache_review(engine, &shared.evicted, err) < 0)
        return error_code(err);
    if (shared.evicted <= (uint64_t)cluster_settings()->cache_mb * MIB / EVICTED_SHARE)
        return 0;
    shared.evicted = 0;
    return collect(engine, 0, NULL, err);
}

static int tidy_shared(struct engine *engine, struct error *err)
{
    if (collect_if_due(engine, err) < 0 || cluster_check(err) < 0 ||
        pins_settle(engine->db, err) < 0 || review_if_due(engine, err) < 0)
        return error_code(err);
    if (!shared.is_collector)
        return 0;
    if (forget_unneeded(engine, err) < 0 || layers_collect(engine, err) < 0)
        return error_code(err);
    if (clock_ms() - shared.swept_ms < COLLECT_SOON_MS)
        return 0;
    shared.swept_ms = clock_ms();
    return depot_collect(engine, &(uint64_t){ 0 }, err);
}

/* An outage is for the lease to report, and only once. */
int store_tidy(struct engine *engine, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    int r = cluster_is_shared() ? tidy_shared(engine, err) : tidy_alone(engine, err);
    return r == -ECOMM ? 0 : MIN(r, 0);
}

int store_gc(struct engine *engine, json_t **ret, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    struct jail_amount freed;
    uint64_t in_bucket = 0;
    int forgotten = forget_unneeded(engine, err);
    if (forgotten < 0 || layers_collect(engine, err) < 0 ||
        cache_review(engine, &(uint64_t){ 0 }, err) < 0 ||
        collect(engine, JAIL_THOROUGH, &freed, err) < 0 ||
        (cluster_is_shared() && depot_collect(engine, &in_bucket, err) < 0))
        return error_code(err);
    *ret = json_pack("{s:i, s:I, s:I, s:o*}", "checkpoints", forgotten, "objects",
                     (json_int_t)freed.entries, "bytes", (json_int_t)freed.bytes, "bucket_bytes",
                     cluster_is_shared() ? json_integer((json_int_t)in_bucket) : NULL);
    return *ret ? 0 : error_memory(err);
}

struct check {
    struct buf kept; /* ids, in order */
    bool *present;   /* for each of them */
    json_t *damage;
    bool truncated;
};

static void check_done(struct check *check)
{
    buf_done(&check->kept);
    mem_done(&check->present);
    json_done(&check->damage);
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_lossy(text, strlen(text)) : json_null();
}

static int add_damage(struct check *check, const char *id, const char *path, const char *message,
                      struct error *err)
{
    check->truncated = json_array_size(check->damage) >= DAMAGE_REPORTED_MAX;
    if (check->truncated)
        return 0;
    json_t *item = json_pack("{s:o, s:o, s:o}", "checkpoint", text_or_null(id), "path",
                             text_or_null(path), "message", text_or_null(message));
    return json_array_append_new(check->damage, item) < 0 ? error_memory(err) : 0;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int take_finding(struct check *check, const struct frame *frame, struct error *err)
{
    const char *id = field_get_text(frame, CHANGE_ID);
    if (frame->type == CHECKPOINT_DAMAGE)
        return add_damage(check, id, field_get_text(frame, CHANGE_PATH),
                          field_get_text(frame, CHANGE_MESSAGE), err);
    const char *kept = buf_str(&check->kept);
    const char *match =
        id ? bsearch(id, kept, check->kept.len / ID_SIZE, ID_SIZE, compare_ids) : NULL;
    if (match)
        check->present[(match - kept) / ID_SIZE] = true;
    return 0;
}

static int check_store(struct engine *engine, struct check *check, struct jail_amount *ret,
                       struct error *err)
{
    struct jail_request request = store_request(JAIL_VERIFY, 0);
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    if (jail_stream_open(engine, &request, NULL, &stream, err) < 0)
        return error_code(err);
    int r;
    for (struct frame frame; (r = jail_stream_next(&stream, &frame, ret, err)) > 0;)
        if (take_finding(check, &frame, err) < 0)
            return error_code(err);
    return r;
}

/* Nothing is forgotten while the lock is held, so the store must have all that had a row before. */
static int check_presence(struct check *check, struct error *err)
{
    for (size_t i = 0; i < check->kept.len / ID_SIZE; i++)
        if (!check->present[i] &&
            add_damage(check, check->kept.data + i * ID_SIZE, NULL, "the store lacks it", err) < 0)
            return error_code(err);
    return 0;
}

/* The collection takes the damaged objects, which a fetch would otherwise take for granted. */
static int discard_damaged(struct engine *engine, const struct check *check, struct error *err)
{
    size_t count = json_array_size(check->damage);
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_array_get(check->damage, i);
        json_t *message = json_sprintf("in a copy on this node, which is now dropped: %s",
                                       json_text(item, "message"));
        if (json_object_set_new(item, "message", message) < 0)
            return error_memory(err);
        if (cache_discard(engine, json_text(item, "checkpoint"), err) < 0)
            return error_code(err);
    }
    return count ? collect(engine, JAIL_THOROUGH, NULL, err) : 0;
}

static int add_bucket_damage(const char *id, const char *message, void *check, struct error *err)
{
    return add_damage(check, id, NULL, message, err);
}

static int check_bucket(struct engine *engine, struct check *check, struct error *err)
{
    cleanup(buf_done) struct buf lacking = { .limit = (size_t)(DAMAGE_REPORTED_MAX + 1) * ID_SIZE };
    if (discard_damaged(engine, check, err) < 0 ||
        depot_verify(engine, add_bucket_damage, check, err) < 0 ||
        copies_without_original(engine->db, &lacking, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < lacking.len; at += ID_SIZE)
        if (add_damage(check, lacking.data + at, NULL, "the bucket lacks it", err) < 0)
            return error_code(err);
    return 0;
}

int store_fsck(struct engine *engine, json_t **ret, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    cleanup(check_done) struct check check = { .kept.limit = KEPT_IDS_MAX, .damage = json_array() };
    if (forget_unneeded(engine, err) < 0 || checkpoints_kept(engine->db, &check.kept, err) < 0)
        return error_code(err);
    size_t count = check.kept.len / ID_SIZE;
    if (!(check.present = calloc(count + 1, sizeof(bool))))
        return error_memory(err);
    struct jail_amount checked = { 0 };
    if (check_store(engine, &check, &checked, err) < 0 ||
        (cluster_is_shared() ? check_bucket(engine, &check, err) : check_presence(&check, err)) < 0)
        return error_code(err);
    *ret =
        json_pack("{s:b, s:I, s:I, s:I, s:O, s:b}", "ok", json_array_size(check.damage) == 0,
                  "checkpoints", (json_int_t)count, "objects", (json_int_t)checked.entries, "bytes",
                  (json_int_t)checked.bytes, "damage", check.damage, "truncated", check.truncated);
    return *ret ? 0 : error_memory(err);
}
