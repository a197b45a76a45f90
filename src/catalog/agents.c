#include "catalog/agents.h"

#include "base/text.h"

#define SPEC_TEXT_MAX (4 * MIB)

#define COLUMNS                                                                                    \
    "id, tenant, name, kind, parent, sandbox, checkpoint, lends, waiting, deleted, created_ms, "   \
    "updated_ms, sent, ended, stopped, events, size, steps, input_tokens, output_tokens, cpu_ms, " \
    "memory_mb_ms, unrestored, title, status, node, tie"
#define WITHIN_REACH "(node = this_node() OR adrift(node))"
#define STATE                                                                                      \
    "CASE WHEN ended >= sent THEN 'idle' WHEN waiting = 1 THEN 'waiting' ELSE 'working' END"
#define UNSETTLED                                                                                  \
    "(sent > ended OR deleted = 1 OR (lends = 1 AND sandbox <> ''))" /* as indexed                 \
                                                                      */

const char *agent_row_state(const struct agent_row *row)
{
    if (row->ended >= row->sent)
        return "idle";
    return row->waiting ? "waiting" : "working";
}

static int read_row(const struct db_row *row, void *context, maybe_unused struct error *err)
{
    struct agent_row *ret = (*(struct agent_row **)context)++;
    int column = 0;
    text_copy(ret->id, sizeof(ret->id), db_text(row, column++));
    text_copy(ret->tenant, sizeof(ret->tenant), db_text(row, column++));
    text_copy(ret->name, sizeof(ret->name), db_text(row, column++));
    text_copy(ret->kind, sizeof(ret->kind), db_text(row, column++));
    text_copy(ret->parent, sizeof(ret->parent), db_text(row, column++));
    text_copy(ret->sandbox, sizeof(ret->sandbox), db_text(row, column++));
    text_copy(ret->checkpoint, sizeof(ret->checkpoint), db_text(row, column++));
    ret->lends = db_int(row, column++);
    ret->waiting = db_int(row, column++);
    ret->deleted = db_int(row, column++);
    struct agent_totals *totals = &ret->totals;
    int64_t *numbers[] = {
        &ret->created_ms,      &ret->updated_ms,       &ret->sent,      &ret->ended,
        &ret->stopped,         &ret->events,           &ret->size,      &totals->steps,
        &totals->input_tokens, &totals->output_tokens, &totals->cpu_ms, &totals->memory_mb_ms,
    };
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        *numbers[i] = db_int(row, column++);
    ret->unrestored = db_int(row, column++);
    text_copy(ret->title, sizeof(ret->title), db_text(row, column++));
    text_copy(ret->status, sizeof(ret->status), db_text(row, column++));
    text_copy(ret->node, sizeof(ret->node), db_text(row, column++));
    text_copy(ret->tie, sizeof(ret->tie), db_text(row, column));
    return 0;
}

