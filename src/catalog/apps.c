#include "catalog/apps.h"

#include "base/text.h"

#define COLUMNS                                                                                    \
    "sandbox, name, port, state, created_ms, run_ms, healthy_ms, retry_ms, tries, starts, "        \
    "crashes, restarts, spec, failure"
#define THIS_APP " WHERE sandbox = $1 AND name = $2"

void app_row_done(struct app_row *row)
{
    json_done(&row->spec);
    json_done(&row->failure);
}

static int read_row(const struct db_row *row, void *context, struct error *err)
{
    struct app_row *ret = context;
    int column = 0;
    app_row_done(ret);
    text_copy(ret->sandbox, sizeof(ret->sandbox), db_text(row, column++));
    text_copy(ret->name, sizeof(ret->name), db_text(row, column++));
    ret->port = (uint16_t)db_int(row, column++);
    ret->state = (enum app_state)db_int(row, column++);
    ret->created_ms = db_int(row, column++);
    ret->run_ms = db_int(row, column++);
    ret->healthy_ms = db_int(row, column++);
    ret->retry_ms = db_int(row, column++);
    ret->tries = db_int(row, column++);
    ret->starts = db_int(row, column++);
    ret->crashes = db_int(row, column++);
    ret->restarts = db_int(row, column++);
    return db_json(row, column, &ret->spec, err) < 0 ? error_code(err)
                                                     : db_json(row, column + 1, &ret->failure, err);
}

int apps_add(struct db *db, const struct app_row *row, struct error *err)
{
    cleanup(buf_done) struct buf spec = { 0 };
    if (db_json_text(&spec, row->spec, err) < 0)
        return error_code(err);
    int rows = db_run(db,
                      "INSERT INTO apps (sandbox, name, port, created_ms, spec)"
                      " SELECT id, $2, $3, $4, $5 FROM sandboxes"
                      " WHERE id = $1 AND (SELECT count(*) FROM apps WHERE sandbox = $1) < $6",
                      VALUES(TEXT(row->sandbox), TEXT(row->name), INT(row->port),
                             INT(row->created_ms), TEXT(spec.data), INT(APPS_MAX)),
                      err);
    if (rows == -EEXIST)
        return error_set(err, EEXIST, "the sandbox has an app named %s, or one on port %u",
                         row->name, row->port);
    if (rows == 0)
        return error_set(err, EMLINK, "the sandbox has its limit of %d apps", APPS_MAX);
    return MIN(rows, 0);
}

int apps_get(struct db *db, const char *sandbox, const char *name, uint16_t port,
             struct app_row *ret, struct error *err)
{
    int rows = db_query(db,
                        name ? "SELECT " COLUMNS " FROM apps" THIS_APP
                             : "SELECT " COLUMNS " FROM apps WHERE sandbox = $1 AND port = $3",
                        VALUES(TEXT(sandbox), TEXT(name), INT(port)), read_row, ret, err);
    return rows == 0 ? error_set(err, ESRCH, "the sandbox has no such app") : MIN(rows, 0);
}

struct visit {
    app_visitor *visit;
    void *context;
};

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct visit *visit = context;
    cleanup(app_row_done) struct app_row app = { 0 };
    return read_row(row, &app, err) < 0 ? error_code(err) : visit->visit(&app, visit->context, err);
}

int apps_list(struct db *db, const char *sandbox, app_visitor *visit, void *context,
              struct error *err)
{
    return db_query(db, "SELECT " COLUMNS " FROM apps WHERE sandbox = $1 ORDER BY name",
                    VALUES(TEXT(sandbox)), visit_row, &(struct visit){ visit, context }, err);
}

