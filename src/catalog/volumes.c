#include "catalog/volumes.h"

int volume_mounts_add(struct db *db, const char *sandbox, const char *path, const char *volume,
                      struct error *err)
{
    return db_run(db, "INSERT INTO volume_mounts VALUES ($1, $2, $3)",
                  VALUES(TEXT(sandbox), TEXT(path), TEXT(volume)), err);
}

static int append_mount(const struct db_row *row, void *list, struct error *err)
{
    json_t *mount = json_pack("{ss ss ss}", "id", db_text(row, 0), "name", db_text(row, 1), "path",
                              db_text(row, 2));
    return json_array_append_new(list, mount) < 0 ? error_memory(err) : 0;
}

int volume_mounts_of(struct db *db, const char *sandbox, json_t *list, struct error *err)
{
    return db_query(db,
                    "SELECT volume, name, path FROM volume_mounts JOIN sandboxes ON id = volume"
                    " WHERE sandbox = $1 ORDER BY path",
                    VALUES(TEXT(sandbox)), append_mount, list, err);
}

int volume_mounts_find_user(struct db *db, const char *volume, struct buf *id, struct error *err)
{
    return db_query(db, "SELECT sandbox FROM volume_mounts WHERE volume = $1 LIMIT 1",
                    VALUES(TEXT(volume)), db_add_id, id, err);
}
