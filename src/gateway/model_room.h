/* Bounds the memory of model calls, which are held whole and cost a sandbox nothing to send. */
#pragma once
#include "base/base.h"

#define MODEL_ROOM_PER_SANDBOX (256 * MIB)
#define MODEL_ROOM_MAX (2 * GIB)

/* Set `sandbox`, which is borrowed, and leave the rest zero. It must not move while it has room. */
struct model_room {
    const char *sandbox;
    size_t bytes;
    struct model_room *next;
};

/* Changes what it has to `bytes`. -EBUSY past either limit. Safe from any thread. */
must_check int model_room_set(struct model_room *room, size_t bytes, struct error *err);
void model_room_done(struct model_room *room);
