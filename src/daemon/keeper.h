/* A node that has lost its lease starts afresh, and by then it has given up root. So the process
 * that the operator started stays behind, and does nothing but fork the server. */
#pragma once
#include "base/base.h"

/* The server's own statuses, which the keeper does not pass on. */
enum {
    EXIT_OUT_OF_REACH = 69, /* final only if no server has been ready yet */
    EXIT_OUSTED = 75,
};

/* Returns in each new server, which dies with it. The keeper passes on what it reads from
 * `signal_fd`, and exits as the last server does. Before any thread. */
must_check int keeper_start(int signal_fd, struct error *err);

/* The rest are for the server, and do nothing without a keeper. */

bool keeper_is(pid_t pid);

/* Whether an earlier server of this keeper has been ready. */
bool keeper_has_served(void);

/* Returns false if there is no keeper, who would tell the service manager. */
bool keeper_tell_ready(void);
