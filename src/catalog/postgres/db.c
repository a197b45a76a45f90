/* Everything is SERIALIZABLE, and is run again when it conflicts, so that callers can think of it
 * as of SQLite's one lock. */
#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "catalog/postgres/pg.h"

#define UPGRADE_WAIT_MS 600000
#define PAUSE_MAX_MS 32

struct postgres {
    struct db db;
    struct pg_pool pool;
    pthread_mutex_t turn; /* see persist() */
};

static const struct db_kind kind;

/* This thread's. */
static _Thread_local struct transaction {
    struct postgres *db;
    struct pg_session *session;
    struct error failure; /* of a statement, if it has a code */
} * current;

struct cells {
    PGresult *result;
    int row;
};

static const char *text_at(const struct db_row *row, int column)
{
    const struct cells *cells = row->cells;
    return PQgetisnull(cells->result, cells->row, column)
               ? NULL
               : PQgetvalue(cells->result, cells->row, column);
}

static int64_t int_at(const struct db_row *row, int column)
{
    const char *text = db_text(row, column);
    return streq(text, "t") ? 1 : strtoll(text, NULL, 10);
}

static int deliver(PGresult *result, db_each *each, void *context, struct error *err)
{
    if (PQresultStatus(result) != PGRES_TUPLES_OK)
        return (int)strtol(PQcmdTuples(result), NULL, 10);
    for (int row = 0; each && row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++)
            pg_text_unescape(PQgetvalue(result, row, column));
        if (each(&(struct db_row){ &kind, &(struct cells){ result, row } }, context, err) < 0)
            return error_code(err);
    }
    return PQntuples(result);
}

/* Sets `ret_conflict` if it failed only for that. */
typedef int attempt(struct postgres *db, struct pg_session *session, void *job, bool *ret_conflict,
                    struct error *err);

static int try_once(struct postgres *db, attempt *run, void *job, int64_t deadline,
                    bool *ret_conflict, struct error *err)
{
    struct pg_session *session = NULL;
    *ret_conflict = false;
    if (pg_pool_take(&db->pool, deadline, &session, err) < 0)
        return error_code(err);
    int r = run(db, session, job, ret_conflict, err);
    pg_pool_give(&db->pool, session);
    db->db.conflicts += *ret_conflict;
    return r;
}

static int64_t deadline_from_now(const struct postgres *db)
{
    return clock_ms() + db->pool.options.wait_ms;
}

static int too_busy(struct error *err)
{
    return error_set(err, ECOMM, "the database is too busy: a change kept conflicting with others");
}

/* Those who have met a conflict queue, so that each node has one at a time trying again. */
static int persist(struct postgres *db, attempt *run, void *job, struct error *err)
{
    const int64_t deadline = deadline_from_now(db);
    bool conflict;
    int r = try_once(db, run, job, deadline, &conflict, err);
    if (!conflict)
        return r;
    const struct timespec until = deadline_timespec(deadline);
    if (pthread_mutex_clocklock(&db->turn, CLOCK_MONOTONIC, &until))
        return too_busy(err);
    for (int pause_ms = 1; conflict && clock_ms() < deadline;
         pause_ms = MIN(2 * pause_ms, PAUSE_MAX_MS)) {
        sleep_ms((int)(clock_us() % pause_ms));
        r = try_once(db, run, job, deadline, &conflict, err);
    }
    pthread_mutex_unlock(&db->turn);
    return conflict ? too_busy(err) : r;
}

struct statement {
    const char *sql;
    const struct db_value *values;
    PGresult **result;
};

static int try_statement(struct postgres *db, struct pg_session *session, void *job,
                         bool *ret_conflict, struct error *err)
{
    const struct statement *s = job;
    int r = pg_session_run(session, s->sql, s->values, deadline_from_now(db), s->result, err);
    *ret_conflict = r == -EAGAIN;
    return r;
}

static int run_within(struct transaction *transaction, const struct statement *s, struct error *err)
{
    struct error failure;
    if (!transaction->failure.code &&
        pg_session_run(transaction->session, s->sql, s->values, deadline_from_now(transaction->db),
                       s->result, &failure) < 0)
        transaction->failure = failure;
    if (!transaction->failure.code)
        return 0;
    *err = transaction->failure;
    return error_code(err);
}

static int query(struct db *any, const char *sql, const struct db_value *values, db_each *each,
                 void *context, struct error *err)
{
    struct postgres *db = (struct postgres *)any;
    cleanup(pg_result_done) PGresult *result = NULL;
    struct statement statement = { sql, values, &result };
    int r = current && current->db == db ? run_within(current, &statement, err)
                                         : persist(db, try_statement, &statement, err);
    return r < 0 ? r : deliver(result, each, context, err);
}

