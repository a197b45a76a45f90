/* A sandbox's processes, found from the host pid of the first. */
#pragma once
#include "base/fs.h"

/* The sandbox's own /proc. NULL, with ENOENT, if it has ended or has yet to enter its root. */
DIR *members_open(pid_t first);

/* For a worker, before the next two. It may change the caller's ids. */
must_check int members_take_charge(pid_t first, struct error *err);

/* Takes away, or gives back, every process's right to put bytes in a file; their children inherit
 * that. Unless the jail has CAP_SYS_RESOURCE the limit is a soft one, which they could raise. The
 * sandbox must be frozen, for this and members_kill(). */
must_check int members_bar(pid_t first, bool barred, struct error *err);
bool members_are_barred(pid_t first);

/* All but the first. */
must_check int members_kill(pid_t first, struct error *err);
