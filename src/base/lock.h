#pragma once
#include "base/base.h"

#include <pthread.h>

static inline pthread_mutex_t *mutex_locked(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void mutex_release(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the block. One to a block. */
#define HOLD(mutex) cleanup(mutex_release) maybe_unused pthread_mutex_t *held_ = mutex_locked(mutex)

/* For a loop that lasts as long as the process. */
static inline must_check int thread_start_detached(void *(*run)(void *), void *context,
                                                   struct error *err)
{
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, run, context)))
        return error_sys(err, "start a thread");
    pthread_detach(thread);
    return 0;
}

/* Calls `run` on up to `count` threads, of which one is the caller's, and waits for them all. They
 * must share the work out among themselves, since fewer may start. */
static inline void threads_run(size_t count, void *(*run)(void *), void *context)
{
    cleanup(mem_done) pthread_t *helpers = count > 1 ? calloc(count - 1, sizeof(*helpers)) : NULL;
    size_t started = 0;
    while (helpers && started + 1 < count && !pthread_create(&helpers[started], NULL, run, context))
        started++;
    run(context);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
