#include "sandbox/process.h"

#include "base/text.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/port.h"
#include "sandbox/session.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <ctype.h>
#include <signal.h>

#define EXIT_TIMED_OUT 124
#define KILL_GRACE_MS 5000
#define AMOUNT_MAX (UINT64_C(1) << 47)

_Static_assert(PROCESS_CHUNK_MAX >= GUEST_CHUNK_MAX, "a frame is one event");
_Static_assert(TERMINAL_REPLAY_MAX == GUEST_REPLAY_MAX, "callers count the replay");

struct process {
    struct guest_call call;
    struct process_record record;
    bool watching, snapshot; /* which events the caller expects */
};

/* A time or a count of bytes, small enough for callers to add and multiply. */
static uint64_t amount_in(const struct frame *frame, uint32_t tag)
{
    return MIN(field_get_number(frame, tag), AMOUNT_MAX);
}

/* It goes into headers, and back to the guest. */
static bool is_name(const char *id)
{
    size_t len = 0;
    while (id[len] && !iscntrl((unsigned char)id[len]))
        len++;
    return !id[len] && len < GUEST_NAME_SIZE;
}

static int read_record(const struct frame *frame, struct process_record *ret, struct error *err)
{
    const char *id = field_get_text(frame, FIELD_ID), *label = field_get_text(frame, FIELD_LABEL);
    uint64_t code = field_get_number(frame, FIELD_CODE);
    uint64_t signal = field_get_number(frame, FIELD_SIGNAL);
    if (!id || !is_name(id) || code > 255 || signal >= NSIG)
        return guest_nonsense(err);
    text_copy(ret->id, sizeof(ret->id), id);
    text_copy(ret->label, sizeof(ret->label), label ? label : "");
    ret->pid = (int)(field_get_number(frame, FIELD_PID) & INT32_MAX);
    ret->background = field_get_number(frame, FIELD_BACKGROUND);
    ret->terminal = field_get_number(frame, FIELD_COLUMNS);
    ret->written[PROCESS_STDOUT] = amount_in(frame, FIELD_STDOUT_AT);
    ret->written[PROCESS_STDERR] = amount_in(frame, FIELD_STDERR_AT);
    ret->started_ms = (int64_t)amount_in(frame, FIELD_STARTED_MS);
    ret->ended_ms = (int64_t)amount_in(frame, FIELD_ENDED_MS);
    ret->killed = field_get_number(frame, FIELD_KILLED);
    ret->slain = field_get_number(frame, FIELD_SLAIN);
    ret->exit = (struct process_exit){ PROCESS_EXITED, (int)code, (int)signal };
    if (field_get_number(frame, FIELD_TIMED_OUT))
        ret->exit = (struct process_exit){ PROCESS_TIMED_OUT, EXIT_TIMED_OUT };
    else if (field_get_number(frame, FIELD_OUT_OF_MEMORY))
        ret->exit.how = PROCESS_OUT_OF_MEMORY;
    else if (field_get_number(frame, FIELD_DISK_FULL))
        ret->exit.how = PROCESS_DISK_FULL;
    else if (signal)
        ret->exit.how = PROCESS_SIGNALED;
    return 0;
}

/* For a request that is answered with a record. */
static int open_handle(struct sandbox *sandbox, uint32_t type, const struct buf *fields,
                       struct process **ret, struct error *err)
{
    cleanup(process_done) struct process *process = malloc(sizeof(*process));
    if (!process)
        return error_memory(err);
    process->call = GUEST_CALL_NONE;
    process->watching = process->snapshot = false;
    struct frame reply;
    if (guest_request(sandbox, type, fields, &process->call, &reply, err) < 0 ||
        read_record(&reply, &process->record, err) < 0)
        return error_code(err);
    *ret = take_ptr(&process);
    return 0;
}

