/* What a cluster notes of each sandbox: its node, whether it is awake there, and its last save.
 * Only for PostgreSQL; postgres/owners.sql has the triggers. */
#pragma once
#include "catalog/sandboxes.h"

/* Makes it this node's, if its own has no lease. Returns whether it did. */
must_check int owners_take(struct db *db, const char *id, struct error *err);

/* Gives it its own id as a tie, unless it has one. */
must_check int owners_tie(struct db *db, const char *id, char ret[static TIE_SIZE],
                          struct error *err);

/* Notes that it is awake, and so that it and its volumes are unsaved. Returns 0, and does nothing,
 * if its tenant has `max` others awake, unless that is 0. */
must_check int owners_wake(struct db *db, const char *id, const char *tenant, uint32_t max,
                           struct error *err);
must_check int owners_rest(struct db *db, const char *id, struct error *err);

must_check int owners_count_awake(struct db *db, const char *tenant, struct error *err);

/* Appends to the array `ids` those of the tenant's sandboxes that are awake on any node. */
must_check int owners_list_awake(struct db *db, const char *tenant, json_t *ids, struct error *err);

/* How a sandbox stood as a save began. */
struct save {
    int64_t began_ms;
    int64_t wakes;              /* since it was last saved at rest; 0 if there is nothing to save */
    bool astir;                 /* it, or a sandbox that mounts it, is awake */
    const char *files, *volume; /* checkpoints; NULL leaves the last in its place */
};

must_check int saves_begin(struct db *db, const char *id, struct save *ret, struct error *err);

/* It stays unsaved if it was astir, or has woken since. */
must_check int saves_commit(struct db *db, const char *id, const struct save *save,
                            struct error *err);

/* Leaves `ret` alone if it has none. */
must_check int saves_get_volume(struct db *db, const char *id, char ret[static ID_SIZE],
                                struct error *err);

/* The rest append ids of this node's, ID_SIZE bytes each, for as many as `ids` has room. */

/* The unsaved that are at rest, or were last saved `period_ms` ago; the oldest first. */
must_check int saves_due(struct db *db, int64_t period_ms, struct buf *ids, struct error *err);

/* Those that may have processes: the awake and the frozen. */
must_check int owners_running_here(struct db *db, struct buf *ids, struct error *err);

/* Those that were taken or deleted while this node was lost, and may have files here. */
must_check int leftovers_list(struct db *db, struct buf *ids, struct error *err);
must_check int leftovers_forget(struct db *db, const char *id, struct error *err);

/* Marks as deleted the ephemeral and pooled sandboxes of lost nodes. */
must_check int owners_bury_transient(struct db *db, struct error *err);
