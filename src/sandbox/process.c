#include "sandbox/process.h"

#include "sandbox/internal.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>

#define EXIT_TIMED_OUT 124

_Static_assert(PROCESS_CHUNK_MAX >= GUEST_CHUNK_MAX, "a frame is one event");

struct process {
    struct guest_call call;
    char id[ID_SIZE];
};

int process_start(struct sandbox *sandbox, const struct process_spec *spec, struct process **ret,
                  struct error *err)
{
    cleanup(process_done) struct process *process = malloc(sizeof(*process));
    if (!process)
        return error_memory(err);
    process->call = GUEST_CALL_NONE;
    random_id(process->id);

    cleanup(buf_done) struct buf fields = { .limit = PROCESS_ARGS_MAX };
    field_add_texts(&fields, FIELD_ARG, spec->argv);
    sandbox_add_env(sandbox, &fields);
    field_add_texts(&fields, FIELD_ENV, spec->env);
    if (buf_check(&fields, err) < 0)
        return error_set(err, E2BIG, "the arguments and environment are %s", err->message);
    if (spec->input_len > PROCESS_INPUT_MAX)
        return error_set(err, E2BIG, "the input is longer than the limit of %zu bytes",
                         PROCESS_INPUT_MAX);
    fields.limit = GUEST_REQUEST_MAX;
    field_add_text(&fields, FIELD_ID, process->id);
    field_add_text(&fields, FIELD_PATH, spec->cwd ? spec->cwd : sandbox_workdir(sandbox));
    field_add_text(&fields, FIELD_USER, spec->user ? spec->user : sandbox_user(sandbox));
    field_add_number(&fields, FIELD_TIMEOUT_MS, spec->timeout_ms);
    field_add_number(&fields, FIELD_KEEP_STDIN, spec->keep_stdin);
    field_add_number(&fields, FIELD_KILL_ON_CLOSE, spec->kill_on_close);
    if (spec->input_len > 0)
        field_add(&fields, FIELD_INPUT, spec->input, spec->input_len);

    struct frame reply;
    if (guest_request(sandbox, GUEST_START, &fields, &process->call, &reply, err) < 0)
        return error_code(err);
    *ret = take_ptr(&process);
    return 0;
}

const char *process_id(const struct process *process)
{
    return process->id;
}

int process_fd(const struct process *process)
{
    return process->call.channel.fd;
}

static int read_exit(const struct frame *frame, struct process_exit *ret, struct error *err)
{
    uint64_t code = field_get_number(frame, FIELD_CODE),
             signal = field_get_number(frame, FIELD_SIGNAL);
    if (code > 255 || signal >= NSIG)
        return guest_nonsense(err);
    *ret = (struct process_exit){ PROCESS_EXITED, (int)code, (int)signal };
    if (field_get_number(frame, FIELD_TIMED_OUT))
        *ret = (struct process_exit){ PROCESS_TIMED_OUT, EXIT_TIMED_OUT };
    else if (field_get_number(frame, FIELD_OUT_OF_MEMORY))
        ret->how = PROCESS_OUT_OF_MEMORY;
    else if (signal)
        ret->how = PROCESS_SIGNALED;
    return 0;
}

int process_next(struct process *process, int64_t deadline, struct process_event *ret,
                 struct error *err)
{
    struct frame frame;
    if (guest_receive(&process->call, deadline, &frame, err) < 0)
        return error_code(err);
    if (frame.type == GUEST_EXIT) {
        *ret = (struct process_event){ .kind = PROCESS_EXIT };
        return read_exit(&frame, &ret->exit, err);
    }
    if ((frame.type != GUEST_STDOUT && frame.type != GUEST_STDERR) || frame.len > PROCESS_CHUNK_MAX)
        return guest_nonsense(err);
    *ret = (struct process_event){
        .kind = frame.type == GUEST_STDOUT ? PROCESS_STDOUT : PROCESS_STDERR,
        .data = frame.data,
        .len = frame.len,
    };
    return 0;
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
        struct process_event event;
        if (process_next(process, deadline, &event, err) < 0)
            return error_code(err);
        if (event.kind == PROCESS_EXIT) {
            *ret = event.exit;
            return 0;
        }
        collect(event.kind == PROCESS_STDOUT ? out : errors, &event);
    }
}
