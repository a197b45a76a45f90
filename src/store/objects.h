/* Objects, named by their contents, and the roots that keep them: one for each checkpoint. They
 * live in one SQLite database, so that 40,000 small files cost one sync and not 40,000.
 *
 * Any number of processes and threads may have the store open, each for itself. Whatever is read is
 * checked against its name: -EUCLEAN is an object that is damaged or missing. */
#pragma once
#include "base/buf.h"
#include "base/random.h"

#include <string.h>

#define OBJECT_MAX (256 * MIB)

enum object_kind {
    OBJECT_DATA = 1, /* up to PIECE_MAX bytes of a file, or a symlink's target */
    OBJECT_PIECES,   /* the pieces of a larger or sparse file */
    OBJECT_TREE,     /* a directory */
};

/* Its kind, then 248 bits of BLAKE2b. All zeros names the empty object of every kind. */
struct hash {
    uint8_t bytes[32];
};

static inline bool hash_equal(const struct hash *a, const struct hash *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool hash_is_empty(const struct hash *hash)
{
    return hash_equal(hash, &(struct hash){ 0 });
}

struct hash hash_of(enum object_kind kind, const void *data, size_t len);

struct store;

/* Makes it if need be. `dir` must exist. */
must_check int store_open(const char *dir, struct store **ret, struct error *err);

/* The same store, with no lock, for another thread. */
must_check int store_open_again(const struct store *store, struct store **ret, struct error *err);

/* Slow after a change, since it moves the log into the database: reply first. */
void store_close(struct store **pointer);

enum store_lock {
    STORE_UNLOCKED,
    /* Nothing is removed meanwhile. Needed from before the first object_put() or object_exists()
     * until the root is added, and to read what no root is known to keep. */
    STORE_SHARED,
    STORE_EXCLUSIVE, /* for removing. -EBUSY if the others do not finish soon */
};

must_check int store_lock(struct store *store, enum store_lock lock, struct error *err);

/* In between, reads share a transaction instead of taking one each, and may miss what others add.
 * That keeps the log from being emptied, so nothing slow belongs there. Needs STORE_SHARED. */
void store_begin_reading(struct store *store);
void store_end_reading(struct store *store);

/* Keeps out other collectors and verifiers until the store is closed. */
must_check int store_claim_upkeep(struct store *store, struct error *err);

/* With `store` NULL it only hashes. A damaged copy is replaced. */
must_check int object_put(struct store *store, enum object_kind kind, const void *data, size_t len,
                          struct hash *ret, struct error *err);

/* Replaces the contents of `ret`. */
must_check int object_get(struct store *store, const struct hash *hash, struct buf *ret,
                          struct error *err);

must_check int object_exists(struct store *store, const struct hash *hash, struct error *err);

/* How many bytes object_put() has added since the store was opened. */
uint64_t store_added(const struct store *store);

/* Grows by one whenever objects are removed, and by EPOCH_LEAP when some are found damaged. */
#define EPOCH_LEAP (1LL << 32)
must_check int store_epoch(struct store *store, uint64_t *ret, struct error *err);

struct root {
    int64_t serial;
    char id[ID_SIZE];
    char parent[ID_SIZE]; /* its nearest ancestor that still has a root; may be empty */
    struct hash tree;
};

/* With `sync`, it and all that it names survive a power cut. Replaces nothing: -EEXIST. */
must_check int root_add(struct store *store, const struct root *root, bool sync, struct error *err);
must_check int root_get(struct store *store, const char *id, struct root *ret, struct error *err);

/* Synced: a root that came back after a power cut would have nobody to remove it. */
must_check int root_remove(struct store *store, const char *id, struct error *err);

/* Replaces `root` by the one added next after it; start with it zeroed. Returns 0 at the end. */
must_check int root_next(struct store *store, struct root *root, struct error *err);

/* For upkeep.c. */

/* Appends every object's hash. */
must_check int objects_list(struct store *store, struct buf *hashes, struct error *err);

/* Removes objects from the front of the list for a short while, and returns how many. Adds their
 * sizes to `bytes`. Needs STORE_EXCLUSIVE. */
must_check int objects_remove(struct store *store, const struct hash *hashes, size_t count,
                              uint64_t *bytes, struct error *err);

must_check int store_note_damage(struct store *store, struct error *err);

/* Gives free pages back to the file system. */
must_check int store_shrink(struct store *store, struct error *err);

/* -EUCLEAN if the database's own structure is damaged. */
must_check int store_check(struct store *store, struct error *err);
