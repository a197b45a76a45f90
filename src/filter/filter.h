/* The system calls that a sandbox may make, and those that the daemon may. Both filters are
 * compiled by the build, so that no start waits for that. Neither can be taken off again. */
#pragma once
#include "base/base.h"

/* Needs CAP_SYS_ADMIN. It does not set no_new_privs, which would stop sudo. */
must_check int filter_load_sandbox(struct error *err);

/* On every thread of the process. Needs no_new_privs. */
must_check int filter_load_daemon(struct error *err);
