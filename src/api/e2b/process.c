/* Starting a process, and following one. */
#include "api/e2b/process.h"

#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "base/text.h"

#include <ctype.h>
#include <signal.h>

#define STATUS_SIZE 96

/* In the words of Go's os package, which clients match on. */
static void word_status(int code, int signal, char ret[static STATUS_SIZE])
{
    static const size_t name_at = sizeof("signal: ") - 1;
    if (!signal)
        text_format(ret, STATUS_SIZE, "exit status %d", code);
    else if (!sigdescr_np(signal))
        text_format(ret, STATUS_SIZE, "signal: signal %d", signal);
    else if (text_format(ret, STATUS_SIZE, "signal: %s", sigdescr_np(signal)))
        ret[name_at] = (char)tolower(ret[name_at]);
}

static json_t *describe_end(const struct process_exit *exit)
{
    int signal = exit->how == PROCESS_TIMED_OUT ? SIGKILL : exit->signal;
    const char *cause = exit->how == PROCESS_OUT_OF_MEMORY ? " (the sandbox ran out of memory)"
                        : exit->how == PROCESS_DISK_FULL   ? " (the sandbox is out of disk space)"
                                                           : "";
    char status[STATUS_SIZE];
    word_status(exit->code, signal, status);
    return json_pack("{s:{s:{s:i, s:b, s:s, s:o*}}}", "event", "end", "exitCode",
                     signal ? -1 : exit->code, "exited", !signal, "status", status, "error",
                     exit->code ? json_sprintf("%s%s", status, cause) : NULL);
}

#define DATA_EVENT(name) "{\"event\":{\"data\":{\"" name "\":\""

static int send_output(struct connect_stream *stream, const struct process_event *event,
                       bool terminal, struct error *err)
{
    const char *before = terminal                        ? DATA_EVENT("pty")
                         : event->kind == PROCESS_STDOUT ? DATA_EVENT("stdout")
                                                         : DATA_EVENT("stderr");
    return connect_send_bytes(stream, before, (struct iovec){ (void *)event->data, event->len },
                              "\"}}}", err);
}

/* `started` says that the process's timeout is this stream's deadline. */
static int follow(struct connect_stream *stream, struct process *process, bool started,
                  struct error *err)
{
    const struct process_record *record = process_record(process);
    stream->keepalive = "{\"event\":{\"keepalive\":{}}}";
    int r =
        connect_send(stream, json_pack("{s:{s:{s:i}}}", "event", "start", "pid", record->pid), err);
    struct process_event event = { 0 };
    while (r == 0 && event.kind != PROCESS_EXIT) {
        r = process_next(process, 0, &event, err);
        if (r == -ETIMEDOUT)
            r = connect_wait(stream, process_fd(process), err);
        else if (r == 0 && (event.kind == PROCESS_STDOUT || event.kind == PROCESS_STDERR))
            r = send_output(stream, &event, record->terminal, err);
    }
    if (r < 0)
        return r;
    stream->call->exit_code = event.exit.code;
    if (started && event.exit.how == PROCESS_TIMED_OUT)
        return error_set(err, ETIMEDOUT, "the deadline has passed");
    stream->deadline = NEVER; /* it has been met */
    return connect_send(stream, describe_end(&event.exit), err);
}

static json_t *own_variables(const struct call *call)
{
    return json_pack("{s:s, s:s, s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", call->e2b->id,
                     "E2B_TEMPLATE_ID", call->e2b->template);
}

/* A spec, and all that it points to. */
struct launch {
    struct process_spec spec;
    const char **argv, **env, **base_env;
    json_t *words;
    struct buf memo;
    char user[CONNECT_USER_SIZE];
};

static void launch_done(struct launch *launch)
{
    free(launch->argv);
    free(launch->env);
    free(launch->base_env);
    json_decref(launch->words);
    buf_done(&launch->memo);
}

