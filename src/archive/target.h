/* The directory that an archive is unpacked into: how members' names resolve in it, and what is
 * left to do to its directories at the end. Private to this layer. */
#pragma once
#include "archive/tar.h"
#include "base/fs.h"

struct target {
    int root;                   /* borrowed */
    const struct tar_root *how; /* NULL unless `root` is "/" */
    uint64_t entries, entries_max;
    int parent;                 /* the directory of the last member, since most share the next's */
    char parent_path[PATH_MAX]; /* and its path */
    struct buf directories;     /* those that target_finish() has to visit */
    struct buf names;           /* and their paths */
    void *written;              /* the names that this layer has made; see whiteout.c */
};

/* A member's name, checked and folded: "./a//b/" has the parent "a" and the leaf "b". */
struct place {
    char parent[PATH_MAX];   /* "." at the top */
    char leaf[NAME_MAX + 1]; /* empty for the root itself */
};

void target_init(struct target *t, int root, const struct tar_root *how, uint64_t entries_max);
void target_done(struct target *t);

/* -EINVAL for a name that is absolute, has "..", or is too long. */
must_check int place_parse(const char *name, struct place *ret, struct error *err);

/* -EFBIG for one entry too many. */
must_check int target_count_entry(struct target *t, struct error *err);

/* Opens a directory below the root and returns it. Only below "/" are symlinks followed. */
must_check int target_open(const struct target *t, const char *path, int flags, struct error *err);

/* The directory that holds `place`, made if need be. Borrowed, until the next call. */
must_check int target_parent(struct target *t, const struct place *place, struct error *err);

/* A directory gets its mode and mtime last, when nothing more will be written into it. */
must_check int target_defer(struct target *t, const struct place *place, mode_t mode,
                            struct timespec mtime, struct error *err);
must_check int target_finish(struct target *t, struct error *err);

/* whiteout.c. A layer's whiteouts remove only what earlier layers made, in whatever order its
 * members come. */

#define WHITEOUT_PREFIX ".wh."

must_check int whiteout_exempt(struct target *t, int parent, const char *name, struct error *err);
must_check int whiteout_apply(struct target *t, const struct place *place, struct error *err);
void whiteouts_done(struct target *t);
