/* What every step of one repair shares: where it runs, until when, and who is listening. */
#pragma once
#include "base/clock.h"
#include "base/json.h"

struct checkpoint;
struct engine;

#define RUN_POLL_MS 100 /* no step waits longer than this without calling run_check() */

struct run {
    struct engine *engine;
    const char *tenant;
    int64_t deadline;
    int64_t ceiling;       /* optional: the operator's deadline, which no task or step moves */
    int64_t evaluation_ms; /* the limit for one evaluation */
    const struct checkpoint *prepared; /* if NULL, repair_run() uses evaluation_prepare() */
    bool watched;   /* evaluations keep a command's stdout, and wait for a runner's exit code */
    json_t *access; /* optional: what the set-up may reach; see sandbox/access.h */
    void *context;
    bool (*cancelled)(void *context);                     /* called from any thread */
    void (*progress)(void *context, const char *message); /* called from one thread at a time */
    void (*event)(void *context, const char *type, json_t *data); /* likewise; optional */
};

/* -ECANCELED once the run is cancelled or past its ceiling, and -ETIME past its deadline. Safe from
 * any thread. */
must_check int run_check(const struct run *run, struct error *err);

/* The same, while a program is being timed: -ECOMM if it is frozen for want of a lease, since it
 * would then seem to hang. */
must_check int run_check_timing(const struct run *run, struct error *err);

/* Moves the deadline on by the time that the set-up took, which has a limit of its own. */
static inline void run_extend(struct run *run, int64_t ms)
{
    run->deadline = run->deadline > NEVER - ms ? NEVER : run->deadline + ms;
}

/* One line for the user. Not from two threads at once. */
printf_like(2, 3) void run_progress(const struct run *run, const char *format, ...);

/* The same for a program to read: a part of the report, as soon as it is known. Takes `data`. */
void run_event(const struct run *run, const char *type, json_t *data);
