/* A bucket's place, and its replies as libcurl hands them over. Nothing is sent. */
#include "fuzz.h"

#include <curl/curl.h>

static long reply_status;
static struct input variables;

/* From lines of NAME=VALUE. The bundle would be a path, which is not ours to read. */
static char *variable_named(const char *name)
{
    char *lines = text_of(variables);
    for (char *line; !streq(name, "AWS_CA_BUNDLE") && (line = strsep(&lines, "\n"));)
        if (streq(strsep(&line, "="), name))
            return line;
    return NULL;
}

#undef curl_easy_getinfo
#define curl_easy_getinfo(easy, what, ret) ((void)(easy), *(ret) = reply_status)
#define getenv variable_named

#define s3_exchange unused_exchange
#define s3_place_done own_place_done
#define s3_place_read own_place_read
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "s3/exchange.c"
#include "s3/place.c"
/* NOLINTEND(bugprone-suspicious-include) */

static bool read_reply(struct input in, struct buf *notes)
{
    static const struct s3_place place = { .region = "r", .host = "h" };
    char *numbers = next_text(&in);
    reply_status = strtol(numbers, &numbers, 10) % 1000;
    BUF(got);
    struct s3_request request = { .offset = (uint32_t)strtoul(numbers, &numbers, 10),
                                  .into = &got };
    request.len = (uint32_t)strtoul(numbers, NULL, 10);
    struct exchange x = { .place = &place, .request = &request, .complaint.limit = TEXT_MAX };
    struct input header = next_part(&in), body = in;
    on_header((char *)header.data, 1, header.len, &x);
    const char *piece;
    for (ssize_t len; (len = next_piece(&in, &piece, ERR)) > 0;)
        on_body((char *)piece, 1, (size_t)len, &x);

    if (reply_status >= 300) {
        int r = explain_refusal(&x, reply_status, ERR);
        REQUIRE(r == -EAGAIN || r == -EACCES || r == -ENOENT);
        REQUIRE(!ERR->message[strspn(ERR->message, WORD_CHARACTERS " ;,`_'")]);
        buf_adds(notes, ERR->message);
    } else if (reply_status >= 200) {
        size_t from = reply_status == 206 ? 0 : MIN(request.offset, body.len);
        struct input wanted = { body.data + from, MIN(request.len, body.len - from) };
        REQUIRE(same_bytes(input_of(&got), wanted));
    }
    buf_done(&x.complaint);
    return got.len > 0;
}

/* "STATUS OFFSET LENGTH", a line of the head, and the body. */
FUZZ(s3_reply, "s3/exchange.c")
{
    return however_cut(read_reply, in);
}

/* A URL, and the environment. */
FUZZ(s3_place, "s3/place.c")
{
    cleanup(s3_place_done) struct s3_place place = { 0 };
    const char *url = next_text(&in);
    variables = in;
    if (s3_place_read(url, &place, ERR) < 0)
        return false;
    REQUIRE(is_host(place.host) && !strstr(place.path, "/../") && !strstr(place.prefix, "/../"));
    REQUIRE(!*place.path || text_ends_with(place.path, place.bucket));
    return true;
}
