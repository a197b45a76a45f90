/* Writing responses. Each call that sends does so with one sendmsg(), and copies no body. */
#include "base/io.h"
#include "base/text.h"
#include "http/connection.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#define JSON_RESPONSE_MAX (256 * MIB)

static const char *reason_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        { 200, "OK" },
        { 204, "No Content" },
        { 400, "Bad Request" },
        { 401, "Unauthorized" },
        { 403, "Forbidden" },
        { 404, "Not Found" },
        { 408, "Request Timeout" },
        { 409, "Conflict" },
        { 413, "Content Too Large" },
        { 431, "Request Header Fields Too Large" },
        { 500, "Internal Server Error" },
        { 502, "Bad Gateway" },
        { 503, "Service Unavailable" },
    };
    for (size_t i = 0; i < ARRAY_LEN(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return ""; /* the phrase is optional */
}

static bool header_safe(const char *name, const char *value)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            return false;
    for (const char *at = value; *at; at++)
        if (iscntrl((unsigned char)*at))
            return false;
    return *name != '\0';
}

static void add_line(struct buf *out, const char *name, const char *value)
{
    if (!header_safe(name, value))
        out->error = EFBIG; /* sticks, as if it had not fitted */
    buf_adds(out, name);
    buf_adds(out, ": ");
    buf_adds(out, value);
    buf_adds(out, "\r\n");
}

void http_add_header(struct http_request *request, const char *name, const char *value)
{
    add_line(&connection_of(request)->extra, name, value);
}

void http_forget_added_headers(struct http_request *request)
{
    buf_clear(&connection_of(request)->extra);
}

bool http_responded(const struct http_request *request)
{
    return ((const struct connection *)request)->now.writing != WRITING_NOT_BEGUN;
}

int http_status(const struct http_request *request)
{
    return ((const struct connection *)request)->now.status;
}

bool http_answered(const struct http_request *request)
{
    return ((const struct connection *)request)->now.answered;
}

void http_cut(struct http_request *request)
{
    shutdown(connection_of(request)->fd, SHUT_RDWR);
}

static void add_date(struct buf *out)
{
    char text[40];
    struct tm now;
    gmtime_r(&(time_t){ time(NULL) }, &now);
    buf_add(out, text, strftime(text, sizeof(text), "Date: %a, %d %b %Y %T GMT\r\n", &now));
}

void http_stream_begin(struct http_request *request, int status, const char *type, uint64_t length)
{
    struct connection *c = connection_of(request);
    if (http_responded(request)) {
        c->now.writing = WRITING_FAILED;
        return;
    }
    c->now.writing = WRITING_BODY;
    c->now.status = status;
    c->now.unsent = length;
    c->now.chunked = length == HTTP_LENGTH_UNKNOWN && !c->now.http_1_0;
    c->now.keep_alive = c->now.keep_alive && request_drainable(c);

    struct buf *out = &c->reply_head;
    buf_addf(out, "HTTP/1.1 %d %s\r\n", status, reason_phrase(status));
    add_date(out);
    if (type)
        add_line(out, "Content-Type", type);
    if (c->now.chunked)
        buf_adds(out, "Transfer-Encoding: chunked\r\n");
    else if (length != HTTP_LENGTH_UNKNOWN && status != 204)
        buf_addf(out, "Content-Length: %" PRIu64 "\r\n", length);
    if (!c->now.keep_alive)
        buf_adds(out, "Connection: close\r\n");
    buf_add(out, c->extra.data, c->extra.len);
    buf_adds(out, "\r\n");
}

static struct iovec iov_of(const void *data, size_t len)
{
    return (struct iovec){ (void *)data, len };
}

