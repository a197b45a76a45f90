/* The `host` image, less /usr: a few directories, accounts of its own, and the parts of /etc that
 * the host's programs need. */
#pragma once
#include "base/base.h"

#include <sys/types.h>

#define HOST_IMAGE_PATH_SIZE 32

struct host_image {
    char path[HOST_IMAGE_PATH_SIZE]; /* host/VERSION */
    int64_t checked_ms;
};

/* Builds a new version if the host's files have changed; looks at most once a second. An old one
 * is never altered, since sandboxes may have it mounted. `boot` is the boot's id: the files are not
 * synced, so they are not trusted after a restart of the machine. */
must_check int host_image_refresh(struct host_image *image, const char *boot, struct error *err);

/* Removes the other versions. Only while no sandbox is awake. */
must_check int host_image_prune(const struct host_image *image, struct error *err);
