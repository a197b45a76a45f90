#include "bucket/mounts.h"

#include "base/lock.h"
#include "base/log.h"
#include "base/text.h"
#include "bucket/driver.h"
#include "bucket/tuning.h"
#include "catalog/mounts.h"

/* A row as it has been carried out. It is made and ended under its sandbox's lock, so whoever has
 * that may keep a pointer to it. */
struct mount {
    struct mount *next;
    char sandbox[ID_SIZE], id[ID_SIZE];
    struct door *door;
    struct driver *driver; /* NULL after `failure` */
    struct error failure;
};

struct mounts {
    struct engine *engine;
    struct db *db;
    struct net *net;
    const struct bindings *bindings;
    struct sandbox_observer observer;

    pthread_mutex_t lock;
    struct mount *all;
};

static void mount_done(struct mount **pointer)
{
    struct mount *mount = take_ptr(pointer);
    if (!mount)
        return;
    driver_done(&mount->driver);
    door_done(&mount->door);
    free(mount);
}

static bool has_failed(const struct mount *mount, struct error *ret)
{
    *ret = mount->failure;
    return !mount->driver || driver_ended(mount->driver, ret);
}

/* Needs the lock. Finds a mount by its own id, or any by its sandbox's. */
static struct mount **link_to(struct mounts *mounts, const char *id)
{
    struct mount **link = &mounts->all;
    while (*link && !streq((*link)->id, id) && !streq((*link)->sandbox, id))
        link = &(*link)->next;
    return link;
}

static struct mount *find_working(struct mounts *mounts, const char *id)
{
    HOLD(&mounts->lock);
    struct mount *mount = *link_to(mounts, id);
    struct error why;
    return mount && !has_failed(mount, &why) ? mount : NULL;
}

static void enlist(struct mounts *mounts, struct mount *mount)
{
    HOLD(&mounts->lock);
    mount->next = mounts->all;
    mounts->all = mount;
}

static struct mount *delist(struct mounts *mounts, const char *id)
{
    HOLD(&mounts->lock);
    struct mount **link = link_to(mounts, id), *mount = *link;
    if (mount)
        *link = mount->next;
    return mount;
}

static void stop_drivers(void *context, const char *id)
{
    for (struct mount *mount; (mount = delist(context, id));)
        mount_done(&mount);
}

static int read_bucket(const struct mounts *mounts, const struct sandbox *sandbox, json_t *request,
                       struct bucket *ret, struct error *err)
{
    return bucket_from_request(request, mounts->bindings, sandbox_tenant(sandbox), ret, err);
}

/* Even a mount that cannot work is made, so that what is written there fails, and is not taken to
 * be in the bucket. */
static int attach(struct mounts *mounts, struct sandbox *sandbox, const struct mount_row *row,
                  struct mount *mount, struct error *err)
{
    cleanup(bucket_done) struct bucket bucket = { 0 };
    int known = read_bucket(mounts, sandbox, row->request, &bucket, err);
    struct fuse_device device;
    if (fuse_mount(sandbox, row->id, row->path, bucket.read_only, &device, err) < 0)
        return error_code(err);
    cleanup(fd_done) maybe_unused int closed_on_return = device.fd;
    if (known < 0 ||
        door_open(mounts->net, sandbox_tenant(sandbox), &bucket, &mount->door, err) < 0)
        return error_code(err);
    return driver_start(mounts->engine, sandbox, &device, &bucket, mount->door, &mount->driver,
                        err);
}

static int detach(struct mounts *mounts, struct sandbox *sandbox, const char *id, bool force,
                  struct error *err)
{
    if (!force && find_working(mounts, id) && fuse_unmount(sandbox, id, false, err) < 0)
        return error_code(err);
    stop_drivers(mounts, id);
    return fuse_unmount(sandbox, id, true, err);
}

/* In place of whatever is left of it. */
static int carry_out(struct mounts *mounts, struct sandbox *sandbox, const struct mount_row *row,
                     struct error *err)
{
    struct mount *mount = calloc(1, sizeof(*mount));
    if (!mount)
        return error_memory(err);
    text_copy(mount->sandbox, ID_SIZE, sandbox_id(sandbox));
    text_copy(mount->id, ID_SIZE, row->id);
    int r = detach(mounts, sandbox, row->id, true, err);
    if (r == 0)
        r = attach(mounts, sandbox, row, mount, err);
    if (r < 0)
        mount->failure = *err;
    enlist(mounts, mount);
    return r;
}

/* Why this thread's last on_wired() could not learn the mounts; its code is 0 if it could. */
static _Thread_local struct error unread;

