#include "catalog/db_kind.h"

#include <time.h>

#define GIVE_WAY_NS 50000

void db_close(struct db **pointer)
{
    struct db *db = take_ptr(pointer);
    if (db)
        db->kind->close(db);
}

struct db_counts db_counts(const struct db *db)
{
    return (struct db_counts){ db->statements, db->conflicts };
}

int db_copy(struct db *db, const char *path, struct error *err)
{
    return db->kind->copy ? db->kind->copy(db, path, err)
                          : error_set(err, ENOTSUP, "the catalog is not a file: use pg_dump");
}

int db_query(struct db *db, const char *sql, const struct db_value *values, db_each *each,
             void *context, struct error *err)
{
    atomic_fetch_add_explicit(&db->statements, 1, memory_order_relaxed);
    return db->kind->query(db, sql, values, each, context, err);
}

void db_give_way(void)
{
    nanosleep(&(struct timespec){ .tv_nsec = GIVE_WAY_NS }, NULL);
}

int db_transact(struct db *db, db_work *work, void *context, struct error *err)
{
    return db->kind->transact(db, work, context, err);
}

const char *db_text(const struct db_row *row, int column)
{
    return row->kind->text_at(row, column) ?: "";
}

int64_t db_int(const struct db_row *row, int column)
{
    return row->kind->int_at(row, column);
}

bool db_is_null(const struct db_row *row, int column)
{
    return !row->kind->text_at(row, column);
}

int db_sync(struct db *db, struct error *err)
{
    return db->kind->sync ? db->kind->sync(db, err) : 0;
}
