/* Threads that share a job whose tasks give rise to further tasks. The queue is short: whoever has
 * a task refused does it there and then. */
#pragma once
#include "base/buf.h"

#include <pthread.h>

struct crew {
    size_t task_size;
    void (*task_done)(void *task);
    /* Each thread calls it once. It takes tasks until there are none, or one fails. */
    int (*work)(struct crew *crew, void *context, bool is_caller, struct error *err);

    /* The rest is crew.c's. */
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *queue;
    size_t capacity, queued, unfinished;
    struct error failure;
};

/* Returns when `first`, which it takes over, and all that followed from it are done; or with the
 * first failure. Starts at most `helpers` threads, and fewer if there are few cores. */
must_check int crew_run(struct crew *crew, void *first, uint64_t helpers, void *context,
                        struct error *err);

/* True if the crew has taken it over. */
bool crew_offer(struct crew *crew, const void *task);

/* Waits for a task, which must then be finished. False at the end of the job. */
bool crew_take(struct crew *crew, void *ret);
void crew_finish(struct crew *crew, void *task);
