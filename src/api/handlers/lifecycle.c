/* The beginning and end of sandboxes. */
#include "api/access_fields.h"
#include "api/fields.h"
#include "api/handlers/inventory.h"
#include "api/offshoot.h"
#include "base/text.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/inventory.h"

#define ABSENT UINT64_MAX

static int read_lifetime(const json_t *body, struct sandbox_spec *spec, struct error *err)
{
    const char *name = on_timeout_names[ON_TIMEOUT_DELETE];
    bool auto_resume = true;
    if (field_text(body, "on_timeout", &name, err) < 0 ||
        field_bool(body, "auto_resume", &auto_resume, err) < 0)
        return error_code(err);
    for (enum on_timeout each = 0; each <= ON_TIMEOUT_PAUSE_FILES; each++) {
        if (streq(name, on_timeout_names[each])) {
            spec->lifetime = (struct lifetime){ each, !auto_resume, .renew_s = spec->timeout_s };
            return 0;
        }
    }
    return error_set(err, EINVAL, "on_timeout must be delete, pause or pause_files");
}

/* `spec` borrows from `body`, and may point to `own_idle_s`. */
static int read_spec(const json_t *body, struct sandbox_spec *spec, uint32_t *own_idle_s,
                     struct error *err)
{
    uint64_t timeout_s = 0, idle_s = ABSENT;
    if (field_text(body, "name", &spec->name, err) < 0 ||
        field_text(body, "image", &spec->image, err) < 0 ||
        field_text(body, "instance_type", &spec->instance_type, err) < 0 ||
        field_strings(body, "env", &spec->env, err) < 0 ||
        field_strings(body, "metadata", &spec->metadata, err) < 0 ||
        field_strings(body, "volumes", &spec->volumes, err) < 0 ||
        field_count(body, "timeout_s", SECONDS_MAX, &timeout_s, err) < 0 ||
        field_count(body, "idle_s", SECONDS_MAX, &idle_s, err) < 0 ||
        field_bool(body, "ephemeral", &spec->ephemeral, err) < 0)
        return error_code(err);
    *own_idle_s = (uint32_t)idle_s;
    spec->idle_s = idle_s == ABSENT ? NULL : own_idle_s;
    spec->timeout_s = (uint32_t)timeout_s;
    return read_lifetime(body, spec, err);
}

int handle_sandbox_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *access = NULL;
    struct sandbox_spec spec = { 0 };
    uint32_t idle_s;
    const char *from = NULL;
    if (call_read_object(call, &body, err) < 0 || read_spec(body, &spec, &idle_s, err) < 0 ||
        field_text(body, "from", &from, err) < 0 ||
        access_fields_read(call, body, &access, err) < 0)
        return error_code(err);
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (from && checkpoint_find(call->engine, call->tenant, NULL, from, &checkpoint, err) < 0)
        return error_code(err);
    spec.from = checkpoint;
    spec.access = access;

    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_create_sandbox(call, &spec, &sandbox, err) < 0)
        return error_code(err);
    call_note(call, "%s", spec.name ? spec.name : "");
    http_respond_json(call->request, 200, json_pack("{s:s}", "id", sandbox_id(sandbox)));
    return 0;
}

static int check_name_free(struct call *call, const char *name, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *other = NULL;
    int r = name ? sandbox_find(call->engine, call->tenant, name, &other, err) : -ENOENT;
    if (r == 0 || r == -EREMOTE)
        return error_set(err, EEXIST, "there is a sandbox named %s already", name);
    return r == -ENOENT ? 0 : r;
}

/* What sandbox_fork() does, after it has failed with `err`. */
static int fork_elsewhere(struct call *call, struct sandbox *parent, struct sandbox_spec spec,
                          char ret_id[static ID_SIZE], struct error *err)
{
    cleanup(inventory_done) struct inventory own = { 0 };
    cleanup(checkpoint_done) struct checkpoint *point = NULL;
    char node[ID_SIZE];
    if (offshoot_find_place(call, &spec, node, err) < 0 ||
        check_name_free(call, spec.name, err) < 0 || inventory_of(parent, &own, err) < 0 ||
        checkpoint_create_hidden(parent, true, &point, err) < 0)
        return error_code(err);
    uint32_t idle_s = (uint32_t)own.items->row.idle_s;
    if (!spec.idle_s && own.items->row.idle_s != IDLE_OF_SERVER)
        spec.idle_s = &idle_s;
    spec.metadata = spec.metadata ? spec.metadata : own.items->metadata;
    spec.from = point;
    return offshoot_create(call, node, &spec, ret_id, err);
}

int handle_sandbox_fork(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *access = NULL;
    cleanup(sandbox_done) struct sandbox *parent = NULL, *child = NULL;
    if (call_read_object(call, &body, err) < 0 || call_find_sandbox(call, &parent, err) < 0)
        return error_code(err);
    if (json_is_string(json_object_get(body, "from")))
        return error_set(err, EINVAL, "a fork is of the present: give from to POST /v1/sandbox");
    if (access_fields_read(call, body, &access, err) < 0)
        return error_code(err);
    struct sandbox_spec spec = { .ephemeral = sandbox_is_ephemeral(parent), .access = access };
    uint32_t idle_s;
    char id[ID_SIZE];
    if (read_spec(body, &spec, &idle_s, err) < 0)
        return error_code(err);
    if (sandbox_fork(parent, &spec, &child, err) == 0)
        text_copy(id, sizeof(id), sandbox_id(child));
    else if (fork_elsewhere(call, parent, spec, id, err) < 0)
        return error_code(err);
    call_note(call, "%s", id);
    http_respond_json(call->request, 200, json_pack("{s:s}", "id", id));
    return 0;
}

int handle_sandbox_extend(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    uint64_t timeout_s = ABSENT;
    if (call_read_object(call, &body, err) < 0 ||
        field_count(body, "timeout_s", SECONDS_MAX, &timeout_s, err) < 0)
        return error_code(err);
    if (timeout_s == ABSENT)
        return error_set(err, EINVAL, "timeout_s is required: seconds from now, or 0 for no limit");
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        sandbox_extend(sandbox, (uint32_t)timeout_s, err) < 0)
        return error_code(err);
    return respond_with_sandbox(call, sandbox, err);
}

static bool is_gone(int result)
{
    return result == -ENOENT || result == -EIDRM;
}

int handle_sandbox_running(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int result = call_find_sandbox(call, &sandbox, err);
    if (result >= 0)
        result = sandbox_ping(sandbox, err);
    /* Clients answer `false` by starting over, so a passing failure must not look like it. */
    if (result < 0 && !is_gone(result))
        return result;
    http_respond_json(call->request, 200, json_pack("{s:b}", "running", result >= 0));
    return 0;
}

int handle_sandbox_delete(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    int result = call_find_sandbox(call, &sandbox, err);
    if (result >= 0)
        result = sandbox_delete(sandbox, err);
    if (result < 0 && !is_gone(result))
        return result;
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