static int read_number(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

struct addition {
    struct agent_row row;
    const json_t *spec;
    int64_t max;
    const char *origin;
};

static int copy_origin(struct db *db, const char *origin, struct agent_row *row, struct error *err)
{
    if (db_run(db,
               "INSERT INTO agent_events SELECT $2, number, turn, type, notes, data"
               " FROM agent_events WHERE agent = $1 AND number <= $3 AND turn <= $4",
               VALUES(TEXT(origin), TEXT(row->id), INT(row->events), INT(row->ended)), err) < 0 ||
        db_run(db,
               "INSERT INTO agent_checkpoints SELECT $2, checkpoint FROM agent_checkpoints"
               " WHERE agent = $1",
               VALUES(TEXT(origin), TEXT(row->id)), err) < 0)
        return error_code(err);
    return db_query(db, "SELECT sum(length(data)) FROM agent_events WHERE agent = $1",
                    VALUES(TEXT(row->id)), read_number, &row->size, err);
}

static int add(struct db *db, void *context, struct error *err)
{
    struct addition *a = context;
    struct agent_row *row = &a->row;
    int added = db_run(db,
                       "INSERT INTO agents (id, tenant, name, kind, parent, lends, created_ms, tie)"
                       " SELECT $1, $2, nullif($3, ''), $4, $5, $6, $7, $9"
                       " WHERE (SELECT count(*) FROM agents WHERE tenant = $2) < $8",
                       VALUES(TEXT(row->id), TEXT(row->tenant), TEXT(row->name), TEXT(row->kind),
                              TEXT(row->parent), INT(row->lends), INT(row->created_ms), INT(a->max),
                              TEXT(row->tie)),
                       err);
    if (added == 0)
        return error_set(err, EMLINK, "the tenant has its limit of %jd agents: delete some",
                         (intmax_t)a->max);
    if (added < 0 || (a->origin && copy_origin(db, a->origin, row, err) < 0) ||
        agent_rows_save(db, row, err) < 0)
        return error_code(err);
    return agent_rows_set_spec(db, row->id, a->spec, err);
}

int agent_rows_add(struct db *db, const struct agent_row *row, const json_t *spec, int64_t max,
                   const char *origin, struct error *err)
{
    return db_transact(db, add, &(struct addition){ *row, spec, max, origin }, err);
}

int agent_rows_save(struct db *db, const struct agent_row *row, struct error *err)
{
    const struct agent_totals *totals = &row->totals;
    return db_run(db,
                  "UPDATE agents SET sandbox = $2, checkpoint = $3, waiting = $4, deleted = $5,"
                  " name = CASE WHEN $5 = 1 THEN NULL ELSE name END, updated_ms = $6, sent = $7,"
                  " ended = $8, stopped = $9, events = $10, size = $11, steps = $12,"
                  " input_tokens = $13, output_tokens = $14, cpu_ms = $15, memory_mb_ms = $16,"
                  " unrestored = $17, title = $18, status = $19 WHERE id = $1",
                  VALUES(TEXT(row->id), TEXT(row->sandbox), TEXT(row->checkpoint),
                         INT(row->waiting), INT(row->deleted), INT(row->updated_ms), INT(row->sent),
                         INT(row->ended), INT(row->stopped), INT(row->events), INT(row->size),
                         INT(totals->steps), INT(totals->input_tokens), INT(totals->output_tokens),
                         INT(totals->cpu_ms), INT(totals->memory_mb_ms), INT(row->unrestored),
                         TEXT(row->title), TEXT(row->status)),
                  err);
}

int agent_rows_retie(struct db *db, const struct agent_row *row, struct error *err)
{
    return db_run(db, "UPDATE agents SET tie = $2, node = $3 WHERE id = $1 OR parent = $1",
                  VALUES(TEXT(row->id), TEXT(row->tie), TEXT(row->node)), err);
}

int agent_rows_remove(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM agents WHERE id = $1", VALUES(TEXT(id)), err);
}

int agent_rows_get(struct db *db, const char *tenant, const char *id_or_name, struct agent_row *ret,
                   struct error *err)
{
    return db_query(db,
                    tenant ? "SELECT " COLUMNS " FROM agents WHERE deleted = 0 AND"
                             " id IN ($2, (SELECT id FROM agents WHERE tenant = $1 AND name = $2))"
                             " AND tenant || '' = $1" /* which no index can serve */
                             " ORDER BY id = $2 DESC LIMIT 1"
                           : "SELECT " COLUMNS " FROM agents WHERE id = $2",
                    VALUES(TEXT(tenant), TEXT(id_or_name)), read_row, &ret, err);
}

int agent_rows_await(struct db *db, const char *id, struct agent_row *ret, struct error *err)
{
    return db_query(db, "UPDATE agents SET events = events WHERE id = $1 RETURNING " COLUMNS,
                    VALUES(TEXT(id)), read_row, &ret, err);
}

int agent_rows_get_spec(struct db *db, const char *id, json_t **ret, struct error *err)
{
    int found = db_query(db, "SELECT spec FROM agent_specs WHERE agent = $1", VALUES(TEXT(id)),
                         db_read_json, ret, err);
    return found ? found : error_set(err, ENOENT, "the agent has been deleted");
}

int agent_rows_set_spec(struct db *db, const char *id, const json_t *spec, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = SPEC_TEXT_MAX };
    json_write(&text, spec, 0);
    if (buf_check(&text, err) < 0)
        return error_code(err);
    return db_run(db,
                  "INSERT INTO agent_specs VALUES ($1, $2)"
                  " ON CONFLICT (agent) DO UPDATE SET spec = excluded.spec",
                  VALUES(TEXT(id), TEXT(text.data)), err);
}

int agent_rows_list(struct db *db, const struct agent_selection *s, struct agent_row *ret,
                    struct error *err)
{
    return db_query(db,
                    "SELECT " COLUMNS " FROM agents WHERE tenant = $1 AND deleted = 0"
                    " AND kind = coalesce($2, kind) AND ($3 IS NULL OR $3 = " STATE ")"
                    " AND parent = coalesce($4, parent) AND (created_ms, id) < ($5, $6)"
                    " ORDER BY created_ms DESC, id DESC LIMIT $7",
                    VALUES(TEXT(s->tenant), TEXT(s->kind), TEXT(s->state), TEXT(s->parent),
                           INT(s->before_ms), TEXT(s->before_id ?: ""), INT(s->limit)),
                    read_row, &ret, err);
}

int agent_rows_count_busy(struct db *db, const char *tenant, struct error *err)
{
    return db_run(db,
                  "SELECT 1 FROM agents INDEXED BY agents_unsettled WHERE " UNSETTLED
                  " AND tenant = $1 AND sent > ended AND parent = ''",
                  VALUES(TEXT(tenant)), err);
}

