/* Headers and queries that handlers take apart for themselves. */
#include "fuzz.h"

#include "api/lab_access.h"
#include "http/server.h"

/* Whole, so that each takes the place of the library's copy. */
/* NOLINTBEGIN(bugprone-suspicious-include): no header offers their parsers */
#include "api/bearer.c"
#include "api/e2b/describe.c"
#define read_metadata read_uploads_metadata
#include "api/e2b/file_content.c"
#undef read_metadata
/* NOLINTEND(bugprone-suspicious-include) */

static void read_headers(struct http_request *request, void *found)
{
    struct file_range range;
    bool ranged = range_parse(http_header(request, "Range"), &range);
    if (ranged && range.offset != UINT64_MAX) /* which stands for none of the file */
        REQUIRE(range.length > 0 && range.length - 1 <= INT64_MAX - range.offset);

    BUF(pair);
    BUF(secret);
    char *cookie = scrap(LAB_SECRET_SIZE);
    lab_cookie_read(request, cookie);
    const char *password = basic_password(request, &pair);
    const char *token = socket_credential(request, &secret);
    REQUIRE(!strpbrk(cookie, "; ") && !strpbrk(token, ", "));
    *(bool *)found = ranged && *cookie && *password && *token;
    http_cut(request);
}

/* Lines of a request's head. */
FUZZ(headers, "api/bearer.c api/lab_access.c api/e2b/file_content.c")
{
    BUF(request);
    buf_adds(&request, "GET / HTTP/1.0\r\n");
    char *lines = text_of(in);
    for (const char *line; (line = strsep(&lines, "\n"));)
        buf_addf(&request, "%s\r\n", line);
    buf_adds(&request, "\r\n");
    bool found = false;
    http_serve_connection(&(struct http_server){ read_headers, &found, http_default_limits },
                          socket_with(input_of(&request), NULL));
    return found;
}

/* The query of E2B's list of sandboxes. */
FUZZ(e2b_query, "api/e2b/describe.c")
{
    BUF(others);
    BUF(metadata);
    JSON(query) = NULL;
    struct e2b_selection selection = { 0 };
    if (read_states(text_of(in), &selection, &others, ERR) < 0 ||
        url_query_parse(buf_str(&others), &query, ERR) < 0 ||
        read_filters(query, &selection, ERR) < 0 ||
        read_metadata(json_text(query, "metadata"), &metadata, ERR) < 0)
        return false;
    REQUIRE((selection.running || selection.paused) &&
            json_is_object(json_of(input_of(&metadata))));
    return true;
}
