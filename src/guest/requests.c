#include "guest/requests.h"

#include "base/text.h"
#include "guest/record.h"
#include "guest/sockets.h"
#include "guest/worker.h"
#include "wire/fields.h"

#include <signal.h>

#define GRACE_MAX_MS 60000

static void add_busy(struct buf *fields)
{
    bool busy = kill(-1, 0) == 0 || errno != ESRCH;
    field_add_number(fields, FIELD_BUSY, busy);
    field_add_number(fields, FIELD_DISPENSABLE, busy && processes_are_dispensable());
}

static int handle_ping(struct client *client, maybe_unused const struct frame *request,
                       maybe_unused struct error *err)
{
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_VERSION, GUEST_VERSION);
    add_busy(&fields);
    client_answer(client, GUEST_OK, &fields);
    return 0;
}

static int handle_census(struct client *client, maybe_unused const struct frame *request,
                         maybe_unused struct error *err)
{
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    cleanup(buf_done) struct buf names = { .limit = GUEST_LABEL_SIZE };
    trees_name(&names);
    add_busy(&fields);
    field_add_text(&fields, FIELD_LABEL, names.data);
    client_answer(client, GUEST_OK, &fields);
    return 0;
}

static struct buf record_of(const struct process *process)
{
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    record_write(process, &fields);
    return fields;
}

static void attach(struct client *client, struct process *process, enum watching watching)
{
    client_attach(client, process);
    client->watching = watching;
    struct buf record = record_of(process);
    client_send(client, GUEST_OK, &record);
}

static int handle_start(struct client *client, const struct frame *request, struct error *err)
{
    /* A session's terminal is joined if it is there. */
    bool shared =
        field_get_number(request, FIELD_COLUMNS) && field_get_text(request, FIELD_SESSION);
    struct process *process = shared ? process_find(field_get_text(request, FIELD_ID)) : NULL;
    if (process && process->terminal && !process->foreground) {
        uint64_t end = process->streams[STREAM_OUT].ring.end;
        client->cursor[STREAM_OUT] = end - MIN(end, GUEST_REPLAY_MAX);
        if (process_resize(process, request, err) < 0)
            return error_code(err);
    } else if (process_start(request, &process, err) < 0) {
        return error_code(err);
    }

    if (process->background) {
        struct buf record = record_of(process);
        client_answer(client, GUEST_OK, &record);
        return 0;
    }
    attach(client, process, WATCH_PACING);
    client->feeds = process->terminal;
    client->kill_on_close = field_get_number(request, FIELD_KILL_ON_CLOSE);
    return 0;
}

static int find(const struct frame *request, struct process **ret, struct error *err)
{
    *ret = process_find(field_get_text(request, FIELD_ID));
    return *ret ? 0 : error_set(err, ESRCH, "there is no such process");
}

static bool is_asked_for(const struct process *process, const struct frame *request)
{
    uint64_t pid = field_get_number(request, FIELD_PID);
    if (!field_get_number(request, FIELD_REJOINABLE))
        return process_is_listed(process);
    return process->rejoinable && (pid == 0 || pid == (uint64_t)process->pid);
}

static int handle_list(struct client *client, const struct frame *request, struct error *err)
{
    struct process *only = NULL;
    if (field_get_text(request, FIELD_ID) && find(request, &only, err) < 0)
        return error_code(err);
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    for (const struct process *process = processes; process; process = process->next) {
        if (only ? process != only : !is_asked_for(process, request))
            continue;
        cleanup(buf_done) struct buf record = record_of(process);
        field_add_nested(&fields, FIELD_PROCESS, &record);
    }
    client_answer(client, GUEST_OK, &fields);
    return 0;
}

static int handle_watch(struct client *client, const struct frame *request, struct error *err)
{
    static const uint32_t tags[STREAMS] = { FIELD_STDOUT_AT, FIELD_STDERR_AT };
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    for (int i = 0; i < STREAMS; i++) {
        client->until[i] = process->streams[i].ring.end;
        client->cursor[i] = field_get_number(request, tags[i]);
        if (client->cursor[i] > client->until[i])
            return error_set(err, EINVAL, "the offset is past the end of the output");
    }
    attach(client, process,
           field_get_number(request, FIELD_QUIET)    ? WATCH_EXIT
           : field_get_number(request, FIELD_PACED)  ? WATCH_PACING
           : field_get_number(request, FIELD_FOLLOW) ? WATCH_FOLLOWING
                                                     : WATCH_SO_FAR);
    return 0;
}

static int handle_rejoin(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    for (int i = 0; i < STREAMS; i++)
        client->cursor[i] = process->streams[i].sent;
    attach(client, process, WATCH_PACING);
    return 0;
}

static int handle_memo(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_text(&fields, FIELD_MEMO, process->memo);
    client_answer(client, GUEST_OK, &fields);
    return 0;
}

static int handle_signal(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    if (process->reaped)
        return error_set(err, ECHILD, "the process has exited");
    if (kill(-process->pid, (int)field_get_number(request, FIELD_SIGNAL)) < 0)
        return error_sys(err, "send the signal");
    struct buf record = record_of(process);
    client_answer(client, GUEST_OK, &record);
    return 0;
}

