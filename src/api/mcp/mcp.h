/* The Model Context Protocol's streamable HTTP transport, at /mcp. */
#pragma once
#include "api/call.h"

#define MCP_BODY_MAX (16 * MIB)

route_handler handle_mcp_post, handle_mcp_get, handle_mcp_delete;