struct work {
    db_work *run;
    void *context;
};

static int try_work(struct postgres *db, struct pg_session *session, void *job, bool *ret_conflict,
                    struct error *err)
{
    const struct work *work = job;
    struct transaction transaction = { db, session }, *outer = current;
    session->must_begin = true;
    current = &transaction;
    int r = work->run(&db->db, work->context, err) < 0 ? error_code(err) : 0;
    current = outer;
    if (r == 0 && (!session->must_begin || transaction.failure.code))
        r = run_within(&transaction, &(struct statement){ "COMMIT" }, err);
    session->must_begin = false;
    struct error ignored; /* the pool closes a session that is still in a transaction */
    if (!session->lost && PQtransactionStatus(session->connection) != PQTRANS_IDLE &&
        pg_session_script(session, "ROLLBACK", deadline_from_now(db), &ignored) < 0)
        session->lost = true;
    *ret_conflict = transaction.failure.code == EAGAIN;
    return r;
}

static int transact(struct db *any, db_work *work, void *context, struct error *err)
{
    struct postgres *db = (struct postgres *)any;
    if (current && current->db == db)
        return error_set(err, EIO, "the catalog: cannot start a transaction within a transaction");
    return persist(db, try_work, &(struct work){ work, context }, err);
}

static void close_pool(struct db *any)
{
    cleanup(mem_done) struct postgres *db = (struct postgres *)any;
    pg_pool_close_idle(&db->pool);
    free(db->pool.options.url);
}

static const struct db_kind kind = {
    .query = query,
    .transact = transact,
    .text_at = text_at,
    .int_at = int_at,
    .close = close_pool,
};

bool db_is_postgres(const struct db *db)
{
    return db->kind == &kind;
}

static struct db *make(const char *url, int wait_ms, int size, bool read_committed)
{
    cleanup(mem_done) struct postgres *db = calloc(1, sizeof(*db));
    if (!db)
        return NULL;
    db->db.kind = &kind;
    db->pool.options = (struct pg_options){ strdup(url), wait_ms, read_committed };
    db->pool.size = size;
    pthread_mutex_init(&db->pool.lock, NULL);
    pthread_cond_init(&db->pool.changed, NULL);
    pthread_mutex_init(&db->turn, NULL);
    return db->pool.options.url ? &take_ptr(&db)->db : NULL;
}

/* What libpq says of a bad URL quotes it. A password with a bare @ or / would be taken in part for
 * the host or the database, and be quoted later. */
static int check_url(const char *url, struct error *err)
{
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    const char *rest = strstr(url, "://"), *at = strrchr(url, '@');
    bool valid = parsed && rest && (!at || at == strpbrk(rest + strlen("://"), "@/"));
    PQconninfoFree(parsed);
    return valid
               ? 0
               : error_set(err, EINVAL,
                           "the catalog's URL must be like postgres://USER:PASSWORD@HOST/DATABASE,"
                           " with only libpq's parameters, and %%40 and %%2F for any other @ or /");
}

int db_connect(const char *url, int wait_ms, struct db **ret, struct error *err)
{
    if (check_url(url, err) < 0)
        return error_code(err);
    cleanup(db_close) struct db *db = make(url, wait_ms, DB_CONNECTIONS, false);
    if (!db)
        return error_memory(err);
    const struct pg_pool *pool = &((struct postgres *)db)->pool;
    cleanup(pg_session_close) struct pg_session *session = NULL;
    const struct pg_identity nobody = { .fence = DB_UNFENCED };
    if (pg_session_open(&pool->options, &nobody, &session, err) < 0 ||
        pg_schema_upgrade(session, clock_ms() + UPGRADE_WAIT_MS, err) < 0)
        return error_code(err);
    *ret = take_ptr(&db);
    return 0;
}

int db_reserve(struct db *db, int wait_ms, struct db **ret, struct error *err)
{
    struct pg_pool *pool = &((struct postgres *)db)->pool;
    struct db *reserved = make(pool->options.url, wait_ms, 1, true);
    if (!reserved)
        return error_memory(err);
    HOLD(&pool->lock);
    ((struct postgres *)reserved)->pool.identity = pool->identity;
    *ret = reserved;
    return 0;
}

void db_set_node(struct db *db, const char *node, int64_t fence)
{
    struct pg_pool *pool = &((struct postgres *)db)->pool;
    HOLD(&pool->lock);
    text_copy(pool->identity.node, sizeof(pool->identity.node), node);
    pool->identity.fence = fence;
}
