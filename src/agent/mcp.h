/* A client of one of an agent's extra MCP servers, for the turn's thread. A server is reached over
 * Streamable HTTP wherever the agent's sandbox could reach it, or is a program inside that sandbox.
 * What it says is untrusted, and has lost the values of the headers that it was sent. */
#pragma once
#include "agent/turn.h"

#define MCP_SERVERS_MAX 16
#define MCP_NAME_MAX 32
#define MCP_HEADERS_MAX 16
#define MCP_TOOLS_MAX 128 /* of one server */
#define MCP_MESSAGE_MAX (16 * MIB)
#define MCP_TIMEOUT_DEFAULT_S 120
#define MCP_TIMEOUT_MAX_S 3600

struct mcp;

/* `spec` is a checked member of `mcp_servers`. It and `name` are borrowed. Connects to nothing. */
must_check int mcp_new(struct turn *turn, const char *name, const json_t *spec, struct mcp **ret,
                       struct error *err);
void mcp_done(struct mcp **pointer);

bool mcp_is_in_sandbox(const struct mcp *mcp);

/* Both begin a session if there is none, and fail with -ECANCELED as the turn's calls do. They give
 * an array of the protocol's tools, and its result of a call to one of those. */
must_check int mcp_tools(struct mcp *mcp, json_t **ret, struct error *err);
must_check int mcp_call(struct mcp *mcp, const char *tool, const json_t *arguments, json_t **ret,
                        struct error *err);
