#include "api/handlers/runs.h"

#include "api/api.h"
#include "api/paging.h"
#include "base/text.h"
#include "http/sse.h"

int runs_open(struct call *call, const char *kind, struct journal_reader *ret, struct error *err)
{
    if (journal_open(call->api->journals, (struct run_shelf){ call->tenant, kind },
                     call_param(call, "run"), ret, err) < 0)
        return error_code(err);
    call_note(call, "%s", ret->id);
    return 0;
}

static int add_event(const struct run_entry *entry, void *sse, maybe_unused struct error *err)
{
    sse_add_numbered(sse, entry->number, entry->type, entry->data);
    return 0;
}

int runs_stream(struct call *call, struct journal_reader *reader, struct error *err)
{
    cleanup(sse_done) struct sse sse = sse_begin(call->request);
    int more;
    while ((more = journal_read(reader, add_event, &sse, err)) > 0)
        if (sse_wait(&sse, reader->fd, NEVER, err) < 0)
            return error_code(err);
    return more < 0 ? more : sse_end(&sse, err);
}

int runs_handle_events(struct call *call, const char *kind, struct error *err)
{
    cleanup(journal_close) struct journal_reader reader = { 0 };
    if (runs_open(call, kind, &reader, err) < 0)
        return error_code(err);
    /* A browser repeats its first address when it reconnects, so the header counts for more. */
    const char *last = http_header(call->request, "Last-Event-ID");
    uint64_t after = 0, count = (uint64_t)reader.events;
    if (call_query_count(call, "after", count, &after, err) < 0)
        return error_code(err);
    if (last && *last && !text_to_u64(last, count, &after))
        return error_set(err, EINVAL, "Last-Event-ID must be the id of one of the run's %ju events",
                         (uintmax_t)count);
    if (after == count && !reader.was_live) {
        http_respond(call->request, 204, NULL, NULL, 0); /* which ends a browser's retries */
        return 0;
    }
    reader.after = (int64_t)after;
    return runs_stream(call, &reader, err);
}

int runs_handle_delete(struct call *call, const char *kind, struct error *err)
{
    cleanup(journal_close) struct journal_reader reader = { 0 };
    if (runs_open(call, kind, &reader, err) < 0)
        return error_code(err);
    journal_stop(&reader, clock_ms() + RUN_STOP_WAIT_MS);
    if (journal_remove(&reader, err) < 0)
        return error_code(err);
    http_respond(call->request, 204, NULL, NULL, 0);
    return 0;
}

struct page {
    json_t *items;
    size_t limit;
    bool has_more;
    char place[PAGING_PLACE_SIZE];
};

static int collect(const struct run_row *row, void *context, struct error *err)
{
    struct page *page = context;
    json_t *item = NULL;
    if ((page->has_more = json_array_size(page->items) == page->limit))
        return 0;
    if (journal_row_json(row, &item, err) < 0)
        return error_code(err);
    paging_write_place(row->id, row->created_ms, page->place);
    return json_array_append_new(page->items, item) < 0 ? error_memory(err) : 0;
}

static bool is_state(const char *text)
{
    return streq(text, RUN_RUNNING) || streq(text, RUN_FINISHED) || streq(text, RUN_STOPPED) ||
           streq(text, RUN_INTERRUPTED);
}

int runs_handle_list(struct call *call, const char *kind, const char *name, struct error *err)
{
    static const char *const filters[] = { "state", PAGING_NAMES };
    cleanup(paging_done) struct paging paging = { 0 };
    struct paging_place place = { .created_ms = INT64_MAX };
    if (paging_read(call, filters, &paging, err) < 0 || paging_read_place(&paging, &place, err) < 0)
        return error_code(err);
    const struct run_selection selection = {
        .shelf = { call->tenant, kind },
        .state = paging_filter(&paging, "state"),
        .before_ms = place.created_ms,
        .before_id = place.id,
        .limit = paging.limit + 1,
    };
    if (selection.state && !is_state(selection.state))
        return error_set(err, EINVAL, "state must be running, finished, stopped or interrupted");

    cleanup(json_done) json_t *items = json_array();
    struct page page = { items, paging.limit };
    if (runs_list(engine_catalog(call->engine), &selection, collect, &page, err) < 0)
        return error_code(err);
    paging_respond(call, name, items, page.has_more ? page.place : "");
    return 0;
}
