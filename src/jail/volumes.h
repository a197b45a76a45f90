/* The volumes of a start. A volume is the plain directory sandboxes/ID/volume.1, where 1 is the
 * layout's version, so it is measured, capped and removed with the sandbox that keeps it.
 *
 * Safe whatever the daemon sends: an id names only such a directory, the mount has no setuid bits
 * or devices, and its place is found as graft.h describes, once the host's files are out of reach.
 */
#pragma once
#include "wire/jail.h"

struct volume_trees {
    uint32_t count;
    int fd[JAIL_VOLUMES_MAX];
};

/* On the stage, whose mount shifts ids to the sandbox's, as these copies of it then do. `owner` is
 * the sandbox's user, for a volume that is new. */
must_check int volumes_take(const struct jail_request *request, uid_t owner,
                            struct volume_trees *trees, struct error *err);

/* In the sandbox's root. */
must_check int volumes_attach(const struct jail_request *request, const struct volume_trees *trees,
                              struct error *err);

void volume_trees_done(struct volume_trees *trees);
