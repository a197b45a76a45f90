#include "api/handlers/code.h"

#include "api/fields.h"
#include "api/handlers/command.h"
#include "api/workspace_path.h"
#include "code/code.h"
#include "http/sse.h"

#include <string.h>

const struct failure code_failures[] = {
    { EMLINK, 409, "code_limit" },
    { ENOEXEC, 409, "kernel_unavailable" },
    { 0, 502, "exec_transport_error" },
};

static int read_setup(const json_t *body, char cwd[static PATH_MAX], struct code_setup *ret,
                      struct error *err)
{
    if (field_text(body, "language", &ret->language, err) < 0 ||
        field_text(body, "user", &ret->user, err) < 0 ||
        field_text(body, "cwd", &ret->cwd, err) < 0)
        return error_code(err);
    if (ret->cwd && workspace_path(SANDBOX_WORKSPACE, ret->cwd, cwd, err) < 0)
        return error_wrap(err, "cwd");
    ret->cwd = ret->cwd ? cwd : NULL;
    return 0;
}

/* The response begins with the first event, so that a refusal still has its status. */
struct stream {
    struct http_request *request;
    struct sse sse;
};

static void stream_done(struct stream *stream)
{
    sse_done(&stream->sse);
}

static int stream_event(void *context, const json_t *event, struct error *err)
{
    struct stream *stream = context;
    if (!stream->sse.request)
        stream->sse = sse_begin(stream->request);
    sse_add_json(&stream->sse, json_text(event, "type"), event);
    return sse_flush(&stream->sse, err);
}

static int stream_wait(void *context, int fd, int64_t deadline, struct error *err)
{
    struct stream *stream = context;
    return stream->sse.request ? sse_wait(&stream->sse, fd, deadline, err)
                               : http_wait(stream->request, fd, deadline, err);
}

static int respond(struct call *call, struct sandbox *sandbox, const struct code_request *request,
                   bool streamed, struct error *err)
{
    cleanup(stream_done) struct stream stream = { call->request };
    struct code_listener listener = { streamed ? stream_event : NULL, stream_wait, &stream };
    if (!streamed) {
        json_t *whole = NULL;
        if (code_collect(sandbox, request, &listener, &whole, err) < 0)
            return error_code(err);
        http_respond_json(call->request, 200, whole);
        return 0;
    }
    if (code_run(sandbox, request, &listener, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *end = json_pack("{s:s}", "type", "end");
    sse_add_json(&stream.sse, "end", end);
    return sse_end(&stream.sse, err);
}

int handle_code_run(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *body = NULL;
    cleanup(mem_done) const char **env = NULL;
    struct code_request request = { 0 };
    bool streamed = false;
    if (call_find_sandbox(call, &sandbox, err) < 0 || call_read_object(call, &body, err) < 0 ||
        field_text(body, "code", &request.code, err) < 0 ||
        field_text(body, "context", &request.context, err) < 0 ||
        field_text(body, "language", &request.setup.language, err) < 0 ||
        field_environment(body, "env", &env, err) < 0 ||
        field_count(body, "timeout_ms", TIMEOUT_MS_MAX, &request.timeout_ms, err) < 0 ||
        field_bool(body, "stream", &streamed, err) < 0)
        return error_code(err);
    if (!request.code)
        return error_set(err, EINVAL, "code is required");
    request.env = env;
    return respond(call, sandbox, &request, streamed, err);
}

int handle_code_context_create(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *body = NULL;
    struct code_setup setup = { 0 };
    char cwd[PATH_MAX];
    json_t *made = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 || call_read_object(call, &body, err) < 0 ||
        read_setup(body, cwd, &setup, err) < 0 ||
        code_context_create(sandbox, &setup, &made, err) < 0)
        return error_code(err);
    call_note(call, "%s", json_text(made, "id"));
    http_respond_json(call->request, 200, made);
    return 0;
}

int handle_code_context_list(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    json_t *list = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        code_context_list(sandbox, &(struct code_setup){ 0 }, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:o}", "contexts", list));
    return 0;
}

/* These two serve E2B's routes as well, which come with their sandbox. */
static int change_context(struct call *call,
                          int (*change)(struct sandbox *, const char *, struct error *),
                          struct error *err)
{
    cleanup(sandbox_done) struct sandbox *found = NULL;
    const char *id = call_param(call, "context");
    if ((!call->e2b && call_find_sandbox(call, &found, err) < 0) ||
        change(found ? found : call->sandbox, id, err) < 0)
        return error_code(err);
    call_note(call, "%s", id);
    call_respond_ok(call);
    return 0;
}

int handle_code_context_restart(struct call *call, struct error *err)
{
    return change_context(call, code_context_restart, err);
}

int handle_code_context_delete(struct call *call, struct error *err)
{
    return change_context(call, code_context_delete, err);
}
