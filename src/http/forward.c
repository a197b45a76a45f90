/* A quick exchange on a kept connection costs three system calls: one send, one recv() that the
 * socket's own timeout bounds, and one send to the client. Only slower ones come to poll(). */
#include "http/forward.h"

#include "base/io.h"
#include "base/text.h"
#include "http/connection.h"
#include "http/reply.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/time.h>

#define UNWATCHED_MS 100 /* how long the client's leaving may go unnoticed */
#define REPLY_READ_SIZE (128 * KIB)
#define INTERIM_MAX 16

struct passage {
    struct connection *client;
    const struct forward *forward;
    bool upgrade; /* was asked for */

    struct buf out; /* for the server, from `sent` on */
    size_t sent;
    bool has_more;  /* of the request's body */
    bool unheard;   /* the server stopped listening */
    bool unwatched; /* the next wait may be a plain recv() */

    struct http_reply reply;
    unsigned interim_count;
    bool finished, reusable;
};

static void passage_done(struct passage *p)
{
    buf_done(&p->out);
    http_reply_done(&p->reply);
}

static bool list_has(const char *list, const char *word)
{
    size_t len = strlen(word);
    for (const char *at = list; at && *(at += strspn(at, ", \t")); at += strcspn(at, ","))
        if (strncasecmp(at, word, len) == 0 && strchr(", \t", at[len]))
            return true;
    return false;
}

bool http_wants_upgrade(const struct http_request *request)
{
    return request->length == 0 && !((const struct connection *)request)->now.http_1_0 &&
           http_header(request, "Upgrade") &&
           list_has(http_header(request, "Connection"), "upgrade");
}

