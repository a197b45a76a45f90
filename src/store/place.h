/* A place is one directory as a checkpoint has it: a tree laid over the image's directory. */
#pragma once
#include "store/content.h"

#include <limits.h>

/* How layers are kept on this server's disk. */
struct disk {
    /* The id that stands for root. 0 on an ordinary user's server, where every file is `user`'s and
     * overlays keep their marks in user.* attributes. */
    uid_t first_id;
    uid_t only_user;
};

const char *disk_opaque_xattr(const struct disk *disk);

/* All but what needs the file read. */
struct meta disk_meta(const struct disk *disk, const struct stat *st);

/* What places are seen through. */
struct view {
    struct store *store;
    struct disk disk;
    int image; /* a directory that shows the image's files, or -1 for none */
};

struct place {
    struct tree tree;
    int image; /* -1 if nothing of the image shows here */
};

#define PLACE_NONE ((struct place){ .image = -1 })

must_check int place_root(const struct view *view, const struct hash *tree, struct place *ret,
                          struct error *err);

/* An empty place, if `name` is not a directory. */
must_check int place_enter(const struct view *view, const struct place *parent, const char *name,
                           struct place *ret, struct error *err);

/* The same for each component of `path` in turn. */
must_check int place_walk(const struct view *view, const struct hash *tree, const char *path,
                          struct place *ret, struct error *err);

void place_done(struct place *place);

/* Returns 1 and what has that name, or 0. An entry that is `in_image` has no hash, and borrows
 * `name`. */
must_check int place_find(const struct view *view, const struct place *place, const char *name,
                          struct entry *ret, struct error *err);

/* The content of a file or symlink that place_find() gave. */
must_check int place_read(const struct view *view, const struct place *place,
                          const struct entry *entry, content_sink *sink, void *context,
                          struct error *err);

/* The same, whole, in place of what `ret` held. */
must_check int place_read_all(const struct view *view, const struct place *place,
                              const struct entry *entry, struct buf *ret, struct error *err);

/* A sorted set of names, from trees and directories. Start with it zeroed. */
struct names {
    struct buf text;
    const char **items; /* after names_sort() */
    size_t count;
};

void names_add(struct names *names, const char *name);
void names_add_tree(struct names *names, const struct tree *tree);
must_check int names_add_dir(struct names *names, int dir_fd, struct error *err); /* -1 has none */
must_check int names_sort(struct names *names, struct error *err);
void names_done(struct names *names);

/* Copies the next component, and moves past it. False at the end. */
bool path_next_name(const char **path, char ret[static NAME_MAX + 1], bool *ret_too_long);

/* Keeps track of where a descent is, for messages. `path` is left alone after a failure. */
must_check int path_push(struct buf *path, const char *name, int depth, struct error *err);
void path_pop(struct buf *path);
