#include "catalog/sandboxes.h"

#include "base/clock.h"
#include "base/text.h"

#define COLUMNS                                                                                    \
    "id, tenant, name, ephemeral, unprivileged, created_ms, pooled, instance_type, idle_s, "       \
    "expires_ms, image, layer, base, resetting"
#define LIFETIME "on_timeout, stays_paused, renews, renew_s, retention_s"
#define ALL_COLUMNS                                                                                \
    COLUMNS ", pause, processes_lost, disk_bytes, disk_files, paused_ms, " LIFETIME ", keeper,"    \
            " node, tie, awake, unsaved, recovered_ms, recovered_from_ms"
#define VISIBLE "deleted = 0 AND pooled = 0"
#define TENDED "(node = this_node() OR adrift(node))"
#define LABEL_COUNT_MAX 2000 /* past this, one label is taken to be as common as another */
#define STRETCH_PAIRS 512    /* compared under the lock at one time */
#define SELECTION_TEXT_MAX (64 * MIB)

/* A label may be longer than PostgreSQL lets an index's entry be, so there the index has a hash. */
#define LABEL_IS(pair)                                                                             \
    "(key, value) = (" pair ")" ON_POSTGRES("AND label_hash(key, value) = label_hash(" pair ")")
#define WITH_LABEL " FROM sandbox_labels WHERE tenant = $1 AND " LABEL_IS("$2, $3")

static void read_row_from(const struct db_row *row, int column, struct sandbox_row *ret)
{
    text_copy(ret->id, sizeof(ret->id), db_text(row, column++));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, column++));
    text_copy(ret->name, sizeof(ret->name), db_text(row, column++));
    ret->ephemeral = db_int(row, column++);
    ret->unprivileged = db_int(row, column++);
    ret->created_ms = db_int(row, column++);
    ret->pooled = db_int(row, column++);
    text_copy(ret->instance_type, sizeof(ret->instance_type), db_text(row, column++));
    ret->idle_s = db_int(row, column++);
    ret->expires_ms = db_int(row, column++);
    text_copy(ret->image, sizeof(ret->image), db_text(row, column++));
    text_copy(ret->layer, sizeof(ret->layer), db_text(row, column++));
    text_copy(ret->base, sizeof(ret->base), db_text(row, column++));
    ret->resetting = db_int(row, column++);
    ret->pause = (enum pause)db_int(row, column++);
    ret->processes_lost = db_int(row, column++);
    ret->used.bytes = db_int(row, column++);
    ret->used.files = db_int(row, column++);
    ret->paused_ms = db_int(row, column++);
    ret->lifetime.on_timeout = (enum on_timeout)db_int(row, column++);
    ret->lifetime.stays_paused = db_int(row, column++);
    ret->lifetime.renews = db_int(row, column++);
    ret->lifetime.renew_s = (uint32_t)db_int(row, column++);
    ret->lifetime.retention_s = (uint32_t)db_int(row, column++);
    text_copy(ret->keeper, sizeof(ret->keeper), db_text(row, column++));
    text_copy(ret->node, sizeof(ret->node), db_text(row, column++));
    text_copy(ret->tie, sizeof(ret->tie), db_text(row, column++));
    ret->awake_there = db_int(row, column++);
    ret->unsaved = db_int(row, column++);
    ret->recovery.at_ms = db_int(row, column++);
    ret->recovery.from_ms = db_int(row, column);
}

static int read_row(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    read_row_from(row, 0, ret);
    return 0;
}

int sandboxes_put(struct db *db, const struct sandbox_row *row, struct sandbox_texts texts,
                  struct error *err)
{
    const struct lifetime *life = &row->lifetime;
    return db_run(
        db,
        "INSERT INTO sandboxes (env, metadata, " COLUMNS ", head, access, keeper, " LIFETIME
        ", tie)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14,"
        " $15, 0, $15, $16, $17, $18, $19, $20, $21, $22, $23)"
        " ON CONFLICT (id) DO UPDATE SET env = $1, metadata = $2, name = $5,"
        " created_ms = $8, pooled = $9, idle_s = $11, expires_ms = $12, access = $16, tie = $23,"
        " (" LIFETIME ") = ($18, $19, $20, $21, $22)",
        VALUES(TEXT(texts.env), TEXT(texts.metadata), TEXT(row->id), TEXT(row->tenant),
               TEXT(*row->name ? row->name : NULL), INT(row->ephemeral), INT(row->unprivileged),
               INT(row->created_ms), INT(row->pooled), TEXT(row->instance_type), INT(row->idle_s),
               INT(row->expires_ms), TEXT(row->image), TEXT(*row->layer ? row->layer : NULL),
               TEXT(*row->base ? row->base : NULL), TEXT(texts.access), TEXT(row->keeper),
               INT(life->on_timeout), INT(life->stays_paused), INT(life->renews),
               INT(life->renew_s), INT(life->retention_s), TEXT(row->tie)),
        err);
}

