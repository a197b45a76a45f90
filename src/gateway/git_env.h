/* Settings for git inside a sandbox, through its GIT_CONFIG_* variables. */
#pragma once
#include "base/json.h"

/* For an observer's add_env(): has git use `url` in place of any URL's `prefix`, keeping what
 * others have added. */
void git_env_redirect(json_t *env, const char *prefix, const char *url);
