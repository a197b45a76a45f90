/* One connection to a file, behind one lock. */
#include "base/lock.h"
#include "base/text.h"
#include "catalog/db_kind.h"
#include "catalog/sqlite/schema.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <stdatomic.h>

#define BUSY_WAIT_MS 5000

/* In pages of the write-ahead log. The first commit after a checkpoint waits for the disk, so they
 * are kept rare. */
#define LOG_LONG 2000
#define LOG_TOO_LONG 8000
#define LOG_ROOM (16 * MIB) /* as journal_size_limit */

struct sqlite {
    struct db db;
    pthread_mutex_t lock;
    sqlite3 *main;
    struct statement {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[STATEMENTS_MAX];

    pthread_mutex_t sync_lock;
    sqlite3 *syncer; /* a connection of its own, so that queries go on while it waits */
    bool durable;
    atomic_bool changed;
    atomic_int log_pages;
};

static const struct db_kind kind;

static int fail(sqlite3 *connection, struct error *err)
{
    int code = EIO;
    switch (sqlite3_extended_errcode(connection)) {
    case SQLITE_CONSTRAINT_PRIMARYKEY:
    case SQLITE_CONSTRAINT_UNIQUE:
        code = EEXIST;
        break;
    case SQLITE_FULL:
        code = ENOSPC;
        break;
    case SQLITE_NOMEM:
        code = ENOMEM;
        break;
    default:
        break;
    }
    return error_set(err, code, "the catalog: %s", sqlite3_errmsg(connection));
}

/* SQLite makes paths absolute, and the daemon may not be allowed through its directory's parents.
 */
static int keep_path(maybe_unused sqlite3_vfs *vfs, const char *path, int size, char *ret)
{
    return text_copy(ret, (size_t)size, path) ? SQLITE_OK : SQLITE_CANTOPEN;
}

static void register_vfs(void)
{
    static sqlite3_vfs relative;
    relative = *sqlite3_vfs_find("unix");
    relative.zName = "relative";
    relative.xFullPathname = keep_path;
    sqlite3_vfs_register(&relative, 0);
}

static int execute(sqlite3 *connection, const char *sql, struct error *err)
{
    return sqlite3_exec(connection, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(connection, err);
}

static void this_node(sqlite3_context *call, maybe_unused int count,
                      maybe_unused sqlite3_value **values)
{
    sqlite3_result_text(call, "", 0, SQLITE_STATIC);
}

static void adrift(sqlite3_context *call, maybe_unused int count,
                   maybe_unused sqlite3_value **values)
{
    sqlite3_result_int(call, 0);
}

static int connect_to(const char *path, bool durable, sqlite3 **ret, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_vfs);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, ret, flags, "relative") != SQLITE_OK)
        return fail(*ret, err);
    sqlite3_busy_timeout(*ret, BUSY_WAIT_MS);
    flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    if (sqlite3_create_function(*ret, "this_node", 0, flags, NULL, this_node, NULL, NULL) ||
        sqlite3_create_function(*ret, "adrift", 1, flags, NULL, adrift, NULL, NULL))
        return fail(*ret, err);
    if (execute(*ret, durable ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = OFF", err) <
        0)
        return error_code(err);
    return execute(*ret,
                   "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;"
                   "PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY",
                   err);
}

static int read_version(const struct db_row *row, void *ret, maybe_unused struct error *err)
{
    *(int64_t *)ret = db_int(row, 0);
    return 0;
}

/* A failure leaves the transaction open, and closing the connection rolls it back. */
static int migrate(struct sqlite *db, struct error *err)
{
    const int latest = schema_version();
    int64_t version = 0;
    if (db_query(&db->db, "PRAGMA user_version", NULL, read_version, &version, err) < 0)
        return error_code(err);
    if (version == latest)
        return 0;
    if (version < 0 || version > latest)
        return error_set(err, ENOTSUP,
                         "the catalog is of version %lld, and this bothy knows up to %d: run the "
                         "newer bothy that wrote it",
                         (long long)version, latest);
    if (execute(db->main, "BEGIN IMMEDIATE", err) < 0)
        return error_code(err);
    for (; version < latest; version++)
        if (execute(db->main, schema_step((int)version), err) < 0)
            return error_wrap(err, "upgrade to version %lld", (long long)version + 1);
    char commit[64];
    text_format(commit, sizeof(commit), "PRAGMA user_version = %d; COMMIT", latest);
    return execute(db->main, commit, err);
}

/* SQLite has no lock on this file, so it may be opened and closed. */
static const char *log_path(const struct sqlite *db)
{
    return sqlite3_filename_wal(sqlite3_db_filename(db->syncer, "main"));
}

static int on_commit(void *context, maybe_unused sqlite3 *connection, maybe_unused const char *name,
                     int log_pages)
{
    struct sqlite *db = context;
    db->log_pages = log_pages;
    db->changed = true;
    return SQLITE_OK;
}

/* So that a sandbox can be deleted on a disk that is quite full. Where it cannot be had, only that
 * is lost. */
static void set_log_room_aside(const struct sqlite *db)
{
    cleanup(fd_done) int fd = open(log_path(db), O_WRONLY | O_CLOEXEC);
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_ROOM);
}

int db_open(const char *path, bool durable, struct db **ret, struct error *err)
{
    struct sqlite *db = calloc(1, sizeof(*db));
    if (!db)
        return error_memory(err);
    cleanup(db_close) struct db *opened = &db->db;
    opened->kind = &kind;
    db->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* for db_transact() */
    pthread_mutex_init(&db->sync_lock, NULL);
    db->durable = durable;
    if (connect_to(path, durable, &db->main, err) < 0)
        return error_code(err);
    sqlite3_wal_hook(db->main, on_commit, db);
    if (migrate(db, err) < 0 || connect_to(path, durable, &db->syncer, err) < 0)
        return error_code(err);
    if (durable)
        set_log_room_aside(db);
    *ret = take_ptr(&opened);
    return 0;
}

