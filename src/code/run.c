/* One execution: wait for the turn, bring the kernel to rest, send the code, pass on what comes. */
#include "base/text.h"
#include "code/internal.h"
#include "sandbox/rest.h"

#include <ctype.h>
#include <inttypes.h>
#include <signal.h>

#define START_MS 60000 /* for a new kernel's first answer */
#define ANSWER_MS 2000 /* for a later one, after which it is taken to be running abandoned code */
#define TICK_MS 250    /* how closely a timeout leaves out a pause */
#define COMPLAINT_MAX 800

static const char *const stream_names[PROCESS_STREAMS] = { "stdout", "stderr" };

struct run {
    struct context context;
    const struct code_listener *listener;
    struct ticket *ticket;
    struct link link;
    char loss[96];                 /* how the previous kernel ended, if it did so unseen */
    char complaint[COMPLAINT_MAX]; /* the first of a starting kernel's stderr */
    size_t output, results, events, values;
    bool cut_output, cut_results;
    json_t *error;
};

static void run_done(struct run *run)
{
    link_done(&run->link);
    ticket_done(&run->ticket);
    json_decref(run->error);
}

static void word_end(const struct process_record *record, char *ret, size_t size)
{
    if (record->exit.how == PROCESS_OUT_OF_MEMORY)
        text_copy(ret, size, "ran out of memory");
    else if (record->exit.signal)
        text_format(ret, size, "was ended by signal %d", record->exit.signal);
    else
        text_format(ret, size, "exited with code %d", record->exit.code);
}

/* Passes nothing on. Returns whether the kernel answered, rather than died. */
static int await_answer(struct run *run, int64_t patience_ms, struct error *err)
{
    int64_t deadline = clock_ms() + patience_ms;
    for (struct link_item item; link_next(&run->link, NULL, deadline, &item, err) == 0;) {
        if (item.kind == LINK_DONE || item.kind == LINK_DEAD)
            return item.kind == LINK_DONE;
        if (item.kind == LINK_TEXT && item.stream == PROCESS_STDERR) {
            size_t used = strlen(run->complaint);
            text_format(run->complaint + used, COMPLAINT_MAX - used, "%.*s", (int)item.len,
                        item.data);
        }
    }
    return error_code(err);
}

/* The same after an interrupt. A kernel that ignores it is killed. */
static int interrupt(struct run *run, struct error *err)
{
    int r = kernel_signal(&run->context, run->link.reminder = SIGINT, err);
    if (r == 0)
        r = await_answer(run, INTERRUPT_GRACE_MS, err);
    if ((r == -ETIMEDOUT || r == -ECHILD) && !sandbox_is_paused(run->context.sandbox))
        return kernel_kill(&run->context, err);
    return r;
}

/* Likewise for a ping, which waits behind any code that a pause or a restart of the daemon left. */
static int greet(struct run *run, struct process_record *record, struct error *err)
{
    bool is_new = record->written[PROCESS_STDOUT] == 0;
    link_done(&run->link);
    *run->complaint = '\0';
    if (is_new)
        record->written[PROCESS_STDERR] = 0;
    if (link_open(&run->link, &run->context, record, err) < 0 ||
        link_send(&run->link, "ping", "", NULL, err) < 0)
        return error_code(err);
    int r = await_answer(run, is_new ? START_MS : ANSWER_MS, err);
    return r == -ETIMEDOUT ? interrupt(run, err) : r;
}

static int prepare(struct run *run, struct error *err)
{
    struct context *context = &run->context;
    struct process_record record;
    if (ticket_take(context->sandbox, context->id, run->listener, &run->ticket, err) < 0 ||
        context_look_up(context, &record, err) < 0)
        return error_code(err);
    int r = record.ended_ms ? 0 : greet(run, &record, err);
    if (r != 0)
        return MIN(r, 0);

    if (context_look_up(context, &record, err) < 0)
        return error_code(err);
    if (record.ended_ms)
        word_end(&record, run->loss, sizeof(run->loss));
    if (kernel_start(context, err) < 0 || context_look_up(context, &record, err) < 0 ||
        (r = greet(run, &record, err)) < 0)
        return error_code(err);
    if (r == 0)
        return error_set(err, ENOEXEC, "the %s kernel, which needs %s in the image, failed: %s",
                         context->language->name, context->language->program, run->complaint);
    return 0;
}

