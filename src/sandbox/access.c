#include "sandbox/access.h"

#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/internal.h"
#include "sandbox/registry_internal.h"

#define OFFLINE "offline" /* the engine's own member, and then the only one */

static json_t *whole_access(struct sandbox *sandbox)
{
    HOLD(&sandbox->engine->lock);
    return json_incref(sandbox->access);
}

json_t *sandbox_access(struct sandbox *sandbox, const char *member)
{
    cleanup(json_done) json_t *access = whole_access(sandbox);
    return json_incref(member ? json_object_get(access, member) : access);
}

json_t *sandbox_access_by_id(struct engine *engine, const char *id, const char *member)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = registry_find(engine, NULL, id);
    return sandbox ? sandbox_access(sandbox, member) : NULL;
}

bool access_is_offline(const json_t *access)
{
    return json_object_get(access, OFFLINE);
}

bool sandbox_is_offline(struct sandbox *sandbox)
{
    cleanup(json_done) json_t *access = whole_access(sandbox);
    return access_is_offline(access);
}

int access_draw(const struct engine *engine, const struct sandbox_spec *spec, json_t **ret,
                struct error *err)
{
    cleanup(json_done) json_t *inherited = NULL, *access = json_object();
    if (spec->from && checkpoints_get_access(engine->db, spec->from->row.id, &inherited, err) < 0)
        return error_code(err);
    json_t *own = json_object_get(inherited, OFFLINE);
    if (spec->offline || own) {
        if (json_object_set_new(access, OFFLINE, json_true()) < 0)
            return error_memory(err);
    } else {
        json_t *sources[] = { engine->config.default_access, inherited, spec->access };
        for (size_t i = 0; i < ARRAY_LEN(sources); i++)
            if (!access || (sources[i] && json_object_update(access, sources[i]) < 0))
                return error_memory(err);
        const char *parent = spec->from ? spec->from->row.sandbox : "";
        if (*parent && !json_object_get(access, ACCESS_ORIGIN) &&
            json_object_set_new(access, ACCESS_ORIGIN, json_string(parent)) < 0)
            return error_memory(err);
    }
    *ret = take_ptr(&access);
    return 0;
}

static int change(struct sandbox *sandbox, const char *member, json_t *value, struct error *err)
{
    HOLD(&sandbox->lock);
    if (access_is_offline(sandbox->access))
        return error_set(err, EPERM, "this sandbox was made to reach nothing, for good");
    cleanup(json_done) json_t *access = json_copy(sandbox->access);
    if (!access || (value && json_object_set(access, member, value) < 0))
        return error_memory(err);
    if (!value)
        json_object_del(access, member);
    cleanup(buf_done) struct buf text = { .limit = SANDBOX_ACCESS_MAX };
    if (spec_write_object(&text, "what a sandbox may reach", access, err) < 0 ||
        sandboxes_set_access(sandbox->engine->db, sandbox->row.id, text.data, err) < 0)
        return error_code(err);

    pthread_mutex_lock(&sandbox->engine->lock);
    json_decref(sandbox->access);
    sandbox->access = take_ptr(&access);
    pthread_mutex_unlock(&sandbox->engine->lock);
    NOTIFY(sandbox->engine, access_changed, sandbox);
    return 0;
}

int sandbox_set_access(struct sandbox *sandbox, const char *member, json_t *value,
                       struct error *err)
{
    return change(sandbox, member, value, err) < 0 ? error_code(err)
                                                   : db_sync(sandbox->engine->db, err);
}
