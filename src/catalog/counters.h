/* Limits that hold for a whole cluster: on how often a thing is done, and on how many do it at
 * once. One machine counts in memory. Safe from any thread, but not within a transaction.
 *
 * A name says what is counted and for whom, as in "builds:TENANT". */
#pragma once
#include "catalog/db.h"

#define COUNTER_NAME_SIZE 128

/* For a node among others, before any of the rest: from now on the counts are in its catalog. */
must_check int counters_share(struct db *db, struct error *err);
bool counters_are_shared(void);

/* An allowance of `at_once`, which gets one back every `each_ms`. */
struct rate {
    int64_t at_once, each_ms;
    char name[COUNTER_NAME_SIZE];
};

/* Takes one from each, and returns 1; or if any has none left takes nothing, and returns 0. */
must_check int rates_take(const struct rate *rates, size_t count, struct error *err);

/* Puts `amount` back into each, as far as it has room. In an outage that is lost. */
void rates_give(const struct rate *rates, size_t count, int amount);

/* For a chore that all nodes attempt and one is enough for: whether it is this one's turn. */
bool chore_is_ours(const char *name, int64_t each_ms);

/* One of a limited number. A lost node's are free again. Start it zeroed. */
struct seat {
    struct bench *bench;
};

/* Returns 1, or 0 if `max` of that name are taken. */
must_check printf_like(4, 5) int seat_take(struct seat *seat, unsigned max, struct error *err,
                                           const char *name, ...);

/* Does nothing if it has none. In an outage, the other nodes learn of it afterwards. */
void seat_leave(struct seat *seat);
