#include "catalog/sandboxes.h"

#include "base/text.h"

#define COLUMNS "id, tenant, name, ephemeral, unprivileged, created_ms"

static int read_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct sandbox_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 1));
    text_copy(ret->name, sizeof(ret->name), db_text(row, 2));
    ret->ephemeral = db_int(row, 3);
    ret->unprivileged = db_int(row, 4);
    ret->created_ms = db_int(row, 5);
    return 0;
}

int sandboxes_add(struct db *db, const struct sandbox_row *row, struct error *err)
{
    return db_run(db, "INSERT INTO sandboxes (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6)",
                  VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(*row->name ? row->name : NULL),
                         INT(row->ephemeral), INT(row->unprivileged), INT(row->created_ms)),
                  err);
}

int sandboxes_get(struct db *db, const char *tenant, const char *id_or_name,
                  struct sandbox_row *ret, struct error *err)
{
    const struct db_value *values = VALUES(TEXT(tenant), TEXT(id_or_name));
    int rows = db_query(db,
                        "SELECT " COLUMNS " FROM sandboxes"
                        " WHERE id = $2 AND deleted = 0 AND tenant = coalesce($1, tenant)",
                        values, read_row, ret, err);
    if (rows == 0)
        rows = db_query(db, "SELECT " COLUMNS " FROM sandboxes WHERE tenant = $1 AND name = $2",
                        values, read_row, ret, err);
    return rows == 0 ? error_set(err, ENOENT, "there is no such sandbox") : MIN(rows, 0);
}

int sandboxes_mark_deleted(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET deleted = 1, name = NULL WHERE id = $1",
                  VALUES(TEXT(id)), err);
}

int sandboxes_mark_ephemeral_deleted(struct db *db, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET deleted = 1, name = NULL WHERE ephemeral = 1", NULL,
                  err);
}

int sandboxes_forget(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM sandboxes WHERE id = $1", VALUES(TEXT(id)), err);
}

static int add_id(const struct db_row *row, void *ids, struct error *err)
{
    char id[ID_SIZE] = { 0 };
    text_copy(id, sizeof(id), db_text(row, 0));
    buf_add(ids, id, sizeof(id));
    return buf_check(ids, err);
}

int sandboxes_deleted(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM sandboxes WHERE deleted = 1 LIMIT $1",
                    VALUES(INT((int64_t)((ids->limit - ids->len) / ID_SIZE))), add_id, ids, err);
}
