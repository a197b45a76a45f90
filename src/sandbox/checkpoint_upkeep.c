/* Giving up the checkpoints that nothing needs, and checking the rest. */
#include "base/text.h"
#include "sandbox/checkpoint_internal.h"
#include "wire/checkpoint.h"
#include "wire/fields.h"

#define FORGET_BATCH 256
#define COLLECT_SOON_MS (60L * 1000) /* after a checkpoint is forgotten */
#define COLLECT_ANYWAY_MS (60L * 60 * 1000)
#define KEPT_IDS_MAX GIB

/* Needs `upkeep_lock`. Returns how many it forgot. */
static int forget_unneeded(struct engine *engine, struct error *err)
{
    if (engine->backing_up)
        return 0;
    if (checkpoint_condemn_unneeded(engine, err) < 0)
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
            struct jail_request request = jail_request_for(JAIL_FORGET, ids.data + at);
            if (jail_call(engine, &request, -1, err) < 0 ||
                checkpoints_forget(engine->db, ids.data + at, err) < 0)
                return error_wrap(err, "forget checkpoint %s", ids.data + at);
            engine->has_garbage = true;
        }
    }
    return total;
}

/* For a request about the whole store, whose id only has to be well formed. */
static struct jail_request store_request(enum jail_op op, uint32_t flags)
{
    struct jail_request request = { .op = op, .flags = flags };
    random_id(request.id);
    return request;
}

/* Needs `upkeep_lock`. */
static int collect(struct engine *engine, uint32_t flags, struct jail_amount *ret,
                   struct error *err)
{
    engine->collected_ms = clock_ms();
    struct jail_request request = store_request(JAIL_COLLECT, flags);
    cleanup(fd_done) int reply = jail_send(engine, &request, -1, err);
    if (reply < 0 || jail_await(reply, ret, err) < 0)
        return error_wrap(err, "collect the store's garbage");
    engine->has_garbage = false;
    return 0;
}

int store_tidy(struct engine *engine, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    if (!engine->collected_ms)
        engine->collected_ms = clock_ms();
    if (forget_unneeded(engine, err) < 0)
        return error_code(err);
    int64_t wait_ms = engine->has_garbage ? COLLECT_SOON_MS : COLLECT_ANYWAY_MS;
    if (clock_ms() - engine->collected_ms >= wait_ms && collect(engine, 0, NULL, err) < 0)
        return error_code(err);
    return layers_collect(engine, err);
}

int store_gc(struct engine *engine, json_t **ret, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    struct jail_amount freed;
    int forgotten = forget_unneeded(engine, err);
    if (forgotten < 0 || collect(engine, JAIL_THOROUGH, &freed, err) < 0 ||
        layers_collect(engine, err) < 0)
        return error_code(err);
    *ret = json_pack("{s:i, s:I, s:I}", "checkpoints", forgotten, "objects",
                     (json_int_t)freed.entries, "bytes", (json_int_t)freed.bytes);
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

/* Nothing is forgotten while the lock is held, so the store must have all that had a row before. */
int store_fsck(struct engine *engine, json_t **ret, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    cleanup(check_done) struct check check = { .kept.limit = KEPT_IDS_MAX, .damage = json_array() };
    if (forget_unneeded(engine, err) < 0 || checkpoints_kept(engine->db, &check.kept, err) < 0)
        return error_code(err);
    size_t count = check.kept.len / ID_SIZE;
    if (!(check.present = calloc(count + 1, sizeof(bool))))
        return error_memory(err);

    struct jail_request request = store_request(JAIL_VERIFY, 0);
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    struct jail_amount checked = { 0 };
    struct frame frame;
    if (jail_stream_open(engine, &request, NULL, &stream, err) < 0)
        return error_code(err);
    int r;
    while ((r = jail_stream_next(&stream, &frame, &checked, err)) > 0)
        if (take_finding(&check, &frame, err) < 0)
            return error_code(err);
    for (size_t i = 0; r == 0 && i < count; i++)
        if (!check.present[i])
            r = add_damage(&check, check.kept.data + i * ID_SIZE, NULL, "the store lacks it", err);
    if (r < 0)
        return r;
    *ret =
        json_pack("{s:b, s:I, s:I, s:I, s:O, s:b}", "ok", json_array_size(check.damage) == 0,
                  "checkpoints", (json_int_t)count, "objects", (json_int_t)checked.entries, "bytes",
                  (json_int_t)checked.bytes, "damage", check.damage, "truncated", check.truncated);
    return *ret ? 0 : error_memory(err);
}