/* For a query that must have met a row. */
static int found(int rows, struct error *err)
{
    return rows == 0 ? error_set(err, ENOENT, "there is no such sandbox") : MIN(rows, 0);
}

int sandboxes_get(struct db *db, const char *tenant, const char *keeper, const char *id_or_name,
                  struct sandbox_row *ret, struct error *err)
{
    const struct db_value *values = VALUES(TEXT(tenant), TEXT(id_or_name), TEXT(keeper));
    int rows = db_query(db,
                        "SELECT " ALL_COLUMNS " FROM sandboxes"
                        " WHERE id = $2 AND " VISIBLE " AND tenant = coalesce($1, tenant)"
                        " AND keeper = coalesce($3, keeper)",
                        values, read_row, ret, err);
    if (rows == 0)
        rows = db_query(db,
                        "SELECT " ALL_COLUMNS " FROM sandboxes"
                        " WHERE tenant = $1 AND name = $2 AND keeper = $3",
                        values, read_row, ret, err);
    return found(rows, err);
}

int sandboxes_get_env(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return found(db_query(db, "SELECT env FROM sandboxes WHERE id = $1", VALUES(TEXT(id)),
                          db_read_json, ret, err),
                 err);
}

int sandboxes_get_access(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return found(db_query(db, "SELECT access FROM sandboxes WHERE id = $1", VALUES(TEXT(id)),
                          db_read_json, ret, err),
                 err);
}

int sandboxes_set_access(struct db *db, const char *id, const char *access, struct error *err)
{
    return found(db_run(db, "UPDATE sandboxes SET access = $2 WHERE id = $1",
                        VALUES(TEXT(id), TEXT(access)), err),
                 err);
}

/* Every listing applies every condition. They differ in the index that leads to the rows. The
 * optional conditions make one term: counting each, SQLite expects few rows, and sorts them all. */
#define LISTING(from, where)                                                                       \
    "SELECT metadata, " ALL_COLUMNS " FROM " from " WHERE " where " AND tenant = $1"               \
    " AND " VISIBLE " AND (created_ms, id) < ($3, $4) AND (created_ms, id) >= ($11, $12)"          \
    " AND (keeper = $15 AND ($13 = 0 OR pause > 0) AND ($14 = 0 OR pause = 0)"                     \
    " AND ($6 IS NULL OR id IN (SELECT value FROM json_each($6)))"                                 \
    " AND ($7 IS NULL OR id NOT IN (SELECT value FROM json_each($7)))"                             \
    " AND ($8 IS NULL OR NOT EXISTS (SELECT 1 FROM json_each($8) wanted WHERE NOT EXISTS ("        \
    "   SELECT 1 FROM sandbox_labels own"                                                          \
    "   WHERE own.id = sandboxes.id AND own.key = wanted.key AND own.value = wanted.value)))"      \
    ") IS TRUE ORDER BY created_ms DESC, id DESC LIMIT $2"

static const char *listing_for(const struct sandbox_selection *selection)
{
    if (selection->name)
        return LISTING("sandboxes INDEXED BY sandboxes_by_name", "name = $5");
    if (selection->among)
        return LISTING(
            "(SELECT value FROM json_each($6)) AS given CROSS JOIN sandboxes ON id = value",
            "TRUE");
    if (json_object_size(selection->metadata) > 0)
        return LISTING("sandbox_labels CROSS JOIN sandboxes USING (id, tenant, created_ms)",
                       LABEL_IS("$9, $10"));
    if (selection->paused)
        return LISTING("sandboxes INDEXED BY sandboxes_paused", "pause > 0");
    if (selection->keeper)
        return LISTING("sandboxes INDEXED BY sandboxes_kept", "keeper <> '' AND keeper = $15");
    return LISTING("sandboxes", "TRUE");
}

struct visit {
    sandbox_visitor *visit;
    void *context;
};

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct visit *visit = context;
    struct sandbox_row fields;
    read_row_from(row, 1, &fields);
    return visit->visit(&fields, db_text(row, 0), visit->context, err);
}

/* Of the metadata that is asked for, the key of the pair that the fewest sandboxes have. NULL for
 * none. */
