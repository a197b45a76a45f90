#include "bucket/door.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "bucket/scope.h"
#include "gateway/upstream.h"
#include "http/server.h"
#include "http/worker.h"

#include <sys/socket.h>

#define COMPLAINT_MAX (4 * KIB)
#define PROBE "GET /" SCOPE_ALIAS "?max-keys=1 HTTP/1.1\r\nHost: door\r\nConnection: close\r\n\r\n"

struct door {
    atomic_uint users, connections;
    struct net *net;
    char tenant[TENANT_SIZE];
    struct http_server server;

    pthread_mutex_t lock;
    struct bucket bucket;
    struct error trouble; /* code 0 for none */
};

/* One request on its way to the bucket. */
struct errand {
    struct door *door;
    struct bucket bucket; /* as it was when the request came */
    struct buf path, query, source, url, authorization;
    char date[SIGV4_DATE_SIZE], host[BUCKET_ENDPOINT_SIZE];
    struct sigv4_pairs headers;
    int status;
    struct buf complaint; /* the start of an error's body */
};

static void errand_done(struct errand *errand)
{
    struct buf *all[] = { &errand->path, &errand->query,         &errand->source,
                          &errand->url,  &errand->authorization, &errand->complaint };
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        buf_done(all[i]);
    bucket_done(&errand->bucket);
}

static struct bucket current_bucket(struct door *door)
{
    HOLD(&door->lock);
    return bucket_copy(&door->bucket);
}

static void set_trouble(struct door *door, const struct error *trouble)
{
    HOLD(&door->lock);
    door->trouble = *trouble;
}

static int gather_headers(struct errand *errand, struct http_request *request, struct error *err)
{
    struct sigv4_pairs *headers = &errand->headers;
    const char *source = http_header(request, "x-amz-copy-source");
    const char *token = errand->bucket.keys.token;
    if (source && scope_source(&errand->bucket, source, &errand->source, err) < 0)
        return error_code(err);
    sigv4_date(clock_wall_ms(), errand->date);
    bool fit = sigv4_add(headers, "Host", errand->host) &&
               sigv4_add(headers, "x-amz-date", errand->date) &&
               (!token || sigv4_add(headers, "x-amz-security-token", token)) &&
               (!source || sigv4_add(headers, "x-amz-copy-source", errand->source.data)) &&
               (http_header(request, "x-amz-content-sha256") ||
                sigv4_add(headers, "x-amz-content-sha256", SIGV4_UNSIGNED));
    for (struct http_field f = { 0 }; fit && http_next_header(request, &f);)
        if (scope_passes_header(f.name) && *f.value && f.value == http_header(request, f.name))
            fit = sigv4_add(headers, f.name, f.value);
    return fit ? 0 : error_set(err, E2BIG, "the request has too many headers");
}

static int prepare(struct errand *errand, struct http_request *request, struct error *err)
{
    const struct bucket *bucket = &errand->bucket;
    const char *host = strstr(bucket->endpoint, "//") + 2, *base = strchrnul(host, '/');
    text_format(errand->host, sizeof(errand->host), "%.*s", (int)(base - host), host);
    buf_adds(&errand->path, base);
    if (scope_target(bucket, request->method, request->path, request->query, &errand->path,
                     &errand->query, err) < 0 ||
        gather_headers(errand, request, err) < 0)
        return error_code(err);
    buf_addf(&errand->url, "%.*s%s%s%s", (int)(base - bucket->endpoint), bucket->endpoint,
             errand->path.data, errand->query.len > 0 ? "?" : "", buf_str(&errand->query));
    struct sigv4_request what = { request->method, bucket->region, errand->path.data,
                                  buf_str(&errand->query), &errand->headers };
    if (bucket->keys.id && sigv4_sign(&what, &bucket->keys, &errand->authorization, err) < 0)
        return error_code(err);
    return buf_check(&errand->url, err);
}

static int on_head(void *context, int status, maybe_unused const struct upstream_header *headers,
                   maybe_unused struct error *err)
{
    ((struct errand *)context)->status = status;
    return 0;
}

static int on_body(void *context, const char *data, size_t len, maybe_unused struct error *err)
{
    struct errand *errand = context;
    if (errand->status >= 300)
        buf_add(&errand->complaint, data, MIN(len, COMPLAINT_MAX - errand->complaint.len));
    return 0;
}

/* Only the error's code is repeated: the rest may quote the keys. */
static void on_end(void *context)
{
    struct errand *errand = context;
    struct error trouble = { 0 };
    const char *code = strstr(buf_str(&errand->complaint), "<Code>");
    code = code ? code + strlen("<Code>") : "";
    int len = (int)strspn(code, UPPERCASE LOWERCASE);
    int status = errand->status;
    if (status >= 300 && status != 416 && (status != 404 || text_after(code, "NoSuchBucket")))
        error_format(&trouble, EREMOTEIO, "the bucket's server answered %d%s%.*s%s", status,
                     len > 0 ? " " : "", MIN(len, 64), code,
                     status == 403   ? ": check the credentials, and what they allow"
                     : status <= 400 ? ": check the endpoint and the region"
                                     : "");
    set_trouble(errand->door, &trouble);
}

