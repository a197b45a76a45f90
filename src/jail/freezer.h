/* Stops and continues all the processes of a sandbox. */
#pragma once
#include "jail/cgroup.h"

#include <dirent.h>
#include <sys/types.h>

#define FREEZE_WAIT_MS 10000

/* By the cgroup if there is one. Otherwise by signals, to what `first` has in its /proc: that is
 * weaker, since a thaw also continues what the user had stopped. */
struct freezer {
    const struct cgroups *cgroups;
    char cgroup[CGROUP_NAME_SIZE];
    pid_t first;
    /* That /proc, kept for the thaw: an ordinary user's worker has by then entered a user
     * namespace, from which it cannot be opened. The owner closes it. */
    DIR *proc;
};

/* Returns once nothing runs. -EBUSY, with everything thawed, if that takes over FREEZE_WAIT_MS. */
must_check int freezer_freeze(struct freezer *freezer, struct error *err);

/* The same for the cgroup above all sandboxes, without waiting. It overrides their own states. */
must_check int freezer_set_home(const struct cgroups *cgroups, bool frozen, struct error *err);

/* Success if the sandbox has gone. */
must_check int freezer_thaw(struct freezer *freezer, struct error *err);
