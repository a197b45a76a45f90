#include "api/handlers/agents_trace.h"

#include "api/handlers/agents.h"
#include "api/paging.h"
#include "api/route.h"
#include "base/text.h"
#include "http/sse.h"

#define BATCH_ENOUGH (4 * MIB) /* and of a page */
#define BATCH_MAX (256 * MIB)

int agents_measure(struct agent *agent, struct trace_extent *ret, struct error *err)
{
    cleanup(json_done) json_t *about = NULL;
    if (agent_describe(agent, &about, err) < 0)
        return error_code(err);
    *ret = (struct trace_extent){
        .events = json_int(about, "events"),
        .turns = json_int(about, "turns") + json_int(about, "queued"),
        .idle = streq(json_text(about, "state"), "idle"),
    };
    return 0;
}

static int copy_entry(const struct run_entry *entry, void *context, struct error *err)
{
    struct buf *batch = context;
    if (batch->len >= BATCH_ENOUGH)
        return error_set(err, ENOBUFS, "the batch is full");
    buf_add(batch, &entry->number, sizeof(entry->number));
    buf_add(batch, entry->type, strlen(entry->type) + 1);
    buf_add(batch, entry->data, strlen(entry->data) + 1);
    return buf_check(batch, err);
}

enum progress {
    TRACE_IDLE,
    TRACE_BUSY, /* wait for the reader's descriptor */
    TRACE_MORE, /* read again at once */
};

/* As trace_read(), but `visit` runs with the catalog unlocked, so it may take the time to parse. */
static int read_some(struct trace_reader *reader, run_entry_visitor *visit, void *context,
                     struct error *err)
{
    cleanup(buf_done) struct buf batch = { .limit = BATCH_MAX };
    int more = trace_read(reader, copy_entry, &batch, err);
    if (more < 0 && more != -ENOBUFS)
        return more;
    for (size_t at = 0; at < batch.len;) {
        struct run_entry entry = { .type = batch.data + at + sizeof(entry.number) };
        memcpy(&entry.number, batch.data + at, sizeof(entry.number));
        entry.data = entry.type + strlen(entry.type) + 1;
        at = (size_t)(entry.data - batch.data) + strlen(entry.data) + 1;
        if (visit(&entry, context, err) < 0)
            return error_code(err);
    }
    return more == 0 ? TRACE_IDLE : batch.len > 0 ? TRACE_MORE : TRACE_BUSY;
}

/* Visits the events that there are by now, or until `*enough`. */
static int read_stored(struct agent *agent, int64_t after, run_entry_visitor *visit, void *context,
                       const bool *enough, struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { .after = after };
    int result = trace_open(agent, &reader, err) ?: TRACE_MORE;
    while (result == TRACE_MORE && !*enough)
        result = read_some(&reader, visit, context, err);
    return MIN(result, 0);
}

static int parse_entry(const struct run_entry *entry, json_t **ret, struct error *err)
{
    if (json_parse(entry->data, strlen(entry->data), ret, err) < 0)
        return error_set(err, EIO, "event %jd is damaged", (intmax_t)entry->number);
    return 0;
}

/* ---- As a stream. */

struct stream {
    struct sse *sse;
    int64_t turn;
    bool turn_ended;
};

static int stream_entry(const struct run_entry *entry, void *context, struct error *err)
{
    struct stream *stream = context;
    cleanup(json_done) json_t *data = NULL;
    if (stream->turn && parse_entry(entry, &data, err) < 0)
        return error_code(err);
    if (stream->turn_ended || json_int(data, "turn") != stream->turn)
        return 0;
    sse_add_numbered(stream->sse, entry->number, entry->type, entry->data);
    stream->turn_ended = stream->turn && streq(entry->type, "turn_ended");
    return 0;
}

int agents_stream(struct call *call, struct agent *agent, struct trace_window window,
                  struct error *err)
{
    cleanup(json_done) json_t *past = NULL; /* its end may lie before the window */
    cleanup(trace_close) struct trace_reader reader = { .after = window.after };
    if (trace_open(agent, &reader, err) < 0 ||
        (window.turn && agent_outcome(agent, window.turn, &past, err) < 0))
        return error_code(err);
    cleanup(sse_done) struct sse sse = sse_begin(call->request);
    struct stream stream = { &sse, window.turn };
    for (;;) {
        int progress = read_some(&reader, stream_entry, &stream, err);
        if (progress < 0 && progress != -ENOENT)
            return progress;
        if (progress == -ENOENT || stream.turn_ended || (past && progress != TRACE_MORE) ||
            (progress == TRACE_IDLE && !window.endless))
            return sse_end(&sse, err);
        if ((progress == TRACE_MORE ? sse_flush(&sse, err)
                                    : sse_wait(&sse, reader.fd, NEVER, err)) < 0)
            return error_code(err);
    }
}

