/* The tools that run something: commands, code, and the way in to a server. */
#include "base/text.h"
#include "code/code.h"
#include "sandbox/process.h"
#include "toolkit/use.h"

#include <inttypes.h>

#define BEST_SHELL "command -v bash >/dev/null && exec bash -c \"$0\"; eval \"$0\""
#define ONE_OUTPUT "exec 2>&1; " /* so that its order is kept, even when it is read again */
#define NAMED_GIT                                                                                  \
    "git config user.email >/dev/null 2>&1 || "                                                    \
    "set -- -c user.name=bothy -c user.email=bothy@localhost \"$@\"; exec git \"$@\""

static void tell_exit(struct use *use, const struct process_exit *exit)
{
    static const char *const reasons[] = {
        [PROCESS_EXITED] = "",
        [PROCESS_SIGNALED] = ": ended by a signal",
        [PROCESS_TIMED_OUT] = ": timed out; raise timeout_ms, or set background",
        [PROCESS_OUT_OF_MEMORY] = ": out of memory",
        [PROCESS_DISK_FULL] = ": the disk is full",
    };
    use->answer->exit_code = exit->code;
    use->answer->failed = exit->code != 0 || exit->how != PROCESS_EXITED;
    if (use->answer->failed)
        use_remark(use, "[exit code %d%s]", exit->code,
                   (size_t)exit->how < ARRAY_LEN(reasons) ? reasons[exit->how] : "");
}

static int follow(struct use *use, struct process *process, struct error *err)
{
    for (;;) {
        struct process_event event;
        int r = process_next(process, 0, &event, err);
        if (r == -ETIMEDOUT) {
            r = use_wait(use, process_fd(process), err);
        } else if (r >= 0 && event.kind == PROCESS_EXIT) {
            tell_exit(use, &event.exit);
            return 0;
        } else if (r >= 0 && event.kind == PROCESS_DROPPED) {
            use_remark(use, "[%" PRIu64 " earlier bytes were lost as the server restarted]",
                       event.dropped[PROCESS_STDOUT] + event.dropped[PROCESS_STDERR]);
        } else if (r >= 0) {
            excerpt_add(&use->output, event.data, event.len);
            r = use_check(use, err);
        }
        if (r < 0)
            return r;
    }
}

static int attach(struct use *use, const struct process_spec *spec, struct process **ret,
                  struct error *err)
{
    if (!use->caller->again)
        return process_start(use->sandbox, spec, ret, err);
    const struct process_watch from_the_start = { .follow = true, .paced = true };
    return process_watch(use->sandbox, spec->id, &from_the_start, ret, err);
}

/* Completes `spec` from the arguments and the caller, and sees it through. */
static int run_command(struct use *use, struct process_spec spec, struct error *err)
{
    const struct tool_caller *caller = use->caller;
    char cwd[PATH_MAX];
    spec.cwd = cwd;
    spec.id = caller->key;
    if (!spec.background) {
        spec.timeout_ms = (uint64_t)use_number(use, "timeout_ms");
        spec.rejoinable = caller->key;
        spec.series = caller->series;
        spec.kill_on_close = !caller->key;
    }
    cleanup(process_done) struct process *process = NULL;
    if (use_path(use, "cwd", cwd, err) < 0)
        return error_code(err);
    int r = attach(use, &spec, &process, err);
    if (r == -ESRCH && caller->again) { /* it never started, or its sandbox has died since */
        answer_interrupt(use->answer);
        return 0;
    }
    if (r < 0)
        return r;
    if (spec.background) {
        int pid = process_record(process)->pid;
        use_remark(use, "Started process %d. To stop it, exec: kill -- -%d", pid, pid);
        return 0;
    }
    r = follow(use, process, err);
    struct error second;
    if (r == -ECANCELED && spec.rejoinable && !caller->returns(caller->context) &&
        process_slay(use->sandbox, spec.id, &second) < 0)
        use_remark(use, "[the command could not be ended: %s]", second.message);
    return r;
}

