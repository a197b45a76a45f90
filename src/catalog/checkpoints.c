#include "catalog/checkpoints.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/copies.h"
#include "catalog/setups.h"

#define COLUMNS                                                                                    \
    "id, tenant, sandbox, name, parent, image, layer, instance_type, unprivileged, created_ms, "   \
    "expires_ms, bytes, stored"

/* $1 is the time. */
#define LISTED "state = 'listed' AND (expires_ms = 0 OR expires_ms > $1)"
#define HIDE "UPDATE checkpoints SET state = 'hidden', name = NULL"
#define NAMED_IN(table, column) "EXISTS (SELECT 1 FROM " table " WHERE " column " = checkpoints.id)"
/* clang-format off */
#define IS_NEEDED \
    "(" NAMED_IN("sandboxes", "base") " OR " NAMED_IN("setups", "checkpoint") \
    " OR " NAMED_IN("releases", "checkpoint") ")"
#define IS_NEEDED_BY_A_NODE \
    "(" IS_NEEDED " OR " NAMED_IN("sandboxes", "head") " OR " NAMED_IN("sandboxes", "saved") \
    " OR " NAMED_IN("sandboxes", "saved_volume") ")"
/* clang-format on */
#define SPARE "UPDATE checkpoints SET state = 'needed' WHERE state = 'hidden' AND "
#define CONDEMN "UPDATE checkpoints SET state = 'condemned' WHERE state IN ('draft', 'hidden') AND "

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

int checkpoints_add(struct db *db, const struct checkpoint_row *row, struct error *err)
{
    return db_run(db,
                  "INSERT INTO checkpoints (id, tenant, sandbox, image, layer, instance_type,"
                  "  unprivileged, created_ms, env, access, parent)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8,"
                  "  coalesce((SELECT env FROM sandboxes WHERE id = $3), '{}'),"
                  "  coalesce((SELECT access FROM sandboxes WHERE id = $3), '{}'),"
                  "  (SELECT CASE WHEN state = 'listed' THEN id ELSE parent END FROM checkpoints"
                  "   WHERE id = (SELECT head FROM sandboxes WHERE id = $3)))",
                  VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(row->sandbox), TEXT(row->image),
                         TEXT(or_null(row->layer)), TEXT(row->instance_type),
                         INT(row->unprivileged), INT(row->created_ms)),
                  err);
}

static int hide_expired(struct db *db, struct error *err)
{
    return db_run(db, HIDE " WHERE state = 'listed' AND expires_ms BETWEEN 1 AND $1",
                  VALUES(INT(clock_wall_ms())), err);
}

struct reading {
    struct checkpoint_row *next;
    json_t **env; /* optional */
};

static int read_row(const struct db_row *row, void *context, struct error *err)
{
    struct reading *reading = context;
    struct checkpoint_row *ret = reading->next++;
    int column = 0;
    text_copy(ret->id, sizeof(ret->id), db_text(row, column++));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, column++));
    text_copy(ret->sandbox, sizeof(ret->sandbox), db_text(row, column++));
    text_copy(ret->name, sizeof(ret->name), db_text(row, column++));
    text_copy(ret->parent, sizeof(ret->parent), db_text(row, column++));
    text_copy(ret->image, sizeof(ret->image), db_text(row, column++));
    text_copy(ret->layer, sizeof(ret->layer), db_text(row, column++));
    text_copy(ret->instance_type, sizeof(ret->instance_type), db_text(row, column++));
    ret->unprivileged = db_int(row, column++);
    ret->created_ms = db_int(row, column++);
    ret->expires_ms = db_int(row, column++);
    ret->bytes = db_int(row, column++);
    ret->stored = db_int(row, column++);
    if (!reading->env)
        return 0;
    return json_parse(db_text(row, column), strlen(db_text(row, column)), reading->env, err);
}

int checkpoints_commit(struct db *db, struct checkpoint_row *row, bool listed, struct error *err)
{
    if (*row->name && hide_expired(db, err) < 0) /* which frees their names */
        return error_code(err);
    const struct checkpoint_row wanted = *row;
    int rows = db_query(db,
                        "UPDATE checkpoints SET state = $2, name = $3, expires_ms = $4, bytes = $5,"
                        " stored = $6 WHERE id = $1 AND state = 'draft' RETURNING " COLUMNS,
                        VALUES(TEXT(wanted.id), TEXT(listed ? "listed" : "hidden"),
                               TEXT(or_null(wanted.name)), INT(wanted.expires_ms),
                               INT(wanted.bytes), INT(wanted.stored)),
                        read_row, &(struct reading){ row }, err);
    return rows ? rows
                : error_set(err, EIO, "checkpoint %s was given up while it was made", wanted.id);
}

#define ONE(which) "SELECT " COLUMNS ", env FROM checkpoints WHERE tenant = $2 AND " LISTED which

int checkpoints_get(struct db *db, const char *tenant, const char *sandbox, const char *id_or_name,
                    struct checkpoint_row *ret, json_t **ret_env, struct error *err)
{
    const struct db_value *values =
        VALUES(INT(clock_wall_ms()), TEXT(tenant), TEXT(id_or_name), TEXT(sandbox));
    struct reading reading = { ret, ret_env };
    int rows = db_query(db, ONE(" AND id = $3"), values, read_row, &reading, err);
    if (rows != 0 || !sandbox)
        return rows;
    return db_query(db, ONE(" AND sandbox = $4 AND sandbox <> '' AND name = $3"), values, read_row,
                    &reading, err);
}

