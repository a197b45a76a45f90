#include "catalog/migration.h"

#include "base/clock.h"
#include "base/text.h"
#include "catalog/nodes.h"
#include "catalog/table_copy.h"
#include "catalog/vault.h"

#define NODE "migration" /* as in postgres/migration.sql */
#define SECRET_MAX MIB

/* ---- Beginning. */

/* What nodes that only started and stopped leave there is replaced. */
static bool is_incidental(const char *table)
{
    static const char *const names[] = { "audit", "figures", "signins", "tenant_usage" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (streq(table, names[i]))
            return true;
    return false;
}

static int check_empty(struct db *to, const char *table, struct error *err)
{
    int used = db_run(to, "SELECT 1 WHERE has_rows($1)", VALUES(TEXT(table)), err);
    if (used <= 0)
        return used;
    return error_set(err, ENOTEMPTY,
                     "the cluster is not empty: its table %s has rows. Migrate into a new database",
                     table);
}

static int read_fence(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

struct beginning {
    const json_t *tables;
    int64_t fence;
};

static int take_lease(struct db *to, void *context, struct error *err)
{
    struct beginning *b = context;
    for (size_t i = 0; i < json_array_size(b->tables); i++) {
        const char *table = json_string_value(json_array_get(b->tables, i));
        if (!is_incidental(table) && check_empty(to, table, err) < 0)
            return error_code(err);
    }
    int running = check_empty(to, "vault", err)
                      ?: db_run(to, "SELECT 1 FROM leases WHERE expires > now()", NULL, err);
    if (running > 0)
        return error_set(err, EBUSY,
                         "a node of the cluster is running, or its lease has yet to end: stop "
                         "every node, wait for node.lease_s, and try again");
    struct cluster_row cluster = { .shared = true };
    random_id(cluster.id);
    if (running < 0 || cluster_row_settle(to, &cluster, err) < 0)
        return error_code(err);
    if (!cluster.shared)
        return error_set(
            err, ENOTEMPTY,
            "the catalog belongs to a server without a bucket. Migrate into a new database");
    if (db_run(to, "DELETE FROM leases", NULL, err) < 0)
        return error_code(err);
    return db_query(to,
                    "INSERT INTO leases (node, expires) VALUES ('" NODE "', now()) RETURNING fence",
                    NULL, read_fence, &b->fence, err);
}

int migration_begin(struct db *from, struct db *to, struct error *err)
{
    cleanup(json_done) json_t *tables = NULL;
    if (tables_list(from, &tables, err) < 0)
        return error_code(err);
    struct beginning beginning = { tables };
    db_set_node(to, NODE, DB_UNFENCED);
    if (db_transact(to, take_lease, &beginning, err) < 0)
        return error_code(err);
    db_set_node(to, NODE, beginning.fence);
    return 0;
}

/* ---- The copy. */

#define USED_AS(column, table)                                                                     \
    " AND NOT EXISTS (SELECT 1 FROM " table " WHERE " column " = checkpoints.id)"

/* While ties are given out they have a digit in front, so that the least of those that meet is the
 * volumes', if that is among them. */
static const char *const preparations[] = {
    "UPDATE sandboxes SET deleted = 1, name = NULL WHERE ephemeral + pooled > 0",
    "DELETE FROM sandboxes WHERE deleted = 1",
    "UPDATE sandboxes SET pause = 2, processes_lost = 1 WHERE pause = 1", /* see enum pause */
    "DELETE FROM checkpoints WHERE state <> 'listed'" USED_AS("base", "sandboxes")
        USED_AS("checkpoint", "setups") USED_AS("checkpoint", "releases"),
    "DELETE FROM layers WHERE state <> 'committed'",
    "UPDATE layers SET holds = 0",
    "UPDATE sandboxes SET tie = '0volumes:' || tenant"
    " WHERE keeper = 'volume' OR id IN (SELECT sandbox FROM volume_mounts)",
    "UPDATE sandboxes SET tie = '1' || id WHERE tie = '' AND id IN (SELECT sandbox FROM agents)",
    "UPDATE agents SET tie = '2' || id",
};

#define SPREAD(table, others)                                                                      \
    "UPDATE " table " AS own SET tie = least.tie FROM (" others ") AS least"                       \
    " WHERE least.id = own.id AND least.tie < own.tie"

static const char *const spreadings[] = {
    SPREAD("agents", "SELECT a.id, s.tie FROM agents a JOIN sandboxes s ON s.id = a.sandbox"),
    SPREAD("agents", "SELECT a.id, p.tie FROM agents a JOIN agents p ON p.id = a.parent"),
    SPREAD("agents", "SELECT parent AS id, min(tie) AS tie FROM agents GROUP BY parent"),
    SPREAD("sandboxes", "SELECT sandbox AS id, min(tie) AS tie FROM agents GROUP BY sandbox"),
};

static const char *const endings[] = {
    "UPDATE sandboxes SET tie = substr(tie, 2) WHERE tie <> ''",
    "UPDATE agents SET tie = substr(tie, 2)",
};

/* Returns whether any changed a row. */
static int run_all(struct db *db, const char *const *statements, size_t count, struct error *err)
{
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        int rows = db_run(db, statements[i], NULL, err);
        if (rows < 0)
            return rows;
        changed |= rows > 0;
    }
    return changed;
}

int migration_prepare(struct db *from, struct error *err)
{
    if (run_all(from, preparations, ARRAY_LEN(preparations), err) < 0)
        return error_code(err);
    int r;
    while ((r = run_all(from, spreadings, ARRAY_LEN(spreadings), err)) > 0)
        ;
    return r < 0 || run_all(from, endings, ARRAY_LEN(endings), err) < 0 ? error_code(err) : 0;
}

static int add_cargo(const struct db_row *row, void *list, struct error *err)
{
    struct cargo cargo = { (enum cargo_kind)db_int(row, 0), .row.on_host = db_int(row, 6) };
    text_copy(cargo.row.id, sizeof(cargo.row.id), db_text(row, 1));
    text_copy(cargo.tenant, sizeof(cargo.tenant), db_text(row, 2));
    text_copy(cargo.like, sizeof(cargo.like), db_text(row, 3));
    text_copy(cargo.row.base, sizeof(cargo.row.base), db_text(row, 4));
    text_copy(cargo.row.layer, sizeof(cargo.row.layer), db_text(row, 5));
    buf_add(list, &cargo, sizeof(cargo));
    return buf_check(list, err);
}

/* The files of a sandbox that is being reset are its base's. */
int migration_list(struct db *from, struct buf *list, struct error *err)
{
    int r = db_query(
        from,
        "SELECT $1, id, tenant, coalesce(lag(id) OVER (PARTITION BY tenant, sandbox"
        "  ORDER BY created_ms, id), parent), '', '', 0, created_ms FROM checkpoints"
        " UNION ALL SELECT $2, id, tenant, '', '', parent, on_host, 0 FROM layers"
        " UNION ALL SELECT $3, id, tenant, coalesce(head, base), base, layer,"
        "  coalesce((SELECT on_host FROM layers WHERE layers.id = layer),"
        "  CASE WHEN image = 'host' THEN 1 ELSE 0 END), 0 FROM sandboxes WHERE resetting = 0"
        " UNION ALL SELECT $4, id, tenant, '', '', '', 1, 0 FROM sandboxes WHERE keeper = 'volume'"
        " ORDER BY 1, 8, 2",
        VALUES(INT(CARGO_CHECKPOINT), INT(CARGO_LAYER), INT(CARGO_SANDBOX), INT(CARGO_VOLUME)),
        add_cargo, list, err);
    return MIN(r, 0);
}

int migration_add_save(struct db *from, const struct cargo *cargo, const char *id, int64_t bytes,
                       struct error *err)
{
    const struct db_value *values =
        VALUES(TEXT(cargo->row.id), TEXT(id), INT(clock_wall_ms()), INT(bytes));
    if (db_run(from,
               "INSERT INTO checkpoints (id, tenant, sandbox, state, image, layer, instance_type,"
               "  unprivileged, created_ms, bytes, env, access)"
               " SELECT $2, tenant, id, 'needed', image, layer, instance_type, unprivileged, $3,"
               "  $4, env, access FROM sandboxes WHERE id = $1",
               values, err) < 0 ||
        db_run(from,
               cargo->kind == CARGO_VOLUME
                   ? "UPDATE sandboxes SET saved_volume = $2 WHERE id = $1"
                   : "UPDATE sandboxes SET saved = $2, saved_ms = $3 WHERE id = $1",
               values, err) < 0)
        return error_code(err);
    return 0;
}

/* ---- Committing. */

struct commit {
    struct table_copy copy;
    const json_t *secrets;
    int64_t rows;
};

static int copy_secret(const char *path, const char *text, struct error *err)
{
    cleanup(json_done) json_t *parsed = json_loads(text, 0, NULL);
    cleanup(buf_done) struct buf found = { .limit = SECRET_MAX };
    int64_t edition = MAX(json_int(parsed, "edition"), 1);
    if (vault_put(path, edition, text, err) < 0 || vault_get(path, &found, NULL, err) < 0)
        return error_code(err);
    return streq(buf_str(&found), text) ? 0 : error_set(err, EUCLEAN, "%s was altered", path);
}

/* What only a cluster has a table for. See postgres/owners.sql and postgres/copies.sql. */
static const char *const derivations[] = {
    "INSERT INTO claims SELECT tie, '' FROM sandboxes WHERE tie <> ''"
    " UNION SELECT tie, '' FROM agents ON CONFLICT DO NOTHING",
    "INSERT INTO save_debts SELECT id, disk_bytes FROM sandboxes"
    " WHERE saved IS NOT NULL AND keeper <> 'volume' AND disk_bytes > 0",
};

static int fill(struct db *to, void *context, struct error *err)
{
    struct commit *c = context;
    cleanup(json_done) json_t *tables = NULL;
    if (tables_list(c->copy.from, &tables, err) < 0 ||
        db_run(to, "DELETE FROM claims", NULL, err) < 0) /* which also checks the fence */
        return error_code(err);
    c->rows = 0;
    for (size_t i = 0; i < json_array_size(tables); i++) {
        const char *table = json_string_value(json_array_get(tables, i));
        if (table_copy(&c->copy, table, &c->rows, err) < 0)
            return error_wrap(err, "copy the table %s", table);
    }
    const char *path;
    const json_t *text;
    json_object_foreach((json_t *)c->secrets, path, text)
        if (copy_secret(path, json_string_value(text), err) < 0)
            return error_code(err);
    if (run_all(to, derivations, ARRAY_LEN(derivations), err) < 0)
        return error_code(err);
    return db_run(to, "DELETE FROM leases WHERE node = '" NODE "'", NULL, err);
}

int migration_commit(struct db *from, struct db *to, const json_t *secrets, int64_t *ret_rows,
                     struct error *err)
{
    static json_t *statements; /* which must live for ever */
    if (!statements && !(statements = json_array()))
        return error_memory(err);
    struct commit commit = { { from, to, statements }, secrets };
    vault_open(to);
    if (db_transact(to, fill, &commit, err) < 0)
        return error_code(err);
    *ret_rows = commit.rows;
    return 0;
}
