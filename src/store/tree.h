/* A tree is one directory's changes to an image: its entries, in the order of their names' bytes.
 * Each is a `struct meta` (little-endian), the name, a NUL, and the extended attributes. An
 * unchanged directory is the same object in every checkpoint that has it. */
#pragma once
#include "store/objects.h"

#include <sys/stat.h>

#define TREE_DEPTH_MAX 2048
#define TREE_PATH_MAX ((TREE_DEPTH_MAX + 1) * 256 * sizeof(char))
#define XATTRS_MAX (128 * KIB)
#define OWNER_MAX 65535

#define S_IFWHITEOUT S_IFCHR /* the image's file of that name was deleted */

enum {
    META_COMPLETE = 1 << 0, /* a directory through which nothing of the image shows */
    META_LINKED = 1 << 1,   /* it, or something in it, has several names */
    META_FLAGS_ALL = (1 << 2) - 1,
};

struct meta {
    struct hash hash; /* of a file's content, a symlink's target or a directory's tree */
    uint64_t size;    /* a file's length; how many entries are below a directory */
    uint64_t bytes;   /* the same without holes; of all that is below a directory */
    uint64_t link;    /* not 0 for the names of one file, which share it */
    int64_t mtime;
    uint32_t mtime_ns;
    uint32_t xattrs_len; /* of: a name, a NUL, four bytes of length, the value; and so on */
    uint16_t mode, uid, gid;
    uint8_t flags, name_len;
};

_Static_assert(sizeof(struct meta) == 80 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "this is the stored form");

struct entry {
    struct meta meta;
    const char *name, *xattrs;
    bool in_image; /* see place.h */
};

struct tree {
    struct buf bytes;
    struct entry *entries;
    size_t count;
};

static inline bool is_whiteout(const struct entry *entry)
{
    return (entry->meta.mode & S_IFMT) == S_IFWHITEOUT;
}

/* Both refuse, with -EUCLEAN, whatever tree_add() could not have made: so names are single
 * components, and totals are true. The second has no totals to check, and works them out. */
must_check int tree_load(struct store *store, const struct meta *dir, struct tree *ret,
                         struct error *err);
must_check int tree_load_root(struct store *store, const struct hash *hash, struct tree *ret,
                              struct meta *ret_totals, struct error *err);
void tree_done(struct tree *tree);

const struct entry *tree_find(const struct tree *tree, const char *name);
bool entry_equal(const struct entry *a, const struct entry *b);

/* Appends to a tree's bytes, and counts it in `dir`. Entries must come in order. */
void tree_add(struct buf *out, struct meta *dir, const struct entry *entry);

struct xattr {
    const char *name, *value;
    uint32_t len;
};

/* Whether attributes of that name are kept. */
bool xattr_is_kept(const char *name);

/* Moves to the next; start with it zeroed. */
bool xattr_next(const struct entry *entry, struct xattr *xattr);
