/* The request's half of an exchange. libcurl pulls its body and pushes the reply. */
#include "gateway/upstream.h"

#include "base/text.h"
#include "gateway/upstream_line.h"
#include "gateway/upstream_reply.h"

#include <stdio.h>

#define BUFFER_SIZE (256 * 1024L)
#define CLIENT_CHECK_MS 100

struct exchange {
    const struct upstream *upstream;
    struct http_request *request;
    struct line *line;
    struct curl_slist *headers;
    struct reply reply;

    const char *piece; /* of the request's body, not yet handed to libcurl */
    size_t piece_len;
    bool body_begun;
    int64_t moved_at, checked_at;
    struct error *err;
    bool failed; /* a callback has filled `err` */
};

static void exchange_done(struct exchange *x)
{
    line_done(&x->line);
    for (struct curl_slist *header = x->headers; header; header = header->next)
        explicit_bzero(header->data, strlen(header->data));
    curl_slist_free_all(x->headers);
    reply_done(&x->reply);
}

/* For callbacks: notes how a step went, and returns whether to go on. */
static bool step(struct exchange *x, ssize_t result)
{
    x->moved_at = clock_ms();
    x->failed = x->failed || result < 0;
    return !x->failed;
}

static size_t on_read(char *ret, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    ssize_t got = (ssize_t)x->piece_len;
    x->body_begun = true;
    if (got == 0)
        got = http_body_read(x->request, &x->piece, x->err);
    if (!step(x, got))
        return CURL_READFUNC_ABORT;
    size_t len = MIN((size_t)got, size * count);
    if (len > 0) {
        memcpy(ret, x->piece, len);
        x->piece += len;
    }
    x->piece_len = (size_t)got - len;
    return len;
}

static int on_rewind(void *context, maybe_unused curl_off_t offset, maybe_unused int origin)
{
    const struct exchange *x = context;
    return x->body_begun ? CURL_SEEKFUNC_FAIL : CURL_SEEKFUNC_OK;
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    return step(x, reply_add_line(&x->reply, data, size * count, x->err)) ? size * count : 0;
}

static size_t on_write(char *data, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    return step(x, reply_add_body(&x->reply, data, size * count, x->err)) ? size * count : 0;
}

/* Comes about once a second when nothing moves. */
static int on_tick(void *context, maybe_unused curl_off_t down_total, maybe_unused curl_off_t down,
                   maybe_unused curl_off_t up_total, maybe_unused curl_off_t up)
{
    struct exchange *x = context;
    int64_t now = clock_ms();
    if (x->failed || now - MAX(x->checked_at, x->moved_at) < CLIENT_CHECK_MS)
        return x->failed;
    x->checked_at = now;
    if (now - x->moved_at > UPSTREAM_SILENCE_MS)
        return !step(x, error_set(x->err, ETIMEDOUT, "%s has been silent for %d s", x->line->host,
                                  UPSTREAM_SILENCE_MS / 1000));
    if (x->upstream->on_idle && x->upstream->on_idle(x->upstream->context, x->err) < 0)
        return !step(x, -1);
    x->failed = x->request && !http_answered(x->request) &&
                http_wait(x->request, -1, now, x->err) == -ECONNABORTED;
    return x->failed;
}

/* A NULL value keeps libcurl from adding one of its own. */
static int add_header(struct exchange *x, const char *name, const char *value)
{
    if (strpbrk(name, ":\r\n") || (value && strpbrk(value, "\r\n")))
        return error_set(x->err, EINVAL, "a header holds a line break");
    char *line;
    if (asprintf(&line, "%s%s%s", name, !value ? ":" : *value ? ": " : ";", value ? value : "") < 0)
        return error_memory(x->err);
    struct curl_slist *longer = curl_slist_append(x->headers, line);
    explicit_bzero(line, strlen(line));
    free(line);
    if (!longer)
        return error_memory(x->err);
    x->headers = longer;
    return 0;
}

static bool passes(const struct exchange *x, const char *name)
{
    static const char *const own[] = { "Host", "Content-Length", "Expect", NULL };
    const struct upstream *upstream = x->upstream;
    for (const struct upstream_header *h = upstream->headers; h && h->name; h++)
        if (header_name_is(name, h->name))
            return false;
    return !header_name_among(name, own) &&
           !header_is_hop_by_hop(name, http_header(x->request, "Connection")) &&
           !(upstream_decompresses(upstream) && header_name_is(name, "Accept-Encoding")) &&
           (!upstream->only || header_name_among(name, upstream->only));
}

