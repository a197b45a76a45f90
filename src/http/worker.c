#include "http/worker.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

/* Only the pages touched cost memory. This much lets jansson recurse to its depth limit. */
#define STACK_SIZE MIB
#define SPARE_MAX 16

struct worker {
    struct job job;
    sem_t has_job;
};

static struct {
    pthread_mutex_t lock;
    struct worker *workers[SPARE_MAX];
    size_t count;
} spare = { PTHREAD_MUTEX_INITIALIZER };

static bool spare_add(struct worker *worker)
{
    pthread_mutex_lock(&spare.lock);
    bool room = spare.count < SPARE_MAX;
    if (room)
        spare.workers[spare.count++] = worker;
    pthread_mutex_unlock(&spare.lock);
    return room;
}

/* The latest, whose caches are warmest. */
static struct worker *spare_take(void)
{
    pthread_mutex_lock(&spare.lock);
    struct worker *worker = spare.count > 0 ? spare.workers[--spare.count] : NULL;
    pthread_mutex_unlock(&spare.lock);
    return worker;
}

static void worker_free(struct worker *worker)
{
    sem_destroy(&worker->has_job);
    free(worker);
}

void worker_give_way(bool gives_way)
{
    static _Thread_local bool giving_way;
    int policy = gives_way ? SCHED_BATCH : SCHED_OTHER;
    if (gives_way != giving_way && sched_setscheduler(0, policy, &(struct sched_param){ 0 }) == 0)
        giving_way = gives_way;
}

static void *worker_main(void *argument)
{
    struct worker *worker = argument;
    do {
        while (sem_wait(&worker->has_job) < 0)
            ; /* interrupted */
        worker->job.run(worker->job.context, worker->job.fd);
        worker_give_way(false);
    } while (spare_add(worker));
    worker_free(worker);
    return NULL;
}

static struct worker *worker_new(void)
{
    struct worker *worker = malloc(sizeof(*worker));
    if (!worker)
        return NULL;
    sem_init(&worker->has_job, 0, 0);

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(&thread, &attributes, worker_main, worker);
    pthread_attr_destroy(&attributes);
    if (failure)
        worker_free(take_ptr(&worker));
    return worker;
}

bool worker_start(struct job job)
{
    struct worker *worker = spare_take();
    if (!worker && !(worker = worker_new()))
        return false;
    worker->job = job;
    sem_post(&worker->has_job);
    return true;
}
