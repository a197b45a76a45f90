#include "sandbox/checkpoint/pins.h"

#include "base/lock.h"
#include "base/text.h"
#include "catalog/checkpoints.h"
#include "catalog/copies.h"
#include "cluster/cluster.h"

#include <stdatomic.h>

#define HELD_TEXT_MAX (16 * MIB)

static pthread_rwlock_t settling = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buf held = { .limit = HELD_TEXT_MAX / 2 }; /* ID_SIZE bytes for each pin */
static atomic_bool unsettled = true; /* at first, for the rows of the server before this one */

pthread_rwlock_t *pins_enter(void)
{
    pthread_rwlock_rdlock(&settling);
    return &settling;
}

/* A statement that failed may have written a row all the same. */
void pins_leave(pthread_rwlock_t **entered)
{
    unsettled = true;
    pthread_rwlock_unlock(*entered);
}

int pin_add(const char *id, struct error *err)
{
    char entry[ID_SIZE] = "";
    text_copy(entry, sizeof(entry), id);
    HOLD(&lock);
    buf_add(&held, entry, sizeof(entry));
    int r = buf_check(&held, err);
    held.error = 0;
    return r;
}

void pin_remove(const char *id)
{
    HOLD(&lock);
    for (size_t end = held.len; end > 0; end -= ID_SIZE) {
        char *entry = held.data + end - ID_SIZE;
        if (streq(entry, id)) {
            memmove(entry, held.data + held.len - ID_SIZE, ID_SIZE);
            buf_truncate(&held, held.len - ID_SIZE);
            break;
        }
    }
    unsettled = true;
}

bool pins_are_public(void)
{
    return *cluster_node();
}

static int list_held(struct buf *ret, struct error *err)
{
    HOLD(&lock);
    return ids_as_json(&held, ret, err);
}

int pins_settle(struct db *db, struct error *err)
{
    if (!atomic_exchange(&unsettled, false) && pins_are_public())
        return 0;
    cleanup(buf_done) struct buf ids = { .limit = HELD_TEXT_MAX };
    pthread_rwlock_wrlock(&settling);
    int r = list_held(&ids, err);
    if (r == 0)
        r = pins_are_public() ? pins_keep_only(db, ids.data, err)
                              : checkpoints_condemn(db, ids.data, err);
    pthread_rwlock_unlock(&settling);
    if (r < 0)
        unsettled = true;
    return MIN(r, 0);
}