/* In place of a response whose head could not be built. */
static int send_failure(struct connection *c, int64_t deadline, struct error *err)
{
    static const char response[] = "HTTP/1.1 500 Internal Server Error\r\n"
                                   "Content-Length: 0\r\nConnection: close\r\n\r\n";
    struct iovec iov = iov_of(response, sizeof(response) - 1);
    if (socket_send_all(c->fd, &iov, 1, deadline, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone");
    return error_set(err, EIO, "a response header is too long, or holds a control character");
}

static int send_piece(struct connection *c, const void *data, size_t len, bool last,
                      int patience_ms, struct error *err)
{
    if (c->now.writing != WRITING_BODY)
        return error_set(err, ECONNABORTED, "the response is over");
    c->now.writing = WRITING_FAILED; /* until this piece has left */

    int64_t deadline = clock_ms() + patience_ms;
    if (c->extra.error || c->reply_head.error)
        return send_failure(c, deadline, err);
    if (c->now.unsent != HTTP_LENGTH_UNKNOWN) {
        if (len > c->now.unsent || (last && len != c->now.unsent))
            return error_set(err, EIO, "the response is not of its declared length");
        c->now.unsent -= len;
    }

    c->now.answered = last || c->now.unsent == 0;

    struct iovec iov[5] = { iov_of(c->reply_head.data, c->reply_head.len) };
    char size_line[24];
    if (!c->now.bodiless) {
        iov[2] = iov_of(data, len);
        if (c->now.chunked && len > 0) {
            iov[1] =
                iov_of(size_line, (size_t)snprintf(size_line, sizeof(size_line), "%zx\r\n", len));
            iov[3] = iov_of("\r\n", 2);
        }
        if (c->now.chunked && last)
            iov[4] = iov_of("0\r\n\r\n", 5);
    }
    bool empty = iov[0].iov_len + iov[2].iov_len + iov[4].iov_len == 0;
    if (!empty && socket_send_all(c->fd, iov, ARRAY_LEN(iov), deadline, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone, or stopped reading");
    buf_clear(&c->reply_head);
    c->now.writing = last ? WRITING_DONE : WRITING_BODY;
    return 0;
}

int http_stream_send(struct http_request *request, const void *data, size_t len, struct error *err)
{
    struct connection *c = connection_of(request);
    return send_piece(c, data, len, false, c->limits->stream_ms, err);
}

int http_stream_end(struct http_request *request, const void *data, size_t len, struct error *err)
{
    struct connection *c = connection_of(request);
    return send_piece(c, data, len, true, c->limits->stream_ms, err);
}

void http_respond(struct http_request *request, int status, const char *type, const void *body,
                  size_t len)
{
    struct connection *c = connection_of(request);
    struct error ignored;
    http_stream_begin(request, status, type, len);
    send_piece(c, body, len, true, c->limits->stall_ms, &ignored);
}

void http_respond_json(struct http_request *request, int status, json_t *value)
{
    cleanup(buf_done) struct buf text = { .limit = JSON_RESPONSE_MAX };
    json_write(&text, value, 0);
    json_decref(value);
    if (text.error)
        http_respond(request, 500, NULL, NULL, 0);
    else
        http_respond(request, status, "application/json", text.data, text.len);
}

void http_respond_error(struct http_request *request, int status, const char *code,
                        const char *message)
{
    json_t *sentence = json_lossy(message, strlen(message));
    http_respond_json(request, status, json_pack("{s:o, s:s}", "error", sentence, "code", code));
}

static struct {
    int fd;
    const char *why;
} interruption = { -1 };

void http_interrupt_waits(int fd, const char *why)
{
    interruption.fd = fd;
    interruption.why = why;
}

int http_wait(struct http_request *request, int fd, int64_t deadline, struct error *err)
{
    /* Not POLLIN on the client: a pipelined request is no reason to wake. */
    struct pollfd fds[] = {
        { .fd = connection_of(request)->fd, .events = POLLRDHUP },
        { .fd = fd, .events = POLLIN },
        { .fd = interruption.fd, .events = POLLIN },
    };
    int ready;
    while ((ready = poll(fds, ARRAY_LEN(fds), deadline_left(deadline))) < 0)
        if (errno != EINTR)
            return error_sys(err, "poll");
    if (ready == 0)
        return error_set(err, ETIMEDOUT, "timed out");
    if (fds[0].revents)
        return error_set(err, ECONNABORTED, "the client has gone");
    return fds[1].revents ? 0 : error_set(err, ECOMM, "%s", interruption.why);
}
