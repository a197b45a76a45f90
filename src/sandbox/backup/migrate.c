/* As in a backup, all files go by way of the store, and the jail reads them. They go to the bucket
 * first, where nothing refers to them until the rows follow. */
#include "sandbox/backup/migrate.h"

#include "base/fs.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/vault.h"
#include "sandbox/depot/internal.h"
#include "sandbox/image.h"
#include "sandbox/jail_link_internal.h"

#include <sodium.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#define SCRATCH "migrate"
#define LIST_MAX (JAIL_IDS_MAX * sizeof(struct cargo))
#define IDS_MAX ((size_t)JAIL_IDS_MAX * ID_SIZE)
#define SECRET_MAX (64 * KIB)
#define GARBAGE_MAX GIB /* that the store is left to gain between collections */
#define DB_PATIENCE_MS 600000
#define JAIL_EXIT_WAIT_MS 10000

static const char *const kind_names[] = {
    [CARGO_CHECKPOINT] = "checkpoint",
    [CARGO_LAYER] = "layer",
    [CARGO_SANDBOX] = "sandbox",
    [CARGO_VOLUME] = "volume",
};

struct migration {
    struct engine old, new; /* only ever ways to the one jail, each with its catalog */
    int home;               /* `daemon/` */
    json_t *secrets;
    struct buf list;  /* of struct cargo */
    struct buf roots; /* the ids that the depot is to have, in order */
    uint64_t garbage;
    struct migration_report report;
};

/* ---- The old server. */

/* Claiming would make the directory, and entering would give it another owner. */
static int check_source(const char *path, struct error *err)
{
    cleanup(fd_done) int fd = open(path, O_DIRECTORY | O_CLOEXEC);
    struct stat st;
    if (fd < 0)
        return error_sys(err, "%s", path);
    if (faccessat(fd, "daemon/node", F_OK, 0) == 0)
        return error_set(err, EINVAL, "%s has its catalog in PostgreSQL already", path);
    if (fstatat(fd, "daemon/" CATALOG_FILE, &st, 0) < 0)
        return errno == ENOENT ? error_set(err, EINVAL, "%s is not a server's data directory", path)
                               : error_sys(err, "%s/daemon/" CATALOG_FILE, path);
    if (st.st_uid != (geteuid() == 0 ? ID_DAEMON : geteuid()))
        return error_set(err, EPERM, "run this as the user who runs the server of %s", path);
    return 0;
}

static int copy_file(int dir, const char *name, struct error *err)
{
    cleanup(fd_done) int from = file_open_regular(dir, name, O_RDONLY, NULL, err);
    if (from < 0)
        return from == -ENOENT ? 0 : from;
    cleanup(fd_done) int to = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t len = to;
    while (len >= 0 && (len = sendfile(to, from, NULL, GIB)) > 0)
        ;
    return len < 0 ? error_sys(err, "copy %s", name) : 0;
}

/* Opening the catalog itself would upgrade it, and an older bothy could not go back to it. What the
 * depot keeps on disk lands in the scratch directory too. */
static int open_copy(struct migration *m, struct error *err)
{
    if (tree_remove(m->home, SCRATCH, err) < 0 || dir_make(m->home, SCRATCH, 0700, err) < 0)
        return error_code(err);
    if (chdir(SCRATCH) < 0)
        return error_sys(err, "enter daemon/" SCRATCH);
    if (copy_file(m->home, CATALOG_FILE, err) < 0 ||
        copy_file(m->home, CATALOG_FILE "-wal", err) < 0)
        return error_code(err);
    return db_open(CATALOG_FILE, false, &m->old.db, err);
}

static int read_secret(struct migration *m, const char *path, struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = SECRET_MAX };
    int r = file_read(m->home, path, &text, err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (json_object_set_new(m->secrets, path, json_stringn(buf_str(&text), text.len)) < 0)
        return error_set(err, EINVAL, "daemon/%s is damaged", path);
    m->report.secrets++;
    return 0;
}

static int read_secrets(struct migration *m, struct error *err)
{
    cleanup(dir_done) DIR *logins = dir_open(m->home, VAULT_LOGINS);
    if (!logins && errno != ENOENT)
        return error_sys(err, "list daemon/" VAULT_LOGINS);
    for (struct dirent *entry; logins && (entry = dir_next(logins));) {
        char path[PATH_MAX];
        text_format(path, sizeof(path), VAULT_LOGINS "/%s", entry->d_name);
        if (text_ends_with(path, ".json") && read_secret(m, path, err) < 0)
            return error_code(err);
    }
    return read_secret(m, VAULT_AUTHORITY, err);
}

