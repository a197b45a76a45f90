/* From a tree to an overlay's lower directory. */
#pragma once
#include "store/place.h"

/* Writes into the empty directory `dir_fd` what turns `parent` into `tree`. `parent` is an ancestor
 * of it, or empty. `scratch_fd` is another empty directory, on the same file system, which the
 * caller must remove before the layer is used. The umask must be 0. Nothing is synced.
 * Both trees must have roots. */
must_check int build_layer(const struct view *view, const struct hash *tree,
                           const struct hash *parent, int dir_fd, int scratch_fd,
                           struct error *err);
