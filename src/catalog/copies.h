/* Which checkpoints and layers each node has pinned (sandbox/checkpoint/pins.h), and which it has
 * copies of. Only on PostgreSQL. Where a list of ids is text, it is a JSON array. */
#pragma once
#include "catalog/sandboxes.h"

/* A condition on a row of `table`. */
#define IS_PINNED(table)                                                                           \
    "EXISTS (SELECT FROM pins WHERE pins.id = " table ".id AND NOT adrift(pins.node))"

/* From ID_SIZE bytes each. */
must_check int ids_as_json(const struct buf *ids, struct buf *ret, struct error *err);

/* Pins a checkpoint for this node. Returns 0 if it is condemned or gone. Drafts, and the layers
 * that images.h holds, get their rows by themselves. */
must_check int pins_add(struct db *db, const char *checkpoint, struct error *err);

/* Removes this node's other pins. */
must_check int pins_keep_only(struct db *db, const char *ids, struct error *err);

/* This node's copies. With `only`, it has no others. */
must_check int copies_add(struct db *db, const char *ids, bool only, struct error *err);
must_check int copies_remove(struct db *db, const char *ids, struct error *err);

struct spare_copy {
    char id[ID_SIZE];
    bool gone; /* what it is a copy of has been given up */
    uint64_t bytes;
};

/* Appends one for each that this node has not pinned, and that none of its sandboxes needs. */
must_check int copies_spare(struct db *db, struct buf *spares, struct error *err);

/* See cache_holders(). */
must_check int copies_holders(struct db *db, const char *tenant, const char *image,
                              const char *checkpoint, struct buf *nodes, struct error *err);

/* Appends the ids of checkpoints and layers that should be in the bucket and have no root there,
 * for as many as there is room. */
must_check int copies_without_original(struct db *db, struct buf *ids, struct error *err);

/* The checkpoint that another node would wake the sandbox from, or empty. */
must_check int copies_last_saved(struct db *db, const char *sandbox, char ret[static ID_SIZE],
                                 struct error *err);
