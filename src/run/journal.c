#include "run/journal.h"

#include "base/io.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/share.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#define READ_AT_ONCE 64
#define PRUNE_EVERY_MS 60000
#define SWEEP_EVERY_MS 1000
#define SWEPT_AT_ONCE 100000
#define OUTAGE_WAIT_MS 300000
#define OUTAGE_RETRY_MS 250
#define CUT_OFF "{\"message\":\"the server stopped before the run had ended\"}"

struct journals {
    struct db *db;
    const struct journal_settings *settings;
    atomic_bool interrupted;
    pthread_mutex_t lock; /* over the list, and every list of readers */
    struct journal *live;
};

struct journal {
    struct journals *journals;
    char id[ID_SIZE];
    atomic_bool stop_asked;
    struct journal_reader *readers;
    struct journal *next;

    pthread_mutex_t pen; /* over the rest */
    int64_t events;
    size_t size;
    bool truncated;
    struct error failure; /* to write an event; its code is 0 if there was none */
};

static int prune(const struct journals *journals, struct error *err)
{
    const struct journal_settings *s = journals->settings;
    return runs_prune(journals->db, clock_wall_ms() - s->retention_days * DAY_MS, s->max_kept,
                      (int64_t)(s->max_size_mb * MIB), err);
}

static void *keep_pruning(void *journals)
{
    for (struct error err;; sleep_ms(PRUNE_EVERY_MS))
        if (cluster_is_my_share("old runs") && prune(journals, &err) < 0 && err.code != ECOMM)
            log_warn("remove old runs: %s", err.message);
    return NULL;
}

/* Needs the lock. */
static struct journal *find_live(const struct journals *journals, const char *id)
{
    struct journal *journal = journals->live;
    while (journal && !streq(journal->id, id))
        journal = journal->next;
    return journal;
}

static bool has_writer(struct journals *journals, const char *id)
{
    HOLD(&journals->lock);
    return find_live(journals, id);
}

/* Ends the runs that nobody will. A writer comes before its row, and goes after its end. */
static int sweep(struct journals *journals, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)SWEPT_AT_ONCE * ID_SIZE };
    if (runs_unended(journals->db, &ids, err) < 0)
        return error_code(err);
    for (size_t at = 0; at < ids.len; at += ID_SIZE)
        if (!has_writer(journals, ids.data + at) &&
            runs_interrupt(journals->db, ids.data + at, CUT_OFF, err) < 0)
            return error_code(err);
    return 0;
}

static void *keep_sweeping(void *journals)
{
    for (struct error err;;) {
        sleep_ms(SWEEP_EVERY_MS);
        if (sweep(journals, &err) < 0 && err.code != ECOMM)
            log_warn("end abandoned runs: %s", err.message);
    }
    return NULL;
}

int journals_start(struct db *db, const struct journal_settings *settings, struct journals **ret,
                   struct error *err)
{
    cleanup(mem_done) struct journals *journals = malloc(sizeof(*journals));
    if (!journals)
        return error_memory(err);
    *journals = (struct journals){ db, settings, .lock = PTHREAD_MUTEX_INITIALIZER };
    if (settings &&
        (sweep(journals, err) < 0 || thread_start_detached(keep_pruning, journals, err) < 0))
        return error_code(err);
    *ret = take_ptr(&journals);
    return db_is_postgres(db) ? thread_start_detached(keep_sweeping, *ret, err) : 0;
}

void journals_interrupt(struct journals *journals)
{
    journals->interrupted = true;
}

/* ---- The writer. */

static int encode(struct buf *out, const json_t *value, struct error *err)
{
    out->limit = JOURNAL_LAST_MAX;
    json_write(out, value, JSON_ENSURE_ASCII);
    return buf_check(out, err);
}

static void wake_readers(const struct journal *journal)
{
    HOLD(&journal->journals->lock);
    for (const struct journal_reader *r = journal->readers; r; r = r->next)
        eventfd_write(r->fd, 1);
}

/* With an `end`, the event is the last. A try that got no answer may have been made all the same.
 */
static int store(struct journal *journal, const struct run_entry *entry, const struct run_row *end,
                 struct error *err)
{
    struct journals *journals = journal->journals;
    int64_t size = (int64_t)(journal->size + strlen(entry->data));
    int64_t deadline = clock_ms() + (journal->events ? OUTAGE_WAIT_MS : 0);
    for (bool in_doubt = false;; in_doubt = true, sleep_ms(OUTAGE_RETRY_MS)) {
        int r = end ? runs_end(journals->db, end, size, entry, err)
                    : runs_append(journals->db, journal->id, entry, err);
        if (r != -ECOMM || journals->interrupted || clock_ms() >= deadline)
            return r == -EEXIST && in_doubt ? 0 : MIN(r, 0);
    }
}

