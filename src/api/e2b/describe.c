/* Sandboxes as the SDKs see them: one, or a list. */
#include "api/e2b/control.h"
#include "api/e2b/volumes.h"
#include "base/text.h"
#include "http/url.h"
#include "sandbox/access.h"

#include <inttypes.h>

#define FAR_FUTURE_MS INT64_C(32503680000000) /* for no timeout, which they cannot express */

uint32_t e2b_cpu_count(const struct sandbox_limits *limits)
{
    return (limits->cpu_millis + 999) / 1000;
}

static json_t *describe_names(const char *id, const char *template)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:s}", "sandboxID", id, "templateID", template, "alias",
                     template, "clientID", "bothy", "envdVersion", E2B_ENVD_VERSION);
}

/* Takes over both. */
static json_t *merged(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) < 0)
        json_done(&object);
    return object;
}

json_t *e2b_describe_handle(const struct call *call, const struct e2b_row *row)
{
    char url[PREVIEW_URL_SIZE];
    preview_url(call->api->previews, "", url);
    return merged(describe_names(row->id, row->template),
                  json_pack("{s:s, s:s*, s:s*}", "domain", strchr(url, '.') + 1, "envdAccessToken",
                            *row->token ? row->token : NULL, "trafficAccessToken",
                            *row->token ? row->traffic_token : NULL));
}

static json_t *describe_state(const struct call *call, const struct sandbox_info *info)
{
    const struct sandbox_row *row = &info->row;
    const struct sandbox_limits *limits = &info->type->limits;
    int64_t end_ms = row->pause ? row->paused_ms : row->expires_ms;
    json_int_t retention_s = row->lifetime.retention_s;
    /* clang-format off */
    return json_pack("{s:o, s:o, s:s, s:I, s:I, s:I, s:O, s:o, s:o, s:o}",
                     "startedAt", json_timestamp(row->created_ms),
                     "endAt", json_timestamp(end_ms ? end_ms : FAR_FUTURE_MS),
                     "state", row->pause ? "paused" : "running",
                     "cpuCount", (json_int_t)e2b_cpu_count(limits),
                     "memoryMB", (json_int_t)limits->memory_mb,
                     "diskSizeMB", (json_int_t)limits->disk_mb,
                     "metadata", info->metadata,
                     "volumeMounts", e2b_volume_mounts(call->engine, row->id),
                     "pausedRetentionSeconds", retention_s ? json_integer(retention_s) : json_null(),
                     "expiresAt", json_timestamp(row->pause ? row->expires_ms : 0));
    /* clang-format on */
}

static json_t *describe_details(struct sandbox *sandbox, const struct sandbox_row *own,
                                const struct e2b_row *row)
{
    cleanup(json_done) json_t *policy = sandbox_access(sandbox, "network");
    bool closed = !policy || (json_is_string(policy) && streq(json_string_value(policy), "none"));
    const char *mode = own->processes_lost ? "filesystem" : "full";
    /* clang-format off */
    return json_pack("{s:b, s:o, s:s*, s:{s:s, s:b}}",
                     "allowInternetAccess", !closed,
                     "network", e2b_network_describe(sandbox, row),
                     "pauseMode", own->pause ? mode : NULL,
                     "lifecycle", "onTimeout", own->lifetime.on_timeout ? "pause" : "kill",
                                  "autoResume", !own->lifetime.stays_paused);
    /* clang-format on */
}

int handle_e2b_info(struct call *call, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *sandbox = NULL;
    cleanup(inventory_done) struct inventory own = { 0 };
    struct e2b_row row;
    if (e2b_find(call, &sandbox, err) < 0 || inventory_of(sandbox, &own, err) < 0 ||
        e2b_row_of(call, sandbox, false, &row, err) < 0)
        return error_code(err);
    json_t *info = merged(e2b_describe_handle(call, &row), describe_state(call, own.items));
    http_respond_json(call->request, 200,
                      merged(info, describe_details(sandbox, &own.items->row, &row)));
    return 0;
}

/* ---- Listing. */

/* The SDKs encode each key and value once more than a query needs. */
static int read_metadata(const char *text, struct buf *ret, struct error *err)
{
    cleanup(json_done) json_t *pairs = NULL, *wanted = json_object();
    if (url_query_parse(text, &pairs, err) < 0)
        return error_wrap(err, "metadata");
    if (json_object_size(pairs) > SANDBOX_METADATA_KEYS_MAX)
        return error_set(err, EINVAL, "metadata may have %d keys", SANDBOX_METADATA_KEYS_MAX);
    const char *name;
    const json_t *item;
    json_object_foreach(pairs, name, item) {
        cleanup(buf_done) struct buf key = { .limit = HTTP_HEAD_MAX };
        cleanup(buf_done) struct buf value = { .limit = HTTP_HEAD_MAX };
        if (url_decode(&key, name, strlen(name), err) < 0 ||
            url_decode(&value, json_string_value(item), json_string_length(item), err) < 0)
            return error_wrap(err, "metadata");
        if (json_object_set_new(wanted, buf_str(&key), json_string(buf_str(&value))) < 0)
            return error_set(err, EINVAL, "metadata must be UTF-8");
    }
    json_write(ret, wanted, 0);
    return buf_check(ret, err);
}

