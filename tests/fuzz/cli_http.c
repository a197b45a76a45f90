/* A server's answers, as the command line reads them. Its server is a socket pair. */
#include "fuzz.h"

#include "cli/client/endpoint.h"
#include "cli/client/tls.h"

#include <sys/socket.h>

static struct input answer;

#define endpoint_dial(server, err) socket_with(answer, NULL)
#define read(fd, ret, size) recv(fd, ret, size, 0) /* which cuts */
#define tls_open(fd, host, ret, err) (-1)
#define tls_read(tls, data, size, err) (-1)
#define tls_write(tls, data, len, err) (-1)
#define tls_end_writing(tls) false
#define tls_done(tls) (void)0

/* Other parts have these names too. */
#define call_done cli_call_done
#define call_read cli_call_read
#include "cli/client/client.c" /* NOLINT(bugprone-suspicious-include) */

static bool read_answer(struct input in, struct buf *notes)
{
    struct call_request request = { "GET", "/", .upgrades = *next_text(&in) == 'u' };
    cleanup(call_done) struct call *call = NULL;
    answer = in;
    REQUIRE(call_open(&(struct endpoint){ 0 }, &request, &call, ERR) == 0);
    if (call_response(call, ERR) < 0)
        return false;
    BUF(all);
    buf_addf(&all, "%d|%s|", call->parser.status_code, call_header(call, "Content-Type") ?: "");
    const char *piece;
    ssize_t len;
    while ((len = call_read(call, &piece, ERR)) > 0)
        buf_add(&all, piece, (size_t)len);
    if (len == 0)
        buf_add(notes, all.data, all.len);
    return len == 0;
}

/* A "u" if the request was to upgrade, and the answer. */
FUZZ(cli_http, "cli/client/client.c")
{
    return however_cut(read_answer, in);
}
