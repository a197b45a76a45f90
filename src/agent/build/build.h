/* Builds: agents that make an app from a description, as docs/build.md tells. */
#pragma once
#include "agent/turn.h"

/* As agent_describe(), with "health", "preview_url", "app" and "errors". Wakes nothing. */
must_check int build_describe(struct agent *build, json_t **ret, struct error *err);

/* Deploys the very files that its last turn found healthy. -EDOM if that turn did not; otherwise as
 * deploy_make(). */
must_check int build_deploy(struct agent *build, const char *name, struct error *err);
