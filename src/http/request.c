/* Reading requests. llhttp pushes and handlers pull, so the parser is paused at the end of the head
 * and of the message; whatever follows stays in the input for the next request. */
#include "base/io.h"
#include "base/text.h"
#include "http/connection.h"

#include <inttypes.h>
#include <sys/socket.h>

#define HEAD_READ_SIZE (8 * KIB)
#define BODY_READ_SIZE (256 * KIB)
#define DRAIN_MAX (64 * KIB)

static int on_head_text(llhttp_t *parser, const char *at, size_t len)
{
    struct connection *c = parser->data;
    if (c->now.reading == READING_HEAD) /* trailers come this way too, and are dropped */
        buf_add(&c->head, at, len);
    return 0;
}

static int on_head_text_end(llhttp_t *parser)
{
    return on_head_text(parser, "", 1);
}

static int on_header_end(llhttp_t *parser)
{
    struct connection *c = parser->data;
    if (c->now.reading != READING_HEAD)
        return 0;
    size_t len = c->head.len;
    while (len > 0 && (c->head.data[len - 1] == ' ' || c->head.data[len - 1] == '\t'))
        len--;
    buf_truncate(&c->head, len);
    c->now.header_count++;
    return on_head_text_end(parser);
}

static int on_head_end(llhttp_t *parser)
{
    struct connection *c = parser->data;
    c->request.method = llhttp_method_name(parser->method);
    c->request.length = parser->flags & F_CHUNKED ? HTTP_LENGTH_UNKNOWN : parser->content_length;
    c->now.http_1_0 = parser->http_minor == 0;
    c->now.bodiless = parser->method == HTTP_HEAD;
    c->now.keep_alive =
        llhttp_should_keep_alive(parser) && !c->now.http_1_0 && parser->method != HTTP_CONNECT;
    c->now.reading = READING_BODY;
    return c->request.length > 0 ? HPE_PAUSED : 0;
}

/* Chunks that arrived together are closed up in place, to be handed out as one piece. */
static int on_body(llhttp_t *parser, const char *at, size_t len)
{
    struct connection *c = parser->data;
    if (c->now.piece_len == 0)
        c->now.piece = c->input.data + (at - c->input.data);
    else
        memmove(c->now.piece + c->now.piece_len, at, len);
    c->now.piece_len += len;
    return 0;
}

static int on_message_end(llhttp_t *parser)
{
    struct connection *c = parser->data;
    c->now.reading = READING_DONE;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_url = on_head_text,
    .on_url_complete = on_head_text_end,
    .on_header_field = on_head_text,
    .on_header_field_complete = on_head_text_end,
    .on_header_value = on_head_text,
    .on_header_value_complete = on_header_end,
    .on_headers_complete = on_head_end,
    .on_body = on_body,
    .on_message_complete = on_message_end,
};

/* Parses the input as far as the next pause. */
static int parse(struct connection *c, struct error *err)
{
    const char *start = c->input.data + c->parsed;
    size_t len = c->input.len - c->parsed;
    llhttp_errno_t result = llhttp_execute(&c->parser, start, len);
    if (result == HPE_PAUSED) {
        len = (size_t)(llhttp_get_error_pos(&c->parser) - start);
        llhttp_resume(&c->parser);
    } else if (result != HPE_OK) {
        return error_set(err, EBADMSG, "malformed HTTP: %s", llhttp_get_error_reason(&c->parser));
    }
    c->parsed += len;
    c->now.framing_len = c->now.piece_len > 0 ? 0 : c->now.framing_len + len;
    return 0;
}

/* Replaces the input, all of it parsed, by one recv(). */
static ssize_t receive(struct connection *c, size_t size, int flags)
{
    buf_clear(&c->input);
    c->parsed = 0;
    char *room = buf_reserve(&c->input, size);
    if (!room) {
        errno = ENOMEM;
        return -1;
    }
    ssize_t n = recv(c->fd, room, size, flags);
    if (n > 0)
        buf_commit(&c->input, (size_t)n);
    return n;
}

static int need_input(struct connection *c, size_t size, int64_t deadline, struct error *err)
{
    while (c->parsed == c->input.len) {
        ssize_t n = receive(c, size, MSG_DONTWAIT);
        if (n > 0)
            break;
        if (n == 0 || errno != EAGAIN)
            return error_set(err, ECONNABORTED, "the connection ended inside the request");
        if (fd_wait(c->fd, POLLIN, deadline, err) < 0)
            return error_set(err, ETIME, "the rest of the request did not arrive in time");
    }
    return 0;
}

bool request_await(struct connection *c)
{
    if (c->parsed < c->input.len)
        return true;
    if (c->input.cap > 2 * HEAD_READ_SIZE) /* an idle connection stays small */
        buf_done(&c->input);
    /* The socket's own timeout bounds this, which saves a poll() for each request. */
    ssize_t n;
    do
        n = receive(c, HEAD_READ_SIZE, 0);
    while (n < 0 && errno == EINTR);
    return n > 0;
}

static const char *next_text(const char *text)
{
    return text + strlen(text) + 1;
}

