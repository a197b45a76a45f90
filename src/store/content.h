/* The bytes of files. A small one is one object. Any other is a list of pieces, cut at holes and at
 * every PIECE_MAX bytes, so that a change to a large file stores little and holes stay holes. */
#pragma once
#include "store/tree.h"

#define PIECE_MAX MIB

struct piece {
    struct hash hash;
    uint64_t offset, len;
};

/* Stores the file or symlink `name`, and sets the hash and bytes of `meta`, which has its mode and
 * size. With `store` NULL it only hashes. `ret_in_use`, if not NULL, says whether anybody may have
 * the file open for writing. */
must_check int content_put(struct store *store, int dir_fd, const char *name, struct meta *meta,
                           bool *ret_in_use, struct error *err);

/* Replaces `ret` by the content's pieces, in order. */
must_check int content_pieces(struct store *store, const struct meta *meta, struct buf *ret,
                              struct error *err);

/* Gets each piece in turn; what lies between them is zeros. */
typedef int content_sink(void *context, uint64_t offset, const char *data, size_t len,
                         struct error *err);

must_check int content_get(struct store *store, const struct meta *meta, content_sink *sink,
                           void *context, struct error *err);

/* The same, of a file or symlink on disk. */
must_check int content_read(int dir_fd, const char *name, const struct meta *meta,
                            content_sink *sink, void *context, struct error *err);
