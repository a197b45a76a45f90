/* Sleep and pause, at a caller's wish. Any call that needs the sandbox running, such as
 * sandbox_ping(), undoes either. An ephemeral sandbox can do neither: -EINVAL. Both succeed if it
 * is in that state already. */
#pragma once
#include "sandbox/sandbox.h"

/* -EBUSY, naming what runs, unless `force`, which kills that. */
must_check int sandbox_sleep(struct sandbox *sandbox, bool force, struct error *err);

/* Freezes its processes, stops their timeouts and gives back its slot. -EAGAIN if too many are
 * paused; -EBUSY if a process is stuck in the kernel. */
must_check int sandbox_pause(struct sandbox *sandbox, struct error *err);

bool sandbox_is_paused(const struct sandbox *sandbox);

/* While it is on, no call of this thread wakes or resumes a sandbox: that is -ENOTCONN instead. */
void thread_tiptoe(bool on);

/* Whether a handle on it is held besides this one. */
bool sandbox_is_shared(struct sandbox *sandbox);
