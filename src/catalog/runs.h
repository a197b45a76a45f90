/* Runs, and the events of each, which are only ever added to. */
#pragma once
#include "base/random.h"
#include "catalog/db.h"

#define RUN_RUNNING "running"
#define RUN_FINISHED "finished"
#define RUN_STOPPED "stopped"
#define RUN_INTERRUPTED "interrupted" /* also the type of such a run's last event */

/* Whose runs, and of what. */
struct run_shelf {
    const char *tenant, *kind;
};

/* Text is borrowed. */
struct run_row {
    const char *id, *state;
    const char *about; /* a JSON object */
    int64_t created_ms, ended_ms, events;
    const char *node;
};

struct run_entry {
    int64_t number; /* from 1, without gaps */
    const char *type;
    const char *data; /* JSON, in ASCII, on one line */
};

must_check int runs_add(struct db *db, struct run_shelf shelf, const char *id, const char *about,
                        struct error *err);

/* -ENOENT if the run is gone. */
must_check int runs_append(struct db *db, const char *id, const struct run_entry *entry,
                           struct error *err);

/* Adds the last event and sets `state` and `about`, in one step. `size` is of all its events. */
must_check int runs_end(struct db *db, const struct run_row *row, int64_t size,
                        const struct run_entry *last, struct error *err);

/* Both concern only runs that are running, on this node or adrift. The first appends ids, ID_SIZE
 * bytes each, for as many as `ids` has room. The second ends one, with an event that has `data`. */
must_check int runs_unended(struct db *db, struct buf *ids, struct error *err);
must_check int runs_interrupt(struct db *db, const char *id, const char *data, struct error *err);

struct run_selection {
    struct run_shelf shelf;
    const char *id, *state; /* NULL matches any */
    int64_t before_ms;      /* with the next, the place to go on from; INT64_MAX for the start */
    const char *before_id;
    uint32_t limit;
};

/* Both kinds are called with the database locked. */
typedef int run_visitor(const struct run_row *row, void *context, struct error *err);
typedef int run_entry_visitor(const struct run_entry *entry, void *context, struct error *err);

/* Newest first. Returns how many there were, as does the next. */
must_check int runs_list(struct db *db, const struct run_selection *selection, run_visitor *visit,
                         void *context, struct error *err);
must_check int runs_entries(struct db *db, const char *id, int64_t after, int64_t limit,
                            run_entry_visitor *visit, void *context, struct error *err);

must_check int runs_remove(struct db *db, const char *id, struct error *err);

/* Of runs that have ended, removes those from before `before_ms`, and all but each tenant's latest
 * `count`, or as many as reach `size` bytes. */
must_check int runs_prune(struct db *db, int64_t before_ms, int64_t count, int64_t size,
                          struct error *err);