static int handle_kill(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    process->killed |= !process->ended_ms;
    process_end(process, (int)MIN(field_get_number(request, FIELD_TIMEOUT_MS), GRACE_MAX_MS));
    attach(client, process, request->type == GUEST_SLAY ? WATCH_DEATH : WATCH_EXIT);
    return 0;
}

static int check_input(const struct process *process, struct error *err)
{
    if (process->input_fd < 0 || process->input_ends || process_finished(process))
        return error_set(err, EPIPE, "the process's input is closed");
    return 0;
}

static int handle_feed(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0 || check_input(process, err) < 0)
        return error_code(err);
    attach(client, process, WATCH_NOTHING);
    client->feeds = true;
    client->ends_input = !field_get_number(request, FIELD_KEEP_STDIN);
    return 0;
}

static int answer_ok(struct client *client, int result)
{
    if (result == 0)
        client_answer(client, GUEST_OK, NULL);
    return result;
}

static int handle_resize(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (find(request, &process, err) < 0)
        return error_code(err);
    if (!process->terminal)
        return error_set(err, ENOTTY, "the process has no terminal");
    return answer_ok(client, process_resize(process, request, err));
}

static int handle_clock(struct client *client, const struct frame *request,
                        maybe_unused struct error *err)
{
    processes_stop_clock(request->type == GUEST_STOP_CLOCK);
    return answer_ok(client, 0);
}

static int handle_session_create(struct client *client, const struct frame *request,
                                 struct error *err)
{
    return answer_ok(client, session_create(request, err));
}

static int handle_session_delete(struct client *client, const struct frame *request,
                                 struct error *err)
{
    struct process *terminal = process_find(field_get_text(request, FIELD_ID));
    if (terminal && terminal->terminal)
        process_hang_up(terminal);
    return answer_ok(client, session_delete(field_get_text(request, FIELD_SESSION), err));
}

static int handle_remember(struct client *client, maybe_unused const struct frame *request,
                           struct error *err)
{
    cleanup(buf_done) struct buf fields = { .limit = GUEST_REPLY_MAX };
    memento_write(&fields);
    if (buf_check(&fields, err) < 0)
        return error_wrap(err, "the sessions");
    client_answer(client, GUEST_OK, &fields);
    return 0;
}

static int handle_recall(struct client *client, const struct frame *request, struct error *err)
{
    return answer_ok(client, memento_read(request, err));
}

static const struct {
    uint32_t type;
    int (*handle)(struct client *, const struct frame *, struct error *);
} handlers[] = {
    { GUEST_PING, handle_ping },
    { GUEST_START, handle_start },
    { GUEST_FEED, handle_feed },
    { GUEST_LIST, handle_list },
    { GUEST_WATCH, handle_watch },
    { GUEST_SIGNAL, handle_signal },
    { GUEST_KILL, handle_kill },
    { GUEST_SLAY, handle_kill },
    { GUEST_REJOIN, handle_rejoin },
    { GUEST_MEMO, handle_memo },
    { GUEST_RESIZE, handle_resize },
    { GUEST_SESSION_CREATE, handle_session_create },
    { GUEST_SESSION_DELETE, handle_session_delete },
    { GUEST_REMEMBER, handle_remember },
    { GUEST_RECALL, handle_recall },
    { GUEST_CENSUS, handle_census },
    { GUEST_STOP_CLOCK, handle_clock },
    { GUEST_START_CLOCK, handle_clock },
    { GUEST_WIRES, sockets_give_wires },
    { GUEST_SOCKET, sockets_give_new },
    { GUEST_SOCKET6, sockets_give_new },
};

int request_handle(struct client *client, const struct frame *request, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(handlers); i++)
        if (handlers[i].type == request->type)
            return handlers[i].handle(client, request, err);
    if (worker_start(&client->channel, request, err) < 0)
        return error_code(err);
    client_close(client);
    return 0;
}

int input_handle(struct client *client, const struct frame *frame, struct error *err)
{
    struct process *process = client->process;
    bool viewer = client->watching != WATCH_NOTHING;
    if (viewer && process->input_fd < 0)
        return 0; /* its exit is on the way */
    if (frame->type == GUEST_RESIZE)
        return process_resize(process, frame, err);
    if (frame->type == GUEST_END && !viewer) {
        process->input_ends |= client->ends_input && !process->terminal;
        process_write_input(process);
        return answer_ok(client, 0);
    }
    if (frame->type != GUEST_DATA)
        return error_set(err, EPROTO, "frame %u is not input", frame->type);
    if (!viewer && check_input(process, err) < 0)
        return error_code(err);
    if (frame->len > process->input.limit - process->input.len)
        return error_set(err, EFBIG, "more than %zu bytes of input are waiting to be read",
                         process->input.limit);
    buf_add(&process->input, frame->data, frame->len);
    if (buf_check(&process->input, err) < 0)
        return error_code(err);
    process_write_input(process);
    return 0;
}
