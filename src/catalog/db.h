/* The catalog's database. Safe from any thread. Statements are constant strings with $1, $2... for
 * their values, so users' text is never part of one.
 *
 * On either kind of database, statements and transactions take effect as if one at a time, and SQL
 * has this_node(), which is also the default of every column `node`, and adrift(node), which is
 * true if that node has no lease. See cluster/cluster.h.
 *
 * One text serves both kinds. So a condition is never a bare number (`deleted = 0`), an upsert
 * names its conflict and qualifies the old row's columns, a subquery in FROM has a name, and an INT
 * is compared only with numbers. PostgreSQL is given the few of SQLite's functions that are in
 * postgres/functions.sql, and is spared its hints: INDEXED BY, and the CROSS of a JOIN, which
 * therefore needs ON or USING.
 *
 * On PostgreSQL any call may fail with -ECOMM: the database is out of reach or too slow, or this
 * node's fence is gone. A change may then have been made all the same, but never in part, and never
 * after a statement that is begun later. */
#pragma once
#include "base/json.h"

struct db;
struct db_row;

struct db_value {
    enum {
        DB_END,
        DB_TEXT,
        DB_INT
    } type;
    const char *text; /* NULL is SQL's NULL */
    int64_t number;
};

/* clang-format off */
#define TEXT(value) { DB_TEXT, .text = (value) }
#define INT(value) { DB_INT, .number = (value) }
#define VALUES(...) ((const struct db_value[]){ __VA_ARGS__, { DB_END } })
/* clang-format on */

/* A part of a statement that SQLite takes for a comment. */
#define ON_POSTGRES(sql) " /*{" sql "}*/ "

/* Opens or makes the file, which may be relative to a working directory that has no path the caller
 * could follow, and brings its tables up to date. Without `durable`, nothing is ever synced. */
must_check int db_open(const char *path, bool durable, struct db **ret, struct error *err);

/* Connects to PostgreSQL, and makes its tables or brings them up to date. No error shows the URL's
 * password. No call waits much longer than `wait_ms`, nor may a transaction stand idle for half of
 * that. Until db_set_node(), only the tables of postgres/nodes.sql can be changed. */
#define DB_WAIT_MS 10000
#define DB_CONNECTIONS 12
must_check int db_connect(const char *url, int wait_ms, struct db **ret, struct error *err);

/* The same database as the PostgreSQL `db`, by one connection that nothing else can use up, for
 * renewing a lease. It is READ COMMITTED, so that it conflicts with nobody: a statement is atomic
 * only in what it asks of the rows that it changes. It starts with the node that `db` has now. */
must_check int db_reserve(struct db *db, int wait_ms, struct db **ret, struct error *err);

/* From now on this_node() is `node`, and changes are refused unless `leases` has `fence`. */
#define DB_UNFENCED (-1) /* for a tool that has the database to itself */
void db_set_node(struct db *db, const char *node, int64_t fence);

bool db_is_postgres(const struct db *db);
void db_close(struct db **pointer);

struct db_counts {
    uint64_t statements;
    uint64_t conflicts; /* each made a statement or a transaction run again */
};

struct db_counts db_counts(const struct db *db);

/* The bytes that SQLite has allocated in this process: its cache of pages, and statements. */
uint64_t db_memory(void);

/* Copies SQLite page by page, as this connection sees it, to a new file. Others wait meanwhile. */
must_check int db_copy(struct db *db, const char *path, struct error *err);

/* Called with the database locked, so it must not use it. */
typedef int db_each(const struct db_row *row, void *context, struct error *err);

/* Returns how many rows it gave or, if it gives none by nature, changed. -EEXIST if a unique value
 * is taken, and -EBUSY if a trigger raises object_in_use. `sql` must live for ever, and always come
 * with the same types of value. `values` and `each` may be NULL. */
must_check int db_query(struct db *db, const char *sql, const struct db_value *values,
                        db_each *each, void *context, struct error *err);

static inline must_check int db_run(struct db *db, const char *sql, const struct db_value *values,
                                    struct error *err)
{
    return db_query(db, sql, values, NULL, NULL, err);
}

/* Between the parts of a long job. The lock is not fair: without a pause, whoever has just let go
 * of it takes it again before anybody who waits has woken. */
void db_give_way(void);

typedef int db_work(struct db *db, void *context, struct error *err);

/* All that `work` does to the database happens, or if it fails, none. It may be run again after a
 * conflict, so it must have no other effect that a second run would not replace. Once a statement
 * has failed, even with -EEXIST, it must fail too. Transactions do not nest. */
must_check int db_transact(struct db *db, db_work *work, void *context, struct error *err);

const char *db_text(const struct db_row *row, int column); /* "" for NULL */
int64_t db_int(const struct db_row *row, int column);
bool db_is_null(const struct db_row *row, int column);

/* A column as JSON; and a value, where NULL is null, as the text for one. `ret` starts zeroed. */
must_check int db_json(const struct db_row *row, int column, json_t **ret, struct error *err);
must_check int db_json_text(struct buf *ret, const json_t *value, struct error *err);

/* Each reads the first column: into an int64_t; into a `json_t *`; onto a JSON array; and onto a
 * struct buf, ID_SIZE bytes for each. */
db_each db_read_int, db_read_json, db_add_text, db_add_id;
int64_t db_room_for_ids(const struct buf *ids);

/* A change survives a crash of the server at once, and a power cut after this. Queries go on
 * while it waits for the disk. Costs nothing if nothing has changed. */
must_check int db_sync(struct db *db, struct error *err);
