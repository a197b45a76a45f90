/* A running s3fs, and the thread that lets it in at its door. */
#pragma once
#include "bucket/door.h"
#include "sandbox/fuse.h"

#define DRIVER_START_MS 20000

struct driver;

/* Needs the sandbox's lock. Borrows `device`, and returns once the driver has taken it up. */
must_check int driver_start(struct engine *engine, struct sandbox *sandbox,
                            const struct fuse_device *device, const struct bucket *bucket,
                            struct door *door, struct driver **ret, struct error *err);

/* Whether it has ended by itself; and what it last said. */
bool driver_ended(const struct driver *driver, struct error *ret);

/* Kills it, and waits until nothing of it is left. */
void driver_done(struct driver **pointer);
