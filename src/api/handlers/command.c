#include "api/handlers/command.h"

#include "api/fields.h"
#include "api/workspace_path.h"

#include <ctype.h>

struct command {
    struct process_spec spec;
    json_t *body; /* owns the text that the rest points to */
    const char **argv, **env;
    const char *script[3];
    char cwd[PATH_MAX];
};

static void command_done(struct command *command)
{
    json_decref(command->body);
    free(command->argv);
    free(command->env);
}

int check_id(const char *what, const char *id, struct error *err)
{
    size_t len = 0;
    while (isalnum((unsigned char)id[len]) || (id[len] && strchr("._-", id[len])))
        len++;
    if (len == 0 || len > PROCESS_ID_MAX || id[len] || strstr(id, ".."))
        return error_set(err, EINVAL,
                         "%s must be 1 to %d letters, digits, '.', '_' and '-', without \"..\"",
                         what, PROCESS_ID_MAX);
    return 0;
}

int call_session(const struct call *call, const char **ret, struct error *err)
{
    const char *id = http_header(call->request, "Session-Id");
    if (id && check_id("Session-Id", id, err) < 0)
        return error_code(err);
    *ret = id;
    return 0;
}

/* A shell's builtin, so that a script runs in the very shell whose state a session keeps. */
static int read_program(struct command *command, struct error *err)
{
    struct process_spec *spec = &command->spec;
    if (field_text_list(command->body, "argv", &command->argv, err) < 0 ||
        field_text(command->body, "command", &spec->label, err) < 0)
        return error_code(err);
    if (spec->label && command->argv)
        return error_set(err, EINVAL, "give argv or command, not both");
    if (!spec->label && (!command->argv || !command->argv[0]))
        return error_set(err, EINVAL, "argv must be an array of at least one string");
    command->script[0] = "eval";
    command->script[1] = spec->label;
    spec->argv = spec->label ? command->script : command->argv;
    return 0;
}

static int read_command(struct call *call, struct command *command, struct error *err)
{
    struct process_spec *spec = &command->spec;
    if (call_session(call, &spec->session, err) < 0 ||
        call_read_object(call, &command->body, err) < 0 || read_program(command, err) < 0)
        return error_code(err);
    const json_t *body = command->body;
    const char *cwd = NULL;
    if (field_environment(body, "env", &command->env, err) < 0 ||
        field_text(body, "cwd", &cwd, err) < 0 || field_text(body, "user", &spec->user, err) < 0 ||
        field_count(body, "timeout_ms", TIMEOUT_MS_MAX, &spec->timeout_ms, err) < 0 ||
        field_bytes(body, "stdin", &spec->input, &spec->input_len, err) < 0 ||
        field_bool(body, "keep_stdin", &spec->keep_stdin, err) < 0)
        return error_code(err);
    if (!spec->background && field_bool(body, "kill_on_close", &spec->kill_on_close, err) < 0)
        return error_code(err);
    if (spec->background && (field_text(body, "id", &spec->id, err) < 0 ||
                             (spec->id && check_id("id", spec->id, err) < 0)))
        return error_code(err);
    if (cwd && workspace_path(SANDBOX_WORKSPACE, cwd, command->cwd, err) < 0)
        return error_wrap(err, "cwd");
    spec->env = command->env;
    spec->cwd = cwd ? command->cwd : NULL;
    return 0;
}

int command_start(struct call *call, bool background, struct sandbox **ret_sandbox,
                  struct process **ret, uint64_t *ret_timeout_ms, struct error *err)
{
    cleanup(command_done) struct command command = { .spec.background = background };
    if (read_command(call, &command, err) < 0)
        return error_code(err);
    call_note(call, "%s", command.spec.label ? "a shell command" : command.argv[0]);
    if (ret_timeout_ms)
        *ret_timeout_ms = command.spec.timeout_ms;
    /* Only the bridge's own routes start a sandbox that is not there. */
    if ((background ? call_find_sandbox : call_ensure_sandbox)(call, ret_sandbox, err) < 0)
        return error_code(err);
    return process_start(*ret_sandbox, &command.spec, ret, err);
}

json_t *signal_name(int number)
{
    const char *name = sigabbrev_np(number);
    return name ? json_sprintf("SIG%s", name) : json_sprintf("SIG%d", number);
}

json_t *describe_exit(const struct process_exit *exit)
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
    case PROCESS_DISK_FULL:
        return json_pack("{s:i, s:s}", "exit_code", exit->code, "reason", "disk_full");
    }
    return NULL;
}

static const char *status_of(const struct process_record *record)
{
    if (!record->ended_ms)
        return "running";
    bool unforced = record->exit.how == PROCESS_EXITED ||
                    (record->exit.how == PROCESS_DISK_FULL && !record->exit.signal);
    if (record->killed || !unforced)
        return "killed";
    return record->exit.code == 0 ? "completed" : "failed";
}

json_t *describe_process(const struct process_record *record)
{
    char started[TIMESTAMP_SIZE], ended[TIMESTAMP_SIZE];
    timestamp_format(record->started_ms, started);
    timestamp_format(record->ended_ms, ended);
    const char *kind = record->terminal ? "terminal" : record->background ? "background" : "exec";
    cleanup(json_done) json_t *described = json_pack(
        "{s:o, s:i, s:s, s:o, s:s, s:s, s:s?, s:n}", "id",
        json_lossy(record->id, strlen(record->id)), "pid", record->pid, "kind", kind, "command",
        json_lossy(record->label, strlen(record->label)), "status", status_of(record), "started_at",
        started, "ended_at", record->ended_ms ? ended : NULL, "exit_code");
    if (record->ended_ms && json_object_update_new(described, describe_exit(&record->exit)) < 0)
        return NULL;
    return take_ptr(&described);
}
