/* The jail's working directory is `jail/` in the data directory, closed to all other users:
 *
 *   boot            the boot's id, and where the cgroups are
 *   curfew.1        until when a node's sandboxes may run (see curfew.h)
 *   guest/N         the copies of bothy-guest that sandboxes run (see guest_copy.h)
 *   host/VERSION/   the host image, less /usr
 *   empty/          what lies under the layers of any other image
 *   layers/ID/      a layer, in overlay format 1 (see docs/images.md), which never changes
 *   drafts/ID/      a layer that is being made or removed
 *   store/          checkpoints (see store/objects.h)
 *   cache/          the same as layers (see cache.h)
 *   sandboxes/ID/   the writable layers root/ and usr/, and the overlays' work directories
 *                   (and volume.1/, if it keeps a volume: see volumes.h)
 *   spares/TOKEN/   the same, made ahead
 *   awake/NAME      the record of a running process, by sandbox id or by a spare's token
 *   stage/          mount points, used only inside sandboxes' namespaces */
#pragma once
#include "jail/cgroup.h"
#include "jail/host_image.h"

struct jail {
    bool privileged; /* started by root */
    bool quotas;     /* see quota.h */
    bool leased;     /* it is a node's, among others: see curfew.h */
    int curfew;      /* if so, for guests */
    struct cgroups cgroups;
    struct host_image host;
    char boot[40]; /* the id of this boot of the machine */
};

/* Makes or takes over `jail/` and enters it. Sandboxes that an earlier jail left keep running. */
must_check int jail_open(struct jail *jail, int data_fd, char *const *argv, struct error *err);

/* Clears away what holds no sandbox; with `everything`, the sandboxes and the data directory too.
 */
must_check int jail_close(struct jail *jail, int data_fd, bool everything, struct error *err);

/* Tries each kernel feature, prints what it finds, and returns an exit status. */
int doctor(char *const *argv);
