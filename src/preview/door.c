/* Kept connections hold no handle, so they keep no sandbox awake. They are closed sooner than
 * servers close theirs, so that a request hardly ever meets one that is closing. */
#include "base/hash.h"
#include "base/text.h"
#include "preview/internal.h"

#define INSIDE_MAX 1024
#define KEPT_MAX 256
#define KEPT_MS 1000
#define SWEEP_MS 250

struct door {
    LIST_ENTRY(door) link;
    char sandbox[ID_SIZE];
    uint16_t port;
    unsigned inside;
    size_t count;
    struct kept {
        int fd;
        int64_t since;
    } kept[KEPT_MAX]; /* oldest first */
};

static size_t bucket_of(const char *id)
{
    return hash_mix(HASH_START, id, strlen(id)) % DOOR_BUCKETS;
}

static void close_older(struct door *door, int64_t than)
{
    size_t old = 0;
    while (old < door->count && door->kept[old].since < than)
        close(door->kept[old++].fd);
    door->count -= old;
    memmove(door->kept, door->kept + old, door->count * sizeof(*door->kept));
}

/* Returns whether any door is left. */
static bool sweep(struct previews *previews)
{
    HOLD(&previews->doors_lock);
    previews->sweeping = false;
    for (size_t i = 0; i < DOOR_BUCKETS; i++) {
        for (struct door *door = LIST_FIRST(&previews->doors[i]), *next; door; door = next) {
            next = LIST_NEXT(door, link);
            close_older(door, clock_ms() - KEPT_MS);
            if (door->count > 0 || door->inside > 0) {
                previews->sweeping = true;
            } else {
                LIST_REMOVE(door, link);
                free(door);
            }
        }
    }
    return previews->sweeping;
}

static void *keep_sweeping(void *previews)
{
    do
        sleep_ms(SWEEP_MS);
    while (sweep(previews));
    return NULL;
}

int door_enter(struct previews *previews, const struct preview_target *target, struct door **ret,
               struct error *err)
{
    const char *id = sandbox_id(target->sandbox);
    size_t bucket = bucket_of(id);
    HOLD(&previews->doors_lock);
    if (!previews->sweeping && thread_start_detached(keep_sweeping, previews, err) < 0)
        return error_code(err);
    previews->sweeping = true;

    struct door *door = LIST_FIRST(&previews->doors[bucket]);
    while (door && (door->port != target->port || !streq(door->sandbox, id)))
        door = LIST_NEXT(door, link);
    if (!door) {
        if (!(door = calloc(1, sizeof(*door))))
            return error_memory(err);
        text_copy(door->sandbox, sizeof(door->sandbox), id);
        door->port = target->port;
        LIST_INSERT_HEAD(&previews->doors[bucket], door, link);
    }
    if (door->inside == INSIDE_MAX)
        return error_set(err, EUSERS, "it has its limit of %d requests at once", INSIDE_MAX);
    *ret = door;
    return (int)(door->inside++ + door->count);
}

int door_take(struct previews *previews, struct door *door)
{
    HOLD(&previews->doors_lock);
    return door->count > 0 ? door->kept[--door->count].fd : -1;
}

void door_leave(struct previews *previews, struct door *door, int fd)
{
    cleanup(fd_done) int spare = fd;
    int64_t now = clock_ms();
    HOLD(&previews->doors_lock);
    door->inside--;
    if (spare >= 0 && door->count < KEPT_MAX)
        door->kept[door->count++] = (struct kept){ take_fd(&spare), now };
}

void doors_shut(void *context, const char *id)
{
    struct previews *previews = context;
    HOLD(&previews->doors_lock);

    for (struct door *door = LIST_FIRST(&previews->doors[bucket_of(id)]); door;
         door = LIST_NEXT(door, link))
        if (streq(door->sandbox, id))
            close_older(door, NEVER);
}
