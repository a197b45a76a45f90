#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "catalog/postgres/pg.h"

#define REOPEN_MS 100 /* after a failure to connect */
#define GRACE_MS 500  /* in which a database that is down may turn out to be back */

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
    pool->opening++;
    if (pool->down)
        pool->open_ms = NEVER;
    pthread_mutex_unlock(&pool->lock);
    int r = pg_session_open(&pool->options, &identity, ret, err);
    pthread_mutex_lock(&pool->lock);
    pool->opening--;
    pool->open_ms = r < 0 ? clock_ms() + REOPEN_MS : 0;
    if (r < 0) {
        pool->count--;
        pool->why = *err;
    }
    /* With others at work, it may only have run out of connections. */
    pool->down = r < 0 && (pool->down || pool->count == pool->opening);
    pthread_cond_broadcast(&pool->changed);
    return r;
}

static int take_any(struct pg_pool *pool, int64_t deadline, struct pg_session **ret,
                    struct error *err)
{
    HOLD(&pool->lock);
    const int64_t grace = clock_ms() + GRACE_MS;
    while (!(*ret = take_idle(pool))) {
        const int64_t now = clock_ms(), last = pool->down ? MIN(grace, deadline) : deadline;
        if (now >= last && !pool->down)
            return error_set(err, ECOMM, "the database is too slow: no connection came free");
        if (now >= last) {
            *err = pool->why;
            return error_code(err);
        }
        if (now < pool->open_ms || pool->count == pool->size) {
            struct timespec until =
                deadline_timespec(now < pool->open_ms ? MIN(last, pool->open_ms) : last);
            pthread_cond_clockwait(&pool->changed, &pool->lock, CLOCK_MONOTONIC, &until);
        } else if (open_session(pool, ret, err) == 0) {
            return 0;
        } else if (pool->down) {
            return error_code(err);
        }
    }
    return 0;
}

static void put_back(struct pg_pool *pool, struct pg_session *session)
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

static bool last_lost(struct pg_pool *pool, int64_t *ret)
{
    HOLD(&pool->lock);
    *ret = pool->lost_count > 0 ? pool->lost[pool->lost_count - 1] : 0;
    return pool->lost_count > 0;
}

/* Unless another thread has, or a later one lies on it, and then it comes round again. */
static void forget_lost(struct pg_pool *pool, int64_t token)
{
    HOLD(&pool->lock);
    if (pool->lost_count > 0 && pool->lost[pool->lost_count - 1] == token)
        pool->lost_count--;
}

int pg_pool_take(struct pg_pool *pool, int64_t deadline, struct pg_session **ret, struct error *err)
{
    if (take_any(pool, deadline, ret, err) < 0)
        return error_code(err);
    for (int64_t token; last_lost(pool, &token); forget_lost(pool, token)) {
        if (pg_session_end_other(*ret, token, clock_ms() + pool->options.wait_ms, err) < 0) {
            put_back(pool, take_ptr(ret));
            return error_code(err);
        }
    }
    return 0;
}

/* There is room: only those that were in use when `lost` was last empty can come here. */
void pg_pool_give(struct pg_pool *pool, struct pg_session *session)
{
    if (session->lost) {
        HOLD(&pool->lock);
        pool->lost[pool->lost_count++] = session->token;
    }
    put_back(pool, session);
}
