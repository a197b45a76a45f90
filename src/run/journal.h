/* A journal is the record of one run: a numbered log of events in the catalog. Its writer only
 * appends. Readers, however many, read only the catalog, so nothing is reported before it is
 * written, and a slow one holds nobody up. All is safe from any thread. */
#pragma once
#include "catalog/runs.h"
#include "run/settings.h"

#define JOURNAL_EVENTS_MAX 10000
#define JOURNAL_SIZE_MAX (64 * MIB)  /* past either, an event `truncated` stands for the rest */
#define JOURNAL_LAST_MAX (128 * MIB) /* but the last event is always kept */

struct journals;
struct journal;

/* Marks as interrupted the runs that an earlier server or a lost node left, and begins pruning.
 * `settings` is borrowed for the process's life; it is NULL for a catalog that does not outlive the
 * process. */
must_check int journals_start(struct db *db, const struct journal_settings *settings,
                              struct journals **ret, struct error *err);

/* Asks every run to stop. Those that end from now on have been interrupted. */
void journals_interrupt(struct journals *journals);

/* ---- The writer. */

/* `about` is an object that describes the run in lists. The first event is `started`, {"id"}. */
must_check int journal_begin(struct journals *journals, struct run_shelf shelf, const json_t *about,
                             struct journal **ret, struct error *err);
const char *journal_id(const struct journal *journal);

/* Waits out an outage, up to a limit. If the event cannot be written, the run is asked to stop. */
void journal_add(struct journal *journal, const char *type, const json_t *data);

bool journal_stop_asked(const struct journal *journal);

/* Adds the last event, replaces `about`, syncs, and frees the journal. `cut_short` says that the
 * run failed, which is put down to a stop if one was asked for. If that event is NULL or cannot be
 * written, the run counts as interrupted. */
void journal_end(struct journal *journal, bool cut_short, const json_t *about, const char *type,
                 const json_t *data);

/* ---- Readers. A run on another shelf is as none: -ENOENT. One that is under way on another
 * node is to be read there: -EREMOTE. */

struct journal_reader {
    int fd;         /* readable when there may be more */
    int64_t after;  /* the number of the last event read; set it to skip */
    int64_t events; /* how many there were when it was opened */
    bool was_live;  /* likewise */

    struct journals *journals;
    struct run_shelf shelf;
    char id[ID_SIZE];
    struct journal *live;
    struct journal_reader *next;
};

/* `ret` starts zeroed, must not move, and is released whatever the result. It borrows `shelf`. */
must_check int journal_open(struct journals *journals, struct run_shelf shelf, const char *id,
                            struct journal_reader *ret, struct error *err);
void journal_close(struct journal_reader *reader);

/* Visits the next few events. Returns 0 once the run has ended and all are read; otherwise wait
 * for `fd` and call again. */
must_check int journal_read(struct journal_reader *reader, run_entry_visitor *visit, void *context,
                            struct error *err);

/* The run's `about`, with id, state, created_at, ended_at and events. */
must_check int journal_describe(struct journal_reader *reader, json_t **ret, struct error *err);
must_check int journal_row_json(const struct run_row *row, json_t **ret, struct error *err);

/* Asks the run to stop, and waits for that until the deadline. */
void journal_stop(struct journal_reader *reader, int64_t deadline);

must_check int journal_remove(struct journal_reader *reader, struct error *err);
