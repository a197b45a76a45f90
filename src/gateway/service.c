#include "gateway/service.h"

#include "base/text.h"
#include "gateway/service_path.h"
#include "gateway/upstream_reply.h"
#include "http/url.h"

#include <stdarg.h>
#include <stdio.h>

#define OPERATION "service.call"

/* Frameworks that honour these would act on another method or path than was checked. */
static const char *const overrides[] = {
    "X-HTTP-Method-Override",
    "X-HTTP-Method",
    "X-Method-Override",
    "X-Original-Method",
    "X-Original-URL",
    "X-Original-URI",
    "X-Rewrite-URL",
    "X-Forwarded-Method",
    "X-Forwarded-URI",
    "X-Forwarded-Prefix",
    "_method",
    ".method",
    "$httpMethod",
    NULL,
};

bool service_is_for(const struct service *service, const char *tenant)
{
    return json_has_text(service->tenants, tenant) || json_has_text(service->tenants, "*");
}

const struct service *service_find(const struct service *all, const char *tenant, const char *name)
{
    while (all && !streq(all->name, name))
        all = all->next;
    return all && service_is_for(all, tenant) ? all : NULL;
}

json_t *service_describe(const struct service *service)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:b, s:O, s:O}", "name", service->name, "kind",
                     service->kind->name, "upstream", service->upstream, "url", service->url,
                     "default", service->by_default, "env", service->env, "rules", service->rules);
}

/* Never the query, where a sandbox may have put a secret of its own. */
static void audit(const struct service_call *call, const char *result, const char *outcome)
{
    const char *name = call->by_name ? call->service->name : "";
    const char *below = call->by_name ? call->service->base : SERVICE_PREFIX;
    net_audit(call->upstream.net, call->caller, OPERATION, result, "%s %s%.140s: %s",
              call->request->method, name, call->request->path + strlen(below), outcome);
}

void service_refuse(struct service_call *call, int status, const char *format, ...)
{
    char message[ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    audit(call, "refused", message);
    if (call->service && call->service->kind->refuse)
        call->service->kind->refuse(call->request, status, message);
    else
        http_respond_error(call->request, status, status == 400 ? "invalid_request" : "forbidden",
                           message);
}

int service_forward(struct service_call *call, struct error *err)
{
    int status = upstream_forward(&call->upstream, call->request, err);
    if (status < 0) {
        audit(call, "failed", err->message);
        upstream_fail(call->request, err);
    } else {
        char text[16];
        text_format(text, sizeof(text), "%d", status);
        audit(call, "ok", text);
    }
    return status;
}

static int check_overrides(const struct http_request *request, struct error *err)
{
    if (streq(request->method, "TRACE") || streq(request->method, "CONNECT"))
        return error_set(err, EPERM, "%s is never allowed", request->method);
    for (struct http_field f = { 0 }; http_next_header(request, &f);)
        if (header_name_among(f.name, overrides))
            return error_set(err, EPERM, "the header %s is not allowed", f.name);
    if (strchr(request->query, '#'))
        return error_set(err, EINVAL, "the query has a '#'");
    for (const char *at = request->query; *at; at += strspn(at, "&;")) {
        cleanup(buf_done) struct buf name = { .limit = HTTP_HEAD_MAX };
        if (url_decode(&name, at, strcspn(at, "=&;"), err) < 0)
            return error_wrap(err, "the query");
        if (header_name_among(buf_str(&name), overrides))
            return error_set(err, EPERM, "the parameter %s is not allowed", name.data);
        at += strcspn(at, "&;");
    }
    return 0;
}

void service_serve(struct service_call *call, const char *path)
{
    const struct service *service = call->service;
    const char *query = call->request->query;
    cleanup(buf_done) struct buf normal = { .limit = SERVICE_PATH_MAX };
    cleanup(buf_done) struct buf url = { .limit = UPSTREAM_URL_MAX };
    struct error err;
    if (check_overrides(call->request, &err) < 0 || path_normalise(path, &normal, &err) < 0) {
        service_refuse(call, err.code == EPERM ? 403 : 400, "%s", err.message);
        return;
    }
    buf_addf(&url, "%s%s%s%s", service->upstream, normal.data, *query ? "?" : "", query);
    if (url.error) {
        service_refuse(call, 400, "the URL is too long");
        return;
    }

    const struct upstream_header headers[] = {
        { service->header, service->credential },
        { "Authorization" },
        { "Cookie" },
        { "Forwarded" },
        { "X-Forwarded-For" },
        { "X-Forwarded-Host" },
        { "X-Forwarded-Proto" },
        { 0 },
    };
    call->path = normal.data;
    call->upstream = (struct upstream){
        .net = call->upstream.net,
        .url = url.data,
        .headers = headers,
        .secrets = service->credential ? (const char *const *)service->forms : NULL,
        .hide_cookies = true,
        .remote = service->upstream,
        .local = call->by_name ? service->upstream : service->url,
    };
    service->kind->serve(call);
}
