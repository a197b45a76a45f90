#include "http/sse.h"
#include "base/base64.h"

struct sse sse_begin(struct http_request *request)
{
    http_add_header(request, "Cache-Control", "no-cache");
    http_add_header(request, "X-Accel-Buffering", "no"); /* or nginx holds events back */
    http_stream_begin(request, 200, "text/event-stream", HTTP_LENGTH_UNKNOWN);
    return (struct sse){ .request = request, .batch.limit = SSE_BATCH_MAX, .sent_at = clock_ms() };
}

static void begin_event(struct sse *sse, const char *name)
{
    buf_adds(&sse->batch, "event: ");
    buf_adds(&sse->batch, name);
    buf_adds(&sse->batch, "\ndata: ");
}

void sse_add_json(struct sse *sse, const char *name, const json_t *value)
{
    begin_event(sse, name);
    json_write(&sse->batch, value, JSON_ENSURE_ASCII);
    buf_adds(&sse->batch, "\n\n");
}

void sse_add_base64(struct sse *sse, const char *name, const void *data, size_t len)
{
    begin_event(sse, name);
    base64_encode(&sse->batch, data, len);
    buf_adds(&sse->batch, "\n\n");
}

void sse_add_numbered(struct sse *sse, int64_t number, const char *name, const char *data)
{
    begin_event(sse, name);
    buf_adds(&sse->batch, data);
    buf_addf(&sse->batch, "\nid: %jd\n\n", (intmax_t)number);
}

int sse_flush(struct sse *sse, struct error *err)
{
    if (buf_check(&sse->batch, err) < 0 ||
        http_stream_send(sse->request, sse->batch.data, sse->batch.len, err) < 0)
        return error_code(err);
    if (sse->batch.len > 0)
        sse->sent_at = clock_ms();
    buf_clear(&sse->batch);
    return 0;
}

int sse_wait(struct sse *sse, int fd, int64_t deadline, struct error *err)
{
    for (;;) {
        if (sse_flush(sse, err) < 0)
            return error_code(err);
        int64_t comment_at = sse->sent_at + SSE_KEEP_ALIVE_MS;
        int result = http_wait(sse->request, fd, MIN(deadline, comment_at), err);
        if (result != -ETIMEDOUT || deadline < comment_at)
            return result;
        buf_adds(&sse->batch, ": keep-alive\n\n");
    }
}

int sse_end(struct sse *sse, struct error *err)
{
    if (buf_check(&sse->batch, err) < 0)
        return error_code(err);
    return http_stream_end(sse->request, sse->batch.data, sse->batch.len, err);
}

void sse_done(struct sse *sse)
{
    buf_done(&sse->batch);
}