bool http_next_header(const struct http_request *request, struct http_field *field)
{
    const struct buf *head = &((const struct connection *)request)->head;
    const char *name = next_text(field->value ? field->value : request->query);
    if (name >= head->data + head->len)
        return false;
    *field = (struct http_field){ name, next_text(name) };
    return true;
}

/* Counts the headers of that name, and gives the first one's value. */
static unsigned find_headers(const struct connection *c, const char *name, const char **ret)
{
    unsigned found = 0;
    for (struct http_field field = { 0 }; http_next_header(&c->request, &field);)
        if (strcasecmp(field.name, name) == 0 && found++ == 0)
            *ret = field.value;
    return found;
}

const char *http_header(const struct http_request *request, const char *name)
{
    const char *value = NULL;
    find_headers((const struct connection *)request, name, &value);
    return value;
}

void http_remove_header(struct http_request *request, const char *name)
{
    struct buf *head = &connection_of(request)->head;
    for (struct http_field field = { 0 }, before = field; http_next_header(request, &field);
         before = field) {
        if (strcasecmp(field.name, name) != 0)
            continue;
        size_t start = (size_t)(field.name - head->data);
        size_t end = (size_t)(next_text(field.value) - head->data);
        memmove(head->data + start, head->data + end, head->len - end);
        buf_truncate(head, head->len - (end - start));
        field = before;
    }
}

/* Either way `query` ends where the target did, so that the headers follow it. */
static void split_target(struct connection *c)
{
    char *target = c->head.data;
    char *mark = strchrnul(target, '?');
    c->request.query = *mark ? mark + 1 : mark;
    *mark = '\0';

    c->request.path = target;
    c->request.scheme = "";
    c->request.authority = c->parser.method == HTTP_CONNECT ? target : "";
    char *colon = target[0] == '/' ? NULL : strstr(target, "://");
    if (!colon)
        return;
    /* The authority moves back over the slashes, which makes room for its NUL. */
    size_t len = strcspn(colon + 3, "/");
    c->request.path = colon[3 + len] ? colon + 3 + len : "/";
    c->request.scheme = target;
    c->request.authority = memmove(colon + 1, colon + 3, len);
    colon[0] = colon[1 + len] = '\0';
}

/* What llhttp lets through, but a proxy in front might read another way. */
static int check_head(const struct connection *c, struct error *err)
{
    if (c->parser.http_major != 1)
        return error_set(err, EBADMSG, "only HTTP/1.0 and HTTP/1.1 are spoken here");
    if (c->parser.content_length > INT64_MAX)
        return error_set(err, EBADMSG, "Content-Length is too large");
    if (c->parser.method == HTTP_CONNECT && c->request.length > 0)
        return error_set(err, EBADMSG, "a CONNECT has no body");
    for (struct http_field field = { 0 }; http_next_header(&c->request, &field);)
        if (!*field.name)
            return error_set(err, EBADMSG, "a header has no name");
    const char *value = NULL;
    unsigned hosts = find_headers(c, "Host", &value);
    if (hosts > 1 || (hosts == 0 && !c->now.http_1_0))
        return error_set(err, EBADMSG, "a request needs exactly one Host header");
    unsigned codings = find_headers(c, "Transfer-Encoding", &value);
    if (codings > 1 || (codings == 1 && (c->now.http_1_0 || strcasecmp(value, "chunked") != 0 ||
                                         c->request.length != HTTP_LENGTH_UNKNOWN)))
        return error_set(err, EBADMSG, "the only Transfer-Encoding is HTTP/1.1's chunked");
    return 0;
}

static int parse_head(struct connection *c, struct error *err)
{
    int64_t deadline = clock_ms() + c->limits->head_ms;
    while (c->now.reading == READING_HEAD) {
        if (need_input(c, HEAD_READ_SIZE, deadline, err) < 0)
            return c->head.len > 0 ? error_code(err) : error_set(err, ENODATA, "no request came");
        if (parse(c, err) < 0)
            return error_code(err);
        if (c->now.framing_len > HTTP_HEAD_MAX)
            return error_set(err, E2BIG, "the request's head is over the limit of %zu bytes",
                             HTTP_HEAD_MAX);
        if (c->now.header_count > HTTP_HEADERS_MAX)
            return error_set(err, E2BIG, "the request has more than %d headers", HTTP_HEADERS_MAX);
    }
    if (buf_check(&c->head, err) < 0)
        return error_code(err);
    split_target(c);
    return check_head(c, err);
}

int request_read_head(struct connection *c, struct error *err)
{
    c->now = (struct exchange){ .body_limit = UINT64_MAX, .body_stall_ms = c->limits->stall_ms };
    buf_clear(&c->head);
    buf_clear(&c->extra);
    llhttp_init(&c->parser, HTTP_REQUEST, &callbacks);
    c->parser.data = c;

    if (parse_head(c, err) < 0) {
        c->now.reading = READING_FAILED;
        return error_code(err);
    }
    c->now.framing_len = 0;
    if (c->now.reading == READING_BODY && !c->now.http_1_0) {
        const char *expect = http_header(&c->request, "Expect");
        c->now.continue_owed = expect && strcasecmp(expect, "100-continue") == 0;
    }
    return 0;
}

