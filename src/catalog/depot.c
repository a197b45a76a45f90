#include "catalog/depot.h"

#include "base/text.h"

#include <sodium.h>

#define HEX_SIZE (2 * DEPOT_HASH_SIZE + 1)
#define RUNS_MAX MIB
#define NEEDS_TEXT_MAX (256 * MIB)

#define TRASH_DRAFTS(which)                                                                        \
    "WITH gone AS (DELETE FROM depot_packs WHERE put IS NOT NULL AND (" which ") RETURNING *)"     \
    " INSERT INTO depot_trash (id, bytes, twice) SELECT id, bytes, 1 FROM gone"

int depot_id_get(struct db *db, char ret[static ID_SIZE], struct error *err)
{
    cleanup(buf_done) struct buf id = { .limit = ID_SIZE };
    int rows = db_query(db, "SELECT id FROM depot", NULL, db_add_id, &id, err);
    text_copy(ret, ID_SIZE, buf_str(&id));
    return rows;
}

int depot_id_propose(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "INSERT INTO depot (id) SELECT $1 WHERE NOT EXISTS (SELECT FROM depot)",
                  VALUES(TEXT(id)), err);
}

void depot_root_done(struct depot_root *root)
{
    for (size_t i = 0; i < root->need_count; i++)
        buf_done(&root->needs[i].runs);
    mem_done(&root->needs);
    root->need_count = 0;
}

int depot_root_need(struct depot_root *root, const struct pack_row *pack, struct buf *runs,
                    struct error *err)
{
    cleanup(buf_done) struct buf taken = { 0 };
    int r = buf_check(runs, err);
    taken = buf_take(runs);
    if (r < 0)
        return r;
    struct need *needs = reallocarray(root->needs, root->need_count + 1, sizeof(*needs));
    if (!needs)
        return error_memory(err);
    root->needs = needs;
    needs[root->need_count++] = (struct need){ *pack, buf_take(&taken) };
    return 0;
}

static const char *hex_of(const uint8_t hash[static DEPOT_HASH_SIZE], char ret[static HEX_SIZE])
{
    return sodium_bin2hex(ret, HEX_SIZE, hash, DEPOT_HASH_SIZE);
}

static int read_hash(const char *hex, uint8_t ret[static DEPOT_HASH_SIZE], struct error *err)
{
    if (strlen(hex) != HEX_SIZE - 1 ||
        sodium_hex2bin(ret, DEPOT_HASH_SIZE, hex, HEX_SIZE - 1, NULL, NULL, NULL) != 0)
        return error_set(err, EUCLEAN, "the catalog has a malformed hash");
    return 0;
}

static int read_need(const struct db_row *row, void *context, struct error *err)
{
    struct depot_root *root = context;
    text_copy(root->parent, sizeof(root->parent), db_text(row, 1));
    root->objects = db_int(row, 2);
    if (read_hash(db_text(row, 0), root->tree, err) < 0)
        return error_code(err);
    if (!*db_text(row, 3))
        return 0; /* the empty tree */
    struct pack_row pack = {
        .bytes = db_int(row, 4),
        .index_bytes = db_int(row, 5),
        .damaged = db_int(row, 7),
    };
    text_copy(pack.id, sizeof(pack.id), db_text(row, 3));
    if (read_hash(db_text(row, 6), pack.index_hash, err) < 0)
        return error_code(err);
    struct buf runs = { .limit = RUNS_MAX };
    buf_adds(&runs, db_text(row, 8));
    return depot_root_need(root, &pack, &runs, err);
}

int depot_roots_has(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "SELECT 1 FROM depot_roots WHERE id = $1", VALUES(TEXT(id)), err);
}

int depot_roots_get(struct db *db, const char *tenant, const char *id, struct depot_root *ret,
                    struct error *err)
{
    int rows = db_query(db,
                        "SELECT tree, parent, objects, p.id, bytes, index_bytes, index_hash,"
                        " damaged, runs FROM depot_roots AS r"
                        " LEFT JOIN depot_needs ON root = r.id"
                        " LEFT JOIN depot_packs AS p ON p.id = pack"
                        " WHERE r.id = $1 AND r.tenant = coalesce($2, r.tenant)"
                        " ORDER BY bytes DESC, p.id",
                        VALUES(TEXT(id), TEXT(tenant)), read_need, ret, err);
    return MIN(rows, 1);
}

struct addition {
    const char *tenant, *id, *put;
    const struct depot_root *root;
    const char *needs; /* as a JSON object */
};

static int add_root(struct db *db, void *context, struct error *err)
{
    const struct addition *a = context;
    char tree[HEX_SIZE];
    if (db_run(db,
               "WITH ended AS (UPDATE depot_packs SET put = NULL WHERE put = $6)"
               " INSERT INTO depot_roots (id, tenant, tree, parent, objects)"
               " VALUES ($1, $2, $3, $4, $5)",
               VALUES(TEXT(a->id), TEXT(a->tenant), TEXT(hex_of(a->root->tree, tree)),
                      TEXT(a->root->parent), INT(a->root->objects), TEXT(a->put)),
               err) < 0)
        return error_code(err);
    int count = db_run(db,
                       "INSERT INTO depot_needs (root, pack, runs) SELECT $1, id, value"
                       " FROM json_each_text($3::text::json) JOIN depot_packs ON id = key"
                       " WHERE tenant = $2 AND put IS NULL FOR KEY SHARE OF depot_packs",
                       VALUES(TEXT(a->id), TEXT(a->tenant), TEXT(a->needs)), err);
    if (count >= 0 && (size_t)count != a->root->need_count)
        return error_set(err, ESTALE, "a pack was collected meanwhile");
    return MIN(count, 0);
}

