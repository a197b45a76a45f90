/* In a shared cluster, checkpoints and layers live in the bucket (depot.h), and the jail has only
 * copies: those that are in use here, and up to `node.cache_mb` of others. On one machine the jail
 * has everything, and none of this does anything. */
#pragma once
#include "sandbox/engine.h"

/* Fetches what this node lacks of `layer` and those below it, and of the checkpoint `base`. Either
 * may be empty. They stay while they are held, or a sandbox of this node lies on them or has them
 * as its save, and that must be so before the call. Of many callers at once, one fetches.
 * -ECOMM if the bucket is out of reach, and -EUCLEAN if it lacks them or they are damaged. */
must_check int cache_fill(struct engine *engine, const char *layer, const char *base,
                          struct error *err);

/* For placement: appends the ids of the nodes, ID_SIZE bytes each and for as many as there is room,
 * that have a copy of the tenant's image, or of its checkpoint or the image under that. Either may
 * be NULL. Those that have both come first. It is a hint, and may name a node that is lost. */
must_check int cache_holders(struct engine *engine, const char *tenant, const char *image,
                             const char *checkpoint, struct buf *nodes, struct error *err);
