/* The rows of a cluster's bucket; only on PostgreSQL. A pack has a row before it is uploaded, as a
 * *draft* of one put, and moves to the *trash*, from which there is no way back, before it is
 * deleted. So the bucket holds nothing that the catalog does not know of, and a node that has lost
 * its lease can delete only what any other would. */
#pragma once
#include "base/random.h"
#include "catalog/db.h"

#define DEPOT_HASH_SIZE 32
#define DEPOT_BATCH 64

/* The first returns whether the depot has an id. The second, whether this one has become it. */
must_check int depot_id_get(struct db *db, char ret[static ID_SIZE], struct error *err);
must_check int depot_id_propose(struct db *db, const char *id, struct error *err);

struct pack_row {
    char id[ID_SIZE];
    int64_t bytes, index_bytes;
    uint8_t index_hash[DEPOT_HASH_SIZE];
    bool damaged;
};

struct need {
    struct pack_row pack;
    struct buf runs; /* which of its objects; see sandbox/depot/pack.h */
};

struct depot_root {
    uint8_t tree[DEPOT_HASH_SIZE];
    char parent[ID_SIZE];
    int64_t objects;
    struct need *needs; /* the largest pack first */
    size_t need_count;
};

void depot_root_done(struct depot_root *root);

/* Takes `runs`, even if it fails. */
must_check int depot_root_need(struct depot_root *root, const struct pack_row *pack,
                               struct buf *runs, struct error *err);

/* Both return whether there is one. `ret` starts zeroed, and a `tenant` of NULL is any. */
must_check int depot_roots_has(struct db *db, const char *id, struct error *err);
must_check int depot_roots_get(struct db *db, const char *tenant, const char *id,
                               struct depot_root *ret, struct error *err);

/* Also ends the drafts of `put`. -ESTALE if one of its packs has gone to the trash, and -EEXIST if
 * there is such a root. */
must_check int depot_roots_add(struct db *db, const char *tenant, const char *id, const char *put,
                               const struct depot_root *root, struct error *err);
must_check int depot_roots_drop(struct db *db, const char *id, struct error *err);

/* Appends up to DEPOT_BATCH ids that come after that one. */
must_check int depot_roots_after(struct db *db, const char *id, struct buf *ids, struct error *err);

must_check int depot_packs_draft(struct db *db, const char *tenant, const char *put,
                                 const struct pack_row *pack, struct error *err);

/* No new root leans on a pack that is damaged. */
must_check int depot_packs_set_damaged(struct db *db, const char *id, bool damaged,
                                       struct error *err);

/* These fill the trash: with the drafts of `put` or, if that is NULL, of this node; with drafts
 * whose node is lost or that are very old; and with up to DEPOT_BATCH packs that no root needs any
 * more. The last returns 0 once it has no more to look at. */
must_check int depot_trash_put(struct db *db, const char *put, struct error *err);
must_check int depot_trash_abandoned(struct db *db, struct error *err);
must_check int depot_trash_loose(struct db *db, struct error *err);

/* Appends the ids of up to DEPOT_BATCH that are due, and keeps other nodes off them for a while. */
must_check int depot_trash_take(struct db *db, struct buf *ids, struct error *err);

/* For those: once they are deleted, which adds their sizes to `bytes`; or if they could not be. */
must_check int depot_trash_forget(struct db *db, const struct buf *ids, uint64_t *bytes,
                                  struct error *err);
must_check int depot_trash_return(struct db *db, const struct buf *ids, struct error *err);
