#include "catalog/copies.h"

#include "base/clock.h"
#include "base/text.h"

#define GIVEN "SELECT json_array_elements_text($1::text::json)"
#define FRESH_MS 5000 /* by when its maker has said that it has a copy */

int ids_as_json(const struct buf *ids, struct buf *ret, struct error *err)
{
    buf_addc(ret, '[');
    for (size_t at = 0; at < ids->len; at += ID_SIZE)
        buf_addf(ret, "%s\"%s\"", at ? "," : "", ids->data + at);
    buf_addc(ret, ']');
    return buf_check(ret, err);
}

int pins_add(struct db *db, const char *checkpoint, struct error *err)
{
    return db_run(
        db,
        "WITH live AS (SELECT id FROM checkpoints WHERE id = $1 AND state <> 'condemned'),"
        " held AS (INSERT INTO pins (id) SELECT id FROM live ON CONFLICT DO NOTHING)"
        " SELECT 1 FROM live",
        VALUES(TEXT(checkpoint)), err);
}

int pins_keep_only(struct db *db, const char *ids, struct error *err)
{
    return db_run(db, "DELETE FROM pins WHERE node = this_node() AND id NOT IN (" GIVEN ")",
                  VALUES(TEXT(ids)), err);
}

int copies_add(struct db *db, const char *ids, bool only, struct error *err)
{
    if (only && db_run(db, "DELETE FROM copies WHERE node = this_node() AND id NOT IN (" GIVEN ")",
                       VALUES(TEXT(ids)), err) < 0)
        return error_code(err);
    return db_run(db, "INSERT INTO copies (id) " GIVEN " ON CONFLICT DO NOTHING", VALUES(TEXT(ids)),
                  err);
}

int copies_remove(struct db *db, const char *ids, struct error *err)
{
    return db_run(db, "DELETE FROM copies WHERE node = this_node() AND id IN (" GIVEN ")",
                  VALUES(TEXT(ids)), err);
}

static int add_spare(const struct db_row *row, void *spares, struct error *err)
{
    struct spare_copy spare = { .gone = db_int(row, 1) < 0, .bytes = (uint64_t)db_int(row, 1) };
    text_copy(spare.id, sizeof(spare.id), db_text(row, 0));
    buf_add(spares, &spare, sizeof(spare));
    return buf_check(spares, err);
}

#define USED_AS(column)                                                                            \
    " OR EXISTS (SELECT FROM sandboxes WHERE " column " = own.id AND node = this_node())"

/* A layer's `bytes` count those below it too. */
int copies_spare(struct db *db, struct buf *spares, struct error *err)
{
    /* clang-format off */
    return db_query(db,
        "WITH RECURSIVE own AS (SELECT id FROM copies WHERE node = this_node()),"
        " held AS (SELECT id FROM pins WHERE node = this_node()),"
        " used (id) AS ("
        "  SELECT id FROM held"
        "  UNION SELECT layer FROM held JOIN checkpoints USING (id) WHERE layer IS NOT NULL"
        "  UNION SELECT id FROM own WHERE FALSE"
        USED_AS("layer") USED_AS("base") USED_AS("saved") USED_AS("saved_volume")
        "  UNION SELECT parent FROM used JOIN layers USING (id) WHERE parent IS NOT NULL)"
        " SELECT id, coalesce("
        "  (SELECT greatest(bytes, stored) FROM checkpoints"
        "   WHERE id = own.id AND state <> 'condemned'),"
        "  (SELECT greatest(top.bytes - coalesce(below.bytes, 0), 0) FROM layers top"
        "   LEFT JOIN layers below ON below.id = top.parent"
        "   WHERE top.id = own.id AND top.state <> 'condemned'), -1)"
        " FROM own WHERE NOT EXISTS (SELECT FROM used WHERE id = own.id)",
        NULL, add_spare, spares, err);
    /* clang-format on */
}

int copies_holders(struct db *db, const char *tenant, const char *image, const char *checkpoint,
                   struct buf *nodes, struct error *err)
{
    /* clang-format off */
    return db_query(db,
        "WITH point AS (SELECT * FROM checkpoints WHERE tenant = $1 AND id = $3),"
        " wanted (id, node, made_ms) AS ("
        "  SELECT id, node, created_ms FROM point"
        "  UNION ALL SELECT id, node, committed_ms FROM layers WHERE id IN ("
        "   SELECT layer FROM point"
        "   UNION ALL SELECT layer FROM images WHERE tenant = $1 AND name = $2))"
        " SELECT node FROM ("
        "  SELECT id, copies.node FROM wanted JOIN copies USING (id)"
        "  UNION SELECT id, node FROM wanted WHERE made_ms > $4"
        " ) AS found GROUP BY node ORDER BY count(*) DESC, random() LIMIT $5",
        VALUES(TEXT(tenant), TEXT(image), TEXT(checkpoint), INT(clock_wall_ms() - FRESH_MS),
               INT(db_room_for_ids(nodes))),
        db_add_id, nodes, err);
    /* clang-format on */
}

int copies_without_original(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(
        db,
        "SELECT id FROM ("
        " SELECT id FROM checkpoints WHERE state = 'listed'"
        " UNION SELECT id FROM layers WHERE state = 'committed'"
        " UNION SELECT checkpoint FROM releases UNION SELECT checkpoint FROM setups"
        " UNION SELECT unnest(ARRAY[base, saved, saved_volume]) FROM sandboxes"
        "  WHERE ephemeral = 0 AND deleted = 0"
        ") AS kept WHERE id <> '' AND NOT EXISTS (SELECT FROM depot_roots WHERE id = kept.id)"
        " ORDER BY id LIMIT $1",
        VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

static int read_id(const struct db_row *row, void *id, maybe_unused struct error *err)
{
    text_copy(id, ID_SIZE, db_text(row, 0));
    return 0;
}

int copies_last_saved(struct db *db, const char *sandbox, char ret[static ID_SIZE],
                      struct error *err)
{
    *ret = '\0';
    return db_query(db, "SELECT coalesce(saved, base) FROM sandboxes WHERE id = $1",
                    VALUES(TEXT(sandbox)), read_id, ret, err);
}
