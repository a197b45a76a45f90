#include "catalog/signins.h"

#include "base/clock.h"
#include "base/text.h"

#define PRESENTED " FROM signins WHERE digest = $1 AND kind = $2 AND expires_ms > $3"

static const char *const kind_names[] = { [SIGNIN_LINK] = "link", [SIGNIN_SESSION] = "session" };

int signins_add(struct db *db, const struct signin *signin, const struct key_row *key,
                int64_t expires_ms, struct error *err)
{
    const char *kind = kind_names[signin->kind];
    if (db_run(db, "DELETE FROM signins WHERE expires_ms <= $1", VALUES(INT(clock_wall_ms())),
               err) < 0)
        return error_code(err);
    /* The key may have been revoked since the caller showed it. */
    int rows = db_run(db,
                      "INSERT INTO signins (digest, kind, key_id, tenant, expires_ms)"
                      " SELECT $1, $2, $3, $4, $5"
                      " WHERE $3 = $6 OR EXISTS (SELECT 1 FROM keys WHERE id = $3)",
                      VALUES(TEXT(signin->digest), TEXT(kind), TEXT(key->id), TEXT(key->tenant),
                             INT(expires_ms), TEXT(OPERATOR_KEY_ID)),
                      err);
    if (rows <= 0)
        return rows < 0 ? rows : error_set(err, EKEYREJECTED, "Unauthorized");
    rows = db_run(db,
                  "DELETE FROM signins WHERE key_id = $1 AND kind = $2 AND number NOT IN ("
                  "  SELECT number FROM signins WHERE key_id = $1 AND kind = $2"
                  "  ORDER BY number DESC LIMIT $3)",
                  VALUES(TEXT(key->id), TEXT(kind), INT(SIGNINS_MAX)), err);
    return MIN(rows, 0);
}

static int read_key(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct key_row *ret = context;
    *ret = (struct key_row){ 0 };
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 1));
    return 0;
}

int signins_present(struct db *db, const struct signin *signin, struct key_row *ret,
                    struct error *err)
{
    /* One statement, so that of two who bring the same link only one gets in. */
    const char *sql = signin->kind == SIGNIN_LINK ? "DELETE" PRESENTED " RETURNING key_id, tenant"
                                                  : "SELECT key_id, tenant" PRESENTED;
    int rows = db_query(
        db, sql, VALUES(TEXT(signin->digest), TEXT(kind_names[signin->kind]), INT(clock_wall_ms())),
        read_key, ret, err);
    return rows == 0 ? error_set(err, ENOENT, "there is no such sign-in") : MIN(rows, 0);
}

int signins_remove(struct db *db, const struct signin *signin, struct error *err)
{
    int rows =
        db_run(db, "DELETE FROM signins WHERE digest = $1", VALUES(TEXT(signin->digest)), err);
    return MIN(rows, 0);
}
