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

static int read_pair(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    for (int column = 0; column < 2; column++)
        ((int64_t *)ret)[column] = db_int(row, column);
    return 0;
}

int watch_claim(struct db *db, int64_t *span_ms, struct error *err)
{
    int64_t ends[2] = { 0 };
    if (db_query(db,
                 "UPDATE watch SET until_ms ="
                 "  greatest(watch.until_ms, (extract(epoch FROM now()) * 1000)::bigint)"
                 " FROM watch AS earlier RETURNING earlier.until_ms, watch.until_ms",
                 NULL, read_pair, ends, err) < 0)
        return error_code(err);
    *span_ms = MIN(*span_ms, ends[1] - ends[0]);
    return 0;
}

#define HEADS(whose)                                                                               \
    "WITH heads AS (SELECT id FROM sandboxes WHERE awake = 1 AND pooled = 0 AND " whose            \
    "  AND node IN (SELECT node FROM leases))"                                                     \
    " SELECT (SELECT count(*) FROM heads), (SELECT count(*) FROM ("                                \
    "  SELECT sandbox, port FROM previews JOIN heads ON heads.id = sandbox UNION"                  \
    "  SELECT sandbox, port FROM releases JOIN heads ON heads.id = sandbox WHERE state = 'live'"   \
    " ) AS ports)"

int heads_count(struct db *db, const char *tenant, uint32_t *ret_awake, uint32_t *ret_previews,
                struct error *err)
{
    int64_t counts[2] = { 0 };
    if (db_query(db, *tenant ? HEADS("tenant = $1") : HEADS("$1 = ''"), VALUES(TEXT(tenant)),
                 read_pair, counts, err) < 0)
        return error_code(err);
    *ret_awake = (uint32_t)counts[0];
    *ret_previews = (uint32_t)counts[1];
    return 0;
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
                     VALUES(TEXT(after), INT(limit), TEXT(always)), db_add_text, names, err);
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
