/* Taking a backup. It begins with a snapshot of the catalog, and has the files of every row in
 * that: no checkpoint or layer is given up until it ends, and a sandbox that is about to lose its
 * files has them stored first. All files go by way of the store, as drafts that nothing holds. */
#include "sandbox/backup/backup.h"

#include "base/io.h"
#include "base/text.h"
#include "catalog/backup.h"
#include "cluster/cluster.h"
#include "sandbox/backup/format.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/image.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/usage/disk.h"

#include <sys/socket.h>

#define ROWS_MAX (JAIL_IDS_MAX * sizeof(struct files_row))
#define IDS_MAX ((size_t)JAIL_IDS_MAX * ID_SIZE)
#define VOLUME_TRIES 3 /* each lost to a sandbox that mounts it for the first time */

/* The checkpoints that hold the files of one row. */
struct stored {
    pthread_mutex_t lock;
    bool tried, unwanted;
    char files[ID_SIZE], volume[ID_SIZE];
};

struct shelf {
    struct buf list; /* of struct files_row */
    const struct files_row *rows;
    struct stored *stored;
    size_t count;
};

struct backup {
    struct engine *engine;
    const char *const *without;
    struct shelf layers, sandboxes;
    struct buf checkpoints; /* ids */
    atomic_bool failed;
    struct error failure; /* written by whoever set `failed`, under a lock in `stored` */
};

static pthread_rwlock_t current_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct backup *current;

/* A request with a stream, whose first part is a list of ids. */
static int open_with_ids(struct engine *engine, const struct jail_request *request,
                         const struct buf *ids, struct jail_stream *ret, struct error *err)
{
    if (jail_stream_open(engine, request, NULL, ret, err) < 0 ||
        fd_write_all(ret->channel.fd, ids->data, ids->len, err) < 0)
        return error_code(err);
    return shutdown(ret->channel.fd, SHUT_WR) < 0 ? error_sys(err, "write to bothy-jail") : 0;
}

/* The row is what has the store forget the files again, even after a crash. */
static int draft_request(struct engine *engine, enum jail_op op, const struct files_row *row,
                         struct jail_request *ret, struct error *err)
{
    struct checkpoint_row draft = { .created_ms = clock_wall_ms() };
    random_id(draft.id);
    *ret = jail_request_for(op, row->id);
    ret->flags = JAIL_VOLATILE;
    text_copy(ret->target, sizeof(ret->target), draft.id);
    text_copy(ret->base, sizeof(ret->base), row->base);
    if (disk_check_reserve(engine, err) < 0 || checkpoints_add(engine->db, &draft, err) < 0)
        return error_code(err);
    return image_add_layers(engine, row->on_host ? IMAGE_HOST : "", row->layer, ret, err);
}

static int store_files(struct engine *engine, enum jail_op op, const struct files_row *row,
                       char ret[static ID_SIZE], struct error *err)
{
    struct jail_request request;
    if (draft_request(engine, op, row, &request, err) < 0 ||
        jail_call(engine, &request, -1, err) < 0)
        return error_code(err);
    text_copy(ret, ID_SIZE, request.target);
    return 0;
}

static int store_volume(struct engine *engine, const struct files_row *row,
                        char ret[static ID_SIZE], struct error *err)
{
    cleanup(buf_done) struct buf users = { .limit = IDS_MAX };
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    struct jail_request request;
    if (draft_request(engine, JAIL_STORE_VOLUME, row, &request, err) < 0 ||
        volume_users(engine->db, row->id, &users, err) < 0 ||
        open_with_ids(engine, &request, &users, &stream, err) < 0 ||
        jail_await(stream.reply, NULL, err) < 0)
        return error_code(err);
    text_copy(ret, ID_SIZE, request.target);
    return 0;
}

static int store_sandbox(struct engine *engine, const struct files_row *row, struct stored *ret,
                         struct error *err)
{
    if (ret->unwanted && !row->is_volume)
        return 0;
    int r = store_files(engine, JAIL_CHECKPOINT, row, ret->files, err);
    if (r < 0 || !row->is_volume || ret->unwanted)
        return r;
    for (int tries = 0; tries < VOLUME_TRIES; tries++)
        if ((r = store_volume(engine, row, ret->volume, err)) == 0)
            break;
    return r;
}

