/* Server-sent events. Events gather in a batch, and a batch leaves in one send. The stream is pure
 * ASCII, because some clients decode each read on its own.
 *
 *     cleanup(sse_done) struct sse sse = sse_begin(request); */
#pragma once
#include "http/http.h"

#define SSE_BATCH_MAX (256 * MIB)
#define SSE_KEEP_ALIVE_MS 15000

struct sse {
    struct http_request *request;
    struct buf batch;
    int64_t sent_at;
};

/* Begins a 200 response. Its head leaves with the first flush. */
struct sse sse_begin(struct http_request *request);

/* `name` is the program's own text. A failure, such as a NULL `value`, shows at the next flush. */
void sse_add_json(struct sse *sse, const char *name, const json_t *value);
void sse_add_base64(struct sse *sse, const char *name, const void *data, size_t len);

/* An event that a client can resume after. `data` is one line of ASCII. */
void sse_add_numbered(struct sse *sse, int64_t number, const char *name, const char *data);

must_check int sse_flush(struct sse *sse, struct error *err);

/* Flushes, then waits as http_wait() does, sending a comment whenever the stream has been silent
 * for SSE_KEEP_ALIVE_MS, so that proxies keep it open. */
must_check int sse_wait(struct sse *sse, int fd, int64_t deadline, struct error *err);

/* Flushes, and ends the response. */
must_check int sse_end(struct sse *sse, struct error *err);

void sse_done(struct sse *sse);
