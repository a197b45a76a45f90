#include "catalog/usage.h"

int usage_set(struct db *db, const char *sandbox_id, struct disk_use used, struct error *err)
{
    int r = db_run(db, "UPDATE sandboxes SET disk_bytes = $2, disk_files = $3 WHERE id = $1",
                   VALUES(TEXT(sandbox_id), INT(used.bytes), INT(used.files)), err);
    return MIN(r, 0);
}

static int read_use(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(struct disk_use *)ret = (struct disk_use){ db_int(row, 0), db_int(row, 1) };
    return 0;
}

int usage_of_tenant(struct db *db, const char *tenant, struct disk_use *ret, struct error *err)
{
    int rows = db_query(db, "SELECT bytes, files FROM tenant_usage WHERE tenant = $1",
                        VALUES(TEXT(tenant)), read_use, ret, err);
    if (rows == 0)
        *ret = (struct disk_use){ 0 };
    return MIN(rows, 0);
}
