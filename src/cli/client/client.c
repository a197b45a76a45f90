#include "cli/client/client.h"

#include "base/base64.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/client/tls.h"

#include <llhttp.h>
#include <sys/socket.h>

#define PATIENCE_SECONDS 120
#define INPUT_SIZE (128 * KIB)
#define HEAD_MAX (64 * KIB)
#define JSON_MAX (64 * MIB)
#define HTTP_SWITCHING 101
#define SKIP_BODY 1 /* to llhttp, at the end of a head */

struct call {
    int fd;
    struct ssl_st *tls;
    bool streams, upgrades;
    struct buf output; /* what is about to be sent */
    llhttp_t parser;
    struct buf headers; /* name, NUL, value, NUL, and so on */
    struct buf body;    /* what the last input held of it */
    bool body_given;    /* and the caller has seen */
    bool head_complete, complete;
    char input[INPUT_SIZE];
};

static int on_header_text(llhttp_t *parser, const char *text, size_t len)
{
    struct call *call = parser->data;
    if (!call->head_complete) /* trailers come this way too, and are dropped */
        buf_add(&call->headers, text, len);
    return call->headers.error ? -1 : 0;
}

static int on_header_text_complete(llhttp_t *parser)
{
    return on_header_text(parser, "", 1);
}

static bool is_upgraded(const struct call *call)
{
    return call->upgrades && call->parser.status_code == HTTP_SWITCHING;
}

static int on_headers_complete(llhttp_t *parser)
{
    struct call *call = parser->data;
    /* The real answer follows any other 1xx. */
    call->head_complete = parser->status_code >= 200 || is_upgraded(call);
    if (!call->head_complete)
        buf_clear(&call->headers);
    return is_upgraded(call) ? SKIP_BODY : 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t len)
{
    struct call *call = parser->data;
    buf_add(&call->body, data, len);
    return call->body.error ? -1 : 0;
}

static int on_message_complete(llhttp_t *parser)
{
    struct call *call = parser->data;
    call->complete = call->head_complete;
    return call->complete ? HPE_PAUSED : 0; /* what follows is no part of the answer */
}

