#include "s3/exchange.h"

#include "base/clock.h"
#include "base/text.h"
#include "s3/sigv4.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <strings.h>

#define TEXT_MAX (16 * KIB)
#define WORD_SIZE 64
#define BUFFER_SIZE (256L * 1024)
#define WORD_CHARACTERS ALPHANUMERIC "-"

struct exchange {
    CURL *easy;
    const struct s3_place *place;
    const struct s3_request *request;
    struct curl_slist *headers;
    struct buf url, complaint;
    char region[WORD_SIZE]; /* where the server says that the bucket is */
    char reason[CURL_ERROR_SIZE];
    size_t sent;
    uint64_t received;
    curl_off_t moved;
    int64_t moved_ms;
};

static void exchange_done(struct exchange *x)
{
    curl_easy_reset(x->easy);
    curl_slist_free_all(x->headers);
    buf_done(&x->url);
    buf_done(&x->complaint);
}

static long status_of(const struct exchange *x)
{
    long status = 0;
    curl_easy_getinfo(x->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* Only a word of what a server says is ever shown: the rest may quote the request's token. */
static void copy_word(char ret[static WORD_SIZE], const char *text)
{
    text_format(ret, WORD_SIZE, "%.*s", (int)strspn(text, WORD_CHARACTERS), text);
}

static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    static const char name[] = "x-amz-bucket-region: ";
    struct exchange *x = context;
    char line[sizeof(name) + WORD_SIZE];
    text_format(line, sizeof(line), "%.*s", (int)MIN(size * count, sizeof(line)), data);
    if (strncasecmp(line, name, strlen(name)) == 0)
        copy_word(x->region, line + strlen(name));
    return size * count;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    const struct s3_request *request = x->request;
    size_t len = size * count;
    long status = status_of(x);
    if (!request->into || status / 100 != 2) {
        buf_add(&x->complaint, data, MIN(len, TEXT_MAX - x->complaint.len));
        return len;
    }
    /* A server may ignore the range, and send it all. */
    uint64_t first = status == 206 ? 0 : request->offset;
    uint64_t from = MAX(first, x->received), to = MIN(first + request->len, x->received + len);
    if (from < to)
        buf_add(request->into, data + (from - x->received), to - from);
    x->received += len;
    return len;
}

static size_t on_send(char *ret, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    size_t len = MIN(size * count, x->request->body->len - x->sent);
    memcpy(ret, buf_str(x->request->body) + x->sent, len);
    x->sent += len;
    return len;
}

/* For when a kept connection turns out to have been closed. */
static int on_rewind(void *context, curl_off_t offset, maybe_unused int origin)
{
    ((struct exchange *)context)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static int on_progress(void *context, maybe_unused curl_off_t to_get, curl_off_t got,
                       maybe_unused curl_off_t to_send, curl_off_t sent)
{
    struct exchange *x = context;
    if (got + sent == x->moved)
        return !x->request->is_worth_waiting(x->request->context, clock_ms() - x->moved_ms);
    x->moved = got + sent;
    x->moved_ms = clock_ms();
    return 0;
}

static bool add_header(struct exchange *x, const char *name, const char *value)
{
    cleanup(buf_done) struct buf line = { .limit = TEXT_MAX };
    buf_addf(&line, "%s:%s%s", name, *value ? " " : "", value);
    struct curl_slist *longer = line.error ? NULL : curl_slist_append(x->headers, line.data);
    x->headers = longer ?: x->headers;
    return longer;
}

/* The body's hash is signed too, so that the bucket refuses what was damaged on the way. */
static int sign(struct exchange *x, const char *path, struct error *err)
{
    const struct s3_place *place = x->place;
    const struct buf *body = x->request->body ?: &(struct buf){ 0 };
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char payload[2 * sizeof(digest) + 1], date[SIGV4_DATE_SIZE];
    if (!SHA256((const unsigned char *)buf_str(body), body->len, digest))
        return error_memory(err);
    sodium_bin2hex(payload, sizeof(payload), digest, sizeof(digest));
    sigv4_date(clock_wall_ms(), date);
    const struct sigv4_pairs headers = {
        .at = { { "host", place->host },
                { "x-amz-date", date },
                { "x-amz-content-sha256", payload },
                { "x-amz-security-token", place->token } },
        .count = *place->token ? 4 : 3,
    };
    const struct sigv4_request request = { x->request->method, place->region, path, "", &headers };
    cleanup(buf_done) struct buf signature = { .limit = TEXT_MAX };
    if (sigv4_sign(&request, &(struct sigv4_keys){ place->key_id, place->secret }, &signature,
                   err) < 0)
        return error_code(err);
    bool added = add_header(x, "authorization", signature.data) && add_header(x, "Expect", "");
    for (size_t i = 0; added && i < headers.count; i++)
        added = add_header(x, headers.at[i].name, headers.at[i].value);
    return added ? 0 : error_memory(err);
}

#define SET(option, value) (curl_easy_setopt(x->easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_method(struct exchange *x)
{
    const struct s3_request *request = x->request;
    if (request->body)
        return SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, (curl_off_t)request->body->len) &&
               SET(READFUNCTION, on_send) && SET(READDATA, x) && SET(SEEKFUNCTION, on_rewind) &&
               SET(SEEKDATA, x) && SET(UPLOAD_BUFFERSIZE, BUFFER_SIZE);
    if (!request->into)
        return streq(request->method, "HEAD") ? SET(NOBODY, 1L)
                                              : SET(CUSTOMREQUEST, request->method);
    char range[48];
    text_format(range, sizeof(range), "%" PRIu64 "-%" PRIu64, request->offset,
                request->offset + request->len - 1);
    return SET(RANGE, range) && SET(BUFFERSIZE, BUFFER_SIZE);
}

static bool configure(struct exchange *x)
{
    struct curl_blob authorities = { x->place->authorities.data, x->place->authorities.len };
    if (authorities.len > 0 && !(SET(CAINFO_BLOB, &authorities) && SET(CAPATH, NULL)))
        return false;
    if (x->request->is_worth_waiting &&
        !(SET(NOPROGRESS, 0L) && SET(XFERINFOFUNCTION, on_progress) && SET(XFERINFODATA, x)))
        return false;
    return set_method(x) && SET(URL, x->url.data) && SET(HTTPHEADER, x->headers) &&
           SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) && SET(NOSIGNAL, 1L) &&
           SET(USERAGENT, "bothy/" BOTHY_VERSION) && SET(TIMEOUT_MS, (long)x->request->limit_ms) &&
           SET(ERRORBUFFER, x->reason) && SET(WRITEFUNCTION, on_body) && SET(WRITEDATA, x) &&
           SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, x);
}

