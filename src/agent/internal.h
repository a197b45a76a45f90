/* What the core's own files share. Locks are taken in this order: an agent's `turnstile`, a turn's
 * `lock`, the agent's `lock`, its parent's, the catalog's. The registry's is never held with an
 * agent's `lock`. */
#pragma once
#include "agent/history.h"
#include "agent/meter.h"
#include "agent/toolbox.h"
#include "base/lock.h"
#include "catalog/agents.h"
#include "model/model.h"

#include <stdatomic.h>

struct agents {
    struct agents_config config;
    struct db *db;
    atomic_bool suspended;
    int suspended_fd; /* readable from then on */
    atomic_uint workers;

    pthread_mutex_t lock; /* over the registry */
    struct agent *held;
};

struct agent {
    struct agents *agents;
    struct agent *parent; /* a handle, or NULL */
    const struct agent_kind *kind;
    char id[ID_SIZE], tenant[TENANT_SIZE], name[SANDBOX_NAME_SIZE]; /* for use with no lock */
    atomic_uint handles;
    struct agent *next;

    pthread_mutex_t turnstile; /* one at a time of what users do to it, but stop and decide */

    pthread_mutex_t lock; /* over the rest */
    struct agent_row row; /* as it is stored */
    bool in_doubt;        /* or perhaps not, so nothing is written until agent_recall() */
    bool has_worker;
    struct turn *turn; /* the one under way */
    struct trace_reader *readers;
};

/* ---- agent.c */

/* By id, whoever's it is, and even if its deletion has begun. */
must_check int agent_open(struct agents *agents, const char *id, struct agent **ret,
                          struct error *err);

struct agent_row agent_snapshot(struct agent *agent);

/* A row for a new agent. -EINVAL for a bad name. */
must_check int agent_draft(const char *tenant, const char *name, const struct agent_kind *kind,
                           struct agent_row *ret, struct error *err);

/* -ENOENT once its deletion has begun. */
must_check int agent_check_alive(struct agent *agent, struct error *err);

json_t *totals_show(const struct agent_totals *totals);

/* ---- trace.c */

/* Both values are borrowed. `data` gets the members that every event has. */
struct event {
    const char *type, *runtime;
    int64_t turn;
    json_t *data;
    const json_t *notes; /* optional: they make it a record; see catalog/agents.h */
    bool wipes;          /* every earlier event goes */
    uint32_t busy_max;   /* optional: -EAGAIN if the tenant has so many agents at work */
};

/* These two need the agent's lock, and make `row`, a changed copy of its own, the agent's. */
must_check int agent_save(struct agent *agent, const struct agent_row *row, struct error *err);
must_check int trace_append(struct agent *agent, struct agent_row row, const struct event *event,
                            struct error *err);

/* A write that got no answer may have been made. This finds out, for it and its parent. */
must_check int agent_recall(struct agent *agent, struct error *err);

/* Needs the agent's lock. Gives it and its children another tie, and with that perhaps a node. */
must_check int agent_retie(struct agent *agent, const char *tie, const char *node,
                           struct error *err);

bool trace_is_full(const struct agents *agents, const struct agent_row *row);

/* The last record that matches, or NULL. The query's `agent` and `last` are filled in. */
must_check int trace_last(struct agent *agent, struct record_query query, json_t **ret,
                          struct error *err);

/* The kind's memory as the last such record left it: a new object. */
#define HAVE_MEMORY "[\"stage\", \"turn_ended\", \"rewound\"]"
must_check int trace_memory(struct agent *agent, struct record_query query, json_t **ret,
                            struct error *err);

/* Makes the reader's descriptor unreadable until the agent next changes. */
void trace_drain(const struct trace_reader *reader);

/* ---- worker.c */

/* Gives it a thread, if a turn is due and it has none. */
must_check int worker_engage(struct agent *agent, struct error *err);

typedef int child_action(struct agent *child, int64_t deadline, struct error *err);
must_check int agent_each_child(struct agent *agent, child_action *act, int64_t deadline,
                                struct error *err);

/* ---- home.c: the agent's sandbox. */

/* The tie of the sandbox that `spec` borrows. Leaves `ret` alone if it borrows none. */
must_check int home_find_tie(struct engine *engine, const char *tenant, const json_t *spec,
                             char ret[static TIE_SIZE], struct error *err);

/* Needs the turnstile. If it has yet to borrow a sandbox that another node has, it goes there:
 * -EREMOTE. */
must_check int home_follow(struct agent *agent, struct error *err);

/* Makes one of its own, or finds the one that a crash left half recorded. */
must_check int home_make(struct agent *agent, struct sandbox_spec spec, struct sandbox **ret,
                         struct error *err);

/* Needs the agent's lock. Deletes the sandbox, unless it is borrowed, and forgets it. */
must_check int home_give_up(struct agent *agent, struct error *err);

