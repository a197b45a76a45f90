/* Which node has a sandbox. Every sandbox_find*() is -EREMOTE for one that another node has, and
 * takes over one that is adrift, which then lies on its last save. None of this does anything
 * unless the cluster is shared.
 *
 * Sandboxes and agents that one process must hold together have the same *tie*: a claim (see
 * cluster.h) that lasts for as long as any of them does, and whose taking moves them all. */
#pragma once
#include "sandbox/sandbox.h"

/* Gives it a tie if it has none. Others join that by having it in their spec or row. */
must_check int sandbox_tie(struct sandbox *sandbox, char ret[static TIE_SIZE], struct error *err);

/* Puts its files in the bucket, as what another node would wake it from. So does every checkpoint
 * of it that is listed. */
must_check int sandbox_save(struct sandbox *sandbox, struct error *err);

/* When it last came to a node without its latest files, and when those that it came with were
 * saved. Both are 0 if it never has. */
struct recovery sandbox_recovery(const struct sandbox *sandbox);

/* For a drain. The first saves every sandbox while it runs on. The second, in place of
 * engine_stop(), stops and saves them all for good; the lease may be given up if it succeeds. */
must_check int engine_save_all(struct engine *engine, struct error *err);
must_check int engine_evacuate(struct engine *engine, int64_t deadline, struct error *err);

/* For placement. Leaves pools out. */
struct engine_load {
    uint32_t awake, max_instances;
    bool disk_full;
};

struct engine_load engine_load(struct engine *engine);
