#include "base/log.h"
#include "base/text.h"
#include "cluster/cluster.h"
#include "sandbox/guest_link_internal.h"
#include "sandbox/internal.h"
#include "sandbox/jail_link_internal.h"
#include "sandbox/registry_internal.h"
#include "sandbox/tenant_internal.h"
#include "sandbox/usage/disk.h"
#include "sandbox/watcher.h"
#include "wire/guest.h"

#define PREPARE_TRIES 8
#define CREATE_TRIES 8 /* each lost to another caller who makes and deletes the same name */

const char *sandbox_id(const struct sandbox *sandbox)
{
    return sandbox->row.id;
}

const char *sandbox_tenant(const struct sandbox *sandbox)
{
    return sandbox->row.tenant;
}

static int end_instance(struct engine *engine, enum jail_op op, const char *id, struct error *err)
{
    struct jail_request request = { .op = op };
    text_copy(request.id, sizeof(request.id), id);
    NOTIFY(engine, stopping, id);
    if (jail_call(engine, &request, -1, err) < 0)
        return error_code(err);
    guest_unlisten(id);
    boot_forget(id);
    watchers_drop(id);
    NOTIFY(engine, stopped, id);
    return 0;
}

static int announce_start(struct sandbox *sandbox, struct packet_fds *wires, struct error *err)
{
    wires_announce(sandbox, wires);
    for (struct sandbox_observer *each = sandbox->engine->observers; each; each = each->next)
        if (each->started && each->started(each->context, sandbox, err) < 0)
            return error_code(err);
    return 0;
}

static int start_instance(struct sandbox *sandbox, struct error *err)
{
    const struct sandbox_row *row = &sandbox->row;
    struct jail_request request = {
        .op = JAIL_START,
        .flags = (row->ephemeral ? JAIL_VOLATILE : 0) |
                 (row->unprivileged ? JAIL_UNPRIVILEGED : 0) |
                 (access_is_offline(sandbox->access) ? JAIL_OFFLINE : 0),
        .limits = row_limits(sandbox->engine, row),
    };
    text_copy(request.id, sizeof(request.id), row->id);
    text_copy(request.group, sizeof(request.group), row->tenant);
    text_copy(request.base, sizeof(request.base), row->base);
    if (image_add_layers(sandbox->engine, row->image, row->layer, &request, err) < 0 ||
        volumes_add_to_start(sandbox, &request, err) < 0 || boot_expect(sandbox, err) < 0)
        return error_code(err);
    cleanup(fd_done) int listener = guest_listen(row->id, err);
    if (listener < 0)
        return listener;
    cleanup(fd_done) int reply = jail_send(sandbox->engine, &request, listener, err);
    cleanup(packet_fds_done) struct packet_fds wires = { 0 };
    if (reply < 0 || jail_await_fds(reply, &wires, err) < 0)
        return error_code(err);
    return announce_start(sandbox, &wires, err);
}

static int halt(struct sandbox *sandbox, struct error *err)
{
    tally_halt(sandbox);
    census_rest(sandbox);
    if (end_instance(sandbox->engine, JAIL_STOP, sandbox->row.id, err) < 0)
        return error_code(err);
    slot_return(sandbox);
    return 0;
}

/* However a death is noticed, a halt or a deletion follows, once. */
static void count_if_dead(const struct sandbox *sandbox)
{
    if (sandbox->awake && guest_is_gone(sandbox->row.id))
        figure_add(FIGURE_SANDBOX_CRASHES, 1);
}

int sandbox_wake(struct sandbox *sandbox, struct error *err)
{
    if (sandbox->pause && sandbox->row.lifetime.stays_paused && !sandbox->deleted)
        return error_set(err, ENOTCONN, "the sandbox is paused: resume it first");
    return sandbox_rouse(sandbox, err);
}

