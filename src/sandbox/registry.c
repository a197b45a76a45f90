/* The sandboxes in memory, and their handles. */
#include "base/text.h"
#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"
#include "sandbox/tenant_internal.h"

static size_t bucket_of(const char *id)
{
    size_t hash = 0;
    for (const char *c = id; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    return hash % REGISTRY_BUCKETS;
}

static struct sandbox **link_to(struct engine *engine, const char *id)
{
    struct sandbox **link = &engine->registry[bucket_of(id)];
    while (*link && !streq((*link)->row.id, id))
        link = &(*link)->next;
    return link;
}

static bool is_visible(const struct sandbox *sandbox, const char *tenant)
{
    return !sandbox->deleted && !sandbox->row.pooled && streq(sandbox->row.tenant, tenant);
}

struct sandbox *registry_find(struct engine *engine, const char *tenant, const char *id)
{
    HOLD(&engine->lock);
    struct sandbox *sandbox = *link_to(engine, id);
    if (!sandbox || (tenant && !is_visible(sandbox, tenant)))
        return NULL;
    sandbox->handles++;
    return sandbox;
}

bool registry_is_awake(struct engine *engine, const char *id)
{
    HOLD(&engine->lock);
    const struct sandbox *sandbox = *link_to(engine, id);
    return sandbox && sandbox->awake;
}

json_t *registry_awake_ids(struct engine *engine, const char *tenant)
{
    HOLD(&engine->lock);
    cleanup(json_done) json_t *ids = json_array();
    for (size_t i = 0; i < REGISTRY_BUCKETS; i++)
        for (const struct sandbox *each = engine->registry[i]; each; each = each->next)
            if (each->awake && is_visible(each, tenant) &&
                json_array_append_new(ids, json_string(each->row.id)) < 0)
                return NULL;
    return take_ptr(&ids);
}

/* What the catalog has of a sandbox. */
struct record {
    struct sandbox_row row;
    json_t *env, *config, *access;
    uint32_t departures; /* from its bucket, before it was read */
};

static void record_done(struct record *record)
{
    json_done(&record->env);
    json_done(&record->config);
    json_done(&record->access);
}

static int record_read(struct engine *engine, const char *id, bool fresh, struct record *ret,
                       struct error *err)
{
    if (!fresh && (sandboxes_get(engine->db, NULL, NULL, id, &ret->row, err) < 0 ||
                   sandboxes_get_env(engine->db, id, &ret->env, err) < 0 ||
                   sandboxes_get_access(engine->db, id, &ret->access, err) < 0))
        return error_code(err);
    return image_load_config(engine, ret->row.image, ret->row.layer, &ret->config, err);
}

/* Needs the engine's lock. NULL if memory ran out. */
static struct sandbox *sandbox_of(struct engine *engine, struct record *record)
{
    struct tenant *tenant = tenant_get(engine, record->row.tenant);
    struct sandbox *sandbox = tenant ? malloc(sizeof(*sandbox)) : NULL;
    if (!sandbox)
        return NULL;
    *sandbox = (struct sandbox){
        .engine = engine,
        .tenant = tenant,
        .row = record->row,
        .env = take_ptr(&record->env),
        .config = take_ptr(&record->config),
        .access = take_ptr(&record->access),
        .pause = record->row.pause,
        .disk = { .used = record->row.used,
                  .fallen = engine->disk.fallen,
                  .measured_ms = clock_ms() },
    };
    pthread_mutex_init(&sandbox->disk.lock, NULL);
    pthread_mutex_init(&sandbox->lock, NULL);
    pthread_mutex_init(&sandbox->boot_lock, NULL);
    pthread_mutex_init(&sandbox->history_lock, NULL);
    return sandbox;
}

/* Returns 1 and a handle if the sandbox is in memory, or `is_read` and the record is still true.
 * Otherwise readies the record for reading. Only one who has a handle changes a row, so it is true
 * unless a sandbox has come and gone meanwhile. */
static int enter(struct engine *engine, struct record *record, bool is_read, struct sandbox **ret,
                 struct error *err)
{
    HOLD(&engine->lock);
    struct sandbox **link = link_to(engine, record->row.id);
    uint32_t departures = engine->departures[bucket_of(record->row.id)];
    if (!*link && (!is_read || record->departures != departures)) {
        record->departures = departures;
        return 0;
    }
    if (!*link && !(*link = sandbox_of(engine, record)))
        return error_memory(err);
    (*link)->handles++;
    *ret = *link;
    return 1;
}

/* The catalog may be far away, and is never read under the engine's lock. */
int registry_add(struct engine *engine, const struct sandbox_row *row, bool fresh,
                 struct sandbox **ret, struct error *err)
{
    cleanup(record_done) struct record record = { *row };
    for (bool is_read = false;; is_read = true) {
        int entered = enter(engine, &record, is_read, ret, err);
        if (entered != 0)
            return MIN(entered, 0);
        record_done(&record);
        if (record_read(engine, row->id, fresh, &record, err) < 0)
            return error_code(err);
    }
}

/* Needs the engine's lock. */
static void drop_handle(struct sandbox *sandbox)
{
    if (--sandbox->handles > 0 || sandbox->awake || (sandbox->disk.stale && !sandbox->deleted))
        return;
    *link_to(sandbox->engine, sandbox->row.id) = sandbox->next;
    sandbox->engine->departures[bucket_of(sandbox->row.id)]++;
    pthread_mutex_destroy(&sandbox->lock);
    pthread_mutex_destroy(&sandbox->disk.lock);
    pthread_mutex_destroy(&sandbox->boot_lock);
    pthread_mutex_destroy(&sandbox->history_lock);
    json_decref(sandbox->old_configs);
    json_decref(sandbox->env);
    json_decref(sandbox->access);
    json_decref(sandbox->config);
    free(sandbox->meter);
    free(sandbox->counter);
    free(sandbox);
}

static void release(struct sandbox *sandbox, bool used)
{
    HOLD(&sandbox->engine->lock);
    if (used) {
        sandbox->active_ms = clock_ms();
        sandbox->quiet = false;
        sandbox->disk.stale = true;
    }
    drop_handle(sandbox);
}

void registry_unwatch(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    sandbox->disk.watched = false;
    drop_handle(sandbox);
}

void sandbox_done(struct sandbox **sandbox)
{
    if (*sandbox)
        release(take_ptr(sandbox), true);
}

void sandbox_leave(struct sandbox **sandbox)
{
    if (*sandbox)
        release(take_ptr(sandbox), false);
}

size_t registry_select(struct engine *engine, bool (*wanted)(const struct sandbox *, int64_t now),
                       struct sandbox **ret, size_t max)
{
    HOLD(&engine->lock);
    int64_t now = clock_ms();
    size_t count = 0;
    for (size_t i = 0; i < REGISTRY_BUCKETS; i++) {
        for (struct sandbox *each = engine->registry[i]; each && count < max; each = each->next) {
            if (wanted(each, now)) {
                each->handles++;
                ret[count++] = each;
            }
        }
    }
    return count;
}

void registry_visit(struct engine *engine, void (*visit)(struct sandbox *, void *context),
                    void *context)
{
    for (size_t i = 0; i < REGISTRY_BUCKETS; i++)
        for (struct sandbox *each = engine->registry[i]; each; each = each->next)
            visit(each, context);
}
