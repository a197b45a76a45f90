/* A real connection thread at one end of a socket pair, and raw bytes at the other. */
#include "unit.h"

#include "base/io.h"
#include "base/text.h"
#include "http/listen.h"
#include "http/server.h"
#include "http/sse.h"
#include "http/url.h"

#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define ECHO_MAX 1000
#define HEAD(method, path) method " " path " HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED HEAD("POST", "/echo") "Transfer-Encoding: chunked\r\n\r\n"
#define NEXT HEAD("GET", "/next") "\r\n"

static int echo(struct http_request *request, struct error *err)
{
    cleanup(buf_done) struct buf body = { .limit = ECHO_MAX };
    if (http_body_read_all(request, &body, err) < 0)
        return error_code(err);
    const char *note = http_header(request, "x-note");
    cleanup(buf_done) struct buf text = { .limit = MIB };
    buf_addf(&text, "<%s|%s|%s|%s|%s>", request->method, request->path, request->query,
             note ? note : "-", buf_str(&body));
    http_respond(request, 200, "text/plain", text.data, text.len);
    return 0;
}

static int send_events(struct http_request *request, struct error *err)
{
    cleanup(json_done) json_t *word = json_string("é\n");
    cleanup(sse_done) struct sse sse = sse_begin(request);
    sse_add_base64(&sse, "a", "hi", 2);
    if (sse_flush(&sse, err) < 0 || sse_flush(&sse, err) < 0)
        return error_code(err);
    sse_add_json(&sse, "b", word);
    return sse_end(&sse, err);
}

static int act(struct http_request *request, struct error *err)
{
    if (streq(request->path, "/events"))
        return send_events(request, err);
    if (streq(request->path, "/watch"))
        return http_wait(request, -1, NEVER, err);
    if (streq(request->path, "/short")) {
        http_stream_begin(request, 200, NULL, 10);
        return http_stream_send(request, "abc", 3, err);
    }
    if (streq(request->path, "/inject"))
        http_add_header(request, "X-Name", "a\r\nX-Injected: b");
    else if (!streq(request->path, "/unread"))
        return echo(request, err);
    http_respond(request, 204, NULL, NULL, 0);
    return 0;
}

static void handle(struct http_request *request, __attribute__((unused)) void *context)
{
    struct error err;
    if (act(request, &err) < 0)
        http_respond_error(request, 409, strerrorname_np(err.code), err.message);
}

struct link {
    struct http_server server;
    int fds[2];
    pthread_t thread;
    struct buf received;
};

static void *serve(void *argument)
{
    struct link *link = argument;
    http_serve_connection(&link->server, link->fds[1]);
    return NULL;
}

static void link_open(struct link *link, const struct http_limits *limits)
{
    *link = (struct link){ .server = { handle, NULL, *limits }, .received.limit = MIB };
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, link->fds), 0);
    assert_int_equal(pthread_create(&link->thread, NULL, serve, link), 0);
}

static void link_done(struct link *link)
{
    close(link->fds[0]);
    pthread_join(link->thread, NULL);
    buf_done(&link->received);
}

/* Returns once the server has taken these bytes, so that the next ones come in another read. */
static void link_send(struct link *link, const char *data, size_t len)
{
    send(link->fds[0], data, len, MSG_NOSIGNAL);
    for (int unread = 1; ioctl(link->fds[0], TIOCOUTQ, &unread) == 0 && unread > 0;)
        usleep(10);
}

/* All that the server sends before it closes, less the Date lines. */
static const char *link_receive(struct link *link)
{
    struct error err;
    assert_int_equal(buf_read_all(&link->received, link->fds[0], &err), 0);
    for (char *date; (date = strstr(buf_str(&link->received), "Date: "));) {
        const char *rest = strchr(date, '\n') + 1;
        memmove(date, rest, strlen(rest) + 1);
    }
    return buf_str(&link->received);
}

