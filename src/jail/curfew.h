/* Keeps the sandboxes of a cluster's node from running without its lease; see wire/curfew.h.
 *
 * It is the cgroup above them all that is frozen. So whatever starts, is resumed or is let go by a
 * worker meanwhile stays still, and a sandbox that is paused or held stays so after a thaw.
 *
 * Without curfew_open(), none of these does anything. */
#pragma once
#include "jail/cgroup.h"

/* Begins the curfew, which the daemon has to lift. */
must_check int curfew_open(const struct cgroups *cgroups, struct error *err);

/* Opens the file, with O_RDWR for the daemon or O_RDONLY for guests. */
must_check int curfew_file(int access, struct error *err);

/* Freezes or thaws, as the time requires, and says when to call again. */
must_check int curfew_keep(const struct cgroups *cgroups, int64_t *ret_due, struct error *err);

/* Freezes, whatever the time: no daemon has a say in these cgroups. */
must_check int curfew_impose(const struct cgroups *cgroups, struct error *err);

/* -ECOMM during the curfew. */
must_check int curfew_check(struct error *err);

/* Waits for the death of `pidfd`, the first process in the cgroup `name`, which has been killed. */
must_check int curfew_await_death(const struct cgroups *cgroups, const char *name, int pidfd,
                                  int64_t deadline, struct error *err);