static int read_config(const struct call *call, const json_t *config, struct launch *launch,
                       struct error *err)
{
    const char *program = "", *cwd = "";
    cleanup(mem_done) const char **args = NULL;
    cleanup(json_done) json_t *base = json_pack("{s:o}", "env", own_variables(call));
    if (field_text(config, "cmd", &program, err) < 0 || field_text(config, "cwd", &cwd, err) < 0 ||
        field_text_list(config, "args", &args, err) < 0 ||
        field_environment(config, "envs", &launch->env, err) < 0 ||
        field_environment(base, "env", &launch->base_env, err) < 0)
        return error_code(err);
    if (!*program)
        return error_set(err, EINVAL, "process.cmd must name a program");
    launch->words = json_pack("[s]", program);
    if (!base || (args && json_array_extend(launch->words, json_object_get(config, "args")) < 0) ||
        !launch->words || !(launch->argv = json_texts(launch->words)))
        return error_memory(err);
    launch->spec.argv = launch->argv;
    launch->spec.env = launch->env;
    launch->spec.base_env = launch->base_env;
    launch->spec.cwd = *cwd ? cwd : e2b_workdir(call) ? e2b_workdir(call) : "~";
    return 0;
}

static int read_start(const struct call *call, const json_t *request, struct launch *launch,
                      struct error *err)
{
    struct process_spec *spec = &launch->spec;
    const json_t *config = json_object_get(request, "process");
    const char *tag = NULL;
    if (read_config(call, config, launch, err) < 0 || connect_user(call, launch->user, err) < 0 ||
        field_bool(request, "stdin", &spec->keep_stdin, err) < 0 ||
        field_text(request, "tag", &tag, err) < 0 ||
        (json_is_object(json_object_get(request, "pty")) &&
         e2b_terminal_size(request, &spec->terminal, err) < 0))
        return error_code(err);
    cleanup(json_done) json_t *memo =
        json_pack("{s:s*, s:{s:O, s:O*, s:O*, s:O*}}", "tag", tag, "config", "cmd",
                  json_object_get(config, "cmd"), "args", json_object_get(config, "args"), "envs",
                  json_object_get(config, "envs"), "cwd", json_object_get(config, "cwd"));
    json_write(&launch->memo, memo, 0);
    spec->memo = launch->memo.data;
    spec->user = *launch->user ? launch->user : NULL;
    return buf_check(&launch->memo, err);
}

static int start(struct connect_stream *stream, const json_t *request, struct error *err)
{
    struct call *call = stream->call;
    cleanup(launch_done) struct launch launch = {
        .spec = { .login = true, .rejoinable = true, .keep_stdin = true },
        .memo.limit = 2 * CONNECT_MESSAGE_MAX,
    };
    if (read_start(call, request, &launch, err) < 0)
        return error_code(err);
    call_note(call, "%s", launch.argv[0]);
    int64_t left_ms = stream->deadline - clock_ms();
    if (stream->deadline != NEVER)
        launch.spec.timeout_ms = (uint64_t)MAX(left_ms, 1);
    cleanup(process_done) struct process *process = NULL;
    if (process_start(call->sandbox, &launch.spec, &process, err) < 0)
        return error_code(err);
    return follow(stream, process, true, err);
}

int handle_e2b_process_start(struct call *call, struct error *err)
{
    return connect_serve(call, start, err);
}

static int rejoin(struct connect_stream *stream, const json_t *request, struct error *err)
{
    struct process_record record;
    cleanup(process_done) struct process *process = NULL;
    if (e2b_process_find(stream->call, request, false, &record, err) < 0 ||
        process_rejoin(stream->call->sandbox, record.id, &process, err) < 0)
        return error_code(err);
    return follow(stream, process, false, err);
}

int handle_e2b_process_connect(struct call *call, struct error *err)
{
    return connect_serve(call, rejoin, err);
}

int handle_e2b_envs(struct call *call, struct error *err)
{
    cleanup(json_done) json_t *variables = own_variables(call);
    if (!variables || !sandbox_merge_variables(call->sandbox, variables))
        return error_memory(err);
    http_respond_json(call->request, 200, take_ptr(&variables));
    return 0;
}