static void add_names(struct buf *fields, const struct process_spec *spec)
{
    char id[GUEST_NAME_SIZE], label[GUEST_LABEL_SIZE] = "";
    if (spec->terminal.columns && spec->session)
        text_format(id, sizeof(id), SESSION_TERMINAL_ID, spec->session);
    else
        random_id(id);
    field_add_text(fields, FIELD_ID, spec->id ? spec->id : id);
    field_add_text(fields, FIELD_SESSION, spec->session);

    size_t len = 0;
    for (const char *const *arg = spec->argv; *arg && !spec->label; arg++) {
        if (!text_format(label + len, sizeof(label) - len, "%s%s", len ? " " : "", *arg))
            break;
        len += strlen(label + len);
    }
    if (spec->label)
        text_copy(label, sizeof(label), spec->label);
    field_add_text(fields, FIELD_LABEL, label);
}

static void add_size(struct buf *fields, struct terminal_size size)
{
    field_add_number(fields, FIELD_COLUMNS, size.columns);
    field_add_number(fields, FIELD_ROWS, size.rows);
}

int process_start(struct sandbox *sandbox, const struct process_spec *spec, struct process **ret,
                  struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = PROCESS_ARGS_MAX };
    field_add_texts(&fields, FIELD_ARG, spec->argv);
    field_add_texts(&fields, FIELD_ENV, spec->base_env);
    sandbox_add_env(sandbox, &fields);
    field_add_texts(&fields, FIELD_CALL_ENV, spec->env);
    if (buf_check(&fields, err) < 0)
        return error_set(err, E2BIG, "the arguments and environment are %s", err->message);
    if (spec->input_len > PROCESS_INPUT_MAX)
        return error_set(err, E2BIG, "the input is longer than the limit of %zu bytes",
                         PROCESS_INPUT_MAX);
    if (spec->memo && strlen(spec->memo) > PROCESS_MEMO_MAX)
        return error_set(err, E2BIG, "the command's description is over %zu bytes",
                         PROCESS_MEMO_MAX);
    fields.limit = GUEST_REQUEST_MAX;
    add_names(&fields, spec);
    add_size(&fields, spec->terminal);
    field_add_text(&fields, FIELD_PATH, sandbox_workdir(sandbox));
    field_add_text(&fields, FIELD_CALL_PATH, spec->cwd);
    field_add_text(&fields, FIELD_USER, spec->user ? spec->user : sandbox_user(sandbox));
    field_add_number(&fields, FIELD_TIMEOUT_MS, spec->timeout_ms);
    field_add_number(&fields, FIELD_KEEP_STDIN, spec->keep_stdin);
    field_add_number(&fields, FIELD_KILL_ON_CLOSE, spec->kill_on_close);
    field_add_number(&fields, FIELD_BACKGROUND, spec->background);
    field_add_number(&fields, FIELD_DISPENSABLE, spec->dispensable);
    field_add_number(&fields, FIELD_LOGIN, spec->login);
    field_add_number(&fields, FIELD_REJOINABLE, spec->rejoinable);
    field_add_number(&fields, FIELD_SERIES, spec->series);
    field_add_text(&fields, FIELD_MEMO, spec->memo);
    if (spec->input_len > 0)
        field_add(&fields, FIELD_INPUT, spec->input, spec->input_len);
    if (!sandbox_is_awake(sandbox) && sandbox_ping(sandbox, err) < 0) /* which brings its mounts */
        return error_code(err);
    field_add_number(&fields, FIELD_MAY_STALL, sandbox->mounted);
    if (open_handle(sandbox, GUEST_START, &fields, ret, err) < 0)
        return error_code(err);
    (*ret)->watching = spec->terminal.columns;
    return 0;
}

static struct buf fields_for(const char *id)
{
    struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_ID, id);
    return fields;
}

int process_watch(struct sandbox *sandbox, const char *id, const struct process_watch *watch,
                  struct process **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    field_add_number(&fields, FIELD_STDOUT_AT, watch->from[PROCESS_STDOUT]);
    field_add_number(&fields, FIELD_STDERR_AT, watch->from[PROCESS_STDERR]);
    field_add_number(&fields, FIELD_FOLLOW, watch->follow);
    field_add_number(&fields, FIELD_QUIET, watch->quiet);
    field_add_number(&fields, FIELD_PACED, watch->paced);
    if (open_handle(sandbox, GUEST_WATCH, &fields, ret, err) < 0)
        return error_code(err);
    (*ret)->watching = true;
    (*ret)->snapshot = !watch->follow && !watch->quiet;
    return 0;
}

