#include "catalog/mounts.h"

#include "base/text.h"

#define REQUEST_MAX MIB

static int read_row(const struct db_row *from, void *context, struct error *err)
{
    struct mount_rows *rows = context;
    struct mount_row *row = &rows->at[rows->count];
    if (db_read_json(from, &row->request, err) < 0)
        return error_code(err);
    text_copy(row->id, sizeof(row->id), db_text(from, 1));
    text_copy(row->path, sizeof(row->path), db_text(from, 2));
    rows->count++;
    return 0;
}

int mount_rows_get(struct db *db, const char *sandbox, struct mount_rows *ret, struct error *err)
{
    int r = db_query(db,
                     "SELECT request, id, path FROM mounts WHERE sandbox = $1"
                     " ORDER BY path LIMIT $2",
                     VALUES(TEXT(sandbox), INT(MOUNTS_PER_SANDBOX_MAX)), read_row, ret, err);
    return MIN(r, 0);
}

void mount_rows_done(struct mount_rows *rows)
{
    while (rows->count > 0)
        json_done(&rows->at[--rows->count].request);
}

int mount_rows_put(struct db *db, const char *sandbox, const struct mount_row *row,
                   struct error *err)
{
    cleanup(buf_done) struct buf request = { .limit = REQUEST_MAX };
    json_write(&request, row->request, 0);
    if (buf_check(&request, err) < 0)
        return error_code(err);
    int r = db_run(db,
                   "INSERT INTO mounts (id, sandbox, path, request) VALUES ($1, $2, $3, $4)"
                   " ON CONFLICT (id) DO UPDATE SET request = excluded.request",
                   VALUES(TEXT(row->id), TEXT(sandbox), TEXT(row->path), TEXT(request.data)), err);
    return MIN(r, 0);
}

int mount_rows_delete(struct db *db, const char *id, struct error *err)
{
    int r = db_run(db, "DELETE FROM mounts WHERE id = $1", VALUES(TEXT(id)), err);
    return MIN(r, 0);
}
