#include "catalog/templates.h"

#include "base/clock.h"

#include <string.h>

int builds_add(struct db *db, const struct build_row *row, const char *tags, struct error *err)
{
    if (db_run(db,
               "DELETE FROM template_builds WHERE id IN ("
               "  SELECT id FROM template_builds past WHERE tenant = $1 AND status <> 'building'"
               "  AND NOT EXISTS (SELECT 1 FROM images WHERE images.layer = past.layer)"
               "  ORDER BY serial DESC LIMIT $2 OFFSET $2)",
               VALUES(TEXT(row->tenant), INT(BUILDS_KEPT)), err) < 0)
        return error_code(err);
    return db_run(db,
                  "INSERT INTO template_builds"
                  " (id, tenant, template, tags, instance_type, created_ms, updated_ms)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $6)",
                  VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(row->template), TEXT(tags),
                         TEXT(row->instance_type), INT(clock_wall_ms())),
                  err);
}

int builds_begin(struct db *db, const char *id, struct error *err)
{
    return db_run(
        db,
        "UPDATE template_builds SET status = 'building', updated_ms = $2, node = this_node()"
        " WHERE id = $1 AND status = 'waiting'",
        VALUES(TEXT(id), INT(clock_wall_ms())), err);
}

int builds_end(struct db *db, const char *id, const char *layer, const char *step,
               const char *reason, struct error *err)
{
    return db_run(db,
                  "UPDATE template_builds SET status = $2, layer = $3, step = $4, reason = $5,"
                  " updated_ms = $6 WHERE id = $1 AND status = 'building'",
                  VALUES(TEXT(id), TEXT(*layer ? "ready" : "error"), TEXT(layer), TEXT(step),
                         TEXT(reason), INT(clock_wall_ms())),
                  err);
}

/* $1 is a tenant, or NULL at start-up. */
#define ORPHANED                                                                                   \
    "tenant = coalesce($1, tenant) AND (adrift(node) OR ($1 IS NULL AND node = this_node()))"

static int fail_orphans(struct db *db, const char *tenant, struct error *err)
{
    if (db_run(db,
               "DELETE FROM images WHERE (tenant, name) IN (SELECT tenant,"
               " '" BUILD_DRAFT_PREFIX "' || id FROM template_builds WHERE " ORPHANED ")",
               VALUES(TEXT(tenant)), err) < 0)
        return error_code(err);
    return db_run(db,
                  "UPDATE template_builds SET status = 'error', updated_ms = $2,"
                  " reason = 'the server stopped during the build'"
                  " WHERE status = 'building' AND " ORPHANED,
                  VALUES(TEXT(tenant), INT(clock_wall_ms())), err);
}

int builds_fail_unfinished(struct db *db, struct error *err)
{
    return fail_orphans(db, NULL, err);
}

int builds_fail_lost(struct db *db, const char *tenant, struct error *err)
{
    int lost = db_run(db,
                      "SELECT 1 FROM template_builds"
                      " WHERE tenant = $1 AND status = 'building' AND adrift(node)",
                      VALUES(TEXT(tenant)), err);
    return lost > 0 ? fail_orphans(db, tenant, err) : lost;
}

static int append(json_t *list, json_t *item, struct error *err)
{
    return json_array_append_new(list, item) < 0 ? error_memory(err) : 0;
}

static json_t *text_at(const struct db_row *row, int column)
{
    return json_lossy(db_text(row, column), strlen(db_text(row, column)));
}

static int append_build(const struct db_row *row, void *list, struct error *err)
{
    json_t *tags = NULL;
    if (db_json(row, 1, &tags, err) < 0)
        return error_code(err);
    /* clang-format off */
    return append(list, json_pack("{ss so ss ss ss so sI sI sI sI}",
        "id", db_text(row, 0), "tags", tags, "instance_type", db_text(row, 2),
        "status", db_text(row, 3), "step", db_text(row, 4), "reason", text_at(row, 5),
        "created_ms", (json_int_t)db_int(row, 6), "updated_ms", (json_int_t)db_int(row, 7),
        "spawns", (json_int_t)db_int(row, 8), "spawned_ms", (json_int_t)db_int(row, 9)), err);
    /* clang-format on */
}