int checkpoints_get_kept(struct db *db, const char *id, struct checkpoint_row *ret,
                         json_t **ret_env, struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS ", env FROM checkpoints"
                    " WHERE id = $1 AND state IN ('listed', 'hidden', 'needed')",
                    VALUES(TEXT(id)), read_row, &(struct reading){ ret, ret_env }, err);
}

int checkpoints_get_head(struct db *db, const char *sandbox, struct checkpoint_row *ret,
                         struct error *err)
{
    if (hide_expired(db, err) < 0)
        return error_code(err);
    return db_query(db,
                    "SELECT " COLUMNS " FROM checkpoints"
                    " WHERE id = (SELECT head FROM sandboxes WHERE id = $1)",
                    VALUES(TEXT(sandbox)), read_row, &(struct reading){ ret }, err);
}

#define OF_SANDBOX "checkpoints INDEXED BY checkpoints_by_sandbox WHERE sandbox = $3"

int checkpoints_count(struct db *db, const char *tenant, const char *sandbox, struct error *err)
{
    return db_run(db, "SELECT 1 FROM " OF_SANDBOX " AND tenant = $2 AND " LISTED,
                  VALUES(INT(clock_wall_ms()), TEXT(tenant), TEXT(sandbox)), err);
}

#define LISTING(from)                                                                              \
    "SELECT " COLUMNS " FROM " from " AND tenant = $2 AND " LISTED                                 \
    " AND (created_ms, id) < ($4, $5) ORDER BY created_ms DESC, id DESC LIMIT $6"

int checkpoints_list(struct db *db, const struct checkpoint_selection *selection,
                     struct checkpoint_row *ret, struct error *err)
{
    bool resumed = selection->before_id;
    return db_query(db,
                    selection->sandbox
                        ? LISTING(OF_SANDBOX)
                        : LISTING("checkpoints INDEXED BY checkpoints_by_age WHERE TRUE"),
                    VALUES(INT(clock_wall_ms()), TEXT(selection->tenant), TEXT(selection->sandbox),
                           INT(resumed ? selection->before_ms : INT64_MAX),
                           TEXT(resumed ? selection->before_id : ""), INT(selection->limit)),
                    read_row, &(struct reading){ ret }, err);
}

int checkpoints_update(struct db *db, const char *id, const char *name, const int64_t *expires_ms,
                       struct checkpoint_row *ret, struct error *err)
{
    if (hide_expired(db, err) < 0)
        return error_code(err);
    return db_query(db,
                    "UPDATE checkpoints SET name = nullif(coalesce($2, name), ''),"
                    " expires_ms = coalesce(nullif($3, -1), expires_ms)"
                    " WHERE id = $1 AND state = 'listed' RETURNING " COLUMNS,
                    VALUES(TEXT(id), TEXT(name), INT(expires_ms ? *expires_ms : -1)), read_row,
                    &(struct reading){ ret }, err);
}

int checkpoints_hide(struct db *db, const char *id, struct error *err)
{
    return db_run(db, HIDE " WHERE id = $1 AND state = 'listed'", VALUES(TEXT(id)), err);
}

/* Others may give a checkpoint a sandbox, or take its last away, between any two statements. The
 * first they do only while they hold it, and the second hides it again. */
int checkpoints_condemn(struct db *db, const char *held, struct error *err)
{
    if (hide_expired(db, err) < 0 || setups_expire(db, err) < 0 ||
        db_run(db, held ? SPARE IS_NEEDED : SPARE IS_NEEDED_BY_A_NODE, NULL, err) < 0)
        return error_code(err);
    if (!held)
        return db_run(db, CONDEMN "NOT " IS_PINNED("checkpoints") " AND NOT " IS_NEEDED_BY_A_NODE,
                      NULL, err);
    return db_run(db, CONDEMN "id NOT IN (SELECT value FROM json_each($1)) AND NOT " IS_NEEDED,
                  VALUES(TEXT(held)), err);
}

int checkpoints_forget(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM checkpoints WHERE id = $1", VALUES(TEXT(id)), err);
}

int checkpoints_condemned(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM checkpoints WHERE state = 'condemned' LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int checkpoints_kept(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM checkpoints WHERE state IN ('listed', 'needed') ORDER BY id",
                    NULL, db_add_id, ids, err);
}

int checkpoints_rebase(struct db *db, const char *sandbox, const struct checkpoint_row *onto,
                       struct error *err)
{
    return db_run(
        db,
        "UPDATE sandboxes SET base = $2, head = $2, image = $3, layer = $4, resetting = 1"
        " WHERE id = $1",
        VALUES(TEXT(sandbox), TEXT(onto->id), TEXT(onto->image), TEXT(or_null(onto->layer))), err);
}

int checkpoints_get_reset(struct db *db, const char *sandbox, struct checkpoint_row *ret,
                          struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS " FROM checkpoints"
                    " WHERE id = (SELECT base FROM sandboxes WHERE id = $1 AND resetting = 1)",
                    VALUES(TEXT(sandbox)), read_row, &(struct reading){ ret }, err);
}

int checkpoints_end_reset(struct db *db, const char *sandbox, struct error *err)
{
    return db_run(db, "UPDATE sandboxes SET resetting = 0 WHERE id = $1", VALUES(TEXT(sandbox)),
                  err);
}

int checkpoints_get_access(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return db_query(db, "SELECT access FROM checkpoints WHERE id = $1", VALUES(TEXT(id)),
                    db_read_json, ret, err);
}
