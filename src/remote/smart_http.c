/* Git's smart HTTP protocol: see gitprotocol-http(5). Nothing here reads what git says to git. */
#include "base/log.h"
#include "base/text.h"
#include "http/url.h"
#include "remote/internal.h"
#include "sandbox/owner.h"
#include "sandbox/transfer.h"
#include "sandbox/usage/disk.h"

#define TYPE_SIZE 64
#define SERVICE_NAME_MAX 64

static const struct service {
    const char *name;
    const char *banner; /* before the list of refs, except in version 2 */
    bool writes;
} services[] = {
    { "git-upload-pack", "001e# service=git-upload-pack\n0000", false },
    { "git-receive-pack", "001f# service=git-receive-pack\n0000", true },
};

static const struct refusal {
    int error, status;
    const char *code;
} refusals[] = {
    { EINVAL, 400, "invalid_request" },   { EBADMSG, 400, "invalid_request" },
    { EACCES, 403, "forbidden" },         { ENOENT, 404, "not_found" },
    { EIDRM, 404, "not_found" },          { ETIME, 408, "request_timeout" },
    { ECONNABORTED, 408, "client_gone" }, { EMSGSIZE, 413, "payload_too_large" },
    { EREMOTEIO, 409, "git_failed" },     { ENOPKG, 409, "git_missing" },
    { EAGAIN, 503, "capacity_exceeded" }, { ENOSPC, 507, "disk_full" },
    { EDQUOT, 507, "disk_full" },         { ECOMM, 503, "unavailable" },
    { EREMOTE, 503, "unavailable" },      { ENETRESET, 503, "node_lost" },
    { 0, 502, "remote_error" },
};

struct exchange {
    struct http_request *http;
    const struct service *service;
    struct sandbox *remote;
    bool advertises, version_2;
};

const char *git_refuse(struct http_request *request, const struct error *why)
{
    const struct refusal *row = refusals;
    while (row->error != 0 && row->error != why->code)
        row++;
    if (row->error == 0 || (http_responded(request) && why->code != ECONNABORTED))
        log_warn("git remote: %s", why->message);
    if (http_responded(request))
        return row->code;
    char line[ERROR_MESSAGE_MAX + 1];
    text_format(line, sizeof(line), "%s\n", why->message);
    if (row->status == 503)
        http_add_header(request, "Retry-After", "1");
    http_add_header(request, "X-Content-Type-Options", "nosniff");
    http_respond(request, row->status, "text/plain; charset=utf-8", line, strlen(line));
    return row->code;
}

const char *git_failure_of(int status)
{
    const struct refusal *row = refusals;
    while (row->error != 0 && row->status != status)
        row++;
    return status == 200 ? NULL : row->code;
}

static void media_type(const struct exchange *exchange, const char *kind,
                       char ret[static TYPE_SIZE])
{
    text_format(ret, TYPE_SIZE, "application/x-%s-%s", exchange->service->name, kind);
}

/* The response begins only when git speaks, so that a failure before then has a status. */
static int send_output(void *context, const char *data, size_t len, struct error *err)
{
    const struct exchange *exchange = context;
    struct http_request *http = exchange->http;
    if (!http_responded(http)) {
        char type[TYPE_SIZE];
        media_type(exchange, exchange->advertises ? "advertisement" : "result", type);
        http_add_header(http, "Cache-Control", "no-store");
        http_stream_begin(http, 200, type, HTTP_LENGTH_UNKNOWN);
        const char *banner = exchange->service->banner;
        if (exchange->advertises && !exchange->version_2 &&
            http_stream_send(http, banner, strlen(banner), err) < 0)
            return error_code(err);
    }
    return http_stream_send(http, data, len, err);
}

/* Git takes a push as done only when the response has ended, which is after it is on the disk,
 * and in a cluster's bucket. */
static int answer(struct exchange *exchange, struct job job, struct error *err)
{
    job.version_2 = exchange->version_2;
    job.client = exchange->http;
    job.output = send_output;
    job.context = exchange;
    if (repository_run(exchange->remote, &job, err) < 0 ||
        (job.writes && sandbox_save(exchange->remote, err) < 0) ||
        send_output(exchange, NULL, 0, err) < 0)
        return error_code(err);
    return http_stream_end(exchange->http, NULL, 0, err);
}

static int to_buffer(void *buffer, const char *data, size_t len, struct error *err)
{
    buf_add(buffer, data, len);
    return buf_check(buffer, err);
}

