#include "catalog/figures.h"

int slices_add(struct db *db, struct slice slice, const char *tenant, const int64_t *amounts,
               size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (amounts[i] && db_run(db,
                                 "INSERT INTO figures VALUES ($1, $2, $3, $4, $5)"
                                 " ON CONFLICT (tenant, width_ms, start_ms, figure)"
                                 " DO UPDATE SET amount = figures.amount + excluded.amount",
                                 VALUES(TEXT(tenant), INT(slice.width_ms), INT(slice.start_ms),
                                        INT((int64_t)i), INT(amounts[i])),
                                 err) < 0)
            return error_code(err);
    return 0;
}

struct sums {
    int64_t *amounts;
    size_t count;
};

static int add_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct sums *sums = context;
    uint64_t figure = (uint64_t)db_int(row, 0);
    if (figure < sums->count)
        sums->amounts[figure] += db_int(row, 1);
    return 0;
}

int slices_sum(struct db *db, const char *tenant, struct slice first, int64_t last_ms,
               int64_t *amounts, size_t count, struct error *err)
{
    int r = db_query(db,
                     "SELECT figure, amount FROM figures"
                     " WHERE tenant = $1 AND width_ms = $2 AND start_ms BETWEEN $3 AND $4",
                     VALUES(TEXT(tenant), INT(first.width_ms), INT(first.start_ms), INT(last_ms)),
                     add_row, &(struct sums){ amounts, count }, err);
    return MIN(r, 0);
}

int slices_prune(struct db *db, struct slice first, struct error *err)
{
    int r = db_run(db, "DELETE FROM figures WHERE width_ms = $1 AND start_ms < $2",
                   VALUES(INT(first.width_ms), INT(first.start_ms)), err);
    return MIN(r, 0);
}

static int add_name(const struct db_row *row, void *names, struct error *err)
{
    return json_array_append_new(names, json_string(db_text(row, 0))) < 0 ? error_memory(err) : 0;
}

/* It leaps from each name to the next along the indexes, so the rows between cost nothing.
 * The coalesce() only gives the first name the collation of the rest. */
int tenants_list(struct db *db, const char *always, const char *after, uint32_t limit,
                 json_t *names, struct error *err)
{
    int r = db_query(db,
                     "WITH RECURSIVE known (name, place) AS ("
                     "  SELECT coalesce($1, (SELECT min(tenant) FROM keys)), 0 UNION ALL SELECT ("
                     "  SELECT min(next) FROM ("
                     "    SELECT min(tenant) AS next FROM keys WHERE tenant > known.name"
                     "    UNION ALL SELECT min(tenant) FROM sandboxes WHERE tenant > known.name"
                     "    UNION ALL SELECT min(tenant) FROM figures WHERE tenant > known.name"
                     "    UNION ALL SELECT $3 WHERE $3 > known.name) AS nexts"
                     " ), place + 1 FROM known WHERE name IS NOT NULL AND place < $2)"
                     " SELECT name FROM known WHERE name > $1 ORDER BY place",
                     VALUES(TEXT(after), INT(limit), TEXT(always)), add_name, names, err);
    return MIN(r, 0);
}

static int read_count(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int *)ret = (int)db_int(row, 0);
    return 0;
}

static int count(struct db *db, const char *sql, const char *key, struct error *err)
{
    int found = 0;
    return db_query(db, sql, VALUES(TEXT(key)), read_count, &found, err) < 0 ? error_code(err)
                                                                             : found;
}

int tenant_count_sandboxes(struct db *db, const char *tenant, struct error *err)
{
    return count(db,
                 "SELECT count(*) FROM sandboxes"
                 " WHERE tenant = $1 AND deleted = 0 AND pooled = 0 AND keeper = ''",
                 tenant, err);
}

int sandbox_count_previews(struct db *db, const char *id, struct error *err)
{
    return count(db,
                 "SELECT count(*) FROM (SELECT port FROM previews WHERE sandbox = $1"
                 " UNION SELECT port FROM releases WHERE sandbox = $1 AND state = 'live') AS ports",
                 id, err);
}
