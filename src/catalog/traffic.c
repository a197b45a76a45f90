#include "catalog/traffic.h"

int traffic_add(struct db *db, const char *sandbox_id, struct traffic more, struct error *err)
{
    int r = db_run(db,
                   "INSERT INTO traffic SELECT id, $2, $3, $4, $5 FROM sandboxes WHERE id = $1"
                   " ON CONFLICT (sandbox) DO UPDATE SET sent = traffic.sent + $2,"
                   " received = traffic.received + $3, connections = traffic.connections + $4,"
                   " refused = traffic.refused + $5",
                   VALUES(TEXT(sandbox_id), INT((int64_t)more.sent), INT((int64_t)more.received),
                          INT((int64_t)more.connections), INT((int64_t)more.refused)),
                   err);
    return MIN(r, 0);
}

static int read_traffic(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(struct traffic *)ret = (struct traffic){ (uint64_t)db_int(row, 0), (uint64_t)db_int(row, 1),
                                               (uint64_t)db_int(row, 2), (uint64_t)db_int(row, 3) };
    return 0;
}

int traffic_get(struct db *db, const char *sandbox_id, struct traffic *ret, struct error *err)
{
    int rows =
        db_query(db, "SELECT sent, received, connections, refused FROM traffic WHERE sandbox = $1",
                 VALUES(TEXT(sandbox_id)), read_traffic, ret, err);
    if (rows == 0)
        *ret = (struct traffic){ 0 };
    return MIN(rows, 0);
}

static int add_decision(const struct db_row *row, void *array, struct error *err)
{
    json_t *decision = json_pack("{s:o, s:s, s:s}", "time", json_timestamp(db_int(row, 0)),
                                 "result", db_text(row, 1), "detail", db_text(row, 2));
    return json_array_append_new(array, decision) < 0 ? error_memory(err) : 0;
}

int traffic_decisions(struct db *db, const char *sandbox_id, int limit, json_t *array,
                      struct error *err)
{
    return db_query(db,
                    "SELECT time_ms, result, detail FROM audit WHERE sandbox = $1"
                    " AND operation = '" TRAFFIC_OPERATION "' ORDER BY number DESC LIMIT $2",
                    VALUES(TEXT(sandbox_id), INT(limit)), add_decision, array, err);
}