uint64_t db_memory(void)
{
    return (uint64_t)sqlite3_memory_used();
}

static void close_file(struct db *any)
{
    cleanup(mem_done) struct sqlite *db = (struct sqlite *)any;
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        sqlite3_finalize(db->statements[i].prepared);
    sqlite3_close(db->syncer);
    sqlite3_close(db->main);
}

static int copy_file(struct db *any, const char *path, struct error *err)
{
    struct sqlite *db = (struct sqlite *)any;
    HOLD(&db->lock);
    sqlite3 *copy = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int r = sqlite3_open_v2(path, &copy, flags, "relative") == SQLITE_OK
                ? execute(copy, "PRAGMA synchronous = OFF", err)
                : fail(copy, err);
    if (r == 0) {
        sqlite3_backup *pages = sqlite3_backup_init(copy, "main", db->main, "main");
        bool whole = pages && sqlite3_backup_step(pages, -1) == SQLITE_DONE;
        if (sqlite3_backup_finish(pages) != SQLITE_OK || !whole)
            r = fail(copy, err);
    }
    sqlite3_close(copy);
    return r;
}

static sqlite3_stmt *prepare(struct sqlite *db, const char *sql, struct error *err)
{
    for (struct statement *s = db->statements; s < db->statements + STATEMENTS_MAX; s++) {
        if (!s->sql && sqlite3_prepare_v3(db->main, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          &s->prepared, NULL) != SQLITE_OK) {
            (void)fail(db->main, err);
            return NULL;
        }
        if (!s->sql)
            s->sql = sql;
        if (s->sql == sql)
            return s->prepared;
    }
    error_format(err, ENOMEM, "the catalog has more than %d statements", STATEMENTS_MAX);
    return NULL;
}

static void bind(sqlite3_stmt *statement, const struct db_value *values)
{
    /* To SQLite "$2" is a name, numbered by where it first appears. */
    for (int i = 1; values && i <= sqlite3_bind_parameter_count(statement); i++) {
        const struct db_value *value =
            &values[strtol(sqlite3_bind_parameter_name(statement, i) + 1, NULL, 10) - 1];
        if (value->type == DB_INT)
            sqlite3_bind_int64(statement, i, value->number);
        else
            sqlite3_bind_text(statement, i, value->text, -1, SQLITE_STATIC);
    }
}

static void statement_done(sqlite3_stmt **statement)
{
    if (!*statement)
        return;
    sqlite3_reset(*statement);
    sqlite3_clear_bindings(*statement);
}

static int query(struct db *any, const char *sql, const struct db_value *values, db_each *each,
                 void *context, struct error *err)
{
    struct sqlite *db = (struct sqlite *)any;
    HOLD(&db->lock);
    cleanup(statement_done) sqlite3_stmt *statement = prepare(db, sql, err);
    if (!statement)
        return error_code(err);
    bind(statement, values);
    int rows = 0, step;
    for (; (step = sqlite3_step(statement)) == SQLITE_ROW; rows++)
        if (each && each(&(struct db_row){ &kind, statement }, context, err) < 0)
            return error_code(err);
    if (step != SQLITE_DONE)
        return fail(db->main, err);
    return sqlite3_stmt_readonly(statement) ? rows : sqlite3_changes(db->main);
}

static int transact(struct db *any, db_work *work, void *context, struct error *err)
{
    struct sqlite *db = (struct sqlite *)any;
    HOLD(&db->lock);
    if (execute(db->main, "BEGIN IMMEDIATE", err) < 0)
        return error_code(err);
    if (work(any, context, err) < 0 || execute(db->main, "COMMIT", err) < 0) {
        sqlite3_exec(db->main, "ROLLBACK", NULL, NULL, NULL);
        return error_code(err);
    }
    return 0;
}

static const char *text_at(const struct db_row *row, int column)
{
    return (const char *)sqlite3_column_text(row->cells, column);
}

static int64_t int_at(const struct db_row *row, int column)
{
    return sqlite3_column_int64(row->cells, column);
}

static int sync_log(struct sqlite *db, struct error *err)
{
    cleanup(fd_done) int fd = open(log_path(db), O_RDONLY | O_CLOEXEC);
    return fd < 0 || fdatasync(fd) < 0 ? error_sys(err, "sync the catalog") : 0;
}

static int checkpoint(struct sqlite *db, struct error *err)
{
    int r = sqlite3_wal_checkpoint_v2(db->syncer, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    return r == SQLITE_OK || r == SQLITE_BUSY ? 0 : fail(db->syncer, err);
}

static int sync_file(struct db *any, struct error *err)
{
    struct sqlite *db = (struct sqlite *)any;
    HOLD(&db->sync_lock);
    if (!atomic_exchange(&db->changed, false))
        return 0;
    if (db->durable && sync_log(db, err) < 0) {
        db->changed = true;
        return error_code(err);
    }
    int r = db->log_pages >= LOG_LONG ? checkpoint(db, err) : 0;
    if (r == 0 && db->log_pages >= LOG_TOO_LONG) {
        /* The log starts over only if nothing is written during a checkpoint. */
        pthread_mutex_lock(&db->lock);
        r = checkpoint(db, err);
        pthread_mutex_unlock(&db->lock);
    }
    return r;
}

static const struct db_kind kind = {
    .query = query,
    .transact = transact,
    .text_at = text_at,
    .int_at = int_at,
    .sync = sync_file,
    .copy = copy_file,
    .close = close_file,
};
