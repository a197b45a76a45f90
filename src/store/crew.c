#include "store/crew.h"

#include "base/lock.h"

#include <sched.h>
#include <string.h>

#define HELPERS_MAX 7
#define QUEUED_A_HELPER 4

bool crew_offer(struct crew *crew, const void *task)
{
    HOLD(&crew->lock);
    if (crew->queued == crew->capacity)
        return false;
    memcpy(crew->queue + crew->queued++ * crew->task_size, task, crew->task_size);
    crew->unfinished++;
    pthread_cond_signal(&crew->changed);
    return true;
}

bool crew_take(struct crew *crew, void *ret)
{
    HOLD(&crew->lock);
    while (crew->queued == 0 && crew->unfinished > 0 && !crew->failure.code)
        pthread_cond_wait(&crew->changed, &crew->lock);
    if (crew->queued == 0 || crew->failure.code)
        return false;
    memcpy(ret, crew->queue + --crew->queued * crew->task_size, crew->task_size);
    return true;
}

void crew_finish(struct crew *crew, void *task)
{
    crew->task_done(task);
    HOLD(&crew->lock);
    if (--crew->unfinished == 0)
        pthread_cond_broadcast(&crew->changed);
}

static void take_part(struct crew *crew, bool is_caller)
{
    struct error err;
    if (crew->work(crew, crew->context, is_caller, &err) == 0)
        return;
    HOLD(&crew->lock);
    if (!crew->failure.code)
        crew->failure = err;
    pthread_cond_broadcast(&crew->changed);
}

static void *help(void *crew)
{
    take_part(crew, false);
    return NULL;
}

static size_t spare_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof(cores), &cores) < 0 ? HELPERS_MAX
                                                           : (size_t)CPU_COUNT(&cores) - 1;
}

int crew_run(struct crew *crew, void *first, uint64_t helpers, void *context, struct error *err)
{
    helpers = MIN(MIN(helpers, HELPERS_MAX), spare_cores());
    crew->context = context;
    crew->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    crew->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    crew->capacity = 1 + helpers * QUEUED_A_HELPER;
    cleanup(mem_done) char *queue = crew->queue = calloc(crew->capacity, crew->task_size);
    if (!queue || !crew_offer(crew, first)) {
        crew->task_done(first);
        return error_memory(err);
    }

    pthread_t threads[HELPERS_MAX];
    size_t started = 0;
    while (started < helpers && pthread_create(&threads[started], NULL, help, crew) == 0)
        started++;
    take_part(crew, true);
    while (started > 0)
        pthread_join(threads[--started], NULL);

    while (crew->queued > 0)
        crew->task_done(queue + --crew->queued * crew->task_size);
    *err = crew->failure;
    return -crew->failure.code;
}