/* `listed` is the message's Connection header, or NULL. */
static bool is_for_one_hop(const char *name, const char *listed)
{
    static const char *const names[] = {
        "Connection",          "Content-Length",   "Expect", "Keep-Alive",
        "Proxy-Authorization", "Proxy-Connection", "TE",     "Trailer",
        "Transfer-Encoding",   "Upgrade",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if ((*name & ~0x20) == *names[i] && strcasecmp(name, names[i]) == 0)
            return true;
    return list_has(listed, name) && strcasecmp(name, "Host") != 0;
}

static void add_field(struct buf *out, const char *name, const char *value)
{
    if (!value)
        return;
    buf_adds(out, name);
    buf_add(out, ": ", 2);
    buf_adds(out, value);
    buf_add(out, "\r\n", 2);
}

static void add_edited(const struct passage *p, struct buf *out, forward_editor *edit,
                       struct http_field field)
{
    add_field(out, field.name,
              edit ? edit(p->forward->context, field.name, field.value) : field.value);
}

static void add_length(struct buf *out, uint64_t length)
{
    buf_adds(out, "Content-Length: ");
    buf_add_decimal(out, length);
    buf_adds(out, "\r\n");
}

static void add_upgrade(struct buf *out, const char *protocol)
{
    add_field(out, "Connection", "Upgrade");
    add_field(out, "Upgrade", protocol);
}

static int count(const struct passage *p, enum relay_way way, size_t len, struct error *err)
{
    if (p->forward->count && !p->forward->count(p->forward->context, way, len))
        return error_set(err, ECANCELED, "the connection was cut");
    return 0;
}

/* ---- The request. */

static void write_request_head(struct passage *p)
{
    const struct http_request *request = &p->client->request;
    struct buf *out = &p->out;
    buf_adds(out, request->method);
    buf_addc(out, ' ');
    buf_adds(out, p->forward->path ? p->forward->path : request->path);
    if (request->query[-1] == '\0') /* where the '?' was: a query may be there and empty */
        buf_addc(out, '?');
    buf_adds(out, request->query);
    buf_adds(out, " HTTP/1.1\r\n");

    const char *listed = http_header(request, "Connection");
    for (struct http_field field = { 0 }; http_next_header(request, &field);)
        if (!is_for_one_hop(field.name, listed))
            add_edited(p, out, p->forward->edit_request, field);
    if (p->upgrade)
        add_upgrade(out, http_header(request, "Upgrade"));
    if (request->length == HTTP_LENGTH_UNKNOWN)
        add_field(out, "Transfer-Encoding", "chunked");
    else if (p->client->parser.flags & F_CONTENT_LENGTH)
        add_length(out, request->length);
    if (p->forward->lines)
        buf_adds(out, p->forward->lines);
    buf_adds(out, "\r\n");
}

/* Adds to `out` as much of the body as has come. */
static int take_body(struct passage *p, struct error *err)
{
    const char *piece = NULL;
    ssize_t n = request_read_ready(p->client, &piece, err);
    if (n < 0)
        return (int)n;
    bool chunked = p->client->request.length == HTTP_LENGTH_UNKNOWN;
    if (chunked && n > 0)
        buf_addf(&p->out, "%zx\r\n", (size_t)n);
    if (n > 0)
        buf_add(&p->out, piece, (size_t)n);
    if (chunked && n > 0)
        buf_adds(&p->out, "\r\n");
    p->has_more = request_has_more(p->client);
    if (chunked && !p->has_more)
        buf_adds(&p->out, "0\r\n\r\n");
    return 0;
}

/* Sends what can be sent without waiting. */
static int push(struct passage *p, struct error *err)
{
    if (p->has_more && p->out.len == 0 && take_body(p, err) < 0)
        return error_code(err);
    if (p->out.len == 0 || buf_check(&p->out, err) < 0)
        return p->out.error ? error_code(err) : 0;
    ssize_t n = send(p->forward->fd, p->out.data + p->sent, p->out.len - p->sent,
                     MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n < 0 && errno != EAGAIN) { /* it may have answered first */
        p->unheard = true;
        p->has_more = false;
    }
    p->sent += n > 0 ? (size_t)n : 0;
    if (p->sent == p->out.len || p->unheard) {
        buf_clear(&p->out);
        p->sent = 0;
    }
    return n > 0 ? count(p, RELAY_OUT, (size_t)n, err) : 0;
}

static bool is_sending(const struct passage *p)
{
    return p->has_more || p->out.len > 0;
}

/* ---- The reply. */

static const char *reply_header(const struct http_reply *reply, const char *name)
{
    for (struct http_field field = { 0 }; http_reply_next_header(reply, &field);)
        if (strcasecmp(field.name, name) == 0)
            return field.value;
    return NULL;
}

/* All but the lines about this hop, and the empty one. */
static void write_reply_head(const struct passage *p, struct buf *out)
{
    const struct http_reply *reply = &p->reply;
    buf_adds(out, "HTTP/1.1 ");
    buf_add_decimal(out, (uint64_t)reply->status);
    buf_addc(out, ' ');
    buf_adds(out, buf_str(&reply->head));
    buf_adds(out, "\r\n");
    if (!p->forward->verbatim)
        buf_add(out, p->client->extra.data, p->client->extra.len);
    const char *listed = reply_header(reply, "Connection");
    for (struct http_field field = { 0 }; http_reply_next_header(reply, &field);)
        if (!is_for_one_hop(field.name, listed))
            add_edited(p, out, p->forward->edit_reply, field);
}

static int send_whole(int fd, const void *data, size_t len, int patience_ms, struct error *err)
{
    struct iovec iov = { (void *)data, len };
    return len > 0 ? socket_send_all(fd, &iov, 1, clock_ms() + patience_ms, err) : 0;
}

int http_splice(struct http_request *request, const struct buf *head, struct relay *relay,
                struct error *err)
{
    if (buf_check(head, err) < 0)
        return error_code(err);
    int patience_ms = connection_of(request)->limits->stall_ms;
    struct iovec early;
    relay->near = http_take_over(request, 101, &early);
    if (send_whole(relay->near, head->data, head->len, patience_ms, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone");
    if (early.iov_len > 0 && relay->count &&
        !relay->count(relay->context, RELAY_OUT, early.iov_len))
        return error_set(err, ECANCELED, "the connection was cut");
    if (send_whole(relay->far, early.iov_base, early.iov_len, patience_ms, err) < 0)
        return error_set(err, ECONNRESET, "the server hung up");
    return relay_run(relay, err);
}

/* `rest` came after the head, and is the new protocol's. */
static int switch_protocols(struct passage *p, const char *rest, size_t len, struct error *err)
{
    const char *protocol = reply_header(&p->reply, "Upgrade");
    if (!p->upgrade || !protocol || is_sending(p))
        return error_set(err, EPROTO, "the server switched protocols unasked");
    cleanup(buf_done) struct buf head = { .limit = MIB };
    write_reply_head(p, &head);
    add_upgrade(&head, protocol);
    buf_adds(&head, "\r\n");
    buf_add(&head, rest, len);
    struct relay relay = {
        .far = p->forward->fd,
        .idle_ms = p->forward->idle_ms,
        .count = p->forward->count,
        .context = p->forward->context,
    };
    p->finished = true;
    return http_splice(&p->client->request, &head, &relay, err);
}

/* Reading the body has sent a 100 of our own, if one was due. */
static int pass_interim(struct passage *p, struct error *err)
{
    if (++p->interim_count > INTERIM_MAX)
        return error_set(err, EPROTO, "more than %d replies of 1xx", INTERIM_MAX);
    cleanup(buf_done) struct buf head = { .limit = MIB };
    if (p->reply.status != 100 && !p->client->now.http_1_0) {
        write_reply_head(p, &head);
        buf_adds(&head, "\r\n");
    }
    http_reply_begin(&p->reply);
    if (buf_check(&head, err) < 0)
        return error_code(err);
    if (send_whole(p->client->fd, head.data, head.len, p->client->limits->stall_ms, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone");
    return 0;
}

static bool has_body(const struct passage *p)
{
    return !p->client->now.bodiless && p->reply.status != 204 && p->reply.status != 304 &&
           p->reply.length != 0;
}

/* What http_stream_begin() does, with the server's head. */
static int begin_response(struct passage *p, struct error *err)
{
    struct connection *c = p->client;
    struct buf *out = &c->reply_head;
    bool chunked = has_body(p) && p->reply.length == HTTP_LENGTH_UNKNOWN && !c->now.http_1_0;
    c->now.keep_alive = c->now.keep_alive && request_drainable(c);
    write_reply_head(p, out);
    if (chunked)
        add_field(out, "Transfer-Encoding", "chunked");
    else if (p->reply.length != HTTP_LENGTH_UNKNOWN && p->reply.status != 204)
        add_length(out, p->reply.length);
    if (!c->now.keep_alive)
        add_field(out, "Connection", "close");
    buf_adds(out, "\r\n");
    if (out->error) {
        buf_clear(out);
        return error_set(err, EPROTO, "the reply's head is over %zu bytes", HTTP_HEAD_MAX);
    }
    c->now.writing = WRITING_BODY;
    c->now.status = p->reply.status;
    c->now.chunked = chunked;
    c->now.unsent = has_body(p) ? p->reply.length : 0;
    return 0;
}

static void note_tail(char *tail, const char *piece, size_t len)
{
    for (size_t i = len - MIN(len, 2); tail && i < len; i++) {
        tail[0] = tail[1];
        tail[1] = piece[i];
    }
}

static int pass_body(struct passage *p, char *data, size_t len, struct error *err)
{
    struct http_reply *reply = &p->reply;
    struct http_request *request = &p->client->request;
    ssize_t used = has_body(p) ? http_reply_parse(reply, data, len, err) : 0;
    if (used < 0 || (!http_responded(request) && begin_response(p, err) < 0))
        return error_code(err);
    p->finished = reply->has_ended || !has_body(p);
    p->reusable = reply->keep_alive && (size_t)used == len && !is_sending(p) && !p->unheard;
    note_tail(p->forward->ret_tail, reply->piece, reply->piece_len);
    return p->finished ? http_stream_end(request, reply->piece, reply->piece_len, err)
                       : http_stream_send(request, reply->piece, reply->piece_len, err);
}

static int pass_reply(struct passage *p, char *data, size_t len, struct error *err)
{
    while (!p->reply.has_head) {
        ssize_t used = len > 0 ? http_reply_parse(&p->reply, data, len, err) : 0;
        if (used < 0 || !p->reply.has_head)
            return (int)MIN(used, 0);
        data += used;
        len -= (size_t)used;
        if (p->reply.status == 101)
            return switch_protocols(p, data, len, err);
        if (p->reply.status < 200 && pass_interim(p, err) < 0)
            return error_code(err);
    }
    return pass_body(p, data, len, err);
}

static int pull(struct passage *p, int flags, struct error *err)
{
    /* Not on the stack, where each of its pages would be probed at each call. */
    if (!p->client->passing && !(p->client->passing = malloc(REPLY_READ_SIZE)))
        return error_memory(err);
    char *data = p->client->passing;
    ssize_t n = recv(p->forward->fd, data, REPLY_READ_SIZE, flags);
    p->unwatched = n > 0;
    if (n > 0)
        return count(p, RELAY_IN, (size_t)n, err) < 0 ? error_code(err)
                                                      : pass_reply(p, data, (size_t)n, err);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n < 0 || !http_reply_ends_with_close(&p->reply))
        return error_set(err, ECONNRESET, "the server hung up before the end of its reply");
    p->finished = true;
    return http_stream_end(&p->client->request, NULL, 0, err);
}

/* ---- Both at once. */

static int wait_and_pull(struct passage *p, struct error *err)
{
    if (p->unwatched && !is_sending(p))
        return pull(p, 0, err);
    bool has_output =
        p->out.len > 0 || (p->has_more && p->client->now.kept_read < p->client->kept.len);
    bool wants_body = p->has_more && !has_output;
    struct pollfd fds[] = {
        { p->client->fd, wants_body ? POLLIN : POLLRDHUP },
        { p->forward->fd, has_output ? POLLIN | POLLOUT : POLLIN },
    };
    int ready = poll(fds, ARRAY_LEN(fds), p->forward->idle_ms);
    if (ready == 0)
        return error_set(err, ETIMEDOUT, "the server fell silent");
    if (ready < 0 && errno != EINTR)
        return error_sys(err, "poll");
    if (fds[0].revents && !wants_body)
        return error_set(err, ECONNABORTED, "the client has gone");
    return fds[1].revents & ~POLLOUT ? pull(p, MSG_DONTWAIT, err) : 0;
}

static bool is_repeatable(const struct passage *p)
{
    uint8_t method = p->client->parser.method;
    return !p->forward->once && p->client->request.length == 0 &&
           (method == HTTP_GET || method == HTTP_HEAD || method == HTTP_OPTIONS);
}

static int prepare_socket(const struct passage *p, struct error *err)
{
    int fd = p->forward->fd;
    if (p->forward->kept) {
        /* What cannot be sent twice is worth a look first. */
        bool quiet = is_repeatable(p) ||
                     (recv(fd, &(char){ 0 }, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN);
        return quiet ? 0 : error_set(err, ESTALE, "the server has closed the connection");
    }
    struct timeval brief = { .tv_usec = UNWATCHED_MS * 1000L };
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof(brief)) < 0)
        return error_sys(err, "set a timeout");
    return 0;
}

int http_forward(struct http_request *request, const struct forward *forward, struct error *err)
{
    cleanup(passage_done) struct passage p = {
        .client = connection_of(request),
        .forward = forward,
        .upgrade = http_wants_upgrade(request),
        .out.limit = MIB,
        .has_more = request->length > 0,
        .unwatched = true,
    };
    http_reply_begin(&p.reply);
    if (prepare_socket(&p, err) < 0)
        return error_code(err);
    write_request_head(&p);
    if (p.has_more && take_body(&p, err) < 0) /* so that a short one leaves with its head */
        return error_code(err);
    while (!p.finished) {
        if (push(&p, err) == 0 && wait_and_pull(&p, err) == 0)
            continue;
        if (forward->kept && is_repeatable(&p) && !http_responded(request) &&
            (err->code == ECONNRESET || err->code == EPROTO))
            err->code = ESTALE;
        /* To such a client a plain close would be the end of the body. */
        if (p.client->now.http_1_0 && http_responded(request))
            socket_reset(p.client->fd);
        return error_code(err);
    }
    return p.reusable;
}
