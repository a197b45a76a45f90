#include "catalog/releases.h"

#include "base/text.h"

#define COLUMNS                                                                                    \
    "tenant, sandbox, port, keep_host, id, name, state, number, previous, copy_of, checkpoint, "   \
    "image, has_sandbox, idle_s, created_ms, drain_until_ms, spec, failure"
#define THIS_DEPLOY " WHERE tenant = $1 AND name = $2"

void release_row_done(struct release_row *row)
{
    json_done(&row->spec);
    json_done(&row->failure);
}

/* Returns how many columns that took. */
static int read_route(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct release_row *ret = context;
    int column = 0;
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, column++));
    text_copy(ret->sandbox, sizeof(ret->sandbox), db_text(row, column++));
    ret->port = (uint16_t)db_int(row, column++);
    ret->keep_host = db_int(row, column++);
    return column;
}

static int read_row(const struct db_row *row, void *context, struct error *err)
{
    struct release_row *ret = context;
    release_row_done(ret);
    int column = read_route(row, ret, err);
    text_copy(ret->id, sizeof(ret->id), db_text(row, column++));
    text_copy(ret->name, sizeof(ret->name), db_text(row, column++));
    text_copy(ret->state, sizeof(ret->state), db_text(row, column++));
    ret->number = db_int(row, column++);
    ret->previous = db_int(row, column++);
    ret->copy_of = db_int(row, column++);
    text_copy(ret->checkpoint, sizeof(ret->checkpoint), db_text(row, column++));
    text_copy(ret->image, sizeof(ret->image), db_text(row, column++));
    ret->has_sandbox = db_int(row, column++);
    ret->idle_s = db_int(row, column++);
    ret->created_ms = db_int(row, column++);
    ret->drain_until_ms = db_int(row, column++);
    return db_json(row, column, &ret->spec, err) < 0 ? error_code(err)
                                                     : db_json(row, column + 1, &ret->failure, err);
}

static int check_quiet(struct db *db, const char *tenant, const char *name, struct error *err)
{
    int rows = db_run(db, "SELECT 1 FROM releases" THIS_DEPLOY " AND state = 'deploying'",
                      VALUES(TEXT(tenant), TEXT(name)), err);
    return rows > 0 ? error_set(err, EBUSY, "a deploy of %s is under way", name) : rows;
}

/* Another node may have removed the deploy since the name was claimed. */
static int check_named(struct db *db, const struct release_row *row, struct error *err)
{
    int rows = db_run(db, "SELECT 1 FROM host_names" THIS_DEPLOY,
                      VALUES(TEXT(row->tenant), TEXT(row->name)), err);
    return rows ? rows : error_set(err, EBUSY, "%s is being removed", row->name);
}

static int add(struct db *db, void *context, struct error *err)
{
    struct release_row *row = context;
    const struct release_row wanted = *row;
    cleanup(buf_done) struct buf spec = { 0 };
    int others = db_run(db,
                        "SELECT DISTINCT name FROM releases"
                        " WHERE tenant = $1 AND name <> $2 AND name <> ''",
                        VALUES(TEXT(row->tenant), TEXT(row->name)), err);
    if (others >= DEPLOYS_MAX)
        return error_set(err, EMLINK, "the tenant has its limit of %d deploys", DEPLOYS_MAX);
    if (others < 0 || check_named(db, row, err) < 0 ||
        check_quiet(db, row->tenant, row->name, err) < 0 || db_json_text(&spec, row->spec, err) < 0)
        return error_code(err);
    return db_query(
        db,
        "INSERT INTO releases (tenant, name, id, copy_of, checkpoint, image, keep_host, port,"
        "  idle_s, created_ms, spec, number, previous)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,"
        "  (SELECT coalesce(max(number), 0) + 1 FROM releases" THIS_DEPLOY "),"
        "  CASE WHEN $4 > 0 THEN $12 ELSE (SELECT coalesce(max(number), 0)"
        "   FROM releases" THIS_DEPLOY " AND state = 'live') END)"
        " RETURNING " COLUMNS,
        VALUES(TEXT(wanted.tenant), TEXT(wanted.name), TEXT(wanted.id), INT(wanted.copy_of),
               TEXT(wanted.checkpoint), TEXT(wanted.image), INT(wanted.keep_host), INT(wanted.port),
               INT(wanted.idle_s), INT(wanted.created_ms), TEXT(spec.data), INT(wanted.previous)),
        read_row, row, err);
}

int releases_add(struct db *db, struct release_row *row, struct error *err)
{
    return db_transact(db, add, row, err);
}

int releases_get(struct db *db, const char *tenant, const char *name, int64_t number,
                 struct release_row *ret, struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS " FROM releases" THIS_DEPLOY
                    " AND name <> '' AND (number = $3 OR ($3 = 0 AND state = 'live'))",
                    VALUES(TEXT(tenant), TEXT(name), INT(number)), read_row, ret, err);
}

int releases_route(struct db *db, const char *name, struct release_row *ret, struct error *err)
{
    return db_query(db,
                    "SELECT tenant, sandbox, port, keep_host FROM releases"
                    " WHERE name = $1 AND state = 'live'",
                    VALUES(TEXT(name)), read_route, ret, err);
}

