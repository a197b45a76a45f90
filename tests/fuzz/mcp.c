/* The events in an MCP server's reply. */
#include "fuzz.h"

#define mcp_receive note_message
#define mcp_wait wait_for_nothing
#define mcp_over_http mcp_over_nothing
#include "agent/mcp_http.c" /* NOLINT(bugprone-suspicious-include): no header offers its parser */

static struct buf *messages;

int note_message(maybe_unused struct mcp *mcp, const char *text, size_t len, struct error *err)
{
    buf_addf(messages, "%zu:", len);
    return add_piece(messages, text, len, err);
}

int wait_for_nothing(maybe_unused struct mcp *mcp, maybe_unused int fd, maybe_unused int64_t until,
                     maybe_unused struct error *err)
{
    return 0;
}

static bool read_stream(struct input in, struct buf *notes)
{
    cleanup(post_done) struct post post = { scrap(sizeof(struct mcp)), true, true,
                                            .body.limit = KIB, .event.limit = KIB };
    messages = notes;
    const char *piece;
    for (ssize_t len; (len = next_piece(&in, &piece, ERR)) > 0;)
        if (on_body(&post, piece, (size_t)len, ERR) < 0)
            return false;
    return notes->len > 0;
}

FUZZ(mcp_events, "agent/mcp_http.c")
{
    return however_cut(read_stream, in);
}