int sandbox_rouse(struct sandbox *sandbox, struct error *err)
{
    struct engine *engine = sandbox->engine;
    if (sandbox->deleted)
        return error_set(err, EIDRM, "the sandbox was deleted");
    if (cluster_check(err) < 0) /* it may be frozen, and would not answer */
        return error_code(err);
    if (sandbox->awake)
        return 0;
    if (engine->stopping)
        return error_set(err, EAGAIN, "the server is stopping");
    int64_t began_us = clock_us();
    if (restore_finish(sandbox, err) < 0 || slot_take(sandbox, err) < 0)
        return error_code(err);

    sandbox->calls++;
    tally_wake(sandbox);
    census_wake(sandbox);
    int r = pause_end(sandbox, err);
    if (r < 0)
        slot_return(sandbox);
    if (r != 0)
        return MIN(r, 0);

    sandbox->disk.bar = BAR_OFF;
    sandbox->foreign = false;
    r = start_instance(sandbox, err);
    if (r == -EEXIST && (r = end_instance(engine, JAIL_STOP, sandbox->row.id, err)) == 0)
        r = start_instance(sandbox, err);
    /* A collection can take the layers again before the start has them. */
    for (int tries = 0; r == -ENODATA && tries < PREPARE_TRIES; tries++)
        if ((r = checkpoint_prepare(engine, sandbox->row.base, err)) == 0)
            r = start_instance(sandbox, err);
    if (r == 0) {
        census_start(sandbox);
        memento_restore(sandbox);
        figure_observe(FIGURE_SANDBOX_START, clock_us() - began_us);
        return 0;
    }
    figure_add(FIGURE_SANDBOX_START_FAILURES, 1);
    struct error second;
    if (halt(sandbox, &second) < 0)
        log_warn("sandbox %s: %s", sandbox->row.id, second.message);
    if (r == -EUCLEAN || r == -ENOSPC || r == -ECOMM)
        return r;
    bool exhausted = r == -EAGAIN || r == -EMFILE || r == -ENFILE || r == -ENOMEM;
    return error_set(err, exhausted ? EAGAIN : EHOSTDOWN, "the sandbox could not be started: %s",
                     err->message);
}

int sandbox_halt(struct sandbox *sandbox, struct error *err)
{
    count_if_dead(sandbox);
    return halt(sandbox, err);
}

int sandbox_find(struct engine *engine, const char *tenant, const char *id_or_name,
                 struct sandbox **ret, struct error *err)
{
    return sandbox_find_kept(engine, tenant, "", id_or_name, ret, err);
}

int sandbox_find_kept(struct engine *engine, const char *tenant, const char *keeper,
                      const char *id_or_name, struct sandbox **ret, struct error *err)
{
    cleanup(sandbox_leave) struct sandbox *found = registry_find(engine, tenant, id_or_name);
    if (found && !streq(found->row.keeper, keeper))
        sandbox_leave(&found);
    struct sandbox_row row;
    if (!found &&
        (sandboxes_get(engine->db, tenant, keeper, id_or_name, &row, err) < 0 ||
         owner_check(engine, &row, err) < 0 || registry_add(engine, &row, false, &found, err) < 0))
        return error_code(err);
    /* Or whoever repeats a creation that failed would be given it, and then lose it. */
    if (found->doomed)
        return sandbox_delete(found, err) ?: error_set(err, ENOENT, "there is no such sandbox");
    *ret = take_ptr(&found);
    return 0;
}

int sandbox_find_any(struct engine *engine, const char *id, struct sandbox **ret, struct error *err)
{
    struct sandbox_row row;
    if (sandboxes_get(engine->db, NULL, NULL, id, &row, err) < 0 ||
        owner_check(engine, &row, err) < 0)
        return error_code(err);
    return registry_add(engine, &row, false, ret, err);
}

int sandbox_build(struct engine *engine, const struct blueprint *blueprint, struct sandbox **ret,
                  struct error *err)
{
    struct sandbox_row row = blueprint->row;
    random_id(row.id);
    cleanup(sandbox_done) struct sandbox *sandbox = NULL;
    if (image_resolve(engine, &row, err) < 0 || registry_add(engine, &row, true, &sandbox, err) < 0)
        return error_code(err);
    sandbox->access = json_incref(blueprint->access);
    if (json_parse(blueprint->env.data, blueprint->env.len, &sandbox->env, err) < 0 ||
        cluster_check(err) < 0)
        return error_code(err);
    int r = json_object_size(blueprint->volumes) > 0 ? volumes_store(blueprint, sandbox, err)
                                                     : blueprint_store(blueprint, sandbox, err);
    if (r == -ECOMM) /* it may have its row all the same */
        sandbox_discard(&sandbox);
    if (r < 0)
        return r;

