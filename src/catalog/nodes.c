#include "catalog/nodes.h"

#include "base/text.h"

#define NOW_MS "epoch_ms(now())"
#define RENEWED_MS "min(epoch_ms(expires) - length_ms, " NOW_MS ")"

struct text {
    char *data;
    size_t size;
};

static int read_text(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    const struct text *ret = context;
    text_copy(ret->data, ret->size, db_text(row, 0));
    return 0;
}

struct listing {
    node_each *each;
    void *context;
};

static int read_node(const struct db_row *row, void *context, struct error *err)
{
    const struct listing *listing = context;
    const struct node_row node = {
        .id = db_text(row, 0),
        .name = db_text(row, 1),
        .address = db_text(row, 2),
        .version = db_text(row, 3),
        .fence = db_int(row, 4),
        .started_ms = db_int(row, 5),
        .seen_ms = db_int(row, 6),
        .late = db_int(row, 7),
        .drained = db_int(row, 8),
        .load = { (uint32_t)db_int(row, 9), (uint32_t)db_int(row, 10), db_int(row, 11),
                  db_int(row, 12) },
    };
    return listing->each(&node, listing->context, err);
}

int nodes_list(struct db *db, node_each *each, void *context, struct error *err)
{
    return db_query(db,
                    "SELECT id, name, address, version, fence, started_ms,"
                    "  coalesce(" RENEWED_MS ", seen_ms),"
                    "  epoch_ms(expires) - " NOW_MS " < length_ms * 3 / 5,"
                    "  drained, awake, max_instances, disk_full, draining"
                    " FROM nodes LEFT JOIN leases ON node = id ORDER BY name, started_ms",
                    NULL, read_node, &(struct listing){ each, context }, err);
}

int nodes_report(struct db *db, const struct node_load *load, struct error *err)
{
    int rows = db_run(db,
                      "UPDATE nodes SET awake = $1, max_instances = $2, disk_full = $3,"
                      "  draining = greatest(draining, $4) WHERE id = this_node()"
                      "  AND last_fence = current_setting('bothy.fence')::bigint",
                      VALUES(INT(load->awake), INT(load->max_instances), INT(load->disk_full),
                             INT(load->draining)),
                      err);
    return MIN(rows, 0);
}

int nodes_forget(struct db *db, int64_t age_ms, struct error *err)
{
    int rows = db_run(db, "DELETE FROM nodes WHERE seen_ms < " NOW_MS " - $1 AND adrift(id)",
                      VALUES(INT(age_ms)), err);
    return MIN(rows, 0);
}

int nodes_own_host(struct db *db, char *ret, size_t size, struct error *err)
{
    int rows = db_query(db, "SELECT host(inet_client_addr())", NULL, read_text,
                        &(struct text){ ret, size }, err);
    return MIN(rows, 0);
}

static int read_cluster(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct cluster_row *ret = context;
    text_copy(ret->id, sizeof(ret->id), db_text(row, 0));
    ret->shared = db_int(row, 1);
    return 0;
}

int cluster_row_settle(struct db *db, struct cluster_row *row, struct error *err)
{
    if (db_run(db, "INSERT INTO cluster (id, shared) VALUES ($1, $2 = 1) ON CONFLICT DO NOTHING",
               VALUES(TEXT(row->id), INT(row->shared)), err) < 0)
        return error_code(err);
    int rows = db_query(db, "SELECT id, shared FROM cluster", NULL, read_cluster, row, err);
    return MIN(rows, 0);
}

static int read_obstacles(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    *(struct obstacles *)context = (struct obstacles){
        .last_fence = db_int(row, 0),
        .other_nodes = (int)db_int(row, 1),
        .rival = (enum rivalry)db_int(row, 2),
        .rival_fence = db_int(row, 3),
        .rival_expires_ms = db_int(row, 4),
    };
    return 0;
}

int leases_obstacles(struct db *db, const struct lease *lease, struct obstacles *ret,
                     struct error *err)
{
    int rows = db_query(
        db,
        "SELECT own, others, kind, fence, epoch_ms(expires) FROM ("
        "  SELECT max(last_fence) FILTER (WHERE id = $1) AS own,"
        "    count(*) FILTER (WHERE id <> $1) AS others FROM nodes) AS counted"
        " LEFT JOIN ("
        "  SELECT CASE WHEN node = $1 THEN $5 WHEN key_digest <> $3 THEN $6 ELSE $7 END AS kind,"
        "    fence, expires FROM leases WHERE expires > now()"
        "  AND CASE WHEN node = $1 THEN place <> $2 ELSE key_digest <> $3 OR objects <> $4 END"
        "  ORDER BY fence LIMIT 1) AS rival ON true",
        VALUES(TEXT(lease->node), TEXT(lease->place), TEXT(lease->key_digest), TEXT(lease->objects),
               INT(RIVAL_SELF), INT(RIVAL_KEY), INT(RIVAL_OBJECTS)),
        read_obstacles, ret, err);
    return MIN(rows, 0);
}

static int read_number(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    *(int64_t *)context = db_int(row, 0);
    return 0;
}

int leases_next_fence(struct db *db, int64_t *ret, struct error *err)
{
    int rows = db_query(db, "SELECT nextval('fences')", NULL, read_number, ret, err);
    return MIN(rows, 0);
}

