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
