#include "api/paging.h"

#include "base/text.h"

int paging_read(const struct call *call, const char *const *names, struct paging *ret,
                struct error *err)
{
    if (call_read_query(call, names, &ret->query, err) < 0)
        return error_code(err);
    uint64_t limit = PAGE_DEFAULT;
    const char *text = paging_filter(ret, "limit");
    if (text && (!text_to_u64(text, PAGE_MAX, &limit) || limit == 0))
        return error_set(err, EINVAL, "limit must be a whole number from 1 to %d", PAGE_MAX);
    ret->limit = (uint32_t)limit;
    ret->cursor = *json_text(ret->query, "cursor") ? json_text(ret->query, "cursor") : NULL;
    return 0;
}

void paging_done(struct paging *paging)
{
    json_done(&paging->query);
}

const char *paging_filter(const struct paging *paging, const char *name)
{
    return json_string_value(json_object_get(paging->query, name));
}

int paging_bad_cursor(struct error *err)
{
    return error_set(err, EINVAL, "cursor must be the next_cursor of an earlier page");
}

void paging_respond(struct call *call, const char *name, json_t *items, const char *next_cursor)
{
    http_respond_json(
        call->request, 200,
        json_pack("{s:O, s:o}", name, items, "next_cursor", json_optional(next_cursor)));
}