/* From any thread. On return the row's files are stored, or the backup has failed. */
static void store_once(struct backup *backup, const struct shelf *shelf, size_t index)
{
    const struct files_row *row = &shelf->rows[index];
    struct stored *stored = &shelf->stored[index];
    HOLD(&stored->lock);
    if (stored->tried || backup->failed)
        return;
    stored->tried = true;
    struct error err;
    bool is_layer = shelf == &backup->layers;
    int r = is_layer ? store_files(backup->engine, JAIL_STORE_LAYER, row, stored->files, &err)
                     : store_sandbox(backup->engine, row, stored, &err);
    if (r < 0 && !atomic_exchange(&backup->failed, true))
        error_format(&backup->failure, r == -ENOSPC ? ENOSPC : EIO, "back up %s %s: %s",
                     is_layer         ? "layer"
                     : row->is_volume ? "volume"
                                      : "sandbox",
                     row->id, err.message);
}

static int compare_id(const void *id, const void *row)
{
    return strcmp(id, ((const struct files_row *)row)->id);
}

/* Its index, or -1. */
static ptrdiff_t shelf_find(const struct shelf *shelf, const char *id)
{
    const struct files_row *row = bsearch(id, shelf->rows, shelf->count, sizeof(*row), compare_id);
    return row ? row - shelf->rows : -1;
}

void backup_rescue(const char *id)
{
    pthread_rwlock_rdlock(&current_lock);
    ptrdiff_t index = current ? shelf_find(&current->sandboxes, id) : -1;
    if (index >= 0)
        store_once(current, &current->sandboxes, (size_t)index);
    pthread_rwlock_unlock(&current_lock);
}

static int shelf_fill(struct shelf *shelf, struct db *snapshot,
                      int (*list)(struct db *, struct buf *, struct error *), struct error *err)
{
    shelf->list.limit = ROWS_MAX;
    if (list(snapshot, &shelf->list, err) < 0)
        return error_code(err);
    size_t count = shelf->list.len / sizeof(*shelf->rows);
    if (!(shelf->stored = calloc(count + 1, sizeof(*shelf->stored))))
        return error_memory(err);
    shelf->rows = (const void *)buf_str(&shelf->list);
    shelf->count = count;
    for (size_t i = 0; i < count; i++)
        pthread_mutex_init(&shelf->stored[i].lock, NULL);
    return 0;
}

static void shelf_done(struct shelf *shelf)
{
    buf_done(&shelf->list);
    mem_done(&shelf->stored);
}

static int leave_out(const struct backup *backup, struct buf *notes, struct error *err)
{
    for (const char *const *id = backup->without; *id; id++) {
        ptrdiff_t index = shelf_find(&backup->sandboxes, *id);
        if (index < 0)
            return error_set(err, EINVAL, "without: no lasting sandbox or volume has the id %.64s",
                             *id);
        backup->sandboxes.stored[index].unwanted = true;
        buf_addf(notes, "the files of %s, which were left out on request\n", *id);
    }
    return buf_check(notes, err);
}

/* A row says that its files are to go before they do. So either the snapshot says so too, or
 * backup_rescue() comes after this. */
static int begin(struct backup *backup, struct db **ret_snapshot, struct buf *notes,
                 struct error *err)
{
    pthread_rwlock_wrlock(&current_lock);
    int r = snapshot_open(CATALOG_FILE, ret_snapshot, err)
                ?: shelf_fill(&backup->sandboxes, *ret_snapshot, snapshot_sandboxes, err)
                ?: leave_out(backup, notes, err);
    current = r == 0 ? backup : NULL;
    pthread_rwlock_unlock(&current_lock);
    if (r < 0 || shelf_fill(&backup->layers, *ret_snapshot, snapshot_layers, err) < 0)
        return error_code(err);
    return MIN(snapshot_checkpoints(*ret_snapshot, &backup->checkpoints, err), 0);
}

/* Waits for rescues that are under way. */
static void end_rescues(void)
{
    pthread_rwlock_wrlock(&current_lock);
    current = NULL;
    pthread_rwlock_unlock(&current_lock);
}

static void store_shelf(struct backup *backup, const struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->count; i++) {
        store_once(backup, shelf, i);
        const struct stored *stored = &shelf->stored[i];
        if (*stored->files)
            buf_add(&backup->checkpoints, stored->files, ID_SIZE);
        if (*stored->volume)
            buf_add(&backup->checkpoints, stored->volume, ID_SIZE);
    }
}

/* Returns the copy of the catalog. */
static int gather(struct backup *backup, struct buf *notes, struct error *err)
{
    cleanup(db_close) struct db *snapshot = NULL;
    cleanup(fd_done) int catalog = begin(backup, &snapshot, notes, err) < 0
                                       ? error_code(err)
                                       : snapshot_export(&snapshot, notes, err);
    if (catalog >= 0) {
        store_shelf(backup, &backup->sandboxes);
        store_shelf(backup, &backup->layers);
    }
    end_rescues();
    if (catalog < 0)
        return catalog;
    if (backup->failed)
        return error_set(err, backup->failure.code, "%s", backup->failure.message);
    return buf_check(&backup->checkpoints, err) < 0 ? error_code(err) : take_fd(&catalog);
}

