/* Apps, and deploys of them. */
#include "api/api.h"
#include "api/fields.h"
#include "api/route.h"
#include "api/workspace_path.h"
#include "base/text.h"

#define WAIT_MAX_MS 3600000
#define ABSENT UINT64_MAX

/* The body, with its `cwd` made absolute. */
static int read_app_fields(struct call *call, json_t **ret, struct error *err)
{
    const char *cwd = NULL;
    char path[PATH_MAX];
    if (call_read_object(call, ret, err) < 0 || field_text(*ret, "cwd", &cwd, err) < 0)
        return error_code(err);
    if (cwd && workspace_path(SANDBOX_WORKSPACE, cwd, path, err) < 0)
        return error_wrap(err, "cwd");
    return cwd && json_object_set_new(*ret, "cwd", json_string(path)) < 0 ? error_memory(err) : 0;
}

/* Null if its port's preview has been revoked. */
static int add_url(struct call *call, struct sandbox *sandbox, json_t *app, struct error *err)
{
    char url[PREVIEW_URL_SIZE] = "";
    uint16_t port = (uint16_t)json_int(app, "port");
    if (preview_find_url(call->api->previews, sandbox_id(sandbox), port, url, err) < 0)
        return error_code(err);
    return json_object_set_new(app, "url", json_optional(url)) < 0 ? error_memory(err) : 0;
}

static int respond_with_app(struct call *call, struct sandbox *sandbox, const char *name, bool wait,
                            struct error *err)
{
    struct supervisor *supervisor = call->api->supervisor;
    cleanup(json_done) json_t *app = NULL;
    call_note(call, "%s", name);
    if (wait && app_await(supervisor, sandbox, name, (struct app_wait){ clock_ms() + WAIT_MAX_MS },
                          err) < 0)
        return error_code(err);
    if (app_describe(supervisor, sandbox, name, &app, err) < 0 ||
        add_url(call, sandbox, app, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, take_ptr(&app));
    return 0;
}

int handle_app_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL, *spec = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    const char *name = "app";
    bool wait = false;
    if (call_find_sandbox(call, &sandbox, err) < 0 || read_app_fields(call, &body, err) < 0 ||
        field_text(body, "name", &name, err) < 0 || field_bool(body, "wait", &wait, err) < 0 ||
        app_spec_make(NULL, body, &spec, err) < 0 ||
        app_create(call->api->supervisor, sandbox, name, spec, err) < 0)
        return error_code(err);
    struct preview_spec port = { (uint16_t)json_int(spec, "port") };
    struct preview_row preview;
    if (preview_expose(call->api->previews, sandbox, &port, &preview, err) < 0)
        return error_wrap(err, "the app was made, but has no preview");
    return respond_with_app(call, sandbox, name, wait, err);
}

int handle_app_list(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *apps = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        app_describe_all(call->api->supervisor, sandbox, &apps, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < json_array_size(apps); i++)
        if (add_url(call, sandbox, json_array_get(apps, i), err) < 0)
            return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "apps", apps));
    return 0;
}

int handle_app_get(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(sandbox_done) struct sandbox *used = NULL;
    bool wait;
    if (call_query_flag(call, "wait", &wait, err) < 0 ||
        call_find_sandbox(call, wait ? &used : &sandbox, err) < 0)
        return error_code(err);
    return respond_with_app(call, wait ? used : sandbox, call_param(call, "app"), wait, err);
}

int handle_app_restart(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    const char *name = call_param(call, "app");
    bool wait = false;
    if (call_read_object(call, &body, err) < 0 || field_bool(body, "wait", &wait, err) < 0 ||
        call_find_sandbox(call, &sandbox, err) < 0 ||
        app_restart(call->api->supervisor, sandbox, name, err) < 0)
        return error_code(err);
    return respond_with_app(call, sandbox, name, wait, err);
}

int handle_app_stop(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        app_stop(call->api->supervisor, sandbox, call_param(call, "app"), err) < 0)
        return error_code(err);
    return respond_with_app(call, sandbox, call_param(call, "app"), false, err);
}

