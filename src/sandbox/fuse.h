/* FUSE mounts in a sandbox, and the drivers that serve them from outside it. A mount lasts until
 * the sandbox's processes end; a driver, until it is stopped or the server ends. Both are named by
 * ids of the caller's choosing. */
#pragma once
#include "base/random.h"
#include "sandbox/sandbox.h"

struct fuse_device {
    int fd;
    uint32_t owner; /* the id by which the driver must call the sandbox's user */
};

struct fuse_driver {
    int door;   /* listens at WIRE_LOCAL_URL, the only address that the driver reaches */
    int output; /* all that it prints; ends when it does */
};

/* Wakes the sandbox, and calls `work` with it locked, as an observer is. -EPERM if it is offline.
 */
typedef int fuse_work(struct sandbox *sandbox, void *context, struct error *err);
must_check int fuse_with(struct sandbox *sandbox, fuse_work *work, void *context,
                         struct error *err);

/* These three need that lock. The first makes the directories that are missing. */
must_check int fuse_mount(struct sandbox *sandbox, const char *id, const char *path, bool read_only,
                          struct fuse_device *ret, struct error *err);

/* Also removes the directory, if it is empty. Success if there is no such mount. Without `force`,
 * -EBUSY while it is in use. */
must_check int fuse_unmount(struct sandbox *sandbox, const char *id, bool force, struct error *err);

/* Starts s3fs on a borrowed device. Stop it whether or not this fails, and after it has ended. */
must_check int fuse_drive(struct sandbox *sandbox, const char *id, int device, const char *source,
                          const char *options, struct fuse_driver *ret, struct error *err);

/* On return nothing of it is left, and all that waited for it has failed. Logs a failure. */
void fuse_stop(struct engine *engine, const char *id);