static int forward(struct errand *errand, struct http_request *request, struct error *err)
{
    struct upstream_header headers[SIGV4_PAIRS_MAX + 2] = {
        { "Authorization", errand->authorization.data },
    };
    for (size_t i = 0; i < errand->headers.count; i++)
        headers[i + 1] =
            (struct upstream_header){ errand->headers.at[i].name, errand->headers.at[i].value };
    struct upstream upstream = {
        .net = errand->door->net,
        .chooser.tenant = errand->bucket.binding ? NULL : errand->door->tenant,
        .url = errand->url.data,
        .headers = headers,
        .only = (const char *const[]){ NULL },
        .context = errand,
        .on_head = on_head,
        .on_body = on_body,
        .on_end = on_end,
    };
    return upstream_forward(&upstream, request, err);
}

/* What a driver asks as it starts, and gives up over. Answered here, a mount can be of an empty
 * prefix, and comes back from sleep even while the bucket's server is away. */
static bool answer_greeting(const struct bucket *bucket, struct http_request *request)
{
    bool checks_bucket = streq(request->method, "GET") && streq(request->path, "/" SCOPE_ALIAS "/");
    bool checks_prefix = streq(request->method, "HEAD") && scope_is_top(bucket, request->path);
    if (*request->query || !(checks_bucket || checks_prefix))
        return false;
    http_respond(request, 200, "application/x-directory", "", 0);
    return true;
}

/* Where a binding leads is the operator's business, and such a failure names the host. */
static void note_failure(const struct errand *errand, struct error *why)
{
    struct error earlier;
    if (why->code == ECONNABORTED) {
        error_format(why, ETIMEDOUT, "the bucket's server did not answer in time");
    } else if (errand->bucket.binding) {
        if (!door_trouble(errand->door, &earlier))
            log_warn("bucket %s: %s", errand->bucket.binding, why->message);
        error_format(why, why->code, "the bucket's server failed; the operator's log says how");
    }
    set_trouble(errand->door, why);
}

static void handle(struct http_request *request, void *context)
{
    const struct buf text = { .limit = 4 * SCOPE_TEXT_MAX };
    cleanup(errand_done) struct errand errand = {
        context, current_bucket(context), text, text, text, text, text, .complaint = text,
    };
    struct error err;
    if (answer_greeting(&errand.bucket, request))
        return;
    if (prepare(&errand, request, &err) < 0) {
        /* To find a directory, the driver also tries names beside the prefix. */
        http_respond(request, streq(request->method, "HEAD") ? 404 : 403, NULL, "", 0);
    } else if (forward(&errand, request, &err) < 0) {
        note_failure(&errand, &err);
        if (!http_responded(request))
            http_respond(request, 503, NULL, "", 0); /* which it tries again */
    }
}

int door_open(struct net *net, const char *tenant, const struct bucket *bucket, struct door **ret,
              struct error *err)
{
    struct door *door = malloc(sizeof(*door));
    if (!door)
        return error_memory(err);
    *door = (struct door){
        .users = 1,
        .net = net,
        .server = { handle, door, http_default_limits },
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .bucket = bucket_copy(bucket),
    };
    text_copy(door->tenant, sizeof(door->tenant), tenant);
    *ret = door;
    return 0;
}

struct door *door_share(struct door *door)
{
    door->users++;
    return door;
}

void door_done(struct door **pointer)
{
    struct door *door = take_ptr(pointer);
    if (door && --door->users == 0) {
        bucket_done(&door->bucket);
        free(door);
    }
}

static void serve(void *context, int fd)
{
    cleanup(door_done) struct door *door = context;
    http_serve_connection(&door->server, fd);
    door->connections--;
}

void door_admit(struct door *door, int fd)
{
    door_share(door);
    if (++door->connections <= DOOR_CONNECTIONS_MAX &&
        worker_start((struct job){ serve, door, fd }))
        return;
    door->connections--;
    close(fd);
    door_done(&door);
}

int door_probe(struct door *door, struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_sys(err, "make a socket pair");
    cleanup(fd_done) int ours = pair[0];
    door_admit(door, pair[1]);
    if (fd_write_all(ours, PROBE, strlen(PROBE), err) < 0)
        return error_code(err);

    char reply[COMPLAINT_MAX] = "";
    int64_t deadline = clock_ms() + DOOR_PROBE_MS;
    ssize_t got = 1;
    for (size_t len = 0; got > 0 && len < sizeof(reply) - 1; len += (size_t)got) {
        if (fd_wait(ours, POLLIN, deadline, err) < 0)
            return error_set(err, ETIMEDOUT, "the bucket's server did not answer in %d s",
                             DOOR_PROBE_MS / 1000);
        got = read(ours, reply + len, sizeof(reply) - 1 - len);
    }
    if (door_trouble(door, err))
        return error_code(err);
    if (!text_after(reply, "HTTP/1.1 200") || !strstr(reply, "<ListBucketResult"))
        return error_set(err, EPROTO, "the endpoint did not answer as an S3 server does");
    return 0;
}

void door_renew(struct door *door, const struct bucket *bucket)
{
    HOLD(&door->lock);
    bucket_done(&door->bucket);
    door->bucket = bucket_copy(bucket);
    door->trouble.code = 0;
}

bool door_trouble(struct door *door, struct error *ret)
{
    HOLD(&door->lock);
    *ret = door->trouble;
    return ret->code != 0;
}