static int append(struct journal *journal, const char *type, const json_t *data, struct error *err)
{
    cleanup(buf_done) struct buf text = { 0 };
    if (encode(&text, data, err) < 0 && text.error != EFBIG)
        return error_code(err);
    struct run_entry entry = { journal->events + 1, type, text.data };
    journal->truncated = text.error || entry.number >= JOURNAL_EVENTS_MAX ||
                         journal->size + text.len > JOURNAL_SIZE_MAX;
    if (journal->truncated)
        entry = (struct run_entry){ entry.number, "truncated", "{}" };
    if (store(journal, &entry, NULL, err) < 0)
        return error_code(err);
    journal->events++;
    journal->size += strlen(entry.data);
    wake_readers(journal);
    return 0;
}

void journal_add(struct journal *journal, const char *type, const json_t *data)
{
    HOLD(&journal->pen);
    if (!journal->truncated && !journal->failure.code &&
        append(journal, type, data, &journal->failure) < 0)
        journal->stop_asked = true;
}

static void enlist(struct journal *journal)
{
    HOLD(&journal->journals->lock);
    journal->next = journal->journals->live;
    journal->journals->live = journal;
}

static void retire(struct journal *journal)
{
    HOLD(&journal->journals->lock);
    struct journal **link = &journal->journals->live;
    while (*link != journal)
        link = &(*link)->next;
    *link = journal->next;
    for (struct journal_reader *r = journal->readers; r; r = r->next) {
        r->live = NULL;
        eventfd_write(r->fd, 1);
    }
    free(journal);
}

static int write_start(struct journal *journal, struct run_shelf shelf, const json_t *about,
                       struct error *err)
{
    struct db *db = journal->journals->db;
    cleanup(buf_done) struct buf text = { 0 };
    cleanup(json_done) json_t *started = json_pack("{ss}", "id", journal->id);
    if (encode(&text, about, err) < 0 || runs_add(db, shelf, journal->id, text.data, err) < 0 ||
        append(journal, "started", started, err) < 0)
        return error_code(err);
    return db_sync(db, err);
}

int journal_begin(struct journals *journals, struct run_shelf shelf, const json_t *about,
                  struct journal **ret, struct error *err)
{
    struct journal *journal = malloc(sizeof(*journal));
    if (!journal)
        return error_memory(err);
    *journal = (struct journal){ journals, .pen = PTHREAD_MUTEX_INITIALIZER };
    random_id(journal->id);
    enlist(journal); /* first, so that whoever finds the row finds it live */
    if (write_start(journal, shelf, about, err) < 0) {
        struct error ignored;
        maybe_unused int result = runs_remove(journals->db, journal->id, &ignored);
        retire(journal);
        return error_code(err);
    }
    *ret = journal;
    return 0;
}

const char *journal_id(const struct journal *journal)
{
    return journal->id;
}

bool journal_stop_asked(const struct journal *journal)
{
    return journal->stop_asked || journal->journals->interrupted;
}

static int write_end(struct journal *journal, const char *state, const json_t *about,
                     const char *type, const json_t *data, struct error *err)
{
    cleanup(buf_done) struct buf about_text = { 0 }, text = { 0 };
    if (encode(&about_text, about, err) < 0 || encode(&text, data, err) < 0)
        return error_code(err);
    return store(journal, &(struct run_entry){ journal->events + 1, type, text.data },
                 &(struct run_row){ journal->id, state, about_text.data }, err);
}

void journal_end(struct journal *journal, bool cut_short, const json_t *about, const char *type,
                 const json_t *data)
{
    const char *state = RUN_FINISHED;
    if (cut_short && journal_stop_asked(journal))
        state = journal->stop_asked && !journal->failure.code ? RUN_STOPPED : RUN_INTERRUPTED;
    struct error err;
    int result = write_end(journal, state, about, type, data, &err);
    if (result < 0 && result != -ENOENT && result != -ECOMM) {
        cleanup(json_done) json_t *why =
            json_pack("{ss+}", "message", "the run's end could not be recorded: ", err.message);
        result = write_end(journal, RUN_INTERRUPTED, why, RUN_INTERRUPTED, why, &err);
    }
    if (result >= 0)
        result = db_sync(journal->journals->db, &err);
    if (result < 0 && result != -ENOENT)
        log_error("record the end of run %s: %s", journal->id, err.message);
    retire(journal);
}

