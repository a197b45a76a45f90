/* The sandboxes in memory, and their handles. */
#include "base/text.h"
#include "sandbox/internal.h"

static struct sandbox **link_to(struct engine *engine, const char *id)
{
    size_t hash = 0;
    for (const char *c = id; *c; c++)
        hash = hash * 31 + (unsigned char)*c;
    struct sandbox **link = &engine->registry[hash % REGISTRY_BUCKETS];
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

int registry_add(struct engine *engine, const struct sandbox_row *row, bool fresh,
                 struct sandbox **ret, struct error *err)
{
    HOLD(&engine->lock);
    struct sandbox **link = link_to(engine, row->id);
    if (!*link) {
        /* A whole deletion may have come and gone. None can while this lock is held. */
        struct sandbox_row current = *row;
        cleanup(json_done) json_t *env = NULL, *config = NULL, *access = NULL;
        if (!fresh && (sandboxes_get(engine->db, NULL, NULL, row->id, &current, err) < 0 ||
                       sandboxes_get_env(engine->db, row->id, &env, err) < 0 ||
                       sandboxes_get_access(engine->db, row->id, &access, err) < 0))
            return error_code(err);
        if (image_load_config(engine, current.image, current.layer, &config, err) < 0)
            return error_code(err);
        struct tenant *tenant = tenant_get(engine, row->tenant);
        if (!tenant || !(*link = malloc(sizeof(**link))))
            return error_memory(err);
        **link = (struct sandbox){
            .engine = engine, .tenant = tenant, .row = current, .env = take_ptr(&env)
        };
        (*link)->config = take_ptr(&config);
        (*link)->access = take_ptr(&access);
        (*link)->pause = current.pause;
        (*link)->disk = (struct disk_state){ .used = current.used,
                                             .fallen = engine->disk.fallen,
                                             .measured_ms = clock_ms() };
        pthread_mutex_init(&(*link)->disk.lock, NULL);
        pthread_mutex_init(&(*link)->lock, NULL);
        pthread_mutex_init(&(*link)->boot_lock, NULL);
        pthread_mutex_init(&(*link)->history_lock, NULL);
    }
    (*link)->handles++;
    *ret = *link;
    return 0;
}

/* Needs the engine's lock. */
static void drop_handle(struct sandbox *sandbox)
{
    if (--sandbox->handles > 0 || sandbox->awake || (sandbox->disk.stale && !sandbox->deleted))
        return;
    *link_to(sandbox->engine, sandbox->row.id) = sandbox->next;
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
