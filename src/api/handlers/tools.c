/* The built-in tools and git's, over HTTP. */
#include "api/route.h"
#include "base/text.h"
#include "http/sse.h"
#include "sandbox/tools/tool.h"

#define BATCH_FULL (64 * KIB)

/* To these routes -ENOENT is a missing file, so a missing sandbox has to be something else. */
static int prepare(struct call *call, struct sandbox **sandbox, json_t **request, struct error *err)
{
    if (call_find_sandbox(call, sandbox, err) < 0) {
        err->code = err->code == ENOENT ? EIDRM : err->code;
        return error_code(err);
    }
    if (call_read_object(call, request, err) < 0)
        return error_code(err);
    /* Paths only: a pattern, a text or a URL may hold a secret. */
    const char *source = json_text(*request, "source");
    call_note(call, "%s", *source ? source : json_text(*request, "path"));
    return 0;
}

const struct tool *route_tool(const char *path)
{
    for (const struct tool *tool = tool_list; tool->name; tool++) {
        const char *helper = text_after(tool->name, "git_");
        char ending[32];
        text_format(ending, sizeof(ending), "/%s/%s", helper ? "git" : "tools",
                    helper ? helper : tool->name);
        if (text_ends_with(path, ending))
            return tool;
    }
    return NULL;
}

int handle_tool(struct call *call, struct error *err)
{
    const struct tool *tool = route_tool(call->request->path);
    if (!tool)
        return error_set(err, ENOSYS, "this route has no tool");
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *request = NULL;
    json_t *reply;
    if (prepare(call, &sandbox, &request, err) < 0 ||
        tool_call(sandbox, tool, request, &reply, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, reply);
    return 0;
}

static int end_with_error(struct call *call, struct sse *sse, struct error *err)
{
    call->failure = failure_of(tool_failures, err->code)->code;
    cleanup(json_done) json_t *payload =
        json_pack("{s:o, s:s}", "error", json_lossy(err->message, strlen(err->message)), "code",
                  call->failure);
    sse_add_json(sse, "error", payload);
    return sse_end(sse, err);
}

int handle_watch(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(json_done) json_t *request = NULL;
    cleanup(watch_done) struct watch *watch = NULL;
    if (prepare(call, &sandbox, &request, err) < 0 ||
        watch_start(sandbox, request, &watch, err) < 0)
        return error_code(err);

    cleanup(sse_done) struct sse sse = sse_begin(call->request);
    for (;;) {
        const char *name;
        cleanup(json_done) json_t *event = NULL;
        int r = watch_next(watch, 0, &name, &event, err);
        if (r == -ETIMEDOUT) {
            r = sse_wait(&sse, watch_fd(watch), NEVER, err);
        } else if (r < 0) {
            return end_with_error(call, &sse, err);
        } else {
            sse_add_json(&sse, name, event);
            r = sse.batch.len >= BATCH_FULL ? sse_flush(&sse, err) : 0;
        }
        if (r < 0)
            return r == -ECONNABORTED ? 0 : r; /* leaving is how a client ends a watch */
    }
}
