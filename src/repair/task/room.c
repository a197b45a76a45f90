#include "repair/task/room.h"

#include <stdatomic.h>

static atomic_size_t held;

int task_room_take(struct task_room *room, size_t bytes, size_t limit, struct error *err)
{
    if (room->bytes + bytes > limit)
        return error_set(err, EMSGSIZE,
                         "the task needs more than the server's %zu MiB (repair.max_memory_mb)",
                         limit / MIB);
    if (atomic_fetch_add(&held, bytes) + bytes > limit) {
        held -= bytes;
        return error_set(err, EAGAIN, "other repairs hold the server's %zu MiB (%s); try again",
                         limit / MIB, "repair.max_memory_mb");
    }
    room->bytes += bytes;
    return 0;
}

void task_room_done(struct task_room *room)
{
    held -= room->bytes;
    room->bytes = 0;
}
