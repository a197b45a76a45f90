/* Runs take turns in the order in which they came. With one turn for each participant, that is
 * fair: nobody gets a second before all who were waiting have had theirs. */
#pragma once
#include "base/lock.h"
#include "base/random.h"

#include <stdatomic.h>
#include <sys/queue.h>

struct turn {
    char participant[ID_SIZE], event[ID_SIZE];
    atomic_bool stopped;

    /* Private; start them zeroed. */
    enum {
        TURN_ABSENT,
        TURN_WAITING,
        TURN_BUSY,
        TURN_IDLE, /* running, but mostly waiting for a model */
    } state;
    TAILQ_ENTRY(turn) link;
};

struct queue {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, turn) turns;
    unsigned busy_max, running_max;
};

void queue_init(struct queue *queue, unsigned busy_max, unsigned running_max);

/* -EALREADY if the participant has a turn. */
must_check int queue_join(struct queue *queue, struct turn *turn, struct error *err);

/* Waits until the turn's position, from 1, is other than `known`, and returns it. 0 means that it
 * is waiting no longer: it has begun, or has been stopped. */
size_t queue_wait(struct queue *queue, struct turn *turn, size_t known);

/* Lets another have its share of the processors. */
void queue_idle(struct queue *queue, struct turn *turn);

/* Does nothing if it has not joined. */
void queue_leave(struct queue *queue, struct turn *turn);

void queue_stop(struct queue *queue, struct turn *turn);

/* Stops every turn of the participant or event with that id. */
void queue_stop_all(struct queue *queue, const char *id);

/* Whether the participant has a turn. One that has been stopped first gets a moment to leave. */
bool queue_has(struct queue *queue, const char *participant);