/* Sandboxes outlive a server, and would go on here beside what the cluster wakes. */
static int stop_sandboxes(struct migration *m, struct error *err)
{
    cleanup(dir_done) DIR *sockets = dir_open(m->home, "sockets");
    if (!sockets)
        return error_sys(err, "list the sockets");
    dir_foreach(entry, sockets) {
        if (!id_valid(entry->d_name))
            continue;
        if (jail_ask(&m->old, JAIL_STOP, entry->d_name, err) < 0)
            return error_wrap(err, "stop sandbox %s", entry->d_name);
        m->report.stopped++;
    }
    return 0;
}

/* ---- Files. */

static bool is_save(const struct cargo *cargo)
{
    return cargo->kind == CARGO_SANDBOX || cargo->kind == CARGO_VOLUME;
}

/* The same at each try, so that the next clears away what one that was cut short left in the store.
 */
static const char *root_of(const struct cargo *cargo, char ret[static ID_SIZE])
{
    if (!is_save(cargo))
        return memcpy(ret, cargo->row.id, ID_SIZE);
    char name[64];
    unsigned char hash[ID_SIZE - 1];
    text_format(name, sizeof(name), "%s %s", kind_names[cargo->kind], cargo->row.id);
    crypto_generichash(hash, sizeof(hash), (const unsigned char *)name, strlen(name), NULL, 0);
    for (size_t i = 0; i < sizeof(hash); i++)
        ret[i] = (char)('a' + hash[i] % 26);
    ret[sizeof(hash)] = '\0';
    return ret;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int list_roots(struct migration *m, struct error *err)
{
    for (size_t at = 0; at < m->list.len; at += sizeof(struct cargo)) {
        char id[ID_SIZE];
        buf_add(&m->roots, root_of((const void *)(m->list.data + at), id), ID_SIZE);
    }
    if (m->roots.len > 0)
        qsort(m->roots.data, m->roots.len / ID_SIZE, ID_SIZE, compare_ids);
    return buf_check(&m->roots, err);
}

/* Returns how many are left. An earlier try may have uploaded what has since been deleted. */
static int drop_unwanted(struct migration *m, struct error *err)
{
    char last[ID_SIZE] = "";
    for (int kept = 0;;) {
        cleanup(buf_done) struct buf ids = { .limit = (size_t)DEPOT_BATCH * ID_SIZE };
        int count = depot_roots_after(m->new.db, last, &ids, err);
        if (count <= 0)
            return count < 0 ? count : kept;
        for (size_t at = 0; at < ids.len; at += ID_SIZE) {
            memcpy(last, ids.data + at, ID_SIZE);
            if (bsearch(last, buf_str(&m->roots), m->roots.len / ID_SIZE, ID_SIZE, compare_ids))
                kept++;
            else if (depot_drop(&m->new, last, err) < 0)
                return error_code(err);
        }
    }
}

/* No sandbox runs, so a volume has none to keep still. */
static int store(struct migration *m, const struct cargo *cargo, const char *id,
                 struct jail_reply *ret, struct error *err)
{
    static const enum jail_op ops[] = {
        [CARGO_LAYER] = JAIL_STORE_LAYER,
        [CARGO_SANDBOX] = JAIL_CHECKPOINT,
        [CARGO_VOLUME] = JAIL_STORE_VOLUME,
    };
    const struct files_row *row = &cargo->row;
    struct jail_request request = jail_request_for(ops[cargo->kind], row->id);
    request.flags = JAIL_VOLATILE;
    text_copy(request.target, sizeof(request.target), id);
    text_copy(request.base, sizeof(request.base), row->base);
    if (image_add_layers(&m->old, row->on_host ? IMAGE_HOST : "", row->layer, &request, err) < 0)
        return error_code(err);
    cleanup(jail_stream_done) struct jail_stream stream = JAIL_STREAM_NONE;
    int r = cargo->kind == CARGO_VOLUME ? jail_stream_open(&m->old, &request, NULL, &stream, err)
                                        : (stream.reply = jail_send(&m->old, &request, -1, err));
    channel_done(&stream.channel);
    return r < 0 ? r : jail_await_reply(stream.reply, ret, err);
}

static int collect(struct migration *m, struct error *err)
{
    m->garbage = 0;
    return jail_call(&m->old, &(struct jail_request){ JAIL_COLLECT }, -1, err);
}

static int move_by_store(struct migration *m, const struct cargo *cargo, const char *id,
                         struct error *err)
{
    struct jail_reply reply = { 0 };
    if (jail_ask(&m->old, JAIL_FORGET, id, err) < 0)
        return error_code(err);
    /* The server may have run since an earlier try, and only a layer cannot have changed. */
    int there = is_save(cargo) ? depot_drop(&m->new, id, err) : depot_roots_has(m->new.db, id, err);
    if (there != 0)
        return MIN(there, 0);
    int r =
        store(m, cargo, id, &reply, err) ?: depot_put(&m->new, cargo->tenant, id, cargo->like, err);
    struct error second;
    if (jail_ask(&m->old, JAIL_FORGET, id, r < 0 ? &second : err) < 0 || r < 0)
        return error_code(err);
    if ((m->garbage += reply.stored) > GARBAGE_MAX && collect(m, err) < 0)
        return error_code(err);
    return is_save(cargo)
               ? migration_add_save(m->old.db, cargo, id, (int64_t)reply.amount.bytes, err)
               : 0;
}

static int move_files(struct migration *m, struct error *err)
{
    for (size_t at = 0; at < m->list.len; at += sizeof(struct cargo)) {
        const struct cargo *cargo = (const void *)(m->list.data + at);
        char id[ID_SIZE];
        root_of(cargo, id);
        int r = cargo->kind == CARGO_CHECKPOINT
                    ? depot_put(&m->new, cargo->tenant, id, cargo->like, err)
                    : move_by_store(m, cargo, id, err);
        if (r < 0)
            return error_wrap(err, "move %s %s", kind_names[cargo->kind], cargo->row.id);
        m->report.moved[cargo->kind]++;
    }
    return collect(m, err);
}

struct inspection {
    struct engine *engine;
    struct error damage;
};

static int on_damage(const char *id, const char *message, void *context, struct error *err)
{
    struct inspection *inspection = context;
    error_format(&inspection->damage, EUCLEAN,
                 "the bucket gave back other files than it was sent (%s): run this again, to "
                 "upload them anew",
                 message);
    return depot_drop(inspection->engine, id, err);
}

static int verify_files(struct migration *m, struct error *err)
{
    struct inspection inspection = { &m->new };
    int count = drop_unwanted(m, err);
    if (count < 0 || depot_verify(&m->new, on_damage, &inspection, err) < 0)
        return error_wrap(err, "read the files back");
    if (inspection.damage.code)
        return error_set(err, EUCLEAN, "%s", inspection.damage.message);
    if ((size_t)count != m->roots.len / ID_SIZE)
        return error_set(err, EUCLEAN, "the bucket has %d of %zu sets of files", count,
                         m->roots.len / ID_SIZE);
    return depot_collect(&m->new, NULL, err);
}

/* ---- The whole. */

/* All that can be refused is, before a sandbox is stopped. */
static int migrate(struct migration *m, const char *catalog, struct error *err)
{
    if (open_copy(m, err) < 0 || read_secrets(m, err) < 0 ||
        migration_prepare(m->old.db, err) < 0 || migration_list(m->old.db, &m->list, err) < 0 ||
        list_roots(m, err) < 0)
        return error_code(err);
    if (db_connect(catalog, DB_PATIENCE_MS, &m->new.db, err) < 0 ||
        migration_begin(m->old.db, m->new.db, err) < 0 || depot_start(&m->new, err) < 0 ||
        depot_ready(&m->new, err) < 0)
        return error_code(err);
    if (stop_sandboxes(m, err) < 0 || move_files(m, err) < 0 || verify_files(m, err) < 0)
        return error_code(err);
    return migration_commit(m->old.db, m->new.db, m->secrets, &m->report.rows, err);
}

/* The jail clears away its spares and cgroups before it goes. */
static void tidy_up(struct migration *m)
{
    struct error err;
    db_close(&m->old.db);
    db_close(&m->new.db);
    json_done(&m->secrets);
    buf_done(&m->list);
    buf_done(&m->roots);
    if (m->home >= 0 && tree_remove(m->home, SCRATCH, &err) < 0)
        log_warn("%s", err.message);
    shutdown(m->old.jail, SHUT_WR);
    if (fd_wait(m->old.jail, POLLIN, clock_ms() + JAIL_EXIT_WAIT_MS, &err) < 0)
        log_warn("bothy-jail is still tidying up");
}

int migrate_data_dir(const char *path, const char *catalog, struct migration_report *ret,
                     struct error *err)
{
    static struct migration m = { .home = -1, .list.limit = LIST_MAX, .roots.limit = IDS_MAX };
    int data_fd = check_source(path, err) ?: data_dir_claim(path, err); /* held to the end */
    if (data_fd < 0)
        return data_fd;
    m.old.single_id = m.new.single_id = geteuid() != 0;
    m.old.jail = m.new.jail =
        jail_launch(data_fd, &(struct engine_config){ .private_fd = -1 }, NULL, err);
    if (m.old.jail < 0)
        return m.old.jail;
    int r = data_dir_enter(data_fd, err);
    if (r == 0 && (m.home = open(".", O_DIRECTORY | O_CLOEXEC)) < 0)
        r = error_sys(err, "open the daemon's directory");
    if (r == 0)
        r = (m.secrets = json_object()) ? migrate(&m, catalog, err) : error_memory(err);
    tidy_up(&m);
    if (r == 0)
        *ret = m.report;
    return r;
}
