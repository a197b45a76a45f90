/* The interpreter's port. An execution is answered with lines of JSON, in ASCII because the
 * JavaScript SDK decodes each read on its own. */
#include "api/handlers/code.h"

#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "base/text.h"
#include "code/code.h"

#define KEEP_ALIVE_MS 5000
#define GATHER_MS 5
#define BATCH_FULL (64 * KIB)
#define BATCH_MAX (4 * CODE_RESULTS_MAX)
#define HOME "/home/user"

struct lines {
    struct http_request *request;
    struct buf batch;
    int64_t sent_at;
};

static void lines_done(struct lines *lines)
{
    buf_done(&lines->batch);
}

/* Takes over `line`. */
static void add_line(struct lines *lines, json_t *line)
{
    json_write(&lines->batch, line, JSON_ENSURE_ASCII);
    buf_addc(&lines->batch, '\n');
    json_decref(line);
}

static int flush(struct lines *lines, bool last, struct error *err)
{
    if (buf_check(&lines->batch, err) < 0)
        return error_code(err);
    if (!http_responded(lines->request))
        http_stream_begin(lines->request, 200, "application/x-ndjson", HTTP_LENGTH_UNKNOWN);
    int r = (last ? http_stream_end : http_stream_send)(lines->request, lines->batch.data,
                                                        lines->batch.len, err);
    buf_clear(&lines->batch);
    lines->sent_at = clock_ms();
    return r;
}

static int add_event(void *context, const json_t *event, struct error *err)
{
    struct lines *lines = context;
    const char *type = json_text(event, "type");
    json_t *line = json_copy((json_t *)event);
    if (streq(type, "start"))
        json_object_set_new(line, "type", json_string("number_of_executions"));
    else if (json_object_get(event, "text") && !streq(type, "result"))
        json_object_set_new(line, "timestamp", json_integer(clock_wall_ms() * 1000000));
    add_line(lines, line);
    return lines->batch.len >= BATCH_FULL ? flush(lines, false, err) : 0;
}

/* Quick code is answered in one send, which the SDKs read faster than several. */
static int wait_alive(void *context, int fd, int64_t deadline, struct error *err)
{
    struct lines *lines = context;
    for (;;) {
        int64_t due = lines->sent_at + (lines->batch.len ? GATHER_MS : KEEP_ALIVE_MS);
        int r = http_wait(lines->request, fd, MIN(deadline, due), err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
        if (clock_ms() >= due) {
            if (lines->batch.len == 0)
                add_line(lines, json_pack("{s:s}", "type", "keepalive"));
            if (flush(lines, false, err) < 0)
                return error_code(err);
        }
        if (r == 0 || deadline <= due)
            return r;
    }
}

/* E2B's kernels run as root, in the user's home. */
static struct code_setup default_setup(const struct call *call)
{
    const char *cwd = e2b_workdir(call);
    return (struct code_setup){ .cwd = cwd ? cwd : HOME, .prefer_root = true };
}

int handle_e2b_execute(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    cleanup(mem_done) const char **env = NULL;
    struct code_request request = { .setup = default_setup(call) };
    if (call_read_object(call, &body, err) < 0 ||
        field_text(body, "code", &request.code, err) < 0 ||
        field_text(body, "context_id", &request.context, err) < 0 ||
        field_text(body, "language", &request.setup.language, err) < 0 ||
        field_environment(body, "env_vars", &env, err) < 0)
        return error_code(err);
    if (!request.code)
        return error_set(err, EINVAL, "code is required");
    request.env = env;
    cleanup(lines_done) struct lines lines = { call->request, { .limit = BATCH_MAX }, clock_ms() };
    struct code_listener listener = { add_event, wait_alive, &lines };
    if (code_run(call->sandbox, &request, &listener, err) < 0)
        return error_code(err);
    add_line(&lines, json_pack("{s:s}", "type", "end_of_execution"));
    return flush(&lines, true, err);
}

int handle_e2b_context_create(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    struct code_setup setup = default_setup(call);
    json_t *made = NULL;
    if (call_read_object(call, &body, err) < 0 || field_text(body, "cwd", &setup.cwd, err) < 0 ||
        field_text(body, "language", &setup.language, err) < 0 ||
        code_context_create(call->sandbox, &setup, &made, err) < 0)
        return error_code(err);
    call_note(call, "%s", json_text(made, "id"));
    http_respond_json(call->request, 200, made);
    return 0;
}

int handle_e2b_context_list(struct call *call, struct error *err)
{
    struct code_setup setup = default_setup(call);
    json_t *list = NULL;
    if (code_context_list(call->sandbox, &setup, &list, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, list);
    return 0;
}
