/* MCP sessions. On one machine they last as long as the process at most. In a cluster they are in
 * the catalog, and each is served where its sandbox is. Safe from any thread.
 *
 * A session works in the sandbox that it names, or else in one of its own, which goes with it. That
 * one also has a timeout, renewed with use, so it goes even if the session is never ended. */
#pragma once
#include "api/call.h"
#include "catalog/mcp.h"

struct mcp_session;

/* `sandbox` and `image` may be empty. At the limit, the longest unused session that has no sandbox
 * of its own gives way; failing that, -EAGAIN. */
must_check int mcp_session_begin(const struct call *call, const char *sandbox, const char *image,
                                 char ret_id[static ID_SIZE], struct error *err);

/* Leaves `ret` alone if the tenant has none such. -EREMOTE if another node has its sandbox. */
must_check int mcp_session_find(const struct call *call, const char *id, struct mcp_session **ret,
                                struct error *err);

/* Makes it if need be. If the session's own has gone, that is -EIDRM once. */
must_check int mcp_session_sandbox(struct mcp_session *session, struct call *call,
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
