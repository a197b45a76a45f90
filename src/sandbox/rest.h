/* Sleep and pause, at a caller's wish. Any call that needs the sandbox running, such as
 * sandbox_ping(), undoes either, unless its lifetime says that it stays paused. An ephemeral
 * sandbox can do neither: -EINVAL. Both succeed if it is in that state already. */
#pragma once
#include "sandbox/sandbox.h"

/* -EBUSY, naming what runs, unless `force`, which kills that. */
must_check int sandbox_sleep(struct sandbox *sandbox, bool force, struct error *err);

/* One try, which ends no process, not even a dispensable one, and leaves a paused sandbox so. */
must_check int sandbox_nap(struct sandbox *sandbox, struct error *err);

/* Freezes its processes, stops their timeouts and gives back its slot. -EAGAIN if too many are
 * paused; -EBUSY if a process is stuck in the kernel. */
must_check int sandbox_pause(struct sandbox *sandbox, struct error *err);

/* The same, but it ends the processes, and so is never short of room. */
must_check int sandbox_pause_files(struct sandbox *sandbox, struct error *err);

struct resumption {
    uint32_t
        timeout_s; /* optional: its timeout, if it was paused; and else the least that is left */
    bool afresh;   /* if it was paused, its processes are ended */
};

/* Returns 1 if it was paused. Otherwise it is not woken. */
must_check int sandbox_resume(struct sandbox *sandbox, struct resumption how, struct error *err);

/* Sets its lifetime's `retention_s`. -EINVAL unless that renews. */
must_check int sandbox_retain(struct sandbox *sandbox, uint32_t retention_s, struct error *err);

bool sandbox_is_paused(const struct sandbox *sandbox);

/* While it is on, no call of this thread wakes or resumes a sandbox: that is -ENOTCONN instead. */
void thread_tiptoe(bool on);

/* Whether a handle on it is held besides this one. */
bool sandbox_is_shared(struct sandbox *sandbox);
