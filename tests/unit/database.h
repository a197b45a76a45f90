/* Gives each test an empty catalog: on SQLite, or at BOTHY_TEST_DATABASE, which
 * tests/e2e/test_postgres.py sets. */
#pragma once
#include "base/fs.h"
#include "base/text.h"
#include "catalog/db.h"
#include "unit.h"

#define ON_DATABASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static char dir[32];
static struct db *db;
static struct error err;

static int set_up(maybe_unused void **state)
{
    char path[64];
    text_copy(dir, sizeof(dir), "/tmp/bothy-catalog-XXXXXX");
    assert_non_null(mkdtemp(dir));
    text_format(path, sizeof(path), "%s/db", dir);
    const char *url = getenv("BOTHY_TEST_DATABASE");
    if (!url)
        return db_open(path, false, &db, &err);
    if (db_connect(url, DB_WAIT_MS, &db, &err) < 0)
        fail_msg("%s", err.message);
    db_set_node(db, "", DB_UNFENCED);
    return db_run(db,
                  "DO 'BEGIN DELETE FROM audit; DELETE FROM keys; DELETE FROM traffic;"
                  " DELETE FROM sandbox_labels; DELETE FROM sandboxes;"
                  " ALTER TABLE audit ALTER serial RESTART; END'",
                  NULL, &err);
}

static int tear_down(maybe_unused void **state)
{
    db_close(&db);
    return tree_remove(AT_FDCWD, dir, &err);
}
