/* MCP sessions, which last as long as the process at most. Safe from any thread.
 *
 * A session works in the sandbox that it names, or else in one of its own, which goes with it. That
 * one also has a timeout, renewed with use, so it goes even if the session is never ended. */
#pragma once
#include "base/json.h"
#include "sandbox/sandbox.h"

#define MCP_SESSIONS_MAX 1024 /* of a tenant */
#define MCP_IDLE_S (24 * 60 * 60)

struct mcp_session;

/* `sandbox` and `image` may be empty. At the limit, the longest unused session that has no sandbox
 * of its own gives way; failing that, -EAGAIN. */
must_check int mcp_session_begin(const char *tenant, const char *sandbox, const char *image,
                                 struct mcp_session **ret, struct error *err);

/* NULL if the tenant has none such. */
struct mcp_session *mcp_session_find(const char *tenant, const char *id);

const char *mcp_session_id(const struct mcp_session *session);

/* Makes it if need be. If the session's own has gone, that is -EIDRM once. */
must_check int mcp_session_sandbox(struct mcp_session *session, struct engine *engine,
                                   struct sandbox **ret, struct error *err);

void mcp_session_cancel(struct mcp_session *session, const json_t *request_id);

/* Whether the request, which began at clock_ms() `began`, is cancelled. */
bool mcp_session_cancelled(struct mcp_session *session, const json_t *request_id, int64_t began);

bool mcp_session_has_ended(const struct mcp_session *session);

/* Ends its calls, and deletes its own sandbox. */
must_check int mcp_session_end(struct mcp_session *session, struct engine *engine,
                               struct error *err);

/* Releases the handle. */
void mcp_session_done(struct mcp_session **pointer);
