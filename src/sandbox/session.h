/* Named sessions: a directory and an environment that commands share. See `session` in
 * struct process_spec. They last until deleted, through sleep, but not through a sandbox's death.
 */
#pragma once
#include "sandbox/sandbox.h"

/* The process id of a session's terminal. No id that a caller may choose has a colon. */
#define SESSION_TERMINAL_ID "terminal:%s"

/* `cwd` and `env` are optional. -EEXIST if the id is in use. */
must_check int session_create(struct sandbox *sandbox, const char *id, const char *cwd,
                              const char *const *env, struct error *err);

/* Hangs up its terminal too. -ESRCH if there is none such. */
must_check int session_delete(struct sandbox *sandbox, const char *id, struct error *err);