static int apply(struct call *call, typeof(app_delete) *action, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    call_note(call, "%s", call_param(call, "app"));
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        action(call->api->supervisor, sandbox, call_param(call, "app"), err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

int handle_app_delete(struct call *call, struct error *err)
{
    return apply(call, app_delete, err);
}

int handle_app_errors_clear(struct call *call, struct error *err)
{
    return apply(call, app_clear_errors, err);
}

/* Of the app or the deploy that the route names. */
static int read_log(struct call *call, struct app_log *ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    uint64_t number = 0;
    if (*call_param(call, "app"))
        return call_find_sandbox(call, &sandbox, err) < 0
                   ? error_code(err)
                   : app_read_log(call->api->supervisor, sandbox, call_param(call, "app"), ret,
                                  err);
    if (call_query_count(call, "release", INT32_MAX, &number, err) < 0)
        return error_code(err);
    return deploy_read_log(call->api->deploys, call->tenant, call_param(call, "deploy"),
                           (int64_t)number, ret, err);
}

int handle_app_logs(struct call *call, struct error *err)
{
    cleanup(app_log_done) struct app_log log = { 0 };
    uint64_t offset = 0;
    if (call_query_count(call, "offset", INT64_MAX, &offset, err) < 0 ||
        read_log(call, &log, err) < 0)
        return error_code(err);
    if (offset > (uint64_t)log.end)
        return error_set(err, EINVAL, "the offset is past the end of the log");
    size_t wanted = (size_t)log.end - offset, len = MIN(wanted, log.text.len);
    http_respond_json(call->request, 200,
                      json_pack("{s:o, s:I, s:I}", "text",
                                json_lossy(buf_str(&log.text) + log.text.len - len, len), "offset",
                                (json_int_t)log.end, "dropped", (json_int_t)(wanted - len)));
    return 0;
}

int handle_app_errors(struct call *call, struct error *err)
{
    cleanup(app_log_done) struct app_log log = { 0 };
    if (read_log(call, &log, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "errors", log.errors));
    return 0;
}

static int respond_with_deploy(struct call *call, const char *name, struct error *err)
{
    json_t *deploy = NULL;
    if (deploy_describe(call->api->deploys, call->tenant, name, &deploy, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, deploy);
    return 0;
}

/* A checkpoint's name means something only beside its sandbox. */
static int find_source(struct call *call, const json_t *body, struct sandbox **ret_sandbox,
                       struct checkpoint **ret_checkpoint, struct error *err)
{
    const char *sandbox = NULL, *checkpoint = NULL;
    if (field_text(body, "sandbox", &sandbox, err) < 0 ||
        field_text(body, "checkpoint", &checkpoint, err) < 0)
        return error_code(err);
    if (!sandbox && !checkpoint)
        return error_set(err, EINVAL, "give a sandbox, a checkpoint or both");
    if (sandbox && sandbox_find(call->engine, call->tenant, sandbox, ret_sandbox, err) < 0)
        return error_code(err);
    if (sandbox)
        text_copy(call->sandbox_id, sizeof(call->sandbox_id), sandbox_id(*ret_sandbox));
    if (!checkpoint)
        return 0;
    return checkpoint_find(call->engine, call->tenant, sandbox ? call->sandbox_id : NULL,
                           checkpoint, ret_checkpoint, err);
}

int handle_deploy_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    struct deploy_order order = { call->tenant, "" };
    uint64_t idle_s = ABSENT, drain_s = DRAIN_DEFAULT_S;
    bool keep_host = false;
    if (read_app_fields(call, &body, err) < 0 || field_text(body, "name", &order.name, err) < 0 ||
        field_text(body, "app", &order.app, err) < 0 ||
        field_count(body, "idle_s", SECONDS_MAX, &idle_s, err) < 0 ||
        field_count(body, "drain_s", DRAIN_MAX_S, &drain_s, err) < 0 ||
        field_bool(body, "keep_host", &keep_host, err) < 0 ||
        find_source(call, body, &sandbox, &checkpoint, err) < 0)
        return error_code(err);
    call_note(call, "%s", order.name);
    uint32_t idle = (uint32_t)idle_s;
    order.sandbox = sandbox;
    order.checkpoint = checkpoint;
    order.fields = body;
    order.idle_s = idle_s == ABSENT ? NULL : &idle;
    order.keep_host = json_is_boolean(json_object_get(body, "keep_host")) ? &keep_host : NULL;
    order.drain_s = (uint32_t)drain_s;
    if (deploy_make(call->api->deploys, &order, err) < 0)
        return error_code(err);
    return respond_with_deploy(call, order.name, err);
}

int handle_deploy_list(struct call *call, struct error *err)
{
    json_t *deploys = NULL;
    if (deploy_describe_all(call->api->deploys, call->tenant, &deploys, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:o}", "deploys", deploys));
    return 0;
}

int handle_deploy_get(struct call *call, struct error *err)
{
    return respond_with_deploy(call, call_param(call, "deploy"), err);
}

int handle_deploy_rollback(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    const char *name = call_param(call, "deploy");
    uint64_t number = 0, drain_s = DRAIN_DEFAULT_S;
    call_note(call, "%s", name);
    if (call_read_object(call, &body, err) < 0 ||
        field_count(body, "release", INT32_MAX, &number, err) < 0 ||
        field_count(body, "drain_s", DRAIN_MAX_S, &drain_s, err) < 0 ||
        deploy_roll_back(call->api->deploys, call->tenant, name, (int64_t)number, (uint32_t)drain_s,
                         err) < 0)
        return error_code(err);
    return respond_with_deploy(call, name, err);
}

int handle_deploy_delete(struct call *call, struct error *err)
{
    call_note(call, "%s", call_param(call, "deploy"));
    if (deploy_remove(call->api->deploys, call->tenant, call_param(call, "deploy"), err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}