static const llhttp_settings_t callbacks = {
    .on_header_field = on_header_text,
    .on_header_field_complete = on_header_text_complete,
    .on_header_value = on_header_text,
    .on_header_value_complete = on_header_text_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

static int socket_error(struct error *err)
{
    if (errno == EAGAIN)
        return error_set(err, ETIMEDOUT, "the server was silent for %d s", PATIENCE_SECONDS);
    return error_set(err, ECONNRESET, "lost the connection to the server: %s", strerror(errno));
}

static int flush(struct call *call, struct error *err)
{
    struct buf *out = &call->output;
    if (buf_check(out, err) < 0)
        return error_wrap(err, "the request");
    if (call->tls && tls_write(call->tls, out->data, out->len, err) < 0)
        return error_code(err);
    for (size_t sent = 0; !call->tls && sent < out->len;) {
        ssize_t n =
            TEMP_FAILURE_RETRY(send(call->fd, out->data + sent, out->len - sent, MSG_NOSIGNAL));
        if (n < 0)
            return socket_error(err);
        sent += (size_t)n;
    }
    buf_clear(out);
    return 0;
}

static ssize_t read_input(struct call *call, struct error *err)
{
    if (call->tls)
        return tls_read(call->tls, call->input, INPUT_SIZE, err);
    ssize_t n = TEMP_FAILURE_RETRY(read(call->fd, call->input, INPUT_SIZE));
    return n < 0 ? socket_error(err) : n;
}

/* Reads once, and parses what came. */
static int receive(struct call *call, struct error *err)
{
    ssize_t n = read_input(call, err);
    if (n < 0)
        return (int)n;
    llhttp_errno_t r = n ? llhttp_execute(&call->parser, call->input, (size_t)n)
                         : llhttp_finish(&call->parser); /* which may be what ends the body */
    if (r == HPE_PAUSED && is_upgraded(call)) {
        const char *rest = llhttp_get_error_pos(&call->parser);
        buf_add(&call->body, rest, (size_t)(call->input + n - rest));
    }
    if (call->complete)
        return 0;
    if (n == 0)
        return error_set(err, ECONNRESET, "the server closed the connection before it finished");
    if (r != HPE_OK)
        return error_set(err, EPROTO, "the server's answer is not valid HTTP: %s",
                         llhttp_get_error_reason(&call->parser));
    return 0;
}

static int errno_for_status(int status)
{
    static const struct {
        int status, code;
    } table[] = {
        { 400, EINVAL }, { 401, EACCES }, { 403, EACCES }, { 404, ENOENT }, { 409, EBUSY },
        { 413, EFBIG },  { 422, EINVAL }, { 429, EAGAIN }, { 503, EAGAIN },
    };
    for (size_t i = 0; i < ARRAY_LEN(table); i++)
        if (table[i].status == status)
            return table[i].code;
    return EREMOTEIO;
}

static int refusal(struct call *call, struct error *err)
{
    int status = call->parser.status_code;
    int code = errno_for_status(status);
    if (status == 401)
        return error_set(err, code, "the server refused the API key: set BOTHY_API_KEY");
    cleanup(json_done) json_t *body = NULL;
    const json_t *error =
        call_read_json(call, &body, err) == 0 ? json_object_get(body, "error") : NULL;
    const char *sentence =
        json_string_value(json_object_get(error, "message") ?: error); /* /mcp's */
    if (sentence)
        return error_set(err, code, "%s", sentence);
    return error_set(err, code, "the server answered with HTTP status %d", status);
}

static bool is_refused(const struct call *call)
{
    return call->head_complete && call->parser.status_code >= (call->upgrades ? 200 : 300);
}

static int receive_head(struct call *call, struct error *err)
{
    while (!call->head_complete)
        if (receive(call, err) < 0)
            return error_code(err);
    return 0;
}

/* A server that refuses a request hangs up on its body; the reason is then waiting to be read. */
static int flush_or_explain(struct call *call, struct error *err)
{
    int r = flush(call, err);
    struct error ignored;
    if (r < 0 && r != -ETIMEDOUT && !call->output.error && receive_head(call, &ignored) == 0 &&
        is_refused(call))
        return refusal(call, err);
    return r;
}

static void write_upgrade(struct buf *out)
{
    char nonce[16];
    random_bytes(nonce, sizeof(nonce));
    buf_adds(out, "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                  "Sec-WebSocket-Key: ");
    base64_encode(out, nonce, sizeof(nonce));
    buf_adds(out, "\r\n");
}

static int write_request(struct buf *out, const struct endpoint *server,
                         const struct call_request *request, struct error *err)
{
    buf_addf(out, "%s %s%s HTTP/1.1\r\nHost: %s\r\n", request->method, server->prefix,
             request->path, server->authority);
    buf_adds(out, "User-Agent: bothy/" BOTHY_VERSION "\r\n");
    buf_adds(out, "Bothy-Lazy-Start: false\r\n"); /* a sandbox that is gone stays gone */
    if (request->to_tcp)
        buf_adds(out, "Connection: Upgrade\r\nUpgrade: tcp\r\n");
    else if (request->upgrades)
        write_upgrade(out);
    else if (!request->keeps_open)
        buf_adds(out, "Connection: close\r\n");
    if (request->headers)
        buf_adds(out, request->headers);
    if (request->session) {
        buf_adds(out, "Session-Id: ");
        text_add_percent_encoded(
            out, request->session); /* which changes only an id that the server refuses */
        buf_adds(out, "\r\n");
    }
    if (server->key[0])
        buf_addf(out, "Authorization: Bearer %s\r\n", server->key);
    if (request->accept)
        buf_addf(out, "Accept: %s\r\n", request->accept);
    if (request->streams) {
        buf_addf(out, "Content-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n", request->streams);
        return 0;
    }
    cleanup(buf_done) struct buf body = { .limit = JSON_MAX };
    if (request->json) {
        json_write(&body, request->json, 0);
        buf_adds(out, "Content-Type: application/json\r\n");
    }
    buf_addf(out, "Content-Length: %zu\r\n\r\n", body.len);
    buf_add(out, buf_str(&body), body.len);
    return buf_check(&body, err) < 0 ? error_wrap(err, "the request") : 0;
}

int call_open(const struct endpoint *server, const struct call_request *request, struct call **ret,
              struct error *err)
{
    cleanup(call_done) struct call *call = calloc(1, sizeof(*call));
    if (!call)
        return error_memory(err);
    call->streams = request->streams;
    call->upgrades = request->upgrades;
    call->output.limit = HEAD_MAX + JSON_MAX;
    call->headers.limit = HEAD_MAX;
    call->body.limit = INPUT_SIZE;
    llhttp_init(&call->parser, HTTP_RESPONSE, &callbacks);
    call->parser.data = call;

    call->fd = endpoint_dial(server, err);
    if (call->fd == -ECONNREFUSED)
        return error_set(err, ENOTCONN,
                         "connect to %s: %s; start a server with `bothy serve`, or set BOTHY_URL",
                         server->authority, err->message);
    if (call->fd < 0 || (server->tls && tls_open(call->fd, server->host, &call->tls, err) < 0))
        return error_set(err, ENOTCONN, "connect to %s: %s", server->authority, err->message);
    socket_set_patience(call->fd, request->patient ? 0 : PATIENCE_SECONDS);
    if (write_request(&call->output, server, request, err) < 0 || flush_or_explain(call, err) < 0)
        return error_code(err);
    *ret = take_ptr(&call);
    return 0;
}

static int write_chunk(struct call *call, const void *data, size_t len, struct error *err)
{
    buf_addf(&call->output, "%zx\r\n", len);
    buf_add(&call->output, data, len);
    buf_adds(&call->output, "\r\n");
    return flush_or_explain(call, err);
}

int call_write(void *call, const void *data, size_t len, struct error *err)
{
    for (size_t sent = 0; sent < len; sent += MIB)
        if (write_chunk(call, (const char *)data + sent, MIN(len - sent, MIB), err) < 0)
            return error_code(err);
    return 0;
}

int call_response(struct call *call, struct error *err)
{
    if ((call->streams && write_chunk(call, "", 0, err) < 0) || receive_head(call, err) < 0)
        return error_code(err);
    return is_refused(call) ? refusal(call, err) : 0;
}

const char *call_header(const struct call *call, const char *name)
{
    const char *end = buf_str(&call->headers) + call->headers.len;
    for (const char *at = buf_str(&call->headers); at < end;) {
        const char *value = at + strlen(at) + 1;
        if (value >= end)
            break;
        if (strcasecmp(at, name) == 0)
            return value;
        at = value + strlen(value) + 1;
    }
    return NULL;
}

ssize_t call_read(struct call *call, const char **ret, struct error *err)
{
    if (call->body_given)
        buf_clear(&call->body);
    call->body_given = true;
    if (is_upgraded(call) && call->body.len == 0) {
        *ret = call->input;
        return read_input(call, err);
    }
    while (call->body.len == 0 && !call->complete)
        if (receive(call, err) < 0)
            return error_code(err);
    *ret = buf_str(&call->body);
    return (ssize_t)call->body.len;
}

int call_send(struct call *call, const void *data, size_t len, struct error *err)
{
    buf_add(&call->output, data, len);
    return flush(call, err);
}

ssize_t call_send_some(struct call *call, const void *data, size_t len, struct error *err)
{
    ssize_t n = (ssize_t)len;
    if (call->tls ? tls_write(call->tls, data, len, err) == 0
                  : (n = send(call->fd, data, len, MSG_NOSIGNAL)) >= 0)
        return n;
    if (errno == EAGAIN && (!call->tls || err->code == ETIMEDOUT))
        return 0;
    return call->tls ? error_code(err) : socket_error(err);
}

bool call_end_sending(struct call *call)
{
    if (call->tls && !tls_end_writing(call->tls))
        return false;
    shutdown(call->fd, SHUT_WR);
    return true;
}

int call_fd(const struct call *call)
{
    return call->fd;
}

bool call_has_unread(const struct call *call)
{
    return call->body.len > 0 && !call->body_given;
}

int call_read_json(struct call *call, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = JSON_MAX };
    const char *piece = NULL;
    for (ssize_t n; !text.error && (n = call_read(call, &piece, err)) != 0;) {
        if (n < 0)
            return (int)n;
        buf_add(&text, piece, (size_t)n);
    }
    if (buf_check(&text, err) < 0)
        return error_set(err, EPROTO, "the server's answer: %s", err->message);
    /* Not json_parse(): a lab's results may have more values than it takes. */
    json_error_t why;
    json_t *value = json_loadb(buf_str(&text), text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &why);
    if (!value)
        return error_set(err, EPROTO, "the server's answer: not valid JSON: %s", why.text);
    *ret = value;
    return 0;
}

void call_done(struct call **call)
{
    if (!*call)
        return;
    tls_done(&(*call)->tls);
    fd_done(&(*call)->fd);
    buf_done(&(*call)->output);
    buf_done(&(*call)->headers);
    buf_done(&(*call)->body);
    free(take_ptr(call));
}

int call_json(const struct endpoint *server, const struct call_request *request, json_t **ret,
              struct error *err)
{
    cleanup(call_done) struct call *call = NULL;
    if (call_open(server, request, &call, err) < 0 || call_response(call, err) < 0)
        return error_code(err);
    return ret ? call_read_json(call, ret, err) : 0;
}