int process_rejoin(struct sandbox *sandbox, const char *id, struct process **ret, struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    if (open_handle(sandbox, GUEST_REJOIN, &fields, ret, err) < 0)
        return error_code(err);
    (*ret)->watching = true;
    return 0;
}

const struct process_record *process_record(const struct process *process)
{
    return &process->record;
}

int process_fd(const struct process *process)
{
    return process->call.channel.fd;
}

/* A terminal that has just ended refuses input. Its exit is still to be read, so that is no error.
 */
static int tell_terminal(struct process *process, uint32_t type, const void *data, size_t len,
                         struct error *err)
{
    int r =
        channel_send(&process->call.channel, type, data, len, clock_ms() + GUEST_ANSWER_MS, err);
    return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

int process_type(struct process *process, const void *data, size_t len, struct error *err)
{
    for (size_t at = 0; at < len; at += GUEST_CHUNK_MAX)
        if (tell_terminal(process, GUEST_DATA, (const char *)data + at,
                          MIN(len - at, GUEST_CHUNK_MAX), err) < 0)
            return error_code(err);
    return 0;
}

int process_resize(struct process *process, struct terminal_size size, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = KIB };
    add_size(&fields, size);
    if (buf_check(&fields, err) < 0)
        return error_code(err);
    return tell_terminal(process, GUEST_RESIZE, fields.data, fields.len, err);
}

int process_next(struct process *process, int64_t deadline, struct process_event *ret,
                 struct error *err)
{
    struct frame frame;
    if (guest_receive(&process->call, deadline, &frame, err) < 0)
        return error_code(err);
    switch (frame.type) {
    case GUEST_STDOUT:
    case GUEST_STDERR:
        *ret = (struct process_event){ frame.type == GUEST_STDOUT ? PROCESS_STDOUT : PROCESS_STDERR,
                                       frame.data, frame.len };
        return frame.len > PROCESS_CHUNK_MAX ? guest_nonsense(err) : 0;
    case GUEST_GAP:
        *ret = (struct process_event){ .kind = PROCESS_DROPPED };
        ret->dropped[PROCESS_STDOUT] = amount_in(&frame, FIELD_STDOUT_AT);
        ret->dropped[PROCESS_STDERR] = amount_in(&frame, FIELD_STDERR_AT);
        return process->watching ? 0 : guest_nonsense(err);
    case GUEST_END:
        *ret = (struct process_event){ .kind = PROCESS_CAUGHT_UP };
        return process->snapshot ? 0 : guest_nonsense(err);
    case GUEST_EXIT:
        if (read_record(&frame, &process->record, err) < 0)
            return error_code(err);
        *ret = (struct process_event){ .kind = PROCESS_EXIT, .exit = process->record.exit };
        return 0;
    default:
        return guest_nonsense(err);
    }
}

void process_done(struct process **process)
{
    if (*process)
        guest_call_done(&(*process)->call);
    mem_done(process);
}

static void collect(struct buf *into, const struct process_event *event)
{
    if (!into)
        return;
    size_t fits = MIN(event->len, into->limit - into->len);
    buf_add(into, event->data, fits);
    buf_add(into, event->data + fits, event->len - fits); /* fails the buffer if there is any */
}