int apps_update(struct db *db, const struct app_row *row, struct error *err)
{
    cleanup(buf_done) struct buf failure = { 0 };
    if (db_json_text(&failure, row->failure, err) < 0)
        return error_code(err);
    return db_run(db,
                  "UPDATE apps SET state = $3, run_ms = $4, healthy_ms = $5, retry_ms = $6,"
                  " tries = $7, starts = $8, crashes = $9, restarts = $10, failure = $11" THIS_APP,
                  VALUES(TEXT(row->sandbox), TEXT(row->name), INT(row->state), INT(row->run_ms),
                         INT(row->healthy_ms), INT(row->retry_ms), INT(row->tries),
                         INT(row->starts), INT(row->crashes), INT(row->restarts),
                         TEXT(failure.data)),
                  err);
}

int apps_remove(struct db *db, const struct app_row *row, struct error *err)
{
    return db_run(db, "DELETE FROM apps" THIS_APP, VALUES(TEXT(row->sandbox), TEXT(row->name)),
                  err);
}

int revivals_add(struct db *db, const char *sandbox, struct error *err)
{
    return db_run(db,
                  "INSERT INTO revivals SELECT sandbox FROM apps WHERE sandbox = $1 LIMIT 1"
                  " ON CONFLICT DO NOTHING",
                  VALUES(TEXT(sandbox)), err);
}

int revivals_remove(struct db *db, const char *sandbox, struct error *err)
{
    return db_run(db, "DELETE FROM revivals WHERE sandbox = $1", VALUES(TEXT(sandbox)), err);
}

int revivals_due(struct db *db, bool adrift, struct buf *ids, struct error *err)
{
    return db_query(
        db,
        "SELECT id FROM revivals JOIN sandboxes ON id = revivals.sandbox"
        " WHERE CASE WHEN $3 = 1 THEN adrift(node) ELSE node = this_node() END"
        " AND deleted = 0 AND ephemeral = 0 AND pause = 0"
        " AND EXISTS (SELECT 1 FROM apps WHERE apps.sandbox = id AND state <= $2) LIMIT $1",
        VALUES(INT(db_room_for_ids(ids)), INT(APP_RUNNING), INT(adrift)), db_add_id, ids, err);
}

void app_log_done(struct app_log *log)
{
    buf_done(&log->text);
    json_done(&log->errors);
}

static int read_log(const struct db_row *row, void *context, struct error *err)
{
    struct app_log *ret = context;
    int column = 0;
    buf_adds(&ret->text, db_text(row, column++));
    ret->end = db_int(row, column++);
    ret->unscanned = db_int(row, column++);
    ret->run_ms = db_int(row, column++);
    ret->read[0] = db_int(row, column++);
    ret->read[1] = db_int(row, column++);
    return buf_check(&ret->text, err) < 0 ? error_code(err)
                                          : db_json(row, column, &ret->errors, err);
}

int apps_get_log(struct db *db, const struct app_row *row, struct app_log *ret, struct error *err)
{
    ret->text.limit = APP_LOG_MAX;
    int rows = db_query(db,
                        "SELECT output, written, unscanned, run_ms, stdout_read, stderr_read,"
                        " errors FROM app_logs" THIS_APP,
                        VALUES(TEXT(row->sandbox), TEXT(row->name)), read_log, ret, err);
    return rows == 0 ? error_set(err, ESRCH, "the sandbox has no such app") : MIN(rows, 0);
}

int apps_put_log(struct db *db, const struct app_row *row, const struct app_log *log,
                 struct error *err)
{
    cleanup(buf_done) struct buf errors = { 0 };
    if (db_json_text(&errors, log->errors, err) < 0)
        return error_code(err);
    return db_run(db,
                  "UPDATE app_logs SET output = $3, written = $4, unscanned = $5, run_ms = $6,"
                  " stdout_read = $7, stderr_read = $8, errors = $9" THIS_APP,
                  VALUES(TEXT(row->sandbox), TEXT(row->name), TEXT(buf_str(&log->text)),
                         INT(log->end), INT(log->unscanned), INT(log->run_ms), INT(log->read[0]),
                         INT(log->read[1]), TEXT(errors.data)),
                  err);
}
