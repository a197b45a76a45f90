#include "lab/queue.h"

#include "base/clock.h"
#include "base/text.h"

#define LEAVING_MS 2000

void queue_init(struct queue *queue, unsigned busy_max, unsigned running_max)
{
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    TAILQ_INIT(&queue->turns);
    queue->busy_max = busy_max;
    queue->running_max = running_max;
}

static const struct turn *find(const struct queue *queue, const char *participant)
{
    for (struct turn *each = TAILQ_FIRST(&queue->turns); each; each = TAILQ_NEXT(each, link)) {
        if (streq(each->participant, participant))
            return each;
    }
    return NULL;
}

/* Needs the lock. A page that is reloaded should not meet the run that it has just stopped. */
static bool has_turn(struct queue *queue, const char *participant)
{
    struct timespec until = deadline_timespec(clock_ms() + LEAVING_MS);
    for (const struct turn *turn; (turn = find(queue, participant));)
        if (!turn->stopped ||
            pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC, &until))
            return true;
    return false;
}

bool queue_has(struct queue *queue, const char *participant)
{
    HOLD(&queue->lock);
    return has_turn(queue, participant);
}

/* Needs the lock, and follows every change. Those that have begun are at the front. */
static void advance(struct queue *queue)
{
    unsigned busy = 0, running = 0;
    for (struct turn *each = TAILQ_FIRST(&queue->turns); each; each = TAILQ_NEXT(each, link)) {
        if (each->state == TURN_WAITING) {
            if (busy >= queue->busy_max || running >= queue->running_max)
                break;
            each->state = TURN_BUSY;
        }
        busy += each->state == TURN_BUSY;
        running++;
    }
    pthread_cond_broadcast(&queue->changed);
}

int queue_join(struct queue *queue, struct turn *turn, struct error *err)
{
    HOLD(&queue->lock);
    if (has_turn(queue, turn->participant))
        return error_set(err, EALREADY, "you have a run under way: wait for it, or stop it");
    turn->state = TURN_WAITING;
    TAILQ_INSERT_TAIL(&queue->turns, turn, link);
    advance(queue);
    return 0;
}

size_t queue_wait(struct queue *queue, struct turn *turn, size_t known)
{
    HOLD(&queue->lock);
    while (turn->state == TURN_WAITING && !turn->stopped) {
        size_t position = 1;
        for (struct turn *each = TAILQ_FIRST(&queue->turns); each != turn;
             each = TAILQ_NEXT(each, link))
            position += each->state == TURN_WAITING;
        if (position != known)
            return position;
        pthread_cond_wait(&queue->changed, &queue->lock);
    }
    return 0;
}

void queue_idle(struct queue *queue, struct turn *turn)
{
    HOLD(&queue->lock);
    turn->state = TURN_IDLE;
    advance(queue);
}

void queue_leave(struct queue *queue, struct turn *turn)
{
    HOLD(&queue->lock);
    if (turn->state == TURN_ABSENT)
        return;
    turn->state = TURN_ABSENT;
    TAILQ_REMOVE(&queue->turns, turn, link);
    advance(queue);
}

void queue_stop(struct queue *queue, struct turn *turn)
{
    HOLD(&queue->lock);
    turn->stopped = true;
    pthread_cond_broadcast(&queue->changed);
}

void queue_stop_all(struct queue *queue, const char *id)
{
    HOLD(&queue->lock);
    for (struct turn *each = TAILQ_FIRST(&queue->turns); each; each = TAILQ_NEXT(each, link)) {
        if (streq(each->participant, id) || streq(each->event, id))
            each->stopped = true;
    }
    pthread_cond_broadcast(&queue->changed);
}
