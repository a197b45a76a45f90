#include "catalog/previews.h"

#include "base/text.h"
#include "catalog/db.h"

#define COLUMNS "id, sandbox, tenant, port, tunnel, keep_host, token, name, created_ms"

static int read_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct preview_row *ret = context;
    *ret = (struct preview_row){
        .port = (uint16_t)db_int(row, 3),
        .tunnel = db_int(row, 4),
        .keep_host = db_int(row, 5),
        .created_ms = db_int(row, 8),
    };
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->sandbox, sizeof(ret->sandbox), db_text(row, 1));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 2));
    text_copy(ret->token, sizeof(ret->token), db_text(row, 6));
    text_copy(ret->name, sizeof(ret->name), db_text(row, 7));
    return 0;
}

static int append_row(const struct db_row *row, void *context, struct error *err)
{
    struct preview_rows *list = context;
    return list->count < PREVIEWS_MAX ? read_row(row, &list->rows[list->count++], err) : 0;
}

/* `preview` is the id of the tunnel that it goes with, or empty. */
static int take_name(struct db *db, const char *tenant, const char *name, const char *preview,
                     struct error *err)
{
    int rows = db_run(db,
                      "INSERT INTO host_names (name, tenant, preview) SELECT $1, $2, $3"
                      " WHERE (SELECT count(*) FROM host_names WHERE tenant = $2) < $4",
                      VALUES(TEXT(name), TEXT(tenant), TEXT(preview), INT(HOST_NAMES_MAX)), err);
    if (rows == -EEXIST)
        return error_set(err, EEXIST, "the name \"%s\" is taken", name);
    if (rows == 0)
        return error_set(err, EMLINK, "the tenant has its limit of %d names", HOST_NAMES_MAX);
    return MIN(rows, 0);
}

struct addition {
    const struct preview_row fresh;
    struct preview_row *ret;
};

static int add(struct db *db, void *context, struct error *err)
{
    const struct addition *addition = context;
    const struct preview_row fresh = addition->fresh;
    struct preview_row *row = addition->ret;
    *row = fresh;
    int rows = db_query(
        db, "SELECT " COLUMNS " FROM previews WHERE sandbox = $1 AND port = $2 AND tunnel = $3",
        VALUES(TEXT(fresh.sandbox), INT(fresh.port), INT(fresh.tunnel)), read_row, row, err);
    if (rows != 0)
        return MIN(rows, 0);
    rows = db_run(db, "SELECT 1 FROM sandboxes WHERE id = $1 AND deleted = 0",
                  VALUES(TEXT(row->sandbox)), err);
    if (rows <= 0)
        return rows < 0 ? rows : error_set(err, EIDRM, "the sandbox was deleted");
    rows = db_run(db,
                  "INSERT INTO previews (" COLUMNS ") SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9"
                  " WHERE (SELECT count(*) FROM previews WHERE sandbox = $2) < $10",
                  VALUES(TEXT(row->id), TEXT(row->sandbox), TEXT(row->tenant), INT(row->port),
                         INT(row->tunnel), INT(row->keep_host), TEXT(row->token), TEXT(row->name),
                         INT(row->created_ms), INT(PREVIEWS_MAX)),
                  err);
    if (rows == 0)
        return error_set(err, EMLINK, "the sandbox has its limit of %d previews: revoke one",
                         PREVIEWS_MAX);
    return rows > 0 && *row->name ? take_name(db, row->tenant, row->name, row->id, err)
                                  : MIN(rows, 0);
}

int previews_add(struct db *db, struct preview_row *row, struct error *err)
{
    return db_transact(db, add, &(struct addition){ *row, row }, err);
}

int previews_list(struct db *db, const char *sandbox, uint16_t port, struct preview_rows *ret,
                  struct error *err)
{
    ret->count = 0;
    return db_query(db,
                    "SELECT " COLUMNS " FROM previews WHERE sandbox = $1 AND $2 IN (0, port)"
                    " ORDER BY port, tunnel",
                    VALUES(TEXT(sandbox), INT(port)), append_row, ret, err);
}

int previews_find_named(struct db *db, const char *name, struct preview_row *ret, struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS
                    " FROM previews WHERE id = (SELECT preview FROM host_names WHERE name = $1)",
                    VALUES(TEXT(name)), read_row, ret, err);
}

int previews_remove(struct db *db, const struct preview_row *row, struct error *err)
{
    return db_run(db, "DELETE FROM previews WHERE id = $1", VALUES(TEXT(row->id)), err);
}

struct claim {
    const char *tenant, *name;
};

static int claim_name(struct db *db, void *context, struct error *err)
{
    const struct claim *claim = context;
    int had =
        db_run(db, "SELECT 1 FROM host_names WHERE name = $1 AND tenant = $2 AND preview = ''",
               VALUES(TEXT(claim->name), TEXT(claim->tenant)), err);
    return had != 0 ? MIN(had, 0) : take_name(db, claim->tenant, claim->name, "", err);
}

int host_names_claim(struct db *db, const char *tenant, const char *name, struct error *err)
{
    return db_transact(db, claim_name, &(struct claim){ tenant, name }, err);
}

int host_names_release(struct db *db, const char *tenant, const char *name, struct error *err)
{
    return db_run(db,
                  "DELETE FROM host_names WHERE name = $1 AND tenant = $2 AND preview = ''"
                  " AND NOT EXISTS (SELECT 1 FROM releases WHERE tenant = $2 AND name = $1)",
                  VALUES(TEXT(name), TEXT(tenant)), err);
}
