#include "repair/command.h"

#include "base/text.h"
#include "repair/evaluate.h"
#include "repair/value.h"
#include "sandbox/checkpoint/checkpoint.h"

#define BUILD_MS (120 * 1000)
#define SAID_MAX (2 * KIB) /* of its errors, kept to explain an outcome */

struct ending {
    struct process_exit exit;
    struct buf out, said;
};

static void ending_done(struct ending *ending)
{
    buf_done(&ending->out);
    buf_done(&ending->said);
}

int command_result(const char *output, size_t len, int status, json_t **ret, struct error *err)
{
    while (len > 0 && output[len - 1] == '\n')
        len--;
    if (!utf8_valid(output, len))
        return error_set(err, EINVAL, "the output is not UTF-8");
    cleanup(json_done) json_t *result =
        status ? json_pack("{ss% si}", "stdout", output, len, "exit", status)
               : json_stringn(output, len);
    cleanup(buf_done) struct buf text = { .limit = 2 * CHECK_FILE_MAX };
    json_write(&text, result, JSON_ENCODE_ANY);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    return value_parse(text.data, text.len, ret, NULL, err);
}

static void keep_start(struct buf *kept, const struct process_event *event)
{
    buf_add(kept, event->data, MIN(event->len, kept->limit - kept->len));
}

/* `input` is NULL for a build, all of whose output is only something said. Stops listening once the
 * output is too long. */
static int run_line(const struct caller *caller, struct sandbox *sandbox, const char *line,
                    const char *input, int64_t limit_ms, struct ending *ret, struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", line, NULL },
        .cwd = SANDBOX_WORKSPACE,
        .input = input,
        .input_len = input ? strlen(input) : 0,
        .timeout_ms = (uint64_t)limit_ms,
    };
    *ret = (struct ending){ .out.limit = VALUE_TEXT_MAX, .said.limit = SAID_MAX };
    cleanup(process_done) struct process *process = NULL;
    if (process_start(sandbox, &spec, &process, err) < 0)
        return error_code(err);
    while (!ret->out.error) {
        struct process_event event;
        if (run_check_timing(caller->run, err) < 0)
            return error_code(err);
        int result = process_next(process, clock_ms() + RUN_POLL_MS, &event, err);
        if (result == -ETIMEDOUT)
            continue;
        if (result < 0)
            return result;
        if (event.kind == PROCESS_EXIT) {
            ret->exit = event.exit;
            if (event.exit.how == PROCESS_EXITED && (input || event.exit.code))
                exit_code_note(caller->exit, event.exit.code);
            break;
        }
        if (input && event.kind == PROCESS_STDOUT) {
            buf_add(&ret->out, event.data, event.len);
            if (caller->run->watched)
                keep_start(caller->output, &event);
        } else {
            keep_start(&ret->said, &event);
            keep_start(caller->output, &event);
        }
    }
    return 0;
}

static struct outcome explained(enum outcome_kind kind, const char *what, const struct ending *end)
{
    char detail[2 * SAID_MAX];
    text_format(detail, sizeof(detail), "%s (status %d)%s%s", what, end->exit.code,
                end->said.len ? ": " : "", buf_str(&end->said));
    return outcome_of(kind, detail);
}

int command_build(struct caller *caller, bool is_baseline, struct checkpoint **ret,
                  struct error *err)
{
    const struct task *task = caller->task;
    int64_t start = clock_ms();
    cleanup(ending_done) struct ending end = { 0 };
    if (task->build && run_line(caller, caller->sandbox, task->build, NULL,
                                task->setup_ms ?: BUILD_MS, &end, err) < 0)
        return error_code(err);
    if (is_baseline && end.exit.code == EXIT_NOT_FOUND)
        return error_set(err, ENOEXEC, "the build needs a program that the sandbox lacks: %s",
                         buf_str(&end.said));
    if (end.exit.code || end.exit.how != PROCESS_EXITED) {
        caller->broken = explained(OUTCOME_NOT_LOADED, "the build failed", &end);
        return caller->broken.detail ? 0 : error_memory(err);
    }
    caller->has_started = !is_baseline;
    if (checkpoint_create_hidden(caller->sandbox, false, ret, err) < 0)
        return error_code(err);
    caller->deadline += clock_ms() - start;
    return 0;
}

static struct outcome outcome_from(const struct ending *end)
{
    if (end->out.error)
        return outcome_of(OUTCOME_UNREADABLE, "more than 1 MiB of output");
    if (end->exit.how == PROCESS_TIMED_OUT)
        return outcome_of(OUTCOME_TIMED_OUT, "the command did not end in its time");
    if (end->exit.how != PROCESS_EXITED || end->exit.code >= EXIT_NOT_FOUND)
        return explained(OUTCOME_CRASHED, "the command died", end);
    struct outcome outcome = { .kind = OUTCOME_RETURNED };
    struct error why;
    if (command_result(buf_str(&end->out), end->out.len, end->exit.code, &outcome.value, &why) < 0)
        return outcome_of(OUTCOME_UNREADABLE, why.message);
    return outcome;
}

int command_run_case(struct caller *caller, const char *input, int64_t limit_ms,
                     struct outcome *ret, struct error *err)
{
    if (caller->broken.detail) {
        *ret = outcome_of(caller->broken.kind, caller->broken.detail);
        return 0;
    }
    int64_t start = clock_ms();
    cleanup(sandbox_discard) struct sandbox *sandbox = NULL;
    cleanup(ending_done) struct ending end = { 0 };
    if (evaluation_sandbox(caller->run, caller->task, NULL, &sandbox, err) < 0)
        return error_code(err);
    caller->deadline += clock_ms() - start; /* the program is not to pay for a busy server */
    if (run_line(caller, sandbox, caller->task->command, input, limit_ms, &end, err) < 0)
        return error_code(err);
    /* What it said is not repeated: the case may be a hidden one, and that its input. */
    if (!caller->has_started && end.exit.code == EXIT_NOT_FOUND)
        return error_set(err, ENOEXEC, "`%s` needs a program that the sandbox lacks (status %d)",
                         caller->task->command, EXIT_NOT_FOUND);
    caller->has_started = true;
    *ret = outcome_from(&end);
    return 0;
}
