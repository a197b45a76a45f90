#include "catalog/labs.h"

#include "base/clock.h"
#include "base/text.h"

#define DOCUMENT_MAX (64 * MIB)

#define LAB_COLUMNS                                                                                \
    "id, name, code, code_key, code_is_random, model, runs, seats, opens_ms, closes_ms, paused,"   \
    " created_ms"
#define SELECT_LABS                                                                                \
    "SELECT " LAB_COLUMNS ", (SELECT count(*) FROM lab_participants WHERE lab = labs.id)"          \
    " FROM labs"
#define SELECT_PARTICIPANTS                                                                        \
    "SELECT id, lab, number, name, app, extra_runs, used_runs, pass_expires_ms, entered_ms"        \
    " FROM lab_participants"

static int found(int rows, const char *what, struct error *err)
{
    return rows == 0 ? error_set(err, ENOENT, "there is no such %s", what) : MIN(rows, 0);
}

static int write_document(struct buf *ret, const json_t *value, struct error *err)
{
    *ret = (struct buf){ .limit = DOCUMENT_MAX };
    json_write(ret, value, 0);
    return buf_check(ret, err);
}

static int read_lab(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct lab_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->name, sizeof(ret->name), db_text(row, 1));
    text_copy(ret->code, sizeof(ret->code), db_text(row, 2));
    text_copy(ret->code_key, sizeof(ret->code_key), db_text(row, 3));
    ret->code_is_random = db_int(row, 4);
    text_copy(ret->model, sizeof(ret->model), db_text(row, 5));
    ret->runs = db_int(row, 6);
    ret->seats = db_int(row, 7);
    ret->opens_ms = db_int(row, 8);
    ret->closes_ms = db_int(row, 9);
    ret->paused = db_int(row, 10);
    ret->created_ms = db_int(row, 11);
    ret->participants = db_int(row, 12);
    return 0;
}

int labs_put(struct db *db, const struct lab_row *row, struct error *err)
{
    int rows = db_run(
        db,
        "INSERT INTO labs (" LAB_COLUMNS ") SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,"
        " $12 WHERE (SELECT count(*) FROM labs WHERE id <> $1) < $13"
        " ON CONFLICT (id) DO UPDATE SET name = $2, code = $3, code_key = $4, code_is_random = $5,"
        " model = $6, runs = $7, seats = $8, opens_ms = $9, closes_ms = $10, paused = $11",
        VALUES(TEXT(row->id), TEXT(row->name), TEXT(row->code), TEXT(row->code_key),
               INT(row->code_is_random), TEXT(row->model), INT(row->runs), INT(row->seats),
               INT(row->opens_ms), INT(row->closes_ms), INT(row->paused), INT(row->created_ms),
               INT(LABS_MAX)),
        err);
    if (rows == -EEXIST)
        return error_set(err, EEXIST, "another event has that code");
    if (rows == 0)
        return error_set(err, EMLINK, "the server has its limit of %d events: delete one",
                         LABS_MAX);
    return MIN(rows, 0);
}

int labs_get(struct db *db, const char *id, struct lab_row *ret, struct error *err)
{
    return found(db_query(db, SELECT_LABS " WHERE id = $1", VALUES(TEXT(id)), read_lab, ret, err),
                 "event", err);
}

int labs_find(struct db *db, const char *code_key, struct lab_row *ret, struct error *err)
{
    return found(db_query(db, SELECT_LABS " WHERE code_key = $1", VALUES(TEXT(code_key)), read_lab,
                          ret, err),
                 "event", err);
}

int labs_remove(struct db *db, const char *id, struct error *err)
{
    return found(db_run(db, "DELETE FROM labs WHERE id = $1", VALUES(TEXT(id)), err), "event", err);
}

static int add_lab(const struct db_row *row, void *rows, struct error *err)
{
    struct lab_row lab = { 0 };
    read_lab(row, &lab, err);
    buf_add(rows, &lab, sizeof(lab));
    return buf_check(rows, err);
}

int labs_list(struct db *db, struct buf *rows, struct error *err)
{
    return db_query(db, SELECT_LABS " ORDER BY created_ms DESC, id", NULL, add_lab, rows, err);
}

/* ---- Apps. */

