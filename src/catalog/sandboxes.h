/* The row of each sandbox. Whether one is awake is not stored: that is found out from its socket.
 */
#pragma once
#include "base/buf.h"
#include "base/random.h"
#include "catalog/db.h"

#define TENANT_SIZE 49
#define SANDBOX_NAME_SIZE 129

struct sandbox_row {
    char id[ID_SIZE];
    char tenant[TENANT_SIZE];
    char name[SANDBOX_NAME_SIZE]; /* empty for none */
    bool ephemeral, unprivileged;
    int64_t created_ms;
};

/* -EEXIST if the tenant has a sandbox of that name. */
must_check int sandboxes_add(struct db *db, const struct sandbox_row *row, struct error *err);

/* An id comes before a name. With `tenant` NULL, by id among all tenants. -ENOENT for none. */
must_check int sandboxes_get(struct db *db, const char *tenant, const char *id_or_name,
                             struct sandbox_row *ret, struct error *err);

/* Deleting takes two steps, so that files are never left without a row. A marked sandbox cannot be
 * found, and its name is free. */
must_check int sandboxes_mark_deleted(struct db *db, const char *id, struct error *err);
must_check int sandboxes_mark_ephemeral_deleted(struct db *db, struct error *err);
must_check int sandboxes_forget(struct db *db, const char *id, struct error *err);

/* Appends the ids of marked sandboxes, ID_SIZE bytes each, for as many as `ids` has room. */
must_check int sandboxes_deleted(struct db *db, struct buf *ids, struct error *err);