int builds_list(struct db *db, const char *tenant, const char *template, const char *id,
                json_t *list, struct error *err)
{
    return db_query(db,
                    "SELECT id, tags, instance_type, status, step, reason, created_ms, updated_ms,"
                    " spawns, spawned_ms FROM template_builds WHERE tenant = $1 AND template = $2"
                    " AND id = coalesce($3, id) ORDER BY serial DESC",
                    VALUES(TEXT(tenant), TEXT(template), TEXT(id)), append_build, list, err);
}

int builds_exists(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "SELECT 1 FROM template_builds WHERE id = $1", VALUES(TEXT(id)), err);
}

int builds_count_spawn(struct db *db, const char *id, struct error *err)
{
    return db_run(db,
                  "UPDATE template_builds SET spawns = spawns + 1, spawned_ms = $2 WHERE id = $1",
                  VALUES(TEXT(id), INT(clock_wall_ms())), err);
}

int builds_delete(struct db *db, const char *tenant, const char *template, struct error *err)
{
    return db_run(db, "DELETE FROM template_builds WHERE tenant = $1 AND template = $2",
                  VALUES(TEXT(tenant), TEXT(template)), err);
}

int build_logs_add(struct db *db, const char *id, const struct build_line *line, struct error *err)
{
    return db_run(db,
                  "INSERT INTO template_logs"
                  " SELECT id, $2, $3, $4, $5, $6 FROM template_builds WHERE id = $1",
                  VALUES(TEXT(id), INT(line->place), INT(clock_wall_ms()), TEXT(line->level),
                         TEXT(line->step), TEXT(line->message)),
                  err);
}

static int append_line(const struct db_row *row, void *list, struct error *err)
{
    return append(list,
                  json_pack("{so ss ss so}", "timestamp", json_timestamp(db_int(row, 0)), "level",
                            db_text(row, 1), "step", db_text(row, 2), "message", text_at(row, 3)),
                  err);
}

int build_logs_list(struct db *db, const char *id, int64_t from, int64_t limit, json_t *list,
                    struct error *err)
{
    return db_query(db,
                    "SELECT at_ms, level, step, message FROM template_logs"
                    " WHERE build = $1 AND place >= $2 ORDER BY place LIMIT $3",
                    VALUES(TEXT(id), INT(from), INT(limit)), append_line, list, err);
}

static int append_image(const struct db_row *row, void *list, struct error *err)
{
    return append(list,
                  json_pack("{ss ss sI ss ss}", "image", db_text(row, 0), "layer", db_text(row, 1),
                            "created_ms", (json_int_t)db_int(row, 2), "build", db_text(row, 3),
                            "instance_type", db_text(row, 4)),
                  err);
}

int template_images(struct db *db, const char *tenant, const char *template, json_t *list,
                    struct error *err)
{
    /* ';' comes after ':'. A slash after the colon makes that a registry's port. */
    return db_query(db,
                    "SELECT name, layers.id, committed_ms, build.id, instance_type FROM images"
                    " JOIN layers ON layers.id = images.layer"
                    " LEFT JOIN template_builds build ON build.layer = images.layer"
                    " WHERE images.tenant = $1 AND name >= $2 AND name < $2 || ';'"
                    " AND (name = $2 OR (name > $2 || ':'"
                    "   AND substr(name, length($2) + 1) NOT LIKE '%/%')) ORDER BY name",
                    VALUES(TEXT(tenant), TEXT(template)), append_image, list, err);
}

static int append_name(const struct db_row *row, void *list, struct error *err)
{
    return append(list, text_at(row, 0), err);
}

int template_names(struct db *db, const char *tenant, json_t *list, struct error *err)
{
    return db_query(db,
                    "SELECT name FROM images WHERE tenant = $1"
                    " AND name NOT LIKE '" BUILD_DRAFT_PREFIX "%'"
                    " UNION SELECT template FROM template_builds WHERE tenant = $1 ORDER BY 1",
                    VALUES(TEXT(tenant)), append_name, list, err);
}