static int fetch(struct exchange *exchange, struct error *err)
{
    cleanup(buf_done) struct buf wants = { .limit = PROCESS_INPUT_MAX };
    if (body_pour(exchange->http, wants.limit, to_buffer, &wants, err) < 0)
        return error_code(err);
    return answer(exchange, (struct job){ { "fetch" }, &wants }, err);
}

static int to_transfer(void *transfer, const char *data, size_t len, struct error *err)
{
    return transfer_write(transfer, data, len, err);
}

/* A push is taken in whole before git sees it. So pushes can take turns, and a slow one holds up
 * no other. */
static int push(struct exchange *exchange, uint64_t max_size, struct error *err)
{
    char id[ID_SIZE], path[sizeof(SANDBOX_WORKSPACE "/push-") + ID_SIZE], max_kib[24];
    random_id(id);
    text_format(path, sizeof(path), SANDBOX_WORKSPACE "/push-%s", id);
    text_format(max_kib, sizeof(max_kib), "%llu", (unsigned long long)(max_size / KIB));
    cleanup(transfer_done) struct transfer *file = NULL;
    if (transfer_to_file(exchange->remote, path, 0, &file, err) < 0 ||
        body_pour(exchange->http, max_size, to_transfer, file, err) < 0 ||
        transfer_finish(file, err) < 0)
        return error_code(err);
    transfer_done(&file);
    return answer(exchange, (struct job){ { "push", path, max_kib }, .writes = true }, err);
}

static bool asks_for_version_2(const struct http_request *http)
{
    const char *item = http_header(http, "Git-Protocol");
    while (item) {
        const char *rest = text_after(item, "version=2"), *colon = strchr(item, ':');
        if (rest && (*rest == ':' || *rest == '\0'))
            return true;
        item = colon ? colon + 1 : NULL;
    }
    return false;
}

static const struct service *service_named(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(services); i++)
        if (streq(services[i].name, name))
            return &services[i];
    return NULL;
}

static int understand(const char *endpoint, struct exchange *exchange, struct error *err)
{
    struct http_request *http = exchange->http;
    exchange->advertises = streq(http->method, "GET") && streq(endpoint, "/info/refs");
    cleanup(buf_done) struct buf asked = { .limit = SERVICE_NAME_MAX };
    if (exchange->advertises && url_query_get(http->query, "service", &asked, err) > 0)
        exchange->service = service_named(buf_str(&asked));
    else if (streq(http->method, "POST"))
        exchange->service = service_named(text_after(endpoint, "/"));
    if (!exchange->service)
        return error_set(
            err, exchange->advertises ? EINVAL : ENOENT,
            "only git's smart protocol is served: git-upload-pack and git-receive-pack");
    exchange->version_2 = !exchange->service->writes && asks_for_version_2(http);

    /* No page can make a browser send this type, with a password that it remembers. */
    char type[TYPE_SIZE];
    media_type(exchange, "request", type);
    const char *given = http_header(http, "Content-Type");
    if (!exchange->advertises && !(given && streq(given, type)))
        return error_set(err, EINVAL, "Content-Type must be %s", type);
    return 0;
}

static int serve(struct remotes *remotes, const struct remote_request *request, struct error *err)
{
    struct exchange exchange = { request->http };
    cleanup(sandbox_done) struct sandbox *remote = NULL;
    if (remote_find(remotes, request->tenant, request->name, &remote, err) < 0 ||
        understand(request->endpoint, &exchange, err) < 0)
        return error_code(err);
    exchange.remote = remote;
    const struct service *service = exchange.service;
    if (service->writes && request->read_only)
        return error_set(err, EACCES, "this sandbox may only fetch from its remote");
    if (service->writes && disk_check_room(remotes->engine, request->tenant, err) < 0)
        return error_code(err);
    /* Git would take a push whose save has failed for done, on seeing its refs the next time. */
    if (service->writes && exchange.advertises && sandbox_save(remote, err) < 0)
        return error_code(err);
    if (exchange.advertises)
        return answer(&exchange, (struct job){ { "advertise", text_after(service->name, "git-") } },
                      err);
    return service->writes ? push(&exchange, (uint64_t)remotes->settings.max_size_mb * MIB, err)
                           : fetch(&exchange, err);
}

int remote_serve(struct remotes *remotes, const struct remote_request *request,
                 const char **ret_failure, struct error *err)
{
    int r = serve(remotes, request, err);
    if (r < 0 && r != -EREMOTE)
        *ret_failure = git_refuse(request->http, err);
    return r == -EREMOTE ? r : 0;
}
