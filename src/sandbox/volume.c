/* Volumes' lives, and their mounts. */
#include "sandbox/volume.h"

#include "base/text.h"
#include "catalog/volumes.h"
#include "sandbox/internal.h"
#include "sandbox/owner.h"
#include "sandbox/usage/disk.h"
#include "wire/guest.h"

#define KEEPER_IDLE_S 2 /* while it is awake it takes one of the tenant's places */

/* Held to mount a volume and to delete one. After a sandbox's lock. */
static pthread_mutex_t mounting = PTHREAD_MUTEX_INITIALIZER;

static int read_token(maybe_unused const struct sandbox_row *row, const char *metadata,
                      void *volume, struct error *err)
{
    cleanup(json_done) json_t *object = NULL;
    if (json_parse(metadata, strlen(metadata), &object, err) < 0)
        return error_code(err);
    text_copy(((struct volume *)volume)->token, VOLUME_TOKEN_SIZE, json_text(object, "token"));
    return 0;
}

static int no_such_volume(const char *name, int code, struct error *err)
{
    return error_set(err, code, "there is no volume \"%.200s\"", name);
}

static int visit_row(const struct sandbox *keeper, sandbox_visitor *visit, void *context,
                     struct error *err)
{
    cleanup(json_done) json_t *ids = json_pack("[s]", keeper->row.id);
    struct sandbox_selection selection = {
        keeper->row.tenant, 1, keeper->row.name, .among = ids, .keeper = VOLUME_KEEPER,
    };
    int count = ids ? sandboxes_list(keeper->engine->db, &selection, visit, context, err)
                    : error_memory(err);
    return count == 0 ? no_such_volume(keeper->row.id, ENOENT, err) : MIN(count, 0);
}

int volume_find(struct engine *engine, const char *tenant, const char *id_or_name,
                struct volume *ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *keeper = NULL;
    int r = tenant ? sandbox_find_kept(engine, tenant, VOLUME_KEEPER, id_or_name, &keeper, err)
                   : sandbox_find_any(engine, id_or_name, &keeper, err);
    if (r == -ENOENT || (r == 0 && !streq(keeper->row.keeper, VOLUME_KEEPER)))
        return no_such_volume(id_or_name, ENOENT, err);
    if (r < 0 || visit_row(keeper, read_token, ret, err) < 0)
        return error_code(err);
    ret->keeper = take_ptr(&keeper);
    return 0;
}

int volume_create(struct engine *engine, const char *tenant, const char *name, struct volume *ret,
                  struct error *err)
{
    int count = sandboxes_count_kept(engine->db, tenant, VOLUME_KEEPER, err);
    if (count < 0)
        return count;
    if (count >= VOLUMES_MAX)
        return error_set(err, EDQUOT, "there are %d volumes already: delete one", VOLUMES_MAX);
    char token[VOLUME_TOKEN_SIZE];
    random_hex(token, sizeof(token) - 1);
    cleanup(json_done) json_t *metadata = json_pack("{ss}", "token", token);
    if (!metadata)
        return error_memory(err);
    struct sandbox_spec spec = {
        .tenant = tenant,
        .keeper = VOLUME_KEEPER,
        .name = name,
        .offline = true,
        .metadata = metadata,
        .idle_s = &(uint32_t){ KEEPER_IDLE_S },
    };
    cleanup(volume_done) struct volume volume = { 0 };
    if (sandbox_create(engine, &spec, &volume.keeper, err) < 0 ||
        visit_row(volume.keeper, read_token, &volume, err) < 0)
        return error_code(err);
    if (!streq(volume.token, token))
        return error_set(err, EEXIST, "there is a volume named %s already", name);
    if (db_sync(engine->db, err) < 0 || sandbox_save(volume.keeper, err) < 0) {
        sandbox_discard(&volume.keeper);
        return error_code(err);
    }
    *ret = volume;
    volume.keeper = NULL;
    return 0;
}

/* The files go after the lock is let go, since that can take long. */
static int retire(struct sandbox *keeper, struct error *err)
{
    HOLD(&mounting);
    cleanup(buf_done) struct buf user = { .limit = ID_SIZE };
    int used = volume_mounts_find_user(keeper->engine->db, keeper->row.id, &user, err);
    if (used > 0)
        return error_set(err, EBUSY, "the sandbox %s mounts this volume: delete that first",
                         buf_str(&user));
    return used < 0 ? used : sandboxes_mark_deleted(keeper->engine->db, keeper->row.id, err);
}

int volume_delete(const struct volume *volume, struct error *err)
{
    return retire(volume->keeper, err) < 0 ? error_code(err) : sandbox_delete(volume->keeper, err);
}

void volume_done(struct volume *volume)
{
    sandbox_done(&volume->keeper);
}

static int append_volume(const struct sandbox_row *row, maybe_unused const char *metadata,
                         void *list, struct error *err)
{
    json_t *volume = json_pack("{ss ss so sI sI}", "id", row->id, "name", row->name, "created_at",
                               json_timestamp(row->created_ms), "bytes",
                               (json_int_t)row->used.bytes, "files", (json_int_t)row->used.files);
    return json_array_append_new(list, volume) < 0 ? error_memory(err) : 0;
}

int volume_describe(const struct volume *volume, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    disk_freshen(volume->keeper);
    if (visit_row(volume->keeper, append_volume, list, err) < 0)
        return error_code(err);
    *ret = json_incref(json_array_get(list, 0));
    return 0;
}

