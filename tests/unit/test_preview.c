/* The page for a preview that is not up, which hooks fill with text from a sandbox. */
#include "unit.h"

#include "base/io.h"
#include "base/text.h"
#include "http/server.h"
#include "preview/internal.h"

#include <sys/socket.h>

static void respond(struct http_request *request, void *notice)
{
    notice_respond(request, notice);
}

TEST(a_notices_text_stays_text)
{
    struct preview_notice notice = { 502, "died", "<i>", "a&b\"'", "</pre><script>\xff" };
    struct http_server server = { respond, &notice, http_default_limits };
    static const char request[] = "GET / HTTP/1.0\r\n\r\n";
    struct error err;
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_int_equal(fd_write_all(fds[0], request, strlen(request), &err), 0);
    shutdown(fds[0], SHUT_WR);
    http_serve_connection(&server, fds[1]);

    cleanup(buf_done) struct buf page = { .limit = MIB };
    assert_int_equal(buf_read_all(&page, fds[0], &err), 0);
    close(fds[0]);
    assert_non_null(strstr(page.data, "<title>&#60;i&#62;</title>"));
    assert_non_null(strstr(page.data, "<p>a&#38;b&#34;&#39;</p>"));
    assert_non_null(strstr(page.data, "<pre>&#60;/pre&#62;&#60;script&#62;\uFFFD</pre>"));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_notices_text_stays_text) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
