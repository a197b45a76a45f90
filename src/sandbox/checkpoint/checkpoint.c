/* Making, finding and holding checkpoints. */
#include "base/log.h"
#include "base/text.h"
#include "catalog/copies.h"
#include "cluster/cluster.h"
#include "sandbox/cache/internal.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/checkpoint/pins.h"
#include "sandbox/image.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/usage/disk.h"

/* In the PINNING() in which the row was read or added. */
static int hold(struct engine *engine, const struct checkpoint_row *row, json_t *env,
                struct checkpoint **ret, struct error *err)
{
    cleanup(mem_done) struct checkpoint *checkpoint = malloc(sizeof(*checkpoint));
    if (!checkpoint)
        return error_memory(err);
    if (pin_add(row->id, err) < 0)
        return error_code(err);
    *checkpoint = (struct checkpoint){ engine, *row, json_incref(env) };
    *ret = take_ptr(&checkpoint);
    return 0;
}

void checkpoint_done(struct checkpoint **pointer)
{
    cleanup(mem_done) struct checkpoint *checkpoint = take_ptr(pointer);
    if (!checkpoint)
        return;
    json_decref(checkpoint->env);
    pin_remove(checkpoint->row.id);
}

static int no_such_checkpoint(const char *id_or_name, struct error *err)
{
    return error_set(err, ESRCH, "there is no checkpoint %.*s", SANDBOX_NAME_MAX, id_or_name);
}

/* Passes on how many rows were found, unless another node has condemned the one meanwhile. */
static int confirm(struct engine *engine, int count, const struct checkpoint_row *row,
                   struct error *err)
{
    return count > 0 && pins_are_public() ? pins_add(engine->db, row->id, err) : count;
}

int checkpoint_find(struct engine *engine, const char *tenant, const char *sandbox,
                    const char *id_or_name, struct checkpoint **ret, struct error *err)
{
    PINNING();
    struct checkpoint_row row;
    cleanup(json_done) json_t *env = NULL;
    int count = checkpoints_get(engine->db, tenant, sandbox, id_or_name, &row, &env, err);
    count = confirm(engine, count, &row, err);
    if (count <= 0)
        return count < 0 ? count : no_such_checkpoint(id_or_name, err);
    return hold(engine, &row, env, ret, err);
}

int checkpoint_find_kept(struct engine *engine, const char *id, struct checkpoint **ret,
                         struct error *err)
{
    PINNING();
    struct checkpoint_row row;
    cleanup(json_done) json_t *env = NULL;
    int count = checkpoints_get_kept(engine->db, id, &row, &env, err);
    count = confirm(engine, count, &row, err);
    if (count <= 0)
        return count < 0 ? count : no_such_checkpoint(id, err);
    return hold(engine, &row, env, ret, err);
}

int checkpoint_find_last(struct sandbox *sandbox, struct checkpoint **ret, struct error *err)
{
    struct engine *engine = sandbox->engine;
    PINNING();
    struct checkpoint_row row;
    int count = checkpoints_get_head(engine->db, sandbox->row.id, &row, err);
    count = confirm(engine, count, &row, err);
    *ret = NULL;
    return count <= 0 ? count : hold(engine, &row, NULL, ret, err);
}

/* Later than any before it, so that a history is in order even if it grows within a millisecond. */
static int64_t next_time(struct engine *engine)
{
    HOLD(&engine->lock);
    int64_t now = clock_wall_ms(), last = engine->last_checkpoint_ms;
    bool clock_was_set = last - now > 1000;
    return engine->last_checkpoint_ms = now > last || clock_was_set ? now : last + 1;
}

static int add_draft(struct engine *engine, const struct checkpoint_row *row, json_t *env,
                     struct checkpoint **ret, struct error *err)
{
    PINNING();
    if (checkpoints_add(engine->db, row, err) < 0)
        return error_code(err);
    return hold(engine, row, env, ret, err);
}

static int begin(struct engine *engine, const struct checkpoint_row *like, json_t *env,
                 struct checkpoint **ret, struct error *err)
{
    struct checkpoint_row row = *like;
    random_id(row.id);
    row.created_ms = next_time(engine);
    cleanup(checkpoint_done) struct checkpoint *draft = NULL;
    if (add_draft(engine, &row, env, &draft, err) < 0 ||
        cache_note(engine, row.id, HOLDING_ROOT, err) < 0)
        return error_code(err);
    *ret = take_ptr(&draft);
    return 0;
}

int checkpoint_begin(struct engine *engine, const struct checkpoint_row *row,
                     struct checkpoint **ret, struct error *err)
{
    return begin(engine, row, NULL, ret, err);
}

