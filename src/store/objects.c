#include "store/objects.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#include <libgen.h>
#include <pthread.h>
#include <sodium.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#define FORMAT 1
#define BUSY_WAIT_MS 120000
#define EXCLUSIVE_WAIT_MS 30000

/* There is one writer at a time, and the others may have a sandbox frozen. So objects gather in
 * memory, and no transaction is longer than it takes to write this much. */
#define BATCH_FULL (8 * MIB)
#define REMOVING_MS 25

static const char schema[] =
    "CREATE TABLE IF NOT EXISTS objects (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL);"
    "CREATE TABLE IF NOT EXISTS roots ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, parent TEXT NOT NULL,"
    "  tree BLOB NOT NULL);"
    "CREATE INDEX IF NOT EXISTS roots_by_parent ON roots (parent);"
    "CREATE TABLE IF NOT EXISTS epoch AS SELECT abs(random() / 2) AS value;"
    "PRAGMA user_version = 1;";

enum statement {
    GET,
    EXISTS,
    PUT,
    REMOVE,
    LIST,
    EPOCH,
    ROOT_ADD,
    ROOT_GET,
    ROOT_NEXT,
    ROOT_ORPHANS,
    ROOT_REMOVE,
    VERSION,
    FREE_PAGES,
    CHECK,
    STATEMENTS,
};

static const char adopt_orphans[] =
    "UPDATE roots SET parent = coalesce((SELECT parent FROM roots WHERE id = ?1), '')"
    " WHERE parent = ?1";

static const char *const sql[STATEMENTS] = {
    [GET] = "SELECT data FROM objects WHERE hash = ?1",
    [EXISTS] = "SELECT 1 FROM objects WHERE hash = ?1",
    [PUT] = "INSERT OR REPLACE INTO objects VALUES (?1, ?2)",
    [REMOVE] = "DELETE FROM objects WHERE hash = ?1 RETURNING length(data)",
    [LIST] = "SELECT hash FROM objects",
    [EPOCH] = "SELECT value FROM epoch",
    [ROOT_ADD] = "INSERT INTO roots (id, parent, tree) VALUES (?1, ?2, ?3)",
    [ROOT_GET] = "SELECT serial, id, parent, tree FROM roots WHERE id = ?1",
    [ROOT_NEXT] = "SELECT serial, id, parent, tree FROM roots WHERE serial > ?1 ORDER BY 1 LIMIT 1",
    [ROOT_ORPHANS] = adopt_orphans,
    [ROOT_REMOVE] = "DELETE FROM roots WHERE id = ?1",
    [VERSION] = "PRAGMA user_version",
    [FREE_PAGES] = "PRAGMA freelist_count",
    [CHECK] = "PRAGMA integrity_check(1)",
};

struct pending {
    struct hash hash;
    size_t len; /* of the bytes that follow */
};

struct store {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    int dir, upkeep; /* both are there to be locked */
    bool reading;
    struct buf batch;
    uint64_t added;
};

struct hash hash_of(enum object_kind kind, const void *data, size_t len)
{
    struct hash hash = { 0 };
    if (len == 0)
        return hash;
    hash.bytes[0] = (uint8_t)kind;
    uint8_t personal[crypto_generichash_blake2b_PERSONALBYTES] = { (uint8_t)kind };
    crypto_generichash_blake2b_salt_personal(hash.bytes + 1, sizeof(hash) - 1, data, len, NULL, 0,
                                             NULL, personal);
    return hash;
}

