/* The table has one index, so that writing is cheap. Whatever searches it takes a stretch at a
 * time, and lets others at the database in between. */
#include "catalog/audit.h"

#include "base/clock.h"
#include "base/text.h"

#define COLUMNS                                                                                    \
    "tenant, time_ms, key_id, operation, sandbox, runtime, duration_us, status, result, "          \
    "exit_code, detail"
#define TENANTS_FIRST "(SELECT number FROM audit WHERE tenant = $1 ORDER BY number LIMIT 1)"
#define TENANTS_LAST "(SELECT number FROM audit WHERE tenant = $1 ORDER BY number DESC LIMIT 1)"
#define STRETCH 4096
#define BATCH_BYTES_MAX (16 * MIB)

int audit_add(struct db *db, const struct audit_entry *entry, struct error *err)
{
    return db_run(db,
                  "INSERT INTO audit (" COLUMNS ", number)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,"
                  " coalesce(" TENANTS_LAST ", 0) + 1)",
                  VALUES(TEXT(entry->tenant), INT(entry->time_ms), TEXT(entry->key_id),
                         TEXT(entry->operation), TEXT(entry->sandbox), TEXT(entry->runtime),
                         INT(entry->duration_us), INT(entry->status), TEXT(entry->result),
                         INT(entry->exit_code), TEXT(entry->detail)),
                  err);
}

static json_t *as_json(const char *text)
{
    return json_lossy(text, strlen(text));
}

json_t *audit_entry_json(const struct audit_entry *entry)
{
    return json_pack("{s:s, s:I, s:s, s:s, s:o, s:s, s:I, s:i, s:s, s:i, s:o}", "tenant",
                     entry->tenant, "time_ms", (json_int_t)entry->time_ms, "key_id", entry->key_id,
                     "operation", entry->operation, "sandbox", as_json(entry->sandbox), "runtime",
                     entry->runtime, "duration_us", (json_int_t)entry->duration_us, "status",
                     entry->status, "result", entry->result, "exit_code", entry->exit_code,
                     "detail", as_json(entry->detail));
}

int audit_add_batch(struct db *db, const char *id, const json_t *entries, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = BATCH_BYTES_MAX };
    json_write(&text, entries, 0);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    int r = db_run(
        db,
        "WITH fresh AS (INSERT INTO audit_batches VALUES (this_node(), $1) ON CONFLICT (node)"
        "  DO UPDATE SET batch = $1 WHERE audit_batches.batch <> $1 RETURNING 1)"
        " INSERT INTO audit (" COLUMNS ", number) SELECT " COLUMNS ","
        "  coalesce((SELECT max(number) FROM audit WHERE tenant = entry.tenant), 0)"
        "  + row_number() OVER (PARTITION BY tenant ORDER BY ordinality)"
        " FROM json_populate_recordset(NULL::audit, $2::json) WITH ORDINALITY AS entry"
        " WHERE EXISTS (SELECT FROM fresh) ORDER BY ordinality",
        VALUES(TEXT(id), TEXT(text.data)), err);
    return MIN(r, 0);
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
};

static int read_number(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct search *search = context;
    const struct audit_entry entry = {
        .serial = db_int(row, 0),
        .tenant = db_text(row, 1),
        .time_ms = db_int(row, 2),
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

#define SEARCH(order, whose)                                                                       \
    "SELECT " order ", " COLUMNS " FROM audit WHERE " whose " AND " order " <= $2 AND " order      \
    " > $3"                                                                                        \
    " AND key_id = coalesce($4, key_id) AND operation = coalesce($5, operation)"                   \
    " AND sandbox = coalesce($6, sandbox) AND result = coalesce($7, result)"                       \
    " AND time_ms >= $8 AND time_ms < $9 ORDER BY " order " DESC LIMIT $10"

#define NEWEST(order, whose)                                                                       \
    "SELECT " order " FROM audit WHERE " whose " AND " order " <= $2 ORDER BY " order              \
    " DESC LIMIT 1"

static const struct view {
    const char *newest, *search;
} overall = { NEWEST("serial", "TRUE"), SEARCH("serial", "TRUE") },
  of_tenant = { NEWEST("number", "tenant = $1"), SEARCH("number", "tenant = $1") };

int audit_list(struct db *db, const struct audit_selection *selection, audit_visitor *visit,
               void *context, struct error *err)
{
    const struct view *view = selection->tenant ? &of_tenant : &overall;
    struct search search = { visit, context };
    for (int64_t wanted = selection->limit, top = selection->before_serial - 1; wanted > 0;
         top -= STRETCH) {
        /* Past any gap that pruning has left. */
        int found = db_query(db, view->newest, VALUES(TEXT(selection->tenant), INT(top)),
                             read_number, &top, err);
        if (found <= 0)
            return found;
        int rows = db_query(db, view->search,
                            VALUES(TEXT(selection->tenant), INT(top), INT(top - STRETCH),
                                   TEXT(selection->key_id), TEXT(selection->operation),
                                   TEXT(selection->sandbox), TEXT(selection->result),
                                   INT(selection->since_ms), INT(selection->until_ms), INT(wanted)),
                            visit_row, &search, err);
        if (rows < 0)
            return rows;
        wanted -= rows;
        db_give_way();
    }
    return 0;
}

static int delete_all(struct db *db, const char *sql, const struct db_value *values,
                      struct error *err)
{
    int rows;
    while ((rows = db_run(db, sql, values, err)) > 0)
        db_give_way();
    return rows;
}

static int read_tenant(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    text_copy(ret, TENANT_SIZE, db_text(row, 0));
    return 0;
}

int audit_prune(struct db *db, int64_t before_ms, int64_t kept, struct error *err)
{
    /* By rows, not by a range of serials: removing a tenant's surplus leaves gaps in those. */
    static const char old[] =
        "DELETE FROM audit WHERE time_ms < $1 AND serial <= (SELECT max(serial)"
        " FROM (SELECT serial FROM audit ORDER BY serial LIMIT $2) AS oldest)";
    static const char surplus[] =
        "DELETE FROM audit WHERE tenant = $1"
        " AND number <= min(" TENANTS_FIRST " + $2, " TENANTS_LAST " - $3)";
    static const char next[] = "SELECT tenant FROM audit WHERE tenant > $1 ORDER BY tenant LIMIT 1";
    if (delete_all(db, old, VALUES(INT(before_ms), INT(STRETCH / 16)), err) < 0)
        return error_code(err);
    int found = 1;
    for (char tenant[TENANT_SIZE] = "", done[TENANT_SIZE]; found > 0;) { /* strangers come first */
        if (delete_all(db, surplus, VALUES(TEXT(tenant), INT(STRETCH / 4), INT(kept)), err) < 0)
            return error_code(err);
        text_copy(done, sizeof(done), tenant);
        found = db_query(db, next, VALUES(TEXT(done)), read_tenant, tenant, err);
    }
    return found;
}
