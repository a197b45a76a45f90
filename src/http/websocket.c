#include "http/websocket.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "http/connection.h"

#include <openssl/sha.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

#define KEY_LEN 24
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455, section 1.3 */
#define PING_EVERY_MS 30000
#define GOODBYE_WAIT_MS 1000

struct websocket {
    struct connection *connection;
    wslay_event_context_ptr context;
    int64_t ping_at;
    struct buf inbox; /* each a struct websocket_message, then its bytes */
    size_t taken;
};

static ssize_t on_receive(wslay_event_context_ptr context, uint8_t *ret, size_t len,
                          maybe_unused int flags, void *user)
{
    struct websocket *socket = user;
    struct connection *c = socket->connection;
    ssize_t n = (ssize_t)MIN(len, c->input.len - c->parsed); /* what came with the handshake */
    errno = EAGAIN;
    if (socket->inbox.len > 0) { /* wslay would read on for as long as the client sends */
        n = -1;
    } else if (n > 0) {
        memcpy(ret, c->input.data + c->parsed, (size_t)n);
        c->parsed += (size_t)n;
    } else {
        n = recv(c->fd, ret, len, MSG_DONTWAIT);
    }
    if (n > 0)
        return n;
    wslay_event_set_error(context, n < 0 && errno == EAGAIN ? WSLAY_ERR_WOULDBLOCK
                                                            : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static ssize_t on_send(wslay_event_context_ptr context, const uint8_t *data, size_t len, int flags,
                       void *user)
{
    const struct connection *c = ((struct websocket *)user)->connection;
    int more = flags & WSLAY_MSG_MORE ? MSG_MORE : 0;
    struct error ignored;
    ssize_t n;
    while ((n = send(c->fd, data, len, MSG_DONTWAIT | MSG_NOSIGNAL | more)) < 0 &&
           errno == EAGAIN &&
           fd_wait(c->fd, POLLOUT, clock_ms() + c->limits->stream_ms, &ignored) == 0)
        continue;
    if (n < 0)
        wslay_event_set_error(context, WSLAY_ERR_CALLBACK_FAILURE);
    return n;
}

static void on_message(maybe_unused wslay_event_context_ptr context,
                       const struct wslay_event_on_msg_recv_arg *arrived, void *user)
{
    struct websocket *socket = user;
    if (wslay_is_ctrl_frame(arrived->opcode))
        return;
    struct websocket_message head = { arrived->opcode == WSLAY_TEXT_FRAME,
                                      .len = arrived->msg_length };
    buf_add(&socket->inbox, &head, sizeof(head));
    buf_add(&socket->inbox, arrived->msg, arrived->msg_length);
}

static const char *header_or_empty(const struct http_request *request, const char *name)
{
    const char *value = http_header(request, name);
    return value ? value : "";
}

int websocket_check(const struct http_request *request, struct error *err)
{
    if (strcasecmp(header_or_empty(request, "Upgrade"), "websocket") != 0 ||
        !strcasestr(header_or_empty(request, "Connection"), "upgrade"))
        return error_set(err, EINVAL, "this route needs a WebSocket upgrade");
    if (!streq(header_or_empty(request, "Sec-WebSocket-Version"), "13") ||
        strlen(header_or_empty(request, "Sec-WebSocket-Key")) != KEY_LEN || request->length != 0)
        return error_set(err, EINVAL, "a WebSocket upgrade needs version 13, a key and no body");
    return 0;
}

static int shake_hands(struct connection *c, struct error *err)
{
    char challenge[KEY_LEN + sizeof(KEY_SUFFIX)];
    text_format(challenge, sizeof(challenge), "%s" KEY_SUFFIX,
                header_or_empty(&c->request, "Sec-WebSocket-Key"));
    unsigned char digest[SHA_DIGEST_LENGTH];
    if (!SHA1((unsigned char *)challenge, strlen(challenge), digest))
        return error_set(err, EIO, "OpenSSL refuses SHA-1, which the WebSocket handshake needs");

    struct buf *out = &c->reply_head;
    buf_addf(out,
             "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             "%sSec-WebSocket-Accept: ",
             buf_str(&c->extra));
    base64_encode(out, digest, sizeof(digest));
    buf_adds(out, "\r\n\r\n");
    if (buf_check(&c->extra, err) < 0 || buf_check(out, err) < 0)
        return error_code(err);
    c->now.writing = WRITING_DONE;
    c->now.keep_alive = false;
    struct iovec iov = { out->data, out->len };
    if (socket_send_all(c->fd, &iov, 1, clock_ms() + c->limits->stall_ms, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone");
    return 0;
}

int websocket_accept(struct http_request *request, struct websocket **ret, struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {
        .recv_callback = on_receive,
        .send_callback = on_send,
        .on_msg_recv_callback = on_message,
    };
    if (websocket_check(request, err) < 0)
        return error_code(err);
    cleanup(websocket_done) struct websocket *socket = malloc(sizeof(*socket));
    if (!socket)
        return error_memory(err);
    *socket = (struct websocket){
        .connection = connection_of(request),
        .ping_at = clock_ms() + PING_EVERY_MS,
        .inbox.limit = 2 * WEBSOCKET_MESSAGE_MAX,
    };
    if (wslay_event_context_server_init(&socket->context, &callbacks, socket) != 0) {
        socket->context = NULL;
        return error_memory(err);
    }
    wslay_event_config_set_max_recv_msg_length(socket->context, WEBSOCKET_MESSAGE_MAX);
    if (shake_hands(socket->connection, err) < 0)
        return error_code(err);
    *ret = take_ptr(&socket);
    return 0;
}

static int gone(struct error *err)
{
    return error_set(err, ECONNABORTED, "the client has gone");
}

int websocket_receive(struct websocket *socket, struct websocket_message *ret, struct error *err)
{
    if (socket->taken == socket->inbox.len) {
        buf_done(&socket->inbox);
        socket->taken = 0;
        /* The second sends the answers to pings and to a close. */
        bool broken =
            wslay_event_recv(socket->context) != 0 || wslay_event_send(socket->context) != 0;
        if (buf_check(&socket->inbox, err) < 0)
            return error_code(err);
        if (socket->inbox.len == 0) /* what came whole before a break still counts */
            return !broken && wslay_event_want_read(socket->context) ? 0 : gone(err);
    }
    memcpy(ret, socket->inbox.data + socket->taken, sizeof(*ret));
    ret->data = socket->inbox.data + socket->taken + sizeof(*ret);
    socket->taken += sizeof(*ret) + ret->len;
    return 1;
}

static int send_message(struct websocket *socket, uint8_t opcode, const void *data, size_t len,
                        struct error *err)
{
    socket->ping_at = clock_ms() + PING_EVERY_MS;
    struct wslay_event_msg message = { opcode, data, len };
    if (wslay_event_queue_msg(socket->context, &message) != 0 ||
        wslay_event_send(socket->context) != 0)
        return gone(err);
    return 0;
}

int websocket_wait(struct websocket *socket, int fd, int64_t deadline, struct error *err)
{
    if (clock_ms() >= socket->ping_at && send_message(socket, WSLAY_PING, NULL, 0, err) < 0)
        return error_code(err);
    struct pollfd fds[] = { { socket->connection->fd, POLLIN }, { fd, POLLIN } };
    if (poll(fds, ARRAY_LEN(fds), deadline_left(MIN(deadline, socket->ping_at))) < 0 &&
        errno != EINTR)
        return error_sys(err, "poll");
    return 0;
}

int websocket_send(struct websocket *socket, const void *data, size_t len, struct error *err)
{
    return send_message(socket, WSLAY_BINARY_FRAME, data, len, err);
}

int websocket_send_json(struct websocket *socket, json_t *value, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = WEBSOCKET_MESSAGE_MAX };
    json_write(&text, value, 0);
    json_decref(value);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    return send_message(socket, WSLAY_TEXT_FRAME, text.data, text.len, err);
}

void websocket_close(struct websocket *socket, uint16_t status)
{
    if (wslay_event_queue_close(socket->context, status, NULL, 0) != 0)
        return;
    struct websocket_message ignored;
    struct error err;
    int64_t deadline = clock_ms() + GOODBYE_WAIT_MS;
    for (int r; clock_ms() < deadline && (r = websocket_receive(socket, &ignored, &err)) >= 0;)
        if (r == 0 && fd_wait(socket->connection->fd, POLLIN, deadline, &err) < 0)
            return;
}

void websocket_done(struct websocket **socket)
{
    if (*socket) {
        wslay_event_context_free((*socket)->context);
        buf_done(&(*socket)->inbox);
    }
    mem_done(socket);
}
