/* The records in awake/. They are all the state that the jail has, so a new jail carries on where a
 * killed one stopped; and a sandbox cannot be started while it has one, so its layers are never
 * mounted twice. */
#pragma once
#include "jail/freezer.h"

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

struct hold {
    int record; /* locked; -1 for no hold */
    char id[ID_SIZE];
    bool running; /* it has processes, frozen now */
    bool paused;  /* and they stay so after the release */
    struct freezer freezer;
};

#define HOLD_NONE ((struct hold){ .record = -1 })

/* Keeps a sandbox's files still until the release: its processes are frozen, and if it has none, it
 * cannot start. Waits for another holder, and keeps instance_end() waiting, so it is for workers,
 * and they must keep the cgroups' descriptors open. If the holder dies, the next sweep thaws. */
must_check int instance_hold(const struct cgroups *cgroups, const char *id, struct hold *ret,
                             struct error *err);
void instance_release(struct hold *hold);

/* Freezes a sandbox until further notice, or thaws it. -ESRCH if it has no processes. */
must_check int instance_set_paused(const struct cgroups *cgroups, const char *id, bool paused,
                                   struct error *err);

/* None takes a lock. The first gives the host pid of the sandbox's first process, or 0. */
pid_t instance_first(const char *id);
void instance_reclaim(const struct cgroups *cgroups, const char *id);
must_check int instance_gauge(const struct cgroups *cgroups, const char *id,
                              struct jail_gauges *ret, struct error *err);

/* Thaws what a holder that died has left frozen. Waits for those that live. */
must_check int instances_thaw(const struct cgroups *cgroups, struct error *err);

/* Does that, and ends spares and the dead; with `all`, everything. Returns how many sandboxes still
 * run. */
must_check int instances_sweep(const struct cgroups *cgroups, bool all, struct error *err);
