/* One POST to /mcp, as its methods see it. */
#pragma once
#include "api/call.h"
#include "api/mcp/session.h"
#include "http/sse.h"

enum rpc_error {
    RPC_PARSE = -32700,
    RPC_INVALID = -32600,
    RPC_NO_METHOD = -32601,
    RPC_BAD_PARAMS = -32602,
    RPC_INTERNAL = -32603,
};

struct exchange {
    struct call *call;
    struct mcp_session *session;
    bool may_stream;
    bool has_worked;  /* a tool has been called */
    bool is_referred; /* before that, the sandbox turned out to be another node's */
    struct sse sse;   /* begun only once a call has taken a while: until then `request` is NULL */
};

/* Whole responses. The first takes over `result`, and is an internal error if that is NULL. */
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_failure(json_t *id, enum rpc_error code, const char *message);

/* Gives the response, or NULL if the request was cancelled. */
typedef json_t *mcp_method(struct exchange *exchange, json_t *id, const json_t *params);

mcp_method mcp_list_tools, mcp_call_tool;