int process_run(struct sandbox *sandbox, const struct process_spec *spec, struct buf *out,
                struct buf *errors, struct process_exit *ret, struct error *err)
{
    cleanup(process_done) struct process *process = NULL;
    if (process_start(sandbox, spec, &process, err) < 0)
        return error_code(err);
    /* The guest enforces the timeout. This is for a guest that does not. */
    int64_t deadline =
        spec->timeout_ms ? clock_ms() + (int64_t)spec->timeout_ms + GUEST_ANSWER_MS : NEVER;
    for (;;) {
        struct process_event event = { 0 };
        if (process_next(process, deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_EXIT) {
            *ret = event.exit;
            return 0;
        }
        collect(event.kind == PROCESS_STDOUT ? out : errors, &event);
    }
}

static int list(struct sandbox *sandbox, const struct buf *fields, process_visitor *each,
                void *context, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    if (guest_request(sandbox, GUEST_LIST, fields, &call, &reply, err) < 0)
        return error_code(err);
    fields_foreach(field, &reply, FIELD_PROCESS) {
        struct frame nested = field_nested(&field);
        struct process_record record;
        if (read_record(&nested, &record, err) < 0 || each(&record, context, err) < 0)
            return error_code(err);
    }
    return 0;
}

int process_list(struct sandbox *sandbox, const char *id, process_visitor *each, void *context,
                 struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    return list(sandbox, &fields, each, context, err);
}

int process_list_rejoinable(struct sandbox *sandbox, int pid, process_visitor *each, void *context,
                            struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = KIB };
    field_add_number(&fields, FIELD_REJOINABLE, true);
    field_add_number(&fields, FIELD_PID, (uint64_t)pid);
    return list(sandbox, &fields, each, context, err);
}

int process_memo(struct sandbox *sandbox, const char *id, struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    if (guest_request(sandbox, GUEST_MEMO, &fields, &call, &reply, err) < 0)
        return error_code(err);
    fields_foreach(field, &reply, FIELD_MEMO)
        buf_add(out, field.data, field.len);
    return buf_check(out, err);
}

int process_set_size(struct sandbox *sandbox, const char *id, struct terminal_size size,
                     struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    add_size(&fields, size);
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    return guest_request(sandbox, GUEST_RESIZE, &fields, &call, &reply, err);
}

int process_signal(struct sandbox *sandbox, const char *id, int signal, struct process_record *ret,
                   struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    field_add_number(&fields, FIELD_SIGNAL, (uint64_t)signal);
    cleanup(process_done) struct process *process = NULL;
    if (open_handle(sandbox, GUEST_SIGNAL, &fields, &process, err) < 0)
        return error_code(err);
    *ret = process->record;
    return 0;
}

static int await_killed(struct process *process, enum process_event_kind last, struct error *err)
{
    struct process_event event = { 0 };
    int r = process_next(process, clock_ms() + GUEST_ANSWER_MS, &event, err);
    if (r == -ETIMEDOUT)
        return error_set(err, EBUSY, "the process was killed, but has not ended after %d s",
                         GUEST_ANSWER_MS / 1000);
    return r < 0 || event.kind == last ? r : guest_nonsense(err);
}

int process_kill(struct sandbox *sandbox, const char *id, struct process_record *ret,
                 struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    field_add_number(&fields, FIELD_TIMEOUT_MS, KILL_GRACE_MS);
    cleanup(process_done) struct process *process = NULL;
    if (open_handle(sandbox, GUEST_KILL, &fields, &process, err) < 0 ||
        await_killed(process, PROCESS_EXIT, err) < 0)
        return error_code(err);
    *ret = process->record;
    return 0;
}

int process_slay(struct sandbox *sandbox, const char *id, struct error *err)
{
    cleanup(buf_done) struct buf fields = fields_for(id);
    cleanup(process_done) struct process *process = NULL;
    if (open_handle(sandbox, GUEST_SLAY, &fields, &process, err) < 0)
        return error_code(err);
    process->snapshot = true;
    return await_killed(process, PROCESS_CAUGHT_UP, err);
}

int sandbox_port_ready(struct sandbox *sandbox, uint16_t port, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REQUEST_MAX };
    field_add_text(&fields, FIELD_USER, sandbox_user(sandbox));
    field_add_number(&fields, FIELD_PORT, port);
    field_add_text(&fields, FIELD_PATH, path);
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    if (guest_request(sandbox, GUEST_PROBE, &fields, &call, &reply, err) < 0)
        return error_code(err);
    uint64_t code = field_get_number(&reply, FIELD_CODE);
    return path ? code >= 200 && code < 400 : code != 0;
}
