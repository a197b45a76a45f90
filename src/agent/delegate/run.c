#include "agent/delegate/run.h"

#include "base/text.h"
#include "sandbox/files.h"
#include "sandbox/process.h"

#define OUTPUT_MAX GIB
#define LINE_MAX_BYTES (16 * MIB)
#define READ_MAX MIB
#define STDERR_TAIL_MAX (4 * KIB)
#define STDERR_QUOTED_MAX 600 /* in the error's own sentence */
#define STDERR_EVENTS_MAX 256
#define LOOK_SOONEST_MS 10
#define LOOK_LATEST_MS 250
#define NAME_SIZE 96

/* The only shell text there is. All that varies comes as arguments. */
static const char redirect[] =
    "mkdir -p \"${1%/*}\" && exec >\"$1\" 2>\"$2\" && shift 2 && exec \"$@\"";

struct run {
    struct turn *turn;
    struct sandbox *sandbox;
    struct run_order *order;
    char id[NAME_SIZE], out_path[NAME_SIZE], err_path[NAME_SIZE];

    struct reading reading;
    struct buf line; /* the start of one */
    uint64_t out_read, err_read;
    struct buf err_tail;
    int64_t told;       /* events still to come that are in the trace already */
    int64_t err_events; /* that are in the trace */
    bool exited;
    struct process_exit exit;
};

static void run_done(struct run *run)
{
    reading_done(&run->reading);
    buf_done(&run->line);
    buf_done(&run->err_tail);
}

/* ---- What an earlier server told. */

static int recall_event(const struct run_entry *entry, void *context, struct error *err)
{
    struct run *run = context;
    cleanup(json_done) json_t *data = NULL;
    if (json_parse(entry->data, strlen(entry->data), &data, err) < 0)
        return error_code(err);
    if (json_int(data, "turn") != turn_number(run->turn) || !json_object_get(data, "program"))
        return 0;
    if (streq(entry->type, "stderr")) {
        const json_t *text = json_object_get(data, "text");
        buf_add_tail(&run->err_tail, json_text(data, "text"), json_string_length(text),
                     STDERR_TAIL_MAX);
        run->err_read = (uint64_t)json_int(data, "through");
        run->err_events++;
        return 0;
    }
    run->told++;
    if (streq(entry->type, "program_error")) { /* in case its output can no longer be read */
        run->reading.failed = true;
        error_format(&run->reading.trouble, EREMOTEIO, "%s", json_text(data, "why"));
        run->told--;
    }
    return 0;
}

static int recall(struct run *run, struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { 0 };
    if (trace_open(turn_agent(run->turn), &reader, err) < 0)
        return error_code(err);
    for (int64_t before = -1; reader.after != before;) {
        before = reader.after;
        if (trace_read(&reader, recall_event, run, err) < 0)
            return error_code(err);
    }
    return 0;
}

/* ---- Reading. */

static int report(struct run *run, const char *type, json_t *data, struct error *err)
{
    cleanup(json_done) json_t *owned = data;
    if (json_object_set_new(owned, "program", json_string(run->order->program->name)) < 0)
        return error_memory(err);
    return turn_report(run->turn, type, streq(type, "text") ? "model" : "linux", take_ptr(&owned),
                       err);
}

/* Programs print other things too, so what is not JSON is passed over. */
static int take_line(struct run *run, struct error *err)
{
    struct reading *reading = &run->reading;
    cleanup(json_done) json_t *line = NULL;
    cleanup(buf_done) struct buf text = { .limit = 3 * LINE_MAX_BYTES };
    struct error ignored;
    utf8_add_lossy(&text, buf_str(&run->line), run->line.len);
    buf_clear(&run->line);
    if (json_parse(buf_str(&text), text.len, &line, &ignored) == 0)
        reading->program->read(reading, line);
    if (reading->out_of_memory || text.error)
        return error_memory(err);

    for (size_t i = 0; i < json_array_size(reading->events); i++) {
        const json_t *event = json_array_get(reading->events, i);
        if (run->told > 0)
            run->told--;
        else if (report(run, json_string_value(json_array_get(event, 0)),
                        json_incref(json_array_get(event, 1)), err) < 0)
            return error_code(err);
    }
    json_array_clear(reading->events);
    return 0;
}

