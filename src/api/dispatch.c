/* From a request to its handler: the route, the sandbox id, the credential, the body's size. */
#include "api/api.h"
#include "api/route.h"
#include "base/log.h"
#include "base/text.h"
#include "http/url.h"

struct match {
    struct capture {
        const char *name; /* in the pattern */
        const char *text; /* in the path */
        size_t len;
    } captures[CALL_PARAMS_MAX];
    size_t count;
};

static bool pattern_matches(const char *pattern, const char *path, struct match *match)
{
    match->count = 0;
    while (*pattern) {
        if (*pattern != ':' && *pattern != '*') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t len = *pattern == '*' ? strlen(path) : strcspn(path, "/");
        if ((len == 0 && *pattern == ':') || match->count == CALL_PARAMS_MAX)
            return false;
        match->captures[match->count++] = (struct capture){ pattern + 1, path, len };
        pattern = strchrnul(pattern, '/');
        path += len;
    }
    return *path == '\0';
}

static const struct route *find_route(const struct http_request *request, struct match *match)
{
    for (const struct route *route = api_routes; route->method; route++)
        if (streq(route->method, request->method) &&
            pattern_matches(route->pattern, request->path, match))
            return route;
    return NULL;
}

static int decode_params(struct call *call, const struct match *match, struct error *err)
{
    for (size_t i = 0; i < match->count; i++) {
        const struct capture *capture = &match->captures[i];
        call->params[i] = (struct call_param){ capture->name, { .limit = HTTP_HEAD_MAX } };
        if (url_decode(&call->params[i].value, capture->text, capture->len, err) < 0)
            return error_wrap(err, "the URL's path");
    }
    const char *id = call_param(call, "sandbox");
    size_t len = strlen(id);
    if (len > SANDBOX_NAME_MAX || strspn(id, "abcdefghijklmnopqrstuvwxyz234567") != len)
        return error_set(err, EINVAL, "a sandbox id is 1 to %d characters of a-z and 2-7",
                         SANDBOX_NAME_MAX);
    return 0;
}

/* How long this takes depends on nothing but what was offered. */
static bool key_matches(const struct api *api, const char *offered)
{
    size_t len = strlen(offered);
    if (len == 0 || len > API_KEY_MAX)
        return false;
    volatile unsigned char difference = 0;
    for (size_t i = 0; i <= len; i++)
        difference |= (unsigned char)(offered[i] ^ api->key[i]);
    return difference == 0;
}

static const char *bearer_token(const struct http_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *value = http_header(request, "Authorization");
    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return "";
    value += strlen(scheme);
    return value + strspn(value, " ");
}

static int authorise(const struct api *api, enum access access, struct call *call,
                     struct error *err)
{
    if (access == ACCESS_PUBLIC)
        return 0;
    if (access == 0 || !key_matches(api, bearer_token(call->request)))
        return error_set(err, EKEYREJECTED, "Unauthorized");
    call->tenant = DEFAULT_TENANT;
    return 0;
}

static uint64_t body_limit(const struct api *api, const struct route *route)
{
    if (route->body_limit == BODY_UPLOAD)
        return (uint64_t)api->settings->max_upload_mb * MIB;
    return route->body_limit;
}

static void report(struct http_request *request, const struct route *route, const struct error *err)
{
    if (err->code == ECONNABORTED)
        return;
    /* The pattern and not the path, which is the user's own business. */
    if (http_responded(request) || failure_respond(request, route->failures, err) >= 500)
        log_warn("%s %s: %s", route->method, route->pattern, err->message);
}

static void call_done(struct call *call)
{
    for (size_t i = 0; i < CALL_PARAMS_MAX; i++)
        buf_done(&call->params[i].value);
}

void api_handle(struct http_request *request, void *context)
{
    const struct api *api = context;
    struct match match;
    const struct route *route = find_route(request, &match);
    if (!route) {
        static const char text[] = "404 Not Found";
        http_respond(request, 404, "text/plain; charset=utf-8", text, strlen(text));
        return;
    }

    cleanup(call_done) struct call call = {
        .request = request,
        .engine = api->engine,
        .settings = api->settings,
        .exit_code = -1,
    };
    if (text_after(route->pattern, "/v1/sandbox"))
        http_add_header(request, "Bothy-Runtime", runtime_name(route->runtime));
    struct error err;
    if (decode_params(&call, &match, &err) < 0 || authorise(api, route->access, &call, &err) < 0 ||
        http_body_limit(request, body_limit(api, route), &err) < 0 ||
        route->handle(&call, &err) < 0)
        report(request, route, &err);
}
