/* What the command line reads. Its names clash with the daemon's, so this file is apart. */
#include "fuzz.h"

#include "cli/client/endpoint.h"
#include "cli/client/events.h"

/* All that events.c needs of client.c, which is not linked. */
ssize_t call_read(struct call *call, const char **ret, struct error *err)
{
    return next_piece(call, ret, err);
}

static bool read_events(struct input in, struct buf *notes)
{
    cleanup(events_done) struct events events = events_of((struct call *)&in);
    while (events_next(&events, ERR) > 0)
        buf_addf(notes, "%s|%lld|%s\n", events.name, (long long)events.number,
                 buf_str(&events.data));
    return notes->len > 0;
}

FUZZ(sse, "cli/client/events.c")
{
    return however_cut(read_events, in);
}

/* A server's URL, and a key. */
FUZZ(endpoint, "cli/client/endpoint.c")
{
    struct endpoint endpoint;
    const char *url = next_text(&in);
    if (endpoint_parse(url, text_of(in), &endpoint, ERR) < 0)
        return false;
    REQUIRE(!strpbrk(endpoint.authority, "\r\n ") && !strpbrk(endpoint.prefix, "\r\n ") &&
            !strpbrk(endpoint.key, "\r\n"));
    return endpoint_is_loopback(&endpoint);
}