struct visit {
    release_visitor *visit;
    void *context;
};

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct visit *visit = context;
    cleanup(release_row_done) struct release_row release = { 0 };
    return read_row(row, &release, err) < 0 ? error_code(err)
                                            : visit->visit(&release, visit->context, err);
}

int releases_list(struct db *db, const char *tenant, const char *name, release_visitor *visit,
                  void *context, struct error *err)
{
    return db_query(
        db,
        name ? "SELECT " COLUMNS " FROM releases" THIS_DEPLOY " AND name <> '' ORDER BY number DESC"
             : "SELECT " COLUMNS " FROM releases own WHERE tenant = $1 AND name <> ''"
               " AND (state = 'live' OR number = (SELECT max(number) FROM releases"
               "  WHERE tenant = $1 AND name = own.name)) ORDER BY name, number DESC",
        VALUES(TEXT(tenant), TEXT(name)), visit_row, &(struct visit){ visit, context }, err);
}

struct promotion {
    const struct release_row *row;
    int64_t drain_until_ms;
};

static int promote(struct db *db, void *context, struct error *err)
{
    const struct promotion *promotion = context;
    const struct release_row *row = promotion->row;
    if (db_run(db,
               "UPDATE releases SET state = 'retired', drain_until_ms = $3" THIS_DEPLOY
               " AND state = 'live'",
               VALUES(TEXT(row->tenant), TEXT(row->name), INT(promotion->drain_until_ms)), err) < 0)
        return error_code(err);
    return db_run(db, "UPDATE releases SET state = 'live', sandbox = $2 WHERE id = $1",
                  VALUES(TEXT(row->id), TEXT(row->sandbox)), err);
}

int releases_promote(struct db *db, const struct release_row *row, int64_t drain_until_ms,
                     struct error *err)
{
    return db_transact(db, promote, &(struct promotion){ row, drain_until_ms }, err);
}

int releases_unfinished(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM releases WHERE state = 'deploying'"
                    " AND (node = this_node() OR adrift(node)) LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int releases_fail(struct db *db, const char *id, const json_t *failure, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 };
    if (db_json_text(&text, failure, err) < 0)
        return error_code(err);
    return db_run(db,
                  "UPDATE releases SET state = 'failed', checkpoint = NULL, failure = $2"
                  " WHERE state = 'deploying' AND id = $1",
                  VALUES(TEXT(id), TEXT(text.data)), err);
}

struct removal {
    const char *tenant, *name;
    int count;
};

static int remove_all(struct db *db, void *context, struct error *err)
{
    struct removal *removal = context;
    if (check_quiet(db, removal->tenant, removal->name, err) < 0)
        return error_code(err);
    /* Marked as having a sandbox, each is settled, and so forgotten. */
    return removal->count =
               db_run(db,
                      "UPDATE releases SET state = 'removed', name = '', has_sandbox = 1,"
                      " drain_until_ms = 0" THIS_DEPLOY " AND name <> ''",
                      VALUES(TEXT(removal->tenant), TEXT(removal->name)), err);
}

int releases_remove(struct db *db, const char *tenant, const char *name, struct error *err)
{
    struct removal removal = { tenant, name };
    return db_transact(db, remove_all, &removal, err) < 0 ? error_code(err) : removal.count;
}

int releases_next_spent(struct db *db, const char *after, struct release_row *ret,
                        struct error *err)
{
    char id[ID_SIZE]; /* `after` may lie in `ret` */
    text_copy(id, sizeof(id), after);
    return db_query(db,
                    "SELECT " COLUMNS " FROM releases WHERE has_sandbox = 1"
                    " AND state NOT IN ('deploying', 'live') AND id > $1 ORDER BY id LIMIT 1",
                    VALUES(TEXT(id)), read_row, ret, err);
}

int releases_put_log(struct db *db, const char *id, const json_t *log, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 };
    if (db_json_text(&text, log, err) < 0)
        return error_code(err);
    return db_run(db, "UPDATE releases SET log = $2 WHERE id = $1",
                  VALUES(TEXT(id), TEXT(text.data)), err);
}

int releases_get_log(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return db_query(db, "SELECT log FROM releases WHERE id = $1 AND log IS NOT NULL",
                    VALUES(TEXT(id)), db_read_json, ret, err);
}

int releases_settle(struct db *db, const struct release_row *row, struct error *err)
{
    if (db_run(db, "DELETE FROM releases WHERE id = $1 AND state = 'removed'",
               VALUES(TEXT(row->id)), err) < 0 ||
        db_run(db, "UPDATE releases SET has_sandbox = 0 WHERE id = $1 AND state <> 'removed'",
               VALUES(TEXT(row->id)), err) < 0)
        return error_code(err);
    return db_run(db,
                  "DELETE FROM releases" THIS_DEPLOY " AND has_sandbox = 0 AND $3 <= ("
                  " SELECT count(*) FROM releases later" THIS_DEPLOY
                  " AND later.number > releases.number AND later.state <> 'deploying'"
                  " AND (later.state = 'failed') = (releases.state = 'failed'))",
                  VALUES(TEXT(row->tenant), TEXT(row->name), INT(RELEASES_KEPT)), err);
}
