/* Checkpoints as overlay layers. They are only a cache: built from the store when a sandbox needs
 * them, never synced, and thrown away after a reboot.
 *
 *   cache/layers/NAME/   what turns one checkpoint into a later one
 *   cache/chains/ID      the layers of checkpoint ID. Whoever uses them holds a shared lock on it
 */
#pragma once
#include "store/place.h"

/* Past this a checkpoint is built whole, in one layer: a look-up that misses goes through them all.
 */
#define CHAIN_MAX 32

struct chain {
    uint32_t count;
    char layers[CHAIN_MAX][ID_SIZE]; /* the topmost first */
};

/* Returns the descriptor that holds the chain. -ENODATA if it is not prepared. Does not block. */
must_check int cache_hold(const char *id, struct chain *ret, struct error *err);

/* The same, building it if need be, on its nearest ancestor's. Needs STORE_SHARED. */
must_check int cache_prepare(const struct view *view, const char *id, struct chain *ret,
                             struct error *err);

/* Builds what turns `parent` into `tree` in the empty directory `dir_fd`. Needs STORE_SHARED. */
must_check int cache_build(const struct view *view, const struct hash *tree,
                           const struct hash *parent, int dir_fd, struct error *err);

/* Of the chains that nobody holds, removes those of forgotten checkpoints and those unused for
 * `idle_s`; then the layers that no chain has. */
must_check int cache_evict(struct store *store, int64_t idle_s, struct error *err);
