/* What an MCP client shares with its two transports. */
#pragma once
#include "agent/mcp.h"
#include "gateway/swap.h"
#include "toolkit/excerpt.h"

struct mcp {
    struct turn *turn;
    const char *name;
    const json_t *spec;
    const struct mcp_transport *transport;

    json_t *values;                             /* of the headers, as the server reads them */
    struct swap masks[2 * MCP_HEADERS_MAX + 1]; /* within those */
    json_t *tool_names;                         /* the server's own, by those that were shown */
    json_t *own_keys; /* likewise, of those in its schemas that were masked */

    char version[16]; /* the protocol's; empty while there is no session */
    int64_t asked;    /* the id of the latest request */
    int64_t deadline; /* for its answer */
    json_t *answer;   /* once that has come */

    char session[1024];       /* over HTTP, if the server gave one */
    char dialled_as[ID_SIZE]; /* the sandbox */

    struct sandbox *sandbox; /* for a program, a handle of its own */
    struct process *process;
    struct buf unread;
    struct excerpt complaints; /* its standard error */
};

struct mcp_transport {
    /* Sends one message. If it `asks`, hands what comes to mcp_receive() until there is an answer.
     * -ESTALE if the session is over and the message has not been acted on. */
    int (*send)(struct mcp *mcp, const struct buf *message, bool asks, struct error *err);
    void (*end)(struct mcp *mcp); /* the session, if there is one */
};

extern const struct mcp_transport mcp_over_http, mcp_over_stdio;

/* Takes one message from the server. What is not JSON-RPC is passed over. */
must_check int mcp_receive(struct mcp *mcp, const char *text, size_t len, struct error *err);

/* Until `fd`, which may be -1, is readable. Fails at the request's deadline, but not at `until`. */
must_check int mcp_wait(struct mcp *mcp, int fd, int64_t until, struct error *err);
