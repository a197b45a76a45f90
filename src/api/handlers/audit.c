/* Reads the audit log. */
#include "api/bearer.h"
#include "api/paging.h"
#include "api/peers.h"
#include "base/text.h"

#include <inttypes.h>

struct page {
    json_t *items;
    size_t limit;
    int64_t last_serial;
    char next_cursor[24];
};

static json_t *describe(const struct audit_entry *entry)
{
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:s, s:o, s:s, s:I, s:o, s:s, s:o, s:o}",
                     "time", json_timestamp(entry->time_ms),
                     "tenant", json_optional(entry->tenant),
                     "key_id", json_optional(entry->key_id),
                     "operation", entry->operation,
                     "sandbox", json_optional(entry->sandbox),
                     "runtime", entry->runtime,
                     "duration_us", (json_int_t)entry->duration_us,
                     "status", entry->status ? json_integer(entry->status) : json_null(),
                     "result", entry->result,
                     "exit_code", entry->exit_code < 0 ? json_null() : json_integer(entry->exit_code),
                     "detail", json_optional(entry->detail));
    /* clang-format on */
}

/* An entry past the limit only shows that there is another page. */
static int collect(const struct audit_entry *entry, void *context, struct error *err)
{
    struct page *page = context;
    if (json_array_size(page->items) == page->limit) {
        text_format(page->next_cursor, sizeof(page->next_cursor), "%" PRId64, page->last_serial);
        return 0;
    }
    page->last_serial = entry->serial;
    return json_array_append_new(page->items, describe(entry)) < 0 ? error_memory(err) : 0;
}

static int read_time(const struct paging *paging, const char *name, int64_t *ret, struct error *err)
{
    const char *text = paging_filter(paging, name);
    if (text && !timestamp_parse(text, ret))
        return error_set(err, EINVAL, "%s must be a time in UTC, like 2026-01-31T12:00:00Z", name);
    return 0;
}

static int read_selection(const struct call *call, const struct paging *paging,
                          struct audit_selection *ret, struct error *err)
{
    uint64_t before = INT64_MAX;
    if (paging->cursor && !text_to_u64(paging->cursor, INT64_MAX, &before))
        return paging_bad_cursor(err);
    const char *tenant = paging_filter(paging, "tenant");
    if (!call->is_operator && tenant && !streq(tenant, call->tenant))
        return error_set(err, ENOKEY, "another tenant's entries need the operator's key");
    *ret = (struct audit_selection){
        .tenant = call->is_operator ? tenant : call->tenant,
        .key_id = paging_filter(paging, "key_id"),
        .operation = paging_filter(paging, "operation"),
        .sandbox = paging_filter(paging, "sandbox"),
        .result = paging_filter(paging, "result"),
        .until_ms = INT64_MAX,
        .before_serial = (int64_t)before,
        .limit = paging->limit + 1,
    };
    if (read_time(paging, "since", &ret->since_ms, err) < 0)
        return error_code(err);
    return read_time(paging, "until", &ret->until_ms, err);
}

static int flush(struct recorder *recorder, struct error *err)
{
    bearers_await_answered(); /* a call is recorded just after its answer has left */
    return recorder_flush(recorder, err);
}

static int answer(void *api, maybe_unused const json_t *question, maybe_unused json_t **ret,
                  struct error *err)
{
    return flush(((const struct api *)api)->recorder, err);
}

struct link_service audit_service = { "audit", .answer = answer };

int handle_audit_list(struct call *call, struct error *err)
{
    static const char *const filters[] = {
        "tenant", "key_id", "operation", "sandbox", "result", "since", "until", PAGING_NAMES,
    };
    cleanup(paging_done) struct paging paging = { 0 };
    struct audit_selection selection;
    if (paging_read(call, filters, &paging, err) < 0 ||
        read_selection(call, &paging, &selection, err) < 0)
        return error_code(err);

    cleanup(json_done) json_t *items = json_array();
    struct page page = { items, paging.limit };
    if (link_ask_all(audit_service.name, NULL, NULL, err) < 0 || flush(call->recorder, err) < 0 ||
        audit_list(engine_catalog(call->engine), &selection, collect, &page, err) < 0)
        return error_code(err);
    paging_respond(call, "entries", items, page.next_cursor);
    return 0;
}
