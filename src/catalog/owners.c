#include "catalog/owners.h"

#include "base/text.h"

#define NOW_MS "(extract(epoch FROM now()) * 1000)::bigint"
#define COUNTS_AS_AWAKE "awake = 1 AND deleted = 0"
#define ASTIR                                                                                      \
    "(awake = 1 OR EXISTS (SELECT 1 FROM volume_mounts JOIN sandboxes mounter"                     \
    "  ON mounter.id = sandbox WHERE volume = sandboxes.id AND mounter.awake = 1))"

int owners_take(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET node = this_node() WHERE id = $1 AND adrift(node)",
                  VALUES(TEXT(id)), err);
}

static int read_tie(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    text_copy(ret, TIE_SIZE, db_text(row, 0));
    return 0;
}

int owners_tie(struct db *db, const char *id, char ret[static TIE_SIZE], struct error *err)
{
    int rows = db_query(db,
                        "UPDATE sandboxes SET tie = coalesce(nullif(tie, ''), id)"
                        " WHERE id = $1 AND deleted = 0 RETURNING tie",
                        VALUES(TEXT(id)), read_tie, ret, err);
    return rows == 0 ? error_set(err, EIDRM, "the sandbox was deleted") : MIN(rows, 0);
}

/* Files that were saved at rest are as of now, which puts off the next save. */
int owners_wake(struct db *db, const char *id, const char *tenant, uint32_t max, struct error *err)
{
    return db_run(db,
                  "UPDATE sandboxes SET awake = CASE WHEN id = $1 THEN 1 ELSE awake END,"
                  " unsaved = unsaved + 1 - ephemeral,"
                  " saved_ms = CASE WHEN unsaved = 0 THEN " NOW_MS " ELSE saved_ms END"
                  " WHERE id = ANY (ARRAY(SELECT volume FROM volume_mounts WHERE sandbox = $1)"
                  "   || $1::text)"
                  " AND ($3::bigint = 0 OR $3::bigint > (SELECT count(*) FROM sandboxes"
                  "   WHERE " COUNTS_AS_AWAKE " AND tenant = $2 AND id <> $1))",
                  VALUES(TEXT(id), TEXT(tenant), INT(max)), err);
}

int owners_rest(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET awake = 0 WHERE id = $1 AND awake = 1",
                  VALUES(TEXT(id)), err);
}

static int read_count(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int *)ret = (int)db_int(row, 0);
    return 0;
}

int owners_count_awake(struct db *db, const char *tenant, struct error *err)
{
    int count = 0;
    int r = db_query(db, "SELECT count(*) FROM sandboxes WHERE " COUNTS_AS_AWAKE " AND tenant = $1",
                     VALUES(TEXT(tenant)), read_count, &count, err);
    return r < 0 ? r : count;
}

int owners_list_awake(struct db *db, const char *tenant, json_t *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM sandboxes WHERE " COUNTS_AS_AWAKE " AND tenant = $1",
                    VALUES(TEXT(tenant)), db_add_text, ids, err);
}

static int read_save(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(struct save *)ret = (struct save){ db_int(row, 0), db_int(row, 1), db_int(row, 2) };
    return 0;
}

int saves_begin(struct db *db, const char *id, struct save *ret, struct error *err)
{
    int rows = db_query(db,
                        "SELECT " NOW_MS ", unsaved, " ASTIR "::integer FROM sandboxes"
                        " WHERE id = $1 AND deleted = 0",
                        VALUES(TEXT(id)), read_save, ret, err);
    return rows == 0 ? error_set(err, EIDRM, "the sandbox was deleted") : MIN(rows, 0);
}

int saves_commit(struct db *db, const char *id, const struct save *save, struct error *err)
{
    return db_run(db,
                  "UPDATE sandboxes SET saved = coalesce($2, saved), saved_ms = $4,"
                  " saved_volume = coalesce($3, saved_volume),"
                  " unsaved = CASE WHEN unsaved = $5 THEN 0 ELSE unsaved END WHERE id = $1",
                  VALUES(TEXT(id), TEXT(save->files), TEXT(save->volume), INT(save->began_ms),
                         INT(save->astir ? -1 : save->wakes)),
                  err);
}

static int read_id(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    text_copy(ret, ID_SIZE, db_text(row, 0));
    return 0;
}

int saves_get_volume(struct db *db, const char *id, char ret[static ID_SIZE], struct error *err)
{
    return db_query(db,
                    "SELECT saved_volume FROM sandboxes WHERE id = $1 AND saved_volume IS NOT NULL",
                    VALUES(TEXT(id)), read_id, ret, err);
}

int saves_due(struct db *db, int64_t period_ms, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM sandboxes WHERE node = this_node() AND unsaved > 0"
                    " AND deleted = 0 AND (saved_ms <= " NOW_MS " - $1 OR NOT " ASTIR ")"
                    " ORDER BY saved_ms LIMIT $2",
                    VALUES(INT(period_ms), INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int owners_running_here(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM sandboxes WHERE node = this_node()"
                    " AND (awake = 1 OR pause = 1) AND deleted = 0 LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int leftovers_list(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT sandbox FROM leftovers WHERE node = this_node() LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int leftovers_forget(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM leftovers WHERE node = this_node() AND sandbox = $1",
                  VALUES(TEXT(id)), err);
}

int owners_bury_transient(struct db *db, struct error *err)
{
    return db_run(db,
                  "UPDATE sandboxes SET deleted = 1, name = NULL WHERE ephemeral + pooled > 0"
                  " AND deleted = 0 AND node = ANY (ARRAY(SELECT id FROM nodes WHERE adrift(id)))",
                  NULL, err);
}