static int skip_entry(maybe_unused const struct run_entry *entry, maybe_unused void *context,
                      maybe_unused struct error *err)
{
    return 0;
}

int agents_await(struct call *call, struct agent *agent, int64_t turn, json_t **ret,
                 struct error *err)
{
    cleanup(trace_close) struct trace_reader reader = { .after = INT64_MAX };
    if (trace_open(agent, &reader, err) < 0)
        return error_code(err);
    for (;;) {
        int more = trace_read(&reader, skip_entry, NULL, err);
        if (more < 0 || agent_outcome(agent, turn, ret, err) < 0)
            return error_code(err);
        if (*ret)
            return 0;
        if (!more)
            return error_set(err, ECANCELED, "the agent was cleared before the turn ended");
        if (http_wait(call->request, reader.fd, NEVER, err) < 0)
            return error_code(err);
    }
}

/* ---- In pages. */

struct page {
    json_t *items;
    size_t limit, size;
    int64_t turn, last;
    bool has_more;
};

static bool page_takes(struct page *page, size_t size)
{
    page->has_more = json_array_size(page->items) == page->limit || page->size >= BATCH_ENOUGH;
    page->size += size;
    return !page->has_more;
}

static void page_respond(struct call *call, const char *name, const struct page *page)
{
    char cursor[PAGING_PLACE_SIZE] = "";
    if (page->has_more)
        text_format(cursor, sizeof(cursor), "%jd", (intmax_t)page->last);
    paging_respond(call, name, page->items, cursor);
}

static int read_cursor(const struct paging *paging, int64_t *ret, struct error *err)
{
    uint64_t number = (uint64_t)*ret;
    if (paging->cursor && !text_to_u64(paging->cursor, INT64_MAX, &number))
        return paging_bad_cursor(err);
    *ret = (int64_t)number;
    return 0;
}

static int page_entry(const struct run_entry *entry, void *context, struct error *err)
{
    struct page *page = context;
    cleanup(json_done) json_t *data = NULL;
    if (page->has_more)
        return 0;
    if (parse_entry(entry, &data, err) < 0)
        return error_code(err);
    if ((page->turn && json_int(data, "turn") != page->turn) ||
        !page_takes(page, strlen(entry->data)))
        return 0;
    page->last = entry->number;
    json_t *item = json_pack("{s:I, s:s, s:O}", "number", (json_int_t)entry->number, "type",
                             entry->type, "data", data);
    return json_array_append_new(page->items, item) < 0 ? error_memory(err) : 0;
}

static int respond_events(struct call *call, struct agent *agent, const struct paging *paging,
                          struct trace_window window, struct error *err)
{
    cleanup(json_done) json_t *items = json_array();
    struct page page = { items, paging->limit, .turn = window.turn };
    if (window.endless)
        return error_set(err, EINVAL, "follow is for a stream, and this asks for a page");
    if (read_cursor(paging, &window.after, err) < 0 ||
        read_stored(agent, window.after, page_entry, &page, &page.has_more, err) < 0)
        return error_code(err);
    page_respond(call, "events", &page);
    return 0;
}

static int read_window(const struct call *call, const struct trace_extent *extent,
                       struct trace_window *ret, struct error *err)
{
    /* A browser repeats its first address when it reconnects, so the header counts for more. */
    const char *last = http_header(call->request, "Last-Event-ID");
    uint64_t after = 0, turn = 0;
    if (call_query_count(call, "after", (uint64_t)extent->events, &after, err) < 0 ||
        call_query_count(call, "turn", (uint64_t)extent->turns, &turn, err) < 0 ||
        call_query_flag(call, "follow", &ret->endless, err) < 0)
        return error_code(err);
    if (last && *last && !text_to_u64(last, (uint64_t)extent->events, &after))
        return error_set(err, EINVAL, "Last-Event-ID must be the id of one of its %jd events",
                         (intmax_t)extent->events);
    if (turn && ret->endless)
        return error_set(err, EINVAL, "give turn or follow, not both");
    ret->after = (int64_t)after;
    ret->turn = (int64_t)turn;
    return 0;
}

