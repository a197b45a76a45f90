/* Runs a command, and streams what it does as events. */
#include "api/fields.h"
#include "api/route.h"
#include "api/workspace_path.h"
#include "base/text.h"
#include "http/sse.h"
#include "sandbox/process.h"

#include <inttypes.h>

#define TIMEOUT_MS_MAX (UINT64_C(365) * 24 * 60 * 60 * 1000)
#define BATCH_FULL (64 * KIB)

struct command {
    struct process_spec spec;
    json_t *body; /* owns the text that the rest points to */
    const char **argv, **env;
    char cwd[PATH_MAX];
};

/* One of a command's two outputs. */
struct output {
    const char *event;
    struct buf held; /* the start of a character whose end is yet to come */
};

struct relay {
    struct sse sse;
    struct output out, errors;
    uint64_t timeout_ms;
};

static void command_done(struct command *command)
{
    json_decref(command->body);
    free(command->argv);
    free(command->env);
}

static int read_command(struct call *call, struct command *command, struct error *err)
{
    if (call_read_object(call, &command->body, err) < 0)
        return error_code(err);
    const json_t *body = command->body;
    struct process_spec *spec = &command->spec;
    const char *cwd = NULL;
    if (field_text_list(body, "argv", &command->argv, err) < 0 ||
        field_environment(body, "env", &command->env, err) < 0 ||
        field_text(body, "cwd", &cwd, err) < 0 || field_text(body, "user", &spec->user, err) < 0 ||
        field_count(body, "timeout_ms", TIMEOUT_MS_MAX, &spec->timeout_ms, err) < 0 ||
        field_bytes(body, "stdin", &spec->input, &spec->input_len, err) < 0 ||
        field_bool(body, "keep_stdin", &spec->keep_stdin, err) < 0 ||
        field_bool(body, "kill_on_close", &spec->kill_on_close, err) < 0)
        return error_code(err);
    if (!command->argv || !command->argv[0])
        return error_set(err, EINVAL, "argv must be an array of at least one string");
    if (cwd && workspace_path(SANDBOX_WORKSPACE, cwd, command->cwd, err) < 0)
        return error_wrap(err, "cwd");
    spec->argv = command->argv;
    spec->env = command->env;
    spec->cwd = cwd ? command->cwd : NULL;
    return 0;
}

static void add_bytes(struct relay *relay, const struct output *output, const char *data,
                      size_t len)
{
    if (len > 0)
        sse_add_base64(&relay->sse, output->event, data, len);
}

/* No event ends inside a character, because the JavaScript client decodes each one alone. */
static int add_output(struct relay *relay, struct output *output, const char *data, size_t len,
                      struct error *err)
{
    struct buf *held = &output->held;
    if (held->len > 0) {
        buf_add(held, data, len);
        size_t whole = held->len - utf8_unfinished(held->data, held->len);
        add_bytes(relay, output, held->data, whole);
        buf_drop(held, whole);
    } else {
        size_t whole = len - utf8_unfinished(data, len);
        add_bytes(relay, output, data, whole);
        if (whole < len)
            buf_add(held, data + whole, len - whole);
    }
    return buf_check(held, err);
}

static json_t *signal_name(int number)
{
    const char *name = sigabbrev_np(number);
    return name ? json_sprintf("SIG%s", name) : json_sprintf("SIG%d", number);
}

static json_t *describe_exit(const struct process_exit *exit)
{
    switch (exit->how) {
    case PROCESS_EXITED:
        return json_pack("{s:i}", "exit_code", exit->code);
    case PROCESS_SIGNALED:
        return json_pack("{s:i, s:s, s:o}", "exit_code", exit->code, "reason", "signal", "signal",
                         signal_name(exit->signal));
    case PROCESS_TIMED_OUT:
        return json_pack("{s:i, s:s}", "exit_code", exit->code, "reason", "timeout");
    case PROCESS_OUT_OF_MEMORY:
        return json_pack("{s:i, s:s}", "exit_code", exit->code, "reason", "oom");
    }
    return NULL;
}

/* For clients that show a command's output and know nothing of `reason`. */
static void add_explanation(struct relay *relay, enum process_end how)
{
    char line[96] = "";
    if (how == PROCESS_TIMED_OUT)
        text_format(line, sizeof(line), "Command timed out after %" PRIu64 "ms\n",
                    relay->timeout_ms);
    else if (how == PROCESS_OUT_OF_MEMORY)
        text_copy(line, sizeof(line), "Command was killed: the sandbox ran out of memory\n");
    add_bytes(relay, &relay->errors, line, strlen(line));
}

/* Ends the stream with `exit`, or if that is NULL with the failure in `err`. */
static int finish(struct relay *relay, const struct process_exit *exit, struct error *err)
{
    add_bytes(relay, &relay->out, relay->out.held.data, relay->out.held.len);
    add_bytes(relay, &relay->errors, relay->errors.held.data, relay->errors.held.len);
    cleanup(json_done) json_t *payload = NULL;
    if (exit) {
        add_explanation(relay, exit->how);
        payload = describe_exit(exit);
    } else {
        payload = json_pack("{s:o, s:s}", "error", json_lossy(err->message, strlen(err->message)),
                            "code", "exec_transport_error");
    }
    sse_add_json(&relay->sse, exit ? "exit" : "error", payload);
    return sse_end(&relay->sse, err);
}

/* Events that are ready together leave together, and nothing is held back across a wait. */
static int relay_events(struct relay *relay, struct process *process, struct error *err)
{
    for (;;) {
        struct process_event event;
        int result = process_next(process, 0, &event, err);
        if (result == -ETIMEDOUT) {
            if (sse_wait(&relay->sse, process_fd(process), NEVER, err) < 0)
                return error_code(err);
            continue;
        }
        if (result < 0 || event.kind == PROCESS_EXIT)
            return finish(relay, result < 0 ? NULL : &event.exit, err);

        struct output *output = event.kind == PROCESS_STDOUT ? &relay->out : &relay->errors;
        if (add_output(relay, output, event.data, event.len, err) < 0 ||
            (relay->sse.batch.len >= BATCH_FULL && sse_flush(&relay->sse, err) < 0))
            return error_code(err);
    }
}

static void relay_done(struct relay *relay)
{
    sse_done(&relay->sse);
    buf_done(&relay->out.held);
    buf_done(&relay->errors.held);
}

/* Apart from the relay, so that a long command does not hold on to its request's body. */
static int start(struct call *call, struct sandbox **sandbox, struct process **process,
                 uint64_t *timeout_ms, struct error *err)
{
    cleanup(command_done) struct command command = { 0 };
    if (read_command(call, &command, err) < 0 || call_ensure_sandbox(call, sandbox, err) < 0)
        return error_code(err);
    *timeout_ms = command.spec.timeout_ms;
    return process_start(*sandbox, &command.spec, process, err);
}

int handle_exec(struct call *call, struct error *err)
{
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    cleanup(process_done) struct process *process = NULL;
    uint64_t timeout_ms = 0;
    if (start(call, &sandbox, &process, &timeout_ms, err) < 0)
        return error_code(err);

    http_add_header(call->request, "Process-Id", process_id(process));
    cleanup(relay_done) struct relay relay = {
        .sse = sse_begin(call->request),
        .out = { "stdout", { .limit = 2 * PROCESS_CHUNK_MAX } },
        .errors = { "stderr", { .limit = 2 * PROCESS_CHUNK_MAX } },
        .timeout_ms = timeout_ms,
    };
    return relay_events(&relay, process, err);
}
