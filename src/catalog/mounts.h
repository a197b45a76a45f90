/* The buckets that sandboxes have mounted. A sandbox's rows go with it. */
#pragma once
#include "base/json.h"
#include "base/random.h"
#include "catalog/db.h"

#define MOUNTS_PER_SANDBOX_MAX 8
#define MOUNT_PATH_MAX 1023

struct mount_row {
    char id[ID_SIZE];
    char path[MOUNT_PATH_MAX + 1];
    json_t *request; /* as the API took it, with any keys */
};

struct mount_rows {
    struct mount_row at[MOUNTS_PER_SANDBOX_MAX];
    size_t count;
};

/* Fills an empty `ret`, by path. Release it whether or not this fails. */
must_check int mount_rows_get(struct db *db, const char *sandbox, struct mount_rows *ret,
                              struct error *err);
void mount_rows_done(struct mount_rows *rows);

/* Adds the row, or replaces the request of the one with its id. */
must_check int mount_rows_put(struct db *db, const char *sandbox, const struct mount_row *row,
                              struct error *err);
must_check int mount_rows_delete(struct db *db, const char *id, struct error *err);
