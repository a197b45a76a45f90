/* Secrets in the settings. Call these before engine_open(), while there is one thread. */
#pragma once
#include "base/yaml.h"

#define SECRET_MIN 4
#define SECRET_MAX (16 * KIB)

/* `node` is the secret itself, {env: NAME} or {file: PATH}. White space around it is dropped. */
must_check int secret_read(const struct yaml *node, char **ret, struct error *err);

/* The same for a secret that may have line breaks and tabs. */
must_check int secret_read_lines(const struct yaml *node, char **ret, struct error *err);

/* Whether `node` names a variable that is missing or empty. */
bool secret_is_unset(const struct yaml *node);

/* Takes the variables that have been read out of the environment, and out of /proc's view of it. */
void secrets_forget_variables(void);

/* These wipe and free, at any time. */
void secret_done(char **secret);
void secret_buf_done(struct buf *text);