static int gather_headers(struct exchange *x)
{
    for (struct http_field f = { 0 }; x->request && http_next_header(x->request, &f);)
        if (passes(x, f.name) && add_header(x, f.name, f.value) < 0)
            return error_code(x->err);
    for (const struct upstream_header *h = x->upstream->headers; h && h->name; h++)
        if (h->value && add_header(x, h->name, h->value) < 0)
            return error_code(x->err);
    static const char *const unwanted[] = { "Accept", "Content-Type", "Expect" };
    for (size_t i = 0; i < ARRAY_LEN(unwanted); i++)
        if (add_header(x, unwanted[i], NULL) < 0)
            return error_code(x->err);
    return 0;
}

static bool set_body(struct exchange *x, const char *method)
{
    CURL *easy = x->line->easy;
    const struct buf *body = x->upstream->body;
    uint64_t length = body ? body->len : x->request ? x->request->length : 0;
    if (streq(method, "HEAD"))
        return !curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (length == 0 && !streq(method, "POST") && !streq(method, "PUT") && !streq(method, "PATCH"))
        return true;
    curl_off_t size = length == HTTP_LENGTH_UNKNOWN ? -1 : (curl_off_t)length;
    if (body || length == 0)
        return !curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, size) &&
               !curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body ? buf_str(body) : "");
    return !curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, size) &&
           !curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, BUFFER_SIZE) &&
           !curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read) &&
           !curl_easy_setopt(easy, CURLOPT_READDATA, x) &&
           !curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind) &&
           !curl_easy_setopt(easy, CURLOPT_SEEKDATA, x);
}

/* A client that did not ask for compression may be fetching an archive that a server would label as
 * compressed. */
static const char *encodings(const struct exchange *x)
{
    if (!upstream_decompresses(x->upstream))
        return NULL;
    const char *wanted = x->request ? http_header(x->request, "Accept-Encoding") : NULL;
    return wanted && strstr(wanted, "gzip") ? "gzip" : "identity";
}

static bool configure(struct exchange *x)
{
    CURL *easy = x->line->easy;
    const char *method = x->upstream->method ? x->upstream->method : x->request->method;
    return set_body(x, method) && !curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method) &&
           !curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)x->upstream->fresh) &&
           !curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)x->upstream->fresh) &&
           !curl_easy_setopt(easy, CURLOPT_HTTPHEADER, x->headers) &&
           !curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, encodings(x)) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERDATA, x) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEDATA, x) &&
           !curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_tick) &&
           !curl_easy_setopt(easy, CURLOPT_XFERINFODATA, x) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
}

/* libcurl's longer messages can quote the upstream, so only its fixed ones are used. */
static int failure(const struct exchange *x, CURLcode code, struct error *err)
{
    if (x->failed)
        return error_code(err);
    if (x->line->dial_error.code) {
        *err = x->line->dial_error;
        return error_code(err);
    }
    bool unreached = code == CURLE_COULDNT_CONNECT || code == CURLE_SSL_CONNECT_ERROR ||
                     code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_OPERATION_TIMEDOUT;
    return error_set(err, unreached ? EHOSTUNREACH : EPROTO, "%s: %s", x->line->host,
                     curl_easy_strerror(code));
}

int upstream_forward(const struct upstream *upstream, struct http_request *request,
                     struct error *err)
{
    cleanup(exchange_done) struct exchange x = { upstream, request, .moved_at = clock_ms(),
                                                 .err = err };
    if (!request && !upstream->method)
        return error_set(err, EINVAL, "a request needs a method");
    if (reply_init(&x.reply, upstream, request, err) < 0 || gather_headers(&x) < 0 ||
        line_take(upstream->net, upstream->chooser, upstream->url, &x.line, err) < 0)
        return error_code(err);
    if (!configure(&x))
        return error_memory(err);
    CURLcode code = curl_easy_perform(x.line->easy);
    if (code != CURLE_OK || x.failed)
        return failure(&x, code, err);
    line_done(&x.line); /* before the client can ask again */
    return reply_end(&x.reply, err) < 0 ? error_code(err) : x.reply.status;
}

void upstream_fail(struct http_request *request, const struct error *err)
{
    static const struct {
        int code, status;
        const char *name;
    } kinds[] = {
        { EACCES, 403, "forbidden" },        { EINVAL, 400, "invalid_request" },
        { EBADMSG, 400, "invalid_request" }, { EMSGSIZE, 413, "payload_too_large" },
        { ETIME, 408, "request_timeout" },   { ETIMEDOUT, 504, "upstream_timeout" },
        { 0, 502, "upstream_failed" },
    };
    size_t i = 0;
    while (kinds[i].code && kinds[i].code != err->code)
        i++;
    if (!http_responded(request))
        http_respond_error(request, kinds[i].status, kinds[i].name, err->message);
}
