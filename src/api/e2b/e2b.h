/* E2B's API, as its SDKs speak it. Three planes share the server's port: the control plane, and
 * inside each sandbox "envd" (commands and files) and the interpreter. Their tables are in
 * routes.c.
 *
 * The handler of an in-sandbox route is called with `call->sandbox`, `call->e2b` and `call->tenant`
 * set, the token or signature checked, and the sandbox not paused. Its connection is cut when the
 * sandbox is killed or paused, which it meets as a client that has gone.
 *
 * A returned error is sent in the plane's shape, with the status of the row's `failures` or else of
 * api/failure.c. ENOSYS is 501. In a sandbox, EIDRM is the 502 that means "not found". */
#pragma once
#include "api/route.h"
#include "catalog/e2b.h"

#define E2B_ENVD_VERSION "0.6.4" /* the SDKs use no feature that they think newer */
#define E2B_ENVD_PORT 49983
#define E2B_CODE_PORT 49999

/* Each ends in a row of zeros. */
extern const struct route e2b_control_routes[], e2b_envd_routes[], e2b_code_routes[];

/* Where a command starts if the call names no directory: the image's own working directory, or NULL
 * for the user's home. Borrowed from the sandbox. */
const char *e2b_workdir(const struct call *call);

/* Between engine_open() and engine_start(). */
void e2b_start(struct engine *engine);

route_handler handle_e2b_create, handle_e2b_kill, handle_e2b_health, handle_e2b_fork;
route_handler handle_e2b_connect, handle_e2b_pause, handle_e2b_timeout, handle_e2b_retention;
route_handler handle_e2b_resume, handle_e2b_refresh, handle_e2b_list_running;
route_handler handle_e2b_latest_metrics, handle_e2b_own_metrics;
route_handler handle_e2b_info, handle_e2b_list, handle_e2b_metrics, handle_e2b_network;
route_handler handle_e2b_snapshot, handle_e2b_snapshot_list, handle_e2b_hosted;
