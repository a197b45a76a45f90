/* Requests to the app, sent from outside its sandbox. */
#include "agent/build/internal.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/port.h"

#include <sys/socket.h>

#define ANSWER_MS 10000
#define REQUEST_MAX MIB
#define KEPT_MAX (16 * KIB) /* of an answer, with its head */
#define QUOTED_MAX 1000

static const char *method_of(const json_t *request)
{
    return json_string_value(json_object_get(request, "method")) ?: "GET";
}

/* In HTTP/1.0, so that the answer is not in chunks and ends with the connection. */
static int write_request(const json_t *request, struct buf *out, struct error *err)
{
    cleanup(buf_done) struct buf body = { .limit = REQUEST_MAX };
    const json_t *value = json_object_get(request, "body");
    buf_addf(out, "%s %s HTTP/1.0\r\nHost: localhost:%d\r\nUser-Agent: bothy-check\r\n",
             method_of(request), json_text(request, "path"), BUILD_PORT);
    if (value) {
        json_write(&body, value, JSON_ENCODE_ANY);
        buf_adds(out, "Content-Type: application/json\r\n");
    }
    buf_addf(out, "Accept: */*\r\nContent-Length: %zu\r\n\r\n%s", body.len, buf_str(&body));
    return buf_check(&body, err) < 0 ? error_code(err) : buf_check(out, err);
}

/* Reads on to the end, because a server that is hung up on logs an error. */
static int read_answer(struct turn *turn, int fd, int64_t deadline, struct buf *out,
                       struct error *err)
{
    char piece[16 * KIB];
    while (clock_ms() < deadline) {
        int r = turn_wait(turn, fd, deadline, err);
        if (r < 0 && r != -ETIMEDOUT)
            return r;
        ssize_t len = r < 0 ? 0 : recv(fd, piece, sizeof(piece), MSG_DONTWAIT);
        if (len <= 0)
            break;
        buf_add(out, piece, MIN((size_t)len, out->limit - out->len));
    }
    return buf_check(out, err);
}

int request_send(struct turn *turn, struct sandbox *sandbox, const json_t *request,
                 struct buf *body, struct error *err)
{
    cleanup(buf_done) struct buf sent = { .limit = REQUEST_MAX }, got = { .limit = KEPT_MAX };
    if (write_request(request, &sent, err) < 0)
        return error_code(err);
    cleanup(fd_done) int fd = sandbox_connect(sandbox, BUILD_PORT, err);
    if (fd < 0)
        return fd == -ECONNREFUSED || fd == -ETIMEDOUT ? 0 : fd;
    int64_t deadline = clock_ms() + ANSWER_MS;
    if (socket_send_all(fd, &(struct iovec){ sent.data, sent.len }, 1, deadline, err) < 0)
        return 0;
    if (read_answer(turn, fd, deadline, &got, err) < 0)
        return error_code(err);

    char digits[4];
    uint64_t status;
    if (got.len < strlen("HTTP/1.1 200") || !text_after(got.data, "HTTP/1."))
        return 0;
    text_copy(digits, sizeof(digits), got.data + strlen("HTTP/1.1 "));
    const char *rest = strstr(got.data, "\r\n\r\n");
    if (rest)
        buf_add(body, rest + 4, strnlen(rest + 4, body->limit));
    return text_to_u64(digits, 999, &status) && status >= 200 ? (int)status : 0;
}

int requests_check(struct turn *turn, struct sandbox *sandbox, const json_t *requests,
                   struct findings *findings, struct error *err)
{
    size_t i;
    const json_t *request;
    json_array_foreach(requests, i, request) {
        cleanup(buf_done) struct buf body = { .limit = QUOTED_MAX };
        const char *method = method_of(request), *path = json_text(request, "path");
        int wanted = (int)json_int(request, "status");
        int status = request_send(turn, sandbox, request, &body, err);
        if (status < 0)
            return status;
        if (status == 0) {
            findings_error(findings, "server", "", "%s %s got no answer", method, path);
            findings_unchecked(findings, "any request after %s %s", method, path);
            break;
        }
        if (wanted && status != wanted)
            findings_error(findings, "server", buf_str(&body), "%s %s answered %d, and not %d",
                           method, path, status, wanted);
        else if (!wanted && status >= 400)
            findings_error(findings, "server", buf_str(&body), "%s %s answered %d", method, path,
                           status);
        else
            findings_checked(findings, "%s %s answers %d", method, path, status);
    }
    return 0;
}