/* ---- Readers. */

static int look_up(const struct journal_reader *reader, run_visitor *visit, void *context,
                   struct error *err)
{
    const struct run_selection selection = { reader->shelf, reader->id };
    int found = runs_list(reader->journals->db, &selection, visit, context, err);
    return found ? found : error_set(err, ENOENT, "there is no such %s", reader->shelf.kind);
}

static void attach(struct journal_reader *reader)
{
    HOLD(&reader->journals->lock);
    struct journal *journal = find_live(reader->journals, reader->id);
    if (!journal)
        return;
    reader->was_live = true;
    reader->live = journal;
    reader->next = journal->readers;
    journal->readers = reader;
}

static bool is_live(const struct journal_reader *reader)
{
    HOLD(&reader->journals->lock);
    return reader->live;
}

/* -EREMOTE if it is running, and not here. */
static int count_events(const struct run_row *row, void *context, struct error *err)
{
    struct journal_reader *reader = context;
    reader->events = row->events;
    return reader->was_live || !streq(row->state, RUN_RUNNING) ? 0 : cluster_refer(row->node, err);
}

int journal_open(struct journals *journals, struct run_shelf shelf, const char *id,
                 struct journal_reader *ret, struct error *err)
{
    int fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_sys(err, "make an eventfd");
    *ret = (struct journal_reader){ fd, .journals = journals, .shelf = shelf };
    text_copy(ret->id, sizeof(ret->id), id_valid(id) ? id : "");
    attach(ret);
    int r = look_up(ret, count_events, ret, err);
    if (r != -EREMOTE)
        return r;
    if (runs_interrupt(journals->db, ret->id, CUT_OFF, err) < 0) /* if it has no writer */
        return error_code(err);
    return look_up(ret, count_events, ret, err);
}

void journal_close(struct journal_reader *reader)
{
    if (!reader->journals)
        return;
    HOLD(&reader->journals->lock);
    struct journal_reader **link = reader->live ? &reader->live->readers : NULL;
    while (link && *link != reader)
        link = &(*link)->next;
    if (link)
        *link = reader->next;
    fd_done(&reader->fd);
    reader->journals = NULL;
}

int journal_read(struct journal_reader *reader, run_entry_visitor *visit, void *context,
                 struct error *err)
{
    eventfd_t news;
    eventfd_read(reader->fd, &news);
    bool live = is_live(reader); /* asked first: a run that is not has written all */
    int count = runs_entries(reader->journals->db, reader->id, reader->after, READ_AT_ONCE, visit,
                             context, err);
    if (count < 0)
        return count;
    reader->after += count;
    if (count == READ_AT_ONCE)
        eventfd_write(reader->fd, 1);
    return live || count == READ_AT_ONCE;
}

int journal_row_json(const struct run_row *row, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *about = NULL;
    if (json_parse(row->about, strlen(row->about), &about, err) < 0)
        return error_code(err);
    cleanup(json_done) json_t *run =
        json_pack("{ss ss so so sI}", "id", row->id, "state", row->state, "created_at",
                  json_timestamp(row->created_ms), "ended_at", json_timestamp(row->ended_ms),
                  "events", (json_int_t)row->events);
    if (json_object_update_missing(run, about) < 0)
        return error_memory(err);
    *ret = take_ptr(&run);
    return 0;
}

static int describe(const struct run_row *row, void *ret, struct error *err)
{
    return journal_row_json(row, ret, err);
}

int journal_describe(struct journal_reader *reader, json_t **ret, struct error *err)
{
    return look_up(reader, describe, ret, err);
}

static void ask_to_stop(const struct journal_reader *reader)
{
    HOLD(&reader->journals->lock);
    if (reader->live)
        reader->live->stop_asked = true;
}

void journal_stop(struct journal_reader *reader, int64_t deadline)
{
    ask_to_stop(reader);
    struct error err;
    for (eventfd_t news; is_live(reader) && fd_wait(reader->fd, POLLIN, deadline, &err) >= 0;)
        eventfd_read(reader->fd, &news);
    eventfd_write(reader->fd, 1); /* what was drained is still to be read */
}

int journal_remove(struct journal_reader *reader, struct error *err)
{
    struct db *db = reader->journals->db;
    return runs_remove(db, reader->id, err) < 0 ? error_code(err) : db_sync(db, err);
}
