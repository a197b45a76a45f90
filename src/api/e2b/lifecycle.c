/* Connecting, pausing, timeouts and the end. */
#include "api/e2b/control.h"
#include "api/fields.h"
#include "sandbox/rest.h"
#include "sandbox/usage/metrics.h"

#define REFRESH_S 15
#define REFRESH_MAX_S 3600

static int respond_done(struct call *call)
{
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_e2b_health(struct call *call, maybe_unused struct error *err)
{
    return respond_done(call);
}

int handle_e2b_kill(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (e2b_find(call, &sandbox, err) < 0 || sandbox_delete(sandbox, err) < 0)
        return error_code(err);
    return respond_done(call);
}

static int check_size(struct sandbox *sandbox, const json_t *body, struct error *err)
{
    cleanup(inventory_done) struct inventory own = { 0 };
    if (inventory_of(sandbox, &own, err) < 0)
        return error_code(err);
    const struct sandbox_limits *limits = &own.items->type->limits;
    if (json_number_value(json_object_get(body, "cpuCount")) > e2b_cpu_count(limits) ||
        json_number_value(json_object_get(body, "memoryMB")) > limits->memory_mb)
        return error_set(err, EINVAL, "a sandbox cannot grow: create a larger one from a snapshot");
    return 0;
}

static int connect_to(struct call *call, bool only_paused, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct resumption how = { 0 };
    struct e2b_row row;
    bool memory = true;
    if (call_read_object(call, &body, err) < 0 || e2b_read_timeout(body, &how.timeout_s, err) < 0 ||
        field_bool(body, "memory", &memory, err) < 0 || e2b_find(call, &sandbox, err) < 0 ||
        check_size(sandbox, body, err) < 0 || e2b_row_of(call, sandbox, true, &row, err) < 0)
        return error_code(err);
    if (only_paused && !sandbox_is_paused(sandbox))
        return error_set(err, EALREADY, "the sandbox is already running");
    how.afresh = !memory;
    int resumed = sandbox_resume(sandbox, how, err);
    if (resumed < 0 || sandbox_meter(sandbox, err) < 0)
        return error_code(err);
    http_respond_json(call->request, resumed ? 201 : 200, e2b_describe_handle(call, &row));
    return 0;
}

int handle_e2b_connect(struct call *call, struct error *err)
{
    return connect_to(call, false, err);
}

int handle_e2b_resume(struct call *call, struct error *err)
{
    return connect_to(call, true, err);
}

int handle_e2b_pause(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    bool memory = true;
    if (call_read_object(call, &body, err) < 0 || field_bool(body, "memory", &memory, err) < 0 ||
        e2b_find(call, &sandbox, err) < 0)
        return error_code(err);
    if (sandbox_is_paused(sandbox))
        return error_set(err, ENOTCONN, "the sandbox is already paused");
    int r = memory ? sandbox_pause(sandbox, err) : sandbox_pause_files(sandbox, err);
    return r < 0 ? r : respond_done(call);
}

static int find_running(struct call *call, struct sandbox **ret, struct error *err)
{
    if (e2b_find(call, ret, err) < 0)
        return error_code(err);
    if (sandbox_is_paused(*ret))
        return error_set(err, ENOENT, "the sandbox is paused, and has no timeout");
    return 0;
}

/* Unlike a new timeout, this never shortens a life. */
int handle_e2b_refresh(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    uint64_t seconds = 0;
    if (call_read_object(call, &body, err) < 0 ||
        field_count(body, "duration", REFRESH_MAX_S, &seconds, err) < 0 ||
        find_running(call, &sandbox, err) < 0)
        return error_code(err);
    struct resumption how = { .timeout_s = (uint32_t)MAX(seconds, REFRESH_S) };
    return sandbox_resume(sandbox, how, err) < 0 ? error_code(err) : respond_done(call);
}

int handle_e2b_timeout(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    uint32_t timeout_s;
    if (call_read_object(call, &body, err) < 0 || e2b_read_timeout(body, &timeout_s, err) < 0 ||
        find_running(call, &sandbox, err) < 0)
        return error_code(err);
    return sandbox_extend(sandbox, timeout_s, err) < 0 ? error_code(err) : respond_done(call);
}

int handle_e2b_retention(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    uint32_t retention_s;
    if (call_read_object(call, &body, err) < 0 || e2b_read_retention(body, &retention_s, err) < 0 ||
        e2b_find(call, &sandbox, err) < 0 || sandbox_retain(sandbox, retention_s, err) < 0)
        return error_code(err);
    return respond_done(call);
}
