#include "guest/client.h"

#include "base/io.h"
#include "base/text.h"
#include "guest/worker.h"
#include "wire/fields.h"
#include "wire/guest.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct client *clients;
static size_t client_count;

void clients_accept(int listener)
{
    cleanup(fd_done) int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct client *client = fd < 0 || client_count == CLIENTS_MAX ? NULL : malloc(sizeof(*client));
    if (!client)
        return;
    *client = (struct client){
        .next = clients,
        .channel = channel_make(take_fd(&fd), GUEST_REQUEST_MAX),
        .out.limit = 2 * GUEST_REPLY_MAX,
        .readable = true, /* the request is usually there already */
    };
    clients = client;
    client_count++;
}

static void detach(struct client *client)
{
    struct process *process = take_ptr(&client->process);
    if (!process)
        return;
    process->clients--;
    for (int i = 0; i < STREAMS && client->watches; i++)
        process->streams[i].hold = HOLD_NONE;
    if (client->kill_on_close)
        process_end(process, 0);
}

void client_close(struct client *client)
{
    detach(client);
    channel_done(&client->channel);
    buf_done(&client->out);
    client->state = CLIENT_ANSWERED;
}

/* Straight from the caller's memory where the socket takes it all. */
static void send_frame(struct client *client, uint32_t type, struct iovec body)
{
    struct frame_header header = { (uint32_t)body.iov_len, type };
    struct iovec iov[] = { { &header, sizeof(header) }, body };
    struct msghdr msg = { .msg_iov = iov, .msg_iovlen = ARRAY_LEN(iov) };
    ssize_t n = client->out.len ? 0 : sendmsg(client->channel.fd, &msg, MSG_DONTWAIT);
    size_t sent = (size_t)MAX(n, 0); /* after a failure, flush() meets it again */
    for (size_t i = 0; i < ARRAY_LEN(iov); i++) {
        size_t done = MIN(sent, iov[i].iov_len);
        if (done < iov[i].iov_len)
            buf_add(&client->out, (char *)iov[i].iov_base + done, iov[i].iov_len - done);
        sent -= done;
    }
}

static void flush(struct client *client)
{
    struct buf *out = &client->out;
    ssize_t n = out->len ? send(client->channel.fd, out->data, out->len, MSG_DONTWAIT) : 0;
    if (out->error || (n < 0 && errno != EAGAIN))
        client_close(client);
    else if (n > 0)
        buf_drop(out, (size_t)n);
}

/* Sends and releases `fields`, which may be NULL. */
static void send_fields(struct client *client, uint32_t type, struct buf *fields)
{
    cleanup(buf_done) struct buf body = fields ? buf_take(fields) : (struct buf){ 0 };
    if (body.error)
        client->out.error = body.error;
    else
        send_frame(client, type, (struct iovec){ body.data, body.len });
}

static void answer(struct client *client, uint32_t type, struct buf *fields)
{
    send_fields(client, type, fields);
    client->kill_on_close = false;
    detach(client);
    client->state = CLIENT_ANSWERED;
}

static void attach(struct client *client, struct process *process)
{
    client->state = CLIENT_ATTACHED;
    client->process = process;
    process->clients++;
}

static int handle_ping(struct client *client, maybe_unused const struct frame *request,
                       maybe_unused struct error *err)
{
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_VERSION, GUEST_VERSION);
    field_add_number(&fields, FIELD_BUSY, kill(-1, 0) == 0 || errno != ESRCH);
    answer(client, GUEST_OK, &fields);
    return 0;
}

static int handle_start(struct client *client, const struct frame *request, struct error *err)
{
    struct process *process;
    if (process_start(request, &process, err) < 0)
        return error_code(err);
    attach(client, process);
    client->watches = true;
    client->kill_on_close = field_get_number(request, FIELD_KILL_ON_CLOSE);

    struct buf fields = { .limit = GUEST_REPLY_MAX };
    field_add_number(&fields, FIELD_PID, (uint64_t)process->pid);
    send_fields(client, GUEST_OK, &fields);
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
    struct process *process = process_find(field_get_text(request, FIELD_ID));
    if (!process)
        return error_set(err, ESRCH, "there is no such process");
    if (check_input(process, err) < 0)
        return error_code(err);
    attach(client, process);
    client->feeds = true;
    client->ends_input = !field_get_number(request, FIELD_KEEP_STDIN);
    send_fields(client, GUEST_OK, NULL);
    return 0;
}

