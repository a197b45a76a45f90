/* FUSE mounts inside a running sandbox: JAIL_MOUNT and JAIL_UNMOUNT.
 *
 * Safe whatever the daemon sends, and whatever the sandbox does meanwhile. The path is walked from
 * the sandbox's root, along no symlink and into no mount but /usr, so it leads neither to the host
 * nor to what covers parts of /proc, and never waits for another FUSE mount. What is mounted has no
 * setuid bits or devices, and only what was mounted here can be unmounted. */
#pragma once
#include "jail/jail.h"

/* For a worker, which is fit for nothing afterwards. Sends the reply. */
void graft_run(const struct jail *jail, const struct jail_request *request, int socket);

/* Whether the sandbox of that first process has such a mount. */
bool graft_present(pid_t first);

/* Returns /dev/fuse. The error says what to change. */
must_check int graft_open_device(struct error *err);

/* Makes `path`, which it cuts up, the working directory: by that walk, from the present one. */
must_check int graft_descend(char *path, bool make, struct error *err);
