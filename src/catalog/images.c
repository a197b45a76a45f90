#include "catalog/images.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/copies.h"
#include "catalog/sandboxes.h"

#define COMMITTED "state = 'committed'"
#define HOLD_ONE(id)                                                                               \
    "UPDATE layers SET holds = holds + 1 WHERE id = (" id ")"                                      \
    " RETURNING id, tenant, on_host, depth, bytes"

int layers_add(struct db *db, const struct layer_row *row, const char *parent, struct error *err)
{
    return db_run(
        db,
        "INSERT INTO layers (id, tenant, parent, on_host, depth)"
        " VALUES ($1, $2, $3, $4, $5)",
        VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(parent), INT(row->on_host), INT(row->depth)),
        err);
}

int layers_commit(struct db *db, const struct layer_row *row, const char *cache_key,
                  const char *config, struct error *err)
{
    int rows = db_run(db,
                      "UPDATE layers SET " COMMITTED ", bytes = $2, cache_key = $3, config = $4,"
                      " committed_ms = $5 WHERE id = $1 AND state = 'draft'",
                      VALUES(TEXT(row->id), INT((int64_t)row->bytes), TEXT(cache_key), TEXT(config),
                             INT(clock_wall_ms())),
                      err);
    return rows ? rows : error_set(err, EIO, "layer %s was given up while it was made", row->id);
}

static int read_layer(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct layer_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, 1));
    ret->on_host = db_int(row, 2);
    ret->depth = (uint32_t)db_int(row, 3);
    ret->bytes = (uint64_t)db_int(row, 4);
    return 0;
}

static int found(int rows, struct error *err)
{
    return rows == 0 ? error_set(err, ENOENT, "the image has been removed") : MIN(rows, 0);
}

int layers_hold_named(struct db *db, const char *tenant, const char *image, struct layer_row *ret,
                      struct error *err)
{
    return found(db_query(db, HOLD_ONE("SELECT layer FROM images WHERE tenant = $1 AND name = $2"),
                          VALUES(TEXT(tenant), TEXT(image)), read_layer, ret, err),
                 err);
}

int layers_hold(struct db *db, const char *id, struct layer_row *ret, struct error *err)
{
    return found(db_query(db, HOLD_ONE("SELECT id FROM layers WHERE id = $1 AND " COMMITTED),
                          VALUES(TEXT(id)), read_layer, ret, err),
                 err);
}

int layers_hold_cached(struct db *db, const char *tenant, const char *cache_key,
                       struct layer_row *ret, struct error *err)
{
    return found(db_query(db,
                          HOLD_ONE("SELECT id FROM layers WHERE tenant = $1 AND cache_key = $2"
                                   " AND " COMMITTED " ORDER BY committed_ms DESC LIMIT 1"),
                          VALUES(TEXT(tenant), TEXT(cache_key)), read_layer, ret, err),
                 err);
}

int layers_release(struct db *db, const char *id, int64_t keep_until_ms, struct error *err)
{
    return db_run(db, "UPDATE layers SET holds = holds - 1, keep_until_ms = $2 WHERE id = $1",
                  VALUES(TEXT(id), INT(keep_until_ms)), err);
}

int layers_release_all(struct db *db, struct error *err)
{
    return db_run(db, "UPDATE layers SET holds = 0 WHERE holds <> 0 AND this_node() = ''", NULL,
                  err);
}

int layers_measure(struct db *db, const char *tenant, int64_t *ret, struct error *err)
{
    return db_query(db,
                    "SELECT CAST(coalesce(sum(own.bytes - coalesce(below.bytes, 0)), 0) AS BIGINT)"
                    " FROM layers own LEFT JOIN layers below ON below.id = own.parent"
                    " WHERE own.tenant = $1 AND own." COMMITTED,
                    VALUES(TEXT(tenant)), db_read_int, ret, err);
}

int layers_get_config(struct db *db, const char *id, json_t **ret, struct error *err)
{
    return found(db_query(db, "SELECT config FROM layers WHERE id = $1", VALUES(TEXT(id)),
                          db_read_json, ret, err),
                 err);
}

struct chain {
    struct buf *ids;
    bool on_host;
};

static int add_link(const struct db_row *row, void *context, struct error *err)
{
    struct chain *chain = context;
    chain->on_host = db_int(row, 1);
    return db_add_id(row, chain->ids, err);
}

