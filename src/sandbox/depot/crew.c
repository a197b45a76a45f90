/* One connection to a bucket is slow, and every request waits for a round trip. */
#include "sandbox/depot/internal.h"

#define CREW_MAX 4
#define ERRANDS_AT_ONCE 8

struct crew {
    errand *run;
    void *context;
    size_t count, next;
    struct error failure; /* code 0 for none */
};

/* Turns are given in order, so that a small save does not wait for all of a large image. */
static struct {
    pthread_mutex_t lock; /* for every crew's members too */
    pthread_cond_t moved;
    uint64_t asked, ended;
} turns = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };

/* Needs the lock, and lets go of it meanwhile. */
static void run_next(struct crew *crew)
{
    size_t number = crew->next++;
    pthread_mutex_unlock(&turns.lock);
    struct error err;
    int r = crew->run(number, crew->context, &err);
    pthread_mutex_lock(&turns.lock);
    if (r < 0 && !crew->failure.code)
        crew->failure = err;
    if (r != 0)
        crew->count = 0;
}

static void *work(void *context)
{
    struct crew *crew = context;
    HOLD(&turns.lock);
    while (crew->next < crew->count) {
        for (uint64_t turn = turns.asked++; turn >= turns.ended + ERRANDS_AT_ONCE;)
            pthread_cond_wait(&turns.moved, &turns.lock);
        if (crew->next < crew->count)
            run_next(crew);
        turns.ended++;
        pthread_cond_broadcast(&turns.moved);
    }
    return NULL;
}

int errands_run(errand *run, size_t count, void *context, struct error *err)
{
    struct crew crew = { run, context, count };
    threads_run(MIN(count, CREW_MAX), work, &crew);
    if (!crew.failure.code)
        return 0;
    *err = crew.failure;
    return error_code(err);
}
