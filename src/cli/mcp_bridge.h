/* MCP's stdio transport, carried to a server's /mcp. Nothing but messages goes to standard output.
 */
#pragma once
#include "cli/client/endpoint.h"

struct bridge;

/* `sandbox` and `image` may be NULL. It borrows `server`, and lasts as long as the program. */
must_check int bridge_open(const struct endpoint *server, const char *sandbox, const char *image,
                           struct bridge **ret, struct error *err);

/* Until standard input ends and every call has been answered, or nobody reads the answers. */
must_check int bridge_run(struct bridge *bridge, struct error *err);

/* Ends the session, and begins no other. Safe from any thread. */
void bridge_end(struct bridge *bridge);