int layers_chain(struct db *db, const char *id, struct buf *ids, bool *ret_on_host,
                 struct error *err)
{
    struct chain chain = { ids };
    int rows = db_query(db,
                        "WITH RECURSIVE chain AS ("
                        "  SELECT id, on_host, parent, depth FROM layers"
                        "  WHERE id = $1 AND " COMMITTED " UNION ALL"
                        "  SELECT below.id, below.on_host, below.parent, below.depth"
                        "  FROM chain JOIN layers below ON below.id = chain.parent"
                        ") SELECT id, on_host FROM chain ORDER BY depth DESC",
                        VALUES(TEXT(id)), add_link, &chain, err);
    if (rows > 0)
        *ret_on_host = chain.on_host;
    return found(rows, err);
}

#define CONDEMN_IF(unheld)                                                                         \
    "UPDATE layers SET state = 'condemned'"                                                        \
    " WHERE state <> 'condemned' AND " unheld " AND keep_until_ms <= $1"                           \
    " AND NOT EXISTS (SELECT 1 FROM layers above WHERE above.parent = layers.id)"                  \
    " AND NOT EXISTS (SELECT 1 FROM images WHERE layer = layers.id)"                               \
    " AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE layer = layers.id)"                          \
    " AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE layer = layers.id)"

int layers_condemn(struct db *db, int64_t now_ms, bool pins_have_rows, struct buf *ids,
                   struct error *err)
{
    const char *sql =
        pins_have_rows ? CONDEMN_IF("NOT " IS_PINNED("layers")) : CONDEMN_IF("holds = 0");
    if (db_run(db, sql, VALUES(INT(now_ms)), err) < 0)
        return error_code(err);
    return db_query(db, "SELECT id FROM layers WHERE state = 'condemned' LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int layers_forget(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM layers WHERE id = $1", VALUES(TEXT(id)), err);
}

struct visit {
    image_visitor *visit;
    void *context;
    char name[IMAGE_NAME_SIZE]; /* of the last one visited */
};

static int visit_image(const struct db_row *row, void *context, struct error *err)
{
    struct visit *visit = context;
    text_copy(visit->name, sizeof(visit->name), db_text(row, 0));
    struct image_row image = {
        .name = db_text(row, 0),
        .layer = db_text(row, 1),
        .config = db_text(row, 2),
        .on_host = db_int(row, 3),
        .depth = db_int(row, 4),
        .bytes = db_int(row, 5),
        .created_ms = db_int(row, 6),
    };
    return visit->visit(&image, visit->context, err);
}

#define IMAGES(which)                                                                              \
    "SELECT name, layer, config, on_host, depth, bytes, committed_ms"                              \
    " FROM images JOIN layers ON layers.id = layer WHERE images.tenant = $1 " which

int images_visit(struct db *db, const char *tenant, const char *name, image_visitor *visit,
                 void *context, struct error *err)
{
    struct visit state = { visit, context };
    return db_query(db, IMAGES("AND name = $2"), VALUES(TEXT(tenant), TEXT(name)), visit_image,
                    &state, err);
}

int images_list(struct db *db, const char *tenant, const char *after, uint32_t limit,
                image_visitor *visit, void *context, struct error *err)
{
    struct visit state = { visit, context };
    text_copy(state.name, sizeof(state.name), after);
    /* One at a time, since each config can be large. */
    for (int count = 0; count < (int)limit; count++, db_give_way()) {
        const struct visit before = state;
        int rows = db_query(db, IMAGES("AND name > $2 ORDER BY name LIMIT 1"),
                            VALUES(TEXT(tenant), TEXT(before.name)), visit_image, &state, err);
        if (rows <= 0)
            return rows < 0 ? rows : count;
    }
    return (int)limit;
}

int images_put(struct db *db, const char *tenant, const char *name, const char *layer, uint32_t max,
               struct error *err)
{
    int rows = db_run(db,
                      "INSERT INTO images (tenant, name, layer) SELECT $1, $2, $3"
                      " WHERE (SELECT count(*) FROM images WHERE tenant = $1 AND name <> $2) < $4"
                      " ON CONFLICT (tenant, name) DO UPDATE SET layer = $3",
                      VALUES(TEXT(tenant), TEXT(name), TEXT(layer), INT(max)), err);
    return rows == 0 ? error_set(err, EDQUOT, "there are %u images already: remove one", max)
                     : MIN(rows, 0);
}

int images_delete(struct db *db, const char *tenant, const char *name, struct error *err)
{
    return db_run(db, "DELETE FROM images WHERE tenant = $1 AND name = $2",
                  VALUES(TEXT(tenant), TEXT(name)), err);
}