static int handle_request(struct client *client, const struct frame *request, struct error *err)
{
    switch (request->type) {
    case GUEST_PING:
        return handle_ping(client, request, err);
    case GUEST_START:
        return handle_start(client, request, err);
    case GUEST_FEED:
        return handle_feed(client, request, err);
    default:
        if (worker_start(&client->channel, request, err) < 0)
            return error_code(err);
        client_close(client);
        return 0;
    }
}

static int handle_input(struct client *client, const struct frame *frame, struct error *err)
{
    struct process *process = client->process;
    if (frame->type == GUEST_END) {
        process->input_ends |= client->ends_input;
        process_write_input(process);
        answer(client, GUEST_OK, NULL);
        return 0;
    }
    if (frame->type != GUEST_DATA)
        return error_set(err, EPROTO, "frame %u is not input", frame->type);
    if (check_input(process, err) < 0)
        return error_code(err);
    buf_add(&process->input, frame->data, frame->len);
    if (buf_check(&process->input, err) < 0)
        return error_code(err);
    process_write_input(process);
    return 0;
}

/* A feeder is not read while its process has input waiting: that is what slows the sender. */
static bool wants_frame(const struct client *client)
{
    if (client->state != CLIENT_ATTACHED)
        return client->state == CLIENT_NEW;
    return client->feeds && (client->process->input.len == 0 || process_finished(client->process));
}

static void receive(struct client *client)
{
    while (client->readable && wants_frame(client)) {
        struct frame frame;
        struct error err;
        int r = channel_receive(&client->channel, 0, &frame, &err);
        if (r == -ETIMEDOUT) {
            client->readable = false;
        } else if (r < 0) {
            client_close(client);
        } else if ((client->state == CLIENT_NEW ? handle_request(client, &frame, &err)
                                                : handle_input(client, &frame, &err)) < 0) {
            struct buf fields = error_fields(&err);
            answer(client, GUEST_ERROR, &fields);
        }
    }
}

static void send_exit(struct client *client)
{
    const struct process *process = client->process;
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    int signal = WIFSIGNALED(process->status) ? WTERMSIG(process->status) : 0;
    field_add_number(&fields, FIELD_CODE, signal ? 128 + signal : WEXITSTATUS(process->status));
    field_add_number(&fields, FIELD_SIGNAL, (uint64_t)signal);
    field_add_number(&fields, FIELD_TIMED_OUT, process->timed_out);
    field_add_number(&fields, FIELD_OUT_OF_MEMORY, process->out_of_memory);
    answer(client, GUEST_EXIT, &fields);
}

static void send_output(struct client *client)
{
    static const uint32_t types[STREAMS] = { GUEST_STDOUT, GUEST_STDERR };
    bool behind;
    do {
        behind = false;
        for (int i = 0; i < STREAMS; i++) {
            struct stream *stream = &client->process->streams[i];
            if (client->cursor[i] < stream->ring.end && client->out.len == 0) {
                struct iovec piece = ring_peek(&stream->ring, client->cursor[i], GUEST_CHUNK_MAX);
                send_frame(client, types[i], piece);
                client->cursor[i] += piece.iov_len;
            }
            stream->hold = client->cursor[i];
            behind |= client->cursor[i] < stream->ring.end;
        }
    } while (behind && client->out.len == 0);
    if (!behind && process_finished(client->process))
        send_exit(client);
}

short client_events(const struct client *client)
{
    return (short)((wants_frame(client) ? POLLIN : 0) | (client->out.len ? POLLOUT : 0));
}

void clients_serve(void)
{
    for (struct client **link = &clients, *client; (client = *link);) {
        flush(client);
        receive(client);
        if (client->process && client->watches)
            send_output(client);
        if (client->out.error || (client->state == CLIENT_ANSWERED && client->out.len == 0)) {
            client_close(client);
            *link = client->next;
            client_count--;
            free(client);
        } else {
            link = &client->next;
        }
    }
}