bool request_drainable(const struct connection *c)
{
    if (c->now.reading != READING_BODY)
        return c->now.reading == READING_DONE;
    return !c->now.continue_owed && c->request.length <= c->now.body_limit &&
           c->request.length - c->now.body_len <= DRAIN_MAX;
}

static int too_large(const struct connection *c, struct error *err)
{
    return error_set(err, EMSGSIZE, "the request's body is over the limit of %" PRIu64 " bytes",
                     c->now.body_limit);
}

int http_body_limit(struct http_request *request, uint64_t limit, struct error *err)
{
    struct connection *c = connection_of(request);
    c->now.body_limit = limit;
    if (request->length != HTTP_LENGTH_UNKNOWN && request->length > limit)
        return too_large(c, err);
    return 0;
}

void http_body_expect_pauses(struct http_request *request)
{
    struct connection *c = connection_of(request);
    c->now.body_stall_ms = c->limits->stream_ms;
}

static int send_continue(struct connection *c, int64_t deadline, struct error *err)
{
    char line[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct iovec iov = { line, sizeof(line) - 1 };
    c->now.continue_owed = false;
    if (socket_send_all(c->fd, &iov, 1, deadline, err) < 0)
        return error_set(err, ECONNABORTED, "the client has gone");
    return 0;
}

static int parse_piece(struct connection *c, struct error *err)
{
    int64_t deadline = clock_ms() + c->now.body_stall_ms;
    if (c->now.continue_owed && !http_responded(&c->request) && send_continue(c, deadline, err) < 0)
        return error_code(err);

    size_t size = MIN(c->request.length - c->now.body_len, BODY_READ_SIZE);
    while (c->now.reading == READING_BODY && c->now.piece_len == 0) {
        if (need_input(c, size, deadline, err) < 0 || parse(c, err) < 0)
            return error_code(err);
        if (c->now.framing_len > HTTP_HEAD_MAX)
            return error_set(err, EBADMSG, "chunk extensions or trailers are over %zu bytes",
                             HTTP_HEAD_MAX);
    }
    c->now.body_len += c->now.piece_len;
    return c->now.body_len > c->now.body_limit ? too_large(c, err) : 0;
}

ssize_t http_body_read(struct http_request *request, const char **ret, struct error *err)
{
    struct connection *c = connection_of(request);
    if (c->now.reading == READING_FAILED)
        return error_set(err, EBADMSG, "the request's body is broken");
    if (c->now.kept_read < c->kept.len) {
        size_t len = MIN(c->kept.len - c->now.kept_read, BODY_READ_SIZE);
        *ret = c->kept.data + c->now.kept_read;
        c->now.kept_read += len;
        return (ssize_t)len;
    }
    c->now.piece_len = 0;
    if (parse_piece(c, err) < 0) {
        c->now.reading = READING_FAILED;
        return error_code(err);
    }
    *ret = c->now.piece;
    return (ssize_t)c->now.piece_len;
}

ssize_t request_read_ready(struct connection *c, const char **ret, struct error *err)
{
    int stall_ms = c->now.body_stall_ms;
    c->now.body_stall_ms = 0;
    ssize_t n = http_body_read(&c->request, ret, err);
    c->now.body_stall_ms = stall_ms;
    if (n != -ETIME)
        return n;
    c->now.reading = READING_BODY;
    return 0;
}

bool request_has_more(const struct connection *c)
{
    return c->now.reading != READING_DONE || c->now.kept_read < c->kept.len;
}

void http_body_keep(struct http_request *request)
{
    struct connection *c = connection_of(request);
    c->now.keeps = c->request.length <= HTTP_KEPT_MAX || c->request.length == HTTP_LENGTH_UNKNOWN;
    c->kept.limit = HTTP_KEPT_MAX;
}

bool http_rewind(struct http_request *request)
{
    struct connection *c = connection_of(request);
    if (http_responded(request) || c->now.reading == READING_FAILED ||
        c->kept.len != c->now.body_len)
        return false;
    c->now.kept_read = 0;
    c->now.body_limit = UINT64_MAX;
    return true;
}

/* Only a piece that follows straight on from what is kept. */
static void keep(struct connection *c, const char *piece, size_t len)
{
    if (!c->now.keeps || c->kept.len + len != c->now.body_len)
        return;
    buf_add(&c->kept, piece, len);
    c->now.kept_read = c->kept.len;
}

int http_body_read_all(struct http_request *request, struct buf *out, struct error *err)
{
    struct connection *c = connection_of(request);
    uint64_t limit = MIN(c->now.body_limit, out->limit - out->len);
    if (http_body_limit(request, limit, err) < 0)
        return error_code(err);
    for (;;) {
        const char *piece = NULL;
        ssize_t n = http_body_read(request, &piece, err);
        if (n <= 0)
            return n < 0 ? error_code(err) : buf_check(out, err);
        buf_add(out, piece, (size_t)n);
        keep(c, piece, (size_t)n);
    }
}
