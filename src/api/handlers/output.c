#include "api/handlers/output.h"

#include "api/handlers/command.h"
#include "base/text.h"
#include "http/sse.h"

#include <inttypes.h>

#define BATCH_FULL (64 * KIB)

static const char *const stream_names[PROCESS_STREAMS] = { "stdout", "stderr" };

struct relay {
    struct call *call;
    struct sse sse;
    struct characters streams[PROCESS_STREAMS];
    const uint64_t *timeout_ms;
};

int characters_next(struct characters *stream, const char *data, size_t len, struct iovec *ret,
                    struct error *err)
{
    struct buf *held = &stream->bytes;
    held->limit = 2 * PROCESS_CHUNK_MAX;
    buf_drop(held, stream->given);
    if (data && held->len == 0) { /* the usual case, which copies three bytes at most */
        size_t whole = len - utf8_unfinished(data, len);
        if (whole < len)
            buf_add(held, data + whole, len - whole);
        stream->given = 0;
        *ret = (struct iovec){ (void *)data, whole };
    } else {
        if (data)
            buf_add(held, data, len);
        stream->given = held->len - (data ? utf8_unfinished(held->data, held->len) : 0);
        *ret = (struct iovec){ held->data, stream->given };
    }
    return buf_check(held, err);
}

void characters_done(struct characters *stream)
{
    buf_done(&stream->bytes);
}

static int add_output(struct relay *relay, int stream, const char *data, size_t len,
                      struct error *err)
{
    struct iovec whole;
    if (characters_next(&relay->streams[stream], data, len, &whole, err) < 0)
        return error_code(err);
    if (whole.iov_len > 0)
        sse_add_base64(&relay->sse, stream_names[stream], whole.iov_base, whole.iov_len);
    return 0;
}

static int add_dropped(struct relay *relay, const struct process_event *event, struct error *err)
{
    for (int i = 0; i < PROCESS_STREAMS; i++) {
        if (event->dropped[i] == 0)
            continue;
        if (add_output(relay, i, NULL, 0, err) < 0)
            return error_code(err);
        cleanup(json_done) json_t *payload = json_pack("{s:s, s:I}", "stream", stream_names[i],
                                                       "bytes", (json_int_t)event->dropped[i]);
        sse_add_json(&relay->sse, "dropped", payload);
    }
    return 0;
}

/* For clients that show a command's output and know nothing of `reason`. */
static void add_explanation(struct relay *relay, enum process_end how)
{
    char line[96] = "";
    if (how == PROCESS_TIMED_OUT)
        text_format(line, sizeof(line), "Command timed out after %" PRIu64 "ms\n",
                    *relay->timeout_ms);
    else if (how == PROCESS_OUT_OF_MEMORY)
        text_copy(line, sizeof(line), "Command was killed: the sandbox ran out of memory\n");
    else if (how == PROCESS_DISK_FULL)
        text_copy(line, sizeof(line),
                  "The sandbox is out of disk space, and cannot write until files are deleted\n");
    if (*line)
        sse_add_base64(&relay->sse, "stderr", line, strlen(line));
}

/* Ends the stream with `exit`, or if that is NULL with the failure in `err`. */
static int finish(struct relay *relay, const struct process_exit *exit, struct error *err)
{
    for (int i = 0; i < PROCESS_STREAMS; i++)
        if (add_output(relay, i, NULL, 0, err) < 0)
            return error_code(err);
    cleanup(json_done) json_t *payload = NULL;
    if (exit) {
        if (relay->timeout_ms)
            add_explanation(relay, exit->how);
        relay->call->exit_code = exit->code;
        payload = describe_exit(exit);
    } else {
        relay->call->failure = "exec_transport_error";
        payload = json_pack("{s:o, s:s}", "error", json_lossy(err->message, strlen(err->message)),
                            "code", relay->call->failure);
    }
    sse_add_json(&relay->sse, exit ? "exit" : "error", payload);
    return sse_end(&relay->sse, err);
}

static void relay_done(struct relay *relay)
{
    sse_done(&relay->sse);
    for (int i = 0; i < PROCESS_STREAMS; i++)
        characters_done(&relay->streams[i]);
}

/* Events that are ready together leave together, and nothing is held back across a wait. */
int output_stream(struct call *call, struct process *process, const uint64_t *timeout_ms,
                  struct error *err)
{
    cleanup(relay_done) struct relay relay = {
        .call = call,
        .sse = sse_begin(call->request),
        .timeout_ms = timeout_ms,
    };
    for (;;) {
        struct process_event event;
        int r = process_next(process, 0, &event, err);
        if (r == -ETIMEDOUT)
            r = sse_wait(&relay.sse, process_fd(process), NEVER, err);
        else if (r < 0 || event.kind == PROCESS_EXIT)
            return finish(&relay, r < 0 ? NULL : &event.exit, err);
        else if (event.kind == PROCESS_DROPPED)
            r = add_dropped(&relay, &event, err);
        else
            r = add_output(&relay, event.kind == PROCESS_STDERR, event.data, event.len, err);
        if (r == -ECOMM)
            return finish(&relay, NULL, err);
        if (r < 0 || (relay.sse.batch.len >= BATCH_FULL && sse_flush(&relay.sse, err) < 0))
            return error_code(err);
    }
}
