/* The catalog's part in `bothy migrate`. `from` is a copy of a single server's, which is changed
 * until it is what a cluster would have with every node lost; `to` is on PostgreSQL. */
#pragma once
#include "catalog/backup.h"

/* Takes the place of any earlier migration, and keeps nodes out until migration_commit().
 * -ENOTEMPTY if `to` has anything of a tenant's, and -EBUSY if a node is running. */
must_check int migration_begin(struct db *from, struct db *to, struct error *err);

/* Removes what the next start would have, and gives out ties (sandbox/owner.h). */
must_check int migration_prepare(struct db *from, struct error *err);

/* What has files. */
struct cargo {
    enum cargo_kind {
        CARGO_CHECKPOINT,
        CARGO_LAYER,
        CARGO_SANDBOX,
        CARGO_VOLUME, /* the directory that such a sandbox keeps */
        CARGO_KINDS,
    } kind;
    struct files_row row;
    char tenant[TENANT_SIZE];
    char like[ID_SIZE]; /* a checkpoint that comes earlier, and probably has much in common */
};

/* Appends a struct cargo for each. */
must_check int migration_list(struct db *from, struct buf *list, struct error *err);

/* Makes the checkpoint `id` the save of that sandbox or volume. */
must_check int migration_add_save(struct db *from, const struct cargo *cargo, const char *id,
                                  int64_t bytes, struct error *err);

/* Copies every row, and `secrets`, an object of texts by their paths in the vault; then reads all
 * back and compares. That is one transaction. -EUCLEAN if anything differs. */
must_check int migration_commit(struct db *from, struct db *to, const json_t *secrets,
                                int64_t *ret_rows, struct error *err);