static const char *link_finish(struct link *link)
{
    shutdown(link->fds[0], SHUT_WR);
    return link_receive(link);
}

static void check_exchange(const char *name, const char *sent, const char *want, const char *never)
{
    cleanup(link_done) struct link link;
    link_open(&link, &http_default_limits);
    link_send(&link, sent, strlen(sent));
    const char *got = link_finish(&link);
    if (!strstr(got, want) || (never && strstr(got, never)))
        fail_msg("%s: got\n%s", name, got);
}

TEST(exchanges)
{
    static const struct {
        const char *name, *sent, *want, *never;
    } cases[] = {
        { "a query, and a header's blanks", HEAD("GET", "/p?a=1?") "X-NOTE:  v w \t\r\n\r\n",
          "<GET|/p|a=1?|v w|>" },
        { "an empty header", HEAD("GET", "/") "A:\r\nX-Note: v\r\n\r\n", "<GET|/||v|>" },
        { "an absolute target", HEAD("GET", "http://h/p?q") "\r\n", "<GET|/p|q|-|>" },
        { "a trailer is no header", CHUNKED "1\r\na\r\n0\r\nX-Note: v\r\n\r\n", "|-|a>" },
        { "HEAD gets no body", HEAD("HEAD", "/") "\r\n" NEXT, "12\r\n\r\nHTTP/1.1 200", "<HEAD" },
        { "a declined upgrade", HEAD("GET", "/") "Connection: upgrade\r\nUpgrade: h2c\r\n\r\n" NEXT,
          "/next" },
        { "Connection: close", HEAD("GET", "/") "Connection: close\r\n\r\n" NEXT, "close",
          "/next" },
        { "HTTP/1.0 gets no chunks", "GET /events HTTP/1.0\r\n\r\n", "\r\n\r\nevent: a",
          "chunked" },
        { "events", HEAD("GET", "/events") "\r\n",
          "\r\n\r\n15\r\nevent: a\ndata: aGk=\n\n\r\n"
          "1b\r\nevent: b\ndata: \"\\u00E9\\n\"\n\n\r\n0\r\n\r\n" },
        { "an unread body is not a request",
          HEAD("PUT", "/unread") "Content-Length: 28\r\n\r\n" HEAD("GET", "/x") "\r\n" NEXT,
          "/next", "/x" },
        { "a large unread body", HEAD("PUT", "/unread") "Content-Length: 999999\r\n\r\n", "close" },
        { "100 when read", HEAD("PUT", "/") "Expect: 100-continue\r\nContent-Length: 1\r\n\r\na",
          "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200" },
        { "no 100 when unread",
          HEAD("PUT", "/unread") "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n", "close",
          "100" },
        { "over the limit", HEAD("PUT", "/") "Content-Length: 1001\r\n\r\n", "EMSGSIZE" },
        { "a body cut short", HEAD("PUT", "/") "Content-Length: 2\r\n\r\na", "ECONNABORTED" },
        { "chunks cut short", CHUNKED "1\r\na\r\n", "ECONNABORTED" },
        { "a bad chunk size", CHUNKED "zz\r\n" NEXT, "EBADMSG", "/next" },
        { "a chunk longer than it says", CHUNKED "1\r\nabc0\r\n\r\n" NEXT, "EBADMSG", "/next" },
        { "a response cut short", HEAD("GET", "/short") "\r\n" NEXT, "abc", "/next" },
        { "a line break in a header", HEAD("GET", "/inject") "\r\n", "HTTP/1.1 500", "Injected" },
        { "a hang-up is noticed", HEAD("GET", "/watch") "\r\n", "ECONNABORTED" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        check_exchange(cases[i].name, cases[i].sent, cases[i].want, cases[i].never);
}

TEST(ambiguous_heads_are_refused)
{
    static const char *const heads[] = {
        "nonsense\r\n",
        "GET / HTTP/1.1\r\n",
        "GET / HTTP/2.0\r\nHost: h\r\n",
        HEAD("GET", "/") "Host: other\r\n",
        HEAD("GET", "/") "Bad Name: v\r\n",
        HEAD("GET", "/") ": nameless\r\n",
        HEAD("CONNECT", "h:80") "Content-Length: 2\r\n",
        HEAD("CONNECT", "h:80") "Transfer-Encoding: chunked\r\n",
        HEAD("PUT", "/") "Content-Length : 0\r\n",
        HEAD("PUT", "/") "Content-Length: -1\r\n",
        HEAD("PUT", "/") "Content-Length: 99999999999999999999\r\n",
        HEAD("PUT", "/") "Content-Length: 18446744073709551615\r\n",
        HEAD("PUT", "/") "Content-Length: 0\r\nContent-Length: 1\r\n",
        HEAD("PUT", "/") "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        HEAD("PUT", "/") "Transfer-Encoding: gzip\r\n",
        HEAD("PUT", "/") "Transfer-Encoding: gzip, chunked\r\n",
        HEAD("PUT", "/") "Transfer-Encoding:\r\n",
    };
    for (size_t i = 0; i < ARRAY_LEN(heads); i++) {
        char sent[256];
        text_format(sent, sizeof(sent), "%s\r\n" NEXT, heads[i]);
        check_exchange(heads[i], sent, "HTTP/1.1 400", "/next");
    }
}

TEST(sizes_are_bounded)
{
    static const struct {
        const char *name, *start, *repeated;
        size_t times;
        const char *end, *want;
    } cases[] = {
        { "headers at the limit", HEAD("GET", "/"), "A: b\r\n", HTTP_HEADERS_MAX - 1, "\r\n",
          " 200 " },
        { "one header more", HEAD("GET", "/"), "A: b\r\n", HTTP_HEADERS_MAX, "\r\n", " 431 " },
        { "a long target", "GET /", "a", HTTP_HEAD_MAX, "", " 431 " },
        { "blank lines", "", "\r\n", HTTP_HEAD_MAX, "", " 431 " },
        { "a chunk extension", CHUNKED "1;", "a", 2 * HTTP_HEAD_MAX, "", "EBADMSG" },
        { "chunks at the limit", CHUNKED, "1\r\na\r\n", ECHO_MAX, "0\r\n\r\n", " 200 " },
        { "one chunk more", CHUNKED, "1\r\na\r\n", ECHO_MAX + 1, "0\r\n\r\n", "EMSGSIZE" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(buf_done) struct buf sent = { .limit = MIB };
        buf_adds(&sent, cases[i].start);
        for (size_t n = 0; n < cases[i].times; n++)
            buf_adds(&sent, cases[i].repeated);
        buf_adds(&sent, cases[i].end);
        check_exchange(cases[i].name, sent.data, cases[i].want, NULL);
    }
}

TEST(waits_are_bounded)
{
    static const struct {
        const char *sent, *want;
    } cases[] = {
        { "", "" },
        { "GET / HT", "HTTP/1.1 408" },
        { HEAD("PUT", "/") "Content-Length: 2\r\n\r\na", "\"ETIME\"" },
        { NEXT, "/next" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(link_done) struct link link;
        link_open(&link, &(struct http_limits){ .idle_ms = 50, .head_ms = 200, .stall_ms = 50 });
        link_send(&link, cases[i].sent, strlen(cases[i].sent));
        assert_non_null(strstr(link_receive(&link), cases[i].want));
    }
}

static void add_random_request(uint64_t *seed, struct buf *sent, struct buf *want)
{
    char body[200] = "";
    size_t len = seeded_below(seed, 4) ? seeded_below(seed, sizeof(body)) : 0;
    for (size_t i = 0; i < len; i++)
        body[i] = "ab0\r\n: "[seeded_below(seed, 7)];
    unsigned tag = seeded_below(seed, 1000);
    buf_addf(sent, HEAD("PUT", "/p%u?q=%u") "Empty:\r\nX-Note: n %u \r\n", tag, tag, tag);
    if (seeded_below(seed, 2)) {
        buf_addf(sent, "Content-Length: %zu\r\n\r\n%s", len, body);
    } else {
        buf_adds(sent, "Transfer-Encoding: chunked\r\n\r\n");
        for (size_t at = 0, n; at < len; at += n) {
            n = 1 + seeded_below(seed, (uint32_t)(len - at));
            buf_addf(sent, "%zx%s\r\n%.*s\r\n", n, n % 3 ? "" : ";e=1", (int)n, body + at);
        }
        buf_adds(sent, tag % 2 ? "0\r\n\r\n" : "0\r\nTrailer: t\r\n\r\n");
    }
    char text[300];
    text_format(text, sizeof(text), "<PUT|/p%u|q=%u|n %u|%s>", tag, tag, tag, body);
    buf_addf(want, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s",
             strlen(text), text);
}

TEST(splitting_a_pipeline_anywhere_changes_nothing)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 120; round++) {
        cleanup(buf_done) struct buf sent = { .limit = MIB };
        cleanup(buf_done) struct buf want = { .limit = MIB };
        for (uint32_t n = 1 + seeded_below(&seed, 4); n > 0; n--)
            add_random_request(&seed, &sent, &want);

        cleanup(link_done) struct link link;
        link_open(&link, &http_default_limits);
        for (size_t at = 0, n; at < sent.len; at += n) {
            n = 1 + seeded_below(&seed, 1U << round % 12);
            link_send(&link, sent.data + at, MIN(n, sent.len - at));
        }
        assert_string_equal(link_finish(&link), want.data);
    }
}

TEST(urls_are_decoded_once)
{
    static const struct {
        const char *text, *want;
    } cases[] = {
        { "", "" },      { "a+b%20c", "a+b c" }, { "%2541", "%41" }, { "%c3%A9%2F", "é/" },
        { "%00", NULL }, { "%", NULL },          { "%4", NULL },     { "%4g", NULL },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(buf_done) struct buf out = { .limit = KIB };
        struct error err;
        int result = url_decode(&out, cases[i].text, strlen(cases[i].text), &err);
        assert_int_equal(result, cases[i].want ? 0 : -EINVAL);
        if (cases[i].want)
            assert_string_equal(buf_str(&out), cases[i].want);
    }
}

TEST(queries)
{
    static const struct {
        const char *query;
        int result;
        const char *want;
    } cases[] = {
        { "", 0, "" },         { "ab=1&b=a&ba", 0, "" },        { "a", 1, "" },
        { "a=1&a=2", 1, "1" }, { "&&b&a=x+%26=&c", 1, "x &=" }, { "a=%", -EINVAL, "" },
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        cleanup(buf_done) struct buf out = { .limit = KIB };
        struct error err;
        assert_int_equal(url_query_get(cases[i].query, "a", &out, &err), cases[i].result);
        assert_string_equal(buf_str(&out), cases[i].want);
    }
}

TEST(listen_addresses)
{
    static const char *const good[] = { "127.0.0.1:0", "[::1]:65535", "localhost:80" };
    static const char *const bad[] = { "",        "80",     ":80",   "h:",
                                       "h:65536", "::1:80", "[]:80", "http://h:80" };
    struct error err;
    for (size_t i = 0; i < ARRAY_LEN(good); i++)
        assert_int_equal(listen_address_check(good[i], &err), 0);
    for (size_t i = 0; i < ARRAY_LEN(bad); i++)
        assert_int_equal(listen_address_check(bad[i], &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exchanges),
        cmocka_unit_test(ambiguous_heads_are_refused),
        cmocka_unit_test(sizes_are_bounded),
        cmocka_unit_test(waits_are_bounded),
        cmocka_unit_test(splitting_a_pipeline_anywhere_changes_nothing),
        cmocka_unit_test(urls_are_decoded_once),
        cmocka_unit_test(queries),
        cmocka_unit_test(listen_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
