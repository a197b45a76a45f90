#include "catalog/setups.h"

#include "base/clock.h"
#include "base/text.h"

static int read_id(const struct db_row *row, void *id, maybe_unused struct error *err)
{
    text_copy(id, ID_SIZE, db_text(row, 0));
    return 0;
}

int setups_use(struct db *db, const char *tenant, const char *key, char ret[static ID_SIZE],
               struct error *err)
{
    return db_query(db,
                    "UPDATE setups SET used_ms = $3 WHERE tenant = $1 AND key = $2"
                    " RETURNING checkpoint",
                    VALUES(TEXT(tenant), TEXT(key), INT(clock_wall_ms())), read_id, ret, err);
}

int setups_put(struct db *db, const char *tenant, const char *key, const char *checkpoint,
               struct error *err)
{
    if (setups_delete(db, tenant, key, err) < 0 ||
        db_run(db,
               "INSERT INTO setups (tenant, key, checkpoint, used_ms) VALUES ($1, $2, $3, $4)"
               " ON CONFLICT DO NOTHING", /* another has just made the same */
               VALUES(TEXT(tenant), TEXT(key), TEXT(checkpoint), INT(clock_wall_ms())), err) < 0)
        return error_code(err);
    return db_run(db,
                  "DELETE FROM setups WHERE tenant = $1 AND key IN (SELECT key FROM ("
                  " SELECT key, count(*) OVER newer AS place, sum(bytes) OVER newer AS total"
                  " FROM setups JOIN checkpoints ON id = checkpoint WHERE setups.tenant = $1"
                  " WINDOW newer AS (ORDER BY used_ms DESC, key)"
                  ") AS ranked WHERE place > $2 OR total > $3)",
                  VALUES(TEXT(tenant), INT(SETUPS_MAX), INT(SETUPS_BYTES_MAX)), err);
}

int setups_delete(struct db *db, const char *tenant, const char *key, struct error *err)
{
    return db_run(db, "DELETE FROM setups WHERE tenant = $1 AND key = $2",
                  VALUES(TEXT(tenant), TEXT(key)), err);
}

int setups_expire(struct db *db, struct error *err)
{
    return db_run(db, "DELETE FROM setups WHERE used_ms < $1",
                  VALUES(INT(clock_wall_ms() - SETUP_UNUSED_MS)), err);
}
