#include "catalog/e2b.h"

#include "base/text.h"
#include "catalog/checkpoints.h"

#define STRETCH_ROWS 256 /* tried under the lock at one time */

int e2b_rows_add(struct db *db, const struct e2b_row *row, const char *request, struct error *err)
{
    return db_run(
        db,
        "INSERT INTO e2b_sandboxes (id, token, traffic_token, template, public, mask, request)"
        " SELECT id, $2, $3, $4, $5, $6, $7 FROM sandboxes WHERE id = $1"
        " ON CONFLICT (id) DO NOTHING",
        VALUES(TEXT(row->id), TEXT(row->token), TEXT(row->traffic_token), TEXT(row->template),
               INT(row->is_public), TEXT(row->mask), TEXT(request)),
        err);
}

static int read_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct e2b_row *ret = context;
    *ret = (struct e2b_row){ .is_public = db_int(row, 0) };
    text_copy(ret->id, sizeof(ret->id), db_text(row, 1));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 2));
    text_copy(ret->token, sizeof(ret->token), db_text(row, 3));
    text_copy(ret->traffic_token, sizeof(ret->traffic_token), db_text(row, 4));
    text_copy(ret->template, sizeof(ret->template), db_text(row, 5));
    text_copy(ret->mask, sizeof(ret->mask), db_text(row, 6));
    return 0;
}

#define SELECT_ROW                                                                                 \
    "SELECT public, id, tenant, token, traffic_token, template, mask"                              \
    " FROM e2b_sandboxes CROSS JOIN sandboxes USING (id) WHERE deleted = 0 AND "

static int get(struct db *db, const char *sql, const struct db_value *values, struct e2b_row *ret,
               struct error *err)
{
    int rows = db_query(db, sql, values, read_row, ret, err);
    return rows == 0 ? error_set(err, ENOENT, "there is no such sandbox") : MIN(rows, 0);
}

int e2b_rows_get(struct db *db, const char *id, struct e2b_row *ret, struct error *err)
{
    return get(db, SELECT_ROW "id = $1", VALUES(TEXT(id)), ret, err);
}

int e2b_rows_get_requested(struct db *db, const char *tenant, const char *request,
                           struct e2b_row *ret, struct error *err)
{
    return get(db, SELECT_ROW "request = $1 AND tenant = $2 ORDER BY serial LIMIT 1",
               VALUES(TEXT(request), TEXT(tenant)), ret, err);
}

struct search {
    bool (*fits)(const char *token, void *context);
    void *context;
    int64_t before;
    char found[ID_SIZE];
};

static int try_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct search *search = context;
    search->before = db_int(row, 0);
    if (!*search->found && search->fits(db_text(row, 1), search->context))
        text_copy(search->found, sizeof(search->found), db_text(row, 2));
    return 0;
}

int e2b_rows_search(struct db *db, bool (*fits)(const char *token, void *context), void *context,
                    struct e2b_row *ret, struct error *err)
{
    for (struct search search = { fits, context, INT64_MAX };; db_give_way()) {
        int rows = db_query(db,
                            "SELECT serial, token, id FROM e2b_sandboxes WHERE serial < $1"
                            " ORDER BY serial DESC LIMIT $2",
                            VALUES(INT(search.before), INT(STRETCH_ROWS)), try_row, &search, err);
        if (rows < 0)
            return rows;
        if (*search.found || rows < STRETCH_ROWS)
            return e2b_rows_get(db, search.found, ret, err);
    }
}

#define LISTING(beyond, order)                                                                     \
    "SELECT created_ms, serial, id, template FROM sandboxes JOIN e2b_sandboxes USING (id)"         \
    " WHERE tenant = $1 AND deleted = 0 AND pooled = 0 AND created_ms >= $2"                       \
    " AND ($4 = 0 OR (created_ms, serial) " beyond " ($3, $4))"                                    \
    " AND CASE WHEN pause = 0 THEN $5 ELSE $6 END = 1"                                             \
    " AND ($7 IS NULL OR $7 = template OR $7 || ':default' = template)"                            \
    " AND ($8 IS NULL OR NOT EXISTS (SELECT 1 FROM json_each($8) wanted WHERE NOT EXISTS ("        \
    "   SELECT 1 FROM sandbox_labels own"                                                          \
    "   WHERE own.id = sandboxes.id AND own.key = wanted.key AND own.value = wanted.value)))"      \
    " ORDER BY created_ms " order ", serial " order " LIMIT $9"

