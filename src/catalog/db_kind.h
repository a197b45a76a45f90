/* What db.c needs of a kind of database. Each function is as its namesake in db.h. */
#pragma once
#include "catalog/db.h"

#include <stdatomic.h>

#define STATEMENTS_MAX 1024 /* different ones */

struct db_kind {
    int (*query)(struct db *db, const char *sql, const struct db_value *values, db_each *each,
                 void *context, struct error *err);
    int (*transact)(struct db *db, db_work *work, void *context, struct error *err);
    const char *(*text_at)(const struct db_row *row, int column); /* NULL for NULL */
    int64_t (*int_at)(const struct db_row *row, int column);
    int (*sync)(struct db *db, struct error *err);                   /* optional */
    int (*copy)(struct db *db, const char *path, struct error *err); /* optional */
    void (*close)(struct db *db);
};

/* The first member of a kind's own struct. */
struct db {
    const struct db_kind *kind;
    atomic_uint_fast64_t statements, conflicts;
};

struct db_row {
    const struct db_kind *kind;
    void *cells;
};
