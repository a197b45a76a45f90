#include "guest/client.h"

#include "guest/record.h"
#include "guest/requests.h"
#include "guest/worker.h"
#include "wire/fields.h"

#include <poll.h>
#include <sys/socket.h>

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
    if (client->kill_on_close && process->terminal)
        process_hang_up(process);
    else if (client->kill_on_close)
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

void client_send(struct client *client, uint32_t type, struct buf *fields)
{
    cleanup(buf_done) struct buf body = fields ? buf_take(fields) : (struct buf){ 0 };
    if (body.error)
        client->out.error = body.error;
    else
        send_frame(client, type, (struct iovec){ body.data, body.len });
}

void client_answer(struct client *client, uint32_t type, struct buf *fields)
{
    client_send(client, type, fields);
    client->kill_on_close &= type == GUEST_ERROR;
    detach(client);
    client->state = CLIENT_ANSWERED;
}

void client_attach(struct client *client, struct process *process)
{
    client->state = CLIENT_ATTACHED;
    client->process = process;
    process->clients++;
}

/* A feeder is not read while its process has input waiting: that is what slows the sender. A
 * terminal's viewer always is, or it could be stuck sending while the terminal waits for it. */
static bool wants_frame(const struct client *client)
{
    if (client->state != CLIENT_ATTACHED)
        return client->state == CLIENT_NEW;
    return client->feeds && (client->watching != WATCH_NOTHING || client->process->input.len == 0 ||
                             process_finished(client->process));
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
        } else if ((client->state == CLIENT_NEW ? request_handle(client, &frame, &err)
                                                : input_handle(client, &frame, &err)) < 0) {
            struct buf fields = error_fields(&err);
            client_answer(client, GUEST_ERROR, &fields);
        }
    }
}

static void skip_dropped(struct client *client)
{
    static const uint32_t tags[STREAMS] = { FIELD_STDOUT_AT, FIELD_STDERR_AT };
    struct buf fields = { .limit = GUEST_REPLY_MAX };
    for (int i = 0; i < STREAMS; i++) {
        uint64_t start = ring_start(&client->process->streams[i].ring);
        field_add_number(&fields, tags[i], start - MIN(start, client->cursor[i]));
        client->cursor[i] = MAX(start, client->cursor[i]);
    }
    if (fields.len > 0 || fields.error)
        client_send(client, GUEST_GAP, &fields);
}

/* Returns whether the client has had all that there is for it. */
static bool send_output(struct client *client)
{
    static const uint32_t types[STREAMS] = { GUEST_STDOUT, GUEST_STDERR };
    while (client->out.len == 0 && !client->out.error) {
        skip_dropped(client);
        bool behind = false;
        for (int i = 0; i < STREAMS; i++) {
            const struct ring *ring = &client->process->streams[i].ring;
            uint64_t end = client->watching == WATCH_SO_FAR ? client->until[i] : ring->end;
            if (client->cursor[i] >= end)
                continue;
            struct iovec piece =
                ring_peek(ring, client->cursor[i], MIN(end - client->cursor[i], GUEST_CHUNK_MAX));
            send_frame(client, types[i], piece);
            client->cursor[i] += piece.iov_len;
            behind = true;
        }
        if (!behind)
            return true;
    }
    return false;
}

static void hold_output(const struct client *client)
{
    for (int i = 0; i < STREAMS; i++) {
        struct stream *stream = &client->process->streams[i];
        uint64_t owed = MAX(client->cursor[i], ring_start(&stream->ring));
        bool for_slowest = client->process->rejoinable || stream->hold == HOLD_NONE;
        stream->hold = for_slowest ? MIN(stream->hold, owed) : MAX(stream->hold, owed);
        stream->sent = MAX(stream->sent, owed);
    }
}

static void serve_watcher(struct client *client)
{
    if (client->watching == WATCH_DEATH) {
        if (client->process->slain)
            client_answer(client, GUEST_END, NULL);
        return;
    }
    bool level = client->watching == WATCH_EXIT || send_output(client);
    if (client->watching == WATCH_PACING)
        hold_output(client);
    if (level && client->watching == WATCH_SO_FAR) {
        client_answer(client, GUEST_END, NULL);
    } else if (level && client->process->ended_ms && process_finished(client->process)) {
        struct buf record = { .limit = GUEST_REPLY_MAX };
        record_write(client->process, &record);
        client->process->accounted |= client->watching == WATCH_PACING;
        client_answer(client, GUEST_EXIT, &record);
    }
}

short client_events(const struct client *client)
{
    return (short)((wants_frame(client) ? POLLIN : 0) | (client->out.len ? POLLOUT : 0));
}

void clients_serve(void)
{
    for (struct process *process = processes; process; process = process->next)
        process->streams[STREAM_OUT].hold = process->streams[STREAM_ERR].hold = HOLD_NONE;
    for (struct client **link = &clients, *client; (client = *link);) {
        flush(client);
        receive(client);
        if (client->process && client->watching != WATCH_NOTHING)
            serve_watcher(client);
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
