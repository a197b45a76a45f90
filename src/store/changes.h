/* What differs between two trees over one image. */
#pragma once
#include "store/place.h"

struct side {
    const struct place *place; /* for place_read() */
    struct entry entry;
    bool exists;
};

struct change {
    const char *path;
    struct side old, new;
    bool same_content; /* only the mode or the owner differs */
};

typedef int change_visitor(const struct change *change, void *context, struct error *err);

/* Visits each path at or under `below` ("" for all), a directory before what it holds. A time alone
 * is no change. Directories that are the same are not entered. */
must_check int changes_visit(const struct view *view, const struct hash *old,
                             const struct hash *new, const char *below, change_visitor *visit,
                             void *context, struct error *err);
