/* How much of the disk a sandbox takes, by looking. It may be running, and hostile: no link is
 * followed, no file is opened, and time and memory are bounded. The figures are of no one instant.
 */
#pragma once
#include "wire/jail.h"

#include <sys/types.h>

/* Both add to `sum`. -ETIMEDOUT at `deadline`, and -EFBIG if there is too much to keep track of. */

/* All that is below the directory `root`, at any depth. */
must_check int usage_of_tree(int root, int64_t deadline, struct jail_amount *sum,
                             struct error *err);

/* The files that have no name any more, but that a process has open. */
must_check int usage_of_unlinked(pid_t first, int64_t deadline, struct jail_amount *sum,
                                 struct error *err);