int depot_roots_add(struct db *db, const char *tenant, const char *id, const char *put,
                    const struct depot_root *root, struct error *err)
{
    cleanup(buf_done) struct buf needs = { .limit = NEEDS_TEXT_MAX };
    buf_addc(&needs, '{');
    for (size_t i = 0; i < root->need_count; i++)
        buf_addf(&needs, "%s\"%s\":\"%s\"", i > 0 ? "," : "", root->needs[i].pack.id,
                 buf_str(&root->needs[i].runs));
    buf_addc(&needs, '}');
    if (buf_check(&needs, err) < 0)
        return error_code(err);
    return db_transact(db, add_root, &(struct addition){ tenant, id, put, root, needs.data }, err);
}

int depot_roots_drop(struct db *db, const char *id, struct error *err)
{
    return db_run(db,
                  "WITH gone AS (DELETE FROM depot_roots WHERE id = $1)"
                  " INSERT INTO depot_loose (pack) SELECT pack FROM depot_needs WHERE root = $1",
                  VALUES(TEXT(id)), err);
}

int depot_roots_after(struct db *db, const char *id, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM depot_roots WHERE id > $1 ORDER BY id LIMIT $2",
                    VALUES(TEXT(id), INT(DEPOT_BATCH)), db_add_id, ids, err);
}

int depot_packs_draft(struct db *db, const char *tenant, const char *put,
                      const struct pack_row *pack, struct error *err)
{
    char hash[HEX_SIZE];
    return db_run(db,
                  "INSERT INTO depot_packs (id, tenant, put, bytes, index_bytes, index_hash)"
                  " VALUES ($1, $2, $3, $4, $5, $6)",
                  VALUES(TEXT(pack->id), TEXT(tenant), TEXT(put), INT(pack->bytes),
                         INT(pack->index_bytes), TEXT(hex_of(pack->index_hash, hash))),
                  err);
}

int depot_packs_set_damaged(struct db *db, const char *id, bool damaged, struct error *err)
{
    return db_run(db, "UPDATE depot_packs SET damaged = $2 WHERE id = $1",
                  VALUES(TEXT(id), INT(damaged)), err);
}

int depot_trash_put(struct db *db, const char *put, struct error *err)
{
    return put ? db_run(db, TRASH_DRAFTS("put = $1"), VALUES(TEXT(put)), err)
               : db_run(db, TRASH_DRAFTS("node = this_node()"), NULL, err);
}

int depot_trash_abandoned(struct db *db, struct error *err)
{
    return db_run(db, TRASH_DRAFTS("adrift(node) OR created < now() - interval '12 hours'"), NULL,
                  err);
}

int depot_trash_loose(struct db *db, struct error *err)
{
    return db_run(db,
                  "WITH seen AS (DELETE FROM depot_loose WHERE serial IN"
                  "  (SELECT serial FROM depot_loose ORDER BY serial LIMIT $1) RETURNING pack),"
                  " gone AS (DELETE FROM depot_packs WHERE id IN (SELECT pack FROM seen)"
                  "  AND NOT EXISTS (SELECT FROM depot_needs WHERE pack = id) RETURNING id, bytes),"
                  " kept AS (INSERT INTO depot_trash (id, bytes, twice) SELECT *, 0 FROM gone)"
                  " SELECT 1 FROM seen",
                  VALUES(INT(DEPOT_BATCH)), err);
}

int depot_trash_take(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "UPDATE depot_trash SET due = now() + interval '5 minutes' WHERE id IN"
                    " (SELECT id FROM depot_trash WHERE due <= now() ORDER BY due LIMIT $1)"
                    " RETURNING id",
                    VALUES(INT(DEPOT_BATCH)), db_add_id, ids, err);
}

/* With commas between. */
static const char *joined(const struct buf *ids, char ret[static DEPOT_BATCH * ID_SIZE])
{
    size_t len = MIN(ids->len, (size_t)DEPOT_BATCH * ID_SIZE);
    *ret = '\0';
    memcpy(ret, buf_str(ids), len);
    for (size_t at = ID_SIZE; at < len; at += ID_SIZE)
        ret[at - 1] = ',';
    return ret;
}

static int add_bytes(const struct db_row *row, void *bytes, maybe_unused struct error *err)
{
    *(uint64_t *)bytes += (uint64_t)db_int(row, 0);
    return 0;
}

/* An hour is longer than a request's signature lasts, and the request after that. */
int depot_trash_forget(struct db *db, const struct buf *ids, uint64_t *bytes, struct error *err)
{
    char list[DEPOT_BATCH * ID_SIZE];
    return db_query(db,
                    "WITH done AS (SELECT * FROM depot_trash"
                    "  WHERE id = ANY (string_to_array($1, ','))),"
                    " gone AS (DELETE FROM depot_trash"
                    "  WHERE id IN (SELECT id FROM done WHERE twice = 0)),"
                    " later AS (UPDATE depot_trash"
                    "  SET twice = 0, bytes = 0, due = now() + interval '1 hour'"
                    "  WHERE id IN (SELECT id FROM done WHERE twice = 1))"
                    " SELECT bytes FROM done",
                    VALUES(TEXT(joined(ids, list))), add_bytes, bytes, err);
}

int depot_trash_return(struct db *db, const struct buf *ids, struct error *err)
{
    char list[DEPOT_BATCH * ID_SIZE];
    return db_run(db,
                  "UPDATE depot_trash SET due = now() WHERE id = ANY (string_to_array($1, ','))",
                  VALUES(TEXT(joined(ids, list))), err);
}