static int fail(struct store *store, struct error *err)
{
    static const int codes[] = {
        [SQLITE_BUSY] = EBUSY,  [SQLITE_NOMEM] = ENOMEM,      [SQLITE_CORRUPT] = EUCLEAN,
        [SQLITE_FULL] = ENOSPC, [SQLITE_CONSTRAINT] = EEXIST, [SQLITE_NOTADB] = EUCLEAN,
    };
    unsigned result = (unsigned)sqlite3_errcode(store->db);
    int code = result < ARRAY_LEN(codes) ? codes[result] : EIO;
    int system =
        result == SQLITE_IOERR || result == SQLITE_CANTOPEN ? sqlite3_system_errno(store->db) : 0;
    /* SQLite tries again to open for reading what it cannot make, and keeps only that errno. */
    const char *path = result == SQLITE_CANTOPEN ? sqlite3_db_filename(store->db, "main") : NULL;
    struct statvfs disk;
    if (path && statvfs(path, &disk) == 0 && disk.f_files > 0 && disk.f_favail == 0)
        system = ENOSPC;
    return error_set(err, system == ENOSPC ? ENOSPC : code, "the store: %s",
                     sqlite3_errmsg(store->db));
}

static int execute(struct store *store, const char *text, struct error *err)
{
    return sqlite3_exec(store->db, text, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(store, err);
}

/* NULL on failure, which SQLite's calls accept and step() then reports. */
static sqlite3_stmt *statement(struct store *store, enum statement which)
{
    if (!store->statements[which])
        sqlite3_prepare_v2(store->db, sql[which], -1, &store->statements[which], NULL);
    return store->statements[which];
}

static sqlite3_stmt *with_hash(struct store *store, enum statement which, const struct hash *hash)
{
    sqlite3_stmt *s = statement(store, which);
    sqlite3_bind_blob(s, 1, hash, sizeof(*hash), SQLITE_STATIC);
    return s;
}

static sqlite3_stmt *with_id(struct store *store, enum statement which, const char *id)
{
    sqlite3_stmt *s = statement(store, which);
    sqlite3_bind_text(s, 1, id, -1, SQLITE_STATIC);
    return s;
}

static void statement_done(sqlite3_stmt **s)
{
    sqlite3_reset(*s);
}

/* Returns 1 for a row, and 0 at the end. */
static int step(struct store *store, sqlite3_stmt *s, struct error *err)
{
    int result = s ? sqlite3_step(s) : SQLITE_ERROR;
    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : fail(store, err);
}

/* Steps once. `ret`, which may be NULL, gets the first column if there is a row. */
static int run(struct store *store, sqlite3_stmt *prepared, int64_t *ret, struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = prepared;
    int rows = step(store, s, err);
    if (rows > 0 && ret)
        *ret = sqlite3_column_int64(s, 0);
    return rows;
}

void store_begin_reading(struct store *store)
{
    store->reading = sqlite3_exec(store->db, "BEGIN", NULL, NULL, NULL) == SQLITE_OK;
}

void store_end_reading(struct store *store)
{
    if (store->reading)
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    store->reading = false;
}

static int end_transaction(struct store *store, int result, struct error *err)
{
    if (result >= 0 && (result = execute(store, "COMMIT", err)) == 0)
        return 0;
    sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    return result;
}

static int create(struct store *store, struct error *err)
{
    /* Changing the journal's mode does not wait for others, so makers take turns. */
    if (flock(store->dir, LOCK_EX) < 0)
        return error_sys(err, "lock the store");
    int r = execute(store,
                    "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;"
                    "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE",
                    err);
    r = end_transaction(store, r < 0 ? r : execute(store, schema, err), err);
    cleanup(fd_done) int parent = openat(store->dir, "..", O_DIRECTORY | O_CLOEXEC);
    if (r == 0 && (fsync(store->dir) < 0 || fsync(parent) < 0))
        r = error_sys(err, "sync the store's directory");
    flock(store->dir, LOCK_UN);
    return r;
}

/* Counting memory puts one lock around every thread's allocations. */
static void configure(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

int store_open(const char *dir, struct store **ret, struct error *err)
{
    cleanup(store_close) struct store *store = malloc(sizeof(*store));
    if (!store)
        return error_memory(err);
    *store = (struct store){
        .dir = open(dir, O_DIRECTORY | O_CLOEXEC),
        .upkeep = -1,
        .batch.limit = 2 * OBJECT_MAX,
    };
    if (store->dir < 0 || sodium_init() < 0)
        return error_sys(err, "open %s", dir);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    char path[PATH_MAX];
    text_format(path, sizeof(path), "%s/objects.db", dir);
    if (sqlite3_open_v2(path, &store->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return fail(store, err);
    sqlite3_busy_timeout(store->db, BUSY_WAIT_MS);

    int64_t version = 0;
    if (run(store, statement(store, VERSION), &version, err) < 0 ||
        (version == 0 && create(store, err) < 0))
        return error_code(err);
    if (version > FORMAT)
        return error_set(err, ENOTSUP, "the checkpoint store was written by a newer bothy");
    if (execute(
            store,
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -3072;"
            "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 33554432",
            err) < 0)
        return error_code(err);
    *ret = take_ptr(&store);
    return 0;
}

int store_open_again(const struct store *store, struct store **ret, struct error *err)
{
    char dir[PATH_MAX];
    text_copy(dir, sizeof(dir), sqlite3_db_filename(store->db, "main"));
    return store_open(dirname(dir), ret, err);
}

void store_close(struct store **pointer)
{
    cleanup(mem_done) struct store *store = take_ptr(pointer);
    if (!store)
        return;
    fd_done(&store->dir);
    fd_done(&store->upkeep);
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(store->statements[i]);
    /* The last to close would do this too, but with everybody else locked out. */
    if (store->db && sqlite3_total_changes64(store->db) > 0)
        sqlite3_wal_checkpoint(store->db, NULL);
    sqlite3_close(store->db);
    buf_done(&store->batch);
}

int store_lock(struct store *store, enum store_lock lock, struct error *err)
{
    static const int operations[] = { LOCK_UN, LOCK_SH, LOCK_EX | LOCK_NB };
    int64_t deadline = clock_ms() + EXCLUSIVE_WAIT_MS;
    while (flock(store->dir, operations[lock]) < 0) {
        if (errno != EWOULDBLOCK)
            return error_sys(err, "lock the store");
        if (clock_ms() > deadline)
            return error_set(err, EBUSY, "checkpoints were being made without a pause; try again");
        sleep_ms(1);
    }
    return 0;
}

int store_claim_upkeep(struct store *store, struct error *err)
{
    if (store->upkeep < 0)
        store->upkeep = openat(store->dir, "upkeep", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    return store->upkeep < 0 || flock(store->upkeep, LOCK_EX) < 0 ? error_sys(err, "lock the store")
                                                                  : 0;
}

/* Inside a transaction. */
static int write_batch(struct store *store, struct error *err)
{
    /* Only a large write needs a large cache. A reader is faster for reusing a little memory. */
    if (store->batch.len > MIB && execute(store, "PRAGMA cache_size = -32768", err) < 0)
        return error_code(err);
    struct pending pending;
    for (size_t at = 0; at < store->batch.len; at += pending.len) {
        memcpy(&pending, store->batch.data + at, sizeof(pending));
        at += sizeof(pending);
        int present = object_exists(store, &pending.hash, err);
        sqlite3_stmt *s = with_hash(store, PUT, &pending.hash);
        sqlite3_bind_blob64(s, 2, store->batch.data + at, pending.len, SQLITE_STATIC);
        if (present < 0 || run(store, s, NULL, err) < 0)
            return error_code(err);
        store->added += present ? 0 : pending.len;
    }
    buf_clear(&store->batch);
    return 0;
}

static int flush(struct store *store, struct error *err)
{
    bool was_reading = store->reading;
    store_end_reading(store);
    int r = execute(store, "BEGIN IMMEDIATE", err);
    r = end_transaction(store, r < 0 ? r : write_batch(store, err), err);
    if (was_reading)
        store_begin_reading(store);
    return r;
}

/* Comparing costs little more than looking, and a checkpoint must not lean on a damaged copy. */
static int is_stored(struct store *store, const struct hash *hash, const void *data, size_t len,
                     struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = with_hash(store, GET, hash);
    int rows = step(store, s, err);
    const void *stored = rows > 0 ? sqlite3_column_blob(s, 0) : NULL;
    return rows < 0
               ? rows
               : stored && (size_t)sqlite3_column_bytes(s, 0) == len && !memcmp(stored, data, len);
}

int object_put(struct store *store, enum object_kind kind, const void *data, size_t len,
               struct hash *ret, struct error *err)
{
    *ret = hash_of(kind, data, len);
    int stored = !store || len == 0 ? 1 : is_stored(store, ret, data, len, err);
    if (stored != 0)
        return MIN(stored, 0);
    buf_add(&store->batch, &(struct pending){ *ret, len }, sizeof(struct pending));
    buf_add(&store->batch, data, len);
    if (buf_check(&store->batch, err) < 0)
        return error_code(err);
    return store->batch.len >= BATCH_FULL ? flush(store, err) : 0;
}

static int fetch(struct store *store, const struct hash *hash, struct buf *ret, struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = with_hash(store, GET, hash);
    int rows = step(store, s, err);
    if (rows > 0) {
        const void *data = sqlite3_column_blob(s, 0);
        buf_add(ret, data, data ? (size_t)sqlite3_column_bytes(s, 0) : 0);
    }
    return rows;
}

int object_get(struct store *store, const struct hash *hash, struct buf *ret, struct error *err)
{
    buf_clear(ret);
    if (hash_is_empty(hash))
        return 0;
    int rows = fetch(store, hash, ret, err);
    if (rows == 0 && store->batch.len > 0 && (rows = flush(store, err)) == 0)
        rows = fetch(store, hash, ret, err);
    if (rows < 0 || ret->error == ENOMEM)
        return rows < 0 ? rows : error_memory(err);
    struct hash actual = hash_of(hash->bytes[0], ret->data, ret->len);
    if (hash_equal(&actual, hash))
        return 0;
    char name[2 * sizeof(*hash) + 1];
    sodium_bin2hex(name, sizeof(name), hash->bytes, sizeof(*hash));
    return error_set(err, EUCLEAN, "object %.18s is %s", name, rows ? "damaged" : "missing");
}

int object_exists(struct store *store, const struct hash *hash, struct error *err)
{
    return hash_is_empty(hash) ? 1 : run(store, with_hash(store, EXISTS, hash), NULL, err);
}

uint64_t store_added(const struct store *store)
{
    return store->added;
}

int store_epoch(struct store *store, uint64_t *ret, struct error *err)
{
    int64_t epoch = 0;
    int r = run(store, statement(store, EPOCH), &epoch, err);
    *ret = (uint64_t)epoch;
    return MIN(r, 0);
}

/* The log is written in order, so syncing this commit syncs all before it, other writers' too. */
int root_add(struct store *store, const struct root *root, bool sync, struct error *err)
{
    if ((sync && execute(store, "PRAGMA synchronous = FULL", err) < 0) ||
        execute(store, "BEGIN IMMEDIATE", err) < 0)
        return error_code(err);
    sqlite3_stmt *s = with_id(store, ROOT_ADD, root->id);
    sqlite3_bind_text(s, 2, root->parent, -1, SQLITE_STATIC);
    sqlite3_bind_blob(s, 3, &root->tree, sizeof(root->tree), SQLITE_STATIC);
    int r = write_batch(store, err);
    return end_transaction(store, r < 0 ? r : run(store, s, NULL, err), err);
}

static int read_root(struct store *store, sqlite3_stmt *prepared, struct root *ret,
                     struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = prepared;
    int rows = step(store, s, err);
    if (rows <= 0)
        return rows;
    const char *id = (const char *)sqlite3_column_text(s, 1);
    const char *parent = (const char *)sqlite3_column_text(s, 2);
    const void *tree = sqlite3_column_blob(s, 3);
    if (!id || !id_valid(id) || !parent || (*parent && !id_valid(parent)) ||
        sqlite3_column_bytes(s, 3) != sizeof(ret->tree))
        return error_set(err, EUCLEAN, "the store's record of a checkpoint is damaged");
    ret->serial = sqlite3_column_int64(s, 0);
    text_copy(ret->id, sizeof(ret->id), id);
    text_copy(ret->parent, sizeof(ret->parent), parent);
    memcpy(&ret->tree, tree, sizeof(ret->tree));
    return 1;
}

int root_get(struct store *store, const char *id, struct root *ret, struct error *err)
{
    int rows = read_root(store, with_id(store, ROOT_GET, id), ret, err);
    return rows == 0 ? error_set(err, ENOENT, "the store has no checkpoint %s", id) : MIN(rows, 0);
}

int root_next(struct store *store, struct root *root, struct error *err)
{
    sqlite3_stmt *s = statement(store, ROOT_NEXT);
    sqlite3_bind_int64(s, 1, root->serial);
    return read_root(store, s, root, err);
}

int root_remove(struct store *store, const char *id, struct error *err)
{
    int r = execute(store, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE", err);
    if (r == 0 && (r = run(store, with_id(store, ROOT_ORPHANS, id), NULL, err)) == 0)
        r = run(store, with_id(store, ROOT_REMOVE, id), NULL, err);
    return end_transaction(store, r, err);
}

int objects_list(struct store *store, struct buf *hashes, struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = statement(store, LIST);
    int rows;
    while ((rows = step(store, s, err)) > 0)
        if (sqlite3_column_bytes(s, 0) == sizeof(struct hash))
            buf_add(hashes, sqlite3_column_blob(s, 0), sizeof(struct hash));
    return rows < 0 ? rows : buf_check(hashes, err);
}

int objects_remove(struct store *store, const struct hash *hashes, size_t count, uint64_t *bytes,
                   struct error *err)
{
    int r = execute(store, "BEGIN IMMEDIATE; UPDATE epoch SET value = value + 1", err);
    int64_t deadline = clock_ms() + REMOVING_MS;
    size_t done = 0;
    while (r >= 0 && done < count && (done == 0 || clock_ms() < deadline)) {
        int64_t len = 0;
        r = run(store, with_hash(store, REMOVE, &hashes[done++]), &len, err);
        *bytes += (uint64_t)len;
    }
    return end_transaction(store, r, err) < 0 ? error_code(err) : (int)done;
}

int store_note_damage(struct store *store, struct error *err)
{
    char update[64];
    text_format(update, sizeof(update), "UPDATE epoch SET value = value + %lld", EPOCH_LEAP);
    return execute(store, update, err);
}

int store_shrink(struct store *store, struct error *err)
{
    for (int64_t before = INT64_MAX, pages = 0;; before = pages) {
        if (run(store, statement(store, FREE_PAGES), &pages, err) < 0)
            return error_code(err);
        if (pages == 0 || pages >= before)
            break;
        if (execute(store, "PRAGMA incremental_vacuum(256)", err) < 0)
            return error_code(err);
    }
    /* With readers about this fails, and the next close does it. */
    sqlite3_busy_timeout(store->db, REMOVING_MS);
    sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(store->db, BUSY_WAIT_MS);
    return 0;
}

int store_check(struct store *store, struct error *err)
{
    cleanup(statement_done) sqlite3_stmt *s = statement(store, CHECK);
    if (step(store, s, err) < 0)
        return error_code(err);
    const char *verdict = (const char *)sqlite3_column_text(s, 0);
    if (verdict && streq(verdict, "ok"))
        return 0;
    return error_set(err, EUCLEAN, "the store's database: %s", verdict ? verdict : "no answer");
}