    pthread_mutex_lock(&sandbox->lock);
    r = sandbox_wake(sandbox, err);
    pthread_mutex_unlock(&sandbox->lock);
    if (r == 0)
        r = boot_run(sandbox, err);
    if (r < 0)
        sandbox_discard(&sandbox);
    else
        *ret = take_ptr(&sandbox);
    return r;
}

static int create(struct engine *engine, const struct blueprint *blueprint, struct sandbox **ret,
                  struct error *err)
{
    /* Before there is anything to undo. */
    if ((*blueprint->row.tie && cluster_claim(blueprint->row.tie, err) < 0) ||
        slot_check(engine, blueprint->row.tenant, err) < 0 ||
        disk_check_room(engine, blueprint->row.tenant, err) < 0 ||
        (!*blueprint->row.keeper && tenant_admit(engine, blueprint->row.tenant, err) < 0))
        return error_code(err);
    int taken = pool_take(engine, blueprint, ret, err);
    return taken == 0 ? sandbox_build(engine, blueprint, ret, err) : MIN(taken, 0);
}

int sandbox_create(struct engine *engine, const struct sandbox_spec *spec, struct sandbox **ret,
                   struct error *err)
{
    cleanup(blueprint_done) struct blueprint blueprint = { 0 };
    if (blueprint_draw(engine, spec, &blueprint, err) < 0)
        return error_code(err);
    int r = -EEXIST;
    for (int tries = 0; r == -EEXIST && tries < CREATE_TRIES; tries++) {
        r = spec->name ? sandbox_find_kept(engine, spec->tenant, blueprint.row.keeper, spec->name,
                                           ret, err)
                       : -ENOENT;
        if (r == -ENOENT)
            r = create(engine, &blueprint, ret, err);
    }
    return r;
}

int sandbox_ping(struct sandbox *sandbox, struct error *err)
{
    cleanup(guest_call_done) struct guest_call call = GUEST_CALL_NONE;
    struct frame reply;
    return guest_request(sandbox, GUEST_PING, NULL, &call, &reply, err);
}

int sandbox_extend(struct sandbox *sandbox, uint32_t timeout_s, struct error *err)
{
    int64_t now = clock_wall_ms();
    return sandboxes_set_expiry(sandbox->engine->db, sandbox->row.id,
                                timeout_s ? now + timeout_s * INT64_C(1000) : 0, now, err);
}

int sandbox_remove_files(struct engine *engine, const char *id, struct error *err)
{
    backup_rescue(id);
    memento_forget(id);
    return end_instance(engine, JAIL_REMOVE, id, err);
}

int sandbox_remove(struct engine *engine, const char *id, struct error *err)
{
    return sandbox_remove_files(engine, id, err) ?: MIN(sandboxes_forget(engine->db, id, err), 0);
}

int sandbox_delete(struct sandbox *sandbox, struct error *err)
{
    HOLD(&sandbox->lock);
    if (sandbox->deleted)
        return 0;
    count_if_dead(sandbox);
    census_rest(sandbox); /* while it still has its previews */
    if (sandboxes_mark_deleted(sandbox->engine->db, sandbox->row.id, err) < 0)
        return error_code(err);
    sandbox->deleted = true;
    NOTIFY(sandbox->engine, withdrawn, sandbox->row.id);
    int r = sandbox_remove(sandbox->engine, sandbox->row.id, err); /* else the reconciler will */
    slot_return(sandbox);
    return r;
}

void sandbox_discard(struct sandbox **sandbox)
{
    struct error err;
    if (*sandbox && sandbox_delete(*sandbox, &err) < 0) {
        log_warn("delete sandbox %s: %s", sandbox_id(*sandbox), err.message);
        if (!(*sandbox)->deleted && !atomic_exchange(&(*sandbox)->doomed, true))
            return (void)take_ptr(sandbox); /* the reconciler gets the handle, and tries again */
    }
    sandbox_done(sandbox);
}
