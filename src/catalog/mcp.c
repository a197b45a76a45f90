#include "catalog/mcp.h"

#include "base/clock.h"
#include "base/text.h"

#define IDLE_MS (MCP_IDLE_S * INT64_C(1000))
#define TOUCH_MS 60000 /* so that most uses write nothing */

int mcp_rows_add(struct db *db, const struct mcp_row *row, struct error *err)
{
    int64_t now = clock_wall_ms();
    if (db_run(db,
               "DELETE FROM mcp_sessions WHERE tenant = $1 AND (used_ms < $2 OR id = ("
               "  SELECT id FROM mcp_sessions WHERE tenant = $1 AND own = ''"
               "    AND (SELECT count(*) FROM mcp_sessions WHERE tenant = $1) >= $3"
               "  ORDER BY used_ms LIMIT 1))",
               VALUES(TEXT(row->tenant), INT(now - IDLE_MS), INT(MCP_SESSIONS_MAX)), err) < 0)
        return error_code(err);
    return db_run(db,
                  "INSERT INTO mcp_sessions (id, tenant, named, image, used_ms)"
                  " SELECT $1, $2, $3, $4, $5"
                  " WHERE (SELECT count(*) FROM mcp_sessions WHERE tenant = $2) < $6",
                  VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(row->named), TEXT(row->image),
                         INT(now), INT(MCP_SESSIONS_MAX)),
                  err);
}

struct reading {
    struct mcp_row row;
    int64_t used_ms;
};

static int read_row(const struct db_row *from, void *context, maybe_unused struct error *err)
{
    struct reading *ret = context;
    struct mcp_row *row = &ret->row;
    text_copy(row->id, sizeof(row->id), db_text(from, 0));
    text_copy(row->tenant, sizeof(row->tenant), db_text(from, 1));
    text_copy(row->named, sizeof(row->named), db_text(from, 2));
    text_copy(row->image, sizeof(row->image), db_text(from, 3));
    text_copy(row->own, sizeof(row->own), db_text(from, 4));
    ret->used_ms = db_int(from, 5);
    return 0;
}

int mcp_rows_get(struct db *db, const char *tenant, const char *id, struct mcp_row *ret,
                 struct error *err)
{
    struct reading found = { 0 };
    int64_t now = clock_wall_ms();
    int rows = db_query(db,
                        "SELECT id, tenant, named, image, own, used_ms FROM mcp_sessions"
                        " WHERE id = $1 AND tenant = $2 AND used_ms >= $3",
                        VALUES(TEXT(id), TEXT(tenant), INT(now - IDLE_MS)), read_row, &found, err);
    if (rows > 0 && now - found.used_ms > TOUCH_MS)
        rows = db_run(db, "UPDATE mcp_sessions SET used_ms = $2 WHERE id = $1",
                      VALUES(TEXT(id), INT(now)), err);
    if (rows > 0)
        *ret = found.row;
    return rows;
}

int mcp_rows_set_own(struct db *db, const struct mcp_row *row, const char *own, struct error *err)
{
    return db_run(db, "UPDATE mcp_sessions SET own = $3 WHERE id = $1 AND own = $2",
                  VALUES(TEXT(row->id), TEXT(row->own), TEXT(own)), err);
}

int mcp_rows_remove(struct db *db, const char *id, struct error *err)
{
    int rows = db_run(db, "DELETE FROM mcp_sessions WHERE id = $1", VALUES(TEXT(id)), err);
    return MIN(rows, 0);
}