int use_exec(struct use *use, struct error *err)
{
    const char *command = use_text(use, "command");
    bool background = use_flag(use, "background");
    const char *shell = background ? BEST_SHELL : ONE_OUTPUT BEST_SHELL;
    const struct process_spec spec = {
        .argv = (const char *[]){ "sh", "-c", shell, command, NULL },
        .label = command,
        .input = use_text(use, "stdin"),
        .input_len = json_string_length(json_object_get(use->arguments, "stdin")),
        .background = background,
    };
    return run_command(use, spec, err);
}

int use_git(struct use *use, struct error *err)
{
    static const char *const quiet[] = { "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true", NULL };
    cleanup(json_done) json_t *words = json_pack("[ssss]", "sh", "-c", ONE_OUTPUT NAMED_GIT, "git");
    if (json_array_extend(words, json_object_get(use->arguments, "args")) < 0)
        return error_memory(err);
    cleanup(mem_done) const char **argv = json_texts(words);
    if (!argv)
        return error_memory(err);
    return run_command(use, (struct process_spec){ .argv = argv, .env = quiet, .label = "git" },
                       err);
}

static void add_paragraph(struct use *use, const char *text)
{
    const struct buf *tail = &use->output.tail;
    if (*text && tail->len && tail->data[tail->len - 1] != '\n')
        excerpt_adds(&use->output, "\n");
    excerpt_adds(&use->output, text);
}

static void add_result(struct use *use, const json_t *result)
{
    static const char *const forms[] = { "text", "markdown", "html", "latex", "svg" };
    const char *png = json_text(result, "png"), *jpeg = json_text(result, "jpeg");
    if (*png || *jpeg) {
        use_add_image(use, *png ? "image/png" : "image/jpeg", *png ? png : jpeg);
        return;
    }
    const char *text = "";
    for (size_t i = 0; !*text && i < ARRAY_LEN(forms); i++)
        text = json_text(result, forms[i]);
    add_paragraph(use, text);
}

static int take_event(void *context, const json_t *event, struct error *err)
{
    struct use *use = context;
    const char *type = json_text(event, "type");
    if (streq(type, "stdout") || streq(type, "stderr")) {
        excerpt_add(&use->output, json_text(event, "text"),
                    json_string_length(json_object_get(event, "text")));
    } else if (streq(type, "result")) {
        add_result(use, event);
    } else if (streq(type, "error")) {
        add_paragraph(use, json_text(event, "traceback"));
        use_remark(use, "[%.100s: %.1000s]", json_text(event, "name"), json_text(event, "value"));
        use->answer->failed = true;
    }
    return use_check(use, err);
}

static int await_kernel(void *context, int fd, int64_t deadline, struct error *err)
{
    const struct use *use = context;
    return use->caller->wait(use->caller->context, fd, deadline, err);
}

int use_code(struct use *use, struct error *err)
{
    const struct code_request request = {
        .code = use_text(use, "code"),
        .setup.language = use_text(use, "language"),
        .timeout_ms = (uint64_t)use_number(use, "timeout_ms"),
    };
    const struct code_listener listener = { take_event, await_kernel, use };
    text_copy(use->answer->subject, sizeof(use->answer->subject), request.setup.language);
    return code_run(use->sandbox, &request, &listener, err);
}

int use_preview(struct use *use, struct error *err)
{
    const struct preview_spec spec = { .port = (uint16_t)use_number(use, "port") };
    text_format(use->answer->subject, sizeof(use->answer->subject), "%u", spec.port);
    struct preview_row row;
    int ready = sandbox_port_ready(use->sandbox, spec.port, NULL, err);
    if (ready < 0 || preview_expose(use->kit->previews, use->sandbox, &spec, &row, err) < 0)
        return error_code(err);
    char label[PREVIEW_LABEL_SIZE], url[PREVIEW_URL_SIZE];
    preview_label(&row, label);
    preview_url(use->kit->previews, label, url);
    use_remark(use, "%s", url);
    if (!ready)
        use_remark(use, "[nothing listens on port %u yet]", spec.port);
    return 0;
}