static int rarest_label(struct db *db, const struct sandbox_selection *selection, const char **ret,
                        struct error *err)
{
    json_t *metadata = (json_t *)selection->metadata;
    *ret = json_object_iter_key(json_object_iter(metadata));
    if (json_object_size(metadata) < 2)
        return 0;
    int fewest = LABEL_COUNT_MAX;
    const char *key;
    const json_t *value;
    json_object_foreach(metadata, key, value) {
        int count = db_run(
            db, "SELECT 1" WITH_LABEL " LIMIT $4",
            VALUES(TEXT(selection->tenant), TEXT(key), TEXT(json_string_value(value)), INT(fewest)),
            err);
        if (count < 0)
            return count;
        if (count < fewest)
            *ret = key;
        fewest = count;
    }
    return 0;
}

/* Leaves `text` empty for no value. */
static int write_optional(struct buf *text, const json_t *value, struct error *err)
{
    if (value)
        json_write(text, value, 0);
    return buf_check(text, err);
}

/* A place in the order of a listing. Zero is the very end. */
struct place {
    int64_t created_ms;
    char id[ID_SIZE];
};

static int read_place(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct place *ret = context;
    ret->created_ms = db_int(row, 0);
    text_copy(ret->id, sizeof(ret->id), db_text(row, 1));
    return 0;
}

/* Pairs that are each common may never be found together, so the rows that have `label` are looked
 * through a stretch at a time. Leaves `ret` alone if one stretch from `top` reaches the end. */
static int end_of_stretch(struct db *db, const struct sandbox_selection *selection,
                          const char *label, const struct place *top, struct place *ret,
                          struct error *err)
{
    size_t pairs = json_object_size(selection->metadata);
    if (pairs < 2 || selection->name || selection->among)
        return 0;
    return db_query(db,
                    "SELECT created_ms, id" WITH_LABEL " AND (created_ms, id) < ($4, $5)"
                    " ORDER BY created_ms DESC, id DESC LIMIT 1 OFFSET $6",
                    VALUES(TEXT(selection->tenant), TEXT(label),
                           TEXT(json_text(selection->metadata, label)), INT(top->created_ms),
                           TEXT(top->id), INT((int64_t)(STRETCH_PAIRS / pairs))),
                    read_place, ret, err);
}

int sandboxes_list(struct db *db, const struct sandbox_selection *selection, sandbox_visitor *visit,
                   void *context, struct error *err)
{
    cleanup(buf_done) struct buf among = { .limit = SELECTION_TEXT_MAX };
    cleanup(buf_done) struct buf except = { .limit = SELECTION_TEXT_MAX };
    cleanup(buf_done) struct buf metadata = { .limit = SELECTION_TEXT_MAX };
    const char *label = NULL;
    if (rarest_label(db, selection, &label, err) < 0 ||
        write_optional(&among, selection->among, err) < 0 ||
        write_optional(&except, selection->except, err) < 0 ||
        write_optional(&metadata, selection->metadata, err) < 0)
        return error_code(err);
    struct place top = { selection->before_id ? selection->before_ms : INT64_MAX };
    text_copy(top.id, sizeof(top.id), selection->before_id ? selection->before_id : "");

    for (int64_t wanted = selection->limit;; db_give_way()) {
        struct place end = { 0 };
        if (end_of_stretch(db, selection, label, &top, &end, err) < 0)
            return error_code(err);
        int rows = db_query(
            db, listing_for(selection),
            VALUES(TEXT(selection->tenant), INT(wanted), INT(top.created_ms), TEXT(top.id),
                   TEXT(selection->name), TEXT(among.data), TEXT(except.data), TEXT(metadata.data),
                   TEXT(label), TEXT(label ? json_text(selection->metadata, label) : NULL),
                   INT(end.created_ms), TEXT(end.id), INT(selection->paused),
                   INT(selection->unpaused), TEXT(selection->keeper ? selection->keeper : "")),
            visit_row, &(struct visit){ visit, context }, err);
        if (rows < 0)
            return rows;
        wanted -= rows;
        if (wanted == 0 || !*end.id)
            return (int)(selection->limit - wanted);
        top = end;
    }
}

int sandboxes_set_expiry(struct db *db, const char *id, int64_t expires_ms, int64_t now_ms,
                         struct error *err)
{
    return found(
        db_run(db,
               "UPDATE sandboxes SET"
               " expires_ms = CASE WHEN renews * pause > 0 THEN expires_ms ELSE $2 END,"
               " renew_s = CASE WHEN renews * pause = 0 THEN renew_s WHEN $2 = 0 THEN 0"
               "   ELSE ($2 - $3) / 1000 END"
               " WHERE id = $1 AND deleted = 0"
               " AND (expires_ms = 0 OR expires_ms > $3 OR (on_timeout > 0 AND pause = 0))",
               VALUES(TEXT(id), INT(expires_ms), INT(now_ms)), err),
        err);
}