int volumes_describe(struct engine *engine, const char *tenant, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    /* Calls that come at once can each make the last one. */
    struct sandbox_selection all = { tenant, 2 * VOLUMES_MAX, .keeper = VOLUME_KEEPER };
    if (sandboxes_list(engine->db, &all, append_volume, list, err) < 0)
        return error_code(err);
    *ret = take_ptr(&list);
    return 0;
}

int volumes_mounted(struct engine *engine, const char *sandbox_id, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *list = json_array();
    if (volume_mounts_of(engine->db, sandbox_id, list, err) < 0)
        return error_code(err);
    *ret = take_ptr(&list);
    return 0;
}

static bool lies_in(const char *path, const char *directory)
{
    const char *rest = text_after(path, directory);
    return rest && (*rest == '/' || !*rest);
}

static int check_place(const json_t *wanted, const char *path, struct error *err)
{
    struct jail_volume fit;
    char closed[sizeof(fit.path) + 1];
    if (*path != '/' || !text_format(closed, sizeof(closed), "%s/", path) || strstr(closed, "//") ||
        strstr(closed, "/./") || strstr(closed, "/../"))
        return error_set(
            err, EINVAL,
            "a volume's path is absolute, under %zu bytes, and has no \".\", \"..\" or "
            "spare slash: not \"%.300s\"",
            sizeof(fit.path), path);
    if (lies_in(path, "/proc") || lies_in(path, "/dev") || streq(path, "/usr"))
        return error_set(err, EINVAL, "no volume can be mounted at %s", path);
    const char *other;
    const json_t *unused;
    json_object_foreach((json_t *)wanted, other, unused)
        if (!streq(other, path) && lies_in(path, other))
            return error_set(err, EINVAL, "%s lies in the volume at %.300s", path, other);
    return 0;
}

static int store_mount(const struct sandbox *sandbox, const char *path, const char *name,
                       struct error *err)
{
    struct db *db = sandbox->engine->db;
    struct sandbox_row volume;
    /* To callers, -ENOENT is about the sandbox. */
    if (sandboxes_get(db, sandbox->row.tenant, VOLUME_KEEPER, name, &volume, err) < 0)
        return err->code == ENOENT ? no_such_volume(name, EINVAL, err) : error_code(err);
    return volume_mounts_add(db, sandbox->row.id, path, volume.id, err);
}

struct mounter {
    const struct blueprint *blueprint;
    const struct sandbox *sandbox;
};

static int store_with_mounts(maybe_unused struct db *db, void *context, struct error *err)
{
    const struct mounter *mounter = context;
    const json_t *wanted = mounter->blueprint->volumes, *unused;
    if (blueprint_store(mounter->blueprint, mounter->sandbox, err) < 0)
        return error_code(err);
    const char *path;
    json_object_foreach((json_t *)wanted, path, unused)
        if (check_place(wanted, path, err) < 0 ||
            store_mount(mounter->sandbox, path, json_text(wanted, path), err) < 0)
            return error_code(err);
    return 0;
}

int volumes_store(const struct blueprint *blueprint, const struct sandbox *sandbox,
                  struct error *err)
{
    if (json_object_size(blueprint->volumes) > JAIL_VOLUMES_MAX)
        return error_set(err, E2BIG, "a sandbox may mount %d volumes", JAIL_VOLUMES_MAX);
    HOLD(&mounting);
    return db_transact(sandbox->engine->db, store_with_mounts,
                       &(struct mounter){ blueprint, sandbox }, err);
}

static void add_to_start(struct jail_request *request, const char *id, const char *path)
{
    struct jail_volume *volume = &request->volumes[request->volume_count++];
    text_copy(volume->id, sizeof(volume->id), id);
    text_copy(volume->path, sizeof(volume->path), path);
}

int volumes_add_to_start(struct sandbox *sandbox, struct jail_request *request, struct error *err)
{
    cleanup(json_done) json_t *mounts = NULL;
    if (streq(sandbox->row.keeper, VOLUME_KEEPER))
        add_to_start(request, sandbox->row.id, GUEST_VOLUME_DIR);
    else if (volumes_mounted(sandbox->engine, sandbox->row.id, &mounts, err) < 0)
        return error_code(err);
    for (size_t i = 0; i < MIN(json_array_size(mounts), JAIL_VOLUMES_MAX); i++) {
        const json_t *mount = json_array_get(mounts, i);
        if (volume_await(sandbox->engine, json_text(mount, "id"), err) < 0)
            return error_code(err);
        add_to_start(request, json_text(mount, "id"), json_text(mount, "path"));
    }
    return 0;
}

int volumes_review(struct sandbox *sandbox, struct error *err)
{
    struct engine *engine = sandbox->engine;
    cleanup(json_done) json_t *mounts = NULL;
    if (volumes_mounted(engine, sandbox->row.id, &mounts, err) < 0)
        return error_code(err);
    bool spilt = false;
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        cleanup(sandbox_leave) struct sandbox *keeper = NULL;
        if (sandbox_find_any(engine, json_text(json_array_get(mounts, i), "id"), &keeper, err) <
                0 ||
            disk_review(keeper, true, err) < 0)
            return error_code(err);
        HOLD(&engine->lock);
        spilt |= disk_check_own(keeper, err) < 0;
    }
    return spilt;
}
