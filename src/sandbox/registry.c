/* The sandboxes in memory, their handles, and the count of instances. */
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

struct sandbox *registry_find(struct engine *engine, const char *id)
{
    HOLD(&engine->lock);
    struct sandbox *sandbox = *link_to(engine, id);
    if (sandbox)
        sandbox->handles++;
    return sandbox;
}

int registry_add(struct engine *engine, const struct sandbox_row *row, bool fresh,
                 struct sandbox **ret, struct error *err)
{
    HOLD(&engine->lock);
    struct sandbox **link = link_to(engine, row->id);
    if (!*link) {
        /* A whole deletion may have come and gone. None can while this lock is held. */
        struct sandbox_row current = *row;
        cleanup(json_done) json_t *env = NULL, *config = NULL;
        if (!fresh && (sandboxes_get(engine->db, NULL, row->id, &current, err) < 0 ||
                       sandboxes_get_env(engine->db, row->id, &env, err) < 0))
            return error_code(err);
        if (image_load_config(engine, &current, &config, err) < 0)
            return error_code(err);
        if (!(*link = malloc(sizeof(**link))))
            return error_memory(err);
        **link = (struct sandbox){ .engine = engine, .row = current, .env = take_ptr(&env) };
        (*link)->config = take_ptr(&config);
        pthread_mutex_init(&(*link)->lock, NULL);
        pthread_mutex_init(&(*link)->boot_lock, NULL);
    }
    (*link)->handles++;
    *ret = *link;
    return 0;
}

static void release(struct sandbox *sandbox, bool used)
{
    HOLD(&sandbox->engine->lock);
    if (used)
        sandbox->active_ms = clock_ms();
    if (--sandbox->handles > 0 || sandbox->awake)
        return;
    *link_to(sandbox->engine, sandbox->row.id) = sandbox->next;
    pthread_mutex_destroy(&sandbox->lock);
    pthread_mutex_destroy(&sandbox->boot_lock);
    json_decref(sandbox->env);
    json_decref(sandbox->config);
    free(sandbox);
}

void registry_release(struct sandbox *sandbox)
{
    release(sandbox, false);
}

void sandbox_done(struct sandbox **sandbox)
{
    if (*sandbox)
        release(take_ptr(sandbox), true);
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

int registry_set_awake(struct sandbox *sandbox, bool force, struct error *err)
{
    struct engine *engine = sandbox->engine;
    HOLD(&engine->lock);
    if (!force && engine->awake >= engine->config.max_instances)
        return error_set(err, EAGAIN, "the server is running its limit of %u sandboxes",
                         engine->config.max_instances);
    engine->awake++;
    sandbox->awake = true;
    return 0;
}

void registry_set_asleep(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    sandbox->engine->awake -= sandbox->awake;
    sandbox->awake = false;
}