int handle_agent_events(struct call *call, struct error *err)
{
    static const char *const names[] = { "after", "turn", "follow", PAGING_NAMES };
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(agent_done) struct agent *agent = NULL;
    struct trace_extent extent;
    struct trace_window window = { 0 };
    if (paging_read(call, names, &paging, err) < 0 || agents_open(call, NULL, &agent, err) < 0 ||
        agents_measure(agent, &extent, err) < 0 || read_window(call, &extent, &window, err) < 0)
        return error_code(err);
    if (paging_filter(&paging, "limit") || paging_filter(&paging, "cursor"))
        return respond_events(call, agent, &paging, window, err);
    if (window.after < extent.events || !extent.idle || window.endless)
        return agents_stream(call, agent, window, err);
    http_respond(call->request, 204, NULL, NULL, 0); /* which ends a browser's retries */
    return 0;
}

/* ---- As messages, each with its answer. */

struct transcript {
    struct page page;
    int64_t after;   /* a turn */
    json_t *rewinds; /* {"at", "to"}, in order */
};

/* Its number is added, and what can be large is left to the trace. */
static json_t *abridged(const struct run_entry *entry, json_t *data)
{
    size_t i;
    json_t *attachment;
    json_array_foreach(json_object_get(data, "attachments"), i, attachment)
        json_object_del(attachment, "data");
    json_object_del(data, "result");
    json_object_del(data, "runtime");
    return json_object_set_new(data, "event", json_integer(entry->number)) < 0 ? NULL : data;
}

static int note_message(struct page *page, const struct run_entry *entry, json_t *data)
{
    if (page->has_more || !page_takes(page, json_string_length(json_object_get(data, "text"))))
        return 0;
    page->last = json_int(data, "turn");
    return json_object_set(data, "answer", json_null()) < 0
               ? -1
               : json_array_append(page->items, abridged(entry, data));
}

static int note_progress(struct page *page, const struct run_entry *entry, json_t *data)
{
    size_t i;
    json_t *message;
    json_array_foreach(page->items, i, message) {
        if (json_int(message, "turn") != json_int(data, "turn"))
            continue;
        return streq(entry->type, "turn_ended")
                   ? json_object_set(message, "answer", abridged(entry, data))
                   : json_object_set_new(message, "started", json_integer(entry->number));
    }
    return 0;
}

static int transcribe(const struct run_entry *entry, void *context, struct error *err)
{
    struct transcript *transcript = context;
    bool is_message = streq(entry->type, "message"), is_rewind = streq(entry->type, "rewound");
    if (!is_message && !is_rewind && !text_after(entry->type, "turn_"))
        return 0;
    cleanup(json_done) json_t *data = NULL;
    if (parse_entry(entry, &data, err) < 0)
        return error_code(err);
    int result = 0;
    if (is_rewind)
        result = json_array_append_new(transcript->rewinds,
                                       json_pack("{s:I, s:I}", "at", (json_int_t)entry->number,
                                                 "to", (json_int_t)json_int(data, "to")));
    else if (json_int(data, "turn") > transcript->after)
        result = (is_message ? note_message : note_progress)(&transcript->page, entry, data);
    return result < 0 ? error_memory(err) : 0;
}

/* Walks back from the present. A rewind that was itself undone is passed over. A message joins the
 * conversation when its turn starts. */
static int mark_rewound(json_t *item, const json_t *rewinds)
{
    int64_t event = MAX(json_int(item, "event"), json_int(item, "started")), place = INT64_MAX;
    for (size_t i = json_array_size(rewinds); i-- > 0;) {
        const json_t *rewind = json_array_get(rewinds, i);
        if (json_int(rewind, "at") > event && json_int(rewind, "at") <= place)
            place = json_int(rewind, "to");
    }
    return json_is_object(item) ? json_object_set(item, "rewound", json_boolean(event > place)) : 0;
}

int handle_agent_messages(struct call *call, struct error *err)
{
    static const char *const names[] = { PAGING_NAMES };
    cleanup(paging_done) struct paging paging = { 0 };
    cleanup(agent_done) struct agent *agent = NULL;
    if (paging_read(call, names, &paging, err) < 0 || agents_open(call, NULL, &agent, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *items = json_array(), *rewinds = json_array();
    struct transcript transcript = { { items, paging.limit }, .rewinds = rewinds };
    if (read_cursor(&paging, &transcript.after, err) < 0 ||
        read_stored(agent, 0, transcribe, &transcript, &(bool){ false }, err) < 0)
        return error_code(err);
    size_t i;
    json_t *message;
    json_array_foreach(items, i, message)
        if (mark_rewound(message, rewinds) < 0 ||
            mark_rewound(json_object_get(message, "answer"), rewinds) < 0)
            return error_memory(err);
    page_respond(call, "messages", &transcript.page);
    return 0;
}
