#include "model/post.h"

#include "base/clock.h"
#include "base/text.h"

#include <curl/curl.h>
#include <pthread.h>
#include <strings.h>

#define CONNECT_TIMEOUT_MS 15000L
#define STREAM_SILENCE_MAX_S 600L
#define RETRY_AFTER_MAX_MS (24 * 3600 * 1000)

struct exchange {
    CURL *easy;
    CURLM *multi;
    struct curl_slist *headers;
    struct response *response;
    struct error *err;
    bool abandoned; /* by the response's `stream`, which has filled `err` */
};

void connections_done(struct connections *connections)
{
    curl_multi_cleanup(take_ptr(&connections->multi));
}

static void exchange_done(struct exchange *x)
{
    if (x->multi && x->easy)
        curl_multi_remove_handle(x->multi, x->easy);
    curl_easy_cleanup(x->easy);
    curl_slist_free_all(x->headers);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

bool url_valid(const char *url)
{
    CURLU *parsed = curl_url();
    bool valid = parsed && (text_after(url, "http://") || text_after(url, "https://")) &&
                 curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return valid;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct exchange *x = context;
    struct response *response = x->response;
    curl_easy_getinfo(x->easy, CURLINFO_RESPONSE_CODE, &response->status);
    if (response->stream && response->status / 100 == 2) {
        x->abandoned = response->stream(response->context, data, size * count, x->err) < 0;
        return x->abandoned ? 0 : size * count;
    }
    buf_add(&response->body, data, size * count);
    return response->body.error ? 0 : size * count;
}

/* Retry-After is seconds, fractions included, or a date. OpenAI also sends milliseconds. */
static size_t on_header(char *data, size_t size, size_t count, void *context)
{
    struct response *response = context;
    char line[128], *end;
    text_format(line, sizeof(line), "%.*s", (int)MIN(size * count, sizeof(line)), data);
    bool in_ms = !strncasecmp(line, "retry-after-ms:", strlen("retry-after-ms:"));
    if (in_ms ||
        (!strncasecmp(line, "retry-after:", strlen("retry-after:")) && !response->retry_after_ms)) {
        const char *value = strchr(line, ':') + 1;
        double wait = strtod(value, &end) * (in_ms ? 1 : 1000);
        if (end == value)
            wait = (double)curl_getdate(value, NULL) * 1000 - (double)clock_wall_ms();
        response->retry_after_ms = wait > 0 ? (int64_t)MIN(wait, RETRY_AFTER_MAX_MS) : 0;
    }
    return size * count;
}

static bool add_headers(struct exchange *x, const char *const *headers)
{
    for (; *headers; headers++) {
        struct curl_slist *longer = curl_slist_append(x->headers, *headers);
        if (!longer)
            return false;
        x->headers = longer;
    }
    return true;
}

static bool configure(struct exchange *x, const char *url, const struct buf *body,
                      struct response *response)
{
    CURL *easy = x->easy;
    return !curl_easy_setopt(easy, CURLOPT_URL, url) &&
           !curl_easy_setopt(easy, CURLOPT_HTTPHEADER, x->headers) &&
           !curl_easy_setopt(easy, CURLOPT_USERAGENT, "bothy/" BOTHY_VERSION) &&
           !curl_easy_setopt(easy, CURLOPT_POSTFIELDS, buf_str(body)) &&
           !curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L) &&
           !curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS) &&
           !curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, response->stream ? 1L : 0L) &&
           !curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, STREAM_SILENCE_MAX_S) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body) &&
           !curl_easy_setopt(easy, CURLOPT_WRITEDATA, x) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header) &&
           !curl_easy_setopt(easy, CURLOPT_HEADERDATA, response) &&
           !curl_multi_add_handle(x->multi, easy);
}

static int failure(CURLcode code, struct error *err)
{
    switch (code) {
    case CURLE_WRITE_ERROR:
        return error_set(err, EFBIG, "the reply is larger than %zu MiB", MODEL_RESPONSE_MAX / MIB);
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_PARTIAL_FILE:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return error_set(err, ECONNRESET, "%s", curl_easy_strerror(code));
    default:
        return error_set(err, EIO, "%s", curl_easy_strerror(code));
    }
}

int http_post_json(const char *url, const char *const *headers, const struct buf *body,
                   const struct model_request *request, struct response *response,
                   struct error *err)
{
    static const char *const fixed[] = { "Content-Type: application/json", "Expect:", NULL };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    cleanup(connections_done) struct connections own = { 0 };
    struct connections *connections = response->connections ? response->connections : &own;
    if (!connections->multi)
        connections->multi = curl_multi_init();
    cleanup(exchange_done) struct exchange x = {
        .easy = curl_easy_init(),
        .multi = connections->multi,
        .response = response,
        .err = err,
    };
    if (!x.easy || !x.multi || !add_headers(&x, fixed) || !add_headers(&x, headers) ||
        !configure(&x, url, body, response))
        return error_memory(err);

    for (int running = 1; running;) {
        if (request->cancelled(request->context))
            return error_set(err, ECANCELED, "the request was stopped");
        if (!deadline_left(request->deadline))
            return error_set(err, ETIMEDOUT, "no answer came before the time limit");
        CURLMcode code = curl_multi_perform(x.multi, &running);
        if (!code && running)
            code = curl_multi_poll(x.multi, NULL, 0, CANCEL_POLL_MS, NULL);
        if (code)
            return error_set(err, EIO, "%s", curl_multi_strerror(code));
    }
    if (x.abandoned)
        return error_code(err);
    int queued;
    const CURLMsg *done = curl_multi_info_read(x.multi, &queued);
    if (!done || done->data.result != CURLE_OK)
        return failure(done ? done->data.result : CURLE_GOT_NOTHING, err);
    curl_easy_getinfo(x.easy, CURLINFO_RESPONSE_CODE, &response->status);
    return 0;
}
