/* The records in awake/. They are all the state that the jail has, so a new jail carries on where a
 * killed one stopped; and a sandbox cannot be started while it has one, so its layers are never
 * mounted twice. */
#pragma once
#include "jail/cgroup.h"

#include <sys/types.h>

/* Records the first process of a spare, under its token. */
must_check int instance_record(const char *token, const char *group, pid_t pid, struct error *err);

/* Gives a spare's record to a sandbox. -EEXIST if that has one. */
must_check int instance_assign(const char *token, const char *id, struct error *err);

struct ending {
    const char *seal_as; /* optional: the draft that its writable layer becomes */
    bool remove_files;
    /* Unmounting syncs the disk. With this set, that is left to whoever closes the descriptor
     * stored here (or -1), which is safe only if the files are removed. */
    int *ret_mounts;
};

/* Kills the processes of awake/`name`, and removes their cgroups and the record. Slow, and safe
 * beside any other request. Success if there is nothing to end. */
must_check int instance_end(const struct cgroups *cgroups, const char *name, struct ending how,
                            struct error *err);

/* Keeps a sandbox's files still: it cannot be started or ended, and if it runs it is frozen. */
struct hold {
    int record;
    const struct cgroups *frozen_in; /* NULL unless this hold froze it */
    char cgroup[CGROUP_NAME_SIZE];
    char path[64]; /* of a record that only stands in for a sleeping sandbox's; else empty */
};

#define HOLD_NONE ((struct hold){ .record = -1 })

must_check int instance_hold(const struct cgroups *cgroups, const char *id, struct hold *ret,
                             struct error *err);
void instance_release(struct hold *hold);

/* Ends spares and the dead; with `all`, everything. Returns how many sandboxes still run. */
must_check int instances_sweep(const struct cgroups *cgroups, bool all, struct error *err);
