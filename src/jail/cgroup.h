/* Control groups, v1 or v2. A sandbox's is HOME/GROUP/TOKEN in each hierarchy, where HOME is this
 * server's own, below the cgroup that it was started in. */
#pragma once
#include "wire/jail.h"

#include <limits.h>

enum {
    CGROUP_MEMORY = 1 << 0,
    CGROUP_CPU = 1 << 1,
    CGROUP_PIDS = 1 << 2,
    CGROUP_FREEZER = 1 << 3,
    CGROUP_ALL = (1 << 4) - 1,
};

#define HIERARCHIES_MAX 4
#define CGROUP_NAME_SIZE (JAIL_GROUP_SIZE + ID_SIZE)

struct hierarchy {
    int fd;
    unsigned controllers;
    char path[PATH_MAX];
};

/* With `count` 0, which only an ordinary user's server accepts, every call does nothing. */
struct cgroups {
    bool v2;
    int count;
    struct hierarchy at[HIERARCHIES_MAX];
};

/* cgroup_home.c */

/* Makes a new home. On v2 that may mean moving this process, or running `argv`, which has one
 * argument at most, again in a systemd scope. The error says how to get cgroups that may be used.
 */
must_check int cgroups_make_home(char *const *argv, struct cgroups *ret, struct error *err);

/* Points `cgroups` at an earlier home: one path a line, in the order of its hierarchies. */
must_check int cgroups_reopen(struct cgroups *cgroups, const char *paths, struct error *err);

/* Moves this process next to an earlier home, which systemd would otherwise remove, together with
 * its scope, when the last sandbox in it ends. */
must_check int cgroups_move_in(const struct cgroups *cgroups, struct error *err);

/* Which limits cannot be kept with these, in words; NULL if all can. */
const char *cgroups_weakness(const struct cgroups *cgroups);

/* Removes every cgroup that holds no process; the home too, if `home` and nothing is left. */
void cgroups_sweep(const struct cgroups *cgroups, bool home);

void cgroups_done(struct cgroups *cgroups);

/* cgroup.c; `name` is GROUP/TOKEN. */

must_check int cgroup_make(const struct cgroups *cgroups, const char *name, struct error *err);

/* Moves the caller in, on v1. On v2 a process is cloned into its cgroup instead: moving one there
 * takes a global lock, and milliseconds. */
must_check int cgroup_join(const struct cgroups *cgroups, const char *name, struct error *err);

must_check int cgroup_limit(const struct cgroups *cgroups, const char *name,
                            const struct jail_limits *limits, struct error *err);

/* The hierarchy that has `controller`, or NULL. */
const struct hierarchy *cgroups_with(const struct cgroups *cgroups, unsigned controller);

/* Opens the file that counts out-of-memory kills. Needs the memory controller. */
must_check int cgroup_open_oom(const struct cgroups *cgroups, const char *name, struct error *err);

/* Drops what it can of the cgroup's memory. It can take long, and a signal ends it. */
void cgroup_reclaim(const struct cgroups *cgroups, const char *name);

must_check int cgroup_remove(const struct cgroups *cgroups, const char *name, struct error *err);

/* cgroup_gauge.c. Fails as JAIL_GAUGE does. */

must_check int cgroup_gauge(const struct cgroups *cgroups, const char *name,
                            struct jail_gauges *ret, struct error *err);