/* Either "state=a,b" or "state=a&state=b". Other parameters come out as a query of their own. */
static int read_states(const char *query, struct e2b_selection *selection, struct buf *others,
                       struct error *err)
{
    cleanup(buf_done) struct buf states = { .limit = HTTP_HEAD_MAX };
    for (size_t len; *query; query += len + (query[len] == '&')) {
        len = strcspn(query, "&");
        const char *value = text_after(query, "state=");
        if (!value)
            buf_addf(others, "%s%.*s", others->len ? "&" : "", (int)len, query);
        else if (url_decode(&states, value, strcspn(value, "&"), err) < 0)
            return error_code(err);
        buf_addc(&states, ',');
    }
    for (char *rest = states.data, *state; (state = strsep(&rest, ","));) {
        if (*state && !streq(state, "running") && !streq(state, "paused"))
            return error_set(err, EINVAL, "state must be running or paused");
        selection->running |= *state == 'r';
        selection->paused |= *state == 'p';
    }
    if (!selection->running && !selection->paused)
        selection->running = selection->paused = true;
    return buf_check(others, err);
}

/* RFC 3339, with any offset. */
static bool read_time(const char *text, int64_t *ret_ms)
{
    struct tm date = { 0 }, zone = { 0 };
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    int64_t ms = 0;
    if (rest && *rest == '.')
        for (int64_t worth = 100; *++rest >= '0' && *rest <= '9'; worth /= 10)
            ms += (*rest - '0') * worth;
    if (!rest || (*rest && (!(rest = strptime(rest, "%z", &zone)) || *rest)))
        return false;
    *ret_ms = (timegm(&date) - zone.tm_gmtoff) * 1000 + ms;
    return true;
}

static bool read_place(const char *token, struct e2b_place *ret)
{
    char *end;
    ret->created_ms = strtoll(token, &end, 10);
    ret->serial = *end == '-' ? strtoll(end + 1, &end, 10) : 0;
    return ret->serial > 0 && !*end;
}

static int read_filters(const json_t *query, struct e2b_selection *selection, struct error *err)
{
    const char *order = e2b_parameter(query, "order"), *token = e2b_parameter(query, "nextToken");
    const char *since = e2b_parameter(query, "startedAfter");
    selection->template = e2b_parameter(query, "template");
    selection->ascending = order && streq(order, "asc");
    if (order && !selection->ascending && !streq(order, "desc"))
        return error_set(err, EINVAL, "order must be asc or desc");
    if (since && !read_time(since, &selection->since_ms))
        return error_set(err, EINVAL, "startedAfter must be a time like 2026-01-31T12:00:00Z");
    if (token && !read_place(token, &selection->after))
        return error_set(err, EINVAL, "nextToken is not one that a page gave");
    return 0;
}

/* One that has been killed meanwhile is left out. */
static int append_listed(const struct call *call, const struct e2b_listed *listed, json_t *list,
                         struct error *err)
{
    cleanup(json_done) json_t *ids = json_pack("[s]", listed->id);
    cleanup(inventory_done) struct inventory found = { 0 };
    const struct sandbox_selection selection = { call->tenant, 1, .among = ids };
    if (!ids)
        return error_memory(err);
    if (inventory_list(call->engine, &selection, SANDBOX_ANY, &found, err) < 0)
        return error_code(err);
    if (found.count == 0)
        return 0;
    json_t *item =
        merged(describe_names(listed->id, listed->template), describe_state(call, found.items));
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

int handle_e2b_list(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf others = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf metadata = { .limit = 6 * HTTP_HEAD_MAX };
    cleanup(json_done) json_t *query = NULL, *list = json_array();
    struct e2b_selection selection = { call->tenant };
    uint32_t limit;
    if (read_states(call->request->query, &selection, &others, err) < 0 ||
        url_query_parse(buf_str(&others), &query, err) < 0 ||
        e2b_read_limit(call, &limit, err) < 0 || read_filters(query, &selection, err) < 0 ||
        read_metadata(json_text(query, "metadata"), &metadata, err) < 0)
        return error_code(err);
    selection.metadata = metadata.data;
    selection.limit = limit + 1; /* to learn whether there is another page */

    struct e2b_listed rows[E2B_PAGE_MAX + 1];
    int count = e2b_rows_list(engine_catalog(call->engine), &selection, rows, err);
    if (count < 0)
        return count;
    for (int i = 0; i < MIN(count, (int)limit); i++)
        if (append_listed(call, &rows[i], list, err) < 0)
            return error_code(err);
    if (count > (int)limit) {
        const struct e2b_place *last = &rows[limit - 1].place;
        char token[48];
        text_format(token, sizeof(token), "%" PRId64 "-%" PRId64, last->created_ms, last->serial);
        http_add_header(call->request, "X-Next-Token", token);
    }
    http_respond_json(call->request, 200, take_ptr(&list));
    return 0;
}

/* The older route, which has no pages. */
int handle_e2b_list_running(struct call *call, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = HTTP_HEAD_MAX };
    cleanup(buf_done) struct buf metadata = { .limit = 6 * HTTP_HEAD_MAX };
    cleanup(json_done) json_t *list = json_array();
    if (url_query_get(call->request->query, "metadata", &text, err) < 0 ||
        read_metadata(buf_str(&text), &metadata, err) < 0)
        return error_code(err);
    struct e2b_selection selection = { call->tenant, .metadata = metadata.data, .running = true,
                                       .limit = E2B_PAGE_MAX };
    for (int count = E2B_PAGE_MAX; count == E2B_PAGE_MAX;) {
        struct e2b_listed rows[E2B_PAGE_MAX];
        if ((count = e2b_rows_list(engine_catalog(call->engine), &selection, rows, err)) < 0)
            return count;
        for (int i = 0; i < count; i++) {
            if (append_listed(call, &rows[i], list, err) < 0)
                return error_code(err);
            selection.after = rows[i].place;
        }
    }
    http_respond_json(call->request, 200, take_ptr(&list));
    return 0;
}
