/* A tether is listed before it looks at the access, and the access changes before tethers are
 * looked at, so none slips between. */
#include "gateway/tether.h"

#include "base/lock.h"
#include "base/text.h"
#include "sandbox/access.h"
#include "sandbox/observer.h"

static struct {
    struct engine *engine;
    struct sandbox_observer observer;
    pthread_mutex_t lock;
    LIST_HEAD(, tether) all;
} tethers = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool cut_unless_held(const struct tether *tether, const json_t *access)
{
    bool held = access && tether->holds(tether, access);
    if (!held)
        http_cut(tether->request);
    return held;
}

static void review(maybe_unused void *context, struct sandbox *sandbox)
{
    cleanup(json_done) json_t *access = sandbox_access(sandbox, NULL);
    HOLD(&tethers.lock);
    for (struct tether *each = LIST_FIRST(&tethers.all); each; each = LIST_NEXT(each, link))
        if (streq(each->caller->sandbox, sandbox_id(sandbox)))
            cut_unless_held(each, access);
}

void tethers_start(struct engine *engine)
{
    tethers.engine = engine;
    tethers.observer.access_changed = review;
    engine_observe(engine, &tethers.observer);
}

bool tether_tie(struct tether *tether)
{
    pthread_mutex_lock(&tethers.lock);
    LIST_INSERT_HEAD(&tethers.all, tether, link);
    pthread_mutex_unlock(&tethers.lock);
    tether->tied = true;
    cleanup(json_done) json_t *access =
        sandbox_access_by_id(tethers.engine, tether->caller->sandbox, NULL);
    return cut_unless_held(tether, access);
}

void tether_done(struct tether *tether)
{
    if (!tether->tied)
        return;
    HOLD(&tethers.lock);
    LIST_REMOVE(tether, link);
    tether->tied = false;
}