static int take_output(struct run *run, const char *data, size_t len, struct error *err)
{
    for (const char *end = data + len; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        const char *next = newline ? newline + 1 : end;
        buf_add(&run->line, data, (size_t)(next - data));
        if (buf_check(&run->line, err) < 0)
            return error_wrap(err, "a line of its output");
        if (newline && take_line(run, err) < 0)
            return error_code(err);
        data = next;
    }
    return 0;
}

/* A file that is not there is empty. */
static int read_part(const struct run *run, const char *path, struct file_range *range,
                     struct buf *out, struct error *err)
{
    const struct behalf who = { run->sandbox };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    int r = files_download(&who, path, range, &transfer, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const char *piece;
    ssize_t len;
    while ((len = transfer_read(transfer, &piece, err)) > 0)
        buf_add(out, piece, (size_t)len);
    return len < 0 ? error_code(err) : buf_check(out, err);
}

/* It goes to the trace so that the tail outlasts both the sandbox and the server. */
static int read_stderr(struct run *run, struct error *err)
{
    cleanup(buf_done) struct buf part = { .limit = STDERR_TAIL_MAX };
    struct file_range range = { .length = STDERR_TAIL_MAX, .from_end = true };
    if (read_part(run, run->err_path, &range, &part, err) < 0)
        return error_code(err);
    if (range.total <= run->err_read)
        return 0;
    buf_drop(&part, part.len - MIN(part.len, range.total - run->err_read));
    run->err_read = range.total;
    buf_add_tail(&run->err_tail, buf_str(&part), part.len, STDERR_TAIL_MAX);
    if (run->err_events++ >= STDERR_EVENTS_MAX)
        return 0;
    return report(run, "stderr",
                  json_pack("{s:o, s:I}", "text", json_lossy(buf_str(&part), part.len), "through",
                            (json_int_t)range.total),
                  err);
}

/* Whatever it wrote to stderr before an event is in the trace before that event. */
static int read_news(struct run *run, struct error *err)
{
    for (;;) {
        cleanup(buf_done) struct buf part = { .limit = READ_MAX };
        struct file_range range = { run->out_read, READ_MAX };
        if (read_part(run, run->out_path, &range, &part, err) < 0 || read_stderr(run, err) < 0)
            return error_code(err);
        if (range.total > OUTPUT_MAX)
            return error_set(err, EFBIG, "its output is over %zu bytes", OUTPUT_MAX);
        run->out_read += part.len;
        if (take_output(run, buf_str(&part), part.len, err) < 0)
            return error_code(err);
        if (part.len < READ_MAX)
            return 0;
        if (turn_wait(run->turn, -1, clock_ms(), err) == -ECANCELED)
            return -ECANCELED;
    }
}

/* ---- The process. */

static int start(const struct run *run, struct error *err)
{
    const struct run_order *order = run->order;
    cleanup(launch_done) struct launch launch = {
        .dialect = order->provider.dialect,
        .is_openai = provider_is_openai(&order->provider),
        .url = order->provider.service->url,
        .model = order->provider.model,
        .conversation = *order->conversation ? order->conversation : NULL,
        .argv = json_array(),
        .env = json_array(),
        .config.limit = 16 * KIB,
    };
    launch_add(&launch, "/bin/sh", "-c", redirect, "sh", run->out_path, run->err_path);
    order->program->prepare(&launch);
    cleanup(mem_done) const char **argv = json_texts(launch.argv);
    cleanup(mem_done) const char **env = json_texts(launch.env);
    if (launch.out_of_memory || launch.config.error || !argv || !env)
        return error_memory(err);
    if (launch.config_path && sandbox_write_file(run->sandbox, launch.config_path,
                                                 launch.config.data, launch.config.len, 0, err) < 0)
        return error_code(err);

    const struct process_spec spec = {
        .argv = argv,
        .env = env,
        .cwd = SANDBOX_WORKSPACE,
        .id = run->id,
        .label = order->program->title,
        .input = order->task,
        .input_len = strlen(order->task),
        .background = true,
    };
    cleanup(process_done) struct process *process = NULL;
    return process_start(run->sandbox, &spec, &process, err);
}

/* A sandbox that dies forgets its processes, but not their files. */
static int was_started(const struct run *run, struct error *err)
{
    const struct behalf who = { run->sandbox };
    cleanup(transfer_done) struct transfer *transfer = NULL;
    struct file_range range = { .length = 1 };
    int r = files_download(&who, run->out_path, &range, &transfer, err);
    return r == -ENOENT ? run->told > 0 || run->err_events > 0 : r < 0 ? r : 1;
}

static int attach(const struct run *run, struct process **ret, struct error *err)
{
    static const struct process_watch for_exit = { .follow = true, .quiet = true };
    if (run->order->again) {
        int r = process_watch(run->sandbox, run->id, &for_exit, ret, err);
        if (r != -ESRCH)
            return r;
        if (turn_lost_files(run->turn)) /* and with them any sign that it had started */
            return error_set(err, ECONNRESET, "the node that ran it was lost");
        if ((r = was_started(run, err)) != 0)
            return r < 0 ? r : error_set(err, ECONNRESET, "the sandbox died");
    }
    if (turn_wait(run->turn, -1, clock_ms(), err) == -ECANCELED)
        return -ECANCELED;
    if (start(run, err) < 0)
        return error_wrap(err, "start it");
    return process_watch(run->sandbox, run->id, &for_exit, ret, err);
}

static int follow(struct run *run, struct error *err)
{
    cleanup(process_done) struct process *process = NULL;
    if (!run->sandbox)
        return error_set(err, EIDRM, "the sandbox was deleted");
    if (attach(run, &process, err) < 0)
        return error_code(err);
    for (int64_t pause_ms = LOOK_SOONEST_MS;;) {
        struct process_event event = { 0 };
        int r = process_next(process, clock_ms(), &event, err);
        if (r == 0 && event.kind == PROCESS_EXIT) {
            run->exited = true;
            run->exit = event.exit;
            return 0;
        }
        if (r == -ETIMEDOUT)
            r = turn_wait(run->turn, process_fd(process), clock_ms() + pause_ms, err);
        if (r == 0)
            continue;
        uint64_t before = run->out_read;
        if (r != -ETIMEDOUT || read_news(run, err) < 0)
            return error_code(err);
        pause_ms = run->out_read > before ? LOOK_SOONEST_MS : MIN(2 * pause_ms, LOOK_LATEST_MS);
    }
}

/* What it left in the background could go on changing the files. */
static int slay(maybe_unused struct turn *turn, void *context, struct error *err)
{
    const struct run *run = context;
    int r = process_slay(run->sandbox, run->id, err);
    return r == -ESRCH ? 0 : r;
}

/* A sandbox that died needs room again, for its last output to be read. */
static int finish(struct run *run, struct error *err)
{
    if (turn_await_room(run->turn, slay, run, err) < 0 || read_news(run, err) < 0)
        return error_code(err);
    return run->line.len && !run->line.error ? take_line(run, err) : 0;
}

/* ---- The verdict. */

static void tell_exit(struct process_exit exit, struct buf *out)
{
    if (exit.how == PROCESS_OUT_OF_MEMORY)
        buf_adds(out, "it ran out of memory");
    else if (exit.how == PROCESS_DISK_FULL)
        buf_adds(out, "the sandbox's disk is full");
    else if (exit.signal)
        buf_addf(out, "it was killed by signal %d", exit.signal);
    else if (exit.code == EXIT_NOT_FOUND)
        buf_addf(out, "it exited with %d: does the image have it?", exit.code);
    else
        buf_addf(out, "it exited with %d", exit.code);
}

/* Leaves `out` empty if nothing went wrong. `fault` is what kept us from seeing it through. */
static void tell_failure(const struct run *run, const struct error *fault, struct buf *out)
{
    const struct reading *reading = &run->reading;
    bool complained = reading->failed || (!reading->finished && reading->trouble.code);
    bool clean_exit = run->exited && run->exit.how == PROCESS_EXITED && run->exit.code == 0;
    if (clean_exit && !fault && !complained && reading->finished && *reading->conversation)
        return;

    buf_addf(out, "%s failed: ", run->order->program->name);
    if (complained)
        buf_addf(out, "%s%s", reading->trouble.message, fault || !clean_exit ? "; " : "");
    if (fault)
        buf_addf(out, "%s%s", run->exited ? "" : "there is no exit status: ", fault->message);
    else if (!clean_exit)
        tell_exit(run->exit, out);
    else if (!complained)
        buf_addf(out, "it exited without %s",
                 reading->finished ? "naming its conversation" : "saying that it had finished");

    size_t len = run->err_tail.len;
    while (len > 0 && run->err_tail.data[len - 1] == '\n')
        len--;
    size_t quoted = MIN(len, STDERR_QUOTED_MAX);
    if (quoted > 0)
        buf_addf(out, "\n%.*s", (int)quoted, run->err_tail.data + len - quoted);
}

static json_t *verdict(const struct run *run, const struct error *fault)
{
    cleanup(buf_done) struct buf why = { .limit = 4 * ERROR_MESSAGE_MAX };
    tell_failure(run, fault, &why);
    if (why.error)
        return NULL;
    return json_pack("{s:s, s:o, s:o, s:o}", "text",
                     run->reading.text ? json_string_value(run->reading.text) : "", "exit_code",
                     run->exited ? json_integer(run->exit.code) : json_null(), "stderr",
                     json_lossy(buf_str(&run->err_tail), run->err_tail.len), "error",
                     why.len ? json_lossy(why.data, why.len) : json_null());
}

int run_program(struct turn *turn, struct sandbox *sandbox, struct run_order *order, json_t **ret,
                struct error *err)
{
    cleanup(run_done) struct run run = {
        .turn = turn,
        .sandbox = sandbox,
        .order = order,
        .reading = { order->program, json_array(), json_object() },
        .line.limit = LINE_MAX_BYTES,
        .err_tail.limit = STDERR_TAIL_MAX,
    };
    text_format(run.id, sizeof(run.id), "%s-%lld", agent_id(turn_agent(turn)),
                (long long)turn_number(turn));
    text_format(run.out_path, sizeof(run.out_path), DELEGATE_DIR "/%s.stdout", run.id);
    text_format(run.err_path, sizeof(run.err_path), DELEGATE_DIR "/%s.stderr", run.id);
    text_copy(run.reading.conversation, CONVERSATION_ID_SIZE, order->conversation);
    if (order->again && recall(&run, err) < 0)
        return error_code(err);

    struct error late;
    int r = follow(&run, err);
    if (r < 0)
        turn_excuses(turn, err);
    if (sandbox && !turn_is_suspended(turn) && finish(&run, r < 0 ? &late : err) < 0 && r == 0)
        r = error_code(err);
    text_copy(order->conversation, CONVERSATION_ID_SIZE, run.reading.conversation);
    if (r == -ECANCELED || turn_is_suspended(turn) || (r < 0 && turn_excuses(turn, err)))
        return r == -ECANCELED ? r : error_set(err, ECANCELED, "the turn is suspended");
    *ret = verdict(&run, r < 0 ? err : NULL);
    return *ret ? 0 : error_memory(err);
}
