/* Secrets in the settings. Call these before engine_open(), while there is one thread. */
#pragma once
#include "base/yaml.h"

#define SECRET_MIN 4
#define SECRET_MAX (16 * KIB)

/* `node` is the secret itself, {env: NAME} or {file: PATH}. White space around it is dropped. */
must_check int secret_read(const struct yaml *node, char **ret, struct error *err);

/* Takes the variables that have been read out of the environment, and out of /proc's view of it. */
void secrets_forget_variables(void);

/* Wipes and frees a string. */
void secret_done(char **secret);