int context_await(struct context *context, struct error *err)
{
    cleanup(run_done) struct run run = { *context };
    return prepare(&run, err);
}

/* Takes over `event`. */
static int emit(const struct run *run, json_t *event, struct error *err)
{
    cleanup(json_done) json_t *owned = event;
    return owned ? run->listener->event(run->listener->context, owned, err) : error_memory(err);
}

static int emit_text(const struct run *run, int stream, json_t *text, struct error *err)
{
    return emit(run, json_pack("{s:s, s:o}", "type", stream_names[stream], "text", text), err);
}

static int pass_text(struct run *run, const struct link_item *item, struct error *err)
{
    if (run->cut_output)
        return 0;
    size_t len = MIN(item->len, CODE_OUTPUT_MAX - run->output);
    run->output += len;
    if (len > 0 && emit_text(run, item->stream, json_lossy(item->data, len), err) < 0)
        return error_code(err);
    if (!(run->cut_output = len < item->len))
        return 0;
    return emit_text(run, PROCESS_STDERR,
                     json_sprintf("\n[output past %zu MiB is left out]\n", CODE_OUTPUT_MAX / MIB),
                     err);
}

static void set_error(struct run *run, const char *name, json_t *value, const char *traceback)
{
    json_decref(run->error);
    run->error = json_pack("{s:s, s:s, s:o, s:s}", "type", "error", "name", name, "value", value,
                           "traceback", traceback);
}

static int pass_event(struct run *run, const struct link_item *item, struct error *err)
{
    cleanup(json_done) json_t *event = NULL;
    bool readable = item->kind == LINK_EVENT && json_parse(item->data, item->len, &event, err) == 0;
    if (streq(json_text(event, "type"), "error")) {
        set_error(run, json_text(event, "name"), json_string(json_text(event, "value")),
                  json_text(event, "traceback"));
        return run->error ? 0 : error_memory(err);
    }
    if (readable && !streq(json_text(event, "type"), "result"))
        return 0;
    size_t values = readable ? json_count_values(item->data, item->len) : 0;
    if (readable && run->events < CODE_EVENTS_MAX && item->len <= CODE_RESULTS_MAX - run->results &&
        values <= CODE_VALUES_MAX - run->values) {
        run->events++;
        run->values += values;
        run->results += item->len;
        return emit(run, take_ptr(&event), err);
    }
    if (run->cut_results)
        return 0;
    run->cut_results = true;
    return emit_text(
        run, PROCESS_STDERR,
        json_sprintf("[results that are malformed, or past %zu MiB, %d values or %d in number, "
                     "are left out]\n",
                     CODE_RESULTS_MAX / MIB, CODE_VALUES_MAX, CODE_EVENTS_MAX),
        err);
}

