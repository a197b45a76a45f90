/* What sandboxes took of the disk when they were last measured. Triggers keep each tenant's sum. */
#pragma once
#include "catalog/db.h"

struct disk_use {
    int64_t bytes, files;
};

must_check int usage_set(struct db *db, const char *sandbox_id, struct disk_use used,
                         struct error *err);

must_check int usage_of_tenant(struct db *db, const char *tenant, struct disk_use *ret,
                               struct error *err);
