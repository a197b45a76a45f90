#include "catalog/e2b.h"

#include "base/text.h"

#define STRETCH_ROWS 256 /* tried under the lock at one time */

int e2b_rows_add(struct db *db, const struct e2b_row *row, struct error *err)
{
    return db_run(db,
                  "INSERT INTO e2b_sandboxes (id, token, traffic_token, template, public, mask)"
                  " SELECT id, $2, $3, $4, $5, $6 FROM sandboxes WHERE id = $1"
                  " ON CONFLICT (id) DO NOTHING",
                  VALUES(TEXT(row->id), TEXT(row->token), TEXT(row->traffic_token),
                         TEXT(row->template), INT(row->is_public), TEXT(row->mask)),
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

int e2b_rows_get(struct db *db, const char *id, struct e2b_row *ret, struct error *err)
{
    int rows = db_query(db,
                        "SELECT public, id, tenant, token, traffic_token, template, mask"
                        " FROM e2b_sandboxes JOIN sandboxes USING (id)"
                        " WHERE id = $1 AND deleted = 0",
                        VALUES(TEXT(id)), read_row, ret, err);
    return rows == 0 ? error_set(err, ENOENT, "there is no such sandbox") : MIN(rows, 0);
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