static int read_listed(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct e2b_listed *ret = (*(struct e2b_listed **)context)++;
    ret->place = (struct e2b_place){ db_int(row, 0), db_int(row, 1) };
    text_copy(ret->id, sizeof(ret->id), db_text(row, 2));
    text_copy(ret->template, sizeof(ret->template), db_text(row, 3));
    return 0;
}

int e2b_rows_list(struct db *db, const struct e2b_selection *selection, struct e2b_listed *ret,
                  struct error *err)
{
    return db_query(
        db, selection->ascending ? LISTING(">", "ASC") : LISTING("<", "DESC"),
        VALUES(TEXT(selection->tenant), INT(selection->since_ms), INT(selection->after.created_ms),
               INT(selection->after.serial), INT(selection->running), INT(selection->paused),
               TEXT(selection->template), TEXT(selection->metadata), INT(selection->limit)),
        read_listed, &ret, err);
}

static int read_snapshot(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct snapshot_row *ret = (*(struct snapshot_row **)context)++;
    text_copy(ret->name, sizeof(ret->name), db_text(row, 0));
    text_copy(ret->checkpoint, sizeof(ret->checkpoint), db_text(row, 1));
    ret->created_ms = db_int(row, 2);
    return 0;
}

#define SELECT_SNAPSHOTS                                                                           \
    "SELECT s.name, c.id, c.created_ms FROM e2b_snapshots s"                                       \
    " CROSS JOIN checkpoints c ON c.id = s.checkpoint WHERE s.tenant = $1 AND c.state = 'listed'"

int snapshots_get(struct db *db, const char *tenant, const char *name, struct snapshot_row *ret,
                  struct error *err)
{
    return db_query(db, SELECT_SNAPSHOTS " AND s.name = $2", VALUES(TEXT(tenant), TEXT(name)),
                    read_snapshot, &ret, err);
}

int snapshots_list(struct db *db, const struct snapshot_selection *selection,
                   struct snapshot_row *ret, struct error *err)
{
    return db_query(
        db,
        SELECT_SNAPSHOTS
        " AND c.sandbox = coalesce($3, c.sandbox)"
        " AND ($2 IS NULL OR s.name = $2 OR substr(s.name, 1, length($2) + 1) = $2 || ':')"
        " AND c.created_ms < $4 ORDER BY c.created_ms DESC LIMIT $5",
        VALUES(TEXT(selection->tenant), TEXT(selection->name), TEXT(selection->sandbox),
               INT(selection->before_ms), INT(selection->limit)),
        read_snapshot, &ret, err);
}

struct naming {
    const char *tenant;
    const struct snapshot_row *row;
};

static int replace_snapshot(struct db *db, void *context, struct error *err)
{
    const char *tenant = ((const struct naming *)context)->tenant;
    const struct snapshot_row *row = ((const struct naming *)context)->row;
    struct snapshot_row old;
    int had = snapshots_get(db, tenant, row->name, &old, err);
    if (had < 0 || db_run(db,
                          "INSERT INTO e2b_snapshots (tenant, name, checkpoint) VALUES ($1, $2, $3)"
                          " ON CONFLICT (tenant, name) DO UPDATE SET checkpoint = $3",
                          VALUES(TEXT(tenant), TEXT(row->name), TEXT(row->checkpoint)), err) < 0)
        return error_code(err);
    return had ? checkpoints_hide(db, old.checkpoint, err) : 0;
}

int snapshots_put(struct db *db, const char *tenant, const struct snapshot_row *row,
                  struct error *err)
{
    return db_transact(db, replace_snapshot, &(struct naming){ tenant, row }, err);
}