int lab_apps_add(struct db *db, const char *lab, const char *id, const json_t *about,
                 const json_t *files, struct error *err)
{
    cleanup(buf_done) struct buf about_text = { 0 }, files_text = { 0 };
    if (write_document(&about_text, about, err) < 0 || write_document(&files_text, files, err) < 0)
        return error_code(err);
    int rows =
        db_run(db,
               "INSERT INTO lab_apps (lab, id, place, about, files)"
               " SELECT $1, $2, count(*), $3, $4 FROM lab_apps WHERE lab = $1",
               VALUES(TEXT(lab), TEXT(id), TEXT(about_text.data), TEXT(files_text.data)), err);
    return rows == -EEXIST ? error_set(err, EINVAL, "two apps are called %s", id) : MIN(rows, 0);
}

static int add_document(const struct db_row *row, void *list, struct error *err)
{
    json_t *item = NULL;
    if (db_read_json(row, &item, err) < 0)
        return error_code(err);
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

int lab_apps_list(struct db *db, const char *lab, json_t **ret_abouts, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    if (found(db_query(db, "SELECT about FROM lab_apps WHERE lab = $1 ORDER BY place",
                       VALUES(TEXT(lab)), add_document, list, err),
              "event", err) < 0)
        return error_code(err);
    *ret_abouts = take_ptr(&list);
    return 0;
}

int lab_apps_files(struct db *db, const char *lab, const char *id, json_t **ret, struct error *err)
{
    return found(db_query(db, "SELECT files FROM lab_apps WHERE lab = $1 AND id = $2",
                          VALUES(TEXT(lab), TEXT(id)), db_read_json, ret, err),
                 "app", err);
}

/* ---- Participants. */

static int read_participant(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct participant_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->lab, sizeof(ret->lab), db_text(row, 1));
    ret->number = db_int(row, 2);
    text_copy(ret->name, sizeof(ret->name), db_text(row, 3));
    text_copy(ret->app, sizeof(ret->app), db_text(row, 4));
    ret->extra_runs = db_int(row, 5);
    ret->used_runs = db_int(row, 6);
    ret->pass_expires_ms = db_int(row, 7);
    ret->entered_ms = db_int(row, 8);
    return 0;
}

int participants_add(struct db *db, const struct participant_row *row, struct error *err)
{
    int rows =
        db_run(db,
               "INSERT INTO lab_participants (id, lab, number, name, entered_ms)"
               " SELECT $1, $2, taken + 1, $3, $4 FROM labs,"
               " (SELECT count(*) AS taken FROM lab_participants WHERE lab = $2) AS seated"
               " WHERE labs.id = $2 AND taken < seats",
               VALUES(TEXT(row->id), TEXT(row->lab), TEXT(row->name), INT(row->entered_ms)), err);
    return rows == 0 ? error_set(err, EUSERS, "the event is full; its host can add seats")
                     : MIN(rows, 0);
}

int participants_get(struct db *db, const char *id, struct participant_row *ret, struct error *err)
{
    return found(db_query(db, SELECT_PARTICIPANTS " WHERE id = $1", VALUES(TEXT(id)),
                          read_participant, ret, err),
                 "participant", err);
}

static int add_participant(const struct db_row *row, void *rows, struct error *err)
{
    struct participant_row participant = { 0 };
    read_participant(row, &participant, err);
    buf_add(rows, &participant, sizeof(participant));
    return buf_check(rows, err);
}

int participants_list(struct db *db, const char *lab, struct buf *rows, struct error *err)
{
    return db_query(db, SELECT_PARTICIPANTS " WHERE lab = $1 ORDER BY number", VALUES(TEXT(lab)),
                    add_participant, rows, err);
}

int participants_change(struct db *db, const char *id, const char *name, const char *app,
                        const json_t *guide, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 };
    if (guide && write_document(&text, guide, err) < 0)
        return error_code(err);
    return found(db_run(db,
                        "UPDATE lab_participants SET name = coalesce($2, name),"
                        " app = coalesce($3, app), guide = coalesce($4, guide) WHERE id = $1",
                        VALUES(TEXT(id), TEXT(name), TEXT(app), TEXT(text.data)), err),
                 "participant", err);
}

int participants_guide(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return found(db_query(db, "SELECT guide FROM lab_participants WHERE id = $1", VALUES(TEXT(id)),
                          db_read_json, ret, err),
                 "participant", err);
}

