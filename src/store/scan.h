/* From an overlay's upper directory to a tree. */
#pragma once
#include "store/place.h"
#include "store/stamps.h"

struct scan {
    const struct view *view;
    struct stamps *stamps;
    struct hash base; /* the tree that lay between the image and this layer; may be empty */
    const char *salt; /* differs from that of every scan that went into `base` */
    int root;         /* the layer, which nothing may be changing. It is never left by a symlink */
    bool split;       /* /usr was an overlay of its own... */
    int usr;          /* ...with this upper directory; -1 if that is `usr` in `root` */
};

/* Stores what is new, and gives the totals and hash of the layer laid over `base`. Whiteouts,
 * opaque directories and redirects are resolved. Needs STORE_SHARED. */
must_check int scan_layer(const struct scan *scan, struct meta *ret, struct error *err);
