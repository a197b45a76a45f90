/* Finds files in a tree by their paths. It keeps the directories on the way to the last one, so
 * that paths in order load each directory once. */
#pragma once
#include "store/place.h"

struct trail {
    const struct view *view;
    struct buf stops; /* from the root down */
};

must_check int trail_begin(const struct view *view, const struct hash *tree, struct trail *ret,
                           struct error *err);
void trail_done(struct trail *trail);

/* What place_read() takes. Good until the trail's next use. */
struct found {
    const struct place *place;
    struct entry entry;
    char name[NAME_MAX + 1];
};

/* Finds the regular file at `path`, following symlinks inside the tree, and fails as open() would.
 */
must_check int trail_follow(struct trail *trail, const char *path, struct found *ret,
                            struct error *err);
