/* The memory that uploaded tasks hold, counted across the whole daemon. Safe from any thread. */
#pragma once
#include "base/base.h"

struct task_room {
    size_t bytes;
};

/* Adds to `room`. Past `limit` for all rooms together it is -EAGAIN, or -EMSGSIZE if this one could
 * never fit. */
must_check int task_room_take(struct task_room *room, size_t bytes, size_t limit,
                              struct error *err);
void task_room_done(struct task_room *room);