int participants_spend(struct db *db, const char *id, int runs, struct error *err)
{
    return db_run(db,
                  "UPDATE lab_participants SET used_runs = used_runs + $2 WHERE id = $1 AND ($2 < 0"
                  " OR used_runs + $2 <= extra_runs + (SELECT runs FROM labs WHERE labs.id = lab))",
                  VALUES(TEXT(id), INT(runs)), err);
}

int participants_top_up(struct db *db, const char *lab, int64_t number, int64_t runs,
                        struct error *err)
{
    return db_run(db,
                  "UPDATE lab_participants SET extra_runs = extra_runs + $3"
                  " WHERE lab = $1 AND $2 IN (0, number)",
                  VALUES(TEXT(lab), INT(number), INT(runs)), err);
}

int passes_set(struct db *db, const char *participant, const char *digest, int64_t expires_ms,
               struct error *err)
{
    return found(db_run(db,
                        "UPDATE lab_participants SET pass = $2, pass_expires_ms = $3 WHERE id = $1",
                        VALUES(TEXT(participant), TEXT(digest), INT(expires_ms)), err),
                 "participant", err);
}

int passes_find(struct db *db, const char *digest, struct participant_row *ret, struct error *err)
{
    return found(db_query(db, SELECT_PARTICIPANTS " WHERE pass = $1 AND pass_expires_ms > $2",
                          VALUES(TEXT(digest), INT(clock_wall_ms())), read_participant, ret, err),
                 "pass", err);
}

int cookies_add(struct db *db, const char *participant, const char *digest, int64_t expires_ms,
                struct error *err)
{
    if (db_run(db,
               "DELETE FROM lab_cookies WHERE participant = $1 AND digest NOT IN (SELECT digest"
               " FROM lab_cookies WHERE participant = $1 ORDER BY expires_ms DESC LIMIT $2)",
               VALUES(TEXT(participant), INT(LAB_BROWSERS_MAX - 1)), err) < 0)
        return error_code(err);
    return found(db_run(db,
                        "INSERT INTO lab_cookies (digest, participant, expires_ms)"
                        " SELECT $1, id, $3 FROM lab_participants WHERE id = $2",
                        VALUES(TEXT(digest), TEXT(participant), INT(expires_ms)), err),
                 "participant", err);
}

struct cookie {
    char *participant;
    int64_t *expires_ms;
};

static int read_cookie(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    const struct cookie *ret = context;
    text_copy(ret->participant, ID_SIZE, db_text(row, 0));
    *ret->expires_ms = db_int(row, 1);
    return 0;
}

int cookies_find(struct db *db, const char *digest, char ret_participant[static ID_SIZE],
                 int64_t *ret_expires_ms, struct error *err)
{
    return found(db_query(db,
                          "SELECT participant, expires_ms FROM lab_cookies"
                          " WHERE digest = $1 AND expires_ms > $2",
                          VALUES(TEXT(digest), INT(clock_wall_ms())), read_cookie,
                          &(struct cookie){ ret_participant, ret_expires_ms }, err),
                 "cookie", err);
}

int cookies_remove(struct db *db, const char *digest, struct error *err)
{
    return db_run(db, "DELETE FROM lab_cookies WHERE digest = $1", VALUES(TEXT(digest)), err);
}

/* ---- Work. */

int lab_work_get(struct db *db, const char *participant, const char *app, enum lab_work kind,
                 json_t **ret, struct error *err)
{
    int rows =
        db_query(db, "SELECT value FROM lab_work WHERE participant = $1 AND app = $2 AND kind = $3",
                 VALUES(TEXT(participant), TEXT(app), INT(kind)), db_read_json, ret, err);
    if (rows == 0)
        *ret = json_null();
    return MIN(rows, 0);
}

int lab_work_set(struct db *db, const char *participant, const char *app, enum lab_work kind,
                 const json_t *value, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 };
    if (write_document(&text, value, err) < 0)
        return error_code(err);
    return found(db_run(db,
                        "INSERT INTO lab_work (participant, app, kind, value)"
                        " SELECT id, $2, $3, $4 FROM lab_participants WHERE id = $1"
                        " ON CONFLICT (participant, app, kind) DO UPDATE SET value = $4",
                        VALUES(TEXT(participant), TEXT(app), INT(kind), TEXT(text.data)), err),
                 "participant", err);
}
