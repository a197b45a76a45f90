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
