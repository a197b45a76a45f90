/* Agents, their events, and the checkpoints that they keep. */
#pragma once
#include "catalog/runs.h"
#include "catalog/sandboxes.h"

#define AGENT_KIND_SIZE 32
#define AGENT_TITLE_SIZE 201
#define AGENT_STATUS_SIZE 16

struct agent_totals {
    int64_t steps, input_tokens, output_tokens, cpu_ms, memory_mb_ms;
};

/* Text is empty for none. */
struct agent_row {
    char id[ID_SIZE], tenant[TENANT_SIZE], name[SANDBOX_NAME_SIZE], kind[AGENT_KIND_SIZE];
    char parent[ID_SIZE], sandbox[ID_SIZE];
    char checkpoint[ID_SIZE];       /* the last that its files were known to match */
    bool unrestored;                /* a rewind has yet to put them back to that */
    char title[AGENT_TITLE_SIZE];   /* how its first message begins */
    char status[AGENT_STATUS_SIZE]; /* how its last turn ended */
    bool lends, waiting, deleted;
    int64_t created_ms, updated_ms;
    int64_t sent, ended, stopped; /* the last turn that has a message, has ended, or is to stop */
    int64_t events, size;         /* the last one's number; the bytes of all */
    struct agent_totals totals;
    char node[ID_SIZE], tie[TIE_SIZE]; /* see sandbox/owner.h. Saving the row changes neither */
};

/* -EEXIST if the name is taken; -EMLINK if the tenant has `max` already. With an `origin`, it gets
 * that agent's checkpoints, and its events up to the row's `events` and `ended`. */
must_check int agent_rows_add(struct db *db, const struct agent_row *row, const json_t *spec,
                              int64_t max, const char *origin, struct error *err);
must_check int agent_rows_save(struct db *db, const struct agent_row *row, struct error *err);
must_check int agent_rows_retie(struct db *db, const struct agent_row *row, struct error *err);
must_check int agent_rows_remove(struct db *db, const char *id, struct error *err);

/* Returns how many it found. With no `tenant` it takes only an id, and finds deleted ones too. */
must_check int agent_rows_get(struct db *db, const char *tenant, const char *id_or_name,
                              struct agent_row *ret, struct error *err);

/* The same by id, once any transaction that is changing it has ended. */
must_check int agent_rows_await(struct db *db, const char *id, struct agent_row *ret,
                                struct error *err);

must_check int agent_rows_get_spec(struct db *db, const char *id, json_t **ret, struct error *err);
must_check int agent_rows_set_spec(struct db *db, const char *id, const json_t *spec,
                                   struct error *err);

struct agent_selection {
    const char *tenant;
    const char *kind, *state, *parent; /* NULL matches any */
    int64_t before_ms; /* with the next, the place to go on from; INT64_MAX for the start */
    const char *before_id;
    uint32_t limit;
};

/* Fills `ret`, which has room for the limit, newest first. Returns how many. */
must_check int agent_rows_list(struct db *db, const struct agent_selection *selection,
                               struct agent_row *ret, struct error *err);
const char *agent_row_state(const struct agent_row *row);

/* Those with a turn under way or due, children aside. */
must_check int agent_rows_count_busy(struct db *db, const char *tenant, struct error *err);

/* These append ids, ID_SIZE bytes each, for as many as `ids` has room. An agent is unsettled if it
 * has a turn to run, a sandbox to give back, or a deletion to finish; only this node's are given.
 * The stranded are the same among those adrift, less any that waits for a person, and with a
 * child's parent in its place. The last two give this node's and those adrift. */
must_check int agent_rows_children(struct db *db, const char *parent, struct buf *ids,
                                   struct error *err);
must_check int agent_rows_unsettled(struct db *db, struct buf *ids, struct error *err);
must_check int agent_rows_stranded(struct db *db, struct buf *ids, struct error *err);
must_check int agent_rows_unrestored(struct db *db, struct buf *ids, struct error *err);
must_check int agent_rows_stale(struct db *db, int64_t before_ms, struct buf *ids,
                                struct error *err);

/* ---- Events. A *record* is one that has notes: a JSON object that readers never see. Only records
 * decide what an agent does next. */

struct stored_event {
    int64_t number, turn;
    const char *type, *notes, *data; /* `notes` is NULL unless it is a record */
};

must_check int agent_events_add(struct db *db, const char *agent, const struct stored_event *event,
                                struct error *err);

/* For readers. Returns how many there were. */
must_check int agent_events_read(struct db *db, const char *agent, int64_t after, int64_t limit,
                                 run_entry_visitor *visit, void *context, struct error *err);

struct record_query {
    const char *agent;
    const char *types; /* a JSON array */
    int64_t turn;      /* 0 for any */
    int64_t through;   /* the highest number; 0 for any */
    const char *notes; /* optional: exactly these */
    bool last;         /* only the last that matches */
    bool brief;        /* without their data */
};

/* An array of {"number", "turn", "type", "notes", "data"}, in order. */
must_check int agent_records(struct db *db, const struct record_query *query, json_t **ret,
                             struct error *err);

must_check int agent_events_remove(struct db *db, const char *agent, struct error *err);

/* ---- Checkpoints, which branches share. */

must_check int agent_checkpoints_add(struct db *db, const char *agent, const char *checkpoint,
                                     struct error *err);

/* Lets go of them all, and deletes those that no other agent keeps. */
must_check int agent_checkpoints_drop(struct db *db, const char *agent, struct error *err);