/* Until the code ends, or -ETIMEDOUT. Returns whether the kernel lives. */
static int relay(struct run *run, uint64_t timeout_ms, struct error *err)
{
    for (int64_t left = (int64_t)timeout_ms, before = clock_ms(); !timeout_ms || left > 0;) {
        struct link_item item;
        int64_t deadline = timeout_ms ? before + left : NEVER;
        if (timeout_ms && sandbox_is_paused(run->context.sandbox))
            deadline = before + TICK_MS;
        int r = link_next(&run->link, run->listener, deadline, &item, err);
        if (r == 0 && (item.kind == LINK_DONE || item.kind == LINK_DEAD))
            return item.kind == LINK_DONE;
        if (r == 0)
            r = (item.kind == LINK_TEXT ? pass_text : pass_event)(run, &item, err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
        int64_t now = clock_ms();
        left -= sandbox_is_paused(run->context.sandbox) ? 0 : now - before;
        before = now;
    }
    return error_set(err, ETIMEDOUT, "the code did not end in time");
}

static int end_overdue(struct run *run, uint64_t timeout_ms, struct error *err)
{
    int r = kernel_signal(&run->context, run->link.reminder = SIGINT, err);
    if (r == 0 || r == -ECHILD || r == -ENOTCONN)
        r = relay(run, INTERRUPT_GRACE_MS, err);
    if (r == -ETIMEDOUT)
        r = kernel_kill(&run->context, err);
    if (r < 0)
        return r;
    cleanup(json_done) json_t *interruption = take_ptr(&run->error);
    set_error(run, "ExecutionTimeout",
              json_sprintf("the code was interrupted after %" PRIu64 " ms%s", timeout_ms,
                           r ? "" : ", and its kernel had to be restarted: variables are lost"),
              json_text(interruption, "traceback"));
    return run->error ? r : error_memory(err);
}

static int execute(struct run *run, uint64_t timeout_ms, struct error *err)
{
    int alive = relay(run, timeout_ms, err);
    if (alive == -ETIMEDOUT) {
        alive = end_overdue(run, timeout_ms, err);
    } else if (alive == 0) {
        char how[sizeof(run->loss)];
        word_end(process_record(run->link.output), how, sizeof(how));
        set_error(run, "DeadKernel", json_sprintf("the kernel %s: variables are lost", how), "");
        if (!run->error)
            return error_memory(err);
    }
    return alive;
}

/* Now, so that the loss is not reported again. SIGKILL may be a deletion's, which must stand. */
static bool revive(struct run *run)
{
    const struct process_exit *exit = &process_record(run->link.output)->exit;
    struct error ignored; /* the next execution tries again, and says why not */
    return (exit->signal != SIGKILL || exit->how == PROCESS_OUT_OF_MEMORY) &&
           kernel_start(&run->context, &ignored) == 0;
}

static int check_request(const struct code_request *request, struct error *err)
{
    if (request->context && request->setup.language)
        return error_set(err, EINVAL, "give a context or a language, not both");
    if (strlen(request->code) > CODE_SOURCE_MAX)
        return error_set(err, E2BIG, "the code is longer than %zu MiB", CODE_SOURCE_MAX / MIB);
    for (const char *const *item = request->env; item && *item; item++) {
        const char *end = *item;
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        if (*end != '=' || end == *item || isdigit((unsigned char)**item))
            return error_set(err, EINVAL, "a variable's name must be letters, digits and '_'");
    }
    return 0;
}

static int announce(const struct run *run, struct error *err)
{
    json_t *start = json_pack("{s:s, s:s, s:I}", "type", "start", "context", run->context.id,
                              "execution_count", (json_int_t)run->link.count + 1);
    if (emit(run, start, err) < 0)
        return error_code(err);
    if (!*run->loss)
        return 0;
    return emit_text(
        run, PROCESS_STDERR,
        json_sprintf("[the kernel %s and was restarted: variables are lost]\n", run->loss), err);
}

int code_run(struct sandbox *sandbox, const struct code_request *request,
             const struct code_listener *listener, struct error *err)
{
    cleanup(run_done) struct run run = { .listener = listener };
    if (check_request(request, err) < 0 ||
        context_select(sandbox, request->context, &request->setup, &run.context, err) < 0 ||
        prepare(&run, err) < 0 || link_send(&run.link, "run", request->code, request->env, err) < 0)
        return error_code(err);
    int alive = announce(&run, err) < 0 ? error_code(err) : execute(&run, request->timeout_ms, err);
    if (alive < 0) {
        struct error lesser;
        interrupt(&run, &lesser);
        return alive;
    }
    if (!alive)
        revive(&run);
    return run.error ? emit(&run, take_ptr(&run.error), err) : 0;
}