int checkpoint_begin_of(struct sandbox *sandbox, struct checkpoint **ret, struct error *err)
{
    const struct sandbox_row *own = &sandbox->row;
    struct checkpoint_row row = { .unprivileged = own->unprivileged };
    text_copy(row.tenant, sizeof(row.tenant), own->tenant);
    text_copy(row.sandbox, sizeof(row.sandbox), own->id);
    text_copy(row.image, sizeof(row.image), own->image);
    text_copy(row.layer, sizeof(row.layer), own->layer);
    text_copy(row.instance_type, sizeof(row.instance_type), own->instance_type);
    return begin(sandbox->engine, &row, sandbox->env, ret, err);
}

/* The checkpoint that its files most lately were, or empty. */
static int find_latest(struct sandbox *sandbox, char ret[static ID_SIZE], struct error *err)
{
    struct db *db = sandbox->engine->db;
    if (cluster_is_shared())
        return copies_last_saved(db, sandbox->row.id, ret, err);
    struct checkpoint_row head = { 0 };
    int count = checkpoints_get_head(db, sandbox->row.id, &head, err);
    text_copy(ret, ID_SIZE, head.id);
    return count;
}

static void warn_of_host_image(const struct sandbox *sandbox)
{
    static atomic_bool warned;
    if (cluster_is_shared() && !sandbox->row.ephemeral && !atomic_exchange(&warned, true))
        log_warn("sandbox %s lies on the image " IMAGE_HOST ", which is each node's own /usr and "
                 "/etc: it finds the same programs after a move only if all nodes have the same "
                 "packages. An imported image is the same everywhere",
                 sandbox->row.id);
}

/* The jail keeps starts and stops out meanwhile, so the sandbox's lock is not needed. */
static int store_files(struct sandbox *sandbox, struct checkpoint *draft, uint32_t flags,
                       char ret_latest[static ID_SIZE], struct error *err)
{
    struct jail_request request;
    if (find_latest(sandbox, ret_latest, err) < 0 ||
        checkpoint_request(draft, JAIL_CHECKPOINT, &request, err) < 0 ||
        cache_fill(sandbox->engine, "", sandbox->row.base, err) < 0)
        return error_code(err);
    if (!((flags | request.flags) & (JAIL_VOLATILE | JAIL_NO_HOST)))
        warn_of_host_image(sandbox);
    request.flags |= flags;
    text_copy(request.id, sizeof(request.id), sandbox->row.id);
    text_copy(request.base, sizeof(request.base), sandbox->row.base);
    text_copy(request.parent, sizeof(request.parent), ret_latest);
    text_copy(request.target, sizeof(request.target), draft->row.id);
    cleanup(fd_done) int reply = jail_send(sandbox->engine, &request, -1, err);
    int r = reply < 0 ? reply : checkpoint_await(reply, draft, err);
    if (sandbox->deleted) /* it may have had no files left to store */
        return error_set(err, EIDRM, "the sandbox was deleted");
    return checkpoint_expected(r, err);
}

int checkpoint_capture(struct sandbox *sandbox, struct checkpoint *draft, uint32_t flags,
                       struct error *err)
{
    char latest[ID_SIZE];
    if (store_files(sandbox, draft, flags, latest, err) < 0)
        return error_code(err);
    return flags & JAIL_VOLATILE ? 0 : cache_put(draft, latest, err);
}

int checkpoint_check_room(struct engine *engine, const char *tenant, const char *sandbox,
                          struct error *err)
{
    int count = checkpoints_count(engine->db, tenant, sandbox, err);
    if (count >= CHECKPOINTS_MAX)
        return error_set(err, EMLINK, "there are %d %s already: delete some", CHECKPOINTS_MAX,
                         *sandbox ? "checkpoints of this sandbox" : "imported checkpoints");
    return MIN(count, 0);
}

static int check_name(const char *name, struct error *err)
{
    if (!sandbox_name_valid(name))
        return error_set(err, EINVAL, "a name is 1 to %d letters, digits, '-', '_' and '.'",
                         SANDBOX_NAME_MAX);
    if (streq(name, CHECKPOINT_IMAGE) || streq(name, CHECKPOINT_NOW))
        return error_set(err, EINVAL, "the name %s has a meaning of its own in a diff", name);
    return 0;
}

static int name_taken(const char *name, struct error *err)
{
    return error_set(err, EEXIST, "the sandbox has a checkpoint named %s already", name);
}

static int64_t expiry_in(uint32_t seconds)
{
    return seconds ? clock_wall_ms() + seconds * INT64_C(1000) : 0;
}

