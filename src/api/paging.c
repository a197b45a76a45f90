#include "api/paging.h"

#include "base/text.h"
#include "http/url.h"

static int check_name(const char *name, const char *const *filters, struct error *err)
{
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    for (; *filters; filters++) {
        bool is_prefix = text_ends_with(*filters, ".");
        if (is_prefix ? text_after(name, *filters) != NULL : streq(name, *filters))
            return 0;
        buf_addf(&known, "%s%s, ", *filters, is_prefix ? "KEY" : "");
    }
    if (streq(name, "limit") || streq(name, "cursor"))
        return 0;
    return error_set(err, EINVAL, "unknown query parameter \"%.64s\"; there are: %slimit, cursor",
                     name, buf_str(&known));
}

int paging_read(const struct call *call, const char *const *filters, struct paging *ret,
                struct error *err)
{
    if (url_query_parse(call->request->query, &ret->query, err) < 0)
        return error_code(err);
    const char *name;
    const json_t *value;
    json_object_foreach(ret->query, name, value)
        if (check_name(name, filters, err) < 0)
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
