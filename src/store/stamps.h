/* What a sandbox's files held when they were last read, so that a scan reads only those that have
 * changed. A file is known by its inode's change time, which no program can set, and which a write
 * through a new mapping moves too. It is only a cache: losing it costs time. */
#pragma once
#include "store/table.h"
#include "store/tree.h"

struct stamps {
    struct table old;
    struct buf fresh;
    bool changed;
    bool doubtful;  /* objects have been removed since `old` was written */
    int64_t now_ms; /* by the wall clock */
    struct stamps_header {
        uint64_t version, epoch;
        char boot[40]; /* after a power cut, a file's times may be newer than its bytes */
    } header;
};

/* With `path` NULL, nothing is known. Needs STORE_SHARED. */
must_check int stamps_load(struct store *store, const char *path, const char *boot,
                           struct stamps *ret, struct error *err);

/* Returns 1, and sets the hash and bytes of `meta`, if the file is known. It then stays known. */
must_check int stamps_recall(struct stamps *stamps, struct store *store, const struct stat *st,
                             struct meta *meta, struct error *err);

/* Only for a file that nobody has open for writing: a mapping that has been written once can be
 * written again without a trace. */
void stamps_note(struct stamps *stamps, const struct stat *st, const struct meta *meta);

/* object_put() for a directory, less the look into the store if the last scan put the same. */
must_check int stamps_put_tree(struct stamps *stamps, struct store *store, const struct buf *tree,
                               struct hash *ret, struct error *err);

/* Once the objects are in the store. */
void stamps_save(const struct stamps *stamps, const char *path);
void stamps_done(struct stamps *stamps);