int checkpoint_publish(struct checkpoint *draft, const struct checkpoint_label *label,
                       struct error *err)
{
    struct checkpoint_row *row = &draft->row;
    text_copy(row->name, sizeof(row->name), label->name ? label->name : "");
    row->expires_ms = expiry_in(label->expires_s);
    if (label->claim && label->claim(label->context, row->id, err) < 0)
        return error_code(err);
    int r = checkpoints_commit(draft->engine->db, row, true, err);
    if (r < 0)
        return r == -EEXIST ? name_taken(row->name, err) : r;
    return db_sync(draft->engine->db, err);
}

static int settle_files(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->lock);
    return restore_finish(sandbox, err);
}

/* Needs `history_lock`. */
static int make_draft(struct sandbox *sandbox, struct checkpoint **ret, struct error *err)
{
    return settle_files(sandbox, err) ?: checkpoint_begin_of(sandbox, ret, err);
}

/* Files that cannot be compared are taken to differ. */
static bool same_files(const struct checkpoint *a, const struct checkpoint *b)
{
    cleanup(json_done) json_t *diff = NULL;
    struct error ignored;
    return checkpoint_diff(a, b, &(struct diff_scope){ "/", .names_only = true }, &diff,
                           &ignored) == 0 &&
           json_array_size(json_object_get(diff, "changes")) == 0;
}

int checkpoint_create_if_changed(struct sandbox *sandbox, const struct checkpoint_label *label,
                                 const struct checkpoint *since, struct checkpoint **ret,
                                 struct error *err)
{
    if (label->name && check_name(label->name, err) < 0)
        return error_code(err);
    HOLD(&sandbox->history_lock);
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    char latest[ID_SIZE];
    if (disk_check_room(sandbox->engine, sandbox->row.tenant, err) < 0 ||
        checkpoint_check_room(sandbox->engine, sandbox->row.tenant, sandbox->row.id, err) < 0 ||
        make_draft(sandbox, &checkpoint, err) < 0 ||
        store_files(sandbox, checkpoint, 0, latest, err) < 0)
        return error_code(err);
    if (since && same_files(since, checkpoint))
        checkpoint_done(&checkpoint);
    else if (cache_put(checkpoint, latest, err) < 0 ||
             checkpoint_publish(checkpoint, label, err) < 0)
        return error_code(err);
    *ret = take_ptr(&checkpoint);
    return 0;
}

int checkpoint_create(struct sandbox *sandbox, const struct checkpoint_label *label,
                      struct checkpoint **ret, struct error *err)
{
    return checkpoint_create_if_changed(sandbox, label, NULL, ret, err);
}

/* The catalog is not synced: its log keeps this row ahead of any sandbox's that needs it. */
int checkpoint_create_hidden(struct sandbox *sandbox, bool durable, struct checkpoint **ret,
                             struct error *err)
{
    HOLD(&sandbox->history_lock);
    cleanup(checkpoint_done) struct checkpoint *checkpoint = NULL;
    if (make_draft(sandbox, &checkpoint, err) < 0 ||
        checkpoint_capture(sandbox, checkpoint, durable ? 0 : JAIL_VOLATILE, err) < 0 ||
        checkpoints_commit(sandbox->engine->db, &checkpoint->row, false, err) < 0)
        return error_code(err);
    *ret = take_ptr(&checkpoint);
    return 0;
}

int checkpoint_relabel(struct checkpoint *checkpoint, const char *name, const uint32_t *expires_s,
                       struct error *err)
{
    struct db *db = checkpoint->engine->db;
    struct checkpoint_row *row = &checkpoint->row;
    if (name && *name && check_name(name, err) < 0)
        return error_code(err);
    int64_t expires_ms = expires_s ? expiry_in(*expires_s) : 0;
    int count = checkpoints_update(db, row->id, name, expires_s ? &expires_ms : NULL, row, err);
    if (count == -EEXIST && name)
        return name_taken(name, err);
    if (count <= 0)
        return count < 0 ? count : no_such_checkpoint(row->id, err);
    return db_sync(db, err);
}

int checkpoint_delete(const struct checkpoint *checkpoint, struct error *err)
{
    return MIN(checkpoints_hide(checkpoint->engine->db, checkpoint->row.id, err), 0);
}

json_t *checkpoint_describe(const struct checkpoint_row *row)
{
    /* clang-format off */
    return json_pack("{s:s, s:o, s:o, s:o, s:s, s:o, s:o, s:I, s:I}",
                     "id", row->id,
                     "name", json_optional(row->name),
                     "sandbox", json_optional(row->sandbox),
                     "parent", json_optional(row->parent),
                     "image", row->image,
                     "created_at", json_timestamp(row->created_ms),
                     "expires_at", json_timestamp(row->expires_ms),
                     "size", (json_int_t)row->bytes,
                     "stored", (json_int_t)row->stored);
    /* clang-format on */
}
