/* Commands, in the foreground and in the background. */
#include "api/handlers/command.h"
#include "api/handlers/output.h"
#include "api/route.h"
#include "base/base64.h"
#include "base/text.h"

#include <signal.h>

#define LOGS_MAX (4 * MIB) /* of a stream; a guest keeps less */
#define GATHER_MS 60000

int handle_exec(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(process_done) struct process *process = NULL;
    uint64_t timeout_ms = 0;
    if (command_start(call, false, &sandbox, &process, &timeout_ms, err) < 0)
        return error_code(err);
    http_add_header(call->request, "Process-Id", process_record(process)->id);
    return output_stream(call, process, &timeout_ms, err);
}

static int respond_record(struct call *call, const struct process_record *record)
{
    http_respond_json(call->request, 200, describe_process(record));
    return 0;
}

int handle_process_start(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(process_done) struct process *process = NULL;
    if (command_start(call, true, &sandbox, &process, NULL, err) < 0)
        return error_code(err);
    return respond_record(call, process_record(process));
}

static int add_oldest_first(const struct process_record *record, void *list, struct error *err)
{
    return json_array_insert_new(list, 0, describe_process(record)) < 0 ? error_memory(err) : 0;
}

static int list(struct call *call, const char *id, json_t *into, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (call_find_sandbox(call, &sandbox, err) < 0)
        return error_code(err);
    return process_list(sandbox, id, add_oldest_first, into, err);
}

int handle_process_list(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *found = json_array();
    if (list(call, NULL, found, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_pack("{s:O}", "processes", found));
    return 0;
}

int handle_process_get(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *found = json_array();
    if (list(call, call_param(call, "process"), found, err) < 0)
        return error_code(err);
    http_respond_json(call->request, 200, json_incref(json_array_get(found, 0)));
    return 0;
}

int handle_process_kill(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct process_record record;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        process_kill(sandbox, call_param(call, "process"), &record, err) < 0)
        return error_code(err);
    return respond_record(call, &record);
}

/* 0 for what is no signal. */
static int signal_number(const json_t *value)
{
    json_int_t number = json_integer_value(value);
    const char *name = json_string_value(value);
    if (name && strncasecmp(name, "SIG", 3) == 0)
        name += 3;
    for (int each = 1; name && each < NSIG; each++)
        if (sigabbrev_np(each) && strcasecmp(name, sigabbrev_np(each)) == 0)
            return each;
    return number > 0 && number < NSIG ? (int)number : 0;
}

int handle_process_signal(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *body = NULL;
    if (call_read_object(call, &body, err) < 0)
        return error_code(err);
    int number = signal_number(json_object_get(body, "signal"));
    if (number == 0)
        return error_set(err, EINVAL, "signal must be a name such as \"SIGINT\", or its number");
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    struct process_record record;
    if (call_find_sandbox(call, &sandbox, err) < 0 ||
        process_signal(sandbox, call_param(call, "process"), number, &record, err) < 0)
        return error_code(err);
    return respond_record(call, &record);
}

struct logs {
    struct buf bytes[PROCESS_STREAMS];
    uint64_t dropped[PROCESS_STREAMS];
};

static void logs_done(struct logs *logs)
{
    for (int i = 0; i < PROCESS_STREAMS; i++)
        buf_done(&logs->bytes[i]);
}

/* What comes back is unbroken: a gap takes what came before it too. */
static int gather(struct process *process, struct logs *logs, struct error *err)
{
    int64_t deadline = clock_ms() + GATHER_MS;
    for (struct process_event event;;) {
        if (process_next(process, deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_CAUGHT_UP || event.kind == PROCESS_EXIT)
            return 0;
        for (int i = 0; i < PROCESS_STREAMS; i++) {
            if ((int)event.kind == i)
                buf_add(&logs->bytes[i], event.data, event.len);
            if (buf_check(&logs->bytes[i], err) < 0)
                return error_code(err);
            if (event.dropped[i] > 0) {
                logs->dropped[i] += logs->bytes[i].len + event.dropped[i];
                buf_clear(&logs->bytes[i]);
            }
        }
    }
}

static json_t *encode(const struct buf *bytes, bool base64)
{
    if (!base64)
        return json_lossy(bytes->data, bytes->len);
    cleanup(buf_done) struct buf text = { .limit = BASE64_LEN(bytes->len) };
    base64_encode(&text, bytes->data, bytes->len);
    return text.error ? NULL : json_stringn_nocheck(text.data, text.len);
}

static int respond_logs(struct call *call, struct process *process,
                        const struct process_watch *watch, bool base64, struct error *err)
{
    static const char *const keys[PROCESS_STREAMS][3] = {
        { "stdout", "stdout_offset", "stdout_dropped" },
        { "stderr", "stderr_offset", "stderr_dropped" },
    };
    cleanup(logs_done) struct logs logs = { { { .limit = LOGS_MAX }, { .limit = LOGS_MAX } } };
    if (gather(process, &logs, err) < 0)
        return error_code(err);
    const struct process_record *record = process_record(process);
    cleanup(json_done) json_t *reply = describe_process(record);
    for (int i = 0; i < PROCESS_STREAMS; i++) {
        struct buf *bytes = &logs.bytes[i];
        if (!base64 && !record->ended_ms) /* the rest of that character comes with the next call */
            buf_truncate(bytes, bytes->len - utf8_unfinished(buf_str(bytes), bytes->len));
        uint64_t next = watch->from[i] + logs.dropped[i] + bytes->len;
        if (json_object_update_new(
                reply, json_pack("{s:o, s:I, s:I}", keys[i][0], encode(bytes, base64), keys[i][1],
                                 (json_int_t)next, keys[i][2], (json_int_t)logs.dropped[i])) < 0)
            return error_memory(err);
    }
    http_respond_json(call->request, 200, take_ptr(&reply));
    return 0;
}

int handle_process_logs(struct call *call, struct error *err)
{
    struct process_watch watch = { 0 };
    bool base64;
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(process_done) struct process *process = NULL;
    if (call_query_flag(call, "follow", &watch.follow, err) < 0 ||
        call_query_flag(call, "base64", &base64, err) < 0 ||
        call_query_count(call, "stdout_offset", INT64_MAX, &watch.from[PROCESS_STDOUT], err) < 0 ||
        call_query_count(call, "stderr_offset", INT64_MAX, &watch.from[PROCESS_STDERR], err) < 0 ||
        call_find_sandbox(call, &sandbox, err) < 0 ||
        process_watch(sandbox, call_param(call, "process"), &watch, &process, err) < 0)
        return error_code(err);
    return watch.follow ? output_stream(call, process, NULL, err)
                        : respond_logs(call, process, &watch, base64, err);
}
