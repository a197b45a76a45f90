/* The life of one connection: requests in turn, and a close that does not lose the last answer. */
#include "http/connection.h"
#include "base/io.h"
#include "base/text.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/time.h>

#define LINGER_QUIET_MS 2000

static void refuse_head(struct connection *c, const struct error *err)
{
    if (err->code == ETIME)
        http_respond_error(&c->request, 408, "request_timeout", err->message);
    else if (err->code == E2BIG)
        http_respond_error(&c->request, 431, "invalid_request", err->message);
    else if (err->code == EBADMSG)
        http_respond_error(&c->request, 400, "invalid_request", err->message);
}

static bool drain_body(struct connection *c)
{
    struct error ignored;
    const char *piece;
    while (c->now.reading == READING_BODY)
        if (http_body_read(&c->request, &piece, &ignored) < 0)
            return false;
    return c->now.reading == READING_DONE;
}

/* Returns whether the connection can carry another. */
static bool serve_request(struct http_server *server, struct connection *c)
{
    struct error err;
    if (request_read_head(c, &err) < 0) {
        refuse_head(c, &err);
        return false;
    }
    server->requests++;
    server->handle(&c->request, server->context);
    if (!http_responded(&c->request))
        http_respond_error(&c->request, 500, "internal_error", "the request was not answered");
    server->requests--;
    buf_done(&c->kept);
    return c->now.writing == WRITING_DONE && c->now.keep_alive && drain_body(c);
}

/* Closing with input unread sends a reset, which can wipe our answer from the client's buffer
 * before it is read; and many clients read only once they have sent everything. */
static void linger(const struct connection *c)
{
    shutdown(c->fd, SHUT_WR);
    struct error ignored;
    char sink[16 * KIB];
    int64_t deadline = clock_ms() + c->limits->linger_ms;
    for (int64_t now; (now = clock_ms()) < deadline;)
        if (fd_wait(c->fd, POLLIN, MIN(deadline, now + LINGER_QUIET_MS), &ignored) < 0 ||
            recv(c->fd, sink, sizeof(sink), MSG_DONTWAIT) <= 0)
            return;
}

const char *http_peer(struct http_request *request)
{
    struct connection *c = connection_of(request);
    struct sockaddr_storage address;
    socklen_t len = sizeof(address);
    if (!*c->peer && (getpeername(c->fd, (struct sockaddr *)&address, &len) < 0 ||
                      getnameinfo((struct sockaddr *)&address, len, c->peer, sizeof(c->peer), NULL,
                                  0, NI_NUMERICHOST) != 0))
        return "unknown";
    return c->peer;
}

void http_set_peer(struct http_request *request, const char *peer)
{
    struct connection *c = connection_of(request);
    text_copy(c->peer, sizeof(c->peer), peer);
}

void *http_memo(struct http_request *request)
{
    return connection_of(request)->memo;
}

int http_take_over(struct http_request *request, int status, struct iovec *ret_early)
{
    struct connection *c = connection_of(request);
    c->now.taken_over = true;
    c->now.keep_alive = false;
    c->now.reading = READING_FAILED;
    c->now.writing = WRITING_DONE;
    c->now.status = status;
    setsockopt(c->fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0 }, sizeof(struct timeval));
    *ret_early = (struct iovec){ c->input.data + c->parsed, c->input.len - c->parsed };
    return c->fd;
}

static void connection_done(struct connection *c)
{
    fd_done(&c->fd);
    buf_done(&c->input);
    buf_done(&c->head);
    buf_done(&c->extra);
    buf_done(&c->reply_head);
    free(c->passing);
}

void http_serve_connection(struct http_server *server, int fd)
{
    cleanup(connection_done) struct connection c = {
        .limits = &server->limits,
        .fd = fd,
        .input.limit = MIB,
        .head.limit = HTTP_HEAD_MAX,
        /* Room to pass on another server's largest head, beside our own lines. */
        .extra.limit = 2 * HTTP_HEAD_MAX,
        .reply_head.limit = 2 * HTTP_HEAD_MAX,
    };
    int idle_ms = server->limits.idle_ms;
    struct timeval idle = { .tv_sec = idle_ms / 1000, .tv_usec = idle_ms % 1000 * 1000L };
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &idle, sizeof(idle)) < 0)
        return;

    while (serve_request(server, &c))
        if (!request_await(&c))
            return;
    if (http_responded(&c.request) && !c.now.taken_over)
        linger(&c);
}
