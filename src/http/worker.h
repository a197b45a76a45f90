/* Threads for connections. A few that have finished are kept for the next: on a busy machine a new
 * thread waits milliseconds for its first turn, where one that is woken does not. */
#pragma once
#include "base/base.h"

struct job {
    void (*run)(void *context, int fd);
    void *context;
    int fd;
};

/* Runs `job` on a thread of its own. False if none could be had. */
must_check bool worker_start(struct job job);

/* A worker that gives way does not take the core from the thread that wakes it, which may have more
 * to hand out. That saves switches in a crowd, and costs time otherwise. It ends with the job. */
void worker_give_way(bool gives_way);