static int explain_failure(const struct exchange *x, CURLcode code, struct error *err)
{
    const char *reason = *x->reason ? x->reason : curl_easy_strerror(code);
    switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
    case CURLE_OPERATION_TIMEDOUT:
        return error_set(err, ETIMEDOUT, "%s does not answer", x->place->host);
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return error_set(err, EACCES, "%s; check AWS_ENDPOINT_URL and AWS_CA_BUNDLE", reason);
    default:
        return error_set(err, EAGAIN, "%s", reason);
    }
}

static void read_element(const struct exchange *x, const char *tag, char ret[static WORD_SIZE])
{
    const char *found = strstr(buf_str(&x->complaint), tag);
    if (found)
        copy_word(ret, found + strlen(tag));
}

static const char *advice_for(const char *code, long status)
{
    static const char *const advice[][2] = {
        { "NoSuchBucket", "make the bucket, or correct `objects` or AWS_ENDPOINT_URL" },
        { "InvalidBucketName", "correct the bucket's name in `objects`" },
        { "InvalidAccessKeyId", "check AWS_ACCESS_KEY_ID, and AWS_SESSION_TOKEN if it needs one" },
        { "SignatureDoesNotMatch", "check AWS_SECRET_ACCESS_KEY" },
        { "ExpiredToken", "start the server with a fresh AWS_SESSION_TOKEN" },
        { "InvalidToken", "check AWS_SESSION_TOKEN" },
        { "RequestTimeTooSkewed", "set this machine's clock" },
        { "AuthorizationHeaderMalformed", "check AWS_REGION" },
    };
    for (size_t i = 0; i < ARRAY_LEN(advice); i++)
        if (streq(code, advice[i][0]))
            return advice[i][1];
    return status == 401 || status == 403
               ? "AWS_ACCESS_KEY_ID must be a key that may get, put and delete objects there"
               : "check `objects`, AWS_REGION and AWS_ENDPOINT_URL";
}

static int explain_refusal(struct exchange *x, long status, struct error *err)
{
    const struct s3_place *place = x->place;
    char code[WORD_SIZE] = "", said[sizeof(place->host) + 2 * sizeof(code)];
    read_element(x, "<Code>", code);
    read_element(x, "<Region>", x->region);
    text_format(said, sizeof(said), "%s answers %ld%s%s", place->host, status, *code ? " " : "",
                code);
    if (status >= 500 || status == 408 || status == 409 || status == 429 ||
        streq(code, "RequestTimeout") || streq(code, "XAmzContentSHA256Mismatch"))
        return error_set(err, EAGAIN, "%s", said);
    /* Any other 404 may be a proxy's, and says nothing of what the bucket holds. */
    if (streq(code, "NoSuchKey") || status == 416)
        return error_set(err, ENOENT, status == 416 ? "it is cut short" : "the bucket lacks it");
    if (*x->region && !streq(x->region, place->region) && status < 403)
        return error_set(err, EACCES, "%s; set AWS_REGION to %s", said, x->region);
    return error_set(err, EACCES, "%s; %s", said, advice_for(code, status));
}

int s3_exchange(CURL *easy, const struct s3_place *place, const struct s3_request *request,
                struct error *err)
{
    cleanup(exchange_done) struct exchange x = {
        .easy = easy,
        .place = place,
        .request = request,
        .url.limit = TEXT_MAX,
        .complaint.limit = TEXT_MAX,
    };
    buf_addf(&x.url, "%s://%s", place->tls ? "https" : "http", place->host);
    size_t path_at = x.url.len;
    const char *parts[] = { place->path, "/", place->prefix, request->key };
    for (size_t i = 0; i < ARRAY_LEN(parts); i++)
        sigv4_write_path(&x.url, parts[i]);
    if (buf_check(&x.url, err) < 0 || sign(&x, x.url.data + path_at, err) < 0)
        return error_code(err);
    if (!configure(&x))
        return error_memory(err);
    if (request->into)
        buf_clear(request->into);

    x.moved_ms = clock_ms();
    CURLcode code = curl_easy_perform(easy);
    long status = status_of(&x);
    /* One that refuses an upload may well hang up before it is all sent. */
    if (status >= 300)
        return explain_refusal(&x, status, err);
    if (code != CURLE_OK)
        return explain_failure(&x, code, err);
    if (request->into && buf_check(request->into, err) < 0)
        return error_code(err);
    if (request->into && request->into->len < request->len)
        return error_set(err, ENOENT, "it is cut short");
    return 0;
}
