/* A sandbox's file tree, built by its first process in a mount namespace of its own. */
#pragma once
#include "jail/ids.h"

/* Makes the jail's directory the root, with ids shifted to the sandbox's, and lets go of the host's
 * mounts. Prepares /proc, /dev and the empty layers of spares/TOKEN. Returns a descriptor of the
 * guest program on a read-only mount. */
must_check int mounts_stage(const struct ids *ids, const char *token, struct error *err);

/* Mounts the sandbox's writable layer, over the request's layers, over the host's `image` if it is
 * wanted, and makes that the root. A new sandbox takes the spare's writable layer. */
must_check int mounts_enter(const struct ids *ids, const char *token, const char *image,
                            const struct jail_request *request, struct error *err);
