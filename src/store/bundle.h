/* A tree as a stream of bytes: the line "bothy objects 1", then for each object its kind and its
 * length (four bytes each, little-endian) and its bytes. Kind 0 ends it, with the tree's hash. */
#pragma once
#include "store/tree.h"

must_check int bundle_write(struct store *store, const struct hash *tree, int fd,
                            struct error *err);

/* The stream is hostile. -EINVAL unless it is whole and has every object that its tree needs: it
 * must not be a way to read what others have stored. -EFBIG if it, or what it would unpack to, is
 * past `max_bytes` or `max_entries`. Needs STORE_SHARED. */
must_check int bundle_read(struct store *store, int fd, uint64_t max_bytes, uint64_t max_entries,
                           struct meta *ret, struct error *err);

/* The same for many trees, with what they share written once: the line is "bothy roots 1", and
 * after each tree's objects comes its root, as kind 256. `ids` has ID_SIZE bytes for each. */
must_check int bundle_write_roots(struct store *store, const struct buf *ids, int fd,
                                  struct error *err);

/* Adds each root once its tree is known to be whole. Nothing is synced, and only the disk limits
 * the size. */
must_check int bundle_read_roots(struct store *store, int fd, struct error *err);