/* Puts it to sleep if nothing runs in it. */
void home_rest(struct agent *agent);

/* ---- rewind.c */

/* Needs the turnstile. Puts the files back, if a rewind has yet to. */
must_check int rewind_finish(struct agent *agent, struct error *err);

/* ---- turn.c */

enum ending {
    ENDING_COMPLETED,
    ENDING_FAILED,
    ENDING_STOPPED,
    ENDING_STUCK,
    ENDING_LIMIT,
};

struct rest {
    pthread_t thread;
    bool under_way, saves;
    int end_fd;
};

struct turn {
    struct agent *agent;
    int64_t number;
    json_t *spec, *message, *memory;
    struct turn_limits limits;
    _Atomic int64_t deadline;
    atomic_bool stopped;
    atomic_bool paused;
    int stopped_fd;      /* readable once it is either */
    struct error outage; /* that paused it */

    json_t *records; /* what an earlier server stored of it */
    size_t replayed;
    bool in_stage, stage_again;
    int64_t files_reset; /* an event: what was done to files before it may have been lost */

    struct sandbox *sandbox;
    bool sandbox_is_gone;
    bool unsaved;     /* its files may differ from the last checkpoint */
    bool save_failed; /* the last time */
    struct rest rest;
    int64_t thought_ms; /* how long the last reply took */

    bool has_conversed;
    struct guidance guidance;
    struct toolbox *toolbox; /* with the guidance and the history, from the first need of one */
    struct model *model;     /* keeps its connection, and what it has refused, from step to step */
    json_t *words;           /* the model's last */
    enum ending halted;      /* at a limit, or stuck; and why */
    struct error halted_by;
    json_t *result;
    bool result_is_bad;

    pthread_mutex_t lock; /* over the rest */
    bool has_history;
    struct history history;
    struct agent_meter meter;
    struct agent_totals spent;    /* less what `meter` has */
    struct agent_totals recorded; /* as much as the agent's row includes */
};

/* Runs the agent's next turn. It has ended unless this fails; -ECOMM if an outage paused it. */
must_check int turn_take(struct agent *agent, struct error *err);

/* Needs the agent's lock. */
void turn_ask_to_stop(struct turn *turn);

/* -ECANCELED if it is to give up. */
must_check int turn_check(const struct turn *turn, struct error *err);

/* This thread's transfers give up with the turn, since a sandbox can stall them for ever. */
void turn_bind_thread(struct turn *turn);

/* Stores a record, and takes `data` and `notes`. Gives its number. Safe from
 * any thread. */
must_check int64_t turn_record(struct turn *turn, const char *type, const char *runtime,
                               json_t *data, json_t *notes, struct error *err);

/* The next of the earlier server's records, which is then used up, if it is of that type. */
const json_t *turn_replay(struct turn *turn, const char *type);

/* Fails unless they are all used up, as they must be before anything new is done. */
must_check int turn_check_replayed(const struct turn *turn, struct error *err);

struct agent_totals turn_totals(struct turn *turn);

/* Of its limit, which it must have. Less than 0 once that is passed. */
int64_t turn_tokens_left(struct turn *turn);

/* An error as a record keeps it: the message in its data, and the code in its notes. */
json_t *error_show(const struct error *err);
must_check int error_replay(const json_t *record, struct error *err);

/* ---- recovery.c */

/* At the start of a turn: records a loss of files, unless the trace has it already. */
must_check int recovery_notice(struct turn *turn, struct error *err);

/* ---- rest.c: what goes on while the turn has no use for its sandbox. */

/* Until rest_end(), the sandbox sleeps whenever nothing runs in it. With `save` it first gets a
 * checkpoint, if one is due, which rest_end() waits for. */
void rest_begin(struct turn *turn, bool save);
void rest_end(struct turn *turn);

/* That checkpoint, at once. A failure is reported in the trace. */
void turn_save_files(struct turn *turn);

/* ---- think.c and calls.c: the two halves of a step. */

/* Opens the history, the guidance and the toolbox, unless they are open. */
must_check int think_prepare(struct turn *turn, struct error *err);

/* Asks the model, stores its reply, and gives that as a record. -EDQUOT at a limit. */
must_check int think(struct turn *turn, json_t **ret, struct error *err);

static inline const json_t *reply_message(const json_t *record)
{
    return json_object_get(json_object_get(record, "data"), "message");
}

/* How often each call has failed since one last changed anything. */
struct failures {
    json_t *counts;
    struct error stuck; /* its code is 0 unless one has failed too often */
    bool cut_short;     /* the model ran out of tokens in what would be its last words */
};

/* Sees to it that each call of the reply, a record, has a result: after a failure too, unless the
 * turn is suspended. */
must_check int calls_answer(struct turn *turn, const json_t *reply, struct failures *failures,
                            struct error *err);
