#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "catalog/pg.h"

#define REOPEN_MS 100 /* after a failure to connect */

static void discard(struct pg_pool *pool, struct pg_session *session)
{
    pg_session_close(&session);
    pool->count--;
    pthread_cond_broadcast(&pool->changed);
}

static struct pg_session *pop(struct pg_pool *pool)
{
    struct pg_session *session = pool->idle;
    if (session)
        pool->idle = session->next;
    return session;
}

void pg_pool_close_idle(struct pg_pool *pool)
{
    HOLD(&pool->lock);
    while (pool->idle)
        discard(pool, pop(pool));
}

static bool is_current(const struct pg_pool *pool, const struct pg_session *session)
{
    return session->identity.fence == pool->identity.fence &&
           streq(session->identity.node, pool->identity.node);
}

static struct pg_session *take_idle(struct pg_pool *pool)
{
    struct pg_session *session;
    while ((session = pop(pool)) && !(is_current(pool, session) && pg_session_is_alive(session)))
        discard(pool, session);
    return session;
}

/* Lets go of the lock meanwhile. */
static int open_session(struct pg_pool *pool, struct pg_session **ret, struct error *err)
{
    const struct pg_identity identity = pool->identity;
    pool->count++;
    if (pool->down)
        pool->open_ms = NEVER;
    pthread_mutex_unlock(&pool->lock);
    int r = pg_session_open(&pool->options, &identity, ret, err);
    pthread_mutex_lock(&pool->lock);
    pool->open_ms = r < 0 ? clock_ms() + REOPEN_MS : 0;
    if (r < 0) {
        pool->count--;
        pool->why = *err;
    }
    /* With others at work, it may only have run out of connections. */
    pool->down = r < 0 && (pool->down || pool->count == 0);
    pthread_cond_broadcast(&pool->changed);
    return r;
}

int pg_pool_take(struct pg_pool *pool, int64_t deadline, struct pg_session **ret, struct error *err)
{
    HOLD(&pool->lock);
    while (!(*ret = take_idle(pool))) {
        int64_t now = clock_ms();
        bool may_open = now >= pool->open_ms;
        if (pool->down && !may_open) {
            *err = pool->why;
            return error_code(err);
        }
        if (now >= deadline)
            return error_set(err, ECOMM, "the database is too slow: no connection came free");
        if (may_open && pool->count < pool->size) {
            if (open_session(pool, ret, err) == 0)
                return 0;
            if (pool->down)
                return error_code(err);
            continue;
        }
        struct timespec until =
            deadline_timespec(may_open ? deadline : MIN(deadline, pool->open_ms));
        pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &until);
    }
    return 0;
}

void pg_pool_give(struct pg_pool *pool, struct pg_session *session)
{
    if (session->lost) /* and each of those might take as long to find out */
        pg_pool_close_idle(pool);
    HOLD(&pool->lock);
    if (session->lost || PQtransactionStatus(session->connection) != PQTRANS_IDLE) {
        discard(pool, session);
        return;
    }
    pool->down = false;
    session->next = pool->idle;
    pool->idle = session;
    pthread_cond_signal(&pool->changed);
}
