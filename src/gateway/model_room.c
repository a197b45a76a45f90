#include "gateway/model_room.h"

#include "base/lock.h"
#include "base/text.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct model_room *rooms;

int model_room_set(struct model_room *room, size_t bytes, struct error *err)
{
    HOLD(&lock);
    size_t all = bytes, own = bytes;
    bool listed = false;
    for (const struct model_room *other = rooms; other; other = other->next) {
        listed |= other == room;
        if (other != room) {
            all += other->bytes;
            own += streq(other->sandbox, room->sandbox) ? other->bytes : 0;
        }
    }
    if (own > MODEL_ROOM_PER_SANDBOX || all > MODEL_ROOM_MAX)
        return error_set(err, EBUSY, "%s has too many large model calls in progress",
                         own > MODEL_ROOM_PER_SANDBOX ? "this sandbox" : "the server");
    if (!listed) {
        room->next = rooms;
        rooms = room;
    }
    room->bytes = bytes;
    return 0;
}

void model_room_done(struct model_room *room)
{
    HOLD(&lock);
    struct model_room **link = &rooms;
    while (*link && *link != room)
        link = &(*link)->next;
    if (*link)
        *link = room->next;
}
