/* The server's health, and the beginning and end of sandboxes. */
#include "api/fields.h"
#include "api/route.h"

#include <string.h>

int handle_health(struct call *call, struct error *err)
{
    if (engine_health(call->engine, err) < 0) {
        json_t *reason = json_lossy(err->message, strlen(err->message));
        http_respond_json(call->request, 503, json_pack("{s:b, s:[o]}", "ok", 0, "errors", reason));
    } else {
        call_respond_ok(call);
    }
    return 0;
}

int handle_sandbox_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct sandbox_spec spec = { .tenant = call->tenant };
    if (call_read_object(call, &body, err) < 0 ||
        field_bool(body, "ephemeral", &spec.ephemeral, err) < 0 ||
        sandbox_create(call->engine, &spec, &sandbox, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:s}", "id", sandbox_id(sandbox)));
    return 0;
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
