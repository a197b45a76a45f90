/* The table has no index, so that writing is cheap. Whatever searches it takes a stretch at a time,
 * and lets others at the database in between. */
#include "catalog/audit.h"

#include "base/clock.h"

#define COLUMNS                                                                                    \
    "time_ms, tenant, key_id, operation, sandbox, runtime, duration_us, status, result, "          \
    "exit_code, detail"
#define FIRST "(SELECT min(serial) FROM audit)"
#define LAST "(SELECT max(serial) FROM audit)"
#define STRETCH 4096

int audit_add(struct db *db, const struct audit_entry *entry, struct error *err)
{
    return db_run(
        db, "INSERT INTO audit (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        VALUES(INT(entry->time_ms), TEXT(entry->tenant), TEXT(entry->key_id),
               TEXT(entry->operation), TEXT(entry->sandbox), TEXT(entry->runtime),
               INT(entry->duration_us), INT(entry->status), TEXT(entry->result),
               INT(entry->exit_code), TEXT(entry->detail)),
        err);
}

int audit_add_own(struct db *db, const char *operation, const struct sandbox_row *sandbox,
                  struct error *err)
{
    const struct audit_entry entry = {
        .time_ms = clock_wall_ms(),
        .tenant = sandbox->tenant,
        .key_id = "server",
        .operation = operation,
        .sandbox = sandbox->id,
        .runtime = "none",
        .result = "ok",
        .exit_code = -1,
        .detail = sandbox->name,
    };
    return audit_add(db, &entry, err);
}

struct search {
    audit_visitor *visit;
    void *context;
    int64_t first, last;
};

static int read_range(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct search *search = context;
    search->first = db_int(row, 0);
    search->last = db_int(row, 1);
    return 0;
}

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct search *search = context;
    const struct audit_entry entry = {
        .serial = db_int(row, 0),
        .time_ms = db_int(row, 1),
        .tenant = db_text(row, 2),
        .key_id = db_text(row, 3),
        .operation = db_text(row, 4),
        .sandbox = db_text(row, 5),
        .runtime = db_text(row, 6),
        .duration_us = db_int(row, 7),
        .status = (int)db_int(row, 8),
        .result = db_text(row, 9),
        .exit_code = (int)db_int(row, 10),
        .detail = db_text(row, 11),
    };
    return search->visit(&entry, search->context, err);
}

int audit_list(struct db *db, const struct audit_selection *selection, audit_visitor *visit,
               void *context, struct error *err)
{
    struct search search = { visit, context };
    if (db_query(db, "SELECT " FIRST ", " LAST, NULL, read_range, &search, err) < 0)
        return error_code(err);
    int64_t wanted = selection->limit;
    for (int64_t top = MIN(search.last, selection->before_serial - 1);
         wanted > 0 && top >= search.first; top -= STRETCH) {
        int rows = db_query(
            db,
            "SELECT serial, " COLUMNS " FROM audit WHERE serial <= $1 AND serial > $2"
            " AND tenant = coalesce($3, tenant) AND key_id = coalesce($4, key_id)"
            " AND operation = coalesce($5, operation) AND sandbox = coalesce($6, sandbox)"
            " AND result = coalesce($7, result) AND time_ms >= $8 AND time_ms < $9"
            " ORDER BY serial DESC LIMIT $10",
            VALUES(INT(top), INT(top - STRETCH), TEXT(selection->tenant), TEXT(selection->key_id),
                   TEXT(selection->operation), TEXT(selection->sandbox), TEXT(selection->result),
                   INT(selection->since_ms), INT(selection->until_ms), INT(wanted)),
            visit_row, &search, err);
        if (rows < 0)
            return rows;
        wanted -= rows;
        db_give_way();
    }
    return 0;
}

int audit_prune(struct db *db, int64_t before_ms, int64_t kept, struct error *err)
{
    int rows;
    while ((rows = db_run(db,
                          "DELETE FROM audit WHERE serial < " FIRST " + $1"
                          " AND (time_ms < $2 OR serial <= " LAST " - $3)",
                          VALUES(INT(STRETCH / 4), INT(before_ms), INT(kept)), err)) > 0)
        db_give_way();
    return rows;
}