static int write_head(const struct engine *engine, struct backup_writer *out, int64_t began_ms,
                      struct error *err)
{
    cleanup(json_done) json_t *head =
        json_pack("{s:s, s:o, s:b}", "version", BOTHY_VERSION, "created_at",
                  json_timestamp(began_ms), "root", !engine->single_id);
    cleanup(buf_done) struct buf text = { .limit = KIB };
    if (!head)
        return error_memory(err);
    json_write(&text, head, 0);
    return buf_check(&text, err) ?: backup_write(out, BACKUP_HEAD, text.data, text.len, err);
}

static int write_all_of(struct backup_writer *out, enum backup_kind kind, int fd, struct error *err)
{
    cleanup(mem_done) char *piece = malloc(BACKUP_RECORD_MAX);
    if (!piece)
        return error_memory(err);
    for (ssize_t len; (len = read(fd, piece, BACKUP_RECORD_MAX)) != 0;) {
        if (len < 0)
            return error_sys(err, "read");
        if (backup_write(out, kind, piece, (size_t)len, err) < 0)
            return error_code(err);
    }
    return 0;
}

static int write_objects(const struct backup *backup, struct backup_writer *out, struct error *err)
{
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    const struct jail_request request = { .op = JAIL_DUMP };
    if (open_with_ids(backup->engine, &request, &backup->checkpoints, &stream, err) < 0 ||
        write_all_of(out, BACKUP_OBJECTS, stream.channel.fd, err) < 0)
        return error_code(err);
    return checkpoint_expected(jail_await(stream.reply, NULL, err), err);
}

static int write_parts(const struct shelf *shelf, enum backup_kind kind, struct backup_writer *out,
                       struct error *err)
{
    for (size_t i = 0; i < shelf->count; i++) {
        const struct stored *stored = &shelf->stored[i];
        struct backup_part part = { .on_host = shelf->rows[i].on_host };
        memcpy(part.id, shelf->rows[i].id, ID_SIZE);
        memcpy(part.base, shelf->rows[i].base, ID_SIZE);
        memcpy(part.files, kind == BACKUP_VOLUME ? stored->volume : stored->files, ID_SIZE);
        if (*part.files && backup_write(out, kind, &part, sizeof(part), err) < 0)
            return error_code(err);
    }
    return 0;
}

static int take(struct backup *backup, struct backup_writer *out, struct error *err)
{
    int64_t began_ms = clock_wall_ms();
    cleanup(buf_done) struct buf notes = { .limit = BACKUP_NOTES_MAX };
    cleanup(fd_done) int catalog = gather(backup, &notes, err);
    if (catalog < 0 || write_head(backup->engine, out, began_ms, err) < 0 ||
        write_all_of(out, BACKUP_CATALOG, catalog, err) < 0 ||
        backup_write(out, BACKUP_NOTES, buf_str(&notes), notes.len, err) < 0 ||
        write_objects(backup, out, err) < 0 ||
        write_parts(&backup->layers, BACKUP_LAYER, out, err) < 0 ||
        write_parts(&backup->sandboxes, BACKUP_SANDBOX, out, err) < 0 ||
        write_parts(&backup->sandboxes, BACKUP_VOLUME, out, err) < 0)
        return error_code(err);
    return backup_write(out, BACKUP_END, "", 0, err);
}

/* The lock waits out whoever is giving something up. */
static int claim(struct engine *engine, struct error *err)
{
    HOLD(&engine->upkeep_lock);
    if (atomic_exchange(&engine->backing_up, true))
        return error_set(err, EBUSY, "another backup is being taken");
    return 0;
}

int backup_take(struct engine *engine, const char *const *without, tar_sink *sink, void *context,
                struct error *err)
{
    if (*cluster_node())
        return error_set(err, EINVAL,
                         "this server's catalog is on PostgreSQL: back that up with pg_dump, and "
                         "%s. docs/cluster.md says in which order",
                         cluster_is_shared() ? "the bucket with your object store's own tools"
                                             : "the data directory while the server is stopped");
    if (disk_check_reserve(engine, err) < 0 || claim(engine, err) < 0)
        return error_code(err);
    struct backup backup = { engine, without, .checkpoints.limit = IDS_MAX };
    int r = take(&backup, &(struct backup_writer){ sink, context }, err);
    shelf_done(&backup.layers);
    shelf_done(&backup.sandboxes);
    buf_done(&backup.checkpoints);
    engine->backing_up = false;
    return r;
}