static void on_wired(void *context, struct sandbox *sandbox, maybe_unused struct packet_fds *wires)
{
    struct mounts *mounts = context;
    cleanup(mount_rows_done) struct mount_rows rows = { 0 };
    struct error err;
    unread.code = 0;
    if (mount_rows_get(mounts->db, sandbox_id(sandbox), &rows, &unread) < 0)
        log_warn("sandbox %s: its mounts: %s", sandbox_id(sandbox), unread.message);
    for (const struct mount_row *row = rows.at; row < rows.at + rows.count; row++)
        if (!find_working(mounts, row->id) && carry_out(mounts, sandbox, row, &err) < 0)
            log_warn("sandbox %s: mount %s: %s", sandbox_id(sandbox), row->path, err.message);
}

/* Without its mounts, what it wrote there would be taken to be in the bucket. */
static int on_started(maybe_unused void *context, maybe_unused struct sandbox *sandbox,
                      struct error *err)
{
    *err = unread;
    unread.code = 0;
    return -err->code;
}

int mounts_start(struct engine *engine, struct net *net, const struct bindings *bindings,
                 struct mounts **ret, struct error *err)
{
    struct mounts *mounts = malloc(sizeof(*mounts));
    if (!mounts)
        return error_memory(err);
    *mounts = (struct mounts){
        engine,
        engine_catalog(engine),
        net,
        bindings,
        .observer = { mounts, .started = on_started, .wired = on_wired, .stopping = stop_drivers },
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    engine_observe(engine, &mounts->observer);
    *ret = mounts;
    return 0;
}

struct change {
    struct mounts *mounts;
    struct mount_row row;
    const struct bucket *bucket;
    bool force;
};

static const struct mount_row *row_at(const struct mount_rows *rows, const char *path)
{
    for (size_t i = 0; i < rows->count; i++)
        if (streq(rows->at[i].path, path))
            return &rows->at[i];
    return NULL;
}

static int renew(struct change *change, struct sandbox *sandbox, const struct mount_row *old,
                 struct error *err)
{
    struct mounts *mounts = change->mounts;
    struct mount *mount = find_working(mounts, old->id);
    cleanup(bucket_done) struct bucket was = { 0 };
    if (mount && (read_bucket(mounts, sandbox, old->request, &was, err) < 0 ||
                  !bucket_same(&was, change->bucket)))
        return error_set(err, EEXIST, "something else is mounted there: unmount that first");
    text_copy(change->row.id, ID_SIZE, old->id);
    if (mount_rows_put(mounts->db, sandbox_id(sandbox), &change->row, err) < 0)
        return error_code(err);
    if (!mount)
        return carry_out(mounts, sandbox, &change->row, err);
    door_renew(mount->door, change->bucket);
    return 0;
}

/* The row comes first, so that after a crash the next server knows of the mount. */
static int add(struct sandbox *sandbox, void *context, struct error *err)
{
    struct change *change = context;
    struct mounts *mounts = change->mounts;
    struct mount_row *row = &change->row;
    cleanup(mount_rows_done) struct mount_rows rows = { 0 };
    if (mount_rows_get(mounts->db, sandbox_id(sandbox), &rows, err) < 0)
        return error_code(err);
    const struct mount_row *old = row_at(&rows, row->path);
    if (old)
        return renew(change, sandbox, old, err);
    if (rows.count == MOUNTS_PER_SANDBOX_MAX)
        return error_set(err, EMLINK, "a sandbox has at most %d mounts", MOUNTS_PER_SANDBOX_MAX);
    for (size_t i = 0; i < rows.count; i++) {
        const char *rest = text_after(rows.at[i].path, row->path);
        if (rest && *rest == '/')
            return error_set(err, EEXIST, "it would hide the mount at %s", rows.at[i].path);
    }

    random_id(row->id);
    if (mount_rows_put(mounts->db, sandbox_id(sandbox), row, err) < 0)
        return error_code(err);
    if (carry_out(mounts, sandbox, row, err) == 0)
        return 0;
    struct error second;
    if (detach(mounts, sandbox, row->id, true, &second) < 0 ||
        mount_rows_delete(mounts->db, row->id, &second) < 0)
        log_warn("sandbox %s: unmount %s: %s", sandbox_id(sandbox), row->path, second.message);
    return error_code(err);
}

static int remove_one(struct sandbox *sandbox, void *context, struct error *err)
{
    const struct change *change = context;
    struct mounts *mounts = change->mounts;
    cleanup(mount_rows_done) struct mount_rows rows = { 0 };
    if (mount_rows_get(mounts->db, sandbox_id(sandbox), &rows, err) < 0)
        return error_code(err);
    const struct mount_row *row = row_at(&rows, change->row.path);
    if (!row)
        return error_set(err, ENOENT, "nothing is mounted there");
    int r = detach(mounts, sandbox, row->id, change->force, err);
    if (r == -EBUSY)
        return error_set(err, EBUSY,
                         "a process has a file or its directory there; force unmounts it anyway, "
                         "and loses what is in files that are still open");
    return r < 0 ? r : mount_rows_delete(mounts->db, row->id, err);
}

/* A file's errno, such as ENOENT, must not pass for the sandbox's. */
static int failed(const char *verb, const char *path, struct error *err)
{
    static const int kept[] = { EINVAL, EAGAIN, EIDRM, EHOSTDOWN, ECOMM };
    int code = EIO;
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        code = err->code == kept[i] ? kept[i] : code;
    return error_set(err, code, "%s %.256s: %s", verb, path, err->message);
}

static int set_path(struct change *change, const char *path, struct error *err)
{
    if (streq(path, "/") || !text_copy(change->row.path, sizeof(change->row.path), path))
        return error_set(err, EINVAL, "mountPath must be below /, and at most %d bytes",
                         MOUNT_PATH_MAX);
    return 0;
}

static int apply(struct change *change, struct sandbox *sandbox, const char *path, fuse_work *work,
                 struct error *err)
{
    if (set_path(change, path, err) < 0 || fuse_with(sandbox, work, change, err) < 0)
        return error_code(err);
    return db_sync(change->mounts->db, err);
}

int mounts_add(struct mounts *mounts, struct sandbox *sandbox, const char *path, json_t *request,
               struct error *err)
{
    cleanup(bucket_done) struct bucket bucket = { 0 };
    cleanup(buf_done) struct buf options = { .limit = TUNING_MAX };
    cleanup(door_done) struct door *door = NULL;
    struct change change = { mounts, .row.request = request, .bucket = &bucket };
    if (set_path(&change, path, err) < 0 || /* before the bucket is waited for */
        tuning_write(request, UINT32_MAX, &options, err) < 0 ||
        read_bucket(mounts, sandbox, request, &bucket, err) < 0 ||
        door_open(mounts->net, sandbox_tenant(sandbox), &bucket, &door, err) < 0 ||
        door_probe(door, err) < 0 || apply(&change, sandbox, path, add, err) < 0)
        return failed("mount", path, err);
    return 0;
}

int mounts_remove(struct mounts *mounts, struct sandbox *sandbox, const char *path, bool force,
                  struct error *err)
{
    struct change change = { mounts, .force = force };
    return apply(&change, sandbox, path, remove_one, err) < 0 ? failed("unmount", path, err) : 0;
}

static const char *state_of(struct mounts *mounts, const char *id, struct error *ret_why)
{
    HOLD(&mounts->lock);
    const struct mount *mount = *link_to(mounts, id);
    if (!mount)
        return "asleep";
    if (has_failed(mount, ret_why))
        return "failed";
    return door_trouble(mount->door, ret_why) ? "failing" : "mounted";
}

/* Where a binding leads is the operator's business. */
static json_t *describe(struct mounts *mounts, const struct sandbox *sandbox,
                        const struct mount_row *row)
{
    const json_t *options = json_object_get(row->request, "options");
    cleanup(bucket_done) struct bucket bucket = { 0 };
    struct error why = { 0 };
    const char *state = read_bucket(mounts, sandbox, row->request, &bucket, &why) < 0
                            ? "failed"
                            : state_of(mounts, row->id, &why);
    return json_pack(
        "{s:s, s:O?, s:O?, s:O?, s:O?, s:b, s:s, s:o}", "mountPath", row->path, "binding",
        json_object_get(row->request, "binding"), "bucket", json_object_get(row->request, "bucket"),
        "endpoint", json_object_get(options, "endpoint"), "prefix",
        json_object_get(options, "prefix"), "readOnly", bucket.read_only, "state", state, "error",
        why.code ? json_lossy(why.message, strlen(why.message)) : json_null());
}

int mounts_list(struct mounts *mounts, struct sandbox *sandbox, json_t **ret, struct error *err)
{
    cleanup(mount_rows_done) struct mount_rows rows = { 0 };
    cleanup(json_done) json_t *list = json_array();
    if (mount_rows_get(mounts->db, sandbox_id(sandbox), &rows, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < rows.count; i++)
        if (json_array_append_new(list, describe(mounts, sandbox, &rows.at[i])) < 0)
            return error_memory(err);
    *ret = take_ptr(&list);
    return 0;
}
