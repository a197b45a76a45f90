/* Sends a kernel its requests, and parts its records from the output around them. */
#include "base/text.h"
#include "code/internal.h"
#include "sandbox/transfer.h"

#define LIFE_CHECK_MS 1000
#define REQUEST_MAX (CODE_SOURCE_MAX + PROCESS_ARGS_MAX)

int link_open(struct link *link, const struct context *context, const struct process_record *record,
              struct error *err)
{
    *link = (struct link){ context, .event.limit = CODE_RESULTS_MAX, .mark = { RECORD_MARK } };
    struct process_watch watch = { .follow = true, .paced = true };
    for (int i = 0; i < PROCESS_STREAMS; i++) {
        link->streams[i].bytes.limit = PROCESS_CHUNK_MAX + RECORD_MAX;
        watch.from[i] = record->written[i];
    }
    if (process_watch(context->sandbox, context->process, &watch, &link->output, err) < 0)
        return error_code(err);
    /* A kernel that has just died takes no input, and link_next() will tell of its death. */
    int r = transfer_to_stdin(context->sandbox, context->process, false, &link->input, err);
    return r == -EPIPE ? 0 : r;
}

static void add_field(struct buf *request, const char *text)
{
    buf_add(request, text, strlen(text) + 1);
}

int link_send(struct link *link, const char *verb, const char *code, const char *const *env,
              struct error *err)
{
    random_id(link->mark + 1);
    link->reminder = 0;
    link->streams[PROCESS_STDOUT].done = link->streams[PROCESS_STDERR].done = false;
    cleanup(buf_done) struct buf request = { .limit = REQUEST_MAX };
    add_field(&request, verb);
    add_field(&request, link->mark + 1);
    add_field(&request, code);
    for (; env && *env; env++)
        add_field(&request, *env);
    add_field(&request, "");
    if (buf_check(&request, err) < 0)
        return error_set(err, E2BIG, "the code and its variables are %s", err->message);
    int r = link->input ? transfer_write(link->input, request.data, request.len, err) : 0;
    return r == -EPIPE ? 0 : r;
}

/* The length of what is surely not a record of this request. */
static size_t plain_length(const struct link *link, const char *data, size_t len)
{
    for (const char *at = data; (at = memchr(at, RECORD_MARK, len - (size_t)(at - data))); at++) {
        size_t before = (size_t)(at - data), left = len - before;
        if (memcmp(at, link->mark, MIN(left, ID_SIZE)) == 0 &&
            (left < RECORD_MAX || memchr(at, '\n', RECORD_MAX)))
            return before;
    }
    return link->exited ? len : len - utf8_unfinished(data, len);
}

/* `text` is a record after its token, with a NUL for its newline. Returns whether `ret` is set. */
static bool take_record(struct link *link, struct link_stream *stream, const char *text,
                        struct link_item *ret)
{
    switch (*text) {
    case RECORD_OPEN:
        buf_clear(&link->event);
        /* fall through */
    case RECORD_MORE:
        buf_adds(&link->event, text + 1);
        return false;
    case RECORD_CLOSE:
        buf_adds(&link->event, text + 1);
        *ret = (struct link_item){ link->event.error ? LINK_OVERSIZED : LINK_EVENT,
                                   .data = buf_str(&link->event), .len = link->event.len };
        return true;
    case RECORD_DONE:
        stream->done = text_to_u64(text + 1, INT32_MAX, &link->count);
        return false;
    default:
        return false;
    }
}

static bool take_item(struct link *link, int index, struct link_item *ret)
{
    struct link_stream *stream = &link->streams[index];
    while (!stream->done && stream->at < stream->bytes.len) {
        char *data = stream->bytes.data + stream->at;
        size_t len = stream->bytes.len - stream->at, plain = plain_length(link, data, len);
        if (plain > 0) {
            stream->at += plain;
            *ret = (struct link_item){ LINK_TEXT, index, data, plain };
            return true;
        }
        char *end = memchr(data, '\n', len);
        if (!end)
            break;
        *end = '\0';
        stream->at += (size_t)(end - data) + 1;
        if (take_record(link, stream, data + ID_SIZE, ret))
            return true;
    }
    return false;
}

/* A process has not ended while its children hold its outputs, so a silent one is asked after. */
static int wait_for_output(struct link *link, const struct code_listener *listener,
                           int64_t deadline, struct error *err)
{
    int64_t check = clock_ms() + LIFE_CHECK_MS;
    int r = listener_wait(listener, process_fd(link->output), MIN(deadline, check), err);
    if (r != -ETIMEDOUT || deadline <= check)
        return r;
    return kernel_signal(link->context, link->reminder, err) == -ECHILD
               ? kernel_kill(link->context, err)
               : 0;
}

static int receive(struct link *link, const struct code_listener *listener, int64_t deadline,
                   struct error *err)
{
    if (clock_ms() >= deadline)
        return error_set(err, ETIMEDOUT, "the kernel did not answer in time");
    struct process_event event;
    int r = process_next(link->output, 0, &event, err);
    if (r < 0)
        return r == -ETIMEDOUT ? wait_for_output(link, listener, deadline, err) : r;
    link->exited = event.kind == PROCESS_EXIT;
    if (event.kind != PROCESS_STDOUT && event.kind != PROCESS_STDERR)
        return 0;
    struct link_stream *stream = &link->streams[event.kind];
    buf_drop(&stream->bytes, stream->done ? stream->bytes.len : stream->at);
    stream->at = 0;
    buf_add(&stream->bytes, event.data, event.len);
    return buf_check(&stream->bytes, err);
}

int link_next(struct link *link, const struct code_listener *listener, int64_t deadline,
              struct link_item *ret, struct error *err)
{
    while (!take_item(link, PROCESS_STDOUT, ret) && !take_item(link, PROCESS_STDERR, ret)) {
        bool done = link->streams[PROCESS_STDOUT].done && link->streams[PROCESS_STDERR].done;
        if (done || link->exited) {
            *ret = (struct link_item){ done ? LINK_DONE : LINK_DEAD };
            break;
        }
        if (receive(link, listener, deadline, err) < 0)
            return error_code(err);
    }
    return 0;
}

void link_done(struct link *link)
{
    process_done(&link->output);
    transfer_done(&link->input);
    for (int i = 0; i < PROCESS_STREAMS; i++)
        buf_done(&link->streams[i].bytes);
    buf_done(&link->event);
}
