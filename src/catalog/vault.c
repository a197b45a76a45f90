#include "catalog/vault.h"

static struct db *shared;

void vault_open(struct db *db)
{
    shared = db;
}

bool vault_is_open(void)
{
    return shared;
}

struct reading {
    struct buf *text;
    int64_t edition;
};

static int read_secret(const struct db_row *row, void *context, struct error *err)
{
    struct reading *reading = context;
    reading->edition = db_int(row, 0);
    buf_adds(reading->text, db_text(row, 1));
    return buf_check(reading->text, err);
}

int vault_get(const char *path, struct buf *text, int64_t *ret_edition, struct error *err)
{
    struct reading reading = { text };
    int rows = db_query(shared, "SELECT edition, content FROM vault WHERE path = $1",
                        VALUES(TEXT(path)), read_secret, &reading, err);
    if (rows > 0 && ret_edition)
        *ret_edition = reading.edition;
    return rows;
}

int vault_put(const char *path, int64_t edition, const char *text, struct error *err)
{
    int r = db_run(shared,
                   "INSERT INTO vault VALUES ($1, $2, $3) ON CONFLICT (path)"
                   " DO UPDATE SET edition = $2, content = $3 WHERE vault.edition < $2",
                   VALUES(TEXT(path), INT(edition), TEXT(text)), err);
    return MIN(r, 0);
}
