/* The same chore for many sandboxes, on a few threads. */
#pragma once
#include "sandbox/sandbox.h"

#define BATCH_THREADS 8 /* stopping a sandbox mostly waits, for the kernel and the disk */

/* Calls `work` with each index below `count`, on up to `threads`, of which one is the caller's. */
void batch_run(size_t count, size_t threads, void (*work)(size_t index, void *context),
               void *context);

typedef int sandbox_chore(struct sandbox *sandbox, struct error *err);

/* `ids` has ID_SIZE bytes for each. Those that have gone, or are another node's, are passed over.
 * A failure stops no other, unless it is -ECOMM, and the first is returned. A chore is no activity,
 * and its handle does not keep a sandbox from sleeping. */
must_check int batch_each(struct engine *engine, const struct buf *ids, sandbox_chore *chore,
                          size_t threads, struct error *err);
