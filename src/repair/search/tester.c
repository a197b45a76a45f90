#include "repair/search/tester.h"

#include "base/text.h"
#include "repair/search/instrument.h"
#include "repair/value.h"
#include "sandbox/process.h"
#include "sandbox/transfer.h"

#define REQUEST_MAX (128 * MIB)
#define UNREAD_MAX (8 * VALUE_TEXT_MAX)
#define WEAR_MAX (24 * MIB)
#define WEAR_OF_PROGRAM (4 * KIB)
#define BASE_STEPS 1000
#define BASE_MS 20
#define STEPS_PER_MS 500
#define STALL_MS 1500

_Static_assert(SEARCH_FILES_MAX <= PROBE_FILES, "a probe must be able to name each file");

/* Keeps the program's own input and output away from the runner's. */
#define PLUMBING "exec 3>&1 4<&0 </dev/null >/dev/null 2>&1; exec "

static const struct {
    const struct dialect *dialect;
    const char *command;
} runners[] = {
    [LANGUAGE_JAVASCRIPT] = {
        &dialect_javascript,
        PLUMBING "node --experimental-vm-modules --no-warnings --max-old-space-size=256 "
                 RUNNERS_DIR "/search.cjs \"$@\"",
    },
    [LANGUAGE_PYTHON] = {
        &dialect_python,
        PLUMBING "env PYTHONHASHSEED=0 python3 -Bs " RUNNERS_DIR "/search.py \"$@\"",
    },
};

const struct dialect *patchable_dialect(const struct task *task, size_t file)
{
    const struct dialect *dialect = runners[task->language].dialect;
    const char *extension = strrchr(task->patchable[file]->path, '.');
    bool ours = extension && words_have(dialect->extensions, span_of(extension));
    return ours && task->patchable[file]->len <= SOURCE_MAX / 2 ? dialect : NULL;
}

struct span patchable_text(const struct task *task, const struct files *changes, size_t file)
{
    const struct file *f =
        files_find(changes, task->patchable[file]->path) ?: task->patchable[file];
    return (struct span){ f->data, f->len };
}

static int instrument_file(const struct task *task, const struct files *changes, size_t file,
                           bool all, struct buf *out, struct error *err)
{
    cleanup(source_done) struct source source = { 0 };
    if (source_outline(patchable_dialect(task, file), patchable_text(task, changes, file), &source,
                       err) < 0)
        return error_code(err);
    buf_clear(out);
    instrument(&source, file, all, out);
    return buf_check(out, err);
}

int tester_start(struct tester *tester, int64_t deadline, struct error *err)
{
    const struct task *task = tester->task;
    cleanup(files_done) struct files counted = { 0 };
    cleanup(buf_done) struct buf text = { .limit = INSTRUMENTED_MAX };
    if (tester->sandbox)
        return 0;
    for (size_t i = 0; i < task->patchable_count; i++)
        if (patchable_dialect(task, i) &&
            (instrument_file(task, NULL, i, false, &text, err) < 0 ||
             files_put(&counted, task->patchable[i]->path, buf_str(&text), text.len, err) < 0))
            return error_code(err);

    struct run run = *tester->run;
    run.deadline = MIN(run.deadline, deadline);
    return evaluation_sandbox(&run, task, &counted, &tester->sandbox, err);
}

static void interpreter_stop(struct tester *tester)
{
    process_done(&tester->process);
    buf_done(&tester->unread);
    tester->wear = 0;
}

void tester_stop(struct tester *tester)
{
    interpreter_stop(tester);
    sandbox_discard(&tester->sandbox);
}

/* The length of the next line of `unread`. -EPIPE if the interpreter has died or stalled. */
static ssize_t await_line(struct tester *tester, int64_t patience_ms, struct error *err)
{
    struct buf *unread = &tester->unread;
    int64_t deadline = clock_ms() + patience_ms;
    for (;;) {
        const char *end = memchr(buf_str(unread), '\n', unread->len);
        if (end)
            return end - unread->data;
        if (run_check(tester->run, err) < 0)
            return error_code(err);

        struct process_event event;
        int r = process_next(tester->process, clock_ms() + RUN_POLL_MS, &event, err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
        if (r >= 0 && event.kind == PROCESS_STDOUT)
            buf_add(unread, event.data, event.len);
        if (r < 0 ? clock_ms() > deadline : event.kind == PROCESS_EXIT || unread->error)
            return error_set(err, EPIPE, "the interpreter stopped answering");
    }
}

static int interpreter_start(struct tester *tester, struct error *err)
{
    const struct task *task = tester->task;
    const char *argv[] = {
        "/bin/sh", "-c", runners[task->language].command, "sh", task->module, task->function, NULL,
    };
    struct process_spec spec = { .argv = argv, .keep_stdin = true, .kill_on_close = true };
    tester->unread.limit = UNREAD_MAX;
    if (tester_start(tester, NEVER, err) < 0 ||
        process_start(tester->sandbox, &spec, &tester->process, err) < 0 ||
        await_line(tester, tester->run->evaluation_ms + STALL_MS, err) < 0)
        return error_wrap(err, "start the search's interpreter");
    buf_clear(&tester->unread);
    return 0;
}

static void write_string(struct buf *out, struct span text)
{
    cleanup(json_done) json_t *string = json_lossy(text.text, text.len);
    json_write(out, string, JSON_ENCODE_ANY);
}

static int write_program(const struct task *task, const struct files *changes, bool trace,
                         struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = INSTRUMENTED_MAX };
    const char *separator = "";
    buf_addc(out, '{');
    for (size_t i = 0; i < task->patchable_count; i++) {
        const char *path = task->patchable[i]->path;
        if (!patchable_dialect(task, i) || (!trace && !files_find(changes, path)))
            continue;
        if (instrument_file(task, changes, i, trace, &text, err) < 0)
            return error_code(err);
        buf_adds(out, separator);
        write_string(out, span_of(path));
        buf_addc(out, ':');
        write_string(out, (struct span){ buf_str(&text), text.len });
        separator = ",";
    }
    buf_addc(out, '}');
    return 0;
}

