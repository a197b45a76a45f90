#include "sandbox/owner.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/audit.h"
#include "catalog/owners.h"
#include "cluster/cluster.h"
#include "sandbox/internal.h"
#include "sandbox/volume.h"

#define TAKE_TRIES 4 /* each lost to a node that took it first, and was lost in its turn */
#define LEFTOVERS_AT_ONCE 256

static int take(struct engine *engine, const struct sandbox_row *row, struct error *err)
{
    if (row->ephemeral) /* it has no save, and so is not found again */
        return owners_bury_transient(engine->db, err);
    if (*row->tie)
        return cluster_claim(row->tie, err);
    return cluster_may_take(err) ?: owners_take(engine->db, row->id, err);
}

int owner_check(struct engine *engine, struct sandbox_row *row, struct error *err)
{
    for (int tries = 0; !streq(row->node, cluster_node()); tries++) {
        struct node node;
        int lives = cluster_find_node(row->node, &node, err);
        if (lives != 0)
            return lives < 0 ? lives : cluster_refer(row->node, err);
        if (tries == TAKE_TRIES)
            return cluster_refer(row->node, err);
        const struct sandbox_row before = *row;
        int taken = take(engine, &before, err);
        if (taken < 0 || sandboxes_get(engine->db, NULL, NULL, before.id, row, err) < 0)
            return error_code(err);
        if (taken && before.unsaved && audit_add_own(engine->db, "sandbox.recover", row, err) < 0)
            log_warn("sandbox %s: %s", row->id, err->message);
    }
    return 0;
}

int owner_choose_tie(const struct sandbox_spec *spec, char ret[static TIE_SIZE], struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    if (json_object_size(spec->volumes) > 0 || (spec->keeper && streq(spec->keeper, VOLUME_KEEPER)))
        text_format(ret, TIE_SIZE, "volumes:%s", spec->tenant);
    if (!spec->tie || !*spec->tie)
        return 0;
    if (*ret && !streq(ret, spec->tie))
        return error_set(err, EINVAL, "in a cluster, this sandbox cannot mount volumes");
    text_copy(ret, TIE_SIZE, spec->tie);
    return 0;
}

int sandbox_tie(struct sandbox *sandbox, char ret[static TIE_SIZE], struct error *err)
{
    *ret = '\0';
    return cluster_is_shared() ? owners_tie(sandbox->engine->db, sandbox->row.id, ret, err) : 0;
}

struct recovery sandbox_recovery(const struct sandbox *sandbox)
{
    return sandbox->row.recovery;
}

int owner_remove_leftovers(struct engine *engine, struct error *err)
{
    cleanup(buf_done) struct buf ids = { .limit = (size_t)LEFTOVERS_AT_ONCE * ID_SIZE };
    for (int count = cluster_is_shared(); count > 0; buf_clear(&ids)) {
        if ((count = leftovers_list(engine->db, &ids, err)) < 0)
            return count;
        for (size_t at = 0; at < ids.len; at += ID_SIZE)
            if (sandbox_remove_files(engine, ids.data + at, err) < 0 ||
                leftovers_forget(engine->db, ids.data + at, err) < 0)
                return error_wrap(err, "remove what is left of sandbox %s", ids.data + at);
    }
    return 0;
}

int owner_remove_stray(struct engine *engine, const char *id, struct error *err)
{
    if (!cluster_is_shared())
        return 0;
    struct sandbox_row row;
    int r = sandboxes_get(engine->db, NULL, NULL, id, &row, err);
    if (r < 0 ? r != -ENOENT : streq(row.node, cluster_node()))
        return MIN(r, 0);
    return sandbox_remove_files(engine, id, err) ?: 1;
}
