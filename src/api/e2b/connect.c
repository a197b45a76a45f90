#include "api/e2b/connect.h"

#include "base/base64.h"
#include "base/text.h"

#include <arpa/inet.h>

/* A frame is a byte of flags, a length in four, and a message. */
#define PREFIX_SIZE 5
#define FLAG_END 2

#define BATCH_FULL (64 * KIB)
#define TIMEOUT_MS_MAX (UINT64_C(1) << 53)
#define KEEPALIVE_S 90

const struct failure connect_failures[] = {
    { EEXIST, 409, "already_exists" },
    { ETIMEDOUT, 504, "deadline_exceeded" },
    { EAGAIN, 429, "capacity_exceeded" }, /* SDKs take `unavailable` for a sandbox that is gone */
    { 0, 500, "internal_error" },
};

const char *connect_code(int status)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {
        { 400, "invalid_argument" },   { 401, "unauthenticated" },    { 403, "permission_denied" },
        { 404, "not_found" },          { 409, "already_exists" },     { 413, "resource_exhausted" },
        { 429, "resource_exhausted" }, { 501, "unimplemented" },      { 503, "unavailable" },
        { 504, "deadline_exceeded" },  { 507, "resource_exhausted" },
    };
    for (size_t i = 0; i < ARRAY_LEN(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return "internal";
}

int connect_user(const struct call *call, char ret[static CONNECT_USER_SIZE], struct error *err)
{
    static const char scheme[] = "Basic ";
    const char *value = http_header(call->request, "Authorization");
    *ret = '\0';
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return 0;
    value += strlen(scheme);
    cleanup(buf_done) struct buf pair = { .limit = HTTP_HEAD_MAX };
    if (base64_decode(&pair, value, strlen(value), err) < 0 ||
        !text_format(ret, CONNECT_USER_SIZE, "%.*s", (int)strcspn(buf_str(&pair), ":"),
                     buf_str(&pair)))
        return error_set(err, EKEYREJECTED, "the Authorization header names no user");
    return 0;
}

static int check_deadline(const struct connect_stream *stream, struct error *err)
{
    return clock_ms() < stream->deadline ? 0 : error_set(err, ETIMEDOUT, "the deadline has passed");
}

/* Returns whether `len` bytes are there before the body ends. */
static int fill(struct connect_stream *stream, size_t len, struct error *err)
{
    while (stream->received.len < len) {
        const char *piece;
        ssize_t n = http_body_read(stream->call->request, &piece, err);
        if (n <= 0)
            return (int)n;
        buf_add(&stream->received, piece, (size_t)n);
        if (buf_check(&stream->received, err) < 0)
            return error_code(err);
    }
    return 1;
}

int connect_receive(struct connect_stream *stream, json_t **ret, struct error *err)
{
    struct buf *in = &stream->received;
    uint32_t len = 0;
    int whole = fill(stream, PREFIX_SIZE, err);
    if (whole > 0) {
        memcpy(&len, in->data + 1, sizeof(len));
        len = ntohl(len);
        if (in->data[0] != 0)
            return error_set(err, ENOSYS, "messages must be uncompressed JSON");
        if (len > CONNECT_MESSAGE_MAX)
            return error_set(err, EMSGSIZE, "a message is over the limit of %zu bytes",
                             CONNECT_MESSAGE_MAX);
        whole = fill(stream, PREFIX_SIZE + len, err);
    }
    if (whole <= 0)
        return whole < 0 || in->len == 0 ? whole : error_set(err, EINVAL, "a frame is cut short");
    cleanup(json_done) json_t *message = NULL;
    if (json_parse(in->data + PREFIX_SIZE, len, &message, err) < 0)
        return error_wrap(err, "the request's message");
    if (!json_is_object(message))
        return error_set(err, EINVAL, "the request's message must be a JSON object");
    buf_drop(in, PREFIX_SIZE + len);
    if (check_deadline(stream, err) < 0)
        return error_code(err);
    *ret = take_ptr(&message);
    return 1;
}

/* Returns where the message starts, for frame_close(). */
static size_t frame_open(struct buf *batch, char flags)
{
    buf_add(batch, (char[PREFIX_SIZE]){ flags }, PREFIX_SIZE);
    return batch->len;
}

static void frame_close(struct buf *batch, size_t start)
{
    uint32_t len = htonl((uint32_t)(batch->len - start));
    if (!batch->error)
        memcpy(batch->data + start - sizeof(len), &len, sizeof(len));
}

static void add_json(struct buf *batch, char flags, json_t *message)
{
    size_t start = frame_open(batch, flags);
    json_write(batch, message, 0);
    frame_close(batch, start);
    json_decref(message);
}

static int begin_once(struct connect_stream *stream, struct error *err)
{
    struct http_request *request = stream->call->request;
    if (!http_responded(request)) {
        http_add_header(request, "X-Accel-Buffering", "no"); /* or nginx holds frames back */
        http_stream_begin(request, 200, "application/connect+json", HTTP_LENGTH_UNKNOWN);
    }
    return buf_check(&stream->batch, err);
}

static int flush(struct connect_stream *stream, struct error *err)
{
    struct buf *batch = &stream->batch;
    if (batch->len == 0)
        return buf_check(batch, err);
    if (begin_once(stream, err) < 0 ||
        http_stream_send(stream->call->request, batch->data, batch->len, err) < 0)
        return error_code(err);
    stream->sent_at = clock_ms();
    buf_clear(batch);
    return 0;
}

static int settle(struct connect_stream *stream, struct error *err)
{
    if (buf_check(&stream->batch, err) < 0 ||
        (stream->batch.len >= BATCH_FULL && flush(stream, err) < 0))
        return error_code(err);
    return check_deadline(stream, err);
}

int connect_send(struct connect_stream *stream, json_t *message, struct error *err)
{
    add_json(&stream->batch, 0, message);
    return settle(stream, err);
}

int connect_send_bytes(struct connect_stream *stream, const char *before, struct iovec data,
                       const char *after, struct error *err)
{
    size_t start = frame_open(&stream->batch, 0);
    buf_adds(&stream->batch, before);
    base64_encode(&stream->batch, data.iov_base, data.iov_len);
    buf_adds(&stream->batch, after);
    frame_close(&stream->batch, start);
    return settle(stream, err);
}

int connect_wait(struct connect_stream *stream, int fd, struct error *err)
{
    for (;;) {
        if (flush(stream, err) < 0)
            return error_code(err);
        int64_t ping_at = stream->keepalive ? stream->sent_at + stream->silence_ms : NEVER;
        int r = http_wait(stream->call->request, fd, MIN(stream->deadline, ping_at), err);
        if (r != -ETIMEDOUT)
            return r;
        if (check_deadline(stream, err) < 0)
            return error_code(err);
        if (!stream->keepalive)
            continue;
        size_t start = frame_open(&stream->batch, 0);
        buf_adds(&stream->batch, stream->keepalive);
        frame_close(&stream->batch, start);
    }
}

static int read_times(struct connect_stream *stream, struct error *err)
{
    const char *timeout = http_header(stream->call->request, "Connect-Timeout-Ms");
    const char *interval = http_header(stream->call->request, "Keepalive-Ping-Interval");
    uint64_t ms = 0, seconds;
    if (timeout && !text_to_u64(timeout, TIMEOUT_MS_MAX, &ms))
        return error_set(err, EINVAL, "Connect-Timeout-Ms must be a whole number");
    if (!interval || !text_to_u64(interval, INT32_MAX, &seconds) || seconds == 0)
        seconds = KEEPALIVE_S;
    stream->sent_at = clock_ms();
    stream->deadline = ms ? stream->sent_at + (int64_t)ms : NEVER;
    stream->silence_ms = (int64_t)seconds * 1000;
    return 0;
}

static int run(struct connect_stream *stream, connect_handler *handle, bool only_one,
               struct error *err)
{
    cleanup(json_done) json_t *request = NULL;
    if (read_times(stream, err) < 0 || connect_receive(stream, &request, err) < 0)
        return error_code(err);
    if (!request)
        return error_set(err, EINVAL, "the request has no message");
    /* A body that is read to its end lets the connection be used again. */
    int more = only_one ? fill(stream, 1, err) : 0;
    if (more != 0)
        return more < 0 ? more : error_set(err, EINVAL, "the request has more than one message");
    return handle(stream, request, err);
}

static json_t *describe_failure(struct call *call, const struct error *err)
{
    const struct failure *failure = failure_of(connect_failures, err->code);
    call->failure = failure->code;
    return json_pack("{s:{s:s, s:o}}", "error", "code", connect_code(failure->status), "message",
                     json_lossy(err->message, strlen(err->message)));
}

static void stream_done(struct connect_stream *stream)
{
    buf_done(&stream->received);
    buf_done(&stream->batch);
}

static int serve(struct call *call, connect_handler *handle, bool only_one, struct error *err)
{
    cleanup(stream_done) struct connect_stream stream = {
        .call = call,
        .received.limit = 2 * CONNECT_MESSAGE_MAX,
        .batch.limit = 2 * CONNECT_MESSAGE_MAX,
    };
    int r = run(&stream, handle, only_one, err);
    if (r == -EIDRM || r == -ECONNABORTED)
        return r;
    add_json(&stream.batch, FLAG_END, r < 0 ? describe_failure(call, err) : json_object());
    if (begin_once(&stream, err) < 0)
        return error_code(err);
    return http_stream_end(call->request, stream.batch.data, stream.batch.len, err);
}

int connect_serve(struct call *call, connect_handler *handle, struct error *err)
{
    return serve(call, handle, true, err);
}

int connect_serve_upload(struct call *call, connect_handler *handle, struct error *err)
{
    http_body_expect_pauses(call->request);
    return serve(call, handle, false, err);
}
