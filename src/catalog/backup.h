/* The catalog's part in a backup: what one must hold, and a copy that has no secrets. */
#pragma once
#include "catalog/sandboxes.h"

/* A second connection to the catalog at `path`, which sees it as it is now for as long as it is
 * open. That keeps the log from being emptied. */
must_check int snapshot_open(const char *path, struct db **ret, struct error *err);

/* A sandbox whose own files count, or a layer: `id` lies on `base`, and that on `layer`. */
struct files_row {
    char id[ID_SIZE], base[ID_SIZE], layer[ID_SIZE];
    bool on_host, is_volume;
};

/* These append, in the order of ids: the first two a struct files_row each, the others ids. */
must_check int snapshot_sandboxes(struct db *db, struct buf *rows, struct error *err);
must_check int snapshot_layers(struct db *db, struct buf *rows, struct error *err);
must_check int snapshot_checkpoints(struct db *db, struct buf *ids, struct error *err);

/* The sandbox that keeps the volume, and those that mount it. */
must_check int volume_users(struct db *db, const char *volume, struct buf *ids, struct error *err);

/* Closes the snapshot, and returns a file with no name that holds it less its secrets. Appends to
 * `notes` a line for each that its owner will have to set again. One caller at a time. */
must_check int snapshot_export(struct db **snapshot, struct buf *notes, struct error *err);

/* Removes what a server that died in that has left in the working directory. */
void snapshot_sweep(void);

/* Makes such a file, at `path`, fit to be served from. */
must_check int snapshot_revive(const char *path, struct error *err);
