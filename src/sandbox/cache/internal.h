/* What the rest of the engine tells the cache. Like cache.h, it does nothing unless the cluster
 * is shared. */
#pragma once
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/checkpoint.h"
#include "sandbox/image.h"
#include "wire/jail.h"

/* For `count` ids of layers, ID_SIZE bytes each, which are a whole image. */
must_check int cache_fill_layers(struct engine *engine, const char *ids, size_t count,
                                 struct error *err);

/* For what is made here, and is held: after it has a row, and before it has files. */
must_check int cache_note(struct engine *engine, const char *id, enum jail_holding what,
                          struct error *err);

/* Puts a draft that the jail has stored in the bucket. `like` is as for depot_put(). */
must_check int cache_put(const struct checkpoint *draft, const char *like, struct error *err);

/* Puts a layer that has been committed in the jail in the bucket. */
must_check int cache_put_layer(const struct layer *draft, struct error *err);

/* Gives up what is condemned: in the jail, by `op`, or in a cluster both here and in the bucket.
 * Other nodes drop their copies by themselves. Needs `upkeep_lock`. */
must_check int cache_give_up(struct engine *engine, enum jail_op op, const char *id,
                             struct error *err);

/* Drops a copy that is damaged, even if it is in use: the next to need it fetches it anew. */
must_check int cache_discard(struct engine *engine, const char *id, struct error *err);

/* Tells the catalog of the copies that have come and gone. Needs `upkeep_lock`. */
must_check int cache_publish(struct engine *engine, struct error *err);

/* Drops the copies of what has been given up; then, of those that are not in use, the ones used
 * longest ago until the rest fit. Adds the size of those to `bytes`. Needs `upkeep_lock`. */
must_check int cache_review(struct engine *engine, uint64_t *bytes, struct error *err);