static int64_t steps_allowed(const struct batch *batch)
{
    return (int64_t)BASE_STEPS << 2 * MIN(batch->effort, EFFORT_MAX);
}

static int64_t ms_allowed(const struct tester *tester, const struct batch *batch)
{
    return MIN(BASE_MS + steps_allowed(batch) / STEPS_PER_MS, tester->run->evaluation_ms);
}

static int send_request(struct tester *tester, const struct batch *batch, size_t first,
                        struct error *err)
{
    cleanup(buf_done) struct buf request = { .limit = REQUEST_MAX };
    buf_addf(&request, "{\"steps\":%lld,\"ms\":%lld,\"trace\":%s,\"thorough\":%s,\"cases\":[",
             (long long)steps_allowed(batch), (long long)ms_allowed(tester, batch),
             batch->trace ? "true" : "false", batch->trace || batch->thorough ? "true" : "false");
    for (size_t i = 0; i < batch->case_count; i++) {
        buf_adds(&request, i ? "," : "");
        write_string(&request, span_of(batch->cases[i]));
    }
    buf_adds(&request, "],\"programs\":[");
    for (size_t i = first; i < batch->program_count; i++) {
        buf_adds(&request, i > first ? "," : "");
        if (write_program(tester->task, batch->programs[i], batch->trace, &request, err) < 0)
            return error_code(err);
        tester->wear += WEAR_OF_PROGRAM;
    }
    buf_adds(&request, "]}\n");
    tester->wear += request.len;

    cleanup(transfer_done) struct transfer *input = NULL;
    if (buf_check(&request, err) < 0 ||
        transfer_to_stdin(tester->sandbox, process_record(tester->process)->id, false, &input,
                          err) < 0 ||
        transfer_write(input, request.data, request.len, err) < 0)
        return error_code(err);
    return transfer_finish(input, err);
}

static int read_results(struct tester *tester, const struct batch *batch, size_t program,
                        struct error *err)
{
    int64_t patience = STALL_MS + tester->load_ms +
                       2 * ms_allowed(tester, batch) * (int64_t)MIN(batch->case_count, 8);
    for (size_t index = 0;; index++) {
        ssize_t len = await_line(tester, patience, err);
        if (len < 0)
            return (int)len;
        if (len == 0) {
            buf_drop(&tester->unread, 1);
            return 0;
        }
        if (index == batch->case_count)
            return error_set(err, EPIPE, "the interpreter makes no sense");

        const char *line = tester->unread.data;
        const char *bar = batch->trace ? memchr(line, '|', (size_t)len) : NULL;
        size_t skip = bar ? (size_t)(bar - line) + 1 : 0;
        cleanup(outcome_done) struct outcome outcome =
            outcome_parse(line + skip, (size_t)len - skip);
        batch->report(batch->context, program, index, &outcome, (struct span){ line, skip });
        buf_drop(&tester->unread, (size_t)len + 1);
    }
}

int tester_run(struct tester *tester, const struct batch *batch, struct error *err)
{
    for (size_t next = 0; next < batch->program_count;) {
        if (tester->wear > WEAR_MAX || tester->unread.len > 0)
            interpreter_stop(tester);
        bool fresh = !tester->process;
        if (fresh && interpreter_start(tester, err) < 0)
            return error_code(err);

        int r = send_request(tester, batch, next, err);
        if (r < 0 && (fresh || (r != -EPIPE && r != -ESRCH)))
            return r;
        while (r >= 0 && next < batch->program_count)
            r = read_results(tester, batch, next++, err);
        if (r == -EPIPE || r == -ESRCH)
            interpreter_stop(tester);
        else if (r == -ECONNRESET)
            tester_stop(tester);
        else if (r < 0)
            return r;
    }
    return 0;
}
