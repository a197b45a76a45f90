/* A sandbox's file tree, built by its first process in a mount namespace of its own. */
#pragma once
#include "jail/cache.h"
#include "jail/ids.h"

#define MOUNT_OPTIONS_MAX 4095 /* mount(2) takes one page, and silently cuts the rest */

/* A checkpoint's layers over an image's. Either may be NULL. */
struct stack {
    const struct jail_request *request;
    const struct chain *chain;
};

/* Appends "7:8:9:", which are descriptors of `part` ("" or "/usr") in each layer that has it, as
 * named from /proc/self/fd. That is short, and what has been found to be a directory, and not a
 * symlink out of the layer, stays one. They close at exec. Needs the jail's directory as the
 * working directory. */
must_check int stack_add_lowers(const struct stack *stack, const char *part, struct buf *options,
                                struct error *err);

/* Spelt out, so that the layers' format does not depend on how the kernel was configured. */
const char *overlay_features(bool privileged);

/* Makes the jail's directory the root, with ids shifted to the sandbox's, and lets go of the host's
 * mounts. Prepares /proc, /dev and the empty layers of spares/TOKEN. Returns a descriptor of the
 * guest's `program` on a read-only mount. */
must_check int mounts_stage(const struct ids *ids, const char *token, const char *program,
                            struct error *err);

/* Mounts the sandbox's writable layer, over the stack, over the host's `image` if it is
 * wanted, and makes that the root. A new sandbox takes the spare's writable layer; a driver, whose
 * id is the token, uses it where it is. */
must_check int mounts_enter(const struct ids *ids, const char *token, const char *image,
                            const struct stack *stack, struct error *err);

/* Makes spares/`token`, with the empty directories that the overlays need. */
must_check int mounts_make_layers(const char *token, struct error *err);
