#include "catalog/runs.h"

#include "base/clock.h"

#define LAST_NUMBER "(SELECT coalesce(max(number), 0) FROM run_events WHERE run = runs.id)"
#define UNENDED "state = '" RUN_RUNNING "' AND (node = this_node() OR adrift(node))"
#define PRUNED_AT_ONCE 4096

int runs_add(struct db *db, struct run_shelf shelf, const char *id, const char *about,
             struct error *err)
{
    return db_run(
        db, "INSERT INTO runs (id, tenant, kind, created_ms, about) VALUES ($1, $2, $3, $4, $5)",
        VALUES(TEXT(id), TEXT(shelf.tenant), TEXT(shelf.kind), INT(clock_wall_ms()), TEXT(about)),
        err);
}

int runs_append(struct db *db, const char *id, const struct run_entry *entry, struct error *err)
{
    int added =
        db_run(db, "INSERT INTO run_events SELECT id, $2, $3, $4 FROM runs WHERE id = $1",
               VALUES(TEXT(id), INT(entry->number), TEXT(entry->type), TEXT(entry->data)), err);
    return added ? added : error_set(err, ENOENT, "the run has been deleted");
}

struct ending {
    const struct run_row *row;
    int64_t size;
    const struct run_entry *last;
};

static int end(struct db *db, void *context, struct error *err)
{
    const struct ending *e = context;
    if (runs_append(db, e->row->id, e->last, err) < 0)
        return error_code(err);
    return db_run(db,
                  "UPDATE runs SET state = $2, about = $3, ended_ms = $4, size = $5 WHERE id = $1",
                  VALUES(TEXT(e->row->id), TEXT(e->row->state), TEXT(e->row->about),
                         INT(clock_wall_ms()), INT(e->size)),
                  err);
}

int runs_end(struct db *db, const struct run_row *row, int64_t size, const struct run_entry *last,
             struct error *err)
{
    return db_transact(db, end, &(struct ending){ row, size, last }, err);
}

int runs_unended(struct db *db, struct buf *ids, struct error *err)
{
    return db_query(db, "SELECT id FROM runs WHERE " UNENDED " LIMIT $1",
                    VALUES(INT(db_room_for_ids(ids))), db_add_id, ids, err);
}

struct interruption {
    const char *id, *data;
};

static int interrupt(struct db *db, void *context, struct error *err)
{
    const struct interruption *i = context;
    int added =
        db_run(db,
               "INSERT INTO run_events SELECT id, " LAST_NUMBER " + 1, '" RUN_INTERRUPTED "', $2"
               " FROM runs WHERE id = $1 AND " UNENDED,
               VALUES(TEXT(i->id), TEXT(i->data)), err);
    if (added <= 0)
        return added;
    return db_run(db,
                  "UPDATE runs SET state = '" RUN_INTERRUPTED "', ended_ms = $2,"
                  " size = (SELECT sum(length(data)) FROM run_events WHERE run = runs.id)"
                  " WHERE id = $1",
                  VALUES(TEXT(i->id), INT(clock_wall_ms())), err);
}

int runs_interrupt(struct db *db, const char *id, const char *data, struct error *err)
{
    return db_transact(db, interrupt, &(struct interruption){ id, data }, err);
}

struct visit {
    run_visitor *row;
    run_entry_visitor *entry;
    void *context;
};

static int visit_row(const struct db_row *row, void *context, struct error *err)
{
    const struct visit *visit = context;
    const struct run_row run = { db_text(row, 0), db_text(row, 1), db_text(row, 2), db_int(row, 3),
                                 db_int(row, 4),  db_int(row, 5),  db_text(row, 6) };
    return visit->row(&run, visit->context, err);
}

#define SELECT(which)                                                                              \
    "SELECT id, state, about, created_ms, ended_ms, " LAST_NUMBER ", node FROM runs"               \
    " WHERE tenant = $1 AND kind = $2 AND " which

int runs_list(struct db *db, const struct run_selection *s, run_visitor *visit, void *context,
              struct error *err)
{
    return db_query(db,
                    s->id ? SELECT("id = $3")
                          : SELECT("state = coalesce($4, state) AND (created_ms, id) < ($5, $6)"
                                   " ORDER BY created_ms DESC, id DESC LIMIT $7"),
                    VALUES(TEXT(s->shelf.tenant), TEXT(s->shelf.kind), TEXT(s->id), TEXT(s->state),
                           INT(s->before_ms), TEXT(s->before_id), INT(s->limit)),
                    visit_row, &(struct visit){ .row = visit, .context = context }, err);
}

static int visit_entry(const struct db_row *row, void *context, struct error *err)
{
    const struct visit *visit = context;
    const struct run_entry entry = { db_int(row, 0), db_text(row, 1), db_text(row, 2) };
    return visit->entry(&entry, visit->context, err);
}

int runs_entries(struct db *db, const char *id, int64_t after, int64_t limit,
                 run_entry_visitor *visit, void *context, struct error *err)
{
    return db_query(db,
                    "SELECT number, type, data FROM run_events WHERE run = $1 AND number > $2"
                    " ORDER BY number LIMIT $3",
                    VALUES(TEXT(id), INT(after), INT(limit)), visit_entry,
                    &(struct visit){ .entry = visit, .context = context }, err);
}

int runs_remove(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM runs WHERE id = $1", VALUES(TEXT(id)), err);
}

int runs_prune(struct db *db, int64_t before_ms, int64_t count, int64_t size, struct error *err)
{
    static const char surplus[] =
        "SELECT id FROM (SELECT id, ended_ms, row_number() OVER latest AS place,"
        " sum(size) OVER latest - size AS later_size FROM runs WHERE state <> '" RUN_RUNNING "'"
        " WINDOW latest AS (PARTITION BY tenant ORDER BY ended_ms DESC, id)) AS ranked"
        " WHERE ended_ms < $1 OR place > $2 OR later_size >= $3 LIMIT $4";
    for (int found = PRUNED_AT_ONCE; found == PRUNED_AT_ONCE;) {
        cleanup(buf_done) struct buf ids = { .limit = (size_t)PRUNED_AT_ONCE * ID_SIZE };
        found = db_query(db, surplus,
                         VALUES(INT(before_ms), INT(count), INT(size), INT(PRUNED_AT_ONCE)),
                         db_add_id, &ids, err);
        if (found < 0)
            return found;
        for (size_t at = 0; at < ids.len; at += ID_SIZE) {
            if (runs_remove(db, ids.data + at, err) < 0)
                return error_code(err);
            db_give_way();
        }
    }
    return 0;
}
