/* Goes through every object that a tree needs, once. */
#pragma once
#include "store/place.h"
#include "store/table.h"

struct walk {
    struct store *store;
    /* Optional. Called for each object, before it is read. */
    int (*visit)(const struct hash *hash, void *context, struct error *err);
    /* Optional. Told of each -EUCLEAN, whose message is in `err`, after which the walk goes on. */
    int (*damaged)(const char *path, void *context, struct error *err);
    void *context;

    struct table whole; /* objects that were found whole, with all that they need */
    struct buf path;
    int depth;
    uint64_t damage_count;
};

struct walk walk_make(struct store *store);

/* May be called for many trees; what they share is gone through once. `ret_totals` may be NULL. */
must_check int walk_tree(struct walk *walk, const struct hash *tree, struct meta *ret_totals,
                         struct error *err);
void walk_done(struct walk *walk);
