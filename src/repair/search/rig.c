#include "repair/search/rig.h"

#include "base/text.h"
#include "sandbox/process.h"

#define CHORE_MS 20000
#define TRACE_PATH "/tmp/.bothy-trace"
#define PREAMBLE                                                                                   \
    "export CI=1 NO_COLOR=1 NODE_OPTIONS=\"$NODE_OPTIONS --require=" RUNNERS_DIR                   \
    "/search_trace.cjs\"; exec \"$(command -v bash || echo sh)\" -c \"$1\""

/* Past its limit `out` keeps its start, or with `keep_end` its end. */
static int run_argv(const struct rig *rig, struct process_spec spec, struct buf *out, bool keep_end,
                    struct error *err)
{
    int64_t deadline = clock_ms() + (int64_t)spec.timeout_ms + RUN_POLL_MS;
    spec.cwd = SANDBOX_WORKSPACE;
    spec.kill_on_close = true;
    cleanup(process_done) struct process *process = NULL;
    if (process_start(rig->sandbox, &spec, &process, err) < 0)
        return error_code(err);
    while (deadline_left(deadline)) {
        struct process_event event;
        if (run_check(rig->run, err) < 0)
            return error_code(err);
        int r = process_next(process, clock_ms() + RUN_POLL_MS, &event, err);
        if (r == -ETIMEDOUT)
            continue;
        if (r < 0 || event.kind == PROCESS_EXIT)
            return MIN(r, 0);
        if (keep_end && out->len + event.len > out->limit)
            buf_drop(out, out->len / 2);
        buf_add(out, event.data, MIN(event.len, out->limit - out->len));
    }
    return 0;
}

static int run_script(const struct rig *rig, const char *script, struct span input, struct buf *out,
                      struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", script, NULL },
        .input = input.text,
        .input_len = input.len,
        .timeout_ms = CHORE_MS,
    };
    return run_argv(rig, spec, out, false, err);
}

int rig_open(const struct run *run, const struct task *task, const struct files *files,
             struct rig *ret, struct error *err)
{
    *ret = (struct rig){ run, task, .output.limit = RIG_OUTPUT_MAX };
    cleanup(buf_done) struct buf paths = { .limit = PROCESS_INPUT_MAX };
    for (size_t i = 0; files && i < files->count; i++)
        buf_add(&paths, files->items[i].path, strlen(files->items[i].path) + 1);
    if (buf_check(&paths, err) < 0 || evaluation_sandbox(run, task, files, &ret->sandbox, err) < 0)
        return error_code(err);
    return paths.len ? run_script(ret, "xargs -0 touch -c --",
                                  (struct span){ paths.data, paths.len }, &ret->output, err)
                     : 0;
}

int rig_run(struct rig *rig, const char *line, const char *input, int64_t limit_ms,
            struct error *err)
{
    struct process_spec spec = {
        .argv = (const char *[]){ "/bin/sh", "-c", PREAMBLE, "sh", line, NULL },
        .input = input,
        .input_len = input ? strlen(input) : 0,
        .timeout_ms = (uint64_t)limit_ms,
    };
    return line ? run_argv(rig, spec, &rig->output, true, err) : 0;
}

int rig_rehearse(struct rig *rig, int64_t limit_ms, struct error *err)
{
    struct process_spec spec = {
        .argv =
            (const char *[]){ "/bin/sh", RUNNERS_DIR "/suite.sh", rig->task->command, "", NULL },
        .env = (const char *[]){ "BOTHY_CHANGED=.", "CI=1", "NO_COLOR=1", NULL },
        .timeout_ms = (uint64_t)limit_ms,
    };
    if (run_argv(rig, spec, &rig->output, true, err) < 0)
        return error_code(err);
    return run_script(rig, "cd " RUNNERS_DIR " && rm -rf results python", span_of(""), &rig->output,
                      err);
}

int rig_take_trace(struct rig *rig, struct buf *out, struct error *err)
{
    return run_script(rig, "cat " TRACE_PATH " 2>/dev/null; rm -f " TRACE_PATH, span_of(""), out,
                      err);
}

void rig_done(struct rig *rig)
{
    sandbox_discard(&rig->sandbox);
    buf_done(&rig->output);
}

bool lines_next(struct span *text, struct span *ret)
{
    if (text->len == 0)
        return false;
    const char *end = memchr(text->text, '\n', text->len);
    *ret = (struct span){ text->text, end ? (size_t)(end - text->text) : text->len };
    size_t taken = ret->len + (end != NULL);
    *text = (struct span){ text->text + taken, text->len - taken };
    return true;
}
