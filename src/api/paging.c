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

int paging_read_place(const struct paging *paging, struct paging_place *ret, struct error *err)
{
    if (!paging->cursor)
        return 0;
    uint64_t created_ms;
    text_copy(ret->id, sizeof(ret->id), paging->cursor);
    if (!id_valid(ret->id) || !text_to_u64(paging->cursor + ID_SIZE - 1, INT64_MAX, &created_ms))
        return paging_bad_cursor(err);
    ret->created_ms = (int64_t)created_ms;
    return 0;
}

void paging_write_place(const char *id, int64_t created_ms, char ret[static PAGING_PLACE_SIZE])
{
    text_format(ret, PAGING_PLACE_SIZE, "%s%jd", id, (intmax_t)created_ms);
}

void paging_respond(struct call *call, const char *name, json_t *items, const char *next_cursor)
{
    http_respond_json(
        call->request, 200,
        json_pack("{s:O, s:o}", name, items, "next_cursor", json_optional(next_cursor)));
}