int leases_grant(struct db *db, const struct lease *lease, struct error *err)
{
    int64_t earlier_end_ms = 0; /* guests go on counting on that, even if this one is shorter */
    if (db_query(db, "DELETE FROM leases WHERE node = $1 RETURNING epoch_ms(expires)",
                 VALUES(TEXT(lease->node)), read_number, &earlier_end_ms, err) < 0 ||
        db_run(db,
               "INSERT INTO leases (fence, node, expires, length_ms, place, key_digest, objects)"
               " VALUES ($1, $2, greatest(clock_timestamp() + $3 * interval '1 ms',"
               "  to_timestamp($7 / 1000.0)), $3, $4, $5, $6)",
               VALUES(INT(lease->fence), TEXT(lease->node), INT(lease->length_ms),
                      TEXT(lease->place), TEXT(lease->key_digest), TEXT(lease->objects),
                      INT(earlier_end_ms)),
               err) < 0)
        return error_code(err);
    int rows = db_run(db,
                      "INSERT INTO nodes (id, name, address, version, last_fence, started_ms)"
                      " VALUES ($1, $2, $3, $4, $5, " NOW_MS ") ON CONFLICT (id) DO UPDATE SET"
                      "  name = $2, address = $3, version = $4, last_fence = $5,"
                      "  started_ms = excluded.started_ms, drained = 0, draining = 0",
                      VALUES(TEXT(lease->node), TEXT(lease->name), TEXT(lease->address),
                             TEXT(BOTHY_VERSION), INT(lease->fence)),
                      err);
    return MIN(rows, 0);
}

static int read_renewal(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    *(struct renewal *)context = (struct renewal){ db_int(row, 0), db_int(row, 1) };
    return 0;
}

/* One that was given up on may yet arrive, after a later one. */
int leases_renew(struct db *db, int64_t fence, struct renewal *ret, struct error *err)
{
    return db_query(db,
                    "UPDATE leases SET expires = greatest(expires, now() + length_ms * interval"
                    "  '1 ms') WHERE fence = $1 AND node = this_node() RETURNING " NOW_MS ","
                    "  EXISTS (SELECT FROM leases WHERE expires < now() AND fence <> $1)",
                    VALUES(INT(fence)), read_renewal, ret, err);
}

struct ending {
    int64_t fence; /* or 0 to look for one, by the next two */
    int64_t at_ms, longest_ms;
    struct text name;
    bool found;
};

static int end_lease(struct db *db, void *context, struct error *err)
{
    struct ending *ending = context;
    int64_t fence = ending->fence;
    if (!fence &&
        db_query(db,
                 "SELECT fence FROM leases WHERE node <> this_node() AND length_ms <= $2"
                 " AND epoch_ms(expires) < least($1, " NOW_MS ") LIMIT 1",
                 VALUES(INT(ending->at_ms), INT(ending->longest_ms)), read_number, &fence, err) < 0)
        return error_code(err);
    ending->found = fence;
    if (!fence)
        return 0;
    /* The deletion conflicts with any renewal since the look. */
    if (db_run(db,
               "UPDATE sandboxes SET awake = 0"
               " WHERE awake = 1 AND node = (SELECT node FROM leases WHERE fence = $1)",
               VALUES(INT(fence)), err) < 0)
        return error_code(err);
    return db_query(db,
                    "WITH ended AS (DELETE FROM leases WHERE fence = $1"
                    "  RETURNING node, " RENEWED_MS " AS renewed_ms)"
                    " UPDATE nodes SET seen_ms = renewed_ms, drained = (id = this_node())::integer,"
                    "  draining = 0, awake = 0 FROM ended WHERE id = node RETURNING name",
                    VALUES(INT(fence)), ending->name.data ? read_text : NULL, &ending->name, err);
}

int leases_revoke(struct db *db, int64_t at_ms, int64_t longest_ms, char *ret_name, size_t size,
                  struct error *err)
{
    struct ending ending = { .at_ms = at_ms, .longest_ms = longest_ms, .name = { ret_name, size } };
    return db_transact(db, end_lease, &ending, err) < 0 ? error_code(err) : ending.found;
}

int leases_give_up(struct db *db, int64_t fence, struct error *err)
{
    return db_transact(db, end_lease, &(struct ending){ .fence = fence }, err);
}

int claims_holder(struct db *db, const char *name, char ret[static ID_SIZE], struct error *err)
{
    return db_query(db, "SELECT node FROM claims WHERE name = $1 AND NOT adrift(node)",
                    VALUES(TEXT(name)), read_text, &(struct text){ ret, ID_SIZE }, err);
}

int claims_take(struct db *db, const char *name, struct error *err)
{
    return db_run(db,
                  "INSERT INTO claims (name, node) VALUES ($1, this_node()) ON CONFLICT (name)"
                  " DO UPDATE SET node = this_node() WHERE adrift(claims.node)",
                  VALUES(TEXT(name)), err);
}

int claims_drop(struct db *db, const char *name, struct error *err)
{
    int rows = db_run(db, "DELETE FROM claims WHERE name = $1 AND node = this_node()",
                      VALUES(TEXT(name)), err);
    return MIN(rows, 0);
}
