#include "api/call.h"
#include "api/placement.h"
#include "base/text.h"
#include "http/url.h"
#include "sandbox/owner.h"
#include "sandbox/port.h"

#include <stdarg.h>
#include <stdio.h>

/* A ceiling for the routes' own limits. */
#define JSON_BODY_MAX (256 * MIB)

const char *call_param(const struct call *call, const char *name)
{
    for (size_t i = 0; i < CALL_PARAMS_MAX && call->params[i].name; i++) {
        const char *rest = text_after(call->params[i].name, name);
        if (rest && (*rest == '/' || *rest == '\0'))
            return buf_str(&call->params[i].value);
    }
    return "";
}

void call_note(struct call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->detail, sizeof(call->detail), format, arguments);
    va_end(arguments);
}

bool call_header_has(const struct call *call, const char *name, const char *word)
{
    const char *value = http_header(call->request, name);
    return value && strcasestr(value, word);
}

int call_query_flag(const struct call *call, const char *name, bool *ret, struct error *err)
{
    cleanup(buf_done) struct buf value = { .limit = HTTP_HEAD_MAX };
    int found = url_query_get(call->request->query, name, &value, err);
    if (found < 0)
        return found;
    if (found && !streq(buf_str(&value), "true") && !streq(buf_str(&value), "false"))
        return error_set(err, EINVAL, "the query parameter %s must be true or false", name);
    *ret = streq(buf_str(&value), "true");
    return 0;
}

int call_query_count(const struct call *call, const char *name, uint64_t max, uint64_t *ret,
                     struct error *err)
{
    cleanup(buf_done) struct buf value = { .limit = HTTP_HEAD_MAX };
    int found = url_query_get(call->request->query, name, &value, err);
    if (found > 0 && !text_to_u64(buf_str(&value), max, ret))
        return error_set(err, EINVAL, "the query parameter %s must be a whole number up to %ju",
                         name, (uintmax_t)max);
    return MIN(found, 0);
}

static int check_parameter(const char *name, const char *const *names, struct error *err)
{
    cleanup(buf_done) struct buf known = { .limit = ERROR_MESSAGE_MAX };
    for (; *names; names++) {
        bool is_prefix = text_ends_with(*names, ".");
        if (is_prefix ? text_after(name, *names) != NULL : streq(name, *names))
            return 0;
        buf_addf(&known, "%s%s%s", known.len ? ", " : "", *names, is_prefix ? "KEY" : "");
    }
    return error_set(err, EINVAL, "unknown query parameter \"%.64s\"; this route takes: %s", name,
                     buf_str(&known));
}

int call_read_query(const struct call *call, const char *const *names, json_t **ret,
                    struct error *err)
{
    cleanup(json_done) json_t *query = NULL;
    if (url_query_parse(call->request->query, &query, err) < 0)
        return error_code(err);
    const char *name;
    const json_t *value;
    json_object_foreach(query, name, value)
        if (check_parameter(name, names, err) < 0)
            return error_code(err);
    *ret = take_ptr(&query);
    return 0;
}

int call_read_object(struct call *call, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf body = { .limit = JSON_BODY_MAX };
    if (http_body_read_all(call->request, &body, err) < 0)
        return error_code(err);
    if (body.len == 0) {
        *ret = json_object();
        return *ret ? 0 : error_memory(err);
    }
    cleanup(json_done) json_t *value = NULL;
    if (json_parse(body.data, body.len, &value, err) < 0)
        return error_wrap(err, "the request's body");
    if (!json_is_object(value))
        return error_set(err, EINVAL, "the request's body must be a JSON object");
    *ret = take_ptr(&value);
    return 0;
}

int call_check_id(const struct call *call, struct error *err)
{
    const char *id = call_param(call, "sandbox");
    size_t len = strlen(id);
    if (len > SANDBOX_NAME_MAX || strspn(id, LOWERCASE "234567") != len)
        return error_set(err, EINVAL,
                         "no sandbox has that name, and an id is 1 to %d characters of a-z and 2-7",
                         SANDBOX_NAME_MAX);
    return 0;
}

static bool may_wake(const struct call *call)
{
    const char *wake = http_header(call->request, "Bothy-Wake");
    return !call->must_not_wake && !(wake && streq(wake, "false"));
}

void call_found(struct call *call, const struct sandbox *sandbox)
{
    text_copy(call->sandbox_id, sizeof(call->sandbox_id), sandbox_id(sandbox));
    int64_t from_ms = cluster_is_shared() ? sandbox_recovery(sandbox).from_ms : 0;
    if (!from_ms || call->told_recovery)
        return;
    char time[TIMESTAMP_SIZE];
    timestamp_format(from_ms, time);
    http_add_header(call->request, "Bothy-Recovered", time);
    call->told_recovery = true;
}

int call_find_sandbox(struct call *call, struct sandbox **ret, struct error *err)
{
    int result = sandbox_find(call->engine, call->tenant, call_param(call, "sandbox"), ret, err);
    if (result < 0)
        return result == -ENOENT && call_check_id(call, err) < 0 ? error_code(err) : result;
    call_found(call, *ret);
    if (may_wake(call) || sandbox_is_awake(*ret))
        return 0;
    sandbox_leave(ret);
    return error_set(err, ENOLINK, "the sandbox is asleep or paused, and was left so");
}

int call_create_sandbox(struct call *call, struct sandbox_spec *spec, struct sandbox **ret,
                        struct error *err)
{
    spec->tenant = call->tenant;
    if (placement_create(call, spec, ret, err) < 0)
        return error_code(err);
    call_found(call, *ret);
    return 0;
}

int call_ensure_sandbox(struct call *call, struct sandbox **ret, struct error *err)
{
    int result = call_find_sandbox(call, ret, err);
    const char *lazy = http_header(call->request, "Bothy-Lazy-Start");
    if (result != -ENOENT || (lazy && streq(lazy, "false")) || !may_wake(call))
        return result;
    struct sandbox_spec spec = { .name = call_param(call, "sandbox") };
    return call_create_sandbox(call, &spec, ret, err);
}

void call_respond_ok(struct call *call)
{
    static const char body[] = "{\"ok\":true}";
    http_respond(call->request, 200, "application/json", body, strlen(body));
}