int sandboxes_set_retention(struct db *db, const char *id, uint32_t retention_s, struct error *err)
{
    return found(
        db_run(db,
               "UPDATE sandboxes SET retention_s = $2,"
               " expires_ms = CASE WHEN renews * pause = 0 THEN expires_ms WHEN $2 = 0 THEN 0"
               "   ELSE paused_ms + $2 * 1000 END"
               " WHERE id = $1 AND deleted = 0",
               VALUES(TEXT(id), INT(retention_s)), err),
        err);
}

int sandboxes_set_pause(struct db *db, const char *id, enum pause pause, bool processes_lost,
                        struct error *err)
{
    return found(
        db_run(db,
               "UPDATE sandboxes SET pause = $2, processes_lost = $3,"
               " paused_ms = CASE WHEN pause = 0 THEN $4 ELSE paused_ms END,"
               " expires_ms = CASE WHEN renews = 0 OR (pause = 0) = ($2 = 0) THEN expires_ms"
               "   WHEN $2 > 0 AND retention_s > 0 THEN $4 + retention_s * 1000"
               "   WHEN $2 = 0 AND renew_s > 0 THEN $4 + renew_s * 1000 ELSE 0 END"
               " WHERE id = $1",
               VALUES(TEXT(id), INT(pause), INT(processes_lost), INT(clock_wall_ms())), err),
        err);
}

int sandboxes_count_frozen(struct db *db, const char *tenant, struct error *err)
{
    return db_run(db,
                  "SELECT 1 FROM sandboxes INDEXED BY sandboxes_frozen"
                  " WHERE pause = 1 AND (tenant = $1 OR ($1 IS NULL AND node = this_node()))",
                  VALUES(TEXT(tenant)), err);
}

int sandboxes_count(struct db *db, const char *tenant, struct error *err)
{
    int64_t count = 0;
    /* All, which an index can count without the rows, less the few that have indexes of their own.
     */
    int r = db_query(db,
                     "SELECT (SELECT count(*) FROM sandboxes WHERE tenant = $1)"
                     " - (SELECT count(*) FROM sandboxes INDEXED BY sandboxes_kept"
                     "    WHERE tenant = $1 AND keeper <> '')"
                     " - (SELECT count(*) FROM sandboxes INDEXED BY sandboxes_deleted"
                     "    WHERE deleted = 1 AND tenant = $1 AND keeper = '')"
                     " - (SELECT count(*) FROM sandboxes INDEXED BY sandboxes_transient"
                     "    WHERE ephemeral + pooled > 0 AND pooled = 1 AND deleted = 0"
                     "    AND tenant = $1 AND keeper = '')",
                     VALUES(TEXT(tenant)), db_read_int, &count, err);
    return r < 0 ? r : (int)MIN(count, INT32_MAX);
}

int sandboxes_count_kept(struct db *db, const char *tenant, const char *keeper, struct error *err)
{
    return db_run(db,
                  "SELECT 1 FROM sandboxes INDEXED BY sandboxes_kept"
                  " WHERE tenant = $1 AND keeper <> '' AND keeper = $2 AND deleted = 0",
                  VALUES(TEXT(tenant), TEXT(keeper)), err);
}

int sandboxes_mark_deleted(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET deleted = 1, name = NULL WHERE id = $1",
                  VALUES(TEXT(id)), err);
}

int sandboxes_mark_transient_deleted(struct db *db, struct error *err)
{
    return db_run(db,
                  "UPDATE sandboxes SET deleted = 1, name = NULL WHERE ephemeral + pooled > 0"
                  " AND node = this_node()",
                  NULL, err);
}

int sandboxes_forget(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM sandboxes WHERE id = $1", VALUES(TEXT(id)), err);
}

int sandboxes_deleted(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM sandboxes WHERE deleted = 1 AND " TENDED " LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int sandboxes_expired(struct db *db, int64_t now_ms, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM sandboxes"
                    " WHERE expires_ms > 0 AND expires_ms <= $1 AND deleted = 0 AND " TENDED
                    " LIMIT $2",
                    VALUES(INT(now_ms), INT(db_room_for_ids(ids))), db_add_id, ids, err);
}