int agent_rows_children(struct db *db, const char *parent, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM agents WHERE parent = $1 LIMIT $2",
                    VALUES(TEXT(parent), INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int agent_rows_unsettled(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM agents WHERE " UNSETTLED " AND node = this_node() LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int agent_rows_stranded(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT DISTINCT coalesce(nullif(parent, ''), id) FROM agents WHERE " UNSETTLED
                    " AND waiting = 0 AND adrift(node) LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int agent_rows_unrestored(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM agents WHERE unrestored = 1 AND deleted = 0 AND " WITHIN_REACH
                    " LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int agent_rows_stale(struct db *db, int64_t before_ms, struct buf *ids, struct error *err)
{
    return db_query(db,
                    "SELECT id FROM agents WHERE updated_ms < $1 AND " STATE
                    " <> 'working' AND " WITHIN_REACH " LIMIT $2",
                    VALUES(INT(before_ms), INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

int agent_events_add(struct db *db, const char *agent, const struct stored_event *event,
                     struct error *err)
{
    return db_run(db, "INSERT INTO agent_events VALUES ($1, $2, $3, $4, $5, $6)",
                  VALUES(TEXT(agent), INT(event->number), INT(event->turn), TEXT(event->type),
                         TEXT(event->notes), TEXT(event->data)),
                  err);
}

struct reading {
    run_entry_visitor *visit;
    void *context;
};

static int read_entry(const struct db_row *row, void *context, struct error *err)
{
    const struct reading *reading = context;
    return reading->visit(&(struct run_entry){ db_int(row, 0), db_text(row, 1), db_text(row, 2) },
                          reading->context, err);
}

int agent_events_read(struct db *db, const char *agent, int64_t after, int64_t limit,
                      run_entry_visitor *visit, void *context, struct error *err)
{
    return db_query(db,
                    "SELECT number, type, data FROM agent_events WHERE agent = $1 AND number > $2"
                    " ORDER BY number LIMIT $3",
                    VALUES(TEXT(agent), INT(after), INT(limit)), read_entry,
                    &(struct reading){ visit, context }, err);
}

static int read_record(const struct db_row *row, void *records, struct error *err)
{
    cleanup(json_done) json_t *notes = NULL, *data = NULL;
    if (db_json(row, 3, &notes, err) < 0 || db_json(row, 4, &data, err) < 0)
        return error_code(err);
    json_t *record = json_pack("{sI sI ss sO sO}", "number", (json_int_t)db_int(row, 0), "turn",
                               (json_int_t)db_int(row, 1), "type", db_text(row, 2), "notes", notes,
                               "data", data);
    return json_array_append_new(records, record) < 0 ? error_memory(err) : 0;
}

/* The index alone picks and orders them, so that no other event's data is read. */
#define RECORDS(order)                                                                             \
    "SELECT number, turn, type, notes, CASE WHEN $6 = 1 THEN 'null' ELSE data END FROM "           \
    "agent_events"                                                                                 \
    " WHERE agent = $1 AND number IN (SELECT number FROM agent_events INDEXED BY agent_records"    \
    "  WHERE agent = $1 AND notes IS NOT NULL AND type IN (SELECT value FROM json_each($2))"       \
    "  AND $3 IN (0, turn) AND number <= $4 AND ($5 IS NULL OR notes = $5)" order ")"              \
    " ORDER BY number"

int agent_records(struct db *db, const struct record_query *q, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *records = json_array();
    if (!records)
        return error_memory(err);
    if (db_query(db, q->last ? RECORDS(" ORDER BY number DESC LIMIT 1") : RECORDS(""),
                 VALUES(TEXT(q->agent), TEXT(q->types), INT(q->turn), INT(q->through ?: INT64_MAX),
                        TEXT(q->notes), INT(q->brief)),
                 read_record, records, err) < 0)
        return error_code(err);
    *ret = take_ptr(&records);
    return 0;
}

int agent_events_remove(struct db *db, const char *agent, struct error *err)
{
    return db_run(db, "DELETE FROM agent_events WHERE agent = $1", VALUES(TEXT(agent)), err);
}

int agent_checkpoints_add(struct db *db, const char *agent, const char *checkpoint,
                          struct error *err)
{
    return db_run(db, "INSERT INTO agent_checkpoints VALUES ($1, $2) ON CONFLICT DO NOTHING",
                  VALUES(TEXT(agent), TEXT(checkpoint)), err);
}

int agent_checkpoints_drop(struct db *db, const char *agent, struct error *err)
{
    return db_run(db, "DELETE FROM agent_checkpoints WHERE agent = $1", VALUES(TEXT(agent)), err);
}
