/* E2B's specifications give these routes' shapes, so a row's summary is its entry in OpenAPI. */
#include "api/e2b/e2b.h"

/* Room for a sandbox's variables and metadata, with JSON's escapes. */
#define BODY_CREATE (2 * MIB)

/* clang-format off */
const struct route e2b_control_routes[] = {
    { "POST", "/sandboxes", "e2b.sandbox.create_v1", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_CREATE, handle_e2b_create, .summary = "Create a sandbox" },
    { "POST", "/v2/sandboxes", "e2b.sandbox.create", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_CREATE, handle_e2b_create, .summary = "Create a sandbox" },
    { "DELETE", "/sandboxes/:sandbox", "e2b.sandbox.kill", RUNTIME_NONE,
      ACCESS_E2B_KEY, BODY_SMALL, handle_e2b_kill, .summary = "Kill a sandbox" },

    /* Templates and volumes. */
    { 0 },
};

const struct route e2b_envd_routes[] = {
    { "GET", "/health", "e2b.health", RUNTIME_NONE,
      ACCESS_E2B_ID, BODY_SMALL, handle_e2b_health, .summary = "Whether a sandbox runs" },

    /* Processes. */

    /* Files. */
    { 0 },
};

const struct route e2b_code_routes[] = {
    { 0 },
};
/* clang-format on */
