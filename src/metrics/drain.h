/* The count of work under way, and the wait for it to reach nothing before the server stops. A
 * process drains once, and there is no way back. Safe from any thread. */
#pragma once
#include "base/base.h"

#define DRAIN_TIMEOUT_MAX_S (24 * 60 * 60)

struct drain_settings {
    uint32_t timeout_s;
    bool on_sigterm;
};

/* Counts new work, unless a drain has begun. */
must_check bool work_admit(void);

/* Counts work that goes on after the request that began it, whether or not a drain has begun. */
void work_begin(void);

void work_end(void); /* for either */
unsigned work_count(void);

/* Once, before the next. Returns a descriptor that is readable when a drain is over. `prepare` is
 * optional: a drain calls it first, on a thread of its own. */
must_check int drain_open(void (*prepare)(void *context), void *context, struct error *err);

/* With `prepare`, those who wait are told only by this how it ended. `failure` may be NULL. */
void drain_conclude(const struct error *failure);

/* If one has begun already, this can only bring its deadline forward. */
must_check int drain_begin(uint32_t timeout_s, struct error *err);

struct drain_status {
    bool begun, over;
    int fd;                      /* readable once it is concluded */
    const struct error *failure; /* then, or NULL */
    int64_t deadline;            /* on clock_ms() */
    unsigned unfinished;         /* now or, once it is over, then */
};

struct drain_status drain_status(void);
