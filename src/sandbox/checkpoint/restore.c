/* Sandboxes that come to lie on a checkpoint: restores and forks.
 *
 * One change of the sandbox's row decides a restore. Before it the old files are whole. After it
 * they count for nothing, and whoever needs the sandbox next removes them first. */
#include "base/log.h"
#include "base/text.h"
#include "sandbox/cache/cache.h"
#include "sandbox/checkpoint/internal.h"
#include "sandbox/inventory.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/owner.h"
#include "sandbox/tenant_internal.h"
#include "sandbox/usage/disk.h"

/* Calls under way may be reading the old config, so it stays for as long as the sandbox does. */
static int adopt_base(struct sandbox *sandbox, const struct checkpoint_row *onto, struct error *err)
{
    struct sandbox_row *row = &sandbox->row;
    if (!streq(row->image, onto->image) || !streq(row->layer, onto->layer)) {
        cleanup(json_done) json_t *config = NULL;
        if (image_load_config(sandbox->engine, onto->image, onto->layer, &config, err) < 0)
            return error_code(err);
        if (sandbox->config && !sandbox->old_configs)
            sandbox->old_configs = json_array();
        if (sandbox->config && json_array_append(sandbox->old_configs, sandbox->config) < 0)
            return error_memory(err);
        text_copy(row->image, sizeof(row->image), onto->image);
        text_copy(row->layer, sizeof(row->layer), onto->layer);
        json_decref(atomic_exchange(&sandbox->config, take_ptr(&config)));
    }
    text_copy(row->base, sizeof(row->base), onto->id);
    row->resetting = true;
    return 0;
}

/* The row has the last word: a change whose reply was lost may have been made all the same. */
static int settle_doubt(struct sandbox *sandbox, struct error *err)
{
    struct checkpoint_row onto;
    int decided = checkpoints_get_reset(sandbox->engine->db, sandbox->row.id, &onto, err);
    if (decided < 0 || (decided && adopt_base(sandbox, &onto, err) < 0))
        return error_code(err);
    sandbox->base_in_doubt = false;
    return 0;
}

int restore_finish(struct sandbox *sandbox, struct error *err)
{
    struct engine *engine = sandbox->engine;
    if (sandbox->deleted)
        return error_set(err, EIDRM, "the sandbox was deleted");
    if (sandbox->base_in_doubt && settle_doubt(sandbox, err) < 0)
        return error_code(err);
    if (!sandbox->row.resetting)
        return 0;
    backup_rescue(sandbox->row.id);
    struct jail_request request = jail_request_for(JAIL_REMOVE, sandbox->row.id);
    text_copy(request.base, sizeof(request.base), sandbox->row.base);
    /* The second sync keeps a power cut from taking what is written next for the old files. */
    if (db_sync(engine->db, err) < 0 || jail_call(engine, &request, -1, err) < 0 ||
        volume_place(sandbox, err) < 0 ||
        checkpoints_end_reset(engine->db, sandbox->row.id, err) < 0 || db_sync(engine->db, err) < 0)
        return error_wrap(err, "finish the restore");
    sandbox->row.resetting = false;
    return 0;
}

static int rebase(struct sandbox *sandbox, const struct checkpoint_row *onto, struct error *err)
{
    sandbox->base_in_doubt = true;
    if (checkpoints_rebase(sandbox->engine->db, sandbox->row.id, onto, err) < 0 ||
        adopt_base(sandbox, onto, err) < 0)
        return error_code(err);
    sandbox->base_in_doubt = false;
    return 0;
}

/* Needs both of the sandbox's locks, and that it is stopped. */
static int go_back(struct sandbox *sandbox, const struct checkpoint *target,
                   char ret_undo[static ID_SIZE], struct error *err)
{
    cleanup(checkpoint_done) struct checkpoint *undo = NULL;
    if (checkpoint_begin_of(sandbox, &undo, err) < 0 ||
        checkpoint_capture(sandbox, undo, 0, err) < 0 ||
        checkpoint_publish(undo, &(struct checkpoint_label){ 0 }, err) < 0)
        return error_wrap(err, "checkpoint the present");
    if (rebase(sandbox, &target->row, err) < 0 || restore_finish(sandbox, err) < 0)
        return error_code(err);
    text_copy(ret_undo, ID_SIZE, undo->row.id);
    return 0;
}

static int stop_and_go_back(struct sandbox *sandbox, const struct checkpoint *target,
                            char ret_undo[static ID_SIZE], struct error *err)
{
    HOLD(&sandbox->lock);
    if (restore_finish(sandbox, err) < 0 || pause_break(sandbox, err) < 0)
        return error_code(err);
    bool was_awake = sandbox->awake;
    if (was_awake) {
        memento_save(sandbox);
        if (sandbox_halt(sandbox, err) < 0)
            return error_code(err);
    }
    int r = go_back(sandbox, target, ret_undo, err);
    struct error later; /* the next call will try again */
    if (was_awake && sandbox_wake(sandbox, &later) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, later.message);
    return r;
}

int sandbox_restore(struct sandbox *sandbox, const struct checkpoint *target,
                    char ret_undo[static ID_SIZE], struct error *err)
{
    struct engine *engine = sandbox->engine;
    if (disk_check_reserve(engine, err) < 0 || cache_fill(engine, target->row.layer, "", err) < 0 ||
        checkpoint_prepare(engine, target->row.id, err) < 0)
        return error_code(err);
    /* So that a bucket that is out of reach is found out while the processes still run. */
    if (sandbox_save(sandbox, err) < 0)
        return error_code(err);
    HOLD(&sandbox->history_lock);
    if (checkpoint_check_room(engine, sandbox->row.tenant, sandbox->row.id, err) < 0)
        return error_code(err);
    return stop_and_go_back(sandbox, target, ret_undo, err);
}

bool sandbox_is_ephemeral(const struct sandbox *sandbox)
{
    return sandbox->row.ephemeral;
}

int sandbox_fork(struct sandbox *parent, const struct sandbox_spec *wanted, struct sandbox **ret,
                 struct error *err)
{
    cleanup(inventory_done) struct inventory own = { 0 };
    cleanup(checkpoint_done) struct checkpoint *point = NULL;
    if (slot_check(parent->engine, parent->row.tenant, err) < 0 ||
        disk_check_room(parent->engine, parent->row.tenant, err) < 0 ||
        inventory_of(parent, &own, err) < 0 ||
        checkpoint_create_hidden(parent, !wanted->ephemeral, &point, err) < 0)
        return error_code(err);

    struct sandbox_spec spec = *wanted;
    spec.tenant = parent->row.tenant;
    spec.from = point;
    uint32_t idle_s = (uint32_t)own.items->row.idle_s;
    if (!spec.idle_s && own.items->row.idle_s != IDLE_OF_SERVER)
        spec.idle_s = &idle_s;
    if (!spec.metadata)
        spec.metadata = own.items->metadata;
    cleanup(sandbox_leave) struct sandbox *child = NULL;
    if (sandbox_create(parent->engine, &spec, &child, err) < 0)
        return error_code(err);
    if (spec.name && !streq(child->row.base, point->row.id))
        return error_set(err, EEXIST, "there is a sandbox named %s already", spec.name);
    *ret = take_ptr(&child);
    return 0;
}
