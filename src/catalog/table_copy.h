/* Copies tables from SQLite to PostgreSQL, knowing nothing of them but that both have the same. */
#pragma once
#include "catalog/db.h"

/* An array of the names of SQLite's. */
must_check int tables_list(struct db *db, json_t **ret, struct error *err);

struct table_copy {
    struct db *from, *to;
    json_t
        *statements; /* an array, which keeps those that are made here for as long as both live */
};

/* Within a transaction of `to`. Replaces its rows, setting off no trigger, reads them back, and
 * adds their number to `rows`. -EUCLEAN if they are not the same. */
must_check int table_copy(const struct table_copy *copy, const char *table, int64_t *rows,
                          struct error *err);
